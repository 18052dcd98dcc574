/* The fields of each desc struct, in order. T is the struct's type. */
#ifndef CORE_OPERATORS_FIELD_LISTS_H
#define CORE_OPERATORS_FIELD_LISTS_H

#include <portml/schema.h>

/* clang-format off */
static const char *const reduce_functions[] = {
    "argmax", "argmin", "average", "l1", "l2", "log_sum", "log_sum_exp", "max", "min", "multiply",
    "sum", "sum_square", NULL};
static const char *const matrix_transforms[] = {"none", "transpose", NULL};
static const char *const convolution_modes[] = {"convolution", "cross_correlation", NULL};
static const char *const convolution_directions[] = {"forward", "backward", NULL};
static const char *const padding_modes[] = {
    "constant", "edge", "reflection", "symmetric", "wrap", NULL};
static const char *const interpolation_modes[] = {"nearest_neighbor", "linear", NULL};
static const char *const recurrent_directions[] = {"forward", "backward", "bidirectional", NULL};
static const char *const axis_directions[] = {"increasing", "decreasing", NULL};
static const char *const depth_space_orders[] = {"depth_column_row", "column_row_depth", NULL};
static const char *const rounding_modes[] = {
    "halves_to_nearest_even", "toward_zero", "toward_infinity", NULL};
static const char *const infinity_modes[] = {"either", "positive", "negative", NULL};
static const char *const quantization_types[] = {"none", "scale", "scale_zero_point", NULL};
static const char *const random_generator_types[] = {"philox_4x32_10", NULL};
static const char *const mask_types[] = {
    "none", "key_sequence_length", "key_sequence_end_start", "key_query_sequence_length_start_end",
    "boolean", NULL};

