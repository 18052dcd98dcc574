#include <inttypes.h>
#include <string.h>

#include <portml/schema.h>

#include "frontends/onnx/mapping/fold.h"
#include "frontends/onnx/mapping/mapper.h"

uint32_t dims_product(dims shape, uint32_t first, uint32_t end) {
  return first < end ? (uint32_t)shape_element_count(end - first, shape.sizes + first) : 1;
}

bool dims_equal(dims a, dims b) {
  return a.rank == b.rank && !memcmp(a.sizes, b.sizes, a.rank * sizeof(uint32_t));
}

dims dims_with(dims shape, uint32_t axis, uint32_t size) {
  shape.sizes[axis] = size;
  return shape;
}

dims dims_without(dims shape, axis_set axes) {
  dims kept = {0};
  for (uint32_t axis = 0; axis < shape.rank; axis++)
    if (!(axes & AXIS(axis))) kept.sizes[kept.rank++] = shape.sizes[axis];
  return kept;
}

uint32_t checked_size(mapper *m, int64_t size) {
  REQUIRE(m, size >= 0, "an axis would have size %" PRId64, size);
  if (size > UINT32_MAX) UNSUPPORTED(m, "an axis of size %" PRId64, size);
  return (uint32_t)size;
}

void dims_append(mapper *m, dims *shape, int64_t size) {
  if (shape->rank == PML_MAX_RANK) UNSUPPORTED(m, "a rank above %d", PML_MAX_RANK);
  shape->sizes[shape->rank++] = checked_size(m, size);
}

void dims_extend(mapper *m, dims *shape, dims source, uint32_t first, uint32_t end) {
  for (uint32_t axis = first; axis < end; axis++) dims_append(m, shape, source.sizes[axis]);
}

dims dims_broadcast(mapper *m, dims a, dims b) {
  dims result = a.rank > b.rank ? a : b, shorter = a.rank > b.rank ? b : a;
  uint32_t *sizes = result.sizes + result.rank - shorter.rank;
  for (uint32_t axis = 0; axis < shorter.rank; axis++) {
    if (sizes[axis] == 1) sizes[axis] = shorter.sizes[axis];
    REQUIRE(m, shorter.sizes[axis] == 1 || shorter.sizes[axis] == sizes[axis],
            "shapes %s and %s do not broadcast", dims_text(m, a), dims_text(m, b));
  }
  return result;
}

const char *dims_text(mapper *m, dims shape) {
  const char *list = "";
  for (uint32_t axis = 0; axis < shape.rank; axis++)
    list = allocated(m, arena_format(&m->pool, "%s%s%u", list, axis ? "," : "", shape.sizes[axis]));
  return allocated(m, arena_format(&m->pool, "[%s]", list));
}

uint32_t axis_list(axis_set axes, uint32_t out_list[PML_MAX_RANK]) {
  uint32_t count = 0;
  for (uint32_t axis = 0; axis < PML_MAX_RANK; axis++)
    if (axes & AXIS(axis)) out_list[count++] = axis;
  return count;
}

operand *new_operand(mapper *m, element_type type, dims shape) {
  uint64_t product = 1;
  for (uint32_t axis = 0; axis < shape.rank; axis++)
    product = saturating_multiply(product, MAX(shape.sizes[axis], 1));
  if (product > PML_MAX_ELEMENT_COUNT)
    UNSUPPORTED(m, "a tensor as large as %s", dims_text(m, shape));
  operand *result = NEW(m, operand, 1);
  *result = (operand){.type = type, .shape = shape, .handle = PML_NONE, .input = PML_NONE};
  if (!count_of(result)) result->data = "";
  return result;
}

operand *constant(mapper *m, element_type type, dims shape, const void *data) {
  operand *result = new_operand(m, type, shape);
  if (data) result->data = data;
  return result;
}

operand *tensor_operand(mapper *m, const pml_onnx_tensor *tensor) {
  dims shape = {tensor->rank};
  memcpy(shape.sizes, tensor->sizes, tensor->rank * sizeof(uint32_t));
  return constant(m, element_type_of(tensor->type, tensor->boolean), shape, tensor->data);
}

