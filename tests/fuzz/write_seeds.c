/* Usage: write_seeds FOLDER. Writes seeds from the conformance cases, for the targets that read
 * descs, graphs and saved cases. seeds.py writes the others. */
#include <string.h>

#include "base/file.h"
#include "conformance/cases/catalog.h"
#include "conformance/saved_case.h"
#include "tests/fuzz/desc.h"
#include "tests/fuzz/fuzz.h"

enum { LARGEST_SEED = 6000 };

static void write_seed(arena *pool, const char *root, const char *target, uint32_t index,
                       const void *bytes, size_t size) {
  const char *folder = FORMAT(pool, "%s/%s", root, target);
  INSIST(!file_make_folders(folder));
  if (size <= LARGEST_SEED)
    INSIST(
        !file_replace(FORMAT(pool, "%s/case-%u", folder, index), 1, &(file_mapping){bytes, size}));
}

static void write_case(arena *pool, const char *root, pml_device *device, uint32_t index,
                       const saved_case *saved) {
  text json = {0};
  INSIST(saved_case_write(device, saved, &json) == PML_OK);
  write_seed(pool, root, "saved_case", index, json.bytes, json.size);
  char *end = strstr(json.bytes, ",\n\"conformance\"");
  if (end) {
    *end++ = '}';
    write_seed(pool, root, "graph", index, json.bytes, (size_t)(end - json.bytes));
  }
  text_release(&json);
}

int main(int count, char **arguments) {
  arena pool = {0};
  pml_device *device;
  claims offered = claims_everything();
  INSIST(count == 2 && inert_device_create(&device) == PML_OK);
  case_ids all = catalog_list(&pool, &offered, false);
  for (uint32_t i = 0; i < all.count; i++) {
    case_id id = all.items[i];
    if (id.type != PML_FLOAT32 && id.type != PML_UINT8 && id.suite != SUITE_GRAPHS) continue;
    saved_case saved = {catalog_name(&pool, id), "",
                        .test = catalog_build(&pool, &offered, 0, id, NULL)};
    write_case(&pool, arguments[1], device, i, &saved);
    uint8_t input[sizeof(desc_start) + sizeof(desc_edit)] = {
        (uint8_t)id.subject, (uint8_t)(id.type - 1), (uint8_t)(3 + 4 * id.variant), 1, 1, 5, 1};
    if (case_is_of_operator(id)) write_seed(&pool, arguments[1], "desc", i, input, sizeof input);
  }
  pml_release(device);
  arena_release(&pool);
  return 0;
}
