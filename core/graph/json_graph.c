/* Graphs as JSON. Each node lists the sources of its inputs, so edges need no lists of their own.
 */
#include <portml/json.h>

#include "base/data_type.h"
#include "core/device.h"
#include "core/graph/draft.h"
#include "core/graph/json_operator.h"

#define GRAPH_FORMAT "portml-graph"

static void write_source(text *out, graph_source source) {
  if (source.slot == PML_NONE) {
    text_append(out, "null");
  } else if (source.node == PML_NONE) {
    text_format(out, "{\"input\": %u}", source.slot);
  } else if (source.slot) {
    text_format(out, "{\"node\": %u, \"output\": %u}", source.node, source.slot);
  } else {
    text_format(out, "{\"node\": %u}", source.node);
  }
}

static void begin_entry(text *out, uint32_t index, const char *name) {
  text_append(out, index ? ",\n  {\"name\": " : "\n  {\"name\": ");
  json_write_string(out, name);
}

static void write_node(text *out, const checked_node *node) {
  if (!node->op) {
    text_append(out, ", \"constant\": {\"base64\": ");
    json_write_base64(out, node->data, node->data_size);
    text_append(out, "}}");
    return;
  }
  text_append(out, ", \"inputs\": [");
  for (uint32_t slot = 0; slot < node->input_count; slot++) {
    if (slot) text_append(out, ", ");
    write_source(out, node->inputs[slot]);
  }
  text_append(out, "], \"operator\": ");
  json_write_operator(out, node->desc);
  text_append(out, "}");
}

/* `sources` is null for the inputs. */
static void write_ports(text *out, uint32_t count, const pml_graph_port *ports,
                        const checked_port *sources) {
  text_append(out, sources ? ",\n\"outputs\": [" : ",\n\"inputs\": [");
  for (uint32_t index = 0; index < count; index++) {
    begin_entry(out, index, ports[index].name);
    if (sources) {
      text_append(out, ", \"source\": ");
      write_source(out, sources[index].source);
    }
    if (ports[index].tensor) {
      text_append(out, ", \"tensor\": ");
      json_write_tensor(out, ports[index].tensor->desc);
    }
    text_append(out, "}");
  }
  text_append(out, "\n]");
}

static pml_status write_graph(const pml_graph *graph, arena *pool, pml_blob **out_json) {
  checked_graph checked;
  TRY(graph_check(object_device(graph), &graph->desc, pool, &checked));
  text out = {.allocator = pool->allocator};
  json_begin_document(&out, GRAPH_FORMAT);
  write_ports(&out, checked.input_count, graph->inputs, NULL);
  text_append(&out, ",\n\"nodes\": [");
  for (uint32_t index = 0; index < checked.node_count; index++) {
    begin_entry(&out, index, checked.nodes[index].name);
    write_node(&out, &checked.nodes[index]);
  }
  text_append(&out, "\n]");
  write_ports(&out, checked.output_count, graph->outputs, checked.outputs);
  return json_end_document(&out, object_device(graph), out_json);
}

pml_status pml_graph_to_json(const pml_graph *graph, pml_blob **out_json) {
  CLEAR_RESULT(out_json);
  TRY(object_check(graph, OBJECT_GRAPH));
  arena pool = {.allocator = object_allocator(graph)};
  pml_status status = write_graph(graph, &pool, out_json);
  arena_release(&pool);
  return device_result(graph, status);
}

static pml_status read_source(const cJSON *object, graph_source *out_source) {
  uint32_t input = PML_NONE;
  *out_source = (graph_source){PML_NONE, 0};
  TRY(json_member_scalar(object, "input", PML_UINT32, &input));
  TRY(json_member_scalar(object, "node", PML_UINT32, &out_source->node));
  TRY(json_member_scalar(object, "output", PML_UINT32, &out_source->slot));
  if ((input == PML_NONE) == (out_source->node == PML_NONE))
    return fail_invalid("a source must have either \"input\" or \"node\"");
  if (input != PML_NONE) out_source->slot = input;
  return PML_OK;
}

static pml_status read_port_tensor(graph_draft *draft, const cJSON *port,
                                   pml_tensor_desc **out_tensor) {
  const cJSON *member;
  *out_tensor = NULL;
  TRY(json_member(port, "tensor", &member));
  if (!member) return PML_OK;
  *out_tensor = ARENA_NEW(&draft->pool, pml_tensor_desc, 1);
  TRY(require_allocated(*out_tensor));
  return fail_within(json_read_tensor(&draft->pool, member, *out_tensor), "tensor");
}

/* Reads one entry of a list. `scratch` is emptied after each. */
typedef pml_status entry_reader(graph_draft *draft, arena *scratch, const char *name,
                                const cJSON *entry);

