/* Gathers and scatters. Indices are clamped into table offsets a batch at a time, and then elements
 * move. A unit is one index, with the slice of elements that shares it. */
#include "base/data_type.h"
#include "providers/cpu/axes.h"
#include "providers/cpu/kernels/selectors.h"
#include "providers/cpu/tile.h"
#include "providers/cpu/vector.h"

enum { ELEMENTS, TABLE, INDICES, BATCH = 1024 };

typedef struct indexed_kernel {
  cpu_unit_kernel units;
  cpu_axes positions;
  cpu_axis slice;
  size_t size, index_size;
} indexed_kernel;

ALWAYS_INLINE int64_t clamped_index(const void *indices, ptrdiff_t i, pml_data_type type,
                                    int64_t extent) {
  int64_t index = type == PML_INT32    ? ((const int32_t *)indices)[i]
                  : type == PML_UINT32 ? (int64_t)((const uint32_t *)indices)[i]
                                       : ((const int64_t *)indices)[i];
  if (__builtin_expect((uint64_t)index < (uint64_t)extent, true)) return index;
  return index < 0 && type != PML_UINT64 ? MAX(index + extent, 0) : extent - 1;
}

/* The first component also lays down the table's own offsets, which are `step` apart. */
ALWAYS_INLINE void add_offsets(int64_t *offsets, const void *indices, pml_data_type type,
                               const ir_indexing *indexing, uint32_t component, int64_t step,
                               ptrdiff_t count) {
  const int64_t extent = indexing->extents[component], stride = indexing->table_strides[component];
  if (component) {
    for (ptrdiff_t i = 0; i < count; i++)
      offsets[i] += clamped_index(indices, i, type, extent) * stride;
    return;
  }
#pragma GCC unroll 4
  for (ptrdiff_t i = 0; i < count; i++)
    offsets[i] = i * step + clamped_index(indices, i, type, extent) * stride;
}

static void find_offsets(const cpu_call *call, const void *indices, ptrdiff_t count,
                         int64_t *offsets) {
  const indexed_kernel *kernel = call->kernel;
  const ir_indexing *indexing = &call->step->indexing;
  const int64_t *strides = kernel->positions.inner.strides, step = strides[TABLE];
  for (uint32_t j = 0; j < indexing->component_count; j++) {
    void *from = cpu_advance(indices, j * indexing->component_stride, kernel->index_size);
    if (strides[INDICES] != 1 && count > 1) {
      cpu_tile packed = {offsets + BATCH, 0, 1};
      cpu_copy_tile(&packed, &(cpu_tile){from, 0, strides[INDICES]}, kernel->index_size, 1, count);
      from = packed.data;
    }
    switch (call->step->inputs[1].type) {
      case PML_INT32: add_offsets(offsets, from, PML_INT32, indexing, j, step, count); break;
      case PML_UINT32: add_offsets(offsets, from, PML_UINT32, indexing, j, step, count); break;
      case PML_INT64: add_offsets(offsets, from, PML_INT64, indexing, j, step, count); break;
      default: add_offsets(offsets, from, PML_UINT64, indexing, j, step, count);
    }
  }
}

/* Moves `bytes` bytes for each offset. */
ALWAYS_INLINE void move(char *elements, ptrdiff_t step, char *table, const int64_t *offsets,
                        size_t count, ptrdiff_t size, size_t bytes, bool scatters) {
#pragma GCC unroll 4
  for (size_t i = 0; i < count; i++, elements += step) {
    char *entry = table + offsets[i] * size;
    memcpy(scatters ? entry : elements, scatters ? elements : entry, bytes);
  }
}

ALWAYS_INLINE void move_slices(const indexed_kernel *kernel, char *elements, char *table,
                               const int64_t *offsets, size_t count, bool scatters) {
  const cpu_axis *slice = &kernel->slice;
  const ptrdiff_t size = kernel->size, step = kernel->positions.inner.strides[ELEMENTS] * size;
  if (slice->size == 1 || (slice->strides[ELEMENTS] == 1 && slice->strides[TABLE] == 1)) {
    size_t bytes = slice->size * size;
    switch (bytes) {
      case 1: move(elements, step, table, offsets, count, 1, 1, scatters); break;
      case 2: move(elements, step, table, offsets, count, size, 2, scatters); break;
      case 4: move(elements, step, table, offsets, count, size, 4, scatters); break;
      case 8: move(elements, step, table, offsets, count, size, 8, scatters); break;
      default: move(elements, step, table, offsets, count, size, bytes, scatters);
    }
    return;
  }
  for (size_t i = 0; i < count; i++, elements += step) {
    cpu_tile own = {elements, 0, slice->strides[ELEMENTS]};
    cpu_tile entry = {table + offsets[i] * size, 0, slice->strides[TABLE]};
    cpu_copy_tile(scatters ? &entry : &own, scatters ? &own : &entry, size, 1, slice->size);
  }
}

