#include "frontends/onnx/description.h"

#include <string.h>

#include "base/numeric.h"
#include "base/shape.h"

static const struct {
  const char *name;
  element_type type;
} onnx_types[] = {
    {"undefined"},
    {"float32", PML_FLOAT32},
    {"uint8", PML_UINT8},
    {"int8", PML_INT8},
    {"uint16", PML_UINT16},
    {"int16", PML_INT16},
    {"int32", PML_INT32},
    {"int64", PML_INT64},
    {"string"},
    {"bool", BOOLEAN},
    {"float16", PML_FLOAT16},
    {"float64", PML_FLOAT64},
    {"uint32", PML_UINT32},
    {"uint64", PML_UINT64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", PML_BFLOAT16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4", PML_UINT4},
    {"int4", PML_INT4},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
    {"float6e2m3"},
    {"float6e3m2"},
};

element_type element_type_from_onnx(int64_t code) {
  return (uint64_t)code < COUNT_OF(onnx_types) ? onnx_types[code].type : PML_DATA_TYPE_UNKNOWN;
}

int32_t element_type_to_onnx(element_type type) {
  for (size_t code = 0; code < COUNT_OF(onnx_types); code++)
    if (onnx_types[code].type == packed_type(type)) return (int32_t)code;
  return 0;
}

const char *onnx_type_name(int64_t code) {
  return (uint64_t)code < COUNT_OF(onnx_types) ? onnx_types[code].name : "unknown";
}

const char *element_type_name(element_type type) {
  if (!is_tensor_type(type)) return type == PML_ONNX_SEQUENCE ? "a sequence" : "an empty optional";
  return onnx_type_name(element_type_to_onnx(type));
}

bool is_valid_form(const pml_onnx_tensor *tensor) {
  return pml_data_type_bits(tensor->type) && (!tensor->boolean || tensor->type == PML_UINT8) &&
         tensor->rank <= PML_MAX_RANK;
}

bool same_form(const pml_onnx_tensor *a, const pml_onnx_tensor *b) {
  return a->type == b->type && !a->boolean == !b->boolean && a->rank == b->rank &&
         !memcmp(a->sizes, b->sizes, a->rank * sizeof(uint32_t));
}

bool declared_form(const pml_onnx_port *port, pml_onnx_tensor *out_form) {
  *out_form = (pml_onnx_tensor){port->type, port->boolean, port->rank == PML_NONE ? 0 : port->rank};
  for (uint32_t axis = 0; axis < out_form->rank; axis++)
    out_form->sizes[axis] = (uint32_t)MIN(MAX(port->sizes[axis], 0), UINT32_MAX);
  return port->type && port->rank != PML_NONE;
}

/* A float is zero whatever its sign bit is. */
#define FIND_NONZERO(word)                                                                         \
  for (uint64_t i = 0; i < count; i++) {                                                           \
    word bits;                                                                                     \
    memcpy(&bits, (const char *)elements + i * sizeof bits, sizeof bits);                          \
    if (!(word)(bits << is_float)) continue;                                                       \
    if (out_positions) out_positions[found] = (int64_t)i;                                          \
    found++;                                                                                       \
  }

uint32_t find_nonzero(pml_data_type type, const void *elements, uint64_t count,
                      int64_t *out_positions) {
  uint32_t found = 0, width = data_type_size(type), is_float = data_type_is_float(type);
  if (width == 1) FIND_NONZERO(uint8_t)
  if (width == 2) FIND_NONZERO(uint16_t)
  if (width == 4) FIND_NONZERO(uint32_t)
  if (width == 8) FIND_NONZERO(uint64_t)
  return found;
}

bool is_all_ones(const pml_onnx_tensor *form, const void *elements) {
  static const int64_t one = 1;
  size_t size = (size_t)pml_onnx_tensor_size(form);
  return !size || (!memcmp(elements, &one, sizeof one) &&
                   !memcmp(elements, (const char *)elements + sizeof one, size - sizeof one));
}

int64_t integer_in(pml_data_type type, const void *elements, uint64_t index) {
  if (type == PML_INT64) { /* as nearly all indices are, which each run checks */
    int64_t value;
    memcpy(&value, (const char *)elements + index * sizeof value, sizeof value);
    return value;
  }
  return scalar_to_int64(type,
                         scalar_load(type, (const char *)elements + index * data_type_size(type)));
}

uint64_t pml_onnx_tensor_size(const pml_onnx_tensor *tensor) {
  if (!tensor || tensor->rank > PML_MAX_RANK) return UINT64_MAX;
  uint64_t count = shape_element_count(tensor->rank, tensor->sizes);
  if (is_packed(tensor->type) && count != UINT64_MAX) return divide_up(count, 2);
  return saturating_multiply(count, MAX(data_type_size(tensor->type), is_packed(tensor->type)));
}

const pml_onnx_port *find_port(uint32_t count, const pml_onnx_port *ports, const char *name) {
  for (uint32_t i = 0; i < count; i++)
    if (!strcmp(ports[i].name, name)) return &ports[i];
  return NULL;
}

void node_visit_reads(const onnx_node *node, void (*visit)(void *user_data, const char *name),
                      void *user_data) {
  for (uint32_t i = 0; i < node->input_count; i++) visit(user_data, node->inputs[i]);
  for (uint32_t at = 0; at < node->attribute_count; at++) {
    if (!holds_graph(&node->attributes[at])) continue;
    const onnx_graph *inner = node->attributes[at].graph;
    for (uint32_t i = 0; i < inner->node_count; i++)
      node_visit_reads(&inner->nodes[i], visit, user_data);
    for (uint32_t i = 0; i < inner->output_count; i++) visit(user_data, inner->outputs[i].name);
  }
}
