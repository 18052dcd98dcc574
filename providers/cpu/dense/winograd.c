/* Winograd's F(4x4, 3x3): 36 products for a tile of 16 outputs, where the direct method takes 144.
 */
#include "providers/cpu/dense/winograd.h"

enum { TAPS = 3, TILE = 4, SPAN = TILE + TAPS - 1, POINTS = SPAN * SPAN };

/* Polynomials are evaluated at 0, +-NEAR, +-FAR and infinity. These lose fewer digits than the
 * usual 1 and 2, and their powers and products are exact. */
#define NEAR 0.625f
#define FAR 1.5f
#define NEAR_SQUARED (NEAR * NEAR)
#define FAR_SQUARED (FAR * FAR)

/* The grid's rows are tiles, counted row-major over {image, y, x}. */
typedef struct winograd {
  dense_plan plan;
  const dense_gemm *direct;
  dense_geometry geometry;
  bool is_strict;
  size_t tiles_down, tiles_across, channel_block;
  size_t point_stride, tile_stride; /* of the transformed inputs: {tile, point, channel} */
  size_t filter_stride;             /* between the points of the filter: {point, channel, PANEL} */
  size_t sum_stride;                /* between the points of the sums: {point, tile, PANEL} */
  /* In a thread's scratch memory, which starts with the transformed inputs. */
  size_t zeros_offset, filter_offset, sums_offset, spare_offset;
} winograd;

/* One thread's block of tiles. */
typedef struct job {
  const cpu_call *call;
  const winograd *kernel;
  const dense_block *block;
  real *scratch;
} job;

/* Tiles side by side, and the outputs of theirs that exist. */
typedef struct tile_run {
  size_t count, image, y, x, lines, width;
} tile_run;

static tile_run find_run(const job *work, size_t tile, size_t end) {
  const winograd *kernel = work->kernel;
  const dense_axis *axes = kernel->geometry.axes;
  size_t index = work->block->first_row + tile;
  size_t band = index / kernel->tiles_across, across = index % kernel->tiles_across;
  tile_run run = {MIN(kernel->tiles_across - across, end - tile), band / kernel->tiles_down,
                  band % kernel->tiles_down * TILE, across * TILE};
  run.lines = MIN(TILE, axes[HEIGHT].outputs - run.y);
  run.width = MIN(run.count * TILE, axes[WIDTH].outputs - run.x);
  return run;
}

static dense_block line_of(const job *work, const tile_run *run, size_t line, size_t first_column,
                           size_t columns) {
  const dense_axis *axes = work->kernel->geometry.axes;
  size_t row = (run->image * axes[HEIGHT].outputs + run->y + line) * axes[WIDTH].outputs + run->x;
  return (dense_block){row, first_column, run->width, columns};
}

/* In place, over six values that lie `step` apart. */
ALWAYS_INLINE void transform_input(vreal *values, int step) {
  vreal d[SPAN];
  UNROLL for (int i = 0; i < SPAN; i++) d[i] = values[i * step];
  vreal near_even = add_times(d[4], -FAR_SQUARED, d[2]);
  vreal near_odd = add_times(d[3], -FAR_SQUARED, d[1]);
  vreal far_even = add_times(d[4], -NEAR_SQUARED, d[2]);
  vreal far_odd = add_times(d[3], -NEAR_SQUARED, d[1]);
  vreal result[SPAN] = {add_times(near_even, -NEAR_SQUARED, add_times(d[2], -FAR_SQUARED, d[0])),
                        add_times(near_even, NEAR, near_odd),
                        add_times(near_even, -NEAR, near_odd),
                        add_times(far_even, FAR, far_odd),
                        add_times(far_even, -FAR, far_odd),
                        add_times(add_times(d[5], -FAR_SQUARED, d[3]), -NEAR_SQUARED, near_odd)};
  UNROLL for (int i = 0; i < SPAN; i++) values[i * step] = result[i];
}

