/* Products that skip the zeros of the left operand, as a Relu leaves them.
 *
 * Each value that is not zero adds one row of weights to one row of sums. That takes a load for
 * each multiplication, so a chunk of the weights stays in the first-level cache while the rows
 * pass. Each run samples its input, and takes this way only if enough of it is zero. */
#include "providers/cpu/dense/convolution.h"

enum {
  GROUP_PANELS = 4,
  GROUP = GROUP_PANELS * PANEL, /* the columns of one row of sums */
  MOST_CHUNK = 64,              /* a bit for each channel */
  MOST_ROWS = 256,
  ROWS_AHEAD = 4, /* of prefetching */
  SAMPLE_COUNT = 64
};

typedef struct sparse {
  dense_plan plan;
  const dense_plan *otherwise;
  const dense_epilogue *epilogue;
  dense_geometry geometry;
  size_t depth, chunk;
  double most_density; /* at which this is the faster way */
} sparse;

/* All rows of a block, over one chunk of one tap's channels and one group of columns. */
typedef struct pass {
  const real *const *sources; /* of each row and ROWS_AHEAD more; null in the padding */
  size_t rows, first_channel, channels, columns;
  const real *weights;
  size_t panel_stride;
  real *sums; /* {row, GROUP} */
  bool starts;
  const dense_target *target; /* null unless the pass is the last */
  const real *upcoming;       /* the next pass's weights, or null */
} pass;

ALWAYS_INLINE uint64_t nonzero_bits(const real *source, const pass *current) {
  if (!source) return 0;
  source += current->first_channel;
  uint64_t bits = 0;
  if (current->channels == MOST_CHUNK) {
    UNROLL for (int i = 0; i < MOST_CHUNK; i += LANES) {
      bits |= (uint64_t)vector_nonzero_bits(real_load(source + i)) << i;
    }
    return bits;
  }
  for (size_t i = 0; i < current->channels; i += LANES)
    bits |= (uint64_t)vector_nonzero_bits(real_load_up_to(source + i, current->channels - i)) << i;
  return bits;
}

ALWAYS_INLINE void prefetch_row(const pass *current, size_t row, int width) {
  const real *source = current->sources[row];
  if (source) {
    UNROLL for (int i = 0; i < MOST_CHUNK; i += LINE_ELEMENTS) {
      dense_prefetch_far(source + current->first_channel + i);
    }
  }
  if (current->target && row < current->rows) {
    dense_target target = dense_target_at(current->target, row, 0);
    dense_prefetch_target(&target, 1, width);
  }
}

ALWAYS_INLINE void multiply_rows(const pass *shared, int panel_count) {
  const pass current = *shared;
  int width = 2 * panel_count;
  const real *panels[GROUP_PANELS];
  UNROLL for (int i = 0; i < panel_count; i++) {
    panels[i] = current.weights + i * current.panel_stride;
    OPAQUE(panels[i]);
  }
  size_t fetched = 0, upcoming_count = current.upcoming ? current.channels * PANEL : 0;
  size_t fetch_step = divide_up(upcoming_count, current.rows);
  uint64_t next_bits = nonzero_bits(current.sources[0], &current);
  for (size_t row = 0; row < current.rows; row++) {
    uint64_t bits = next_bits;
    next_bits = nonzero_bits(current.sources[row + 1], &current);
    prefetch_row(&current, row + ROWS_AHEAD, width);
    for (; fetched < (row + 1) * fetch_step; fetched += LINE_ELEMENTS) {
      UNROLL for (int i = 0; i < panel_count; i++) {
        dense_prefetch_far(current.upcoming + i * current.panel_stride + fetched);
      }
    }

    real *kept = current.sums + row * GROUP;
    vreal sums[2 * GROUP_PANELS] = {0};
    if (!current.starts) {
      UNROLL for (int v = 0; v < width; v++) sums[v] = real_load(kept + v * LANES);
    }
    const real *values = bits ? current.sources[row] + current.first_channel : NULL;
    for (; bits; bits &= bits - 1) {
      size_t channel = (unsigned)__builtin_ctzll(bits), offset = channel * PANEL;
      vreal factor = real_splat(values[channel]);
      UNROLL for (int v = 0; v < width; v++) {
        sums[v] = real_fma(factor, real_load(panels[v / 2] + offset + v % 2 * LANES), sums[v]);
      }
    }
    if (current.target) {
      dense_target target = dense_target_at(current.target, row, 0);
      dense_finish_tile(&target, sums, 1, current.columns, 1, width);
    } else {
      UNROLL for (int v = 0; v < width; v++) real_store(kept + v * LANES, sums[v]);
    }
  }
}

