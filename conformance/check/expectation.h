/* The inputs of one run of a case, and what the reference makes of them. */
#ifndef CONFORMANCE_CHECK_EXPECTATION_H
#define CONFORMANCE_CHECK_EXPECTATION_H

#include "conformance/case.h"
#include "conformance/reference/array.h"

/* Reads as NaN in every float type. */
enum { POISON_BYTE = 0xff };

typedef struct expected_value {
  /* For a source: its bytes, with poison wherever no node reads. */
  uint8_t *bytes;
  uint64_t used_size; /* up to the last byte that is read */

  /* For a result. */
  const pml_buffer_tensor_desc *tensor;
  const test_node *producer;
  array *const *operands; /* the producer's inputs */
  array *elements;
  const size_t *offsets;
  const number *by_offset; /* made when a node reads it */
} expected_value;

/* An entry for each value. Only variables change from run to run. */
expected_value *expectation_of(arena *pool, const test_case *test, uint32_t run);

/* How many elements were compared with a bound, and how many could have had any value. */
typedef struct tally {
  uint64_t checked, open;
} tally;

/* Fills a result's elements with wrong values. */
void expectation_poison(const expected_value *expected, uint8_t *bytes);

/* Fails with a message that names the first wrong element. */
pml_status expectation_compare(const expected_value *expected, const uint8_t *bytes, tally *counts);

#endif
