/* Turns ONNX Runtime's nodes and tensors into the ONNX front end's description of them. */
#ifndef ONNXRUNTIME_DESCRIBE_H
#define ONNXRUNTIME_DESCRIBE_H

#include "frontends/onnxruntime/plugin.h"

/* The type and shape that a value is declared with, and size 1 where a size is free. */
pml_status describe_declaration(const OrtValueInfo *value, pml_onnx_tensor *out_tensor);

/* Whether it is a tensor that declares no rank. Before version 24 that looks like a scalar. */
bool has_unknown_rank(const OrtValueInfo *value);

/* As describe_declaration, but PML_ERROR_UNSUPPORTED where a size is free. */
pml_status describe_fixed_declaration(const OrtValueInfo *value, pml_onnx_tensor *out_tensor);

/* Gives a stand-in for a tensor's data, with one value throughout. */
pml_status fill_elements(arena *pool, pml_onnx_tensor *tensor, int64_t value);

/* Copies of them. That of an omitted value is empty. */
pml_status describe_names(arena *pool, size_t count, const OrtValueInfo *const *values,
                          uint32_t *out_count, const char *const **out_names);

/* A copy of an attribute's numbers or strings, and after it a zero that is not counted. */
pml_status describe_bytes(arena *pool, const OrtOpAttr *source, OrtOpAttrType type,
                          file_mapping *out_bytes);

/* Borrows the data. */
pml_status describe_value(const OrtValue *value, pml_onnx_tensor *out_tensor);

typedef struct node_bodies {
  size_t count;
  const OrtGraph **graphs;
  const char **names; /* of their attributes */
} node_bodies;

pml_status list_bodies(arena *pool, const OrtNode *node, node_bodies *out_bodies);

/* Copied weights lie in a snapshot, whose pages leave memory once a provider has packed them. */
typedef enum weight_use { BORROW_WEIGHTS, COPY_WEIGHTS } weight_use;

/* Fills in and checks a new model: the nodes with their bodies, the constants that they read, and
 * as its inputs and outputs those of `boundary` that are not omitted. */
pml_status describe_model(pml_onnx_model *model, size_t node_count, const OrtNode *const *nodes,
                          const OrtNode *boundary, weight_use use);

#endif
