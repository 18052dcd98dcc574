/* Descs of the quantized operators. The conventions are those of operators.h, except that a field
 * named output_scale or output_zero_point is an input unless it says otherwise.
 *
 * A quantized value q stands for (q - zero_point) * scale. A zero point has its tensor's type, and
 * is 0 if it is null. Scales and zero points have size 1 on each axis along which they do not vary,
 * and may leave out leading axes. An operator's scales share one type: float32, float16 or
 * bfloat16. Sums of integer products are exact, and wrap at 32 bits. */
#ifndef PORTML_QUANTIZED_H
#define PORTML_QUANTIZED_H

#include <portml/operators.h>

/* Matrix products of int8 or uint8, in any mix: a {batch..., m, k} x b {batch..., k, n}. The
 * parameters of a and of the output may vary by batch and row, and those of b by batch and column.
 */

typedef struct pml_matrix_multiply_integer_desc {
  const pml_tensor_desc *a;
  const pml_tensor_desc *a_zero_point; /* optional */
  const pml_tensor_desc *b;
  const pml_tensor_desc *b_zero_point; /* optional */
  const pml_tensor_desc *output;       /* int32 */
} pml_matrix_multiply_integer_desc;

typedef struct pml_quantized_linear_matrix_multiply_desc {
  const pml_tensor_desc *a;
  const pml_tensor_desc *a_scale;
  const pml_tensor_desc *a_zero_point; /* optional */
  const pml_tensor_desc *b;
  const pml_tensor_desc *b_scale;
  const pml_tensor_desc *b_zero_point; /* optional */
  const pml_tensor_desc *output_scale;
  const pml_tensor_desc *output_zero_point; /* optional */
  const pml_tensor_desc *output;
} pml_quantized_linear_matrix_multiply_desc;

typedef struct pml_matrix_multiply_integer_to_float_desc {
  const pml_tensor_desc *a;
  const pml_tensor_desc *a_scale;
  const pml_tensor_desc *a_zero_point; /* optional */
  const pml_tensor_desc *b;
  const pml_tensor_desc *b_scale;
  const pml_tensor_desc *b_zero_point; /* optional */
  const pml_tensor_desc *bias;         /* optional, with the output's type and sizes */
  const pml_tensor_desc *output;       /* of the scales' type */
} pml_matrix_multiply_integer_to_float_desc;

/* Forward cross-correlations of int8 or uint8, in any mix. Padding holds the input's zero point.
 * The filter's parameters may vary by output channel, as {1, channels, 1...}. */

typedef struct pml_convolution_integer_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *input_zero_point; /* optional */
  const pml_tensor_desc *filter;
  const pml_tensor_desc *filter_zero_point; /* optional */
  const pml_tensor_desc *output;            /* int32 */
  uint32_t dimension_count;
  const uint32_t *strides;
  const uint32_t *dilations;
  const uint32_t *start_padding;
  const uint32_t *end_padding;
  uint32_t group_count;
} pml_convolution_integer_desc;

typedef struct pml_quantized_linear_convolution_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *input_scale;
  const pml_tensor_desc *input_zero_point; /* optional */
  const pml_tensor_desc *filter;
  const pml_tensor_desc *filter_scale;
  const pml_tensor_desc *filter_zero_point; /* optional */
  const pml_tensor_desc *bias;              /* optional int32 {1, channels, 1...}, added to sums */
  const pml_tensor_desc *output_scale;
  const pml_tensor_desc *output_zero_point; /* optional */
  const pml_tensor_desc *output;
  uint32_t dimension_count;
  const uint32_t *strides;
  const uint32_t *dilations;
  const uint32_t *start_padding;
  const uint32_t *end_padding;
  uint32_t group_count;
} pml_quantized_linear_convolution_desc;

/* The next two dequantize int8 or uint8, compute in float32, and quantize. */

/* a, b and the output have equal sizes. Parameters may vary along any axis. */
typedef pml_quantized_linear_matrix_multiply_desc pml_element_wise_quantized_linear_add_desc;

/* Parameters may vary by channel. Padding counts as a real 0. */
typedef struct pml_quantized_linear_average_pooling_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *input_scale;
  const pml_tensor_desc *input_zero_point; /* optional */
  const pml_tensor_desc *output_scale;
  const pml_tensor_desc *output_zero_point; /* optional */
  const pml_tensor_desc *output;
  uint32_t dimension_count;
  const uint32_t *strides;
  const uint32_t *window_size;
  const uint32_t *start_padding;
  const uint32_t *end_padding;
  const uint32_t *dilations;
  pml_bool include_padding;
} pml_quantized_linear_average_pooling_desc;

/* Spreads the range from min(input, 0) to max(input, 0) over all values of the output's type, int8
 * or uint8. An input of zeros has the scale 1. */
typedef struct pml_dynamic_quantize_linear_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  const pml_tensor_desc *output_scale;      /* an output: one float32 */
  const pml_tensor_desc *output_zero_point; /* an output: one value */
} pml_dynamic_quantize_linear_desc;

/* QuantizeLinear and DequantizeLinear by blocks, for 4-bit types too. The scale and the zero point
 * have equal sizes, and the input's rank. Each size divides the input's, which gives the block's.
 * A 4-bit output must be dense. */
typedef struct pml_quantize_desc {
  const pml_tensor_desc *input;
  pml_quantization_type quantization_type;
  uint32_t quantization_tensor_count;
  const pml_tensor_desc *quantization_tensors; /* the scale, then any zero point */
  const pml_tensor_desc *output;
} pml_quantize_desc;

typedef pml_quantize_desc pml_dequantize_desc;

/* a x dequantized(b)' + c, where b stays as narrow as it is given. The last block of a row of b may
 * be short. A dequantized weight may be rounded to a's type. */
typedef struct pml_blockwise_gemm_desc {
  const pml_tensor_desc *a;       /* {batch..., m, k} */
  const pml_tensor_desc *b;       /* {1..., n, k} of int4, uint4, int8 or uint8 */
  const pml_tensor_desc *b_scale; /* {1..., n, k / block_size rounded up} */
  /* Optional, with the sizes of b_scale, and the type of b or of a. */
  const pml_tensor_desc *b_zero_point;
  const pml_tensor_desc *c;      /* optional {batch..., m, n} */
  const pml_tensor_desc *output; /* {batch..., m, n} */
  uint32_t block_size;
  /* Lets a provider round each block of a row of a, or each part of one, to multiples of its
   * greatest magnitude / 127. */
  pml_bool allow_int8_a;
} pml_blockwise_gemm_desc;

#endif
