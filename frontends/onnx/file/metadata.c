#include "frontends/onnx/file/decode.h"

pml_status decode_metadata(decoder *source, const wire_Model *model, wire_field graph,
                           pml_onnx_metadata *out_metadata) {
  DECODE(source, GraphTitle, title, graph);
  TRY(decode_string(source, model->producer_name, &out_metadata->producer_name));
  TRY(decode_string(source, model->producer_version, &out_metadata->producer_version));
  TRY(decode_string(source, model->domain, &out_metadata->domain));
  TRY(decode_string(source, model->description, &out_metadata->description));
  TRY(decode_string(source, title->name, &out_metadata->graph_name));
  TRY(decode_string(source, title->description, &out_metadata->graph_description));
  out_metadata->version = model->version;
  uint32_t count = out_metadata->property_count = wire_count(model->properties);
  const char **keys = ARENA_NEW(source->pool, const char *, count);
  const char **values = ARENA_NEW(source->pool, const char *, count);
  if (!keys || !values) return out_of_memory();
  for (uint32_t i = 0; i < count; i++) {
    DECODE(source, Entry, entry, wire_item(model->properties, i));
    TRY(decode_string(source, entry->key, &keys[i]));
    TRY(decode_string(source, entry->value, &values[i]));
  }
  out_metadata->property_keys = keys;
  out_metadata->property_values = values;
  return PML_OK;
}
