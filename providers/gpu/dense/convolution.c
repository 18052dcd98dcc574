#include "base/numeric.h"
#include "base/try.h"
#include "providers/gpu/dense/convolution_forms.h"
#include "providers/gpu/dense/gemm.h"
#include "providers/gpu/lower.h"

enum {
  LEAST_TILED_COLUMNS = 8, /* in each of several groups */
  DIRECT_GROUP_SIZE = 128,
  MAX_UNROLLED_TAPS = 49,
  THREADS_PER_UNIT = 2048
};

static gemm_work describe(const gpu_compiler *compiler, const ir_step *step) {
  static const uint32_t filter_order[] = {FILTER_GROUP, FILTER_D,     FILTER_H,
                                          FILTER_W,     FILTER_INPUT, FILTER_OUTPUT};
  const ir_view *filter = &step->inputs[1], *output = &step->outputs[0];
  uint32_t groups = filter->sizes[FILTER_GROUP], columns = filter->sizes[FILTER_OUTPUT];
  gemm_work work = {.step = step,
                    .problem = {.m = (uint32_t)(ir_view_element_count(output) / output->sizes[1]),
                                .n = columns,
                                .k = (uint32_t)(ir_view_element_count(filter) / output->sizes[1]),
                                .batch = groups,
                                .right_constant = ir_is_weight(compiler->program, filter),
                                .convolution = true},
                    .left = step->inputs[0],
                    .right = ir_view_permute(filter, FILTER_RANK, filter_order),
                    .batch_rank = 1,
                    .result_counts = {0, 4, 1},
                    .result_order = {0, 2, 3, 4, 1},
                    .window = step->window,
                    .positions = {output->sizes[2], output->sizes[3], output->sizes[4]},
                    .channel_count = filter->sizes[FILTER_INPUT]};
  gemm_describe_types(compiler, &work, false);
  return work;
}

static pml_status lower_with(gpu_compiler *compiler, const ir_step *step, const void *choice) {
  gemm_work work = describe(compiler, step);
  return gemm_emit(compiler, &work, choice);
}

/* Into {tap, input channel, all output channels}, padded to whole vectors. */
static pml_status pack_direct_filter(gpu_compiler *compiler, const ir_view *filter,
                                     ir_view *out_packed) {
  static const uint32_t order[] = {FILTER_D,     FILTER_H,     FILTER_W,
                                   FILTER_INPUT, FILTER_GROUP, FILTER_OUTPUT};
  ir_view source = ir_view_permute(filter, FILTER_RANK, order);
  uint32_t channels = source.sizes[4] * source.sizes[5];
  uint32_t sizes[] = {source.sizes[0], source.sizes[1], source.sizes[2], source.sizes[3],
                      (uint32_t)round_up(channels, 4)};
  *out_packed = ir_new_tensor(compiler->program, filter->type, COUNT_OF(sizes), sizes);
  ir_view filled = ir_view_slice(out_packed, 4, 0, channels);
  filled = ir_view_split_axis(&filled, 4, source.sizes[5]);
  return gpu_emit_copy(compiler, &filled, &source);
}

/* More pixels to a thread save loads of the filter, once there are threads to spare. */
static uint32_t pixels_per_thread(const gpu_compiler *compiler, uint64_t vectors) {
  return vectors >= 2 * THREADS_PER_UNIT *
                        (uint64_t)MAX(compiler->device->capabilities.compute_units, 16)
             ? 4
             : 1;
}

static pml_status lower_direct(gpu_compiler *compiler, gemm_work *work) {
  gemm_problem *problem = &work->problem;
  uint32_t group_columns = problem->n;
  problem->n *= problem->batch;
  problem->batch = 1;
  ir_view filter;
  TRY(pack_direct_filter(compiler, &work->step->inputs[1], &filter));

  bool depthwise = work->channel_count == 1 && group_columns == 1;
  bool wide = depthwise && problem->n % 4 == 0 && gpu_view_is_wide(&work->left, 1, 4);
  bool unrolled = problem->k <= MAX_UNROLLED_TAPS &&
                  compiler->device->capabilities.device_class != GPU_CLASS_SOFTWARE;
  uint32_t column_vectors = filter.sizes[4] / 4;
  uint32_t pixels = pixels_per_thread(compiler, (uint64_t)problem->m * column_vectors);

  gpu_kernel *kernel =
      gemm_kernel_begin(compiler, "convolution_direct", problem, DIRECT_GROUP_SIZE);
  gpu_kernel_name(kernel, "convolution %s pixels=%u", depthwise ? "depthwise" : "direct", pixels);
  gpu_kernel_define(kernel, "PIXELS", pixels);
  gpu_kernel_define(kernel, "UNROLL_TAPS", unrolled);
  gemm_pass_size(kernel, "depth_count", problem->k, unrolled);
  gemm_pass_size(kernel, "group_columns", group_columns, depthwise);
  gpu_kernel_argument(kernel, "column_vectors", column_vectors);
  gemm_bind_left(compiler, kernel, work, wide);
  gpu_kernel_tensor(kernel, "right", &filter, gemm_operand_access(problem), NULL);
  gemm_bind_result(kernel, work);
  uint64_t threads = divide_up(problem->m, pixels) * column_vectors;
  gpu_kernel_work(kernel, gemm_flops(problem));
  return gpu_kernel_emit(kernel, divide_up(threads, DIRECT_GROUP_SIZE), 1, 1);
}

static pml_status check_sizes(const gpu_compiler *compiler, const ir_step *step) {
  const ir_window *window = &step->window;
  const ir_view *strided = window->transposed ? &step->inputs[0] : &step->outputs[0];
  for (uint32_t axis = 0; axis < 3; axis++) {
    uint64_t reach = (uint64_t)(strided->sizes[2 + axis] - 1) * window->strides[axis];
    reach = saturating_add(reach, (uint64_t)(window->sizes[axis] - 1) * window->dilations[axis]);
    reach = saturating_add(reach, window->padding[axis]);
    TRY(gemm_check_size(compiler, "the convolution's reach", MAX(reach, window->strides[axis])));
  }
  TRY(gemm_check_size(compiler, "the filter's element count",
                      ir_view_element_count(&step->inputs[1])));
  return gemm_check_size(compiler, "the convolution's element count",
                         ir_view_element_count(&step->outputs[0]));
}

pml_status gpu_lower_convolution(gpu_compiler *compiler, const ir_step *step) {
  TRY(check_sizes(compiler, step));
  if (convolution_has_phases(compiler, step)) return convolution_lower_phases(compiler, step);
  gemm_work work = describe(compiler, step);
  if (work.problem.batch > 1 && work.problem.n < LEAST_TILED_COLUMNS)
    return lower_direct(compiler, &work);
  step_copy product;
  if (convolution_as_matmul(step, &product)) return gpu_lower_matmul(compiler, &product.step);
  return dense_lower_with_best_choice(compiler, step, &work.problem, lower_with);
}
