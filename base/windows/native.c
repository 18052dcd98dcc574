#include "base/windows/native.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

#include "base/numeric.h"

#define SHARE_ALL (FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE)
#define LONG_PREFIX L"\\\\?\\"
#define LONG_NETWORK_PREFIX LONG_PREFIX L"UNC"

static void *allocate(arena *pool, size_t count, size_t item_size) {
  void *memory = arena_allocate(pool, count, item_size);
  if (!memory) SetLastError(ERROR_OUTOFMEMORY);
  return memory;
}

wchar_t *wide_from_utf8(arena *pool, const char *string) {
  int count = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, string, -1, NULL, 0);
  wchar_t *wide = count ? allocate(pool, count, sizeof *wide) : NULL;
  if (wide) MultiByteToWideChar(CP_UTF8, 0, string, -1, wide, count);
  return wide;
}

char *utf8_from_wide(arena *pool, const wchar_t *string) {
  int size = WideCharToMultiByte(CP_UTF8, 0, string, -1, NULL, 0, NULL, NULL);
  char *narrow = size ? allocate(pool, size, 1) : NULL;
  if (narrow) WideCharToMultiByte(CP_UTF8, 0, string, -1, narrow, size, NULL, NULL);
  return narrow;
}

static bool starts_with(const wchar_t *string, const wchar_t *prefix) {
  return wcsncmp(string, prefix, wcslen(prefix)) == 0;
}

wchar_t *native_path(arena *pool, const char *path) {
  enum { ROOM = COUNT_OF(LONG_NETWORK_PREFIX), SHORT_NAME_LENGTH = 12 };
  wchar_t *wide = wide_from_utf8(pool, path);
  DWORD count = wide ? GetFullPathNameW(wide, 0, NULL, NULL) : 0;
  wchar_t *full = count ? allocate(pool, ROOM + count, sizeof *full) : NULL;
  if (!full || !GetFullPathNameW(wide, count, full += ROOM, NULL)) return NULL;
  if (count < MAX_PATH - SHORT_NAME_LENGTH || starts_with(full, LONG_PREFIX)) return full;
  bool network = starts_with(full, L"\\\\");
  const wchar_t *prefix = network ? LONG_NETWORK_PREFIX : LONG_PREFIX;
  return wmemcpy(full + network - wcslen(prefix), prefix, wcslen(prefix));
}

char *portable_path(arena *pool, const wchar_t *path) {
  char *result = utf8_from_wide(pool, path);
  if (!result) return NULL;
  if (starts_with(path, LONG_NETWORK_PREFIX L"\\")) {
    result += wcslen(LONG_NETWORK_PREFIX) - 1;
    *result = '/';
  } else if (starts_with(path, LONG_PREFIX)) {
    result += wcslen(LONG_PREFIX);
  }
  for (char *at = result; (at = strchr(at, '\\'));) *at = '/';
  return result;
}

int open_path(const char *path, DWORD access, DWORD disposition, HANDLE *out_file) {
  arena scratch = {0};
  const wchar_t *native = native_path(&scratch, path);
  *out_file = native ? CreateFileW(native, access, SHARE_ALL, NULL, disposition,
                                   FILE_FLAG_BACKUP_SEMANTICS, NULL)
                     : INVALID_HANDLE_VALUE;
  int error = *out_file == INVALID_HANDLE_VALUE ? last_errno() : 0;
  arena_release(&scratch);
  return error;
}

wchar_t *module_path(arena *pool, const void *address) {
  const DWORD flags =
      GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
  HMODULE module = NULL;
  wchar_t *path = allocate(pool, LONGEST_WIDE_STRING, sizeof *path);
  bool found = path && (!address || GetModuleHandleExW(flags, address, &module)) &&
               GetModuleFileNameW(module, path, LONGEST_WIDE_STRING);
  return found ? path : NULL;
}

int last_errno(void) {
  switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_BAD_NETPATH: return ENOENT;
    case ERROR_ACCESS_DENIED: return EACCES;
    case ERROR_SHARING_VIOLATION:
    case ERROR_USER_MAPPED_FILE: return EBUSY;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS: return EEXIST;
    case ERROR_DIRECTORY: return ENOTDIR;
    case ERROR_COMMITMENT_LIMIT:
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY: return ENOMEM;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL: return ENOSPC;
    case ERROR_WRITE_PROTECT: return EROFS;
    case ERROR_FILENAME_EXCED_RANGE: return ENAMETOOLONG;
    case ERROR_NO_UNICODE_TRANSLATION: return EILSEQ;
    case ERROR_INVALID_NAME:
    case ERROR_BAD_PATHNAME: return EINVAL;
    default: return EIO;
  }
}

error_text last_error_text(void) {
  const DWORD flags =
      FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  DWORD code = GetLastError();
  wchar_t words[160];
  DWORD count = FormatMessageW(flags, NULL, code, 0, words, COUNT_OF(words), NULL);
  error_text result;
  int size = WideCharToMultiByte(CP_UTF8, 0, words, (int)count, result.string, sizeof result.string,
                                 NULL, NULL);
  snprintf(result.string + size, sizeof result.string - size, "(error %lu)", code);
  return result;
}

static LONG WINAPI end_process(EXCEPTION_POINTERS *crash) {
  TerminateProcess(GetCurrentProcess(), crash->ExceptionRecord->ExceptionCode);
  return EXCEPTION_EXECUTE_HANDLER;
}

void end_crashes_quietly(void) {
  SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
  SetUnhandledExceptionFilter(end_process);
}
