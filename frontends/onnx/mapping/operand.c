#include <inttypes.h>
#include <string.h>

#include "base/jumps.h"
#include "frontends/onnx/mapping/compose.h"
#include "frontends/onnx/mapping/fold.h"
#include "frontends/onnx/mapping/packed.h"
#include "frontends/onnx/mapping/work.h"

uint32_t dims_product(dims shape, uint32_t first, uint32_t end) {
  return first < end ? (uint32_t)shape_element_count(end - first, shape.sizes + first) : 1;
}

bool dims_equal(dims a, dims b) {
  return a.rank == b.rank && !memcmp(a.sizes, b.sizes, a.rank * sizeof(uint32_t)) &&
         !memcmp(a.extents, b.extents, a.rank * sizeof(extent_id));
}

dims dims_with(dims shape, uint32_t axis, uint32_t size) {
  return dims_sized(shape, axis, (axis_size){size});
}

dims dims_without(dims shape, axis_set axes) {
  dims kept = {0};
  for (uint32_t axis = 0; axis < shape.rank; axis++)
    if (!(axes & AXIS(axis))) {
      kept = dims_sized(kept, kept.rank, size_at(shape, axis));
      kept.rank++;
    }
  return kept;
}

uint32_t checked_size(mapper *m, int64_t size) {
  REQUIRE(m, size >= 0, "an axis would have size %" PRId64, size);
  if (size > UINT32_MAX) UNSUPPORTED(m, "an axis of size %" PRId64, size);
  return (uint32_t)size;
}

void dims_append(mapper *m, dims *shape, int64_t size) {
  if (shape->rank == PML_MAX_RANK) UNSUPPORTED(m, "a rank above %d", PML_MAX_RANK);
  shape->extents[shape->rank] = 0;
  shape->sizes[shape->rank++] = checked_size(m, size);
}

void dims_extend(mapper *m, dims *shape, dims source, uint32_t first, uint32_t end) {
  for (uint32_t axis = first; axis < end; axis++) dims_append_size(m, shape, size_at(source, axis));
}

