/* Register tiles of sums, for matrix products and for depthwise convolutions. Without a dot product
 * instruction, x86 multiplies the even bytes and then the odd ones as 16-bit numbers, since its
 * instruction for bytes saturates. */
#include "providers/cpu/integer/kernels.h"

#if defined(CPU_FEATURE_DOT) || defined(__aarch64__)
enum { SPREAD = 1 };
#else
enum { SPREAD = 2 };
#endif

enum { MOST_SUMS = INTEGER_TILE_ROWS * STRIP_VECTORS };

ALWAYS_INLINE vint load_right(const int8_t *from, int half) {
  vushort bytes = (vushort)vector_load(from);
  if (SPREAD == 1) return (vint)bytes;
  return (vint)((vshort)(half ? bytes : bytes << 8) >> 8);
}

ALWAYS_INLINE vint accumulate(vint sums, vint left, vint right) {
  if (SPREAD == 1) return dot_bytes(sums, (vbyte)left, (vbyte)right);
  sums = dot_shorts(sums, (vshort)left, (vshort)right);
  return (vint)vector_rounded((vfloat)sums); /* or the compiler regroups the sums, and spills */
}

/* Memory that is fetched into the second-level cache meanwhile, `step` bytes on at each group. */
typedef struct upcoming {
  uintptr_t address;
  size_t step;
} upcoming;

ALWAYS_INLINE void multiply_tile(const integer_block *block, const integer_strip *strip,
                                 const int8_t *panels, size_t first_row, upcoming *next, int height,
                                 int width) {
  const size_t depth = block->depth, stride = block->left_stride, panel_size = depth * VECTOR_LANES;
  const uint8_t *left = block->left + first_row * stride;
  uintptr_t ahead = next->address;
  const size_t step = next->step;
  const int lines = height < INTEGER_TILE_ROWS ? width : 1;
  vint sums[MOST_SUMS];
  if (height == INTEGER_TILE_ROWS) integer_prefetch_rows(strip, first_row, height);
  integer_start_tile(strip, first_row, sums, height, width);
  const int8_t *end = panels + panel_size;
  do {
    UNROLL for (int i = 0; i < lines; i++) {
      dense_prefetch_far((const void *)(ahead + i * CPU_CACHE_LINE));
    }
    ahead += step;
    UNROLL for (int half = 0; half < SPREAD; half++) {
      vint right[STRIP_VECTORS];
      UNROLL for (int v = 0; v < width; v++) right[v] = load_right(panels + v * panel_size, half);
      UNROLL for (int row = 0; row < height; row++) {
        vint group = (vint)dot_splat(left + row * stride + half * depth);
        UNROLL for (int v = 0; v < width; v++) {
          sums[row * width + v] = accumulate(sums[row * width + v], group, right[v]);
        }
      }
      if (SPREAD == 2) OPAQUE(panels); /* loading again spares a register */
    }
    left += GROUP;
    panels += VECTOR_BYTES;
  } while (panels < end);
  next->address = ahead;
  integer_finish_tile(strip, first_row, sums, height, width);
}

ALWAYS_INLINE void multiply_strip(const integer_block *block, const integer_strip *strip,
                                  const int8_t *panels, int width) {
  const size_t rows = block->rows, tiles = divide_up(rows, INTEGER_TILE_ROWS);
  const size_t group_size = (size_t)width * VECTOR_BYTES;
  upcoming next = {(uintptr_t)panels + block->depth / GROUP * group_size,
                   divide_up(group_size, tiles)};
  size_t row = 0;
  for (; row + INTEGER_TILE_ROWS <= rows; row += INTEGER_TILE_ROWS)
    multiply_tile(block, strip, panels, row, &next, INTEGER_TILE_ROWS, width);
  if ((rows - row) & 4) multiply_tile(block, strip, panels, row, &next, 4, width), row += 4;
  if ((rows - row) & 2) multiply_tile(block, strip, panels, row, &next, 2, width), row += 2;
  if (row < rows) multiply_tile(block, strip, panels, row, &next, 1, width);
}

static void multiply(const integer_block *block) {
  integer_strip strip;
  integer_start_strips(&strip, &block->target);
  for (size_t column = 0; column < block->columns; column += STRIP_COLUMNS) {
    integer_move_strip(&strip, &block->target, column, MIN(STRIP_COLUMNS, block->columns - column));
#define MULTIPLY(width) multiply_strip(block, &strip, block->panels + column * block->depth, width)
    WITH_STRIP_WIDTH(&strip, MULTIPLY);
  }
}

