/* portml explain */
#include <inttypes.h>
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

static pml_status print_partition(const model *bound, pml_compiled_operator *compiled,
                                  uint32_t index, const pml_partition_info *partition) {
  pml_adapter_info adapter = {sizeof adapter};
  TRY(pml_device_get_adapter(bound->device, partition->adapter, &adapter));
  printf("\nPartition %u on %s:%u (%s): %u node%s in %u kernel%s\n", index, adapter.provider,
         adapter.device_index, adapter.name, partition->node_count,
         partition->node_count == 1 ? "" : "s", partition->kernel_count,
         partition->kernel_count == 1 ? "" : "s");
  printf("  %s transferred per run, %s of private memory\n",
         quantity_text((double)partition->transferred_bytes, "B").string,
         quantity_text((double)partition->private_bytes, "B").string);
  printf("  an estimated %.1f us of work and %.1f us of transfers\n",
         1e-3 * (double)partition->estimated_ns, 1e-3 * (double)partition->estimated_transfer_ns);
  pml_kernel_info kernel;
  for (uint32_t at = 0; next_kernel(compiled, index, at, &kernel); at++) {
    const char *nodes = kernel_nodes_text(&bound->run->pool, compiled, &kernel);
    TRY(cli_allocated(nodes));
    printf("  %4u  %-36s %s\n", at, kernel.name, nodes);
  }
  return PML_OK;
}

/* Neighbouring nodes mostly share a provider and a reason, which are then given once. */
static void print_routes(const model *bound, pml_compiled_operator *compiled) {
  pml_route_info route, previous = {0};
  for (uint32_t node = 0; next_route(compiled, node, &route); node++) {
    if (route.type == PML_OPERATOR_INVALID) continue;
    if (!previous.reason) puts("\nRouting");
    if (!previous.reason || previous.adapter != route.adapter ||
        strcmp(previous.reason, route.reason) != 0)
      printf("  %s: %s\n", adapter_provider(bound->device, route.adapter), route.reason);
    printf("    %-28s %s", pml_operator_schema_of(route.type)->name,
           node_text(compiled, node).string);
    if (route.last_node != node)
      printf(", part of %s", node_text(compiled, route.last_node).string);
    else if (route.run_as != route.type)
      printf(", as %s", pml_operator_schema_of(route.run_as)->name);
    if (route.estimated_ns) printf(" (%.1f us)", 1e-3 * (double)route.estimated_ns);
    putchar('\n');
    previous = route;
  }
}

static bool has_free_size(const model_side *inputs) {
  for (uint32_t index = 0; index < inputs->count; index++) {
    const pml_onnx_port *port = &inputs->ports[index];
    for (uint32_t axis = 0; port->rank != PML_NONE && axis < port->rank; axis++)
      if (port->sizes[axis] < 0) return true;
  }
  return false;
}

/* Segments may have the same line. */
static pml_status print_axes(const segment_list *list) {
  lookup printed = {0};
  puts("\nOnce sizes change");
  bool any = false;
  for (uint32_t place = 0; place < list->seen.count; place++)
    for (const char *line = list->seen.items[place].axes, *end; (end = strchr(line, '\n'));
         line = end + 1) {
      size_t length = (size_t)(end - line);
      if (lookup_find(&printed, line, length) != PML_NONE) continue;
      if (!lookup_set(&printed, &list->run->pool, line, length, 0)) return cli_allocated(NULL);
      printf("  %.*s\n", (int)length, line);
      any = true;
    }
  if (!any) puts("  no axis has a capacity");
  return PML_OK;
}

/* A model's first compilation is exact, so another model shows what later ones would be. */
static pml_status explain_axes(const model *bound) {
  model changing;
  pml_status status = model_open(bound->run, bound->device, bound->flags, &changing);
  if (status == PML_OK) status = model_bind(&changing, bound->inputs.tensors);
  if (status == PML_OK) status = model_compile(&changing, PML_ONNX_RUN_EXPECT_CHANGE);
  if (status == PML_OK) status = print_axes(&changing.segments);
  model_close(&changing);
  return status;
}

