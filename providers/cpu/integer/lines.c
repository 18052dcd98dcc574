/* Lines of depthwise convolutions. A word holds one channel's bytes from a group of input lines, so
 * that a dot product takes a whole column of taps. */
#include "providers/cpu/integer/accumulate.h"

/* The lines of a group, at a strip's channels. One that is absent repeats the padding. */
typedef struct line_group {
  const uint8_t *inputs[GROUP];
  ptrdiff_t pitches[GROUP];
  size_t width, columns;
  vubyte flip;
  vint padding;
} line_group;

ALWAYS_INLINE line_group find_group(const integer_line *line, size_t index, size_t columns) {
  const vubyte flip = (vubyte){0} + line->flip;
  line_group group = {{0}, {0}, (size_t)line->width, columns, flip, (vint)(line->padding ^ flip)};
  UNROLL for (int i = 0; i < GROUP; i++) {
    const uint8_t *input = line->inputs[index * GROUP + i];
    group.inputs[i] = input ? input + line->channel : (const uint8_t *)&line->padding;
    group.pitches[i] = input ? line->pitch : 0;
  }
  return group;
}

/* Gives the SPREAD * width vectors at a position. Only the first `count` lines have weights. */
ALWAYS_INLINE void load_words(const line_group *group, ptrdiff_t x, int count, int width,
                              vint *out_words) {
  vint words[4] = {group->padding, group->padding, group->padding, group->padding};
  if (__builtin_expect((size_t)x < group->width, true)) {
    vubyte rows[GROUP] = {{0}};
    UNROLL for (int i = 0; i < count; i++) {
      const uint8_t *from = group->inputs[i] + x * group->pitches[i];
      rows[i] = bytes_load(from, group->columns, (size_t)width * VECTOR_LANES) ^ group->flip;
    }
    bytes_interleave(rows, words);
  }
  UNROLL for (int i = 0; i < SPREAD * width; i++) out_words[i] =
      spread_left(words[i % width], i / width);
}

/* Three taps by up to three lines slide along in registers. */
ALWAYS_INLINE void slide(const integer_line *line, const integer_strip *given, int stride,
                         int width) {
  enum { TAPS = 3, MOST_WORDS = SPREAD * STRIP_VECTORS };
  const integer_strip copy = *given, *strip = &copy; /* which no store can alias */
  const line_group group = find_group(line, 0, strip->columns);
  vint weights[TAPS][MOST_WORDS], window[TAPS][MOST_WORDS];
  UNROLL for (int i = 0; i < SPREAD * width * TAPS; i++) {
    const int tap = i % TAPS, word = i / TAPS;
    vint bytes = (vint)vector_load(line->panels + (word % width * TAPS + tap) * VECTOR_BYTES);
    weights[tap][word] = spread_right(bytes, word / width);
  }
  ptrdiff_t x = line->first_input;
  UNROLL for (int tap = stride; tap < TAPS; tap++)
      load_words(&group, x++, TAPS, width, window[tap]);
  for (size_t row = line->first_row, end = row + line->rows; row < end; row++) {
    vint sums[STRIP_VECTORS];
    UNROLL for (int v = 0; v < width; v++) sums[v] = integer_offsets(strip, 0, v, false);
    UNROLL for (int tap = 0; tap < TAPS; tap++) {
      if (tap + stride >= TAPS) load_words(&group, x++, TAPS, width, window[tap]);
      UNROLL for (int i = 0; i < SPREAD * width; i++) {
        if (tap + stride < TAPS) window[tap][i] = window[tap + stride][i];
        sums[i % width] = accumulate(sums[i % width], window[tap][i], weights[tap][i], SPREAD);
      }
    }
    integer_finish_tile_as(strip, INTEGER_BYTES, row, sums, 1, width);
  }
}

/* Any other filter reads its words from scratch memory, as {group, position, word}. */
ALWAYS_INLINE void store_words(const integer_line *line, size_t columns, int width) {
  vint *to = line->scratch;
  for (size_t index = 0; index < line->group_count; index++) {
    const line_group group = find_group(line, index, columns);
    const ptrdiff_t end = line->first_input + line->input_count;
    for (ptrdiff_t x = line->first_input; x < end; x++, to += SPREAD * width)
      load_words(&group, x, GROUP, width, to);
  }
}

ALWAYS_INLINE void add_taps(const integer_line *line, const int8_t *panels, size_t first,
                            vint *sums, int height, int width) {
  const size_t position = (size_t)SPREAD * width, stride = line->stride * position;
  const size_t panel_size = line->taps * line->group_count * VECTOR_BYTES;
  const vint *words = (const vint *)line->scratch + first * stride;
  for (size_t tap = 0; tap < line->taps; tap++, words += line->dilation * position) {
    for (size_t group = 0; group < line->group_count; group++, panels += VECTOR_BYTES) {
      UNROLL for (int half = 0; half < SPREAD; half++) {
        const vint *left = words + group * line->input_count * position + half * width;
        vint right[STRIP_VECTORS];
        UNROLL for (int v = 0; v < width; v++) {
          right[v] = spread_right((vint)vector_load(panels + v * panel_size), half);
        }
        UNROLL for (int row = 0; row < height; row++, left += stride) {
          OPAQUE(left);
          UNROLL for (int v = 0; v < width; v++) {
            sums[row * width + v] = accumulate(sums[row * width + v], left[v], right[v], SPREAD);
          }
        }
      }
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

ALWAYS_INLINE void convolve_tiles(const integer_line *line, const integer_strip *strip, int width) {
  store_words(line, strip->columns, width);
  size_t row = 0;
  for (; row + INTEGER_TILE_ROWS <= line->rows; row += INTEGER_TILE_ROWS)
    convolve_tile(line, strip, row, INTEGER_TILE_ROWS, width);
  for (; row + 2 <= line->rows; row += 2) convolve_tile(line, strip, row, 2, width);
  if (row < line->rows) convolve_tile(line, strip, row, 1, width);
}

static __attribute__((noinline)) void slide_line(const integer_line *line,
                                                 const integer_strip *strip) {
#define SLIDE(width)                                                                               \
  (line->stride == 1 ? slide(line, strip, 1, width) : slide(line, strip, 2, width))
  WITH_STRIP_WIDTH(strip, SLIDE);
}

void FEATURE_SYMBOL(integer_convolve_line)(const integer_line *line, const integer_strip *strip) {
#define CONVOLVE(width) convolve_tiles(line, strip, width)
  if (line->slides)
    slide_line(line, strip);
  else
    WITH_STRIP_WIDTH(strip, CONVOLVE);
}
