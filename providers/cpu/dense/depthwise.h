/* Depthwise convolution of one output line, with vectors across the channels. */
#ifndef CPU_DENSE_DEPTHWISE_H
#define CPU_DENSE_DEPTHWISE_H

#include "providers/cpu/dense/convolution.h"

/* An input line that the output line's windows meet, and the first of its taps. */
typedef struct dense_source {
  const real *line;
  size_t first_tap;
} dense_source;

typedef struct dense_depthwise_line {
  const dense_axis *width;
  const dense_source *sources;
  size_t source_count;
  const real *filter; /* panels of channels, whose depth is the taps */
  size_t tap_count, channels;
  dense_span outputs;
  dense_target target; /* a row for each of `outputs` */
} dense_depthwise_line;

#define dense_convolve_line REAL_SYMBOL(dense_convolve_line)
void dense_convolve_line(const dense_depthwise_line *line);

#define dense_emit_depthwise_filter REAL_SYMBOL(dense_emit_depthwise_filter)
ir_view dense_emit_depthwise_filter(cpu_compiler *compiler, const ir_view *filter);

#endif
