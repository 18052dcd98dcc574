#include "base/text.h"

#include <stdio.h>
#include <string.h>

#include "base/numeric.h"

/* Makes room for `extra` bytes and a terminating zero. */
static bool reserve(text *out, size_t extra) {
  if (out->failed) return false;
  if (extra < out->capacity - out->size) return true;
  uint64_t capacity = saturating_multiply(saturating_add(out->size + 32, extra), 2);
  char *bytes = memory_allocate(out->allocator, capacity, 1);
  out->failed = !bytes;
  if (!bytes) return false;
  memcpy(bytes, text_string(out), out->size + 1);
  memory_free(out->allocator, out->bytes);
  out->bytes = bytes;
  out->capacity = (size_t)capacity;
  return true;
}

void text_append(text *out, const char *string) {
  text_append_bytes(out, string, strlen(string));
}

void text_append_bytes(text *out, const void *bytes, size_t size) {
  if (!size || !reserve(out, size)) return;
  memcpy(out->bytes + out->size, bytes, size);
  out->size += size;
  out->bytes[out->size] = '\0';
}

void text_format(text *out, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  text_format_list(out, format, arguments);
  va_end(arguments);
}

void text_format_list(text *out, const char *format, va_list arguments) {
  va_list measured;
  va_copy(measured, arguments);
  size_t size = (size_t)vsnprintf(NULL, 0, format, measured);
  va_end(measured);
  if (!reserve(out, size)) return;
  vsnprintf(out->bytes + out->size, size + 1, format, arguments);
  out->size += size;
}

const char *text_string(const text *source) {
  return source->bytes ? source->bytes : "";
}

void text_release(text *source) {
  memory_free(source->allocator, source->bytes);
  *source = (text){.allocator = source->allocator};
}
