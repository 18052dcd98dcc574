/* PortML as a plugin execution provider of ONNX Runtime.
 *
 * Inside the plugin, failures are PortML's statuses; the callbacks convert them on the way out. */
#ifndef ONNXRUNTIME_PLUGIN_H
#define ONNXRUNTIME_PLUGIN_H

#include <onnxruntime_c_api.h>

#include "base/try.h"
#include "frontends/onnx/model.h"
#include "frontends/onnxruntime/termination.h"

/* The first version in which a plugin can claim and compile nodes. Nothing newer is needed. */
enum { PLUGIN_API_VERSION = 23 };

#define PLUGIN_NAME "PortML"
#define RESIDENT_NAME "PortMLResident"
#define UNUSED __attribute__((unused))

extern const OrtApi *ort;
extern unsigned long ort_minor_version;

/* Both take over the failure that they are given. */
pml_status status_from_ort(OrtStatus *status);
OrtStatus *status_to_ort(pml_status status);
#define ORT_TRY(call) TRY(status_from_ort(call))

/* Declares `name`, an array in `pool`, and `name_count`, from a GetNumX and GetX pair. */
#define ORT_LIST(pool, type, name, owner, get_count, get_items)                                    \
  size_t name##_count;                                                                             \
  ORT_TRY(ort->get_count(owner, &name##_count));                                                   \
  const type **name = ARENA_NEW(pool, const type *, name##_count); /* NOLINT(bugprone-macro-*) */  \
  if (!(name)) return out_of_memory();                                                             \
  ORT_TRY(ort->get_items(owner, name, name##_count))

#define ORT_NODE_INPUTS(pool, name, node)                                                          \
  ORT_LIST(pool, OrtValueInfo, name, node, Node_GetNumInputs, Node_GetInputs)
#define ORT_NODE_OUTPUTS(pool, name, node)                                                         \
  ORT_LIST(pool, OrtValueInfo, name, node, Node_GetNumOutputs, Node_GetOutputs)
/* The values of outer graphs that its bodies read. */
#define ORT_NODE_CAPTURES(pool, name, node)                                                        \
  ORT_LIST(pool, OrtValueInfo, name, node, Node_GetNumImplicitInputs, Node_GetImplicitInputs)

/* ONNX Runtime's options ep.context_enable, ep.context_embed_mode and ep.context_file_path. */
typedef struct context_settings {
  bool writes, embeds;
  text path;
} context_settings;

/* One for each of ONNX Runtime's sessions. */
typedef struct execution_provider {
  OrtEp callbacks;
  const OrtLogger *logger;
  bool resident; /* its tensors lie in the memory of resident.h, and not in the host's */
  pml_device *device;
  pml_onnx_model_desc model_desc;
  context_settings context;
  termination_probe probe;
} execution_provider;

pml_status provider_create(bool resident, const OrtSessionOptions *options, const OrtLogger *logger,
                           const OrtLogger *default_logger, OrtEp **out_provider);
void provider_release(OrtEp *callbacks);

void plugin_log(const OrtLogger *logger, OrtLoggingLevel level, const char *message);

/* Gives ONNX Runtime the groups of nodes that PortML will run. */
pml_status claim_nodes(const execution_provider *provider, const OrtGraph *graph,
                       OrtEpGraphSupportInfo *support);

/* A group of claimed nodes, ready to run. `fused` is the node that stands for it. It gives an
 * EPContext node too if the session writes those. */
pml_status partition_create(execution_provider *provider, const OrtGraph *graph,
                            const OrtNode *fused, OrtNodeComputeInfo **out_partition,
                            OrtNode **out_context);
void partition_release(OrtNodeComputeInfo *callbacks);

#endif
