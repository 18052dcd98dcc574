#include <math.h>

#include "frontends/onnx/operators/attention_pattern.h"
#include "frontends/onnx/operators/rules.h"

FLEXIBLE_RULE(map_matmul) {
  operand *attention = recognize_attention(m, input_at(m, 0), input_at(m, 1));
  return attention ? attention : matmul(m, input_at(m, 0), input_at(m, 1));
}

/* `c` is null, or broadcasts to the product. */
static operand *gemm(mapper *m, pml_gemm_desc desc, operand *a, operand *b, operand *c) {
  if (is_float(a) && a->shape.sizes[1]) {
    align_depths(m, &a, &b);
    if (c && c->shape.sizes[0] != 1) agree(m, &a, 0, &c, 0);
    if (c && c->shape.sizes[1] != 1) agree(m, &b, 1, &c, 1);
    dims shape = dims_sized(a->shape, 1, size_at(b->shape, 1));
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

FLEXIBLE_RULE(map_gemm) {
  operand *a = input_of_rank(m, 0, 1, PML_MAX_RANK), *b = input_of_rank(m, 1, 2, 2);
  uint32_t last = a->shape.rank - 1;
  if (attribute_int(m, "transA", 0) && last) a = move_axis(m, a, last - 1, last);
  if (attribute_int(m, "transB", 0)) b = move_axis(m, b, 0, 1);
  pml_gemm_desc desc = {.alpha = attribute_float(m, "alpha", 1),
                        .beta = attribute_float(m, "beta", 1)};
  dims shape = dims_sized(a->shape, last, size_at(b->shape, 1));
  operand *c = desc.beta != 0 ? to_rank(m, optional_input(m, 2), shape.rank) : NULL;
  if (c && dims_product(c->shape, 0, last) != 1)
    c = broadcast(m, c, dims_sized(shape, last, size_at(c->shape, last)));
  if (last != 1) require_exact_inputs(m, 0);
  operand *product = gemm(m, desc, as_rows(m, a), b, c ? as_rows(m, c) : NULL);
  return last == 1 ? product : reshape(m, product, shape);
}

/* Few choices gather their matrices. Many multiply by every matrix, and gather the products. */
RULE(map_grouped_matmul) {
  operand *x = insert_axis(m, input_of_rank(m, 0, 2, 2), 1), *weights = input_of_rank(m, 1, 3, 3);
  uint32_t groups = weights->shape.sizes[0];
  operand *chosen = in_range(m, "group", input_of_rank(m, 2, 2, 2), up_to(groups - 1LL)), *y;
  bool few = count_of(chosen) <= groups;
  if (few) weights = gather(m, weights, 0, chosen);
  if (attribute_int(m, "transB", 0))
    weights = move_axis(m, weights, weights->shape.rank - 1, weights->shape.rank - 2);
  if (few) {
    y = drop_axes(m, matmul(m, insert_axis(m, x, 1), weights), AXIS(2));
  } else {
    y = move_axis(m, matmul(m, drop_axes(m, x, AXIS(1)), weights), 0, 1);
    dims shape = dims_with(y->shape, 1, chosen->shape.sizes[1]);
    y = gather_elements(m, y, 1, broadcast(m, insert_axis(m, chosen, 2), shape));
  }
  if (!optional_input(m, 3)) return y;
  return binary(m, OP(ADD), y, gather(m, input_of_rank(m, 3, 2, 2), 0, chosen));
}

/* Gaussian elimination. Each step takes out the first column, and the row that is greatest in it.
 */
FLEXIBLE_RULE(map_determinant) {
  enum { LARGEST_MATRIX = 1024 };
  operand *given = input_of_rank(m, 0, 2, PML_MAX_RANK), *x = widen(m, given);
  uint32_t rows = x->shape.rank - 2, columns = rows + 1, size = x->shape.sizes[rows];
  require_exact(m, x->shape, AXIS(rows) | AXIS(columns));
  REQUIRE(m, is_float(x) && x->shape.sizes[columns] == size, "it needs square matrices of floats");
  if (size > LARGEST_MATRIX) UNSUPPORTED(m, "a matrix of over %d rows", LARGEST_MATRIX);
  dims one = dims_with(dims_with(x->shape, rows, 1), columns, 1);
  operand *product = filled(m, x->type, one, 1);
  for (; size; size--) {
    pml_argmax_desc desc = {.axis_count = 1, .axes = &rows};
    operand *chosen = emit(m, PML_OPERATOR_ARGMAX, &desc, PML_INT32, one,
                           OPERANDS(unary(m, OP(ABS), slice(m, x, columns, 0, 1))));
    operand *row = gather_elements(m, x, rows, broadcast(m, chosen, dims_with(one, columns, size)));
    operand *pivot = slice(m, row, columns, 0, 1);
    operand *is_odd = cast(m, with_scalar(m, OP(BIT_AND), chosen, 1), BOOLEAN);
    product =
        binary(m, OP(MULTIPLY), product, where(m, is_odd, unary(m, OP(NEGATE), pivot), pivot));
    if (size == 1) break;
    operand *others = align_at(m, cast(m, positions(m, size - 1), PML_INT32), rows, columns + 1);
    operand *is_after = binary(m, OP(LOGICAL_GREATER_THAN_OR_EQUAL), others, chosen);
    others = binary(m, OP(ADD), others, cast(m, is_after, PML_INT32));
    x = gather_elements(m, x, rows, broadcast(m, others, dims_with(x->shape, rows, size - 1)));
    pivot = where(m, cast(m, pivot, BOOLEAN), pivot, scalar_of(m, x->type, 1));
    operand *factors = binary(m, OP(DIVIDE), slice(m, x, columns, 0, 1), pivot);
    x = binary(m, OP(SUBTRACT), slice(m, x, columns, 1, size - 1),
               binary(m, OP(MULTIPLY), factors, slice(m, row, columns, 1, size - 1)));
  }
  return cast(m, drop_axes(m, product, AXIS(rows) | AXIS(columns)), given->type);
}

const onnx_rule matrix_rules[] = {
    {"Det", 11, 22, "X", "", map_determinant},
    {"Gemm", 1, 29, "A B C", "alpha beta broadcast@1-6=0|1 transA transB", map_gemm},
    {"GroupedMatMul", 29, 29, "input weights group_indices bias", "transB", map_grouped_matmul},
    {"MatMul", 1, 13, "A B", "", map_matmul},
    {NULL},
};
