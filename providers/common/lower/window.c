/* Pooling, and the other operators that slide a window. */
#include "base/numeric.h"
#include "providers/common/lower/lower.h"

ir_view as_volume(const ir_view *view) {
  uint32_t order[5] = {0, 1}, missing = 5 - view->rank;
  for (uint32_t axis = 2; axis < 5; axis++)
    order[axis] = axis < 2 + missing ? PML_NONE : axis - missing;
  return ir_view_permute(view, 5, order);
}

ir_window make_window(uint32_t spatial_rank, const uint32_t *sizes, const uint32_t *strides,
                      const uint32_t *dilations, const uint32_t *padding) {
  ir_window window = {{1, 1, 1}, {1, 1, 1}, {1, 1, 1}};
  for (uint32_t given = 0, axis = 3 - spatial_rank; axis < 3; given++, axis++) {
    window.sizes[axis] = sizes[given];
    window.strides[axis] = strides[given];
    window.padding[axis] = padding[given];
    if (dilations && sizes[given] > 1) window.dilations[axis] = dilations[given];
  }
  return window;
}

/* The pooling descs name their common fields alike, but at different offsets. */
#define POOLING_WINDOW(desc, dilations)                                                            \
  make_window((desc)->dimension_count, (desc)->window_size, (desc)->strides, dilations,            \
              (desc)->start_padding)

static ir_window averaging(ir_window window, pml_bool include_padding) {
  window.function = include_padding ? IR_POOL_PADDED_AVERAGE : IR_POOL_AVERAGE;
  return window;
}

static ir_window lp_norm(ir_window window, uint32_t p) {
  window.function = IR_POOL_LP;
  window.p = p;
  return window;
}

static ir_window pooling_window(const lowering *node) {
  const pml_average_pooling_desc *average = node->desc;
  const pml_average_pooling1_desc *average1 = node->desc;
  const pml_lp_pooling_desc *lp = node->desc;
  const pml_lp_pooling1_desc *lp1 = node->desc;
  const pml_max_pooling_desc *max = node->desc;
  const pml_max_pooling1_desc *max1 = node->desc;
  const pml_max_pooling2_desc *max2 = node->desc;
  switch (node->type) {
    case PML_OPERATOR_AVERAGE_POOLING:
      return averaging(POOLING_WINDOW(average, NULL), average->include_padding);
    case PML_OPERATOR_AVERAGE_POOLING1:
      return averaging(POOLING_WINDOW(average1, average1->dilations), average1->include_padding);
    case PML_OPERATOR_LP_POOLING: return lp_norm(POOLING_WINDOW(lp, NULL), lp->p);
    case PML_OPERATOR_LP_POOLING1: return lp_norm(POOLING_WINDOW(lp1, lp1->dilations), lp1->p);
    case PML_OPERATOR_MAX_POOLING: return POOLING_WINDOW(max, NULL);
    case PML_OPERATOR_MAX_POOLING1: return POOLING_WINDOW(max1, NULL);
    default: return POOLING_WINDOW(max2, max2->dilations);
  }
}

static bool is_global(const ir_window *window, const ir_view *input, const ir_view *output) {
  for (uint32_t axis = 0; axis < 3; axis++)
    if (window->sizes[axis] != input->sizes[2 + axis] || window->padding[axis] ||
        window->dilations[axis] != 1 || output->sizes[2 + axis] != 1)
      return false;
  return true;
}

void lower_pooling(const lowering *node) {
  bool indexed = node->output_count > 1 && ir_view_present(&node->outputs[1]);
  ir_view input = as_volume(&node->inputs[0]), outputs[2] = {as_volume(&node->outputs[0])};
  if (indexed) outputs[1] = as_volume(&node->outputs[1]);
  ir_step step = {IR_POOL, 1, 1 + indexed, &input, outputs, .window = pooling_window(node)};

  ir_pool_function function = step.window.function;
  if (indexed || function == IR_POOL_LP || !is_global(&step.window, &input, &outputs[0])) {
    ir_emit(node->program, &step);
    return;
  }
  const uint32_t spatial_axes = 0x1c;
  emit_reduction(
      node->program, &input, &outputs[0], spatial_axes,
      (ir_reduction){.function = function == IR_POOL_MAX ? PML_REDUCE_MAX : PML_REDUCE_AVERAGE});
}

