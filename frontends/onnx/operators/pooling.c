#include <math.h>

#include "frontends/onnx/operators/window.h"

/* Renumbers row-major positions in `shape` so that the spatial axes count first-fastest. */
static operand *column_major(mapper *m, operand *indices, dims shape) {
  double plane = dims_product(shape, 2, shape.rank);
  operand *result =
      binary(m, OP(SUBTRACT), indices, with_scalar(m, OP(MODULUS_FLOOR), indices, plane));
  for (uint32_t axis = 2; axis < shape.rank; axis++) {
    operand *row = with_scalar(m, OP(DIVIDE), indices, dims_product(shape, axis + 1, shape.rank));
    operand *coordinate = with_scalar(m, OP(MODULUS_FLOOR), row, shape.sizes[axis]);
    result = binary(m, OP(ADD), result,
                    with_scalar(m, OP(MULTIPLY), coordinate, dims_product(shape, 2, axis)));
  }
  return result;
}

FLEXIBLE_RULE(map_max_pool) {
  operand *x = input_at(m, 0);
  window frame = window_read(m, x, NULL);
  dims shape = window_slide(m, &frame, x->shape);
  if (output_is_used(m, 1)) require_exact_inputs(m, 0);
  x = window_edges(m, &frame, x, -INFINITY);
  pml_max_pooling2_desc desc = {WINDOW_FIELDS(frame)};
  operand *values = new_operand(m, x->type, shape);
  operand *indices = output_is_used(m, 1) ? new_operand(m, PML_INT64, shape) : NULL;
  emit_outputs(m, PML_OPERATOR_MAX_POOLING2, &desc, OPERANDS(x), OPERANDS(values, indices));
  if (indices && attribute_int(m, "storage_order", 0)) indices = column_major(m, indices, x->shape);
  set_output(m, 1, indices);
  return values;
}

/* The indices count in `output_shape` if that is given, as MaxPool's and ONNX Runtime's do. */
RULE(map_max_unpool) {
  operand *x = input_of_rank(m, 0, 3, PML_MAX_RANK);
  uint32_t count = x->shape.rank - 2, sizes[PML_MAX_RANK], strides[PML_MAX_RANK],
           pads[2 * PML_MAX_RANK];
  required_attribute(m, "kernel_shape", ONNX_INTS);
  window_read_list(m, "kernel_shape", count, 1, sizes);
  window_read_list(m, "strides", count, 1, strides);
  window_read_list(m, "pads", 2 * count, 0, pads);
  dims shape = x->shape;
  for (uint32_t axis = 0; axis < count; axis++)
    shape.sizes[2 + axis] = checked_size(m, ((int64_t)shape.sizes[2 + axis] - 1) * strides[axis] +
                                                sizes[axis] - pads[axis] - pads[count + axis]);
  if (optional_input(m, 2)) shape = dims_from(m, optional_integers(m, NULL, 2));
  operand *zeros = filled(m, x->type, DIMS(count_of(new_operand(m, x->type, shape))), 0);
  pml_scatter_elements_desc desc = {0};
  dims list = DIMS(count_of(x));
  operand *places = in_range(m, "index", input_at(m, 1), up_to(count_of(zeros) - 1LL));
  operand *y = emit(m, PML_OPERATOR_SCATTER_ELEMENTS, &desc, x->type, zeros->shape,
                    OPERANDS(zeros, reshape(m, places, list), reshape(m, x, list)));
  return reshape(m, y, shape);
}

/* Moves the declared padding into the data, and leaves only the overhang to the window. */
static operand *absorb_padding(mapper *m, operand *x, window *frame) {
  int64_t before[PML_MAX_RANK] = {0}, after[PML_MAX_RANK] = {0};
  for (uint32_t axis = 0; axis < frame->count; axis++) {
    before[2 + axis] = frame->before[axis];
    after[2 + axis] = frame->after[axis] - frame->overhang[axis];
    frame->before[axis] = 0;
    frame->after[axis] = frame->overhang[axis];
  }
  return pad(m, x, before, after, PML_PADDING_CONSTANT, NULL);
}

