#include "frontends/onnx/mapping/packed.h"

#include "frontends/onnx/mapping/compose.h"
#include "frontends/onnx/mapping/fold.h"

static operand *with_unit_scale(mapper *m, pml_operator_type type, operand *x,
                                element_type result_type) {
  pml_quantize_desc desc = {.quantization_type = PML_QUANTIZATION_SCALE,
                            .quantization_tensor_count = 1};
  operand *one = to_rank(m, scalar_of(m, PML_FLOAT32, 1), x->shape.rank);
  return emit(m, type, &desc, result_type, x->shape, OPERANDS(x, one));
}

operand *unpack(mapper *m, operand *x) {
  if (!x || !is_packed(x->type)) return x;
  element_type type = unpacked_type(x->type);
  operand *result;
  if (x->data && count_of(x) <= FOLD_LIMIT) {
    int8_t *elements = NEW(m, int8_t, count_of(x));
    int sign = x->type == PML_INT4 ? 8 : 0;
    for (uint32_t i = 0; i < count_of(x); i++)
      elements[i] = (int8_t)(((((const uint8_t *)x->data)[i / 2] >> i % 2 * 4 & 15) ^ sign) - sign);
    result = constant(m, type, x->shape, elements);
  } else {
    operand *reals = with_unit_scale(m, PML_OPERATOR_DEQUANTIZE, x, PML_FLOAT32);
    result = emit(m, PML_OPERATOR_CAST, NULL, type, x->shape, OPERANDS(reals));
  }
  result->packed = x;
  return result;
}

operand *pack(mapper *m, operand *x) {
  if (!x || packed_type(x->type) == x->type) return x;
  if (x->packed) return x->packed;
  element_type type = packed_type(x->type);
  if (!x->data) return with_unit_scale(m, PML_OPERATOR_QUANTIZE, cast(m, x, PML_FLOAT32), type);
  uint8_t *bytes = NEW(m, uint8_t, divide_up(count_of(x), 2));
  for (uint32_t i = 0; i < count_of(x); i++)
    bytes[i / 2] |= (uint8_t)((((const uint8_t *)x->data)[i] & 15) << i % 2 * 4);
  return constant(m, type, x->shape, bytes);
}

operand *cast_to_4_bits(mapper *m, operand *x, element_type type) {
  if (is_float(x)) {
    operand *whole = cast(m, x, PML_INT32), *wrapped = cast(m, cast(m, whole, type), PML_INT32);
    x = where(m, binary(m, OP(LOGICAL_EQUALS), whole, wrapped), whole, scalar_of(m, PML_INT32, 0));
  }
  x = with_scalar(m, OP(BIT_AND), cast(m, x, PML_UINT8), 15);
  if (type == UNPACKED_INT4)
    x = with_scalar(m, OP(SUBTRACT), cast(m, with_scalar(m, OP(BIT_XOR), x, 8), PML_INT8), 8);
  return bit_cast(m, x, type);
}

operand *bit_fields(mapper *m, operand *rows, uint32_t bits, uint32_t count) {
  uint32_t last = rows->shape.rank - 1, strides[PML_MAX_RANK];
  for (uint32_t axis = 0; axis < last; axis++)
    strides[axis] =
        checked_size(m, (int64_t)dims_product(rows->shape, axis + 1, last + 1) * (8 / bits));
  strides[last] = 1;
  return unpack(m, reinterpret(m, rows, bits == 4 ? PML_UINT4 : PML_UINT8,
                               dims_with(rows->shape, last, count), strides));
}

operand *gather_packed(mapper *m, operand *x, uint32_t axis, operand *indices) {
  uint32_t rank = x->shape.rank, row_length = dims_product(x->shape, axis + 1, rank);
  if (!x->packed || row_length % 2 || !count_of(indices) || !is_dense(m, x->packed))
    return gather(m, x, axis, indices);
  dims table = DIMS(dims_product(x->shape, 0, axis), x->shape.sizes[axis], row_length / 2);
  operand *rows = gather(m, reinterpret(m, x->packed, PML_UINT8, table, NULL), 1,
                         reshape(m, untagged(m, indices), DIMS(count_of(indices))));
  dims shape = gathered_shape(m, x->shape, axis, indices->shape);
  return unpack(m, reinterpret(m, rows, x->packed->type, shape, NULL));
}
