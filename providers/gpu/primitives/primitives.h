/* The primitives other than dense/'s, and what they share. Their kernels are in kernels/. */
#ifndef GPU_PRIMITIVES_H
#define GPU_PRIMITIVES_H

#include "base/data_type.h"
#include "base/numeric.h"
#include "base/try.h"
#include "providers/gpu/lower.h"

pml_status gpu_lower_map(gpu_compiler *compiler, const ir_step *step);
pml_status gpu_lower_reduce(gpu_compiler *compiler, const ir_step *step);
pml_status gpu_lower_normalize(gpu_compiler *compiler, const ir_step *step);
pml_status gpu_lower_scan(gpu_compiler *compiler, const ir_step *step);
pml_status gpu_lower_top_k(gpu_compiler *compiler, const ir_step *step);
pml_status gpu_lower_indexing(gpu_compiler *compiler, const ir_step *step);
pml_status gpu_lower_pool(gpu_compiler *compiler, const ir_step *step);
pml_status gpu_lower_resample(gpu_compiler *compiler, const ir_step *step);
pml_status gpu_lower_roi_pool(gpu_compiler *compiler, const ir_step *step);
pml_status gpu_lower_roi_align(gpu_compiler *compiler, const ir_step *step);
pml_status gpu_lower_fold(gpu_compiler *compiler, const ir_step *step);
pml_status gpu_lower_random(gpu_compiler *compiler, const ir_step *step);
pml_status gpu_lower_recurrent(gpu_compiler *compiler, const ir_step *step);

/* A view with the same offset that spans all that the step can touch through `view`. */
ir_view gpu_reach_of(const ir_step *step, const ir_view *view);

/* The least power of two that is not below `value`. */
static inline uint64_t power_of_two_above(uint64_t value) {
  return value <= 1 ? 1 : UINT64_C(2) << (63 - __builtin_clzll(value - 1));
}

/* A power of two: `wanted`, if the device allows it. */
static inline uint32_t gpu_group_size_near(const gpu_compiler *compiler, uint32_t wanted) {
  return MIN(wanted, 1u << (31 - __builtin_clz(gpu_max_group_size(compiler))));
}

static inline uint32_t gpu_group_size(const gpu_compiler *compiler) {
  return gpu_group_size_near(compiler, 256);
}

/* How many invocations keep the device busy. */
static inline uint64_t gpu_busy_invocations(const gpu_device *device) {
  return (uint64_t)device->capabilities.compute_units * 2048;
}

/* Such a tensor's time is that of the launch, so it takes a general kernel. */
static inline bool gpu_is_small(const ir_view *view) {
  return ir_view_element_count(view) < 4096;
}

/* Whether the last axis can be taken four elements at a time, with none left over. */
static inline bool gpu_is_in_fours(const ir_view *view) {
  uint32_t last = view->rank - 1;
  return data_type_size(view->type) <= 4 && view->sizes[last] % 4 == 0 &&
         gpu_view_is_wide(view, last, 4);
}

/* How many accesses of `bytes` an invocation has to have under way for memory to stay busy. */
static inline uint32_t gpu_items_in_flight(const gpu_device *device, uint64_t accesses,
                                           uint32_t bytes) {
  return accesses < gpu_busy_invocations(device) * 2 ? 1 : MIN(32 / bytes, 4);
}

#endif
