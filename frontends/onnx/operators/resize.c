/* Resize and Upsample: one Resample node where that gives the same result, and otherwise weighted
 * gathers along each axis. */
#include "frontends/onnx/operators/resize.h"

#include <float.h>
#include <math.h>

#include "frontends/onnx/operators/rules.h"

enum { ROUND_PREFER_FLOOR, ROUND_PREFER_CEIL, FLOOR, CEIL, BY_SCALE };
enum { HALF_PIXEL, SYMMETRIC, PYTORCH, ALIGN_CORNERS, ASYMMETRIC, TENSORFLOW, CROP };

/* Output o reads position (o + lead) * numerator / denominator + shift. */
typedef struct axis_map {
  uint32_t input_size, output_size;
  double exact_size; /* the output size before it was rounded */
  float scale;
  double crop_start, crop_end;
  double lead, numerator, denominator, shift;
} axis_map;

typedef struct resize {
  uint32_t mode, rounding, coordinates;
  bool antialias, exclude_outside;
  double cubic_coefficient;
  axis_map axes[PML_MAX_RANK];
} resize;

static double position_of(const axis_map *map, uint32_t output) {
  return (output + map->lead) * map->numerator / map->denominator + map->shift;
}

static bool is_identity(const axis_map *map) {
  return map->input_size == map->output_size && position_of(map, 0) == 0 &&
         (map->output_size == 1 || map->numerator == map->denominator);
}

static void place(axis_map *map, uint32_t coordinates) {
  double last = map->input_size - 1.0;
  map->numerator = map->input_size;
  map->denominator = map->exact_size;
  if (coordinates == ALIGN_CORNERS || coordinates == CROP) {
    double span = (map->crop_end - map->crop_start) * last;
    bool single = map->output_size <= 1 || !span;
    map->numerator = single ? 0 : span;
    map->denominator = single ? 1 : map->output_size - 1.0;
    map->shift = map->crop_start * last + (single && coordinates == CROP ? span / 2 : 0);
  } else if (coordinates == PYTORCH && map->output_size == 1) {
    map->numerator = 0;
  } else if (coordinates != ASYMMETRIC && map->scale != 1) { /* or TENSORFLOW would mix channels */
    map->lead = 0.5;
    map->shift = coordinates == TENSORFLOW ? 0 : -0.5;
    if (coordinates == SYMMETRIC)
      map->shift += map->input_size / 2.0 * (1 - map->output_size / map->exact_size);
  }
}

/* The product is rounded to float32 first, so that 0.7 of 10 elements is 7. */
static void scale_axis(mapper *m, axis_map *map, float scale, double rounding) {
  REQUIRE(m, scale > 0, "a scale is %g", scale);
  map->scale = scale;
  map->exact_size = map->input_size * (double)scale;
  double size = map->exact_size < 1 << FLT_MANT_DIG ? (float)map->exact_size : map->exact_size;
  map->output_size = checked_size(m, (int64_t)fmin(size + rounding, 0x1p62));
}

static void apply_sizes(mapper *m, resize *plan, const uint32_t *axes, dims sizes) {
  enum { STRETCH, NOT_LARGER, NOT_SMALLER };
  uint32_t policy = attribute_choice(m, "keep_aspect_ratio_policy");
  float common = NAN;
  for (uint32_t i = 0; i < sizes.rank; i++) {
    axis_map *map = &plan->axes[axes[i]];
    map->exact_size = map->output_size = sizes.sizes[i];
    map->scale = (float)(map->exact_size / map->input_size);
    common = (policy == NOT_LARGER ? fminf : fmaxf)(common, map->scale);
  }
  for (uint32_t i = 0; policy != STRETCH && i < sizes.rank; i++)
    scale_axis(m, &plan->axes[axes[i]], common, 0.5);
}

static operand *given_scales(mapper *m, bool modern) {
  const onnx_attribute *list = attribute_of_kind(m, "scales", ONNX_FLOATS);
  if (list) return constant(m, PML_FLOAT32, DIMS(list->count), list->reals);
  operand *scales = optional_input(m, modern ? 2 : 1);
  return scales && count_of(scales) ? known(m, scales) : NULL;
}

