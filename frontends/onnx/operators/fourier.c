/* A length r * n is split as Cooley and Tukey do: transforms of length r across the row, a turn of
 * each result, and then transforms of length n. Those of length r are matrix products, since
 * devices do nothing faster, so r is as large as stays cheap. A length with no such factor becomes
 * a convolution of a length that has them, as Bluestein does. */
#include "frontends/onnx/operators/fourier.h"

#include <math.h>

enum { LARGEST_RADIX = 32, LONGEST_PRODUCT = 64 };

/* The cosine and the sine of a fraction of a turn. Quarters of a turn are exact. */
static void turn(uint64_t numerator, uint64_t denominator, bool forward, double out[2]) {
  uint64_t quarters = numerator % denominator * 4;
  double angle = M_PI / 2 * (double)(quarters % denominator) / (double)denominator;
  const double values[] = {cos(angle), -sin(angle), -cos(angle), sin(angle)};
  out[0] = values[quarters / denominator];
  out[1] = values[(quarters / denominator + (forward ? 1 : 3)) % 4];
}

/* A constant that is filled in float64, and stored in a type of its own. */
typedef struct table {
  operand *operand;
  char *elements;
} table;

static table new_table(mapper *m, element_type type, dims shape) {
  table made = {new_operand(m, type, shape)};
  made.elements = NEW(m, char, (uint64_t)count_of(made.operand) * data_type_size(type));
  made.operand->data = made.elements;
  return made;
}

static void set(table *to, uint64_t index, double value) {
  if (to->operand->type == PML_FLOAT64)
    ((double *)to->elements)[index] = value;
  else
    ((float *)to->elements)[index] = (float)value;
}

/* From (part, position) to (frequency, part), as {2 * length, parts * length}. */
static operand *transform_matrix(mapper *m, element_type type, uint32_t length, uint32_t parts,
                                 bool inverse) {
  table matrix = new_table(m, type, DIMS(2 * length, parts * length));
  for (uint64_t row = 0, index = 0; row < 2 * (uint64_t)length; row++) {
    for (uint32_t column = 0; column < parts * length; column++) {
      double factor[2];
      turn(row / 2 * (column % length), length, !inverse, factor);
      set(&matrix, index++, column < length ? factor[row % 2] : row % 2 ? factor[0] : -factor[1]);
    }
  }
  return matrix.operand;
}

/* Complex numbers with their parts on the last axis but one, multiplied. */
static operand *complex_product(mapper *m, operand *x, operand *factors) {
  uint32_t axis = x->shape.rank - 2, own = factors->shape.rank - 2;
  operand *imaginary = slice(m, factors, own, 1, 1);
  operand *crossed = join(m, own, OPERANDS(unary(m, OP(NEGATE), imaginary), imaginary));
  if (x->shape.sizes[axis] == 1) return binary(m, OP(MULTIPLY), x, factors);
  return binary(m, OP(ADD), binary(m, OP(MULTIPLY), x, slice(m, factors, own, 0, 1)),
                binary(m, OP(MULTIPLY), slice_every(m, x, axis, 1, -1, 2), crossed));
}

static operand *by_product(mapper *m, operand *rows, bool inverse) {
  const uint32_t *sizes = rows->shape.sizes;
  operand *matrix = transform_matrix(m, rows->type, sizes[2], sizes[1], inverse);
  operand *result =
      matmul(m, reshape(m, rows, DIMS(sizes[0], sizes[1] * sizes[2])), move_axis(m, matrix, 0, 1));
  return move_axis(m, reshape(m, result, DIMS(sizes[0], sizes[2], 2)), 2, 1);
}

static operand *by_splitting(mapper *m, operand *rows, uint32_t radix, bool inverse) {
  uint32_t count = rows->shape.sizes[0], parts = rows->shape.sizes[1];
  uint32_t length = rows->shape.sizes[2], rest = length / radix;
  table turns = new_table(m, rows->type, DIMS(radix, 2, rest));
  for (uint64_t i = 0; i < length; i++) {
    double factor[2];
    turn(i / rest * (i % rest), length, !inverse, factor);
    for (uint64_t part = 0; part < 2; part++)
      set(&turns, (i / rest * 2 + part) * rest + i % rest, factor[part]);
  }
  operand *x = matmul(m, transform_matrix(m, rows->type, radix, parts, inverse),
                      reshape(m, rows, DIMS(count, parts * radix, rest)));
  x = complex_product(m, reshape(m, x, DIMS(count, radix, 2, rest)), turns.operand);
  x = fourier_transform(m, reshape(m, x, DIMS(count * radix, 2, rest)), inverse);
  x = move_axis(m, reshape(m, x, DIMS(count, radix, 2, rest)), 1, 3);
  return reshape(m, x, DIMS(count, 2, length));
}

static operand *by_convolution(mapper *m, operand *rows, bool inverse) {
  uint64_t length = rows->shape.sizes[2], padded = LONGEST_PRODUCT;
  while (padded < 2 * length - 1) padded *= 2;
  table chirp = new_table(m, rows->type, DIMS(2, (uint32_t)length));
  table filter = new_table(m, rows->type, DIMS(1, 2, checked_size(m, (int64_t)padded)));
  for (uint64_t i = 0; i < length; i++) {
    double factor[2];
    turn(i * i, 2 * length, !inverse, factor);
    for (uint64_t part = 0; part < 2; part++) {
      double conjugate = (part ? -factor[1] : factor[0]) / (double)padded;
      set(&chirp, part * length + i, factor[part]);
      set(&filter, part * padded + i, conjugate);
      set(&filter, part * padded + (padded - i) % padded, conjugate);
    }
  }
  operand *x = extend_to(m, complex_product(m, rows, chirp.operand), 2, EXACTLY(padded), 0);
  x = complex_product(m, fourier_transform(m, x, false),
                      fourier_transform(m, filter.operand, false));
  x = slice(m, fourier_transform(m, x, true), 2, 0, (uint32_t)length);
  return complex_product(m, x, chirp.operand);
}

operand *fourier_transform(mapper *m, operand *rows, bool inverse) {
  uint32_t length = rows->shape.sizes[2], radix = 1, rest = length;
  if (length <= LONGEST_PRODUCT) return by_product(m, rows, inverse);
  for (uint32_t factor = 2; factor <= LONGEST_PRODUCT; factor++) {
    bool is_better = radix == 1 || (factor <= LARGEST_RADIX && factor * factor <= length);
    if (length % factor == 0 && is_better) radix = factor;
    while (rest % factor == 0) rest /= factor;
  }
  return rest == 1 ? by_splitting(m, rows, radix, inverse) : by_convolution(m, rows, inverse);
}
