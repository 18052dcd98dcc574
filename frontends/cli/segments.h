/* The segments that a model's runs pass through. A graph is one segment. */
#ifndef FRONTENDS_CLI_SEGMENTS_H
#define FRONTENDS_CLI_SEGMENTS_H

#include <portml/onnx.h>

#include "base/lookup.h"
#include "frontends/cli/cli.h"

/* What it points to lives as long as the command. */
typedef struct segment {
  pml_graph *graph; /* both are null if it computes nothing */
  pml_compiled_operator *compiled;
  const char *axes;
  uint64_t calls;
} segment;

/* Each compilation once, in the order of first use. */
typedef struct segment_list {
  cli *run;
  ARENA_LIST(segment) seen;
  lookup places; /* by serial */
} segment_list;

/* Counts a call, and returns the segment's place, or PML_NONE once the pool has failed. */
uint32_t segment_list_add(segment_list *list, const pml_onnx_segment_info *info);

/* The same, as a model's observer. */
void segment_list_observe(void *list, const pml_onnx_segment_info *info);

#endif
