#include "base/numeric.h"
#include "base/try.h"
#include "providers/gpu/dense/blocks.h"
#include "providers/gpu/dense/thin.h"
#include "providers/gpu/lower.h"

enum { FEW_COLUMNS = 4, LONG_DEPTH = 256 };

static uint64_t batch_count(const ir_view *output) {
  uint64_t count = 1;
  for (uint32_t axis = 0; axis + 2 < output->rank; axis++) count *= output->sizes[axis];
  return count;
}

/* The kernels want the right operand and the result contiguous along their columns, and few rows
 * rather than few columns. */
static bool is_better_transposed(const ir_step *step) {
  const ir_view *a = &step->inputs[0], *output = &step->outputs[0];
  uint32_t rows = output->rank - 2, columns = output->rank - 1;
  uint32_t m = output->sizes[rows], n = output->sizes[columns];
  if (is_blockwise(step)) return false;
  if (n <= FEW_COLUMNS && m > n && a->sizes[columns] >= LONG_DEPTH) return true;
  return m > FEW_COLUMNS && output->strides[rows] == 1 && a->strides[rows] == 1;
}

static gemm_work describe(const gpu_compiler *compiler, const ir_step *step) {
  uint32_t batch_rank = step->outputs[0].rank - 2;
  gemm_work work = {.step = step,
                    .left = step->inputs[0],
                    .right = step->inputs[1],
                    .batch_rank = batch_rank,
                    .result_counts = {batch_rank, 1, 1}};
  for (uint32_t axis = 0; axis < batch_rank + 2; axis++) work.result_order[axis] = axis;
  bool swapped = is_better_transposed(step);
  if (swapped) {
    work.left = gemm_transpose(&step->inputs[1]);
    work.right = gemm_transpose(&step->inputs[0]);
    work.result_order[batch_rank] = batch_rank + 1;
    work.result_order[batch_rank + 1] = batch_rank;
  }
  work.problem = (gemm_problem){.m = work.left.sizes[batch_rank],
                                .n = work.right.sizes[batch_rank + 1],
                                .k = work.left.sizes[batch_rank + 1],
                                .batch = (uint32_t)batch_count(&step->outputs[0]),
                                .right_constant = ir_is_weight(compiler->program, &work.right)};
  gemm_describe_types(compiler, &work, swapped);
  return work;
}

static pml_status lower_with(gpu_compiler *compiler, const ir_step *step, const void *choice) {
  gemm_work work = describe(compiler, step);
  return gemm_emit(compiler, &work, choice);
}

pml_status gpu_lower_matmul(gpu_compiler *compiler, const ir_step *step) {
  if (step->kernel) return thin_product_lower(compiler, step->kernel);
  gemm_problem problem = describe(compiler, step).problem;
  TRY(gemm_check_size(compiler, "the product's element count",
                      ir_view_element_count(&step->outputs[0])));
  TRY(gemm_check_size(compiler, "the product's depth", problem.k));
  if (is_blockwise(step) && !(blocks_are_whole_units(step) && blocks_can_pack(compiler, step)))
    return blocks_are_whole_units(step) && problem.n > BLOCKS_STRIP_COLUMNS
               ? gpu_lower_halves(compiler, step, step->outputs->rank - 1)
               : gpu_lower_as_float_product(compiler, step);
  return dense_lower_with_best_choice(compiler, step, &problem, lower_with);
}
