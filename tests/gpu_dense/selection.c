/* GEMM selection, on described devices. */
#include "base/numeric.h"
#include "providers/gpu/dense/gemm_rules.h"
#include "providers/gpu/dense/gemm_selection.h"
#include "tests/support/check.h"

static const gemm_device hopper = {.device_class = GPU_CLASS_NVIDIA,
                                   .compute_units = 132,
                                   .dispatch_ns = 1900,
                                   .shared_bytes = 48 << 10,
                                   .max_threads = 1024,
                                   .subgroup_size = 32,
                                   .matrix_m = 16,
                                   .matrix_n = 16,
                                   .matrix_k = 16};

/* The least that Vulkan guarantees. */
static const gemm_device minimal = {
    .compute_units = 32, .shared_bytes = 16 << 10, .max_threads = 128};

static gemm_choice select_for(const gemm_device *device, gemm_problem problem) {
  return gemm_select(device, &problem, GEMM_KIND_ANY);
}

static uint32_t draw_size(uint64_t *seed, uint32_t bits) {
  *seed = *seed * 6364136223846793005u + 1442695040888963407u;
  return 1 + (uint32_t)(*seed >> 32) % (1u << (*seed >> 20) % (bits + 1));
}

static void every_choice_is_valid_and_survives_its_name(void **state) {
  (void)state;
  static const pml_data_type types[] = {PML_FLOAT32, PML_FLOAT16, PML_FLOAT64};
  uint64_t seed = 1;
  for (uint32_t i = 0; i < 5000; i++) {
    gemm_device device = i % 2 ? hopper : minimal;
    device.device_class = (gpu_class)(draw_size(&seed, 16) % GPU_CLASS_COUNT);
    device.image_size = draw_size(&seed, 14) - 1;
    gemm_problem problem = {.type = types[i % 3], .right_constant = i % 5 < 3};
    problem.convolution = i % 11 < 4;
    problem.m = draw_size(&seed, 30);
    problem.n = draw_size(&seed, 16);
    problem.k = draw_size(&seed, 30);
    problem.batch = draw_size(&seed, 10);
    gemm_choice choice = gemm_select(&device, &problem, (gemm_kind)(i / 2 % GEMM_KIND_COUNT));
    gemm_choice parsed;
    assert_true(gemm_choice_is_valid(&device, &problem, &choice));
    assert_true(gemm_choice_parse(gemm_choice_name(&choice).text, &parsed));
    assert_memory_equal(&parsed, &choice, sizeof choice);
  }
}

static void every_rule_fits_a_roomy_device(void **state) {
  (void)state;
  gemm_device device = hopper;
  device.matrix_m = device.matrix_n = device.matrix_k = 8;
  for (uint32_t index = 0; index < GPU_CLASS_COUNT; index++) {
    const gemm_class_rules *rules = gemm_rules_of((gpu_class)index);
    for (const gemm_rule *rule = rules->rules; rule < rules->rules + rules->rule_count; rule++) {
      gemm_choice choice = {rule->engine, rule->packing, rule->tiles, 1};
      gemm_geometry geometry;
      if (!gemm_lay_out(&device, PML_FLOAT16, &choice, rule->packing == GEMM_BOTH_PACKED,
                        &geometry))
        fail_msg("%s", gemm_choice_name(&choice).text);
    }
  }
}

static void the_kind_follows_the_shape(void **state) {
  (void)state;
  gemm_choice large = select_for(&hopper, (gemm_problem){4096, 4096, 4096, 1, PML_FLOAT32});
  assert_int_equal(large.engine, GEMM_REGISTER_TILES);
  assert_true(large.tiles.m * large.tiles.n >= 128 * 128);
  assert_int_equal(large.splits, 1);

  gemm_problem row = {1, 1000, 2048, 1, PML_FLOAT32, true};
  assert_int_equal(select_for(&hopper, row).engine, GEMM_MATRIX_VECTOR);
  assert_true(select_for(&hopper, (gemm_problem){64, 64, 1 << 16, 1, PML_FLOAT32}).splits > 1);
}

