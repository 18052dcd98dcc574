/* Turns a finished draft into source text, and into a step that dispatches it. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/numeric.h"
#include "base/try.h"
#include "providers/gpu/source/draft.h"
#include "providers/gpu/workspace.h"

/* One kernel on its way into the program. */
typedef struct emission {
  gpu_kernel *kernel;
  const gpu_capabilities *limits;
  gpu_dispatch dispatch;
  gpu_form form; /* while the text is written */
  uint32_t input_count, output_count;
  ir_view inputs[GPU_MAX_BINDINGS], outputs[GPU_MAX_BINDINGS];
  uint32_t view_indices[GPU_MAX_BINDINGS]; /* by tensor */
  uint16_t numbers[GPU_MAX_VALUES];
} emission;

static void list_views(emission *e) {
  const gpu_kernel *kernel = e->kernel;
  for (uint32_t i = 0; i < kernel->tensor_count; i++) {
    if (!(kernel->tensors[i].access & GPU_READ)) continue;
    e->view_indices[i] = e->input_count;
    e->inputs[e->input_count++] = kernel->tensors[i].view;
  }
  for (uint32_t i = 0; i < kernel->tensor_count; i++) {
    if (!(kernel->tensors[i].access & GPU_WRITE)) continue;
    e->view_indices[i] = e->input_count + e->output_count;
    e->outputs[e->output_count++] = kernel->tensors[i].view;
  }
}

static void check_binding_count(gpu_kernel *kernel, uint32_t count) {
  uint32_t limit = kernel->compiler->device->capabilities.max_bindings;
  if (count > limit)
    gpu_draft_decline(kernel, "%u tensors pass the device's limit of %u bindings", count, limit);
}

static void check_limits(emission *e, const uint64_t *groups) {
  gpu_kernel *kernel = e->kernel;
  uint32_t bound_count = 0;
  for (const gpu_tensor *t = kernel->tensors; t < kernel->tensors + kernel->tensor_count; t++) {
    bound_count += ir_view_has_memory(&t->view);
    if (!t->image && !gpu_view_fits(kernel->compiler->device, &t->view))
      gpu_draft_decline(kernel, "a tensor passes the device's storage range of %" PRIu64 " bytes",
                        e->limits->max_binding_bytes);
  }
  check_binding_count(kernel, bound_count);
  for (uint32_t axis = 0; axis < 3; axis++) {
    if (groups[axis] > INT32_MAX)
      gpu_draft_decline(kernel, "%" PRIu64 " groups pass the 32-bit index limit", groups[axis]);
    e->dispatch.groups[axis] = (uint32_t)groups[axis];
  }
}

static ir_step step_of(emission *e) {
  return (ir_step){IR_CUSTOM, e->input_count, e->output_count, e->inputs, e->outputs};
}

static void weigh(emission *e) {
  const gpu_kernel *kernel = e->kernel;
  gpu_dispatch *dispatch = &e->dispatch;
  ir_step step = step_of(e);
  dispatch->bytes = ir_step_bytes(&step);
  dispatch->work = (kernel->work + dispatch->bytes * GPU_WORK_PER_BYTE) / kernel->repeat_count;
  gpu_limit_groups(&kernel->compiler->device->watchdog, e->limits, dispatch->work, dispatch->groups,
                   dispatch->group_limits);
}

static void define_environment(gpu_kernel *kernel) {
  const gpu_device *device = kernel->compiler->device;
  gpu_dialect dialect = device->driver->dialect;
  gpu_kernel_define(kernel, "DIALECT_GLSL", dialect == GPU_GLSL);
  gpu_kernel_define(kernel, "DIALECT_OPENCL", dialect == GPU_OPENCL_C);
  gpu_kernel_define(kernel, "DIALECT_HLSL", dialect == GPU_HLSL);
  gpu_kernel_define(kernel, "GROUP_SIZE", kernel->group_size);
  gpu_kernel_define(kernel, "SUBGROUP_SIZE",
                    kernel->features & GPU_SUBGROUPS ? device->capabilities.subgroup_size : 0);
  gpu_kernel_define(kernel, "USES_HALF_MATH", (kernel->features & GPU_HALF_MATH) != 0);
  gpu_kernel_define(kernel, "USES_MATRIX_UNITS", (kernel->features & GPU_MATRIX_UNITS) != 0);
  gpu_kernel_define(kernel, "USES_INTEGER_UNITS", (kernel->features & GPU_INTEGER_UNITS) != 0);
  gpu_kernel_define(kernel, "USES_BFLOAT16_UNITS", (kernel->features & GPU_BFLOAT16_UNITS) != 0);
  gpu_kernel_define(kernel, "USES_PACKED_DOT", (kernel->features & GPU_PACKED_DOT) != 0);
  gpu_kernel_define(kernel, "USES_SMALL_ACCESS", gpu_has(device, GPU_SMALL_ACCESS));
  gpu_kernel_define(kernel, "USES_INT64", gpu_has(device, GPU_INT64));
  gpu_kernel_define(kernel, "USES_FLOAT64", gpu_has(device, GPU_FLOAT64));
  gpu_kernel_define(kernel, "NATIVE_HALF_ROUNDING", gpu_has(device, GPU_HALF_ROUNDING));
}