operand *weight_operand(mapper *m, onnx_weight *weight) {
  operand *result = tensor_operand(m, &weight->tensor);
  result->weight = weight;
  return result;
}

pml_scalar element_at(const operand *x, uint64_t index) {
  pml_data_type type = storage_of(x->type);
  return scalar_load(type, (const char *)x->data + index * data_type_size(type));
}

int64_t integer_at(const operand *x, uint64_t index) {
  return scalar_to_int64(storage_of(x->type), element_at(x, index));
}

double real_at(const operand *x, uint64_t index) {
  return scalar_to_double(storage_of(x->type), element_at(x, index));
}

/* The builder's tensors have at least one axis. */
static dims built(dims shape) {
  return shape.rank ? shape : DIMS(1);
}

static pml_value checked(mapper *m, pml_value handle) {
  if (handle == PML_NONE) check_status(m, pml_builder_status(m->builder));
  return handle;
}

pml_value handle_of(mapper *m, operand *x) {
  if (x->handle != PML_NONE) return x->handle;
  if (!count_of(x)) UNSUPPORTED(m, "an empty input, where the result is not empty,");
  dims shape = built(x->shape);
  pml_data_type type = storage_of(x->type);
  if (x->weight) {
    pml_constant *shared;
    check_status(m, model_share_weight(m->model, x->weight, &shared));
    x->handle = pml_builder_shared_constant(m->builder, type, shape.rank, shape.sizes, shared);
  } else {
    x->handle = pml_builder_constant(m->builder, type, shape.rank, shape.sizes, x->data);
  }
  return checked(m, x->handle);
}

static operand *view_of(mapper *m, const operand *source, operand *view, pml_value handle) {
  view->handle = checked(m, handle);
  view->input = source->input;
  view->varies = source->varies;
  return view;
}

/* The same known bytes under another type or shape. */
static operand *alias_of(const operand *source, operand *alias) {
  alias->data = source->data;
  alias->weight = source->weight;
  return alias;
}

operand *reshape(mapper *m, operand *x, dims shape) {
  if (dims_equal(x->shape, shape)) return x;
  operand *result = new_operand(m, x->type, shape);
  REQUIRE(m, count_of(result) == count_of(x), "a tensor of shape %s cannot become %s",
          dims_text(m, x->shape), dims_text(m, shape));
  if (x->data) return alias_of(x, result);
  shape = built(shape);
  return view_of(m, x, result, pml_builder_reshape(m->builder, x->handle, shape.rank, shape.sizes));
}

operand *transpose(mapper *m, operand *x, const uint32_t *permutation) {
  dims shape = x->shape;
  int64_t steps[PML_MAX_RANK];
  bool moved = false;
  for (uint32_t axis = 0; axis < shape.rank; axis++) {
    shape.sizes[axis] = x->shape.sizes[permutation[axis]];
    steps[axis] = dims_product(x->shape, permutation[axis] + 1, shape.rank);
    moved |= permutation[axis] != axis;
  }
  if (!moved) return x;
  operand *result = new_operand(m, x->type, shape);
  if (fold_view(m, x, 0, steps, result)) return result;
  return view_of(m, x, result, pml_builder_transpose(m->builder, handle_of(m, x), permutation));
}

static pml_value broadcast_handle(mapper *m, operand *x, dims shape) {
  if (dims_equal(x->shape, shape)) return handle_of(m, x);
  shape = built(shape);
  return checked(m, pml_builder_broadcast(m->builder, handle_of(m, x), shape.rank, shape.sizes));
}

operand *broadcast(mapper *m, operand *x, dims shape) {
  if (dims_equal(x->shape, shape)) return x;
  REQUIRE(m, dims_equal(dims_broadcast(m, x->shape, shape), shape),
          "shape %s does not broadcast to %s", dims_text(m, x->shape), dims_text(m, shape));
  operand *result = new_operand(m, x->type, shape);
  if (fold_operator(m, PML_OPERATOR_ELEMENT_WISE_IDENTITY, NULL, 1, &x, result)) return result;
  return view_of(m, x, result, broadcast_handle(m, x, shape));
}

