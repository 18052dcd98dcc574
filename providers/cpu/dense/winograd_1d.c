/* Winograd's F(4, 4) along one axis, for the long filters of sound models. The filter is cut into
 * parts of 4 taps, each of which takes 7 products for 4 outputs, in place of 16. The next part
 * reads the next tile's inputs, so each tile is transformed once, and the parts add to the depth.
 *
 * With dilation d, outputs that lie d apart form a convolution of their own: a strand. A band is
 * 4 d consecutive outputs, and has one tile of each strand. */
#include "providers/cpu/dense/winograd.h"

enum { TILE = 4, POINTS = 2 * TILE - 1, PAIRS = 3, AT_INFINITY = 2 * PAIRS };

/* Polynomials are evaluated at plus and minus each of these, and at infinity. They lose about one
 * bit more than the direct method, and their powers and products are exact. */
static const real ROOTS[PAIRS] = {0.375f, 0.875f, 1.5f};
#define SQUARE(pair) (ROOTS[(pair) % PAIRS] * ROOTS[(pair) % PAIRS])

/* The grid has a matrix for each image, and a row for each band. */
typedef struct winograd {
  dense_plan plan;
  const dense_gemm *direct;
  dense_geometry geometry;
  bool is_strict;
  size_t strands, parts, channel_block;
  bool filter_stays_cached;
  /* In a thread's scratch memory. It starts with the transformed inputs, which for each block of
   * channels are {point, strand, tile, channel}. The sums are {point, strand, band, PANEL}. */
  size_t zeros_offset, peaks_offset, filter_offset, sums_offset, spare_offset;
} winograd;

/* One thread's block of bands. */
typedef struct job {
  const cpu_call *call;
  const winograd *kernel;
  const dense_block *block;
  real *scratch;
  size_t image, tiles; /* that each strand reads */
} job;

/* The outputs that exist of `count` bands, from one of the block's on. */
static dense_block outputs_of(const job *work, size_t band, size_t count) {
  size_t width = TILE * work->kernel->strands, length = work->kernel->geometry.axes[WIDTH].outputs;
  size_t first = (work->block->first_row + band) * width;
  return (dense_block){work->image * length + first, work->block->first_column,
                       MIN(count * width, length - first), work->block->columns};
}

/* The channels at a position that counts from the block's first window. */
static const real *input_at(const job *work, size_t position) {
  const winograd *kernel = work->kernel;
  const dense_axis *axis = &kernel->geometry.axes[WIDTH];
  ptrdiff_t x =
      (ptrdiff_t)(work->block->first_row * TILE * kernel->strands + position) - axis->padding;
  if (x < 0 || x >= axis->inputs) return work->scratch + kernel->zeros_offset;
  return (const real *)work->call->inputs[0] + work->image * kernel->geometry.image_pitch +
         x * axis->pitch;
}

/* `peaks` has one for each input of the tile, `step` apart. */
static bool is_even(const winograd *kernel, const real *peaks, size_t step, size_t outputs) {
  size_t taps = kernel->geometry.axes[WIDTH].taps;
  real least = 0;
  for (size_t i = 0; i < (kernel->parts + 1) * TILE - 1; i++) least = MAX(least, peaks[i * step]);
  least /= MOST_CONTRAST;
  for (size_t window = 0, near; window < outputs; window = near + 1)
    for (near = window + taps - 1; peaks[near * step] < least; near--)
      if (near == window) return false;
  return true;
}

