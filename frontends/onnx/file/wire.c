#include "frontends/onnx/file/wire.h"

#include <string.h>

#include "messages.pb.h"

static bool reserve(arena *scratch, wire_field *field, size_t size) {
  if (field->capacity && field->size + size <= field->capacity) return true;
  size_t capacity = 2 * field->size + size;
  uint8_t *grown = ARENA_NEW(scratch, uint8_t, capacity);
  if (!grown) return false;
  if (field->size) memcpy(grown, field->bytes, field->size);
  *field = (wire_field){grown, field->size, capacity};
  return true;
}

static bool append(arena *scratch, wire_field *field, const void *bytes, size_t size) {
  if (!reserve(scratch, field, size)) return false;
  memcpy((uint8_t *)field->bytes + field->size, bytes, size);
  field->size += size;
  return true;
}

static bool read_integers(pb_istream_t *in, arena *scratch, wire_field *field) {
  size_t count = 0;
  for (size_t i = 0; i < in->bytes_left; i++) count += ((const uint8_t *)in->state)[i] < 0x80;
  if (!reserve(scratch, field, count * sizeof(uint64_t))) return false;
  for (uint64_t integer; in->bytes_left;)
    if (!pb_decode_varint(in, &integer) || !append(scratch, field, &integer, sizeof integer))
      return false;
  return true;
}

bool wire_read_field(pb_istream_t *istream, pb_ostream_t *ostream, const pb_field_t *field) {
  (void)ostream;
  const wire_frame *frame = (const wire_frame *)field->message - 1;
  wire_field *value = field->pData, chunk = {istream->state, istream->bytes_left};
  /* A value that came without a length lies in nanopb's own buffer. */
  bool in_source = (uintptr_t)chunk.bytes - (uintptr_t)frame->source.bytes <= frame->source.size;
  switch (PB_LTYPE(field->type)) {
    case PB_LTYPE_VARINT:
    case PB_LTYPE_UVARINT: return read_integers(istream, frame->scratch, value);
    case PB_LTYPE_FIXED32:
    case PB_LTYPE_FIXED64:
      if (in_source && !value->size)
        *value = chunk;
      else if (!append(frame->scratch, value, chunk.bytes, chunk.size))
        return false;
      break;
    default:
      if (!in_source) PB_RETURN_ERROR(istream, "wrong wire type");
      if (PB_HTYPE(field->type) != PB_HTYPE_REPEATED)
        *value = chunk;
      else if (++*frame->part_count > WIRE_PART_LIMIT ||
               !append(frame->scratch, value, &chunk, sizeof chunk))
        return false;
  }
  return pb_read(istream, NULL, chunk.size);
}

pml_status wire_decode(wire_frame *frame, const pb_msgdesc_t *fields) {
  pb_istream_t stream = pb_istream_from_buffer(frame->source.bytes, frame->source.size);
  if (pb_decode(&stream, fields, frame + 1)) return PML_OK;
  if (frame->scratch->failed) return pml_fail(PML_ERROR_OUT_OF_MEMORY, "out of memory");
  if (*frame->part_count > WIRE_PART_LIMIT)
    return pml_fail(PML_ERROR_UNSUPPORTED, "it has more than %d nodes, attributes, names and axes",
                    WIRE_PART_LIMIT);
  return wire_invalid(PB_GET_ERROR(&stream));
}

pml_status wire_invalid(const char *reason) {
  return pml_fail(PML_ERROR_INVALID_ARGUMENT, "not a valid ONNX file, or cut short (%s)", reason);
}
