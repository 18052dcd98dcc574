#include "providers/cpu/tile.h"

#include "base/data_type.h"
#include "base/numeric.h"
#include "providers/cpu/vector_types.h"

/* Types through which any element of their size may be moved. */
typedef uint8_t bits8;
typedef uint16_t bits16 __attribute__((may_alias));
typedef uint32_t bits32 __attribute__((may_alias));
typedef uint64_t bits64 __attribute__((may_alias));

/* One vector's worth of elements, widened to 4 bytes each. */
ALWAYS_INLINE vfloat load_lanes(const void *from, pml_data_type type, size_t size, size_t count) {
  if (size == 4) return vector_load_up_to(from, count);
  vfloat staged;
  if (count < VECTOR_LANES) {
    staged = vector_load_bytes(from, count * size);
    from = &staged;
  }
  return vector_load_as(from, type, size);
}

ALWAYS_INLINE void store_lanes(void *to, vfloat value, pml_data_type type, size_t size,
                               size_t count) {
  if (size == 4) {
    vector_store_up_to(to, value, count);
  } else if (count >= VECTOR_LANES) {
    vector_store_as(to, value, type, size);
  } else {
    vfloat staged = vector_zero();
    vector_store_as(&staged, value, type, size);
    vector_store_bytes(to, staged, count * size);
  }
}

static void copy_rows(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                      size_t rows, size_t size) {
  enum { LIBRARY_SIZE = 2048 };
  for (size_t row = 0; row < rows; row++, to += to_stride, from += from_stride) {
    if (size >= LIBRARY_SIZE)
      memmove(to, from, size);
    else
      vector_copy_bytes(to, from, size);
  }
}

static void fill_rows(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                      size_t element_size, size_t rows, size_t size) {
  for (size_t row = 0; row < rows; row++, to += to_stride, from += from_stride) {
    vfloat value = vector_splat_element(from, element_size);
    if (size < VECTOR_BYTES) {
      vector_store_bytes(to, value, size);
      continue;
    }
    for (size_t i = 0; i < size - VECTOR_BYTES; i += VECTOR_BYTES) vector_store(to + i, value);
    vector_store(to + size - VECTOR_BYTES, value);
  }
}

/* `to` is contiguous along rows and `from` down columns; the strides are in bytes. */
ALWAYS_INLINE void transpose_words(char *to, ptrdiff_t to_stride, const char *from,
                                   ptrdiff_t from_stride, size_t rows, size_t columns) {
  vfloat block[VECTOR_LANES];
  UNROLL for (size_t i = 0; i < VECTOR_LANES; i++, from += from_stride) {
    block[i] = i < columns ? vector_load_up_to(from, rows) : vector_zero();
  }
  vector_transpose(block);
  UNROLL for (size_t i = 0; i < VECTOR_LANES; i++, to += to_stride) {
    if (i < rows) vector_store_up_to(to, block[i], columns);
  }
}

enum { NARROW_BYTES = 16 };
typedef uint8_t narrow_bytes __attribute__((vector_size(NARROW_BYTES)));

#ifdef __clang__
#define SHUFFLE_BYTES __builtin_shufflevector
#else
#define SHUFFLE_BYTES(a, b, ...) __builtin_shuffle(a, b, (narrow_bytes){__VA_ARGS__})
#endif
#define BYTE_PAIRS(i) i, (i) + 16, (i) + 1, (i) + 17, (i) + 2, (i) + 18, (i) + 3, (i) + 19
#define HALF_PAIRS(i) i, (i) + 1, (i) + 16, (i) + 17, (i) + 2, (i) + 3, (i) + 18, (i) + 19
#define INTERLEAVE(a, b, size, first)                                                              \
  ((size) == 1 ? SHUFFLE_BYTES(a, b, BYTE_PAIRS(first), BYTE_PAIRS((first) + 4))                   \
               : SHUFFLE_BYTES(a, b, HALF_PAIRS(first), HALF_PAIRS((first) + 4)))

/* The same for a square of 1- or 2-byte elements. Each round turns their indices by one bit. */
ALWAYS_INLINE void transpose_narrow(char *to, ptrdiff_t to_stride, const char *from,
                                    ptrdiff_t from_stride, size_t size) {
  const size_t side = NARROW_BYTES / size;
  narrow_bytes block[NARROW_BYTES], next[NARROW_BYTES];
  UNROLL for (size_t i = 0; i < side; i++, from += from_stride)
      memcpy(&block[i], from, NARROW_BYTES);
  UNROLL for (size_t round = 0; round < 5 - size; round++) {
    UNROLL for (size_t i = 0; i < side / 2; i++) {
      next[2 * i] = INTERLEAVE(block[i], block[i + side / 2], size, 0);
      next[2 * i + 1] = INTERLEAVE(block[i], block[i + side / 2], size, 8);
    }
    UNROLL for (size_t i = 0; i < side; i++) block[i] = next[i];
  }
  UNROLL for (size_t i = 0; i < side; i++, to += to_stride) memcpy(to, &block[i], NARROW_BYTES);
}

