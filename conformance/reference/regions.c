/* RoiAlign. An output is open where rounding could change how many samples it has, which pixel is
 * nearest to one, or whether one is on the image. */
#include "conformance/reference/families.h"

enum { MOST_SAMPLES = 65536 };

/* The samples of a region along one axis. */
typedef struct grid {
  number start, spacing;
  double count; /* for each bin; NaN if it is in doubt */
  uint32_t extent;
} grid;

static double sample_count(const evaluation *e, double size, uint32_t bins) {
  double most = fmin(uint_field(e, "maximum_samples_per_output"), MOST_SAMPLES);
  return fmin(fmax(ceil(size / bins), uint_field(e, "minimum_samples_per_output")), most);
}

static grid grid_of(const evaluation *e, size_t region, uint32_t axis) {
  const precision *p = e->precision;
  const number *corners = e->inputs[1]->items + 4 * region + 3 - axis;
  number scale = float_field(e, axis == 2 ? "spatial_scale_y" : "spatial_scale_x");
  number start = number_multiply(p, corners[0], scale);
  number size = number_subtract(p, number_multiply(p, corners[2], scale), start);
  uint32_t bins = e->output->shape.sizes[axis];
  grid g = {.count = sample_count(e, size.real - size.error, bins),
            .extent = e->input->shape.sizes[axis]};
  if (g.count != sample_count(e, size.real + size.error, bins)) g.count = NAN;
  double gaps = g.count * bins - uint_field(e, "align_regions_to_corners");
  if (gaps > 0)
    g.spacing = number_divide(p, size, number_exact(gaps));
  else
    start = number_add(p, start, number_multiply(p, size, number_exact(0.5)));
  g.start = start;
  return g;
}

/* Its terms may be added in any order, unless all of them are exact in sixteenths. */
static number position_of(const evaluation *e, const grid *g, double sample) {
  const precision *p = e->precision;
  double offset = field_number(e->desc, "input_pixel_offset", 0.5);
  number steps = number_exact(sample - field_number(e->desc, "output_pixel_offset", -0.5));
  number along = number_multiply(p, steps, g->spacing);
  number at = number_subtract(p, number_add(p, along, g->start), number_exact(offset));
  bool coarse = at.error == 0 && fmod(g->spacing.real, 0x1p-4) == 0 && fmod(at.real, 0x1p-6) == 0 &&
                fabs(along.real) + fabs(g->start.real) < 0x1p16;
  return coarse ? at : number_widen(p, at, 3, fabs(along.real) + fabs(g->start.real) + 1);
}

typedef enum placement { ON_IMAGE, OFF_IMAGE, IN_DOUBT } placement;

typedef struct sample {
  placement placement;
  number at; /* clamped to the image */
} sample;

static double clamped(const evaluation *e, const grid *g, double at) {
  if (uint_field(e, "interpolation_mode") != PML_INTERPOLATION_LINEAR) at = ceil(at - 0.5);
  return fmin(fmax(at, 0), g->extent - 1);
}

static sample sample_of(const evaluation *e, const grid *g, double index) {
  number at = position_of(e, g, index);
  double low = at.real - at.error, high = at.real + at.error;
  if (high < -1 || low > g->extent) return (sample){OFF_IMAGE};
  double center = clamped(e, g, at.real);
  double error = fmax(clamped(e, g, high) - center, center - clamped(e, g, low));
  return (sample){low >= -1 && high <= g->extent && error < 0.5 ? ON_IMAGE : IN_DOUBT,
                  {.real = center, .error = error}};
}

/* A position's error moves the value by as much times the steepest slope near it. */
static number interpolate(const evaluation *e, const number *plane, number y, number x) {
  const uint32_t *sizes = e->input->shape.sizes;
  double value = 0, peak = 0, inherited = 0;
  for (int64_t i = (int64_t)(y.real - y.error); i <= (int64_t)ceil(y.real + y.error); i++)
    for (int64_t j = (int64_t)(x.real - x.error); j <= (int64_t)ceil(x.real + x.error); j++) {
      if (i >= sizes[2] || j >= sizes[3]) continue;
      number pixel = plane[i * sizes[3] + j];
      if (!isfinite(pixel.real)) return number_unknown();
      value += pixel.real * fmax(1 - fabs(y.real - (double)i), 0) *
               fmax(1 - fabs(x.real - (double)j), 0);
      peak = fmax(peak, fabs(pixel.real));
      inherited = fmax(inherited, pixel.error);
    }
  return number_inexact(e->precision, value,
                        inherited + peak * (2 * (y.error + x.error) + 8 * e->precision->ulp), 0);
}

static number pool_bin(const evaluation *e, const number *plane, const sample *ys, size_t row_count,
                       const sample *xs, size_t column_count) {
  number outside = float_field(e, "out_of_bounds_input_value"), largest = number_exact(-INFINITY);
  sum total = {0};
  size_t count = row_count * column_count;
  for (size_t i = 0; i < row_count; i++)
    for (size_t j = 0; ys[i].placement != OFF_IMAGE && j < column_count; j++) {
      if (xs[j].placement == OFF_IMAGE) continue;
      if (ys[i].placement == IN_DOUBT || xs[j].placement == IN_DOUBT) return number_unknown();
      number value = interpolate(e, plane, ys[i].at, xs[j].at);
      sum_add(&total, value);
      largest = number_max(PML_FLOAT32, largest, value);
    }
  if (total.count < count) {
    largest = number_max(PML_FLOAT32, largest, outside);
    sum_add(&total,
            number_multiply(e->precision, number_exact((double)(count - total.count)), outside));
  }
  if (!count) return number_exact(0);
  if (uint_field(e, "reduction_function") == PML_REDUCE_MAX) return largest;
  number mean =
      number_divide(e->precision, sum_result(e->precision, &total), number_exact((double)count));
  return number_widen(e->precision, mean, 2, mean.real);
}

static const sample *samples_of(const evaluation *e, const grid *g, uint32_t bins) {
  size_t count = (size_t)g->count * bins;
  sample *samples = NEW(e->scratch, sample, count);
  for (size_t i = 0; i < count; i++) samples[i] = sample_of(e, g, (double)i);
  return samples;
}

void evaluate_roi_align(const evaluation *e) {
  const uint32_t *in = e->input->shape.sizes, *out = e->output->shape.sizes;
  size_t bins = (size_t)out[2] * out[3];
  if (!inputs_are_known(e, e->inputs[1]) || !inputs_are_known(e, e->inputs[2])) return;
  for (size_t region = 0; region < out[0]; region++) {
    grid down = grid_of(e, region, 2), across = grid_of(e, region, 3);
    bool known = !isnan(down.count + across.count);
    const sample *ys = known ? samples_of(e, &down, out[2]) : NULL;
    const sample *xs = known ? samples_of(e, &across, out[3]) : NULL;
    size_t image = reference_clamped_index(e->inputs[2], region, in[0]);
    for (size_t at = 0; at < out[1] * bins; at++)
      e->output->items[region * out[1] * bins + at] =
          known ? pool_bin(e, e->input->items + (image * in[1] + at / bins) * in[2] * in[3],
                           ys + at % bins / out[3] * (size_t)down.count, (size_t)down.count,
                           xs + at % out[3] * (size_t)across.count, (size_t)across.count)
                : number_unknown();
  }
}
