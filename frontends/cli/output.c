#include "frontends/cli/output.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

enum { DOCUMENT_VERSION = 1 };

static bool json_is_incomplete;

static void *json_allocate(size_t size) {
  void *memory = malloc(size);
  if (!memory) json_is_incomplete = true;
  return memory;
}

cJSON *json_document(void) {
  cJSON_InitHooks(&(cJSON_Hooks){json_allocate, free});
  cJSON *root = cJSON_CreateObject();
  cJSON_AddNumberToObject(root, "format_version", DOCUMENT_VERSION);
  return root;
}

cJSON *json_append_object(cJSON *array) {
  cJSON *object = array ? cJSON_CreateObject() : NULL;
  cJSON_AddItemToArray(array, object);
  return object;
}

static char *json_render(cJSON *root) {
  char *rendered = json_is_incomplete ? NULL : cJSON_Print(root);
  cJSON_Delete(root);
  return rendered;
}

pml_status json_print(cJSON *root) {
  char *rendered = json_render(root);
  TRY(cli_allocated(rendered));
  puts(rendered);
  cJSON_free(rendered);
  return PML_OK;
}

pml_status json_save(cJSON *root, const char *path) {
  char *rendered = json_render(root);
  TRY(cli_allocated(rendered));
  int error = file_write(path, 1, &(file_mapping){rendered, strlen(rendered)});
  cJSON_free(rendered);
  return cli_file_result(error, "write", path);
}

label quantity_text(double amount, const char *unit) {
  const char *prefix = " kMGTP";
  for (; amount >= 999.5 && prefix[1]; prefix++) amount /= 1000;
  label result;
  snprintf(result.string, sizeof result.string, "%.3g %.*s%s", amount, *prefix != ' ', prefix,
           unit);
  return result;
}

label node_text(pml_compiled_operator *compiled, uint32_t node) {
  pml_route_info route;
  bool routed = next_route(compiled, node, &route);
  const pml_operator_schema *schema = routed ? pml_operator_schema_of(route.type) : NULL;
  label result;
  if (routed && *route.name) {
    snprintf(result.string, sizeof result.string, "%s", route.name);
  } else {
    snprintf(result.string, sizeof result.string, "%s#%u", schema ? schema->name : "Constant",
             node);
  }
  return result;
}

const char *kernel_nodes_text(arena *pool, pml_compiled_operator *compiled,
                              const pml_kernel_info *kernel) {
  text list = {0};
  label previous = {""};
  for (uint32_t index = 0; index < kernel->node_count; index++) {
    /* The nodes that one ONNX node turns into share its name. */
    label name = node_text(compiled, kernel->nodes[index]);
    if (strcmp(name.string, previous.string) != 0)
      text_format(&list, "%s%s", index ? ", " : "", name.string);
    previous = name;
  }
  const char *result = list.failed ? NULL : arena_copy_string(pool, text_string(&list));
  text_release(&list);
  return result;
}

const char *adapter_provider(pml_device *device, uint32_t position) {
  pml_adapter_info adapter = {sizeof adapter};
  return pml_device_get_adapter(device, position, &adapter) == PML_OK ? adapter.provider : "none";
}

bool next_partition(pml_compiled_operator *compiled, uint32_t index, pml_partition_info *out_info) {
  *out_info = (pml_partition_info){sizeof *out_info};
  return compiled && pml_compiled_operator_get_partition(compiled, index, out_info) == PML_OK;
}

bool next_kernel(pml_compiled_operator *compiled, uint32_t partition, uint32_t index,
                 pml_kernel_info *out_info) {
  *out_info = (pml_kernel_info){sizeof *out_info};
  return compiled &&
         pml_compiled_operator_get_kernel(compiled, partition, index, out_info) == PML_OK;
}

bool next_route(pml_compiled_operator *compiled, uint32_t node, pml_route_info *out_info) {
  *out_info = (pml_route_info){sizeof *out_info};
  return compiled && pml_compiled_operator_get_route(compiled, node, out_info) == PML_OK;
}
