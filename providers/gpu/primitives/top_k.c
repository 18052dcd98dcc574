/* Top-k. Each pass turns a row's candidates into fewer sorted runs, until one is left. */
#include "providers/gpu/primitives/lanes.h"

typedef struct selection {
  const ir_step *step;
  gpu_rows rows;
  ir_view candidates; /* {row, count} places; absent while every element is one */
  uint64_t count;
  uint64_t run; /* how many of them in a row are sorted */
} selection;

static void pass_key_format(gpu_kernel *kernel, pml_data_type type) {
  uint32_t size = data_type_size(type);
  bool has_sign = data_type_is_float(type) || data_type_is_signed(type);
  gpu_kernel_define(kernel, "LONG_KEYS", size == 8);
  gpu_kernel_argument(kernel, "sign_bit", has_sign ? (int32_t)(1u << (MIN(size, 4) * 8 - 1)) : 0);
  gpu_kernel_argument(kernel, "infinite_bits",
                      type == PML_FLOAT16    ? 0x7c00
                      : type == PML_BFLOAT16 ? 0x7f80
                      : type == PML_FLOAT32  ? 0x7f800000
                      : type == PML_FLOAT64  ? 0x7ff00000
                                             : 0);
}

/* Begins a pass that keeps the first k of each `span` candidates, and moves the selection on. */
static gpu_kernel *begin_pass(gpu_compiler *compiler, const char *file, selection *s,
                              uint64_t span) {
  const ir_step *step = s->step;
  uint64_t run = MIN(span, step->outputs[0].sizes[step->outputs[0].rank - 1]);
  uint64_t left = s->count / span * run + MIN(s->count % span, run);
  bool last = span >= s->count;
  const uint32_t sizes[] = {(uint32_t)s->rows.count, (uint32_t)left};
  ir_view kept = last ? step->outputs[1] : ir_new_tensor(compiler->program, PML_INT32, 2, sizes);
  gpu_axes axes = gpu_row_axes(&s->rows.view, 1), kept_axes = gpu_row_axes(&kept, 1);

  gpu_kernel *kernel = gpu_kernel_begin(compiler, file, PML_DATA_TYPE_UNKNOWN, s->rows.group_size);
  if (s->rows.small) gpu_kernel_generalize(kernel);
  pass_key_format(kernel, s->rows.view.type);
  gpu_kernel_argument(kernel, "smallest_first", step->smallest_first);
  gpu_kernel_argument(kernel, "count", (int64_t)s->count);
  gpu_kernel_argument(kernel, "run", (int64_t)run);
  gpu_kernel_tensor(kernel, "source", &s->rows.view, GPU_READ | GPU_BITS, &axes);
  gpu_kernel_tensor(kernel, "candidates", &s->candidates, GPU_READ, &(gpu_axes){2, {1, 1}});
  gpu_kernel_tensor(kernel, "indices", &kept, GPU_WRITE | GPU_INDEX, &kept_axes);
  gpu_kernel_tensor(kernel, "values", last ? &step->outputs[0] : NULL, GPU_WRITE | GPU_BITS, &axes);
  s->candidates = kept;
  s->count = left;
  s->run = run;
  return kernel;
}

static pml_status emit_sort(gpu_compiler *compiler, selection *s, uint64_t capacity) {
  uint64_t span = MIN(power_of_two_above(s->count), capacity), spans = divide_up(s->count, span);
  gpu_kernel *kernel = begin_pass(compiler, "top_k_sort", s, span);
  gpu_kernel_argument(kernel, "row_count", (int64_t)s->rows.count);
  gpu_kernel_argument(kernel, "span_bits", __builtin_ctzll(span));
  gpu_kernel_argument(kernel, "kept_bits", __builtin_ctzll(power_of_two_above(s->run)));
  return gpu_kernel_emit(kernel, divide_up(s->rows.count, capacity / span), spans, 1);
}

static pml_status emit_merge(gpu_compiler *compiler, selection *s) {
  uint64_t count = s->count, run = s->run;
  gpu_kernel *kernel = begin_pass(compiler, "top_k_merge", s, 2 * run);
  gpu_kernel_argument(kernel, "given_run", (int64_t)run);
  return gpu_kernel_emit(kernel, divide_up(count, s->rows.group_size), s->rows.count, 1);
}

pml_status gpu_lower_top_k(gpu_compiler *compiler, const ir_step *step) {
  selection s = {step, gpu_rows_of(compiler, &step->inputs[0], 1)};
  uint64_t capacity = 4 * s.rows.group_size;
  s.count = s.rows.length;
  do {
    TRY(s.run <= capacity / 4 ? emit_sort(compiler, &s, capacity) : emit_merge(compiler, &s));
  } while (s.count > s.run);
  return PML_OK;
}
