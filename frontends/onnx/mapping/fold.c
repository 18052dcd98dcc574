#include "frontends/onnx/mapping/fold.h"

#include <math.h>
#include <string.h>

#include "frontends/onnx/mapping/extents.h"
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

/* The element of `x` that is broadcast to element `index` of `shape`. */
static uint64_t broadcast_source(const operand *x, dims shape, uint32_t index) {
  int64_t steps[PML_MAX_RANK] = {0};
  for (uint32_t axis = 0, rank = x->shape.rank; axis < rank; axis++)
    if (x->shape.sizes[axis] > 1)
      steps[shape.rank - rank + axis] = dims_product(x->shape, axis + 1, rank);
  return (uint64_t)position_of(shape, steps, index);
}

static bool takes_lengths(const operand *result) {
  return count_of(result) <= LENGTHS_FOLD_LIMIT && !flexible_axes(result->shape) &&
         (result->type == PML_INT64 || result->type == PML_INT32 || result->type == BOOLEAN);
}

static bool give_lengths(mapper *m, const true_length *items, operand *result) {
  *result = *lengths_operand(m, result->type, result->shape, items);
  return true;
}

bool fold_view(mapper *m, const operand *source, int64_t first, const int64_t *steps,
               operand *result) {
  uint32_t count = count_of(result);
  if (!count) return true;
  if (source->lengths && takes_lengths(result)) {
    true_length items[LENGTHS_FOLD_LIMIT];
    for (uint32_t i = 0; i < count; i++)
      items[i] = source->lengths[first + position_of(result->shape, steps, i)];
    return give_lengths(m, items, result);
  }
  if (!source->data || count > FOLD_LIMIT || is_packed(source->type)) return false;
  void *elements = NEW(m, char, count *width_of(result));
  for (uint32_t i = 0; i < count; i++)
    store(result, elements, i,
          element_at(source, (uint64_t)(first + position_of(result->shape, steps, i))));
  result->data = elements;
  return true;
}

