/* Operands of the quantized operators, with scales that spread a result over its type's range. */
#ifndef CONFORMANCE_CASES_QUANTIZED_H
#define CONFORMANCE_CASES_QUANTIZED_H

#include "conformance/cases/recipes.h"

#define BYTE_TYPES (PML_TYPE_BIT(PML_INT8) | PML_TYPE_BIT(PML_UINT8))
#define STEP_TYPES (BYTE_TYPES | PML_4_BIT_TYPES)
#define SCALE_TYPES (FLOAT_TYPES & ~PML_TYPE_BIT(PML_FLOAT64))

typedef struct quantization_style {
  bool exact;       /* scales are powers of two, so that ties are common and have one answer */
  bool extremes;    /* every step is the lowest or the highest of its type */
  bool as_in_files; /* scales and zero points are dense constants, and weights are centred */
  pml_data_type scale_type;
} quantization_style;

quantization_style pick_style(draft *d);

/* Every value of the type or, in that style, only its two ends. */
content any_steps(draft *d, const quantization_style *style, pml_data_type type);

/* A scale and a zero point. An operator takes those of the two that it has fields for. */
typedef struct quantization {
  pml_data_type type;
  view scale, zero_point;
  bool has_zero_point;
  double step;   /* a typical scale */
  double offset; /* a typical distance from the zero point to the middle of the type */
} quantization;

typedef enum zero_placement {
  ZERO_ANYWHERE,
  ZERO_NEAR_MIDDLE,
  ZERO_AT_MIDDLE,
  ZERO_AT_LOWEST, /* as after a Relu */
  ZERO_ABSENT
} zero_placement;

quantization make_quantization(draft *d, const quantization_style *style, pml_data_type type,
                               shape s, double step, zero_placement zero);

/* One value, or one for each position along `axis`. */
shape parameter_shape(shape s, uint32_t axis, bool varies);

/* For the activations and for the weights of a product. */
quantization input_quantization(draft *d, const quantization_style *style, pml_data_type type,
                                shape s);
quantization weight_quantization(draft *d, const quantization_style *style, pml_data_type type,
                                 shape s);

/* Attaches OPERAND_scale and OPERAND_zero_point. */
void attach_quantization(draft *d, const char *operand, const quantization *q);

/* The output type of the integer product being built. */
pml_data_type product_type(draft *d, const quantization_style *style);

/* Attaches all that an integer product has besides its operands and its output, and returns the
 * quantization of that output, if it has one. */
quantization attach_product_parameters(draft *d, const quantization_style *style,
                                       const quantization *a, const quantization *b,
                                       const view *result, size_t terms);

/* Attaches b_scale and maybe b_zero_point to a BlockwiseGemm, and sets its block size. */
void attach_blocks(draft *d, const quantization_style *style, const view *b, uint32_t block_size);

/* For a BlockwiseGemm's dense a. Each block holds one magnitude of its own, and zeros, so that it
 * survives rounding to 8 bits, and one missing term shows. */
content block_signs(draft *d, shape s, uint32_t block_size);

#endif
