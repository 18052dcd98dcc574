#include "conformance/claims.h"

#include "base/data_type.h"
#include "base/try.h"

#define OPERATOR_TYPE(name, routine, recipe) PML_OPERATOR_##name,
const pml_operator_type known_operators[] = {CONFORMANCE_OPERATORS(OPERATOR_TYPE)};

uint32_t operator_index(pml_operator_type type) {
  for (uint32_t index = 0; index < OPERATOR_COUNT; index++)
    if (known_operators[index] == type) return index;
  return PML_NONE;
}

uint32_t claims_count(const claims *c) {
  uint32_t count = 0;
  for (uint32_t index = 0; index < OPERATOR_COUNT; index++)
    count += (uint32_t)__builtin_popcountll(c->operators[index]);
  return count;
}

claims claims_everything(void) {
  claims all = {1, .data_types = KNOWN_TYPES};
  for (uint32_t index = 0; index < OPERATOR_COUNT; index++)
    all.operators[index] = pml_operator_schema_of(known_operators[index])->data_types;
  return all;
}

pml_status claims_ask(pml_device *device, claims *out_claims) {
  claims all = claims_everything();
  *out_claims = (claims){0};
  pml_adapter_info adapter = {sizeof adapter};
  pml_status status;
  while ((status = pml_device_get_adapter(device, out_claims->adapter_count, &adapter)) == PML_OK) {
    if (!out_claims->adapter_count++) out_claims->has_queue = !adapter.host_memory;
    out_claims->data_types |= adapter.data_types;
  }
  if (status != PML_ERROR_NOT_FOUND) return status;
  for (uint32_t index = 0; index < OPERATOR_COUNT; index++) {
    pml_data_types *types = &out_claims->operators[index];
    TRY(pml_device_check_feature_support(device, PML_FEATURE_OPERATOR_DATA_TYPES,
                                         sizeof(pml_operator_type), &known_operators[index],
                                         sizeof *types, types));
    *types &= all.operators[index];
  }
  return PML_OK;
}
