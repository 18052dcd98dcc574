/* A session: a graph compiled and initialized, which any number of threads may run at once.
 *
 * A session holds no activations. Each run borrows working memory from its device, which all its
 * sessions share: as much as the largest of them needs, for each run that is in progress. */
#ifndef PORTML_SESSION_H
#define PORTML_SESSION_H

#include <portml/graph.h>

/* An output that takes the place of an input, whose tensor is the same. Where a scatter makes the
 * one from the other, only the scattered elements are written. */
typedef struct pml_alias {
  uint32_t input;
  uint32_t output;
} pml_alias;

typedef struct pml_session_desc {
  uint32_t struct_size;
  pml_execution_flags flags;
  /* An entry per graph input, read where that input is owned. It may be null if none is. */
  const void *const *owned_inputs;
  const pml_alias *aliases;
  uint32_t alias_count;
  /* Whether runs will mostly bind buffers, and not host memory; aliases imply it. Routing counts
   * its copies from there. Either kind of binding works with either answer. */
  pml_bool binds_buffers;
} pml_session_desc;

PML_API pml_status pml_graph_create_session(pml_graph *graph, const pml_session_desc *desc,
                                            pml_session **out_session);

/* The same with no aliases. */
PML_API pml_status pml_session_create(pml_graph *graph, pml_execution_flags flags,
                                      const void *const *owned_inputs, pml_session **out_session);

/* Where a port's elements are during a run: in host memory at any alignment, or at the start of a
 * default-heap buffer. The two ports of an alias have one buffer, or else both have host memory,
 * and then the input's is left as it was. */
typedef struct pml_port_binding {
  void *memory;
  pml_buffer *buffer;
  /* Null, or the sizes of a dense array at `memory` that stands for the leading corner of a dense
   * port. The rest of an input is unspecified, and on a debug device it is poisoned. */
  const uint32_t *sizes;
} pml_port_binding;

typedef struct pml_run_desc {
  uint32_t struct_size;
  uint32_t reserved;
  const pml_port_binding *inputs; /* entries for owned or unconnected ports are ignored */
  const pml_port_binding *outputs;
  /* May be null. Asked on the calling thread, between kernels and while it waits. Once it is true,
   * the run ends with PML_ERROR_CANCELLED and unspecified outputs. */
  pml_bool (*is_cancelled)(void *user_data);
  void *user_data;
} pml_run_desc;

/* Returns when the outputs are complete. Running again with the same buffers allocates nothing. */
PML_API pml_status pml_session_execute(pml_session *session, const pml_run_desc *desc);

/* The same on host memory: one pointer per graph input and output, to the span of the port's
 * elements (with no rounding to 4 bytes). */
PML_API pml_status pml_session_run(pml_session *session, const void *const *inputs,
                                   void *const *outputs);

/* For portml/report.h. Borrowed from the session. */
PML_API pml_compiled_operator *pml_session_get_compiled_operator(pml_session *session);

#endif
