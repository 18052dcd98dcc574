/* Turns the bytes of an ONNX file into a description. */
#ifndef ONNX_FILE_DECODE_H
#define ONNX_FILE_DECODE_H

#include "base/try.h"
#include "frontends/onnx/model.h"
#include "messages.pb.h"

typedef struct decoder {
  arena *pool; /* for what is kept */
  arena scratch;
  pml_onnx_model *model;             /* null when reading a lone tensor */
  const char *path;                  /* null for a model from bytes */
  file_mapping only_file;            /* if it has a size, all external data lies there */
  lookup held_locations, held_paths; /* of external data, to places in the model's files */
  lookup functions;
  bool *function_is_called;
  ARENA_LIST(uint32_t) called_functions;
  lookup used_names; /* those that the nodes and outputs decoded so far read */
  uint64_t part_count, spread_bytes;
} decoder;

/* Declares `name` as the decoded message, or returns a failure. */
#define DECODE(source, type, name, bytes) DECODE_IN(&(source)->scratch, source, type, name, bytes)
#define DECODE_IN(scratch, source, type, name, bytes)                                              \
  struct {                                                                                         \
    wire_frame frame;                                                                              \
    wire_##type message;                                                                           \
  } name##_memory = {{scratch, &(source)->part_count, bytes}};                                     \
  _Static_assert(sizeof name##_memory == sizeof(wire_frame) + sizeof(wire_##type), "no gap");      \
  const wire_##type *name = &name##_memory.message; /* NOLINT(bugprone-macro-parentheses) */       \
  TRY(wire_decode(&name##_memory.frame, wire_##type##_fields))

/* Gives the bytes of a file of at most `limit`, which the model keeps. */
pml_status hold_file(pml_onnx_model *model, const char *path, uint64_t limit,
                     file_mapping *out_file);

/* Copies a string into the pool. */
pml_status decode_string(decoder *source, wire_field bytes, const char **out_string);

typedef enum tensor_form { DENSE, SPARSE } tensor_form;

/* Gives a dense tensor, and borrows the data wherever the file has it in its final form. With
 * PML_ERROR_UNSUPPORTED, the message is just what is missing. The weight's name is null unless
 * decoding got that far. */
pml_status decode_tensor(decoder *source, wire_field bytes, tensor_form form,
                         onnx_weight *out_weight);

/* `entries` are the tensor's keys and values, and `size` is what its shape calls for. */
pml_status find_external_data(decoder *source, wire_field entries, uint64_t size,
                              wire_field *out_data);

pml_status decode_metadata(decoder *source, const wire_Model *model, wire_field graph,
                           pml_onnx_metadata *out_metadata);

pml_status decode_model(decoder *source, wire_field bytes);

#endif
