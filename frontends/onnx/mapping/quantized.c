#include "frontends/onnx/mapping/quantized.h"

#include <math.h>

#include "frontends/onnx/mapping/packed.h"

static operand *read_parameter(mapper *m, const char *noun, uint32_t slot, dims shape,
                               parameter_slots slots) {
  operand *given = optional_input(m, slot);
  if (!given) return NULL;
  require_exact(m, given->shape, ALL_AXES);
  if (count_of(given) == 1) return reshape(m, given, NO_DIMS);
  uint32_t axis = checked_axis(m, slots.axis, shape.rank), rank = given->shape.rank;
  bool fits = slots.block_size ? rank == shape.rank : rank <= shape.rank;
  operand *parameter =
      fits ? align_at(m, given, rank == 1 ? axis : shape.rank - rank, shape.rank) : NULL;
  for (uint32_t i = 0; fits && i < shape.rank; i++) {
    bool blocked = slots.block_size && i == axis;
    if (parameter->shape.sizes[i] == 1 && !blocked) continue;
    require_exact(m, shape, AXIS(i));
    fits = parameter->shape.sizes[i] == divide_up(shape.sizes[i], blocked ? slots.block_size : 1);
  }
  REQUIRE(m, fits || slots.block_size, "%s '%s' has shape %s, which does not fit axis %u of %s",
          noun, input_name(m, slot), dims_text(m, given->shape), axis, dims_text(m, shape));
  REQUIRE(m, fits, "%s '%s' has shape %s, which does not fit blocks of %u along axis %u of %s",
          noun, input_name(m, slot), dims_text(m, given->shape), slots.block_size, axis,
          dims_text(m, shape));
  return parameter;
}

/* Kernels do less for one zero point than for many, and less again for none. */
static operand *simplest_zero(mapper *m, operand *zero) {
  if (!zero || !zero->data || !count_of(zero)) return zero;
  int64_t first = integer_at(zero, 0);
  for (uint32_t i = 1; i < count_of(zero); i++)
    if (integer_at(zero, i) != first) return zero;
  if (!first) return NULL;
  return zero->shape.rank ? scalar_of(m, zero->type, (double)first) : zero;
}

/* The values of blocked parameters are too many to look at in each compilation. */
static quantization read_parameters(mapper *m, dims shape, parameter_slots slots,
                                    element_type type) {
  if (slots.scale != PML_NONE) input_at(m, slots.scale);
  quantization by = {type, read_parameter(m, "scale", slots.scale, shape, slots),
                     read_parameter(m, "zero point", slots.zero, shape, slots)};
  REQUIRE(m, !by.zero || by.zero->type == type, "zero point '%s' is %s, but its values are %s",
          input_name(m, slots.zero), element_type_name(by.zero->type), element_type_name(type));
  if (slots.block_size && !is_per_tensor(&by)) {
    by.block_size = slots.block_size;
    by.block_axis = checked_axis(m, slots.axis, shape.rank);
    return by;
  }
  for (uint32_t i = 0; by.scale && by.scale->data && i < count_of(by.scale); i++)
    REQUIRE(m, isfinite(real_at(by.scale, i)), "scale '%s' holds %g", input_name(m, slots.scale),
            real_at(by.scale, i));
  by.zero = simplest_zero(m, by.zero);
  return by;
}

quantized read_quantized(mapper *m, operand *values, parameter_slots slots) {
  quantization by = read_parameters(m, values->shape, slots, values->type);
  REQUIRE(m, !by.scale || is_float(by.scale), "scale '%s' is %s, which is no float",
          input_name(m, slots.scale), element_type_name(by.scale->type));
  return (quantized){values, by};
}

quantization read_quantization(mapper *m, dims shape, parameter_slots slots,
                               element_type fallback) {
  const operand *zero = optional_input(m, slots.zero);
  quantization by = read_parameters(m, shape, slots, zero ? zero->type : fallback);
  REQUIRE(m, by.scale->shape.rank || !by.scale->data || real_at(by.scale, 0) != 0,
          "scale '%s' is 0, and nothing can be divided by that", input_name(m, slots.scale));
  return by;
}

bool varies_only_along(const quantization *by, axis_set axes) {
  const operand *parameters[] = {by->scale, by->zero};
  for (size_t i = 0; i < COUNT_OF(parameters); i++)
    for (uint32_t axis = 0; parameters[i] && axis < parameters[i]->shape.rank; axis++)
      if (parameters[i]->shape.sizes[axis] != 1 && !(axes & AXIS(axis))) return false;
  return true;
}

const quantized *bytes_behind(const operand *x, axis_set axes) {
  const quantized *found = x ? x->quantized : NULL;
  return found && is_8_bit(storage_of(found->by.type)) && !found->by.block_size &&
                 x->type != PML_FLOAT64 && varies_only_along(&found->by, axes)
             ? found
             : NULL;
}

