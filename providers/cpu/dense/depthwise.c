/* Depthwise convolution, an output line at a time, with vectors across the channels. */
#include "providers/cpu/dense/convolution.h"

/* Outputs whose sums are held at once, the widest sliding window, and results per block. */
enum { RUN = 7, MOST_TAPS = 7, BLOCK_ELEMENTS = 8192 };

/* An input line that the output line's windows meet, and the first of its taps. */
typedef struct source_line {
  const real *line;
  size_t first_tap;
} source_line;

typedef struct output_line {
  const dense_axis *width;
  const source_line *sources;
  size_t source_count;
  const real *filter; /* panels of channels, whose depth is the taps */
  size_t tap_count, channels;
  dense_span outputs;
  dense_target target; /* a row for each of `outputs` */
} output_line;

/* The grid has a matrix for each line. */
typedef struct depthwise {
  dense_plan plan;
  dense_geometry geometry;
  dense_epilogue epilogue;
  size_t spare_count;
} depthwise;

static const real *channel_filter(const output_line *line, size_t channel) {
  return line->filter + channel / PANEL * PANEL * line->tap_count + channel % PANEL;
}

/* Adds one input line's share to a run of outputs. Each input is loaded once for all its taps.
 * Only the inputs `inside` exist; in a `clear` run, all but half a window at each end do. */
ALWAYS_INLINE void slide(vreal sums[RUN], const real *inputs, ptrdiff_t pitch, const real *filter,
                         int taps, int stride, bool clear, dense_span inside) {
  vreal weights[MOST_TAPS];
  UNROLL for (int tap = 0; tap < taps; tap++) weights[tap] = real_load(filter + tap * PANEL);
  int reach = (RUN - 1) * stride + taps;
  UNROLL for (int x = 0; x < reach; x++) {
    if ((!clear || x < taps / 2) && x < inside.first) continue;
    if ((!clear || x >= reach - taps / 2) && x >= inside.end) break;
    vreal value = real_load(inputs);
    inputs += pitch;
    UNROLL for (int tap = 0; tap < taps; tap++) {
      int output = (x - tap) / stride;
      if (x >= tap && (x - tap) % stride == 0 && output < RUN)
        sums[output] = real_fma(value, weights[tap], sums[output]);
    }
  }
}

/* For the channels that fill whole vectors. */
ALWAYS_INLINE void convolve_run(const output_line *line, ptrdiff_t first, int taps, int stride) {
  const dense_axis *width = line->width;
  ptrdiff_t start = dense_input_position(width, first, 0), reach = (RUN - 1) * stride + taps;
  dense_span inside = dense_inside((dense_span){0, reach}, start, 1, width->inputs);
  bool clear = inside.first <= taps / 2 && inside.end >= reach - taps / 2;
  size_t source_count = inside.first < inside.end ? line->source_count : 0;
  ptrdiff_t pitch = width->pitch, offset = (start + inside.first) * pitch;
  int count = (int)MIN(RUN, line->outputs.end - first);
  for (size_t channel = 0; channel + LANES <= line->channels; channel += LANES) {
    vreal sums[RUN];
    UNROLL for (int i = 0; i < RUN; i++) sums[i] = real_splat(0);
    const real *filter = channel_filter(line, channel);
    for (size_t i = 0; i < source_count; i++) {
      const real *inputs = line->sources[i].line + offset + channel;
      const real *weights = filter + line->sources[i].first_tap * PANEL;
      if (clear)
        slide(sums, inputs, pitch, weights, taps, stride, true, inside);
      else
        slide(sums, inputs, pitch, weights, taps, stride, false, inside);
    }
    dense_target target = dense_target_at(&line->target, first - line->outputs.first, channel);
    dense_finish_tile(&target, sums, count, LANES, RUN, 1);
  }
}

#define SLIDING_WINDOWS(X) X(3, 1) X(3, 2) X(5, 1) X(5, 2) X(7, 1)

#define X(taps, stride)                                                                            \
  static void slide_##taps##_by_##stride(const output_line *line) {                                \
    for (ptrdiff_t first = line->outputs.first; first < line->outputs.end; first += RUN)           \
      convolve_run(line, first, taps, stride);                                                     \
  }
SLIDING_WINDOWS(X)
#undef X

/* Any window, for the channels from `first_channel` on. */
static void convolve_outputs(const output_line *line, size_t first_channel) {
  const dense_axis *width = line->width;
  for (ptrdiff_t output = line->outputs.first; output < line->outputs.end; output++) {
    dense_span taps = dense_taps_inside(width, output);
    for (size_t channel = first_channel; channel < line->channels; channel += LANES) {
      size_t count = line->channels - channel;
      const real *filter = channel_filter(line, channel);
      vreal sum = real_splat(0);
      for (const source_line *source = line->sources; source < line->sources + line->source_count;
           source++) {
        for (ptrdiff_t tap = taps.first; tap < taps.end; tap++) {
          const real *input =
              source->line + dense_input_position(width, output, tap) * width->pitch;
          sum = real_fma(real_load_up_to(input + channel, count),
                         real_load(filter + (source->first_tap + tap) * PANEL), sum);
        }
      }
      dense_finish_vector(&line->target, output - line->outputs.first, channel, sum, count);
    }
  }
}

