/* Products on bfloat16 instructions: AMX's tiles, or AVX-512's dot products of pairs. They serve
 * bfloat16 steps, and float32 steps under reduced precision. Sums are float32.
 *
 * The depth goes in steps of 32 values, and is padded with zeros. A panel of the right matrix is
 * {depth / 2, 32 columns, 2}. Left rows are staged as {step, row, 32}, so a tile is one run. */
#ifndef CPU_BFLOAT16_ENGINE_H
#define CPU_BFLOAT16_ENGINE_H

#include "providers/cpu/bfloat16/choice.h"
#include "providers/cpu/dense/convolution.h"

/* Rows of float32 times panels, into rows that have room for whole panels and for a
 * multiple of BFLOAT16_RUN rows. `staging` has room for as many left rows, of padded depth. */
typedef struct bfloat16_plain_product {
  cpu_tile left;
  size_t rows, columns, depth;
  const void *panels;
  size_t panel_depth;
  cpu_tile sums;
  void *staging;
} bfloat16_plain_product;

/* One build of this folder's feature sources. */
typedef struct bfloat16_engine {
  /* Packs at most one panel's columns of {depth, column}. */
  void (*pack_panel)(void *panel, const cpu_tile *from, pml_data_type type, size_t depth,
                     size_t columns);
  void (*multiply)(const bfloat16_plain_product *product);

  /* As dense_emit_packing and dense_plan_gemm. */
  ir_view (*emit_packing)(cpu_compiler *compiler, const ir_view *source, uint32_t depth_rank);
  void (*plan_gemm)(cpu_compiler *compiler, const ir_step *step, dense_gemm *gemm,
                    uint32_t column_axis);

  /* For a step that bfloat16_suits_images. */
  cpu_selector *select_convolution;
} bfloat16_engine;

DECLARE_FOR_FEATURES(const bfloat16_engine, bfloat16_kernels);

/* Null for a step that float32 or float64 kernels take. */
static inline const bfloat16_engine *bfloat16_engine_for(const cpu_compiler *compiler,
                                                         const ir_step *step) {
  cpu_feature feature = bfloat16_feature_for(compiler, step);
  if (feature == CPU_AMX) return WITH_AMX(bfloat16_kernels);
  if (feature) return WITH_BF16(bfloat16_kernels);
  return NULL;
}

#endif