/* All that is particular to this kernel. */
static void write_code(gpu_kernel *kernel) {
  const char *file = gpu_find_file(kernel->file, strlen(kernel->file));
  if (!file) {
    gpu_draft_decline(kernel, "there is no kernel file %s", kernel->file);
    return;
  }
  define_environment(kernel);
  gpu_expand(kernel, file, file + strlen(file),
             kernel->type ? gpu_type_name(kernel, kernel->type) : NULL);
  gpu_draft_prepend(kernel);
  gpu_write_expressions(kernel);
  for (uint32_t i = kernel->tensor_count; i--;) gpu_write_accessors(kernel, &kernel->tensors[i]);
}

/* Recorded values take the first slots, in the order in which they are made. */
static uint32_t new_recorded_value(emission *e, const char *prefix, const char *suffix) {
  gpu_draft_value(e->kernel, GPU_VALUE_RECORDED, GPU_NUMBER_ZERO, "%s%s", prefix, suffix);
  return e->form.source.argument_count++;
}

static void bind_tensors(emission *e) {
  gpu_kernel *kernel = e->kernel;
  bool binding_per_array = kernel->compiler->device->driver->dialect == GPU_HLSL;
  uint32_t count = 0;
  for (uint32_t i = 0; i < kernel->tensor_count; i++) {
    const gpu_tensor *tensor = &kernel->tensors[i];
    if (!tensor->arrays && !tensor->image) continue;
    gpu_binding binding = {e->view_indices[i], PML_NONE};
    if (tensor->image) e->form.source.image_mask |= 1u << count;
    if (!tensor->image) binding.origin_slot = new_recorded_value(e, tensor->name, "_origin");
    for (int copies = binding_per_array ? __builtin_popcount(tensor->arrays) : 1; copies--; count++)
      if (count < GPU_MAX_BINDINGS) e->form.bindings[count] = binding;
  }
  check_binding_count(kernel, count);
  e->form.source.binding_count = count;
}

static void write_ids(emission *e) {
  static const char *const axes[] = {"x", "y", "z"};
  gpu_kernel *kernel = e->kernel;
  for (uint32_t axis = 0; axis < 3; axis++) {
    bool pieces = e->dispatch.groups[axis] > e->dispatch.group_limits[axis];
    e->form.first_group_slots[axis] =
        pieces ? new_recorded_value(e, "first_group_", axes[axis]) : PML_NONE;
    text_format(&kernel->macros, "#define GROUP_%c (DISPATCHED_GROUP(%s)%s%s)\n", "XYZ"[axis],
                axes[axis], pieces ? " + first_group_" : "", pieces ? axes[axis] : "");
  }
  e->form.repeat_slot = gpu_draft_names(kernel, "REPEAT_INDEX", "")
                            ? new_recorded_value(e, "REPEAT_INDEX", "")
                            : PML_NONE;
}

static void assign_slots(emission *e) {
  gpu_kernel *kernel = e->kernel;
  int64_t left = (int64_t)e->limits->max_arguments -
                 (int64_t)e->form.source.binding_count * e->limits->arguments_per_binding;
  uint32_t room = (uint32_t)MAX(0, MIN(left, GPU_MAX_ARGUMENTS)), count = 0;
  if (e->form.source.argument_count > room)
    gpu_draft_decline(kernel, "%u tensors pass the device's limit of %u argument words",
                      e->form.source.binding_count, e->limits->max_arguments);
  for (gpu_value_kind kind = GPU_VALUE_RECORDED; kind <= GPU_VALUE_MACRO; kind++) {
    if (kind == GPU_VALUE_MACRO) room = MIN(room, count);
    for (gpu_value *value = kernel->values; value < kernel->values + kernel->value_count; value++) {
      if (value->kind != kind) continue;
      if (count < room) value->slot = count;
      e->numbers[count++] = (uint16_t)value->number;
    }
  }
  e->form.source.argument_count = room;
  e->form.number_count = count;
  e->form.numbers = e->numbers;
}

/* The library is a function of the rest, and is searched only for a kernel that is new. */
static gpu_code *find_or_write_code(emission *e) {
  gpu_kernel *kernel = e->kernel;
  text whole = {.allocator = kernel->code.allocator};
  gpu_write_prelude(kernel, &whole);
  gpu_write_declarations(kernel, &kernel->macros);
  pml_guid key = {0};
  hash_add(&key, text_string(&whole), whole.size);
  hash_add(&key, text_string(&kernel->macros), kernel->macros.size);
  hash_add(&key, text_string(&kernel->code), kernel->code.size);

  bool failed = whole.failed || gpu_draft_failed(kernel);
  gpu_code *code = failed ? NULL : gpu_find_code(kernel->compiler, &key, &e->form.source);
  if (code && !code->pipeline && !code->source.text) {
    gpu_write_library(kernel);
    text_append_bytes(&whole, kernel->macros.bytes, kernel->macros.size);
    text_append_bytes(&whole, kernel->code.bytes, kernel->code.size);
    if (!whole.failed && !gpu_draft_failed(kernel))
      code->source.text = arena_copy_string(&kernel->compiler->workspace->arena, whole.bytes);
    if (!code->source.text) code = NULL;
  }
  text_release(&whole);
  return code;
}

