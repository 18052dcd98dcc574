/* Schedules bound to memory, ready to run again and again without allocating. Command lists and
 * sessions are built on it. */
#ifndef CORE_EXECUTE_WORKLIST_H
#define CORE_EXECUTE_WORKLIST_H

#include "core/compile/schedule.h"

/* The caller's memory, on the first adapter, for one run of a schedule. */
typedef struct frame {
  const pml_range *inputs, *outputs;
  pml_range temporary, persistent;
  const storage *private_persistent; /* by domain */
  bool timed;
  bool unbound;     /* the worklist supplies the temporary memory too */
  pml_range *loads; /* set by worklist_add */
} frame;

typedef struct cancellation {
  pml_bool (*is_cancelled)(void *user_data); /* may be null */
  void *user_data;
} cancellation;

/* Waits for the tickets of the adapters from `position` on, and zeroes each that has ended. */
pml_status tickets_wait(const pml_device *device, uint64_t *tickets, uint32_t position,
                        cancellation cancel);

typedef struct action action;

/* Starts as worklist_for(device). */
typedef struct worklist {
  pml_device *device;
  arena pool;
  ARENA_LIST(action) actions;
  ARENA_LIST(storage) owned;
  uint64_t scratch_sizes[DOMAIN_COUNT][SCRATCH_KIND_COUNT];
  storage scratch[DOMAIN_COUNT][SCRATCH_KIND_COUNT];
  const storage (*lent_scratch)[SCRATCH_KIND_COUNT]; /* if not null, used in place of its own */
  uint64_t tickets[DEVICE_MAX_ADAPTERS];             /* of pending work, or 0 */
  cancellation cancel; /* asked while it runs or waits, and may leave any work pending */
} worklist;

static inline worklist worklist_for(pml_device *device) {
  return (worklist){device, {.allocator = object_allocator(device)}};
}

/* The schedule and the frame must outlive the worklist. */
pml_status worklist_add(worklist *self, const schedule *steps, frame *memory);

/* A copy on the first adapter. */
pml_status worklist_add_copy(worklist *self, pml_range destination, pml_range source);

/* Memory that is released with the worklist. */
pml_status worklist_allocate(worklist *self, adapter *owner, pml_heap heap, uint64_t size,
                             pml_range *out_range);

/* Reads the frames, and has queue providers record. It is called again after a frame changes. */
pml_status worklist_prepare(worklist *self);

/* Comes before a frame's buffers change, when no work is pending. Only recordings on the first
 * adapter can name them, and so the others stay. */
void worklist_forget_recordings(worklist *self);

/* Records the actions from `first` on into the application's own command buffer. */
pml_status worklist_record_native(worklist *self, uint32_t first, const pml_native_handle *native);

/* Leaves at most the first adapter's work pending. */
pml_status worklist_run(worklist *self);
pml_status worklist_wait(worklist *self);
bool worklist_is_pending(const worklist *self);

/* Waits, and leaves the worklist empty and usable. */
void worklist_release(worklist *self);

/* Runs a schedule to its end, with temporary memory of its own. */
pml_status worklist_run_once(pml_device *device, const schedule *steps, frame *memory);

#endif
