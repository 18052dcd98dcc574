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
} sampling;

static double sampled_position(const void *rule, uint32_t axis, uint32_t index, uint32_t length) {
  (void)length;
  const sampling *grid = rule;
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
  const pml_resample2_desc *directed = node->desc;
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
      grid.interpolation = directed->interpolation_mode;
      grid.rounding = directed->rounding_direction == PML_AXIS_INCREASING ? UP : DOWN;
      grid.input_offsets = directed->input_pixel_offsets;
      grid.output_offsets = directed->output_pixel_offsets;
      scales = directed->scales;
  }
  for (uint32_t axis = 0; scales && axis < rank; axis++) grid.scales[axis] = scales[axis];
  return grid;
}

void lower_resample(const lowering *node) {
  sampling grid = sampling_of(node);
  emit_tables(node->program, node->inputs, node->outputs, sampled_position, &grid);
}
