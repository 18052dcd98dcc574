/* Which cases there are. A case follows from its name, the seed, and what the device claims and
 * declines. */
#ifndef CONFORMANCE_CASES_CATALOG_H
#define CONFORMANCE_CASES_CATALOG_H

#include "conformance/cases/fitting.h"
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
  SUITE_SIZES,
  SUITE_LARGE,
  SUITE_CONTRACTS,
  SUITE_STATE_CONTRACTS,
  SUITE_QUEUE_CONTRACTS,
  SUITE_PROCESS_CONTRACTS,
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
  uint32_t claim; /* in a scenario for single claims, the operator's index + 1 */
} case_id;

typedef ARENA_LIST(case_id) case_ids;

/* The quick level is a part of the full one. A device of several adapters gets the split graphs,
 * and any other gets the rest. */
case_ids catalog_list(arena *pool, const claims *offered, bool full);

static inline bool case_is_of_operator(case_id id) {
  return id.suite <= SUITE_PLAIN_OPERATORS;
}

/* Such as "Add/float32/3", "kernel/winograd/float16/0" or "size/Gemm/2/float32". */
const char *catalog_name(arena *pool, case_id id);

/* Such as "kernel/winograd"; null for a case of one operator. */
const char *catalog_scenario_name(case_id id);

bool catalog_needs_own_process(case_id id);

/* Null for a case that is a script. Without `fit`, it is drawn as if nothing were declined. */
test_case *catalog_build(arena *pool, const claims *offered, uint32_t seed, case_id id,
                         fitting *fit);

pml_status catalog_run_script(bench *b, const claims *offered, uint32_t seed, case_id id);

#endif
