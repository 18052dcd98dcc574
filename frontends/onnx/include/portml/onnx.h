/* libportml-onnx: runs ONNX models on a PortML device. Link it with libportml.
 *
 * A model holds the weights, and compiles itself for the shapes that it meets. Any number of
 * threads may run it at once. Failures leave their message in pml_error_message(). */
#ifndef PORTML_ONNX_H
#define PORTML_ONNX_H

#include <portml/graph.h>

#ifdef PML_BUILDING_ONNX
#define PML_ONNX_API PML_EXPORT
#else
#define PML_ONNX_API PML_IMPORT
#endif

typedef struct pml_onnx_model pml_onnx_model;
typedef struct pml_onnx_array pml_onnx_array;
typedef struct pml_onnx_variant pml_onnx_variant;

/* A dense tensor as ONNX sees it: the rank may be 0, and so may a size. */
typedef struct pml_onnx_tensor {
  pml_data_type type;
  pml_bool boolean; /* ONNX's bool: the type is PML_UINT8, and elements are 0 or 1 */
  uint32_t rank;
  uint32_t sizes[PML_MAX_RANK];
  const void *data; /* at any alignment */
} pml_onnx_tensor;

/* In place of a data type, and with rank 0, in the form of an array that is no tensor: a sequence
 * of tensors, or an optional that is empty. An optional that holds a value is just that value. */
enum { PML_ONNX_SEQUENCE = 0x100, PML_ONNX_NOTHING = 0x101 };

/* The length of a tensor's data in bytes, or UINT64_MAX if that overflows. */
PML_ONNX_API uint64_t pml_onnx_tensor_size(const pml_onnx_tensor *tensor);

/* Reads a serialized TensorProto (a .pb file). The result holds its own data. */
PML_ONNX_API pml_status pml_onnx_tensor_read(const char *path, pml_onnx_tensor **out_tensor);
PML_ONNX_API void pml_onnx_tensor_free(pml_onnx_tensor *tensor);

/* An array is a tensor that stays on a device, for later runs to take as an input. Its elements
 * never change, it may outlive its model, and its calls are thread-safe. This one copies a tensor.
 */
PML_ONNX_API pml_status pml_onnx_array_create(pml_device *device, const pml_onnx_tensor *tensor,
                                              pml_onnx_array **out_array);

/* A sequence retains its items, which are tensors of one type. The second call lends one, and gives
 * null past the end. */
PML_ONNX_API pml_status pml_onnx_array_create_sequence(pml_device *device, uint32_t count,
                                                       pml_onnx_array *const *items,
                                                       pml_onnx_array **out_array);
PML_ONNX_API pml_onnx_array *pml_onnx_array_get_item(const pml_onnx_array *array, uint32_t index);

/* Both ignore null. */
PML_ONNX_API void pml_onnx_array_retain(pml_onnx_array *array);
PML_ONNX_API void pml_onnx_array_release(pml_onnx_array *array);

/* Valid as long as the array. `data` is null unless the elements lie dense in host memory. */
PML_ONNX_API const pml_onnx_tensor *pml_onnx_array_get_tensor(const pml_onnx_array *array);

/* Copies a box of elements into a dense array. Null `starts` are zeros, and null `sizes` its own.
 */
PML_ONNX_API pml_status pml_onnx_array_read(const pml_onnx_array *array, const uint32_t *starts,
                                            const uint32_t *sizes, void *out_data);

typedef uint32_t pml_onnx_port_flags;
enum {
  PML_ONNX_PORT_SEQUENCE = 1, /* of tensors, which the port's other fields describe */
  PML_ONNX_PORT_OPTIONAL = 2  /* it may be PML_ONNX_NOTHING */
};

/* A model input or output as the file declares it. The library may append fields. */
typedef struct pml_onnx_port {
  const char *name;
  pml_data_type type; /* PML_DATA_TYPE_UNKNOWN for an output that declares none */
  pml_bool boolean;
  uint32_t rank;                     /* PML_NONE if the shape is not declared */
  int64_t sizes[PML_MAX_RANK];       /* -1 where the size is free */
  const char *symbols[PML_MAX_RANK]; /* a free size's name, or null */
  pml_onnx_port_flags flags;
} pml_onnx_port;

typedef struct pml_onnx_node_info {
  const char *name; /* may be empty */
  const char *operator_name;
  uint32_t output_count;
  const char *const *outputs; /* an omitted one is empty */
} pml_onnx_node_info;

