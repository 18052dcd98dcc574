/* Shape arithmetic on the host. Each function gives `result` its data and returns true, or leaves
 * the work to the device: inputs must be known, and the result small. Where some hold lengths, the
 * result does. */
#ifndef ONNX_MAPPING_FOLD_H
#define ONNX_MAPPING_FOLD_H

#include "frontends/onnx/mapping/operand.h"

enum { FOLD_LIMIT = 1024, LENGTHS_FOLD_LIMIT = 16 }; /* elements */

/* Reads `source` from element `first`, with a step in elements for each axis of the result. */
bool fold_view(mapper *m, const operand *source, int64_t first, const int64_t *steps,
               operand *result);

/* Knows only the operators that shapes are usually computed with. */
bool fold_operator(mapper *m, pml_operator_type type, const void *desc, uint32_t input_count,
                   operand *const *inputs, operand *result);

/* As the element-wise operator does in int64. False if it is not known here, or overflows. */
bool fold_integer(pml_operator_type type, int64_t a, int64_t b, int64_t *out);

#endif