static void measure_axes(mapper *m, resize *plan, dims shape, bool modern) {
  for (uint32_t axis = 0; axis < shape.rank; axis++) {
    uint32_t size = shape.sizes[axis];
    plan->axes[axis] = (axis_map){size, size, size, 1, .crop_end = 1};
  }
  integers named = optional_integers(m, "axes", PML_NONE);
  uint32_t axes[PML_MAX_RANK], count = named.items ? named.count : shape.rank;
  ordered_axes(m, named, count, shape.rank, axes);
  operand *scales = given_scales(m, modern);
  REQUIRE(m, !scales || !optional_input(m, 3) || !count_of(input_at(m, 3)),
          "it has both scales and sizes");
  dims sizes = scales ? NO_DIMS : dims_from(m, required_integers(m, "sizes", 3));
  REQUIRE(m, (scales ? count_of(scales) : sizes.rank) == count, "it needs %u scales or sizes",
          count);
  if (!scales) apply_sizes(m, plan, axes, sizes);
  operand *crop = plan->coordinates == CROP ? known(m, input_at(m, 1)) : NULL;
  REQUIRE(m, !crop || count_of(crop) == 2 * count, "'roi' needs %u values", 2 * count);
  for (uint32_t i = 0; i < count; i++) {
    axis_map *map = &plan->axes[axes[i]];
    if (scales) scale_axis(m, map, (float)real_at(scales, i), 0);
    if (crop) map->crop_start = real_at(crop, i);
    if (crop) map->crop_end = real_at(crop, count + i);
    REQUIRE(m, isfinite(map->crop_end - map->crop_start), "'roi' is not finite");
  }
  for (uint32_t axis = 0; axis < shape.rank; axis++) place(&plan->axes[axis], plan->coordinates);
}

static int32_t clamp_to(const axis_map *map, double index) {
  return (int32_t)fmin(fmax(index, 0), fmin(map->input_size - 1.0, INT32_MAX));
}

/* Before opset 11, an axis that shrinks rounds up. */
static uint32_t rounding_of(const resize *plan, const axis_map *map) {
  if (plan->rounding != BY_SCALE) return plan->rounding;
  return map->scale < 1 ? CEIL : FLOOR;
}

/* Where a position is nearly a tie, its precision picks the element. So this divides by the scale
 * in float32, as ONNX Runtime does, while that can tell the elements apart. */
static double nearest_position(const resize *plan, const axis_map *map, uint32_t output) {
  if (MAX(map->input_size, map->output_size) >= 1 << (FLT_MANT_DIG - 2))
    return position_of(map, output);
  if (plan->coordinates == ALIGN_CORNERS || plan->coordinates == CROP || !map->numerator)
    return (float)position_of(map, output);
  if (plan->coordinates == SYMMETRIC) {
    float shortfall = 1 - (float)map->output_size / (map->scale * (float)map->input_size);
    return (float)((float)map->input_size / 2 * shortfall + (output + 0.5) / map->scale - 0.5);
  }
  return (float)(output + map->lead) / map->scale + (float)map->shift;
}

static int32_t nearest_index(const resize *plan, const axis_map *map, uint32_t output) {
  const double tie = 1e-6; /* ONNX Runtime's margin around a half */
  double x = nearest_position(plan, map, output);
  switch (rounding_of(plan, map)) {
    case ROUND_PREFER_FLOOR: return clamp_to(map, ceil(x - 0.5 - tie));
    case ROUND_PREFER_CEIL: return clamp_to(map, floor(x + 0.5 + tie));
    case FLOOR: return clamp_to(map, floor(x));
    default: return clamp_to(map, ceil(x));
  }
}

