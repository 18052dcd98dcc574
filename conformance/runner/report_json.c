#include "conformance/json.h"
#include "conformance/runner/results.h"

enum { REPORT_VERSION = 1 };

const char *const verdict_names[] = {"passed", "failed", "declined"};

static void add_score(cJSON *object, const score *counts) {
  for (verdict v = 0; v < VERDICT_COUNT; v++)
    json_add_number(object, verdict_names[v], counts->cases[v]);
}

static void add_claims(cJSON *entry, const target *t) {
  cJSON *operators = json_add(entry, "claims", cJSON_CreateObject());
  for (uint32_t index = 0; index < OPERATOR_COUNT; index++) {
    if (!t->offered.operators[index]) continue;
    cJSON *types = json_add(operators, pml_operator_schema_of(known_operators[index])->name,
                            cJSON_CreateObject());
    FOR_EACH_DATA_TYPE (type)
      if (data_type_in(type, t->offered.operators[index]))
        add_score(json_add(types, data_type_name(type), cJSON_CreateObject()),
                  &t->pairs[index][type]);
  }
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
    if (t->offered.adapter_count == 1) add_claims(entry, t);
    cJSON *cases = json_add(entry, "cases", cJSON_CreateArray());
    for (uint32_t j = 0; j < t->outcomes.count; j++)
      add_outcome(json_add(cases, NULL, cJSON_CreateObject()), &t->outcomes.items[j]);
  }
  json_print(root, out);
  text_append(out, "\n");
}
