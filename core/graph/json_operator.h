/* Tensor and operator descs as JSON objects. What is read lives in `pool`. */
#ifndef CORE_GRAPH_JSON_OPERATOR_H
#define CORE_GRAPH_JSON_OPERATOR_H

#include <portml/operators.h>

#include "core/graph/json_value.h"

void json_write_tensor(text *out, const pml_buffer_tensor_desc *tensor);
void json_write_operator(text *out, const pml_operator_desc *desc);

/* The results are valid. Required outputs that the object leaves out are inferred. */
pml_status json_read_tensor(arena *pool, const cJSON *object, pml_tensor_desc *out_tensor);
pml_status json_read_operator(arena *pool, const cJSON *object, pml_operator_desc *out_desc);

#endif
