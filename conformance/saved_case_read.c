#include <math.h>
#include <string.h>

#include <cJSON.h>

#include "base/shape.h"
#include "base/try.h"
#include "conformance/saved_case.h"

/* The reference holds every tensor at once, at some tens of bytes for each element. */
enum { MAX_FILE_SIZE = 64 << 20, MAX_TOTAL_ELEMENTS = 1 << 25, MAX_RUNS = 16 };

#define INVALID(...) pml_fail(PML_ERROR_INVALID_ARGUMENT, __VA_ARGS__)

static const cJSON *member(const cJSON *object, const char *key) {
  return cJSON_GetObjectItemCaseSensitive(object, key);
}

static pml_status read_whole(const cJSON *item, const char *what, uint32_t highest, uint32_t *out) {
  double value = cJSON_GetNumberValue(item);
  if (!(value >= 0 && value <= highest && value == floor(value)))
    return INVALID("%s must be a whole number from 0 to %u", what, highest);
  *out = (uint32_t)value;
  return PML_OK;
}

static pml_status read_member(const cJSON *object, const char *key, uint32_t highest,
                              uint32_t *out) {
  return read_whole(member(object, key), key, highest, out);
}

static pml_status read_index(const cJSON *item, const char *what, uint32_t count, uint32_t *out) {
  *out = PML_NONE;
  return !item || cJSON_IsNull(item) ? PML_OK : read_whole(item, what, count - 1, out);
}

static pml_status read_choice(const cJSON *object, const char *key, const char *const *names,
                              uint32_t count, uint32_t *out) {
  const char *name = cJSON_GetStringValue(member(object, key));
  for (*out = 0; name && *out < count; ++*out)
    if (!strcmp(name, names[*out])) return PML_OK;
  return INVALID("%s must be a name such as \"%s\"", key, names[0]);
}

static pml_status read_real(const cJSON *item, const char *what, double *out) {
  char *end = NULL;
  *out = cJSON_IsString(item) ? strtod(item->valuestring, &end) : cJSON_GetNumberValue(item);
  if (cJSON_IsNumber(item) || (end && end != item->valuestring && !*end)) return PML_OK;
  return INVALID("%s must be a number, \"nan\", \"inf\" or \"-inf\"", what);
}

static pml_status read_literals(arena *pool, const cJSON *list, content *rule) {
  if (!cJSON_IsArray(list) || !list->child) return INVALID("literals must be a list of numbers");
  double *values = NEW(pool, double, cJSON_GetArraySize(list));
  rule->literals = values;
  for (const cJSON *item = list->child; item; item = item->next)
    TRY(read_real(item, "a literal", &values[rule->literal_count++]));
  return PML_OK;
}

static pml_status read_content(arena *pool, const cJSON *entry, content *rule) {
  uint32_t kind;
  TRY(read_choice(entry, "content", content_kind_names, COUNT_OF(content_kind_names), &kind));
  rule->kind = kind;
  if (kind == CONTENT_LITERAL) return read_literals(pool, member(entry, "literals"), rule);
  TRY(read_real(member(entry, "low"), "low", &rule->low));
  TRY(read_real(member(entry, "high"), "high", &rule->high));
  TRY(read_member(entry, "special_rate", UINT32_MAX, &rule->special_rate));
  TRY(read_member(entry, "edge_rate", UINT32_MAX, &rule->edge_rate));
  rule->bfloat16_ties = cJSON_IsTrue(member(entry, "bfloat16_ties"));
  return read_member(entry, "seed", UINT32_MAX, &rule->seed);
}

static pml_status read_value(arena *pool, const cJSON *entry, test_value *value) {
  uint32_t kind;
  TRY(read_choice(entry, "kind", value_kind_names, COUNT_OF(value_kind_names), &kind));
  TRY(read_member(entry, "offset", BINDING_PERIOD - 1, &value->offset));
  if (value->offset % PML_MINIMUM_BUFFER_TENSOR_ALIGNMENT)
    return INVALID("offset must be a multiple of 16");
  if (member(entry, "alias")) TRY(read_member(entry, "alias", UINT32_MAX, &value->alias));
  value->kind = kind;
  if (kind == VALUE_RESULT)
    return member(entry, "content") ? read_content(pool, entry, &value->content) : PML_OK;
  const char *type = cJSON_GetStringValue(member(entry, "type"));
  value->type = pml_data_type_from_name(type ? type : "");
  return value->type ? read_content(pool, entry, &value->content)
                     : INVALID("type must name a data type");
}

static pml_status within(pml_status status, const char *list, uint32_t index) {
  return status == PML_OK ? PML_OK : INVALID("%s[%u]: %s", list, index, pml_error_message());
}

