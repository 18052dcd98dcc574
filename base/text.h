/* A growing string. Initialize as {.allocator = ...}, append freely, then check `failed` once. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdarg.h>
#include <stdbool.h>

#include "base/memory.h"

typedef struct text {
  const pml_allocator *allocator;
  char *bytes;
  size_t size, capacity;
  bool failed; /* ran out of memory */
} text;

void text_append(text *out, const char *string);
void text_append_bytes(text *out, const void *bytes, size_t size);
void text_format(text *out, const char *format, ...) PML_PRINTF(2, 3);
void text_format_list(text *out, const char *format, va_list arguments) PML_PRINTF(2, 0);

/* Zero-terminated and never null. Valid until the next change. */
const char *text_string(const text *source);

/* Frees the bytes; the text can be used again. */
void text_release(text *source);

#endif
