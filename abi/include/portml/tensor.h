/* Data types, tensor descs and format tags. */
#ifndef PORTML_TENSOR_H
#define PORTML_TENSOR_H

#include <portml/status.h>

#define PML_MAX_RANK 8
#define PML_MAX_ELEMENT_COUNT UINT32_MAX
#define PML_MINIMUM_BUFFER_TENSOR_ALIGNMENT 16
#define PML_TEMPORARY_BUFFER_ALIGNMENT 256
#define PML_PERSISTENT_BUFFER_ALIGNMENT 256

typedef uint32_t pml_data_type;
enum PML_32_BITS {
  PML_DATA_TYPE_UNKNOWN = 0,
  PML_FLOAT32 = 1,
  PML_FLOAT16 = 2,
  PML_UINT32 = 3,
  PML_UINT16 = 4,
  PML_UINT8 = 5,
  PML_INT32 = 6,
  PML_INT16 = 7,
  PML_INT8 = 8,
  PML_FLOAT64 = 9,
  PML_UINT64 = 10,
  PML_INT64 = 11,
  /* Two to a byte, the first in the low half. Only Quantize, Dequantize and BlockwiseGemm take
   * them. */
  PML_UINT4 = 12,
  PML_INT4 = 13,
  /* DirectML lacks it, so its value stands clear of theirs. */
  PML_BFLOAT16 = 31
};

/* A set of data types, one bit each. */
typedef uint64_t pml_data_types;
#define PML_TYPE_BIT(type) ((pml_data_types)1 << (type))
#define PML_FLOAT_TYPES 0x206ull    /* of 16, 32 and 64 bits, but not bfloat16 */
#define PML_SIGNED_TYPES 0x9c0ull   /* of 8 to 64 bits */
#define PML_UNSIGNED_TYPES 0x438ull /* the same */
#define PML_INTEGER_TYPES (PML_SIGNED_TYPES | PML_UNSIGNED_TYPES)
#define PML_ALL_TYPES (PML_FLOAT_TYPES | PML_INTEGER_TYPES)
/* The sets above never grow, so that rebuilding a plugin never adds to its claims. */
#define PML_4_BIT_TYPES 0x3000ull

/* One value of a data type that is named beside it. */
typedef union pml_scalar {
  uint8_t bytes[8];
  int8_t int8;
  uint8_t uint8;
  int16_t int16;
  uint16_t uint16;
  uint16_t float16_bits;
  int32_t int32;
  uint32_t uint32;
  int64_t int64;
  uint64_t uint64;
  float float32;
  double float64;
  uint16_t bfloat16_bits;
} pml_scalar;

typedef uint32_t pml_tensor_type;
enum PML_32_BITS { PML_TENSOR_TYPE_INVALID = 0, PML_TENSOR_TYPE_BUFFER = 1 };

typedef uint32_t pml_tensor_flags;
enum {
  /* An input that is bound for the initializer and left empty at execution: a weight. */
  PML_TENSOR_OWNED = 0x1
};

typedef struct pml_buffer_tensor_desc {
  pml_data_type data_type;
  pml_tensor_flags flags;
  uint32_t dimension_count; /* 1 to PML_MAX_RANK */
  const uint32_t *sizes;    /* logical order, none of them 0 */
  const uint32_t *strides;  /* in elements; null means dense, last axis fastest */
  uint64_t total_size_in_bytes;
  uint32_t guaranteed_base_offset_alignment; /* 0, or a power of two */
} pml_buffer_tensor_desc;

typedef struct pml_tensor_desc {
  pml_tensor_type type;
  const pml_buffer_tensor_desc *desc;
} pml_tensor_desc;

/* Memory orders. Sizes stay in logical order (n, c, d, h, w; g, o, i, h, w; t, n, c) whatever the
 * tag, and the tag's letters run from the slowest axis to the fastest. */
typedef uint32_t pml_format;
enum PML_32_BITS {
  PML_FORMAT_DENSE = 0, /* any rank, last axis fastest */
  PML_FORMAT_ANY = 1,   /* an owned tensor, given dense, that the provider lays out as it likes */
  PML_FORMAT_X = 2,
  PML_FORMAT_NC = 3,
  PML_FORMAT_NCHW = 4,
  PML_FORMAT_NHWC = 5,
  PML_FORMAT_CHWN = 6,
  PML_FORMAT_NCDHW = 7,
  PML_FORMAT_NDHWC = 8,
  PML_FORMAT_OIHW = 9,
  PML_FORMAT_OHWI = 10,
  PML_FORMAT_HWIO = 11,
  PML_FORMAT_GOIHW = 12,
  PML_FORMAT_TNC = 13,
  PML_FORMAT_NTC = 14,
  /* Channel-blocked: {N,C,H,W} becomes the dense tensor {N,ceil(C/block),H,W,block}. */
  PML_FORMAT_NCHW8C = 15,
  PML_FORMAT_NCHW16C = 16
};

/* A tensor desc together with its arrays. It points into itself, so do not copy or move it. */
typedef struct pml_tensor {
  pml_tensor_desc desc; /* pass &tensor.desc to operator descs */
  pml_buffer_tensor_desc buffer;
  uint32_t sizes[PML_MAX_RANK];
  uint32_t strides[PML_MAX_RANK];
} pml_tensor;

/* Bytes per element; 0 for an unknown type, and for one that takes less than a byte. */
PML_API uint32_t pml_data_type_size(pml_data_type type);

/* Bits per element; 0 for an unknown type. */
PML_API uint32_t pml_data_type_bits(pml_data_type type);

/* "float32", "uint8" and so on; null for an unknown type. */
PML_API const char *pml_data_type_name(pml_data_type type);

/* The inverse of pml_data_type_name; PML_DATA_TYPE_UNKNOWN for any other text. */
PML_API pml_data_type pml_data_type_from_name(const char *name);

/* The least total_size_in_bytes: the span of the elements, rounded up to 4 bytes. It is 0 for an
 * unknown type, a size of 0, or a span that does not fit 64 bits. `strides` may be null. */
PML_API uint64_t pml_buffer_tensor_size(pml_data_type type, uint32_t dimension_count,
                                        const uint32_t *sizes, const uint32_t *strides);

/* Both fill a tensor with the least total size. */
PML_API pml_status pml_tensor_init(pml_data_type type, uint32_t dimension_count,
                                   const uint32_t *sizes, pml_format format,
                                   pml_tensor *out_tensor);
PML_API pml_status pml_tensor_init_strided(pml_data_type type, uint32_t dimension_count,
                                           const uint32_t *sizes, const uint32_t *strides,
                                           pml_tensor *out_tensor);

#endif
