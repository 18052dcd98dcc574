/* Window functions and Fourier transforms. A transform is a product with a constant matrix, in
 * float64, since so long a sum loses more than a fast transform does. */
#include <math.h>

#include "frontends/onnx/operators/rules.h"

enum { HANN, HAMMING, BLACKMAN };
enum { LONGEST_TRANSFORM = 4096 };

RULE(map_window) {
  static const double usual[][3] = {
      [HANN] = {0.5, -0.5}, [HAMMING] = {25.0 / 46, -21.0 / 46}, [BLACKMAN] = {0.42, -0.5, 0.08}};
  double terms[3] = {usual[variant][0], usual[variant][1], usual[variant][2]};
  if (variant == HAMMING && opset_of(m) >= 29) {
    terms[0] = attribute_float(m, "alpha", 0.54f);
    terms[1] = -attribute_float(m, "beta", 0.46f);
  }
  element_type type = attribute_type(m, "output_datatype", PML_FLOAT32);
  uint32_t size = checked_size(m, integer_at(known_scalar(m, 0), 0));
  double period = attribute_int(m, "periodic", 1) ? size : size - 1.0;
  operand *index = cast(m, positions(m, size), PML_FLOAT64);
  operand *sum = scalar_of(m, PML_FLOAT64, terms[0]);
  for (uint32_t harmonic = 1; harmonic < COUNT_OF(terms); harmonic++) {
    operand *angle = with_scalar(m, OP(MULTIPLY), index, 2 * M_PI * harmonic / period);
    operand *wave = unary(m, OP(COS), angle);
    sum = binary(m, OP(ADD), sum, with_scalar(m, OP(MULTIPLY), wave, terms[harmonic]));
  }
  return cast(m, sum, type);
}

typedef struct transform {
  uint32_t length;
  bool inverse, one_sided;
} transform;

/* What each frequency counts for: in a one-sided spectrum, most stand for their mirror image too.
 */
static operand *inverse_weights(mapper *m, transform kind, uint32_t count) {
  double *weights = NEW(m, double, count);
  for (uint32_t i = 0; i < count; i++)
    weights[i] = (kind.one_sided && i && 2 * i != kind.length ? 2.0 : 1.0) / kind.length;
  return constant(m, PML_FLOAT64, DIMS(count, 1, 1, 1), weights);
}

/* {input, part, output, part}, where the parts are real and imaginary. */
static operand *transform_matrix(mapper *m, transform kind, uint32_t inputs, uint32_t outputs) {
  double(*turns)[2][2] = allocated(m, arena_allocate(&m->pool, kind.length, sizeof *turns));
  for (uint32_t i = 0; i < kind.length; i++) {
    double angle = (kind.inverse ? 2 : -2) * M_PI * i / kind.length;
    double sine = 2 * i == kind.length ? 0 : sin(angle);
    turns[i][0][0] = turns[i][1][1] = cos(angle);
    turns[i][0][1] = sine;
    turns[i][1][0] = -sine;
  }
  operand *steps =
      binary(m, OP(MULTIPLY), align_at(m, positions(m, inputs), 0, 2), positions(m, outputs));
  operand *matrix = gather(m, constant(m, PML_FLOAT64, DIMS(kind.length, 2, 2), turns), 0,
                           with_scalar(m, OP(MODULUS_FLOOR), steps, kind.length));
  matrix = move_axis(m, matrix, 2, 1);
  return kind.inverse ? binary(m, OP(MULTIPLY), matrix, inverse_weights(m, kind, inputs)) : matrix;
}

