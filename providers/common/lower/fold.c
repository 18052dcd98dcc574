/* Unfold and Fold, one spatial axis at a time, since all of them at once could take 14 axes.
 *
 * Between two turns the data is dense: {batch and channels, the taps of the axes that are unfolded,
 * their windows, the axes that are not}. */
#include <string.h>

#include "providers/common/lower/lower.h"

enum { OUTER, TAP, EARLIER_WINDOWS, WINDOW, INNER, TURN_RANK };

/* One axis's turn. `sizes` are those of the unfolded side. */
typedef struct turn {
  uint32_t sizes[TURN_RANK];
  uint32_t stride, dilation, padding, length, padded_length;
} turn;

static turn axis_turn(const pml_fold_desc *desc, const ir_view *image, uint32_t axis) {
  turn t = {{1, desc->window_sizes[axis], 1, 1, 1},
            desc->strides[axis],
            desc->dilations[axis],
            desc->start_padding[axis],
            image->sizes[2 + axis]};
  t.padded_length = t.padding + t.length + desc->end_padding[axis];
  t.sizes[WINDOW] = (t.padded_length - (t.sizes[TAP] - 1) * t.dilation - 1) / t.stride + 1;
  return t;
}

static turn turn_of(const pml_fold_desc *desc, const ir_view *image, uint32_t axis) {
  turn t = axis_turn(desc, image, axis);
  t.sizes[OUTER] = image->sizes[0] * image->sizes[1];
  for (uint32_t other = 0; other < desc->dimension_count; other++) {
    turn neighbour = axis_turn(desc, image, other);
    if (other > axis) t.sizes[INNER] *= neighbour.length;
    if (other >= axis) continue;
    t.sizes[OUTER] *= neighbour.sizes[TAP];
    t.sizes[EARLIER_WINDOWS] *= neighbour.sizes[WINDOW];
  }
  return t;
}

/* The folded side, which has positions in the place of taps and windows. */
static ir_view new_lines(ir_program *program, const turn *t, pml_data_type type, uint32_t length) {
  const uint32_t sizes[] = {t->sizes[OUTER], 1, t->sizes[EARLIER_WINDOWS], length, t->sizes[INNER]};
  return ir_new_tensor(program, type, TURN_RANK, sizes);
}

static ir_view unfold_axis(ir_program *program, const turn *t, const ir_view *dense) {
  ir_view padded = new_lines(program, t, dense->type, t->padded_length);
  ir_view inside = ir_view_slice(&padded, WINDOW, t->padding, t->length);
  ir_view source = ir_view_dense(dense->buffer, dense->type, TURN_RANK, inside.sizes);
  emit_padding(program, &source, &padded, (const uint32_t[TURN_RANK]){[WINDOW] = t->padding},
               PML_UINT8, (pml_scalar){.uint64 = 0});
  ir_view unfolded = ir_new_tensor(program, dense->type, TURN_RANK, t->sizes), taps = unfolded;
  taps.buffer = padded.buffer;
  memcpy(taps.strides, padded.strides, sizeof taps.strides);
  taps.strides[TAP] = padded.strides[WINDOW] * t->dilation;
  taps.strides[WINDOW] *= t->stride;
  ir_emit_copy(program, &unfolded, &taps);
  return unfolded;
}

static ir_view fold_axis(ir_program *program, const turn *t, const ir_view *dense) {
  ir_view unfolded = ir_view_dense(dense->buffer, dense->type, TURN_RANK, t->sizes);
  ir_view folded = new_lines(program, t, dense->type, t->length);
  ir_window window = make_window(1, &t->sizes[TAP], &t->stride, &t->dilation, &t->padding);
  ir_emit(program, &(ir_step){IR_FOLD, 1, 1, &unfolded, &folded, .window = window});
  return folded;
}

void lower_fold(const lowering *node) {
  const pml_fold_desc *desc = node->desc;
  bool folds = node->type == PML_OPERATOR_FOLD;
  pml_data_type type = node->inputs->type;
  ir_view image = with_rank(folds ? node->outputs : node->inputs, 2 + desc->dimension_count);
  ir_view data =
      ir_new_tensor_like(node->program, node->inputs, folds ? ir_register_type(type) : type, NULL);
  ir_emit_copy(node->program, &data, node->inputs);
  for (uint32_t i = 0; i < desc->dimension_count; i++) {
    turn t = turn_of(desc, &image, folds ? desc->dimension_count - 1 - i : i);
    data = (folds ? fold_axis : unfold_axis)(node->program, &t, &data);
  }
  emit_from_dense(node->program, node->outputs, &data);
}
