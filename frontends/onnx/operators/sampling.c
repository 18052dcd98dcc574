/* Operators that read an image at positions which a tensor gives: weighted sums of gathers. */
#include "frontends/onnx/operators/resize.h"
#include "frontends/onnx/operators/window.h"

enum { ZEROS, BORDER, REFLECTION };

/* `source` is {batch, channel, element}, and positions broadcast to {batch, 1, sample}. */
typedef struct sampler {
  operand *source;
  dims image; /* the axes that an element's number runs over */
  operand *positions[PML_MAX_RANK];
  uint32_t mode, outside;
  bool corners_aligned;
  pml_operator_type combine;
} sampler;

/* One element for each sample, over the axes chosen so far. */
typedef struct tap {
  operand *element;
  operand *weight, *inside; /* null for 1 and for true */
} tap;

static operand *scaled(mapper *m, operand *x, double factor, double term) {
  return with_scalar(m, OP(ADD), with_scalar(m, OP(MULTIPLY), x, factor), term);
}

static operand *clamped(mapper *m, operand *x, double low, double high) {
  return with_scalar(m, OP(MIN), with_scalar(m, OP(MAX), x, low), high);
}

static operand *combined(mapper *m, pml_operator_type type, operand *so_far, operand *next) {
  return so_far ? binary(m, type, so_far, next) : next;
}

/* Of the neighbour `offset` elements after the one at or before the position. */
static operand *tap_weight(mapper *m, uint32_t mode, operand *fraction, int offset) {
  operand *distance =
      offset > 0 ? scaled(m, fraction, -1, offset) : scaled(m, fraction, 1, -offset);
  if (mode == LINEAR) return scaled(m, distance, -1, 1);
  cubic_piece piece = cubic_kernel(USUAL_CUBIC_COEFFICIENT, offset == 0 || offset == 1);
  operand *weight = scalar_of(m, fraction->type, piece.terms[0]);
  for (size_t i = 1; i < COUNT_OF(piece.terms); i++)
    weight = with_scalar(m, OP(ADD), binary(m, OP(MULTIPLY), weight, distance), piece.terms[i]);
  return weight;
}

static tap step_along(mapper *m, const sampler *s, uint32_t axis, tap from, operand *index) {
  double size = s->image.sizes[axis];
  if (s->outside == REFLECTION) {
    double period = s->corners_aligned ? MAX(2 * size - 2, 1) : 2 * size;
    index = with_scalar(m, OP(MODULUS_FLOOR), index, period);
    index = binary(m, OP(MIN), index, scaled(m, index, -1, period - !s->corners_aligned));
  }
  operand *within = clamped(m, index, 0, size - 1);
  if (s->outside == ZEROS)
    from.inside =
        combined(m, OP(LOGICAL_AND), from.inside, binary(m, OP(LOGICAL_EQUALS), within, index));
  if (from.element) from.element = with_scalar(m, OP(MULTIPLY), from.element, size);
  from.element = combined(m, OP(ADD), from.element, cast(m, within, PML_UINT32));
  return from;
}

static operand *read_tap(mapper *m, const sampler *s, tap chosen) {
  dims shape = dims_with(s->source->shape, 2, chosen.element->shape.sizes[2]);
  operand *values = gather_elements(m, s->source, 2, broadcast(m, chosen.element, shape));
  if (chosen.inside) values = where(m, chosen.inside, values, scalar_of(m, values->type, 0));
  if (!chosen.weight) return values;
  values = widen(m, values);
  return binary(m, OP(MULTIPLY), values, cast(m, chosen.weight, values->type));
}

/* Gives {batch, channel, sample}; in float32, if it interpolates float16. */
static operand *sample(mapper *m, const sampler *s, uint32_t axis, tap from) {
  if (axis == s->image.rank) return read_tap(m, s, from);
  operand *position = s->positions[axis], *result = NULL;
  if (s->mode == NEAREST)
    return sample(m, s, axis + 1, step_along(m, s, axis, from, round_to_even(m, position)));
  operand *base = unary(m, OP(FLOOR), position),
          *fraction = binary(m, OP(SUBTRACT), position, base);
  int radius = s->mode == CUBIC ? 2 : 1;
  for (int offset = 1 - radius; offset <= radius; offset++) {
    tap next = step_along(m, s, axis, from, with_scalar(m, OP(ADD), base, offset));
    next.weight = combined(m, OP(MULTIPLY), next.weight, tap_weight(m, s->mode, fraction, offset));
    result = combined(m, s->combine, result, sample(m, s, axis + 1, next));
  }
  return result;
}

