/* Facts about data types, and single values of them. */
#ifndef BASE_DATA_TYPE_H
#define BASE_DATA_TYPE_H

#include <stdbool.h>

#include <portml/tensor.h>

/* The public sets never grow. These do. */
#define FLOAT_TYPES (PML_FLOAT_TYPES | PML_TYPE_BIT(PML_BFLOAT16))
#define WHOLE_BYTE_TYPES (FLOAT_TYPES | PML_INTEGER_TYPES)
#define KNOWN_TYPES (WHOLE_BYTE_TYPES | PML_4_BIT_TYPES)

/* 0 and null for an unknown type. The size is in bytes, and 0 for the 4-bit types too. */
uint32_t data_type_size(pml_data_type type);
uint32_t data_type_bits(pml_data_type type);
const char *data_type_name(pml_data_type type);

/* The whole bytes that hold `count` elements. It saturates at UINT64_MAX. */
uint64_t data_type_bytes(pml_data_type type, uint64_t count);

/* The first known type after `type`, or PML_DATA_TYPE_UNKNOWN. */
pml_data_type data_type_after(pml_data_type type);

#define FOR_EACH_DATA_TYPE(type)                                                                   \
  for (pml_data_type type = PML_FLOAT32; type; (type) = data_type_after(type))

static inline bool data_type_in(pml_data_type type, pml_data_types set) {
  return type < 64 && (set & PML_TYPE_BIT(type));
}

static inline bool data_type_is_float(pml_data_type type) {
  return data_type_in(type, FLOAT_TYPES);
}

static inline bool data_type_is_16_bit_float(pml_data_type type) {
  return type == PML_FLOAT16 || type == PML_BFLOAT16;
}

/* The greatest finite value of a float type, and the step from 1 to the next. */
double data_type_largest_float(pml_data_type type);
double data_type_epsilon(pml_data_type type);

static inline bool data_type_is_signed(pml_data_type type) {
  return data_type_in(type, PML_SIGNED_TYPES | PML_TYPE_BIT(PML_INT4));
}

/* One element at any alignment. Bits past the type's own are zero in every result below. */
pml_scalar scalar_load(pml_data_type type, const void *element);

/* Converts as the Cast operator does. */
pml_scalar scalar_cast(pml_scalar value, pml_data_type from, pml_data_type to);

pml_scalar scalar_from_double(pml_data_type type, double value);
pml_scalar scalar_from_int64(pml_data_type type, int64_t value);
double scalar_to_double(pml_data_type type, pml_scalar value);
int64_t scalar_to_int64(pml_data_type type, pml_scalar value);

#endif
