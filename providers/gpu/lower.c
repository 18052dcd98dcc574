/* Brings a step within the device's storage range, and hands it to its primitive. */
#include "providers/gpu/lower.h"

#include <stdlib.h>

#include "base/numeric.h"
#include "base/try.h"
#include "providers/common/float_product.h"
#include "providers/gpu/primitives/primitives.h"

enum { MOST_VIEWS = IR_MAX_OPERANDS + IR_PRODUCT_INPUT_COUNT + 1, MOST_ELEMENTS = 1 << 30 };

/* A step with views of its own, to change. */
typedef struct step_copy {
  ir_step step;
  ir_view views[MOST_VIEWS];
} step_copy;

static void copy_step(const ir_step *step, step_copy *out_copy) {
  for (uint32_t i = 0; i < ir_step_view_count(step); i++)
    out_copy->views[i] = *ir_step_view(step, i);
  out_copy->step = *step;
  out_copy->step.inputs = out_copy->views;
  out_copy->step.expression.operands = out_copy->views + step->input_count;
  out_copy->step.outputs = out_copy->views + ir_step_read_count(step);
}

/* Whether slices of the output along an axis can be computed apart. */
static bool can_split(const ir_step *step, uint32_t axis) {
  uint32_t rank = step->outputs[0].rank;
  switch (step->kind) {
    case IR_MAP:
    case IR_GATHER:
    case IR_SCATTER:
    case IR_MATMUL: return true;
    case IR_REDUCE: return axis < rank - step->reduction.row_rank;
    case IR_NORMALIZE: return axis < rank - step->normalization.row_rank;
    case IR_TOP_K:
    case IR_SCAN: return axis < rank - 1;
    case IR_RESAMPLE: return step->table_starts[axis] == PML_NONE;
    case IR_FOLD: return axis % 2 == 0;
    case IR_POOL: return axis < 2 && step->output_count == 1;
    case IR_ATTENTION:
      return axis == 0 || (axis == 1 && step->inputs[0].sizes[1] == step->inputs[1].sizes[1]);
    case IR_CONVOLUTION: return axis == 0;
    default: return false;
  }
}

/* Whether a view is sliced along with the output. */
static bool follows(const ir_step *step, uint32_t index, uint32_t axis) {
  uint32_t rank = step->outputs[0].rank;
  if (!ir_view_present(ir_step_view(step, index)) || !can_split(step, axis)) return false;
  if (index >= step->input_count) return true;
  if (step->kind == IR_MATMUL && index == IR_PRODUCT_A) return axis != rank - 1;
  if (step->kind == IR_MATMUL) return axis != rank - 2 || !ir_matmul_input_is_right(step, index);
  if (step->kind == IR_CONVOLUTION) return index != IR_PRODUCT_B;
  if (step->kind == IR_ATTENTION) return axis == 0 || index < IR_ATTENTION_LENGTHS;
  return index == 0 || step->kind != IR_RESAMPLE;
}

static bool fits(const gpu_device *device, const ir_step *step, const ir_view *view) {
  if (!ir_view_present(view)) return true;
  if (step->kind != IR_MATMUL && ir_view_element_count(view) > MOST_ELEMENTS) return false;
  ir_view reach = gpu_reach_of(step, view);
  if (gpu_view_fits(device, &reach)) return true;
  /* A table is read through windows, which are given at least half of the range. */
  int64_t first, last;
  ir_view_bounds(view, &first, &last);
  return ir_step_is_table(step, view) &&
         (uint64_t)(last - first) < gpu_max_span(device, view->type) / 2;
}

bool gpu_step_fits(const gpu_device *device, const ir_step *step) {
  for (uint32_t i = 0; i < ir_step_view_count(step); i++) {
    const ir_view *view = ir_step_view(step, i), reach = gpu_reach_of(step, view);
    if (!fits(device, step, view) || (ir_view_present(view) && !gpu_view_fits(device, &reach)))
      return false;
  }
  return true;
}

/* The axis that takes the view furthest, or PML_NONE if no splitting can make it fit. */
static uint32_t axis_to_split(const gpu_device *device, const ir_step *step, uint32_t index) {
  step_copy least;
  copy_step(step, &least);
  ir_view *view = &least.views[index];
  uint32_t best = PML_NONE;
  uint64_t furthest = 0;
  for (uint32_t axis = 0; axis < view->rank; axis++) {
    if (!follows(step, index, axis)) continue;
    uint64_t reach = (view->sizes[axis] - 1) * (uint64_t)MAX(llabs(view->strides[axis]), 1);
    if (reach > furthest) best = axis, furthest = reach;
    view->sizes[axis] = 1;
  }
  return fits(device, &least.step, view) ? best : PML_NONE;
}

