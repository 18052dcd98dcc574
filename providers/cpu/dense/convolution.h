/* What the convolution kernels share. They take forward convolutions whose input is readable along
 * its channels. */
#ifndef CPU_DENSE_CONVOLUTION_H
#define CPU_DENSE_CONVOLUTION_H

#include "providers/cpu/dense/gemm.h"

enum { DEPTH, HEIGHT, WIDTH, SPATIAL_RANK };

/* Output position o and tap j meet input position o * stride + j * dilation - padding. */
typedef struct dense_axis {
  ptrdiff_t inputs, outputs, taps;
  ptrdiff_t stride, dilation, padding; /* the padding may be negative */
  ptrdiff_t pitch;                     /* elements between input positions */
} dense_axis;

typedef struct dense_geometry {
  dense_axis axes[SPATIAL_RANK];
  size_t images, image_pitch;
  size_t groups, input_channels, output_channels; /* channels are per group */
} dense_geometry;

typedef struct dense_span {
  ptrdiff_t first, end;
} dense_span;

static inline ptrdiff_t dense_input_position(const dense_axis *axis, ptrdiff_t output,
                                             ptrdiff_t tap) {
  return output * axis->stride + tap * axis->dilation - axis->padding;
}

/* The indices i of `within` for which start + i * step lies in [0, size). */
static inline dense_span dense_inside(dense_span within, ptrdiff_t start, ptrdiff_t step,
                                      ptrdiff_t size) {
  dense_span span = within;
  if (start + span.first * step < 0) span.first = MIN((step - 1 - start) / step, within.end);
  if (start + (span.end - 1) * step >= size) span.end = (size - start + step - 1) / step;
  span.end = MAX(span.end, span.first);
  return span;
}

/* The taps of one output position that meet the input. */
static inline dense_span dense_taps_inside(const dense_axis *axis, ptrdiff_t output) {
  return dense_inside((dense_span){0, axis->taps}, dense_input_position(axis, output, 0),
                      axis->dilation, axis->inputs);
}

/* A line is a row of output positions along the width. */
static inline size_t dense_line_count(const dense_geometry *geometry) {
  return geometry->images * geometry->axes[DEPTH].outputs * geometry->axes[HEIGHT].outputs;
}

static inline size_t dense_tap_count(const dense_geometry *geometry) {
  const dense_axis *axes = geometry->axes;
  return (size_t)(axes[DEPTH].taps * axes[HEIGHT].taps * axes[WIDTH].taps);
}

static inline size_t dense_position_count(const dense_geometry *geometry) {
  return dense_line_count(geometry) * geometry->axes[WIDTH].outputs;
}

/* Whether each output position reads the same position of the input, and no other. */
static inline bool dense_is_pointwise(const dense_geometry *geometry) {
  for (const dense_axis *axis = geometry->axes; axis < geometry->axes + SPATIAL_RANK; axis++)
    if (axis->taps > 1 || axis->stride > 1 || axis->padding || axis->inputs != axis->outputs)
      return false;
  return true;
}

/* Where the input line under an output line and one tap of the depth and the height starts; -1 in
 * the padding. */
static inline ptrdiff_t dense_line_offset(const dense_geometry *geometry, size_t line, size_t tap) {
  const dense_axis *depth = &geometry->axes[DEPTH], *height = &geometry->axes[HEIGHT];
  ptrdiff_t plane = (ptrdiff_t)line / height->outputs;
  ptrdiff_t z = dense_input_position(depth, plane % depth->outputs, (ptrdiff_t)tap / height->taps);
  ptrdiff_t y = dense_input_position(height, (ptrdiff_t)line % height->outputs,
                                     (ptrdiff_t)tap % height->taps);
  if (z < 0 || z >= depth->inputs || y < 0 || y >= height->inputs) return -1;
  return plane / depth->outputs * (ptrdiff_t)geometry->image_pitch + z * depth->pitch +
         y * height->pitch;
}

