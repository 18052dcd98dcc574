/* The 16-bit floats, as bits: IEEE 754 binary16, and bfloat16, which is the top of a float. */
#ifndef BASE_HALF_H
#define BASE_HALF_H

#include <stdint.h>

float half_to_float(uint16_t bits);
float bfloat16_to_float(uint16_t bits);

/* These round once, to nearest even. A float converts to double exactly, so they serve both. */
uint16_t half_from_double(double value);
uint16_t bfloat16_from_double(double value);

#endif
