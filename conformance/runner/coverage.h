/* What a run on one provider reached, and what it left untested. */
#ifndef CONFORMANCE_RUNNER_COVERAGE_H
#define CONFORMANCE_RUNNER_COVERAGE_H

#include "conformance/runner/results.h"

typedef ARENA_LIST(const char *) name_list;

/* A case counts if it ran, whether it passed or failed. */
typedef struct coverage {
  uint32_t claim_count;
  uint32_t joint_cases; /* with several nodes in one partition */
  reach most;
  value_list tested_rules, untested_rules, untestable_rules;
  name_list untested_claims, untested_scenarios;
  name_list short_operators; /* for which some case with a long extent did not run */
} coverage;

coverage coverage_of(arena *pool, const target *t);

/* A few indented lines. */
void coverage_describe(const target *t, text *out);

#endif
