/* Resampling and mirrored padding. Source positions are worked out here, in float64, so that every
 * device reads the same elements. */
#include <math.h>
#include <string.h>

#include "base/data_type.h"
#include "base/numeric.h"
#include "providers/common/lower/lower.h"

/* Where output index `index` reads along `axis`, before clamping. A fraction blends neighbours. */
typedef double (*source_position)(const void *rule, uint32_t axis, uint32_t index, uint32_t length);

static double clamped_position(source_position position, const void *rule, uint32_t axis,
                               uint32_t index, uint32_t length) {
  return fmin(fmax(position(rule, axis, index, length), 0), length - 1);
}

/* Between its clamped ends, an axis that keeps its length drifts evenly, so those ends decide. */
static bool passes_through(source_position position, const void *rule, uint32_t axis,
                           uint32_t input_length, uint32_t output_length) {
  if (input_length != output_length) return false;
  for (uint32_t near = 0; near < MIN(input_length, 3); near++) {
    uint32_t far = input_length - 1 - near;
    if (clamped_position(position, rule, axis, near, input_length) != near ||
        clamped_position(position, rule, axis, far, input_length) != far)
      return false;
  }
  return true;
}

static void emit_tables(ir_program *program, const ir_view *input, const ir_view *output,
                        source_position position, const void *rule) {
  ir_view inputs[3] = {*input}, destination = *output;
  ir_step step = {IR_RESAMPLE, 3, 1, inputs, &destination};
  uint64_t count = 0;
  for (uint32_t axis = 0; axis < PML_MAX_RANK; axis++) {
    bool plain = axis >= input->rank ||
                 passes_through(position, rule, axis, input->sizes[axis], output->sizes[axis]);
    step.table_starts[axis] = plain ? PML_NONE : (uint32_t)count;
    if (!plain) count += output->sizes[axis];
  }
  if (!count) {
    ir_emit_copy(program, output, input);
    return;
  }

  pml_data_type weight_type = ir_register_type(input->type);
  size_t weight_size = data_type_size(weight_type);
  uint32_t *positions = ARENA_NEW(&program->arena, uint32_t, count);
  char *weights = NULL;
  for (uint32_t axis = 0; axis < input->rank; axis++) {
    for (uint32_t i = 0; step.table_starts[axis] != PML_NONE && i < output->sizes[axis]; i++) {
      double source = clamped_position(position, rule, axis, i, input->sizes[axis]);
      double fraction = source - floor(source);
      if (fraction > 0 && !weights) weights = arena_allocate(&program->arena, count, weight_size);
      if (program->arena.failed) return;
      size_t entry = (size_t)step.table_starts[axis] + i;
      positions[entry] = (uint32_t)source;
      pml_scalar weight = scalar_from_double(weight_type, fraction);
      if (weights) memcpy(weights + entry * weight_size, weight.bytes, weight_size);
    }
  }
  inputs[1] = ir_new_literal(program, PML_INT32, (uint32_t)count, positions);
  if (weights) inputs[2] = ir_new_literal(program, weight_type, (uint32_t)count, weights);
  ir_emit(program, &step);
}

typedef struct extension {
  pml_padding_mode mode;
  const uint32_t *start;
} extension;

static double extended_position(const void *rule, uint32_t axis, uint32_t index, uint32_t length) {
  const extension *padding = rule;
  int64_t position = (int64_t)index - (padding->start ? padding->start[axis] : 0);
  if (padding->mode == PML_PADDING_EDGE || length == 1) return (double)position;
  int64_t period = padding->mode == PML_PADDING_WRAP        ? length
                   : padding->mode == PML_PADDING_SYMMETRIC ? 2 * (int64_t)length
                                                            : 2 * (int64_t)length - 2;
  position = (position % period + period) % period;
  if (position >= length) position = period - position - (padding->mode == PML_PADDING_SYMMETRIC);
  return (double)position;
}

void emit_extension(ir_program *program, const ir_view *input, const ir_view *output,
                    pml_padding_mode mode, const uint32_t *start) {
  emit_tables(program, input, output, extended_position, &(extension){mode, start});
}

typedef struct sampling {
  pml_interpolation_mode interpolation;
  enum { TO_NEAREST, UP, DOWN } rounding;
  double scales[PML_MAX_RANK];
  const float *input_offsets, *output_offsets; /* null for pixel centres */
  uint32_t finished_axes;                      /* a bit for each that is resampled already */
} sampling;

static double sampled_position(const void *rule, uint32_t axis, uint32_t index, uint32_t length) {
  (void)length;
  const sampling *grid = rule;
  if (grid->finished_axes >> axis & 1) return index;
  double input_offset = grid->input_offsets ? grid->input_offsets[axis] : 0.5;
  double output_offset = grid->output_offsets ? grid->output_offsets[axis] : -0.5;
  double position = (index - output_offset) / grid->scales[axis] - input_offset;
  if (grid->interpolation == PML_INTERPOLATION_LINEAR) return position;
  return grid->rounding == DOWN ? floor(position)
                                : ceil(grid->rounding == UP ? position : position - 0.5);
}