ALWAYS_INLINE size_t square_side(size_t size) {
  return size == 4 ? VECTOR_LANES : NARROW_BYTES / size;
}

/* Of at least one square. The last squares overlap their neighbours. */
ALWAYS_INLINE void transpose(const cpu_tile *to, const cpu_tile *from, size_t size, size_t rows,
                             size_t columns) {
  enum { PANEL = 64 };
  const size_t side = square_side(size);
  ptrdiff_t to_stride = to->row_stride * (ptrdiff_t)size;
  ptrdiff_t from_stride = from->column_stride * (ptrdiff_t)size;
  char *output = to->data;
  const char *input = from->data;
  for (size_t panel = 0; panel < columns; panel += PANEL) {
    for (size_t i = 0; i < rows; i += side) {
      for (size_t j = panel; j < MIN(columns, panel + PANEL); j += side) {
        ptrdiff_t row = MIN(i, rows - side), column = MIN(j, columns - side);
        char *target = output + row * to_stride + column * size;
        const char *source = input + column * from_stride + row * size;
        if (size == 4)
          transpose_words(target, to_stride, source, from_stride, side, side);
        else
          transpose_narrow(target, to_stride, source, from_stride, size);
      }
    }
  }
}

static void transpose_thin(const cpu_tile *to, const cpu_tile *from, size_t rows, size_t columns) {
  for (size_t row = 0; row < rows; row += VECTOR_LANES) {
    for (size_t column = 0; column < columns; column += VECTOR_LANES) {
      bits32 *output = (bits32 *)to->data + (ptrdiff_t)row * to->row_stride + column;
      const bits32 *input = (bits32 *)from->data + (ptrdiff_t)column * from->column_stride + row;
      transpose_words((char *)output, 4 * to->row_stride, (const char *)input,
                      4 * from->column_stride, rows - row, columns - column);
    }
  }
}

/* A row with constant strides, which the compiler turns into shuffles. */
#define SHUFFLE_ROW(from_step)                                                                     \
  _Pragma("omp simd") for (ptrdiff_t i = 0; i < count; i++) output[i] = input[i * (from_step)]

#define DEFINE_STRIDED_COPY(type)                                                                  \
  static void copy_##type(const cpu_tile *to, const cpu_tile *from, size_t rows, size_t columns) { \
    typedef type element;                                                                          \
    ptrdiff_t to_step = to->column_stride, from_step = from->column_stride, count = columns;       \
    for (ptrdiff_t row = 0; row < (ptrdiff_t)rows; row++) {                                        \
      element *output = (element *)to->data + row * to->row_stride;                                \
      const element *input = (element *)from->data + row * from->row_stride;                       \
      if (to_step == 1 && from_step == 2) {                                                        \
        SHUFFLE_ROW(2);                                                                            \
      } else if (to_step == 1 && from_step == 3) {                                                 \
        SHUFFLE_ROW(3);                                                                            \
      } else if (to_step == 1 && from_step == -1) {                                                \
        SHUFFLE_ROW(-1);                                                                           \
      } else {                                                                                     \
        _Pragma("GCC unroll 4") for (ptrdiff_t i = 0; i < count; i++) {                            \
          output[i * to_step] = input[i * from_step];                                              \
        }                                                                                          \
      }                                                                                            \
    }                                                                                              \
  }
/* NOLINTBEGIN(bugprone-branch-clone): it does not see into the pragma's loop */
DEFINE_STRIDED_COPY(bits8)
DEFINE_STRIDED_COPY(bits16)
DEFINE_STRIDED_COPY(bits32)
DEFINE_STRIDED_COPY(bits64)
/* NOLINTEND(bugprone-branch-clone) */

/* Two or three rows become one, with their elements in turns. */
#define INTERLEAVE_ROWS(rows)                                                                      \
  _Pragma("omp simd") for (ptrdiff_t i = 0; i < count; i++) {                                      \
    output[(rows)*i] = first[i];                                                                   \
    output[(rows)*i + 1] = first[step + i];                                                        \
    if ((rows) > 2) output[(rows)*i + 2] = first[2 * step + i];                                    \
  }
