/* The ways of multiplying rows by blockwise weights. Each has its own form for the rows, which a
 * step before the product prepares: tiles of equal height, padded with zeros to whole records. */
#ifndef CPU_BLOCKWISE_METHOD_H
#define CPU_BLOCKWISE_METHOD_H

#include "providers/cpu/blockwise/weights.h"
#include "providers/cpu/dense/finish.h"
#include "providers/cpu/read_ahead.h"

/* Registers hold the sums for a strip of a panel's columns. */
enum { STRIP_VECTORS = 2, STRIP = STRIP_VECTORS * VECTOR_LANES };

typedef struct blockwise_tiling {
  size_t height, count;
  size_t record_size; /* what a tile has for each record of the weights */
  size_t stride;      /* in bytes, as is the one above */
} blockwise_tiling;

/* Some tiles by some records of one panel. */
typedef struct blockwise_part {
  blockwise_layout layout;
  blockwise_tiling tiling;
  const char *tiles, *records;
  size_t rows, columns, record_count;
  dense_target target;
  char *unpacked;       /* room for the records, with the method's `unpacked_size` */
  const char *upcoming; /* the next part's records */
} blockwise_part;

/* Writes row `row` of a tile from `values`, which are padded to whole records. */
typedef void blockwise_preparer(const blockwise_layout *layout, const blockwise_tiling *tiling,
                                const float *values, char *tile, size_t row);

typedef struct blockwise_form {
  blockwise_preparer *prepare;
  size_t least_height, most_height;
  size_t value_size, record_overhead; /* of a row, in bytes */
} blockwise_form;

typedef struct blockwise_method {
  const char *name;
  const blockwise_form *form;
  void (*multiply)(const blockwise_part *part);
  size_t unpacked_size; /* of a weight; 0 if it reads the records where they lie */
  double speed;         /* multiply-adds in a cycle, roughly */
} blockwise_method;

/* A few rows read each weight once, so memory sets their pace. Many unpack it into the cache. */
typedef struct blockwise_family {
  blockwise_method few, many;
  size_t most_few_rows;
} blockwise_family;

#define blockwise_floats ISA_SYMBOL(blockwise_floats)
extern const blockwise_family blockwise_floats;
DECLARE_FOR_FEATURES(const blockwise_family, blockwise_bytes);
DECLARE_FOR_FEATURES(const blockwise_method, blockwise_amx);

/* The prepared rows of the step's first input. Products that have the same ones share them. */
#define blockwise_emit_rows ISA_SYMBOL(blockwise_emit_rows)
ir_view blockwise_emit_rows(cpu_compiler *compiler, const ir_step *step,
                            const blockwise_layout *layout, const blockwise_form *form,
                            const blockwise_tiling *tiling);

ALWAYS_INLINE void blockwise_fetch_upcoming(const blockwise_part *part, size_t first, size_t size) {
  for (size_t i = 0; i < size; i += CPU_CACHE_LINE)
    dense_prefetch_far((const void *)((uintptr_t)part->upcoming + first + i));
}

#endif
