#include "providers/gpu/dense/attention.h"

#include "base/data_type.h"
#include "base/numeric.h"
#include "base/try.h"
#include "providers/gpu/lower.h"

enum { MAX_WIDTH = 256, MAX_UNROLLED_WIDTH = 128, MAX_SUM_VECTORS = 16 };

/* attention.kernel explains these. */
typedef struct attention_tiles {
  uint32_t threads, key_threads, rows;
} attention_tiles;

typedef struct attention_layout {
  attention_tiles tiles;
  uint32_t tile_queries, value_threads, depth_pitch, shared_vectors;
} attention_layout;

/* From the most work in a workgroup to the least. */
static const attention_tiles gpu_tiles[] = {{256, 16, 4}, {128, 16, 4}, {256, 32, 2}, {128, 16, 2},
                                            {256, 32, 1}, {128, 16, 1}, {128, 8, 1},  {32, 4, 1}};
static const attention_tiles software_tiles[] = {{32, 4, 2}};

static bool lay_out(const gemm_device *device, const ir_step *step, attention_tiles tiles,
                    attention_layout *out) {
  uint32_t depth = step->inputs[QUERY].sizes[3], width = step->inputs[VALUE].sizes[3];
  if (MAX(depth, width) > MAX_WIDTH || tiles.threads > device->max_threads) return false;
  uint32_t value_vectors = (uint32_t)divide_up(width, 4), tile_keys = 4 * tiles.key_threads;
  *out = (attention_layout){.tiles = tiles,
                            .tile_queries = tiles.threads / tiles.key_threads * tiles.rows,
                            .value_threads = 1,
                            .depth_pitch = (uint32_t)divide_up(depth, 4) | 1};
  while (out->value_threads < MIN(value_vectors, tiles.key_threads)) out->value_threads *= 2;

  uint32_t sums = tiles.rows * (uint32_t)divide_up(value_vectors, out->value_threads);
  uint32_t keys = MAX(tile_keys * out->depth_pitch, out->tile_queries * (tiles.key_threads + 1));
  out->shared_vectors = MAX(out->tile_queries * out->depth_pitch + keys + tile_keys * value_vectors,
                            sums * tiles.threads);
  uint32_t elements = 4 * (out->shared_vectors + 1) + tiles.threads * tiles.rows;
  uint32_t element_size = data_type_size(ir_register_type(step->inputs[QUERY].type));
  return sums <= MAX_SUM_VECTORS && elements * element_size <= device->shared_bytes;
}

bool attention_fills_device(const gemm_device *device, const ir_step *step, uint32_t tile_queries) {
  const uint32_t *sizes = step->outputs[0].sizes;
  uint64_t groups = (uint64_t)sizes[0] * sizes[1] * divide_up(sizes[2], tile_queries);
  return 3 * groups >= 2 * (uint64_t)device->compute_units;
}

/* The first tiles that fit and keep most of the device busy, or else the first of the smallest. */
static bool choose_layout(const gemm_device *device, const ir_step *step, attention_layout *out) {
  bool software = device->device_class == GPU_CLASS_SOFTWARE, found = false;
  const attention_tiles *tiles = software ? software_tiles : gpu_tiles;
  for (size_t i = 0; i < (software ? COUNT_OF(software_tiles) : COUNT_OF(gpu_tiles)); i++) {
    attention_layout layout;
    if (!lay_out(device, step, tiles[i], &layout)) continue;
    if (!found || layout.tile_queries < out->tile_queries) *out = layout;
    found = true;
    if (attention_fills_device(device, step, out->tile_queries)) break;
  }
  return found;
}

static const gpu_axes axes = {4, {1, 1, 1, 1}};

