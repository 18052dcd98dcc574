#include "conformance/json.h"
#include "conformance/runner/coverage.h"

enum { REPORT_VERSION = 1 };

const char *const verdict_names[] = {"passed", "failed", "declined"};

static void add_score(cJSON *object, const score *counts) {
  for (verdict v = 0; v < VERDICT_COUNT; v++)
    json_add_number(object, verdict_names[v], counts->cases[v]);
  json_add_number(object, "narrowed", counts->narrowed);
}

static void add_claims(cJSON *entry, const target *t) {
  cJSON *operators = json_add(entry, "claims", cJSON_CreateObject());
  for (uint32_t index = 0; index < OPERATOR_COUNT; index++) {
    if (!t->offered.operators[index]) continue;
    cJSON *types = json_add(operators, operator_name(index), cJSON_CreateObject());
    FOR_EACH_DATA_TYPE (type)
      if (data_type_in(type, t->offered.operators[index]))
        add_score(json_add(types, data_type_name(type), cJSON_CreateObject()),
                  &t->pairs[index][type]);
  }
}

static void add_numbers(cJSON *parent, const char *key, const value_list *numbers) {
  cJSON *list = json_add(parent, key, cJSON_CreateArray());
  for (uint32_t i = 0; i < numbers->count; i++) json_add_number(list, NULL, numbers->items[i]);
}

static void add_names(cJSON *parent, const char *key, const name_list *names) {
  cJSON *list = json_add(parent, key, cJSON_CreateArray());
  for (uint32_t i = 0; i < names->count; i++) json_add_string(list, NULL, names->items[i]);
}

static void add_coverage(cJSON *entry, const target *t) {
  arena scratch = {0};
  coverage found = coverage_of(&scratch, t);
  cJSON *object = json_add(entry, "coverage", cJSON_CreateObject());
  json_add_number(object, "cases_with_joint_nodes", found.joint_cases);
  json_add_number(object, "most_partition_nodes", found.most.partition_nodes);
  json_add_number(object, "longest_axis", found.most.axis);
  json_add_number(object, "most_elements", (double)found.most.elements);
  add_numbers(object, "tested_rules", &found.tested_rules);
  add_numbers(object, "untested_rules", &found.untested_rules);
  add_numbers(object, "untestable_rules", &found.untestable_rules);
  add_names(object, "untested_claims", &found.untested_claims);
  add_names(object, "untested_scenarios", &found.untested_scenarios);
  add_names(object, "operators_with_untested_extents", &found.short_operators);
  arena_release(&scratch);
}

static void add_outcome(cJSON *entry, const outcome *o) {
  json_add_string(entry, "name", o->name);
  json_add_string(entry, "verdict", verdict_names[o->verdict]);
  if (*o->message) json_add_string(entry, "message", o->message);
  if (*o->kernels) json_add_string(entry, "kernels", o->kernels);
  if (*o->saved_path) json_add_string(entry, "saved", o->saved_path);
  json_add_number(entry, "checked_elements", (double)o->counts.checked);
  json_add_number(entry, "open_elements", (double)o->counts.open);
  json_add_number(entry, "seconds", round(o->seconds * 1e4) / 1e4);
}

void report_json(const results *all, text *out) {
  cJSON *root = required(cJSON_CreateObject());
  json_add_string(root, "format", "portml-conformance-report");
  json_add_number(root, "version", REPORT_VERSION);
  json_add_string(root, "library", pml_version());
  json_add_string(root, "level", all->options->full ? "full" : "quick");
  json_add_number(root, "seed", all->options->seed);
  cJSON *targets = json_add(root, "providers", cJSON_CreateArray());
  for (uint32_t i = 0; i < all->targets.count; i++) {
    const target *t = all->targets.items[i];
    cJSON *entry = json_add(targets, NULL, cJSON_CreateObject());
    json_add_string(entry, "name", t->providers);
    json_add_string(entry, "device", t->device);
    add_score(entry, &t->total);
    if (t->offered.adapter_count == 1) {
      add_claims(entry, t);
      add_coverage(entry, t);
    }
    cJSON *cases = json_add(entry, "cases", cJSON_CreateArray());
    for (uint32_t j = 0; j < t->outcomes.count; j++)
      add_outcome(json_add(cases, NULL, cJSON_CreateObject()), &t->outcomes.items[j]);
  }
  json_print(root, out);
  text_append(out, "\n");
}
