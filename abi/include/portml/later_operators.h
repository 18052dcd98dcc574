/* Descs of the operators that providers see from ABI 1.2 on, other than the quantized ones. They
 * complete DirectML's feature level 6.4. The conventions are those of operators.h. Where a comment
 * gives a tensor's sizes, it may add or leave out leading axes of size 1, whatever the rank of the
 * others. */
#ifndef PORTML_LATER_OPERATORS_H
#define PORTML_LATER_OPERATORS_H

#include <portml/operators.h>

/* The angle of the point with y = a and x = b, from -pi to pi. */
typedef pml_binary_desc pml_element_wise_atan_yx_desc;

/* The output is uint8 or uint32. */
typedef pml_unary_desc pml_element_wise_bit_count_desc;

/* Zeros, but for each input element at its index. An index counts row-major over the whole output,
 * as max pooling's does over its input. One that is out of range writes nothing. */
typedef struct pml_max_unpooling_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *indices; /* with the input's sizes */
  const pml_tensor_desc *output;
} pml_max_unpooling_desc;

/* Reverses the first elements of each row along the axis, and copies the rest. */
typedef struct pml_reverse_subsequences_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *sequence_lengths; /* the input's sizes, with 1 on the axis; clamped */
  const pml_tensor_desc *output;
  uint32_t axis;
} pml_reverse_subsequences_desc;

/* The coordinates of the elements that are not zero, in row-major order. */
typedef struct pml_nonzero_coordinates_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output_count; /* uint32 {1} */
  /* uint32 {elements of the input, n}, for its last n axes; those before them must have size 1.
   * Rows from the count on hold anything. */
  const pml_tensor_desc *output_coordinates;
} pml_nonzero_coordinates_desc;

/* Random bits that follow from the state alone. Element i is word i % 4 of the block for the
 * counter plus i / 4, and the output state's counter lies past the last block. */
typedef struct pml_random_generator_desc {
  const pml_tensor_desc
      *input_state;              /* uint32 {6}: a counter of 4 words, lowest first, and a key */
  const pml_tensor_desc *output; /* uint32 */
  const pml_tensor_desc *output_state; /* optional */
  pml_random_generator_type generator_type;
} pml_random_generator_desc;

/* Resizes a region of an image to each output, as the mean or the maximum of a grid of samples for
 * each bin. Along an axis, a bin has the scaled region's size / the output's size samples, rounded
 * up and then clamped to the two limits. docs/semantics.md places them. */
typedef struct pml_roi_align1_desc {
  const pml_tensor_desc *input;           /* {batch, channels, height, width} */
  const pml_tensor_desc *roi;             /* {regions, 4}: x1, y1, x2, y2 */
  const pml_tensor_desc *batch_indices;   /* {regions} */
  const pml_tensor_desc *output;          /* {regions, channels, any height, any width} */
  pml_reduce_function reduction_function; /* average or max */
  pml_interpolation_mode interpolation_mode;
  float spatial_scale_x;
  float spatial_scale_y;
  float input_pixel_offset;
  float output_pixel_offset;
  float out_of_bounds_input_value;     /* of a sample that is more than a pixel off the image */
  uint32_t minimum_samples_per_output; /* up to 1024; a bin with no samples is 0 */
  uint32_t maximum_samples_per_output;
  pml_bool align_regions_to_corners;
} pml_roi_align1_desc;

/* The same with pixel offsets of 0.5 and -0.5. */
typedef struct pml_roi_align_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *roi;
  const pml_tensor_desc *batch_indices;
  const pml_tensor_desc *output;
  pml_reduce_function reduction_function;
  pml_interpolation_mode interpolation_mode;
  float spatial_scale_x;
  float spatial_scale_y;
  float out_of_bounds_input_value;
  uint32_t minimum_samples_per_output;
  uint32_t maximum_samples_per_output;
} pml_roi_align_desc;

