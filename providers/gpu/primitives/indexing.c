/* Gathers and scatters. */
#include <stdio.h>

#include "providers/gpu/primitives/primitives.h"

/* The indices that one dispatch serves, by component. */
typedef struct window {
  bool partial;
  uint32_t starts[PML_MAX_RANK], sizes[PML_MAX_RANK];
} window;

static ir_view extended(const ir_view *view, int64_t further) {
  int64_t first, last;
  ir_view_bounds(view, &first, &last);
  return (ir_view){
      view->buffer, view->type,   2,
      {2, 2},       view->offset, {first - view->offset, last - view->offset + further}};
}

ir_view gpu_reach_of(const ir_step *step, const ir_view *view) {
  if (!ir_step_is_table(step, view) && !ir_step_is_indices(step, view)) return *view;
  int64_t first, last;
  uint64_t start, end;
  ir_view_bounds(view, &first, &last);
  ir_step_byte_range(step, view, &start, &end);
  return extended(view, (int64_t)(end / data_type_size(view->type)) - 1 - last);
}

static const ir_view *table_of(const ir_step *step) {
  return step->kind == IR_SCATTER ? &step->outputs[0] : &step->inputs[0];
}

static const ir_view *elements_of(const ir_step *step) {
  return step->kind == IR_SCATTER ? &step->inputs[0] : &step->outputs[0];
}

static bool moves_fours(const ir_step *step) {
  const ir_view *indices = &step->inputs[1];
  for (uint32_t j = 0; j < step->indexing.component_count; j++)
    if (step->indexing.table_strides[j] % 4) return false;
  return indices->strides[indices->rank - 1] == 0 && gpu_is_in_fours(table_of(step));
}

static void pass_component(gpu_kernel *kernel, const char *prefix, uint32_t j, int64_t value) {
  char name[32];
  snprintf(name, sizeof name, "%s%u", prefix, j);
  gpu_kernel_argument(kernel, name, value);
}

/* The kernel follows 1, 2 or 8 components. Spare ones have a single index. */
static void pass_components(gpu_kernel *kernel, const ir_indexing *indexing, const window *served) {
  uint32_t count = indexing->component_count, followed = count <= 2 ? count : PML_MAX_RANK;
  gpu_kernel_define(kernel, "COMPONENTS", followed);
  gpu_kernel_define(kernel, "WINDOWED", served->partial);
  gpu_kernel_argument(kernel, "last_component", count - 1);
  gpu_kernel_argument(kernel, "component_stride", count > 1 ? indexing->component_stride : 0);
  for (uint32_t j = 0; j < followed; j++) {
    pass_component(kernel, "extent", j, j < count ? indexing->extents[j] : 1);
    pass_component(kernel, "stride", j, served->sizes[j] > 1 ? indexing->table_strides[j] : 0);
    if (!served->partial) continue;
    pass_component(kernel, "window_start", j, served->starts[j]);
    pass_component(kernel, "window_size", j, MAX(served->sizes[j], 1));
  }
}

static pml_status emit_window(gpu_compiler *compiler, const ir_step *step, const window *served,
                              const ir_view *table, const ir_view *table_reach) {
  const ir_view *elements = elements_of(step), *indices = &step->inputs[1];
  ir_view index_reach = gpu_reach_of(step, indices);
  bool scatters = step->kind == IR_SCATTER, small = gpu_is_small(elements);
  bool wide = !small && moves_fours(step);
  uint64_t count = ir_view_element_count(elements);
  uint32_t width = wide ? 4 : 1, size = data_type_size(table->type);
  uint32_t items = gpu_items_in_flight(compiler->device, count / width, MIN(width * size, 8));
  uint32_t group_size = gpu_group_size(compiler);
  gpu_axes axes = {1, {elements->rank}};

  gpu_kernel *kernel = gpu_kernel_begin(compiler, "indexing", PML_DATA_TYPE_UNKNOWN, group_size);
  gpu_kernel_name(kernel, "%s", ir_step_kind_name(step->kind));
  if (small) gpu_kernel_generalize(kernel);
  gpu_kernel_define(kernel, "SCATTERS", scatters);
  gpu_kernel_define(kernel, "WIDE", wide);
  gpu_kernel_define(kernel, "LONG_ELEMENTS", size == 8);
  gpu_kernel_define(kernel, "ITEMS", items);
  gpu_kernel_argument(kernel, "count", (int64_t)count);
  pass_components(kernel, &step->indexing, served);
  gpu_kernel_tensor(kernel, "elements", elements, GPU_BITS | (scatters ? GPU_READ : GPU_WRITE),
                    &axes);
  gpu_kernel_tensor(kernel, "table", table, GPU_BITS | (scatters ? GPU_WRITE : GPU_READ), &axes);
  gpu_kernel_reach(kernel, table_reach);
  gpu_kernel_tensor(kernel, "indices", indices, GPU_READ | GPU_INDEX, &axes);
  gpu_kernel_reach(kernel, &index_reach);
  return gpu_kernel_emit(kernel, divide_up(count / width, group_size * items), 1, 1);
}

