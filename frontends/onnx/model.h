/* The model object. Its source creates it, fills in the graph, and has it checked. */
#ifndef ONNX_MODEL_H
#define ONNX_MODEL_H

#include <stdatomic.h>

#include "base/file.h"
#include "base/lookup.h"
#include "base/text.h"
#include "frontends/onnx/description.h"

struct pml_onnx_model {
  /* The user's, and one for each constant, which a retained graph can keep past the model. */
  atomic_uint references;
  pml_device *device;
  pml_allocator allocator;
  pml_execution_flags flags;
  pml_onnx_open_flags open_flags;
  uint64_t variant_limit;
  bool keeps_reused_variants; /* some beyond that limit, which the caller did not choose */
  arena pool;                 /* holds the description */
  ARENA_LIST(file_mapping) files;
  ARENA_LIST(pml_constant *) constants;
  onnx_graph graph;
  pml_onnx_metadata metadata;
  uint32_t function_count;
  onnx_function *functions;
  text missing; /* what it needs and PortML lacks, as a list for the user */
  lookup missing_set;
  struct runtime *runtime;
};

pml_status model_create(pml_device *device, const pml_onnx_model_desc *desc,
                        pml_onnx_model **out_model);

/* Adds something to the list that model_check reports, unless it is there already. */
void model_note_missing(pml_onnx_model *model, const char *format, ...) PML_PRINTF(2, 3);

/* Finds every node's rule, and fails with the list of what is missing. */
pml_status model_check(pml_onnx_model *model);

/* Makes the named values the graph's outputs, unless it fails. */
pml_status graph_select_outputs(onnx_graph *graph, arena *pool, uint32_t count,
                                const char *const *names);

/* Borrowed from the model. The caller holds the runtime's compile lock. */
pml_status model_share_weight(pml_onnx_model *model, onnx_weight *weight,
                              pml_constant **out_constant);

/* run/runtime.c. Resetting forgets all that was compiled, and closing ignores null. */
pml_status runtime_create(pml_onnx_model *model);
void runtime_reset(struct runtime *self);
void runtime_close(struct runtime *self);

/* Copies a caller's struct of an older or a newer version than ours. `noun` is for messages. */
pml_status read_sized(const char *noun, const void *theirs, void *out_ours, size_t size);

static inline pml_status out_of_memory(void) {
  return pml_fail(PML_ERROR_OUT_OF_MEMORY, "out of memory");
}

#endif
