#include "frontends/onnx/operators/phases.h"

#include "frontends/onnx/operators/qdq.h"
#include "frontends/onnx/operators/window.h"

enum { MOST_AXES = 2 };

/* A value for each output channel, once for each phase. */
static operand *for_each_phase(mapper *m, operand *x, uint32_t phases) {
  if (!x || !x->shape.rank) return x;
  uint32_t count = count_of(x);
  return reshape(m, broadcast(m, reshape(m, x, DIMS(count)), DIMS(phases, count)),
                 DIMS(phases * count));
}

/* From {input, output, window...} to {phase and output, input, tap...}. Tap t of phase p is the
 * window's element t * stride + p, counting the taps from the last. */
static operand *filter_of_phases(mapper *m, quantized filter, const window *frame,
                                 uint32_t phases) {
  dims given = filter.values->shape, split = DIMS(given.sizes[0], given.sizes[1]);
  dims shape = DIMS(phases * given.sizes[1], given.sizes[0]);
  int64_t none[PML_MAX_RANK] = {0}, missing[PML_MAX_RANK] = {0};
  int64_t starts[PML_MAX_RANK] = {0}, steps[PML_MAX_RANK] = {1, 1, 1, 1, 1, 1};
  uint32_t order[PML_MAX_RANK], count = frame->count;
  order[count] = 1;
  order[count + 1] = 0;
  for (uint32_t axis = 0; axis < count; axis++) {
    int64_t stride = frame->strides[axis], taps = (frame->sizes[axis] + stride - 1) / stride;
    missing[2 + axis] = taps * stride - frame->sizes[axis];
    starts[split.rank] = taps - 1;
    steps[split.rank] = -1;
    order[count + 2 + axis] = split.rank;
    order[axis] = split.rank + 1;
    dims_append(m, &split, taps);
    dims_append(m, &split, stride);
    dims_append(m, &shape, taps);
  }
  operand *values = pad(m, filter.values, none, missing, PML_PADDING_CONSTANT, filter.by.zero);
  values = strided_slice(m, reshape(m, values, split), starts, steps, split);
  filter.values = reshape(m, transpose(m, values, order), shape);
  if (filter.by.scale->shape.rank)
    filter.by.scale = align_at(m, for_each_phase(m, filter.by.scale, phases), 0, shape.rank);
  return dequantize(m, filter);
}

/* From {batch, phase and channel, place...} to the part of the full output that is asked for. */
static operand *interleave(mapper *m, operand *y, const window *frame, dims shape) {
  dims split = DIMS(shape.sizes[0]), full = DIMS(shape.sizes[0], shape.sizes[1]);
  uint32_t count = frame->count, order[PML_MAX_RANK] = {0, 1 + count};
  int64_t starts[PML_MAX_RANK] = {0}, steps[PML_MAX_RANK] = {1, 1, 1, 1};
  for (uint32_t axis = 0; axis < count; axis++) {
    dims_append(m, &split, frame->strides[axis]);
    dims_append(m, &full, (int64_t)y->shape.sizes[2 + axis] * frame->strides[axis]);
    order[2 + 2 * axis] = 2 + count + axis;
    order[3 + 2 * axis] = 1 + axis;
    starts[2 + axis] = frame->before[axis];
  }
  dims_append(m, &split, shape.sizes[1]);
  dims_extend(m, &split, y->shape, 2, 2 + count);
  y = reshape(m, transpose(m, reshape(m, y, split), order), full);
  return strided_slice(m, y, starts, steps, shape);
}

static bool has_plain_filter(const quantized *filter) {
  const operand *zero = filter ? filter->by.zero : NULL;
  return filter && (!zero || (zero->data && !zero->shape.rank));
}

operand *convolve_by_phases(mapper *m, const quantization *output) {
  operand *x = input_at(m, 0), *bias = optional_input(m, 2);
  const quantized *filter = bytes_behind(input_at(m, 1), AXIS(1));
  if (!bytes_behind(x, 0) || !has_plain_filter(filter) || attribute_int(m, "group", 1) != 1)
    return NULL;
  window frame;
  uint32_t extra[WINDOW_MAX_AXES];
  dims shape = transposed_shape(m, &frame, extra, x, filter->values);
  int64_t *pads = NEW(m, int64_t, 2 * WINDOW_MAX_AXES), phases = 1;
  for (uint32_t axis = 0; axis < frame.count; axis++) {
    int64_t stride = frame.strides[axis];
    if (axis == MOST_AXES || frame.dilations[axis] != 1 || stride > frame.sizes[axis]) return NULL;
    int64_t places = ((int64_t)frame.before[axis] + shape.sizes[2 + axis] + stride - 1) / stride;
    pads[axis] = (frame.sizes[axis] - 1) / stride;
    pads[frame.count + axis] = MAX(places - x->shape.sizes[2 + axis], 0);
    phases *= stride;
  }
  if (bias && bias->quantized && bias->shape.rank == 1 && !bias->quantized->by.block_size) {
    quantized each = *bias->quantized;
    operand **parts[] = {&each.values, &each.by.scale, &each.by.zero};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
      *parts[i] = for_each_phase(m, *parts[i], (uint32_t)phases);
    bias = dequantize(m, each);
  } else {
    bias = for_each_phase(m, bias, (uint32_t)phases);
  }
  onnx_attribute *padding = NEW(m, onnx_attribute, 1);
  *padding = (onnx_attribute){"pads", NULL, ONNX_INTS, 2 * frame.count, .integers = pads};
  operand *y = map_as(m, (stand_in){"Conv", 0, 1, padding},
                      OPERANDS(x, filter_of_phases(m, *filter, &frame, (uint32_t)phases), bias))[0];
  return interleave(m, output ? requantize(m, y, output) : y, &frame, shape);
}
