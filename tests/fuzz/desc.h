/* The input of the desc target: a conformance case to start from, then edits to its desc. Random
 * structs would nearly all fail the first rule; these get deep into validation, or past it. */
#ifndef TESTS_FUZZ_DESC_H
#define TESTS_FUZZ_DESC_H

#include <stdint.h>

typedef struct desc_start {
  uint8_t operator_index, type, variant, seed;
} desc_start;

typedef struct desc_edit {
  uint8_t place; /* among the desc's 32-bit words and pointers */
  uint8_t how;
  uint8_t value[4];
} desc_edit;

#endif
