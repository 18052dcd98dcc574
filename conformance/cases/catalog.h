/* Which cases there are. A case follows from its name, the seed and the device's claims. */
#ifndef CONFORMANCE_CASES_CATALOG_H
#define CONFORMANCE_CASES_CATALOG_H

#include "conformance/check/execution.h"
#include "conformance/claims.h"

typedef enum case_suite {
  SUITE_OPERATORS,
  SUITE_PLAIN_OPERATORS, /* a second chance for a claim whose cases were all declined */
  SUITE_KERNELS,
  SUITE_PATTERNS,
  SUITE_QUANTIZED,
  SUITE_GRAPHS,
  SUITE_FAULTS,
  SUITE_LARGE,
  SUITE_CONTRACTS,
  SUITE_ALIASES,
  SUITE_SPLITS,
  SUITE_COUNT
} case_suite;

enum { PLAIN_VARIANTS = 8 };

typedef struct case_id {
  case_suite suite;
  uint32_t subject; /* the index of the operator, or of the scenario in its suite */
  pml_data_type type;
  uint32_t variant;
} case_id;

typedef ARENA_LIST(case_id) case_ids;

/* The quick level is a part of the full one. A device of several adapters gets the split graphs,
 * and any other gets the rest. */
case_ids catalog_list(arena *pool, const claims *offered, bool full);

static inline bool case_is_of_operator(case_id id) {
  return id.suite <= SUITE_PLAIN_OPERATORS;
}

/* Such as "Add/float32/3" or "kernel/winograd/float16/0". */
const char *catalog_name(arena *pool, case_id id);

/* Null for a case that is a script. */
test_case *catalog_build(arena *pool, const claims *offered, uint32_t seed, case_id id);

pml_status catalog_run(bench *b, const claims *offered, uint32_t seed, case_id id);

#endif