static tile_set find_uneven_bands(const job *work) {
  const winograd *kernel = work->kernel;
  size_t channels = kernel->geometry.input_channels, strands = kernel->strands;
  const real *gains = work->call->inputs[GAINS];
  real *peaks = work->scratch + kernel->peaks_offset; /* {position, plain and weighted} */
  for (size_t position = 0; position < ((work->tiles + 1) * TILE - 1) * strands; position++) {
    const real *input = input_at(work, position);
    peak found = {0};
    for (size_t next = 0; next < channels; next += LANES) {
      size_t channel = MIN(next, channels - LANES);
      raise_peak(&found, vector_abs(real_load(input + channel)), real_load(gains + channel));
    }
    peaks[2 * position] = real_greatest(found.plain);
    peaks[2 * position + 1] = real_greatest(found.weighted);
  }
  tile_set uneven = 0;
  for (size_t band = 0; band < work->block->rows; band++, peaks += 2 * strands * TILE) {
    size_t rows = outputs_of(work, band, 1).rows;
    for (size_t i = 0; i < 2 * MIN(strands, rows); i++) {
      size_t outputs = rows == TILE * strands ? TILE : divide_up(rows - i / 2, strands);
      if (!is_even(kernel, peaks + i, 2 * strands, outputs)) uneven |= (tile_set)1 << band;
    }
  }
  return uneven;
}

ALWAYS_INLINE void transform_vector(const real *const sources[POINTS], size_t channel, size_t count,
                                    real *to, size_t point_stride) {
  vreal d[POINTS], last = real_splat(0);
  UNROLL for (int i = 0; i < POINTS; i++) d[i] = real_load_up_to(sources[i] + channel, count);
  UNROLL for (int pair = 0; pair < PAIRS; pair++, to += 2 * point_stride) {
    real sum = SQUARE(pair + 1) + SQUARE(pair + 2), product = SQUARE(pair + 1) * SQUARE(pair + 2);
    vreal even = add_times(add_times(d[4], -sum, d[2]), product, d[0]);
    vreal odd = add_times(add_times(d[5], -sum, d[3]), product, d[1]);
    real_store_up_to(to, add_times(odd, ROOTS[pair], even), count);
    real_store_up_to(to + point_stride, add_times(odd, -ROOTS[pair], even), count);
    if (pair) continue;
    last = add_times(add_times(add_times(d[6], -sum, d[4]), product, d[2]), -SQUARE(0), even);
  }
  real_store_up_to(to, last, count);
}

static void transform_inputs(const job *work) {
  const winograd *kernel = work->kernel;
  size_t channels = kernel->geometry.input_channels, slots = kernel->strands * work->tiles;
  for (size_t tile = 0; tile < work->tiles; tile++) {
    for (size_t strand = 0; strand < kernel->strands; strand++) {
      const real *sources[POINTS];
      for (size_t i = 0; i < POINTS; i++)
        sources[i] = input_at(work, (tile * TILE + i) * kernel->strands + strand);
      for (size_t first = 0, count; first < channels; first += count) {
        count = MIN(kernel->channel_block, channels - first);
        real *to = work->scratch + first * POINTS * slots + (strand * work->tiles + tile) * count;
        size_t i = 0;
        for (; i + LANES <= count; i += LANES)
          transform_vector(sources, first + i, LANES, to + i, slots * count);
        if (i < count) transform_vector(sources, first + i, count - i, to + i, slots * count);
      }
    }
  }
}

/* From {tap, channel, PANEL} to {point, part, channel, PANEL}, for `count` channels. */
static void transform_filter(const winograd *kernel, const real *from, size_t count, real *to) {
  size_t taps = kernel->geometry.axes[WIDTH].taps, size = count * PANEL;
  size_t tap_stride = kernel->geometry.input_channels * PANEL, point_stride = kernel->parts * size;
  for (size_t tap = 0; tap < taps; tap += TILE, from += TILE * tap_stride, to += size) {
    for (size_t i = 0; i < size; i += LANES) {
      vreal g[TILE];
      UNROLL for (size_t k = 0; k < TILE; k++) {
        g[k] = tap + k < taps ? real_load(from + k * tap_stride + i) : real_splat(0);
      }
      real *point = to + i;
      UNROLL for (int pair = 0; pair < PAIRS; pair++, point += 2 * point_stride) {
        vreal even = add_times(g[0], SQUARE(pair), g[2]), odd = add_times(g[1], SQUARE(pair), g[3]);
        real_store(point, add_times(even, ROOTS[pair], odd));
        real_store(point + point_stride, add_times(even, -ROOTS[pair], odd));
      }
      real_store(point, g[TILE - 1]);
    }
  }
}