typedef struct pml_resample3_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  pml_interpolation_mode interpolation_mode;
  pml_axis_direction rounding_direction;
  uint32_t dimension_count;
  const float *scales;
  const float *input_pixel_offsets;
  const float *output_pixel_offsets;
  pml_bool antialiased; /* stretches the linear filter by 1 / scale, where a scale is below 0.5 */
} pml_resample3_desc;

/* Unfold copies the windows of an image {batch, channels, 1 to 6 spatial axes} to the columns of
 * {batch, channels * elements of a window, windows}. Padding holds zeros. Fold adds such columns
 * back into an image. */
typedef struct pml_fold_desc {
  const pml_tensor_desc *input;
  const pml_tensor_desc *output;
  uint32_t dimension_count;
  const uint32_t *window_sizes;
  const uint32_t *strides;
  const uint32_t *dilations;
  const uint32_t *start_padding;
  const uint32_t *end_padding;
} pml_fold_desc;

typedef pml_fold_desc pml_unfold_desc;

/* Attention for a batch of b, with m queries in h heads of width d, and l new keys in g heads,
 * whose values have width e. With the p past ones, there are n keys. The queries, the keys and the
 * values each come from exactly one of the first six tensors. */
typedef struct pml_multihead_attention1_desc {
  const pml_tensor_desc *query;                   /* optional {b, m, h * d} */
  const pml_tensor_desc *key;                     /* optional {b, l, g * d} */
  const pml_tensor_desc *value;                   /* optional {b, l, g * e} */
  const pml_tensor_desc *stacked_query_key;       /* optional {b, m, h, 2, d} */
  const pml_tensor_desc *stacked_key_value;       /* optional {b, l, g, 2, d} */
  const pml_tensor_desc *stacked_query_key_value; /* optional {b, m, h, 3, d} */
  const pml_tensor_desc *bias;                    /* optional {h * d + g * d + g * e} */
  const pml_tensor_desc *mask;                    /* int32, unless mask_type is none */
  const pml_tensor_desc *relative_position_bias;  /* optional {b, h, m, n} */
  const pml_tensor_desc *past_key;                /* optional {b, g, p, d} */
  const pml_tensor_desc *past_value;              /* with it, {b, g, p, e} */
  /* Optional int32 {b}, clamped to [0, p - l]. The past tensors are then caches, with n = p. The
   * new rows replace those from this position on, and query i sees no key after this position plus
   * i. */
  const pml_tensor_desc *past_sequence_lengths;
  const pml_tensor_desc *output;               /* {b, m, h * e} */
  const pml_tensor_desc *output_present_key;   /* optional {b, g, n, d} */
  const pml_tensor_desc *output_present_value; /* optional {b, g, n, e} */
  float scale;
  float mask_filter_value; /* added to the scores that the mask leaves out */
  uint32_t query_head_count;
  uint32_t key_value_head_count; /* divides query_head_count */
  pml_multihead_attention_mask_type mask_type;
} pml_multihead_attention1_desc;

/* The same with g = h. */
typedef struct pml_multihead_attention_desc {
  const pml_tensor_desc *query;
  const pml_tensor_desc *key;
  const pml_tensor_desc *value;
  const pml_tensor_desc *stacked_query_key;
  const pml_tensor_desc *stacked_key_value;
  const pml_tensor_desc *stacked_query_key_value;
  const pml_tensor_desc *bias;
  const pml_tensor_desc *mask;
  const pml_tensor_desc *relative_position_bias;
  const pml_tensor_desc *past_key;
  const pml_tensor_desc *past_value;
  const pml_tensor_desc *output;
  const pml_tensor_desc *output_present_key;
  const pml_tensor_desc *output_present_value;
  float scale;
  float mask_filter_value;
  uint32_t head_count;
  pml_multihead_attention_mask_type mask_type;
} pml_multihead_attention_desc;

/* PortML's own: Gru and Rnn, which may clamp the argument of each activation as Lstm does. */
typedef struct pml_gru1_desc {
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
  pml_bool linear_before_reset; /* has no effect on Rnn1 */
  float clip_threshold;
  pml_bool use_clip_threshold;
} pml_gru1_desc;

typedef pml_gru1_desc pml_rnn1_desc;

#endif
