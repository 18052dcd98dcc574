#include "providers/gpu/dense/convolution_forms.h"

#include <string.h>

#include "base/numeric.h"
#include "base/try.h"
#include "providers/gpu/lower.h"

enum {
  MAX_PHASES = 64,
  /* Roughly what a compute unit multiplies and adds, which prices a dispatch in wasted terms. */
  TERMS_PER_NS = 100
};

static void copy_step(const ir_step *step, step_copy *out) {
  out->step = *step;
  out->step.inputs = memcpy(out->inputs, step->inputs, step->input_count * sizeof *step->inputs);
  out->step.outputs = memcpy(&out->output, step->outputs, sizeof out->output);
  out->step.expression.operands = out->operands;
  for (uint32_t i = 0; i < step->expression.operand_count; i++)
    out->operands[i] = step->expression.operands[i];
}

/* From {n, c, d, h, w} to {group, batch, row, channel}, where rows cover all but `batch` images. */
static bool as_rows(ir_view *view, uint32_t groups, uint32_t batch) {
  uint32_t channels = view->sizes[1] / groups;
  uint64_t rows = ir_view_element_count(view) / view->sizes[1] / batch;
  ir_view grouped = ir_view_split_axis(view, 1, channels);
  grouped = ir_view_permute(&grouped, 6, (const uint32_t[]){1, 0, 3, 4, 5, 2});
  return ir_view_reshape(&grouped, 4, (const uint32_t[]){groups, batch, rows, channels}, view);
}

static bool as_matmul(const ir_step *step, uint32_t batch, step_copy *out) {
  const uint32_t *sizes = step->inputs[1].sizes;
  copy_step(step, out);
  out->step.kind = IR_MATMUL;
  ir_view *filter = &out->inputs[1];
  for (uint32_t i = 0; i < ir_step_view_count(&out->step); i++) {
    ir_view *view = ir_step_view(&out->step, i);
    if (view != filter && ir_view_present(view) && !as_rows(view, sizes[FILTER_GROUP], batch))
      return false;
  }
  *filter = ir_view_permute(
      filter, 4, (const uint32_t[]){FILTER_GROUP, PML_NONE, FILTER_INPUT, FILTER_OUTPUT});
  filter->sizes[1] = batch;
  filter->strides[1] = 0;
  return true;
}

bool convolution_as_matmul(const ir_step *step, step_copy *out_product) {
  const ir_window *window = &step->window;
  const ir_view *input = &step->inputs[0], *output = &step->outputs[0];
  for (uint32_t axis = 0; axis < 3; axis++)
    if (window->sizes[axis] != 1 || window->strides[axis] != 1 || window->padding[axis] != 0 ||
        input->sizes[2 + axis] != output->sizes[2 + axis])
      return false;
  return as_matmul(step, 1, out_product) || as_matmul(step, input->sizes[0], out_product);
}

/* Elements start, start + stride and so on, to the end of the axis. */
static void take_every(ir_view *view, uint32_t axis, uint32_t start, uint32_t stride) {
  *view = ir_view_slice(view, axis, start, divide_up(view->sizes[axis] - start, stride));
  view->strides[axis] *= stride;
}

/* Narrows one axis to the outputs phase + q * stride. With tap j, those read the input
 * q + (phase + padding - j * dilation) / stride, where that is whole. False if they read none. */
static bool narrow_to_phase(step_copy *copy, uint32_t axis, uint32_t phase) {
  ir_window *window = &copy->step.window;
  ir_view *input = &copy->inputs[0], *filter = &copy->inputs[1];
  int64_t stride = window->strides[axis], dilation = window->dilations[axis];
  int64_t start = (int64_t)phase + window->padding[axis];
  uint32_t first_tap = 0, period = 1, taps = MIN(window->sizes[axis], stride);
  while (first_tap < taps && (start - first_tap * dilation) % stride != 0) first_tap++;
  while (period * dilation % stride != 0) period++;
  if (first_tap == taps || phase >= copy->output.sizes[2 + axis]) return false;

  take_every(filter, FILTER_D + axis, first_tap, period);
  *filter = ir_view_reverse(filter, FILTER_D + axis);
  take_every(&copy->output, 2 + axis, phase, stride);
  for (uint32_t i = 0; i < copy->step.expression.operand_count; i++)
    take_every(&copy->operands[i], 2 + axis, phase, stride);

  taps = filter->sizes[FILTER_D + axis];
  int64_t first_input = (start - (first_tap + (int64_t)(taps - 1) * period) * dilation) / stride;
  if (first_input >= input->sizes[2 + axis]) return false;
  take_every(input, 2 + axis, MAX(first_input, 0), 1);
  window->sizes[axis] = taps;
  window->strides[axis] = 1;
  window->dilations[axis] = taps > 1 ? period * dilation / stride : 1;
  window->padding[axis] = MAX(-first_input, 0);
  return true;
}

static uint64_t phase_count(const ir_window *window) {
  return saturating_multiply((uint64_t)window->strides[0] * window->strides[1], window->strides[2]);
}

static bool make_phase(const ir_step *step, uint32_t index, step_copy *out_phase) {
  copy_step(step, out_phase);
  out_phase->step.window.transposed = false;
  for (uint32_t axis = 0; axis < 3; index /= step->window.strides[axis++])
    if (!narrow_to_phase(out_phase, axis, index % step->window.strides[axis])) return false;
  return true;
}

bool convolution_has_phases(const gpu_compiler *compiler, const ir_step *step) {
  const gpu_capabilities *capabilities = &compiler->device->capabilities;
  uint64_t count = phase_count(&step->window);
  if (!step->window.transposed || count > MAX_PHASES) return false;
  const ir_view *output = &step->outputs[0];
  uint64_t depth = ir_view_element_count(&step->inputs[1]) / output->sizes[1];
  double phase_terms = (double)ir_view_element_count(output) * (double)depth / (double)count;
  double dispatch_terms =
      (double)capabilities->dispatch_ns * TERMS_PER_NS * MAX(capabilities->compute_units, 16);
  if (count > 1 && phase_terms < dispatch_terms) return false;
  step_copy phase;
  for (uint32_t index = 0; index < count; index++)
    if (!make_phase(step, index, &phase)) return false;
  return true;
}

pml_status convolution_lower_phases(gpu_compiler *compiler, const ir_step *step) {
  step_copy phase;
  for (uint32_t index = 0; index < phase_count(&step->window); index++) {
    make_phase(step, index, &phase);
    TRY(gpu_lower_convolution(compiler, &phase.step));
  }
  return PML_OK;
}
