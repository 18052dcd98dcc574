/* Convolution as a matrix product whose left rows are the patches under each output position, as
 * {d, h, w, channel}. They are gathered a block at a time, and never leave the cache. */
#include "providers/cpu/dense/convolution.h"

typedef struct patch_gemm {
  dense_gemm gemm;
  dense_geometry geometry;
  bool taps_adjoin; /* the taps along the width read one contiguous run */
} patch_gemm;

/* Consecutive output positions of one line, and where their patches go. */
typedef struct stretch {
  dense_span outputs;
  real *to;
  size_t stride;
} stretch;

ALWAYS_INLINE void copy_runs(real *to, size_t to_stride, const real *from, size_t from_stride,
                             size_t length, size_t count) {
  size_t whole = (length - 1) / LANES * LANES;
  for (; count; count--, to += to_stride, from += from_stride) {
    for (size_t i = 0; i < whole; i += LANES) real_store(to + i, real_load(from + i));
    real_store(to + whole, real_load_up_to(from + whole, length - whole));
  }
}

static void clear_runs(const stretch *where, ptrdiff_t first, ptrdiff_t end, size_t column,
                       size_t length) {
  for (ptrdiff_t output = first; output < end; output++) {
    real *to = where->to + (output - where->outputs.first) * where->stride + column;
    for (size_t i = 0; i < length; i += LANES) real_store(to + i, real_splat(0));
  }
}

/* Copies `length` elements under one tap, from `line`, for the outputs `inside`. */
static void copy_tap(const dense_axis *width, const stretch *where, dense_span inside,
                     const real *line, ptrdiff_t tap, size_t column, size_t length) {
  if (inside.first >= inside.end) return;
  copy_runs(where->to + (inside.first - where->outputs.first) * where->stride + column,
            where->stride, line + dense_input_position(width, inside.first, tap) * width->pitch,
            (size_t)(width->stride * width->pitch), length, (size_t)(inside.end - inside.first));
}

static dense_span outputs_inside(const dense_axis *width, dense_span outputs, ptrdiff_t tap) {
  return dense_inside(outputs, dense_input_position(width, 0, tap), width->stride, width->inputs);
}

/* Gathers the elements [first, end) of the {w, channel} that one input line gives each patch. */
static void gather_taps(const dense_geometry *geometry, const stretch *where, dense_span outputs,
                        const real *line, size_t first, size_t end) {
  const dense_axis *width = &geometry->axes[WIDTH];
  size_t channels = geometry->input_channels, channel = first % channels;
  ptrdiff_t tap = (ptrdiff_t)(first / channels);
  for (size_t k = first, length; k < end; k += length, tap++, channel = 0) {
    length = MIN(channels - channel, end - k);
    dense_span inside = outputs_inside(width, outputs, tap);
    clear_runs(where, outputs.first, inside.first, k - first, length);
    copy_tap(width, where, inside, line + channel, tap, k - first, length);
    clear_runs(where, inside.end, outputs.end, k - first, length);
  }
}

static void gather_line(const patch_gemm *plan, const stretch *where, const real *line,
                        size_t first, size_t end) {
  const dense_axis *width = &plan->geometry.axes[WIDTH];
  dense_span all = where->outputs, whole = {all.end, all.end};
  if (plan->taps_adjoin) {
    whole = outputs_inside(width, outputs_inside(width, all, 0), width->taps - 1);
    copy_tap(width, where, whole, line + first, 0, 0, end - first);
  }
  if (all.first < whole.first)
    gather_taps(&plan->geometry, where, (dense_span){all.first, whole.first}, line, first, end);
  if (whole.end < all.end)
    gather_taps(&plan->geometry, where, (dense_span){whole.end, all.end}, line, first, end);
}

static void gather_stretch(const patch_gemm *plan, const dense_rows *part, const real *input,
                           size_t line, stretch where) {
  const dense_geometry *geometry = &plan->geometry;
  size_t per_line = geometry->axes[WIDTH].taps * geometry->input_channels;
  size_t first = part->first_depth % per_line, tap = part->first_depth / per_line;
  for (size_t left = part->depth, length; left; left -= length, where.to += length, first = 0) {
    length = MIN(per_line - first, left);
    const real *source = dense_input_line(geometry, input, line, tap++);
    if (source)
      gather_line(plan, &where, source, first, first + length);
    else
      clear_runs(&where, where.outputs.first, where.outputs.end, 0, length);
  }
}

/* Each patch is written from left to right, so that a run's overrun is overwritten by the next. */
static void gather_patches(const cpu_call *call, const dense_gemm *gemm, const dense_rows *part,
                           real *to) {
  const patch_gemm *plan = (const patch_gemm *)gemm;
  size_t stride = gemm->left_stride;
  const real *input = (const real *)call->inputs[0] + part->product * plan->geometry.input_channels;
  size_t width = (size_t)plan->geometry.axes[WIDTH].outputs;
  size_t line = part->first_row / width, x = part->first_row % width;
  for (size_t left = part->rows, count; left; left -= count, to += count * stride, line++, x = 0) {
    count = MIN(width - x, left);
    stretch where = {{(ptrdiff_t)x, (ptrdiff_t)(x + count)}, to, stride};
    gather_stretch(plan, part, input, line, where);
  }
}

dense_gemm *dense_plan_patches(cpu_compiler *compiler, dense_draft *draft,
                               const dense_geometry *geometry) {
  patch_gemm *plan = CPU_NEW(compiler, patch_gemm);
  if (!plan) return NULL;
  const dense_axis *width = &geometry->axes[WIDTH];
  plan->geometry = *geometry;
  plan->taps_adjoin = width->dilation == 1 && (size_t)width->pitch == geometry->input_channels;
  dense_gemm *gemm = &plan->gemm;
  dense_start_convolution(compiler, draft, geometry, (const uint32_t[]){0, 1, 3, 4, 5, 2}, gemm);
  if (!dense_is_pointwise(geometry) || !dense_is_matrix(&draft->inputs[0], 1, &gemm->left_stride) ||
      (!gemm->engine && dense_rows_collide(gemm)))
    gemm->gather = gather_patches;
  dense_plan_gemm(compiler, &draft->step, gemm, 1, "convolution.patches");
  return gemm;
}
