/* An ONNX model in plain structs, whether it came from a file or from another runtime.
 * Strings are never null unless a comment says so. */
#ifndef ONNX_DESCRIPTION_H
#define ONNX_DESCRIPTION_H

#include <stdbool.h>

#include <portml/onnx.h>

enum { ONNX_NEWEST_OPSET = 29, ONNX_NESTING_LIMIT = 64 };

/* A pml_data_type, or one of these, which take a byte. mapping/packed.h explains the last two. */
typedef uint32_t element_type;
enum { BOOLEAN = 32, UNPACKED_UINT4, UNPACKED_INT4 };

static inline pml_data_type storage_of(element_type type) {
  return type == UNPACKED_INT4                       ? PML_INT8
         : type == BOOLEAN || type == UNPACKED_UINT4 ? PML_UINT8
                                                     : type;
}

static inline bool is_packed(element_type type) {
  return type == PML_UINT4 || type == PML_INT4;
}

/* Both pass other types on. */
static inline element_type unpacked_type(element_type type) {
  return type == PML_UINT4 ? UNPACKED_UINT4 : type == PML_INT4 ? UNPACKED_INT4 : type;
}

static inline element_type packed_type(element_type type) {
  return type == UNPACKED_UINT4 ? PML_UINT4 : type == UNPACKED_INT4 ? PML_INT4 : type;
}

static inline element_type element_type_of(pml_data_type type, pml_bool boolean) {
  return boolean ? BOOLEAN : type;
}

static inline bool is_tensor_type(element_type type) {
  return type != PML_ONNX_SEQUENCE && type != PML_ONNX_NOTHING;
}

const char *element_type_name(element_type type);

/* Whether its type and its rank are ones that a tensor can have. */
bool is_valid_form(const pml_onnx_tensor *tensor);

bool same_form(const pml_onnx_tensor *a, const pml_onnx_tensor *b);

/* With 0 for each size that is free, as ONNX Runtime has it for a loop of no steps. False if the
 * type or the rank is not declared. */
bool declared_form(const pml_onnx_port *port, pml_onnx_tensor *out_form);

/* Counts the elements that are not zero, and lists their positions unless that is null. */
uint32_t find_nonzero(pml_data_type type, const void *elements, uint64_t count,
                      int64_t *out_positions);

/* For dense int64 elements, of the size of `form`. */
bool is_all_ones(const pml_onnx_tensor *form, const void *elements);

/* An element of a dense array, as an integer. */
int64_t integer_in(pml_data_type type, const void *elements, uint64_t index);

/* From and to ONNX's numbering of types. A type that PortML lacks gives PML_DATA_TYPE_UNKNOWN. */
element_type element_type_from_onnx(int64_t code);
int32_t element_type_to_onnx(element_type type);
const char *onnx_type_name(int64_t code);

typedef struct onnx_weight {
  const char *name;
  pml_onnx_tensor tensor;
  pml_constant *constant; /* made when a variant first needs it, and shared by the rest */
} onnx_weight;

/* ONNX's numbering. */
typedef enum onnx_attribute_kind {
  ONNX_FLOAT = 1,
  ONNX_INT = 2,
  ONNX_STRING = 3,
  ONNX_TENSOR = 4,
  ONNX_GRAPH = 5,
  ONNX_FLOATS = 6,
  ONNX_INTS = 7,
  ONNX_STRINGS = 8
} onnx_attribute_kind;

typedef struct onnx_attribute {
  const char *name;
  const char *reference; /* null, or the attribute of the enclosing function that it stands for */
  onnx_attribute_kind kind;
  uint32_t count;        /* a single value is a list of one */
  bool holds_zero_bytes; /* its strings are then cut short */
  union {
    const float *reals;
    const int64_t *integers;
    const char *const *strings;
    onnx_weight *tensor;
    struct onnx_graph *graph;
  };
} onnx_attribute;

static inline bool holds_graph(const onnx_attribute *attribute) {
  return attribute->kind == ONNX_GRAPH && !attribute->reference;
}

typedef struct onnx_node {
  pml_onnx_node_info info;
  const char *domain;     /* empty for ONNX's own */
  int64_t opset;          /* that its rule follows; 0 if none is imported */
  int64_t domain_version; /* of another domain than ONNX's own; likewise */
  uint32_t input_count;
  uint32_t attribute_count;
  const char *const *inputs; /* an omitted one is empty */
  const onnx_attribute *attributes;
  const struct onnx_function *function; /* the one that it calls, or null */
  const struct onnx_rule *rule;         /* otherwise its mapping, once the model is checked */
  uint32_t reader_count; /* of its outputs; a subgraph, which may repeat, counts as two */
} onnx_node;

typedef struct onnx_graph {
  uint32_t input_count, output_count, weight_count, node_count;
  pml_onnx_port *inputs;
  pml_onnx_port *outputs;
  onnx_weight *weights;
  onnx_node *nodes;
  uint32_t overridable_count;
  pml_onnx_port *overridables; /* the inputs that are weights too, which `inputs` leaves out */
} onnx_graph;

/* Null if none has that name. */
const pml_onnx_port *find_port(uint32_t count, const pml_onnx_port *ports, const char *name);

/* Visits the name of each input, and all that the node's graphs read, their own values too. */
void node_visit_reads(const onnx_node *node, void (*visit)(void *user_data, const char *name),
                      void *user_data);

typedef struct onnx_function {
  onnx_graph body;
  uint32_t default_count;
  const onnx_attribute *defaults;
} onnx_function;

#endif
