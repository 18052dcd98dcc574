/* Saved conformance cases. One that is accepted must be described, and be saved and read again. */
#include "conformance/saved_case.h"

#include "tests/fuzz/fuzz.h"

static void check_round_trip(arena *pool, pml_device *device, const saved_case *saved) {
  text json = {0};
  saved_case again = {0};
  if (saved->test) case_describe(saved->test, "", &json);
  text_release(&json);
  INSIST(saved_case_write(device, saved, &json) == PML_OK);
  INSIST(saved_case_read(pool, device, json.bytes, json.size, &again) == PML_OK);
  pml_release(again.graph);
  text_release(&json);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static pml_device *device;
  INSIST(device || inert_device_create(&device) == PML_OK);
  arena pool = {0};
  saved_case saved;
  if (accepted(saved_case_read(&pool, device, (const char *)data, size, &saved)))
    check_round_trip(&pool, device, &saved);
  pml_release(saved.graph);
  arena_release(&pool);
  return 0;
}