#define FLAGGED(T, name, kind, flags) {#name, PML_FIELD_##kind, flags, offsetof(T, name)}
#define FIELD(T, name, kind) FLAGGED(T, name, kind, 0)
#define MAYBE(T, name, kind) FLAGGED(T, name, kind, PML_FIELD_OPTIONAL)
#define PRINCIPAL(T, name, kind) FLAGGED(T, name, kind, PML_FIELD_PRINCIPAL)
#define RANKED(T, name, kind) FLAGGED(T, name, kind, PML_FIELD_OWN_RANK)
#define MAYBE_RANKED(T, name, kind) FLAGGED(T, name, kind, PML_FIELD_OPTIONAL | PML_FIELD_OWN_RANK)
#define RELATED(T, name, kind, other) \
  {#name, PML_FIELD_##kind, 0, offsetof(T, name), offsetof(T, other)}
#define ENUM(T, name, enumerators) {#name, PML_FIELD_ENUM, 0, offsetof(T, name), 0, enumerators}

/* Runs of fields that several structs have. */
#define SOURCE(T) PRINCIPAL(T, input, INPUT)
#define RESULT(T) FIELD(T, output, OUTPUT)
#define FUSED(T) MAYBE(T, fused_activation, ACTIVATION)
#define DIMENSIONS(T) FIELD(T, dimension_count, COUNT)
#define PER_AXIS(T, name, kind) RELATED(T, name, kind##_ARRAY, dimension_count)
#define PADS(T) PER_AXIS(T, start_padding, UINT), PER_AXIS(T, end_padding, UINT)
#define DILATIONS(T) PER_AXIS(T, dilations, UINT)
#define WINDOW(T) DIMENSIONS(T), PER_AXIS(T, strides, UINT), PER_AXIS(T, window_size, UINT), PADS(T)
#define AXIS(T) FIELD(T, axis, UINT)
#define AXES(T) FIELD(T, axis_count, COUNT), RELATED(T, axes, UINT_ARRAY, axis_count)
#define AXIS_DIRECTION(T) ENUM(T, axis_direction, axis_directions)
#define INTERPOLATION(T) ENUM(T, interpolation_mode, interpolation_modes)
#define TRANSFORM(T) DIMENSIONS(T), PER_AXIS(T, scales, FLOAT), \
  PER_AXIS(T, input_pixel_offsets, FLOAT), PER_AXIS(T, output_pixel_offsets, FLOAT)
#define INDEXED(T) SOURCE(T), FIELD(T, indices, INPUT)
#define MEANINGFUL_AXES(T) FIELD(T, input_dimension_count, UINT), \
  FIELD(T, indices_dimension_count, UINT)
#define VALUE_TYPE(T) FIELD(T, value_data_type, DATA_TYPE)
#define VALUE(T, name) RELATED(T, name, SCALAR, value_data_type)
#define NORMALIZED(T) SOURCE(T), MAYBE(T, scale, INPUT), MAYBE(T, bias, INPUT), RESULT(T)
#define EPSILON(T) FIELD(T, epsilon, FLOAT)
#define RECURRENT_INPUTS(T) SOURCE(T), FIELD(T, weight, INPUT), FIELD(T, recurrence, INPUT), \
  MAYBE(T, bias, INPUT), MAYBE(T, hidden_init, INPUT)
#define RECURRENT_OUTPUTS(T) MAYBE(T, output_sequence, OUTPUT), MAYBE(T, output_single, OUTPUT)
#define GATES(T) FIELD(T, activation_desc_count, COUNT), \
  RELATED(T, activation_descs, ACTIVATION_ARRAY, activation_desc_count), \
  ENUM(T, direction, recurrent_directions)

#define UNARY_FIELDS(T) SOURCE(T), RESULT(T)
#define SCALED_FIELDS(T) UNARY_FIELDS(T), MAYBE(T, scale_bias, SCALE_BIAS)
#define BINARY_FIELDS(T) PRINCIPAL(T, a, INPUT), FIELD(T, b, INPUT), RESULT(T)
#define ADD1_FIELDS(T) BINARY_FIELDS(T), FUSED(T)
#define THRESHOLD_FIELDS(T) SCALED_FIELDS(T), FIELD(T, min, FLOAT)
#define CLIP_FIELDS(T) THRESHOLD_FIELDS(T), FIELD(T, max, FLOAT)
#define CLIP1_FIELDS(T) SCALED_FIELDS(T), FIELD(T, min_max_data_type, DATA_TYPE), \
  RELATED(T, min, SCALAR, min_max_data_type), RELATED(T, max, SCALAR, min_max_data_type)
#define POW_FIELDS(T) SOURCE(T), FIELD(T, exponent, INPUT), RESULT(T), \
  MAYBE(T, scale_bias, SCALE_BIAS)
#define CONSTANT_POW_FIELDS(T) SCALED_FIELDS(T), FIELD(T, exponent, FLOAT)
#define QUANTIZATION_FIELDS(T) SOURCE(T), FIELD(T, scale, INPUT), MAYBE(T, zero_point, INPUT), \
  RESULT(T)
#define IF_FIELDS(T) FIELD(T, condition, INPUT), BINARY_FIELDS(T)
#define ROUND_FIELDS(T) UNARY_FIELDS(T), ENUM(T, rounding_mode, rounding_modes)
#define IS_INFINITY_FIELDS(T) UNARY_FIELDS(T), ENUM(T, infinity_mode, infinity_modes)

#define ALPHA_FIELDS(T) UNARY_FIELDS(T), FIELD(T, alpha, FLOAT)
#define ALPHA_BETA_FIELDS(T) ALPHA_FIELDS(T), FIELD(T, beta, FLOAT)
#define SCALED_ELU_FIELDS(T) ALPHA_FIELDS(T), FIELD(T, gamma, FLOAT)
#define AXES_FIELDS(T) UNARY_FIELDS(T), AXES(T)
#define SLOPE_FIELDS(T) SOURCE(T), FIELD(T, slope, INPUT), RESULT(T)
#define SOFTPLUS_FIELDS(T) UNARY_FIELDS(T), FIELD(T, steepness, FLOAT)
#define SHRINK_FIELDS(T) UNARY_FIELDS(T), FIELD(T, bias, FLOAT), FIELD(T, threshold, FLOAT)
#define SWISH_FIELDS(T) UNARY_FIELDS(T), FIELD(T, sigmoid_input_scale, FLOAT)

#define CONVOLUTION_FIELDS(T) SOURCE(T), FIELD(T, filter, INPUT), MAYBE(T, bias, INPUT), \
  RESULT(T), ENUM(T, mode, convolution_modes), ENUM(T, direction, convolution_directions), \
  DIMENSIONS(T), PER_AXIS(T, strides, UINT), DILATIONS(T), PADS(T), \
  PER_AXIS(T, output_padding, UINT), FIELD(T, group_count, UINT), FUSED(T)
#define GEMM_FIELDS(T) PRINCIPAL(T, a, INPUT), FIELD(T, b, INPUT), MAYBE(T, c, INPUT), RESULT(T), \
  ENUM(T, trans_a, matrix_transforms), ENUM(T, trans_b, matrix_transforms), \
  FIELD(T, alpha, FLOAT), FIELD(T, beta, FLOAT), FUSED(T)

#define REDUCE_FIELDS(T) ENUM(T, function, reduce_functions), AXES_FIELDS(T)
#define ARG_EXTREME_FIELDS(T) AXES_FIELDS(T), AXIS_DIRECTION(T)
#define CUMULATIVE_FIELDS(T) UNARY_FIELDS(T), AXIS(T), AXIS_DIRECTION(T), FIELD(T, exclusive, BOOL)
#define TOP_K_FIELDS(T) SOURCE(T), FIELD(T, output_value, OUTPUT), FIELD(T, output_index, OUTPUT), \
  AXIS(T), FIELD(T, k, UINT)
#define TOP_K1_FIELDS(T) TOP_K_FIELDS(T), AXIS_DIRECTION(T)

#define POOLING_FIELDS(T) UNARY_FIELDS(T), WINDOW(T)
#define AVERAGE_POOLING_FIELDS(T) POOLING_FIELDS(T), FIELD(T, include_padding, BOOL)
#define AVERAGE_POOLING1_FIELDS(T) POOLING_FIELDS(T), DILATIONS(T), FIELD(T, include_padding, BOOL)
#define LP_POOLING_FIELDS(T) POOLING_FIELDS(T), FIELD(T, p, UINT)
#define LP_POOLING1_FIELDS(T) POOLING_FIELDS(T), DILATIONS(T), FIELD(T, p, UINT)
#define MAX_POOLING1_FIELDS(T) UNARY_FIELDS(T), MAYBE(T, output_indices, OUTPUT), WINDOW(T)
#define MAX_POOLING2_FIELDS(T) MAX_POOLING1_FIELDS(T), DILATIONS(T)
#define ROI_POOLING_FIELDS(T) SOURCE(T), FIELD(T, roi, INPUT), RESULT(T), \
  FIELD(T, spatial_scale, FLOAT), FIELD(T, pooled_size, SIZE_2D)

#define SLICE_FIELDS(T) UNARY_FIELDS(T), DIMENSIONS(T), PER_AXIS(T, offsets, UINT), \
  PER_AXIS(T, sizes, UINT), PER_AXIS(T, strides, UINT)
#define SLICE1_FIELDS(T) UNARY_FIELDS(T), DIMENSIONS(T), PER_AXIS(T, input_window_offsets, UINT), \
  PER_AXIS(T, input_window_sizes, UINT), PER_AXIS(T, input_window_strides, INT)
#define SPLIT_FIELDS(T) SOURCE(T), FIELD(T, output_count, COUNT), \
  RELATED(T, outputs, OUTPUT_ARRAY, output_count), AXIS(T)
#define JOIN_FIELDS(T) FIELD(T, input_count, COUNT), \
  {"inputs", PML_FIELD_INPUT_ARRAY, PML_FIELD_PRINCIPAL, offsetof(T, inputs), \
   offsetof(T, input_count)}, RESULT(T), AXIS(T)
#define PADDING_FIELDS(T) UNARY_FIELDS(T), ENUM(T, padding_mode, padding_modes), \
  FIELD(T, padding_value, FLOAT), DIMENSIONS(T), PADS(T)
#define PADDING1_FIELDS(T) UNARY_FIELDS(T), ENUM(T, padding_mode, padding_modes), \
  FIELD(T, padding_value_data_type, DATA_TYPE), \
  RELATED(T, padding_value, SCALAR, padding_value_data_type), DIMENSIONS(T), PADS(T)
#define BLOCK_FIELDS(T) UNARY_FIELDS(T), FIELD(T, block_size, UINT)
#define ORDERED_BLOCK_FIELDS(T) BLOCK_FIELDS(T), ENUM(T, order, depth_space_orders)
#define TILE_FIELDS(T) UNARY_FIELDS(T), FIELD(T, repeats_count, COUNT), \
  RELATED(T, repeats, UINT_ARRAY, repeats_count)
#define REORDER_FIELDS(T) UNARY_FIELDS(T), FIELD(T, input_block_size, UINT), \
  FIELD(T, output_block_size, UINT), FIELD(T, channel_count, UINT)

#define GATHER_ELEMENTS_FIELDS(T) INDEXED(T), RESULT(T), AXIS(T)
#define GATHER_FIELDS(T) GATHER_ELEMENTS_FIELDS(T), FIELD(T, index_dimensions, UINT)
#define GATHER_ND_FIELDS(T) INDEXED(T), RESULT(T), MEANINGFUL_AXES(T)
#define GATHER_ND1_FIELDS(T) GATHER_ND_FIELDS(T), FIELD(T, batch_dimension_count, UINT)
#define SCATTER_ELEMENTS_FIELDS(T) INDEXED(T), FIELD(T, updates, INPUT), RESULT(T), AXIS(T)
#define SCATTER_ND_FIELDS(T) INDEXED(T), FIELD(T, updates, INPUT), RESULT(T), MEANINGFUL_AXES(T)
#define ONE_HOT_FIELDS(T) FIELD(T, indices, INPUT), PRINCIPAL(T, values, INPUT), RESULT(T), AXIS(T)

#define UPSAMPLE_2D_FIELDS(T) UNARY_FIELDS(T), FIELD(T, scale_size, SIZE_2D), INTERPOLATION(T)
#define RESAMPLE_FIELDS(T) UNARY_FIELDS(T), INTERPOLATION(T), FIELD(T, scale_count, COUNT), \
  RELATED(T, scales, FLOAT_ARRAY, scale_count)
#define RESAMPLE1_FIELDS(T) UNARY_FIELDS(T), INTERPOLATION(T), TRANSFORM(T)
#define RESAMPLE2_FIELDS(T) UNARY_FIELDS(T), INTERPOLATION(T), \
  ENUM(T, rounding_direction, axis_directions), TRANSFORM(T)

#define FILL_CONSTANT_FIELDS(T) PRINCIPAL(T, output, OUTPUT), VALUE_TYPE(T), VALUE(T, value)
#define FILL_SEQUENCE_FIELDS(T) PRINCIPAL(T, output, OUTPUT), VALUE_TYPE(T), \
  VALUE(T, value_start), VALUE(T, value_delta)
#define DIAGONAL_FIELDS(T) PRINCIPAL(T, output, OUTPUT), FIELD(T, offset, INT), \
  FIELD(T, value, FLOAT)
#define DIAGONAL1_FIELDS(T) MAYBE(T, input, INPUT), FILL_CONSTANT_FIELDS(T), \
  FIELD(T, diagonal_fill_begin, INT), FIELD(T, diagonal_fill_end, INT)

#define VALUE_SCALE_2D_FIELDS(T) UNARY_FIELDS(T), FIELD(T, scale, FLOAT), \
  FIELD(T, channel_count, COUNT), RELATED(T, bias, FLOAT_ARRAY, channel_count)
#define BATCH_NORMALIZATION_FIELDS(T) SOURCE(T), FIELD(T, mean, INPUT), FIELD(T, variance, INPUT), \
  FIELD(T, scale, INPUT), FIELD(T, bias, INPUT), RESULT(T), FIELD(T, spatial, BOOL), EPSILON(T), \
  FUSED(T)
#define MEAN_VARIANCE_FIELDS(T) NORMALIZED(T), FIELD(T, cross_channel, BOOL), \
  FIELD(T, normalize_variance, BOOL), EPSILON(T), FUSED(T)
#define MEAN_VARIANCE1_FIELDS(T) NORMALIZED(T), AXES(T), FIELD(T, normalize_variance, BOOL), \
  EPSILON(T), FUSED(T)
#define MEAN_VARIANCE2_FIELDS(T) NORMALIZED(T), AXES(T), FIELD(T, use_mean, BOOL), \
  FIELD(T, use_variance, BOOL), EPSILON(T), FUSED(T)
#define LOCAL_RESPONSE_FIELDS(T) UNARY_FIELDS(T), FIELD(T, cross_channel, BOOL), \
  FIELD(T, local_size, UINT), FIELD(T, alpha, FLOAT), FIELD(T, beta, FLOAT), FIELD(T, bias, FLOAT)
#define LP_NORMALIZATION_FIELDS(T) UNARY_FIELDS(T), AXIS(T), EPSILON(T), FIELD(T, p, UINT)

#define RNN_FIELDS(T) RECURRENT_INPUTS(T), MAYBE(T, sequence_lengths, INPUT), \
  RECURRENT_OUTPUTS(T), GATES(T)
#define GRU_FIELDS(T) RNN_FIELDS(T), FIELD(T, linear_before_reset, BOOL)
#define GRU1_FIELDS(T) GRU_FIELDS(T), FIELD(T, clip_threshold, FLOAT), \
  FIELD(T, use_clip_threshold, BOOL)
#define LSTM_FIELDS(T) RECURRENT_INPUTS(T), MAYBE(T, cell_mem_init, INPUT), \
  MAYBE(T, sequence_lengths, INPUT), MAYBE(T, peephole, INPUT), RECURRENT_OUTPUTS(T), \
  MAYBE(T, output_cell_single, OUTPUT), GATES(T), FIELD(T, clip_threshold, FLOAT), \
  FIELD(T, use_clip_threshold, BOOL), FIELD(T, couple_input_forget, BOOL)

#define ATTENTION_FIELDS(T) PRINCIPAL(T, query, INPUT), FIELD(T, key, INPUT), \
  FIELD(T, value, INPUT), MAYBE(T, mask, INPUT), MAYBE(T, key_lengths, INPUT), \
  MAYBE(T, query_offsets, INPUT), RESULT(T), FIELD(T, scale, FLOAT), FIELD(T, soft_cap, FLOAT), \
  FIELD(T, left_window, UINT), FIELD(T, right_window, UINT), FIELD(T, zeroes_nan_rows, BOOL)

#define SCALE(T, of) FLAGGED(T, of##_scale, INPUT, PML_FIELD_SHORT_RANK)
#define ZERO_POINT(T, of) \
  FLAGGED(T, of##_zero_point, INPUT, PML_FIELD_SHORT_RANK | PML_FIELD_OPTIONAL)
#define PARAMETERS(T, of) SCALE(T, of), ZERO_POINT(T, of)
#define SCALED_PAIR(T) PRINCIPAL(T, a, INPUT), PARAMETERS(T, a), FIELD(T, b, INPUT), PARAMETERS(T, b)
#define FORWARD_WINDOW(T) DIMENSIONS(T), PER_AXIS(T, strides, UINT), DILATIONS(T), PADS(T), \
  FIELD(T, group_count, UINT)

#define INTEGER_MATMUL_FIELDS(T) PRINCIPAL(T, a, INPUT), ZERO_POINT(T, a), FIELD(T, b, INPUT), \
  ZERO_POINT(T, b), RESULT(T)
#define QUANTIZED_BINARY_FIELDS(T) SCALED_PAIR(T), PARAMETERS(T, output), RESULT(T)
#define MATMUL_TO_FLOAT_FIELDS(T) SCALED_PAIR(T), MAYBE(T, bias, INPUT), RESULT(T)
#define INTEGER_CONVOLUTION_FIELDS(T) SOURCE(T), ZERO_POINT(T, input), FIELD(T, filter, INPUT), \
  ZERO_POINT(T, filter), RESULT(T), FORWARD_WINDOW(T)
#define QUANTIZED_CONVOLUTION_FIELDS(T) SOURCE(T), PARAMETERS(T, input), FIELD(T, filter, INPUT), \
  PARAMETERS(T, filter), MAYBE(T, bias, INPUT), PARAMETERS(T, output), RESULT(T), FORWARD_WINDOW(T)
#define QUANTIZED_POOLING_FIELDS(T) SOURCE(T), PARAMETERS(T, input), PARAMETERS(T, output), \
  RESULT(T), WINDOW(T), DILATIONS(T), FIELD(T, include_padding, BOOL)
#define DYNAMIC_QUANTIZATION_FIELDS(T) UNARY_FIELDS(T), FIELD(T, output_scale, OUTPUT), \
  FIELD(T, output_zero_point, OUTPUT)
#define BLOCK_QUANTIZATION_FIELDS(T) SOURCE(T), ENUM(T, quantization_type, quantization_types), \
  FIELD(T, quantization_tensor_count, COUNT), \
  RELATED(T, quantization_tensors, INPUT_ARRAY, quantization_tensor_count), RESULT(T)
#define BLOCKWISE_GEMM_FIELDS(T) PRINCIPAL(T, a, INPUT), FIELD(T, b, INPUT), \
  FIELD(T, b_scale, INPUT), MAYBE(T, b_zero_point, INPUT), MAYBE(T, c, INPUT), RESULT(T), \
  FIELD(T, block_size, UINT), FIELD(T, allow_int8_a, BOOL)

#define MAX_UNPOOLING_FIELDS(T) INDEXED(T), RANKED(T, output, OUTPUT)
#define REVERSE_SUBSEQUENCES_FIELDS(T) SOURCE(T), FIELD(T, sequence_lengths, INPUT), RESULT(T), \
  AXIS(T)
#define NONZERO_FIELDS(T) SOURCE(T), RANKED(T, output_count, OUTPUT), \
  RANKED(T, output_coordinates, OUTPUT)
#define RANDOM_FIELDS(T) PRINCIPAL(T, input_state, INPUT), RANKED(T, output, OUTPUT), \
  MAYBE_RANKED(T, output_state, OUTPUT), ENUM(T, generator_type, random_generator_types)
#define REGIONS(T) SOURCE(T), RANKED(T, roi, INPUT), RANKED(T, batch_indices, INPUT), RESULT(T), \
  ENUM(T, reduction_function, reduce_functions), INTERPOLATION(T), \
  FIELD(T, spatial_scale_x, FLOAT), FIELD(T, spatial_scale_y, FLOAT)
#define SAMPLES(T) FIELD(T, out_of_bounds_input_value, FLOAT), \
  FIELD(T, minimum_samples_per_output, UINT), FIELD(T, maximum_samples_per_output, UINT)
#define ROI_ALIGN_FIELDS(T) REGIONS(T), SAMPLES(T)
#define ROI_ALIGN1_FIELDS(T) REGIONS(T), FIELD(T, input_pixel_offset, FLOAT), \
  FIELD(T, output_pixel_offset, FLOAT), SAMPLES(T), FIELD(T, align_regions_to_corners, BOOL)
#define RESAMPLE3_FIELDS(T) RESAMPLE2_FIELDS(T), FIELD(T, antialiased, BOOL)
#define FOLD_FIELDS(T) SOURCE(T), RANKED(T, output, OUTPUT), DIMENSIONS(T), \
  PER_AXIS(T, window_sizes, UINT), PER_AXIS(T, strides, UINT), DILATIONS(T), PADS(T)
#define HEAD_INPUTS(T) MAYBE_RANKED(T, query, INPUT), MAYBE_RANKED(T, key, INPUT), \
  MAYBE_RANKED(T, value, INPUT), MAYBE_RANKED(T, stacked_query_key, INPUT), \
  MAYBE_RANKED(T, stacked_key_value, INPUT), MAYBE_RANKED(T, stacked_query_key_value, INPUT), \
  MAYBE_RANKED(T, bias, INPUT), MAYBE_RANKED(T, mask, INPUT), \
  MAYBE_RANKED(T, relative_position_bias, INPUT), MAYBE_RANKED(T, past_key, INPUT), \
  MAYBE_RANKED(T, past_value, INPUT)
#define HEAD_OUTPUTS(T) PRINCIPAL(T, output, OUTPUT), MAYBE_RANKED(T, output_present_key, OUTPUT), \
  MAYBE_RANKED(T, output_present_value, OUTPUT), FIELD(T, scale, FLOAT), \
  FIELD(T, mask_filter_value, FLOAT)
#define MULTIHEAD_FIELDS(T) HEAD_INPUTS(T), HEAD_OUTPUTS(T), FIELD(T, head_count, UINT), \
  ENUM(T, mask_type, mask_types)
#define MULTIHEAD1_FIELDS(T) HEAD_INPUTS(T), MAYBE_RANKED(T, past_sequence_lengths, INPUT), \
  HEAD_OUTPUTS(T), FIELD(T, query_head_count, UINT), FIELD(T, key_value_head_count, UINT), \
  ENUM(T, mask_type, mask_types)
#define CUSTOM_FIELDS(T) FIELD(T, input_count, COUNT), \
  {"inputs", PML_FIELD_INPUT_ARRAY, PML_FIELD_PRINCIPAL | PML_FIELD_OWN_RANK, offsetof(T, inputs), \
   offsetof(T, input_count)}, FIELD(T, output_count, COUNT), \
  {"outputs", PML_FIELD_OUTPUT_ARRAY, PML_FIELD_OWN_RANK, offsetof(T, outputs), \
   offsetof(T, output_count)}, \
  FIELD(T, domain, STRING), FIELD(T, name, STRING), FIELD(T, version, UINT), \
  MAYBE(T, attribute_count, COUNT), {"attributes", PML_FIELD_ATTRIBUTE_ARRAY, PML_FIELD_OPTIONAL, \
   offsetof(T, attributes), offsetof(T, attribute_count)}
/* clang-format on */

#endif
