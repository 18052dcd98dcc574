/* portml explain */
#include <stdio.h>
#include <string.h>

#include "base/numeric.h"
#include "frontends/cli/model.h"
#include "frontends/cli/output.h"

static void print_ports(const char *side, const model_side *ports) {
  for (uint32_t index = 0; index < ports->count; index++)
    if (ports->tensors[index].type)
      printf("%-6s %s  %s\n", side, ports->ports[index].name,
             tensor_text(&ports->tensors[index]).string);
}

static pml_status print_partition(const model *prepared, uint32_t index,
                                  const pml_partition_info *partition) {
  pml_adapter_info adapter = {sizeof adapter};
  TRY(pml_device_get_adapter(prepared->device, partition->adapter, &adapter));
  printf("\nPartition %u on %s:%u (%s): %u node%s in %u kernel%s\n", index, adapter.provider,
         adapter.device_index, adapter.name, partition->node_count,
         partition->node_count == 1 ? "" : "s", partition->kernel_count,
         partition->kernel_count == 1 ? "" : "s");
  printf("  %s transferred per run, %s of private memory\n",
         quantity_text((double)partition->transferred_bytes, "B").string,
         quantity_text((double)partition->private_bytes, "B").string);
  pml_kernel_info kernel;
  for (uint32_t at = 0; next_kernel(prepared->compiled, index, at, &kernel); at++) {
    const char *nodes = kernel_nodes_text(&prepared->run->pool, prepared->compiled, &kernel);
    TRY(cli_allocated(nodes));
    printf("  %4u  %-36s %s\n", at, kernel.name, nodes);
  }
  return PML_OK;
}

/* Neighbouring nodes mostly share a provider and a reason, which are then given once. */
static void print_routes(const model *prepared) {
  pml_route_info route, previous = {0};
  for (uint32_t node = 0; next_route(prepared->compiled, node, &route); node++) {
    if (route.type == PML_OPERATOR_INVALID) continue;
    if (!previous.reason) puts("\nRouting");
    if (!previous.reason || previous.adapter != route.adapter ||
        strcmp(previous.reason, route.reason) != 0)
      printf("  %s: %s\n", adapter_provider(prepared->device, route.adapter), route.reason);
    printf("    %-28s %s\n", pml_operator_schema_of(route.type)->name,
           node_text(prepared->compiled, node).string);
    previous = route;
  }
}

static pml_status print_text(model *prepared) {
  print_ports("Input", &prepared->inputs);
  print_ports("Output", &prepared->outputs);
  if (!prepared->compiled) puts("\nEvery output is known without running anything.");
  pml_partition_info partition;
  for (uint32_t index = 0; next_partition(prepared->compiled, index, &partition); index++)
    TRY(print_partition(prepared, index, &partition));
  print_routes(prepared);
  return PML_OK;
}

/* Inside a quoted DOT string, where backslashes and entities would otherwise be markup. */
static void print_escaped(const char *string) {
  for (const unsigned char *at = (const unsigned char *)string; *at; at++) {
    if (*at == '"' || *at == '\\') putchar('\\');
    putchar(*at < ' ' ? ' ' : *at);
    if (*at == '&') fputs("amp;", stdout);
  }
}

static void print_label(const char *first, const char *second) {
  fputs("label=\"", stdout);
  print_escaped(first);
  fputs("\\n", stdout);
  print_escaped(second);
  putchar('"');
}

static const char *adapter_colour(uint32_t position) {
  static const char *const colours[] = {"#a6cee3", "#fdbf6f", "#b2df8a",
                                        "#cab2d6", "#fb9a99", "#ffff99"};
  return colours[position % COUNT_OF(colours)];
}

static bool is_drawn(const model *prepared, uint32_t node) {
  pml_route_info route;
  return next_route(prepared->compiled, node, &route) && route.partition != PML_NONE;
}

