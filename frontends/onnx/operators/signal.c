/* Window functions, Fourier transforms and mel filters. */
#include <math.h>

#include "frontends/onnx/operators/fourier.h"
#include "frontends/onnx/operators/rules.h"

enum { HANN, HAMMING, BLACKMAN };
enum { LONGEST_TRANSFORM = 1 << 24, LARGEST_FILTER_BANK = 1 << 26 };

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
  if (!kind.one_sided) return scalar_of(m, PML_FLOAT32, 1);
  float *weights = NEW(m, float, count);
  for (uint32_t i = 0; i < count; i++) weights[i] = i && 2 * i != kind.length ? 2 : 1;
  return constant(m, PML_FLOAT32, DIMS(count), weights);
}

/* The last axis of `x` holds a real number, or a complex one; the axis before it is transformed. */
static operand *fourier(mapper *m, operand *x, transform kind) {
  uint32_t axis = x->shape.rank - 2, parts = x->shape.sizes[axis + 1];
  require_exact(m, x->shape, AXIS(axis) | AXIS(axis + 1));
  REQUIRE(m, kind.length && (parts == 1 || parts == 2), "it cannot transform shape %s at length %u",
          dims_text(m, x->shape), kind.length);
  if (kind.length > LONGEST_TRANSFORM) UNSUPPORTED(m, "a length above %d", LONGEST_TRANSFORM);
  bool to_real = kind.inverse && kind.one_sided;
  uint32_t half = kind.length / 2 + 1, result_parts = to_real ? 1 : 2;
  uint32_t inputs = MIN(x->shape.sizes[axis], to_real ? half : kind.length);
  uint32_t outputs = kind.one_sided && !to_real ? half : kind.length;
  operand *rows = move_axis(m, widen(m, slice(m, x, axis, 0, inputs)), axis + 1, axis);
  rows = reshape(m, rows, DIMS(dims_product(x->shape, 0, axis), parts, inputs));
  if (kind.inverse)
    rows = binary(m, OP(MULTIPLY), rows, cast(m, inverse_weights(m, kind, inputs), rows->type));
  rows = fourier_transform(m, extend_to(m, rows, 2, EXACTLY(kind.length), 0), kind.inverse);
  if (kind.inverse) rows = with_scalar(m, OP(DIVIDE), rows, kind.length);
  rows = move_axis(m, slice(m, slice(m, rows, 2, 0, outputs), 1, 0, result_parts), 1, 2);
  return reshape(m, rows, dims_with(dims_with(x->shape, axis, outputs), axis + 1, result_parts));
}

FLEXIBLE_RULE(map_fourier) {
  operand *x = input_of_rank(m, 0, 2, PML_MAX_RANK);
  int64_t named = optional_input(m, 2) ? integer_at(known_scalar(m, 2), 0)
                                       : attribute_int(m, "axis", opset_of(m) < 20 ? 1 : -2);
  uint32_t axis = checked_axis(m, named, x->shape.rank), last = x->shape.rank - 2;
  REQUIRE(m, axis <= last, "the last axis cannot be transformed");
  transform kind = {0, attribute_int(m, "inverse", 0), attribute_int(m, "onesided", 0)};
  require_exact(m, x->shape, AXIS(axis));
  int64_t length = x->shape.sizes[axis];
  if (kind.inverse && kind.one_sided) length = 2 * (length - 1);
  kind.length = checked_size(m, optional_input(m, 1) ? integer_at(known_scalar(m, 1), 0) : length);
  operand *result = cast(m, fourier(m, move_axis(m, x, axis, last), kind), x->type);
  return move_axis(m, result, last, axis);
}