static void run_pass(const pass *current) {
  switch (divide_up(current->columns, PANEL)) {
    case 1: multiply_rows(current, 1); break;
    case 2: multiply_rows(current, 2); break;
    case 3: multiply_rows(current, 3); break;
    default: multiply_rows(current, GROUP_PANELS);
  }
}

/* Finds the input that each row of the block meets under one tap. */
static void find_sources(const dense_geometry *geometry, const real *input,
                         const dense_block *block, size_t tap, const real **sources) {
  const dense_axis *width = &geometry->axes[WIDTH];
  size_t line = block->first_row / width->outputs, output = block->first_row % width->outputs;
  for (size_t left = block->rows, count; left; left -= count, line++, output = 0) {
    count = MIN(width->outputs - output, left);
    const real *source = dense_input_line(geometry, input, line, tap / width->taps);
    size_t extent = source ? width->inputs : 0;
    ptrdiff_t x = dense_input_position(width, (ptrdiff_t)output, (ptrdiff_t)tap % width->taps);
    for (size_t i = 0; i < count; i++, x += width->stride)
      *sources++ = (size_t)x < extent ? source + x * width->pitch : NULL;
  }
  for (int i = 0; i < ROWS_AHEAD; i++) sources[i] = NULL;
}

static void multiply_group(const cpu_call *call, const sparse *kernel, const dense_block *block,
                           bool more_follow, real *scratch) {
  const real *sources[MOST_ROWS + ROWS_AHEAD];
  size_t channels = kernel->geometry.input_channels;
  const real *weights = (const real *)call->inputs[1] + block->first_column * kernel->depth;
  dense_target target =
      dense_open_block(kernel->epilogue, call, block, scratch + block->rows * GROUP);
  pass current = {.sources = sources,
                  .rows = block->rows,
                  .columns = block->columns,
                  .panel_stride = kernel->depth * PANEL,
                  .sums = scratch};
  for (size_t done = 0; done < kernel->depth; done += current.channels) {
    current.first_channel = done % channels;
    current.channels = MIN(kernel->chunk, channels - current.first_channel);
    if (!current.first_channel)
      find_sources(&kernel->geometry, call->inputs[0], block, done / channels, sources);
    current.starts = !done;
    current.weights = weights + done * PANEL;
    current.upcoming = current.weights + current.channels * PANEL;
    if (done + current.channels == kernel->depth) {
      current.target = &target;
      current.upcoming = more_follow ? weights + GROUP * kernel->depth : NULL;
    }
    run_pass(&current);
  }
  dense_close_block(kernel->epilogue, call, block, &target);
}

static void multiply_block(const cpu_call *call, const dense_plan *plan, size_t matrix,
                           const dense_block *block, real *scratch) {
  (void)matrix;
  dense_block group = *block;
  for (size_t left = block->columns; left; left -= group.columns, group.first_column += GROUP) {
    group.columns = MIN(GROUP, left);
    multiply_group(call, (const sparse *)plan, &group, left > GROUP, scratch);
  }
}