/* The last axis of `x` holds a real number, or a complex one; the axis before it is transformed. */
static operand *fourier(mapper *m, operand *x, transform kind) {
  uint32_t axis = x->shape.rank - 2, parts = x->shape.sizes[axis + 1];
  REQUIRE(m, kind.length && (parts == 1 || parts == 2), "it cannot transform shape %s at length %u",
          dims_text(m, x->shape), kind.length);
  if (kind.length > LONGEST_TRANSFORM) UNSUPPORTED(m, "a length above %d", LONGEST_TRANSFORM);
  bool to_real = kind.inverse && kind.one_sided;
  uint32_t half = kind.length / 2 + 1, result_parts = to_real ? 1 : 2;
  uint32_t inputs = MIN(x->shape.sizes[axis], to_real ? half : kind.length);
  uint32_t outputs = kind.one_sided && !to_real ? half : kind.length;
  operand *matrix = transform_matrix(m, kind, inputs, outputs);
  matrix = slice(m, slice(m, matrix, 1, 0, parts), 3, 0, result_parts);
  operand *rows = cast(m, slice(m, x, axis, 0, inputs), PML_FLOAT64);
  rows = reshape(m, rows, DIMS(dims_product(x->shape, 0, axis), inputs * parts));
  rows = matmul(m, rows, reshape(m, matrix, DIMS(inputs * parts, outputs * result_parts)));
  return reshape(m, rows, dims_with(dims_with(x->shape, axis, outputs), axis + 1, result_parts));
}

RULE(map_fourier) {
  operand *x = input_of_rank(m, 0, 2, PML_MAX_RANK);
  int64_t named = optional_input(m, 2) ? integer_at(known_scalar(m, 2), 0)
                                       : attribute_int(m, "axis", opset_of(m) < 20 ? 1 : -2);
  uint32_t axis = checked_axis(m, named, x->shape.rank), last = x->shape.rank - 2;
  REQUIRE(m, axis <= last, "the last axis cannot be transformed");
  transform kind = {0, attribute_int(m, "inverse", 0), attribute_int(m, "onesided", 0)};
  int64_t length = x->shape.sizes[axis];
  if (kind.inverse && kind.one_sided) length = 2 * (length - 1);
  kind.length = checked_size(m, optional_input(m, 1) ? integer_at(known_scalar(m, 1), 0) : length);
  operand *result = cast(m, fourier(m, move_axis(m, x, axis, last), kind), x->type);
  return move_axis(m, result, last, axis);
}

RULE(map_short_time_fourier) {
  enum { SIGNAL, STEP, WINDOW, LENGTH };
  operand *x = input_of_rank(m, SIGNAL, 2, 3), *window = optional_input(m, WINDOW);
  uint32_t step = checked_size(m, integer_at(known_scalar(m, STEP), 0)), size = x->shape.sizes[1];
  transform kind = {window ? count_of(window) : size, .one_sided = attribute_int(m, "onesided", 1)};
  if (optional_input(m, LENGTH))
    kind.length = checked_size(m, integer_at(known_scalar(m, LENGTH), 0));
  REQUIRE(m, !window || count_of(window) == kind.length, "its window is not as long as a frame");
  REQUIRE(m, step && kind.length <= size, "frames of %u, every %u, do not fit a signal of %u",
          kind.length, step, size);
  operand *starts =
      with_scalar(m, OP(MULTIPLY), positions(m, (size - kind.length) / step + 1), step);
  operand *indices = binary(m, OP(ADD), align_at(m, starts, 0, 2), positions(m, kind.length));
  operand *frames = cast(m, gather(m, align_at(m, x, 0, 3), 1, indices), PML_FLOAT64);
  if (window)
    frames = binary(m, OP(MULTIPLY), frames, align_at(m, cast(m, window, PML_FLOAT64), 0, 2));
  return cast(m, fourier(m, frames, kind), x->type);
}

const onnx_rule signal_rules[] = {
    {"BlackmanWindow", 17, 17, "size", "output_datatype=TYPE periodic=0|1", map_window, BLACKMAN},
    {"DFT", 17, 20, "input dft_length axis@20", "axis@17-19 inverse=0|1 onesided=0|1", map_fourier},
    {"HammingWindow", 17, 29, "size", "alpha@29 beta@29 output_datatype=TYPE periodic=0|1",
     map_window, HAMMING},
    {"HannWindow", 17, 17, "size", "output_datatype=TYPE periodic=0|1", map_window, HANN},
    {"STFT", 17, 17, "signal frame_step window frame_length", "onesided=0|1",
     map_short_time_fourier},
    {NULL},
};
