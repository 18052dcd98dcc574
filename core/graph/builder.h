/* What the builder's files share. */
#ifndef CORE_GRAPH_BUILDER_H
#define CORE_GRAPH_BUILDER_H

#include <portml/builder.h>

#include "core/graph/draft.h"

/* A view of an edge's bytes. All views of one edge have the same total size and flags. */
typedef struct built_value {
  graph_source source;
  const pml_tensor_desc *tensor; /* lives as long as the builder */
  uint64_t source_span;          /* the bytes that the source defines */
  bool computed;                 /* the source is an operator */
} built_value;

struct pml_builder {
  object_header header;
  graph_draft draft;
  ARENA_LIST(built_value) values;
  pml_status status;
  char message[MESSAGE_CAPACITY];
};

static inline bool builder_is_ready(const pml_builder *builder) {
  return object_is(builder, OBJECT_BUILDER) && builder->status == PML_OK;
}

/* Ends a public call: keeps a failure, and returns the value or PML_NONE. */
pml_value builder_result(pml_builder *builder, pml_status status, const pml_value *value);

/* The body of a public call. `call` gives a status, and may store a value in `result`. */
#define BUILDER_CALL(builder, call)                                                                \
  do {                                                                                             \
    pml_value result = PML_NONE;                                                                   \
    return builder_is_ready(builder) ? builder_result(builder, call, &result) : PML_NONE;          \
  } while (0)

pml_status builder_find(const pml_builder *builder, pml_value value, built_value *out_found);
pml_status builder_add_value(pml_builder *builder, built_value value, pml_value *out_value);

/* A dense copy, made by an Identity node. */
pml_status builder_copy(pml_builder *builder, pml_value input, pml_value *out_value);

/* Sizes, outermost first. */
typedef struct extents {
  uint32_t rank;
  uint32_t sizes[PML_MAX_RANK];
} extents;

/* `source` stretched to the sizes as in NumPy: the last axes line up. */
pml_status broadcast_tensor(const pml_buffer_tensor_desc *source, uint32_t rank,
                            const uint32_t *sizes, pml_tensor *out_view);

#endif