static void only_a_constant_is_packed_for_a_small_product(void **state) {
  (void)state;
  gemm_problem problem = {128, 384, 384, 1, PML_FLOAT32};
  assert_int_equal(select_for(&hopper, problem).packing, GEMM_NATIVE);
  problem.right_constant = true;
  assert_int_equal(select_for(&hopper, problem).packing, GEMM_RIGHT_PACKED);
}

static void matrix_units_take_float16_alone(void **state) {
  (void)state;
  gemm_problem problem = {1024, 1024, 1024, 1, PML_FLOAT16};
  assert_int_equal(select_for(&hopper, problem).engine, GEMM_MATRIX_UNITS);
  assert_int_equal(select_for(&minimal, problem).engine, GEMM_REGISTER_TILES);
  problem.type = PML_FLOAT32;
  assert_int_equal(gemm_select(&hopper, &problem, GEMM_KIND_MATRIX_UNITS).engine,
                   GEMM_REGISTER_TILES);
}

static void mobile_devices_keep_constants_in_images_that_fit(void **state) {
  (void)state;
  gemm_device device = minimal;
  device.device_class = GPU_CLASS_MOBILE;
  device.image_size = 2048;
  assert_int_equal(
      select_for(&device, (gemm_problem){512, 512, 2048, 1, PML_FLOAT32, true}).packing,
      GEMM_RIGHT_IMAGE);
  assert_int_equal(
      select_for(&device, (gemm_problem){512, 512, 2049, 1, PML_FLOAT32, true}).packing,
      GEMM_RIGHT_PACKED);
  assert_int_equal(select_for(&device, (gemm_problem){512, 512, 2048, 1, PML_FLOAT32}).packing,
                   GEMM_NATIVE);
}

static void candidates_are_valid_and_start_with_the_default(void **state) {
  (void)state;
  static gemm_choice candidates[GEMM_MAX_CANDIDATES];
  gemm_problem problem = {196, 256, 2304, 1, PML_FLOAT32, true, true};
  gemm_choice usual = select_for(&hopper, problem);
  uint32_t count = gemm_list_candidates(&hopper, &problem, candidates);
  assert_true(count > 4);
  assert_memory_equal(&candidates[0], &usual, sizeof usual);
  for (uint32_t i = 0; i < count; i++)
    assert_true(gemm_choice_is_valid(&hopper, &problem, &candidates[i]));
}

static void names_that_spell_no_runnable_choice_are_refused(void **state) {
  (void)state;
  static const char *const names[] = {
      "",
      "register_tiles native 64x64x16",
      "register_tiles folded 64x64x16 part=4x4 slices=1 stages=1",
      "register_tiles native 64x64x16 part=4x4 slices=1 stages=1 more",
      "register_tiles native 64x64x16 part=0x4 slices=1 stages=1",
      "register_tiles native 64x48x16 part=4x4 slices=1 stages=1",
      "register_tiles native 4096x4096x4096 part=4x4 slices=1 stages=2",
      "register_tiles native 64x64x16 part=4x4 slices=1 stages=1 split_k=0",
      "register_tiles native 64x64x16 part=4x4 slices=1 stages=1 split_k=17",
      "matrix_units native 64x64x16 part=32x32 slices=1 stages=1"};
  gemm_problem problem = {256, 256, 256, 1, PML_FLOAT32};
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    gemm_choice choice;
    if (gemm_choice_parse(names[i], &choice) && gemm_choice_is_valid(&hopper, &problem, &choice))
      fail_msg("%s", names[i]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_choice_is_valid_and_survives_its_name),
      cmocka_unit_test(every_rule_fits_a_roomy_device),
      cmocka_unit_test(the_kind_follows_the_shape),
      cmocka_unit_test(only_a_constant_is_packed_for_a_small_product),
      cmocka_unit_test(matrix_units_take_float16_alone),
      cmocka_unit_test(mobile_devices_keep_constants_in_images_that_fit),
      cmocka_unit_test(candidates_are_valid_and_start_with_the_default),
      cmocka_unit_test(names_that_spell_no_runnable_choice_are_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