/* The last vector overlaps the one before where the channels do not fill it. */
static peak transform_tile(const job *work, const real *const sources[POINTS], real *to) {
  size_t channels = work->kernel->geometry.input_channels, stride = work->kernel->point_stride;
  const real *gains = work->call->inputs[GAINS];
  peak found = {0};
  for (size_t next = 0; next < channels; next += LANES) {
    size_t channel = MIN(next, channels - LANES);
    vreal values[POINTS], greatest = real_splat(0);
    UNROLL for (int y = 0; y < SPAN; y++) {
      vreal *row = values + y * SPAN;
      UNROLL for (int x = 0; x < SPAN; x++) row[x] = real_load(sources[y * SPAN + x] + channel);
      vreal in_row = vector_abs(row[0]);
      UNROLL for (int x = 1; x < SPAN; x++) in_row = vector_max_magnitude(in_row, row[x]);
      greatest = real_max(greatest, in_row);
      transform_input(row, 1);
    }
    raise_peak(&found, greatest, real_load(gains + channel));
    UNROLL for (int x = 0; x < SPAN; x++) {
      transform_input(values + x, SPAN);
      real *point = to + x * stride + channel;
      OPAQUE(point);
      UNROLL for (int y = 0; y < SPAN; y++, point += SPAN * stride) {
        real_store(point, values[y * SPAN + x]);
        OPAQUE(point);
      }
    }
  }
  return (peak){real_splat(real_greatest(found.plain)), real_splat(real_greatest(found.weighted))};
}

/* Whether the square of `side` pixels from `sources` on comes near the tile's peak. */
ALWAYS_INLINE bool comes_near(const job *work, const real *const *sources, int side, peak tile) {
  size_t channels = work->kernel->geometry.input_channels;
  const real *gains = work->call->inputs[GAINS];
  peak found = {0};
  for (size_t next = 0; next < channels; next += LANES) {
    size_t channel = MIN(next, channels - LANES);
    vreal greatest = real_splat(0);
    UNROLL for (int i = 0; i < side * side; i++) {
      greatest =
          vector_max_magnitude(greatest, real_load(sources[i / side * SPAN + i % side] + channel));
    }
    raise_peak(&found, greatest, real_load(gains + channel));
  }
  return vector_any(found.plain * MOST_CONTRAST >= tile.plain) &&
         vector_any(found.weighted * MOST_CONTRAST >= tile.weighted);
}

/* For the windows of the outputs that exist. Four neighbours share four pixels, which are usually
 * enough. */
static bool is_even(const job *work, const real *const sources[POINTS], peak tile, size_t lines,
                    size_t width) {
  for (size_t top = 0; top < lines; top += 2) {
    for (size_t left = 0; left < width; left += 2) {
      if (comes_near(work, sources + (top + 1) * SPAN + left + 1, TAPS - 1, tile)) continue;
      for (size_t y = top; y < MIN(top + 2, lines); y++)
        for (size_t x = left; x < MIN(left + 2, width); x++)
          if (!comes_near(work, sources + y * SPAN + x, TAPS, tile)) return false;
    }
  }
  return true;
}

/* Returns the uneven tiles. */
static tile_set transform_inputs(const job *work) {
  const winograd *kernel = work->kernel;
  const dense_axis *height = &kernel->geometry.axes[HEIGHT], *width = &kernel->geometry.axes[WIDTH];
  real *zeros = work->scratch + kernel->zeros_offset;
  memset(zeros, 0, kernel->geometry.input_channels * sizeof(real));
  tile_set uneven = 0;
  tile_run run;
  for (size_t tile = 0; tile < work->block->rows; tile += run.count) {
    run = find_run(work, tile, work->block->rows);
    const real *image =
        (const real *)work->call->inputs[0] + run.image * kernel->geometry.image_pitch;
    ptrdiff_t top = (ptrdiff_t)run.y - height->padding;
    for (size_t i = 0; i < run.count; i++) {
      ptrdiff_t left = (ptrdiff_t)(run.x + i * TILE) - width->padding;
      const real *sources[POINTS], **source = sources;
      for (ptrdiff_t y = top; y < top + SPAN; y++) {
        size_t extent = y >= 0 && y < height->inputs ? width->inputs : 0;
        UNROLL for (ptrdiff_t x = left; x < left + SPAN; x++) {
          *source++ = (size_t)x < extent ? image + y * height->pitch + x * width->pitch : zeros;
        }
      }
      peak found = transform_tile(work, sources, work->scratch + (tile + i) * kernel->tile_stride);
      if (!is_even(work, sources, found, run.lines, MIN(TILE, run.width - i * TILE)))
        uneven |= (tile_set)1 << (tile + i);
    }
  }
  return uneven;
}

