#include "providers/common/expression.h"

#include "base/data_type.h"

uint32_t ir_opcode_argument_count(ir_opcode opcode) {
#define X(name, argument_count) argument_count,
  static const uint8_t counts[] = {IR_OPCODES(X)};
#undef X
  return counts[opcode];
}

const char *ir_opcode_name(ir_opcode opcode) {
#define X(name, argument_count) #name,
  static const char *const names[] = {IR_OPCODES(X)};
#undef X
  return names[opcode];
}

pml_data_type ir_register_type(pml_data_type type) {
  if (data_type_size(type) >= 4) return type;
  return data_type_is_float(type)    ? PML_FLOAT32
         : data_type_is_signed(type) ? PML_INT32
                                     : PML_UINT32;
}
