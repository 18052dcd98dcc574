/* The innermost product: staged rows by some panels, with the start of the epilogue. */
#ifndef CPU_BFLOAT16_PRODUCT_H
#define CPU_BFLOAT16_PRODUCT_H

#include "providers/cpu/bfloat16/run.h"

/* Left rows may be read up to the next multiple of this. */
enum { BFLOAT16_ROW_UNIT = 16 };

/* Contiguous rows, `stride` bytes apart. Null data stands for zeros. */
typedef struct bfloat16_rows {
  char *data;
  size_t stride;
  bool is_bfloat16;
} bfloat16_rows;

/* Where sums go, as activation(clamp(sum + bias + addend)). */
typedef struct bfloat16_target {
  bfloat16_rows output, bias, addend;
  bool clamps;
  float low, high;
  dense_activation activation;
  const uint32_t *places; /* the row for each left row, or PML_NONE; null if they are the same */
  bool is_plain;          /* float32 with nothing to apply, and room for whole tiles */
  size_t rows_ahead;      /* if not 0, the output and the addend are fetched ahead of their use */
} bfloat16_target;

/* Step i * tap_count + t of row r starts at left[i * step_stride + taps[t] + r * left_stride]. */
typedef struct bfloat16_product {
  const uint16_t *left;
  size_t left_stride, step_stride;
  const size_t *taps;
  size_t tap_count, step_count;
  size_t rows, columns;
  const uint16_t *panels;
  size_t panel_stride;
  bfloat16_target target;
  /* Memory that will be needed next, and is fetched into the second-level cache meanwhile. */
  const void *upcoming;
  size_t upcoming_size;
} bfloat16_product;

#define bfloat16_multiply FEATURE_SYMBOL(bfloat16_multiply)
void bfloat16_multiply(const bfloat16_product *given);

#endif
