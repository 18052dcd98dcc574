#include "base/shape.h"
#include "providers/cpu/bfloat16/engine.h"
#include "providers/cpu/dense/matvec.h"
#include "providers/cpu/dense/selectors.h"

static void gather_rows(const cpu_call *call, const dense_gemm *gemm, const dense_rows *part,
                        real *to) {
  const ir_view *left = &call->step->inputs[0];
  cpu_tile from =
      dense_tile(left, call->inputs[0], part->product, part->first_row, part->first_depth);
  cpu_load_tile(to, (ptrdiff_t)gemm->left_stride, &from, left->type, part->rows, part->depth);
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
  int64_t stride = dense_pack_right(compiler, draft, gemm, &distinct, 1);
  for (uint32_t axis = batch_rank; axis-- > 0; stride *= source.sizes[axis])
    draft->inputs[1].strides[axis] = source.sizes[axis] > 1 ? stride : 0;
}

/* Whether the left matrix makes so many blocks that each should not pack the right one again. */
static bool packs_ahead(const cpu_compiler *compiler, const dense_gemm *gemm) {
  return gemm->plan.grid.rows * MAX(gemm->depth, 256) * sizeof(real) > compiler->level2_size;
}

/* To the kernel that skips zeros, a matmul is a convolution of one line by one tap. */
static dense_plan *skip_zeros(cpu_compiler *compiler, const ir_view *left, dense_gemm *gemm) {
  const dense_grid *grid = &gemm->plan.grid;
  if (!gemm->packed || gemm->engine || grid->matrix_count > 1 ||
      !dense_is_readable(left, left->rank - 1))
    return &gemm->plan;
  dense_axis point = {.inputs = 1, .outputs = 1, .taps = 1, .stride = 1, .dilation = 1};
  dense_geometry geometry = {.axes = {point, point, point},
                             .images = 1,
                             .groups = 1,
                             .input_channels = gemm->depth,
                             .output_channels = grid->columns};
  geometry.axes[WIDTH].inputs = geometry.axes[WIDTH].outputs = (ptrdiff_t)grid->rows;
  geometry.axes[WIDTH].pitch = left->strides[left->rank - 2];
  return dense_plan_sparse(compiler, &geometry, gemm, &gemm->plan);
}

void dense_select_matmul(cpu_compiler *compiler, const ir_step *step) {
  if (dense_try_chain(compiler, step)) return;
  dense_draft draft;
  dense_start_draft(&draft, step);
  if (prefers_transposed(compiler, step)) transpose_product(&draft);
  const ir_view *left = &draft.inputs[0], *right = &draft.inputs[1];
  uint32_t last = left->rank - 1;
  bool weight = ir_is_weight(compiler->program, right);
  if (left->sizes[last - 1] == 1 && (!weight || right->sizes[last] == 1) &&
      dense_suits_matvec(right)) {
    dense_select_matvec(compiler, &draft.step);
    return;
  }

  dense_gemm *gemm = CPU_NEW(compiler, dense_gemm);
  if (!gemm) return;
  gemm->plan.grid = (dense_grid){shape_element_count(last - 1, left->sizes), left->sizes[last - 1],
                                 right->sizes[last]};
  gemm->depth = left->sizes[last];
  gemm->left_stride = (size_t)left->strides[last - 1];
  gemm->engine = bfloat16_engine_for(compiler, &draft.step);
  if (!gemm->engine && (!dense_is_readable(left, last) || dense_rows_collide(gemm)))
    gemm->gather = gather_rows;
  gemm->packed = weight || gemm->engine || packs_ahead(compiler, gemm);
  if (gemm->packed) pack_right(compiler, &draft, gemm);
  if (!weight || gemm->engine || !dense_plan_streams(compiler, &draft.step, gemm))
    dense_plan_gemm(compiler, &draft.step, gemm, last, gemm->packed ? "matmul.packed" : "matmul");
  cpu_emit(compiler, &draft.step, &skip_zeros(compiler, left, gemm)->kernel);
}
