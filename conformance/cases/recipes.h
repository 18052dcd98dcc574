/* Recipes: each fills the fields and tensors of a group of operators at random. */
#ifndef CONFORMANCE_CASES_RECIPES_H
#define CONFORMANCE_CASES_RECIPES_H

#include "conformance/cases/draft.h"

#define TRUTH_TYPES (PML_TYPE_BIT(PML_UINT8) | PML_TYPE_BIT(PML_UINT32))
#define INDEX_TYPES                                                                                \
  (PML_TYPE_BIT(PML_INT32) | PML_TYPE_BIT(PML_UINT32) | PML_TYPE_BIT(PML_INT64) |                  \
   PML_TYPE_BIT(PML_UINT64))

/* Adds a node of the draft's type. Its truth and enumeration fields are set before its recipe runs,
 * the first enumeration by the variant, so that a few variants cover all its values. */
void add_random_node(draft *d, pml_operator_type type);

/* The same with that shape for its principal input, as far as the operator allows. */
void add_node_over(draft *d, pml_operator_type type, shape s);

/* A graph of that many nodes of the draft's subject, as far as the device takes them. */
void add_chain(draft *d, uint32_t length);

/* The shape of the principal input: that of the view to follow if it can be, else a random one. */
shape main_shape(draft *d, uint32_t lowest_rank, uint32_t highest_rank);

/* The same for {batch, channels, spatial...}. */
shape image_shape(draft *d, uint32_t lowest_rank, uint32_t highest_rank);

/* The operands and the result of a product, and how many terms each of its sums has. */
typedef struct product_shapes {
  shape a, b, result;
  size_t terms;
} product_shapes;

/* The last two also set the fields of the window. */
product_shapes pick_matrices(draft *d);
product_shapes pick_convolution(draft *d);
product_shapes pick_pooling(draft *d); /* it has no b */

/* An input that a graph may feed from an earlier node, whatever `rule` says. */
view add_input(draft *d, const char *field, pml_data_type type, shape s, content rule);

/* An input with values of its own, which is often owned or constant. */
view add_weight(draft *d, const char *field, pml_data_type type, shape s, content rule);
value_kind weight_kind(draft *d);

/* The same with one value for several elements, by strides of 0. */
view add_broadcast_weight(draft *d, const char *field, pml_data_type type, shape s, content rule);

view add_output(draft *d, const char *field, pml_data_type type, shape s);

/* For a tensor whose rank is its own: `s`, often with more axes, up to 5. */
shape with_leading_ones(draft *d, shape s);

/* `s` with 1 on a random set of axes. */
shape collapse_some(draft *d, shape s);

/* Sets `axes` to a random set, and returns the shape with 1 on them. */
shape pick_axes(draft *d, shape s);

/* Sets `axis`. */
uint32_t pick_axis(draft *d, uint32_t rank);

/* If the draft has specials, about one in every `group` elements. */
content with_specials(const draft *d, content rule, size_t group);

/* Values of every magnitude, for operators that only move or compare them. */
content any_values(draft *d, pml_data_type type);

/* The same with many equal values. */
content tied_values(draft *d, size_t group);

/* Sets a float or typed field to one of any_values. */
void set_any_value(draft *d, const char *field);

pml_operator_desc random_activation(draft *d);

/* Gives one case in two a fused activation. */
void maybe_fuse(draft *d);

typedef void recipe(draft *d);
recipe unary_recipe, binary_recipe, predicate_recipe, power_recipe, if_recipe, quantize_recipe,
    dequantize_recipe, cast_recipe, softmax_recipe, convolution_recipe, gemm_recipe, reduce_recipe,
    scan_recipe, top_k_recipe, pooling_recipe, roi_pooling_recipe, slice_recipe, split_recipe,
    join_recipe, padding_recipe, blocks_recipe, tile_recipe, reorder_recipe, gather_recipe,
    indexed_elements_recipe, indexed_slices_recipe, one_hot_recipe, upsample_recipe,
    resample_recipe, fill_recipe, diagonal_recipe, value_scale_recipe, batch_normalization_recipe,
    mean_variance_recipe, local_response_recipe, lp_normalization_recipe, recurrent_recipe,
    attention_recipe;
recipe integer_matmul_recipe, integer_convolution_recipe, quantized_add_recipe,
    quantized_pooling_recipe, dynamic_quantize_recipe, block_quantize_recipe,
    block_dequantize_recipe, blockwise_gemm_recipe;
recipe bit_count_recipe, max_unpooling_recipe, reverse_subsequences_recipe, nonzero_recipe,
    random_recipe, roi_align_recipe, fold_recipe, multihead_attention_recipe;

#endif
