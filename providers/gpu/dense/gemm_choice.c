#include "providers/gpu/dense/gemm_choice.h"

#include <stdio.h>
#include <string.h>

#include "base/data_type.h"
#include "base/numeric.h"

enum {
  MAX_TILE_SIZE = 4096,
  MAX_SPLITS = 256,
  MAX_PARTIAL_SUMS = 1 << 23,
  MAX_RESULTS_PER_THREAD = 256,
  MAX_LOADS_PER_THREAD = 32,
  BAND_VECTORS_PER_THREAD = 4 /* or a quarter of the tile, if that is more */
};

static const char *const engine_names[GEMM_ENGINE_COUNT] = {"register_tiles", "matrix_units",
                                                            "matrix_vector"};
static const char *const packing_names[GEMM_PACKING_COUNT] = {"native", "right_packed",
                                                              "both_packed", "right_image"};

static bool tiles_are_consistent(const gemm_tiles *tiles) {
  const uint32_t sizes[] = {tiles->m,      tiles->n,      tiles->k,     tiles->part_m,
                            tiles->part_n, tiles->slices, tiles->stages};
  for (size_t i = 0; i < COUNT_OF(sizes); i++)
    if (__builtin_popcount(sizes[i]) != 1 || sizes[i] > MAX_TILE_SIZE) return false;
  return tiles->part_m <= tiles->m && tiles->part_n <= tiles->n && tiles->part_n >= 4 &&
         tiles->k >= 4 * tiles->slices && tiles->stages <= 2;
}

uint32_t gemm_matrix_depth(const gemm_device *device, pml_data_type type) {
  switch (type) {
    case PML_FLOAT16: return device->matrix_k;
    case PML_BFLOAT16: return device->bfloat16_k;
    case PML_INT8: return device->integer_k;
    default: return 0;
  }
}

static bool fits_matrix_units(const gemm_device *device, uint32_t depth, const gemm_tiles *tiles) {
  return depth != 0 && tiles->part_m % device->matrix_m == 0 &&
         tiles->part_n % device->matrix_n == 0 && tiles->k % (tiles->slices * depth) == 0;
}

/* An odd pitch spreads the vectors of neighbouring lines over the banks. The lines of an integer
 * right operand are its columns. */
static bool lay_out_stages(const gemm_choice *choice, bool integer, bool left_transposed,
                           gemm_geometry *out) {
  const gemm_tiles *tiles = &choice->tiles;
  bool matrix_units = choice->engine == GEMM_MATRIX_UNITS;
  uint32_t left_width = (left_transposed ? tiles->m : tiles->k) / out->lanes;
  uint32_t right_width = (integer ? tiles->k : tiles->n) / out->lanes;
  if (left_transposed && (integer || tiles->part_m % out->lanes != 0)) return false;
  if (left_width > out->threads || right_width > out->threads) return false;
  if ((tiles->m + tiles->n) * tiles->k > MAX_LOADS_PER_THREAD * out->lanes * out->threads)
    return false;
  out->left_pitch = left_width * out->slots + (matrix_units || !left_transposed);
  out->right_pitch = right_width * out->slots + matrix_units;
  out->left_vectors = out->left_pitch * (left_transposed ? tiles->k : tiles->m);
  out->stage_vectors = out->left_vectors + out->right_pitch * (integer ? tiles->n : tiles->k);
  if (integer && !matrix_units) out->stage_vectors += tiles->n / 4;
  out->shared_vectors = out->stage_vectors * tiles->stages;
  return true;
}

static void lay_out_bands(const gemm_tiles *tiles, uint32_t least_rows, uint32_t vector_limit,
                          gemm_geometry *out) {
  uint32_t most_vectors = MAX(BAND_VECTORS_PER_THREAD * out->threads, tiles->m * tiles->n / 16);
  out->band_pitch = tiles->n / 4 + 1;
  out->band_rows = tiles->m;
  while (out->band_rows > least_rows &&
         (out->band_rows * tiles->n / 4 > most_vectors ||
          out->band_rows * out->band_pitch * tiles->slices > vector_limit))
    out->band_rows /= 2;
  out->shared_vectors = MAX(out->shared_vectors, out->band_rows * out->band_pitch * tiles->slices);
}

bool gemm_lay_out(const gemm_device *device, pml_data_type type, const gemm_choice *choice,
                  bool left_transposed, gemm_geometry *out_geometry) {
  const gemm_tiles *tiles = &choice->tiles;
  if (!tiles_are_consistent(tiles)) return false;
  bool matrix_units = choice->engine == GEMM_MATRIX_UNITS;
  uint32_t lanes = gemm_lanes(choice->engine, type), depth = gemm_matrix_depth(device, type);
  if (matrix_units && !fits_matrix_units(device, depth, tiles)) return false;
  if (tiles->k < lanes * (matrix_units ? 1 : tiles->slices)) return false;

  uint32_t team = matrix_units ? device->subgroup_size : 1;
  uint64_t threads =
      (uint64_t)(tiles->m / tiles->part_m) * (tiles->n / tiles->part_n) * tiles->slices * team;
  if (threads > device->max_threads) return false;
  if (tiles->part_m * tiles->part_n > MAX_RESULTS_PER_THREAD * team) return false;

  *out_geometry = (gemm_geometry){
      .threads = (uint32_t)threads, .lanes = lanes, .slots = matrix_units && depth < lanes ? 2 : 1};
  uint32_t vector_limit = device->shared_bytes / (type == PML_FLOAT64 ? 32 : 16);
  if (choice->engine == GEMM_MATRIX_VECTOR) {
    if (tiles->part_m != tiles->m || tiles->part_n != 4 || tiles->m * 4 > tiles->slices)
      return false;
    out_geometry->shared_vectors = tiles->m * out_geometry->threads;
  } else {
    /* Each row and column of an integer product also keeps a zero point and a total. */
    if (type == PML_INT8) vector_limit -= MIN(divide_up(tiles->m + tiles->n, 2), vector_limit);
    if (!lay_out_stages(choice, type == PML_INT8, left_transposed, out_geometry)) return false;
    lay_out_bands(tiles, matrix_units ? device->matrix_m : 1, vector_limit, out_geometry);
  }
  return out_geometry->shared_vectors <= vector_limit;
}

