/* What a device says it can run. */
#ifndef CONFORMANCE_CLAIMS_H
#define CONFORMANCE_CLAIMS_H

#include <stdbool.h>

#include <portml/device.h>
#include <portml/schema.h>

#include "conformance/operator_list.h"

#define COUNT_OPERATOR(name, routine, recipe) OPERATOR_INDEX_##name,
enum { CONFORMANCE_OPERATORS(COUNT_OPERATOR) OPERATOR_COUNT };
#undef COUNT_OPERATOR

/* By position in the kit's list. */
extern const pml_operator_type known_operators[OPERATOR_COUNT];

/* PML_NONE for an operator that the kit does not know. */
uint32_t operator_index(pml_operator_type type);

static inline const char *operator_name(uint32_t index) {
  return pml_operator_schema_of(known_operators[index])->name;
}

typedef struct claims {
  uint32_t adapter_count;
  bool has_queue;                           /* its first adapter has memory of its own */
  pml_data_types data_types;                /* of any tensor */
  pml_data_types operators[OPERATOR_COUNT]; /* of the principal tensor */
} claims;

pml_status claims_ask(pml_device *device, claims *out_claims);

/* How many pairs of operator and type. */
uint32_t claims_count(const claims *c);

/* Those of a device that declines nothing. */
claims claims_everything(void);

static inline bool claims_hold(const claims *c, pml_operator_type type, pml_data_type data_type) {
  return c->operators[operator_index(type)] & PML_TYPE_BIT(data_type);
}

#endif
