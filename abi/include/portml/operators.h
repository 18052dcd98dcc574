/* Operator descs: PML_OPERATOR_X takes a pml_x_desc. Operators with the same fields share a struct.
 *
 * Field order is DirectML's, and it is the binding order: tensors named output* are the output
 * slots, and the other tensors the input slots. A desc never changes once released; a new field
 * means a new operator. docs/semantics.md and docs/operators.md define the results. */
#ifndef PORTML_OPERATORS_H
#define PORTML_OPERATORS_H

#include <portml/operator_types.h>
#include <portml/tensor.h>

typedef struct pml_operator_desc {
  pml_operator_type type;
  const void *desc;
} pml_operator_desc;

/* Applied to the input first: y = f(x * scale + bias). */
typedef struct pml_scale_bias {
  float scale;
  float bias;
} pml_scale_bias;

typedef struct pml_size_2d {
  uint32_t width;
  uint32_t height;
} pml_size_2d;

/* Element-wise operators. Every tensor states the full sizes; a stride of 0 broadcasts. */

typedef struct pml_unary_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
} pml_unary_desc;
typedef pml_unary_desc pml_element_wise_logical_not_desc, pml_element_wise_sign_desc,
    pml_element_wise_is_nan_desc, pml_element_wise_bit_not_desc, pml_element_wise_negate_desc,
    pml_activation_identity_desc, pml_activation_relu_desc, pml_activation_sigmoid_desc,
    pml_activation_softsign_desc, pml_activation_tanh_desc, pml_activation_gelu_desc,
    pml_activation_softmax_desc, pml_activation_log_softmax_desc, pml_activation_hardmax_desc,
    pml_cast_desc;

typedef struct pml_scaled_unary_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  const pml_scale_bias *scale_bias; /* optional */
} pml_scaled_unary_desc;
typedef pml_scaled_unary_desc pml_element_wise_identity_desc, pml_element_wise_abs_desc,
    pml_element_wise_acos_desc, pml_element_wise_asin_desc, pml_element_wise_atan_desc,
    pml_element_wise_ceil_desc, pml_element_wise_cos_desc, pml_element_wise_exp_desc,
    pml_element_wise_floor_desc, pml_element_wise_log_desc, pml_element_wise_recip_desc,
    pml_element_wise_sin_desc, pml_element_wise_sqrt_desc, pml_element_wise_tan_desc,
    pml_element_wise_erf_desc, pml_element_wise_sinh_desc, pml_element_wise_cosh_desc,
    pml_element_wise_tanh_desc, pml_element_wise_asinh_desc, pml_element_wise_acosh_desc,
    pml_element_wise_atanh_desc;

typedef struct pml_binary_desc {
  const pml_tensor_desc *a;
  const pml_tensor_desc *b;
  const pml_tensor_desc *output;
} pml_binary_desc;
typedef pml_binary_desc pml_element_wise_add_desc, pml_element_wise_subtract_desc,
    pml_element_wise_multiply_desc, pml_element_wise_divide_desc, pml_element_wise_max_desc,
    pml_element_wise_min_desc, pml_element_wise_mean_desc, pml_element_wise_logical_and_desc,
    pml_element_wise_logical_or_desc, pml_element_wise_logical_xor_desc,
    pml_element_wise_logical_equals_desc, pml_element_wise_logical_greater_than_desc,
    pml_element_wise_logical_less_than_desc, pml_element_wise_logical_greater_than_or_equal_desc,
    pml_element_wise_logical_less_than_or_equal_desc, pml_element_wise_modulus_truncate_desc,
    pml_element_wise_modulus_floor_desc, pml_element_wise_bit_and_desc,
    pml_element_wise_bit_or_desc, pml_element_wise_bit_xor_desc,
    pml_element_wise_bit_shift_left_desc, pml_element_wise_bit_shift_right_desc,
    pml_element_wise_difference_square_desc;

typedef struct pml_element_wise_add1_desc {
  const pml_tensor_desc *a;
  const pml_tensor_desc *b;
  const pml_tensor_desc *output;
  const pml_operator_desc *fused_activation; /* optional */
} pml_element_wise_add1_desc;

typedef struct pml_element_wise_clip_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  const pml_scale_bias *scale_bias; /* optional */
  float min;
  float max;
} pml_element_wise_clip_desc;

typedef struct pml_element_wise_clip1_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  const pml_scale_bias *scale_bias; /* optional */
  pml_data_type min_max_data_type;
  pml_scalar min;
  pml_scalar max;
} pml_element_wise_clip1_desc;

