/* Control of the running core. */
#ifndef CPU_PROCESSOR_H
#define CPU_PROCESSOR_H

#include <stdint.h>

/* A float mode is the thread's rounding, trapping and flushing controls. Kernels run under one of
 * these two, whatever the application has set. */
#ifdef __aarch64__

enum { FLOAT_MODE_EXACT = 0, FLOAT_MODE_FLUSH = 1 << 24 };

static inline uint32_t processor_float_mode(void) {
  uint64_t mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return (uint32_t)mode;
}

static inline void processor_set_float_mode(uint32_t mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)mode) : "memory");
}

static inline void processor_relax(void) {
  __asm__ volatile("isb");
}

#else

#include <xmmintrin.h>

enum { FLOAT_MODE_EXACT = 0x1f80, FLOAT_MODE_FLUSH = FLOAT_MODE_EXACT | 0x8040 };

static inline uint32_t processor_float_mode(void) {
  return _mm_getcsr() & ~(uint32_t)_MM_EXCEPT_MASK;
}

static inline void processor_set_float_mode(uint32_t mode) {
  _mm_setcsr(mode | (_mm_getcsr() & _MM_EXCEPT_MASK));
}

static inline void processor_relax(void) {
  _mm_pause();
}

#endif

#endif