FLEXIBLE_RULE(map_average_pool) {
  operand *x = input_at(m, 0);
  window frame = window_read(m, x, NULL);
  dims shape = window_slide(m, &frame, x->shape);
  pml_average_pooling1_desc desc = {
      WINDOW_FIELDS(frame), .include_padding = attribute_int(m, "count_include_pad", 0) != 0};
  for (uint32_t axis = 0; axis < frame.count; axis++)
    if (frame.after[axis] && (!desc.include_padding || window_overhangs(&frame)))
      require_exact(m, x->shape, AXIS(2 + axis));
  x = window_edges(m, &frame, x, 0);
  /* What ceil_mode adds never counts in the divisor. */
  if (desc.include_padding && window_overhangs(&frame)) {
    x = absorb_padding(m, x, &frame);
    desc.include_padding = false;
  }
  return emit(m, PML_OPERATOR_AVERAGE_POOLING1, &desc, x->type, shape, OPERANDS(x));
}

RULE(map_lp_pool) {
  operand *x = input_at(m, 0);
  window frame = window_read(m, x, NULL);
  dims shape = window_slide(m, &frame, x->shape);
  pml_lp_pooling1_desc desc = {WINDOW_FIELDS(frame), .p = attribute_positive(m, "p", 2)};
  return emit(m, PML_OPERATOR_LP_POOLING1, &desc, x->type, shape, OPERANDS(x));
}

FLEXIBLE_RULE(map_global_pool) {
  operand *x = input_of_rank(m, 0, 2, PML_MAX_RANK);
  return reduce(m, variant, x, AXES_FROM(2, x->shape.rank));
}

RULE(map_global_lp_pool) {
  operand *x = input_of_rank(m, 0, 2, PML_MAX_RANK);
  double p = attribute_positive(m, "p", 2);
  operand *powers = with_scalar(m, OP(POW), unary(m, OP(ABS), widen(m, x)), p);
  operand *sum = reduce(m, PML_REDUCE_SUM, powers, AXES_FROM(2, x->shape.rank));
  return cast(m, with_scalar(m, OP(POW), sum, 1 / p), x->type);
}

RULE(map_roi_pool) {
  operand *x = input_of_rank(m, 0, 4, 4), *regions = input_of_rank(m, 1, 2, 2);
  in_range(m, "batch index", cast(m, slice(m, regions, 1, 0, 1), PML_INT32),
           up_to(x->shape.sizes[0] - 1LL));
  uint32_t pooled[2];
  required_attribute(m, "pooled_shape", ONNX_INTS);
  window_read_list(m, "pooled_shape", 2, 1, pooled);
  pml_roi_pooling_desc desc = {.spatial_scale = attribute_float(m, "spatial_scale", 1),
                               .pooled_size = {.width = pooled[1], .height = pooled[0]}};
  dims shape = DIMS(regions->shape.sizes[0], x->shape.sizes[1], pooled[0], pooled[1]);
  return emit(m, PML_OPERATOR_ROI_POOLING, &desc, x->type, shape,
              OPERANDS(x, to_rank(m, regions, 4)));
}

const onnx_rule pooling_rules[] = {
    {"AveragePool", 1, 22, "X",
     WINDOW_ATTRIBUTES " ceil_mode@10=0|1 count_include_pad@7=0|1 dilations@19", map_average_pool},
    {"GlobalAveragePool", 1, 22, "X", "", map_global_pool, PML_REDUCE_AVERAGE},
    {"GlobalLpPool", 2, 22, "X", "p", map_global_lp_pool},
    {"GlobalMaxPool", 1, 22, "X", "", map_global_pool, PML_REDUCE_MAX},
    {"LpPool", 2, 22, "X", WINDOW_ATTRIBUTES " ceil_mode@18=0|1 dilations@18 p", map_lp_pool},
    {"MaxPool", 1, 22, "X", WINDOW_ATTRIBUTES " ceil_mode@10=0|1 dilations@10 storage_order@8=0|1",
     map_max_pool},
    {"MaxRoiPool", 1, 22, "X rois", "pooled_shape spatial_scale", map_roi_pool},
    {"MaxUnpool", 9, 22, "X I output_shape", "kernel_shape pads strides", map_max_unpool},
    {NULL},
};