static void draw_nodes(const model *prepared) {
  pml_partition_info partition;
  for (uint32_t index = 0; next_partition(prepared->compiled, index, &partition); index++) {
    char title[32];
    snprintf(title, sizeof title, "partition %u", index);
    printf("  subgraph cluster_%u { ", index);
    print_label(title, adapter_provider(prepared->device, partition.adapter));
    printf("; style=filled; fillcolor=\"%s\" }\n", adapter_colour(partition.adapter));
  }
  pml_route_info route;
  for (uint32_t node = 0; next_route(prepared->compiled, node, &route); node++) {
    if (route.partition == PML_NONE) continue;
    printf("  subgraph cluster_%u { n%u [", route.partition, node);
    print_label(node_text(prepared->compiled, node).string,
                pml_operator_schema_of(route.type)->name);
    puts("] }");
  }
}

static void draw_ports(const pml_graph *graph, char prefix,
                       const pml_graph_port *(*get)(const pml_graph *, uint32_t)) {
  const pml_graph_port *port;
  for (uint32_t index = 0; (port = get(graph, index)); index++) {
    if (!port->tensor) continue;
    host_tensor tensor = tensor_of_desc(port->tensor->desc);
    printf("  %c%u [shape=ellipse, ", prefix, index);
    print_label(port->name, tensor_text(&tensor).string);
    puts("]");
  }
}

static void draw_edges(const model *prepared, const pml_graph_desc *desc) {
  for (uint32_t index = 0; index < desc->input_edge_count; index++) {
    const pml_input_graph_edge_desc *edge = desc->input_edges[index].desc;
    if (is_drawn(prepared, edge->to_node_index))
      printf("  i%u -> n%u\n", edge->graph_input_index, edge->to_node_index);
  }
  for (uint32_t index = 0; index < desc->intermediate_edge_count; index++) {
    const pml_intermediate_graph_edge_desc *edge = desc->intermediate_edges[index].desc;
    if (is_drawn(prepared, edge->from_node_index) && is_drawn(prepared, edge->to_node_index))
      printf("  n%u -> n%u\n", edge->from_node_index, edge->to_node_index);
  }
  for (uint32_t index = 0; index < desc->output_edge_count; index++) {
    const pml_output_graph_edge_desc *edge = desc->output_edges[index].desc;
    if (is_drawn(prepared, edge->from_node_index))
      printf("  n%u -> o%u\n", edge->from_node_index, edge->graph_output_index);
  }
}

static pml_status print_dot(model *prepared) {
  puts("digraph model {\n  graph [fontname=Helvetica]\n"
       "  node [shape=box, style=filled, fillcolor=white, fontname=Helvetica]");
  if (prepared->graph) {
    draw_ports(prepared->graph, 'i', pml_graph_get_input);
    draw_nodes(prepared);
    draw_ports(prepared->graph, 'o', pml_graph_get_output);
    draw_edges(prepared, pml_graph_get_desc(prepared->graph));
  }
  puts("}");
  return PML_OK;
}

static pml_status print_graph(model *prepared) {
  if (!prepared->graph)
    return pml_fail(PML_ERROR_UNSUPPORTED,
                    "every output is known without running anything, so there is no graph");
  pml_blob *json;
  TRY(pml_graph_to_json(prepared->graph, &json));
  fputs(pml_blob_text(json), stdout);
  return cli_keep(prepared->run, json);
}

static pml_status explain_model(cli *run) {
  bool dot = cli_value(run, "dot"), graph = cli_value(run, "graph");
  if (dot && graph) return cli_fail_usage(run, "--dot and --graph exclude each other");
  return model_use(run, true, dot ? print_dot : graph ? print_graph : print_text);
}

static const cli_option options[] = {
    {"dot", NULL, "Draw the partitions for Graphviz, coloured by provider"},
    {"graph", NULL, "Print the model's graph in PortML's JSON form"},
    {0}};

const cli_command explain_command = {
    "explain",
    "MODEL",
    "Show where each node runs and why, and what was fused",
    "Compiles the model without running it. Inputs that are not given are made up.\n\n"
    "  portml explain model.onnx --provider vulkan --dim batch=8\n"
    "  portml explain model.onnx --dot | dot -Tsvg > model.svg\n",
    {options, MODEL_OPTIONS},
    explain_model};