typedef struct pml_element_wise_threshold_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  const pml_scale_bias *scale_bias; /* optional */
  float min;
} pml_element_wise_threshold_desc;

typedef struct pml_element_wise_pow_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *exponent;
  const pml_tensor_desc *output;
  const pml_scale_bias *scale_bias; /* optional */
} pml_element_wise_pow_desc;

typedef struct pml_element_wise_constant_pow_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  const pml_scale_bias *scale_bias; /* optional */
  float exponent;
} pml_element_wise_constant_pow_desc;

typedef struct pml_quantization_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *scale;
  const pml_tensor_desc *zero_point; /* optional */
  const pml_tensor_desc *output;
} pml_quantization_desc;
typedef pml_quantization_desc pml_element_wise_quantize_linear_desc,
    pml_element_wise_dequantize_linear_desc;

typedef struct pml_element_wise_if_desc {
  const pml_tensor_desc *condition;
  const pml_tensor_desc *a;
  const pml_tensor_desc *b;
  const pml_tensor_desc *output;
} pml_element_wise_if_desc;

typedef struct pml_element_wise_round_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  pml_rounding_mode rounding_mode;
} pml_element_wise_round_desc;

typedef struct pml_element_wise_is_infinity_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  pml_infinity_mode infinity_mode;
} pml_element_wise_is_infinity_desc;

/* Activations. As a fused activation or a recurrent gate, input and output are null. */

typedef struct pml_alpha_activation_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  float alpha;
} pml_alpha_activation_desc;
typedef pml_alpha_activation_desc pml_activation_elu_desc, pml_activation_celu_desc,
    pml_activation_leaky_relu_desc, pml_activation_thresholded_relu_desc;

typedef struct pml_alpha_beta_activation_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  float alpha;
  float beta;
} pml_alpha_beta_activation_desc;
typedef pml_alpha_beta_activation_desc pml_activation_linear_desc, pml_activation_hard_sigmoid_desc,
    pml_activation_hard_swish_desc, pml_activation_parametric_softplus_desc,
    pml_activation_scaled_tanh_desc;

typedef struct pml_axes_activation_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  uint32_t axis_count;
  const uint32_t *axes;
} pml_axes_activation_desc;
typedef pml_axes_activation_desc pml_activation_softmax1_desc, pml_activation_log_softmax1_desc,
    pml_activation_hardmax1_desc;

typedef struct pml_activation_parameterized_relu_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *slope;
  const pml_tensor_desc *output;
} pml_activation_parameterized_relu_desc;

typedef struct pml_activation_scaled_elu_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  float alpha;
  float gamma;
} pml_activation_scaled_elu_desc;

typedef struct pml_activation_softplus_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  float steepness;
} pml_activation_softplus_desc;

typedef struct pml_activation_shrink_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  float bias;
  float threshold;
} pml_activation_shrink_desc;

typedef struct pml_activation_swish_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  float sigmoid_input_scale;
} pml_activation_swish_desc;

/* Convolution and matrix multiplication. dimension_count counts spatial axes. */

typedef struct pml_convolution_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *filter;
  const pml_tensor_desc *bias; /* optional */
  const pml_tensor_desc *output;
  pml_convolution_mode mode;
  pml_convolution_direction direction;
  uint32_t dimension_count;
  const uint32_t *strides;
  const uint32_t *dilations;
  const uint32_t *start_padding;
  const uint32_t *end_padding;
  const uint32_t *output_padding;
  uint32_t group_count;
  const pml_operator_desc *fused_activation; /* optional */
} pml_convolution_desc;

typedef struct pml_gemm_desc {
  const pml_tensor_desc *a;
  const pml_tensor_desc *b;
  const pml_tensor_desc *c; /* optional */
  const pml_tensor_desc *output;
  pml_matrix_transform trans_a;
  pml_matrix_transform trans_b;
  float alpha;
  float beta;
  const pml_operator_desc *fused_activation; /* optional */
} pml_gemm_desc;

/* Reductions, scans and selection. */

typedef struct pml_reduce_desc {
  pml_reduce_function function;
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  uint32_t axis_count;
  const uint32_t *axes;
} pml_reduce_desc;

typedef struct pml_arg_extreme_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  uint32_t axis_count;
  const uint32_t *axes;
  pml_axis_direction axis_direction;
} pml_arg_extreme_desc;
typedef pml_arg_extreme_desc pml_argmin_desc, pml_argmax_desc;

