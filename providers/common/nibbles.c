#include "providers/common/nibbles.h"

#include "base/data_type.h"
#include "providers/common/edit.h"

pml_data_type ir_byte_type(pml_data_type type) {
  return type == PML_INT4 ? PML_INT8 : type == PML_UINT4 ? PML_UINT8 : type;
}

/* As a literal, so that its value stays known. */
static ir_view unpack_known(ir_program *program, const ir_view *view, uint8_t byte) {
  static const int8_t values[2][16] = {{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
                                       {0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1}};
  const int8_t *value = &values[view->type == PML_INT4][byte >> view->offset % 2 * 4 & 15];
  ir_view literal = ir_new_literal(program, ir_byte_type(view->type), 1, value);
  return ir_view_broadcast(&literal, view->rank, view->sizes);
}

/* Every byte that the view spans is unpacked, so that its strides still hold. */
ir_view ir_emit_unpacked(ir_program *program, const ir_view *view) {
  if (!data_type_in(view->type, PML_4_BIT_TYPES)) return *view;
  int64_t first, last;
  ir_view_bounds(view, &first, &last);
  const uint32_t sizes[] = {(uint32_t)(last / 2 - first / 2 + 1), 2};
  ir_view bytes = {view->buffer, PML_UINT8, 2, {sizes[0], 2}, first / 2, {1, 0}};
  ir_view shifts = {IR_COUNTER, PML_UINT32, 2, {sizes[0], 2}, 0, {0, 4}};
  pml_scalar known;
  if (first == last && ir_known_value(program, &bytes, &known))
    return unpack_known(program, view, known.uint8);
  ir_view pairs = ir_new_tensor(program, ir_byte_type(view->type), 2, sizes);

  ir_formula f;
  formula_start(&f, program);
  ir_term byte = formula_load(&f, &bytes);
  ir_term value = formula_binary(&f, IR_SHIFT_RIGHT, byte, formula_load(&f, &shifts));
  value = formula_with_number(&f, IR_AND, value, 15);
  if (view->type == PML_INT4) {
    value = formula_with_number(&f, IR_XOR, formula_convert(&f, value, PML_INT32), 8);
    value = formula_with_number(&f, IR_SUBTRACT, value, 8);
  }
  formula_emit_map(program, &f, value, &pairs);

  ir_view values = *view;
  values.buffer = pairs.buffer;
  values.type = pairs.type;
  values.offset -= first / 2 * 2;
  return values;
}

/* Bytes [start, start + count) of each row. */
static void emit_bytes(ir_program *program, const ir_view *bytes, const ir_view *values,
                       uint32_t start, uint32_t count, bool has_high_half) {
  if (!count) return;
  ir_view output = ir_view_slice(bytes, 1, start, count);
  ir_view low = ir_view_slice(values, 1, 2 * start, count);
  low.type = output.type = PML_UINT8;
  low.strides[1] = 2 * values->strides[1];
  ir_view high = low;
  high.offset += values->strides[1];

  ir_formula f;
  formula_start(&f, program);
  ir_term byte = formula_with_number(&f, IR_AND, formula_load(&f, &low), 15);
  if (has_high_half)
    byte = formula_binary(&f, IR_OR, byte,
                          formula_with_number(&f, IR_SHIFT_LEFT, formula_load(&f, &high), 4));
  formula_emit_map(program, &f, byte, &output);
}

void ir_emit_packed(ir_program *program, const ir_view *bytes, const ir_view *values) {
  uint32_t count = values->sizes[1];
  emit_bytes(program, bytes, values, 0, count / 2, true);
  emit_bytes(program, bytes, values, count / 2, count % 2, false);
}
