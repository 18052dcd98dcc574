/* What the kernels for Winograd's method share.
 *
 * They transform the filter as it is used, a few channels at a time, so that it stays in the cache.
 * Storing its transform would take more memory, and fetching that costs more than making it. So the
 * direct method's packed weights serve here too.
 *
 * Every input of a tile goes into every output, and cancels only up to rounding. So a tile in which
 * some window is far weaker than the rest is left to the direct method. */
#ifndef CPU_DENSE_WINOGRAD_H
#define CPU_DENSE_WINOGRAD_H

#include "providers/cpu/dense/convolution.h"

/* How many times a tile's peak may exceed that of each of its windows. */
enum { MOST_CONTRAST = 8 };

/* With fewer, the transforms cost what the products save. */
enum { LEAST_CHANNELS = 24 };

/* The step's input with the sum of the magnitudes of each input channel's weights. */
enum { GAINS = 3 };

/* A bit for each of a block's rows in the grid. */
typedef uint64_t tile_set;
enum { MOST_TILES = 56 };
_Static_assert(MOST_TILES < 8 * sizeof(tile_set), "a block's tiles fit a set");

/* The greatest magnitude among some inputs: as they are, and times their channels' gains. With the
 * second, a channel in large units hides no outlier in another. */
typedef struct peak {
  vreal plain, weighted;
} peak;

ALWAYS_INLINE void raise_peak(peak *found, vreal magnitudes, vreal gains) {
  found->plain = real_max(found->plain, magnitudes);
  found->weighted = real_max(found->weighted, magnitudes * gains);
}

ALWAYS_INLINE vreal add_times(vreal base, real factor, vreal value) {
  return real_fma(real_splat(factor), value, base);
}

/* Whether an axis has one position, which the filter's one tap meets. */
static inline bool is_flat(const dense_axis *axis) {
  return axis->inputs == 1 && axis->outputs == 1 && axis->taps == 1 && axis->padding == 0;
}

/* Whether some filter's weights add up without rounding, as whole numbers do. Its direct sums can
 * then be exact, where those of any other filter depend on their order. */
static inline bool has_exact_filter(const cpu_call *call, const dense_gemm *direct,
                                    const dense_block *block) {
  size_t depth = direct->depth;
  size_t end = block->first_column + block->columns;
  for (size_t column = block->first_column; column < end; column += LANES) {
    const real *weights =
        (const real *)call->inputs[1] + column / PANEL * PANEL * depth + column % PANEL;
    vreal sums = real_splat(0);
    vint exact = vector_lane_indices() < (int32_t)MIN(end - column, LANES);
    for (size_t k = 0; k < depth && vector_any(exact); k++) {
      vreal term = vector_abs(real_load(weights + k * PANEL)), next = sums + term;
      exact &= (next - sums == term) & (next - term == sums);
      sums = next;
    }
    if (vector_any(exact & (sums != 0))) return true;
  }
  return false;
}

/* Gives the draft its GAINS, from the packed filter, which is {panel, tap, channel, PANEL}. */
static inline void emit_gains(cpu_compiler *compiler, dense_draft *draft,
                              const dense_geometry *geometry) {
  uint32_t channels = (uint32_t)geometry->input_channels;
  uint32_t taps =
      (uint32_t)(divide_up(geometry->output_channels, PANEL) * dense_tap_count(geometry));
  ir_view weights = ir_view_dense(draft->inputs[1].buffer, REAL_TYPE, 3,
                                  (const uint32_t[]){taps, channels, PANEL});
  weights = ir_view_permute(&weights, 3, (const uint32_t[]){1, 0, 2});
  ir_view gains =
      ir_new_tensor(compiler->program, REAL_TYPE, 3, (const uint32_t[]){channels, 1, 1});
  ir_emit(compiler->program,
          &(ir_step){IR_REDUCE, 1, 1, &weights, &gains, .reduction = {2, PML_REDUCE_L1}});
  draft->inputs[GAINS] = gains;
  draft->step.input_count = GAINS + 1;
}

#endif
