#include "providers/cpu/dense/depthwise.h"

/* Outputs whose sums are held at once, the widest sliding window, and results per block. */
enum { RUN = 7, MOST_TAPS = 7, BLOCK_ELEMENTS = 8192 };

typedef struct depthwise {
  cpu_kernel kernel;
  dense_geometry geometry;
  dense_epilogue epilogue;
  size_t output_block, blocks_per_line, block_count, spare_count;
  uint32_t task_count;
} depthwise;

static const real *channel_filter(const dense_depthwise_line *line, size_t channel) {
  return line->filter + channel / PANEL * PANEL * line->tap_count + channel % PANEL;
}

/* Adds one input line's share to a run of outputs. Each input is loaded once for all its taps.
 * Unless the run is `clear` of the padding, only the inputs `inside` exist. */
ALWAYS_INLINE void slide(vreal sums[RUN], const real *inputs, ptrdiff_t pitch, const real *filter,
                         int taps, int stride, bool clear, dense_span inside) {
  vreal weights[MOST_TAPS];
  UNROLL for (int tap = 0; tap < taps; tap++) weights[tap] = real_load(filter + tap * PANEL);
  UNROLL for (int x = 0; x < (RUN - 1) * stride + taps; x++) {
    if (!clear && x < inside.first) continue;
    if (!clear && x >= inside.end) break;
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
ALWAYS_INLINE void convolve_run(const dense_depthwise_line *line, ptrdiff_t first, int taps,
                                int stride) {
  const dense_axis *width = line->width;
  ptrdiff_t start = dense_input_position(width, first, 0), reach = (RUN - 1) * stride + taps;
  dense_span inside = dense_inside((dense_span){0, reach}, start, 1, width->inputs);
  bool clear = inside.first == 0 && inside.end == reach;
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
    dense_finish_tile(&target, sums, count, RUN, 1);
  }
}

#define SLIDING_WINDOWS(X) X(3, 1) X(3, 2) X(5, 1) X(5, 2) X(7, 1)

#define X(taps, stride)                                                                            \
  static void slide_##taps##_by_##stride(const dense_depthwise_line *line) {                       \
    for (ptrdiff_t first = line->outputs.first; first < line->outputs.end; first += RUN)           \
      convolve_run(line, first, taps, stride);                                                     \
  }
SLIDING_WINDOWS(X)
#undef X

