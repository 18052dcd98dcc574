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

/* element_wise.c. The first is false if the operator is no scalar function. */
bool lower_element_wise(const lowering *node);
ir_term lower_activation(ir_formula *formula, const pml_operator_desc *activation, ir_term x);

/* power.c */
ir_term lower_power(ir_formula *formula, ir_term base, ir_term exponent, pml_data_type base_type);

/* linear.c */
void lower_gemm(const lowering *node);
void lower_convolution(const lowering *node);
void lower_value_scale(const lowering *node);
void lower_batch_normalization(const lowering *node);

/* window.c */
void lower_pooling(const lowering *node);
void lower_roi_pooling(const lowering *node);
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

/* resample.c */
void lower_resample(const lowering *node);

/* Extends each axis by a mode other than constant, with `start` (or null) elements before it. */
void emit_extension(ir_program *program, const ir_view *input, const ir_view *output,
                    pml_padding_mode mode, const uint32_t *start);

/* indexing.c */
void lower_gather(const lowering *node);
void lower_index_elements(const lowering *node);
void lower_index_nd(const lowering *node);

/* fill.c */
void lower_fill_constant(const lowering *node);
void lower_fill_sequence(const lowering *node);
void lower_diagonal(const lowering *node);
void lower_one_hot(const lowering *node);

void emit_scalar_fill(ir_program *program, const ir_view *output, pml_data_type type,
                      pml_scalar value);

/* recurrent.c */
void lower_recurrent(const lowering *node);

/* attention.c */
void lower_attention(const lowering *node);

#endif
