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

/* Of the items in all the lists of strings and messages of one file. */
enum { WIRE_PART_LIMIT = 1 << 21 };

/* nanopb gives a field's callback nothing but the message, so its context lies just before it. */
typedef struct wire_frame {
  arena *scratch; /* for lists */
  uint64_t *part_count;
  wire_field source;
} wire_frame;

/* Fills the message that follows the frame. */
pml_status wire_decode(wire_frame *frame, const pb_msgdesc_t *fields);

pml_status wire_invalid(const char *reason);

/* Of a repeated bytes field. */
static inline uint32_t wire_count(wire_field list) {
  return (uint32_t)(list.size / sizeof(wire_field));
}

static inline wire_field wire_item(wire_field list, uint32_t index) {
  return ((const wire_field *)list.bytes)[index];
}

#endif
