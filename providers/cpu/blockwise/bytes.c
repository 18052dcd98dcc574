/* Products with rounded rows on dot products of bytes. Runs are short and of one length, so the
 * inner loop reaches all of a tile's rows from one pointer. */
#include "providers/cpu/blockwise/bytes.h"
#include "providers/cpu/dot.h"

#if defined(CPU_VECTOR_AVX512) || defined(__aarch64__)
#define HEIGHTS(X) X(1) X(2) X(3) X(4) X(5) X(6)
enum { MOST_HEIGHT = 6 };
#else
#define HEIGHTS(X) X(1) X(2) X(3) X(4)
enum { MOST_HEIGHT = 4 };
#endif

enum { RUN = LEAST_SPAN, MOST_SUMS = MOST_HEIGHT * STRIP_VECTORS };

static void round_row(const blockwise_layout *layout, const blockwise_tiling *tiling,
                      const float *values, char *tile, size_t row) {
  round_records(layout, tiling, values, tile, row, RUN);
}

/* How a kernel finds the weights. Unpacked nibbles have a byte each, and so do not fill it. */
typedef enum storage { NIBBLES, BYTES, UNPACKED_NIBBLES, UNPACKED_BYTES } storage;

ALWAYS_INLINE bool is_small(storage kind) {
  return kind == NIBBLES || kind == UNPACKED_NIBBLES;
}

ALWAYS_INLINE bool is_unpacked(storage kind) {
  return kind >= UNPACKED_NIBBLES;
}

/* Four of the depth. Arm's products take whole bytes as signed, and so without their bias. */
ALWAYS_INLINE vbyte load_quad(const char *lines, int quad, size_t column, storage kind) {
  if (kind == NIBBLES) return load_nibbles(lines, quad, column);
  vuint words = blockwise_words(lines, quad, column);
  return (vbyte)(DOT_LEFT_IS_SIGNED && !is_small(kind) ? words ^ 0x80808080 : words);
}

#if !defined(CPU_FEATURE_DOT) && (defined(CPU_VECTOR_AVX512) || defined(CPU_VECTOR_AVX2))
/* With no dot product instruction, a run of small products is summed in 16 bits. */
ALWAYS_INLINE void add_small_run(vint *sums, const char *lines, const char *runs, size_t column,
                                 int height, storage kind) {
  UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
    vbyte weights[RUN / 4];
    UNROLL for (int quad = 0; quad < RUN / 4; quad++) {
      weights[quad] = load_quad(lines, quad, column + v * VECTOR_LANES, kind);
    }
    UNROLL for (int row = 0; row < height; row++) {
      vshort pairs = {0};
      UNROLL for (int quad = 0; quad < RUN / 4; quad++) {
        pairs += (vshort)X86_VECTOR(maddubs_epi16, weights[quad],
                                    dot_splat(runs + row * RUN + 4 * quad));
      }
      int i = row * STRIP_VECTORS + v;
      sums[i] = dot_shorts(sums[i], pairs, (vshort){0} + 1);
      __asm__("" : "+v"(sums[i]), "+r"(runs)); /* or GCC loads all the rows at once, and spills */
    }
  }
}
#define SUMS_IN_SHORTS
#endif

ALWAYS_INLINE void add_run(vint *sums, const char *lines, const char *runs, size_t column,
                           int height, storage kind) {
#ifdef SUMS_IN_SHORTS
  if (is_small(kind)) {
    add_small_run(sums, lines, runs, column, height, kind);
    return;
  }
#endif
  UNROLL for (int quad = 0; quad < RUN / 4; quad++) {
    vbyte weights[STRIP_VECTORS];
    UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
      weights[v] = load_quad(lines, quad, column + v * VECTOR_LANES, kind);
    }
    UNROLL for (int i = 0; i < height * STRIP_VECTORS; i++) {
      sums[i] = dot_bytes(sums[i], weights[i % STRIP_VECTORS],
                          dot_splat(runs + i / STRIP_VECTORS * RUN + 4 * quad));
    }
  }
}

