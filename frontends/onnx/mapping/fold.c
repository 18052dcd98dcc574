#include "frontends/onnx/mapping/fold.h"

#include <math.h>
#include <string.h>

#include "frontends/onnx/mapping/mapper.h"

static size_t width_of(const operand *x) {
  return data_type_size(storage_of(x->type));
}

static void store(const operand *result, void *elements, uint32_t index, pml_scalar value) {
  memcpy((char *)elements + index * width_of(result), &value, width_of(result));
}

/* Where element `index` of `shape` lies, given a step for each axis. */
static int64_t position_of(dims shape, const int64_t *steps, uint32_t index) {
  int64_t position = 0;
  for (uint32_t axis = shape.rank; axis--; index /= shape.sizes[axis])
    position += index % shape.sizes[axis] * steps[axis];
  return position;
}

static pml_scalar broadcast_element(const operand *x, dims shape, uint32_t index) {
  int64_t steps[PML_MAX_RANK] = {0};
  for (uint32_t axis = 0, rank = x->shape.rank; axis < rank; axis++)
    if (x->shape.sizes[axis] > 1)
      steps[shape.rank - rank + axis] = dims_product(x->shape, axis + 1, rank);
  return element_at(x, (uint64_t)position_of(shape, steps, index));
}

bool fold_view(mapper *m, const operand *source, int64_t first, const int64_t *steps,
               operand *result) {
  uint32_t count = count_of(result);
  if (!count) return true;
  if (!source->data || count > FOLD_LIMIT) return false;
  void *elements = NEW(m, char, count *width_of(result));
  for (uint32_t i = 0; i < count; i++)
    store(result, elements, i,
          element_at(source, (uint64_t)(first + position_of(result->shape, steps, i))));
  result->data = elements;
  return true;
}

static bool compute_integer(pml_operator_type type, int64_t a, int64_t b, int64_t *out) {
  bool divides = b != 0 && b != -1;
  int64_t remainder = divides ? a % b : 0;
  switch (type) {
    case OP(ADD): return !__builtin_add_overflow(a, b, out);
    case OP(SUBTRACT): return !__builtin_sub_overflow(a, b, out);
    case OP(MULTIPLY): return !__builtin_mul_overflow(a, b, out);
    case OP(NEGATE): return !__builtin_sub_overflow(0, a, out);
    case OP(ABS): return !__builtin_mul_overflow(a, a < 0 ? -1 : 1, out);
    case OP(DIVIDE): *out = divides ? a / b : 0; return divides;
    case OP(MODULUS_TRUNCATE): *out = remainder; break;
    case OP(MODULUS_FLOOR): *out = remainder + (remainder && (remainder ^ b) < 0 ? b : 0); break;
    case OP(MIN): *out = MIN(a, b); break;
    case OP(MAX): *out = MAX(a, b); break;
    case OP(LOGICAL_EQUALS): *out = a == b; break;
    case OP(LOGICAL_LESS_THAN): *out = a < b; break;
    case OP(LOGICAL_LESS_THAN_OR_EQUAL): *out = a <= b; break;
    case OP(LOGICAL_GREATER_THAN): *out = a > b; break;
    case OP(LOGICAL_GREATER_THAN_OR_EQUAL): *out = a >= b; break;
    case OP(LOGICAL_AND): *out = a && b; break;
    case OP(LOGICAL_OR): *out = a || b; break;
    case OP(LOGICAL_NOT): *out = !a; break;
    default: return false;
  }
  return true;
}

static bool compute_real(pml_operator_type type, double a, double b, double *out) {
  switch (type) {
    case OP(ADD): *out = a + b; break;
    case OP(SUBTRACT): *out = a - b; break;
    case OP(MULTIPLY): *out = a * b; break;
    case OP(DIVIDE): *out = a / b; break;
    case OP(NEGATE): *out = -a; break;
    case OP(RECIP): *out = 1 / a; break;
    case OP(SQRT): *out = sqrt(a); break;
    case OP(FLOOR): *out = floor(a); break;
    case OP(CEIL): *out = ceil(a); break;
    default: return false;
  }
  return true;
}