/* The part of the input that is not zero, from vectors at scattered but fixed places. */
static double sample_density(const dense_geometry *geometry, const real *input) {
  const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  const dense_axis *axes = geometry->axes;
  size_t extents[] = {geometry->images, axes[DEPTH].inputs, axes[HEIGHT].inputs, axes[WIDTH].inputs,
                      geometry->input_channels / LANES};
  size_t pitches[] = {geometry->image_pitch, axes[DEPTH].pitch, axes[HEIGHT].pitch,
                      axes[WIDTH].pitch, LANES};
  vint negated_counts = {0};
  for (uint64_t sample = 1; sample <= SAMPLE_COUNT; sample++) {
    uint64_t fraction = sample * golden_ratio >> 32, offset = 0;
    UNROLL for (size_t axis = 0; axis < COUNT_OF(extents); axis++) {
      fraction = (uint32_t)fraction * (uint64_t)extents[axis];
      offset += (fraction >> 32) * pitches[axis];
    }
    negated_counts += real_load(input + offset) != 0;
  }
  return -real_sum(vector_from_int(negated_counts)) / (SAMPLE_COUNT * LANES);
}

/* Zero times an infinite weight is NaN, which skipping would lose. */
static bool has_finite_weights(const sparse *kernel, const real *panels) {
  size_t panel_count = divide_up(kernel->plan.grid.columns, PANEL);
  const real *marks = panels + panel_count * kernel->depth * PANEL;
  for (size_t i = 0; i < panel_count; i++)
    if (marks[i] != 0) return false;
  return true;
}

static void run_faster_way(const cpu_call *call) {
  const sparse *kernel = call->kernel;
  bool skips = sample_density(&kernel->geometry, call->inputs[0]) < kernel->most_density &&
               has_finite_weights(kernel, call->inputs[1]);
  dense_run_plan(call, skips ? &kernel->plan : kernel->otherwise);
}

/* Fitted to measurements. A narrow group takes as long as a whole one. */
static dense_costs costs_at(const sparse *kernel, double density) {
  const double cycles_per_pass = 30, cycles_per_value = 52 / 10.;
  size_t columns = kernel->plan.grid.columns, channels = kernel->geometry.input_channels;
  size_t passes = kernel->depth / channels * divide_up(channels, kernel->chunk);
  double per_group =
      cycles_per_pass * (double)passes + cycles_per_value * density * (double)kernel->depth;
  double fetching = dense_fetch_cycles(kernel->depth);
  return (dense_costs){per_group * (double)divide_up(columns, GROUP) / (double)columns,
                       fetching / 2, fetching};
}

dense_plan *dense_plan_sparse(cpu_compiler *compiler, const dense_geometry *geometry,
                              const dense_gemm *direct, dense_plan *otherwise) {
  enum { LEAST_CHANNELS = 32, LEAST_CYCLES = 30000 /* to be worth the sampling */ };
  const double typical_density = 0.4, least_density = 0.05;
  if (!dense_allows_shortcuts(compiler) || geometry->groups > 1 ||
      geometry->input_channels < LEAST_CHANNELS || otherwise->cycles < LEAST_CYCLES)
    return otherwise;
  sparse *kernel = CPU_NEW(compiler, sparse);
  if (!kernel) return otherwise;
  *kernel = (sparse){.otherwise = otherwise, &direct->epilogue, *geometry, direct->depth};
  size_t fitting = compiler->level1_size * 3 / 4 / (GROUP * sizeof(real));
  kernel->chunk =
      dense_even_block(geometry->input_channels, MIN(fitting, MOST_CHUNK), LINE_ELEMENTS);
  dense_plan *plan = &kernel->plan;
  size_t columns = geometry->output_channels;
  plan->grid = (dense_grid){1, dense_position_count(geometry), columns, MOST_ROWS, columns};
  dense_share_grid(compiler, plan, GROUP, costs_at(kernel, typical_density));

  double empty = dense_estimate(&plan->grid, costs_at(kernel, 0), compiler->thread_count);
  kernel->most_density = typical_density * (otherwise->cycles - empty) / (plan->cycles - empty);
  if (kernel->most_density < least_density) return otherwise;
  size_t rows = plan->grid.row_block;
  size_t count = rows * GROUP + dense_spare_count(kernel->epilogue, rows, GROUP);
  dense_set_worker(plan, multiply_block, otherwise->kernel.name,
                   MAX(count, otherwise->kernel.scratch_size / sizeof(real)));
  plan->kernel.run = run_faster_way;
  return plan;
}
