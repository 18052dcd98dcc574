/* What kernels become, and the state of one compilation. */
#ifndef GPU_WORKSPACE_H
#define GPU_WORKSPACE_H

#include "providers/gpu/kernel.h"

/* A kernel's compiled form, which every dispatch of the same source shares. */
typedef struct gpu_code {
  pml_guid key;
  gpu_source source;      /* its text lives as long as the workspace */
  gpu_pipeline *pipeline; /* null until gpu_build_pipelines */
} gpu_code;

typedef struct gpu_binding {
  uint32_t view; /* as ir_step_view counts */
  uint32_t
      origin_slot; /* the argument for the view's offset in the binding; PML_NONE in an image */
} gpu_binding;

/* What writing a draft's text found out. It serves every draft with the same key, as long as the
 * numbers that became macros are the same. */
typedef struct gpu_form {
  pml_guid code_key;
  gpu_source source; /* with no text */
  gpu_binding bindings[GPU_MAX_BINDINGS];
  uint32_t first_group_slots[3]; /* PML_NONE where one dispatch holds all the groups */
  uint32_t repeat_slot;
  uint32_t number_count;
  const uint16_t *numbers; /* among the draft's: that of each argument, then of each macro */
} gpu_form;

/* The `kernel` of an IR_CUSTOM step. */
typedef struct gpu_dispatch {
  const char *name;
  const gpu_code *code; /* null for a copy to an image */
  const gpu_form *form;
  uint32_t *arguments;
  uint32_t groups[3], group_limits[3]; /* of the whole kernel, and of each dispatch of it */
  uint32_t repeat_count;
  uint64_t flops, bytes;
  uint64_t work; /* of one repeat, as watchdog.h counts it */
} gpu_dispatch;

typedef struct gpu_workspace {
  arena arena;
  gpu_kernel *kernel;
  lookup code_indices;
  ARENA_LIST(gpu_code *) codes;
  uint32_t refused_group_size; /* set when a build finds a kernel too large for the device */
} gpu_workspace;

/* Sets compiler->workspace, which is to be ended even if this fails. */
pml_status gpu_workspace_begin(gpu_compiler *compiler, gpu_workspace *workspace);
void gpu_workspace_end(gpu_workspace *workspace);

/* The code with this key, made in the program's arena if need be. Unless it has a pipeline or a
 * text, the caller gives it a text. Null means out of memory. */
gpu_code *gpu_find_code(gpu_compiler *compiler, const pml_guid *key, const gpu_source *source);

/* Null if the device has none with this key. */
const gpu_form *gpu_find_form(gpu_device *device, const pml_guid *key);

/* Returns the device's copy. Null means out of memory. */
const gpu_form *gpu_keep_form(gpu_device *device, const pml_guid *key, const gpu_form *form);

/* Compiles, in parallel, the kernels emitted since the last call that the device does not have. */
pml_status gpu_build_pipelines(gpu_compiler *compiler);

#endif
