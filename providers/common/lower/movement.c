/* Data movement, as copies between views. */
#include "base/data_type.h"
#include "providers/common/lower/lower.h"

void lower_slice(const lowering *node) {
  const pml_slice_desc *forward = node->desc;
  const pml_slice1_desc *windowed = node->desc;
  ir_view source = node->inputs[0];
  for (uint32_t axis = 0; axis < source.rank; axis++) {
    bool has_window = node->type == PML_OPERATOR_SLICE1;
    int64_t step =
        has_window ? windowed->input_window_strides[axis] : (int64_t)forward->strides[axis];
    uint32_t start = has_window ? windowed->input_window_offsets[axis] : forward->offsets[axis];
    if (step < 0) start += windowed->input_window_sizes[axis] - 1;
    source = ir_view_slice(&source, axis, start, node->outputs[0].sizes[axis]);
    if (source.sizes[axis] > 1) source.strides[axis] *= step;
  }
  ir_emit_copy(node->program, &node->outputs[0], &source);
}

void lower_split(const lowering *node) {
  uint32_t axis = ((const pml_split_desc *)node->desc)->axis, start = 0;
  for (uint32_t i = 0; i < node->output_count; i++) {
    ir_view piece = ir_view_slice(&node->inputs[0], axis, start, node->outputs[i].sizes[axis]);
    ir_emit_copy(node->program, &node->outputs[i], &piece);
    start += piece.sizes[axis];
  }
}

void lower_join(const lowering *node) {
  uint32_t axis = ((const pml_join_desc *)node->desc)->axis, start = 0;
  for (uint32_t i = 0; i < node->input_count; i++) {
    ir_view piece = ir_view_slice(&node->outputs[0], axis, start, node->inputs[i].sizes[axis]);
    ir_emit_copy(node->program, &piece, &node->inputs[i]);
    start += piece.sizes[axis];
  }
}

/* Each repeated axis splits into {repeats, size}, as long as that fits the rank. */
void lower_tile(const lowering *node) {
  ir_view source = node->inputs[0], destination = node->outputs[0];
  for (uint32_t axis = source.rank; axis-- > 0;) {
    uint32_t size = source.sizes[axis];
    if (size == 1 || size == destination.sizes[axis]) continue;
    if (source.rank == PML_MAX_RANK) {
      emit_extension(node->program, node->inputs, node->outputs, PML_PADDING_WRAP, NULL);
      return;
    }
    source = ir_view_split_axis(&source, axis, size);
    destination = ir_view_split_axis(&destination, axis, size);
  }
  source = ir_view_broadcast(&source, destination.rank, destination.sizes);
  ir_emit_copy(node->program, &destination, &source);
}

void emit_padding(ir_program *program, const ir_view *input, const ir_view *output,
                  const uint32_t *start, pml_data_type type, pml_scalar value) {
  ir_view inside = *output;
  for (uint32_t axis = 0; axis < inside.rank; axis++) {
    uint32_t end = start[axis] + input->sizes[axis];
    ir_view borders[] = {ir_view_slice(&inside, axis, 0, start[axis]),
                         ir_view_slice(&inside, axis, end, inside.sizes[axis] - end)};
    for (uint32_t side = 0; side < 2; side++)
      if (borders[side].sizes[axis]) emit_scalar_fill(program, &borders[side], type, value);
    inside = ir_view_slice(&inside, axis, start[axis], input->sizes[axis]);
  }
  ir_emit_copy(program, &inside, input);
}

static void pad(const lowering *node, pml_padding_mode mode, const uint32_t *start,
                pml_data_type value_type, pml_scalar value) {
  if (mode == PML_PADDING_CONSTANT)
    emit_padding(node->program, node->inputs, node->outputs, start, value_type, value);
  else
    emit_extension(node->program, node->inputs, node->outputs, mode, start);
}

void lower_padding(const lowering *node) {
  const pml_padding_desc *desc = node->desc;
  const pml_padding1_desc *typed = node->desc;
  if (node->type == PML_OPERATOR_PADDING)
    pad(node, desc->padding_mode, desc->start_padding, PML_FLOAT32,
        (pml_scalar){.float32 = desc->padding_value});
  else
    pad(node, typed->padding_mode, typed->start_padding, typed->padding_value_data_type,
        typed->padding_value);
}

