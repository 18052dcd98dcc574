/* The innermost integer products, which are compiled for each feature.
 *
 * The right operand is signed, and packed in panels: {panel, depth / 4, the panel's columns, 4},
 * padded with zeros. The left one has the sign that dot_bytes takes, or for AMX either. */
#ifndef CPU_INTEGER_KERNELS_H
#define CPU_INTEGER_KERNELS_H

#include "providers/cpu/amx.h"
#include "providers/cpu/integer/finish.h"

enum { GROUP = 4 };

/* A row's depth is `count` runs of `size` bytes, at offsets from the row's start, the first of
 * which is 0. The size is a multiple of GROUP, and for AMX of its chunk. */
typedef struct integer_runs {
  const size_t *offsets;
  size_t count, size;
} integer_runs;

/* How much of a run one tile takes. */
static inline size_t integer_amx_chunk(size_t run_size) {
  return round_up(divide_up(run_size, divide_up(run_size, AMX_ROW_BYTES)), GROUP);
}

/* Rows by panels. Rows start at multiples of the stride, which are their places, and may overlap.
 */
typedef struct integer_block {
  const uint8_t *left;
  size_t left_stride;
  const uint32_t *places; /* rising; null if each row's is its number */
  size_t place_count;     /* that can be read, which is at least the kernels' `least_places` */
  integer_runs runs;
  bool left_is_signed;
  const int8_t *panels;
  size_t rows, columns, depth; /* the depth is the panels' */
  integer_target target;
  int8_t *spread_panels; /* room for a strip's, if the kernels spread */
} integer_block;

/* Part of a line of a depthwise convolution's output, for one strip of channels. The input under it
 * is a list of lines, which are taken a group at a time. */
typedef struct integer_line {
  const uint8_t *const *inputs; /* at position 0; null in the padding and past the last */
  size_t group_count, channel;
  ptrdiff_t first_input, input_count, width, pitch; /* positions, and bytes between two */
  size_t taps, stride, dilation;                    /* along the line */
  bool slides; /* three adjacent taps by up to three lines give bytes, at a stride of 1 or 2 */
  uint8_t flip;
  vubyte padding;            /* as the input has it */
  const int8_t *panels;      /* whose depth is {tap, line} */
  const int8_t *zero_panels; /* the same with the weights' zero points; may be null */
  size_t first_row, rows;
  void *scratch; /* `spread` words for each input position, channel of a strip and group */
} integer_line;

typedef struct integer_kernels {
  void (*multiply)(const integer_block *block);
  /* May be null. It is faster, takes rows that are not spread, and is exact if no two weights
   * that share half a group add up to more than 128 in magnitude. */
  void (*multiply_small)(const integer_block *block);
  void (*convolve_line)(const integer_line *line, const integer_strip *strip);
  /* Where it is 2, `multiply` takes rows that hold their even bytes, widened to 16 bits. The odd
   * ones lie likewise in a second list of runs, which follows the first at one distance. */
  size_t spread;
  size_t least_places;
  double products_per_cycle;
} integer_kernels;

#define integer_vector_kernels(compiler)                                                           \
  (cpu_has(compiler, CPU_DOT) ? WITH_DOT(integer_tiles) : WITH_PLAIN(integer_tiles))
DECLARE_FOR_FEATURES(const integer_kernels, integer_tiles);

#endif
