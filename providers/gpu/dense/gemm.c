#include "providers/gpu/dense/gemm.h"

#include <inttypes.h>

#include "base/numeric.h"
#include "base/try.h"
#include "providers/gpu/lower.h"

enum {
  MAX_SIZE = INT32_MAX - (1 << 16),
  PANEL_COLUMNS = 32,
  PACKED_LANES = 8, /* the widest access of any engine, so that all share one packed layout */
  ROW_RUN = 8,
  SUM_GROUP_SIZE = 128,
  SPLITS_AT_ONCE = 8,
  /* An operand with awkward strides is packed if each element is used this often, in a product of
   * at least this many terms. */
  PACKING_REUSE = 128,
  PACKING_TERMS = 1 << 25
};

/* How the kernel finds its operands, once they are packed. */
typedef struct operands {
  gemm_work work;
  bool left_wide, left_transposed;
  bool right_wide, right_transposed, right_in_panels;
} operands;

pml_status gemm_check_size(const gpu_compiler *compiler, const char *what, uint64_t size) {
  if (size <= MAX_SIZE) return PML_OK;
  return compiler->device->host->fail(
      PML_ERROR_UNSUPPORTED, "%s is %" PRIu64 ", past the limit of 32-bit GPU indices", what, size);
}

void gemm_pass_size(gpu_kernel *kernel, const char *name, int64_t value, bool baked) {
  if (baked)
    gpu_kernel_define(kernel, name, value);
  else
    gpu_kernel_argument(kernel, name, value);
}

