#include "frontends/onnx/operators/window.h"

static const uint32_t no_padding[WINDOW_MAX_AXES];

static pml_convolution_desc convolution_desc(mapper *m, const window *frame,
                                             const uint32_t *output_padding) {
  return (pml_convolution_desc){.mode = PML_CONVOLUTION_MODE_CROSS_CORRELATION,
                                .dimension_count = frame->count,
                                .strides = frame->strides,
                                .dilations = frame->dilations,
                                .start_padding = frame->before,
                                .end_padding = frame->after,
                                .output_padding = output_padding,
                                .group_count = attribute_positive(m, "group", 1)};
}

FLEXIBLE_RULE(map_convolution) {
  operand *x = input_at(m, 0), *filter = input_at(m, 1);
  window frame;
  dims shape = convolution_shape(m, &frame, x, filter);
  operand *bias = align_at(m, optional_input(m, 2), 1, shape.rank);
  pml_convolution_desc desc = convolution_desc(m, &frame, no_padding);
  return emit(m, PML_OPERATOR_CONVOLUTION, &desc, x->type, shape,
              OPERANDS(window_edges(m, &frame, x, 0), filter, bias));
}

FLEXIBLE_RULE(map_transposed_convolution) {
  operand *x = input_at(m, 0), *filter = input_at(m, 1);
  window frame;
  uint32_t extra[WINDOW_MAX_AXES];
  dims shape = transposed_shape(m, &frame, extra, x, filter);
  pml_convolution_desc desc = convolution_desc(m, &frame, extra);
  desc.direction = PML_CONVOLUTION_BACKWARD;
  return emit(m, PML_OPERATOR_CONVOLUTION, &desc, x->type, shape,
              OPERANDS(x, filter, align_at(m, optional_input(m, 2), 1, shape.rank)));
}

RULE(map_causal_convolution) {
  enum { INPUT, FILTER, BIAS, STATE };
  operand *x = input_of_rank(m, INPUT, 3, 3), *filter = input_of_rank(m, FILTER, 3, 3);
  window frame = {1, .sizes = {filter->shape.sizes[2]}, .strides = {1},
                  .dilations = {attribute_positive(m, "dilation", 1)}};
  uint32_t kept = checked_size(m, window_reach(m, &frame, 0) - 1);
  dims history = dims_with(x->shape, 2, kept);
  operand *past = optional_input(m, STATE) ? input_at(m, STATE) : filled(m, x->type, history, 0);
  REQUIRE(m, dims_equal(past->shape, history), "its state needs shape %s", dims_text(m, history));
  operand *all = join(m, 2, OPERANDS(past, x));
  set_output(m, 1, slice(m, all, 2, x->shape.sizes[2], kept));
  pml_convolution_desc desc = convolution_desc(m, &frame, no_padding);
  desc.group_count = x->shape.sizes[1];
  operand *y = emit(m, PML_OPERATOR_CONVOLUTION, &desc, x->type, x->shape,
                    OPERANDS(all, filter, align_at(m, optional_input(m, BIAS), 1, 3)));
  if (!attribute_choice(m, "activation")) return y;
  return binary(m, OP(MULTIPLY), y, unary(m, ACTIVATION(SIGMOID), y));
}

/* A transposed convolution of each channel, whose filters each pick one element of a block. */
RULE(map_columns_to_image) {
  operand *x = input_of_rank(m, 0, 3, 3);
  if (!is_float(x)) UNSUPPORTED(m, "type %s", element_type_name(x->type));
  dims image = dims_from(m, required_integers(m, "image_shape", 1));
  dims block = dims_from(m, required_integers(m, "block_shape", 2));
  uint32_t size = count_of(new_operand(m, x->type, block));
  REQUIRE(m, size && x->shape.sizes[1] % size == 0, "its blocks do not divide its input");
  dims filter_shape = DIMS(size, 1),
       shape = DIMS(x->shape.sizes[0] * (x->shape.sizes[1] / size), 1);
  dims_extend(m, &filter_shape, block, 0, block.rank);
  dims_extend(m, &shape, image, 0, image.rank);
  operand *picks =
      binary(m, OP(LOGICAL_EQUALS), align_at(m, positions(m, size), 0, 2), positions(m, size));
  operand *filter = reshape(m, cast(m, picks, x->type), filter_shape);
  window frame = window_read(m, new_operand(m, x->type, shape), filter);
  operand *blocks = reshape(m, x, dims_with(window_slide(m, &frame, shape), 1, size));
  pml_convolution_desc desc = convolution_desc(m, &frame, no_padding);
  desc.direction = PML_CONVOLUTION_BACKWARD;
  operand *y =
      emit(m, PML_OPERATOR_CONVOLUTION, &desc, x->type, shape, OPERANDS(blocks, filter, NULL));
  return reshape(m, y,
                 dims_with(dims_with(shape, 0, x->shape.sizes[0]), 1, x->shape.sizes[1] / size));
}

const onnx_rule convolution_rules[] = {
    {"CausalConvWithState", 27, 29, "input weight bias past_state",
     "activation=none|silu|swish dilation@29", map_causal_convolution},
    {"Col2Im", 18, 18, "input image_shape block_shape", "dilations pads strides",
     map_columns_to_image},
    {"Conv", 1, 22, "X W B", WINDOW_ATTRIBUTES " dilations group", map_convolution},
    {"ConvTranspose", 1, 22, "X W B",
     WINDOW_ATTRIBUTES " dilations group output_padding output_shape", map_transposed_convolution},
    {NULL},
};
