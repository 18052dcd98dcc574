/* Two-dimensional tiles of any type and strides, and their dense copies in register types. */
#ifndef CPU_TILE_H
#define CPU_TILE_H

#include <stddef.h>

#include <portml/tensor.h>

#include "providers/cpu/isa.h"

typedef struct cpu_tile {
  void *data;
  ptrdiff_t row_stride, column_stride; /* in elements */
} cpu_tile;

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
