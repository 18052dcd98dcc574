/* Copies of arrays' elements, between layouts and between memories. */
#ifndef ONNX_RUN_TRANSFER_H
#define ONNX_RUN_TRANSFER_H

#include "frontends/onnx/run/array.h"

/* Fills the leading corner of a new resident array with all of `source`, which is in host memory or
 * on the same device. The rest of its block is left unspecified. */
pml_status transfer_into(pml_onnx_array *destination, pml_onnx_array *source);

#endif
