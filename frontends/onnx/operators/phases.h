/* A transposed convolution of quantized integers, for which there is no operator. Each phase of
 * the stride is a forward convolution, so one with that many times the channels gives them all. */
#ifndef ONNX_OPERATORS_PHASES_H
#define ONNX_OPERATORS_PHASES_H

#include "frontends/onnx/mapping/quantized.h"

/* The current node, as integers of `output` or, if that is null, as floats. Null if it has groups,
 * dilations, three spatial axes, or parameters other than those of a quantized convolution. */
operand *convolve_by_phases(mapper *m, const quantization *output);

#endif
