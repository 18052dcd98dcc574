/* A session: a graph compiled, initialized and bound, run from host memory to host memory. */
#ifndef PORTML_SESSION_H
#define PORTML_SESSION_H

#include <portml/graph.h>

/* `owned_inputs` has an entry per graph input, read where that input is owned. It may be null if
 * none is. */
PML_API pml_status pml_session_create(pml_graph *graph, pml_execution_flags flags,
                                      const void *const *owned_inputs, pml_session **out_session);

/* One pointer per graph input and output, at any alignment, to the span of the port's elements
 * (with no rounding to 4 bytes). Entries for owned or unconnected ports are ignored. Allocates
 * nothing after the first run. One thread at a time runs a session. */
PML_API pml_status pml_session_run(pml_session *session, const void *const *inputs,
                                   void *const *outputs);

/* For portml/report.h. Borrowed from the session. */
PML_API pml_compiled_operator *pml_session_get_compiled_operator(pml_session *session);

#endif
