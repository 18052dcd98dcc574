/* RoiAlign in mode "max" with an adaptive number of samples. ONNX's maximum is of each sample's
 * four weighted neighbours, which no operator gives, and only the regions say how many samples to
 * take. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/try.h"
#include "frontends/onnx/run/runtime.h"

enum { IMAGE, REGIONS, IMAGE_NUMBERS };

/* The weights that a bin's samples give to one row or column. None is negative, so the greatest
 * product with a pixel has one of these two. */
typedef struct weight_range {
  double least, greatest;
} weight_range;

/* What a bin's samples reach along one axis. */
typedef struct footprint {
  uint32_t first, end;
  bool overhangs;        /* some sample is off the image, and counts as 0 */
  weight_range *weights; /* for each position of the axis */
} footprint;

static double number_at(const pml_onnx_tensor *x, uint64_t index) {
  const char *element = (const char *)x->data + index * data_type_size(x->type);
  return scalar_to_double(x->type, scalar_load(x->type, element));
}

/* Samples come in order, at most a pixel apart. */
static void add_weight(footprint *self, uint32_t position, double weight) {
  if (self->first == self->end) self->first = self->end = position;
  for (; self->end <= position; self->end++) self->weights[self->end] = (weight_range){1, 0};
  weight_range *range = &self->weights[position];
  *range = (weight_range){MIN(range->least, weight), MAX(range->greatest, weight)};
}

/* Visits only the samples near the image, however long the bin is. They lie over half a pixel apart
 * unless there is one. */
static void trace_bin(footprint *self, double start, double length, uint32_t size) {
  *self = (footprint){.weights = self->weights};
  double count = ceil(length), spacing = length / count;
  if (!(count >= 1) || !isfinite(start + count)) return;
  double first = fmax(floor((-1 - start) / spacing) - 1, 0);
  self->overhangs = first > 0;
  for (int64_t i = 0; i < 2 * (int64_t)size + 8 && first + (double)i < count; i++) {
    double at = start + (first + (double)i + 0.5) * spacing;
    self->overhangs |= at < -1 || at > size;
    if (at < -1 || at > size) continue;
    at = fmin(fmax(at, 0), size - 1);
    uint32_t near = (uint32_t)at;
    add_weight(self, near, 1 - (at - near));
    add_weight(self, MIN(near + 1, size - 1), at - near);
  }
}

static double greatest_in_bin(const pml_onnx_tensor *x, uint64_t plane, const footprint *down,
                              const footprint *across) {
  bool is_empty = down->first == down->end || across->first == across->end;
  double found = is_empty || down->overhangs || across->overhangs ? 0 : -INFINITY;
  for (uint32_t row = down->first; row < down->end; row++) {
    for (uint32_t column = across->first; column < across->end; column++) {
      weight_range a = down->weights[row], b = across->weights[column];
      double value = number_at(x, (plane * x->sizes[2] + row) * x->sizes[3] + column);
      value *= value < 0 ? a.least * b.least : a.greatest * b.greatest;
      if (value > found || isnan(value)) found = value;
    }
  }
  return found;
}

static void pool_region(const host_work *work, const pml_onnx_tensor *x, uint64_t image,
                        const double corners[4], weight_range *weights, char *output) {
  footprint axes[] = {{.weights = weights}, {.weights = weights + x->sizes[2]}};
  size_t width = data_type_size(x->type), bins = (size_t)work->bins[0] * work->bins[1];
  bool half_pixel = work->mode;
  for (size_t bin = 0; bin < bins; bin++) {
    const size_t place[] = {bin / work->bins[1], bin % work->bins[1]};
    for (int axis = 0; axis < 2; axis++) {
      double start = corners[1 - axis], span = corners[3 - axis] - start;
      double length = (half_pixel ? span : fmax(span, 1)) / work->bins[axis];
      start += (double)place[axis] * length - (half_pixel ? 0.5 : 0);
      trace_bin(&axes[axis], start, length, x->sizes[2 + axis]);
    }
    for (uint32_t channel = 0; channel < x->sizes[1]; channel++) {
      double value = greatest_in_bin(x, image * x->sizes[1] + channel, &axes[0], &axes[1]);
      pml_scalar result = scalar_cast((pml_scalar){.float64 = value}, PML_FLOAT64, x->type);
      memcpy(output + (channel * bins + bin) * width, &result, width);
    }
  }
}

static pml_status pool_regions(const host_call *self, const pml_onnx_tensor *inputs,
                               weight_range *weights) {
  const pml_onnx_tensor *x = &inputs[IMAGE], *numbers = &inputs[IMAGE_NUMBERS];
  const uint32_t *bins = self->work->bins, count = numbers->sizes[0];
  pml_onnx_tensor form = {x->type, .rank = 4, .sizes = {count, x->sizes[1], bins[0], bins[1]}};
  if (shape_element_count(form.rank, form.sizes) > UINT32_MAX)
    return fail_at(self->node, PML_ERROR_UNSUPPORTED, "a result of over %u elements", UINT32_MAX);
  void *output;
  TRY(host_make_output(self, 0, &form, &output));
  uint64_t size = pml_onnx_tensor_size(&form);
  for (uint64_t region = 0; size && region < count; region++) {
    int64_t image = integer_in(numbers->type, numbers->data, region);
    if (image < 0 || image >= x->sizes[0])
      return fail_at(self->node, PML_ERROR_INVALID_ARGUMENT,
                     "batch index %" PRId64 " is outside the range from 0 to %" PRId64, image,
                     (int64_t)x->sizes[0] - 1);
    double corners[4];
    for (int i = 0; i < 4; i++)
      corners[i] = number_at(&inputs[REGIONS], 4 * region + i) * self->work->spatial_scale;
    pool_region(self->work, x, (uint64_t)image, corners, weights,
                (char *)output + region * (size / count));
  }
  return PML_OK;
}

pml_status run_region_maxima(const host_call *self) {
  pml_onnx_tensor inputs[3];
  for (uint32_t slot = 0; slot < 3; slot++) TRY(host_read_tensor(self, slot, &inputs[slot]));
  const pml_onnx_tensor *x = &inputs[IMAGE], *regions = &inputs[REGIONS];
  const pml_onnx_tensor *numbers = &inputs[IMAGE_NUMBERS];
  if (x->rank != 4 || !data_type_is_float(x->type) || !x->sizes[2] || !x->sizes[3] ||
      regions->rank != 2 || regions->type != x->type || regions->sizes[1] != 4 ||
      numbers->rank != 1 || numbers->type != PML_INT64 || numbers->sizes[0] != regions->sizes[0])
    return fail_at(self->node, PML_ERROR_INVALID_ARGUMENT,
                   "its image, regions and batch indices do not fit together");
  const pml_allocator *allocator = &self->r->model->allocator;
  weight_range *weights = MEMORY_NEW(allocator, weight_range, (uint64_t)x->sizes[2] + x->sizes[3]);
  pml_status status = weights ? pool_regions(self, inputs, weights) : out_of_memory();
  memory_free(allocator, weights);
  return status;
}
