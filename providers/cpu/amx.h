/* AMX's tile operations, for sources of the `amx` feature. Its baseline build does them in plain C,
 * on narrower vectors, so a kernel must not assume that a tile's row is one vector.
 *
 * There are eight tiles, which constant expressions name. A product adds, to row m and column n of
 * `sums`, the dot product of row m of `left` and the 4-byte groups n of all of `right`'s rows.
 * A task calls amx_begin and amx_end around its work, and never cpu_pool_yield between them. */
#ifndef CPU_AMX_H
#define CPU_AMX_H

#include "providers/cpu/vector.h"

enum {
  AMX_TILES = 8,
  AMX_ROWS = 16,
  AMX_ROW_BYTES = 64,
  AMX_COLUMNS = 16,
  AMX_TILE_BYTES = AMX_ROWS * AMX_ROW_BYTES
};

/* As the processor reads it. */
typedef struct amx_shapes {
  _Alignas(64) uint8_t palette;
  uint8_t reserved[15];
  uint16_t row_bytes[16];
  uint8_t rows[16];
} amx_shapes;
_Static_assert(sizeof(amx_shapes) == 64, "the processor reads one cache line");

/* Every tile at its full size. */
static inline amx_shapes amx_full_shapes(void) {
  amx_shapes shapes = {.palette = 1};
  for (int tile = 0; tile < AMX_TILES; tile++)
    shapes.row_bytes[tile] = AMX_ROW_BYTES, shapes.rows[tile] = AMX_ROWS;
  return shapes;
}

#ifdef CPU_VECTOR_AVX512

/* A task's local variable, which every operation takes. */
typedef struct amx_unit {
  char unused;
} amx_unit;

/* Zeroes the tiles. It takes about a hundred cycles. */
ALWAYS_INLINE void amx_begin(amx_unit *unit, const amx_shapes *shapes) {
  (void)unit;
  __asm__ volatile("ldtilecfg %0" : : "m"(*shapes));
}

ALWAYS_INLINE void amx_end(amx_unit *unit) {
  (void)unit;
  __asm__ volatile("tilerelease");
}

/* GCC's intrinsics do not say that they touch memory. */
#define AMX_TRANSFER(text, unit, tile, address, stride)                                            \
  __asm__ volatile(text : : "r"(address), "r"((int64_t)(stride)), "i"(tile), "X"(unit) : "memory")
#define AMX_PRODUCT(name, unit, sums, left, right)                                                 \
  __asm__ volatile(name " %%tmm%c2, %%tmm%c1, %%tmm%c0"                                            \
                   :                                                                               \
                   : "i"(sums), "i"(left), "i"(right), "X"(unit))

#define AMX_ZERO(unit, tile) __asm__ volatile("tilezero %%tmm%c0" : : "i"(tile), "X"(unit))
#define AMX_LOAD(...) AMX_TRANSFER("tileloadd (%0,%1,1), %%tmm%c2", __VA_ARGS__)
#define AMX_LOAD_ONCE(...) AMX_TRANSFER("tileloaddt1 (%0,%1,1), %%tmm%c2", __VA_ARGS__)
#define AMX_STORE(...) AMX_TRANSFER("tilestored %%tmm%c2, (%0,%1,1)", __VA_ARGS__)
#define AMX_DOT_UINT8_INT8(...) AMX_PRODUCT("tdpbusd", __VA_ARGS__)
#define AMX_DOT_INT8_INT8(...) AMX_PRODUCT("tdpbssd", __VA_ARGS__)
#define AMX_DOT_INT8_UINT8(...) AMX_PRODUCT("tdpbsud", __VA_ARGS__)
#define AMX_DOT_BF16(...) AMX_PRODUCT("tdpbf16ps", __VA_ARGS__)

#else

typedef union amx_row {
  uint8_t bytes[AMX_ROW_BYTES];
  uint16_t halves[AMX_ROW_BYTES / 2];
  uint32_t words[AMX_COLUMNS];
  float floats[AMX_COLUMNS];
} amx_row;

typedef struct amx_unit {
  amx_shapes shapes;
  amx_row tiles[AMX_TILES][AMX_ROWS];
} amx_unit;

static inline void amx_begin(amx_unit *unit, const amx_shapes *shapes) {
  unit->shapes = *shapes;
  memset(unit->tiles, 0, sizeof unit->tiles);
}

static inline void amx_end(amx_unit *unit) {
  unit->shapes = (amx_shapes){0};
}

