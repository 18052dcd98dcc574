/* Manifests. Nothing here loads a plugin, so the library that an input names is never opened. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  pml_instance_desc desc = {sizeof desc, PML_INSTANCE_NO_SEARCH};
  pml_instance *instance;
  INSIST(pml_instance_create(&desc, &instance) == PML_OK);
  if (accepted(pml_instance_add_manifest(instance, fuzz_file(data, size)))) {
    pml_provider_info info = {sizeof info};
    pml_data_types types;
    INSIST(pml_instance_get_provider(instance, 0, &info) == PML_OK);
    INSIST(*info.name && *info.library_path && !info.loaded);
    INSIST(pml_instance_get_claim(instance, info.name, PML_OPERATOR_GEMM, &types) == PML_OK);
    INSIST(!(types & ~info.data_types));
  }
  pml_release(instance);
  return 0;
}