/* Memory to fetch while products run: `count` pieces of `size` elements, `stride` apart. */
typedef struct errand {
  const real *start;
  size_t count, size, stride;
} errand;

/* With a filter that stays in the cache, what misses it is the block's addend and output, and the
 * next block's input. */
enum { ADDEND, OUTPUT, NEXT_INPUT, ERRAND_COUNT };

static errand in_pieces(const real *start, size_t size, size_t count) {
  return (errand){start, start ? count : 0, size / count, size / count};
}

static void list_errands(const job *work, size_t calls, errand *out_errands) {
  const winograd *kernel = work->kernel;
  const dense_epilogue *epilogue = &kernel->direct->epilogue;
  const dense_axis *axis = &kernel->geometry.axes[WIDTH];
  dense_block block = outputs_of(work, 0, work->block->rows);
  block.first_column = 0;
  dense_target target = dense_open_block(epilogue, work->call, &block, NULL);
  size_t each = calls / ERRAND_COUNT, known = ((work->tiles + 1) * TILE - 1) * kernel->strands;
  out_errands[ADDEND] = in_pieces(target.addend, block.rows * target.addend_stride, each);
  out_errands[OUTPUT] = in_pieces(target.data, block.rows * target.stride, each);
  const real *next = input_at(work, known), *zeros = work->scratch + kernel->zeros_offset;
  bool exists = next != zeros && input_at(work, known + block.rows) != zeros;
  out_errands[NEXT_INPUT] = in_pieces(exists ? next : NULL, block.rows * axis->pitch, each);
}

static void take_errand(errand *errands, dense_product *product) {
  product->upcoming_size = 0;
  for (errand *own = errands; own < errands + ERRAND_COUNT; own++) {
    if (!own->count) continue;
    product->upcoming = own->start;
    product->upcoming_size = own->size * sizeof(real);
    if (--own->count) own->start += own->stride;
    return;
  }
}

/* Adds the share of some channels to the sums of one panel. A short last part is 0 at infinity. */
static void multiply_channels(const job *work, const real *panel, size_t first, size_t count,
                              size_t columns, errand *errands) {
  const winograd *kernel = work->kernel;
  size_t taps = kernel->geometry.axes[WIDTH].taps, bands = work->block->rows;
  real *filter = work->scratch + kernel->filter_offset, *sums = work->scratch + kernel->sums_offset;
  transform_filter(kernel, panel + first * PANEL, count, filter);
  dense_product product = {.left = work->scratch + first * POINTS * kernel->strands * work->tiles,
                           .left_stride = count,
                           .rows = bands,
                           .columns = round_up(columns, LANES),
                           .target = {.stride = PANEL, .addend_stride = PANEL}};
  for (size_t point = 0; point < POINTS; point++) {
    product.panel = filter + point * kernel->parts * count * PANEL;
    product.depth = (point == AT_INFINITY ? taps / TILE : kernel->parts) * count;
    for (size_t strand = 0; strand < kernel->strands; strand++) {
      product.target.data = sums;
      product.target.addend = first ? sums : NULL;
      take_errand(errands, &product);
      dense_multiply_panel(&product);
      product.left += work->tiles * count;
      sums += bands * PANEL;
    }
  }
}

ALWAYS_INLINE void transform_output(const real *sums, size_t point_stride, vreal results[TILE]) {
  UNROLL for (int i = 0; i < TILE - 1; i++) results[i] = real_splat(0);
  results[TILE - 1] = real_load(sums + AT_INFINITY * point_stride);
  UNROLL for (int pair = 0; pair < PAIRS; pair++, sums += 2 * point_stride) {
    vreal plus = real_load(sums), minus = real_load(sums + point_stride);
    real weight = 1 / (2 * ROOTS[pair] * (SQUARE(pair) - SQUARE(pair + 1)) *
                       (SQUARE(pair) - SQUARE(pair + 2)));
    UNROLL for (int i = 0; i < TILE; i++, weight *= ROOTS[pair]) {
      results[i] = add_times(results[i], weight, i % 2 ? plus + minus : plus - minus);
    }
  }
}