typedef struct pml_cumulative_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  uint32_t axis;
  pml_axis_direction axis_direction;
  pml_bool exclusive;
} pml_cumulative_desc;
typedef pml_cumulative_desc pml_cumulative_summation_desc, pml_cumulative_product_desc;

typedef struct pml_top_k_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output_value;
  const pml_tensor_desc *output_index;
  uint32_t axis;
  uint32_t k;
} pml_top_k_desc;

typedef struct pml_top_k1_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output_value;
  const pml_tensor_desc *output_index;
  uint32_t axis;
  uint32_t k;
  pml_axis_direction axis_direction;
} pml_top_k1_desc;

/* Pooling. dimension_count counts spatial axes. */

typedef struct pml_average_pooling_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  uint32_t dimension_count;
  const uint32_t *strides;
  const uint32_t *window_size;
  const uint32_t *start_padding;
  const uint32_t *end_padding;
  pml_bool include_padding;
} pml_average_pooling_desc;

typedef struct pml_average_pooling1_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  uint32_t dimension_count;
  const uint32_t *strides;
  const uint32_t *window_size;
  const uint32_t *start_padding;
  const uint32_t *end_padding;
  const uint32_t *dilations;
  pml_bool include_padding;
} pml_average_pooling1_desc;

typedef struct pml_lp_pooling_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  uint32_t dimension_count;
  const uint32_t *strides;
  const uint32_t *window_size;
  const uint32_t *start_padding;
  const uint32_t *end_padding;
  uint32_t p;
} pml_lp_pooling_desc;

typedef struct pml_lp_pooling1_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  uint32_t dimension_count;
  const uint32_t *strides;
  const uint32_t *window_size;
  const uint32_t *start_padding;
  const uint32_t *end_padding;
  const uint32_t *dilations;
  uint32_t p;
} pml_lp_pooling1_desc;

typedef struct pml_max_pooling_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  uint32_t dimension_count;
  const uint32_t *strides;
  const uint32_t *window_size;
  const uint32_t *start_padding;
  const uint32_t *end_padding;
} pml_max_pooling_desc;

typedef struct pml_max_pooling1_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  const pml_tensor_desc *output_indices; /* optional */
  uint32_t dimension_count;
  const uint32_t *strides;
  const uint32_t *window_size;
  const uint32_t *start_padding;
  const uint32_t *end_padding;
} pml_max_pooling1_desc;

typedef struct pml_max_pooling2_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  const pml_tensor_desc *output_indices; /* optional */
  uint32_t dimension_count;
  const uint32_t *strides;
  const uint32_t *window_size;
  const uint32_t *start_padding;
  const uint32_t *end_padding;
  const uint32_t *dilations;
} pml_max_pooling2_desc;

typedef struct pml_roi_pooling_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *roi;
  const pml_tensor_desc *output;
  float spatial_scale;
  pml_size_2d pooled_size;
} pml_roi_pooling_desc;

/* Data movement. dimension_count is the rank. */

typedef struct pml_slice_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  uint32_t dimension_count;
  const uint32_t *offsets;
  const uint32_t *sizes;
  const uint32_t *strides;
} pml_slice_desc;

typedef struct pml_slice1_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  uint32_t dimension_count;
  const uint32_t *input_window_offsets;
  const uint32_t *input_window_sizes;
  const int32_t *input_window_strides;
} pml_slice1_desc;

typedef struct pml_split_desc {
  const pml_tensor_desc *input;
  uint32_t output_count;
  const pml_tensor_desc *outputs;
  uint32_t axis;
} pml_split_desc;

typedef struct pml_join_desc {
  uint32_t input_count;
  const pml_tensor_desc *inputs;
  const pml_tensor_desc *output;
  uint32_t axis;
} pml_join_desc;

typedef struct pml_padding_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  pml_padding_mode padding_mode;
  float padding_value;
  uint32_t dimension_count;
  const uint32_t *start_padding;
  const uint32_t *end_padding;
} pml_padding_desc;

typedef struct pml_padding1_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  pml_padding_mode padding_mode;
  pml_data_type padding_value_data_type;
  pml_scalar padding_value;
  uint32_t dimension_count;
  const uint32_t *start_padding;
  const uint32_t *end_padding;
} pml_padding1_desc;

typedef struct pml_block_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  uint32_t block_size;
} pml_block_desc;
typedef pml_block_desc pml_space_to_depth_desc, pml_depth_to_space_desc;

typedef struct pml_ordered_block_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  uint32_t block_size;
  pml_depth_space_order order;
} pml_ordered_block_desc;
typedef pml_ordered_block_desc pml_space_to_depth1_desc, pml_depth_to_space1_desc;