bool fold_integer(pml_operator_type type, int64_t a, int64_t b, int64_t *out) {
  bool divides = b != 0 && b != -1;
  int64_t remainder = divides ? a % b : 0;
  switch (type) {
    case OP(ADD): return !__builtin_add_overflow(a, b, out);
    case OP(SUBTRACT): return !__builtin_sub_overflow(a, b, out);
    case OP(MULTIPLY): return !__builtin_mul_overflow(a, b, out);
    case OP(NEGATE): return !__builtin_sub_overflow(0, a, out);
    case OP(ABS): return !__builtin_mul_overflow(a, a < 0 ? -1 : 1, out);
    case OP(DIVIDE):
      if (b == -1) return !__builtin_sub_overflow(0, a, out);
      *out = divides ? a / b : 0;
      break;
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
    done =
        input_type != PML_UINT64 && fold_integer(type, scalar_to_int64(input_type, values[0]),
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
      values[slot] = element_at(inputs[slot], broadcast_source(inputs[slot], result->shape, i));
    if (!compute(type, storage_of(inputs[0]->type), values, storage_of(result->type), &value))
      return false;
    store(result, elements, i, value);
  }
  return true;
}

static bool is_whole_product(const pml_reduce_desc *desc, const operand *x, const operand *result) {
  return desc->function == PML_REDUCE_MULTIPLY && x->type == PML_INT64 && count_of(result) == 1;
}

static void fold_product(const operand *x, void *elements) {
  uint64_t product = 1;
  for (uint32_t i = 0; i < count_of(x); i++) product *= element_at(x, i).uint64;
  memcpy(elements, &product, sizeof product);
}

/* Joins and gathers only move elements, and so serve data and lengths alike. */
static size_t item_size(mapper *m, const operand *x, bool as_lengths, const char **out_items) {
  *out_items = as_lengths ? (const char *)x->lengths : x->data;
  if (!*out_items) {
    true_length *items = NEW(m, true_length, count_of(x));
    for (uint32_t i = 0; i < count_of(x); i++) items[i] = length_at(x, i);
    *out_items = (const char *)items;
  }
  return as_lengths ? sizeof(true_length) : width_of(x);
}

static void fold_join(mapper *m, uint32_t axis, uint32_t count, operand *const *parts,
                      bool as_lengths, char *elements) {
  for (uint32_t outer = 0; outer < dims_product(parts[0]->shape, 0, axis); outer++) {
    for (uint32_t i = 0; i < count; i++) {
      const char *items;
      size_t size = item_size(m, parts[i], as_lengths, &items) *
                    dims_product(parts[i]->shape, axis, parts[i]->shape.rank);
      memcpy(elements, items + outer * size, size);
      elements += size;
    }
  }
}

/* Indices are clamped as the operator does, since spare ones were not checked. */
static void fold_gather(mapper *m, uint32_t axis, const operand *x, const operand *indices,
                        bool as_lengths, char *elements) {
  const char *items;
  size_t size =
      item_size(m, x, as_lengths, &items) * dims_product(x->shape, axis + 1, x->shape.rank);
  int64_t rows = x->shape.sizes[axis];
  for (uint32_t outer = 0; outer < dims_product(x->shape, 0, axis); outer++) {
    for (uint32_t i = 0; i < count_of(indices); i++, elements += size) {
      int64_t row = integer_at(indices, i);
      row = MIN(MAX(row < 0 ? row + rows : row, 0), rows - 1);
      memcpy(elements, items + (size_t)(outer * rows + row) * size, size);
    }
  }
}

static bool fold_movement(mapper *m, pml_operator_type type, const void *desc, uint32_t input_count,
                          operand *const *inputs, bool as_lengths, void *elements) {
  if (type == PML_OPERATOR_JOIN)
    fold_join(m, ((const pml_join_desc *)desc)->axis, input_count, inputs, as_lengths, elements);
  else if (type == PML_OPERATOR_GATHER && inputs[1]->data)
    fold_gather(m, ((const pml_gather_desc *)desc)->axis, inputs[0], inputs[1], as_lengths,
                elements);
  else
    return false;
  return true;
}

static bool fold_length(mapper *m, pml_operator_type type, const true_length *of,
                        true_length *out) {
  int64_t unused;
  if (type == OP(IDENTITY) || type == PML_OPERATOR_CAST)
    *out = of[0];
  else if (type == OP(IF))
    *out = select_length(m, of[0], of[1], of[2]);
  else if (fold_integer(type, 1, 1, &unused))
    *out = combine(m, type, of[0], of[1]);
  else
    return false;
  return true;
}

static bool fold_lengths(mapper *m, pml_operator_type type, const void *desc, uint32_t input_count,
                         operand *const *inputs, operand *result) {
  for (uint32_t i = 0; i < input_count; i++)
    if (!takes_lengths(inputs[i])) return false;
  true_length items[LENGTHS_FOLD_LIMIT];
  if (!takes_lengths(result)) return false;
  if (fold_movement(m, type, desc, input_count, inputs, true, items))
    return give_lengths(m, items, result);
  if (type == PML_OPERATOR_REDUCE && is_whole_product(desc, inputs[0], result)) {
    items[0] = EXACTLY(1);
    for (uint32_t i = 0; i < count_of(inputs[0]); i++)
      items[0] = times(m, items[0], length_at(inputs[0], i));
    return give_lengths(m, items, result);
  }
  for (uint32_t i = 0; !desc && i < count_of(result); i++) {
    true_length of[3] = {0};
    for (uint32_t slot = 0; slot < input_count; slot++)
      of[slot] = length_at(inputs[slot], broadcast_source(inputs[slot], result->shape, i));
    if (!fold_length(m, type, of, &items[i])) return false;
    if (result->type == PML_INT32 && type != OP(IDENTITY)) items[i] = wrap_to_int32(m, items[i]);
  }
  return !desc && give_lengths(m, items, result);
}

bool fold_operator(mapper *m, pml_operator_type type, const void *desc, uint32_t input_count,
                   operand *const *inputs, operand *result) {
  uint32_t count = count_of(result);
  if (!count) return true;
  if (count > FOLD_LIMIT || !input_count) return false;
  bool has_lengths = false;
  for (uint32_t i = 0; i < input_count; i++) {
    if (!inputs[i] || !(inputs[i]->data || inputs[i]->lengths)) return false;
    if (is_packed(inputs[i]->type)) return false;
    has_lengths |= inputs[i]->lengths != NULL;
  }
  if (has_lengths) return fold_lengths(m, type, desc, input_count, inputs, result);
  char *elements = NEW(m, char, count *width_of(result));
  if (type == PML_OPERATOR_REDUCE && is_whole_product(desc, inputs[0], result))
    fold_product(inputs[0], elements);
  else if (!fold_movement(m, type, desc, input_count, inputs, false, elements) &&
           (desc || !fold_elements(type, input_count, inputs, result, elements)))
    return false;
  result->data = elements;
  return true;
}
