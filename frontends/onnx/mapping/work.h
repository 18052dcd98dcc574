/* A rough count of a graph's work, in multiply-adds, from which to judge what spare elements cost.
 */
#ifndef ONNX_MAPPING_WORK_H
#define ONNX_MAPPING_WORK_H

#include "frontends/onnx/mapping/operand.h"

/* Work that is in proportion to a volume of true elements. */
typedef struct work_share {
  true_length volume;
  double capacity; /* of that volume */
  double at_capacity;
} work_share;

/* For each emitted node that depends on an input. */
void count_work(mapper *m, pml_operator_type type, operand *const *inputs, const operand *output);

#endif
