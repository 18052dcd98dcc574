#include "providers/cpu/bfloat16/packing.h"

#include "base/shape.h"
#include "providers/cpu/kernels/selectors.h"
#include "providers/cpu/rewrite/rewrite.h"

/* Its units are panels. */
typedef struct packing {
  cpu_unit_kernel units;
  uint32_t column_axis;
  size_t panels_per_matrix, tap_count, panel_size;
} packing;

ALWAYS_INLINE void stage_lines(uint16_t *to, size_t step_stride, const cpu_tile *from,
                               bool is_bfloat16, size_t rows, size_t depth) {
  const ptrdiff_t size = is_bfloat16 ? 2 : 4, stride = from->row_stride * size;
  const char *first = from->data;
  for (size_t row = 0; row < rows; row++) {
    const char *line = first + (ptrdiff_t)row * stride;
    uint16_t *place = to + row * RUN;
    size_t k = 0;
    for (; k + RUN <= depth; k += RUN, place += step_stride)
      run_narrow(place, line + k * size, is_bfloat16, RUN);
    if (k < depth) run_narrow(place, line + k * size, is_bfloat16, depth - k);
  }
}

void bfloat16_stage_rows(uint16_t *to, size_t step_stride, const cpu_tile *from, pml_data_type type,
                         size_t rows, size_t depth) {
  if (from->column_stride == 1) {
    if (type == PML_BFLOAT16)
      stage_lines(to, step_stride, from, true, rows, depth);
    else
      stage_lines(to, step_stride, from, false, rows, depth);
    return;
  }
  _Alignas(CPU_CACHE_LINE) float gathered[STEP];
  const cpu_tile dense = {gathered, RUN, 1};
  size_t size = data_type_size(type);
  for (size_t row = 0; row < rows; row += RUN) {
    for (size_t k = 0; k < depth; k += RUN) {
      cpu_tile block = cpu_tile_at(from, size, row, k);
      size_t height = MIN(RUN, rows - row), width = MIN(RUN, depth - k);
      cpu_copy_tile(&dense, &block, size, height, width);
      bfloat16_stage_rows(to + k / RUN * step_stride + row * RUN, 0, &dense, type, height, width);
    }
  }
}

/* One step, from rows that are contiguous. */
static void pair_rows(uint16_t *to, const cpu_tile *from, pml_data_type type, size_t depth,
                      size_t columns) {
  size_t size = data_type_size(type);
  for (size_t k = 0; k < RUN; k += 2) {
    run rows[2] = {0};
    UNROLL for (size_t i = 0; i < 2; i++) {
      if (k + i < depth)
        rows[i] = run_load(cpu_tile_at(from, size, k + i, 0).data, size == 2, columns);
    }
    run_store_pairs(to + k * RUN, rows[0], rows[1]);
  }
}

/* One step, from any others: a staged column's pairs are words, which are then transposed. */
static void pair_columns(uint16_t *to, const cpu_tile *from, pml_data_type type, size_t depth,
                         size_t columns) {
  _Alignas(CPU_CACHE_LINE) uint16_t staged[STEP];
  cpu_tile transposed = cpu_transposed(from);
  bfloat16_stage_rows(staged, 0, &transposed, type, columns, depth);
  memset(staged + columns * RUN, 0, (RUN - columns) * RUN * sizeof *staged);
  cpu_copy_tile(&(cpu_tile){to, RUN, 1}, &(cpu_tile){staged, 1, RUN / 2}, 4, RUN / 2, RUN);
}

static void pack_steps(uint16_t *to, size_t step_stride, const cpu_tile *from, pml_data_type type,
                       size_t depth, size_t columns) {
  for (size_t k = 0; k < depth; k += RUN) {
    cpu_tile part = cpu_tile_at(from, data_type_size(type), k, 0);
    (from->column_stride == 1 ? pair_rows : pair_columns)(to + k / RUN * step_stride, &part, type,
                                                          MIN(RUN, depth - k), columns);
  }
}

void bfloat16_pack_panel(void *panel, const cpu_tile *from, pml_data_type type, size_t depth,
                         size_t columns) {
  pack_steps(panel, STEP, from, type, depth, columns);
}

static void pack_panels(const cpu_call *call, uint64_t panel, uint64_t end, void *scratch) {
  (void)scratch;
  const packing *plan = call->kernel;
  const ir_view *source = &call->step->inputs[0];
  uint32_t axis = plan->column_axis, last = source->rank - 1;
  for (; panel < end; panel++) {
    size_t column = panel % plan->panels_per_matrix * RUN;
    ptrdiff_t start = dense_offset(source, 0, axis, panel / plan->panels_per_matrix) +
                      (ptrdiff_t)column * source->strides[axis];
    for (size_t tap = 0; tap < plan->tap_count; tap++) {
      ptrdiff_t offset = start + dense_offset(source, axis + 1, last - axis - 1, tap);
      cpu_tile from = {(char *)call->inputs[0] + offset * data_type_size(source->type),
                       source->strides[last], source->strides[axis]};
      pack_steps((uint16_t *)call->outputs[0] + panel * plan->panel_size + tap * STEP,
                 plan->tap_count * STEP, &from, source->type, source->sizes[last],
                 MIN(RUN, source->sizes[axis] - column));
    }
  }
}

ir_view bfloat16_emit_tap_packing(cpu_compiler *compiler, const ir_view *source,
                                  uint32_t tap_rank) {
  packing *plan = CPU_NEW(compiler, packing);
  if (!plan) return *source;
  uint32_t axis = source->rank - tap_rank - 2;
  plan->column_axis = axis;
  plan->panels_per_matrix = divide_up(source->sizes[axis], RUN);
  plan->tap_count = shape_element_count(tap_rank, source->sizes + axis + 1);
  size_t steps = plan->tap_count * divide_up(source->sizes[source->rank - 1], RUN);
  plan->panel_size = steps * STEP;
  plan->units =
      (cpu_unit_kernel){{.name = "pack.bfloat16"},
                        pack_panels,
                        shape_element_count(axis, source->sizes) * plan->panels_per_matrix};
  uint32_t sizes[] = {(uint32_t)plan->units.unit_count, (uint32_t)steps, STEP};
  ir_view input = *source, output = ir_new_tensor(compiler->program, PML_BFLOAT16, 3, sizes);
  ir_step step = {IR_CUSTOM, 1, 1, &input, &output, .variant = {CPU_PACK_PAIRS}};
  step.variant[CPU_PACK_WIDTH] = RUN;
  step.variant[CPU_PACK_COLUMN_AXIS] = axis;
  cpu_emit_units(compiler, &step, &plan->units, ir_view_element_count(source));
  return output;
}

ir_view bfloat16_emit_packing(cpu_compiler *compiler, const ir_view *source, uint32_t depth_rank) {
  uint32_t rank = source->rank - depth_rank + 1, sizes[PML_MAX_RANK];
  memcpy(sizes, source->sizes, sizeof sizes);
  sizes[rank - 1] = (uint32_t)shape_element_count(depth_rank, source->sizes + rank - 1);
  ir_view flat;
  if (!ir_view_reshape(source, rank, sizes, &flat)) {
    ir_view copy = ir_new_tensor_like(compiler->program, source, PML_BFLOAT16, NULL);
    ir_emit_copy(compiler->program, &copy, source);
    flat = ir_view_dense(copy.buffer, copy.type, rank, sizes);
  }
  return bfloat16_emit_tap_packing(compiler, &flat, 0);
}