/* What a file says of itself. Strings that it lacks are empty. The library may append fields. */
typedef struct pml_onnx_metadata {
  const char *producer_name, *producer_version, *domain, *description;
  const char *graph_name, *graph_description;
  int64_t version;
  uint32_t property_count;
  const char *const *property_keys;
  const char *const *property_values;
} pml_onnx_metadata;

typedef uint64_t pml_onnx_open_flags;
enum {
  /* Maps the model's own files, and takes no snapshot. That is quicker, and processes share the
   * pages. But a file that changes gives wrong results or a crash, for as long as the model or a
   * graph from it lives. */
  PML_ONNX_OPEN_MAP_FILES = 1,
  /* Compiles for each set of shapes exactly. Results then never depend, not even in their rounding,
   * on which requests came before. */
  PML_ONNX_OPEN_EXACT_SHAPES = 2
};

/* Fields past struct_size count as zero. Those that this library does not know must be zero. */
typedef struct pml_onnx_model_desc {
  uint32_t struct_size;
  pml_execution_flags flags;      /* for every variant */
  const pml_allocator *allocator; /* null for the C library's */
  uint64_t variant_limit;         /* variants kept; 0 for 16, and a few more that are reused */
  pml_onnx_open_flags open_flags;
} pml_onnx_model_desc;

/* Takes a snapshot of the file and its external data, which may then be changed or deleted.
 * External data is read from the file's own folder only. PML_ERROR_UNSUPPORTED lists every operator
 * that is missing. `desc` may be null. */
PML_ONNX_API pml_status pml_onnx_model_open(pml_device *device, const char *path,
                                            const pml_onnx_model_desc *desc,
                                            pml_onnx_model **out_model);

/* The same for a file's bytes, which it copies. Such a model can have no external data. */
PML_ONNX_API pml_status pml_onnx_model_open_bytes(pml_device *device, const void *bytes,
                                                  size_t size, const pml_onnx_model_desc *desc,
                                                  pml_onnx_model **out_model);

/* Closes its variants too. No run may be in progress. Ignores null. */
PML_ONNX_API void pml_onnx_model_close(pml_onnx_model *model);

/* Null past the end, and otherwise valid while the model is open. An input that has an initializer
 * is listed apart, as one that a run may override. Nodes are those of the main graph, in execution
 * order. */
PML_ONNX_API const pml_onnx_port *pml_onnx_model_get_input(const pml_onnx_model *model,
                                                           uint32_t index);
PML_ONNX_API const pml_onnx_port *pml_onnx_model_get_output(const pml_onnx_model *model,
                                                            uint32_t index);
PML_ONNX_API const pml_onnx_port *pml_onnx_model_get_overridable(const pml_onnx_model *model,
                                                                 uint32_t index);
PML_ONNX_API const pml_onnx_metadata *pml_onnx_model_get_metadata(const pml_onnx_model *model);
PML_ONNX_API const pml_onnx_node_info *pml_onnx_model_get_node(const pml_onnx_model *model,
                                                               uint32_t index);

/* The bytes that the model was read from: its own file, and then each of its external data. Null
 * past the last. */
PML_ONNX_API const void *pml_onnx_model_get_file(const pml_onnx_model *model, uint32_t index,
                                                 size_t *out_size);

/* Makes the named values of the main graph the model's outputs, and closes its variants. No run may
 * be in progress. */
PML_ONNX_API pml_status pml_onnx_model_select_outputs(pml_onnx_model *model, uint32_t count,
                                                      const char *const *names);

/* A segment of a model, as compiled for some capacities. A model is one segment, unless data
 * decides a shape, a branch or how long a loop goes on. */
typedef struct pml_onnx_segment_info {
  uint32_t struct_size;
  uint32_t specialized_count;
  const char *const
      *specialized; /* the values whose elements, and not only shapes, it depends on */
  uint64_t serial;  /* counts the model's compilations, from 1 */
  pml_graph *graph; /* both are null if it computes nothing */
  pml_compiled_operator *compiled;
  const char *axes; /* a line for each axis with a capacity, and each that a node keeps exact */
} pml_onnx_segment_info;

/* Is told the outputs' types and shapes, and sets out_memory[i], which starts null, to where output
 * i is to be written, at any alignment. A failure ends the run with that status. */
typedef pml_status (*pml_onnx_place_outputs)(void *user_data, uint32_t count,
                                             const pml_onnx_tensor *forms, void **out_memory);

