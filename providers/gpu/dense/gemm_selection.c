#include "providers/gpu/dense/gemm_selection.h"

#include <math.h>
#include <string.h>

#include "base/data_type.h"
#include "base/numeric.h"
#include "providers/gpu/dense/gemm_rules.h"

const char *const gemm_kind_names[GEMM_KIND_COUNT] = {"any",         "native",      "right_packed",
                                                      "both_packed", "right_image", "matrix_vector",
                                                      "split_k",     "matrix_units"};

static const uint32_t split_counts[] = {1, 2, 3, 4, 6, 8, 9, 12, 16, 18, 24, 32, 64, 128};

static gemm_packing usual_packing(const gemm_problem *problem) {
  return problem->right_constant || problem->convolution ? GEMM_RIGHT_PACKED : GEMM_NATIVE;
}

gemm_choice gemm_plain_choice(const gemm_problem *problem) {
  return (gemm_choice){GEMM_REGISTER_TILES, usual_packing(problem), {16, 16, 16, 2, 4, 1, 1}, 1};
}

/* A step of integers has the vectors of the rule's step of floats, and costs about as much. */
static gemm_choice choice_of(const gemm_rule *rule, const gemm_problem *problem, uint32_t splits) {
  gemm_packing packing = rule->packing == GEMM_NATIVE ? usual_packing(problem) : rule->packing;
  gemm_choice choice = {rule->engine, packing, rule->tiles, splits};
  choice.tiles.k *= gemm_lanes(rule->engine, problem->type) / gemm_lanes(rule->engine, PML_FLOAT16);
  return choice;
}

/* Gives the choice the packing that `kind` asks for. False if it is of another kind. */
static bool conform(gemm_kind kind, gemm_choice *choice) {
  switch (kind) {
    case GEMM_KIND_NATIVE: choice->packing = GEMM_NATIVE; break;
    case GEMM_KIND_RIGHT_PACKED: choice->packing = GEMM_RIGHT_PACKED; break;
    case GEMM_KIND_BOTH_PACKED: choice->packing = GEMM_BOTH_PACKED; break;
    case GEMM_KIND_RIGHT_IMAGE: choice->packing = GEMM_RIGHT_IMAGE; return true;
    case GEMM_KIND_MATRIX_VECTOR: return choice->engine == GEMM_MATRIX_VECTOR;
    case GEMM_KIND_MATRIX_UNITS: return choice->engine == GEMM_MATRIX_UNITS;
    case GEMM_KIND_SPLIT_K: return choice->splits > 1;
    default: return true;
  }
  return choice->engine == GEMM_REGISTER_TILES;
}

static double pass_ns(const gemm_device *device, double bytes) {
  const gemm_class_rules *rules = gemm_rules_of(device->device_class);
  return device->dispatch_ns + rules->pass_ns + bytes / rules->bytes_per_ns;
}

/* The tuner does not time these, so the rules' costs say nothing about them. */
static bool has_needlessly_small_tiles(const gemm_device *device, const gemm_problem *problem,
                                       const gemm_choice *choice) {
  const gemm_tiles *tiles = &choice->tiles;
  return choice->engine != GEMM_MATRIX_VECTOR && device->device_class != GPU_CLASS_SOFTWARE &&
         gemm_tile_count(problem, tiles) > 16 * (uint64_t)device->compute_units &&
         tiles->m * tiles->n < 64 * MIN(problem->n, 64) && problem->m > tiles->m;
}

static double expected_ns(const gemm_device *device, const gemm_problem *problem,
                          const gemm_rule *rule, const gemm_choice *choice) {
  double groups = (double)gemm_tile_count(problem, &choice->tiles) * choice->splits;
  double further_groups = ceil(groups / device->compute_units) - 1;
  double steps = gemm_step_count(problem, choice);
  double time = rule->first.fixed + steps * rule->first.step +
                further_groups * (rule->further.fixed + steps * rule->further.step);
  if (has_needlessly_small_tiles(device, problem, choice)) time *= 2;

  double m = problem->m, n = problem->n, batch = problem->batch;
  if (choice->splits > 1) time += pass_ns(device, sizeof(float) * batch * m * n * choice->splits);
  if (choice->packing == GEMM_BOTH_PACKED) {
    double line_bytes = 2 * batch * problem->k * data_type_size(problem->type);
    time += pass_ns(device, line_bytes * (problem->right_constant ? m : m + n));
  }
  return time;
}