static pml_status read_input(graph_draft *draft, arena *scratch, const char *name,
                             const cJSON *entry) {
  (void)scratch;
  pml_tensor_desc *tensor;
  TRY(read_port_tensor(draft, entry, &tensor));
  return draft_add_input(draft, name, tensor);
}

static pml_status read_output(graph_draft *draft, arena *scratch, const char *name,
                              const cJSON *entry) {
  (void)scratch;
  pml_tensor_desc *tensor;
  const cJSON *member;
  graph_source source = {PML_NONE, PML_NONE};
  TRY(read_port_tensor(draft, entry, &tensor));
  TRY(json_member(entry, "source", &member));
  /* Only an explicit null leaves an output unconnected, so that a misspelled key is noticed. */
  if (!cJSON_IsNull(cJSON_GetObjectItemCaseSensitive(entry, "source"))) {
    TRY(fail_within(read_source(member, &source), "source"));
    if (source.node == PML_NONE)
      return fail_invalid("source: a graph input reaches an output only through an Identity node");
  }
  return draft_add_output(draft, name, tensor, source);
}

static pml_status read_constant(graph_draft *draft, arena *scratch, const char *name,
                                const cJSON *object) {
  const char *base64 = NULL;
  const cJSON *values, *type_name;
  TRY(json_member_string(object, "base64", &base64));
  TRY(json_member(object, "values", &values));
  TRY(json_member(object, "data_type", &type_name));
  if (!base64 == !values) return fail_invalid("it must have either \"base64\" or \"values\"");
  void *bytes;
  size_t size;
  if (base64) {
    TRY(json_read_base64(scratch, base64, &size, &bytes));
  } else {
    pml_data_type type;
    uint32_t count;
    TRY(fail_within(json_read_data_type(type_name, &type), "data_type"));
    TRY(fail_within(json_read_scalars(scratch, values, type, &count, &bytes), "values"));
    size = data_type_bytes(type, count);
  }
  return size ? draft_add_bytes(draft, name, bytes, size) : fail_invalid("it is empty");
}

static pml_status read_node_inputs(graph_draft *draft, const cJSON *inputs) {
  if (!cJSON_IsArray(inputs)) return fail_within(json_fail_kind(inputs, "an array"), "inputs");
  uint32_t slot = 0;
  for (const cJSON *item = inputs->child; item; item = item->next, slot++) {
    if (cJSON_IsNull(item)) continue;
    graph_source source;
    TRY(fail_within(read_source(item, &source), "inputs[%u]", slot));
    TRY(draft_connect(draft, source, slot));
  }
  return PML_OK;
}

static pml_status read_node(graph_draft *draft, arena *scratch, const char *name,
                            const cJSON *entry) {
  const cJSON *object, *constant, *inputs;
  TRY(json_member(entry, "operator", &object));
  TRY(json_member(entry, "constant", &constant));
  TRY(json_member(entry, "inputs", &inputs));
  if (!object == !constant)
    return fail_invalid("a node must have either \"operator\" or \"constant\"");
  if (constant) return fail_within(read_constant(draft, scratch, name, constant), "constant");
  pml_operator_desc desc;
  pml_operator *op;
  TRY(fail_within(json_read_operator(scratch, object, &desc), "operator"));
  TRY(draft_add_operator(draft, name, &desc, &op));
  return inputs ? read_node_inputs(draft, inputs) : PML_OK;
}

static pml_status read_list(graph_draft *draft, const cJSON *root, const char *key,
                            entry_reader *read) {
  const cJSON *list;
  TRY(json_member(root, key, &list));
  if (!cJSON_IsArray(list)) return fail_within(json_fail_kind(list, "an array"), "%s", key);
  uint32_t index = 0;
  for (const cJSON *entry = list->child; entry; entry = entry->next, index++) {
    arena scratch = {.allocator = draft->pool.allocator};
    const char *name = NULL;
    pml_status status = json_member_string(entry, "name", &name);
    if (status == PML_OK) status = read(draft, &scratch, name, entry);
    arena_release(&scratch);
    TRY(fail_within(status, "%s[%u]", key, index));
  }
  return PML_OK;
}

static pml_status read_graph(graph_draft *draft, const cJSON *root) {
  TRY(read_list(draft, root, "inputs", read_input));
  TRY(read_list(draft, root, "nodes", read_node));
  return read_list(draft, root, "outputs", read_output);
}

pml_status pml_graph_from_json(pml_device *device, const char *json, size_t size,
                               pml_graph **out_graph) {
  CLEAR_RESULT(out_graph);
  TRY(device_check(device));
  graph_draft draft = draft_start(device);
  cJSON *root;
  pml_status status = json_open_document(json, size, GRAPH_FORMAT, &root);
  if (status == PML_OK) status = read_graph(&draft, root);
  cJSON_Delete(root);
  if (status == PML_OK) status = draft_finish(&draft, out_graph);
  draft_release(&draft);
  return device_result(device, status);
}
