/* Pooling, folding, resampling and region pooling: see volume.kernel. */
#include <stdio.h>
#include <stdlib.h>

#include "providers/gpu/primitives/primitives.h"

enum { OUTER, Z, Y, X, INNER, MOST_CHAINED_TAPS = 9, MOST_UNROLLED_TAPS = 27 };

/* Which of a view's axes make up each of the five coordinates. */
typedef struct volume {
  uint32_t order[PML_MAX_RANK], counts[5];
  uint64_t sizes[5]; /* of the result */
  bool small, wide;
} volume;

/* Coordinates get their axes in turn. */
static void add_axis(volume *v, uint32_t coordinate, uint32_t axis, const ir_view *result) {
  uint32_t position = 0;
  for (uint32_t i = 0; i <= INNER; i++) position += v->counts[i];
  v->order[position] = axis;
  v->counts[coordinate]++;
  v->sizes[coordinate] *= result->sizes[axis];
}

static volume new_volume(const ir_view *source, const ir_view *result) {
  return (volume){.sizes = {1, 1, 1, 1, 1}, .small = gpu_is_small(source) && gpu_is_small(result)};
}

static gpu_axes axes_of(const volume *v) {
  return (gpu_axes){
      5, {v->counts[0], v->counts[1], v->counts[2], v->counts[3], v->counts[4]}, v->order};
}

static bool is_inner_in_fours(const volume *v, const ir_view *view) {
  ir_view ordered = ir_view_permute(view, view->rank, v->order);
  return !v->small && v->counts[INNER] && gpu_is_in_fours(&ordered);
}

static void pass_along(gpu_kernel *kernel, const char *prefix, uint32_t coordinate, int64_t value,
                       bool baked) {
  char name[32];
  snprintf(name, sizeof name, "%s_%c", prefix, "zyx"[coordinate - Z]);
  (baked ? gpu_kernel_define : gpu_kernel_argument)(kernel, name, value);
}

static gpu_kernel *begin_volume(gpu_compiler *compiler, const char *file, const volume *v,
                                const ir_view *source, const ir_view *result, gpu_access bits) {
  gpu_kernel *kernel =
      gpu_kernel_begin(compiler, file, bits ? PML_UINT32 : source->type, gpu_group_size(compiler));
  gpu_axes axes = axes_of(v);
  if (v->small) gpu_kernel_generalize(kernel);
  gpu_kernel_define(kernel, "WIDE", v->wide);
  gpu_kernel_define(kernel, "HAS_INNER", v->small || v->sizes[INNER] > 1);
  gpu_kernel_define(kernel, "HAS_DEPTH", v->small || v->counts[Z]);
  gpu_kernel_argument(kernel, "count", (int64_t)ir_view_element_count(result));
  gpu_kernel_argument(kernel, "inner_count", (int64_t)v->sizes[INNER]);
  for (uint32_t c = Z; c <= X; c++) pass_along(kernel, "result", c, (int64_t)v->sizes[c], false);
  gpu_kernel_tensor(kernel, "source", source, GPU_READ | bits, &axes);
  gpu_kernel_tensor(kernel, "result", result, GPU_WRITE | bits, &axes);
  return kernel;
}

static pml_status emit_volume(gpu_compiler *compiler, gpu_kernel *kernel, const volume *v,
                              const ir_view *result) {
  uint64_t invocations = ir_view_element_count(result) / (v->wide ? 4 : 1);
  return gpu_kernel_emit(kernel, divide_up(invocations, gpu_group_size(compiler)), 1, 1);
}

static pml_status too_far(const gpu_compiler *compiler, const char *what) {
  return compiler->device->host->fail(PML_ERROR_UNSUPPORTED,
                                      "%s passes the device's 32-bit index limit", what);
}

