/* Rules of convolution, pooling and resampling. */
#include <math.h>

#include "core/operators/rules.h"

enum { MAX_SPATIAL_AXES = 3 };

/* Kernels count positions along a padded axis in signed 32-bit integers. */
#define MAX_POSITION ((uint32_t)INT32_MAX)

/* How a window slides along one spatial axis. */
typedef struct sliding {
  uint64_t input, stride, dilation, padding, reach;
} sliding;

static pml_status check_window_arrays(const rule_check *check) {
  TRY(expect_each(check, "strides", 1, MAX_POSITION));
  TRY(expect_each(check, "dilations", 1, MAX_POSITION));
  TRY(expect_each(check, "window_size", 1, MAX_POSITION));
  TRY(expect_each(check, "window_sizes", 1, MAX_POSITION));
  TRY(expect_each(check, "start_padding", 0, MAX_POSITION));
  return expect_each(check, "end_padding", 0, MAX_POSITION);
}

static pml_status check_window_fields(const rule_check *check) {
  TRY(expect_rank(check, 3, 2 + MAX_SPATIAL_AXES));
  uint32_t count = rule_uint(check, "dimension_count");
  ENSURE(check, count == check->rank - 2,
         "dimension_count is %u; it must be %u, the number of spatial axes", count,
         check->rank - 2);
  return check_window_arrays(check);
}

static uint64_t entry(const rule_check *check, const char *array, uint32_t spatial_axis) {
  return ((const uint32_t *)rule_field(check, array))[spatial_axis];
}

static sliding sliding_along(const rule_check *check, uint32_t spatial_axis, uint64_t input,
                             uint64_t window) {
  const uint32_t *dilations = rule_field(check, "dilations");
  uint64_t dilation = dilations ? dilations[spatial_axis] : 1;
  return (sliding){.input = input,
                   .stride = entry(check, "strides", spatial_axis),
                   .dilation = dilation,
                   .padding = entry(check, "start_padding", spatial_axis) +
                              entry(check, "end_padding", spatial_axis),
                   .reach = (window - 1) * dilation + 1};
}

static pml_status expect_positions(const rule_check *check, uint32_t spatial_axis, uint64_t count) {
  ENSURE(check, count <= MAX_POSITION,
         "spatial axis %u has %" PRIu64 " positions with its padding; the limit is %u",
         spatial_axis, count, MAX_POSITION);
  return PML_OK;
}

static pml_status count_windows(const rule_check *check, uint32_t axis, sliding along,
                                uint64_t *out_count) {
  uint64_t padded = along.input + along.padding;
  TRY(expect_positions(check, axis, padded));
  ENSURE(check, along.reach <= padded,
         "the window covers %" PRIu64 " elements of spatial axis %u; it must fit the %" PRIu64
         " of the padded input",
         along.reach, axis, padded);
  *out_count = (padded - along.reach) / along.stride + 1;
  return PML_OK;
}

static pml_status append_window_counts(const rule_check *check, const uint32_t *window,
                                       shape *result) {
  for (uint32_t axis = 0; axis < check->rank - 2; axis++) {
    sliding along = sliding_along(check, axis, check->sizes[2 + axis], window[axis]);
    TRY(count_windows(check, axis, along, &result->sizes[result->rank++]));
  }
  return PML_OK;
}

/* Several input sizes give one forward result, so a given output may be any of them. */
static pml_status append_backward_sizes(const rule_check *check, const uint32_t *window,
                                        shape *result) {
  operand output = rule_output(check, 0);
  for (uint32_t axis = 0; axis < check->rank - 2; axis++) {
    sliding along = sliding_along(check, axis, check->sizes[2 + axis], window[axis]);
    uint64_t padded = saturating_add((along.input - 1) * along.stride, along.reach);
    padded = saturating_add(padded, entry(check, "output_padding", axis));
    uint64_t given = output.blank ? 0 : output.tensor->sizes[2 + axis] + along.padding;
    if (given > padded && given - padded < MAX(along.stride, along.dilation)) padded = given;
    TRY(expect_positions(check, axis, padded));
    ENSURE(check, padded > along.padding,
           "start_padding and end_padding take %" PRIu64 " elements from spatial axis %u; they "
           "must leave one of its %" PRIu64,
           along.padding, axis, padded);
    result->sizes[result->rank++] = padded - along.padding;
  }
  return PML_OK;
}

static pml_status check_filter(const rule_check *check, uint64_t *out_channels) {
  uint32_t channels = check->sizes[1], groups = rule_uint(check, "group_count");
  ENSURE(check, groups && channels % groups == 0,
         "group_count is %u; it must divide the input's %u channels", groups, channels);
  operand filter = rule_named(check, "filter");
  shape wanted = shape_of(filter.tensor);
  if (rule_uint(check, "direction") == PML_CONVOLUTION_BACKWARD) {
    wanted.sizes[0] = channels;
    *out_channels = wanted.sizes[1] * groups;
    return expect_shape(check, filter, wanted,
                        "as [input channels, output channels / group_count, window...]");
  }
  wanted.sizes[1] = channels / groups;
  *out_channels = wanted.sizes[0];
  ENSURE(check, *out_channels % groups == 0,
         "group_count is %u; it must divide the filter's %" PRIu64 " output channels", groups,
         *out_channels);
  return expect_shape(check, filter, wanted,
                      "as [output channels, input channels / group_count, window...]");
}

