/* A unit is a band of a matrix's columns. They are laid along rows in scratch memory, where they
 * get their sign and their sums, and their groups are then transposed into panels. */
#include "providers/cpu/integer/packing.h"

#include "base/shape.h"
#include "providers/cpu/kernels/selectors.h"

enum { BAND = 16, PACK_BYTE_PANELS = 0x108 };

typedef struct packing {
  cpu_unit_kernel units;
  integer_layout layout;
  size_t bands_per_matrix, stride;
} packing;

static uint32_t sign_and_sum(uint8_t *column, size_t size, uint8_t flip, uint32_t *out_is_large) {
  vint sums = {0};
  vshort large = {0};
  for (size_t k = 0; k < size; k += VECTOR_BYTES) {
    vubyte bytes = (vubyte)vector_load(column + k) ^ flip;
    vector_store(column + k, (vfloat)bytes);
    vshort pairs = ((vshort)((vushort)bytes << 8) >> 8) + ((vshort)bytes >> 8);
    large |= (vshort)((vushort)(pairs + 128) > 256);
    sums = dot_shorts(sums, pairs, (vshort){0} + 1);
  }
  *out_is_large = vector_any((vint)large != 0);
  return vector_sum_wrapping(sums);
}

static void pack_bands(const cpu_call *call, uint64_t band, uint64_t end, void *scratch) {
  const packing *plan = call->kernel;
  const ir_view *source = call->step->inputs;
  const size_t depth = source->sizes[source->rank - 2], width = source->sizes[source->rank - 1];
  const size_t panel_columns = plan->layout.panel_columns, padded = plan->layout.depth;
  const uint8_t flip = source->type == PML_UINT8 ? 0x80 : 0;
  uint8_t *staged = scratch;
  for (; band < end; band++) {
    size_t matrix = band / plan->bands_per_matrix, first = band % plan->bands_per_matrix * BAND;
    size_t columns = MIN(BAND, width - first), size = round_up(padded, VECTOR_BYTES);
    cpu_tile from = dense_tile(source, call->inputs[0], matrix, 0, first);
    cpu_copy_tile(&(cpu_tile){staged, 1, (ptrdiff_t)plan->stride}, &from, 1, depth, columns);
    uint32_t *sums = (uint32_t *)call->outputs[1] + 2 * matrix * width + first;
    for (size_t i = 0; i < columns; i++) {
      if (depth < size) memset(staged + i * plan->stride + depth, flip, size - depth);
      sums[i] = sign_and_sum(staged + i * plan->stride, size, flip, &sums[width + i]);
    }
    if (columns < BAND) memset(staged + columns * plan->stride, 0, (BAND - columns) * plan->stride);
    for (size_t i = 0; i < BAND; i += panel_columns) {
      cpu_tile to = {(char *)call->outputs[0] + (band * BAND + i) * padded, panel_columns, 1};
      from = (cpu_tile){staged + i * plan->stride, 1, (ptrdiff_t)plan->stride / GROUP};
      cpu_copy_tile(&to, &from, GROUP, padded / GROUP, panel_columns);
    }
  }
}

/* The view of a dense buffer with `size` elements for each distinct matrix. */
static ir_view by_matrix(ir_view buffer, const ir_view *source, uint64_t size) {
  ir_view view = *source;
  view.buffer = buffer.buffer, view.type = buffer.type, view.offset = 0;
  view.sizes[view.rank - 2] = 1;
  view.strides[view.rank - 1] = 1;
  for (uint32_t axis = view.rank - 2; axis-- > 0;) {
    view.strides[axis] = source->strides[axis] ? (int64_t)size : 0;
    if (source->strides[axis]) size *= source->sizes[axis];
  }
  return view;
}

integer_packed integer_emit_packing(cpu_compiler *compiler, const ir_view *source,
                                    integer_layout layout) {
  packing *plan = CPU_NEW(compiler, packing);
  if (!plan) return (integer_packed){*source, *source};
  ir_view distinct = *source, *views = &distinct;
  for (uint32_t axis = 0; axis + 2 < distinct.rank; axis++)
    if (!distinct.strides[axis]) distinct.sizes[axis] = 1;
  uint32_t batch_rank = ir_views_coalesce(&views, 1, 0, distinct.rank - 2);
  const uint32_t width = distinct.sizes[batch_rank + 1];
  const uint64_t matrices = shape_element_count(batch_rank, distinct.sizes);
  *plan = (packing){.layout = layout,
                    .bands_per_matrix = divide_up(width, BAND),
                    .stride = (divide_up(layout.depth, CPU_CACHE_LINE) | 1) * CPU_CACHE_LINE};
  plan->units.kernel = (cpu_kernel){.name = "pack.int8", .scratch_size = BAND * plan->stride};
  plan->units.run_units = pack_bands;
  plan->units.unit_count = matrices * plan->bands_per_matrix;

  const uint64_t matrix_size = saturating_multiply(plan->bands_per_matrix * BAND, layout.depth);
  ir_view outputs[] = {dense_new_buffer(compiler, saturating_multiply(matrices, matrix_size) / 4),
                       dense_new_buffer(compiler, 2 * matrices * width)};
  ir_step step = {
      IR_CUSTOM,
      1,
      2,
      &distinct,
      outputs,
      .variant = {PACK_BYTE_PANELS, (uint32_t)layout.panel_columns, (uint32_t)layout.depth}};
  cpu_emit_units(compiler, &step, &plan->units, ir_view_element_count(&distinct) / 2);
  integer_packed packed = {by_matrix(outputs[0], source, matrix_size),
                           by_matrix(outputs[1], source, 2 * (uint64_t)width)};
  packed.panels.type = PML_INT8;
  return packed;
}