/* From three values that lie `step` apart, to six. */
ALWAYS_INLINE void transform_taps(vreal *values, int step) {
  vreal first = values[0], middle = values[step], last = values[2 * step];
  vreal near = add_times(first, NEAR_SQUARED, last), far = add_times(first, FAR_SQUARED, last);
  values[step] = add_times(near, NEAR, middle);
  values[2 * step] = add_times(near, -NEAR, middle);
  values[3 * step] = add_times(far, FAR, middle);
  values[4 * step] = add_times(far, -FAR, middle);
  values[5 * step] = last;
}

/* From {tap, channel, PANEL} to {point, channel, PANEL}, for `count` channels. */
static void transform_filter(const winograd *kernel, const real *from, size_t count, real *to) {
  size_t tap_stride = kernel->geometry.input_channels * PANEL, stride = kernel->filter_stride;
  for (size_t i = 0; i < count * PANEL; i += LANES) {
    vreal values[POINTS];
    const real *tap = from + i;
    UNROLL for (int index = 0; index < TAPS * TAPS; index++, tap += tap_stride) {
      OPAQUE(tap);
      values[index / TAPS * SPAN + index % TAPS] = real_load(tap);
    }
    UNROLL for (int x = 0; x < TAPS; x++) transform_taps(values + x, SPAN);
    real *point = to + i;
    UNROLL for (int y = 0; y < SPAN; y++) {
      transform_taps(values + y * SPAN, 1);
      UNROLL for (int x = 0; x < SPAN; x++, point += stride) {
        OPAQUE(point);
        real_store(point, values[y * SPAN + x]);
      }
    }
  }
}

/* Adds the share of some channels to the sums of one panel. `upcoming` is the first tap of the
 * weights that come next, or null; each part of the points fetches one tap. */
static void multiply_channels(const job *work, const real *panel, size_t first, size_t count,
                              size_t columns, const real *upcoming) {
  const winograd *kernel = work->kernel;
  real *filter = work->scratch + kernel->filter_offset;
  transform_filter(kernel, panel + first * PANEL, count, filter);
  dense_series series = {POINTS / (TAPS * TAPS), kernel->point_stride, kernel->filter_stride,
                         kernel->sum_stride, kernel->sum_stride};
  dense_product product = {.left_stride = kernel->tile_stride,
                           .rows = work->block->rows,
                           .columns = round_up(columns, LANES),
                           .depth = count,
                           .target = {.stride = PANEL, .addend_stride = PANEL},
                           .upcoming_size = upcoming ? count * PANEL * sizeof(real) : 0};
  for (size_t point = 0, tap = 0; point < POINTS; point += series.count, tap++) {
    product.left = work->scratch + point * kernel->point_stride + first;
    product.panel = filter + point * kernel->filter_stride;
    product.target.data = work->scratch + kernel->sums_offset + point * kernel->sum_stride;
    product.target.addend = first ? product.target.data : NULL;
    if (upcoming) product.upcoming = upcoming + tap * kernel->geometry.input_channels * PANEL;
    dense_multiply_series(&product, &series);
  }
}

/* From six values that lie `step` apart, to the first four of those places. */
ALWAYS_INLINE void transform_output(vreal *m, int step) {
  const real zero_weight = 1 / (NEAR_SQUARED * FAR_SQUARED);
  const real near_weight = 1 / (2 * NEAR_SQUARED * (NEAR_SQUARED - FAR_SQUARED));
  const real far_weight = 1 / (2 * FAR_SQUARED * (FAR_SQUARED - NEAR_SQUARED));
  vreal near_even = (m[step] + m[2 * step]) * near_weight;
  vreal near_odd = (m[step] - m[2 * step]) * (near_weight * NEAR);
  vreal far_even = (m[3 * step] + m[4 * step]) * far_weight;
  vreal far_odd = (m[3 * step] - m[4 * step]) * (far_weight * FAR);
  m[0] = add_times(near_even + far_even, zero_weight, m[0]);
  m[step] = near_odd + far_odd;
  m[2 * step] = add_times(near_even * NEAR_SQUARED, FAR_SQUARED, far_even);
  m[3 * step] = add_times(add_times(m[5 * step], NEAR_SQUARED, near_odd), FAR_SQUARED, far_odd);
}

