/* Attention for a few queries, split over the keys: attention_split.kernel. */
#include "providers/gpu/dense/attention.h"
#include "providers/gpu/primitives/primitives.h"

enum { MOST_QUERIES = 4, MOST_WIDTH = 256, MOST_HEADS = 4, MOST_SPLITS = 32 };
enum { LEAST_THREADS = 64, MERGE_THREADS = 128 };

/* A group's keys are worth no split below the first. Past the second, heads share their reads. */
enum { LEAST_SPLIT_KEYS = 256, MANY_KEYS = 2048 };

typedef struct split_layout {
  uint32_t threads, lanes, heads, splits, shared_vectors;
} split_layout;

static uint32_t split_count(const gemm_device *device, uint64_t groups, uint32_t keys) {
  uint64_t wanted = MIN(device->compute_units / groups, keys / LEAST_SPLIT_KEYS);
  return (uint32_t)MAX(MIN(wanted, MOST_SPLITS), 1);
}

/* Heads that share keys go to separate groups, until the device has enough work without that. */
static uint32_t heads_in_group(const gemm_device *device, const ir_step *step) {
  const ir_view *keys = &step->inputs[KEY];
  uint32_t sharing = step->outputs->sizes[1] / keys->sizes[1], heads = MOST_HEADS;
  uint64_t rows = ir_view_element_count(step->outputs) / step->outputs->sizes[3];
  while (heads > 1 && (sharing % heads || rows * keys->sizes[2] / (heads - 1) <
                                              (uint64_t)device->compute_units * MANY_KEYS))
    heads--;
  return heads;
}

static bool lay_out(const gpu_compiler *compiler, const ir_step *step, split_layout *out) {
  const uint32_t *sizes = step->outputs->sizes;
  uint32_t depth = step->inputs[QUERY].sizes[3], widest = MAX(depth, sizes[3]);
  if (sizes[2] > MOST_QUERIES || widest > MOST_WIDTH || depth % 4 || sizes[3] % 4) return false;
  gemm_device device = dense_describe_device(compiler);
  *out = (split_layout){.threads = gemm_streaming_threads(&device),
                        .lanes = (uint32_t)power_of_two_above(divide_up(widest, 8)),
                        .heads = heads_in_group(&device, step)};
  uint32_t share_vectors = out->heads * (sizes[3] / 4 + 1);
  uint64_t useful = divide_up(step->inputs[KEY].sizes[2], 4) * out->lanes;
  while (out->threads / 2 >= MAX(useful, MAX(share_vectors, LEAST_THREADS))) out->threads /= 2;
  uint32_t element_size = data_type_size(ir_register_type(step->outputs->type));
  for (; out->threads >= MAX(share_vectors, out->lanes); out->threads /= 2) {
    out->shared_vectors = MAX(out->threads / out->lanes * share_vectors, out->threads);
    if ((4 * (out->shared_vectors + 1) + out->threads) * element_size > device.shared_bytes)
      continue;
    uint64_t groups = (uint64_t)sizes[0] * sizes[1] / out->heads * sizes[2];
    out->splits = split_count(&device, groups, step->inputs[KEY].sizes[2]);
    return true;
  }
  return false;
}

ir_view attention_splits_of(const gpu_compiler *compiler, const ir_step *step) {
  const uint32_t *sizes = step->outputs->sizes;
  split_layout layout;
  if (!lay_out(compiler, step, &layout) || layout.splits == 1) return (ir_view){0};
  return ir_view_dense(
      PML_NONE, ir_register_type(step->outputs->type), 4,
      (const uint32_t[]){sizes[0] * sizes[2], layout.splits, sizes[1], sizes[3] + 4});
}

static pml_status emit_splits(gpu_compiler *compiler, const ir_step *step,
                              const split_layout *layout, const ir_view *splits) {
  const gpu_device *device = compiler->device;
  const ir_view *output = step->outputs;
  uint32_t teams = layout->threads / layout->lanes;
  gpu_kernel *kernel = gpu_kernel_begin(compiler, "attention_split", output->type, layout->threads);
  gpu_kernel_name(kernel, "attention split_keys=%u heads=%u", layout->splits, layout->heads);
  if (output->type != PML_FLOAT64 && gemm_can_shuffle(device, layout->lanes, layout->threads))
    gpu_kernel_use(kernel, GPU_SUBGROUPS);
  gpu_kernel_define(kernel, "HEADS", layout->heads);
  gpu_kernel_define(kernel, "LANES", layout->lanes);
  gpu_kernel_define(kernel, "TEAMS", teams);
  gpu_kernel_define(kernel, "step_bits", __builtin_ctz(layout->lanes));
  gpu_kernel_define(kernel, "lane_bits", __builtin_ctz(teams));
  gpu_kernel_define(kernel, "FOLDS", gemm_fold_count(teams));
  gpu_kernel_define(kernel, "DEPTH_PARTS",
                    (int64_t)divide_up(step->inputs[QUERY].sizes[3], 4 * layout->lanes));
  gpu_kernel_define(kernel, "VALUE_PARTS", (int64_t)divide_up(output->sizes[3], 4 * layout->lanes));
  gpu_kernel_define(kernel, "SHARED_PIECES", layout->shared_vectors);
  attention_bind_inputs(kernel, step);
  attention_bind_splits(kernel, step, splits, GPU_WRITE);
  return gpu_kernel_emit(kernel, layout->splits, output->sizes[1] / layout->heads,
                         (uint64_t)output->sizes[0] * output->sizes[2]);
}

static pml_status emit_merge(gpu_compiler *compiler, const ir_step *step, const ir_view *splits) {
  const ir_view *output = step->outputs;
  gpu_kernel *kernel = gpu_kernel_begin(compiler, "attention_merge", output->type, MERGE_THREADS);
  gpu_kernel_name(kernel, "merge of %u splits", splits->sizes[1]);
  attention_bind_splits(kernel, step, splits, GPU_READ);
  gpu_kernel_tensor(kernel, "result", output, GPU_WRITE,
                    &(gpu_axes){3, {2, 1, 1}, (const uint32_t[]){0, 2, 1, 3}});
  return gpu_kernel_emit(kernel, divide_up(output->sizes[1] * output->sizes[3], 4 * MERGE_THREADS),
                         splits->sizes[0], 1);
}

static pml_status lower_split(gpu_compiler *compiler, const ir_step *step,
                              const split_layout *layout) {
  if (layout->splits == 1 || step->kernel) return emit_splits(compiler, step, layout, step->kernel);
  ir_view splits = attention_splits_of(compiler, step);
  splits = ir_new_tensor_like(compiler->program, &splits, splits.type, NULL);
  TRY(emit_splits(compiler, step, layout, &splits));
  return emit_merge(compiler, step, &splits);
}

bool attention_try_split(gpu_compiler *compiler, const ir_step *step, pml_status *out_status) {
  split_layout layout;
  if (!lay_out(compiler, step, &layout)) return false;
  *out_status = lower_split(compiler, step, &layout);
  return true;
}
