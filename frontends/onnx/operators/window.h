/* The sliding window that convolution and pooling share. */
#ifndef ONNX_OPERATORS_WINDOW_H
#define ONNX_OPERATORS_WINDOW_H

#include "frontends/onnx/operators/rules.h"

enum { WINDOW_MAX_AXES = 3 };

#define WINDOW_ATTRIBUTES "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER kernel_shape pads strides"
typedef enum auto_padding { PAD_EXPLICIT, PAD_VALID, PAD_SAME_UPPER, PAD_SAME_LOWER } auto_padding;

/* Arrays run over the spatial axes. Attributes are at most INT32_MAX. */
typedef struct window {
  uint32_t count;
  auto_padding padding;
  uint32_t sizes[WINDOW_MAX_AXES], strides[WINDOW_MAX_AXES], dilations[WINDOW_MAX_AXES];
  uint32_t before[WINDOW_MAX_AXES], after[WINDOW_MAX_AXES];
  uint32_t overhang[WINDOW_MAX_AXES]; /* the part of `after` that ceil_mode added */
} window;

/* For the desc of a pooling. */
#define WINDOW_FIELDS(frame)                                                                       \
  .dimension_count = (frame).count, .strides = (frame).strides, .window_size = (frame).sizes,      \
  .start_padding = (frame).before, .end_padding = (frame).after, .dilations = (frame).dilations

static inline bool window_overhangs(const window *frame) {
  return frame->overhang[0] || frame->overhang[1] || frame->overhang[2];
}

/* From the node's attributes, and the filter's shape unless that is null. */
window window_read(mapper *m, const operand *x, const operand *filter);

/* Reads one value for each spatial axis, each `lowest` if the attribute is absent. */
void window_read_list(mapper *m, const char *name, uint32_t count, uint32_t lowest,
                      uint32_t *out_values);

/* From a window's first element to its last, both included. */
int64_t window_reach(mapper *m, const window *frame, uint32_t axis);

/* Divides an axis's padding between its ends. */
void window_split_padding(mapper *m, window *frame, uint32_t axis, int64_t total, bool more_after);

/* Settles the padding, and returns `input` with the spatial sizes of the output. */
dims window_slide(mapper *m, window *frame, dims input);

/* Gives the spare elements that a window can reach the value of the padding that they stand for. */
operand *window_edges(mapper *m, const window *frame, operand *x, double value);
axis_set window_padded_axes(const window *frame);

/* The window and the output's shape of a forward convolution, by the node's attributes. */
dims convolution_shape(mapper *m, window *out_frame, const operand *x, const operand *filter);

/* The same for a transposed one, with the output padding of each axis. */
dims transposed_shape(mapper *m, window *out_frame, uint32_t *out_extra, const operand *x,
                      const operand *filter);

#endif