uint64_t gemm_flops(const gemm_problem *problem) {
  return 2 * (uint64_t)problem->batch * problem->m * problem->n * problem->k;
}

uint64_t gemm_tile_count(const gemm_problem *problem, const gemm_tiles *tiles) {
  return saturating_multiply(divide_up(problem->m, tiles->m) * divide_up(problem->n, tiles->n),
                             problem->batch);
}

uint32_t gemm_step_count(const gemm_problem *problem, const gemm_choice *choice) {
  return (uint32_t)divide_up(divide_up(problem->k, choice->tiles.k), choice->splits);
}

static bool splits_are_valid(const gemm_problem *problem, const gemm_choice *choice) {
  if (choice->splits == 1) return true;
  if (choice->splits == 0 || choice->splits > MAX_SPLITS) return false;
  uint64_t sums = saturating_multiply(problem->m * round_up(problem->n, 4),
                                      (uint64_t)problem->batch * choice->splits);
  uint64_t last_start =
      (uint64_t)(choice->splits - 1) * gemm_step_count(problem, choice) * choice->tiles.k;
  return sums <= MAX_PARTIAL_SUMS && last_start < problem->k;
}

static bool fits_image(const gemm_device *device, const gemm_problem *problem) {
  return problem->right_constant &&
         (problem->type == PML_FLOAT32 || problem->type == PML_FLOAT16) &&
         divide_up(problem->n, 4) <= device->image_size &&
         (uint64_t)problem->k * problem->batch <= device->image_size;
}

bool gemm_choice_is_valid(const gemm_device *device, const gemm_problem *problem,
                          const gemm_choice *choice) {
  bool both_packed = choice->packing == GEMM_BOTH_PACKED;
  if (problem->convolution && (both_packed || choice->engine == GEMM_MATRIX_VECTOR)) return false;
  if (both_packed && choice->engine == GEMM_MATRIX_VECTOR) return false;
  if (choice->packing == GEMM_RIGHT_IMAGE &&
      (choice->engine == GEMM_MATRIX_UNITS || !fits_image(device, problem)))
    return false;
  gemm_geometry geometry;
  return gemm_lay_out(device, gemm_factor_type(problem), choice, both_packed, &geometry) &&
         splits_are_valid(problem, choice);
}

gemm_name gemm_choice_name(const gemm_choice *choice) {
  const gemm_tiles *tiles = &choice->tiles;
  gemm_name name;
  int length =
      snprintf(name.text, sizeof name.text, "%s %s %ux%ux%u part=%ux%u slices=%u stages=%u",
               engine_names[choice->engine], packing_names[choice->packing], tiles->m, tiles->n,
               tiles->k, tiles->part_m, tiles->part_n, tiles->slices, tiles->stages);
  if (choice->splits != 1)
    snprintf(name.text + length, sizeof name.text - length, " split_k=%u", choice->splits);
  return name;
}

static uint32_t find_name(const char *const *names, uint32_t count, const char *name) {
  uint32_t index = 0;
  while (index < count && strcmp(names[index], name) != 0) index++;
  return index;
}

bool gemm_choice_parse(const char *name, gemm_choice *out_choice) {
  char engine[16], packing[16];
  gemm_choice choice = {.splits = 1};
  gemm_tiles *tiles = &choice.tiles;
  if (sscanf(name, "%15s %15s %5ux%5ux%5u part=%5ux%5u slices=%5u stages=%5u split_k=%5u", engine,
             packing, &tiles->m, &tiles->n, &tiles->k, &tiles->part_m, &tiles->part_n,
             &tiles->slices, &tiles->stages, &choice.splits) < 9)
    return false;
  choice.engine = (gemm_engine)find_name(engine_names, GEMM_ENGINE_COUNT, engine);
  choice.packing = (gemm_packing)find_name(packing_names, GEMM_PACKING_COUNT, packing);
  if (choice.engine == GEMM_ENGINE_COUNT || choice.packing == GEMM_PACKING_COUNT) return false;
  *out_choice = choice;
  return strcmp(gemm_choice_name(&choice).text, name) == 0;
}

gemm_name gemm_problem_name(const gemm_problem *problem) {
  gemm_name name;
  snprintf(name.text, sizeof name.text, "%s %s m=%u n=%u k=%u batch=%u %s%s",
           problem->convolution ? "convolution" : "matmul", data_type_name(problem->type),
           problem->m, problem->n, problem->k, problem->batch,
           problem->right_constant ? "constant" : "variable", problem->reduced ? " reduced" : "");
  return name;
}
