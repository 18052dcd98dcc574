/* The JUnit and HTML reports. */
#include <string.h>

#include "conformance/runner/coverage.h"

/* Messages and device names come from plugins, and stay text. */
static void append_escaped(text *out, const char *string) {
  for (; *string; string++) {
    if (strchr("<>&\"'\n", *string))
      text_format(out, "&#%d;", *string);
    else
      text_append_bytes(out, (unsigned char)*string < ' ' ? " " : string, 1);
  }
}

static void append_attribute(text *out, const char *name, const char *value) {
  text_format(out, " %s=\"", name);
  append_escaped(out, value);
  text_append(out, "\"");
}

static void append_element(text *out, const char *tag, const char *body) {
  text_format(out, "<%s>", tag);
  append_escaped(out, body);
  text_format(out, "</%s>", tag);
}

static void append_test_case(text *out, const target *t, const outcome *o) {
  text_append(out, "<testcase");
  append_attribute(out, "classname", t->providers);
  append_attribute(out, "name", o->name);
  text_format(out, " time=\"%.4f\">", o->seconds);
  if (o->verdict != VERDICT_PASSED) {
    text_append(out, o->verdict == VERDICT_FAILED ? "<failure" : "<skipped");
    append_attribute(out, "message", o->message);
    text_append(out, "/>");
  }
  if (*o->saved_path) append_element(out, "system-out", o->saved_path);
  text_append(out, "</testcase>\n");
}

