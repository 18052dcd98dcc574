/* Data movement and fills. */
#include "conformance/reference/families.h"

/* The input position that an output position reads along one axis; negative for none. */
typedef int64_t axis_rule(const evaluation *e, uint32_t axis, int64_t position);

static void copy_by_rule(const evaluation *e, axis_rule *rule, number elsewhere) {
  const shape *out = &e->output->shape;
  int64_t *sources[PML_MAX_RANK];
  for (uint32_t axis = 0; axis < out->rank; axis++) {
    sources[axis] = NEW(e->scratch, int64_t, out->sizes[axis]);
    for (uint32_t i = 0; i < out->sizes[axis]; i++) sources[axis][i] = rule(e, axis, i);
  }
  uint32_t index[PML_MAX_RANK] = {0}, source[PML_MAX_RANK];
  do {
    bool inside = true;
    for (uint32_t axis = 0; axis < out->rank; axis++) {
      inside = inside && sources[axis][index[axis]] >= 0;
      source[axis] = (uint32_t)sources[axis][index[axis]];
    }
    *array_at(e->output, index) = inside ? *array_at(e->input, source) : elsewhere;
  } while (index_next(out, index));
}

static int64_t slice_rule(const evaluation *e, uint32_t axis, int64_t position) {
  if (e->desc->type == PML_OPERATOR_SLICE) {
    const pml_slice_desc *slice = e->desc->desc;
    return slice->offsets[axis] + position * slice->strides[axis];
  }
  const pml_slice1_desc *slice = e->desc->desc;
  int32_t stride = slice->input_window_strides[axis];
  uint32_t start = stride < 0 ? slice->input_window_sizes[axis] - 1 : 0;
  return slice->input_window_offsets[axis] + start + position * stride;
}

void evaluate_slice(const evaluation *e) {
  copy_by_rule(e, slice_rule, number_unknown());
}

static int64_t tile_rule(const evaluation *e, uint32_t axis, int64_t position) {
  return position % e->input->shape.sizes[axis];
}

void evaluate_tile(const evaluation *e) {
  copy_by_rule(e, tile_rule, number_unknown());
}

static int64_t cyclic(int64_t position, int64_t period) {
  return period ? (position % period + period) % period : 0;
}

static int64_t padding_rule(const evaluation *e, uint32_t axis, int64_t position) {
  const uint32_t *start = field_pointer(e->desc, "start_padding");
  int64_t length = e->input->shape.sizes[axis], at = position - start[axis];
  switch (uint_field(e, "padding_mode")) {
    case PML_PADDING_EDGE: return MIN(MAX(at, 0), length - 1);
    case PML_PADDING_WRAP: return cyclic(at, length);
    case PML_PADDING_REFLECTION:
      at = cyclic(at, 2 * (length - 1));
      return at < length ? at : 2 * (length - 1) - at;
    case PML_PADDING_SYMMETRIC:
      at = cyclic(at, 2 * length);
      return at < length ? at : 2 * length - 1 - at;
    default: return at < length ? at : -1;
  }
}

void evaluate_padding(const evaluation *e) {
  copy_by_rule(e, padding_rule, value_field(e, "padding_value"));
}

void evaluate_split_or_join(const evaluation *e) {
  bool joins = e->desc->type == PML_OPERATOR_JOIN;
  const array *whole = joins ? e->output : e->input;
  size_t outer = shape_product(&whole->shape, 0, uint_field(e, "axis"));
  uint32_t part_count = uint_field(e, joins ? "input_count" : "output_count");
  number *next = whole->items;
  for (size_t row = 0; row < outer; row++) {
    for (uint32_t slot = 0; slot < part_count; slot++) {
      const array *part = (joins ? e->inputs : e->outputs)[slot];
      number *items = part->items + row * (part->count / outer);
      for (size_t i = 0; i < part->count / outer; i++, next++)
        *(joins ? next : &items[i]) = joins ? items[i] : *next;
    }
  }
}

void evaluate_blocks(const evaluation *e) {
  bool to_depth =
      e->desc->type == PML_OPERATOR_SPACE_TO_DEPTH || e->desc->type == PML_OPERATOR_SPACE_TO_DEPTH1;
  const array *space = to_depth ? e->input : e->output;
  uint32_t block = uint_field(e, "block_size"), channels = space->shape.sizes[1];
  bool depth_last = uint_field(e, "order") == PML_ORDER_COLUMN_ROW_DEPTH;
  uint32_t index[PML_MAX_RANK] = {0};
  do {
    uint32_t cell = index[2] % block * block + index[3] % block;
    uint32_t channel = depth_last ? index[1] * block * block + cell : cell * channels + index[1];
    uint32_t deep[PML_MAX_RANK] = {index[0], channel, index[2] / block, index[3] / block};
    *array_at(e->output, to_depth ? deep : index) = *array_at(e->input, to_depth ? index : deep);
  } while (index_next(&space->shape, index));
}

static number *channel_element(const array *a, uint32_t block_size, size_t n, size_t channel,
                               size_t position) {
  size_t block = MAX(block_size, 1), blocks = a->shape.sizes[1];
  size_t plane = shape_product(&a->shape, 2, a->shape.rank);
  return &a->items[(n * blocks + channel / block) * plane + position * block + channel % block];
}

void evaluate_reorder(const evaluation *e) {
  const pml_reorder_desc *reorder = e->desc->desc;
  const shape *in = &e->input->shape;
  size_t plane = shape_product(in, 2, in->rank) / MAX(reorder->input_block_size, 1);
  for (size_t n = 0; n < in->sizes[0]; n++)
    for (size_t c = 0; c < reorder->channel_count; c++)
      for (size_t i = 0; i < plane; i++)
        *channel_element(e->output, reorder->output_block_size, n, c, i) =
            *channel_element(e->input, reorder->input_block_size, n, c, i);
}

void evaluate_fill(const evaluation *e) {
  bool constant = e->desc->type == PML_OPERATOR_FILL_VALUE_CONSTANT;
  number start = value_field(e, constant ? "value" : "value_start");
  number delta = value_field(e, "value_delta");
  for (size_t i = 0; i < e->output->count; i++) {
    number *y = &e->output->items[i];
    if (constant)
      *y = start;
    else if (data_type_is_float(e->output->type))
      *y = number_add(e->precision, start,
                      number_multiply(e->precision, number_exact((double)i), delta));
    else
      *y = number_wrap(e->output->type, start.integer + i * delta.integer);
  }
}

void evaluate_diagonal(const evaluation *e) {
  double offset = field_number(e->desc, "offset", 0);
  double begin = field_number(e->desc, "diagonal_fill_begin", offset);
  double end = field_number(e->desc, "diagonal_fill_end", offset + 1);
  number value = value_field(e, "value");
  uint32_t index[PML_MAX_RANK] = {0}, rank = e->output->shape.rank;
  for (size_t i = 0; i < e->output->count; i++, index_next(&e->output->shape, index)) {
    double d = (double)index[rank - 1] - index[rank - 2];
    bool filled = end < begin ? d < end || d >= begin : d >= begin && d < end;
    e->output->items[i] = filled ? value : e->input ? e->input->items[i] : number_integer(0);
  }
}
