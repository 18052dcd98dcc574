/* What is checked when a model is opened: that PortML has all that it needs. */
#include <stdio.h>
#include <string.h>

#include <portml/custom.h>

#include "base/try.h"
#include "frontends/onnx/operators/rules.h"
#include "frontends/onnx/operators/signature.h"
#include "frontends/onnx/order.h"

void model_note_missing(pml_onnx_model *model, const char *format, ...) {
  char item[128];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(item, sizeof item, format, arguments);
  va_end(arguments);
  if (lookup_find(&model->missing_set, item, strlen(item)) != PML_NONE) return;
  text_format(&model->missing, "%s%s", model->missing.size ? ", " : "", item);
  lookup_set(&model->missing_set, &model->pool, item, strlen(item), 0);
}

static void note_gap(pml_onnx_model *model, gap found) {
  if (*found.text) model_note_missing(model, "%s", found.text);
}

static bool is_claimed(const pml_onnx_model *model, const onnx_node *node) {
  pml_custom_claim wanted = {node->domain, node->info.operator_name, ~(pml_data_types)0};
  pml_data_types types = 0;
  return pml_device_check_feature_support(model->device, PML_FEATURE_CUSTOM_DATA_TYPES,
                                          sizeof wanted, &wanted, sizeof types, &types) == PML_OK &&
         types;
}

static void find_rule(pml_onnx_model *model, onnx_node *node) {
  char name[128];
  snprintf(name, sizeof name, "%s%s%s", node->domain, *node->domain ? "." : "",
           node->info.operator_name);
  node->rule = strchr(node->info.operator_name, '.') ? NULL : rule_named(name);
  if (!node->rule) {
    if (is_claimed(model, node))
      node->rule = &custom_rule;
    else
      model_note_missing(model, "%s", name);
    return;
  }
  gap opset = opset_gap(node);
  note_gap(model, opset);
  if (*opset.text) return;
  note_gap(model, input_gap(node));
  for (uint32_t i = 0; i < node->attribute_count; i++)
    note_gap(model, attribute_gap(node, node->attributes[i].name, &node->attributes[i]));
}

static void find_rules(pml_onnx_model *model, onnx_graph *graph) {
  for (uint32_t index = 0; index < graph->node_count; index++) {
    onnx_node *node = &graph->nodes[index];
    for (uint32_t i = 0; i < node->attribute_count; i++)
      if (holds_graph(&node->attributes[i])) find_rules(model, node->attributes[i].graph);
    if (!node->function) find_rule(model, node);
  }
}

static pml_status check_graph(pml_onnx_model *model, onnx_graph *graph) {
  find_rules(model, graph);
  arena scratch = {.allocator = &model->allocator};
  pml_status status = sort_nodes(graph, &scratch);
  arena_release(&scratch);
  return status;
}

static pml_status check_function(pml_onnx_model *model, onnx_function *function) {
  for (uint32_t i = 0; i < function->default_count; i++)
    if (holds_graph(&function->defaults[i])) TRY(check_graph(model, function->defaults[i].graph));
  return check_graph(model, &function->body);
}

pml_status model_check(pml_onnx_model *model) {
  TRY(check_graph(model, &model->graph));
  for (uint32_t i = 0; i < model->function_count; i++)
    TRY(check_function(model, &model->functions[i]));
  if (model->pool.failed || model->missing.failed) return out_of_memory();
  if (!model->missing.size) return PML_OK;
  return pml_fail(PML_ERROR_UNSUPPORTED, "the model needs what PortML does not support: %s",
                  text_string(&model->missing));
}