pml_status gemm_pack_rows(gpu_compiler *compiler, const ir_view *source, uint32_t batch_rank,
                          uint32_t lanes, ir_view *out_packed) {
  ir_view distinct = *source;
  for (uint32_t axis = 0; axis < batch_rank; axis++)
    if (distinct.strides[axis] == 0) distinct.sizes[axis] = 1;
  uint32_t last = source->rank - 1;
  ir_view padded = distinct;
  padded.sizes[last] = (uint32_t)round_up(source->sizes[last], lanes);
  padded = ir_new_tensor(compiler->program, source->type, padded.rank, padded.sizes);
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

static pml_status pack_left(gpu_compiler *compiler, gemm_work *work) {
  ir_view packed = gemm_transpose(&work->left);
  TRY(gemm_pack_rows(compiler, &packed, work->batch_rank, PACKED_LANES, &work->left));
  work->left = gemm_transpose(&work->left);
  return PML_OK;
}

/* Into {batch..., panel, k, PANEL_COLUMNS}, where a tile is a few long runs of memory, or else into
 * {batch..., k, padded n}. Neither depends on m or on the tiles. */
static pml_status pack_right(gpu_compiler *compiler, operands *found) {
  gemm_work *work = &found->work;
  ir_view source = work->right;
  uint32_t batch_rank = work->batch_rank;
  found->right_in_panels = work->problem.n % PANEL_COLUMNS == 0 && source.rank < PML_MAX_RANK;
  if (found->right_in_panels) {
    uint32_t panel_axis = source.rank - 1, order[PML_MAX_RANK];
    source = ir_view_split_axis(&source, panel_axis, PANEL_COLUMNS);
    for (uint32_t axis = 0; axis < source.rank; axis++)
      order[axis] = axis > batch_rank && axis <= panel_axis ? axis - 1 : axis;
    order[batch_rank] = panel_axis;
    source = ir_view_permute(&source, source.rank, order);
  }
  ir_view packed;
  TRY(gemm_pack_rows(compiler, &source, batch_rank, PACKED_LANES, &packed));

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

static bool is_wide(const ir_view *view, uint32_t axis, uint32_t lanes) {
  return view->sizes[axis] % lanes == 0 && gpu_view_is_wide(view, axis, lanes);
}

bool gemm_left_is_wide(const gemm_work *work, uint32_t lanes) {
  if (!work->problem.convolution) return is_wide(&work->left, work->left.rank - 1, lanes);
  return work->channel_count % lanes == 0 && gpu_view_is_wide(&work->left, 1, lanes);
}

static bool packing_pays(const gemm_problem *problem, uint32_t reuse) {
  double terms = (double)problem->m * problem->n * problem->k * problem->batch;
  return reuse >= PACKING_REUSE && terms >= PACKING_TERMS;
}

/* Whether the padded copy of an operand fits one binding. */
static bool can_pack(const gpu_compiler *compiler, const ir_view *view, uint32_t batch_rank) {
  ir_view padded = *view;
  for (uint32_t axis = 0; axis < batch_rank; axis++)
    if (padded.strides[axis] == 0) padded.sizes[axis] = 1;
  padded.sizes[view->rank - 1] = (uint32_t)round_up(view->sizes[view->rank - 1], PACKED_LANES);
  padded = ir_view_dense(view->buffer, view->type, view->rank, padded.sizes);
  return gpu_view_fits(compiler->device, &padded);
}

static pml_status prepare_left(gpu_compiler *compiler, const gemm_choice *choice, uint32_t lanes,
                               operands *found) {
  gemm_work *work = &found->work;
  gemm_device device = dense_describe_device(compiler);
  gemm_geometry unused;
  found->left_wide = gemm_left_is_wide(work, lanes);
  if (work->problem.convolution || choice->engine == GEMM_MATRIX_VECTOR ||
      !gemm_lay_out(&device, work->problem.type, choice, true, &unused))
    return PML_OK;

  ir_view columns = gemm_transpose(&work->left);
  bool packs = choice->packing == GEMM_BOTH_PACKED;
  if (!packs && found->left_wide) return PML_OK;
  found->left_transposed = is_wide(&columns, columns.rank - 1, lanes);
  if (!found->left_transposed && (packs || packing_pays(&work->problem, work->problem.n)) &&
      can_pack(compiler, &columns, work->batch_rank)) {
    TRY(pack_left(compiler, work));
    found->left_transposed = true;
  }
  found->left_wide |= found->left_transposed;
  return PML_OK;
}

static pml_status prepare_right(gpu_compiler *compiler, const gemm_choice *choice, uint32_t lanes,
                                operands *found) {
  const gemm_work *work = &found->work;
  const ir_view *right = &work->right;
  found->right_wide = is_wide(right, right->rank - 1, lanes);
  bool packs = choice->packing != GEMM_NATIVE ||
               (!found->right_wide && packing_pays(&work->problem, work->problem.m));
  if (work->problem.convolution || (packs && can_pack(compiler, right, work->batch_rank))) {
    found->right_wide = true;
    return pack_right(compiler, found);
  }
  found->right_transposed = choice->engine == GEMM_MATRIX_VECTOR && !found->right_wide &&
                            is_wide(right, right->rank - 2, lanes);
  return PML_OK;
}

/* What many layers have in common is baked in, and the rest stays an argument, so that layers share
 * pipelines. A software device bakes nothing: there, compiling costs more than running. */
static void pass_window(gpu_compiler *compiler, gpu_kernel *kernel, const gemm_work *work,
                        bool wide) {
  static const char *const names[3][6] = {
      {"window_d", "stride_d", "dilation_d", "padding_d", "input_d", "output_d"},
      {"window_h", "stride_h", "dilation_h", "padding_h", "input_h", "output_h"},
      {"window_w", "stride_w", "dilation_w", "padding_w", "input_w", "output_w"}};
  const ir_window *window = &work->window;
  bool bakes = compiler->device->capabilities.device_class != GPU_CLASS_SOFTWARE;
  for (uint32_t axis = 0; axis < 3; axis++) {
    uint32_t input = work->left.sizes[2 + axis], output = work->positions[axis];
    bool flat = (bakes || axis == 0) && input == 1 && output == 1 && window->sizes[axis] == 1;
    gemm_pass_size(kernel, names[axis][0], window->sizes[axis], flat || bakes);
    gemm_pass_size(kernel, names[axis][1], window->strides[axis],
                   flat || (bakes && window->transposed));
    gemm_pass_size(kernel, names[axis][2], window->dilations[axis], flat || bakes);
    gemm_pass_size(kernel, names[axis][3], window->padding[axis], flat);
    gemm_pass_size(kernel, names[axis][4], input, flat);
    gemm_pass_size(kernel, names[axis][5], output, flat);
  }
  gpu_kernel_define(kernel, "TRANSPOSED", window->transposed);
  gemm_pass_size(kernel, "channel_count", work->channel_count,
                 work->channel_count == 1 || (bakes && !wide));
}

void gemm_bind_left(gpu_compiler *compiler, gpu_kernel *kernel, const gemm_work *work, bool wide) {
  gpu_axes axes = {3, {work->batch_rank, 1, 1}};
  if (work->problem.convolution) {
    axes = (gpu_axes){5, {1, 1, 1, 1, 1}};
    pass_window(compiler, kernel, work, wide);
  }
  gpu_kernel_define(kernel, "LEFT_WIDE", wide);
  gpu_kernel_tensor(kernel, "left", &work->left, GPU_READ, &axes);
}

static void pass_result_shape(gpu_kernel *kernel, const gemm_problem *problem, bool split) {
  gpu_kernel_define(kernel, "CONVOLUTION", problem->convolution);
  gpu_kernel_define(kernel, "SPLIT", split);
  gpu_kernel_define(kernel, "RAGGED_COLUMNS", !split && problem->n % 4 != 0);
  gpu_kernel_argument(kernel, "row_count", problem->m);
  gpu_kernel_argument(kernel, "column_count", problem->n);
}

void gemm_bind_result(gpu_kernel *kernel, const gemm_work *work) {
  const uint32_t *counts = work->result_counts;
  pass_result_shape(kernel, &work->problem, false);
  gpu_kernel_epilogue(kernel, work->step,
                      &(gpu_axes){3, {counts[0], counts[1], counts[2]}, work->result_order});
}

/* Partial sums are {batch * splits, m, padded n}. */
static void bind_partial_sums(gpu_kernel *kernel, const ir_view *sums, uint32_t splits,
                              gpu_access access) {
  gpu_kernel_tensor(kernel, "partial", sums, access, NULL);
  gpu_kernel_argument(kernel, "partial_pitch", sums->sizes[2]);
  gpu_kernel_argument(kernel, "split_count", splits);
}

static pml_status emit_split_sum(gpu_compiler *compiler, const gemm_work *work, const ir_view *sums,
                                 uint32_t splits) {
  const gemm_problem *problem = &work->problem;
  gpu_kernel *kernel = gpu_kernel_begin(compiler, "gemm_split_sum", problem->type, SUM_GROUP_SIZE);
  gpu_kernel_name(kernel, "sum of %u splits", splits);
  gpu_kernel_define(kernel, "SPLITS_AT_ONCE", SPLITS_AT_ONCE);
  bind_partial_sums(kernel, sums, splits, GPU_READ);
  gemm_bind_result(kernel, work);
  uint64_t vectors = (uint64_t)problem->m * sums->sizes[2] / 4;
  return gpu_kernel_emit(kernel, divide_up(vectors, SUM_GROUP_SIZE), 1, problem->batch);
}

static void define_tiles(gpu_kernel *kernel, const gemm_tiles *tiles,
                         const gemm_geometry *geometry) {
  const struct {
    const char *name;
    uint32_t value;
  } macros[] = {{"TILE_M", tiles->m},
                {"TILE_N", tiles->n},
                {"TILE_K", tiles->k},
                {"PART_M", tiles->part_m},
                {"PART_N", tiles->part_n},
                {"SLICES", tiles->slices},
                {"STAGES", tiles->stages},
                {"LANES", geometry->lanes},
                {"LEFT_PITCH", geometry->left_pitch},
                {"RIGHT_PITCH", geometry->right_pitch},
                {"LEFT_PIECES", geometry->left_vectors},
                {"STAGE_PIECES", geometry->stage_vectors},
                {"BAND_ROWS", geometry->band_rows},
                {"BAND_PITCH", geometry->band_pitch},
                {"SHARED_PIECES", geometry->shared_vectors}};
  for (size_t i = 0; i < COUNT_OF(macros); i++)
    gpu_kernel_define(kernel, macros[i].name, macros[i].value);
}

static void use_matrix_units(gpu_compiler *compiler, gpu_kernel *kernel) {
  const gpu_capabilities *capabilities = &compiler->device->capabilities;
  gpu_kernel_use(kernel,
                 GPU_MATRIX_UNITS | GPU_SUBGROUPS | (capabilities->features & GPU_HALF_MATH));
  gpu_kernel_define(kernel, "MATRIX_M", capabilities->matrix_m);
  gpu_kernel_define(kernel, "MATRIX_N", capabilities->matrix_n);
  gpu_kernel_define(kernel, "MATRIX_K", capabilities->matrix_k);
}

static void bind_operands(gpu_compiler *compiler, gpu_kernel *kernel, const operands *found) {
  const gemm_work *work = &found->work;
  gemm_bind_left(compiler, kernel, work, found->left_wide);
  gpu_kernel_define(kernel, "LEFT_TRANSPOSED", found->left_transposed);
  gpu_kernel_define(kernel, "RIGHT_WIDE", found->right_wide);
  gpu_kernel_define(kernel, "RIGHT_TRANSPOSED", found->right_transposed);
  gpu_kernel_define(kernel, "PANEL_COLUMNS", found->right_in_panels ? PANEL_COLUMNS : 0);
  gpu_kernel_tensor(kernel, "right", &work->right, GPU_READ,
                    &(gpu_axes){4, {work->batch_rank, found->right_in_panels, 1, 1}});
  gpu_kernel_argument(kernel, "depth_count", work->problem.k);
}

/* `sums` is absent unless the depth is split. */
static pml_status emit_product(gpu_compiler *compiler, const operands *found,
                               const gemm_choice *choice, const ir_view *sums) {
  const gemm_problem *problem = &found->work.problem;
  const gemm_tiles *tiles = &choice->tiles;
  gemm_device device = dense_describe_device(compiler);
  gemm_geometry geometry;
  if (!gemm_lay_out(&device, problem->type, choice, found->left_transposed, &geometry))
    return compiler->device->host->fail(PML_ERROR_UNSUPPORTED,
                                        "%s passes the device's workgroup or shared memory limit",
                                        gemm_choice_name(choice).text);

  bool vector = choice->engine == GEMM_MATRIX_VECTOR;
  gpu_kernel *kernel = gpu_kernel_begin(compiler, vector ? "gemm_vector" : "gemm_tiled",
                                        problem->type, geometry.threads);
  gpu_kernel_name(kernel, "%s %s", problem->convolution ? "convolution" : "matmul",
                  gemm_choice_name(choice).text);
  if (choice->engine == GEMM_MATRIX_UNITS) use_matrix_units(compiler, kernel);
  define_tiles(kernel, tiles, &geometry);
  bind_operands(compiler, kernel, found);
  gpu_kernel_argument(kernel, "split_steps", gemm_step_count(problem, choice));
  if (ir_view_present(sums)) {
    pass_result_shape(kernel, problem, true);
    bind_partial_sums(kernel, sums, choice->splits, GPU_WRITE);
  } else {
    gemm_bind_result(kernel, &found->work);
  }

  /* Only large tiles are worth a variant of their own. */
  bool large = tiles->m * tiles->n >= 128 * 128;
  uint64_t rows = divide_up(problem->m, tiles->m), columns = divide_up(problem->n, tiles->n);
  uint32_t row_run = large && !vector && rows % ROW_RUN == 0 && columns > ROW_RUN ? ROW_RUN : 1;
  gpu_kernel_define(kernel, "WHOLE_STEPS", large && problem->k % tiles->k == 0);
  gpu_kernel_define(kernel, "ROW_RUN", row_run);
  return gpu_kernel_emit(kernel, columns * row_run, rows / row_run,
                         (uint64_t)problem->batch * choice->splits);
}

pml_status gemm_emit(gpu_compiler *compiler, const gemm_work *work, const gemm_choice *choice) {
  const gemm_problem *problem = &work->problem;
  uint32_t lanes = choice->engine == GEMM_MATRIX_UNITS ? 8 : 4;
  operands found = {.work = *work};
  TRY(prepare_left(compiler, choice, lanes, &found));
  TRY(prepare_right(compiler, choice, lanes, &found));
  if (choice->splits == 1) return emit_product(compiler, &found, choice, &(ir_view){0});

  uint32_t sizes[] = {problem->batch * choice->splits, problem->m,
                      (uint32_t)round_up(problem->n, 4)};
  ir_view sums = ir_new_tensor(compiler->program, ir_register_type(problem->type), 3, sizes);
  TRY(emit_product(compiler, &found, choice, &sums));
  return emit_split_sum(compiler, work, &sums, choice->splits);
}