static void define_pool_function(gpu_kernel *kernel, const ir_window *window, pml_data_type type) {
  ir_pool_function f = window->function;
  uint32_t power = f == IR_POOL_LP ? MIN(window->p, 3) : f == IR_POOL_SUM_SQUARE ? 2 : 0;
  bool averages = f == IR_POOL_AVERAGE || f == IR_POOL_PADDED_AVERAGE;
  double taps = (double)window->sizes[0] * window->sizes[1] * window->sizes[2];
  gpu_kernel_define(kernel, "FINDS_MAX", f == IR_POOL_MAX);
  gpu_kernel_define(kernel, "NARROW_LOWEST",
                    type == PML_INT8    ? INT8_MIN
                    : type == PML_INT16 ? INT16_MIN
                                        : 0);
  gpu_kernel_define(kernel, "POWER", power);
  gpu_kernel_define(kernel, "TAKES_ROOT", f == IR_POOL_LP);
  gpu_kernel_define(kernel, "AVERAGES", averages);
  if (averages) gpu_kernel_real(kernel, "volume", f == IR_POOL_PADDED_AVERAGE ? taps : 0);
  if (power > 2) gpu_kernel_real(kernel, "norm_order", window->p);
}

static void pass_window(const gpu_device *device, gpu_kernel *kernel, const ir_step *step,
                        const volume *v) {
  const ir_window *window = &step->window;
  double taps = (double)window->sizes[0] * window->sizes[1] * window->sizes[2];
  /* vkd3d takes exponential time over a chain of selections. */
  bool chains = device->driver->dialect == GPU_HLSL && window->function == IR_POOL_MAX;
  bool has_indices = step->output_count > 1 && ir_view_present(&step->outputs[1]);
  bool unrolled =
      !v->small && !has_indices && taps <= (chains ? MOST_CHAINED_TAPS : MOST_UNROLLED_TAPS);
  bool dilated =
      v->small || (window->dilations[0] | window->dilations[1] | window->dilations[2]) > 1;
  gpu_kernel_work(kernel, ir_step_flops(step) * GPU_WORK_PER_BYTE); /* each tap is a load */
  gpu_kernel_define(kernel, "UNROLLED", unrolled);
  gpu_kernel_define(kernel, "DILATED", dilated);
  for (uint32_t c = Z; c <= X; c++) {
    bool absent = !v->small && !v->counts[c];
    pass_along(kernel, "source", c, step->inputs[0].sizes[1 + c], absent);
    pass_along(kernel, "size", c, window->sizes[c - Z], unrolled || absent);
    pass_along(kernel, "stride", c, v->sizes[c] > 1 ? window->strides[c - Z] : 1, absent);
    pass_along(kernel, "padding", c, window->padding[c - Z], absent);
    pass_along(kernel, "dilation", c, window->dilations[c - Z], !dilated);
  }
}

pml_status gpu_lower_pool(gpu_compiler *compiler, const ir_step *step) {
  const ir_view *source = &step->inputs[0], *result = &step->outputs[0];
  const ir_view *indices = step->output_count > 1 ? &step->outputs[1] : NULL;
  const ir_window *window = &step->window;
  for (uint32_t i = 0; i < 3; i++) {
    double reach = (double)(result->sizes[2 + i] - 1) * window->strides[i] + window->padding[i] +
                   (double)window->sizes[i] * window->dilations[i] + source->sizes[2 + i];
    if (reach > INT32_MAX) return too_far(compiler, "the window");
  }
  if (indices && ir_view_element_count(source) > INT32_MAX) return too_far(compiler, "an index");

  volume v = new_volume(source, result);
  bool channels_last = v.small || llabs(source->strides[1]) < llabs(source->strides[4]);
  bool flat = source->sizes[2] == 1 && result->sizes[2] == 1 && window->sizes[0] == 1 &&
              !window->padding[0] && !v.small;
  add_axis(&v, OUTER, 0, result);
  if (!channels_last) add_axis(&v, OUTER, 1, result);
  add_axis(&v, flat ? OUTER : Z, 2, result);
  add_axis(&v, Y, 3, result);
  add_axis(&v, X, 4, result);
  if (channels_last) add_axis(&v, INNER, 1, result);
  v.wide = !indices && is_inner_in_fours(&v, source);

  gpu_axes axes = axes_of(&v);
  gpu_kernel *kernel = begin_volume(compiler, "pool", &v, source, result, 0);
  define_pool_function(kernel, window, source->type);
  pass_window(compiler->device, kernel, step, &v);
  gpu_kernel_tensor(kernel, "indices", indices, GPU_WRITE | GPU_INDEX, &axes);
  return emit_volume(compiler, kernel, &v, result);
}

