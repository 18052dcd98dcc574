/* EPContext nodes, which stand for partitions in a model that ONNX Runtime has compiled. */
#ifndef ONNXRUNTIME_CONTEXT_H
#define ONNXRUNTIME_CONTEXT_H

#include "frontends/onnxruntime/plugin.h"

/* Whether it is an EPContext node that this plugin wrote. */
pml_status context_recognize(const OrtNode *node, bool *out_ours);

/* Fills in a new model from such a node of `graph`, with the inputs and outputs of `fused`. */
pml_status context_read(const context_settings *settings, const OrtGraph *graph,
                        const OrtNode *node, const OrtNode *fused, pml_onnx_model *model);

/* Compiles the model of `fused` ahead, if its sizes are fixed, and makes the node for it. */
pml_status context_write(const execution_provider *provider, const OrtGraph *graph,
                         const OrtNode *fused, pml_onnx_model *model, OrtNode **out_node);

/* ahead.c. Adds what providers save of the model for the sizes that `fused` declares. */
pml_status save_ahead(const OrtLogger *logger, const OrtNode *fused, pml_onnx_model *model,
                      text *saved);

#endif
