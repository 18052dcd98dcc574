#include <math.h>

#include "frontends/onnx/operators/rules.h"

RULE(map_matmul) {
  return matmul(m, input_at(m, 0), input_at(m, 1));
}

/* `c` is null, or broadcasts to the product. */
static operand *gemm(mapper *m, pml_gemm_desc desc, operand *a, operand *b, operand *c) {
  if (is_float(a) && a->shape.sizes[1]) {
    dims shape = DIMS(a->shape.sizes[0], b->shape.sizes[1]);
    return emit(m, PML_OPERATOR_GEMM, &desc, a->type, shape, OPERANDS(a, b, c));
  }
  if (!is_float(a) && (desc.alpha != truncf(desc.alpha) || desc.beta != truncf(desc.beta)))
    UNSUPPORTED(m, "a fractional alpha or beta with integers");
  operand *product = with_scalar(m, OP(MULTIPLY), matmul(m, a, b), desc.alpha);
  return c ? binary(m, OP(ADD), product, with_scalar(m, OP(MULTIPLY), c, desc.beta)) : product;
}

static operand *as_rows(mapper *m, operand *x) {
  uint32_t last = x->shape.rank - 1;
  return reshape(m, x, DIMS(dims_product(x->shape, 0, last), x->shape.sizes[last]));
}

RULE(map_gemm) {
  operand *a = input_of_rank(m, 0, 1, PML_MAX_RANK), *b = input_of_rank(m, 1, 2, 2);
  uint32_t last = a->shape.rank - 1;
  if (attribute_int(m, "transA", 0) && last) a = move_axis(m, a, last - 1, last);
  if (attribute_int(m, "transB", 0)) b = move_axis(m, b, 0, 1);
  pml_gemm_desc desc = {.alpha = attribute_float(m, "alpha", 1),
                        .beta = attribute_float(m, "beta", 1)};
  dims shape = dims_with(a->shape, last, b->shape.sizes[1]);
  operand *c = desc.beta != 0 ? to_rank(m, optional_input(m, 2), shape.rank) : NULL;
  if (c && dims_product(c->shape, 0, last) != 1)
    c = broadcast(m, c, dims_with(shape, last, c->shape.sizes[last]));
  return reshape(m, gemm(m, desc, as_rows(m, a), b, c ? as_rows(m, c) : NULL), shape);
}

const onnx_rule matrix_rules[] = {
    {"Gemm", 1, 29, "A B C", "alpha beta broadcast@1-6=0|1 transA transB", map_gemm},
    {"MatMul", 1, 13, "A B", "", map_matmul},
    {NULL},
};
