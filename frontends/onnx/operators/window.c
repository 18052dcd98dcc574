#include "frontends/onnx/operators/window.h"

#include <inttypes.h>
#include <string.h>

void window_read_list(mapper *m, const char *name, uint32_t count, uint32_t lowest,
                      uint32_t *out_values) {
  integers list = optional_integers(m, name, PML_NONE);
  REQUIRE(m, !list.count || list.count == count, "'%s' has %u values, not %u", name, list.count,
          count);
  for (uint32_t i = 0; i < count; i++) {
    int64_t value = list.count ? list.items[i] : lowest;
    REQUIRE(m, value >= lowest && value <= INT32_MAX, "'%s' cannot hold %" PRId64, name, value);
    out_values[i] = (uint32_t)value;
  }
}

window window_read(mapper *m, const operand *x, const operand *filter) {
  REQUIRE(m, x->shape.rank > 2, "its input has rank %u, and so no spatial axis", x->shape.rank);
  window frame = {.count = x->shape.rank - 2, .padding = attribute_choice(m, "auto_pad")};
  if (frame.count > WINDOW_MAX_AXES) UNSUPPORTED(m, "a window of %u axes", frame.count);
  size_t size = frame.count * sizeof(uint32_t);
  if (filter) {
    REQUIRE(m, filter->shape.rank == x->shape.rank, "the input and the filter differ in rank");
    memcpy(frame.sizes, filter->shape.sizes + 2, size);
    dims stated = dims_from(m, optional_integers(m, "kernel_shape", PML_NONE));
    REQUIRE(m, !stated.rank || dims_equal(stated, dims_without(filter->shape, AXIS(0) | AXIS(1))),
            "'kernel_shape' differs from the filter's shape %s", dims_text(m, filter->shape));
  } else {
    required_attribute(m, "kernel_shape", ONNX_INTS);
    window_read_list(m, "kernel_shape", frame.count, 1, frame.sizes);
  }
  window_read_list(m, "strides", frame.count, 1, frame.strides);
  window_read_list(m, "dilations", frame.count, 1, frame.dilations);
  uint32_t pads[2 * WINDOW_MAX_AXES] = {0};
  window_read_list(m, "pads", 2 * frame.count, 0, pads);
  /* Converters write both for pooling, where ONNX Runtime lets auto_pad decide. */
  for (uint32_t i = 0; frame.padding != PAD_EXPLICIT && i < COUNT_OF(pads); i++) {
    REQUIRE(m, !filter || !pads[i], "it has both 'auto_pad' and 'pads'");
    pads[i] = 0;
  }
  memcpy(frame.before, pads, size);
  memcpy(frame.after, pads + frame.count, size);
  return frame;
}

int64_t window_reach(mapper *m, const window *frame, uint32_t axis) {
  return checked_size(m, ((int64_t)frame->sizes[axis] - 1) * frame->dilations[axis] + 1);
}

void window_split_padding(mapper *m, window *frame, uint32_t axis, int64_t total, bool more_after) {
  uint32_t whole = checked_size(m, MAX(total, 0));
  frame->before[axis] = more_after ? whole / 2 : whole - whole / 2;
  frame->after[axis] = whole - frame->before[axis];
}

axis_set window_padded_axes(const window *frame) {
  axis_set padded = 0;
  for (uint32_t axis = 0; axis < frame->count; axis++)
    if (frame->after[axis]) padded |= AXIS(2 + axis);
  return padded;
}

operand *window_edges(mapper *m, const window *frame, operand *x, double value) {
  return fill_spare(m, x, window_padded_axes(frame), value);
}

dims convolution_shape(mapper *m, window *out_frame, const operand *x, const operand *filter) {
  require_exact_inputs(m, 1);
  require_exact(m, x->shape, AXIS(1));
  *out_frame = window_read(m, x, filter);
  return dims_with(window_slide(m, out_frame, x->shape), 1, filter->shape.sizes[0]);
}

dims transposed_shape(mapper *m, window *out_frame, uint32_t *out_extra, const operand *x,
                      const operand *filter) {
  require_exact_inputs(m, 0);
  window frame = window_read(m, x, filter);
  window_read_list(m, "output_padding", frame.count, 0, out_extra);
  dims asked = dims_from(m, optional_integers(m, "output_shape", PML_NONE));
  REQUIRE(m, !asked.rank || asked.rank == frame.count || asked.rank == x->shape.rank,
          "'output_shape' has %u sizes for %u axes", asked.rank, frame.count);
  dims shape = dims_with(
      x->shape, 1,
      checked_size(m, (int64_t)filter->shape.sizes[1] * attribute_positive(m, "group", 1)));
  for (uint32_t axis = 0; axis < frame.count; axis++) {
    int64_t length = x->shape.sizes[2 + axis], stride = frame.strides[axis];
    int64_t full = checked_size(m, length * stride) - stride + window_reach(m, &frame, axis);
    int64_t size = full + out_extra[axis] - frame.before[axis] - frame.after[axis];
    if (asked.rank || frame.padding >= PAD_SAME_UPPER) {
      size = asked.rank ? asked.sizes[asked.rank - frame.count + axis] : length * stride;
      window_split_padding(m, &frame, axis, full + out_extra[axis] - size,
                           frame.padding == PAD_SAME_UPPER);
      out_extra[axis] = (uint32_t)(size - full + frame.before[axis] + frame.after[axis]);
    }
    shape.sizes[2 + axis] = checked_size(m, size);
  }
  *out_frame = frame;
  return shape;
}

dims window_slide(mapper *m, window *frame, dims input) {
  bool rounds_up = attribute_int(m, "ceil_mode", 0);
  dims output = input;
  for (uint32_t axis = 0; axis < frame->count; axis++) {
    int64_t length = input.sizes[2 + axis], stride = frame->strides[axis];
    require_prefix(m, input, AXIS(2 + axis));
    if (stride > 1 && (rounds_up || frame->padding >= PAD_SAME_UPPER))
      require_exact(m, input, AXIS(2 + axis));
    int64_t reach = window_reach(m, frame, axis);
    if (frame->padding >= PAD_SAME_UPPER)
      window_split_padding(m, frame, axis, (length - 1) / stride * stride + reach - length,
                           frame->padding == PAD_SAME_UPPER);
    int64_t room = length + frame->before[axis] + frame->after[axis] - reach;
    int64_t overhang = rounds_up ? (stride - room % stride) % stride : 0;
    /* The last window must start before the end padding. */
    if (room + overhang >= length + frame->before[axis]) overhang = 0;
    REQUIRE(m, room + overhang >= 0, "its window does not fit the input of shape %s",
            dims_text(m, input));
    frame->overhang[axis] = (uint32_t)overhang;
    frame->after[axis] = checked_size(m, frame->after[axis] + overhang);
    output.sizes[2 + axis] = checked_size(m, (room + overhang) / stride + 1);
    if (!input.extents[2 + axis]) continue;
    true_length true_room = plus(m, length_along(m, input, 2 + axis), EXACTLY(room - length));
    true_length count = plus(m, combine(m, OP(DIVIDE), true_room, EXACTLY(stride)), EXACTLY(1));
    output = dims_sized(output, 2 + axis, size_within(m, count, output.sizes[2 + axis]));
  }
  return output;
}
