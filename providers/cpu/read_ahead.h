/* For a long run of memory that is read once. A core's own prefetching reaches about two thirds of
 * the speed. */
#ifndef CPU_READ_AHEAD_H
#define CPU_READ_AHEAD_H

#include "providers/cpu/kernel.h"

enum { READ_AHEAD_BYTES = 6 << 10 };

/* AMD's cores are as fast if the lines pass by the outer caches, which then keep what is reused.
 * Intel's lose half of their speed that way. */
ALWAYS_INLINE bool reads_past_caches(void) {
#ifdef __x86_64__
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

/* Asks for `size` bytes that lie `distance` on, and need not exist. */
ALWAYS_INLINE void read_ahead(const void *address, size_t distance, size_t size) {
  uintptr_t first = (uintptr_t)address + distance;
  if (reads_past_caches()) {
    UNROLL for (size_t i = 0; i < size; i += CPU_CACHE_LINE) {
      __builtin_prefetch((const void *)(first + i), 0, 0);
    }
  } else {
    UNROLL for (size_t i = 0; i < size; i += CPU_CACHE_LINE) {
      __builtin_prefetch((const void *)(first + i), 0, 2);
    }
  }
}

#endif