typedef uint32_t pml_onnx_run_flags;
enum {
  /* Stops once the outputs are placed. Inputs then need data only where that decides a shape. */
  PML_ONNX_RUN_COMPILE_ONLY = 1,
  /* Gives free axes capacities at once, and not only after they have been seen to change. */
  PML_ONNX_RUN_EXPECT_CHANGE = 2
};

/* Each callback may be null, and is called on the thread of the run. */
typedef struct pml_onnx_run_desc {
  uint32_t struct_size;
  pml_onnx_run_flags flags;
  uint32_t input_count;
  uint32_t reserved;
  /* Input i is input_arrays[i] if that is there, and otherwise inputs[i]. Either may be null. */
  const pml_onnx_tensor *inputs;
  pml_onnx_array *const *input_arrays;
  pml_onnx_place_outputs place_outputs;
  /* Asked between kernels. Once it is true, the run ends with PML_ERROR_CANCELLED. */
  pml_bool (*is_cancelled)(void *user_data);
  /* Called before each segment runs. Retain what is wanted of it afterwards. */
  void (*observe)(void *user_data, const pml_onnx_segment_info *segment);
  void *user_data;
  /* Unless their count is 0, these values of the main graph are the run's outputs, and only what
   * they need is computed. */
  const char *const *output_names;
  /* Initializers whose values this run gives, after the model's inputs and within input_count. */
  const char *const *override_names;
  uint32_t output_count, override_count;
} pml_onnx_run_desc;

/* Runs the model to its end. Each output that was given no memory stays on the device, as
 * out_arrays[i] for the caller to release; the other entries are null. `out_arrays` has one for
 * each output, and may be null if all are given memory.
 *
 * An output that appends rows to an input array, as a decoder's cache does, shares that array's
 * memory. It is copied only if there is no room, or if a longer array of that memory still lives.
 */
PML_ONNX_API pml_status pml_onnx_model_run(pml_onnx_model *model, const pml_onnx_run_desc *desc,
                                           pml_onnx_array **out_arrays);

/* Ends the runs that are in progress with PML_ERROR_CANCELLED, and leaves later ones alone. It does
 * not wait, and may be called from any thread or from a signal handler. */
PML_ONNX_API void pml_onnx_model_cancel(pml_onnx_model *model);

/* How many times a segment of it has been compiled. */
PML_ONNX_API uint64_t pml_onnx_model_get_compilation_count(const pml_onnx_model *model);

/* A variant is the model compiled ahead for one exact set of input shapes and, where data decides a
 * shape, an attribute or a branch, for one outcome of that. One thread at a time uses a model's
 * variants.
 *
 * Finds or compiles the variant for `inputs`, which has a tensor per model input. Their types and
 * shapes are checked against the ports. `data` may be null if the model leaves no such decision to
 * data. Finding a variant allocates nothing.
 *
 * The model owns the variant, and closes it once `variant_limit` others were asked for since. */
PML_ONNX_API pml_status pml_onnx_model_specialize(pml_onnx_model *model, uint32_t input_count,
                                                  const pml_onnx_tensor *inputs,
                                                  pml_onnx_variant **out_variant);

/* Types and shapes; null past the end. `data` is null, except in an input whose values made the
 * variant. */
PML_ONNX_API const pml_onnx_tensor *pml_onnx_variant_get_input(const pml_onnx_variant *variant,
                                                               uint32_t index);
PML_ONNX_API const pml_onnx_tensor *pml_onnx_variant_get_output(const pml_onnx_variant *variant,
                                                                uint32_t index);

/* One pointer per model input and output, to pml_onnx_tensor_size bytes at any alignment. Where
 * data decides, these must be the inputs that the variant was last asked for with. */
PML_ONNX_API pml_status pml_onnx_variant_run(pml_onnx_variant *variant, const void *const *inputs,
                                             void *const *outputs);

/* Both are borrowed from the variant, and null if no output needs computing. The graph's ports are
 * named after the model's, and leave out those that are empty or known beforehand. Of a model with
 * several segments, they are the last one's.
 *
 * The graph clamps an index that is out of range. If the model computes indices, the graph has one
 * more output at the end, "index extremes", by which pml_onnx_variant_run checks them. If it
 * draws random numbers, it has the input "random state": a counter of two words, and a key. */
PML_ONNX_API pml_graph *pml_onnx_variant_get_graph(pml_onnx_variant *variant);
PML_ONNX_API pml_compiled_operator *
pml_onnx_variant_get_compiled_operator(pml_onnx_variant *variant);

#endif
