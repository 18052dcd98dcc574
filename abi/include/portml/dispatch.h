/* Operators, their compilation and initialization, and binding tables.
 *
 * A dispatchable, passed as `void *target`, is a compiled operator or an operator initializer. */
#ifndef PORTML_DISPATCH_H
#define PORTML_DISPATCH_H

#include <portml/buffer.h>

/* Validates and deep-copies the desc. Whether an adapter can run it is decided at compilation. */
PML_API pml_status pml_device_create_operator(pml_device *device, const pml_operator_desc *desc,
                                              pml_operator **out_operator);

/* A Reorder operator between two format tags of one logical shape. */
PML_API pml_status pml_device_create_reorder(pml_device *device, pml_data_type type,
                                             uint32_t dimension_count, const uint32_t *sizes,
                                             pml_format from, pml_format to,
                                             pml_operator **out_operator);

/* The operator's own copy, valid for its lifetime. */
PML_API const pml_operator_desc *pml_operator_get_desc(const pml_operator *op);

PML_API pml_status pml_device_compile_operator(pml_device *device, pml_operator *op,
                                               pml_execution_flags flags,
                                               pml_compiled_operator **out_compiled);

/* Every compiled operator is initialized exactly once before it runs, weights or none. */
PML_API pml_status pml_device_create_operator_initializer(
    pml_device *device, uint32_t count, pml_compiled_operator *const *targets,
    pml_operator_initializer **out_initializer);

/* Swaps the targets. Dispatches already recorded keep the old ones. Not thread-safe. */
PML_API pml_status pml_operator_initializer_reset(pml_operator_initializer *initializer,
                                                  uint32_t count,
                                                  pml_compiled_operator *const *targets);

typedef struct pml_binding_properties {
  uint32_t required_descriptor_count; /* the number of slots; nothing needs allocating for it */
  uint64_t temporary_resource_size;
  uint64_t persistent_resource_size;
} pml_binding_properties;

PML_API pml_status pml_dispatchable_get_binding_properties(void *target,
                                                           pml_binding_properties *out_properties);

typedef uint32_t pml_binding_type;
enum PML_32_BITS { PML_BINDING_NONE = 0, PML_BINDING_BUFFER = 1, PML_BINDING_BUFFER_ARRAY = 2 };

typedef struct pml_buffer_binding {
  pml_buffer *buffer; /* null binds nothing */
  uint64_t offset;
  uint64_t size_in_bytes;
} pml_buffer_binding;

typedef struct pml_buffer_array_binding {
  uint32_t binding_count;
  const pml_buffer_binding *bindings;
} pml_buffer_array_binding;

typedef struct pml_binding_desc {
  pml_binding_type type;
  const void *desc;
} pml_binding_desc;

/* A table is not thread-safe. It retains its dispatchable, which may be null, and its buffers. */
PML_API pml_status pml_device_create_binding_table(pml_device *device, void *target,
                                                   pml_binding_table **out_table);

/* Drops every binding and retargets the table. */
PML_API pml_status pml_binding_table_reset(pml_binding_table *table, void *target);

/* For a compiled operator, one entry per slot: a buffer, or none for absent and owned tensors.
 * For an initializer, one entry per target: as input, a buffer array over the target's input slots,
 * filled where owned; as output, the target's persistent buffer. Count 0 clears. A call that fails
 * leaves the table as it was. */
PML_API pml_status pml_binding_table_bind_inputs(pml_binding_table *table, uint32_t count,
                                                 const pml_binding_desc *bindings);
PML_API pml_status pml_binding_table_bind_outputs(pml_binding_table *table, uint32_t count,
                                                  const pml_binding_desc *bindings);

/* Null clears. */
PML_API pml_status pml_binding_table_bind_temporary_resource(pml_binding_table *table,
                                                             const pml_binding_desc *binding);
PML_API pml_status pml_binding_table_bind_persistent_resource(pml_binding_table *table,
                                                              const pml_binding_desc *binding);

/* Its partitions, as saved by the providers that can do so. The blob may be empty. */
PML_API pml_status pml_compiled_operator_save(pml_compiled_operator *compiled,
                                              pml_blob **out_saved);

/* Copies such blobs, one or several joined. The device then restores a partition in place of
 * compiling it, if that and the provider, its device and its options are all the same. The bytes
 * reach plugins, and so are trusted as code. PML_ERROR_INVALID_ARGUMENT if they are damaged. */
PML_API pml_status pml_device_add_saved(pml_device *device, const void *bytes, size_t size);

#endif
