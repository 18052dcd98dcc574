/* A provider in the shape of an accelerator: whole partitions, memory that the host cannot map, and
 * a queue. A thread stands in for the hardware. It runs float32 products, convolutions,
 * pooling, normalization, attention and a little arithmetic, with Relu and GELU fused. */
#ifndef ACCELERATOR_H
#define ACCELERATOR_H

#include <string.h>

#include <portml/provider.h>

enum { ACCELERATOR_MAX_RANK = 4, ACCELERATOR_MAX_HEAD_WIDTH = 256, ACCELERATOR_ALIGNMENT = 64 };

/* Zeroed, from the application's allocator. A failure has its message set. */
static inline void *accelerator_allocate(const pml_context *context, uint64_t size) {
  const pml_allocator *allocator = context->host->allocator;
  void *memory = size <= PTRDIFF_MAX ? allocator->allocate(allocator->user_data, (size_t)size,
                                                           ACCELERATOR_ALIGNMENT)
                                     : NULL;
  if (memory) return memset(memory, 0, (size_t)size);
  context->host->fail(PML_ERROR_OUT_OF_MEMORY, "out of memory");
  return NULL;
}

static inline void accelerator_free(const pml_context *context, void *memory) {
  context->host->allocator->free(context->host->allocator->user_data, memory);
}

/* A buffer's handle is its address on the device. */
static inline void *accelerator_address(const pml_range *range) {
  return (char *)range->buffer + range->offset;
}

/* Device memory, with leading axes of size 1 up to the highest rank. Absent if it has no data. */
typedef struct operand {
  float *data;
  uint32_t sizes[ACCELERATOR_MAX_RANK];
  uint64_t strides[ACCELERATOR_MAX_RANK];
} operand;

enum { ACCELERATOR_MAX_INPUTS = 6 };

/* kernels.c: the hardware's operations. */
void accelerator_run_node(const pml_operator_desc *desc, const operand *inputs,
                          const operand *output);
void accelerator_copy(const operand *from, const operand *to);

/* Null if the operator has none. */
const pml_operator_desc *accelerator_fused_activation(const pml_operator_desc *desc);

/* program.c: the compiler, and what the hardware does with a command. */
pml_status accelerator_compile(const pml_context *context, const pml_partition *partition,
                               pml_executable_info *out_info);
void accelerator_run(const pml_host *host, const pml_command *command);

/* queue.c: the driver. */
pml_status accelerator_open(const pml_context *context, const pml_open_info *info,
                            pml_device_info *out_info, void **out_device);
void accelerator_close(const pml_context *context);
pml_status accelerator_record(const pml_context *context, uint32_t count,
                              const pml_command *const *commands,
                              const pml_native_handle *native_list, void **out_recording);
pml_status accelerator_submit(const pml_context *context, void *recorded, uint64_t *out_ticket);
pml_status accelerator_wait(const pml_context *context, uint64_t ticket, uint64_t timeout_ns);

#endif