/* That line; null in the padding. */
static inline const real *dense_input_line(const dense_geometry *geometry, const real *input,
                                           size_t line, size_t tap) {
  ptrdiff_t offset = dense_line_offset(geometry, line, tap);
  return offset < 0 ? NULL : input + offset;
}

/* Sizes a convolution's product, and packs the filter with its axes in `order`. */
#define dense_start_convolution REAL_SYMBOL(dense_start_convolution)
void dense_start_convolution(cpu_compiler *compiler, dense_draft *draft,
                             const dense_geometry *geometry, const uint32_t *order,
                             dense_gemm *gemm);

/* These emit the filter's packing, put that in the draft, and return null if memory runs out. */
#define dense_plan_patches REAL_SYMBOL(dense_plan_patches)
dense_gemm *dense_plan_patches(cpu_compiler *compiler, dense_draft *draft,
                               const dense_geometry *geometry);

#define dense_plan_depthwise REAL_SYMBOL(dense_plan_depthwise)
dense_plan *dense_plan_depthwise(cpu_compiler *compiler, dense_draft *draft,
                                 const dense_geometry *geometry);

/* One output line of a depthwise plan. Input line y lies in place y % ring_lines. */
#define dense_convolve_ring REAL_SYMBOL(dense_convolve_ring)
void dense_convolve_ring(const cpu_call *call, const dense_plan *plan, size_t line,
                         size_t ring_lines, real *scratch);

#define dense_describe_convolution REAL_SYMBOL(dense_describe_convolution)
dense_geometry dense_describe_convolution(const ir_step *step);

/* The rest is for float32 only. */
#ifdef DENSE_FLOAT64
#define dense_plan_winograd(compiler, draft, geometry, direct) (&(direct)->plan)
#define dense_plan_winograd_1d dense_plan_winograd
#define dense_plan_sparse(compiler, geometry, direct, otherwise)                                   \
  ((void)(compiler), (void)(geometry), (otherwise))
#define dense_suits_strips(compiler, step) false
#define dense_plan_strips(compiler, draft, geometry) NULL
#define dense_try_chain(compiler, step) false
#else
/* Whether to read the input where it lies, with dense_plan_strips in place of dense_plan_patches.
 */
#define dense_suits_strips REAL_SYMBOL(dense_suits_strips)
bool dense_suits_strips(const cpu_compiler *compiler, const ir_step *step);

#define dense_plan_strips REAL_SYMBOL(dense_plan_strips)
dense_gemm *dense_plan_strips(cpu_compiler *compiler, dense_draft *draft,
                              const dense_geometry *geometry);

/* Shortcuts, which count as meta commands. The first three read the same packed weights as
 * `direct`, and return a faster plan or else the one that they were given. */
#define dense_plan_winograd REAL_SYMBOL(dense_plan_winograd)
dense_plan *dense_plan_winograd(cpu_compiler *compiler, dense_draft *draft,
                                const dense_geometry *geometry, dense_gemm *direct);

#define dense_plan_winograd_1d REAL_SYMBOL(dense_plan_winograd_1d)
dense_plan *dense_plan_winograd_1d(cpu_compiler *compiler, dense_draft *draft,
                                   const dense_geometry *geometry, dense_gemm *direct);

#define dense_plan_sparse REAL_SYMBOL(dense_plan_sparse)
dense_plan *dense_plan_sparse(cpu_compiler *compiler, const dense_geometry *geometry,
                              const dense_gemm *direct, dense_plan *otherwise);

/* Emits one kernel for a depthwise convolution and its neighbours, if `step` starts such a chain.
 */
#define dense_try_chain REAL_SYMBOL(dense_try_chain)
bool dense_try_chain(cpu_compiler *compiler, const ir_step *step);
#endif

static inline bool dense_allows_shortcuts(const cpu_compiler *compiler) {
  return !(compiler->flags & PML_EXECUTION_DISABLE_META_COMMANDS);
}

#endif
