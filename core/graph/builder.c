/* The builder object, and the values that enter and leave a graph. */
#include "core/graph/builder.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/shape.h"
#include "core/device.h"
#include "core/operators/desc.h"
#include "core/operators/tensor.h"

static void destroy_builder(void *self) {
  draft_release(&((pml_builder *)self)->draft);
}

pml_status pml_device_create_builder(pml_device *device, pml_builder **out_builder) {
  CLEAR_RESULT(out_builder);
  TRY(device_check(device));
  pml_builder *builder = OBJECT_NEW(device, pml_builder, OBJECT_BUILDER, destroy_builder);
  TRY(require_allocated(builder));
  builder->draft = draft_start(device);
  return object_publish(PML_OK, builder, out_builder);
}

pml_status pml_builder_status(const pml_builder *builder) {
  TRY(object_check(builder, OBJECT_BUILDER));
  return builder->status == PML_OK ? PML_OK : pml_fail(builder->status, "%s", builder->message);
}

pml_value builder_result(pml_builder *builder, pml_status status, const pml_value *value) {
  if (status == PML_OK) return *value;
  if (builder->status == PML_OK) {
    snprintf(builder->message, sizeof builder->message, "%s", pml_error_message());
    builder->status = device_result(builder, status);
  }
  return PML_NONE;
}

pml_status builder_find(const pml_builder *builder, pml_value value, built_value *out_found) {
  *out_found = (built_value){0};
  if (value == PML_NONE) return fail_invalid("the value is PML_NONE");
  if (value >= builder->values.count) return fail_invalid("%u is no value of this builder", value);
  *out_found = builder->values.items[value];
  return PML_OK;
}

pml_status builder_add_value(pml_builder *builder, built_value value, pml_value *out_value) {
  *out_value = builder->values.count;
  bool added = value.tensor && ARENA_PUSH(&builder->draft.pool, &builder->values, value);
  return added ? PML_OK : fail_out_of_memory();
}

const pml_buffer_tensor_desc *pml_builder_get_tensor(const pml_builder *builder, pml_value value) {
  bool exists = object_is(builder, OBJECT_BUILDER) && value < builder->values.count;
  return exists ? builder->values.items[value].tensor->desc : NULL;
}

static pml_status add_leaf(pml_builder *builder, graph_source source, const pml_tensor_desc *tensor,
                           pml_value *out_value) {
  built_value value = {source, tensor_desc_copy(&builder->draft.pool, tensor),
                       tensor_span_bytes(tensor->desc)};
  return builder_add_value(builder, value, out_value);
}

static pml_status about_port(pml_status status, const char *side, const char *name,
                             uint32_t index) {
  return name ? fail_within(status, "%s '%s'", side, name)
              : fail_within(status, "%s %u", side, index);
}

static pml_status add_input(pml_builder *builder, const char *name, const pml_tensor_desc *tensor,
                            pml_value *out_value) {
  REQUIRE(tensor);
  uint32_t index = builder->draft.inputs.count;
  TRY(about_port(tensor_check(tensor), "input", name, index));
  TRY(add_leaf(builder, (graph_source){PML_NONE, index}, tensor, out_value));
  return draft_add_input(&builder->draft, name, builder->values.items[*out_value].tensor);
}

pml_value pml_builder_input_tensor(pml_builder *builder, const char *name,
                                   const pml_tensor_desc *tensor) {
  BUILDER_CALL(builder, add_input(builder, name, tensor, &result));
}

pml_value pml_builder_input(pml_builder *builder, const char *name, pml_data_type type,
                            uint32_t dimension_count, const uint32_t *sizes) {
  pml_buffer_tensor_desc buffer = {type, 0, dimension_count, sizes};
  if (dimension_count <= PML_MAX_RANK)
    buffer.total_size_in_bytes = pml_buffer_tensor_size(type, dimension_count, sizes, NULL);
  return pml_builder_input_tensor(builder, name,
                                  &(pml_tensor_desc){PML_TENSOR_TYPE_BUFFER, &buffer});
}

static pml_status add_shared(pml_builder *builder, pml_constant *constant, uint64_t span) {
  TRY(object_check_child(builder->draft.device, constant, OBJECT_CONSTANT));
  if (pml_constant_size(constant) < span)
    return fail_invalid("it has %zu bytes, and its sizes need %" PRIu64,
                        pml_constant_size(constant), span);
  return draft_add_constant(&builder->draft, NULL, constant);
}

/* A copy of `data` if that is set, and otherwise `constant`. */
static pml_status add_constant(pml_builder *builder, pml_data_type type, uint32_t rank,
                               const uint32_t *sizes, const void *data, pml_constant *constant,
                               pml_value *out_value) {
  if (!data && !constant) return fail_invalid("its data is null");
  pml_tensor tensor;
  TRY(pml_tensor_init_strided(type, rank, sizes, NULL, &tensor));
  uint64_t span = tensor_span_bytes(&tensor.buffer);
  TRY(data ? draft_add_bytes(&builder->draft, NULL, data, (size_t)span)
           : add_shared(builder, constant, span));
  return add_leaf(builder, (graph_source){builder->draft.nodes.count - 1, 0}, &tensor.desc,
                  out_value);
}

pml_value pml_builder_constant(pml_builder *builder, pml_data_type type, uint32_t dimension_count,
                               const uint32_t *sizes, const void *data) {
  BUILDER_CALL(builder,
               fail_within(add_constant(builder, type, dimension_count, sizes, data, NULL, &result),
                           "constant"));
}

pml_value pml_builder_shared_constant(pml_builder *builder, pml_data_type type,
                                      uint32_t dimension_count, const uint32_t *sizes,
                                      pml_constant *constant) {
  BUILDER_CALL(builder, fail_within(add_constant(builder, type, dimension_count, sizes, NULL,
                                                 constant, &result),
                                    "shared constant"));
}

/* Whether the operator behind the value writes exactly the bytes of a dense tensor. */
static bool leaves_without_copy(const built_value *value) {
  const pml_buffer_tensor_desc *tensor = value->tensor->desc;
  return value->computed && tensor_is_dense(tensor) &&
         tensor_span_bytes(tensor) == value->source_span &&
         tensor->total_size_in_bytes == round_up(value->source_span, 4);
}

static pml_status add_output(pml_builder *builder, const char *name, pml_value value) {
  built_value found;
  TRY(builder_find(builder, value, &found));
  if (!leaves_without_copy(&found)) {
    TRY(builder_copy(builder, value, &value));
    found = builder->values.items[value];
  }
  pml_buffer_tensor_desc dense = *found.tensor->desc;
  dense.strides = NULL;
  const pml_tensor_desc *port =
      tensor_desc_copy(&builder->draft.pool, &(pml_tensor_desc){PML_TENSOR_TYPE_BUFFER, &dense});
  TRY(require_allocated(port));
  return draft_add_output(&builder->draft, name, port, found.source);
}

void pml_builder_output(pml_builder *builder, const char *name, pml_value value) {
  if (!builder_is_ready(builder)) return;
  uint32_t index = builder->draft.outputs.count;
  builder_result(builder, about_port(add_output(builder, name, value), "output", name, index),
                 &value);
}

pml_status pml_builder_finish(pml_builder *builder, pml_graph **out_graph) {
  CLEAR_RESULT(out_graph);
  TRY(pml_builder_status(builder));
  TRY(device_check(builder->draft.device));
  return device_result(builder, draft_finish(&builder->draft, out_graph));
}
