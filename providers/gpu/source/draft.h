/* A kernel while it is being built, and the writers that turn it into source text.
 *
 * Text is written from the end backwards: each writer prepends what the text so far names. A writer
 * may look only at what gpu_draft_key hashes, and names sizes and constants by their numbers. */
#ifndef GPU_SOURCE_DRAFT_H
#define GPU_SOURCE_DRAFT_H

#include "base/text.h"
#include "providers/gpu/kernel.h"

enum { GPU_MAX_DEFINES = 96, GPU_MAX_VALUES = 384, GPU_MAX_FUNCTIONS = 8, GPU_NAME_SIZE = 48 };

/* A draft's numbers are all that can become its arguments. The first two are 0 and 1. */
enum { GPU_MAX_NUMBERS = 2048, GPU_NUMBER_ZERO = 0, GPU_NUMBER_ONE = 1 };

/* The arrays that a binding can be seen as; array i has elements of 1 << i bytes. */
enum { GPU_ARRAY_COUNT = 5 };
extern const char *const gpu_array_names[GPU_ARRAY_COUNT];

typedef struct gpu_tensor {
  char name[GPU_NAME_SIZE];
  ir_view view;
  gpu_access access;
  bool image;
  uint32_t coordinate_count;
  uint32_t counts[GPU_MAX_COORDINATES];
  ir_view walk;          /* the view in coordinate order, coalesced within each coordinate */
  uint32_t arrays;       /* bit i: array i is used */
  uint32_t first_number; /* its offset's two words, then a size and a stride for each axis walked */
} gpu_tensor;

/* How four elements along a tensor's last coordinate lie. */
typedef enum gpu_spacing { GPU_ADJACENT, GPU_REPEATED, GPU_EVEN, GPU_UNEVEN } gpu_spacing;

typedef struct gpu_function {
  const char *name;
  const ir_expression *expression;
  uint32_t first_number;                    /* there is one for each instruction */
  uint32_t first_operand, coordinate_count; /* of a formula's tensors */
} gpu_function;

/* In the order in which arguments get the device's room. */
typedef enum gpu_value_kind {
  GPU_VALUE_RECORDED, /* known only when the dispatch is recorded */
  GPU_VALUE_STATED,
  GPU_VALUE_GENERATED,
  GPU_VALUE_MACRO /* gets none */
} gpu_value_kind;

typedef struct gpu_value {
  char name[GPU_NAME_SIZE];
  gpu_value_kind kind;
  pml_bool is_float; /* leaves no padding, since values are hashed as bytes */
  uint32_t number;
  uint32_t slot; /* among the dispatch's arguments; PML_NONE for a macro */
} gpu_value;

struct gpu_kernel {
  gpu_compiler *compiler;
  pml_status status;
  const char *file;
  char name[128];
  pml_data_type type;
  uint32_t group_size, repeat_count;
  uint64_t work;
  gpu_features features;
  bool general, special;
  uint32_t depths[GPU_MAX_COORDINATES]; /* the most axes that any tensor has in each coordinate */
  gpu_function epilogue;
  uint32_t result_tensor; /* the epilogue's; its operands follow */
  uint32_t define_count, value_count, tensor_count, function_count, number_count;
  text macros, code, piece;

  /* Only as far as their counts are these initialized. */
  struct {
    char name[GPU_NAME_SIZE];
    int64_t value;
  } defines[GPU_MAX_DEFINES];
  gpu_value values[GPU_MAX_VALUES];
  gpu_tensor tensors[GPU_MAX_BINDINGS];
  gpu_function functions[GPU_MAX_FUNCTIONS];
  uint32_t numbers[GPU_MAX_NUMBERS];
};

/* draft.c */
void gpu_draft_decline(gpu_kernel *kernel, const char *format, ...) PML_PRINTF(2, 3);
gpu_value *gpu_draft_value(gpu_kernel *kernel, gpu_value_kind kind, uint32_t number,
                           const char *format, ...) PML_PRINTF(4, 5);

/* The register type's name in kernels. A 64-bit type that the device lacks is a pair of words,
 * named as "longpair". */
const char *gpu_type_name(const gpu_kernel *kernel, pml_data_type type);
bool gpu_type_is_pair(const gpu_kernel *kernel, pml_data_type type);

/* Whether the code so far has the identifier `prefix` `suffix`. */
bool gpu_draft_names(const gpu_kernel *kernel, const char *prefix, const char *suffix);

/* Whether memory ran out while text was written. */
static inline bool gpu_draft_failed(const gpu_kernel *kernel) {
  return kernel->macros.failed || kernel->code.failed || kernel->piece.failed;
}

void gpu_draft_release_text(gpu_kernel *kernel);

/* Moves `piece` to the front of `code`. */
void gpu_draft_prepend(gpu_kernel *kernel);

/* expand.c: appends kernel text to `piece`, with includes followed, T replaced by `type`, and
 * comments and branches that are known to be false left out. */
void gpu_expand(gpu_kernel *kernel, const char *start, const char *end, const char *type);
const char *gpu_find_file(const char *name, size_t length);

/* library.c */
bool gpu_library_has(const char *function, const char *type);
void gpu_write_library(gpu_kernel *kernel);

/* accessors.c. An accessor takes `int_count` ints and, unless `value_type` is null, a value. */
void gpu_begin_accessor(gpu_kernel *kernel, const char *result_type, const char *prefix,
                        const char *suffix, uint32_t int_count, const char *value_type);
void gpu_end_accessor(gpu_kernel *kernel, const char *prefix, const char *suffix,
                      uint32_t int_count, bool has_value);
const char *gpu_coordinate_list(uint32_t count);
const char *gpu_tensor_type_name(const gpu_kernel *kernel, const gpu_tensor *tensor);
gpu_spacing gpu_tensor_spacing(const gpu_kernel *kernel, const gpu_tensor *tensor);
void gpu_write_accessors(gpu_kernel *kernel, gpu_tensor *tensor);

/* expressions.c */
bool gpu_constant_is_written(const ir_expression *expression, uint32_t index);
void gpu_write_expressions(gpu_kernel *kernel);

/* key.c: equal for drafts whose text is equal, but for numbers that become macros. */
pml_guid gpu_draft_key(const gpu_kernel *kernel, const uint32_t *groups, const uint32_t *limits);

/* dialect.c. The first is all that precedes the library. */
void gpu_write_declarations(const gpu_kernel *kernel, text *out);
void gpu_write_prelude(const gpu_kernel *kernel, text *out);

/* Generated from the *.kernel files, and ended by a null name. */
typedef struct gpu_file {
  const char *name, *text;
} gpu_file;
extern const gpu_file gpu_files[];

#endif
