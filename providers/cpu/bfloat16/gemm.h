/* The blocked product. A block of left rows is staged at its whole depth, and stays in the
 * second-level cache while the panels pass. */
#ifndef CPU_BFLOAT16_GEMM_H
#define CPU_BFLOAT16_GEMM_H

#include "providers/cpu/bfloat16/product.h"

typedef struct bfloat16_gemm bfloat16_gemm;

/* Fills `product`'s left rows, at the start of `scratch`, and the places of its target. */
typedef void bfloat16_stager(const cpu_call *call, const dense_gemm *gemm, const dense_rows *part,
                             char *scratch, bfloat16_product *product);

/* What a dense_gemm with an engine adds. */
struct bfloat16_gemm {
  bfloat16_stager *stage;
  const size_t *taps;
  size_t tap_count, step_count, step_stride;
  size_t gather_offset, spare_offset; /* in bytes of a thread's scratch memory */
  size_t panel_group;                 /* the columns for one run of the rest of the epilogue */
  bool right_is_small;                /* so a thread's share stays in its cache */
};

/* Shares out the grid and chooses gemm->row_block, given the steps and the bytes that are staged
 * for each row. Blocks have at least `least_rows` where the cache allows. */
#define bfloat16_choose_blocks FEATURE_SYMBOL(bfloat16_choose_blocks)
void bfloat16_choose_blocks(cpu_compiler *compiler, const ir_step *step, dense_gemm *gemm,
                            uint32_t column_axis, size_t row_size, size_t least_rows);

/* Completes the plan, whose stager uses `staging_size` bytes. */
#define bfloat16_set_worker FEATURE_SYMBOL(bfloat16_set_worker)
void bfloat16_set_worker(dense_gemm *gemm, const char *name, size_t staging_size);

#define bfloat16_select_convolution FEATURE_SYMBOL(bfloat16_select_convolution)
cpu_selector bfloat16_select_convolution;

/* For `rows` staged rows. It is an odd number of cache lines, so that steps share no cache sets. */
static inline size_t bfloat16_step_stride(size_t rows) {
  return (round_up(rows, BFLOAT16_ROW_UNIT) + 1) * RUN;
}

#ifdef CPU_FEATURE_AMX
#define BFLOAT16_NAME(name) name ".amx"
#else
#define BFLOAT16_NAME(name) name ".bfloat16"
#endif

#endif
