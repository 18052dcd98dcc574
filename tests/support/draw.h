/* Seeded random numbers, the same on every platform. */
#ifndef TESTS_SUPPORT_DRAW_H
#define TESTS_SUPPORT_DRAW_H

#include "base/hash.h"

/* In [0, bound). */
static inline uint32_t draw(uint32_t bound) {
  static uint64_t counter;
  counter++;
  return (uint32_t)(hash_64(&counter, sizeof counter) % bound);
}

#endif
