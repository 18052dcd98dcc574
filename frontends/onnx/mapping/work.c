#include "frontends/onnx/mapping/work.h"

#include "frontends/onnx/mapping/extents.h"
#include "frontends/onnx/mapping/mapper.h"

/* Moving an element takes about as long as this many multiply-adds. */
enum { ELEMENT_WORK = 8, LEAST_WEIGHT_COUNT = 4096 };

void count_work(mapper *m, pml_operator_type type, operand *const *inputs, const operand *output) {
  bool dense = type == PML_OPERATOR_GEMM || type == PML_OPERATOR_CONVOLUTION;
  dims shape = output->shape;
  symbol_set growing = symbols_along(m, shape, ALL_AXES) & m->lengths.growing;
  if (growing && dense && !inputs[1]->varies && count_of(inputs[1]) >= LEAST_WEIGHT_COUNT)
    interrupt(m, (interruption){COSTS_TIME, growing});
  m->node_count++;
  if (growing) return;
  double depth = type == PML_OPERATOR_GEMM ? inputs[0]->shape.sizes[inputs[0]->shape.rank - 1]
                 : dense                   ? (double)count_of(inputs[1]) / shape.sizes[1]
                                           : 0;
  axis_set flexible = flexible_axes(shape);
  work_share added = {volume_along(m, shape, flexible), 1,
                      count_of(output) * (depth + ELEMENT_WORK)};
  for (uint32_t axis = 0; axis < shape.rank; axis++)
    if (flexible & AXIS(axis)) added.capacity *= shape.sizes[axis];
  for (work_share *share = m->work.items; share && share < m->work.items + m->work.count; share++) {
    if (share->volume.term != added.volume.term || share->capacity != added.capacity) continue;
    share->at_capacity += added.at_capacity;
    return;
  }
  if (!ARENA_PUSH(&m->pool, &m->work, added)) allocated(m, NULL);
}