/* Resamples along at most three axes. The rest keep their place in the result's memory order. */
static pml_status emit_resample(gpu_compiler *compiler, const ir_step *step) {
  const ir_view *source = &step->inputs[0], *result = &step->outputs[0];
  ir_view sorted = *result, numbers = *result;
  for (uint32_t axis = 0; axis < result->rank; axis++) numbers.sizes[axis] = axis;
  ir_views_sort_axes((ir_view *const[]){&sorted, &numbers}, 2, 0, result->rank);
  uint32_t sampled[3], sampled_count = 0, inner_start = 0;
  for (uint32_t i = 0; i < result->rank; i++) {
    if (step->table_starts[numbers.sizes[i]] == PML_NONE) continue;
    sampled[sampled_count++] = numbers.sizes[i];
    inner_start = i + 1;
  }

  volume v = new_volume(source, result);
  int64_t tables[X + 1] = {-1, -1, -1, -1};
  for (uint32_t i = 0; i < result->rank; i++)
    if (step->table_starts[numbers.sizes[i]] == PML_NONE &&
        (i < inner_start || sorted.sizes[i] == 1))
      add_axis(&v, OUTER, numbers.sizes[i], result);
  for (uint32_t i = 0, c = INNER - sampled_count; i < sampled_count; i++, c++) {
    add_axis(&v, c, sampled[i], result);
    tables[c] = step->table_starts[sampled[i]];
  }
  for (uint32_t i = inner_start; i < result->rank; i++)
    if (sorted.sizes[i] > 1) add_axis(&v, INNER, numbers.sizes[i], result);
  v.wide = is_inner_in_fours(&v, source);

  bool blends = ir_view_present(&step->inputs[2]);
  gpu_kernel *kernel =
      begin_volume(compiler, "resample", &v, source, result, blends ? 0 : GPU_BITS);
  for (uint32_t c = Z; c <= X; c++) pass_along(kernel, "table", c, tables[c], false);
  gpu_kernel_tensor(kernel, "positions", &step->inputs[1], GPU_READ, NULL);
  gpu_kernel_tensor(kernel, "weights", &step->inputs[2], GPU_READ, NULL);
  return emit_volume(compiler, kernel, &v, result);
}

pml_status gpu_lower_resample(gpu_compiler *compiler, const ir_step *step) {
  ir_view inputs[] = {step->inputs[0], step->inputs[1], step->inputs[2]}, between = inputs[0];
  ir_step first = *step, rest = *step;
  uint32_t count = 0;
  for (uint32_t axis = 0; axis < between.rank; axis++) {
    if (step->table_starts[axis] == PML_NONE) continue;
    if (count < 3) between.sizes[axis] = step->outputs[0].sizes[axis];
    (count++ < 3 ? &rest : &first)->table_starts[axis] = PML_NONE;
  }
  if (count <= 3) return emit_resample(compiler, step);

  pml_data_type type = ir_view_present(&inputs[2]) ? inputs[2].type : between.type;
  inputs[0] = ir_new_tensor_like(compiler->program, &between, type, NULL);
  first.outputs = rest.inputs = inputs;
  TRY(gpu_lower_step(compiler, &first));
  return gpu_lower_step(compiler, &rest);
}

