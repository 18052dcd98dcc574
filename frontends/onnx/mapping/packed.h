/* Four-bit integers. Files, ports and a few operators hold them packed, two to a byte. Rules see
 * them unpacked, one to a byte, and so need know nothing of them. An unpacked operand remembers the
 * packed one, and the nodes that unpack it are dropped from the graph if only that one is read. */
#ifndef ONNX_MAPPING_PACKED_H
#define ONNX_MAPPING_PACKED_H

#include "frontends/onnx/mapping/operand.h"

/* Both pass on null, and an operand of any other type. */
operand *unpack(mapper *m, operand *x);
operand *pack(mapper *m, operand *x);

/* A cast to an unpacked type. An integer keeps its low bits, and a float out of range gives 0. */
operand *cast_to_4_bits(mapper *m, operand *x, element_type type);

/* The first `count` values in each row of bytes, which are `bits` wide, as unsigned integers. */
operand *bit_fields(mapper *m, operand *rows, uint32_t bits, uint32_t count);

/* As gather, but rows that fill whole bytes are picked before they are unpacked. */
operand *gather_packed(mapper *m, operand *x, uint32_t axis, operand *indices);

#endif