/* Returns the sum of the tile's results. */
static vreal finish_tile(const winograd *kernel, const real *sums, const tile_run *run,
                         const dense_target lines[TILE], size_t x, size_t column, size_t columns) {
  vreal values[POINTS], total = real_splat(0);
  UNROLL for (int across = 0; across < SPAN; across++) {
    const real *point = sums + across * kernel->sum_stride;
    UNROLL for (int down = 0; down < SPAN; down++, point += SPAN * kernel->sum_stride) {
      OPAQUE(point);
      values[down * SPAN + across] = real_load(point);
    }
    transform_output(values + across, SPAN);
  }
  UNROLL for (size_t line = 0; line < TILE; line++) {
    if (line >= run->lines) break;
    vreal *results = values + line * SPAN;
    transform_output(results, 1);
    total += (results[0] + results[1]) + (results[2] + results[3]);
    dense_target target = dense_target_at(&lines[line], x, column);
    dense_finish_tile(&target, results, (int)MIN(TILE, run->width - x), columns - column, TILE, 1);
  }
  return total;
}

/* Returns whether every result was finite. */
static bool finish_panel(const job *work, size_t first_column, size_t columns) {
  const winograd *kernel = work->kernel;
  const dense_epilogue *epilogue = &kernel->direct->epilogue;
  const real *sums = work->scratch + kernel->sums_offset;
  vreal zeros = real_splat(0);
  tile_run run;
  for (size_t tile = 0; tile < work->block->rows; tile += run.count) {
    run = find_run(work, tile, work->block->rows);
    dense_block blocks[TILE];
    dense_target lines[TILE];
    for (size_t line = 0; line < run.lines; line++) {
      blocks[line] = line_of(work, &run, line, first_column, columns);
      lines[line] =
          dense_open_block(epilogue, work->call, &blocks[line],
                           work->scratch + kernel->spare_offset + line * run.width * PANEL);
    }
    for (size_t x = 0; x < run.width; x += TILE, sums += PANEL)
      for (size_t column = 0; column < columns; column += LANES)
        zeros += 0 * finish_tile(kernel, sums + column, &run, lines, x, column, columns);
    for (size_t line = 0; line < run.lines; line++)
      dense_close_block(epilogue, work->call, &blocks[line], &lines[line]);
  }
  return real_sum(zeros) == 0;
}

static void convolve_directly(const job *work, tile_set tiles) {
  const dense_plan *direct = &work->kernel->direct->plan;
  while (tiles) {
    size_t first = __builtin_ctzll(tiles);
    tile_run run = find_run(work, first, first + __builtin_ctzll(~(tiles >> first)));
    for (size_t line = 0; line < run.lines; line++) {
      dense_block block =
          line_of(work, &run, line, work->block->first_column, work->block->columns);
      direct->work(work->call, direct, 0, &block, work->scratch);
    }
    tiles &= ~(tile_set)0 << (first + run.count);
  }
}

/* False on meeting an infinity or NaN, which spreads over its whole tile. */
static bool convolve_transformed(const job *work) {
  const winograd *kernel = work->kernel;
  size_t channels = kernel->geometry.input_channels, depth = kernel->direct->depth;
  size_t end = work->block->first_column + work->block->columns;
  for (size_t column = work->block->first_column; column < end; column += PANEL) {
    const real *panel = (const real *)work->call->inputs[1] + column * depth;
    size_t columns = MIN(PANEL, end - column);
    for (size_t first = 0, count; first < channels; first += count) {
      count = MIN(kernel->channel_block, channels - first);
      const real *upcoming = column + PANEL < end ? panel + depth * PANEL : NULL;
      if (first + count < channels) upcoming = panel + (first + count) * PANEL;
      multiply_channels(work, panel, first, count, columns, upcoming);
    }
    if (!finish_panel(work, column, columns)) return false;
  }
  return true;
}

