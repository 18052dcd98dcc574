/* Chooses a convolution's kernel. A transposed one becomes a forward one for each output phase. */
#include "providers/cpu/dense/convolution.h"

#include "providers/cpu/bfloat16/engine.h"
#include "providers/cpu/dense/selectors.h"
#include "providers/cpu/rewrite/rewrite.h"

dense_geometry dense_describe_convolution(const ir_step *step) {
  const ir_view *input = &step->inputs[0], *filter = &step->inputs[1];
  dense_geometry geometry = {.images = input->sizes[0],
                             .image_pitch = (size_t)input->strides[0],
                             .groups = filter->sizes[0],
                             .output_channels = filter->sizes[1],
                             .input_channels = filter->sizes[2]};
  for (int axis = 0; axis < SPATIAL_RANK; axis++)
    geometry.axes[axis] = (dense_axis){.inputs = input->sizes[2 + axis],
                                       .outputs = step->outputs[0].sizes[2 + axis],
                                       .taps = filter->sizes[3 + axis],
                                       .stride = step->window.strides[axis],
                                       .dilation = step->window.dilations[axis],
                                       .padding = step->window.padding[axis],
                                       .pitch = input->strides[2 + axis]};
  return geometry;
}

void dense_start_convolution(cpu_compiler *compiler, dense_draft *draft,
                             const dense_geometry *geometry, const uint32_t *order,
                             dense_gemm *gemm) {
  gemm->plan.grid =
      (dense_grid){geometry->groups, dense_position_count(geometry), geometry->output_channels};
  gemm->depth = dense_tap_count(geometry) * geometry->input_channels;
  gemm->side_by_side = gemm->packed = true;
  ir_view filter = ir_view_permute(&draft->inputs[1], 6, order);
  gemm->engine = bfloat16_engine_for(compiler, &draft->step);
  int64_t stride = dense_pack_right(compiler, draft, gemm, &filter, 4);
  draft->inputs[1].strides[0] = stride;
}

/* A small channel multiplier makes that many convolutions, whose output channels interleave. */
static void select_depthwise(cpu_compiler *compiler, const ir_step *step,
                             const dense_geometry *geometry) {
  ptrdiff_t multiplier = (ptrdiff_t)geometry->output_channels;
  for (ptrdiff_t index = 0; index < multiplier; index++) {
    dense_draft draft;
    dense_start_draft(&draft, step);
    dense_subsample(&draft.inputs[1], 1, index, 1, 1);
    ir_view *view;
    for (uint32_t i = 0; (view = dense_epilogue_view(&draft, i)); i++)
      dense_subsample(view, 1, index, (ptrdiff_t)geometry->groups, multiplier);
    dense_plan *plan = dense_plan_depthwise(compiler, &draft, geometry);
    if (plan) cpu_emit(compiler, &draft.step, &plan->kernel);
  }
}

static void select_forward(cpu_compiler *compiler, const ir_step *step,
                           const dense_geometry *geometry) {
  if (geometry->input_channels == 1 && geometry->output_channels < MIN(geometry->groups, LANES)) {
    select_depthwise(compiler, step, geometry);
    return;
  }
  dense_draft draft;
  dense_start_draft(&draft, step);
  dense_gemm *direct = dense_plan_patches(compiler, &draft, geometry);
  if (!direct) return;
  dense_plan *plan = &direct->plan;
  if (!direct->engine) {
    plan = dense_plan_winograd(compiler, &draft, geometry, direct);
    if (plan == &direct->plan) plan = dense_plan_winograd_1d(compiler, &draft, geometry, direct);
    plan = dense_plan_sparse(compiler, geometry, direct, plan);
  }
  cpu_emit(compiler, &draft.step, &plan->kernel);
}

/* Turns one axis of a transposed convolution into the forward one that gives the outputs `phase`,
 * phase + stride and so on. False if no tap reaches those. */
