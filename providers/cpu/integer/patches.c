/* Patches are copied a run of taps at a time, along a line of output positions. Short runs move
 * whole pieces, and what those spill is overwritten by the next run. */
#include "providers/cpu/integer/patches.h"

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
  for (size_t i = reach; i;) { /* falling, since the next row may start where one ends */
    i -= sizeof(piece);
    for (row = 0; row < whole; row++)
      *(piece *)(to + row * stride + i) = *(const piece *)(from + row * step + i) ^ flip;
  }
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

static size_t span_of_taps(const dense_axis *axis) {
  return (size_t)((axis->taps - 1) * axis->dilation);
}

integer_window integer_describe_window(const dense_geometry *geometry) {
  const dense_axis *height = &geometry->axes[HEIGHT], *width = &geometry->axes[WIDTH];
  const size_t phases = MIN((size_t)height->stride, span_of_taps(height) + 1);
  return (integer_window){.phases = phases,
                          .plane_count = phases * geometry->axes[DEPTH].taps,
                          .halo = span_of_taps(height) / height->stride,
                          .stride = width->stride * geometry->input_channels,
                          .line_places = width->outputs + span_of_taps(width) / width->stride};
}

size_t integer_window_lines(const dense_geometry *geometry, const integer_window *window,
                            size_t lines) {
  const size_t height = geometry->axes[HEIGHT].outputs;
  const size_t images = MIN(divide_up(lines - 1, height) + 1, dense_line_count(geometry) / height);
  return lines + images * window->halo;
}

size_t integer_window_offset(const dense_geometry *geometry, const integer_window *window,
                             size_t tap) {
  const dense_axis *height = &geometry->axes[HEIGHT], *width = &geometry->axes[WIDTH];
  const size_t line_tap = tap / width->taps, y = line_tap % height->taps * height->dilation;
  return (line_tap / height->taps * window->phases + y % height->stride) * window->plane_size +
         y / height->stride * window->line_places * window->stride +
         tap % width->taps * width->dilation * geometry->input_channels;
}

/* `line` is null in the padding. */
static void copy_line(const dense_geometry *geometry, const integer_patches *patches,
                      const uint8_t *line, ptrdiff_t count, uint8_t *to) {
  const dense_axis *axis = &geometry->axes[WIDTH];
  const size_t channels = geometry->input_channels;
  dense_span inside = {0};
  if (line) inside = dense_inside((dense_span){0, count}, -axis->padding, 1, axis->inputs);
  const size_t length = inside.end - inside.first;
  const bool is_one_run = axis->pitch == (ptrdiff_t)channels;
  fill_runs(patches, to, 1, inside.first * channels);
  if (length)
    copy_runs(patches, to + inside.first * channels,
              line + (inside.first - axis->padding) * axis->pitch, axis->pitch,
              is_one_run ? 1 : length, is_one_run ? length * channels : channels);
  fill_runs(patches, to + inside.end * channels, 1, (count - inside.end) * channels);
}

void integer_fill_window(const dense_geometry *geometry, const integer_window *window,
                         integer_patches patches, size_t first_line, size_t lines,
                         uint32_t *out_places) {
  const size_t height = geometry->axes[HEIGHT].outputs, width = geometry->axes[WIDTH].outputs;
  const size_t line_size = window->line_places * window->stride, last = first_line + lines - 1;
  const ptrdiff_t count = (ptrdiff_t)window->line_places * geometry->axes[WIDTH].stride;
  dense_geometry planes = *geometry; /* whose output lines are the window's, and taps its planes */
  planes.axes[HEIGHT].outputs += (ptrdiff_t)window->halo;
  planes.axes[HEIGHT].taps = (ptrdiff_t)window->phases;
  planes.axes[HEIGHT].dilation = 1;
  const size_t first = first_line + first_line / height * window->halo;
  const size_t end = last + 1 + (last / height + 1) * window->halo;
  patches.stride = geometry->input_channels;
  for (size_t plane = 0; plane < window->plane_count; plane++) {
    uint8_t *to = patches.rows + plane * window->plane_size;
    for (size_t line = first; line < end; line++, to += line_size) {
      ptrdiff_t offset = dense_line_offset(&planes, line, plane);
      copy_line(geometry, &patches, offset < 0 ? NULL : patches.input + offset, count, to);
    }
  }
  for (size_t line = first_line; line <= last; line++, out_places += width) {
    const size_t start = (line + line / height * window->halo - first) * window->line_places;
#pragma omp simd
    for (size_t x = 0; x < width; x++) out_places[x] = (uint32_t)(start + x);
  }
}
