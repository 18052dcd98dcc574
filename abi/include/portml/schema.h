/* The operator table: enough about every desc to copy, print, serialize or generate it. */
#ifndef PORTML_SCHEMA_H
#define PORTML_SCHEMA_H

#include <portml/custom.h>
#include <portml/later_operators.h>
#include <portml/operators.h>
#include <portml/quantized.h>

typedef uint32_t pml_field_kind;
enum PML_32_BITS {
  PML_FIELD_INPUT = 1,        /* const pml_tensor_desc * */
  PML_FIELD_OUTPUT = 2,       /* const pml_tensor_desc * */
  PML_FIELD_INPUT_ARRAY = 3,  /* const pml_tensor_desc[count], one slot each */
  PML_FIELD_OUTPUT_ARRAY = 4, /* const pml_tensor_desc[count], one slot each */
  PML_FIELD_ACTIVATION = 5,   /* const pml_operator_desc * */
  PML_FIELD_ACTIVATION_ARRAY = 6,
  PML_FIELD_UINT = 7,
  PML_FIELD_INT = 8,
  PML_FIELD_FLOAT = 9,
  PML_FIELD_BOOL = 10,
  PML_FIELD_ENUM = 11,
  PML_FIELD_DATA_TYPE = 12,
  PML_FIELD_SCALAR = 13, /* pml_scalar, typed by a PML_FIELD_DATA_TYPE */
  PML_FIELD_COUNT = 14,  /* uint32_t, the length of one or more arrays */
  PML_FIELD_UINT_ARRAY = 15,
  PML_FIELD_INT_ARRAY = 16,
  PML_FIELD_FLOAT_ARRAY = 17,
  PML_FIELD_SCALE_BIAS = 18, /* const pml_scale_bias * */
  PML_FIELD_SIZE_2D = 19,
  PML_FIELD_STRING = 20,         /* const char *; only Custom has these last two */
  PML_FIELD_ATTRIBUTE_ARRAY = 21 /* const pml_custom_attribute[count] */
};

typedef uint32_t pml_field_flags;
enum {
  PML_FIELD_OPTIONAL = 0x1,
  /* The tensor whose data type counts as the operator's, in manifests and support queries. */
  PML_FIELD_PRINCIPAL = 0x2,
  /* A tensor that may leave out leading axes of size 1, where others have the principal's rank. */
  PML_FIELD_SHORT_RANK = 0x4,
  PML_FIELD_OWN_RANK = 0x8 /* a tensor whose rank is not tied to the principal's at all */
};

typedef struct pml_field_schema {
  const char *name; /* as in the struct */
  pml_field_kind kind;
  pml_field_flags flags;
  uint32_t offset;
  uint32_t related_offset;        /* of an array's count, or of a scalar's data type */
  const char *const *enumerators; /* PML_FIELD_ENUM: names by value, ending in null */
} pml_field_schema;

typedef uint32_t pml_operator_family;
enum PML_32_BITS {
  PML_FAMILY_ELEMENT_WISE = 1,
  PML_FAMILY_ACTIVATION = 2,
  PML_FAMILY_CONVOLUTION = 3,
  PML_FAMILY_GEMM = 4,
  PML_FAMILY_REDUCTION = 5,
  PML_FAMILY_POOLING = 6,
  PML_FAMILY_DATA_MOVEMENT = 7,
  PML_FAMILY_INDEXING = 8,
  PML_FAMILY_RESAMPLING = 9,
  PML_FAMILY_FILL = 10,
  PML_FAMILY_NORMALIZATION = 11,
  PML_FAMILY_RECURRENT = 12,
  PML_FAMILY_ATTENTION = 13,
  PML_FAMILY_QUANTIZATION = 14,
  PML_FAMILY_CUSTOM = 15
};

typedef uint32_t pml_operator_traits;
enum {
  PML_OPERATOR_IN_PLACE = 0x1, /* the output may be bound to the same range as an input */
  PML_OPERATOR_FUSABLE = 0x2   /* may be a fused activation or a recurrent gate */
};

/* Owned by the library, which may append fields. Valid while the library is loaded. */
typedef struct pml_operator_schema {
  uint32_t struct_size;
  pml_operator_type type;
  const char *name;    /* "Add", "Convolution", "ActivationTanh": unique, used in files */
  const char *summary; /* one line that defines the result */
  pml_operator_family family;
  pml_operator_traits traits;
  pml_data_types data_types;     /* those that the principal tensor may have */
  uint32_t provider_abi_version; /* the first that has this operator */
  uint32_t desc_size;
  size_t field_count;
  const pml_field_schema *fields;
} pml_operator_schema;

/* Each returns null where there is no such operator. Indices run from 0 in order of type value,
 * over the operators that PortML defines. So Custom is found only by its type or its name. */
PML_API const pml_operator_schema *pml_operator_schema_at(uint32_t index);
PML_API const pml_operator_schema *pml_operator_schema_of(pml_operator_type type);
PML_API const pml_operator_schema *pml_operator_schema_named(const char *name);

/* Checks every rule of a desc, as pml_device_create_operator does. */
PML_API pml_status pml_operator_desc_validate(const pml_operator_desc *desc);

/* Binding slots of a valid desc. An absent optional tensor has a slot, and is returned as null. */
PML_API uint32_t pml_operator_desc_input_count(const pml_operator_desc *desc);
PML_API uint32_t pml_operator_desc_output_count(const pml_operator_desc *desc);
PML_API const pml_tensor_desc *pml_operator_desc_input(const pml_operator_desc *desc,
                                                       uint32_t slot);
PML_API const pml_tensor_desc *pml_operator_desc_output(const pml_operator_desc *desc,
                                                        uint32_t slot);

/* The data type of a valid desc's principal tensor. */
PML_API pml_data_type pml_operator_desc_data_type(const pml_operator_desc *desc);

#endif
