/* Operators that a vendor defines. They run only on the providers that claim them by name. */
#ifndef PORTML_CUSTOM_H
#define PORTML_CUSTOM_H

#include <portml/operators.h>

typedef uint32_t pml_attribute_kind;
enum PML_32_BITS {
  PML_ATTRIBUTE_INTEGERS = 1, /* int64_t */
  PML_ATTRIBUTE_REALS = 2,    /* float */
  PML_ATTRIBUTE_STRINGS = 3   /* const char * */
};

/* A single value is a list of one. */
typedef struct pml_custom_attribute {
  const char *name;
  pml_attribute_kind kind;
  uint32_t count;
  const void *values; /* may be null if there are none */
} pml_custom_attribute;

/* Tensors may have any types and ranks, but no strides, and the first input's type counts as the
 * operator's. The results must follow from the inputs alone.
 *
 * A builder copies an input that has strides. It has a provider infer `outputs` if that is null,
 * and as many as the call asks for if output_count is 0 too. */
typedef struct pml_custom_desc {
  uint32_t input_count;
  const pml_tensor_desc *inputs;
  uint32_t output_count;
  const pml_tensor_desc *outputs;
  const char *domain; /* such as "com.example" */
  const char *name;   /* with no dot */
  uint32_t version;   /* of the domain */
  uint32_t attribute_count;
  const pml_custom_attribute *attributes; /* at most 256, with distinct names */
} pml_custom_desc;

/* An operator, and the types that its first input may have. */
typedef struct pml_custom_claim {
  const char *domain;
  const char *name;
  pml_data_types data_types;
} pml_custom_claim;

#endif