static bool same_number(const operand *a, const operand *b) {
  return a == b ||
         (a && b && a->type == b->type && a->data && b->data && real_at(a, 0) == real_at(b, 0));
}

bool same_quantization(const quantization *a, const quantization *b) {
  return a->type == b->type && is_per_tensor(a) && is_per_tensor(b) &&
         same_number(a->scale, b->scale) && same_number(a->zero, b->zero);
}

operand *zero_of(mapper *m, const quantization *by) {
  return by->zero ? by->zero : scalar_of(m, by->type, 0);
}

operand *spread_blocks(mapper *m, operand *parameter, const quantization *by, dims shape) {
  if (!parameter || !parameter->shape.rank || !by->block_size) return parameter;
  operand *places = positions(m, shape.sizes[by->block_axis]);
  return gather(m, parameter, by->block_axis, with_scalar(m, OP(DIVIDE), places, by->block_size));
}

operand *quantize(mapper *m, operand *x, const quantization *by) {
  operand *scale = by->scale ? spread_blocks(m, by->scale, by, x->shape) : scalar_of(m, x->type, 1);
  if (!is_float(x)) {
    scale = cast(m, scale, PML_FLOAT32);
  } else if (x->type != scale->type) {
    x = widen(m, x);
    scale = cast(m, scale, x->type);
  }
  operand *values = emit(m, OP(QUANTIZE_LINEAR), NULL, by->type, x->shape,
                         OPERANDS(x, scale, spread_blocks(m, by->zero, by, x->shape)));
  if (!is_packed(packed_type(by->type))) return values;
  int lowest = by->type == UNPACKED_INT4 ? -8 : 0;
  return with_scalar(m, OP(MIN), with_scalar(m, OP(MAX), values, lowest), lowest + 15);
}

/* Dequantize takes only blocks that are whole, and parameters of one shape. */
static bool has_whole_blocks(const quantized *x) {
  const quantization *by = &x->by;
  return by->block_size && x->values->shape.sizes[by->block_axis] % by->block_size == 0 &&
         by->scale->shape.rank && data_type_size(storage_of(by->type)) == 1 &&
         (!by->zero || !by->zero->shape.rank || dims_equal(by->zero->shape, by->scale->shape));
}

static operand *dequantize_blocks(mapper *m, quantized x) {
  operand *scale = x.by.scale, *zero = pack(m, x.by.zero);
  pml_quantize_desc desc = {.quantization_type =
                                zero ? PML_QUANTIZATION_SCALE_ZERO_POINT : PML_QUANTIZATION_SCALE,
                            .quantization_tensor_count = zero ? 2 : 1};
  operand *inputs[] = {pack(m, x.values), scale, zero ? broadcast(m, zero, scale->shape) : NULL};
  return emit(m, PML_OPERATOR_DEQUANTIZE, &desc, scale->type, x.values->shape,
              1 + desc.quantization_tensor_count, inputs);
}

operand *dequantize(mapper *m, quantized x) {
  dims shape = x.values->shape;
  operand *result = has_whole_blocks(&x)
                        ? dequantize_blocks(m, x)
                        : emit(m, OP(DEQUANTIZE_LINEAR), NULL, x.by.scale->type, shape,
                               OPERANDS(x.values, spread_blocks(m, x.by.scale, &x.by, shape),
                                        spread_blocks(m, x.by.zero, &x.by, shape)));
  if (count_of(result)) result->quantized = allocated(m, arena_copy(&m->pool, &x, 1, sizeof x));
  return result;
}

quantized transpose_quantized(mapper *m, quantized x, const uint32_t *permutation) {
  operand **parts[] = {&x.values, &x.by.scale, &x.by.zero};
  for (size_t i = 0; i < COUNT_OF(parts); i++)
    if (*parts[i]) *parts[i] = transpose(m, *parts[i], permutation);
  uint32_t axis = 0;
  while (x.by.block_size && permutation[axis] != x.by.block_axis) axis++;
  x.by.block_axis = axis;
  return x;
}

static operand *gather_parameter(mapper *m, operand *parameter, uint32_t axis, operand *indices) {
  if (!parameter || !parameter->shape.rank) return parameter;
  if (parameter->shape.sizes[axis] != 1) return gather_packed(m, parameter, axis, indices);
  dims ones = {0};
  while (ones.rank < indices->shape.rank) dims_append(m, &ones, 1);
  return reshape(m, parameter, gathered_shape(m, parameter->shape, axis, ones));
}

quantized gather_quantized(mapper *m, quantized x, uint32_t axis, operand *indices) {
  x.values = gather_packed(m, x.values, axis, indices);
  x.by.scale = gather_parameter(m, x.by.scale, axis, indices);
  x.by.zero = gather_parameter(m, x.by.zero, axis, indices);
  if (x.by.block_axis > axis) x.by.block_axis = x.by.block_axis + indices->shape.rank - 1;
  return x;
}
