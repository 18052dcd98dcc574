/* Rows that are each shared by some invocations of a group, their lanes: see lanes.kernel. */
#ifndef GPU_PRIMITIVES_LANES_H
#define GPU_PRIMITIVES_LANES_H

#include "providers/gpu/primitives/primitives.h"

typedef struct gpu_rows {
  ir_view view;
  uint32_t row_rank;
  uint64_t count, length;
  bool small;  /* takes a general kernel */
  bool wide;   /* read four elements at a time */
  bool across; /* neighbouring rows lie closer together than a row's elements */

  /* The caller's choice. All are powers of two, but `items`. */
  uint32_t group_size, lanes;
  uint32_t items; /* runs of four elements that a lane holds at a time */
} gpu_rows;

/* The last `row_rank` axes make a row. It starts with one lane and one item. */
gpu_rows gpu_rows_of(const gpu_compiler *compiler, const ir_view *view, uint32_t row_rank);

/* The most lanes that leave a group enough rows to use whole cache lines. */
uint32_t gpu_most_lanes(const gpu_rows *rows, uint32_t group_size);

/* Coordinates are the row, and the position in it. */
gpu_axes gpu_row_axes(const ir_view *view, uint32_t row_rank);

/* A new tensor {row, part}, laid out as the rows are. */
ir_view gpu_new_parts(gpu_compiler *compiler, const gpu_rows *rows, pml_data_type type,
                      uint64_t part_count);

/* Begins a kernel on rows.kernel, and binds the rows as "source" if it reads them. */
gpu_kernel *gpu_rows_begin(gpu_compiler *compiler, const char *file, const gpu_rows *rows,
                           bool reads);
pml_status gpu_rows_emit(gpu_kernel *kernel, const gpu_rows *rows, uint64_t part_count);

#endif
