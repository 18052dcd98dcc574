/* Two-dimensional tiles of any type and strides, and their dense copies in register types. */
#ifndef CPU_TILE_H
#define CPU_TILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#include <portml/tensor.h>

#include "providers/cpu/isa.h"

typedef struct cpu_tile {
  void *data;
  ptrdiff_t row_stride, column_stride; /* in elements */
} cpu_tile;

static inline cpu_tile cpu_tile_at(const cpu_tile *tile, size_t element_size, size_t row,
                                   size_t column) {
  ptrdiff_t offset = (ptrdiff_t)row * tile->row_stride + (ptrdiff_t)column * tile->column_stride;
  return (cpu_tile){(char *)tile->data + offset * (ptrdiff_t)element_size, tile->row_stride,
                    tile->column_stride};
}

static inline cpu_tile cpu_transposed(const cpu_tile *tile) {
  return (cpu_tile){tile->data, tile->column_stride, tile->row_stride};
}

/* Whether an element's nearest neighbour in memory is in the next row. */
static inline bool cpu_runs_down_columns(const cpu_tile *tile) {
  return tile->row_stride && llabs(tile->row_stride) < llabs(tile->column_stride);
}

/* Whether each row carries on where the last ended. */
static inline bool cpu_is_one_run(const cpu_tile *tile, size_t columns) {
  return tile->row_stride == tile->column_stride * (ptrdiff_t)columns;
}

/* Copies elements of 1, 2, 4 or 8 bytes. Transposes are blocked. */
#define cpu_copy_tile ISA_SYMBOL(cpu_copy_tile)
void cpu_copy_tile(const cpu_tile *to, const cpu_tile *from, size_t element_size, size_t rows,
                   size_t columns);

/* Widens elements of `type` into rows of its register type, `stride` elements apart. */
#define cpu_load_tile ISA_SYMBOL(cpu_load_tile)
void cpu_load_tile(void *registers, ptrdiff_t stride, const cpu_tile *from, pml_data_type type,
                   size_t rows, size_t columns);

/* The inverse: floats round to nearest even, and integers keep their low bits. */
#define cpu_store_tile ISA_SYMBOL(cpu_store_tile)
void cpu_store_tile(const cpu_tile *to, pml_data_type type, const void *registers, ptrdiff_t stride,
                    size_t rows, size_t columns);

#endif
