/* Rules of the operators that read indices from a tensor. Kernels clamp each index to its axis;
 * these rules keep every other coordinate inside the tensors. */
#include "core/operators/rules.h"

pml_status rule_gather(rule_check *check) {
  const pml_gather_desc *desc = check->desc;
  operand indices = rule_input(check, 1);
  uint32_t axis, count = desc->index_dimensions;
  TRY(expect_axis(check, &axis));
  TRY(expect_index_type(check, indices));
  TRY(expect_range(check, "index_dimensions", 0, check->rank));
  TRY(expect_leading_ones(check, indices, count, "by index_dimensions"));
  shape result = {0};
  shape_append(&result, axis, check->sizes);
  shape_append(&result, count, indices.tensor->sizes + check->rank - count);
  shape_append(&result, check->rank - axis - 1, check->sizes + axis + 1);
  return expect_squeezed_shape(check, rule_output(check, 0), result,
                               "the input's with those of the indices in place of the axis");
}

/* Checks the indices, and that `partner` has an element for each. */
static pml_status check_element_indices(rule_check *check, operand partner) {
  operand indices = rule_input(check, 1);
  uint32_t indexed;
  TRY(expect_axis(check, &indexed));
  TRY(expect_index_type(check, indices));
  for (uint32_t axis = 0; axis < check->rank; axis++)
    ENSURE(check, axis == indexed || indices.tensor->sizes[axis] <= check->sizes[axis],
           "indices has sizes %s; off the axis they must not exceed the input's, %s",
           TENSOR_SIZES_TEXT(indices.tensor), sizes_text(check->rank, check->sizes).string);
  return expect_shape(check, partner, shape_of(indices.tensor), "like those of indices");
}

pml_status rule_gather_elements(rule_check *check) {
  return check_element_indices(check, rule_output(check, 0));
}

static pml_status expect_output_like_input(const rule_check *check) {
  return expect_shape(check, rule_output(check, 0), principal_shape(check), "like the input's");
}

pml_status rule_scatter_elements(rule_check *check) {
  TRY(check_element_indices(check, rule_input(check, 2)));
  return expect_output_like_input(check);
}

/* Checks the tuples of coordinates, and that `partner` has a block for each. */
static pml_status check_tuple_indices(rule_check *check, operand partner) {
  operand indices = rule_input(check, 1);
  uint32_t input_rank = rule_uint(check, "input_dimension_count");
  uint32_t indices_rank = rule_uint(check, "indices_dimension_count");
  uint32_t batch_rank = rule_uint(check, "batch_dimension_count");
  TRY(expect_index_type(check, indices));
  TRY(expect_range(check, "input_dimension_count", 1, check->rank));
  TRY(expect_range(check, "indices_dimension_count", 1, check->rank));
  TRY(expect_range(check, "batch_dimension_count", 0, MIN(input_rank, indices_rank) - 1));
  TRY(expect_leading_ones(check, rule_input(check, 0), input_rank, "by input_dimension_count"));
  TRY(expect_leading_ones(check, indices, indices_rank, "by indices_dimension_count"));

  const uint32_t *input_sizes = check->sizes + check->rank - input_rank;
  const uint32_t *index_sizes = indices.tensor->sizes + check->rank - indices_rank;
  ENSURE(check, memcmp(input_sizes, index_sizes, batch_rank * sizeof(uint32_t)) == 0,
         "indices has batch sizes %s; they must be the input's, %s",
         sizes_text(batch_rank, index_sizes).string, sizes_text(batch_rank, input_sizes).string);
  uint32_t coordinates = index_sizes[indices_rank - 1];
  ENSURE(check, coordinates <= input_rank - batch_rank,
         "indices has %u coordinates on its last axis; the input has %u axes to index", coordinates,
         input_rank - batch_rank);
  uint32_t indexed_end = batch_rank + coordinates;
  shape blocks = {0};
  shape_append(&blocks, indices_rank - 1, index_sizes);
  shape_append(&blocks, input_rank - indexed_end, input_sizes + indexed_end);
  return expect_squeezed_shape(check, partner, blocks,
                               "a block of the input for each tuple of coordinates");
}

pml_status rule_gather_nd(rule_check *check) {
  return check_tuple_indices(check, rule_output(check, 0));
}

pml_status rule_scatter_nd(rule_check *check) {
  TRY(check_tuple_indices(check, rule_input(check, 2)));
  return expect_output_like_input(check);
}

pml_status rule_one_hot(rule_check *check) {
  operand indices = rule_input(check, 0), output = rule_output(check, 0);
  uint32_t axis;
  TRY(expect_axis(check, &axis));
  TRY(expect_index_type(check, indices));
  TRY(expect_given(check, output));
  ENSURE(check, shape_element_count(check->rank, check->sizes) >= 2,
         "values has one element; it must hold the off value and the on value");
  shape wanted = shape_of(output.tensor);
  wanted.sizes[axis] = 1;
  return expect_shape(check, indices, wanted, "the output's with 1 on the axis");
}

pml_status rule_max_unpooling(rule_check *check) {
  operand indices = rule_input(check, 1), output = rule_output(check, 0);
  TRY(expect_index_type(check, indices));
  TRY(expect_given(check, output));
  ENSURE(check, tensor_element_count(output.tensor) < INT32_MAX,
         "output has sizes %s; it must have fewer than %d elements",
         TENSOR_SIZES_TEXT(output.tensor), INT32_MAX);
  return expect_shape(check, indices, principal_shape(check), "like the input's");
}

pml_status rule_reverse_subsequences(rule_check *check) {
  operand lengths = rule_input(check, 1);
  uint32_t axis;
  TRY(expect_axis(check, &axis));
  TRY(expect_index_type(check, lengths));
  shape rows = principal_shape(check);
  rows.sizes[axis] = 1;
  TRY(expect_shape(check, lengths, rows,
                   "the input's with 1 on the axis (a stride of 0 broadcasts)"));
  return expect_output_like_input(check);
}

pml_status rule_nonzero(rule_check *check) {
  operand count = rule_output(check, 0), coordinates = rule_output(check, 1);
  uint64_t width = check->rank;
  if (!coordinates.blank) width = MIN(trailing_shape(coordinates.tensor, 1).sizes[0], width);
  TRY(expect_type(check, count, PML_UINT32, "as it is a count"));
  TRY(expect_type(check, coordinates, PML_UINT32, "as it holds coordinates"));
  TRY(expect_trailing_shape(check, count, (shape){1, {1}}, "as it is one value"));
  TRY(expect_trailing_shape(check, coordinates,
                            (shape){2, {shape_element_count(check->rank, check->sizes), width}},
                            "a row for each element of the input"));
  return expect_leading_ones(check, rule_input(check, 0), (uint32_t)width,
                             "since output_coordinates has no column for the others");
}
