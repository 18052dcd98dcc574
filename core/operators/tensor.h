/* The rules of a single tensor desc, and sizes as text. */
#ifndef CORE_OPERATORS_TENSOR_H
#define CORE_OPERATORS_TENSOR_H

#include <stdbool.h>

#include <portml/tensor.h>

/* Messages start with the tensor's own field, so that callers can put a path in front. */
pml_status tensor_check(const pml_tensor_desc *tensor);

/* The further rules of a valid tensor that an operator writes. */
pml_status tensor_check_writable(const pml_buffer_tensor_desc *tensor);

/* Whether elements of the same index lie in the same bytes. */
bool tensor_same_layout(const pml_buffer_tensor_desc *a, const pml_buffer_tensor_desc *b);

/* Last axis fastest, with no gaps. */
bool tensor_is_dense(const pml_buffer_tensor_desc *tensor);

/* Channels per block, or 0 for a plain format. */
uint32_t format_block_size(pml_format format);

/* Text for a message, returned by value so that it can be made within the argument list. */
typedef struct phrase {
  char string[192];
} phrase;

void phrase_append(phrase *out, const char *format, ...) PML_PRINTF(2, 3);

/* Such as "[2,3]". */
phrase sizes_text(uint32_t count, const uint32_t *sizes);
#define TENSOR_SIZES_TEXT(tensor) sizes_text((tensor)->dimension_count, (tensor)->sizes).string

#endif