void lower_roi_pooling(const lowering *node) {
  const pml_roi_pooling_desc *desc = node->desc;
  ir_view inputs[] = {node->inputs[0],
                      ir_view_permute(&node->inputs[1], 2, (const uint32_t[]){2, 3})};
  ir_emit(node->program,
          &(ir_step){IR_ROI_POOL, 2, 1, inputs, node->outputs, .roi_scale = desc->spatial_scale});
}

static pml_roi_align1_desc roi_align_desc(const lowering *node) {
  if (node->type == PML_OPERATOR_ROI_ALIGN1) return *(const pml_roi_align1_desc *)node->desc;
  const pml_roi_align_desc *old = node->desc;
  return (pml_roi_align1_desc){.reduction_function = old->reduction_function,
                               old->interpolation_mode,
                               old->spatial_scale_x,
                               old->spatial_scale_y,
                               0.5f,
                               -0.5f,
                               old->out_of_bounds_input_value,
                               old->minimum_samples_per_output,
                               old->maximum_samples_per_output};
}

void lower_roi_align(const lowering *node) {
  pml_roi_align1_desc desc = roi_align_desc(node);
  ir_view inputs[] = {node->inputs[0], with_rank(&node->inputs[1], 2),
                      with_rank(&node->inputs[2], 1)};
  ir_roi_align how = {.scales = {desc.spatial_scale_y, desc.spatial_scale_x},
                      .input_offset = desc.input_pixel_offset,
                      .output_offset = desc.output_pixel_offset,
                      .outside = desc.out_of_bounds_input_value,
                      .least_samples = desc.minimum_samples_per_output,
                      .most_samples = MIN(desc.maximum_samples_per_output, 65536),
                      .finds_max = desc.reduction_function == PML_REDUCE_MAX,
                      .nearest = desc.interpolation_mode != PML_INTERPOLATION_LINEAR,
                      .aligns_corners = desc.align_regions_to_corners != 0};
  ir_emit(node->program, &(ir_step){IR_ROI_ALIGN, 3, 1, inputs, node->outputs, .roi_align = how});
}

void lower_local_response_normalization(const lowering *node) {
  const pml_local_response_normalization_desc *desc = node->desc;
  ir_program *program = node->program;
  ir_view input = node->inputs[0];
  pml_data_type type = ir_register_type(input.type);
  if (input.type != type) {
    input = ir_new_tensor_like(program, &input, type, NULL);
    ir_emit_copy(program, &input, &node->inputs[0]);
  }
  ir_view sums = ir_new_tensor_like(program, &input, type, NULL);

  /* Across channels, they take the place of the depth axis. */
  const uint32_t across[] = {0, PML_NONE, 1, 2, 3}, within[] = {0, 1, PML_NONE, 2, 3};
  ir_view source = ir_view_permute(&input, 5, desc->cross_channel ? across : within);
  ir_view destination = ir_view_permute(&sums, 5, desc->cross_channel ? across : within);
  ir_window window = {{1, 1, 1}, {1, 1, 1}, {1, 1, 1}, .function = IR_POOL_SUM_SQUARE};
  for (uint32_t axis = 0; axis < 3; axis++) {
    if ((axis == 0) != (desc->cross_channel != 0)) continue;
    /* Taps further out than the axis is long never meet it. */
    uint32_t reach = source.sizes[2 + axis] - 1, before = (desc->local_size - 1) / 2;
    window.padding[axis] = MIN(before, reach);
    window.sizes[axis] = window.padding[axis] + 1 + MIN(desc->local_size / 2, reach);
  }
  ir_emit(program, &(ir_step){IR_POOL, 1, 1, &source, &destination, .window = window});

  ir_formula f;
  formula_start(&f, program);
  ir_term base = formula_with_number(&f, IR_MULTIPLY, formula_load(&f, &sums),
                                     (double)desc->alpha / desc->local_size);
  base = formula_with_number(&f, IR_ADD, base, desc->bias);
  ir_term divisor = formula_with_number(&f, IR_POWER, base, desc->beta);
  formula_emit_map(program, &f, formula_binary(&f, IR_DIVIDE, formula_load(&f, &input), divisor),
                   &node->outputs[0]);
}
