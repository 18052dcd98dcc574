/* What is checked when a model is opened: that PortML has all that it needs. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "frontends/onnx/operators/rules.h"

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

static void find_rules(pml_onnx_model *model, onnx_graph *graph) {
  for (onnx_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
    const char *name = node->info.operator_name;
    for (uint32_t i = 0; i < node->attribute_count; i++)
      if (node->attributes[i].kind == ONNX_GRAPH && !node->attributes[i].reference)
        find_rules(model, node->attributes[i].graph);
    if (node->function) continue;
    node->rule = *node->domain ? NULL : rule_named(name);
    if (!node->rule)
      model_note_missing(model, "%s%s%s", node->domain, *node->domain ? "." : "", name);
    else if (node->opset > ONNX_NEWEST_OPSET)
      model_note_missing(model, "opset %" PRId64 " (the newest is %d)", node->opset,
                         ONNX_NEWEST_OPSET);
  }
}

pml_status model_check(pml_onnx_model *model) {
  find_rules(model, &model->graph);
  for (uint32_t i = 0; i < model->function_count; i++) find_rules(model, &model->functions[i].body);
  if (model->pool.failed || model->missing.failed) return out_of_memory();
  if (!model->missing.size) return PML_OK;
  return pml_fail(PML_ERROR_UNSUPPORTED, "the model needs what PortML does not support: %s",
                  text_string(&model->missing));
}
