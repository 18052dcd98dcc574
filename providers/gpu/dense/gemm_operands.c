#include "providers/gpu/dense/gemm_operands.h"

#include "base/data_type.h"
#include "base/numeric.h"
#include "base/try.h"
#include "providers/gpu/dense/blocks.h"
#include "providers/gpu/lower.h"

enum {
  PACKED_LANES = 8, /* the widest access of any engine, so that all share one packed layout */
  INTEGER_LANES = 16,
  /* An operand with awkward strides is packed if each element is used this often, in a product of
   * at least this many terms. */
  PACKING_REUSE = 128,
  PACKING_TERMS = 1 << 25
};

static ir_view distinct_batches(const ir_view *view, uint32_t batch_rank) {
  ir_view distinct = *view;
  for (uint32_t axis = 0; axis < batch_rank; axis++)
    if (distinct.strides[axis] == 0) distinct.sizes[axis] = 1;
  return distinct;
}

/* Copies `source`, padding its last axis to a multiple of `lanes`, and gives the padded view. The
 * padding is never written. Axes below `batch_rank` that repeat their elements stay that way. */
static pml_status pack_rows(gpu_compiler *compiler, const gemm_operands *found,
                            const ir_view *source, uint32_t batch_rank, uint32_t lanes,
                            ir_view *out_packed) {
  ir_view distinct = distinct_batches(source, batch_rank);
  uint32_t last = source->rank - 1;
  ir_view padded = distinct;
  padded.sizes[last] = (uint32_t)round_up(source->sizes[last], lanes);
  pml_data_type type = found->narrows ? PML_BFLOAT16 : source->type;
  padded = ir_new_tensor(compiler->program, type, padded.rank, padded.sizes);
  ir_view filled = ir_view_slice(&padded, last, 0, source->sizes[last]);
  TRY(gpu_emit_copy(compiler, &filled, &distinct));

  ir_view shape = *source;
  shape.sizes[last] = padded.sizes[last];
  *out_packed = ir_view_broadcast(&padded, shape.rank, shape.sizes);
  return PML_OK;
}

ir_view gemm_transpose(const ir_view *view) {
  uint32_t order[PML_MAX_RANK];
  for (uint32_t axis = 0; axis < view->rank; axis++) order[axis] = axis;
  order[view->rank - 2] = view->rank - 1;
  order[view->rank - 1] = view->rank - 2;
  return ir_view_permute(view, view->rank, order);
}

static pml_status pack_left(gpu_compiler *compiler, gemm_operands *found) {
  gemm_work *work = &found->work;
  ir_view packed = gemm_transpose(&work->left);
  TRY(pack_rows(compiler, found, &packed, work->batch_rank, PACKED_LANES, &work->left));
  work->left = gemm_transpose(&work->left);
  return PML_OK;
}

pml_status gemm_pack_right(gpu_compiler *compiler, gemm_operands *found) {
  gemm_work *work = &found->work;
  ir_view source = work->right;
  uint32_t batch_rank = work->batch_rank;
  found->right_in_panels = work->problem.n % GEMM_PANEL_COLUMNS == 0 && source.rank < PML_MAX_RANK;
  if (found->right_in_panels) {
    uint32_t panel_axis = source.rank - 1, order[PML_MAX_RANK];
    source = ir_view_split_axis(&source, panel_axis, GEMM_PANEL_COLUMNS);
    for (uint32_t axis = 0; axis < source.rank; axis++)
      order[axis] = axis > batch_rank && axis <= panel_axis ? axis - 1 : axis;
    order[batch_rank] = panel_axis;
    source = ir_view_permute(&source, source.rank, order);
  }
  ir_view packed;
  TRY(pack_rows(compiler, found, &source, batch_rank, PACKED_LANES, &packed));

  uint32_t depth_axis = batch_rank + found->right_in_panels;
  uint32_t columns = packed.sizes[packed.rank - 1];
  packed.rank = depth_axis + 2;
  packed.sizes[depth_axis] = work->problem.k;
  packed.strides[depth_axis] = columns;
  packed.sizes[depth_axis + 1] = columns;
  packed.strides[depth_axis + 1] = 1;
  work->right = packed;
  return PML_OK;
}