static operand *image_input(mapper *m, uint32_t highest_rank, dims *out_image) {
  operand *x = input_of_rank(m, 0, 3, PML_MAX_RANK);
  if (x->shape.rank > highest_rank) UNSUPPORTED(m, "rank %u", x->shape.rank);
  if (!is_float(x)) UNSUPPORTED(m, "type %s", element_type_name(x->type));
  *out_image = dims_without(x->shape, AXIS(0) | AXIS(1));
  const uint32_t *sizes = x->shape.sizes;
  return reshape(m, x, DIMS(sizes[0], sizes[1], dims_product(x->shape, 2, x->shape.rank)));
}

RULE(map_grid_sample) {
  static const uint32_t modes[] = {LINEAR, LINEAR, NEAREST, CUBIC, CUBIC};
  sampler s = {.mode = modes[attribute_choice(m, "mode")],
               .outside = attribute_choice(m, "padding_mode"),
               .corners_aligned = attribute_int(m, "align_corners", 0),
               .combine = OP(ADD)};
  s.source = image_input(m, 2 + WINDOW_MAX_AXES, &s.image);
  uint32_t count = s.image.rank, batch = s.source->shape.sizes[0];
  operand *grid = widen(m, input_of_rank(m, 1, count + 2, count + 2));
  dims shape = DIMS(batch, s.source->shape.sizes[1]);
  dims_extend(m, &shape, grid->shape, 1, count + 1);
  grid = reshape(m, grid, DIMS(batch, 1, dims_product(grid->shape, 1, count + 1), count));
  for (uint32_t axis = 0; axis < count; axis++) {
    operand *unit = drop_axes(m, slice(m, grid, 3, count - 1 - axis, 1), AXIS(3));
    double span = s.image.sizes[axis] - (double)s.corners_aligned;
    s.positions[axis] =
        scaled(m, with_scalar(m, OP(ADD), unit, 1), span / 2, s.corners_aligned ? 0 : -0.5);
  }
  return reshape(m, cast(m, sample(m, &s, 0, (tap){0}), s.source->type), shape);
}

/* factor * i + term for each i below `count`, along one axis of a tensor of rank `rank`. */
static operand *ramp(mapper *m, element_type type, uint32_t count, double factor, double term,
                     uint32_t axis, uint32_t rank) {
  operand *values = scaled(m, cast(m, positions(m, count), PML_FLOAT64), factor, term);
  return align_at(m, cast(m, values, type), axis, rank);
}

RULE(map_affine_grid) {
  operand *given = input_of_rank(m, 0, 3, 3), *theta = widen(m, given);
  dims size = dims_from(m, required_integers(m, "size", 1));
  uint32_t count = theta->shape.sizes[1], rank = count + 2;
  REQUIRE(m, count <= WINDOW_MAX_AXES && size.rank == rank, "'size' does not fit the matrices");
  bool aligned = attribute_int(m, "align_corners", 0);
  dims column =
      dims_with(align_at(m, positions(m, count), rank - 1, rank)->shape, 0, size.sizes[0]);
  operand *grid = reshape(m, slice(m, theta, 2, count, 1), column);
  for (uint32_t axis = 0; axis < count; axis++) {
    uint32_t length = size.sizes[2 + axis];
    double step = 2.0 / MAX((double)length - aligned, 1), first = aligned ? -1 : step / 2 - 1;
    operand *unit = ramp(m, theta->type, length, step, first, 1 + axis, rank);
    operand *factors = reshape(m, slice(m, theta, 2, count - 1 - axis, 1), column);
    grid = binary(m, OP(ADD), grid, binary(m, OP(MULTIPLY), unit, factors));
  }
  return cast(m, grid, given->type);
}

/* Broadcasts to `shape`, and lists all but the first `batch_axes` axes as samples. */
static operand *as_samples(mapper *m, operand *x, dims shape, uint32_t batch_axes) {
  return reshape(
      m, broadcast(m, x, shape),
      DIMS(dims_product(shape, 0, batch_axes), 1, dims_product(shape, batch_axes, shape.rank)));
}

static bool is_half_pixel(mapper *m) {
  return opset_of(m) >= 16 && !attribute_choice(m, "coordinate_transformation_mode");
}

