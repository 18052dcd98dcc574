/* Tiles for attention_matrix.kernel. */
#include "base/numeric.h"
#include "providers/gpu/dense/attention.h"

enum { LANES = 8, PADDING = 16, MAX_WIDTH = 256 };

/* In subgroups, and in the columns of a fragment. */
typedef struct matrix_tiles {
  uint32_t row_teams, column_teams, key_fragments;
} matrix_tiles;

/* Shared memory is counted in pieces of 16 bytes. */
typedef struct matrix_layout {
  uint32_t threads, tile_queries, tile_keys;
  uint32_t depth_pieces, value_pieces, sum_pitch, keys_start, values_start, shared_pieces;
} matrix_layout;

/* From the most queries in a workgroup to the fewest. */
static const matrix_tiles all_tiles[] = {{4, 1, 4}, {4, 1, 2}, {2, 2, 4}, {2, 2, 2},
                                         {1, 8, 8}, {1, 4, 4}, {1, 2, 2}};

static bool lay_out(const gemm_device *device, const ir_step *step, matrix_tiles tiles,
                    matrix_layout *out) {
  *out = (matrix_layout){
      .threads = tiles.row_teams * tiles.column_teams * device->subgroup_size,
      .tile_queries = tiles.row_teams * device->matrix_m,
      .tile_keys = tiles.key_fragments * device->matrix_n,
      .depth_pieces = (uint32_t)round_up(step->inputs[QUERY].sizes[3], PADDING) / LANES,
      .value_pieces = (uint32_t)round_up(step->inputs[VALUE].sizes[3], PADDING) / LANES};
  out->sum_pitch = MAX(MAX(out->tile_keys / 4, 2 * out->value_pieces), out->depth_pieces) + 1;
  out->keys_start = out->tile_queries * out->sum_pitch;
  out->values_start = out->keys_start + MAX(out->tile_keys * (out->depth_pieces + 1),
                                            out->tile_queries * (out->tile_keys / LANES + 1));
  out->shared_pieces = out->values_start + out->tile_keys * (out->value_pieces + 1);
  uint32_t row_lanes = out->threads / out->tile_queries;
  return row_lanes >= 1 && row_lanes <= MIN(device->subgroup_size, out->tile_keys / LANES) &&
         out->threads <= device->max_threads && out->shared_pieces * 16 <= device->shared_bytes;
}

static bool choose_layout(const gemm_device *device, const ir_step *step, matrix_layout *out) {
  for (uint32_t i = QUERY; i <= VALUE; i++) {
    const ir_view *view = &step->inputs[i];
    if (view->sizes[3] % LANES != 0 || view->sizes[3] > MAX_WIDTH ||
        !gpu_view_is_wide(view, 3, LANES))
      return false;
  }
  bool found = false;
  for (size_t i = 0; i < COUNT_OF(all_tiles); i++) {
    matrix_layout layout;
    if (!lay_out(device, step, all_tiles[i], &layout)) continue;
    if (!found || layout.tile_queries < out->tile_queries) *out = layout;
    found = true;
    if (attention_fills_device(device, step, out->tile_queries)) break;
  }
  return found;
}

bool attention_try_matrix_units(gpu_compiler *compiler, const ir_step *step,
                                pml_status *out_status) {
  gemm_device device = dense_describe_device(compiler);
  bool narrows = dense_may_reduce(compiler, step->inputs[QUERY].type);
  pml_data_type factors = narrows ? PML_BFLOAT16 : step->inputs[QUERY].type;
  matrix_layout layout;
  if (!gemm_matrix_depth(&device, factors) || !choose_layout(&device, step, &layout)) return false;
  gpu_kernel *kernel = gpu_kernel_begin(compiler, "attention_matrix", PML_FLOAT32, layout.threads);
  gpu_kernel_name(kernel, "attention matrix_units %ux%u", layout.tile_queries, layout.tile_keys);
  gemm_use_matrix_units(compiler, kernel, factors);
  gpu_kernel_define(kernel, "NARROWS", narrows);
  gpu_kernel_define(kernel, "TILE_QUERIES", layout.tile_queries);
  gpu_kernel_define(kernel, "TILE_KEYS", layout.tile_keys);
  gpu_kernel_define(kernel, "DEPTH_PIECES", layout.depth_pieces);
  gpu_kernel_define(kernel, "VALUE_PIECES", layout.value_pieces);
  gpu_kernel_define(kernel, "SUM_PITCH", layout.sum_pitch);
  gpu_kernel_define(kernel, "KEYS", layout.keys_start);
  gpu_kernel_define(kernel, "VALUES", layout.values_start);
  gpu_kernel_define(kernel, "SHARED_PIECES", layout.shared_pieces);
  gpu_kernel_define(kernel, "WHOLE_VECTORS", step->inputs[KEY].sizes[2] % 4 == 0);
  *out_status = attention_emit(kernel, step, layout.tile_queries);
  return true;
}
