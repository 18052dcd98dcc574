/* What a tensor is filled with: a rule and a seed, so that a saved case stays small. The values
 * that a saved rule gives never change, so new ones need a new field. */
#ifndef CONFORMANCE_CONTENT_H
#define CONFORMANCE_CONTENT_H

#include <stdbool.h>

#include <portml/tensor.h>

typedef enum content_kind {
  CONTENT_UNIFORM, /* from low to high; for an integer type, as CONTENT_WHOLE */
  CONTENT_WHOLE,   /* whole numbers from low to high, as far as the type has them */
  CONTENT_SPREAD,  /* either sign, and magnitudes from 2^low to 2^high; integers of every length */
  CONTENT_LITERAL  /* the listed values, repeated */
} content_kind;

typedef struct content {
  content_kind kind;
  double low, high;
  uint32_t special_rate; /* 1 in this many is NaN, infinite, zero or an integer limit; 0 for none */
  uint32_t edge_rate;    /* likewise for floats at the edge of some range, or halfway */
  bool bfloat16_ties;    /* those halfway include bfloat16's */
  uint32_t seed;
  uint32_t literal_count;
  const double *literals;
} content;

#define UNIFORM(low, high) ((content){CONTENT_UNIFORM, low, high})
#define WHOLE(low, high) ((content){CONTENT_WHOLE, low, high})
#define SPREAD(low, high) ((content){CONTENT_SPREAD, low, high})

/* The element at an offset. Each `run` of a case draws afresh. */
pml_scalar content_element(const content *rule, pml_data_type type, uint32_t run, uint64_t offset);

/* Offsets count elements, of which a byte may hold two. */
pml_scalar element_load(pml_data_type type, const uint8_t *bytes, size_t offset);
void element_store(pml_data_type type, uint8_t *bytes, size_t offset, pml_scalar value);

#endif