static sampling sampling_of(const lowering *node) {
  const pml_upsample_2d_desc *upsample = node->desc;
  const pml_resample_desc *centred = node->desc;
  const pml_resample1_desc *offset = node->desc;
  pml_resample2_desc directed;
  uint32_t rank = node->inputs[0].rank;
  sampling grid = {.scales = {1, 1, 1, 1, 1, 1, 1, 1}};
  const float *scales = NULL;
  switch (node->type) {
    case PML_OPERATOR_UPSAMPLE_2D:
      grid.interpolation = upsample->interpolation_mode;
      grid.scales[rank - 2] = upsample->scale_size.height;
      grid.scales[rank - 1] = upsample->scale_size.width;
      break;
    case PML_OPERATOR_RESAMPLE:
      grid.interpolation = centred->interpolation_mode;
      scales = centred->scales;
      break;
    case PML_OPERATOR_RESAMPLE1:
      grid.interpolation = offset->interpolation_mode;
      grid.input_offsets = offset->input_pixel_offsets;
      grid.output_offsets = offset->output_pixel_offsets;
      scales = offset->scales;
      break;
    default:
      memcpy(&directed, node->desc, sizeof directed); /* with which Resample3 starts */
      grid.interpolation = directed.interpolation_mode;
      grid.rounding = directed.rounding_direction == PML_AXIS_INCREASING ? UP : DOWN;
      grid.input_offsets = directed.input_pixel_offsets;
      grid.output_offsets = directed.output_pixel_offsets;
      scales = directed.scales;
  }
  for (uint32_t axis = 0; scales && axis < rank; axis++) grid.scales[axis] = scales[axis];
  return grid;
}

/* A triangle filter along one axis. One blend of two neighbours stands for two of its taps, so
 * output o is the weighted sum of the blends at pair * outputs + o. */
typedef struct wide_filter {
  uint32_t axis;
  double *positions, *weights;
} wide_filter;

static double pair_position(const void *rule, uint32_t axis, uint32_t index, uint32_t length) {
  (void)length;
  const wide_filter *filter = rule;
  return axis == filter->axis ? filter->positions[index] : index;
}

static void place_pairs(const wide_filter *filter, double center, double radius, uint32_t pairs,
                        size_t first, size_t stride) {
  double total = 0;
  for (uint32_t pair = 0; pair < pairs; pair++) {
    double tap = floor(center - radius) + 1 + 2.0 * pair;
    double near = fmax(radius - fabs(tap - center), 0),
           far = fmax(radius - fabs(tap + 1 - center), 0);
    filter->positions[first + pair * stride] = far > 0 ? tap + far / (near + far) : tap;
    total += filter->weights[first + pair * stride] = near + far;
  }
  for (uint32_t pair = 0; pair < pairs; pair++) filter->weights[first + pair * stride] /= total;
}

static ir_view antialias_axis(ir_program *program, const sampling *grid, const ir_view *input,
                              uint32_t axis, uint32_t outputs) {
  double radius = fmin(1 / grid->scales[axis], input->sizes[axis]);
  uint32_t pairs = (uint32_t)ceil(radius), count = pairs * outputs;
  ir_view blends = *input, result = *input;
  blends.sizes[axis] = count;
  result.sizes[axis] = outputs;
  blends = ir_new_tensor_like(program, &blends, input->type, NULL);
  result = ir_new_tensor_like(program, &result, input->type, NULL);
  wide_filter filter = {axis, ARENA_NEW(&program->arena, double, count),
                        ARENA_NEW(&program->arena, double, count)};
  size_t size = data_type_size(input->type);
  char *stored = arena_allocate(&program->arena, count, size);
  if (program->arena.failed) return result;
  for (uint32_t o = 0; o < outputs; o++) {
    double center = sampled_position(grid, axis, o, 0);
    center = fmin(fmax(center, -radius), input->sizes[axis] - 1 + radius);
    place_pairs(&filter, center, radius, pairs, o, outputs);
  }
  for (uint32_t i = 0; i < count; i++)
    memcpy(stored + i * size, scalar_from_double(input->type, filter.weights[i]).bytes, size);
  emit_tables(program, input, &blends, pair_position, &filter);

  ir_view weights = ir_new_literal(program, input->type, count, stored);
  weights = ir_view_broadcast(&weights, blends.rank, blends.sizes);
  weights.strides[blends.rank - 1] = 0;
  weights.strides[axis] = 1;
  ir_view terms = ir_new_tensor_like(program, &blends, input->type, NULL);
  ir_formula f;
  formula_start(&f, program);
  ir_term blend = formula_load(&f, &blends);
  formula_emit_map(program, &f, formula_binary(&f, IR_MULTIPLY, blend, formula_load(&f, &weights)),
                   &terms);
  ir_view by_pair = ir_view_split_axis(&terms, axis, outputs),
          sums = ir_view_split_axis(&result, axis, outputs);
  emit_reduction(program, &by_pair, &sums, 1u << axis, (ir_reduction){.function = PML_REDUCE_SUM});
  return result;
}

static void emit_antialiased(const lowering *node, sampling grid) {
  ir_program *program = node->program;
  pml_data_type type = ir_register_type(node->inputs->type);
  ir_view current = ir_new_tensor_like(program, node->inputs, type, NULL);
  ir_emit_copy(program, &current, node->inputs);
  for (uint32_t axis = 0; axis < current.rank; axis++) {
    if (grid.scales[axis] >= 0.5) continue;
    current = antialias_axis(program, &grid, &current, axis, node->outputs->sizes[axis]);
    grid.finished_axes |= 1u << axis;
  }
  ir_view result = ir_new_tensor_like(program, node->outputs, type, NULL);
  emit_tables(program, &current, &result, sampled_position, &grid);
  ir_emit_copy(program, node->outputs, &result);
}

void lower_resample(const lowering *node) {
  sampling grid = sampling_of(node);
  if (node->type == PML_OPERATOR_RESAMPLE3 && grid.interpolation == PML_INTERPOLATION_LINEAR &&
      ((const pml_resample3_desc *)node->desc)->antialiased)
    emit_antialiased(node, grid);
  else
    emit_tables(node->program, node->inputs, node->outputs, sampled_position, &grid);
}
