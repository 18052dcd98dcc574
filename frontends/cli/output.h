/* Text that several subcommands print. */
#ifndef FRONTENDS_CLI_OUTPUT_H
#define FRONTENDS_CLI_OUTPUT_H

#include <cJSON.h>

#include "frontends/cli/cli.h"

/* Each frees the tree. cJSON drops what it cannot allocate, so they fail if that has happened. */
pml_status json_print(cJSON *root);
pml_status json_save(cJSON *root, const char *path);

/* Starts a tree, with the version of its format. */
cJSON *json_document(void);
cJSON *json_append_object(cJSON *array);

/* Adds "providers", as the command of that name lists them. */
pml_status providers_add_json(cli *run, cJSON *root);

/* Use as node_text(...).string. */
typedef struct label {
  char string[200];
} label;

/* "1.50 MB"; "12.3 GFLOP/s". */
label quantity_text(double amount, const char *unit);

/* A node's name, or else its operator and index, such as "Add#3". */
label node_text(pml_compiled_operator *compiled, uint32_t node);

/* The nodes fused into a kernel, separated by commas. Null if memory ran out. */
const char *kernel_nodes_text(arena *pool, pml_compiled_operator *compiled,
                              const pml_kernel_info *kernel);

/* The name of the provider at a position of the device's list. */
const char *adapter_provider(pml_device *device, uint32_t position);

/* Loops over the reports of a compiled operator, which may be null. */
bool next_partition(pml_compiled_operator *compiled, uint32_t index, pml_partition_info *out_info);
bool next_kernel(pml_compiled_operator *compiled, uint32_t partition, uint32_t index,
                 pml_kernel_info *out_info);
bool next_route(pml_compiled_operator *compiled, uint32_t node, pml_route_info *out_info);

#endif
