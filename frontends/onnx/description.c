#include "frontends/onnx/description.h"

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
    {"bfloat16"},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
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
    if (onnx_types[code].type == type) return (int32_t)code;
  return 0;
}

const char *onnx_type_name(int64_t code) {
  return (uint64_t)code < COUNT_OF(onnx_types) ? onnx_types[code].name : "unknown";
}

const char *element_type_name(element_type type) {
  return onnx_type_name(element_type_to_onnx(type));
}

uint64_t pml_onnx_tensor_size(const pml_onnx_tensor *tensor) {
  if (!tensor || tensor->rank > PML_MAX_RANK) return UINT64_MAX;
  return saturating_multiply(shape_element_count(tensor->rank, tensor->sizes),
                             data_type_size(tensor->type));
}
