/* The Attention operator, whose slots are those of its step. */
#include "providers/common/lower/lower.h"

void lower_attention(const lowering *node) {
  const pml_attention_desc *desc = node->desc;
  if (desc->left_window == PML_NONE && desc->right_window == PML_NONE)
    node->inputs[IR_ATTENTION_OFFSETS] = (ir_view){0};
  ir_emit(node->program,
          &(ir_step){IR_ATTENTION, IR_ATTENTION_INPUT_COUNT, 1, node->inputs, node->outputs,
                     .attention = {desc->scale, desc->soft_cap, desc->left_window,
                                   desc->right_window, desc->zeroes_nan_rows}});
}
