/* The rules of each operator. One function both checks a desc and infers its outputs: it states
 * what each tensor must be, and a blank output becomes that where any other is compared with it.
 *
 * Before a rule runs, every tensor is valid, required pointers are set, enumerations are in range,
 * and ranks agree. After it, each tensor whose type it left unstated must have the principal's. */
#ifndef CORE_OPERATORS_RULES_H
#define CORE_OPERATORS_RULES_H

#include <inttypes.h>

#include "base/shape.h"
#include "core/operators/desc.h"
#include "core/operators/field.h"
#include "core/operators/tensor.h"
#include "core/status.h"

#define TRUTH_TYPES (PML_TYPE_BIT(PML_UINT8) | PML_TYPE_BIT(PML_UINT32))
#define INDEX_TYPES                                                                                \
  (PML_TYPE_BIT(PML_INT32) | PML_TYPE_BIT(PML_UINT32) | PML_TYPE_BIT(PML_INT64) |                  \
   PML_TYPE_BIT(PML_UINT64))
#define BYTE_TYPES (PML_TYPE_BIT(PML_INT8) | PML_TYPE_BIT(PML_UINT8))
#define SCALE_TYPES (FLOAT_TYPES & ~PML_TYPE_BIT(PML_FLOAT64))
#define QUANTIZED_TYPES                                                                            \
  (PML_TYPE_BIT(PML_INT8) | PML_TYPE_BIT(PML_UINT8) | PML_TYPE_BIT(PML_INT16) |                    \
   PML_TYPE_BIT(PML_UINT16))

typedef struct rule_check {
  const pml_operator_schema *schema;
  const void *desc;
  pml_tensor *blanks; /* by output slot; null unless inferring */
  /* Of the principal tensor. */
  pml_data_type type;
  uint32_t rank;
  const uint32_t *sizes;
  uint32_t typed_fields; /* a bit for each field whose type the rule has stated */
} rule_check;

typedef pml_status operator_rule(rule_check *check);

typedef struct operator_row {
  pml_operator_schema schema;
  operator_rule *rule;
} operator_row;

const operator_row *operator_row_of(pml_operator_type type);

/* One tensor of the desc. The expect functions accept an absent one. */
typedef struct operand {
  const pml_field_schema *field;
  uint32_t index;                       /* within an array */
  const pml_buffer_tensor_desc *tensor; /* null if absent */
  pml_tensor *blank;                    /* set if the tensor is to be inferred */
} operand;

operand rule_operand(const rule_check *check, const pml_field_schema *field, uint32_t index);
operand rule_named(const rule_check *check,
                   const char *name); /* absent if there is no such field */
operand rule_input(const rule_check *check, uint32_t slot);
operand rule_output(const rule_check *check, uint32_t slot);

/* Such as "filter" or "inputs[2]". */
phrase operand_name(operand of);

/* The items of a field, by name, for rules that serve several structs. Null if there is none. */
const void *rule_field(const rule_check *check, const char *name);
uint32_t rule_uint(const rule_check *check, const char *name); /* 0 if there is none */

/* Sizes being worked out, which may not fit a tensor. */
typedef struct shape {
  uint32_t rank;
  uint64_t sizes[2 * PML_MAX_RANK];
} shape;

shape shape_of(const pml_buffer_tensor_desc *tensor);
shape principal_shape(const rule_check *check);
shape trailing_shape(const pml_buffer_tensor_desc *tensor,
                     uint32_t rank); /* led by ones if short */
void shape_append(shape *to, uint32_t count, const uint32_t *sizes);

/* Sets the message, with the operator's name in front. */
pml_status rule_fail(const rule_check *check, const char *format, ...) PML_PRINTF(2, 3);

#define ENSURE(check, condition, ...)                                                              \
  do {                                                                                             \
    if (!(condition)) return rule_fail(check, __VA_ARGS__);                                        \
  } while (0)

/* `reason` completes "it must be X, ...". A blank output takes the type `usual`. */
pml_status expect_types(rule_check *check, operand of, pml_data_types types, pml_data_type usual,
                        const char *reason);
pml_status expect_type(rule_check *check, operand of, pml_data_type type, const char *reason);
pml_status expect_index_type(rule_check *check, operand of);
pml_status expect_shape(const rule_check *check, operand of, shape wanted, const char *reason);

/* Compares without the axes of size 1, which are added or dropped until the rank fits. */
pml_status expect_squeezed_shape(const rule_check *check, operand of, shape wanted,
                                 const char *reason);

/* Compares without the leading axes of size 1. */
pml_status expect_trailing_shape(const rule_check *check, operand of, shape wanted,
                                 const char *reason);

/* For what a provider must hold as one tensor on the way, which `what` names. */
pml_status expect_fitting(const rule_check *check, shape sizes, const char *what);

/* For an output whose sizes or type follow from nothing else. */
pml_status expect_given(const rule_check *check, operand of);

pml_status expect_rank(const rule_check *check, uint32_t least, uint32_t most);
pml_status expect_range(const rule_check *check, const char *field, uint64_t least, uint64_t most);
pml_status expect_each(const rule_check *check, const char *array, uint32_t least, uint32_t most);
pml_status expect_count_is_rank(const rule_check *check, const char *field);
pml_status expect_axis(const rule_check *check, uint32_t *out_axis);

/* The fields axis_count and axes name distinct axes, which come back as a bit each. */
pml_status expect_axes(const rule_check *check, uint32_t *out_axes);

/* All sizes before the last `count` are 1. */
pml_status expect_leading_ones(const rule_check *check, operand of, uint32_t count,
                               const char *reason);

/* The sizes of a matrix product of the fields a and b, of its addend and of its output. */
pml_status expect_product(const rule_check *check, pml_matrix_transform trans_a,
                          pml_matrix_transform trans_b, operand addend, shape *out_product);

/* The types of a conversion's parameters and output. `types` are those that it may quantize to. */
pml_status expect_quantize_types(rule_check *check, operand scale, operand zero_point,
                                 pml_data_types types);
pml_status expect_dequantize_types(rule_check *check, operand scale, operand zero_point);

operator_rule rule_element_wise, rule_predicate, rule_pow, rule_if, rule_cast, rule_quantize,
    rule_dequantize, rule_softplus, rule_diagonal;
operator_rule rule_convolution, rule_pooling, rule_roi_pooling, rule_upsample, rule_resample;
operator_rule rule_integer_matmul, rule_integer_convolution, rule_quantized_add,
    rule_quantized_pooling, rule_dynamic_quantize, rule_block_quantize, rule_block_dequantize,
    rule_blockwise_gemm;
operator_rule rule_gemm, rule_recurrent, rule_attention;
operator_rule rule_rows, rule_reduce, rule_arg_extreme, rule_cumulative, rule_top_k,
    rule_normalization, rule_image_normalization, rule_local_response, rule_lp_normalization,
    rule_value_scale;
operator_rule rule_slice, rule_slice1, rule_split, rule_join, rule_padding, rule_space_to_depth,
    rule_depth_to_space, rule_tile, rule_reorder;
operator_rule rule_gather, rule_gather_elements, rule_gather_nd, rule_scatter_elements,
    rule_scatter_nd, rule_one_hot;
operator_rule rule_bit_count, rule_random, rule_max_unpooling, rule_reverse_subsequences,
    rule_nonzero, rule_roi_align, rule_fold, rule_multihead_attention;

operator_rule rule_custom;

#endif
