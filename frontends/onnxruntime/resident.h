/* The device memory of the resident provider, in which an OrtValue stands for an array.
 *
 * ONNX Runtime takes such memory for bytes: it reuses allocations, puts many tensors in one, and
 * lets users view them with other shapes. So allocations are host memory, which mostly stays
 * untouched. An array is laid over a range of it, and is written there only if the range is used
 * as something else. There is one such memory in a process, and all calls are thread-safe. */
#ifndef ONNXRUNTIME_RESIDENT_H
#define ONNXRUNTIME_RESIDENT_H

#include "frontends/onnxruntime/plugin.h"

/* What a factory hands to ONNX Runtime. */
typedef struct resident_services {
  OrtAllocator allocator;
  OrtDataTransferImpl transfer;
  OrtMemoryInfo *info;
} resident_services;

pml_status resident_services_start(resident_services *self);
void resident_services_stop(resident_services *self);

/* In both, `tensor` describes `value`, which may also be the host's: ONNX Runtime leaves there what
 * its own nodes give to a partition. */

/* Gives a retained array, or null if the elements lie at tensor->data. Unless `reader` is null,
 * elements that a partition has read before become an array there. */
pml_status resident_load(const OrtValue *value, const pml_onnx_tensor *tensor, pml_device *reader,
                         pml_onnx_array **out_array);

/* Gives it the array's elements. With none, the caller goes on to write at tensor->data. */
pml_status resident_store(const OrtValue *value, const pml_onnx_tensor *tensor,
                          pml_onnx_array *array);

#endif
