/* The reference's routines, one for each group of operators. */
#ifndef CONFORMANCE_REFERENCE_FAMILIES_H
#define CONFORMANCE_REFERENCE_FAMILIES_H

#include "conformance/allocate.h"
#include "conformance/fields.h"
#include "conformance/reference/reference.h"

typedef struct evaluation {
  arena *scratch;
  const pml_operator_desc *desc;
  liberties allowed;
  const precision *precision;
  array *const *inputs;
  array *const *outputs;
  const array *input; /* the first of each; either may be null */
  array *output;
  bool whole; /* every input is a whole float, and nothing can be folded into them */
} evaluation;

static inline uint32_t uint_field(const evaluation *e, const char *name) {
  return (uint32_t)field_number(e->desc, name, 0);
}

static inline number float_field(const evaluation *e, const char *name) {
  return number_exact(field_number(e->desc, name, 0));
}

/* Null if the operator has no such input, or it is absent. No array may come before it. */
const array *input_field(const evaluation *e, const char *name);

/* A typed scalar or a float field, as a value of the output's type. */
static inline number value_field(const evaluation *e, const char *name) {
  return number_from_scalar(e->output->type, field_scalar(e->desc, name, e->output->type));
}

/* A bit for each entry of the `axes` field or, if there is none, for the last axis. */
uint32_t axes_field(const pml_operator_desc *desc, uint32_t rank);

/* If an element of `input`, which may be null, could be anything, so can every result. */
bool inputs_are_known(const evaluation *e, const array *input);

/* Counts a negative index from the end, and clamps it to the axis. */
uint32_t reference_clamped_index(const array *indices, size_t at, int64_t length);

/* Applies an activation in place. A null desc does nothing. */
void reference_activate(const evaluation *e, const pml_operator_desc *desc, array *values);

/* The position of a row's largest (direction 1) or smallest (-1) value. */
number reference_arg_extreme(const array *a, const rows *r, size_t row, int direction, bool last);

/* Applies ScaleBias, if the desc has one. */
number reference_scale_bias(const precision *p, const pml_scale_bias *scale_bias, number x);

/* round(x) + zero, saturated to an integer type. Near a tie, the result has a bound of its own. */
number reference_round_to_steps(pml_data_type type, number x, number zero);

number reference_integer_operation(pml_operator_type type, pml_data_type data_type, number a,
                                   number b);
number reference_integer_power(pml_data_type type, number base, pml_data_type exponent_type,
                               number exponent);

typedef void reference_routine(const evaluation *e);
reference_routine evaluate_unary, evaluate_binary, evaluate_predicate, evaluate_power, evaluate_if,
    evaluate_cast, evaluate_quantize, evaluate_dequantize, evaluate_activation,
    evaluate_convolution, evaluate_gemm, evaluate_reduce, evaluate_scan, evaluate_top_k,
    evaluate_pooling, evaluate_roi_pooling, evaluate_slice, evaluate_split_or_join,
    evaluate_padding, evaluate_blocks, evaluate_tile, evaluate_reorder, evaluate_gather,
    evaluate_indexed_elements, evaluate_indexed_slices, evaluate_one_hot, evaluate_resample,
    evaluate_fill, evaluate_diagonal, evaluate_value_scale, evaluate_batch_normalization,
    evaluate_mean_variance, evaluate_local_response, evaluate_lp_normalization, evaluate_recurrent,
    evaluate_attention;
reference_routine evaluate_integer_product, evaluate_quantized_add, evaluate_quantized_pooling,
    evaluate_dynamic_quantize, evaluate_block_quantize, evaluate_block_dequantize,
    evaluate_blockwise_gemm;
reference_routine evaluate_bit_count, evaluate_max_unpooling, evaluate_reverse_subsequences,
    evaluate_nonzero, evaluate_random, evaluate_roi_align, evaluate_fold, evaluate_unfold,
    evaluate_multihead_attention;

#endif