/* Null if Resample, whose parameters are float32, would pick another element somewhere. */
static operand *resample(mapper *m, const resize *plan, operand *x, dims shape) {
  static const double rounding_shifts[] = {[ROUND_PREFER_FLOOR] = -0.5, 0.5, 0, 0, 0};
  bool nearest = plan->mode == NEAREST;
  bool rounds_up = plan->rounding == ROUND_PREFER_FLOOR || plan->rounding == CEIL;
  float scales[PML_MAX_RANK], input_offsets[PML_MAX_RANK], output_offsets[PML_MAX_RANK];
  for (uint32_t axis = 0; axis < shape.rank; axis++) {
    const axis_map *map = &plan->axes[axis];
    bool fixed = !map->numerator;
    if (fixed && map->output_size > 1) return NULL;
    scales[axis] = fixed ? 1 : (float)(map->denominator / map->numerator);
    output_offsets[axis] = fixed ? 0 : (float)-map->lead;
    input_offsets[axis] = (float)(-map->shift - (nearest ? rounding_shifts[plan->rounding] : 0));
    for (uint32_t o = 0; nearest && o < map->output_size; o++) {
      double position = (o - (double)output_offsets[axis]) / scales[axis] - input_offsets[axis];
      if (clamp_to(map, rounds_up ? ceil(position) : floor(position)) !=
          nearest_index(plan, map, o))
        return NULL;
    }
  }
  pml_resample2_desc desc = {
      .interpolation_mode = nearest ? PML_INTERPOLATION_NEAREST_NEIGHBOR : PML_INTERPOLATION_LINEAR,
      .rounding_direction = rounds_up ? PML_AXIS_INCREASING : PML_AXIS_DECREASING,
      .dimension_count = shape.rank,
      .scales = scales,
      .input_pixel_offsets = input_offsets,
      .output_pixel_offsets = output_offsets};
  return emit(m, PML_OPERATOR_RESAMPLE2, &desc, x->type, shape, OPERANDS(x));
}

static double kernel_weight(const resize *plan, double distance) {
  double d = fabs(distance);
  if (plan->mode == LINEAR) return fmax(1 - d, 0);
  cubic_piece piece = cubic_kernel(plan->cubic_coefficient, d <= 1);
  return d < 2 ? ((piece.terms[0] * d + piece.terms[1]) * d + piece.terms[2]) * d + piece.terms[3]
               : 0;
}

static operand *interpolate_axis(mapper *m, const resize *plan, operand *x, uint32_t axis) {
  const axis_map *map = &plan->axes[axis];
  double shrink = plan->antialias ? fmin(map->exact_size / map->input_size, 1) : 1;
  double radius = ceil((plan->mode == CUBIC ? 2 : 1) / shrink);
  uint32_t taps = checked_size(m, (int64_t)(2 * radius));
  operand *indices = new_operand(m, PML_INT32, DIMS(map->output_size, taps));
  int32_t *index = NEW(m, int32_t, count_of(indices));
  double *weight = NEW(m, double, count_of(indices));
  operand *weights = constant(m, PML_FLOAT64, indices->shape, weight);
  indices->data = index;
  for (uint32_t o = 0; o < map->output_size; o++, index += taps, weight += taps) {
    double position = position_of(map, o), sum = 0;
    for (uint32_t tap = 0; tap < taps; tap++) {
      double source = floor(position) - radius + 1 + tap;
      index[tap] = clamp_to(map, source);
      if (plan->exclude_outside && index[tap] != source) continue;
      weight[tap] = kernel_weight(plan, (source - position) * shrink);
      sum += weight[tap];
    }
    for (uint32_t tap = 0; sum && tap < taps; tap++) weight[tap] /= sum;
  }
  operand *samples = gather(m, x, axis, indices);
  weights = align_at(m, cast(m, weights, x->type), axis, samples->shape.rank);
  operand *terms = binary(m, OP(MULTIPLY), samples, weights);
  return drop_axes(m, reduce(m, PML_REDUCE_SUM, terms, AXIS(axis + 1)), AXIS(axis + 1));
}

static operand *pick_along_axis(mapper *m, const resize *plan, operand *x, uint32_t axis) {
  const axis_map *map = &plan->axes[axis];
  int32_t *indices = NEW(m, int32_t, map->output_size);
  for (uint32_t o = 0; o < map->output_size; o++) indices[o] = nearest_index(plan, map, o);
  return gather(m, x, axis, constant(m, PML_INT32, DIMS(map->output_size), indices));
}

