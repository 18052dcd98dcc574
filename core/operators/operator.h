/* The operator object: an immutable, valid desc. */
#ifndef CORE_OPERATORS_OPERATOR_H
#define CORE_OPERATORS_OPERATOR_H

#include <portml/dispatch.h>

#include "core/object.h"
#include "core/operators/desc.h"

struct pml_operator {
  object_header header;
  arena pool;
  const pml_operator_schema *schema;
  const pml_operator_desc *desc;
  uint32_t input_count, output_count; /* slots */
};

/* pml_device_create_operator for callers that have checked the device, and log for themselves. */
pml_status operator_create(pml_device *device, const pml_operator_desc *desc,
                           pml_operator **out_operator);

#endif