static inline void emulate_load(amx_unit *unit, int tile, const void *from, int64_t stride) {
  for (int row = 0; row < unit->shapes.rows[tile]; row++)
    memcpy(&unit->tiles[tile][row], (const char *)from + row * stride,
           unit->shapes.row_bytes[tile]);
}

static inline void emulate_store(const amx_unit *unit, int tile, void *to, int64_t stride) {
  for (int row = 0; row < unit->shapes.rows[tile]; row++)
    memcpy((char *)to + row * stride, &unit->tiles[tile][row], unit->shapes.row_bytes[tile]);
}

/* Where the processor would fault on shapes that do not match, the sums are spoiled. */
static inline bool emulated_shapes_match(amx_unit *unit, int sums, int left, int right) {
  const amx_shapes *shapes = &unit->shapes;
  bool match = shapes->rows[sums] && shapes->rows[sums] == shapes->rows[left] &&
               shapes->row_bytes[left] == 4 * shapes->rows[right] &&
               shapes->row_bytes[sums] == shapes->row_bytes[right];
  if (!match) memset(unit->tiles[sums], 0x7f, sizeof unit->tiles[sums]);
  return match;
}

static inline void emulate_dot_bytes(amx_unit *unit, int sums, int left, int right, int left_sign,
                                     int right_sign) {
  if (!emulated_shapes_match(unit, sums, left, right)) return;
  int16_t columns[AMX_COLUMNS][AMX_ROW_BYTES] = {0}, row[AMX_ROW_BYTES];
  for (int k = 0; k < unit->shapes.row_bytes[left]; k++)
    for (int n = 0; n < AMX_COLUMNS; n++)
      columns[n][k] =
          (int16_t)((unit->tiles[right][k / 4].bytes[4 * n + k % 4] ^ right_sign) - right_sign);
  for (int m = 0; m < unit->shapes.rows[sums]; m++) {
    for (int k = 0; k < AMX_ROW_BYTES; k++)
      row[k] = (int16_t)((unit->tiles[left][m].bytes[k] ^ left_sign) - left_sign);
    for (int n = 0; n < AMX_COLUMNS; n++) {
      int32_t sum = 0;
      for (int k = 0; k < AMX_ROW_BYTES; k++) sum += row[k] * columns[n][k];
      unit->tiles[sums][m].words[n] += (uint32_t)sum;
    }
  }
}

/* Subnormal numbers count as zero. */
static inline float emulated_bfloat16(uint16_t bits) {
  uint32_t wide = (uint32_t)(bits & 0x7f80 ? bits : bits & 0x8000) << 16;
  float value;
  memcpy(&value, &wide, sizeof value);
  return value;
}

static inline void emulate_dot_bf16(amx_unit *unit, int sums, int left, int right) {
  if (!emulated_shapes_match(unit, sums, left, right)) return;
  for (int k = 0; k < unit->shapes.row_bytes[left] / 2; k++) {
    float row[AMX_COLUMNS];
    for (int n = 0; n < AMX_COLUMNS; n++)
      row[n] = emulated_bfloat16(unit->tiles[right][k / 2].halves[2 * n + k % 2]);
    for (int m = 0; m < unit->shapes.rows[sums]; m++) {
      float factor = emulated_bfloat16(unit->tiles[left][m].halves[k]);
      for (int n = 0; n < AMX_COLUMNS; n++) unit->tiles[sums][m].floats[n] += factor * row[n];
    }
  }
}

#define AMX_ZERO(unit, tile) memset((unit)->tiles[tile], 0, AMX_TILE_BYTES)
#define AMX_LOAD(unit, tile, from, stride) emulate_load(unit, tile, from, (int64_t)(stride))
#define AMX_LOAD_ONCE AMX_LOAD /* hints that the first cache need not keep the rows */
#define AMX_STORE(unit, tile, to, stride) emulate_store(unit, tile, to, (int64_t)(stride))
#define AMX_DOT_UINT8_INT8(unit, sums, left, right)                                                \
  emulate_dot_bytes(unit, sums, left, right, 0, 128)
#define AMX_DOT_INT8_INT8(unit, sums, left, right)                                                 \
  emulate_dot_bytes(unit, sums, left, right, 128, 128)
#define AMX_DOT_INT8_UINT8(unit, sums, left, right)                                                \
  emulate_dot_bytes(unit, sums, left, right, 128, 0)
#define AMX_DOT_BF16(unit, sums, left, right) emulate_dot_bf16(unit, sums, left, right)

#endif

#endif
