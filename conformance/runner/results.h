/* What a run found, and the reports of it. */
#ifndef CONFORMANCE_RUNNER_RESULTS_H
#define CONFORMANCE_RUNNER_RESULTS_H

#include "conformance/cases/catalog.h"
#include "conformance/conformance.h"

typedef enum verdict { VERDICT_PASSED, VERDICT_FAILED, VERDICT_DECLINED, VERDICT_COUNT } verdict;

typedef struct outcome {
  const char *name;
  verdict verdict;
  const char *message, *kernels, *saved_path; /* empty where there is none */
  const case_id *id;                          /* null for a failure that is no case's */
  tally counts;
  reach reached;
  double seconds;
} outcome;

typedef struct score {
  uint32_t cases[VERDICT_COUNT];
  uint32_t narrowed; /* of those that ran: drawn again or cut, as the provider declined a node */
} score;

/* One provider, or several with graphs split among them. */
typedef struct target {
  const char *providers, *device;
  claims offered;
  ARENA_LIST(outcome) outcomes;
  score total;
  score pairs[OPERATOR_COUNT][PML_BFLOAT16 + 1]; /* of operator and type */
  double seconds;
} target;

typedef struct results {
  const conformance_options *options;
  ARENA_LIST(target *) targets;
} results;

extern const char *const verdict_names[VERDICT_COUNT];

void report_json(const results *all, text *out);
void report_junit(const results *all, text *out);
void report_html(const results *all, text *out);

#endif