void report_junit(const results *all, text *out) {
  text_append(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
  for (uint32_t i = 0; i < all->targets.count; i++) {
    const target *t = all->targets.items[i];
    text_append(out, "<testsuite");
    append_attribute(out, "name", t->providers);
    text_format(out, " tests=\"%u\" failures=\"%u\" errors=\"0\" skipped=\"%u\" time=\"%.3f\">\n",
                t->outcomes.count, t->total.cases[VERDICT_FAILED], t->total.cases[VERDICT_DECLINED],
                t->seconds);
    for (uint32_t j = 0; j < t->outcomes.count; j++)
      append_test_case(out, t, &t->outcomes.items[j]);
    text_append(out, "</testsuite>\n");
  }
  text_append(out, "</testsuites>\n");
}

static const char page_head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n"
    "<title>PortML conformance</title>\n<style>\n"
    "body { font: 14px system-ui, sans-serif; margin: 2em; color: #1c1c1c; background: #fff }\n"
    "table { border-collapse: collapse; margin-bottom: 2em }\n"
    "th, td { border: 1px solid #d0d0d0; padding: 2px 7px; text-align: left }\n"
    "pre { white-space: pre-wrap }\n"
    "thead { position: sticky; top: 0; background: #f1f1f1 }\n"
    ".matrix td { text-align: center } .matrix tbody th { font-weight: normal }\n"
    ".passed { background: #cfeed4 } .partial { background: #fbeebb } .undefined { background: "
    "#eee }\n"
    ".failed { background: #b3261e; color: #fff; font-weight: bold }\n"
    "</style>\n<h1>PortML conformance</h1>\n";

static const pml_data_type type_order[] = {
    PML_BFLOAT16, PML_FLOAT16, PML_FLOAT32, PML_FLOAT64, PML_INT8,   PML_INT16, PML_INT32,
    PML_INT64,    PML_UINT8,   PML_UINT16,  PML_UINT32,  PML_UINT64, PML_INT4,  PML_UINT4};

static void append_summary(text *out, const results *all) {
  text_format(out, "<p>PortML %s, %s level, seed %u.</p>\n", pml_version(),
              all->options->full ? "full" : "quick", all->options->seed);
  text_append(out,
              "<table><thead><tr><th>Provider<th>Device<th>Passed<th>Failed<th>Declined</thead>\n");
  for (uint32_t i = 0; i < all->targets.count; i++) {
    const target *t = all->targets.items[i];
    text_append(out, "<tr>");
    append_element(out, "td", t->providers);
    append_element(out, "td", t->device);
    for (verdict v = 0; v < VERDICT_COUNT; v++)
      text_format(out, "<td%s>%u",
                  v == VERDICT_FAILED && t->total.cases[v] ? " class=\"failed\"" : "",
                  t->total.cases[v]);
    text_append(out, "\n");
  }
  text_append(out, "</table>\n");
}

static void append_failures(text *out, const target *t) {
  if (!t->total.cases[VERDICT_FAILED]) return;
  text_append(out, "<h2>Failures of ");
  append_escaped(out, t->providers);
  text_append(out, "</h2>\n<table><thead><tr><th>Case<th>Failure<th>Saved as</thead>\n");
  for (const outcome *o = t->outcomes.items; o < t->outcomes.items + t->outcomes.count; o++) {
    if (o->verdict != VERDICT_FAILED) continue;
    text_append(out, "<tr>");
    append_element(out, "td", o->name);
    append_element(out, "td", o->message);
    append_element(out, "td", o->saved_path);
    text_append(out, "\n");
  }
  text_append(out, "</table>\n");
}

static void append_coverage(text *out, const target *t) {
  if (t->offered.adapter_count != 1) return;
  text lines = {0};
  coverage_describe(t, &lines);
  text_append(out, "<h2>Coverage of ");
  append_escaped(out, t->providers);
  text_append(out, "</h2>\n");
  append_element(out, "pre", text_string(&lines));
  text_release(&lines);
}

static void append_cell(text *out, const target *t, uint32_t index, pml_data_type type) {
  const uint32_t *cases = t->pairs[index][type].cases;
  uint32_t count = cases[VERDICT_PASSED] + cases[VERDICT_FAILED] + cases[VERDICT_DECLINED];
  bool is_partial = cases[VERDICT_DECLINED] || t->pairs[index][type].narrowed;
  if (!data_type_in(type, pml_operator_schema_of(known_operators[index])->data_types))
    text_append(out, "<td class=\"undefined\">");
  else if (!count)
    text_append(out, data_type_in(type, t->offered.operators[index]) ? "<td>?" : "<td>");
  else
    text_format(out, "<td class=\"%s\">%u/%u",
                cases[VERDICT_FAILED] ? "failed"
                : is_partial          ? "partial"
                                      : "passed",
                cases[VERDICT_PASSED], count);
}

/* `index` is PML_NONE for the row of type names. */
static void append_cells(text *out, const results *all, uint32_t index) {
  for (uint32_t i = 0; i < all->targets.count; i++) {
    const target *t = all->targets.items[i];
    for (size_t j = 0; t->offered.adapter_count == 1 && j < COUNT_OF(type_order); j++) {
      const char *name = data_type_name(type_order[j]);
      if (index == PML_NONE)
        text_format(out, "<th title=\"%s\">%c%u", name, *name, data_type_bits(type_order[j]));
      else
        append_cell(out, t, index, type_order[j]);
    }
  }
  text_append(out, "\n");
}

static void append_matrix(text *out, const results *all) {
  text_append(out, "<h2>Operators and types</h2>\n<p>Each cell has the cases passed and tried. "
                   "Green: all passed. Yellow: some were narrowed or declined. Red: some failed. "
                   "?: claimed, but not selected. White: not claimed. Grey: not defined.</p>\n"
                   "<table class=\"matrix\"><thead><tr><th rowspan=\"2\">Operator");
  for (uint32_t i = 0; i < all->targets.count; i++) {
    if (all->targets.items[i]->offered.adapter_count != 1) continue;
    text_format(out, "<th colspan=\"%zu\">", COUNT_OF(type_order));
    append_escaped(out, all->targets.items[i]->providers);
  }
  text_append(out, "\n<tr>");
  append_cells(out, all, PML_NONE);
  text_append(out, "</thead>\n");
  for (uint32_t index = 0; index < OPERATOR_COUNT; index++) {
    text_format(out, "<tr><th>%s", operator_name(index));
    append_cells(out, all, index);
  }
  text_append(out, "</table>\n");
}

void report_html(const results *all, text *out) {
  text_append(out, page_head);
  append_summary(out, all);
  for (uint32_t i = 0; i < all->targets.count; i++) append_failures(out, all->targets.items[i]);
  for (uint32_t i = 0; i < all->targets.count; i++) append_coverage(out, all->targets.items[i]);
  append_matrix(out, all);
  text_append(out, "</html>\n");
}
