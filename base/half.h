/* IEEE 754 binary16, as bits. */
#ifndef BASE_HALF_H
#define BASE_HALF_H

#include <stdint.h>

float half_to_float(uint16_t bits);

/* Rounds once, to nearest even. A float converts to double exactly, so this serves both. */
uint16_t half_from_double(double value);

#endif
