/* Seeded random numbers (SplitMix64), the same on every platform. C leaves the order of function
 * arguments and initializers open, so no expression may draw twice. */
#ifndef CONFORMANCE_RANDOM_H
#define CONFORMANCE_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

typedef struct dice {
  uint64_t state;
} dice;

static inline uint64_t roll(dice *r) {
  uint64_t x = r->state += UINT64_C(0x9e3779b97f4a7c15);
  x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
  x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
  return x ^ x >> 31;
}

/* Both ends are included. */
static inline uint32_t roll_between(dice *r, uint32_t low, uint32_t high) {
  return low + (uint32_t)(roll(r) % ((uint64_t)high - low + 1));
}

static inline bool roll_one_in(dice *r, uint32_t count) {
  return roll(r) % count == 0;
}

static inline double roll_real(dice *r, double low, double high) {
  double offset = (high - low) * ((double)(roll(r) >> 11) * 0x1p-53);
  return low + offset;
}

#endif
