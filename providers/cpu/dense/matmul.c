#include "base/shape.h"
#include "providers/cpu/dense/gemm.h"
#include "providers/cpu/dense/selectors.h"

static void gather_rows(const cpu_call *call, const dense_rows *part, real *to, size_t stride) {
  const ir_view *left = &call->step->inputs[0];
  cpu_tile from =
      dense_tile(left, call->inputs[0], part->product, part->first_row, part->first_depth);
  cpu_load_tile(to, (ptrdiff_t)stride, &from, left->type, part->rows, part->depth);
}

/* Whether computing the transposed product puts the output's contiguous axis across the vectors. */
static bool prefers_transposed(const cpu_compiler *compiler, const ir_step *step) {
  const ir_view *output = &step->outputs[0];
  uint32_t rows = output->sizes[output->rank - 2], columns = output->sizes[output->rank - 1];
  if (columns == 1) return rows > 1;
  if (ir_is_weight(compiler->program, &step->inputs[1])) return false;
  return rows >= LANES && output->strides[output->rank - 2] == 1;
}

static void transpose_product(dense_draft *draft) {
  ir_view left = draft->inputs[0], *view;
  draft->inputs[0] = dense_swap_last_axes(&draft->inputs[1]);
  draft->inputs[1] = dense_swap_last_axes(&left);
  for (uint32_t i = 0; (view = dense_epilogue_view(draft, i)); i++)
    *view = dense_swap_last_axes(view);
}

/* Packs each distinct right matrix once. */
static void pack_right(cpu_compiler *compiler, dense_draft *draft, const dense_gemm *gemm) {
  ir_view source = dense_swap_last_axes(&draft->inputs[1]);
  uint32_t batch_rank = source.rank - 2;
  for (uint32_t axis = 0; axis < batch_rank; axis++)
    if (source.strides[axis] == 0) source.sizes[axis] = 1;
  ir_view distinct = source, *views = &distinct;
  ir_views_coalesce(&views, 1, 0, batch_rank);
  ir_view packed = dense_emit_packing(compiler, &distinct, 1);
  dense_use_packed(draft, &packed);

  int64_t stride = (int64_t)(round_up(gemm->columns, PANEL) * gemm->depth);
  for (uint32_t axis = batch_rank; axis-- > 0; stride *= source.sizes[axis])
    draft->inputs[1].strides[axis] = source.sizes[axis] > 1 ? stride : 0;
}

/* A tile's rows must not all compete for one set of the first-level cache. */
static bool reads_in_place(const ir_view *left, const dense_gemm *gemm) {
  enum { SET_PERIOD = 4096, LEAST_WAYS = 8 };
  if (!dense_is_readable(left, left->rank - 1)) return false;
  bool collides = left->strides[left->rank - 2] * sizeof(real) % (SET_PERIOD / 2) == 0;
  return !collides || MIN(gemm->rows, TILE_ROWS) < LEAST_WAYS;
}

void dense_select_matmul(cpu_compiler *compiler, const ir_step *step) {
  dense_draft draft;
  dense_start_draft(&draft, step);
  if (prefers_transposed(compiler, step)) transpose_product(&draft);
  const ir_view *left = &draft.inputs[0], *right = &draft.inputs[1];
  uint32_t last = left->rank - 1;
  bool weight = ir_is_weight(compiler->program, right);
  if (left->sizes[last - 1] == 1 && (!weight || right->sizes[last] == 1) &&
      (dense_is_readable(right, last) || dense_is_readable(right, last - 1))) {
    dense_select_matvec(compiler, &draft.step);
    return;
  }

  dense_gemm *gemm = CPU_NEW(compiler, dense_gemm);
  if (!gemm) return;
  gemm->product_count = shape_element_count(last - 1, left->sizes);
  gemm->rows = left->sizes[last - 1];
  gemm->depth = left->sizes[last];
  gemm->columns = right->sizes[last];
  gemm->gather = reads_in_place(left, gemm) ? NULL : gather_rows;
  gemm->packed = weight;
  if (weight) pack_right(compiler, &draft, gemm);
  dense_emit_gemm(compiler, &draft.step, gemm, last, weight ? "matmul.packed" : "matmul");
}
