/* Attention as two products and a softmax. Views are {batch, key head, head of its group, ...}. */
#include <math.h>

#include "base/try.h"
#include "providers/common/canonical.h"
#include "providers/common/edit.h"
#include "providers/common/formula.h"
#include "providers/gpu/dense/attention.h"
#include "providers/gpu/lower.h"

static ir_view by_key_head(const ir_step *step, const ir_view *view) {
  uint32_t key_heads = step->inputs[KEY].sizes[1];
  return ir_view_split_axis(view, 1, view->sizes[1] / key_heads);
}

/* Keys or values, repeated for each head of their group. */
static ir_view for_each_head(const ir_step *step, const ir_view *view) {
  ir_view repeated = by_key_head(step, view);
  repeated.sizes[2] = step->inputs[QUERY].sizes[1] / view->sizes[1];
  repeated.strides[2] = 0;
  return repeated;
}

/* Finishes the formula as the step's expression, and lowers that. */
static pml_status lower_formula(gpu_compiler *compiler, ir_formula *f, ir_term value,
                                ir_step step) {
  formula_finish(f, value, &step.expression);
  ir_step *kept = ir_keep_step(compiler->program, &step);
  if (!kept) return gpu_out_of_memory(compiler->device->host);
  ir_canonicalize(kept);
  return gpu_lower_step(compiler, kept);
}

/* Replaces a tensor with a copy that has `filler` wherever `kept` is false. */
static pml_status lower_selection(gpu_compiler *compiler, ir_formula *f, ir_term kept,
                                  double filler, ir_view *tensor) {
  ir_term value = formula_load(f, tensor);
  *tensor = ir_new_tensor_like(compiler->program, tensor, tensor->type, NULL);
  return lower_formula(compiler, f,
                       formula_select(f, kept, value, formula_number(f, value, filler)),
                       (ir_step){IR_MAP, 0, 1, NULL, tensor});
}

static ir_term index_along(ir_formula *f, const ir_view *like, uint32_t axis) {
  ir_view counter = ir_view_dense(IR_COUNTER, PML_INT32, like->rank, like->sizes);
  for (uint32_t i = 0; i < like->rank; i++) counter.strides[i] = i == axis;
  return formula_convert(f, formula_load(f, &counter), PML_INT64);
}

static ir_term load_position(ir_formula *f, const ir_view *positions, const ir_view *like) {
  return formula_convert(f, formula_load_stretched(f, positions, like), PML_INT64);
}

static ir_term is_within_length(ir_formula *f, const ir_step *step, const ir_view *like,
                                uint32_t axis) {
  const ir_view *lengths = &step->inputs[IR_ATTENTION_LENGTHS];
  if (!ir_view_present(lengths)) return formula_constant(f, PML_UINT32, (pml_scalar){.uint32 = 1});
  return formula_binary(f, IR_LESS, index_along(f, like, axis), load_position(f, lengths, like));
}

/* Gives -infinity to the scores {b, h, m, n} of keys that their queries do not see. */
static pml_status hide_keys(gpu_compiler *compiler, const ir_step *step, ir_view *scores) {
  const ir_view *offsets = &step->inputs[IR_ATTENTION_OFFSETS];
  ir_formula f;
  formula_start(&f, compiler->program);
  ir_term seen = is_within_length(&f, step, scores, 3);
  ir_term ends[] = {index_along(&f, scores, 2), index_along(&f, scores, 3)};
  if (ir_view_present(offsets))
    ends[0] = formula_binary(&f, IR_ADD, ends[0], load_position(&f, offsets, scores));
  const uint32_t windows[] = {step->attention.left_window, step->attention.right_window};
  for (uint32_t side = 0; side < 2; side++) {
    if (windows[side] == PML_NONE) continue;
    ir_term distance = formula_binary(&f, IR_SUBTRACT, ends[side], ends[!side]);
    seen = formula_binary(&f, IR_AND, seen,
                          formula_with_number(&f, IR_LESS_EQUAL, distance, windows[side]));
  }
  return lower_selection(compiler, &f, seen, -INFINITY, scores);
}

static pml_status lower_scores(gpu_compiler *compiler, const ir_step *step, const ir_view *scores) {
  const ir_attention *attention = &step->attention;
  ir_view keys = for_each_head(step, &step->inputs[KEY]), output = by_key_head(step, scores);
  ir_view factors[] = {by_key_head(step, &step->inputs[QUERY]), gemm_transpose(&keys)};
  ir_formula f;
  formula_start(&f, compiler->program);
  ir_term score =
      formula_with_number(&f, IR_MULTIPLY, formula_result(&f, scores->type), attention->scale);
  if (attention->soft_cap != 0) {
    score = formula_with_number(&f, IR_DIVIDE, score, attention->soft_cap);
    score = formula_with_number(&f, IR_MULTIPLY, formula_unary(&f, IR_TANH, score),
                                attention->soft_cap);
  }
  if (ir_view_present(&step->inputs[IR_ATTENTION_MASK])) {
    ir_view mask = by_key_head(step, &step->inputs[IR_ATTENTION_MASK]);
    score = formula_binary(&f, IR_ADD, score, formula_load(&f, &mask));
  }
  return lower_formula(compiler, &f, score, (ir_step){IR_MATMUL, 2, 1, factors, &output});
}

static pml_status lower_softmax(gpu_compiler *compiler, const ir_step *step, ir_view *scores,
                                ir_view *weights) {
  ir_formula f;
  formula_start(&f, compiler->program);
  ir_term weight = formula_result(&f, scores->type);
  if (step->attention.zeroes_nan_rows)
    weight = formula_select(&f, formula_unary(&f, IR_IS_NAN, weight), formula_number(&f, weight, 0),
                            weight);
  return lower_formula(
      compiler, &f, weight,
      (ir_step){IR_NORMALIZE, 1, 1, scores, weights, .normalization = {1, IR_SOFTMAX}});
}

pml_status attention_lower_in_three(gpu_compiler *compiler, const ir_step *step) {
  bool has_lengths = ir_view_present(&step->inputs[IR_ATTENTION_LENGTHS]);
  ir_view values = step->inputs[VALUE], weights = step->inputs[QUERY];
  weights.sizes[3] = values.sizes[2];
  weights = ir_new_tensor_like(compiler->program, &weights, weights.type, NULL);
  ir_view scores =
      ir_new_tensor_like(compiler->program, &weights, ir_register_type(weights.type), NULL);
  TRY(lower_scores(compiler, step, &scores));
  if (has_lengths || attention_has_window(step)) TRY(hide_keys(compiler, step, &scores));
  TRY(lower_softmax(compiler, step, &scores, &weights));

  ir_formula f;
  formula_start(&f, compiler->program);
  if (has_lengths)
    TRY(lower_selection(compiler, &f, is_within_length(&f, step, &values, 2), 0, &values));
  ir_view factors[] = {by_key_head(step, &weights), for_each_head(step, &values)};
  ir_view output = by_key_head(step, step->outputs);
  formula_start(&f, compiler->program);
  return lower_formula(compiler, &f, formula_result(&f, output.type),
                       (ir_step){IR_MATMUL, 2, 1, factors, &output});
}
