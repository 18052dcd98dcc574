#include "frontends/onnx/mapping/work.h"

#include "frontends/onnx/mapping/extents.h"
#include "frontends/onnx/mapping/mapper.h"

/* Moving an element takes about as long as this many multiply-adds. */
enum { ELEMENT_WORK = 8, LEAST_WEIGHT_COUNT = 4096 };

/* An operator that sums products. Those of integers are quicker. */
typedef struct product_kind {
  pml_operator_type type;
  uint32_t weight_slot;
  bool convolves;
  double term_work;
} product_kind;

static const product_kind products[] = {
    {PML_OPERATOR_GEMM, 1, false, 1},
    {PML_OPERATOR_BLOCKWISE_GEMM, 1, false, 0.5},
    {PML_OPERATOR_MATRIX_MULTIPLY_INTEGER, 2, false, 0.25},
    {PML_OPERATOR_MATRIX_MULTIPLY_INTEGER_TO_FLOAT, 3, false, 0.25},
    {PML_OPERATOR_QUANTIZED_LINEAR_MATRIX_MULTIPLY, 3, false, 0.25},
    {PML_OPERATOR_CONVOLUTION, 1, true, 1},
    {PML_OPERATOR_CONVOLUTION_INTEGER, 2, true, 0.25},
    {PML_OPERATOR_QUANTIZED_LINEAR_CONVOLUTION, 3, true, 0.25},
};

static product_kind product_kind_of(pml_operator_type type) {
  for (size_t i = 0; i < COUNT_OF(products); i++)
    if (products[i].type == type) return products[i];
  return (product_kind){0};
}

void count_work(mapper *m, pml_operator_type type, operand *const *inputs, const operand *output) {
  product_kind kind = product_kind_of(type);
  const operand *weights = kind.type ? inputs[kind.weight_slot] : NULL;
  dims shape = output->shape;
  symbol_set growing = symbols_along(m, shape, ALL_AXES) & m->lengths.growing;
  if (growing && weights && !weights->varies && count_of(weights) >= LEAST_WEIGHT_COUNT)
    interrupt(m, (interruption){COSTS_TIME, growing});
  if (growing) return;
  double depth = !weights         ? 0
                 : kind.convolves ? (double)count_of(weights) / shape.sizes[1]
                                  : inputs[0]->shape.sizes[inputs[0]->shape.rank - 1];
  axis_set flexible = flexible_axes(shape);
  work_share added = {volume_along(m, shape, flexible), 1,
                      count_of(output) * (depth * kind.term_work + ELEMENT_WORK)};
  for (uint32_t axis = 0; axis < shape.rank; axis++)
    if (flexible & AXIS(axis)) added.capacity *= shape.sizes[axis];
  for (work_share *share = m->work.items; share && share < m->work.items + m->work.count; share++) {
    if (share->volume.term != added.volume.term || share->capacity != added.capacity) continue;
    share->at_capacity += added.at_capacity;
    return;
  }
  if (!ARENA_PUSH(&m->pool, &m->work, added)) allocated(m, NULL);
}
