#include "providers/cpu/dense/selectors.h"

cpu_selector ISA_SYMBOL(dense_select_float32), ISA_SYMBOL(dense_select_float64);

void REAL_SYMBOL(dense_select)(cpu_compiler *compiler, const ir_step *step) {
  switch (step->kind) {
    case IR_MATMUL: dense_select_matmul(compiler, step); break;
    case IR_CONVOLUTION: dense_select_convolution(compiler, step); break;
    case IR_ATTENTION: dense_select_attention(compiler, step); break;
    default: dense_select_recurrent(compiler, step);
  }
}

#ifndef DENSE_FLOAT64
void cpu_select_dense(cpu_compiler *compiler, const ir_step *step) {
  if (step->inputs[0].type == PML_FLOAT64)
    ISA_SYMBOL(dense_select_float64)(compiler, step);
  else
    ISA_SYMBOL(dense_select_float32)(compiler, step);
}
#endif
