/* Rules of the operators that move data without computing on it. */
#include <stdlib.h>

#include "core/operators/rules.h"

pml_status rule_slice(rule_check *check) {
  const pml_slice_desc *desc = check->desc;
  TRY(expect_count_is_rank(check, "dimension_count"));
  TRY(expect_each(check, "sizes", 1, UINT32_MAX));
  TRY(expect_each(check, "strides", 1, UINT32_MAX));
  for (uint32_t axis = 0; axis < check->rank; axis++) {
    uint64_t last = desc->offsets[axis] + (uint64_t)(desc->sizes[axis] - 1) * desc->strides[axis];
    ENSURE(check, last < check->sizes[axis],
           "offsets, sizes and strides reach element %" PRIu64 " of axis %u; the input has %u",
           last, axis, check->sizes[axis]);
  }
  shape result = {0};
  shape_append(&result, check->rank, desc->sizes);
  return expect_shape(check, rule_output(check, 0), result, "as in the field sizes");
}

pml_status rule_slice1(rule_check *check) {
  const pml_slice1_desc *desc = check->desc;
  TRY(expect_count_is_rank(check, "dimension_count"));
  TRY(expect_each(check, "input_window_sizes", 1, UINT32_MAX));
  operand output = rule_output(check, 0);
  shape result = {check->rank};
  for (uint32_t axis = 0; axis < check->rank; axis++) {
    uint64_t size = desc->input_window_sizes[axis], end = desc->input_window_offsets[axis] + size;
    uint64_t step = (uint64_t)llabs(desc->input_window_strides[axis]);
    ENSURE(check, step, "input_window_strides[%u] is 0; it must be above or below 0", axis);
    ENSURE(check, end <= check->sizes[axis],
           "input_window_offsets and input_window_sizes reach element %" PRIu64
           " of axis %u; the input has %u",
           end - 1, axis, check->sizes[axis]);
    uint64_t most = 1 + (size - 1) / step;
    result.sizes[axis] = output.blank ? most : MIN(most, output.tensor->sizes[axis]);
  }
  return expect_shape(check, output, result, "or less, to stay within the window");
}

/* The shape that the tensors of an array field make when laid end to end. */
static pml_status join_pieces(const rule_check *check, const pml_field_schema *pieces,
                              shape *out_whole) {
  uint32_t axis;
  TRY(expect_axis(check, &axis));
  shape wanted = principal_shape(check);
  uint64_t length = 0;
  for (uint32_t index = 0; index < field_item_count(check->desc, pieces); index++) {
    operand piece = rule_operand(check, pieces, index);
    wanted.sizes[axis] = piece.tensor->sizes[axis];
    length += wanted.sizes[axis];
    TRY(expect_shape(check, piece, wanted, "as the tensors may differ only on the axis"));
  }
  wanted.sizes[axis] = length;
  *out_whole = wanted;
  return PML_OK;
}

pml_status rule_split(rule_check *check) {
  shape whole;
  TRY(join_pieces(check, rule_output(check, 0).field, &whole));
  return expect_shape(check, rule_input(check, 0), whole, "the outputs' added up along the axis");
}

pml_status rule_join(rule_check *check) {
  shape whole;
  TRY(join_pieces(check, rule_input(check, 0).field, &whole));
  return expect_shape(check, rule_output(check, 0), whole, "the inputs' added up along the axis");
}

pml_status rule_padding(rule_check *check) {
  TRY(expect_count_is_rank(check, "dimension_count"));
  const uint32_t *start = rule_field(check, "start_padding"),
                 *end = rule_field(check, "end_padding");
  shape result = principal_shape(check);
  for (uint32_t axis = 0; axis < check->rank; axis++)
    result.sizes[axis] += (uint64_t)start[axis] + end[axis];
  return expect_shape(check, rule_output(check, 0), result, "the input's plus the padding");
}

pml_status rule_space_to_depth(rule_check *check) {
  TRY(expect_rank(check, 4, 4));
  const uint32_t *sizes = check->sizes;
  uint32_t block = rule_uint(check, "block_size");
  ENSURE(check, block && sizes[2] % block == 0 && sizes[3] % block == 0,
         "block_size is %u; it must divide the input's height, %u, and width, %u", block, sizes[2],
         sizes[3]);
  shape result = {
      4, {sizes[0], (uint64_t)sizes[1] * block * block, sizes[2] / block, sizes[3] / block}};
  return expect_shape(check, rule_output(check, 0), result,
                      "as [n, c * block_size^2, h / block_size, w / block_size]");
}

pml_status rule_depth_to_space(rule_check *check) {
  TRY(expect_rank(check, 4, 4));
  const uint32_t *sizes = check->sizes;
  uint64_t block = rule_uint(check, "block_size"), area = block * block;
  ENSURE(check, area && sizes[1] % area == 0,
         "block_size is %" PRIu64 "; its square must divide the input's %u channels", block,
         sizes[1]);
  shape result = {4, {sizes[0], sizes[1] / area, sizes[2] * block, sizes[3] * block}};
  return expect_shape(check, rule_output(check, 0), result,
                      "as [n, c / block_size^2, h * block_size, w * block_size]");
}

pml_status rule_tile(rule_check *check) {
  const pml_tile_desc *desc = check->desc;
  TRY(expect_count_is_rank(check, "repeats_count"));
  TRY(expect_each(check, "repeats", 1, UINT32_MAX));
  shape result = principal_shape(check);
  for (uint32_t axis = 0; axis < check->rank; axis++) result.sizes[axis] *= desc->repeats[axis];
  return expect_shape(check, rule_output(check, 0), result, "the input's times the repeats");
}

static pml_status expect_layout(const rule_check *check, operand side, const char *block_field,
                                shape plain) {
  uint32_t block = rule_uint(check, block_field);
  if (!block) return expect_shape(check, side, plain, "as [n, channel_count, spatial...]");
  ENSURE(check, block == 8 || block == 16, "%s is %u; it must be 0, 8 or 16", block_field, block);
  plain.sizes[1] = divide_up(plain.sizes[1], block);
  plain.sizes[plain.rank++] = block;
  return expect_shape(check, side, plain, "as [n, ceil(channel_count / block), spatial..., block]");
}

pml_status rule_reorder(rule_check *check) {
  const pml_reorder_desc *desc = check->desc;
  if (!desc->input_block_size && !desc->output_block_size) return rule_element_wise(check);
  uint32_t block_axes = desc->input_block_size != 0;
  TRY(expect_rank(check, 2 + block_axes, PML_MAX_RANK - 1 + block_axes));
  TRY(expect_range(check, "channel_count", 1, UINT32_MAX));
  shape plain = principal_shape(check);
  plain.rank -= block_axes;
  plain.sizes[1] = desc->channel_count;
  TRY(expect_layout(check, rule_input(check, 0), "input_block_size", plain));
  return expect_layout(check, rule_output(check, 0), "output_block_size", plain);
}