dims dims_broadcast(mapper *m, dims a, dims b) {
  dims result = a.rank > b.rank ? a : b, shorter = a.rank > b.rank ? b : a;
  for (uint32_t axis = 0, own = result.rank - shorter.rank; axis < shorter.rank; axis++, own++) {
    axis_size size = size_at(shorter, axis);
    if (size.capacity == 1) continue;
    REQUIRE(m, result.sizes[own] == 1 || common_size(m, size_at(result, own), size, &size),
            "shapes %s and %s do not broadcast", dims_text(m, a), dims_text(m, b));
    result = dims_sized(result, own, size);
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
  return unpack(m, result);
}

operand *lengths_operand(mapper *m, element_type type, dims shape, const true_length *items) {
  operand *result = new_operand(m, type, shape);
  uint32_t count = count_of(result);
  for (uint32_t i = 0; i < count; i++) result->symbols |= symbols_of(m, items[i]);
  if (result->symbols) {
    result->lengths = allocated(m, arena_copy(&m->pool, items, count, sizeof *items));
    return result;
  }
  size_t width = data_type_size(storage_of(type));
  char *elements = NEW(m, char, count *width);
  for (uint32_t i = 0; i < count; i++) {
    pml_scalar element = scalar_from_int64(storage_of(type), items[i].now);
    memcpy(elements + i * width, &element, width);
  }
  result->data = elements;
  return result;
}

operand *length_scalar(mapper *m, element_type type, true_length n) {
  if (!n.term) return lengths_operand(m, type, NO_DIMS, &n);
  operand **scalar = REMEMBERED(m, REMEMBER_LENGTH, type, n.term);
  return *scalar = *scalar ? *scalar : lengths_operand(m, type, NO_DIMS, &n);
}

pml_onnx_tensor form_of(const operand *x) {
  pml_onnx_tensor tensor = {storage_of(x->type), x->type == BOOLEAN, x->shape.rank};
  memcpy(tensor.sizes, x->shape.sizes, tensor.rank * sizeof(uint32_t));
  return tensor;
}

bool is_whole_input(const mapper *m, const operand *x) {
  const operand *input = x->input == PML_NONE ? NULL : m->inputs.items[x->input];
  return input && x->handle == input->handle && x->type == input->type &&
         x->shape.rank == input->shape.rank;
}

pml_scalar element_at(const operand *x, uint64_t index) {
  pml_data_type type = storage_of(x->type);
  return scalar_load(type, (const char *)x->data + index * data_type_size(type));
}

int64_t integer_at(const operand *x, uint64_t index) {
  return integer_in(storage_of(x->type), x->data, index);
}

double real_at(const operand *x, uint64_t index) {
  return scalar_to_double(storage_of(x->type), element_at(x, index));
}

true_length length_at(const operand *x, uint64_t index) {
  return x->lengths ? x->lengths[index] : EXACTLY(integer_at(x, index));
}

/* The builder's tensors have at least one axis. */
static dims built(dims shape) {
  return shape.rank ? shape : DIMS(1);
}

static pml_value checked(mapper *m, pml_value handle) {
  if (handle == PML_NONE) check_status(m, pml_builder_status(m->builder));
  return handle;
}

/* The graph reads lengths from an input of their own, in which each has 8 bytes. Narrower types are
 * views of the low ones. */
static pml_value upload(mapper *m, const operand *x) {
  uploads *all = &m->uploads;
  uint32_t count = count_of(x), first = all->lengths.count;
  if (count > UPLOADED_LENGTH_LIMIT - first) keep_exact(m, x->symbols);
  if (!first) {
    all->port = m->port_count++;
    all->handle = checked(m, pml_builder_input(m->builder, "true lengths", PML_INT64, 1,
                                               (const uint32_t[]){UPLOADED_LENGTH_LIMIT}));
  }
  for (uint32_t i = 0; i < count; i++)
    if (!ARENA_PUSH(&m->pool, &all->lengths, x->lengths[i])) allocated(m, NULL);
  pml_data_type type = storage_of(x->type);
  uint32_t step = sizeof(int64_t) / data_type_size(type);
  operand *table = new_operand(m, x->type, DIMS(UPLOADED_LENGTH_LIMIT * step));
  table->handle = checked(
      m, pml_builder_reinterpret(m->builder, all->handle, type, 1, table->shape.sizes, NULL));
  return handle_of(m, reshape(m, slice_every(m, table, 0, first * step, step, count), x->shape));
}

pml_value handle_of(mapper *m, operand *x) {
  if (x->handle != PML_NONE) return x->handle;
  if (x->lengths) {
    operand **same =
        remembered(m, x->lengths, count_of(x) * sizeof(true_length), x->type, x->shape);
    if (!*same) {
      x->handle = upload(m, x);
      *same = x;
    }
    return x->handle = (*same)->handle;
  }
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
  view->rewritten = source->rewritten;
  view->symbols = source->symbols;
  return view;
}

/* The same known bytes under another type or shape. */
static operand *alias_of(const operand *source, operand *alias) {
  alias->data = source->data;
  alias->lengths = source->lengths;
  alias->symbols = source->symbols;
  alias->weight = source->weight;
  return alias;
}

operand *reshape(mapper *m, operand *x, dims shape) {
  if (shape.rank == x->shape.rank &&
      !memcmp(shape.sizes, x->shape.sizes, shape.rank * sizeof(uint32_t)))
    return x;
  if (x->packed && is_dense(m, x->packed)) return unpack(m, reshape(m, x->packed, shape));
  operand *result = new_operand(m, x->type, shape);
  REQUIRE(m, count_of(result) == count_of(x), "a tensor of shape %s cannot become %s",
          dims_text(m, x->shape), dims_text(m, shape));
  result->shape = regroup_capacities(m, x->shape, shape);
  if (x->lengths || !count_of(x)) return alias_of(x, result);
  const uint64_t key[] = {REMEMBER_RESHAPE, (uintptr_t)x->data, x->data ? 0 : x->handle};
  operand **same = remembered(m, key, sizeof key, x->type, result->shape);
  if (*same) return *same;
  if (x->data) return *same = alias_of(x, result);
  shape = built(shape);
  return *same = view_of(m, x, result,
                         pml_builder_reshape(m->builder, x->handle, shape.rank, shape.sizes));
}

operand *transpose(mapper *m, operand *x, const uint32_t *permutation) {
  dims shape = x->shape;
  int64_t steps[PML_MAX_RANK];
  bool moved = false;
  for (uint32_t axis = 0; axis < shape.rank; axis++) {
    shape = dims_sized(shape, axis, size_at(x->shape, permutation[axis]));
    steps[axis] = dims_product(x->shape, permutation[axis] + 1, shape.rank);
    moved |= permutation[axis] != axis;
  }
  if (!moved) return x;
  if (x->packed && !x->data) return unpack(m, transpose(m, x->packed, permutation));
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
  dims common = dims_broadcast(m, shape, x->shape);
  for (uint32_t axis = 0; axis < common.rank; axis++)
    REQUIRE(m, common.rank == shape.rank && (shape.sizes[axis] != 1 || common.sizes[axis] == 1),
            "shape %s does not broadcast to %s", dims_text(m, x->shape), dims_text(m, shape));
  x = narrow_to(m, x, shape = common);
  if (dims_equal(x->shape, shape)) return x;
  operand *result = new_operand(m, x->type, shape);
  if (fold_operator(m, PML_OPERATOR_ELEMENT_WISE_IDENTITY, NULL, 1, &x, result)) return result;
  return view_of(m, x, result, broadcast_handle(m, x, shape));
}

operand *bit_cast(mapper *m, operand *x, element_type type) {
  REQUIRE(m, data_type_size(storage_of(type)) == data_type_size(storage_of(x->type)),
          "%s and %s differ in size", element_type_name(x->type), element_type_name(type));
  operand *result = new_operand(m, type, x->shape);
  if (x->data) return alias_of(x, result);
  if (x->rewritten && type != x->type) interrupt(m, (interruption){SHOWS_ROUNDING});
  const pml_buffer_tensor_desc *tensor = pml_builder_get_tensor(m->builder, handle_of(m, x));
  return view_of(m, x, result,
                 pml_builder_reinterpret(m->builder, x->handle, storage_of(type),
                                         tensor->dimension_count, tensor->sizes, tensor->strides));
}

bool is_dense(mapper *m, operand *x) {
  return x->data || !pml_builder_get_tensor(m->builder, handle_of(m, x))->strides;
}

operand *reinterpret(mapper *m, operand *x, element_type type, dims shape,
                     const uint32_t *strides) {
  operand *result = new_operand(m, type, shape);
  if (!count_of(result)) return result;
  if (!is_dense(m, x)) x = unary(m, OP(IDENTITY), x);
  shape = built(shape);
  return view_of(m, x, result,
                 pml_builder_reinterpret(m->builder, handle_of(m, x), storage_of(type), shape.rank,
                                         shape.sizes, strides));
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

static bool broadcasts_inputs(pml_operator_type type) {
  return pml_operator_schema_of(type)->family == PML_FAMILY_ELEMENT_WISE ||
         type == PML_OPERATOR_ACTIVATION_PARAMETERIZED_RELU;
}

/* Whether an input was rewritten, which it must not be in front of a jump. Attention's guard is
 * none: a softmax is NaN by its mask. */
static bool reads_rewritten(mapper *m, pml_operator_type type, uint32_t input_count,
                            operand *const *inputs, const operand *last_output) {
  if (type == PML_OPERATOR_DYNAMIC_QUANTIZE_LINEAR) return false;
  bool any = false;
  for (uint32_t slot = 0; slot < input_count; slot++) {
    const operand *x = inputs[slot];
    if (!x || !x->rewritten || (type == OP(IS_NAN) && made_from(x, "Softmax", 0))) continue;
    if (operator_jumps_with(type, slot) || !is_float(last_output))
      interrupt(m, (interruption){SHOWS_ROUNDING});
    any = true;
  }
  return any;
}

void emit_outputs(mapper *m, pml_operator_type type, void *desc, uint32_t input_count,
                  operand *const *inputs, uint32_t output_count, operand *const *outputs) {
  while (output_count && (!outputs[output_count - 1] || outputs[output_count - 1]->data))
    output_count--;
  if (!output_count) return;
  const pml_operator_schema *schema = pml_operator_schema_of(type);
  bool broadcasts = broadcasts_inputs(type);
  pml_value *handles = NEW(m, pml_value, input_count), *results = NEW(m, pml_value, output_count);
  bool varies = false;
  bool rewritten = reads_rewritten(m, type, input_count, inputs, outputs[output_count - 1]);
  symbol_set symbols = 0;
  for (uint32_t i = 0; i < input_count; i++) {
    operand *x = inputs[i];
    handles[i] = x ? broadcast_handle(m, x, broadcasts ? outputs[0]->shape : x->shape) : PML_NONE;
    varies |= x && x->varies;
    symbols |= x ? x->symbols : 0;
  }
  m->node_count++;
  if (varies) count_work(m, type, inputs, outputs[output_count - 1]);
  if (!desc) desc = NEW(m, char, schema->desc_size);
  complete_desc(m, schema, desc, inputs, output_count, outputs);
  pml_builder_add_node(m->builder, m->call ? node_label(m->call->node) : NULL,
                       &(pml_operator_desc){type, desc}, input_count, handles, output_count,
                       results);
  check_status(m, pml_builder_status(m->builder));
  for (uint32_t i = 0; i < output_count; i++) {
    if (!outputs[i]) continue;
    outputs[i]->handle = results[i];
    outputs[i]->varies = varies;
    outputs[i]->rewritten = rewritten;
    outputs[i]->symbols = symbols;
  }
}

/* Exports work out the same mask or table again in every layer, so such a result is made once.
 * Null for an operator whose desc says more than the key can. */
static operand **remembered_result(mapper *m, pml_operator_type type, const void *desc,
                                   const operand *result, uint32_t input_count,
                                   operand *const *inputs) {
  uint64_t key[3 + 3 * 2] = {REMEMBER_RESULT, type};
  if (type == PML_OPERATOR_GATHER)
    key[8] = ((const pml_gather_desc *)desc)->axis;
  else if (type == PML_OPERATOR_REDUCE) /* the result's shape tells the axes */
    key[8] = ((const pml_reduce_desc *)desc)->function;
  else if (desc || input_count > 3 || !(broadcasts_inputs(type) || type == PML_OPERATOR_CAST))
    return NULL;
  for (uint32_t i = 0; i < input_count; i++) {
    operand *x = inputs[i];
    bool literal = x && x->data && count_of(x) == 1;
    key[2 + 2 * i] = literal ? x->type : 0;
    key[3 + 2 * i] = literal ? element_at(x, 0).uint64 : x ? handle_of(m, x) : PML_NONE;
  }
  return remembered(m, key, sizeof key, result->type, result->shape);
}

operand *emit(mapper *m, pml_operator_type type, void *desc, element_type result_type, dims shape,
              uint32_t input_count, operand *const *inputs) {
  operand *result = new_operand(m, result_type, shape), *narrowed[3];
  bool element_wise = broadcasts_inputs(type) && input_count <= COUNT_OF(narrowed);
  for (uint32_t i = 0; element_wise && i < input_count; i++)
    narrowed[i] = narrow_to(m, inputs[i], shape);
  if (element_wise) inputs = narrowed;
  if (fold_operator(m, type, desc, input_count, inputs, result)) return result;
  operand **same = remembered_result(m, type, desc, result, input_count, inputs);
  if (same && *same) return *same;
  emit_outputs(m, type, desc, input_count, inputs, 1, &result);
  if (same) *same = result;
  return result;
}
