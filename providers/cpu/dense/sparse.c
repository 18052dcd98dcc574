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
  ROWS_AHEAD = 4, /* of prefetching the output */
  SAMPLE_COUNT = 64
};

typedef struct sparse {
  dense_plan plan;
  const dense_plan *otherwise;
  const dense_epilogue *epilogue;
  dense_geometry geometry;
  size_t depth, chunk, pass_count;
  double most_density; /* at which this is the faster way */
} sparse;

/* One chunk of one row. */
typedef struct stretch {
  const real *values;
  uint64_t nonzero_bits;
} stretch;

/* All rows of a block, over one chunk of one tap's channels and one group of columns. */
typedef struct pass {
  const stretch *stretches; /* of each row, and one more that is only prefetched */
  size_t rows, columns;
  const real *weights;
  size_t panel_stride;
  real *sums; /* {row, GROUP} */
  bool starts;
  dense_target target;
  const real *upcoming;  /* the next pass's weights */
  size_t upcoming_count; /* in each panel */
} pass;

static uint64_t nonzero_bits(const real *values, size_t count) {
  uint64_t bits = 0;
  if (count == MOST_CHUNK) {
    UNROLL for (int i = 0; i < MOST_CHUNK; i += LANES) {
      bits |= (uint64_t)vector_nonzero_bits(real_load(values + i)) << i;
    }
    return bits;
  }
  for (size_t i = 0; i < count; i += LANES)
    bits |= (uint64_t)vector_nonzero_bits(real_load_up_to(values + i, count - i)) << i;
  return bits;
}

/* Writes {chunk, row} for the input that each row of the block meets under one tap. */
static void find_stretches(const sparse *kernel, const real *input, const dense_block *block,
                           size_t tap, stretch *found) {
  const dense_axis *width = &kernel->geometry.axes[WIDTH];
  size_t channels = kernel->geometry.input_channels, chunk = kernel->chunk, rows = block->rows;
  size_t line = block->first_row / width->outputs, output = block->first_row % width->outputs;
  for (size_t left = rows, count; left; left -= count, line++, output = 0) {
    count = MIN(width->outputs - output, left);
    const real *source = dense_input_line(&kernel->geometry, input, line, tap / width->taps);
    size_t extent = source ? width->inputs : 0;
    ptrdiff_t x = dense_input_position(width, (ptrdiff_t)output, (ptrdiff_t)tap % width->taps);
    for (size_t i = 0; i < count; i++, x += width->stride, found++) {
      stretch *next = found;
      for (size_t channel = 0; channel < channels; channel += chunk, next += rows) {
        if ((size_t)x >= extent) {
          *next = (stretch){input, 0};
          continue;
        }
        const real *values = source + x * width->pitch + channel;
        *next = (stretch){values, nonzero_bits(values, MIN(chunk, channels - channel))};
      }
    }
  }
}

ALWAYS_INLINE void add_stretch(vreal *sums, const stretch *row, const char *const *panels,
                               int width) {
  const real *values = row->values;
  for (uint64_t bits = row->nonzero_bits; bits; bits &= bits - 1) {
    size_t channel = (unsigned)__builtin_ctzll(bits), offset = channel * PANEL * sizeof(real);
    OPAQUE(offset);
    vreal factor = real_splat(values[channel]);
    UNROLL for (int v = 0; v < width; v++) {
      const char *weights = panels[v / 2] + v % 2 * sizeof(vreal) + offset;
      sums[v] = real_fma(factor, vector_load(weights), sums[v]);
    }
  }
}

/* The loop over a row's values ends unforeseen, so what lies between two rows is kept short. */
ALWAYS_INLINE void multiply_rows(const pass *current, int panel_count, bool finishes) {
  int width = 2 * panel_count;
  const char *panels[GROUP_PANELS];
  UNROLL for (int i = 0; i < panel_count; i++) {
    panels[i] = (const char *)(current->weights + i * current->panel_stride);
    OPAQUE(panels[i]);
  }
  size_t fetch_step = divide_up(current->upcoming_count / LINE_ELEMENTS, current->rows);
  size_t fetched = (uintptr_t)current->upcoming - (uintptr_t)current->weights;
  size_t fetch_end = fetched + current->upcoming_count * sizeof(real);
  real *kept = current->sums;
  const stretch *row = current->stretches, *end = row + current->rows;
  for (size_t index = 0; row < end; row++, index++, kept += GROUP) {
    vreal sums[2 * GROUP_PANELS] = {0};
    if (!current->starts) {
      UNROLL for (int v = 0; v < width; v++) sums[v] = real_load(kept + v * LANES);
    }
    UNROLL for (int i = 0; i < MOST_CHUNK; i += LINE_ELEMENTS)
        __builtin_prefetch(row[1].values + i);
    for (size_t left = fetch_step; left && fetched < fetch_end; left--, fetched += CPU_CACHE_LINE) {
      UNROLL for (int i = 0; i < panel_count; i++) dense_prefetch_far(panels[i] + fetched);
    }
    add_stretch(sums, row, panels, width);
    if (finishes) {
      dense_target target = dense_target_at(&current->target, index, 0);
      dense_finish_tile(&target, sums, 1, current->columns, 1, width);
      target = dense_target_at(&target, ROWS_AHEAD, 0);
      dense_prefetch_target(&target, 1, width);
    } else {
      UNROLL for (int v = 0; v < width; v++) real_store(kept + v * LANES, sums[v]);
    }
  }
}