typedef struct pml_tile_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  uint32_t repeats_count;
  const uint32_t *repeats;
} pml_tile_desc;

typedef struct pml_reorder_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  uint32_t input_block_size; /* channels per block, or 0 for a plain tensor */
  uint32_t output_block_size;
  uint32_t channel_count; /* without the padding of the last block */
} pml_reorder_desc;

/* Indexed reads and writes. */

typedef struct pml_gather_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *indices;
  const pml_tensor_desc *output;
  uint32_t axis;
  uint32_t index_dimensions;
} pml_gather_desc;

typedef struct pml_gather_elements_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *indices;
  const pml_tensor_desc *output;
  uint32_t axis;
} pml_gather_elements_desc;

typedef struct pml_gather_nd_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *indices;
  const pml_tensor_desc *output;
  uint32_t input_dimension_count;
  uint32_t indices_dimension_count;
} pml_gather_nd_desc;

typedef struct pml_gather_nd1_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *indices;
  const pml_tensor_desc *output;
  uint32_t input_dimension_count;
  uint32_t indices_dimension_count;
  uint32_t batch_dimension_count;
} pml_gather_nd1_desc;

typedef struct pml_scatter_elements_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *indices;
  const pml_tensor_desc *updates;
  const pml_tensor_desc *output;
  uint32_t axis;
} pml_scatter_elements_desc;

typedef struct pml_scatter_nd_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *indices;
  const pml_tensor_desc *updates;
  const pml_tensor_desc *output;
  uint32_t input_dimension_count;
  uint32_t indices_dimension_count;
} pml_scatter_nd_desc;

typedef struct pml_one_hot_desc {
  const pml_tensor_desc *indices;
  const pml_tensor_desc *values;
  const pml_tensor_desc *output;
  uint32_t axis;
} pml_one_hot_desc;

/* Resampling. */

typedef struct pml_upsample_2d_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  pml_size_2d scale_size;
  pml_interpolation_mode interpolation_mode;
} pml_upsample_2d_desc;

typedef struct pml_resample_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  pml_interpolation_mode interpolation_mode;
  uint32_t scale_count;
  const float *scales;
} pml_resample_desc;

typedef struct pml_resample1_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  pml_interpolation_mode interpolation_mode;
  uint32_t dimension_count;
  const float *scales;
  const float *input_pixel_offsets;
  const float *output_pixel_offsets;
} pml_resample1_desc;

typedef struct pml_resample2_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  pml_interpolation_mode interpolation_mode;
  pml_axis_direction rounding_direction;
  uint32_t dimension_count;
  const float *scales;
  const float *input_pixel_offsets;
  const float *output_pixel_offsets;
} pml_resample2_desc;

/* Fills. */

typedef struct pml_fill_value_constant_desc {
  const pml_tensor_desc *output;
  pml_data_type value_data_type;
  pml_scalar value;
} pml_fill_value_constant_desc;

typedef struct pml_fill_value_sequence_desc {
  const pml_tensor_desc *output;
  pml_data_type value_data_type;
  pml_scalar value_start;
  pml_scalar value_delta;
} pml_fill_value_sequence_desc;

typedef struct pml_diagonal_matrix_desc {
  const pml_tensor_desc *output;
  int32_t offset;
  float value;
} pml_diagonal_matrix_desc;

typedef struct pml_diagonal_matrix1_desc {
  const pml_tensor_desc *input; /* optional */
  const pml_tensor_desc *output;
  pml_data_type value_data_type;
  pml_scalar value;
  int32_t diagonal_fill_begin;
  int32_t diagonal_fill_end;
} pml_diagonal_matrix1_desc;

/* Normalization. */

typedef struct pml_value_scale_2d_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  float scale;
  uint32_t channel_count;
  const float *bias;
} pml_value_scale_2d_desc;

typedef struct pml_batch_normalization_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *mean;
  const pml_tensor_desc *variance;
  const pml_tensor_desc *scale;
  const pml_tensor_desc *bias;
  const pml_tensor_desc *output;
  pml_bool spatial;
  float epsilon;
  const pml_operator_desc *fused_activation; /* optional */
} pml_batch_normalization_desc;

typedef struct pml_mean_variance_normalization_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *scale; /* optional */
  const pml_tensor_desc *bias;  /* optional */
  const pml_tensor_desc *output;
  pml_bool cross_channel;
  pml_bool normalize_variance;
  float epsilon;
  const pml_operator_desc *fused_activation; /* optional */
} pml_mean_variance_normalization_desc;

