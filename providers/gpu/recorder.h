/* Lists of driver operations, with only the barriers that their hazards need, in submissions that
 * stay under the watchdog's limit. */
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
  ARENA_LIST(uint32_t) cuts;                     /* the operations that start a later submission */
  uint64_t work;                                 /* since the last cut */
} gpu_recorder;

/* What a recorder makes: a recording for each submission. */
typedef struct gpu_job gpu_job;

gpu_recorder gpu_recorder_start(gpu_device *device);

/* Drops the operations. The recorder can be used again. */
void gpu_recorder_clear(gpu_recorder *recorder);

/* Copies source->size bytes. */
void gpu_record_copy(gpu_recorder *recorder, const pml_range *destination, const pml_range *source);

/* A step that gpu_kernel_emit or gpu_emit_image made. `buffers` has a range for each of the
 * program's that the step names. */
void gpu_record_step(gpu_recorder *recorder, const ir_step *step, const pml_range *buffers);

void gpu_record_timestamp(gpu_recorder *recorder, gpu_timer *timer, uint32_t slot);

/* Both clear the recorder. The second submits the operations, and waits for them. A native list is
 * the application's to submit, and takes all the operations. */
pml_status gpu_recorder_finish(gpu_recorder *recorder, const pml_native_handle *native_list,
                               gpu_job **out_job);
pml_status gpu_recorder_run(gpu_recorder *recorder);

/* The ticket is that of the job's end. */
pml_status gpu_job_submit(gpu_device *device, gpu_job *job, uint64_t *out_ticket);
void gpu_job_release(gpu_device *device, gpu_job *job);

#endif
