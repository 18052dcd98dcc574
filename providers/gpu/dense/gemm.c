#include "providers/gpu/dense/gemm.h"

#include <inttypes.h>

#include "base/data_type.h"
#include "base/numeric.h"
#include "base/try.h"
#include "providers/common/edit.h"
#include "providers/gpu/dense/blocks.h"
#include "providers/gpu/dense/gemm_operands.h"

enum { MAX_SIZE = INT32_MAX - (1 << 16), MAX_SMALL_INDEX = 1 << 21 };
enum { ROW_RUN = 8, SUM_GROUP_SIZE = 128, SPLITS_AT_ONCE = 8 };

pml_status gemm_check_size(const gpu_compiler *compiler, const char *what, uint64_t size) {
  if (size <= MAX_SIZE) return PML_OK;
  return compiler->device->host->fail(
      PML_ERROR_UNSUPPORTED, "%s is %" PRIu64 ", past the limit of 32-bit GPU indices", what, size);
}

void gemm_define_all(gpu_kernel *kernel, const gemm_macro *macros, size_t count) {
  for (size_t i = 0; i < count; i++) gpu_kernel_define(kernel, macros[i].name, macros[i].value);
}

void gemm_pass_size(gpu_kernel *kernel, const char *name, int64_t value, bool baked) {
  if (baked)
    gpu_kernel_define(kernel, name, value);
  else
    gpu_kernel_argument(kernel, name, value);
}

void gemm_describe_types(const gpu_compiler *compiler, gemm_work *work, bool swapped) {
  const ir_step *step = work->step;
  work->problem.type = step->inputs[IR_PRODUCT_A].type;
  work->problem.reduced = ir_product_form_of(step) == IR_PRODUCT_FLOAT &&
                          dense_may_reduce(compiler, work->problem.type);
  if (ir_product_form_of(step) != IR_PRODUCT_INTEGER) return;
  work->problem.type = PML_INT8;
  work->left_zero = step->inputs[swapped ? IR_PRODUCT_B_ZERO : IR_PRODUCT_A_ZERO];
  work->right_zero = step->inputs[swapped ? IR_PRODUCT_A_ZERO : IR_PRODUCT_B_ZERO];
}

static pml_data_type sum_type(const gemm_problem *problem) {
  return problem->type == PML_INT8 ? PML_UINT32 : ir_register_type(problem->type);
}

gpu_kernel *gemm_kernel_begin(gpu_compiler *compiler, const char *file, const gemm_problem *problem,
                              uint32_t group_size) {
  gpu_kernel *kernel = gpu_kernel_begin(compiler, file, sum_type(problem), group_size);
  gpu_kernel_define(kernel, "INTEGER", problem->type == PML_INT8);
  if (problem->type == PML_INT8)
    gpu_kernel_use(kernel, compiler->device->capabilities.features & GPU_PACKED_DOT);
  return kernel;
}

uint32_t gemm_streaming_threads(const gemm_device *device) {
  uint32_t threads = device->device_class == GPU_CLASS_SOFTWARE ? 64
                     : device->device_class == GPU_CLASS_MOBILE ? 128
                                                                : 512;
  while (threads > device->max_threads) threads /= 2;
  return threads;
}

/* What many layers have in common is baked in, and the rest stays an argument, so that layers share
 * pipelines. A software device bakes nothing: there, compiling costs more than running. */