/* Halves the window along its furthest-reaching component until one binding can hold it. */
static pml_status lower_window(gpu_compiler *compiler, const ir_step *step, window served) {
  const ir_indexing *indexing = &step->indexing;
  ir_view table = *table_of(step);
  int64_t further = 0, furthest = 0;
  uint32_t widest = 0;
  for (uint32_t j = 0; j < indexing->component_count; j++) {
    int64_t reach = indexing->table_strides[j] * (served.sizes[j] - 1);
    table.offset += indexing->table_strides[j] * served.starts[j];
    further += reach;
    if (reach > furthest) widest = j, furthest = reach;
  }
  ir_view reach = extended(&table, further);
  if (!furthest || gpu_view_fits(compiler->device, &reach))
    return emit_window(compiler, step, &served, &table, &reach);

  uint32_t size = served.sizes[widest];
  served.partial = true;
  served.sizes[widest] = size / 2;
  TRY(lower_window(compiler, step, served));
  served.starts[widest] += size / 2;
  served.sizes[widest] = size - size / 2;
  return lower_window(compiler, step, served);
}

/* Views rows of small elements as words, if they are made of whole ones. */
static bool pack_rows(ir_view *view, uint32_t per_word) {
  uint32_t last = view->rank - 1;
  bool whole =
      view->strides[last] == 1 && view->sizes[last] % per_word == 0 && view->offset % per_word == 0;
  for (uint32_t axis = 0; axis < last; axis++) {
    whole &= view->strides[axis] % per_word == 0;
    view->strides[axis] /= per_word;
  }
  view->sizes[last] /= per_word;
  view->offset /= per_word;
  view->type = PML_UINT32;
  return whole;
}

/* Turns a scatter of whole rows into one of words. Its views are spoiled if it cannot. */
static bool pack_scatter(ir_step *step) {
  uint32_t per_word = 4 / data_type_size(step->outputs->type), last = step->outputs->rank - 1;
  bool whole = !step->inputs[1].strides[last] && pack_rows(step->inputs, per_word) &&
               pack_rows(step->outputs, per_word);
  step->inputs[1].sizes[last] /= per_word;
  for (uint32_t j = 0; j < step->indexing.component_count; j++) {
    whole &= step->indexing.table_strides[j] % per_word == 0;
    step->indexing.table_strides[j] /= per_word;
  }
  return whole;
}

/* Two stores to a part of a word could mix their bits, so a table of whole words stands in. */
static pml_status lower_scatter_in_words(gpu_compiler *compiler, const ir_step *step) {
  ir_view views[] = {step->inputs[0], step->inputs[1], step->outputs[0]};
  ir_step packed = {IR_SCATTER, 2, 1, views, views + 2, .indexing = step->indexing};
  if (pack_scatter(&packed)) return gpu_lower_step(compiler, &packed);
  ir_view table = step->outputs[0], updates = step->inputs[0];
  uint64_t start, end, size = data_type_size(table.type);
  ir_step_byte_range(step, &step->outputs[0], &start, &end);
  if ((end - start) / size > INT32_MAX)
    return compiler->device->host->fail(PML_ERROR_UNSUPPORTED,
                                        "the table passes the device's 32-bit index limit");
  updates.type = size == 1 ? PML_UINT8 : PML_UINT16;
  ir_view span = ir_view_dense(table.buffer, updates.type, 1, &(uint32_t){(end - start) / size});
  span.offset = (int64_t)(start / size);
  ir_view words = ir_new_tensor_like(compiler->program, &span, PML_UINT32, NULL);
  ir_view inputs[] = {ir_new_tensor_like(compiler->program, &updates, PML_UINT32, NULL),
                      step->inputs[1]};
  table.buffer = words.buffer;
  table.type = words.type;
  table.offset -= span.offset;
  TRY(gpu_emit_copy(compiler, &words, &span));
  TRY(gpu_emit_copy(compiler, &inputs[0], &updates));
  TRY(gpu_lower_step(compiler,
                     &(ir_step){IR_SCATTER, 2, 1, inputs, &table, .indexing = step->indexing}));
  return gpu_emit_copy(compiler, &span, &words);
}

pml_status gpu_lower_indexing(gpu_compiler *compiler, const ir_step *step) {
  if (step->kind == IR_SCATTER && data_type_size(step->outputs[0].type) < 4 &&
      !gpu_has(compiler->device, GPU_SMALL_ACCESS))
    return lower_scatter_in_words(compiler, step);
  window whole = {0};
  for (uint32_t j = 0; j < step->indexing.component_count; j++)
    whole.sizes[j] = step->indexing.extents[j];
  return lower_window(compiler, step, whole);
}
