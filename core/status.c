#include "core/status.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/numeric.h"

#define QUOTE(text) #text
#define VERSION_TEXT(major, minor, patch) QUOTE(major) "." QUOTE(minor) "." QUOTE(patch)

static _Thread_local char thread_message[MESSAGE_CAPACITY];

const char *pml_version(void) {
  return VERSION_TEXT(PML_VERSION_MAJOR, PML_VERSION_MINOR, PML_VERSION_PATCH);
}

const char *pml_status_name(pml_status status) {
  static const char *const names[] = {
      [PML_OK] = "ok",
      [PML_ERROR_INVALID_ARGUMENT] = "invalid argument",
      [PML_ERROR_INVALID_STATE] = "invalid state",
      [PML_ERROR_UNSUPPORTED] = "unsupported",
      [PML_ERROR_NOT_FOUND] = "not found",
      [PML_ERROR_OUT_OF_MEMORY] = "out of memory",
      [PML_ERROR_MORE_DATA] = "more data",
      [PML_ERROR_IO] = "input/output error",
      [PML_ERROR_TIMEOUT] = "timeout",
      [PML_ERROR_DEVICE_REMOVED] = "device removed",
      [PML_ERROR_PROVIDER] = "provider failure",
      [PML_ERROR_CANCELLED] = "cancelled",
  };
  return status < COUNT_OF(names) ? names[status] : "unknown status";
}

const char *pml_error_message(void) {
  return thread_message;
}

pml_status pml_fail(pml_status status, const char *format, ...) {
  char message[MESSAGE_CAPACITY];
  va_list arguments;
  va_start(arguments, format);
  int length = vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  if (length >= MESSAGE_CAPACITY) {
    /* Cut between characters, so that the message stays UTF-8. */
    size_t end = MESSAGE_CAPACITY - sizeof "...";
    while (end && (message[end] & 0xc0) == 0x80) end--;
    memcpy(message + end, "...", sizeof "...");
  }
  snprintf(thread_message, sizeof thread_message, "%s", length < 0 ? format : message);
  return status;
}

pml_status fail_out_of_memory(void) {
  return pml_fail(PML_ERROR_OUT_OF_MEMORY, "out of host memory");
}

pml_status status_from_errno(int error) {
  if (!error) return PML_OK;
  if (error == ENOMEM) return fail_out_of_memory();
  return pml_fail(error == ENOENT ? PML_ERROR_NOT_FOUND : PML_ERROR_IO, "%s", strerror(error));
}

pml_status fail_within(pml_status status, const char *format, ...) {
  if (status == PML_OK) return status;
  char context[MESSAGE_CAPACITY];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(context, sizeof context, format, arguments);
  va_end(arguments);
  return pml_fail(status, "%s: %s", context, thread_message);
}

static pml_status read_struct_size(const void *sized, uint32_t *out_size) {
  if (!sized) return fail_invalid("a required struct is null");
  memcpy(out_size, sized, sizeof *out_size);
  if (*out_size >= sizeof *out_size) return PML_OK;
  return fail_invalid("struct_size is %u; set it to the struct's sizeof", *out_size);
}

pml_status sized_read(const void *theirs, void *out_ours, size_t size) {
  uint32_t their_size = 0;
  memset(out_ours, 0, size);
  TRY(read_struct_size(theirs, &their_size));
  memcpy(out_ours, theirs, MIN(size, their_size));
  for (size_t at = size; at < their_size; at++)
    if (((const char *)theirs)[at])
      return pml_fail(PML_ERROR_UNSUPPORTED,
                      "the desc sets a field that this library does not know, at byte %zu", at);
  return PML_OK;
}

pml_status sized_write(const void *ours, size_t size, void *out_theirs) {
  uint32_t their_size = 0;
  TRY(read_struct_size(out_theirs, &their_size));
  memset(out_theirs, 0, their_size);
  memcpy(out_theirs, ours, MIN(size, their_size));
  memcpy(out_theirs, &their_size, sizeof their_size);
  return PML_OK;
}