typedef struct pml_mean_variance_normalization1_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *scale; /* optional */
  const pml_tensor_desc *bias;  /* optional */
  const pml_tensor_desc *output;
  uint32_t axis_count;
  const uint32_t *axes;
  pml_bool normalize_variance;
  float epsilon;
  const pml_operator_desc *fused_activation; /* optional */
} pml_mean_variance_normalization1_desc;

typedef struct pml_mean_variance_normalization2_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *scale; /* optional */
  const pml_tensor_desc *bias;  /* optional */
  const pml_tensor_desc *output;
  uint32_t axis_count;
  const uint32_t *axes;
  pml_bool use_mean;
  pml_bool use_variance;
  float epsilon;
  const pml_operator_desc *fused_activation; /* optional */
} pml_mean_variance_normalization2_desc;

typedef struct pml_local_response_normalization_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  pml_bool cross_channel;
  uint32_t local_size;
  float alpha;
  float beta;
  float bias;
} pml_local_response_normalization_desc;

typedef struct pml_lp_normalization_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  uint32_t axis;
  float epsilon;
  uint32_t p;
} pml_lp_normalization_desc;

/* Recurrent networks. */

typedef struct pml_rnn_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *weight;
  const pml_tensor_desc *recurrence;
  const pml_tensor_desc *bias;             /* optional */
  const pml_tensor_desc *hidden_init;      /* optional */
  const pml_tensor_desc *sequence_lengths; /* optional */
  const pml_tensor_desc *output_sequence;  /* optional */
  const pml_tensor_desc *output_single;    /* optional */
  uint32_t activation_desc_count;
  const pml_operator_desc *activation_descs;
  pml_recurrent_direction direction;
} pml_rnn_desc;

typedef struct pml_gru_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *weight;
  const pml_tensor_desc *recurrence;
  const pml_tensor_desc *bias;             /* optional */
  const pml_tensor_desc *hidden_init;      /* optional */
  const pml_tensor_desc *sequence_lengths; /* optional */
  const pml_tensor_desc *output_sequence;  /* optional */
  const pml_tensor_desc *output_single;    /* optional */
  uint32_t activation_desc_count;
  const pml_operator_desc *activation_descs;
  pml_recurrent_direction direction;
  pml_bool linear_before_reset;
} pml_gru_desc;

typedef struct pml_lstm_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *weight;
  const pml_tensor_desc *recurrence;
  const pml_tensor_desc *bias;               /* optional */
  const pml_tensor_desc *hidden_init;        /* optional */
  const pml_tensor_desc *cell_mem_init;      /* optional */
  const pml_tensor_desc *sequence_lengths;   /* optional */
  const pml_tensor_desc *peephole;           /* optional */
  const pml_tensor_desc *output_sequence;    /* optional */
  const pml_tensor_desc *output_single;      /* optional */
  const pml_tensor_desc *output_cell_single; /* optional */
  uint32_t activation_desc_count;
  const pml_operator_desc *activation_descs;
  pml_recurrent_direction direction;
  float clip_threshold;
  pml_bool use_clip_threshold;
  pml_bool couple_input_forget;
} pml_lstm_desc;

/* Attention. */

/* softmax(scale * query x key' + mask) x value, over the keys that each query sees. Query i stands
 * at key position p = offset + i, and sees the keys from p - left_window to p + right_window that
 * lie below the key length. */
typedef struct pml_attention_desc {
  const pml_tensor_desc *query; /* {b, h, m, d} */
  const pml_tensor_desc *key;   /* {b, g, n, d}; g divides h, and head i uses i / (h / g) */
  const pml_tensor_desc *value; /* {b, g, n, e} */
  const pml_tensor_desc *mask;  /* optional {b, h, m, n} */
  /* Optional int32 {b, 1, 1, 1}, clamped to [0, n]. Later keys, values and mask columns have no
   * effect, whatever they hold. */
  const pml_tensor_desc *key_lengths;
  const pml_tensor_desc *query_offsets; /* optional int32 {b, 1, 1, 1}, of either sign; 0 if null */
  const pml_tensor_desc *output;        /* {b, h, m, e} */
  float scale;
  float soft_cap;           /* 0 for none; cap * tanh(score / cap) comes just before the mask */
  uint32_t left_window;     /* PML_NONE is unlimited */
  uint32_t right_window;    /* likewise; 0 is causal */
  pml_bool zeroes_nan_rows; /* a softmax that is NaN, as when no key is seen, counts as 0 */
} pml_attention_desc;

#endif