/* Both sides become {n, c, h, block row, w, block column}. */
void lower_depth_space(const lowering *node) {
  pml_operator_type type = node->type;
  const pml_block_desc *plain = node->desc;
  const pml_ordered_block_desc *ordered = node->desc;
  bool has_order = type == PML_OPERATOR_DEPTH_TO_SPACE1 || type == PML_OPERATOR_SPACE_TO_DEPTH1;
  bool to_space = type == PML_OPERATOR_DEPTH_TO_SPACE || type == PML_OPERATOR_DEPTH_TO_SPACE1;
  uint32_t block = has_order ? ordered->block_size : plain->block_size;

  ir_view space = to_space ? node->outputs[0] : node->inputs[0];
  ir_view depth = to_space ? node->inputs[0] : node->outputs[0];
  space = ir_view_split_axis(&space, 3, block);
  space = ir_view_split_axis(&space, 2, block);
  if (has_order && ordered->order == PML_ORDER_COLUMN_ROW_DEPTH) {
    depth = ir_view_split_axis(&depth, 1, block * block);
    depth = ir_view_split_axis(&depth, 2, block);
    depth = ir_view_permute(&depth, 6, (const uint32_t[]){0, 1, 4, 2, 5, 3});
  } else {
    depth = ir_view_split_axis(&depth, 1, space.sizes[1]);
    depth = ir_view_split_axis(&depth, 1, block);
    depth = ir_view_permute(&depth, 6, (const uint32_t[]){0, 3, 4, 1, 5, 2});
  }
  ir_emit_copy(node->program, to_space ? &space : &depth, to_space ? &depth : &space);
}

/* Copies the whole blocks, then the partial one, whose padding is zeroed when it is written. */
static void copy_blocks(ir_program *program, const ir_view *plain, const ir_view *blocked,
                        bool to_blocked) {
  uint32_t order[PML_MAX_RANK] = {0, 1, plain->rank};
  for (uint32_t axis = 3; axis < blocked->rank; axis++) order[axis] = axis - 1;
  ir_view blocks = ir_view_permute(blocked, blocked->rank, order);
  uint32_t block = blocks.sizes[2], whole = plain->sizes[1] / block, rest = plain->sizes[1] % block;
  const struct {
    uint32_t first, count, width;
  } runs[] = {{0, whole, block}, {whole, rest != 0, rest}};
  for (uint32_t i = 0; i < 2; i++) {
    if (!runs[i].count) continue;
    ir_view channels =
        ir_view_slice(plain, 1, runs[i].first * block, runs[i].count * runs[i].width);
    channels = ir_view_split_axis(&channels, 1, runs[i].width);
    ir_view run = ir_view_slice(&blocks, 1, runs[i].first, runs[i].count);
    ir_view used = ir_view_slice(&run, 2, 0, runs[i].width);
    ir_view padding = ir_view_slice(&run, 2, runs[i].width, block - runs[i].width);
    ir_emit_copy(program, to_blocked ? &used : &channels, to_blocked ? &channels : &used);
    if (to_blocked && padding.sizes[2]) ir_emit_fill(program, &padding, 0);
  }
}

void lower_reorder(const lowering *node) {
  const pml_reorder_desc *desc = node->desc;
  const ir_view *input = &node->inputs[0], *output = &node->outputs[0];
  ir_view plain = desc->input_block_size ? *output : *input;
  if (desc->input_block_size && desc->output_block_size) {
    plain.sizes[1] = desc->channel_count;
    plain = ir_new_tensor(node->program, plain.type, plain.rank - 1, plain.sizes);
  }
  if (desc->input_block_size) copy_blocks(node->program, &plain, input, false);
  if (desc->output_block_size) copy_blocks(node->program, &plain, output, true);
  if (!desc->input_block_size && !desc->output_block_size)
    ir_emit_copy(node->program, output, input);
}
