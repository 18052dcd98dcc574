/* Command lists and fences.
 *
 * Commands behave as if run in order, within a list and across submissions; the library places the
 * barriers. A list retains what it uses. One thread at a time uses a list or a fence. */
#ifndef PORTML_COMMAND_H
#define PORTML_COMMAND_H

#include <portml/dispatch.h>

#define PML_WAIT_FOREVER 0xffffffffffffffffull

PML_API pml_status pml_device_create_command_recorder(pml_device *device,
                                                      pml_command_recorder **out_recorder);

/* A new list is open. Releasing a list waits for its pending work. */
PML_API pml_status pml_device_create_command_list(pml_device *device, pml_command_list **out_list);

/* A list whose commands go straight into the application's own command buffer. PortML sees neither
 * submission nor completion, so the caller orders initialization and keeps the list alive until the
 * work ends. `native->desc` must stay valid while commands are recorded, and volatile descriptors
 * are read then. A dispatch is refused unless all its partitions are on the first adapter. */
PML_API pml_status pml_device_wrap_native_command_list(pml_device *device,
                                                       const pml_native_handle *native,
                                                       pml_command_list **out_list);

/* Checks and copies the table's bindings. For an operator compiled with volatile descriptors, the
 * list keeps the table instead, and checks and reads it at each submission. */
PML_API pml_status pml_command_recorder_record_dispatch(pml_command_recorder *recorder,
                                                        pml_command_list *list, void *target,
                                                        pml_binding_table *table);

/* The ranges must not overlap. */
PML_API pml_status pml_command_list_copy_buffer(pml_command_list *list, pml_buffer *destination,
                                                uint64_t destination_offset, pml_buffer *source,
                                                uint64_t source_offset, uint64_t size);

/* A closed list can be submitted any number of times. */
PML_API pml_status pml_command_list_close(pml_command_list *list);

/* Waits for the list's pending work, then empties and reopens it. */
PML_API pml_status pml_command_list_reset(pml_command_list *list);

/* If the first adapter has a queue, the work that ends the list there is left running; all else,
 * and all that is profiled, is finished inside this call. `fence`, which may be null, then stands
 * for this submission. */
PML_API pml_status pml_command_list_submit(pml_command_list *list, pml_fence *fence);

PML_API pml_status pml_device_create_fence(pml_device *device, pml_fence **out_fence);

/* Gives PML_ERROR_TIMEOUT if the work is still running, and the work's own error if it failed. A
 * timeout of 0 polls. A fence that was never submitted is complete. */
PML_API pml_status pml_fence_wait(pml_fence *fence, uint64_t timeout_ns);

#endif
