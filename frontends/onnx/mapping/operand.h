/* Operands: the tensors of a model while it is being mapped onto a builder.
 *
 * Unlike a builder's values they may be Boolean, of rank 0 or empty, and small ones that depend on
 * no input are computed on the host. Every function here fails through refuse(), and so returns
 * only good results. */
#ifndef ONNX_MAPPING_OPERAND_H
#define ONNX_MAPPING_OPERAND_H

#include <portml/builder.h>
#include <portml/quantized.h>
#include <portml/schema.h>

#include "base/shape.h"
#include "frontends/onnx/mapping/lengths.h"

/* 0 for an exact axis. See extents.h for the others, whose sizes are capacities. */
typedef uint16_t extent_id;

typedef struct dims {
  uint32_t rank;
  uint32_t sizes[PML_MAX_RANK];
  extent_id extents[PML_MAX_RANK];
} dims;
#define DIMS(...) ((dims){COUNT_OF(((uint32_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define NO_DIMS ((dims){0})

/* A set of axes, one bit each. */
typedef uint32_t axis_set;
#define AXIS(axis) ((axis_set)1 << (axis))
#define ALL_AXES (~(axis_set)0)
#define AXES_FROM(first, rank) ((AXIS(rank) - 1) & ~(AXIS(first) - 1))

typedef struct operand_sequence {
  uint32_t count;
  struct operand *const *items;
  struct call *site; /* the outermost node that made it, which the host can run instead */
} operand_sequence;

typedef struct operand {
  element_type type;
  dims shape;                 /* the product of its sizes other than 0 fits 32 bits */
  const void *data;           /* its dense elements, if they are known */
  const true_length *lengths; /* or these, if the host works them out for each run */
  onnx_weight *weight;        /* the owner of `data`, if that is a whole weight */
  pml_value handle;           /* PML_NONE until the builder needs it */
  uint32_t input;             /* the run-time input that it is a view of, or PML_NONE */
  bool varies;                /* depends on the elements of some run-time input */
  bool rewritten;           /* follows from recognized attention, and so may be rounded otherwise */
  symbol_set symbols;       /* that its elements depend on */
  const struct call *maker; /* the node whose output it is, or null */
  const struct operand *replaces;    /* the input whose place it can take, or null */
  bool overwrites;                   /* some of that input's elements, where others only append */
  struct operand *packed;            /* that it was unpacked from, or null */
  const struct quantized *quantized; /* that it was dequantized from, or null */
  const operand_sequence *sequence;  /* of a PML_ONNX_SEQUENCE, unless the host holds it */
} operand;

#define OPERANDS(...) COUNT_OF(((operand *[]){__VA_ARGS__})), ((operand *[]){__VA_ARGS__})

/* Shapes. Axes keep their extents, except for a size that is given as a number. */
uint32_t dims_product(dims shape, uint32_t first, uint32_t end);
bool dims_equal(dims a, dims b);
dims dims_with(dims shape, uint32_t axis, uint32_t size);
dims dims_without(dims shape, axis_set axes);
void dims_append(mapper *m, dims *shape, int64_t size);
void dims_extend(mapper *m, dims *shape, dims source, uint32_t first, uint32_t end);
dims dims_broadcast(mapper *m, dims a, dims b);
const char *dims_text(mapper *m, dims shape);
uint32_t checked_size(mapper *m, int64_t size);

/* Lists the axes in rising order, and returns how many they are. */
uint32_t axis_list(axis_set axes, uint32_t out_list[PML_MAX_RANK]);

static inline uint32_t count_of(const operand *x) {
  return dims_product(x->shape, 0, x->shape.rank);
}

static inline bool is_float(const operand *x) {
  return data_type_is_float(x->type);
}

/* One with neither data nor a handle yet. */
operand *new_operand(mapper *m, element_type type, dims shape);

/* `data` must outlive the mapper. */
operand *constant(mapper *m, element_type type, dims shape, const void *data);
operand *tensor_operand(mapper *m, const pml_onnx_tensor *tensor);
operand *weight_operand(mapper *m, onnx_weight *weight);

/* Of int64, int32 or BOOLEAN. It is a constant if all of them are. */
operand *lengths_operand(mapper *m, element_type type, dims shape, const true_length *items);
operand *length_scalar(mapper *m, element_type type, true_length n);

/* Its type and its capacities, without data. */
pml_onnx_tensor form_of(const operand *x);

/* Whether it is a run-time input as that was given. */
bool is_whole_input(const mapper *m, const operand *x);

pml_value handle_of(mapper *m, operand *x);

/* Elements of a known operand. */
pml_scalar element_at(const operand *x, uint64_t index);
int64_t integer_at(const operand *x, uint64_t index);
double real_at(const operand *x, uint64_t index);

/* The same, or one of its lengths. */
true_length length_at(const operand *x, uint64_t index);

/* Views. A reshape works out the extents by itself. */
operand *reshape(mapper *m, operand *x, dims shape);
operand *transpose(mapper *m, operand *x, const uint32_t *permutation);
operand *broadcast(mapper *m, operand *x, dims shape);
operand *bit_cast(mapper *m, operand *x, element_type type);

/* Whether its elements lie in order, with no gaps. */
bool is_dense(mapper *m, operand *x);

/* Reads the bytes of its dense elements afresh. `strides` may be null. */
operand *reinterpret(mapper *m, operand *x, element_type type, dims shape, const uint32_t *strides);

/* Adds a node with one output. `desc` may be null; its tensor fields are filled in. Absent inputs
 * are null, and element-wise inputs are broadcast to `shape`. */
operand *emit(mapper *m, pml_operator_type type, void *desc, element_type result_type, dims shape,
              uint32_t input_count, operand *const *inputs);

/* The same for several outputs, each from new_operand or null. */
void emit_outputs(mapper *m, pml_operator_type type, void *desc, uint32_t input_count,
                  operand *const *inputs, uint32_t output_count, operand *const *outputs);

#endif
