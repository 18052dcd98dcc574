#include <math.h>

#include "frontends/onnx/operators/rules.h"

RULE(map_matmul) {
  return matmul(m, input_at(m, 0), input_at(m, 1));
}

static operand *gemm_factor(mapper *m, uint32_t slot, const char *transposed) {
  operand *x = input_of_rank(m, slot, 2, 2);
  return attribute_int(m, transposed, 0) ? move_axis(m, x, 0, 1) : x;
}

RULE(map_gemm) {
  operand *a = gemm_factor(m, 0, "transA"), *b = gemm_factor(m, 1, "transB");
  pml_gemm_desc desc = {.alpha = attribute_float(m, "alpha", 1),
                        .beta = attribute_float(m, "beta", 1)};
  operand *c = desc.beta != 0 ? to_rank(m, optional_input(m, 2), 2) : NULL;
  if (is_float(a) && a->shape.sizes[1]) {
    dims shape = DIMS(a->shape.sizes[0], b->shape.sizes[1]);
    return emit(m, PML_OPERATOR_GEMM, &desc, a->type, shape, OPERANDS(a, b, c));
  }
  if (!is_float(a) && (desc.alpha != truncf(desc.alpha) || desc.beta != truncf(desc.beta)))
    UNSUPPORTED(m, "a fractional alpha or beta with integers");
  operand *product = with_scalar(m, OP(MULTIPLY), matmul(m, a, b), desc.alpha);
  return c ? binary(m, OP(ADD), product, with_scalar(m, OP(MULTIPLY), c, desc.beta)) : product;
}

const onnx_rule matrix_rules[] = {{"Gemm", map_gemm}, {"MatMul", map_matmul}, {NULL}};
