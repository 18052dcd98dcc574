/* What the contracts share: work that the provider takes, brought to some stage. The same draft
 * gives the same work, so that contracts share their kernels. */
#ifndef CONFORMANCE_CASES_SCRIPTS_H
#define CONFORMANCE_CASES_SCRIPTS_H

#include "conformance/cases/scenario.h"

#define CONTRACT(name, ...)                                                                        \
  { "contract/" name, 0, 1, 1, NULL, __VA_ARGS__ }

/* For scenario.claim_variants. */
uint32_t one_for_each_claim(const pml_operator_schema *schema);

/* A plain node of the draft's subject or, without one, of whichever operator has weights to pack.
 * Its weights are of that kind. */
pml_status start_node(bench *b, const draft *d, value_kind weights, execution **out_execution);

/* A few such nodes, each of which reads an earlier one where it can. */
pml_status start_chain(bench *b, const draft *d, execution **out_execution);

/* start_node with owned weights, and the later stages. */
pml_status compiled(bench *b, const draft *d, execution **out_execution);
pml_status initialized(bench *b, const draft *d, execution **out_execution);

/* Compiles, initializes and records. */
pml_status make_ready(execution *e, pml_command_list **out_list);

/* Buffers of its own, on bench `b`, for what `lender` compiled and initialized. */
pml_status borrow(bench *b, const execution *lender, execution **out_execution,
                  pml_command_list **out_list);

/* Records it anew, runs it and checks the result. */
pml_status still_works(execution *e);

pml_status bound_table(execution *e, pml_binding_table **out_table);

pml_status expect(const char *what, pml_status expected, pml_status status);

#endif
