/* Decodes one protobuf message with nanopb, leaving its bytes where they are. */
#ifndef ONNX_FILE_WIRE_H
#define ONNX_FILE_WIRE_H

#include <pb_decode.h>

#include "base/arena.h"

/* The value of a bytes or repeated field, at any alignment. Repeated integers are an array of
 * int64_t, and repeated bytes an array of wire_field. `bytes` is null if the field is absent. */
typedef struct wire_field {
  const uint8_t *bytes;
  size_t size;
  size_t capacity; /* 0 where the bytes are the source's own */
} wire_field;

/* Returns a message of `message_size` bytes in `scratch`, or null and a reason. */
const void *wire_decode(arena *scratch, wire_field source, const pb_msgdesc_t *fields,
                        size_t message_size, const char **out_reason);

/* Of a repeated bytes field. */
static inline uint32_t wire_count(wire_field list) {
  return (uint32_t)(list.size / sizeof(wire_field));
}

static inline wire_field wire_item(wire_field list, uint32_t index) {
  return ((const wire_field *)list.bytes)[index];
}

#endif