#define DEFINE_PASSES(panel_count)                                                                 \
  static void keep_##panel_count(const pass *current) {                                            \
    multiply_rows(current, panel_count, false);                                                    \
  }                                                                                                \
  static void finish_##panel_count(const pass *current) {                                          \
    multiply_rows(current, panel_count, true);                                                     \
  }
DEFINE_PASSES(1)
DEFINE_PASSES(2)
DEFINE_PASSES(3)
DEFINE_PASSES(4)

static void multiply_group(const cpu_call *call, const sparse *kernel, const dense_block *block,
                           const stretch *stretches, bool more_follow, real *scratch) {
  static void (*const passes[GROUP_PANELS][2])(const pass *) = {
      {keep_1, finish_1}, {keep_2, finish_2}, {keep_3, finish_3}, {keep_4, finish_4}};
  size_t channels = kernel->geometry.input_channels;
  const real *weights = (const real *)call->inputs[1] + block->first_column * kernel->depth;
  pass current = {
      .stretches = stretches,
      .rows = block->rows,
      .columns = block->columns,
      .panel_stride = kernel->depth * PANEL,
      .sums = scratch,
      .target = dense_open_block(kernel->epilogue, call, block, scratch + block->rows * GROUP)};
  for (size_t done = 0; done < kernel->depth; current.stretches += block->rows) {
    current.starts = !done;
    current.weights = weights + done * PANEL;
    done += MIN(kernel->chunk, channels - done % channels);
    bool finishes = done == kernel->depth;
    current.upcoming = weights + (finishes && more_follow ? GROUP * kernel->depth : done * PANEL);
    current.upcoming_count = !finishes || more_follow ? kernel->chunk * PANEL : 0;
    passes[(block->columns - 1) / PANEL][finishes](&current);
  }
  dense_close_block(kernel->epilogue, call, block, &current.target);
}

static size_t stretch_elements(const sparse *kernel) {
  size_t count = kernel->pass_count * kernel->plan.grid.row_block + 1;
  return round_up(count * sizeof(stretch), CPU_CACHE_LINE) / sizeof(real);
}

static void multiply_block(const cpu_call *call, const dense_plan *plan, size_t matrix,
                           const dense_block *block, real *scratch) {
  (void)matrix;
  const sparse *kernel = (const sparse *)plan;
  stretch *stretches = (stretch *)scratch;
  size_t taps = dense_tap_count(&kernel->geometry), count = kernel->pass_count * block->rows;
  for (size_t tap = 0; tap < taps; tap++)
    find_stretches(kernel, call->inputs[0], block, tap, stretches + tap * (count / taps));
  stretches[count] = stretches[0];
  dense_block group = *block;
  for (size_t left = block->columns; left; left -= group.columns, group.first_column += GROUP) {
    cpu_pool_yield();
    group.columns = MIN(GROUP, left);
    multiply_group(call, kernel, &group, stretches, left > GROUP,
                   scratch + stretch_elements(kernel));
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
  const double cycles_per_pass = 25, cycles_per_value = 4.9;
  size_t columns = kernel->plan.grid.columns;
  double per_group = cycles_per_pass * (double)kernel->pass_count +
                     cycles_per_value * density * (double)kernel->depth;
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
  kernel->pass_count =
      dense_tap_count(geometry) * divide_up(geometry->input_channels, kernel->chunk);
  dense_plan *plan = &kernel->plan;
  size_t columns = geometry->output_channels;
  plan->grid = (dense_grid){1, dense_position_count(geometry), columns, MOST_ROWS, columns};
  dense_share_grid(compiler, plan, GROUP, costs_at(kernel, typical_density));

  double empty = dense_estimate(&plan->grid, costs_at(kernel, 0), compiler->thread_count);
  kernel->most_density = typical_density * (otherwise->cycles - empty) / (plan->cycles - empty);
  if (kernel->most_density < least_density) return otherwise;
  size_t rows = plan->grid.row_block;
  size_t count =
      stretch_elements(kernel) + rows * GROUP + dense_spare_count(kernel->epilogue, rows, GROUP);
  dense_set_worker(plan, multiply_block, otherwise->kernel.name,
                   MAX(count, otherwise->kernel.scratch_size / sizeof(real)));
  plan->kernel.run = run_faster_way;
  return plan;
}