static operand *image_numbers(mapper *m) {
  true_length count = length_along(m, input_at(m, 0)->shape, 0);
  operand *images = input_of_rank(m, 2, 1, 1);
  in_range(m, "batch index", images, (index_range){EXACTLY(0), minus(m, count, EXACTLY(1))});
  return cast(m, images, PML_UINT32);
}

/* ONNX's maximum is of the four weighted neighbours of each sample, and not of their sums. */
static operand *greatest_in_regions(mapper *m) {
  enum { REGION, ROW, COLUMN, ROW_SAMPLE, COLUMN_SAMPLE, RANK };
  bool half_pixel = is_half_pixel(m);
  uint32_t rows = attribute_positive(m, "output_height", 1);
  uint32_t columns = attribute_positive(m, "output_width", 1);
  float scale = attribute_float(m, "spatial_scale", 1);
  if (attribute_int(m, "sampling_ratio", 0) <= 0)
    leave_to_host(m, (host_work){HOST_REGION_MAXIMA, .mode = half_pixel, {rows, columns}, scale});
  require_exact_inputs(m, 0);
  sampler s = {.mode = LINEAR, .outside = BORDER, .combine = OP(MAX)};
  operand *x = image_input(m, 4, &s.image), *boxes = widen(m, input_of_rank(m, 1, 2, 2));
  uint32_t channels = x->shape.sizes[1], ratio = attribute_positive(m, "sampling_ratio", 0);
  s.source =
      reshape(m, move_axis(m, x, 1, 0), DIMS(1, channels, x->shape.sizes[0] * x->shape.sizes[2]));
  dims shape = DIMS(boxes->shape.sizes[0], rows, columns, ratio, ratio);
  boxes = scaled(m, boxes, scale, half_pixel ? -0.5 : 0);
  operand *images = align_at(m, image_numbers(m), REGION, RANK);
  tap first = {as_samples(m, images, shape, 0)};
  for (uint32_t axis = 0; axis < 2; axis++) {
    uint32_t bins = shape.sizes[ROW + axis], size = s.image.sizes[axis];
    operand *start = align_at(m, slice(m, boxes, 1, 1 - axis, 1), REGION, RANK);
    operand *end = align_at(m, slice(m, boxes, 1, 3 - axis, 1), REGION, RANK);
    operand *span = binary(m, OP(SUBTRACT), end, start);
    if (!half_pixel) span = with_scalar(m, OP(MAX), span, 1);
    operand *place =
        binary(m, OP(ADD), ramp(m, boxes->type, bins, 1, 0, ROW + axis, RANK),
               ramp(m, boxes->type, ratio, 1.0 / ratio, 0.5 / ratio, ROW_SAMPLE + axis, RANK));
    place = binary(m, OP(MULTIPLY), place, with_scalar(m, OP(DIVIDE), span, bins));
    place = as_samples(m, binary(m, OP(ADD), start, place), shape, 0);
    first.inside = combined(m, OP(LOGICAL_AND), first.inside,
                            binary(m, OP(LOGICAL_EQUALS), clamped(m, place, -1, size), place));
    s.positions[axis] = clamped(m, place, 0, size - 1.0);
  }
  dims bins = DIMS(channels, shape.sizes[REGION], shape.sizes[ROW], shape.sizes[COLUMN]);
  dims_append(m, &bins, (int64_t)ratio * ratio);
  operand *samples = reshape(m, sample(m, &s, 0, first), bins);
  operand *pooled = reduce(m, PML_REDUCE_MAX, samples, AXIS(4));
  return cast(m, move_axis(m, drop_axes(m, pooled, AXIS(4)), 0, 1), x->type);
}