pml_status rule_convolution(rule_check *check) {
  const uint32_t *window = rule_named(check, "filter").tensor->sizes + 2;
  shape result = {2, {check->sizes[0]}};
  TRY(check_window_fields(check));
  TRY(check_filter(check, &result.sizes[1]));
  TRY(expect_shape(check, rule_named(check, "bias"),
                   (shape){check->rank, {1, result.sizes[1], 1, 1, 1}},
                   "one value for each output channel"));
  if (rule_uint(check, "direction") == PML_CONVOLUTION_BACKWARD) {
    TRY(append_backward_sizes(check, window, &result));
    return expect_shape(check, rule_output(check, 0), result,
                        "as (input - 1) * stride + dilated window - padding + output_padding, or "
                        "more by less than max(stride, dilation)");
  }
  TRY(expect_each(check, "output_padding", 0, 0));
  TRY(append_window_counts(check, window, &result));
  return expect_shape(check, rule_output(check, 0), result,
                      "as (input + padding - dilated window) / stride + 1");
}

pml_status rule_pooling(rule_check *check) {
  TRY(check_window_fields(check));
  TRY(expect_range(check, "p", 1, UINT32_MAX));
  const uint32_t *window = rule_field(check, "window_size");
  ENSURE(check, shape_element_count(check->rank - 2, window) <= PML_MAX_ELEMENT_COUNT,
         "window_size is %s; a window has at most %u elements",
         sizes_text(check->rank - 2, window).string, PML_MAX_ELEMENT_COUNT);
  shape result = {2, {check->sizes[0], check->sizes[1]}};
  TRY(append_window_counts(check, window, &result));
  TRY(expect_shape(check, rule_output(check, 0), result,
                   "as (input + padding - window) / stride + 1"));
  TRY(expect_index_type(check, rule_output(check, 1)));
  return expect_shape(check, rule_output(check, 1), result, "like those of output");
}

static pml_status expect_positive_size(const rule_check *check, const char *field) {
  const pml_size_2d *size = rule_field(check, field);
  ENSURE(check, size->width && size->height, "%s is %u wide and %u high; neither may be 0", field,
         size->width, size->height);
  return PML_OK;
}

pml_status rule_roi_pooling(rule_check *check) {
  const pml_roi_pooling_desc *desc = check->desc;
  TRY(expect_rank(check, 4, 4));
  TRY(expect_positive_size(check, "pooled_size"));
  ENSURE(check, isfinite(desc->spatial_scale), "spatial_scale is %g; it must be finite",
         desc->spatial_scale);
  uint32_t regions = desc->roi->desc->sizes[2];
  TRY(expect_shape(check, rule_input(check, 1), (shape){4, {1, 1, regions, 5}},
                   "a row of batch, x1, y1, x2 and y2 for each region"));
  shape result = {4, {regions, check->sizes[1], desc->pooled_size.height, desc->pooled_size.width}};
  return expect_shape(check, rule_output(check, 0), result,
                      "as [regions, channels, pooled height, pooled width]");
}

pml_status rule_roi_align(rule_check *check) {
  static const char *const reals[] = {"spatial_scale_x", "spatial_scale_y", "input_pixel_offset",
                                      "output_pixel_offset"};
  enum { MOST_REQUIRED_SAMPLES = 1024 };
  operand indices = rule_input(check, 2), output = rule_output(check, 0);
  uint32_t function = rule_uint(check, "reduction_function");
  TRY(expect_rank(check, 4, 4));
  TRY(expect_given(check, output));
  ENSURE(check, function == PML_REDUCE_AVERAGE || function == PML_REDUCE_MAX,
         "reduction_function is %u; it must be average or max", function);
  for (size_t i = 0; i < COUNT_OF(reals); i++) {
    const float *value = rule_field(check, reals[i]);
    ENSURE(check, !value || isfinite(*value), "%s is %g; it must be finite", reals[i], *value);
  }
  TRY(expect_range(check, "minimum_samples_per_output", 0, MOST_REQUIRED_SAMPLES));
  TRY(expect_range(check, "maximum_samples_per_output",
                   MAX(rule_uint(check, "minimum_samples_per_output"), 1), UINT32_MAX));
  shape result = shape_of(output.tensor);
  result.sizes[1] = check->sizes[1];
  TRY(expect_shape(check, output, result, "as [regions, channels, height, width]"));
  TRY(expect_trailing_shape(check, rule_input(check, 1), (shape){2, {result.sizes[0], 4}},
                            "a row of x1, y1, x2 and y2 for each region of output"));
  TRY(expect_index_type(check, indices));
  return expect_trailing_shape(check, indices, (shape){1, {result.sizes[0]}},
                               "one for each region");
}

