/* A case as a file: a graph in PortML's JSON form, with one more member for its data and bindings.
 * docs/conformance.md has the format. */
#ifndef CONFORMANCE_SAVED_CASE_H
#define CONFORMANCE_SAVED_CASE_H

#include "conformance/case.h"

enum { SAVED_CASE_VERSION = 1 };

typedef struct saved_case {
  const char *name;
  const char *failure; /* for the reader; may be empty */
  uint32_t seed;
  pml_execution_flags flags;
  const test_case *test; /* null for a script, which is replayed by name */
  pml_graph *graph;      /* owns a parsed case's descs; the caller releases it */
} saved_case;

/* A device that loads no plugin and runs nothing, on which descs can be read and written. */
pml_status inert_device_create(pml_device **out_device);

pml_status saved_case_write(pml_device *device, const saved_case *saved, text *out);
pml_status saved_case_read(arena *pool, pml_device *device, const char *json, size_t size,
                           saved_case *out_saved);

extern const char *const content_kind_names[CONTENT_LITERAL + 1];

#endif
