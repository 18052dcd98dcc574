/* Convolution of an image with a few planar channels, as a network's first layer takes it.
 *
 * The input lines under one output line are transposed into a strip: {x, d, h, channel}. Each patch
 * is then one run of the strip, and overlaps its neighbours instead of repeating them. */
#include "providers/cpu/dense/convolution.h"

enum { MOST_HEIGHT = 64 };

typedef struct strip_gemm {
  dense_gemm gemm;
  dense_geometry geometry;
  ptrdiff_t channel_pitch;
  size_t height; /* elements for each x */
} strip_gemm;

/* Stores whole vectors. The lowest rows go last, and so overwrite what the highest overrun. */
ALWAYS_INLINE void transpose_columns(real *to, const real *const *rows, size_t height, ptrdiff_t x,
                                     size_t count) {
  for (size_t first = round_up(height, LANES); first;) {
    first -= LANES;
    vreal block[LANES];
    UNROLL for (int i = 0; i < LANES; i++) {
      block[i] = rows[first + i] ? real_load_up_to(rows[first + i] + x, count) : real_splat(0);
    }
    vector_transpose(block);
    UNROLL for (int i = 0; i < LANES; i++) real_store(to + i * height + first, block[i]);
  }
}

/* The input lines that the next output line is the first to meet. */
static void prefetch_next_line(const strip_gemm *plan, const real *const *rows, ptrdiff_t first,
                               ptrdiff_t end) {
  const dense_axis *axis = &plan->geometry.axes[HEIGHT];
  size_t count = MIN(axis->stride * plan->geometry.input_channels, plan->height);
  for (size_t row = plan->height - count; row < plan->height; row++)
    for (ptrdiff_t x = first; rows[row] && x < end; x += LINE_ELEMENTS)
      dense_prefetch_far(rows[row] + axis->stride * axis->pitch + x);
}

static void gather_strip(const cpu_call *call, const dense_gemm *gemm, const dense_rows *part,
                         real *to) {
  const strip_gemm *plan = (const strip_gemm *)gemm;
  const dense_axis *width = &plan->geometry.axes[WIDTH];
  size_t channels = plan->geometry.input_channels, height = plan->height;
  const real *rows[MOST_HEIGHT] = {0};
  for (size_t tap = 0; tap * channels < height; tap++) {
    const real *line =
        dense_input_line(&plan->geometry, call->inputs[0], part->first_row / width->outputs, tap);
    for (size_t channel = 0; line && channel < channels; channel++)
      rows[tap * channels + channel] = line + (ptrdiff_t)channel * plan->channel_pitch;
  }
  ptrdiff_t start = dense_input_position(width, (ptrdiff_t)part->first_row % width->outputs, 0);
  ptrdiff_t length = (ptrdiff_t)(part->rows - 1) * width->stride + width->taps;
  dense_span inside = dense_inside((dense_span){0, length}, start, 1, width->inputs);
  prefetch_next_line(plan, rows, start + inside.first, start + inside.end);
  memset(to, 0, inside.first * height * sizeof(real));
  ptrdiff_t i = inside.first;
  for (; i + LANES <= inside.end; i += LANES)
    transpose_columns(to + i * height, rows, height, start + i, LANES);
  if (i < inside.end) transpose_columns(to + i * height, rows, height, start + i, inside.end - i);
  memset(to + inside.end * height, 0, (length - inside.end) * height * sizeof(real));
}

static size_t height_of(const dense_geometry *geometry) {
  return dense_tap_count(geometry) / geometry->axes[WIDTH].taps * geometry->input_channels;
}

/* Each line reads all of the filter, so that must stay in the cache. */
bool dense_suits_strips(const cpu_compiler *compiler, const ir_step *step) {
  dense_geometry geometry = dense_describe_convolution(step);
  const dense_axis *width = &geometry.axes[WIDTH];
  return !step->window.transposed && step->inputs[0].type == REAL_TYPE && width->pitch == 1 &&
         geometry.groups == 1 && height_of(&geometry) <= MOST_HEIGHT && width->dilation == 1 &&
         width->stride <= width->taps && width->outputs >= TILE_ROWS &&
         ir_view_element_count(&step->inputs[1]) * sizeof(real) <= compiler->level2_size / 4;
}

dense_gemm *dense_plan_strips(cpu_compiler *compiler, dense_draft *draft,
                              const dense_geometry *geometry) {
  strip_gemm *plan = CPU_NEW(compiler, strip_gemm);
  if (!plan) return NULL;
  const dense_axis *width = &geometry->axes[WIDTH];
  plan->geometry = *geometry;
  plan->channel_pitch = draft->inputs[0].strides[1];
  plan->height = height_of(geometry);
  dense_gemm *gemm = &plan->gemm;
  dense_start_convolution(compiler, draft, geometry, (const uint32_t[]){0, 1, 5, 3, 4, 2}, gemm);
  gemm->gather = gather_strip;
  gemm->left_stride = width->stride * plan->height;
  gemm->line_rows = width->outputs;
  gemm->overrun = gemm->depth + (plan->height + 1) * LANES;
  dense_plan_gemm(compiler, &draft->step, gemm, 1, "convolution.strips");
  return gemm;
}