#define DEFINE_INTERLEAVE(type)                                                                    \
  static void interleave_##type(void *to, const cpu_tile *from, ptrdiff_t count, size_t rows) {    \
    typedef type element;                                                                          \
    element *output = to;                                                                          \
    const element *first = from->data;                                                             \
    const ptrdiff_t step = from->column_stride;                                                    \
    if (rows == 2) {                                                                               \
      INTERLEAVE_ROWS(2)                                                                           \
      return;                                                                                      \
    }                                                                                              \
    INTERLEAVE_ROWS(3)                                                                             \
  }
DEFINE_INTERLEAVE(bits8)
DEFINE_INTERLEAVE(bits16)
DEFINE_INTERLEAVE(bits32)

/* In panels of `panel` columns, so that cache lines which span rows are used while they last. */
static void copy_strided(const cpu_tile *to, const cpu_tile *from, size_t size, size_t rows,
                         size_t columns, size_t panel) {
  for (size_t column = 0; column < columns; column += panel) {
    cpu_tile output = cpu_tile_at(to, size, 0, column), input = cpu_tile_at(from, size, 0, column);
    (size == 1   ? copy_bits8
     : size == 2 ? copy_bits16
     : size == 4 ? copy_bits32
                 : copy_bits64)(&output, &input, rows, MIN(panel, columns - column));
  }
}

static void copy_oriented(const cpu_tile *to, const cpu_tile *from, size_t size, size_t rows,
                          size_t columns) {
  enum { FEW = 4, SHORT_PANEL = 32, LONG_PANEL = 512 };
  size_t thickness = MIN(rows, columns);
  bool transposes = to->column_stride == 1 && from->row_stride == 1 && from->column_stride != 0;
  if (to->column_stride == 1 && from->column_stride == 1) {
    copy_rows(to->data, to->row_stride * (ptrdiff_t)size, from->data,
              from->row_stride * (ptrdiff_t)size, rows, columns * size);
  } else if (to->column_stride == 1 && from->column_stride == 0) {
    fill_rows(to->data, to->row_stride * (ptrdiff_t)size, from->data,
              from->row_stride * (ptrdiff_t)size, size, rows, columns * size);
  } else if (transposes && size <= 4 && thickness >= square_side(size)) {
    if (size == 4) transpose(to, from, 4, rows, columns);
    if (size == 2) transpose(to, from, 2, rows, columns);
    if (size == 1) transpose(to, from, 1, rows, columns);
  } else if (transposes && size == 4 && thickness > FEW) {
    transpose_thin(to, from, rows, columns);
  } else if (transposes && size <= 4 && (columns == 2 || columns == 3) &&
             to->row_stride == (ptrdiff_t)columns) {
    (size == 1   ? interleave_bits8
     : size == 2 ? interleave_bits16
                 : interleave_bits32)(to->data, from, (ptrdiff_t)rows, columns);
  } else if (columns <= FEW && rows > columns) {
    cpu_tile output = cpu_transposed(to), input = cpu_transposed(from);
    copy_strided(&output, &input, size, columns, rows, LONG_PANEL);
  } else if (cpu_runs_down_columns(from) && rows > 1) {
    copy_strided(to, from, size, rows, columns, rows <= FEW ? LONG_PANEL : SHORT_PANEL);
  } else {
    copy_strided(to, from, size, rows, columns, columns);
  }
}

void cpu_copy_tile(const cpu_tile *to, const cpu_tile *from, size_t element_size, size_t rows,
                   size_t columns) {
  if (rows > 1 && (columns == 1 || cpu_runs_down_columns(to))) {
    cpu_tile output = cpu_transposed(to), input = cpu_transposed(from);
    copy_oriented(&output, &input, element_size, columns, rows);
  } else if (cpu_is_one_run(to, columns) && cpu_is_one_run(from, columns)) {
    copy_oriented(to, from, element_size, 1, rows * columns);
  } else {
    copy_oriented(to, from, element_size, rows, columns);
  }
}

/* Between contiguous rows of a narrow type and of its register type. */
typedef struct conversion {
  char *narrow;
  ptrdiff_t narrow_stride; /* in elements */
  bits32 *wide;
  ptrdiff_t wide_stride;
  size_t rows, columns;
} conversion;

ALWAYS_INLINE void convert_lanes(char *narrow, bits32 *wide, pml_data_type type, size_t size,
                                 bool widens, size_t count) {
  if (widens)
    vector_store_up_to(wide, load_lanes(narrow, type, size, count), count);
  else
    store_lanes(narrow, vector_load_up_to(wide, count), type, size, count);
}

