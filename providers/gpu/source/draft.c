/* Collects what a kernel is made of. */
#include "providers/gpu/source/draft.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/data_type.h"
#include "base/numeric.h"
#include "providers/gpu/workspace.h"

const char *const gpu_array_names[GPU_ARRAY_COUNT] = {"_bytes", "_halves", "_words", "_pairs",
                                                      "_quads"};

void gpu_draft_decline(gpu_kernel *kernel, const char *format, ...) {
  if (kernel->status != PML_OK) return;
  char reason[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(reason, sizeof reason, format, arguments);
  va_end(arguments);
  kernel->status = kernel->compiler->device->host->fail(PML_ERROR_UNSUPPORTED, "%s", reason);
}

/* The next free index of one of the draft's arrays. When it is full, the last is used again. */
static uint32_t next_index(gpu_kernel *kernel, uint32_t *count, uint32_t limit, const char *what) {
  if (*count < limit) return (*count)++;
  gpu_draft_decline(kernel, "a kernel is limited to %u %s", limit, what);
  return limit - 1;
}

static uint32_t add_number(gpu_kernel *kernel, uint32_t bits) {
  uint32_t index = next_index(kernel, &kernel->number_count, GPU_MAX_NUMBERS, "numbers");
  kernel->numbers[index] = bits;
  return index;
}

/* Into a name that is all zeros. This is far quicker than formatting. */
static void join_name(char name[GPU_NAME_SIZE], const char *prefix, const char *suffix) {
  size_t length = strnlen(prefix, GPU_NAME_SIZE - 1);
  memcpy(name, prefix, length);
  memcpy(name + length, suffix, strnlen(suffix, GPU_NAME_SIZE - 1 - length));
}

static gpu_value *add_value(gpu_kernel *kernel, gpu_value_kind kind, uint32_t number) {
  gpu_value *value =
      &kernel->values[next_index(kernel, &kernel->value_count, GPU_MAX_VALUES, "arguments")];
  *value = (gpu_value){.kind = kind, .number = number, .slot = PML_NONE};
  return value;
}

static gpu_value *state_value(gpu_kernel *kernel, const char *name, uint32_t bits) {
  gpu_value *value = add_value(kernel, GPU_VALUE_STATED, add_number(kernel, bits));
  join_name(value->name, name, "");
  return value;
}

gpu_value *gpu_draft_value(gpu_kernel *kernel, gpu_value_kind kind, uint32_t number,
                           const char *format, ...) {
  gpu_value *value = add_value(kernel, kind, number);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(value->name, sizeof value->name, format, arguments);
  va_end(arguments);
  return value;
}

bool gpu_type_is_pair(const gpu_kernel *kernel, pml_data_type type) {
  return data_type_size(type) == 8 &&
         !gpu_has(kernel->compiler->device, type == PML_FLOAT64 ? GPU_FLOAT64 : GPU_INT64);
}

const char *gpu_type_name(const gpu_kernel *kernel, pml_data_type type) {
  bool pair = gpu_type_is_pair(kernel, type);
  switch (ir_register_type(type)) {
    case PML_FLOAT64: return pair ? "doublepair" : "double";
    case PML_INT64: return pair ? "longpair" : "long";
    case PML_UINT64: return pair ? "ulongpair" : "ulong";
    case PML_INT32: return "int";
    case PML_UINT32: return "uint";
    default: return "float";
  }
}

static bool is_name_character(char character) {
  return isalnum((unsigned char)character) || character == '_';
}

bool gpu_draft_names(const gpu_kernel *kernel, const char *prefix, const char *suffix) {
  char name[2 * GPU_NAME_SIZE];
  size_t length = (size_t)snprintf(name, sizeof name, "%s%s", prefix, suffix);
  const char *code = text_string(&kernel->code);
  for (const char *found = code; (found = strstr(found, name)); found += length)
    if ((found == code || !is_name_character(found[-1])) && !is_name_character(found[length]))
      return true;
  return false;
}

void gpu_draft_prepend(gpu_kernel *kernel) {
  text joined = kernel->piece;
  text_append_bytes(&joined, kernel->code.bytes, kernel->code.size);
  kernel->piece = kernel->code;
  kernel->code = joined;
  kernel->piece.size = 0;
  if (kernel->piece.bytes) kernel->piece.bytes[0] = '\0';
}

void gpu_draft_release_text(gpu_kernel *kernel) {
  text_release(&kernel->macros);
  text_release(&kernel->code);
  text_release(&kernel->piece);
}

gpu_kernel *gpu_kernel_begin(gpu_compiler *compiler, const char *file, pml_data_type type,
                             uint32_t group_size) {
  gpu_kernel *kernel = compiler->workspace->kernel;
  const gpu_device *device = compiler->device;
  text empty = {.allocator = device->host->allocator};
  gpu_draft_release_text(kernel);
  memset(kernel, 0, offsetof(gpu_kernel, defines));
  kernel->compiler = compiler;
  kernel->file = file;
  kernel->type = type;
  kernel->group_size = group_size;
  kernel->repeat_count = 1;
  kernel->macros = kernel->code = kernel->piece = empty;
  join_name(kernel->name, file, "");
  add_number(kernel, 0);
  add_number(kernel, 1);
  if (gpu_type_is_pair(kernel, type))
    gpu_draft_decline(kernel, "the device cannot compute in %s", data_type_name(type));
  if (group_size > gpu_max_group_size(compiler))
    gpu_draft_decline(kernel, "groups of %u pass the device's limit of %u invocations", group_size,
                      gpu_max_group_size(compiler));
  return kernel;
}

void gpu_kernel_name(gpu_kernel *kernel, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(kernel->name, sizeof kernel->name, format, arguments);
  va_end(arguments);
}

void gpu_kernel_use(gpu_kernel *kernel, gpu_features features) {
  if (!gpu_has(kernel->compiler->device, features))
    gpu_draft_decline(kernel, "the device lacks a feature that the %s kernel uses", kernel->file);
  kernel->features |= features;
}

void gpu_kernel_generalize(gpu_kernel *kernel) {
  kernel->general = true;
}

void gpu_kernel_specialize(gpu_kernel *kernel) {
  kernel->special = true;
}

static void define(gpu_kernel *kernel, const char *prefix, const char *name, int64_t value) {
  uint32_t index = next_index(kernel, &kernel->define_count, GPU_MAX_DEFINES, "macros");
  memset(kernel->defines[index].name, 0, GPU_NAME_SIZE);
  join_name(kernel->defines[index].name, prefix, name);
  kernel->defines[index].value = value;
}

void gpu_kernel_define(gpu_kernel *kernel, const char *name, int64_t value) {
  define(kernel, "", name, value);
}

void gpu_kernel_argument(gpu_kernel *kernel, const char *name, int64_t value) {
  if (value < INT32_MIN || value > INT32_MAX)
    gpu_draft_decline(kernel, "%s is %" PRId64 ", past the device's 32-bit index limit", name,
                      value);
  state_value(kernel, name, (uint32_t)value);
}

void gpu_kernel_real(gpu_kernel *kernel, const char *name, double value) {
  pml_data_type type = kernel->type == PML_FLOAT64 ? PML_FLOAT64 : PML_FLOAT32;
  pml_scalar scalar = scalar_from_double(type, value);
  if (type == PML_FLOAT32)
    state_value(kernel, name, scalar.uint32)->is_float = true;
  else
    text_format(&kernel->macros, "#define %s bits_double(VECTOR(uint2)(0x%xu, 0x%xu))\n", name,
                (uint32_t)scalar.uint64, (uint32_t)(scalar.uint64 >> 32));
}

/* Adds one of the view's axes to the end of the last coordinate. */
static void walk_axis(gpu_tensor *tensor, uint32_t axis) {
  ir_view *walk = &tensor->walk;
  uint32_t *count = &tensor->counts[tensor->coordinate_count - 1];
  uint32_t size = tensor->view.sizes[axis];
  int64_t stride = tensor->view.strides[axis];
  if (size == 1) return;
  if (*count && walk->strides[walk->rank - 1] == stride * size) {
    size *= walk->sizes[--walk->rank];
    --*count;
  }
  walk->sizes[walk->rank] = size;
  walk->strides[walk->rank++] = stride;
  ++*count;
}

static void plan_walk(gpu_tensor *tensor, const gpu_axes *axes) {
  tensor->walk = (ir_view){.type = tensor->view.type, .offset = tensor->view.offset};
  for (uint32_t position = 0; tensor->coordinate_count < axes->coordinate_count;) {
    uint32_t end = position + axes->counts[tensor->coordinate_count++];
    for (; position < end; position++)
      walk_axis(tensor, axes->order ? axes->order[position] : position);
  }
}

static gpu_tensor *add_tensor(gpu_kernel *kernel, const char *name, const ir_view *view,
                              gpu_access access) {
  gpu_tensor *tensor =
      &kernel->tensors[next_index(kernel, &kernel->tensor_count, GPU_MAX_BINDINGS, "tensors")];
  *tensor = (gpu_tensor){.view = *view, .access = access};
  join_name(tensor->name, name, "");
  return tensor;
}

static void add_view(gpu_kernel *kernel, const char *name, const ir_view *view, gpu_access access,
                     const gpu_axes *axes) {
  gpu_tensor *tensor = add_tensor(kernel, name, view, access);
  if (axes) plan_walk(tensor, axes);
  for (uint32_t i = 0; i < tensor->coordinate_count; i++)
    kernel->depths[i] = MAX(kernel->depths[i], tensor->counts[i]);
  tensor->first_number = add_number(kernel, (uint32_t)view->offset);
  add_number(kernel, (uint32_t)((uint64_t)view->offset >> 32));
  for (uint32_t axis = 0; axis < tensor->walk.rank; axis++) {
    add_number(kernel, tensor->walk.sizes[axis]);
    add_number(kernel, (uint32_t)tensor->walk.strides[axis]);
  }
}

void gpu_kernel_reach(gpu_kernel *kernel, const ir_view *reach) {
  kernel->tensors[kernel->tensor_count - 1].view = *reach;
}

void gpu_kernel_tensor(gpu_kernel *kernel, const char *name, const ir_view *view, gpu_access access,
                       const gpu_axes *axes) {
  bool present = view && ir_view_present(view);
  define(kernel, "HAS_", name, present);
  if (present) add_view(kernel, name, view, access, axes);
}

void gpu_kernel_image(gpu_kernel *kernel, const char *name, const ir_view *view) {
  gpu_kernel_use(kernel, GPU_IMAGES);
  define(kernel, "HAS_", name, 1);
  add_tensor(kernel, name, view, GPU_READ)->image = true;
}

static gpu_function function_of(gpu_kernel *kernel, const char *name,
                                const ir_expression *expression) {
  gpu_function function = {name, expression, kernel->number_count};
  for (uint32_t i = 0; i < expression->instruction_count; i++)
    add_number(kernel, expression->instructions[i].value.uint32);
  return function;
}

static void add_operands(gpu_kernel *kernel, gpu_function *function, gpu_access access,
                         const gpu_axes *axes) {
  function->first_operand = kernel->tensor_count;
  function->coordinate_count = axes->coordinate_count;
  for (uint32_t i = 0; i < function->expression->operand_count; i++) {
    char name[GPU_NAME_SIZE] = "";
    join_name(name, function->name, (const char[]){'_', (char)('a' + i), '\0'});
    add_view(kernel, name, &function->expression->operands[i], access, axes);
  }
}

void gpu_kernel_epilogue(gpu_kernel *kernel, const ir_step *step, const gpu_axes *axes) {
  const ir_expression *expression = &step->expression;
  bool copies = expression->instruction_count == 1 && expression->operand_count == 1 &&
                expression->operands[0].type == step->outputs[0].type &&
                expression->operands[0].buffer != IR_COUNTER;
  gpu_access bits = copies ? GPU_BITS : 0;
  kernel->epilogue = function_of(kernel, "fused", expression);
  kernel->result_tensor = kernel->tensor_count;
  add_view(kernel, "result", &step->outputs[0], GPU_WRITE | bits, axes);
  add_operands(kernel, &kernel->epilogue, GPU_READ | bits, axes);
}

void gpu_kernel_function(gpu_kernel *kernel, const char *name, const ir_expression *expression) {
  uint32_t index = next_index(kernel, &kernel->function_count, GPU_MAX_FUNCTIONS, "functions");
  kernel->functions[index] = function_of(kernel, name, expression);
}

void gpu_kernel_formula(gpu_kernel *kernel, const char *name, const ir_expression *expression,
                        const gpu_axes *axes) {
  gpu_kernel_function(kernel, name, expression);
  add_operands(kernel, &kernel->functions[kernel->function_count - 1], GPU_READ, axes);
}

void gpu_kernel_work(gpu_kernel *kernel, uint64_t work) {
  kernel->work = work;
}

void gpu_kernel_repeat(gpu_kernel *kernel, uint32_t count) {
  kernel->repeat_count = count;
}

bool gpu_view_is_wide(const ir_view *view, uint32_t axis, uint32_t width) {
  int64_t alignment = MIN(width, 16 / data_type_size(view->type));
  if (view->strides[axis] != 1 || view->offset % alignment) return false;
  for (uint32_t other = 0; other < view->rank; other++)
    if (other != axis && view->sizes[other] > 1 && view->strides[other] % alignment) return false;
  return true;
}

uint64_t gpu_max_span(const gpu_device *device, pml_data_type type) {
  const gpu_capabilities *limits = &device->capabilities;
  uint64_t bytes = limits->max_binding_bytes - limits->binding_alignment - 16;
  return MIN(bytes / data_type_size(type), INT32_MAX - (1 << 24));
}

bool gpu_view_fits(const gpu_device *device, const ir_view *view) {
  int64_t first, last;
  ir_view_bounds(view, &first, &last);
  uint64_t limit = view->buffer == IR_COUNTER ? INT32_MAX : gpu_max_span(device, view->type);
  return (uint64_t)(last - first) < limit;
}