FLEXIBLE_RULE(map_roi_align) {
  operand *x = input_of_rank(m, 0, 4, 4), *boxes = input_of_rank(m, 1, 2, 2);
  if (attribute_choice(m, "mode")) return greatest_in_regions(m);
  require_exact(m, x->shape, ALL_AXES);
  require_exact(m, boxes->shape, AXIS(1));
  operand *images = image_numbers(m);
  agree(m, &boxes, 0, &images, 0);
  REQUIRE(m, boxes->shape.sizes[1] == 4, "a region needs 4 numbers");
  uint32_t ratio = checked_size(m, MAX(attribute_int(m, "sampling_ratio", 0), 0));
  float scale = attribute_float(m, "spatial_scale", 1);
  /* A spare region could take any number of samples. */
  boxes = fill_spare(m, widen(m, boxes), AXIS(0), 0);
  if (!is_half_pixel(m)) {
    boxes = with_scalar(m, OP(MULTIPLY), boxes, scale);
    operand *starts = slice(m, boxes, 1, 0, 2);
    operand *ends =
        binary(m, OP(MAX), slice(m, boxes, 1, 2, 2), with_scalar(m, OP(ADD), starts, 1));
    boxes = join(m, 1, OPERANDS(starts, ends));
    scale = 1;
  }
  pml_roi_align1_desc desc = {.reduction_function = PML_REDUCE_AVERAGE,
                              .interpolation_mode = PML_INTERPOLATION_LINEAR,
                              .spatial_scale_x = scale,
                              .spatial_scale_y = scale,
                              .input_pixel_offset = is_half_pixel(m) ? 0.5f : 0,
                              .output_pixel_offset = -0.5f,
                              .minimum_samples_per_output = ratio,
                              .maximum_samples_per_output = ratio ? ratio : UINT32_MAX};
  dims shape = DIMS(0, x->shape.sizes[1], attribute_positive(m, "output_height", 1),
                    attribute_positive(m, "output_width", 1));
  shape = dims_sized(shape, 0, size_at(boxes->shape, 0));
  operand *wide = widen(m, x);
  return cast(
      m, emit(m, PML_OPERATOR_ROI_ALIGN1, &desc, wide->type, shape, OPERANDS(wide, boxes, images)),
      x->type);
}

/* Samples each window's elements at their offsets, and multiplies them by the filter. */
RULE(map_deformable_convolution) {
  enum { INPUT, FILTER, OFFSETS, BIAS, MASK };
  sampler s = {.mode = LINEAR, .outside = ZEROS, .combine = OP(ADD)};
  operand *x = image_input(m, 4, &s.image), *filter = input_at(m, FILTER);
  window frame = window_read(m, input_of_rank(m, INPUT, 4, 4), filter);
  dims result =
      dims_with(window_slide(m, &frame, input_at(m, INPUT)->shape), 1, filter->shape.sizes[0]);
  uint32_t sets = attribute_positive(m, "offset_group", 1),
           groups = attribute_positive(m, "group", 1);
  uint32_t batch = x->shape.sizes[0], images = checked_size(m, (int64_t)batch * sets);
  s.source = reshape(m, x, DIMS(images, x->shape.sizes[1] / sets, x->shape.sizes[2]));
  dims shape = DIMS(images, frame.sizes[0], frame.sizes[1], 2, result.sizes[2], result.sizes[3]);
  operand *offsets = reshape(m, widen(m, input_at(m, OFFSETS)), shape);
  shape.sizes[3] = 1;
  for (uint32_t axis = 0; axis < 2; axis++) {
    operand *regular = binary(
        m, OP(ADD),
        ramp(m, offsets->type, frame.sizes[axis], frame.dilations[axis], 0, 1 + axis, shape.rank),
        ramp(m, offsets->type, result.sizes[2 + axis], frame.strides[axis],
             -(double)frame.before[axis], 4 + axis, shape.rank));
    s.positions[axis] =
        as_samples(m, binary(m, OP(ADD), regular, slice(m, offsets, 3, axis, 1)), shape, 1);
  }
  tap first = {0};
  if (optional_input(m, MASK))
    first.weight = reshape(m, widen(m, input_at(m, MASK)), s.positions[0]->shape);
  uint32_t depth = dims_product(filter->shape, 1, 4);
  operand *columns = reshape(m, cast(m, sample(m, &s, 0, first), x->type),
                             DIMS(batch, groups, depth, dims_product(result, 2, 4)));
  filter = reshape(m, filter, DIMS(groups, result.sizes[1] / groups, depth));
  operand *y = reshape(m, matmul(m, filter, columns), result);
  return combined(m, OP(ADD), align_at(m, optional_input(m, BIAS), 1, 4), y);
}

const onnx_rule sampling_rules[] = {
    {"AffineGrid", 20, 20, "theta size", "align_corners=0|1", map_affine_grid},
    {"DeformConv", 19, 22, "X W offset B mask",
     "dilations group kernel_shape offset_group pads strides", map_deformable_convolution},
    {"GridSample", 16, 22, "X grid",
     "align_corners=0|1 mode=linear|bilinear|nearest|cubic|bicubic padding_mode=zeros|border|"
     "reflection",
     map_grid_sample},
    {"RoiAlign", 10, 22, "X rois batch_indices",
     "coordinate_transformation_mode@16=half_pixel|output_half_pixel mode=avg|max "
     "output_height output_width sampling_ratio spatial_scale",
     map_roi_align},
    {NULL},
};