ALWAYS_INLINE void convert_as(conversion work, pml_data_type type, size_t size, bool widens) {
  for (ptrdiff_t row = 0; row < (ptrdiff_t)work.rows; row++) {
    char *narrow = work.narrow + row * work.narrow_stride * (ptrdiff_t)size;
    bits32 *wide = work.wide + row * work.wide_stride;
    size_t i = 0;
    for (; i + VECTOR_LANES <= work.columns; i += VECTOR_LANES)
      convert_lanes(narrow + i * size, wide + i, type, size, widens, VECTOR_LANES);
    if (i == work.columns) continue;
    size_t last = work.columns - VECTOR_LANES;
    if (i)
      convert_lanes(narrow + last * size, wide + last, type, size, widens, VECTOR_LANES);
    else
      convert_lanes(narrow + i * size, wide + i, type, size, widens, work.columns % VECTOR_LANES);
  }
}

static void convert(char *narrow, ptrdiff_t narrow_stride, const cpu_tile *wide, size_t rows,
                    size_t columns, pml_data_type type, bool widens) {
  conversion work = {narrow, narrow_stride, wide->data, wide->row_stride, rows, columns};
  if (work.narrow_stride == (ptrdiff_t)work.columns && work.wide_stride == work.narrow_stride) {
    work.columns *= work.rows;
    work.rows = 1;
  }
  if (widens) {
    if (type == PML_FLOAT16) convert_as(work, PML_FLOAT16, 2, true);
    if (type == PML_BFLOAT16) convert_as(work, PML_BFLOAT16, 2, true);
    if (type == PML_INT16) convert_as(work, PML_INT16, 2, true);
    if (type == PML_UINT16) convert_as(work, PML_UINT16, 2, true);
    if (type == PML_INT8) convert_as(work, PML_INT8, 1, true);
    if (type == PML_UINT8) convert_as(work, PML_UINT8, 1, true);
  } else {
    if (type == PML_FLOAT16) convert_as(work, PML_FLOAT16, 2, false);
    if (type == PML_BFLOAT16) convert_as(work, PML_BFLOAT16, 2, false);
    if (type == PML_INT16 || type == PML_UINT16) convert_as(work, PML_UINT16, 2, false);
    if (type == PML_INT8 || type == PML_UINT8) convert_as(work, PML_UINT8, 1, false);
  }
}

/* A narrow tile whose rows are not contiguous passes through a dense copy, block by block. */
static void convert_strided(const cpu_tile *tile, const cpu_tile *registers, pml_data_type type,
                            size_t rows, size_t columns, bool widens) {
  enum { CAPACITY = 2048, TALL = 32 };
  bits16 staging[CAPACITY];
  size_t size = data_type_size(type);
  size_t width = MIN(columns, CAPACITY / MIN(rows, TALL)), height = CAPACITY / width;
  for (size_t row = 0; row < rows; row += height) {
    for (size_t column = 0; column < columns; column += width) {
      size_t block_rows = MIN(height, rows - row), block_columns = MIN(width, columns - column);
      cpu_tile block = cpu_tile_at(tile, size, row, column), staged = {staging, block_columns, 1};
      if (widens) cpu_copy_tile(&staged, &block, size, block_rows, block_columns);
      cpu_tile wide = cpu_tile_at(registers, 4, row, column);
      convert(staged.data, staged.row_stride, &wide, block_rows, block_columns, type, widens);
      if (!widens) cpu_copy_tile(&block, &staged, size, block_rows, block_columns);
    }
  }
}

static void transfer(const cpu_tile *tile, const cpu_tile *registers, pml_data_type type,
                     size_t rows, size_t columns, bool widens) {
  size_t size = data_type_size(type);
  if (!rows || !columns) return;
  if (size >= 4)
    cpu_copy_tile(widens ? registers : tile, widens ? tile : registers, size, rows, columns);
  else if (columns == 1 && rows > 1 && registers->row_stride == 1)
    transfer(&(cpu_tile){tile->data, 0, tile->row_stride}, registers, type, 1, rows, widens);
  else if (tile->column_stride == 1 && (columns > 1 || rows == 1))
    convert(tile->data, tile->row_stride, registers, rows, columns, type, widens);
  else
    convert_strided(tile, registers, type, rows, columns, widens);
}

void cpu_load_tile(void *registers, ptrdiff_t stride, const cpu_tile *from, pml_data_type type,
                   size_t rows, size_t columns) {
  transfer(from, &(cpu_tile){registers, stride, 1}, type, rows, columns, true);
}

void cpu_store_tile(const cpu_tile *to, pml_data_type type, const void *registers, ptrdiff_t stride,
                    size_t rows, size_t columns) {
  transfer(to, &(cpu_tile){(void *)registers, stride, 1}, type, rows, columns, false);
}
