#include "providers/gpu/primitives/lanes.h"

#include <stdlib.h>

#include "base/shape.h"

gpu_rows gpu_rows_of(const gpu_compiler *compiler, const ir_view *view, uint32_t row_rank) {
  uint32_t outer_rank = view->rank - row_rank, last = view->rank - 1;
  int64_t row_stride = view->sizes[outer_rank - 1] > 1 ? llabs(view->strides[outer_rank - 1]) : 0;
  gpu_rows rows = {.view = *view,
                   .row_rank = row_rank,
                   .count = shape_element_count(outer_rank, view->sizes),
                   .length = shape_element_count(row_rank, view->sizes + outer_rank),
                   .small = gpu_is_small(view),
                   .across = row_stride && row_stride < llabs(view->strides[last]),
                   .group_size = gpu_group_size(compiler),
                   .lanes = 1,
                   .items = 1};
  rows.wide = !rows.small && gpu_is_in_fours(view);
  return rows;
}

uint32_t gpu_most_lanes(const gpu_rows *rows, uint32_t group_size) {
  if (!rows->across) return group_size;
  uint32_t neighbours = rows->view.sizes[rows->view.rank - rows->row_rank - 1];
  return group_size / (uint32_t)MIN(power_of_two_above(neighbours), 32);
}

gpu_axes gpu_row_axes(const ir_view *view, uint32_t row_rank) {
  return (gpu_axes){2, {view->rank - row_rank, row_rank}};
}

ir_view gpu_new_parts(gpu_compiler *compiler, const gpu_rows *rows, pml_data_type type,
                      uint64_t part_count) {
  ir_view like = {.rank = 2, .sizes = {(uint32_t)rows->count, (uint32_t)part_count}};
  return ir_new_tensor_like(compiler->program, &like, type,
                            (const uint32_t[]){rows->across, !rows->across});
}

gpu_kernel *gpu_rows_begin(gpu_compiler *compiler, const char *file, const gpu_rows *rows,
                           bool reads) {
  const gpu_device *device = compiler->device;
  gpu_kernel *kernel = gpu_kernel_begin(compiler, file, rows->view.type, rows->group_size);
  if (rows->small) gpu_kernel_generalize(kernel);
  if (gpu_has(device, GPU_SUBGROUPS) && data_type_size(rows->view.type) <= 4)
    gpu_kernel_use(kernel, GPU_SUBGROUPS);
  gpu_kernel_define(kernel, "WIDE", rows->wide);
  gpu_kernel_define(kernel, "ITEMS", rows->items);
  gpu_kernel_argument(kernel, "lane_bits", __builtin_ctz(rows->lanes));
  gpu_kernel_argument(kernel, "step_bits",
                      rows->across ? __builtin_ctz(rows->group_size / rows->lanes) : 0);
  gpu_kernel_argument(kernel, "row_count", (int64_t)rows->count);
  gpu_kernel_argument(kernel, "row_length", (int64_t)rows->length);
  gpu_axes axes = gpu_row_axes(&rows->view, rows->row_rank);
  gpu_kernel_tensor(kernel, "source", reads ? &rows->view : NULL, GPU_READ, &axes);
  return kernel;
}

pml_status gpu_rows_emit(gpu_kernel *kernel, const gpu_rows *rows, uint64_t part_count) {
  return gpu_kernel_emit(kernel, divide_up(rows->count, rows->group_size / rows->lanes), part_count,
                         1);
}