static bool restrict_to_phase(dense_draft *draft, dense_axis *axis, uint32_t index,
                              ptrdiff_t phase) {
  ptrdiff_t stride = axis->stride, reach = phase + axis->padding, last = 0, count = 0, period = 1;
  for (ptrdiff_t tap = 0; tap < axis->taps; tap++) {
    if ((reach - tap * axis->dilation) % stride) continue;
    if (count++) period = tap - last;
    last = tap;
  }
  axis->outputs = (axis->outputs - phase + stride - 1) / stride;
  axis->taps = MAX(count, 1);
  axis->padding = (last * axis->dilation - reach) / stride;
  axis->dilation = count > 1 ? period * axis->dilation / stride : 1;
  axis->stride = 1;
  if (!count) axis->padding = axis->outputs;

  draft->step.window.sizes[index] = (uint32_t)axis->taps;
  dense_subsample(&draft->inputs[1], 3 + index, last, axis->taps, -period);
  ir_view *view;
  for (uint32_t i = 0; (view = dense_epilogue_view(draft, i)); i++)
    dense_subsample(view, 2 + index, phase, axis->outputs, stride);
  return count > 0;
}

static void select_phase(cpu_compiler *compiler, const ir_step *step, dense_geometry geometry,
                         const ptrdiff_t phases[SPATIAL_RANK]) {
  dense_draft draft;
  dense_start_draft(&draft, step);
  draft.step.window.transposed = false;
  bool reached = true;
  for (uint32_t axis = 0; axis < SPATIAL_RANK; axis++)
    reached &= restrict_to_phase(&draft, &geometry.axes[axis], axis, phases[axis]);
  if (!reached) {
    /* Every tap now lies in the padding, where an infinite weight would still make NaN. */
    static const real zero = 0;
    ir_view zeros = ir_new_literal(compiler->program, REAL_TYPE, 1, &zero);
    draft.inputs[1] = ir_view_broadcast(&zeros, draft.inputs[1].rank, draft.inputs[1].sizes);
  }
  select_forward(compiler, &draft.step, &geometry);
}

static void select_phases(cpu_compiler *compiler, const ir_step *step, dense_geometry geometry) {
  ptrdiff_t counts[SPATIAL_RANK];
  for (int axis = 0; axis < SPATIAL_RANK; axis++)
    counts[axis] = MIN(geometry.axes[axis].stride, geometry.axes[axis].outputs);
  for (ptrdiff_t i = 0; i < counts[DEPTH] * counts[HEIGHT] * counts[WIDTH]; i++) {
    ptrdiff_t line = i / counts[WIDTH];
    ptrdiff_t phases[] = {line / counts[HEIGHT], line % counts[HEIGHT], i % counts[WIDTH]};
    select_phase(compiler, step, geometry, phases);
  }
}

/* Between planar tensors, a pointwise convolution is the filter times each image's planes. */
static bool try_planar_product(cpu_compiler *compiler, const ir_step *step) {
  dense_geometry geometry = dense_describe_convolution(step);
  size_t pixels = dense_position_count(&geometry) / geometry.images;
  if (step->window.transposed || geometry.groups > 1 || !dense_is_pointwise(&geometry) ||
      pixels < 2 * PANEL || pixels > UINT32_MAX)
    return false;
  dense_draft draft;
  dense_start_draft(&draft, step);
  for (uint32_t i = 0; i < ir_step_view_count(step); i++) {
    const ir_view *view = ir_step_view(step, i);
    uint32_t sizes[] = {view->sizes[0], view->sizes[1], (uint32_t)pixels};
    if (i != 1 && !ir_view_reshape(view, 3, sizes, ir_step_view(&draft.step, i))) return false;
  }
  if (draft.inputs[0].strides[2] != 1 || draft.outputs[0].strides[2] != 1) return false;
  ir_view filter = ir_view_permute(&step->inputs[1], 3, (const uint32_t[]){0, 1, 2});
  draft.inputs[1] = draft.inputs[0];
  draft.inputs[0] = ir_view_broadcast(
      &filter, 3, (const uint32_t[]){(uint32_t)geometry.images, filter.sizes[1], filter.sizes[2]});
  draft.step.kind = IR_MATMUL;
  ir_emit(compiler->program, &draft.step);
  return true;
}

/* Whether each input position of a transposed convolution makes a block of the output alone. */
static bool makes_separate_blocks(const dense_geometry *geometry) {
  for (const dense_axis *axis = geometry->axes; axis < geometry->axes + SPATIAL_RANK; axis++)
    if (axis->taps != axis->stride || axis->dilation > 1 || axis->padding ||
        axis->outputs != axis->inputs * axis->stride)
      return false;
  return geometry->groups == 1;
}