static bool select_kind(const gemm_device *device, const gemm_problem *problem, gemm_kind kind,
                        gemm_choice *out_choice) {
  const gemm_class_rules *rules = gemm_rules_of(device->device_class);
  double least = INFINITY;
  for (const gemm_rule *rule = rules->rules; rule < rules->rules + rules->rule_count; rule++) {
    for (size_t i = 0; i < COUNT_OF(split_counts); i++) {
      gemm_choice choice = choice_of(rule, problem, split_counts[i]);
      if (!conform(kind, &choice)) continue;
      double time = expected_ns(device, problem, rule, &choice);
      if (time < least && gemm_choice_is_valid(device, problem, &choice)) {
        least = time;
        *out_choice = choice;
      }
    }
  }
  return least < INFINITY;
}

gemm_choice gemm_select(const gemm_device *device, const gemm_problem *problem, gemm_kind kind) {
  gemm_choice choice = gemm_plain_choice(problem);
  if (!select_kind(device, problem, kind, &choice))
    select_kind(device, problem, GEMM_KIND_ANY, &choice);
  return choice;
}

/* Rules out what cannot win on any device: mostly empty tiles, small tiles for a large problem, and
 * splits that leave the device idle or add work to one that is already full. */
static bool is_promising(const gemm_device *device, const gemm_problem *problem,
                         const gemm_choice *choice) {
  const gemm_tiles *tiles = &choice->tiles;
  uint64_t units = device->compute_units, tile_count = gemm_tile_count(problem, tiles);
  bool vector = choice->engine == GEMM_MATRIX_VECTOR;
  if (vector && problem->m > 4 * tiles->m) return false;
  if (choice->engine == GEMM_REGISTER_TILES && gemm_matrix_depth(device, gemm_factor_type(problem)))
    return false;
  if (tiles->m / 2 > MAX(problem->m, 8) || tiles->n / 2 > MAX(problem->n, 16) ||
      (!vector &&
       tiles->k / 2 > MAX(problem->k, 4 * gemm_lanes(GEMM_REGISTER_TILES, problem->type))))
    return false;
  if (has_needlessly_small_tiles(device, problem, choice)) return false;
  if (choice->packing == GEMM_BOTH_PACKED && MIN(problem->m, problem->n) < 1024) return false;
  if (choice->splits == 1) return true;
  return tile_count * choice->splits >= MIN(units / 2, 16 * tile_count) &&
         tile_count * choice->splits <= 3 * units && problem->k / choice->splits >= 64;
}

static bool is_listed(const gemm_choice *choices, uint32_t count, const gemm_choice *choice) {
  for (uint32_t i = 0; i < count; i++)
    if (memcmp(&choices[i], choice, sizeof *choice) == 0) return true;
  return false;
}

uint32_t gemm_list_candidates(const gemm_device *device, const gemm_problem *problem,
                              gemm_choice out_candidates[GEMM_MAX_CANDIDATES]) {
  uint32_t count = 0;
  out_candidates[count++] = gemm_select(device, problem, GEMM_KIND_ANY);
  for (uint32_t index = 0; index < GPU_CLASS_COUNT; index++) {
    /* A CPU and a GPU have nothing to learn from each other. */
    if ((index == GPU_CLASS_SOFTWARE) != (device->device_class == GPU_CLASS_SOFTWARE)) continue;
    const gemm_class_rules *rules = gemm_rules_of((gpu_class)index);
    for (const gemm_rule *rule = rules->rules; rule < rules->rules + rules->rule_count; rule++) {
      for (size_t i = 0; i < COUNT_OF(split_counts) && count < GEMM_MAX_CANDIDATES; i++) {
        gemm_choice choice = choice_of(rule, problem, split_counts[i]);
        if (gemm_choice_is_valid(device, problem, &choice) &&
            is_promising(device, problem, &choice) && !is_listed(out_candidates, count, &choice))
          out_candidates[count++] = choice;
      }
    }
  }
  return count;
}
