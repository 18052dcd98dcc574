/* RandomGenerator. */
#include "base/numeric.h"
#include "providers/common/lower/lower.h"

enum { COUNTER_WORDS = 4 };

static void emit_next_state(ir_program *program, const ir_view *state, const ir_view *next,
                            uint32_t block_count) {
  ir_view words = ir_view_dense(IR_COUNTER, PML_UINT32, 1, state->sizes);
  ir_formula f;
  formula_start(&f, program);
  ir_term word = formula_load(&f, &words), step = formula_number(&f, word, 0);
  ir_term carry = formula_number(&f, word, block_count);
  for (uint32_t i = 0; i < COUNTER_WORDS; i++) {
    step = formula_select(&f, formula_with_number(&f, IR_EQUAL, word, i), carry, step);
    ir_view old = ir_view_slice(state, 0, i, 1);
    ir_term sum = formula_binary(&f, IR_ADD, formula_load_stretched(&f, &old, state), carry);
    carry = formula_binary(&f, IR_LESS, sum, carry);
  }
  formula_emit_map(program, &f, formula_binary(&f, IR_ADD, formula_load(&f, state), step), next);
}

void lower_random_generator(const lowering *node) {
  ir_view state = with_rank(&node->inputs[0], 1);
  uint32_t count = (uint32_t)ir_view_element_count(node->outputs);
  ir_view bits = ir_new_tensor(node->program, PML_UINT32, 1, &count);
  ir_emit(node->program, &(ir_step){IR_RANDOM, 1, 1, &state, &bits});
  emit_from_dense(node->program, node->outputs, &bits);
  if (!ir_view_present(&node->outputs[1])) return;
  ir_view next = with_rank(&node->outputs[1], 1);
  emit_next_state(node->program, &state, &next, (uint32_t)divide_up(count, COUNTER_WORDS));
}
