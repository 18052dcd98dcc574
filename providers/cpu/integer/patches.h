/* Two ways to stage what a convolution reads for some output positions, with the kernels' sign. */
#ifndef CPU_INTEGER_PATCHES_H
#define CPU_INTEGER_PATCHES_H

#include "providers/cpu/dense/convolution.h"
#include "providers/cpu/integer/kernels.h"

/* Staging may write PATCH_SLACK bytes past each row, and read up to `limit`. */
enum { PATCH_SLACK = 16 };
typedef struct integer_patches {
  const uint8_t *input, *limit;
  uint8_t *rows;
  size_t stride;
  uint8_t flip, padding;
} integer_patches;

/* Copies each position's patch into a row, in the order {tap, channel}. */
#define integer_gather ISA_SYMBOL(integer_gather)
void integer_gather(const dense_geometry *geometry, integer_patches patches, size_t first_row,
                    size_t rows);

/* A window holds the padded input lines under some output lines, each once. Its rows overlap, and
 * each tap lies at the same offset from every one. For that, there is a plane for each tap of the
 * depth and each phase of the height's stride. */
typedef struct integer_window {
  size_t phases, plane_count;
  size_t halo; /* the lines that an image takes beyond its outputs' */
  size_t stride, line_places, plane_size;
} integer_window;

/* All but the size of a plane. */
#define integer_describe_window ISA_SYMBOL(integer_describe_window)
integer_window integer_describe_window(const dense_geometry *geometry);

/* The most lines that a plane holds for so many lines of outputs. */
#define integer_window_lines ISA_SYMBOL(integer_window_lines)
size_t integer_window_lines(const dense_geometry *geometry, const integer_window *window,
                            size_t lines);

/* `tap` counts in the order {d, h, w}. */
#define integer_window_offset ISA_SYMBOL(integer_window_offset)
size_t integer_window_offset(const dense_geometry *geometry, const integer_window *window,
                             size_t tap);

/* Fills the planes at `patches.rows`, and gives the place of each output position. */
#define integer_fill_window ISA_SYMBOL(integer_fill_window)
void integer_fill_window(const dense_geometry *geometry, const integer_window *window,
                         integer_patches patches, size_t first_line, size_t lines,
                         uint32_t *out_places);

#endif
