/* The operator object: an immutable, valid desc. */
#ifndef CORE_OPERATORS_OPERATOR_H
#define CORE_OPERATORS_OPERATOR_H

#include "core/object.h"
#include "core/operators/desc.h"

struct pml_operator {
  object base;
  arena pool;
  const pml_operator_schema *schema;
  const pml_operator_desc *desc;
  uint32_t input_count, output_count; /* slots */
};

#endif
