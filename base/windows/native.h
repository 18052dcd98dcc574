/* Between the library's UTF-8 and errno values, and Windows' UTF-16 and error codes. */
#ifndef BASE_WINDOWS_NATIVE_H
#define BASE_WINDOWS_NATIVE_H

#include <windows.h>

#include "base/arena.h"

/* Each gives null on failure, with the cause in GetLastError. */
wchar_t *wide_from_utf8(arena *pool, const char *string);
char *utf8_from_wide(arena *pool, const wchar_t *string);

/* Absolute, with backslashes, and in the form that lifts the length limit where that is needed. */
wchar_t *native_path(arena *pool, const char *path);

/* The other way: UTF-8 with '/' between its parts. */
char *portable_path(arena *pool, const wchar_t *path);

/* Lets others read, write and delete the file meanwhile. Gives 0 or an errno value. */
int open_path(const char *path, DWORD access, DWORD disposition, HANDLE *out_file);

static inline uint64_t join_halves(DWORD high, DWORD low) {
  return (uint64_t)high << 32 | low;
}

/* The file of the library that holds an address, or of the program for null. */
wchar_t *module_path(arena *pool, const void *address);

/* The errno value nearest to GetLastError. */
int last_errno(void);

/* The system's words for GetLastError. Use as last_error_text().string. */
typedef struct error_text {
  char string[512];
} error_text;
error_text last_error_text(void);

/* For a child process: a crash ends it at once, with no dialog and no debugger. */
void end_crashes_quietly(void);

/* Whether a process's exit code is that of an unhandled exception. */
static inline bool exit_code_is_crash(DWORD code) {
  return code & ERROR_SEVERITY_WARNING;
}

/* The most UTF-16 units in a path or an environment variable, with the terminating zero. */
enum { LONGEST_WIDE_STRING = 32768 };

#endif
