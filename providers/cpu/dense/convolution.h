/* What the convolution kernels share. They take forward convolutions whose input is readable along
 * its channels. */
#ifndef CPU_DENSE_CONVOLUTION_H
#define CPU_DENSE_CONVOLUTION_H

#include "providers/cpu/dense/packing.h"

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

/* Each emits one kind of kernel, or returns false if that does not suit the convolution. */
typedef bool dense_convolver(cpu_compiler *compiler, const ir_step *step,
                             const dense_geometry *geometry);

#define dense_try_depthwise REAL_SYMBOL(dense_try_depthwise)
#define dense_try_winograd REAL_SYMBOL(dense_try_winograd)
#define dense_try_patches REAL_SYMBOL(dense_try_patches)
dense_convolver dense_try_depthwise, dense_try_winograd, dense_try_patches;

#endif