/* Integers go into {batch..., n, padded k}, whatever the engine. */
static pml_status pack_right_columns(gpu_compiler *compiler, gemm_work *work) {
  uint32_t batch_rank = work->batch_rank, rank = work->right.rank, order[PML_MAX_RANK];
  for (uint32_t axis = 0; axis < rank; axis++) order[axis] = axis - (axis > batch_rank);
  order[batch_rank] = rank - 1;
  ir_view source = ir_view_permute(&work->right, rank, order), shape = source;
  shape.rank = batch_rank + 2;
  shape.sizes[batch_rank + 1] = (uint32_t)round_up(work->problem.k, INTEGER_LANES);
  source = distinct_batches(&source, batch_rank);
  ir_view packed = distinct_batches(&shape, batch_rank), filled;
  packed = ir_new_tensor(compiler->program, source.type, packed.rank, packed.sizes);
  ir_view depths = ir_view_slice(&packed, batch_rank + 1, 0, work->problem.k);
  ir_view_reshape(&depths, rank, source.sizes, &filled);
  packed = ir_view_broadcast(&packed, shape.rank, shape.sizes);
  work->right = gemm_transpose(&packed);
  return gpu_emit_copy(compiler, &filled, &source);
}

/* Into an image with a row for each batch and depth. */
static pml_status pack_right_image(gpu_compiler *compiler, gemm_operands *found) {
  gemm_work *work = &found->work;
  ir_view packed;
  TRY(pack_rows(compiler, found, &work->right, 0, 4, &packed));
  uint32_t sizes[] = {work->problem.batch * work->problem.k, packed.sizes[packed.rank - 1]};
  packed = ir_view_dense(packed.buffer, packed.type, 2, sizes);
  found->right_is_image = true;
  return gpu_emit_image(compiler, &packed, &work->right);
}

static bool is_wide(const ir_view *view, uint32_t axis, uint32_t lanes) {
  return view->sizes[axis] % lanes == 0 && gpu_view_is_wide(view, axis, lanes);
}

static bool packing_pays(const gemm_problem *problem, uint64_t reuse) {
  double terms = (double)problem->m * problem->n * problem->k * problem->batch;
  return reuse >= PACKING_REUSE && terms >= PACKING_TERMS;
}

bool gemm_can_pack(const gpu_compiler *compiler, const ir_view *view, uint32_t batch_rank) {
  ir_view padded = distinct_batches(view, batch_rank);
  uint32_t lanes = data_type_is_float(view->type) ? PACKED_LANES : INTEGER_LANES;
  padded.sizes[view->rank - 1] = (uint32_t)round_up(view->sizes[view->rank - 1], lanes);
  padded = ir_view_dense(view->buffer, view->type, view->rank, padded.sizes);
  return gpu_view_fits(compiler->device, &padded);
}

/* A convolution wants its input with channels last. */
static pml_status prepare_input(gpu_compiler *compiler, uint32_t lanes, gemm_operands *found) {
  gemm_work *work = &found->work;
  if (work->channel_count % lanes != 0) return PML_OK;
  found->left_wide = gpu_view_is_wide(&work->left, 1, lanes);
  uint64_t reuse = (uint64_t)work->problem.n * (work->problem.k / work->channel_count);
  ir_view source = ir_view_permute(&work->left, 5, (const uint32_t[]){0, 2, 3, 4, 1}), packed;
  if (found->left_wide || !packing_pays(&work->problem, reuse) ||
      !gemm_can_pack(compiler, &source, 0))
    return PML_OK;
  TRY(pack_rows(compiler, found, &source, 0, lanes, &packed));
  work->left = ir_view_permute(&packed, 5, (const uint32_t[]){0, 4, 1, 2, 3});
  found->left_wide = true;
  return PML_OK;
}