/* Any window, for the channels from `first_channel` on. */
static void convolve_outputs(const dense_depthwise_line *line, size_t first_channel) {
  const dense_axis *width = line->width;
  for (ptrdiff_t output = line->outputs.first; output < line->outputs.end; output++) {
    dense_span taps = dense_taps_inside(width, output);
    for (size_t channel = first_channel; channel < line->channels; channel += LANES) {
      size_t count = line->channels - channel;
      const real *filter = channel_filter(line, channel);
      vreal sum = real_splat(0);
      for (const dense_source *source = line->sources; source < line->sources + line->source_count;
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

void dense_convolve_line(const dense_depthwise_line *line) {
  static const struct {
    ptrdiff_t taps, stride;
    void (*convolve)(const dense_depthwise_line *);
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
                           dense_source *sources) {
  const dense_axis *depth = &geometry->axes[DEPTH], *height = &geometry->axes[HEIGHT];
  ptrdiff_t plane = (ptrdiff_t)line / height->outputs, y = (ptrdiff_t)line % height->outputs;
  ptrdiff_t z = plane % depth->outputs;
  input += plane / depth->outputs * geometry->image_pitch;
  dense_span taps_z = dense_taps_inside(depth, z), taps_y = dense_taps_inside(height, y);
  size_t count = 0;
  for (ptrdiff_t i = taps_z.first; i < taps_z.end; i++)
    for (ptrdiff_t j = taps_y.first; j < taps_y.end; j++)
      sources[count++] = (dense_source){input + dense_input_position(depth, z, i) * depth->pitch +
                                            dense_input_position(height, y, j) * height->pitch,
                                        (i * height->taps + j) * geometry->axes[WIDTH].taps};
  return count;
}

static void convolve_blocks(const void *context, uint32_t task, uint32_t thread) {
  const cpu_call *call = context;
  const depthwise *plan = call->kernel;
  const dense_geometry *geometry = &plan->geometry;
  real *spare = cpu_scratch(call, thread);
  dense_source *sources = (dense_source *)(spare + plan->spare_count);
  dense_depthwise_line line = {.width = &geometry->axes[WIDTH],
                               .sources = sources,
                               .filter = call->inputs[1],
                               .tap_count = dense_tap_count(geometry),
                               .channels = geometry->groups};
  size_t width = (size_t)line.width->outputs;
  size_t end = cpu_share_start(plan->block_count, plan->task_count, task + 1);
  for (size_t i = cpu_share_start(plan->block_count, plan->task_count, task); i < end; i++) {
    size_t index = i / plan->blocks_per_line, x = i % plan->blocks_per_line * plan->output_block;
    dense_block block = {index * width + x, 0, MIN(plan->output_block, width - x), line.channels};
    line.source_count = find_sources(geometry, call->inputs[0], index, sources);
    line.outputs = (dense_span){(ptrdiff_t)x, (ptrdiff_t)(x + block.rows)};
    line.target = dense_open_block(&plan->epilogue, call, &block, spare);
    dense_convolve_line(&line);
    dense_close_block(&plan->epilogue, call, &block, &line.target);
  }
}

static void run_depthwise(const cpu_call *call) {
  cpu_parallel(call, ((const depthwise *)call->kernel)->task_count, convolve_blocks, call);
}

ir_view dense_emit_depthwise_filter(cpu_compiler *compiler, const ir_view *filter) {
  ir_view by_channel = ir_view_permute(filter, 4, (const uint32_t[]){0, 3, 4, 5});
  return dense_emit_packing(compiler, &by_channel, 3);
}

static void emit_depthwise(cpu_compiler *compiler, dense_draft *draft,
                           const dense_geometry *geometry) {
  depthwise *plan = CPU_NEW(compiler, depthwise);
  if (!plan) return;
  ir_view packed = dense_emit_depthwise_filter(compiler, &draft->inputs[1]);
  dense_use_packed(draft, &packed);

  const dense_axis *axes = geometry->axes;
  size_t width = (size_t)axes[WIDTH].outputs;
  plan->geometry = *geometry;
  plan->epilogue = dense_split_epilogue(compiler, &draft->step, 1);
  plan->output_block = MIN(round_up(divide_up(BLOCK_ELEMENTS, geometry->groups), RUN), width);
  plan->blocks_per_line = divide_up(width, plan->output_block);
  plan->block_count = dense_line_count(geometry) * plan->blocks_per_line;
  plan->spare_count = dense_spare_count(&plan->epilogue, plan->output_block, geometry->groups);
  uint64_t vectors = dense_line_count(geometry) * width * divide_up(geometry->groups, LANES);
  plan->task_count = cpu_task_count(compiler, plan->block_count,
                                    saturating_multiply(vectors, dense_tap_count(geometry)));
  plan->kernel = dense_kernel(run_depthwise, "convolution.depthwise", plan->spare_count);
  plan->kernel.scratch_size += axes[DEPTH].taps * axes[HEIGHT].taps * sizeof(dense_source);
  cpu_emit(compiler, &draft->step, &plan->kernel);
}

/* A small channel multiplier makes that many convolutions, whose output channels interleave. */
bool dense_try_depthwise(cpu_compiler *compiler, const ir_step *step,
                         const dense_geometry *geometry) {
  uint32_t multiplier = (uint32_t)geometry->output_channels;
  if (geometry->input_channels > 1 || geometry->groups <= multiplier || multiplier >= LANES)
    return false;
  for (uint32_t index = 0; index < multiplier; index++) {
    dense_draft draft;
    dense_start_draft(&draft, step);
    dense_subsample(&draft.inputs[1], 1, index, 1, 1);
    ir_view *view;
    for (uint32_t i = 0; (view = dense_epilogue_view(&draft, i)); i++)
      dense_subsample(view, 1, index, (ptrdiff_t)geometry->groups, multiplier);
    emit_depthwise(compiler, &draft, geometry);
  }
  return true;
}