/* Returns whether every result was finite. */
static bool finish_panel(const job *work, size_t first_column, size_t columns) {
  const winograd *kernel = work->kernel;
  const dense_epilogue *epilogue = &kernel->direct->epilogue;
  size_t strands = kernel->strands, bands = work->block->rows;
  dense_block block = outputs_of(work, 0, bands);
  block.first_column = first_column, block.columns = columns;
  dense_target whole =
      dense_open_block(epilogue, work->call, &block, work->scratch + kernel->spare_offset);
  vreal zeros = real_splat(0);
  for (size_t band = 0; band < bands; band++) {
    for (size_t strand = 0, row = band * TILE * strands; strand < strands && row < block.rows;
         strand++, row++) {
      const real *sums = work->scratch + kernel->sums_offset + (strand * bands + band) * PANEL;
      size_t left = block.rows - row,
             rows = left >= TILE * strands ? TILE : divide_up(left, strands);
      for (size_t column = 0; column < columns; column += LANES) {
        vreal results[TILE];
        transform_output(sums + column, strands * bands * PANEL, results);
        zeros += 0 * ((results[0] + results[1]) + (results[2] + results[3]));
        dense_target target = dense_target_at(&whole, row, column);
        target.stride *= strands, target.addend_stride *= strands;
        dense_finish_tile(&target, results, (int)rows, columns - column, TILE, 1);
      }
    }
  }
  dense_close_block(epilogue, work->call, &block, &whole);
  return real_sum(zeros) == 0;
}

/* False on meeting an infinity or NaN, which spreads over its whole tile. */
static bool convolve_transformed(const job *work) {
  const winograd *kernel = work->kernel;
  size_t channels = kernel->geometry.input_channels, depth = kernel->direct->depth;
  size_t end = work->block->first_column + work->block->columns;
  transform_inputs(work);
  errand errands[ERRAND_COUNT] = {0};
  size_t calls = AT_INFINITY * kernel->strands * divide_up(channels, kernel->channel_block);
  if (kernel->filter_stays_cached) list_errands(work, calls, errands);
  for (size_t column = work->block->first_column; column < end; column += PANEL) {
    const real *panel = (const real *)work->call->inputs[1] + column * depth;
    size_t columns = MIN(PANEL, end - column);
    for (size_t first = 0, count; first < channels; first += count) {
      count = MIN(kernel->channel_block, channels - first);
      const real *upcoming = column + PANEL < end ? panel + depth * PANEL : NULL;
      if (first + count < channels) upcoming = panel + (first + count) * PANEL;
      if (upcoming && !kernel->filter_stays_cached)
        errands[0] = (errand){upcoming, depth / channels, count * PANEL, channels * PANEL};
      multiply_channels(work, panel, first, count, columns, errands);
    }
    if (!finish_panel(work, column, columns)) return false;
  }
  return true;
}

static void convolve_block(const cpu_call *call, const dense_plan *plan, size_t image,
                           const dense_block *block, real *scratch) {
  const winograd *kernel = (const winograd *)plan;
  job work = {call, kernel, block, scratch, image, block->rows + kernel->parts - 1};
  memset(scratch + kernel->zeros_offset, 0, kernel->geometry.input_channels * sizeof(real));
  tile_set all = ((tile_set)1 << block->rows) - 1;
  bool is_exact = kernel->is_strict && has_exact_filter(call, kernel->direct, block);
  tile_set left = is_exact ? all : find_uneven_bands(&work);
  bool pays = 3 * (size_t)__builtin_popcountll(left) < block->rows;
  if (!pays || !convolve_transformed(&work)) left = all;
  while (left) {
    size_t first = __builtin_ctzll(left), count = __builtin_ctzll(~(left >> first));
    dense_block outputs = outputs_of(&work, first, count);
    kernel->direct->plan.work(call, &kernel->direct->plan, 0, &outputs, scratch);
    left &= ~(tile_set)0 << (first + count);
  }
}

