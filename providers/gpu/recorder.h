/* Lists of driver operations, with only the barriers that their hazards need. */
#ifndef GPU_RECORDER_H
#define GPU_RECORDER_H

#include "providers/gpu/workspace.h"

enum { GPU_MAX_UNFENCED_RANGES = 256 };

/* Running out of memory is sticky, and reported at the end. */
typedef struct gpu_recorder {
  gpu_device *device;
  arena arena; /* emptied with the list */
  ARENA_LIST(gpu_operation) operations;
  uint32_t first_unfenced, unfenced_range_count; /* since the last barrier */
} gpu_recorder;

gpu_recorder gpu_recorder_start(gpu_device *device);

/* Drops the operations. The recorder can be used again. */
void gpu_recorder_clear(gpu_recorder *recorder);

/* Copies source->size bytes. */
void gpu_record_copy(gpu_recorder *recorder, const pml_range *destination, const pml_range *source);

/* A step that gpu_kernel_emit or gpu_emit_image made. `buffers` has a range for each of the
 * program's that the step names. */
void gpu_record_step(gpu_recorder *recorder, const ir_step *step, const pml_range *buffers);

void gpu_record_timestamp(gpu_recorder *recorder, gpu_timer *timer, uint32_t slot);

/* Both clear the recorder. The second submits the operations, and waits for them. */
pml_status gpu_recorder_finish(gpu_recorder *recorder, const pml_native_handle *native_list,
                               gpu_recording **out_recording);
pml_status gpu_recorder_run(gpu_recorder *recorder);

#endif
