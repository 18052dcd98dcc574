/* Turns the bytes of an ONNX file into a description. */
#ifndef ONNX_FILE_DECODE_H
#define ONNX_FILE_DECODE_H

#include "base/try.h"
#include "frontends/onnx/model.h"
#include "messages.pb.h"

typedef struct decoder {
  arena *pool; /* for what is kept */
  arena scratch;
  pml_onnx_model *model; /* null when reading a lone tensor */
  const char *path;
  lookup external_files; /* from a location to its place in the model's files */
  lookup functions;
} decoder;

/* Declares `name` as the decoded message, or returns a failure. */
#define DECODE(source, type, name, bytes)                                                          \
  const char *name##_reason;                                                                       \
  const wire_##type *name = /* NOLINT(bugprone-macro-parentheses) */                               \
      wire_decode(&(source)->scratch, bytes, wire_##type##_fields, sizeof *(name),                 \
                  &name##_reason);                                                                 \
  if (!(name)) return decode_failure(source, name##_reason)

pml_status decode_failure(const decoder *source, const char *reason);

/* Copies a string into the pool. */
pml_status decode_string(decoder *source, wire_field bytes, const char **out_string);

/* Borrows the data wherever the file has it in its final form. In a model, a tensor that PortML
 * cannot represent is noted as missing. */
pml_status decode_tensor(decoder *source, wire_field bytes, onnx_weight *out_weight);

pml_status decode_model(decoder *source, wire_field bytes);

#endif