static pml_status read_values(arena *pool, const cJSON *list, test_case *test) {
  if (!cJSON_IsArray(list) || !list->child)
    return INVALID("values must be a list that is not empty");
  for (const cJSON *entry = list->child; entry; entry = entry->next) {
    test_value value = {0};
    TRY(within(read_value(pool, entry, &value), "values", test->values.count));
    PUSH(pool, &test->values, value);
  }
  return PML_OK;
}

static pml_status read_node(arena *pool, const cJSON *entry, const pml_graph_node_desc *source,
                            test_case *test) {
  if (source->type != PML_GRAPH_NODE_OPERATOR) return INVALID("constants must be graph inputs");
  const pml_operator_graph_node_desc *operator_node = source->desc;
  test_node node = node_create(pool, pml_operator_get_desc(operator_node->op));
  TRY(read_index(member(entry, "adapter"), "adapter", PML_NONE, &node.adapter));
  const cJSON *outputs = member(entry, "outputs"), *item = outputs ? outputs->child : NULL;
  for (uint32_t slot = 0; slot < node.output_count; slot++, item = item ? item->next : NULL) {
    const pml_buffer_tensor_desc *tensor = node_output(&node, slot);
    if (!tensor) continue;
    TRY(read_whole(item, "each of outputs", test->values.count - 1, &node.outputs[slot]));
    test_value *value = &test->values.items[node.outputs[slot]];
    if (value->kind != VALUE_RESULT || value->size)
      return INVALID("value %u must be a result, and of this output alone", node.outputs[slot]);
    value->type = tensor->data_type;
    value->size = tensor->total_size_in_bytes;
  }
  PUSH(pool, &test->nodes, node);
  return PML_OK;
}

/* The sources among the values are the graph's inputs, in order. */
static pml_status connect_inputs(arena *pool, const pml_graph_desc *graph, test_case *test) {
  uint32_t *sources = NEW(pool, uint32_t, test->values.count), count = 0;
  for (uint32_t id = 0; id < test->values.count; id++)
    if (test->values.items[id].kind != VALUE_RESULT) sources[count++] = id;
  if (count != graph->input_count)
    return INVALID("values has %u sources, and the graph has %u inputs", count, graph->input_count);
  for (uint32_t i = 0; i < graph->input_edge_count; i++) {
    const pml_input_graph_edge_desc *edge = graph->input_edges[i].desc;
    test_node *node = &test->nodes.items[edge->to_node_index];
    uint32_t id = node->inputs[edge->to_node_input_index] = sources[edge->graph_input_index];
    const pml_buffer_tensor_desc *tensor = node_input(node, edge->to_node_input_index);
    test_value *value = &test->values.items[id];
    if ((value->kind == VALUE_OWNED) != !!(tensor->flags & PML_TENSOR_OWNED))
      return INVALID("value %u and its reader disagree on whether it is owned", id);
    value->size = MAX(value->size, tensor->total_size_in_bytes);
  }
  return PML_OK;
}

static pml_status connect_results(const pml_graph_desc *graph, test_case *test) {
  test_node *nodes = test->nodes.items;
  for (uint32_t i = 0; i < graph->intermediate_edge_count; i++) {
    const pml_intermediate_graph_edge_desc *edge = graph->intermediate_edges[i].desc;
    if (edge->from_node_index > edge->to_node_index)
      return INVALID("node %u must come after node %u, which it reads", edge->to_node_index,
                     edge->from_node_index);
    nodes[edge->to_node_index].inputs[edge->to_node_input_index] =
        nodes[edge->from_node_index].outputs[edge->from_node_output_index];
  }
  for (uint32_t i = 0; i < graph->output_edge_count; i++) {
    const pml_output_graph_edge_desc *edge = graph->output_edges[i].desc;
    test->values.items[nodes[edge->from_node_index].outputs[edge->from_node_output_index]]
        .is_output = true;
  }
  return PML_OK;
}

static pml_status check_size(const test_case *test) {
  uint64_t elements = 0;
  for (uint32_t id = 0; id < test->values.count; id++) {
    const test_value *value = &test->values.items[id];
    if (!value->size) return INVALID("no node reads or writes value %u", id);
    elements = saturating_add(elements, value_element_count(value));
  }
  for (const test_node *node = test->nodes.items; node < test->nodes.items + test->nodes.count;
       node++)
    for (uint32_t slot = 0; slot < node->input_count; slot++)
      if (node_input(node, slot))
        elements = saturating_add(elements, tensor_element_count(node_input(node, slot)));
  if (elements <= MAX_TOTAL_ELEMENTS) return PML_OK;
  return INVALID("its tensors have more than %d elements in all", MAX_TOTAL_ELEMENTS);
}

