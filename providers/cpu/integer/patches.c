/* Patches are copied a run of taps at a time, along a line of output positions. Short runs move
 * whole pieces, and what those spill is overwritten by the next run. */
#include "providers/cpu/integer/plan.h"

typedef uint8_t piece __attribute__((vector_size(PATCH_SLACK), aligned(1), may_alias));

ALWAYS_INLINE void copy_vector(uint8_t *to, const uint8_t *from, uint8_t flip) {
  vector_store(to, (vfloat)((vubyte)vector_load(from) ^ flip));
}

/* Runs of `size` bytes that lie `step` apart, each into its own row. */
static void copy_runs(const integer_patches *patches, uint8_t *to, const uint8_t *from, size_t step,
                      size_t count, size_t size) {
  const uint8_t flip = patches->flip;
  const size_t stride = patches->stride, reach = round_up(size, sizeof(piece));
  size_t row = 0, whole = count;
  if (size >= VECTOR_BYTES) {
    for (const size_t last = size - VECTOR_BYTES; row < count; row++) {
      for (size_t i = 0; i < last; i += VECTOR_BYTES)
        copy_vector(to + row * stride + i, from + row * step + i, flip);
      copy_vector(to + row * stride + last, from + row * step + last, flip);
    }
    return;
  }
  while (whole && (size_t)(patches->limit - from) < (whole - 1) * step + reach) whole--;
  for (size_t i = 0; i < size; i += sizeof(piece))
    for (row = 0; row < whole; row++)
      *(piece *)(to + row * stride + i) = *(const piece *)(from + row * step + i) ^ flip;
  for (; row < count; row++)
    for (size_t i = 0; i < size; i++) to[row * stride + i] = from[row * step + i] ^ flip;
}

static void fill_runs(const integer_patches *patches, uint8_t *to, size_t count, size_t size) {
  for (size_t row = 0; row < count && size; row++)
    memset(to + row * patches->stride, patches->padding ^ patches->flip, size);
}

/* The outputs of `within` at which a tap meets the line. */
static dense_span outputs_inside(const dense_axis *axis, dense_span within, ptrdiff_t tap) {
  return dense_inside(within, dense_input_position(axis, 0, tap), axis->stride, axis->inputs);
}

static void gather_taps(const dense_geometry *geometry, const integer_patches *patches,
                        const uint8_t *line, dense_span outputs, uint8_t *to) {
  const dense_axis *axis = &geometry->axes[WIDTH];
  const size_t channels = geometry->input_channels, stride = patches->stride;
  for (ptrdiff_t tap = 0; tap < axis->taps && outputs.first < outputs.end; tap++, to += channels) {
    dense_span inside = outputs_inside(axis, outputs, tap);
    fill_runs(patches, to, inside.first - outputs.first, channels);
    if (inside.first < inside.end)
      copy_runs(patches, to + (inside.first - outputs.first) * stride,
                line + dense_input_position(axis, inside.first, tap) * axis->pitch,
                axis->stride * axis->pitch, inside.end - inside.first, channels);
    fill_runs(patches, to + (inside.end - outputs.first) * stride, outputs.end - inside.end,
              channels);
  }
}

/* Where the taps along a line are adjacent in memory, they make one run. */
static void gather_runs(const dense_geometry *geometry, const integer_patches *patches,
                        const uint8_t *line, dense_span outputs, uint8_t *to) {
  const dense_axis *axis = &geometry->axes[WIDTH];
  const size_t channels = geometry->input_channels;
  dense_span whole = outputs_inside(axis, outputs_inside(axis, outputs, 0), axis->taps - 1);
  for (ptrdiff_t x = outputs.first, count; x < outputs.end; x += count) {
    count = x == whole.first ? MAX(whole.end - x, 1) : 1;
    dense_span taps = dense_taps_inside(axis, x);
    uint8_t *row = to + (x - outputs.first) * patches->stride;
    fill_runs(patches, row, 1, taps.first * channels);
    if (taps.first < taps.end)
      copy_runs(patches, row + taps.first * channels,
                line + dense_input_position(axis, x, taps.first) * axis->pitch,
                axis->stride * axis->pitch, count, (taps.end - taps.first) * channels);
    fill_runs(patches, row + taps.end * channels, 1, (axis->taps - taps.end) * channels);
  }
}

void integer_gather(const dense_geometry *geometry, integer_patches patches, size_t first_row,
                    size_t rows) {
  const dense_axis *axis = &geometry->axes[WIDTH];
  const size_t run = axis->taps * geometry->input_channels;
  const size_t line_taps = geometry->axes[DEPTH].taps * geometry->axes[HEIGHT].taps;
  const bool are_adjacent = axis->taps == 1 || (axis->dilation == 1 &&
                                                axis->pitch == (ptrdiff_t)geometry->input_channels);
  size_t line = first_row / axis->outputs;
  for (ptrdiff_t x = (ptrdiff_t)(first_row % axis->outputs); rows; line++, x = 0) {
    const size_t count = MIN(rows, (size_t)(axis->outputs - x));
    for (size_t tap = 0; tap < line_taps; tap++) {
      uint8_t *to = patches.rows + tap * run;
      ptrdiff_t offset = dense_line_offset(geometry, line, tap);
      if (offset < 0)
        fill_runs(&patches, to, count, run);
      else
        (are_adjacent ? gather_runs : gather_taps)(geometry, &patches, patches.input + offset,
                                                   (dense_span){x, x + (ptrdiff_t)count}, to);
    }
    patches.rows += count * patches.stride;
    rows -= count;
  }
}
