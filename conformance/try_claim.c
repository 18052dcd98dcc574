#include "conformance/cases/catalog.h"
#include "conformance/conformance.h"

pml_status conformance_try_claim(pml_device *device, pml_operator_type type,
                                 pml_data_type data_type) {
  claims offered;
  TRY(claims_ask(device, &offered));
  pml_status status = PML_ERROR_UNSUPPORTED;
  case_id id = {SUITE_PLAIN_OPERATORS, operator_index(type), data_type};
  if (id.subject == PML_NONE) return PML_OK;
  for (; status == PML_ERROR_UNSUPPORTED && id.variant < PLAIN_VARIANTS; id.variant++) {
    arena pool = {0};
    const test_case *test = catalog_build(&pool, &offered, 0, id, NULL);
    status = pml_device_check_operator_support(device, test->nodes.items->desc, 0, NULL);
    arena_release(&pool);
  }
  return status;
}
