/* Scenarios: the cases that are more than one random operator. */
#ifndef CONFORMANCE_CASES_SCENARIO_H
#define CONFORMANCE_CASES_SCENARIO_H

#include "conformance/cases/fitting.h"
#include "conformance/cases/recipes.h"
#include "conformance/check/execution.h"

#define SINGLE PML_TYPE_BIT(PML_FLOAT32)
#define HALF PML_TYPE_BIT(PML_FLOAT16)
#define BFLOAT PML_TYPE_BIT(PML_BFLOAT16)

typedef enum scenario_needs {
  NEEDS_NOTHING,
  NEEDS_QUEUE,
  NEEDS_FORK,       /* and a host provider */
  NEEDS_OWN_PROCESS /* in which the plugin is loaded for it, and unloaded after it */
} scenario_needs;

typedef struct scenario {
  const char *name;
  pml_data_types types; /* it has variants for each; with none, its draft is of float32 */
  uint32_t quick, full; /* how many variants each level has */

  /* One of the two: it builds a case, or it drives the device itself. */
  void (*build)(draft *d);
  pml_status (*script)(bench *b, draft *d);

  /* If set, there are also that many variants for single claims, whose operator is the draft's
   * subject. The quick level takes at most `quick_claims` of the claims. */
  uint32_t (*claim_variants)(const pml_operator_schema *schema);
  uint32_t quick_claims;

  scenario_needs needs;
} scenario;

/* Each list ends with a null name. Only split_scenarios run on a device of several providers. */
extern const scenario kernel_scenarios[], pattern_scenarios[], graph_scenarios[], fault_scenarios[],
    large_scenarios[], contract_scenarios[], alias_scenarios[], split_scenarios[],
    quantized_scenarios[], size_scenarios[], state_contracts[], queue_contracts[],
    process_contracts[];

#endif