static pml_status print_segment(const model *bound, uint32_t place) {
  const segment *own = &bound->segments.seen.items[place];
  if (bound->segments.seen.count > 1) {
    printf("\nSegment %u", place);
    if (own->calls > 1) printf(", run %" PRIu64 " times", own->calls);
    puts(own->compiled ? "" : ", which computes nothing");
  } else if (!own->compiled) {
    puts("\nEvery output is known without running anything.");
  }
  pml_partition_info partition;
  for (uint32_t index = 0; next_partition(own->compiled, index, &partition); index++)
    TRY(print_partition(bound, own->compiled, index, &partition));
  print_routes(bound, own->compiled);
  return PML_OK;
}

static pml_status print_text(model *bound) {
  TRY(model_compile(bound, 0));
  print_ports("Input", &bound->inputs);
  print_ports("Output", &bound->outputs);
  for (uint32_t place = 0; place < bound->segments.seen.count; place++)
    TRY(print_segment(bound, place));
  return has_free_size(&bound->inputs) ? explain_axes(bound) : PML_OK;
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

/* The names of a segment's nodes start with its `prefix`. */
typedef struct drawing {
  const model *bound;
  pml_compiled_operator *compiled;
  char prefix[16];
} drawing;

static bool is_drawn(const drawing *part, uint32_t node) {
  pml_route_info route;
  return next_route(part->compiled, node, &route) && route.partition != PML_NONE;
}

static void draw_nodes(const drawing *part) {
  pml_partition_info partition;
  for (uint32_t index = 0; next_partition(part->compiled, index, &partition); index++) {
    char title[32];
    snprintf(title, sizeof title, "partition %u", index);
    printf("  subgraph cluster_%s%u { ", part->prefix, index);
    print_label(title, adapter_provider(part->bound->device, partition.adapter));
    printf("; style=filled; fillcolor=\"%s\" }\n", adapter_colour(partition.adapter));
  }
  pml_route_info route;
  for (uint32_t node = 0; next_route(part->compiled, node, &route); node++) {
    if (route.partition == PML_NONE) continue;
    printf("  subgraph cluster_%s%u { %sn%u [", part->prefix, route.partition, part->prefix, node);
    print_label(node_text(part->compiled, node).string, pml_operator_schema_of(route.type)->name);
    puts("] }");
  }
}

static void draw_ports(const drawing *part, const pml_graph *graph, char side,
                       const pml_graph_port *(*get)(const pml_graph *, uint32_t)) {
  const pml_graph_port *port;
  for (uint32_t index = 0; (port = get(graph, index)); index++) {
    if (!port->tensor) continue;
    host_tensor tensor = tensor_of_desc(port->tensor->desc);
    printf("  %s%c%u [shape=ellipse, ", part->prefix, side, index);
    print_label(port->name, tensor_text(&tensor).string);
    puts("]");
  }
}

static void draw_edge(const drawing *part, char from_kind, uint32_t from, char to_kind,
                      uint32_t to) {
  printf("  %s%c%u -> %s%c%u\n", part->prefix, from_kind, from, part->prefix, to_kind, to);
}

static void draw_edges(const drawing *part, const pml_graph_desc *desc) {
  for (uint32_t index = 0; index < desc->input_edge_count; index++) {
    const pml_input_graph_edge_desc *edge = desc->input_edges[index].desc;
    if (is_drawn(part, edge->to_node_index))
      draw_edge(part, 'i', edge->graph_input_index, 'n', edge->to_node_index);
  }
  for (uint32_t index = 0; index < desc->intermediate_edge_count; index++) {
    const pml_intermediate_graph_edge_desc *edge = desc->intermediate_edges[index].desc;
    if (is_drawn(part, edge->from_node_index) && is_drawn(part, edge->to_node_index))
      draw_edge(part, 'n', edge->from_node_index, 'n', edge->to_node_index);
  }
  for (uint32_t index = 0; index < desc->output_edge_count; index++) {
    const pml_output_graph_edge_desc *edge = desc->output_edges[index].desc;
    if (is_drawn(part, edge->from_node_index))
      draw_edge(part, 'n', edge->from_node_index, 'o', edge->graph_output_index);
  }
}

static void draw_segment(const model *bound, uint32_t place) {
  const segment *own = &bound->segments.seen.items[place];
  drawing part = {bound, own->compiled};
  if (bound->segments.seen.count > 1) {
    snprintf(part.prefix, sizeof part.prefix, "s%u_", place);
    printf("  subgraph cluster_s%u { label=\"segment %u\"\n", place, place);
  }
  draw_ports(&part, own->graph, 'i', pml_graph_get_input);
  draw_nodes(&part);
  draw_ports(&part, own->graph, 'o', pml_graph_get_output);
  draw_edges(&part, pml_graph_get_desc(own->graph));
  if (*part.prefix) puts("  }");
}

static pml_status print_dot(model *bound) {
  TRY(model_compile(bound, 0));
  puts("digraph model {\n  graph [fontname=Helvetica]\n"
       "  node [shape=box, style=filled, fillcolor=white, fontname=Helvetica]");
  for (uint32_t place = 0; place < bound->segments.seen.count; place++)
    if (bound->segments.seen.items[place].graph) draw_segment(bound, place);
  puts("}");
  return PML_OK;
}

static pml_status find_segment_graph(model *bound, pml_graph **out_graph) {
  uint64_t place = 0;
  TRY(model_compile(bound, 0));
  TRY(cli_count(bound->run, "segment", 0, bound->segments.seen.count - 1, &place));
  *out_graph = bound->segments.seen.items[place].graph;
  return PML_OK;
}

/* A run's graph may rely on what it saw in the inputs. A variant's stands alone. */
static pml_status find_whole_graph(model *bound, pml_graph **out_graph) {
  *out_graph = bound->own_graph;
  if (!bound->onnx) return PML_OK;
  pml_onnx_variant *variant;
  TRY(pml_onnx_model_specialize(bound->onnx, bound->inputs.count, bound->inputs.tensors, &variant));
  *out_graph = pml_onnx_variant_get_graph(variant);
  if (pml_onnx_model_get_compilation_count(bound->onnx) == 1) return PML_OK;
  return pml_fail(PML_ERROR_UNSUPPORTED,
                  "the model has several segments, and so no single graph; --segment N picks one");
}

static pml_status print_graph(model *bound) {
  pml_graph *graph;
  TRY((cli_value(bound->run, "segment") ? find_segment_graph : find_whole_graph)(bound, &graph));
  if (!graph)
    return pml_fail(PML_ERROR_UNSUPPORTED,
                    "every output is known without running anything, so there is no graph");
  pml_blob *json;
  TRY(pml_graph_to_json(graph, &json));
  fputs(pml_blob_text(json), stdout);
  return cli_keep(bound->run, json);
}

static pml_status explain_model(cli *run) {
  bool dot = cli_value(run, "dot"), graph = cli_value(run, "graph");
  if (dot && graph) return cli_fail_usage(run, "--dot and --graph exclude each other");
  if (!graph && cli_value(run, "segment")) return cli_fail_usage(run, "--segment needs --graph");
  return model_use(run, true, dot ? print_dot : graph ? print_graph : print_text);
}

static const cli_option options[] = {
    {"dot", NULL, "Draw the partitions for Graphviz, coloured by provider"},
    {"graph", NULL, "Print the model's graph in PortML's JSON form"},
    {"segment", "N", "With --graph, print that of one segment"},
    {0}};

const cli_command explain_command = {
    "explain",
    "MODEL",
    "Show where each node runs and why, and what was fused",
    "Compiles the model, and runs only the segments before its last. Inputs that are not given\n"
    "are made up.\n\n"
    "  portml explain model.onnx --provider vulkan --dim batch=8\n"
    "  portml explain model.onnx --dot | dot -Tsvg > model.svg\n",
    {options, MODEL_OPTIONS},
    explain_model};