static void pass_window(gpu_compiler *compiler, gpu_kernel *kernel, const gemm_work *work,
                        bool wide) {
  static const char *const names[3][7] = {
      {"window_d", "stride_d", "dilation_d", "padding_d", "input_d", "output_d", "per_output_d"},
      {"window_h", "stride_h", "dilation_h", "padding_h", "input_h", "output_h", "per_output_h"},
      {"window_w", "stride_w", "dilation_w", "padding_w", "input_w", "output_w", "per_output_w"}};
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
  bool small =
      MAX(work->problem.m, work->problem.k) <= MAX_SMALL_INDEX && work->problem.type != PML_FLOAT64;
  gpu_kernel_define(kernel, "SMALL_INDICES", small);
  for (uint32_t axis = 0; small && axis < 3; axis++)
    gpu_kernel_real(kernel, names[axis][6], 1.0 / work->positions[axis]);
  if (small && wide) gpu_kernel_real(kernel, "per_channel_count", 1.0 / work->channel_count);
  gpu_kernel_define(kernel, "TRANSPOSED", window->transposed);
  gemm_pass_size(kernel, "channel_count", work->channel_count,
                 work->channel_count == 1 || (bakes && !wide));
}

static gpu_axes result_axes(const gemm_work *work) {
  const uint32_t *counts = work->result_counts;
  return (gpu_axes){3, {counts[0], counts[1], counts[2]}, work->result_order};
}

/* What gemm_zeros.kernel needs. A zero point that is known to be one value is an argument. */
static void bind_zero_points(const gpu_compiler *compiler, gpu_kernel *kernel,
                             const gemm_work *work) {
  static const char *const names[2][4] = {
      {"left_zero", "known_left_zero", "LEFT_UNSIGNED", "LEFT_SHIFTED"},
      {"right_zero", "known_right_zero", "RIGHT_UNSIGNED", "RIGHT_SHIFTED"}};
  gpu_axes axes = result_axes(work);
  bool integer = work->problem.type == PML_INT8, any_shifted = false;
  for (uint32_t side = 0; side < 2; side++) {
    const ir_view *zero = side ? &work->right_zero : &work->left_zero;
    bool is_unsigned = (side ? work->right.type : work->left.type) == PML_UINT8;
    pml_scalar value = {0};
    bool known = !ir_view_present(zero) || ir_known_value(compiler->program, zero, &value);
    bool shifted = integer && (!known || value.uint8 != (is_unsigned ? 128 : 0));
    any_shifted |= shifted;
    gpu_kernel_define(kernel, names[side][3], shifted);
    if (!integer) continue;
    gpu_kernel_define(kernel, names[side][2], is_unsigned);
    gpu_kernel_tensor(kernel, names[side][0], known ? NULL : zero, GPU_READ | GPU_BITS, &axes);
    if (known) gemm_pass_size(kernel, names[side][1], value.uint8, !shifted);
  }
  gpu_kernel_define(kernel, "HAS_ZEROS", any_shifted);
}

void gemm_bind_left(gpu_compiler *compiler, gpu_kernel *kernel, const gemm_work *work, bool wide) {
  gpu_axes axes = {3, {work->batch_rank, 1, 1}};
  if (work->problem.convolution) {
    axes = (gpu_axes){5, {1, 1, 1, 1, 1}};
    pass_window(compiler, kernel, work, wide);
  }
  gpu_kernel_define(kernel, "LEFT_WIDE", wide);
  gpu_kernel_tensor(kernel, "left", &work->left, gemm_operand_access(&work->problem), &axes);
  bind_zero_points(compiler, kernel, work);
}

static void pass_result_shape(gpu_kernel *kernel, const gemm_problem *problem, bool split) {
  gpu_kernel_define(kernel, "CONVOLUTION", problem->convolution);
  gpu_kernel_define(kernel, "SPLIT", split);
  gpu_kernel_define(kernel, "RAGGED_COLUMNS", !split && problem->n % 4 != 0);
  gpu_kernel_argument(kernel, "row_count", problem->m);
  gpu_kernel_argument(kernel, "column_count", problem->n);
}