static bool suits(const dense_geometry *geometry) {
  enum { MOST_TAPS = 32, MOST_STRANDS = 32 }; /* which bound the scratch memory */
  const dense_axis *axes = geometry->axes, *width = &axes[WIDTH];
  return is_flat(&axes[DEPTH]) && is_flat(&axes[HEIGHT]) && width->stride == 1 &&
         width->taps >= TILE - 1 && width->taps <= MOST_TAPS && width->dilation <= MOST_STRANDS &&
         geometry->groups == 1 && geometry->input_channels >= LEAST_CHANNELS;
}

static void choose_blocks(const cpu_compiler *compiler, winograd *kernel) {
  /* In cycles for a vector. */
  enum { INPUT_CYCLES = 40, FILTER_CYCLES = 20, OUTPUT_CYCLES = 30, MOST_DEPTH = 256 };
  const dense_geometry *geometry = &kernel->geometry;
  size_t channels = geometry->input_channels, strands = kernel->strands;
  size_t level2 = compiler->level2_size / sizeof(real);
  kernel->channel_block = dense_even_block(channels, MOST_DEPTH / kernel->parts, LINE_ELEMENTS);
  kernel->filter_stays_cached = kernel->direct->depth * geometry->output_channels <= level2 / 4;
  size_t bands = level2 / 2 / POINTS / channels / strands / TILE_ROWS * TILE_ROWS;
  bands = MIN(MAX(bands, strands > 2 ? TILE_ROWS : MOST_TILES / 2), MOST_TILES);
  kernel->plan.grid =
      (dense_grid){geometry->images, divide_up(geometry->axes[WIDTH].outputs, TILE * strands),
                   geometry->output_channels, bands, geometry->output_channels};
  size_t products = AT_INFINITY * kernel->parts + geometry->axes[WIDTH].taps / TILE;
  double per_tile = dense_multiply_cycles(products * channels) + (double)OUTPUT_CYCLES / LANES;
  dense_share_grid(compiler, &kernel->plan, PANEL,
                   (dense_costs){per_tile * (double)strands,
                                 (double)(strands * channels) * INPUT_CYCLES / LANES,
                                 (double)(kernel->parts * channels) * FILTER_CYCLES / LANES});
}

dense_plan *dense_plan_winograd_1d(cpu_compiler *compiler, dense_draft *draft,
                                   const dense_geometry *geometry, dense_gemm *direct) {
  winograd *kernel =
      dense_allows_shortcuts(compiler) && suits(geometry) ? CPU_NEW(compiler, winograd) : NULL;
  if (!kernel) return &direct->plan;
  const dense_axis *width = &geometry->axes[WIDTH];
  *kernel = (winograd){.direct = direct,
                       *geometry,
                       ir_is_strict(compiler->program->origin),
                       width->dilation,
                       divide_up(width->taps, TILE)};
  choose_blocks(compiler, kernel);
  if (kernel->plan.cycles >= direct->plan.cycles) return &direct->plan;

  emit_gains(compiler, draft, geometry);
  size_t channels = round_up(geometry->input_channels, LINE_ELEMENTS);
  size_t tiles = kernel->plan.grid.row_block * kernel->strands;
  size_t slots = tiles + kernel->parts * kernel->strands;
  kernel->zeros_offset = POINTS * slots * channels;
  kernel->peaks_offset = kernel->zeros_offset + channels;
  kernel->filter_offset = kernel->peaks_offset + round_up(2 * slots * TILE, LINE_ELEMENTS);
  kernel->sums_offset =
      kernel->filter_offset + POINTS * kernel->parts * kernel->channel_block * PANEL;
  kernel->spare_offset = kernel->sums_offset + POINTS * tiles * PANEL;
  size_t count = kernel->spare_offset + dense_spare_count(&direct->epilogue, tiles * TILE, PANEL);
  dense_set_worker(&kernel->plan, convolve_block, "convolution.winograd_1d",
                   MAX(count, direct->plan.kernel.scratch_size / sizeof(real)));
  return &kernel->plan;
}
