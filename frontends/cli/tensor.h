/* Dense tensors in host memory. */
#ifndef FRONTENDS_CLI_TENSOR_H
#define FRONTENDS_CLI_TENSOR_H

#include <portml/onnx.h>

#include "frontends/cli/cli.h"

typedef pml_onnx_tensor host_tensor;

/* Zeroed, and aligned so that providers on the host can use it in place. */
pml_status allocate_bytes(arena *pool, uint64_t size, void **out_bytes);

/* Points `data` at fresh bytes, which `out_bytes` also gets. */
pml_status tensor_allocate(arena *pool, host_tensor *tensor, void **out_bytes);

/* The type and sizes of a desc, with no data. */
host_tensor tensor_of_desc(const pml_buffer_tensor_desc *desc);

/* In elements, of the one that is `index` in row-major order. Null strides are dense. */
size_t tensor_offset(const host_tensor *shape, const uint32_t *strides, size_t index);

/* Copies each element between two layouts of the tensor. */
void tensor_copy(const host_tensor *shape, void *to, const uint32_t *to_strides, const void *from,
                 const uint32_t *from_strides);

/* What a tensor of this type and shape would be declared as. */
pml_onnx_port port_of_tensor(const char *name, const host_tensor *tensor);

/* Such as "float32[batch,3,224,224]". Use as port_text(port).string. */
typedef struct shape_text {
  char string[320];
} shape_text;
shape_text port_text(const pml_onnx_port *port);
shape_text tensor_text(const host_tensor *tensor);

#endif