void gemm_bind_result(gpu_kernel *kernel, const gemm_work *work) {
  gpu_axes axes = result_axes(work);
  pass_result_shape(kernel, &work->problem, false);
  gpu_kernel_epilogue(kernel, work->step, &axes);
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
  gpu_kernel *kernel = gemm_kernel_begin(compiler, "gemm_split_sum", problem, SUM_GROUP_SIZE);
  gpu_kernel_name(kernel, "sum of %u splits", splits);
  gpu_kernel_define(kernel, "SPLITS_AT_ONCE", SPLITS_AT_ONCE);
  bind_partial_sums(kernel, sums, splits, GPU_READ);
  gemm_bind_result(kernel, work);
  uint64_t vectors = (uint64_t)problem->m * sums->sizes[2] / 4;
  return gpu_kernel_emit(kernel, divide_up(vectors, SUM_GROUP_SIZE), 1, problem->batch);
}

static void define_tiles(gpu_kernel *kernel, const gemm_tiles *tiles,
                         const gemm_geometry *geometry) {
  const gemm_macro macros[] = {{"TILE_M", tiles->m},
                               {"TILE_N", tiles->n},
                               {"TILE_K", tiles->k},
                               {"PART_M", tiles->part_m},
                               {"PART_N", tiles->part_n},
                               {"SLICES", tiles->slices},
                               {"STAGES", tiles->stages},
                               {"LANES", geometry->lanes},
                               {"SLOTS", geometry->slots},
                               {"LEFT_PITCH", geometry->left_pitch},
                               {"RIGHT_PITCH", geometry->right_pitch},
                               {"LEFT_PIECES", geometry->left_vectors},
                               {"STAGE_PIECES", geometry->stage_vectors},
                               {"BAND_ROWS", geometry->band_rows},
                               {"BAND_PITCH", geometry->band_pitch},
                               {"EARLY_OPERANDS", tiles->m * tiles->n <= 16 * geometry->threads},
                               {"SHARED_PIECES", geometry->shared_vectors}};
  gemm_define_all(kernel, macros, COUNT_OF(macros));
}

void gemm_use_matrix_units(gpu_compiler *compiler, gpu_kernel *kernel, pml_data_type type) {
  const gpu_capabilities *capabilities = &compiler->device->capabilities;
  gemm_device device = dense_describe_device(compiler);
  gpu_features of_type = type == PML_INT8       ? GPU_INTEGER_UNITS
                         : type == PML_BFLOAT16 ? GPU_BFLOAT16_UNITS
                                                : capabilities->features & GPU_HALF_MATH;
  gpu_kernel_use(kernel, GPU_MATRIX_UNITS | GPU_SUBGROUPS | of_type);
  gpu_kernel_define(kernel, "MATRIX_M", capabilities->matrix_m);
  gpu_kernel_define(kernel, "MATRIX_N", capabilities->matrix_n);
  gpu_kernel_define(kernel, "MATRIX_K", gemm_matrix_depth(&device, type));
}

static void bind_operands(gpu_compiler *compiler, gpu_kernel *kernel, const gemm_operands *found) {
  const gemm_work *work = &found->work;
  gemm_bind_left(compiler, kernel, work, found->left_wide);
  gpu_kernel_define(kernel, "LEFT_TRANSPOSED", found->left_transposed);
  gpu_kernel_define(kernel, "LEFT_IN_WORDS", found->left_in_words);
  gpu_kernel_define(kernel, "RIGHT_WIDE", found->right_wide);
  gpu_kernel_define(kernel, "RIGHT_TRANSPOSED", found->right_transposed);
  gpu_kernel_define(kernel, "RIGHT_IMAGE", found->right_is_image);
  gpu_kernel_define(kernel, "PANEL_COLUMNS", found->right_in_panels ? GEMM_PANEL_COLUMNS : 0);
  blocks_describe(compiler, kernel, work->step, false);
  if (found->right_is_image)
    gpu_kernel_image(kernel, "right", &work->right);
  else if (is_blockwise(work->step))
    gpu_kernel_tensor(kernel, "right", &work->right, GPU_READ, NULL);
  else
    gpu_kernel_tensor(kernel, "right", &work->right, gemm_operand_access(&work->problem),
                      &(gpu_axes){4, {work->batch_rank, found->right_in_panels, 1, 1}});
  gpu_kernel_argument(kernel, "depth_count", work->problem.k);
}

