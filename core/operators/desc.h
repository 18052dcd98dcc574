/* What the operator table gives for any valid desc. portml/schema.h has the slots, each of which is
 * found in constant time. */
#ifndef CORE_OPERATORS_DESC_H
#define CORE_OPERATORS_DESC_H

#include <portml/schema.h>

#include "base/arena.h"
#include "base/text.h"

/* Deep copies; null means out of memory. Each slot of the copy has a tensor desc of its own. */
pml_operator_desc *operator_desc_copy(arena *pool, const pml_operator_desc *desc);
pml_tensor_desc *tensor_desc_copy(arena *pool, const pml_tensor_desc *tensor);

/* An input of a desc that operator_desc_copy made, to be changed. Null where absent. */
pml_buffer_tensor_desc *operator_desc_writable_input(pml_operator_desc *copy, uint32_t slot);

/* The name of the field that holds a slot, such as "filter". */
const char *operator_desc_input_name(const pml_operator_desc *desc, uint32_t slot);
const char *operator_desc_output_name(const pml_operator_desc *desc, uint32_t slot);

/* Extends `hash` with the type, every field and every tensor. */
void operator_desc_hash(pml_guid *hash, const pml_operator_desc *desc);

/* One line, such as "Gemm(a: float32[2,3], b: float32[3,4], ..., alpha: 1, beta: 0)". */
void operator_desc_print(text *out, const pml_operator_desc *desc);

/* Validates a desc that may lack outputs, and points those fields of its struct `fields` at dense
 * tensors in `out_tensors`. An optional output is made only if its slot is below `output_count`. */
enum { MAX_INFERRED_OUTPUTS = 3 };
pml_status operator_desc_infer(pml_operator_type type, void *fields, uint32_t output_count,
                               pml_tensor out_tensors[MAX_INFERRED_OUTPUTS]);

#endif
