/* The graph builder: infers output tensors and wires edges. Not thread-safe.
 *
 * Errors are sticky. After one, calls do nothing and return PML_NONE, and pml_builder_status and
 * pml_builder_finish report it, so a program need only check once. */
#ifndef PORTML_BUILDER_H
#define PORTML_BUILDER_H

#include <portml/graph.h>

/* A tensor of the graph being built: some edge's bytes, with a type, sizes and strides. */
typedef uint32_t pml_value;

PML_API pml_status pml_device_create_builder(pml_device *device, pml_builder **out_builder);

/* PML_OK, or the first error with its message. */
PML_API pml_status pml_builder_status(const pml_builder *builder);

/* Graph inputs and outputs are numbered in the order of these calls. */
PML_API pml_value pml_builder_input(pml_builder *builder, const char *name, pml_data_type type,
                                    uint32_t dimension_count, const uint32_t *sizes);
PML_API pml_value pml_builder_input_tensor(pml_builder *builder, const char *name,
                                           const pml_tensor_desc *tensor);

/* Outputs are dense. A strided value, a graph input or a constant is copied on the way out. */
PML_API void pml_builder_output(pml_builder *builder, const char *name, pml_value value);

/* Dense constants. The first copies `data`. */
PML_API pml_value pml_builder_constant(pml_builder *builder, pml_data_type type,
                                       uint32_t dimension_count, const uint32_t *sizes,
                                       const void *data);
PML_API pml_value pml_builder_shared_constant(pml_builder *builder, pml_data_type type,
                                              uint32_t dimension_count, const uint32_t *sizes,
                                              pml_constant *constant);

/* Adds a node. `inputs` has a value per input slot, PML_NONE where absent; the desc's own input
 * tensors are ignored, and `desc->desc` may be null if every field is zero. Element-wise inputs,
 * Gemm's batch axes and Gemm's C broadcast as in NumPy. Any other input of a lower rank than the
 * first gets axes of size 1 in front.
 *
 * An output tensor left null is inferred: dense, with uint8 for truth values and uint32 for
 * indices. One that is given is used as it is, which Cast, Split and the fills need. An optional
 * output left null is made only if its slot is 0 or below `output_count`.
 *
 * Returns the first output. `out_values` takes `output_count` values, and may be null. */
PML_API pml_value pml_builder_add_node(pml_builder *builder, const char *name,
                                       const pml_operator_desc *desc, uint32_t input_count,
                                       const pml_value *inputs, uint32_t output_count,
                                       pml_value *out_values);

/* Shorthands for unnamed nodes whose other fields are zero. */
PML_API pml_value pml_builder_unary(pml_builder *builder, pml_operator_type type, pml_value input);
PML_API pml_value pml_builder_binary(pml_builder *builder, pml_operator_type type, pml_value a,
                                     pml_value b);
PML_API pml_value pml_builder_cast(pml_builder *builder, pml_value input, pml_data_type type);
PML_API pml_value pml_builder_matmul(pml_builder *builder, pml_value a, pml_value b);

/* Views. They add no node, except for a reshape that strides cannot express. */
PML_API pml_value pml_builder_reshape(pml_builder *builder, pml_value input,
                                      uint32_t dimension_count, const uint32_t *sizes);
PML_API pml_value pml_builder_transpose(pml_builder *builder, pml_value input,
                                        const uint32_t *permutation);
PML_API pml_value pml_builder_broadcast(pml_builder *builder, pml_value input,
                                        uint32_t dimension_count, const uint32_t *sizes);

/* Reads the value's underlying bytes afresh. `strides` may be null. */
PML_API pml_value pml_builder_reinterpret(pml_builder *builder, pml_value input, pml_data_type type,
                                          uint32_t dimension_count, const uint32_t *sizes,
                                          const uint32_t *strides);

/* Valid for the builder's lifetime. Null for PML_NONE. */
PML_API const pml_buffer_tensor_desc *pml_builder_get_tensor(const pml_builder *builder,
                                                             pml_value value);

PML_API pml_status pml_builder_finish(pml_builder *builder, pml_graph **out_graph);

#endif