/* Whether the result is contiguous along its rows rather than its columns. */
static bool rows_adjacent(const gemm_work *work) {
  const ir_view *result = &work->step->outputs[0];
  uint32_t row = work->result_order[result->rank - 2];
  return result->sizes[row] > 1 && result->strides[row] == 1;
}

/* `sums` is absent unless the depth is split. */
static pml_status emit_product(gpu_compiler *compiler, const gemm_operands *found,
                               const gemm_choice *choice, const ir_view *sums) {
  const gemm_problem *problem = &found->work.problem;
  const gemm_tiles *tiles = &choice->tiles;
  gemm_device device = dense_describe_device(compiler);
  gemm_geometry geometry;
  if (!gemm_lay_out(&device, gemm_factor_type(problem), choice, found->left_transposed, &geometry))
    return compiler->device->host->fail(PML_ERROR_UNSUPPORTED,
                                        "%s passes the device's workgroup or shared memory limit",
                                        gemm_choice_name(choice).text);

  bool vector = choice->engine == GEMM_MATRIX_VECTOR;
  gpu_kernel *kernel =
      gemm_kernel_begin(compiler, vector ? "gemm_vector" : "gemm_tiled", problem, geometry.threads);
  gemm_choice shown = *choice;
  if (shown.packing == GEMM_RIGHT_IMAGE && !found->right_is_image)
    shown.packing = GEMM_RIGHT_PACKED;
  gpu_kernel_name(kernel, "%s %s%s", problem->convolution ? "convolution" : "matmul",
                  gemm_choice_name(&shown).text, blocks_label(found->work.step));
  if (choice->engine == GEMM_MATRIX_UNITS)
    gemm_use_matrix_units(compiler, kernel, gemm_factor_type(problem));
  define_tiles(kernel, tiles, &geometry);
  gpu_kernel_define(kernel, "LEFT_NARROWS",
                    found->narrows && found->left_wide && found->work.left.type == PML_FLOAT32);
  gpu_kernel_define(kernel, "LEFT_IS_QUAD",
                    geometry.lanes * data_type_size(found->work.left.type) == 16);
  gpu_kernel_define(kernel, "RIGHT_IS_QUAD",
                    geometry.lanes * data_type_size(found->work.right.type) == 16);
  gpu_kernel_define(kernel, "RIGHT_IN_STRIPS",
                    is_blockwise(found->work.step) && tiles->n >= BLOCKS_STRIP_COLUMNS);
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
  if (problem->type == PML_INT8)
    gpu_kernel_define(kernel, "WHOLE_PIECES", problem->k % geometry.lanes == 0);
  gpu_kernel_define(kernel, "ROW_RUN", row_run);
  gpu_kernel_define(kernel, "ROWS_ADJACENT", !ir_view_present(sums) && rows_adjacent(&found->work));
  gpu_kernel_work(kernel, gemm_flops(problem));
  return gpu_kernel_emit(kernel, columns * row_run, rows / row_run,
                         (uint64_t)problem->batch * choice->splits);
}

pml_status gemm_emit(gpu_compiler *compiler, const gemm_work *work, const gemm_choice *choice) {
  const gemm_problem *problem = &work->problem;
  gemm_operands found;
  TRY(gemm_prepare_operands(compiler, work, choice, &found));
  if (choice->splits == 1) return emit_product(compiler, &found, choice, &(ir_view){0});

  uint32_t sizes[] = {problem->batch * choice->splits, problem->m,
                      (uint32_t)round_up(problem->n, 4)};
  ir_view sums = ir_new_tensor(compiler->program, sum_type(problem), 3, sizes);
  TRY(emit_product(compiler, &found, choice, &sums));
  return emit_split_sum(compiler, work, &sums, choice->splits);
}
