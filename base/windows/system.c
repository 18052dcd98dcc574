#include "base/system.h"

#include <malloc.h>

#include "base/windows/native.h"

void *system_allocate(size_t size, size_t alignment) {
  return _aligned_malloc(size, alignment);
}

void system_free(void *memory) {
  _aligned_free(memory);
}

uint32_t system_processor_count(void) {
  GROUP_AFFINITY allowed;
  return GetThreadGroupAffinity(GetCurrentThread(), &allowed) ? __builtin_popcountll(allowed.Mask)
                                                              : 1;
}

uint64_t system_time_ns(void) {
  LARGE_INTEGER now, frequency;
  QueryPerformanceCounter(&now);
  QueryPerformanceFrequency(&frequency);
  uint64_t ticks = now.QuadPart, per_second = frequency.QuadPart;
  return ticks / per_second * 1000000000u + ticks % per_second * 1000000000u / per_second;
}

void system_at_fork(void (*prepare)(void), void (*in_parent)(void), void (*in_child)(void)) {
  (void)prepare, (void)in_parent, (void)in_child;
}

/* Such a process gets its environment from a user whose other programs have fewer rights. */
static bool is_elevated(void) {
  HANDLE token;
  TOKEN_ELEVATION_TYPE type = TokenElevationTypeFull;
  DWORD size;
  if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token)) return true;
  GetTokenInformation(token, TokenElevationType, &type, sizeof type, &size);
  CloseHandle(token);
  return type == TokenElevationTypeFull;
}

const char *system_environment(arena *pool, const char *name) {
  if (is_elevated()) return NULL;
  const wchar_t *key = wide_from_utf8(pool, name);
  DWORD count = key ? GetEnvironmentVariableW(key, NULL, 0) : 0;
  wchar_t *value = count > 1 ? ARENA_NEW(pool, wchar_t, count) : NULL;
  return value && GetEnvironmentVariableW(key, value, count) ? utf8_from_wide(pool, value) : NULL;
}
