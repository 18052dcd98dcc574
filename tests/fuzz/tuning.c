/* GPU tuning files. A choice that is kept must survive being printed, and being checked. */
#include <string.h>

#include "providers/gpu/dense/tuning_file.h"
#include "tests/fuzz/fuzz.h"

static void ignore_log(const pml_host *host, pml_log_level level, const char *format, ...) {
  (void)host, (void)level, (void)format;
}

static void check_choice(const gemm_choice *choice) {
  const gemm_device device = {.shared_bytes = 48 << 10,
                              .max_threads = 1024,
                              .subgroup_size = 32,
                              .image_size = 16384,
                              .matrix_m = 16,
                              .matrix_n = 16,
                              .matrix_k = 16};
  gemm_choice again;
  INSIST(gemm_choice_parse(gemm_choice_name(choice).text, &again));
  INSIST(!strcmp(gemm_choice_name(choice).text, gemm_choice_name(&again).text));
  for (pml_data_type type = PML_FLOAT32; type <= PML_FLOAT16; type++) {
    gemm_problem problem = {128, 384, 384, 1, type, true};
    if (gemm_choice_is_valid(&device, &problem, choice))
      INSIST(gemm_tile_count(&problem, &choice->tiles) && gemm_step_count(&problem, choice));
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const pml_host host = {.fail = pml_fail, .log = ignore_log};
  tuning_file file = {&host, .path = fuzz_file(data, size), .provider = "vulkan", .device = "Card",
                      .driver = "1.0"};
  if (accepted(tuning_file_load(&file, size % 2)))
    for (uint32_t i = 0; i < file.entries.count; i++) check_choice(&file.entries.items[i].choice);
  arena_release(&file.arena);
  return 0;
}
