/* The discrete Fourier transform, in n log n time at any length. */
#ifndef ONNX_OPERATORS_FOURIER_H
#define ONNX_OPERATORS_FOURIER_H

#include "frontends/onnx/mapping/compose.h"

/* Of float32 or float64 rows {row, part, length}, whose parts are real, and imaginary if there are
 * two. The result has two. The inverse is not divided by the length. */
operand *fourier_transform(mapper *m, operand *rows, bool inverse);

#endif