static operand *extrapolate_axis(mapper *m, const axis_map *map, operand *x, uint32_t axis) {
  uint8_t *inside = NEW(m, uint8_t, map->output_size);
  for (uint32_t o = 0; o < map->output_size; o++)
    inside[o] = position_of(map, o) >= 0 && position_of(map, o) <= map->input_size - 1.0;
  operand *mask = constant(m, BOOLEAN, DIMS(map->output_size), inside);
  return where(m, align_at(m, mask, axis, x->shape.rank), x,
               scalar_of(m, x->type, attribute_float(m, "extrapolation_value", 0)));
}

static operand *resize_by_axis(mapper *m, const resize *plan, operand *x) {
  for (uint32_t axis = 0; axis < x->shape.rank; axis++)
    if (!is_identity(&plan->axes[axis]))
      x = (plan->mode == NEAREST ? pick_along_axis : interpolate_axis)(m, plan, x, axis);
  for (uint32_t axis = 0; plan->coordinates == CROP && axis < x->shape.rank; axis++)
    x = extrapolate_axis(m, &plan->axes[axis], x, axis);
  return x;
}

/* ONNX Runtime truncates after plain linear interpolation. The margin keeps a flat image flat. */
static operand *to_whole(mapper *m, const resize *plan, operand *x) {
  if (plan->mode != LINEAR || plan->antialias) return round_to_even(m, x);
  return with_scalar(m, OP(MULTIPLY), x,
                     1 + 4 * (x->type == PML_FLOAT64 ? DBL_EPSILON : FLT_EPSILON));
}

RULE(map_resize) {
  bool modern = variant && opset_of(m) >= 11;
  resize plan = {.mode = attribute_choice(m, "mode"),
                 .rounding = BY_SCALE,
                 .coordinates = ASYMMETRIC,
                 .antialias = attribute_int(m, "antialias", 0),
                 .exclude_outside = attribute_int(m, "exclude_outside", 0),
                 .cubic_coefficient = attribute_float(m, "cubic_coeff_a", USUAL_CUBIC_COEFFICIENT)};
  if (modern) {
    plan.rounding = attribute_choice(m, "nearest_mode");
    plan.coordinates = attribute_choice(m, "coordinate_transformation_mode");
  }
  operand *given = input_of_rank(m, 0, 1, PML_MAX_RANK), *x = given;
  dims shape = x->shape;
  measure_axes(m, &plan, shape, modern);
  for (uint32_t axis = 0; axis < shape.rank; axis++)
    shape.sizes[axis] = plan.axes[axis].output_size;
  operand *result = new_operand(m, x->type, shape);
  if (!count_of(result)) return result;
  REQUIRE(m, count_of(x), "an empty input cannot grow");
  bool rounds = plan.mode != NEAREST && !is_float(x);
  if (rounds) x = cast(m, x, data_type_size(storage_of(x->type)) > 2 ? PML_FLOAT64 : PML_FLOAT32);
  bool simple = plan.mode != CUBIC && !plan.antialias && plan.coordinates != CROP;
  result = simple ? resample(m, &plan, x, shape) : NULL;
  if (!result) result = resize_by_axis(m, &plan, plan.mode == NEAREST ? x : widen(m, x));
  return cast(m, rounds ? to_whole(m, &plan, result) : result, given->type);
}

const onnx_rule resize_rules[] = {
    {"Resize", 10, 19, "X roi@11 scales sizes@11",
     "antialias@18=0|1 axes@18 coordinate_transformation_mode@11=half_pixel|"
     "half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|tf_half_pixel_for_nn|"
     "tf_crop_and_resize cubic_coeff_a@11 exclude_outside@11=0|1 extrapolation_value@11 "
     "keep_aspect_ratio_policy@18=stretch|not_larger|not_smaller mode=nearest|linear|cubic "
     "nearest_mode@11=round_prefer_floor|round_prefer_ceil|floor|ceil",
     map_resize, true},
    {"Upsample", 7, 10, "X scales@9", "mode=nearest|linear scales@7-8", map_resize, false},
    {NULL},
};
