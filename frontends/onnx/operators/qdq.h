/* Quantized models as QDQ files spell them: DequantizeLinear, a float operator, QuantizeLinear. */
#ifndef ONNX_OPERATORS_QDQ_H
#define ONNX_OPERATORS_QDQ_H

#include "frontends/onnx/mapping/quantized.h"

/* Maps the current node onto the integers behind its inputs, if it can, and sets its outputs. */
bool map_on_integers(mapper *m);

/* As quantize, but in one operator with what made `x`, where there is one. */
operand *requantize(mapper *m, operand *x, const quantization *by);

#endif
