/* A bundle is what an EPContext node holds: a header, a partition's weights, its nodes in ONNX's
 * format, and what providers have saved of it. With the nodes there, it still runs at other sizes
 * and with other providers, devices and options. */
#ifndef ONNXRUNTIME_BUNDLE_H
#define ONNXRUNTIME_BUNDLE_H

#include "frontends/onnxruntime/encode.h"

typedef struct bundle {
  part_list parts; /* its bytes, which lie in the pool, the model and `saved` */
  pml_guid checksum;
} bundle;

pml_status bundle_make(const pml_onnx_model *model, file_mapping saved, arena *pool,
                       bundle *out_bundle);

/* Fills in a new model from bytes that it holds, and gives its device what was saved. */
pml_status bundle_read(pml_onnx_model *model, file_mapping bytes);

#endif
