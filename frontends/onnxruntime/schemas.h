/* ONNX Runtime opens a model only if it has a schema for every operator. These stand for the
 * operators that installed providers claim, and take any tensors and attributes. */
#ifndef ONNXRUNTIME_SCHEMAS_H
#define ONNXRUNTIME_SCHEMAS_H

#include "frontends/onnxruntime/plugin.h"

typedef struct custom_schemas {
  arena pool;
  lookup domain_places, operators;
  ARENA_LIST(OrtCustomOpDomain *) domains;
} custom_schemas;

/* `self` starts zeroed, and is to be released even after a failure. */
pml_status schemas_collect(custom_schemas *self, const char *provider_type);
void schemas_release(custom_schemas *self);

#endif
