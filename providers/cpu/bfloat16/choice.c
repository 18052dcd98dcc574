#include "providers/cpu/bfloat16/choice.h"

#include "base/shape.h"

enum { DEPTH, HEIGHT, WIDTH };

/* Intel's dot products of pairs are no faster than its float32 arithmetic. */
static bool has_fast_pairs(const cpu_compiler *compiler) {
#ifdef __x86_64__
  return cpu_has(compiler, CPU_BF16) && __builtin_cpu_is("amd");
#else
  (void)compiler;
  return false;
#endif
}

static bool fills_runs(uint64_t count, double part) {
  return (double)count >= part * (double)round_up(count, BFLOAT16_RUN);
}

/* Whether a product of this size would use at least `part` of the padded one. */
static bool is_full(uint64_t depth, uint64_t columns, double part) {
  enum { LEAST_DEPTH = 8 }; /* as docs/semantics.md promises */
  return depth >= LEAST_DEPTH &&
         fills_runs(depth, part * (double)round_up(columns, BFLOAT16_RUN) / (double)columns);
}

static bool is_large_enough(const cpu_compiler *compiler, const ir_step *step, double part) {
  enum { LEAST_ROWS = 16 }; /* to pay for packing at each run */
  const uint32_t *right = step->inputs[1].sizes, last = step->inputs[0].rank - 1;
  if (step->kind == IR_CONVOLUTION)
    return right[2] > 1 && is_full(shape_element_count(4, right + 2), right[1], part);
  bool is_tall = step->inputs[0].sizes[last - 1] >= LEAST_ROWS;
  if (step->kind == IR_ATTENTION) return is_tall && is_full(right[3], right[2], part);
  return (is_tall || ir_is_weight(compiler->program, &step->inputs[1])) && right[last] > 1 &&
         is_full(right[last - 1], right[last], part);
}

/* Winograd's method saves more than pairs do. */
static bool may_use_winograd(const ir_step *step) {
  const ir_window *window = &step->window;
  if (step->kind != IR_CONVOLUTION || step->inputs[1].type != PML_FLOAT32 ||
      window->strides[HEIGHT] > 1 || window->strides[WIDTH] > 1)
    return false;
  if (step->inputs[0].sizes[2 + HEIGHT] == 1) return window->sizes[WIDTH] >= 3;
  return window->sizes[HEIGHT] == 3 && window->sizes[WIDTH] == 3;
}

cpu_feature bfloat16_feature_for(const cpu_compiler *compiler, const ir_step *step) {
  bool may_round = compiler->flags & PML_EXECUTION_ALLOW_REDUCED_PRECISION;
  if (!(compiler->features & (CPU_BF16 | CPU_AMX)) ||
      compiler->flags & PML_EXECUTION_DISABLE_META_COMMANDS ||
      (step->kind != IR_MATMUL && step->kind != IR_CONVOLUTION && step->kind != IR_ATTENTION))
    return 0;
  /* Input 0 of a bfloat16 step may have been staged as float32. */
  pml_data_type type = step->inputs[1].type, left = step->inputs[0].type;
  if ((left != PML_FLOAT32 && left != PML_BFLOAT16) ||
      (type != PML_BFLOAT16 && (type != PML_FLOAT32 || !may_round)))
    return 0;
  if (is_large_enough(compiler, step, 0.2) && cpu_has(compiler, CPU_AMX)) return CPU_AMX;
  bool pays = is_large_enough(compiler, step, 0.7) && !may_use_winograd(step);
  return pays && has_fast_pairs(compiler) ? CPU_BF16 : 0;
}

bool bfloat16_suits_images(const cpu_compiler *compiler, const ir_step *step) {
  const ir_window *window = &step->window;
  const uint32_t *inputs = step->inputs[0].sizes + 2, *outputs = step->outputs[0].sizes + 2;
  const uint32_t *taps = step->inputs[1].sizes + 3, channels = step->inputs[1].sizes[2];
  cpu_feature feature = window->transposed ? 0 : bfloat16_feature_for(compiler, step);
  if (!feature || inputs[DEPTH] > 1 || outputs[DEPTH] > 1 || taps[DEPTH] > 1 ||
      window->padding[DEPTH] || !fills_runs(channels, feature == CPU_AMX ? 0.5 : 0.7))
    return false;
  /* The halo that each block stages anew must be small, and many positions must be outputs. */
  double down = (double)bfloat16_reach(step, HEIGHT), across = (double)bfloat16_reach(step, WIDTH);
  double line = outputs[WIDTH] + across, halo = down * line + across;
  double planes =
      (double)MIN(window->strides[HEIGHT], taps[HEIGHT]) * MIN(window->strides[WIDTH], taps[WIDTH]);
  return line * (outputs[HEIGHT] + down) <= 2.5 * outputs[HEIGHT] * outputs[WIDTH] &&
         halo * planes * channels * sizeof(uint16_t) <= (double)compiler->level2_size / 4;
}
