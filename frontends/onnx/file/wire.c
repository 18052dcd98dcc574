#include "frontends/onnx/file/wire.h"

#include <stdalign.h>
#include <string.h>

#include "messages.pb.h"

/* nanopb gives a field's callback nothing but the message, so its context lies just before it. */
typedef struct message_frame {
  arena *scratch;
  wire_field source;
  alignas(max_align_t) unsigned char message[];
} message_frame;

static bool append(arena *scratch, wire_field *field, const void *bytes, size_t size) {
  if (!field->capacity || field->size + size > field->capacity) {
    size_t capacity = 2 * field->size + size;
    uint8_t *grown = ARENA_NEW(scratch, uint8_t, capacity);
    if (!grown) return false;
    if (field->size) memcpy(grown, field->bytes, field->size);
    *field = (wire_field){grown, field->size, capacity};
  }
  memcpy((uint8_t *)field->bytes + field->size, bytes, size);
  field->size += size;
  return true;
}

bool wire_read_field(pb_istream_t *in, pb_ostream_t *out, const pb_field_t *field) {
  (void)out;
  const message_frame *frame =
      (const message_frame *)((char *)field->message - offsetof(message_frame, message));
  wire_field *value = field->pData, chunk = {in->state, in->bytes_left};
  /* A value that came without a length lies in nanopb's own buffer. */
  bool in_source = (uintptr_t)chunk.bytes - (uintptr_t)frame->source.bytes <= frame->source.size;
  switch (PB_LTYPE(field->type)) {
    case PB_LTYPE_VARINT:
    case PB_LTYPE_UVARINT: {
      uint64_t integer;
      if (!chunk.size) return true;
      return pb_decode_varint(in, &integer) &&
             append(frame->scratch, value, &integer, sizeof integer);
    }
    case PB_LTYPE_FIXED32:
    case PB_LTYPE_FIXED64:
      if (in_source && !value->size)
        *value = chunk;
      else if (!append(frame->scratch, value, chunk.bytes, chunk.size))
        return false;
      break;
    default:
      if (!in_source) PB_RETURN_ERROR(in, "wrong wire type");
      if (PB_HTYPE(field->type) != PB_HTYPE_REPEATED)
        *value = chunk;
      else if (!append(frame->scratch, value, &chunk, sizeof chunk))
        return false;
  }
  return pb_read(in, NULL, chunk.size);
}

const void *wire_decode(arena *scratch, wire_field source, const pb_msgdesc_t *fields,
                        size_t message_size, const char **out_reason) {
  *out_reason = "out of memory";
  message_frame *frame = arena_allocate(scratch, 1, sizeof *frame + message_size);
  if (!frame) return NULL;
  frame->scratch = scratch;
  frame->source = source;
  pb_istream_t stream = pb_istream_from_buffer(source.bytes, source.size);
  if (pb_decode(&stream, fields, frame->message)) return frame->message;
  *out_reason = PB_GET_ERROR(&stream);
  return NULL;
}