static void convolve_line(const output_line *line) {
  static const struct {
    ptrdiff_t taps, stride;
    void (*convolve)(const output_line *);
  } windows[] = {
#define X(taps, stride) {taps, stride, slide_##taps##_by_##stride},
      SLIDING_WINDOWS(X)
#undef X
  };
  size_t done = 0;
  for (size_t i = 0; i < COUNT_OF(windows) && line->width->dilation == 1; i++) {
    if (windows[i].taps != line->width->taps || windows[i].stride != line->width->stride) continue;
    windows[i].convolve(line);
    done = line->channels / LANES * LANES;
  }
  if (done < line->channels) convolve_outputs(line, done);
}

static size_t find_sources(const dense_geometry *geometry, const real *input, size_t line,
                           size_t ring_lines, source_line *sources) {
  const dense_axis *depth = &geometry->axes[DEPTH], *height = &geometry->axes[HEIGHT];
  ptrdiff_t plane = (ptrdiff_t)line / height->outputs, y = (ptrdiff_t)line % height->outputs;
  ptrdiff_t z = plane % depth->outputs;
  if (!ring_lines) input += plane / depth->outputs * geometry->image_pitch;
  dense_span taps_z = dense_taps_inside(depth, z), taps_y = dense_taps_inside(height, y);
  size_t count = 0;
  for (ptrdiff_t i = taps_z.first; i < taps_z.end; i++) {
    for (ptrdiff_t j = taps_y.first; j < taps_y.end; j++) {
      ptrdiff_t place = dense_input_position(height, y, j);
      if (ring_lines) place %= (ptrdiff_t)ring_lines;
      sources[count++] = (source_line){input + dense_input_position(depth, z, i) * depth->pitch +
                                           place * height->pitch,
                                       (i * height->taps + j) * geometry->axes[WIDTH].taps};
    }
  }
  return count;
}

static void convolve_stretch(const cpu_call *call, const depthwise *kernel, size_t index,
                             dense_span outputs, size_t ring_lines, real *spare) {
  const dense_geometry *geometry = &kernel->geometry;
  source_line *sources = (source_line *)(spare + kernel->spare_count);
  output_line line = {.width = &geometry->axes[WIDTH],
                      .sources = sources,
                      .source_count =
                          find_sources(geometry, call->inputs[0], index, ring_lines, sources),
                      .filter = call->inputs[1],
                      .tap_count = dense_tap_count(geometry),
                      .channels = geometry->groups,
                      .outputs = outputs};
  dense_block block = {index * line.width->outputs + outputs.first, 0, outputs.end - outputs.first,
                       line.channels};
  line.target = dense_open_block(&kernel->epilogue, call, &block, spare);
  convolve_line(&line);
  dense_close_block(&kernel->epilogue, call, &block, &line.target);
}

static void convolve_block(const cpu_call *call, const dense_plan *plan, size_t line,
                           const dense_block *block, real *scratch) {
  ptrdiff_t first = (ptrdiff_t)block->first_column;
  convolve_stretch(call, (const depthwise *)plan, line,
                   (dense_span){first, first + (ptrdiff_t)block->columns}, 0, scratch);
}

void dense_convolve_ring(const cpu_call *call, const dense_plan *plan, size_t line,
                         size_t ring_lines, real *scratch) {
  ptrdiff_t width = (ptrdiff_t)plan->grid.columns, block = (ptrdiff_t)plan->grid.column_block;
  for (ptrdiff_t x = 0; x < width; x += block)
    convolve_stretch(call, (const depthwise *)plan, line, (dense_span){x, MIN(x + block, width)},
                     ring_lines, scratch);
}

dense_plan *dense_plan_depthwise(cpu_compiler *compiler, dense_draft *draft,
                                 const dense_geometry *geometry) {
  depthwise *kernel = CPU_NEW(compiler, depthwise);
  if (!kernel) return NULL;
  ir_view by_channel = ir_view_permute(&draft->inputs[1], 4, (const uint32_t[]){0, 3, 4, 5});
  ir_view packed = dense_emit_packing(compiler, &by_channel, 3);
  dense_use_packed(draft, &packed);
  kernel->geometry = *geometry;
  kernel->epilogue = dense_split_epilogue(compiler, &draft->step, 1, false);

  const dense_axis *axes = geometry->axes;
  dense_plan *plan = &kernel->plan;
  plan->grid = (dense_grid){dense_line_count(geometry), 1, (size_t)axes[WIDTH].outputs, 1,
                            round_up(divide_up(BLOCK_ELEMENTS, geometry->groups), RUN)};
  size_t products = round_up(geometry->groups, LANES) * dense_tap_count(geometry);
  dense_share_grid(compiler, plan, RUN,
                   (dense_costs){.per_element = 2 * dense_multiply_cycles(products)});
  kernel->spare_count =
      dense_spare_count(&kernel->epilogue, plan->grid.column_block, geometry->groups);
  dense_set_worker(plan, convolve_block, "convolution.depthwise", kernel->spare_count);
  plan->kernel.scratch_size += axes[DEPTH].taps * axes[HEIGHT].taps * sizeof(source_line);
  return plan;
}