/* Whether one variable and one output have this value's alias, and nothing else has.
 */
static bool is_pair(const test_case *test, const test_value *first) {
  uint32_t count = 0, variables = 0, outputs = 0;
  for (const test_value *value = test->values.items;
       value < test->values.items + test->values.count; value++) {
    if (value->alias != first->alias) continue;
    count++;
    variables += value->kind == VALUE_VARIABLE;
    outputs += value->is_output;
  }
  return count == 2 && variables == 1 && outputs == 1;
}

static pml_status check_bindings(const test_case *test) {
  const test_value *values = test->values.items;
  for (uint32_t id = 0; id < test->values.count; id++)
    if (values[id].alias && !is_pair(test, &values[id]))
      return INVALID("alias %u must join one variable and one output", values[id].alias);
  for (uint32_t id = 0; test->lone && id < test->values.count; id++)
    if (test->nodes.count > 1 || value_is_constant(&values[id]) ||
        (values[id].kind == VALUE_RESULT && !values[id].is_output))
      return INVALID(
          "a lone operator must be the only node, with no constant and every output bound");
  if (test->in_place == PML_NONE) return PML_OK;
  const test_node *node = test->nodes.items;
  if (test->lone && node->output_count == 1 && values[test->in_place].kind == VALUE_VARIABLE &&
      values[test->in_place].size == values[node->outputs[0]].size)
    return PML_OK;
  return INVALID("in_place must be a variable as large as the one output of a lone operator");
}

static pml_status read_test(arena *pool, const cJSON *section, const pml_graph_desc *graph,
                            test_case *test) {
  test->lone = cJSON_IsTrue(member(section, "lone"));
  test->one_buffer = cJSON_IsTrue(member(section, "one_buffer"));
  TRY(read_member(section, "runs", MAX_RUNS, &test->runs));
  if (!test->runs) return INVALID("runs must be at least 1");
  TRY(read_values(pool, member(section, "values"), test));
  TRY(read_index(member(section, "in_place"), "in_place", test->values.count, &test->in_place));
  const cJSON *nodes = member(section, "nodes");
  if (!cJSON_IsArray(nodes) || (uint32_t)cJSON_GetArraySize(nodes) != graph->node_count)
    return INVALID("nodes must have an entry for each of the graph's %u nodes", graph->node_count);
  for (const cJSON *entry = nodes->child; entry; entry = entry->next) {
    uint32_t index = test->nodes.count;
    TRY(within(read_node(pool, entry, &graph->nodes[index], test), "nodes", index));
  }
  TRY(connect_inputs(pool, graph, test));
  TRY(connect_results(graph, test));
  TRY(check_size(test));
  return check_bindings(test);
}

static pml_status read_header(arena *pool, const cJSON *section, saved_case *saved) {
  uint32_t version = 0;
  if (!cJSON_IsObject(section))
    return INVALID("it has no \"conformance\" member, so it is no saved case");
  TRY(read_member(section, "version", UINT32_MAX, &version));
  if (version != SAVED_CASE_VERSION)
    return INVALID("it is a saved case of version %u, and this kit reads version %d", version,
                   SAVED_CASE_VERSION);
  const char *name = cJSON_GetStringValue(member(section, "name"));
  if (!name) return INVALID("name must be a string");
  saved->name = FORMAT(pool, "%s", name);
  TRY(read_member(section, "seed", UINT32_MAX, &saved->seed));
  return read_member(section, "flags",
                     PML_EXECUTION_ALLOW_HALF_PRECISION_COMPUTATION |
                         PML_EXECUTION_ALLOW_REDUCED_PRECISION |
                         PML_EXECUTION_DISABLE_META_COMMANDS,
                     &saved->flags);
}

pml_status saved_case_read(arena *pool, pml_device *device, const char *json, size_t size,
                           saved_case *out_saved) {
  *out_saved = (saved_case){.failure = ""};
  if (size > MAX_FILE_SIZE)
    return INVALID("it has %zu bytes, and the limit is %d", size, MAX_FILE_SIZE);
  cJSON *root = cJSON_ParseWithLength(json, size);
  const cJSON *section = member(root, "conformance");
  /* The library says where the syntax is wrong. */
  pml_status status = root ? read_header(pool, section, out_saved) : PML_OK;
  if (status == PML_OK && !cJSON_IsTrue(member(section, "script"))) {
    test_case *test = NEW(pool, test_case, 1);
    out_saved->test = test;
    status = pml_graph_from_json(device, json, size, &out_saved->graph);
    if (status == PML_OK)
      status = read_test(pool, section, pml_graph_get_desc(out_saved->graph), test);
  }
  cJSON_Delete(root);
  return status;
}