pml_status gpu_lower_roi_pool(gpu_compiler *compiler, const ir_step *step) {
  const ir_view *source = &step->inputs[0], *result = &step->outputs[0];
  if (MAX(result->sizes[2], result->sizes[3]) > UINT16_MAX)
    return too_far(compiler, "the square of the pooled size");
  volume v = new_volume(source, result);
  for (uint32_t c = OUTER; c <= X; c++) add_axis(&v, c, c, result);
  gpu_kernel *kernel = begin_volume(compiler, "roi_pool", &v, source, result, 0);
  gpu_kernel_argument(kernel, "image_count", source->sizes[0]);
  for (uint32_t c = Y; c <= X; c++) pass_along(kernel, "source", c, source->sizes[c], false);
  gpu_kernel_real(kernel, "scale", step->roi_scale);
  gpu_kernel_tensor(kernel, "regions", &step->inputs[1], GPU_READ, &(gpu_axes){2, {1, 1}});
  return emit_volume(compiler, kernel, &v, result);
}

pml_status gpu_lower_roi_align(gpu_compiler *compiler, const ir_step *step) {
  const ir_view *source = &step->inputs[0], *result = &step->outputs[0];
  const ir_roi_align *how = &step->roi_align;
  if (ir_view_element_count(result) > INT32_MAX) return too_far(compiler, "the output");
  volume v = new_volume(source, result);
  bool channels_last = !v.small && llabs(source->strides[1]) < llabs(source->strides[3]);
  add_axis(&v, OUTER, 0, result);
  if (!channels_last) add_axis(&v, Z, 1, result);
  add_axis(&v, Y, 2, result);
  add_axis(&v, X, 3, result);
  if (channels_last) add_axis(&v, INNER, 1, result);
  v.wide = is_inner_in_fours(&v, source);
  gpu_kernel *kernel = begin_volume(compiler, "roi_align", &v, source, result, 0);
  gpu_kernel_define(kernel, "FINDS_MAX", how->finds_max);
  gpu_kernel_argument(kernel, "image_count", source->sizes[0]);
  for (uint32_t c = Y; c <= X; c++) pass_along(kernel, "source", c, source->sizes[c], false);
  gpu_kernel_argument(kernel, "least_samples", how->least_samples);
  gpu_kernel_argument(kernel, "most_samples", how->most_samples);
  gpu_kernel_argument(kernel, "takes_nearest", how->nearest);
  gpu_kernel_argument(kernel, "aligns_corners", how->aligns_corners);
  gpu_kernel_real(kernel, "scale_y", how->scales[0]);
  gpu_kernel_real(kernel, "scale_x", how->scales[1]);
  gpu_kernel_real(kernel, "input_offset", how->input_offset);
  gpu_kernel_real(kernel, "output_offset", how->output_offset);
  gpu_kernel_real(kernel, "outside_value", how->outside);
  gpu_kernel_tensor(kernel, "regions", &step->inputs[1], GPU_READ, &(gpu_axes){2, {1, 1}});
  gpu_kernel_tensor(kernel, "images", &step->inputs[2], GPU_READ | GPU_INDEX, &(gpu_axes){1, {1}});
  return emit_volume(compiler, kernel, &v, result);
}

pml_status gpu_lower_fold(gpu_compiler *compiler, const ir_step *step) {
  const ir_view *source = &step->inputs[0], *result = &step->outputs[0];
  volume v = new_volume(source, result);
  for (uint32_t c = OUTER; c <= INNER; c++) add_axis(&v, c, c, result);
  v.wide = is_inner_in_fours(&v, source);
  gpu_kernel *kernel = begin_volume(compiler, "fold", &v, source, result, 0);
  gpu_kernel_argument(kernel, "tap_count", source->sizes[Z]);
  gpu_kernel_argument(kernel, "window_count", source->sizes[X]);
  pass_along(kernel, "stride", X, step->window.strides[2], false);
  pass_along(kernel, "dilation", X, step->window.dilations[2], false);
  pass_along(kernel, "padding", X, step->window.padding[2], false);
  return emit_volume(compiler, kernel, &v, result);
}