static void convolve_block(const cpu_call *call, const dense_plan *plan, size_t matrix,
                           const dense_block *block, real *scratch) {
  (void)matrix;
  job work = {call, (const winograd *)plan, block, scratch};
  tile_set all = ((tile_set)1 << block->rows) - 1;
  bool is_exact = work.kernel->is_strict && has_exact_filter(call, work.kernel->direct, block);
  tile_set left = is_exact ? all : transform_inputs(&work);
  bool pays = 2 * (size_t)__builtin_popcountll(left) < block->rows;
  convolve_directly(&work, pays && convolve_transformed(&work) ? left : all);
}

static bool suits(const dense_geometry *geometry) {
  const dense_axis *axes = geometry->axes;
  for (int axis = HEIGHT; axis <= WIDTH; axis++)
    if (axes[axis].taps != TAPS || axes[axis].stride != 1 || axes[axis].dilation != 1) return false;
  return geometry->groups == 1 && geometry->input_channels >= LEAST_CHANNELS &&
         is_flat(&axes[DEPTH]);
}

static void choose_blocks(const cpu_compiler *compiler, winograd *kernel) {
  /* In cycles for a vector. */
  enum { INPUT_CYCLES = 120, FILTER_CYCLES = 130, OUTPUT_CYCLES = 150 };
  enum { LEAST_TILES = 16, CHANNEL_BLOCK = 64 };
  const dense_geometry *geometry = &kernel->geometry;
  size_t channels = geometry->input_channels;
  size_t level2 = compiler->level2_size / sizeof(real);
  kernel->channel_block = dense_even_block(channels, CHANNEL_BLOCK, LINE_ELEMENTS);
  size_t tiles = MIN(MAX(level2 * 9 / 10 / POINTS / channels, LEAST_TILES), MOST_TILES);
  kernel->plan.grid = (dense_grid){1, geometry->images * kernel->tiles_down * kernel->tiles_across,
                                   geometry->output_channels, tiles, geometry->output_channels};
  dense_costs costs = {dense_multiply_cycles(POINTS * channels) + (double)OUTPUT_CYCLES / LANES,
                       (double)channels * INPUT_CYCLES / LANES,
                       (double)channels * FILTER_CYCLES / LANES};
  dense_share_grid(compiler, &kernel->plan, PANEL, costs);
}

dense_plan *dense_plan_winograd(cpu_compiler *compiler, dense_draft *draft,
                                const dense_geometry *geometry, dense_gemm *direct) {
  winograd *kernel =
      dense_allows_shortcuts(compiler) && suits(geometry) ? CPU_NEW(compiler, winograd) : NULL;
  if (!kernel) return &direct->plan;
  kernel->direct = direct;
  kernel->geometry = *geometry;
  kernel->tiles_down = divide_up(geometry->axes[HEIGHT].outputs, TILE);
  kernel->tiles_across = divide_up(geometry->axes[WIDTH].outputs, TILE);
  choose_blocks(compiler, kernel);
  if (kernel->plan.cycles >= direct->plan.cycles) return &direct->plan;

  kernel->is_strict = ir_is_strict(compiler->program->origin);
  emit_gains(compiler, draft, geometry);
  size_t tiles = kernel->plan.grid.row_block;
  kernel->point_stride = dense_spread_stride(geometry->input_channels);
  kernel->tile_stride = dense_spread_stride(POINTS * kernel->point_stride);
  kernel->sum_stride = dense_spread_stride(tiles * PANEL);
  kernel->filter_stride = dense_spread_stride(kernel->channel_block * PANEL);
  kernel->zeros_offset = tiles * kernel->tile_stride;
  kernel->filter_offset = kernel->zeros_offset + kernel->point_stride;
  kernel->sums_offset = kernel->filter_offset + POINTS * kernel->filter_stride;
  kernel->spare_offset = kernel->sums_offset + POINTS * kernel->sum_stride;
  size_t count =
      kernel->spare_offset + dense_spare_count(&direct->epilogue, tiles * TILE * TILE, PANEL);
  dense_set_worker(&kernel->plan, convolve_block, "convolution.winograd",
                   MAX(count, direct->plan.kernel.scratch_size / sizeof(real)));
  return &kernel->plan;
}