/* Writes, for each position, words that hold a channel's bytes from the lines of one group. */
ALWAYS_INLINE void interleave_group(const integer_line *line, const uint8_t *const *inputs,
                                    size_t columns, vint *to, int width) {
  const vubyte flip = (vubyte){0} + line->flip, padding = (vubyte){0} + line->padding;
  const uint8_t *from[GROUP];
  UNROLL for (int i = 0; i < GROUP; i++) from[i] = inputs[i] ? inputs[i] + line->channel : NULL;
  const ptrdiff_t end = line->first_input + line->input_count, pitch = line->pitch;
  const size_t inside = (size_t)line->width;
  for (ptrdiff_t x = line->first_input; x < end; x++, to += SPREAD * width) {
    vubyte rows[GROUP];
    UNROLL for (int i = 0; i < GROUP; i++) {
      rows[i] = (size_t)x < inside && from[i]
                    ? bytes_load(from[i] + x * pitch, columns, (size_t)width * VECTOR_LANES)
                    : padding;
      rows[i] ^= flip;
    }
    vint words[4];
    bytes_interleave(rows, words);
    UNROLL for (int v = 0; v < width; v++) {
      to[v] = SPREAD == 1 ? words[v] : words[v] & 0xff00ff;
      if (SPREAD == 2) to[width + v] = (vint)((vushort)words[v] >> 8);
    }
  }
}

ALWAYS_INLINE void add_taps(const integer_line *line, const int8_t *panels, size_t first,
                            vint *sums, int height, int width) {
  const size_t position = (size_t)SPREAD * width, stride = line->stride * position;
  const size_t panel_size = line->taps * line->group_count * VECTOR_BYTES;
  const vint *words = (const vint *)line->scratch + first * stride;
  for (size_t tap = 0; tap < line->taps; tap++, words += line->dilation * position) {
    const vint *left = words;
    for (size_t group = 0; group < line->group_count; group++) {
      UNROLL for (int i = 0; i < SPREAD * width; i++) {
        const int v = i % width;
        vint right = load_right(panels + v * panel_size, i / width);
        UNROLL for (int row = 0; row < height; row++) {
          sums[row * width + v] = accumulate(sums[row * width + v], left[row * stride + i], right);
        }
      }
      left += line->input_count * position;
      panels += VECTOR_BYTES;
    }
  }
}

ALWAYS_INLINE void convolve_tile(const integer_line *line, const integer_strip *strip, size_t first,
                                 int height, int width) {
  vint sums[MOST_SUMS];
  integer_start_tile(strip, line->first_row + first, sums, height, width);
  if (line->zero_panels) { /* ~(~x + y) is x - y */
    UNROLL for (int i = 0; i < height * width; i++) sums[i] = ~sums[i];
    add_taps(line, line->zero_panels, first, sums, height, width);
    UNROLL for (int i = 0; i < height * width; i++) sums[i] = ~sums[i];
  }
  add_taps(line, line->panels, first, sums, height, width);
  integer_finish_tile(strip, line->first_row + first, sums, height, width);
}

ALWAYS_INLINE void convolve_strip(const integer_line *line, const integer_strip *strip, int width) {
  for (size_t group = 0; group < line->group_count; group++)
    interleave_group(line, line->inputs + group * GROUP, strip->columns,
                     (vint *)line->scratch + group * line->input_count * SPREAD * width, width);
  size_t row = 0;
  for (; row + INTEGER_TILE_ROWS <= line->rows; row += INTEGER_TILE_ROWS)
    convolve_tile(line, strip, row, INTEGER_TILE_ROWS, width);
  for (; row + 2 <= line->rows; row += 2) convolve_tile(line, strip, row, 2, width);
  if (row < line->rows) convolve_tile(line, strip, row, 1, width);
}

static void convolve_line(const integer_line *line, const integer_strip *strip) {
#define CONVOLVE(width) convolve_strip(line, strip, width)
  WITH_STRIP_WIDTH(strip, CONVOLVE);
}

const integer_kernels FEATURE_SYMBOL(integer_tiles) = {multiply, convolve_line, SPREAD, 1,
                                                       2.0 * VECTOR_BYTES / (SPREAD * SPREAD)};
