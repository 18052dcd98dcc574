/* The operators that compute on quantized integers, for every way of spelling them. Those with a
 * window take it from the current node. */
#ifndef ONNX_OPERATORS_INTEGER_H
#define ONNX_OPERATORS_INTEGER_H

#include "frontends/onnx/mapping/quantized.h"

/* Products, as matmul has them, of 8-bit factors whose parameters vary only by row of `a` and by
 * column of `b`. The first gives the int32 sums, the second floats, and the third integers. */
operand *integer_matmul(mapper *m, quantized a, quantized b);
operand *scaled_matmul(mapper *m, quantized a, quantized b);
operand *quantized_matmul(mapper *m, quantized a, quantized b, const quantization *output);

/* factor * (a x b + bias) for matrices and an int32 bias in the product's units, or null. The
 * result is float32 if `output` is null. */
operand *quantized_gemm(mapper *m, quantized a, quantized b, operand *bias, float factor,
                        const quantization *output);

/* Floats times the transpose of a matrix, whose parameters vary by row and by block of a row. A
 * zero point may be a float. */
operand *blockwise_matmul(mapper *m, operand *a, quantized b, bool allow_int8_a);

/* Of a per-tensor `x` and a per-tensor or per-channel filter, with results as above. */
operand *integer_convolution(mapper *m, quantized x, quantized filter);
operand *scaled_convolution(mapper *m, quantized x, quantized filter);
operand *quantized_convolution_with_real_bias(mapper *m, quantized x, quantized filter,
                                              operand *bias, const quantization *output);
operand *quantized_convolution(mapper *m, quantized x, quantized filter, operand *bias,
                               const quantization *output);

/* All parameters are per tensor. */
operand *quantized_sum(mapper *m, quantized a, quantized b, const quantization *output);

/* Null for a window that the operator lacks. A global one is the whole of each channel. */
operand *quantized_average_pool(mapper *m, quantized x, bool global, const quantization *output);

#endif
