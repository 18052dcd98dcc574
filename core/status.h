/* Failure messages, and the structs that start with their own size. */
#ifndef CORE_STATUS_H
#define CORE_STATUS_H

#include <portml/status.h>

#include "base/try.h"

enum { MESSAGE_CAPACITY = 4096 };

/* Each sets the thread's message and returns its status. */
#define fail_invalid(...) pml_fail(PML_ERROR_INVALID_ARGUMENT, __VA_ARGS__)
pml_status fail_out_of_memory(void);

/* PML_OK for 0; otherwise the nearest status, with the system's words as the message. */
pml_status status_from_errno(int error);

/* Puts "CONTEXT: " before the message of a failed status. PML_OK passes through. */
pml_status fail_within(pml_status status, const char *format, ...) PML_PRINTF(2, 3);

static inline pml_status require_allocated(const void *memory) {
  return memory ? PML_OK : fail_out_of_memory();
}

/* Returns PML_ERROR_INVALID_ARGUMENT, naming the argument, if it is null. */
#define REQUIRE(pointer)                                                                           \
  do {                                                                                             \
    if (!(pointer)) return fail_invalid("%s is null", #pointer);                                   \
  } while (0)

/* Starts a call whose result is a handle. */
#define CLEAR_RESULT(out_handle)                                                                   \
  do {                                                                                             \
    REQUIRE(out_handle);                                                                           \
    *(out_handle) = NULL;                                                                          \
  } while (0)

/* Copies a sized struct of any length into one of `size` bytes, whose other fields become zero.
 * Refuses a longer one that sets a field. */
pml_status sized_read(const void *theirs, void *out_ours, size_t size);

/* Fills a sized struct of any length, and keeps its struct_size. */
pml_status sized_write(const void *ours, size_t size, void *out_theirs);

#endif