FLEXIBLE_RULE(map_short_time_fourier) {
  enum { SIGNAL, STEP, WINDOW, LENGTH };
  operand *x = input_of_rank(m, SIGNAL, 2, 3), *window = optional_input(m, WINDOW);
  require_exact_inputs(m, STEP);
  require_prefix(m, x->shape, AXIS(1));
  if (!window && !optional_input(m, LENGTH)) require_exact(m, x->shape, AXIS(1));
  uint32_t step = checked_size(m, integer_at(known_scalar(m, STEP), 0));
  true_length size = length_along(m, x->shape, 1);
  transform kind = {window ? count_of(window) : x->shape.sizes[1],
                    .one_sided = attribute_int(m, "onesided", 1)};
  if (optional_input(m, LENGTH))
    kind.length = checked_size(m, integer_at(known_scalar(m, LENGTH), 0));
  REQUIRE(m, !window || count_of(window) == kind.length, "its window is not as long as a frame");
  REQUIRE(m, step && at_most(m, EXACTLY(kind.length), size),
          "frames of %u, every %u, do not fit a signal of %u", kind.length, step,
          (uint32_t)size.now);
  true_length reach = plus(m, size, EXACTLY((int64_t)step - kind.length));
  axis_size count = size_for(m, combine(m, OP(DIVIDE), reach, EXACTLY(step)), INT64_MAX);
  operand *starts = with_scalar(m, OP(MULTIPLY), positions(m, count.capacity), step);
  operand *indices = binary(m, OP(ADD), align_at(m, starts, 0, 2), positions(m, kind.length));
  operand *frames = gather(m, untagged(m, align_at(m, x, 0, 3)), 1, cast(m, indices, PML_UINT32));
  dims shape = dims_sized(dims_sized(frames->shape, 0, size_at(x->shape, 0)), 1, count);
  frames = widen(m, tagged(m, frames, shape));
  if (window)
    frames = binary(m, OP(MULTIPLY), frames, align_at(m, cast(m, window, frames->type), 0, 2));
  return cast(m, fourier(m, frames, kind), x->type);
}

static double mel_of(const operand *hertz) {
  return 2595 * log10(1 + real_at(hertz, 0) / 700);
}

RULE(map_mel_weights) {
  enum { BANDS, LENGTH, RATE, LOWEST, HIGHEST };
  uint32_t bands = checked_size(m, integer_at(known_scalar(m, BANDS), 0));
  uint32_t length = checked_size(m, integer_at(known_scalar(m, LENGTH), 0)), bins = length / 2 + 1;
  if ((uint64_t)bins * bands > LARGEST_FILTER_BANK)
    UNSUPPORTED(m, "a matrix of over %d elements", LARGEST_FILTER_BANK);
  double rate = real_at(known_scalar(m, RATE), 0), lowest = mel_of(known_scalar(m, LOWEST));
  double step = (mel_of(known_scalar(m, HIGHEST)) - lowest) / (bands + 2.0);
  float *weights = NEW(m, float, (uint64_t)bins *bands);
  for (uint32_t band = 0; band < bands; band++) {
    double edges[3]; /* the bins at which its triangle starts, peaks and ends */
    for (uint32_t i = 0; i < 3; i++)
      edges[i] =
          floor((length + 1.0) * 700 * (pow(10, (lowest + step * (band + i)) / 2595) - 1) / rate);
    REQUIRE(m, edges[0] >= 0 && edges[0] <= edges[1] && edges[1] < bins && edges[2] <= bins,
            "its edges must rise from 0 to at most half of the sample rate");
    for (uint64_t bin = (uint64_t)edges[0]; (double)bin < fmax(edges[2], edges[1] + 1); bin++) {
      double offset = (double)bin - edges[1], width = edges[offset < 0 ? 0 : 2] - edges[1];
      weights[bin * bands + band] = (float)(offset != 0 ? (width - offset) / width : 1);
    }
  }
  return cast(m, constant(m, PML_FLOAT32, DIMS(bins, bands), weights),
              attribute_type(m, "output_datatype", PML_FLOAT32));
}

const onnx_rule signal_rules[] = {
    {"BlackmanWindow", 17, 17, "size", "output_datatype=TYPE periodic=0|1", map_window, BLACKMAN},
    {"DFT", 17, 20, "input dft_length axis@20", "axis@17-19 inverse=0|1 onesided=0|1", map_fourier},
    {"HammingWindow", 17, 29, "size", "alpha@29 beta@29 output_datatype=TYPE periodic=0|1",
     map_window, HAMMING},
    {"HannWindow", 17, 17, "size", "output_datatype=TYPE periodic=0|1", map_window, HANN},
    {"MelWeightMatrix", 17, 17,
     "num_mel_bins dft_length sample_rate lower_edge_hertz upper_edge_hertz",
     "output_datatype=TYPE", map_mel_weights},
    {"STFT", 17, 17, "signal frame_step window frame_length", "onesided=0|1",
     map_short_time_fourier},
    {NULL},
};