/* The key of the draft together with the numbers that become macros. */
static pml_guid key_with_macros(const gpu_kernel *kernel, pml_guid key, const gpu_form *form) {
  for (uint32_t i = form->source.argument_count; i < form->number_count; i++)
    HASH_ADD(&key, kernel->numbers[form->numbers[i]]);
  return key;
}

/* Whether the draft's code exists or is about to be built, so that it needs no text. */
static bool recall_code(emission *e, const pml_guid *key) {
  gpu_compiler *compiler = e->kernel->compiler;
  const gpu_form *form = gpu_find_form(compiler->device, key);
  if (!form) return false;
  if (form->number_count > form->source.argument_count) {
    pml_guid whole = key_with_macros(e->kernel, *key, form);
    if (!(form = gpu_find_form(compiler->device, &whole))) return false;
  }
  const gpu_code *code = gpu_find_code(compiler, &form->code_key, &form->source);
  e->dispatch.form = form;
  e->dispatch.code = code;
  return code && (code->pipeline || code->source.text);
}

static pml_status write_form(emission *e) {
  write_code(e->kernel);
  bind_tensors(e);
  write_ids(e);
  assign_slots(e);
  return e->kernel->status;
}

static pml_status make_code(emission *e, const pml_guid *key) {
  gpu_device *device = e->kernel->compiler->device;
  TRY(write_form(e));
  const gpu_code *code = e->dispatch.code = find_or_write_code(e);
  if (!code) return gpu_out_of_memory(device->host);
  e->form.code_key = code->key;
  pml_guid whole = key_with_macros(e->kernel, *key, &e->form);
  if (!e->dispatch.form) e->dispatch.form = gpu_keep_form(device, &whole, &e->form);
  bool kept =
      e->dispatch.form && (gpu_find_form(device, key) || gpu_keep_form(device, key, &e->form));
  return kept ? PML_OK : gpu_out_of_memory(device->host);
}

static pml_status append_step(emission *e) {
  const gpu_kernel *kernel = e->kernel;
  ir_program *program = kernel->compiler->program;
  arena *pool = &program->arena;
  gpu_dispatch *dispatch = &e->dispatch;
  uint32_t arguments[GPU_MAX_ARGUMENTS];
  uint32_t count = dispatch->form ? dispatch->form->source.argument_count : 0;
  for (uint32_t i = 0; i < count; i++) arguments[i] = kernel->numbers[dispatch->form->numbers[i]];
  ir_step step = step_of(e);
  dispatch->name = arena_copy_string(pool, kernel->name);
  dispatch->arguments = arena_copy(pool, arguments, count, sizeof *arguments);
  dispatch->repeat_count = kernel->repeat_count;
  step.kernel = arena_copy(pool, dispatch, 1, sizeof *dispatch);

  pml_guid variant = dispatch->code ? dispatch->code->key : (pml_guid){0};
  hash_add(&variant, arguments, count * sizeof *arguments);
  HASH_ADD(&variant, dispatch->groups);
  HASH_ADD(&variant, dispatch->repeat_count);
  memcpy(step.variant, &variant, sizeof variant);
  return ir_emit(program, &step) ? PML_OK : gpu_out_of_memory(program->context->host);
}

pml_status gpu_kernel_emit(gpu_kernel *kernel, uint64_t groups_x, uint64_t groups_y,
                           uint64_t groups_z) {
  const gpu_device *device = kernel->compiler->device;
  emission e; /* its arrays are large, and are read only as far as they are filled */
  e.kernel = kernel;
  e.limits = &device->capabilities;
  e.dispatch = (gpu_dispatch){0};
  e.form = (gpu_form){.source = {kernel->file, NULL, kernel->features, kernel->group_size}};
  e.input_count = e.output_count = 0;
  list_views(&e);
  check_limits(&e, (const uint64_t[]){groups_x, groups_y, groups_z});
  TRY(kernel->status);
  weigh(&e);

  /* Only a lack of 64-bit types or of room for arguments shows first in the text. */
  bool checking = kernel->compiler->checking;
  if (checking && gpu_has(device, GPU_INT64 | GPU_FLOAT64) &&
      gpu_can_bind(device, kernel->tensor_count))
    return append_step(&e);

  pml_guid key = gpu_draft_key(kernel, e.dispatch.groups, e.dispatch.group_limits);
  if (checking && !gpu_find_form(kernel->compiler->device, &key)) TRY(write_form(&e));
  if (!checking && !recall_code(&e, &key)) TRY(make_code(&e, &key));
  return append_step(&e);
}