pml_status rule_fold(rule_check *check) {
  const pml_fold_desc *desc = check->desc;
  bool folds = check->schema->type == PML_OPERATOR_FOLD;
  operand image = folds ? rule_output(check, 0) : rule_input(check, 0);
  TRY(expect_given(check, image));
  TRY(expect_range(check, "dimension_count", 1, PML_MAX_RANK - 2));
  TRY(check_window_arrays(check));
  shape sizes = trailing_shape(image.tensor, 2 + desc->dimension_count);
  TRY(expect_trailing_shape(check, image, sizes, "as [batch, channels, spatial axes...]"));
  shape columns = {3, {sizes.sizes[0], sizes.sizes[1], 1}}, largest = sizes;
  for (uint32_t axis = 0; axis < desc->dimension_count; axis++) {
    uint64_t taps = desc->window_sizes[axis], windows = 0;
    sliding along = sliding_along(check, axis, sizes.sizes[2 + axis], taps);
    TRY(count_windows(check, axis, along, &windows));
    columns.sizes[1] = saturating_multiply(columns.sizes[1], taps);
    columns.sizes[2] = saturating_multiply(columns.sizes[2], windows);
    largest.sizes[2 + axis] = MAX(along.input + along.padding, taps * windows);
  }
  TRY(expect_fitting(check, largest, "the image, padded or unfolded along each axis,"));
  return expect_trailing_shape(check, folds ? rule_input(check, 0) : rule_output(check, 0), columns,
                               "as [batch, channels * elements of a window, windows]");
}

static pml_status check_interpolation(rule_check *check) {
  if (rule_uint(check, "interpolation_mode") != PML_INTERPOLATION_LINEAR) return PML_OK;
  return expect_types(check, rule_input(check, 0), FLOAT_TYPES, 0, "for linear interpolation");
}

pml_status rule_upsample(rule_check *check) {
  const pml_upsample_2d_desc *desc = check->desc;
  TRY(expect_rank(check, 4, 5));
  TRY(check_interpolation(check));
  TRY(expect_positive_size(check, "scale_size"));
  shape result = principal_shape(check);
  result.sizes[check->rank - 2] *= desc->scale_size.height;
  result.sizes[check->rank - 1] *= desc->scale_size.width;
  return expect_shape(check, rule_output(check, 0), result,
                      "the input's with the last two multiplied by scale_size");
}

static pml_status expect_finite(const rule_check *check, const char *array) {
  const float *values = rule_field(check, array);
  for (uint32_t axis = 0; values && axis < check->rank; axis++)
    ENSURE(check, isfinite(values[axis]), "%s[%u] is %g; it must be finite", array, axis,
           values[axis]);
  return PML_OK;
}

static pml_status check_antialiasing(const rule_check *check, const float *scales) {
  const uint32_t *sizes = rule_output(check, 0).tensor->sizes;
  TRY(expect_rank(check, 1, PML_MAX_RANK - 1));
  for (uint32_t axis = 0; axis < check->rank; axis++) {
    if (scales[axis] >= 0.5f) continue;
    shape taps = {check->rank + 1};
    for (uint32_t i = 0; i < check->rank; i++)
      taps.sizes[i] = i == axis ? sizes[i] : MAX(sizes[i], check->sizes[i]);
    taps.sizes[check->rank] = (uint64_t)ceil(fmin(1.0 / scales[axis], check->sizes[axis]));
    TRY(expect_fitting(check, taps, "the taps of the antialiasing filter"));
  }
  return PML_OK;
}

pml_status rule_resample(rule_check *check) {
  TRY(check_interpolation(check));
  TRY(expect_count_is_rank(check, "scale_count"));
  TRY(expect_count_is_rank(check, "dimension_count"));
  TRY(expect_finite(check, "scales"));
  TRY(expect_finite(check, "input_pixel_offsets"));
  TRY(expect_finite(check, "output_pixel_offsets"));
  const float *scales = rule_field(check, "scales");
  shape scaled = principal_shape(check);
  for (uint32_t axis = 0; axis < check->rank; axis++) {
    ENSURE(check, scales[axis] > 0, "scales[%u] is %g; it must be above 0", axis, scales[axis]);
    scaled.sizes[axis] = (uint64_t)fmin((double)check->sizes[axis] * scales[axis], 0x1p63);
  }
  /* A given output may have any sizes. */
  operand output = rule_output(check, 0);
  if (output.blank) TRY(expect_shape(check, output, scaled, ""));
  return rule_uint(check, "antialiased") ? check_antialiasing(check, scales) : PML_OK;
}
