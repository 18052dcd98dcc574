/* Lowering: each operator as a few primitive steps. Descs are valid by the time they get here. */
#ifndef COMMON_LOWER_LOWER_H
#define COMMON_LOWER_LOWER_H

#include "providers/common/formula.h"

pml_status ir_lower_node(ir_program *program, const pml_partition_node *node);

/* The node in hand, with a view per slot. */
typedef struct lowering {
  ir_program *program;
  pml_operator_type type;
  const void *desc;
  uint32_t input_count, output_count;
  ir_view *inputs, *outputs;
} lowering;

/* Adds leading axes of size 1, or drops them. */
ir_view with_rank(const ir_view *view, uint32_t rank);

/* Fills `output` from the first elements of a dense tensor of any sizes. */
void emit_from_dense(ir_program *program, const ir_view *output, const ir_view *dense);

/* element_wise.c. The first is false if the operator is no scalar function. */
bool lower_element_wise(const lowering *node);
ir_term lower_activation(ir_formula *formula, const pml_operator_desc *activation, ir_term x);

/* power.c */
ir_term lower_power(ir_formula *formula, ir_term base, ir_term exponent, pml_data_type base_type);

/* quantize.c. A zero point may be PML_NONE, or an absent view. */
void lower_quantized_add(const lowering *node);
void lower_quantized_pooling(const lowering *node);
void lower_dynamic_quantize(const lowering *node);
void lower_block_quantization(const lowering *node);

/* `type` is the quantized one. Rounding is quantization with a scale of 1. */
ir_term lower_quantization(ir_formula *formula, ir_term x, ir_term scale, ir_term zero_point,
                           pml_data_type type);
ir_term lower_dequantization(ir_formula *formula, ir_term x, ir_term scale, ir_term zero_point,
                             pml_data_type type);
ir_term lower_rounding(ir_formula *formula, ir_term steps, ir_term zero_point, pml_data_type type);

/* A scale or a zero point, broadcast to the sizes of `like`. */
ir_term load_parameter(ir_formula *formula, const ir_view *parameter, const ir_view *like);

/* scales[0] * scales[1] / scales[2] in float32. They have equal sizes; the last two are optional.
 */
ir_term lower_scale_factor(ir_program *program, ir_formula *formula, const ir_view scales[3]);

/* `views` are a tensor, its scale and its zero point. */
void emit_dequantized(ir_program *program, const ir_view views[3], const ir_view *output);

/* quantized_products.c */
void lower_integer_matmul(const lowering *node);
void lower_integer_convolution(const lowering *node);
void lower_blockwise_gemm(const lowering *node);

/* linear.c */
void lower_gemm(const lowering *node);
void lower_convolution(const lowering *node);
void lower_value_scale(const lowering *node);
void lower_batch_normalization(const lowering *node);

/* With at least one batch axis, and transposed if asked. */
ir_view as_matrices(const ir_view *view, pml_matrix_transform transform);

/* window.c */
void lower_pooling(const lowering *node);
void lower_roi_pooling(const lowering *node);
void lower_roi_align(const lowering *node);
void lower_local_response_normalization(const lowering *node);

/* {n, c, spatial...} as {n, c, d, h, w}, and per-axis parameters likewise. Null dilations are 1. */
ir_view as_volume(const ir_view *view);
ir_window make_window(uint32_t spatial_rank, const uint32_t *sizes, const uint32_t *strides,
                      const uint32_t *dilations, const uint32_t *padding);

/* rows.c */
void lower_reduce(const lowering *node);
void lower_arg_extreme(const lowering *node);
void lower_softmax(const lowering *node);
void lower_mean_variance_normalization(const lowering *node);
void lower_lp_normalization(const lowering *node);
void lower_top_k(const lowering *node);
void lower_scan(const lowering *node);

/* `axes` has a bit per reduced axis. */
void emit_reduction(ir_program *program, const ir_view *input, const ir_view *output, uint32_t axes,
                    ir_reduction reduction);

/* movement.c */
void lower_slice(const lowering *node);
void lower_split(const lowering *node);
void lower_join(const lowering *node);
void lower_tile(const lowering *node);
void lower_padding(const lowering *node);
void lower_depth_space(const lowering *node);
void lower_reorder(const lowering *node);

/* Surrounds the input with a value of `type`, with `start` elements before it on each axis. */
void emit_padding(ir_program *program, const ir_view *input, const ir_view *output,
                  const uint32_t *start, pml_data_type type, pml_scalar value);

/* fold.c */
void lower_fold(const lowering *node);

/* resample.c */
void lower_resample(const lowering *node);

/* Extends each axis by a mode other than constant, with `start` (or null) elements before it. */
void emit_extension(ir_program *program, const ir_view *input, const ir_view *output,
                    pml_padding_mode mode, const uint32_t *start);

/* indexing.c */
void lower_gather(const lowering *node);
void lower_index_elements(const lowering *node);
void lower_index_nd(const lowering *node);

/* placement.c */
void lower_reverse_subsequences(const lowering *node);
void lower_max_unpooling(const lowering *node);
void lower_nonzero_coordinates(const lowering *node);

/* As ScatterElements into a table that is filled. The indices broadcast to the updates, and so do
 * the table's other axes. */
void emit_scatter_along(ir_program *program, const ir_view *table, uint32_t axis,
                        const ir_view *indices, const ir_view *updates);

/* random.c */
void lower_random_generator(const lowering *node);

/* fill.c */
void lower_fill_constant(const lowering *node);
void lower_fill_sequence(const lowering *node);
void lower_diagonal(const lowering *node);
void lower_one_hot(const lowering *node);

/* A counter that stays at 0, for the caller to give strides. */
ir_view still_counter(const ir_view *like, pml_data_type type);

void emit_scalar_fill(ir_program *program, const ir_view *output, pml_data_type type,
                      pml_scalar value);

/* recurrent.c */
void lower_recurrent(const lowering *node);

/* attention.c */
void lower_attention(const lowering *node);

/* multihead.c */
void lower_multihead_attention(const lowering *node);

#endif