static void move_units(const cpu_call *call, uint64_t position, uint64_t end, void *scratch) {
  const indexed_kernel *kernel = call->kernel;
  int64_t starts[3], known_start = 0;
  for (size_t count, known_count = 0; position < end; position += count) {
    count = cpu_locate(&kernel->positions, position, MIN(end, position + BATCH), starts);
    if (starts[INDICES] != known_start || count > known_count) {
      find_offsets(call, cpu_advance(call->inputs[1], starts[INDICES], kernel->index_size), count,
                   scratch);
      known_start = starts[INDICES];
      known_count = count;
    }
    if (call->step->kind == IR_SCATTER)
      move_slices(kernel, cpu_advance(call->inputs[0], starts[ELEMENTS], kernel->size),
                  cpu_advance(call->outputs[0], starts[TABLE], kernel->size), scratch, count, true);
    else
      move_slices(kernel, cpu_advance(call->outputs[0], starts[ELEMENTS], kernel->size),
                  cpu_advance(call->inputs[0], starts[TABLE], kernel->size), scratch, count, false);
  }
}

ALWAYS_INLINE void pick_run(const cpu_call *call, const int64_t *starts, size_t count,
                            size_t size) {
  const int64_t *strides = ((const indexed_kernel *)call->kernel)->positions.inner.strides;
  const int64_t extent = call->step->indexing.extents[0],
                stride = call->step->indexing.table_strides[0];
  const ptrdiff_t table_step = strides[TABLE] * (ptrdiff_t)size;
  const int64_t *indices = (const int64_t *)call->inputs[1] + starts[INDICES];
  const char *table = cpu_advance(call->inputs[0], starts[TABLE], size);
  char *to = cpu_advance(call->outputs[0], starts[ELEMENTS], size);
#pragma GCC unroll 4
  for (size_t i = 0; i < count; i++, table += table_step)
    memcpy(
        to + i * size,
        cpu_advance(table, clamped_index(indices, (ptrdiff_t)i, PML_INT64, extent) * stride, size),
        size);
}

/* Where each int64 index serves one element, storing its offset would cost as much as the move. */
static void pick_units(const cpu_call *call, uint64_t position, uint64_t end, void *scratch) {
  (void)scratch;
  const indexed_kernel *kernel = call->kernel;
  for (size_t count; position < end; position += count) {
    int64_t starts[3];
    count = cpu_locate(&kernel->positions, position, end, starts);
    if (kernel->size == 1) pick_run(call, starts, count, 1);
    if (kernel->size == 2) pick_run(call, starts, count, 2);
    if (kernel->size == 4) pick_run(call, starts, count, 4);
    if (kernel->size == 8) pick_run(call, starts, count, 8);
  }
}

static bool suits_picking(const ir_step *step, const cpu_axes *positions) {
  for (uint32_t axis = 0; axis < step->inputs[1].rank; axis++)
    if (!step->inputs[1].strides[axis]) return false;
  return step->kind == IR_GATHER && step->inputs[1].type == PML_INT64 &&
         step->indexing.component_count == 1 && positions->inner.strides[ELEMENTS] == 1 &&
         positions->inner.strides[INDICES] == 1;
}

void cpu_select_indexed(cpu_compiler *compiler, const ir_step *step) {
  indexed_kernel *kernel = CPU_NEW(compiler, indexed_kernel);
  if (!kernel) return;
  bool scatters = step->kind == IR_SCATTER;
  const ir_view views[] = {scatters ? step->inputs[0] : step->outputs[0],
                           scatters ? step->outputs[0] : step->inputs[0], step->inputs[1]};
  uint32_t rank = views[0].rank, slice_rank = views[INDICES].strides[rank - 1] == 0;
  kernel->positions = cpu_make_axes(compiler, views, 3, NULL, 0, rank - slice_rank);
  kernel->slice = cpu_make_axes(compiler, views, 3, NULL, rank - 1, slice_rank).inner;
  kernel->size = data_type_size(views[ELEMENTS].type);
  kernel->index_size = data_type_size(views[INDICES].type);
  kernel->units = (cpu_unit_kernel){
      {.name = ir_step_kind_name(step->kind), .scratch_size = 2 * BATCH * sizeof(int64_t)},
      suits_picking(step, &kernel->positions) ? pick_units : move_units,
      kernel->positions.count};
  cpu_emit_units(compiler, step, &kernel->units,
                 kernel->positions.count * (3 + kernel->slice.size * kernel->size / 16));
}