void attention_bind_inputs(gpu_kernel *kernel, const ir_step *step) {
  static const char *const names[IR_ATTENTION_INPUT_COUNT] = {"queries", "keys",    "values",
                                                              "mask",    "lengths", "offsets"};
  const ir_attention *attention = &step->attention;
  const ir_view *query = &step->inputs[QUERY], *key = &step->inputs[KEY];
  bool grouped = query->sizes[1] != key->sizes[1];
  gpu_kernel_work(kernel, ir_step_flops(step));
  gpu_kernel_define(kernel, "DEPTH", query->sizes[3]);
  gpu_kernel_define(kernel, "GROUPED", grouped);
  gpu_kernel_define(kernel, "CAPPED", attention->soft_cap != 0);
  gpu_kernel_define(kernel, "WINDOWED", attention_has_window(step));
  gpu_kernel_argument(kernel, "query_count", query->sizes[2]);
  gpu_kernel_argument(kernel, "key_count", key->sizes[2]);
  gpu_kernel_real(kernel, "scale", attention->scale);
  if (grouped) gpu_kernel_argument(kernel, "heads_per_key", query->sizes[1] / key->sizes[1]);
  if (attention->soft_cap != 0) gpu_kernel_real(kernel, "soft_cap", attention->soft_cap);
  if (attention_has_window(step)) {
    gpu_kernel_argument(kernel, "left_window", (int32_t)attention->left_window);
    gpu_kernel_argument(kernel, "right_window", (int32_t)attention->right_window);
  }
  for (uint32_t slot = 0; slot < IR_ATTENTION_INPUT_COUNT; slot++)
    gpu_kernel_tensor(kernel, names[slot], &step->inputs[slot], GPU_READ, &axes);
}

void attention_bind_splits(gpu_kernel *kernel, const ir_step *step, const ir_view *splits,
                           gpu_access access) {
  gpu_kernel_define(kernel, "VALUE_WIDTH", step->outputs->sizes[3]);
  gpu_kernel_define(kernel, "ZEROES_NAN_ROWS", step->attention.zeroes_nan_rows);
  gpu_kernel_define(kernel, "SPLITS", splits ? splits->sizes[1] : 1);
  gpu_kernel_tensor(kernel, "splits", splits, access, NULL);
  if (splits)
    gpu_kernel_argument(kernel, "head_count", splits->sizes[2]);
  else
    gpu_kernel_tensor(kernel, "result", step->outputs, GPU_WRITE, &axes);
}

pml_status attention_emit(gpu_kernel *kernel, const ir_step *step, uint32_t tile_queries) {
  const uint32_t *sizes = step->outputs->sizes;
  attention_bind_inputs(kernel, step);
  attention_bind_splits(kernel, step, NULL, 0);
  return gpu_kernel_emit(kernel, divide_up(sizes[2], tile_queries), sizes[1], sizes[0]);
}

static pml_status lower_fused(gpu_compiler *compiler, const ir_step *step,
                              const attention_layout *layout) {
  const ir_view *query = &step->inputs[QUERY], *value = &step->inputs[VALUE];
  bool unrolled = MAX(query->sizes[3], value->sizes[3]) <= MAX_UNROLLED_WIDTH &&
                  compiler->device->capabilities.device_class != GPU_CLASS_SOFTWARE;

  gpu_kernel *kernel = gpu_kernel_begin(compiler, "attention", query->type, layout->tiles.threads);
  gpu_kernel_name(kernel, "attention register_tiles %ux%u", layout->tile_queries,
                  4 * layout->tiles.key_threads);
  gpu_kernel_define(kernel, "ROWS", layout->tiles.rows);
  gpu_kernel_define(kernel, "KEY_THREADS", layout->tiles.key_threads);
  gpu_kernel_define(kernel, "VALUE_THREADS", layout->value_threads);
  gpu_kernel_define(kernel, "DEPTH_PITCH", layout->depth_pitch);
  gpu_kernel_define(kernel, "SHARED_VECTORS", layout->shared_vectors);
  gpu_kernel_define(kernel, "UNROLL_DEPTH", unrolled);
  return attention_emit(kernel, step, layout->tile_queries);
}

pml_status gpu_lower_attention(gpu_compiler *compiler, const ir_step *step) {
  TRY(gemm_check_size(compiler, "the number of keys", step->inputs[KEY].sizes[2]));
  pml_status status;
  if (attention_try_split(compiler, step, &status)) return status;
  if (attention_try_matrix_units(compiler, step, &status)) return status;
  gemm_device device = dense_describe_device(compiler);
  attention_layout layout;
  if (choose_layout(&device, step, &layout)) return lower_fused(compiler, step, &layout);
  return attention_lower_in_three(compiler, step);
}
