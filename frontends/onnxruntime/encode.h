/* Writes a description that came from ONNX Runtime in ONNX's own format, which the front end reads
 * back. Such a description has no functions. */
#ifndef ONNXRUNTIME_ENCODE_H
#define ONNXRUNTIME_ENCODE_H

#include "frontends/onnx/model.h"

typedef ARENA_LIST(file_mapping) part_list;

/* Every tensor is external data. Its bytes are added to `parts`, which stand for that file. */
pml_status encode_model(const onnx_graph *graph, arena *pool, part_list *parts, text *out);

#endif