ALWAYS_INLINE void add_record(vfloat *totals, const blockwise_layout *layout, const char *record,
                              const char *tile, size_t column, int height, storage kind) {
  const rounding *roundings = (const rounding *)tile;
  vint sums[MOST_SUMS];
  UNROLL for (int i = 0; i < height * STRIP_VECTORS; i++) {
    bool biased = !DOT_LEFT_IS_SIGNED || is_small(kind);
    sums[i] = (vint){0} + (biased ? roundings[i / STRIP_VECTORS].start : 0);
  }
  const int run_lines = kind == NIBBLES ? RUN / 8 : RUN / 4;
  const char *runs = (const char *)(roundings + height), *lines = record;
  do {
    if (!is_unpacked(kind)) read_ahead(lines, READ_AHEAD_BYTES, run_lines * LINE_BYTES);
    add_run(sums, lines, runs, column, height, kind);
    runs += height * RUN;
    lines += run_lines * LINE_BYTES;
  } while (lines < record + layout->scales_offset);
  if (!is_unpacked(kind)) read_ahead(lines, READ_AHEAD_BYTES, LINE_BYTES);

  UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
    size_t at = column + v * VECTOR_LANES;
    vfloat scales = blockwise_scales(layout, record, at), products[MOST_HEIGHT];
    UNROLL for (int row = 0; row < height; row++) {
      products[row] = vector_from_int(sums[row * STRIP_VECTORS + v]);
    }
    if (__builtin_expect(!blockwise_is_centered(layout), false)) {
      vfloat zeros = zeros_per_middle(layout, record, at, is_small(kind) ? 4 : 8);
      UNROLL for (int row = 0; row < height; row++) {
        products[row] = vector_fma(zeros, vector_splat((float)roundings[row].start), products[row]);
      }
    }
    UNROLL for (int row = 0; row < height; row++) {
      int i = row * STRIP_VECTORS + v;
      totals[i] = vector_fma(products[row], scales * roundings[row].scale, totals[i]);
    }
  }
}

/* Tiles of unpacked weights share the fetching of `upcoming`. */
ALWAYS_INLINE void multiply_tiles(const blockwise_part *part, blockwise_layout layout,
                                  const char *records, int height, storage kind) {
  if (is_unpacked(kind)) layout.scale_type = PML_FLOAT32;
  const char *end = records + part->record_count * layout.record_size, *tiles = part->tiles;
  size_t fetched = 0, upcoming_step = divide_up(part->layout.record_size * height, part->rows);
  for (size_t row = 0; row < part->rows; row += height, tiles += part->tiling.stride) {
    int rows = (int)MIN(part->rows - row, (size_t)height);
    for (size_t column = 0; column < part->columns; column += STRIP) {
      dense_target target = dense_target_at(&part->target, row, column);
      if (is_unpacked(kind)) dense_prefetch_target(&target, rows, STRIP_VECTORS);
      vfloat totals[MOST_SUMS];
      UNROLL for (int i = 0; i < height * STRIP_VECTORS; i++) totals[i] = vector_zero();
      const char *tile = tiles;
      for (const char *record = records; record < end; record += layout.record_size) {
        add_record(totals, &layout, record, tile, column, height, kind);
        tile += part->tiling.record_size;
        if (!is_unpacked(kind) || column) continue;
        blockwise_fetch_upcoming(part, fetched, upcoming_step);
        fetched += upcoming_step;
      }
      dense_finish_tile(&target, totals, rows, MIN(part->columns - column, STRIP), height,
                        STRIP_VECTORS);
    }
  }
}

#define X(height)                                                                                  \
  static void multiply_##height(const blockwise_part *part) {                                      \
    if (part->layout.bits == 4)                                                                    \
      multiply_tiles(part, part->layout, part->records, height, NIBBLES);                          \
    else                                                                                           \
      multiply_tiles(part, part->layout, part->records, height, BYTES);                            \
  }
HEIGHTS(X)
#undef X

static void multiply_few(const blockwise_part *part) {
  static void (*const by_height[])(const blockwise_part *) = {
#define X(height) multiply_##height,
      HEIGHTS(X)
#undef X
  };
  by_height[part->tiling.height - 1](part);
}

static void multiply_many(const blockwise_part *part) {
  if (part->layout.bits == 4)
    multiply_tiles(part, unpack_bytes(part, false), part->unpacked, MOST_HEIGHT, UNPACKED_NIBBLES);
  else
    multiply_tiles(part, unpack_bytes(part, false), part->unpacked, MOST_HEIGHT, UNPACKED_BYTES);
}

static const blockwise_form any_height = {round_row, 1, MOST_HEIGHT, 1, sizeof(rounding)},
                            full_height = {round_row, MOST_HEIGHT, MOST_HEIGHT, 1,
                                           sizeof(rounding)};

const blockwise_family FEATURE_SYMBOL(blockwise_bytes) = {
    {"matmul.blockwise.int8.stream", &any_height, multiply_few, 0, 4 * VECTOR_LANES},
    {"matmul.blockwise.int8", &full_height, multiply_many, 1, 6 * VECTOR_LANES},
    (size_t)8 * MOST_HEIGHT};
