/* The blocked matrix product behind matmuls and convolutions. Input 0 gives the left rows. Input 1
 * is the right matrix, whose leading axes count the products. */
#ifndef CPU_DENSE_GEMM_H
#define CPU_DENSE_GEMM_H

#include "providers/cpu/dense/grid.h"
#include "providers/cpu/dense/packing.h"

typedef struct dense_gemm dense_gemm;

/* Some rows of one product's left matrix, over part of the depth. */
typedef struct dense_rows {
  size_t product, first_row, rows, first_depth, depth;
} dense_rows;

/* Writes those rows `left_stride` apart. It may overrun each by less than a vector. */
typedef void dense_gather(const cpu_call *call, const dense_gemm *gemm, const dense_rows *part,
                          real *to);

struct dense_gemm {
  dense_plan plan; /* its grid has a matrix for each product */
  size_t depth;
  bool side_by_side;    /* products take consecutive columns of input 0 and the output, not rows */
  bool packed;          /* input 1 leads to panels; otherwise each is packed when it is needed */
  dense_gather *gather; /* null reads input 0 in place */
  size_t left_stride;   /* of input 0 if it is read in place */
  /* For a gather whose rows overlap, and which sets `left_stride` itself: it gets all the depth of
   * rows from one line, and may write `overrun` elements past the start of a further row. */
  size_t line_rows, overrun;

  const struct bfloat16_engine *engine; /* which then has packed input 1, and does the work */

  /* Set by dense_plan_gemm. */
  struct bfloat16_gemm *narrow; /* the engine's */
  dense_epilogue epilogue;
  size_t row_block, depth_block;
  size_t panel_offset, spare_offset; /* in a thread's scratch memory */
  bool widens;                       /* the panels have 16 bits */
  bool right_stays_cached, target_is_cold;
};

/* Whether a tile's rows, read in place, would compete for few sets of the first-level cache. */
static inline bool dense_rows_collide(const dense_gemm *gemm) {
  enum { SET_PERIOD = 4096, LEAST_WAYS = 8 };
  return gemm->left_stride * sizeof(real) % (SET_PERIOD / 2) == 0 &&
         MIN(gemm->plan.grid.rows, TILE_ROWS) >= LEAST_WAYS;
}

/* Emits the packing of {matrix..., column, depth...} for a gemm that has its sizes and its engine.
 * Returns the elements from one packed matrix to the next. */
#define dense_pack_right REAL_SYMBOL(dense_pack_right)
int64_t dense_pack_right(cpu_compiler *compiler, dense_draft *draft, const dense_gemm *gemm,
                         const ir_view *source, uint32_t depth_rank);

/* Completes a gemm whose grid has its sizes. Its worker takes any number of rows. */
#define dense_plan_gemm REAL_SYMBOL(dense_plan_gemm)
void dense_plan_gemm(cpu_compiler *compiler, const ir_step *step, dense_gemm *gemm,
                     uint32_t column_axis, const char *name);

/* The same for a matmul by packed weights, or false if it has more than a few rows. */
#define dense_plan_streams REAL_SYMBOL(dense_plan_streams)
bool dense_plan_streams(cpu_compiler *compiler, const ir_step *step, dense_gemm *gemm);

#endif