static pml_status prepare_left(gpu_compiler *compiler, const gemm_choice *choice, uint32_t lanes,
                               gemm_operands *found) {
  gemm_work *work = &found->work;
  gemm_device device = dense_describe_device(compiler);
  gemm_geometry unused;
  found->left_wide = is_wide(&work->left, work->left.rank - 1, lanes);
  if (choice->engine == GEMM_MATRIX_VECTOR ||
      !gemm_lay_out(&device, gemm_factor_type(&work->problem), choice, true, &unused))
    return PML_OK;

  ir_view columns = gemm_transpose(&work->left);
  bool packs = choice->packing == GEMM_BOTH_PACKED;
  if (!packs && found->left_wide) return PML_OK;
  found->left_transposed = is_wide(&columns, columns.rank - 1, lanes);
  if (!found->left_transposed && (packs || packing_pays(&work->problem, work->problem.n)) &&
      gemm_can_pack(compiler, &columns, work->batch_rank)) {
    TRY(pack_left(compiler, found));
    found->left_transposed = true;
  }
  found->left_wide |= found->left_transposed;
  return PML_OK;
}

static pml_status prepare_right(gpu_compiler *compiler, const gemm_choice *choice, uint32_t lanes,
                                gemm_operands *found) {
  const gemm_work *work = &found->work;
  const ir_view *right = &work->right;
  if (is_blockwise(work->step)) return blocks_pack(compiler, work->step, &found->work.right);
  if (choice->packing == GEMM_RIGHT_IMAGE && gpu_can_be_image(compiler, right))
    return pack_right_image(compiler, found);
  found->right_wide = is_wide(right, right->rank - 1, lanes);
  bool packs = choice->packing != GEMM_NATIVE ||
               (!found->right_wide && packing_pays(&work->problem, work->problem.m));
  if (work->problem.convolution || (packs && gemm_can_pack(compiler, right, work->batch_rank))) {
    found->right_wide = true;
    return gemm_pack_right(compiler, found);
  }
  found->right_transposed = choice->engine == GEMM_MATRIX_VECTOR && !found->right_wide &&
                            is_wide(right, right->rank - 2, lanes);
  return PML_OK;
}

/* Both operands of an integer product want their depths adjacent. */
static pml_status prepare_integers(gpu_compiler *compiler, const gemm_choice *choice,
                                   gemm_operands *found) {
  gemm_work *work = &found->work;
  const gemm_problem *problem = &work->problem;
  ir_view left = work->left;
  if (problem->convolution) {
    TRY(prepare_input(compiler, INTEGER_LANES, found));
    found->left_in_words = work->channel_count % 4 == 0 && gpu_view_is_wide(&left, 1, 4);
  } else {
    found->left_wide = is_wide(&left, left.rank - 1, INTEGER_LANES);
    found->left_in_words = is_wide(&left, left.rank - 1, 4);
    if (!found->left_wide && !found->left_in_words && packing_pays(problem, problem->n) &&
        gemm_can_pack(compiler, &left, work->batch_rank)) {
      TRY(pack_rows(compiler, found, &left, work->batch_rank, INTEGER_LANES, &work->left));
      found->left_wide = true;
    }
  }

  ir_view columns = gemm_transpose(&work->right);
  found->right_transposed = true;
  found->right_wide = !problem->convolution && is_wide(&columns, columns.rank - 1, INTEGER_LANES);
  bool packs =
      choice->packing != GEMM_NATIVE || (!found->right_wide && packing_pays(problem, problem->m));
  if (!problem->convolution && !(packs && gemm_can_pack(compiler, &columns, work->batch_rank)))
    return PML_OK;
  found->right_wide = true;
  return pack_right_columns(compiler, work);
}

pml_status gemm_prepare_operands(gpu_compiler *compiler, const gemm_work *work,
                                 const gemm_choice *choice, gemm_operands *out_operands) {
  uint32_t lanes = gemm_lanes(choice->engine, work->problem.type);
  *out_operands = (gemm_operands){
      .work = *work, .narrows = work->problem.reduced && choice->engine == GEMM_MATRIX_UNITS};
  if (work->problem.type == PML_INT8) return prepare_integers(compiler, choice, out_operands);
  TRY(work->problem.convolution ? prepare_input(compiler, lanes, out_operands)
                                : prepare_left(compiler, choice, lanes, out_operands));
  return prepare_right(compiler, choice, lanes, out_operands);
}