pml_status gpu_lower_halves(gpu_compiler *compiler, const ir_step *step, uint32_t axis) {
  uint32_t size = step->outputs[0].sizes[axis];
  uint32_t middle = size >= 128 ? size / 128 * 64 : size / 2; /* keeps wide accesses aligned */
  for (uint32_t half = 0; half < 2; half++) {
    step_copy part;
    copy_step(step, &part);
    for (uint32_t i = 0; i < ir_step_view_count(step); i++)
      if (follows(step, i, axis))
        part.views[i] =
            ir_view_slice(&part.views[i], axis, half ? middle : 0, half ? size - middle : middle);
    TRY(gpu_lower_step(compiler, &part.step));
  }
  return PML_OK;
}

static bool can_stage(const gpu_device *device, const ir_step *step, const ir_view *view) {
  ir_view distinct = ir_view_without_repeats(view);
  distinct = ir_view_dense(view->buffer, view->type, view->rank, distinct.sizes);
  return ir_view_has_memory(view) && !ir_step_is_table(step, view) &&
         !ir_step_is_indices(step, view) && !gpu_view_fits(device, view) &&
         gpu_view_fits(device, &distinct);
}

/* Passes a view whose elements lie far apart through a dense copy. */
static pml_status lower_staged(gpu_compiler *compiler, const ir_step *step, uint32_t index) {
  const ir_view *view = ir_step_view(step, index);
  ir_view distinct = ir_view_without_repeats(view);
  ir_view dense = ir_new_tensor_like(compiler->program, &distinct, view->type, NULL);
  bool is_read = index < ir_step_read_count(step);
  step_copy staged;
  copy_step(step, &staged);
  staged.views[index] = ir_view_broadcast(&dense, view->rank, view->sizes);
  if (is_read) TRY(gpu_emit_copy(compiler, &dense, &distinct));
  TRY(gpu_lower_step(compiler, &staged.step));
  return is_read ? PML_OK : gpu_emit_copy(compiler, &distinct, &dense);
}

pml_status gpu_lower_as_float_product(gpu_compiler *compiler, const ir_step *step) {
  ir_program *program = compiler->program;
  ir_steps lowered = ir_take_steps(program);
  ir_emit_as_float_product(program, step);
  ir_steps parts = ir_take_steps(program);
  program->steps = lowered;
  if (program->arena.failed) return gpu_out_of_memory(compiler->device->host);
  for (uint32_t i = 0; i < parts.count; i++) TRY(gpu_lower_step(compiler, parts.items[i]));
  return PML_OK;
}

static pml_status lower_primitive(gpu_compiler *compiler, const ir_step *step) {
  static pml_status (*const primitives[])(gpu_compiler *, const ir_step *) = {
      [IR_MAP] = gpu_lower_map,
      [IR_MATMUL] = gpu_lower_matmul,
      [IR_CONVOLUTION] = gpu_lower_convolution,
      [IR_POOL] = gpu_lower_pool,
      [IR_REDUCE] = gpu_lower_reduce,
      [IR_NORMALIZE] = gpu_lower_normalize,
      [IR_ATTENTION] = gpu_lower_attention,
      [IR_GATHER] = gpu_lower_indexing,
      [IR_SCATTER] = gpu_lower_indexing,
      [IR_RESAMPLE] = gpu_lower_resample,
      [IR_ROI_POOL] = gpu_lower_roi_pool,
      [IR_ROI_ALIGN] = gpu_lower_roi_align,
      [IR_FOLD] = gpu_lower_fold,
      [IR_RANDOM] = gpu_lower_random,
      [IR_TOP_K] = gpu_lower_top_k,
      [IR_SCAN] = gpu_lower_scan,
      [IR_RECURRENT] = gpu_lower_recurrent};
  return primitives[step->kind](compiler, step);
}

pml_status gpu_lower_step(gpu_compiler *compiler, const ir_step *step) {
  const gpu_device *device = compiler->device;
  for (uint32_t i = 0; i < ir_step_view_count(step); i++) {
    const ir_view *view = ir_step_view(step, i);
    if (fits(device, step, view)) continue;
    uint32_t axis = axis_to_split(device, step, i);
    if (axis != PML_NONE) return gpu_lower_halves(compiler, step, axis);
    if (can_stage(device, step, view)) return lower_staged(compiler, step, i);
  }
  return lower_primitive(compiler, step);
}

/* Replaces the map that was just emitted with its kernels. */
static pml_status lower_emitted(gpu_compiler *compiler, const ir_step *map) {
  if (!map) return gpu_out_of_memory(compiler->device->host);
  compiler->program->steps.count--;
  return gpu_lower_step(compiler, map);
}

pml_status gpu_emit_copy(gpu_compiler *compiler, const ir_view *destination,
                         const ir_view *source) {
  return lower_emitted(compiler, ir_emit_copy(compiler->program, destination, source));
}

pml_status gpu_emit_fill(gpu_compiler *compiler, const ir_view *destination, double value) {
  return lower_emitted(compiler, ir_emit_fill(compiler->program, destination, value));
}