/* `values` are of `input_type`, but for a condition. */
static bool compute(pml_operator_type type, pml_data_type input_type, const pml_scalar values[3],
                    pml_data_type result_type, pml_scalar *out) {
  double real = 0;
  int64_t integer = 0;
  bool done = true;
  if (type == OP(IDENTITY)) {
    *out = values[0];
  } else if (type == OP(IF)) {
    *out = values[values[0].uint8 ? 1 : 2];
  } else if (type == PML_OPERATOR_CAST) {
    *out = scalar_cast(values[0], input_type, result_type);
  } else if (data_type_is_float(input_type)) {
    done = compute_real(type, scalar_to_double(input_type, values[0]),
                        scalar_to_double(input_type, values[1]), &real);
    *out = scalar_from_double(result_type, real);
  } else {
    done = input_type != PML_UINT64 &&
           compute_integer(type, scalar_to_int64(input_type, values[0]),
                           scalar_to_int64(input_type, values[1]), &integer);
    *out = scalar_from_int64(result_type, integer);
  }
  return done;
}

static bool fold_elements(pml_operator_type type, uint32_t input_count, operand *const *inputs,
                          const operand *result, void *elements) {
  for (uint32_t i = 0; i < count_of(result); i++) {
    pml_scalar values[3] = {0}, value;
    for (uint32_t slot = 0; slot < input_count; slot++)
      values[slot] = broadcast_element(inputs[slot], result->shape, i);
    if (!compute(type, storage_of(inputs[0]->type), values, storage_of(result->type), &value))
      return false;
    store(result, elements, i, value);
  }
  return true;
}

static bool fold_product(const pml_reduce_desc *desc, const operand *x, void *elements) {
  if (desc->function != PML_REDUCE_MULTIPLY || x->type != PML_INT64) return false;
  uint64_t product = 1;
  for (uint32_t i = 0; i < count_of(x); i++) product *= element_at(x, i).uint64;
  memcpy(elements, &product, sizeof product);
  return true;
}

static void fold_join(uint32_t axis, uint32_t count, operand *const *parts, char *elements) {
  for (uint32_t outer = 0; outer < dims_product(parts[0]->shape, 0, axis); outer++) {
    for (uint32_t i = 0; i < count; i++) {
      size_t size = dims_product(parts[i]->shape, axis, parts[i]->shape.rank) * width_of(parts[i]);
      memcpy(elements, (const char *)parts[i]->data + outer * size, size);
      elements += size;
    }
  }
}

/* Known indices were checked against the axis. */
static void fold_gather(uint32_t axis, const operand *x, const operand *indices, char *elements) {
  size_t size = dims_product(x->shape, axis + 1, x->shape.rank) * width_of(x);
  int64_t length = x->shape.sizes[axis];
  for (uint32_t outer = 0; outer < dims_product(x->shape, 0, axis); outer++) {
    for (uint32_t i = 0; i < count_of(indices); i++, elements += size) {
      int64_t row = outer * length + (integer_at(indices, i) + length) % length;
      memcpy(elements, (const char *)x->data + (size_t)row * size, size);
    }
  }
}

bool fold_operator(mapper *m, pml_operator_type type, const void *desc, uint32_t input_count,
                   operand *const *inputs, operand *result) {
  uint32_t count = count_of(result);
  if (!count) return true;
  if (count > FOLD_LIMIT || !input_count) return false;
  for (uint32_t i = 0; i < input_count; i++)
    if (!inputs[i] || !inputs[i]->data) return false;
  char *elements = NEW(m, char, count *width_of(result));
  if (type == PML_OPERATOR_JOIN)
    fold_join(((const pml_join_desc *)desc)->axis, input_count, inputs, elements);
  else if (type == PML_OPERATOR_GATHER)
    fold_gather(((const pml_gather_desc *)desc)->axis, inputs[0], inputs[1], elements);
  else if (type == PML_OPERATOR_REDUCE)
    elements = count == 1 && fold_product(desc, inputs[0], elements) ? elements : NULL;
  else if (desc || !fold_elements(type, input_count, inputs, result, elements))
    elements = NULL;
  result->data = elements;
  return elements;
}