/* Between planar tensors, that is a product which gives a plane for each tap, and a shuffle. */
static bool try_planar_blocks(cpu_compiler *compiler, const ir_step *step) {
  dense_geometry geometry = dense_describe_convolution(step);
  if (!step->window.transposed || !makes_separate_blocks(&geometry) ||
      step->outputs[0].strides[4] != 1)
    return false;
  const uint32_t *in = step->inputs[0].sizes, *taps = step->inputs[1].sizes + 3;
  const uint32_t images = in[0], channels = step->outputs[0].sizes[1];
  uint64_t pixels = (uint64_t)in[2] * in[3] * in[4], rows = channels * dense_tap_count(&geometry);
  ir_view factors[2],
      filter = ir_view_permute(&step->inputs[1], 5, (const uint32_t[]){1, 3, 4, 5, 2});
  if (pixels < 2 * PANEL || rows * pixels * images > UINT32_MAX ||
      !ir_view_reshape(&filter, 2, (const uint32_t[]){(uint32_t)rows, in[1]}, &factors[0]) ||
      !ir_view_reshape(step->inputs, 3, (const uint32_t[]){images, in[1], (uint32_t)pixels},
                       &factors[1]) ||
      factors[1].strides[2] != 1)
    return false;
  dense_draft shuffle;
  dense_start_draft(&shuffle, step);
  const uint32_t blocks[] = {images, channels, in[2], taps[0], in[3], taps[1], in[4], taps[2]};
  ir_view *view;
  for (uint32_t i = 0; (view = dense_epilogue_view(&shuffle, i)); i++) {
    const ir_view whole = *view;
    if (!ir_view_reshape(&whole, COUNT_OF(blocks), blocks, view)) return false;
  }

  /* With nothing else to do, the product narrows its results, and the shuffle is a plain copy. */
  pml_data_type type = step->expression.instruction_count > 1 ? REAL_TYPE : step->outputs[0].type;
  ir_view planes = ir_new_tensor(compiler->program, type, 3,
                                 (const uint32_t[]){images, (uint32_t)rows, (uint32_t)pixels});
  factors[0] = ir_view_broadcast(&factors[0], 3, (const uint32_t[]){images, (uint32_t)rows, in[1]});
  ir_instruction result = {.opcode = IR_RESULT, .type = REAL_TYPE};
  ir_emit(compiler->program,
          &(ir_step){IR_MATMUL, 2, 1, factors, &planes, .expression = {1, 0, &result}});
  planes = ir_view_dense(
      planes.buffer, type, 8,
      (const uint32_t[]){images, channels, taps[0], taps[1], taps[2], in[2], in[3], in[4]});
  planes = ir_view_permute(&planes, 8, (const uint32_t[]){0, 1, 5, 2, 6, 3, 7, 4});
  cpu_emit_epilogue(compiler->program, &shuffle.step, &planes);
  return true;
}

void dense_select_convolution(cpu_compiler *compiler, const ir_step *step) {
  if (try_planar_product(compiler, step) || try_planar_blocks(compiler, step)) return;
  if (bfloat16_suits_images(compiler, step)) {
    bfloat16_engine_for(compiler, step)->select_convolution(compiler, step);
    return;
  }
  dense_draft draft;
  dense_start_draft(&draft, step);
  bool in_strips = dense_suits_strips(compiler, step);
  if (!in_strips) draft.inputs[0] = dense_stage(compiler, &step->inputs[0], 1);
  if (dense_try_chain(compiler, &draft.step)) return;
  dense_geometry geometry = dense_describe_convolution(&draft.step);
  if (in_strips) {
    dense_gemm *gemm = dense_plan_strips(compiler, &draft, &geometry);
    if (gemm) cpu_emit(compiler, &draft.step, &gemm->plan.kernel);
    return;
  }
  if (!step->window.transposed) {
    select_forward(compiler, &draft.step, &geometry);
    return;
  }
  /* Phases interleave cheaply only where each position's channels lie together. */
  bool is_staged = step->outputs[0].strides[1] != 1 && geometry.axes[WIDTH].stride > 1 &&
                   step->outputs[0].sizes[1] >= LANES;
  ir_instruction result = {.opcode = IR_RESULT, .type = REAL_TYPE};
  if (is_staged) {
    draft.outputs[0] = ir_new_tensor_like(compiler->program, step->outputs, REAL_TYPE,
                                          (const uint32_t[]){0, 2, 3, 4, 1});
    draft.step.expression = (ir_expression){1, 0, &result, draft.operands};
  }
  select_phases(compiler, &draft.step, geometry);
  if (is_staged) cpu_emit_epilogue(compiler->program, step, draft.outputs);
}
