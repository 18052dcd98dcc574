/* Joins along a flexible axis, where the first part's length is known only at run time. */
#ifndef ONNX_MAPPING_APPEND_H
#define ONNX_MAPPING_APPEND_H

#include "frontends/onnx/mapping/operand.h"

/* The two agree on all other axes. If `past` is an input, the rows go into its spare room, and the
 * result can take its place. */
operand *append(mapper *m, uint32_t axis, operand *past, operand *rows);

#endif
