/* Integers that stand for real numbers: (value - zero) * scale.
 *
 * The result of dequantizing remembers its integers, so that a later rule can work on those. Its
 * nodes stay in the graph, and are dropped there unless something else reads them. */
#ifndef ONNX_MAPPING_QUANTIZED_H
#define ONNX_MAPPING_QUANTIZED_H

#include "frontends/onnx/mapping/attributes.h"
#include "frontends/onnx/mapping/compose.h"

/* A parameter is one number of rank 0, or has its tensor's rank and broadcasts to it. But along
 * the block axis, it has an element for each block. */
typedef struct quantization {
  element_type type;     /* of the integers */
  operand *scale, *zero; /* null for 1 and for 0 */
  uint32_t block_size;   /* 0 if there are no blocks */
  uint32_t block_axis;
} quantization;

typedef struct quantized {
  operand *values;
  quantization by;
} quantized;

/* Where a node has the parameters of a tensor. */
typedef struct parameter_slots {
  uint32_t scale, zero; /* PML_NONE if there is none */
  int64_t axis;         /* along which a list or the blocks lie; from the end if negative */
  uint32_t block_size;
} parameter_slots;

/* For integers that the node is given, and for those that it is to make of `x`. Without a zero
 * point, the latter are of `fallback`. Messages name the tensor at fault. */
quantized read_quantized(mapper *m, operand *values, parameter_slots slots);
quantization read_quantization(mapper *m, dims shape, parameter_slots slots, element_type fallback);

/* Whether the parameters vary along no axis but these. */
bool varies_only_along(const quantization *by, axis_set axes);

static inline bool is_per_tensor(const quantization *by) {
  return varies_only_along(by, 0);
}

static inline bool is_8_bit(element_type type) {
  return type == PML_INT8 || type == PML_UINT8;
}

/* The integers that `x` was dequantized from, if they fit bytes and their parameters vary only
 * along `axes`. Otherwise null, as for null. */
const quantized *bytes_behind(const operand *x, axis_set axes);

/* Whether both are known to be one and the same scale and zero point. */
bool same_quantization(const quantization *a, const quantization *b);

/* The zero point, even if it is 0. */
operand *zero_of(mapper *m, const quantization *by);

/* Gives each element of a block the block's parameter. Passes null on. */
operand *spread_blocks(mapper *m, operand *parameter, const quantization *by, dims shape);

operand *quantize(mapper *m, operand *x, const quantization *by);
operand *dequantize(mapper *m, quantized x);

quantized transpose_quantized(mapper *m, quantized x, const uint32_t *permutation);

/* Needs an axis that has no blocks. Indices are clamped. */
quantized gather_quantized(mapper *m, quantized x, uint32_t axis, operand *indices);

#endif
