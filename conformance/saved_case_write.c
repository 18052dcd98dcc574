#include <math.h>
#include <string.h>

#include "base/data_type.h"
#include "base/try.h"
#include "conformance/json.h"
#include "conformance/saved_case.h"
#include "conformance/wiring.h"

const char *const content_kind_names[] = {"uniform", "whole", "spread", "literal"};

/* To the last bit, which cJSON does not promise. JSON has no number for NaN and the infinities. */
static void add_real(cJSON *parent, const char *key, double value) {
  char digits[32];
  snprintf(digits, sizeof digits, "%.17g", value);
  json_add(parent, key, (isfinite(value) ? cJSON_CreateRaw : cJSON_CreateString)(digits));
}

static void add_content(cJSON *entry, const content *rule) {
  json_add_string(entry, "content", content_kind_names[rule->kind]);
  if (rule->kind == CONTENT_LITERAL) {
    cJSON *list = json_add(entry, "literals", cJSON_CreateArray());
    for (uint32_t i = 0; i < rule->literal_count; i++) add_real(list, NULL, rule->literals[i]);
    return;
  }
  add_real(entry, "low", rule->low);
  add_real(entry, "high", rule->high);
  json_add_number(entry, "special_rate", rule->special_rate);
  json_add_number(entry, "edge_rate", rule->edge_rate);
  if (rule->bfloat16_ties) json_add(entry, "bfloat16_ties", cJSON_CreateTrue());
  json_add_number(entry, "seed", rule->seed);
}

static void add_values(cJSON *section, const test_case *test) {
  cJSON *list = json_add(section, "values", cJSON_CreateArray());
  for (uint32_t id = 0; id < test->values.count; id++) {
    const test_value *value = &test->values.items[id];
    cJSON *entry = json_add(list, NULL, cJSON_CreateObject());
    json_add_string(entry, "kind", value_kind_names[value->kind]);
    json_add_number(entry, "offset", value->offset);
    if (value->alias) json_add_number(entry, "alias", value->alias);
    if (value->kind != VALUE_RESULT) json_add_string(entry, "type", data_type_name(value->type));
    if (value->kind != VALUE_RESULT || value->content.kind == CONTENT_LITERAL)
      add_content(entry, &value->content);
  }
}

static void add_index(cJSON *parent, const char *key, uint32_t index) {
  json_add(parent, key, index == PML_NONE ? cJSON_CreateNull() : cJSON_CreateNumber(index));
}

static void add_test(cJSON *section, const test_case *test) {
  json_add(section, "lone", cJSON_CreateBool(test->lone));
  json_add(section, "one_buffer", cJSON_CreateBool(test->one_buffer));
  json_add_number(section, "runs", test->runs);
  add_index(section, "in_place", test->in_place);
  add_values(section, test);
  cJSON *list = json_add(section, "nodes", cJSON_CreateArray());
  for (uint32_t i = 0; i < test->nodes.count; i++) {
    const test_node *node = &test->nodes.items[i];
    cJSON *entry = json_add(list, NULL, cJSON_CreateObject());
    cJSON *outputs = json_add(entry, "outputs", cJSON_CreateArray());
    for (uint32_t slot = 0; slot < node->output_count; slot++)
      add_index(outputs, NULL, node->outputs[slot]);
    add_index(entry, "adapter", node->adapter);
  }
}

/* Leaves the graph's object open for another member. */
static pml_status write_graph(arena *pool, pml_device *device, const test_case *test,
                              object_list *objects, text *out) {
  wiring wired;
  pml_graph *graph;
  pml_blob *json;
  TRY(wiring_create(pool, device, test, NULL, objects, &wired));
  TRY(pml_device_create_graph(device, &wired.graph, &graph));
  PUSH(pool, objects, graph);
  TRY(pml_graph_to_json(graph, &json));
  PUSH(pool, objects, json);
  const char *start = pml_blob_text(json);
  text_append_bytes(out, start, (size_t)(strrchr(start, '}') - start));
  text_append(out, ",");
  return PML_OK;
}

pml_status saved_case_write(pml_device *device, const saved_case *saved, text *out) {
  arena pool = {0};
  object_list objects = {0};
  pml_status status = PML_OK;
  if (saved->test)
    status = write_graph(&pool, device, saved->test, &objects, out);
  else
    text_append(out, "{");
  objects_release(&objects);
  arena_release(&pool);
  TRY(status);

  cJSON *section = required(cJSON_CreateObject());
  json_add_number(section, "version", SAVED_CASE_VERSION);
  json_add_string(section, "name", saved->name);
  json_add_string(section, "failure", saved->failure);
  json_add_number(section, "seed", saved->seed);
  json_add_number(section, "flags", saved->flags | (saved->test ? saved->test->flags : 0));
  json_add(section, "script", cJSON_CreateBool(!saved->test));
  if (saved->test) add_test(section, saved->test);
  text_append(out, "\n\"conformance\": ");
  json_print(section, out);
  text_append(out, "\n}\n");
  require_memory(!out->failed);
  return PML_OK;
}