operand *bit_cast(mapper *m, operand *x, element_type type) {
  REQUIRE(m, data_type_size(storage_of(type)) == data_type_size(storage_of(x->type)),
          "%s and %s differ in size", element_type_name(x->type), element_type_name(type));
  operand *result = new_operand(m, type, x->shape);
  if (x->data) return alias_of(x, result);
  const pml_buffer_tensor_desc *tensor = pml_builder_get_tensor(m->builder, x->handle);
  return view_of(m, x, result,
                 pml_builder_reinterpret(m->builder, x->handle, storage_of(type),
                                         tensor->dimension_count, tensor->sizes, tensor->strides));
}

static const pml_tensor_desc *output_tensor(mapper *m, const operand *output) {
  pml_tensor *tensor = NEW(m, pml_tensor, 1);
  dims shape = built(output->shape);
  check_status(m, pml_tensor_init(storage_of(output->type), shape.rank, shape.sizes,
                                  PML_FORMAT_DENSE, tensor));
  return &tensor->desc;
}

/* Writes the outputs' tensors into the desc, and tells a type that the operator lacks from a
 * malformed node. */
static void complete_desc(mapper *m, const pml_operator_schema *schema, void *desc,
                          operand *const *inputs, uint32_t output_count, operand *const *outputs) {
  uint32_t input_slot = 0, output_slot = 0;
  for (size_t i = 0; i < schema->field_count; i++) {
    const pml_field_schema *field = &schema->fields[i];
    if (field->kind == PML_FIELD_OUTPUT && output_slot < output_count) {
      const operand *output = outputs[output_slot++];
      const pml_tensor_desc *tensor = output ? output_tensor(m, output) : NULL;
      memcpy((char *)desc + field->offset, &tensor, sizeof tensor);
    } else if (field->kind == PML_FIELD_INPUT) {
      const operand *input = field->flags & PML_FIELD_PRINCIPAL ? inputs[input_slot] : NULL;
      if (input && !data_type_in(storage_of(input->type), schema->data_types))
        UNSUPPORTED(m, "type %s", element_type_name(input->type));
      input_slot++;
    }
  }
}

void emit_outputs(mapper *m, pml_operator_type type, void *desc, uint32_t input_count,
                  operand *const *inputs, uint32_t output_count, operand *const *outputs) {
  while (output_count && (!outputs[output_count - 1] || outputs[output_count - 1]->data))
    output_count--;
  if (!output_count) return;
  const pml_operator_schema *schema = pml_operator_schema_of(type);
  bool broadcasts = schema->family == PML_FAMILY_ELEMENT_WISE ||
                    type == PML_OPERATOR_ACTIVATION_PARAMETERIZED_RELU;
  pml_value *handles = NEW(m, pml_value, input_count), *results = NEW(m, pml_value, output_count);
  bool varies = false;
  for (uint32_t i = 0; i < input_count; i++) {
    operand *x = inputs[i];
    handles[i] = x ? broadcast_handle(m, x, broadcasts ? outputs[0]->shape : x->shape) : PML_NONE;
    varies |= x && x->varies;
  }
  if (!desc) desc = NEW(m, char, schema->desc_size);
  complete_desc(m, schema, desc, inputs, output_count, outputs);
  pml_builder_add_node(m->builder, node_label(m->call->node), &(pml_operator_desc){type, desc},
                       input_count, handles, output_count, results);
  check_status(m, pml_builder_status(m->builder));
  for (uint32_t i = 0; i < output_count; i++) {
    if (!outputs[i]) continue;
    outputs[i]->handle = results[i];
    outputs[i]->varies = varies;
  }
}

operand *emit(mapper *m, pml_operator_type type, void *desc, element_type result_type, dims shape,
              uint32_t input_count, operand *const *inputs) {
  operand *result = new_operand(m, result_type, shape);
  if (!fold_operator(m, type, desc, input_count, inputs, result))
    emit_outputs(m, type, desc, input_count, inputs, 1, &result);
  return result;
}
