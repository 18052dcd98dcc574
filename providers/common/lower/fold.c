/* Unfold and Fold, one spatial axis at a time, since all of them at once could take 14 axes.
 *
 * Between two turns the data is dense: {batch and channels, the taps of the axes that are unfolded,
 * their windows, the axes that are not}. */
#include "base/numeric.h"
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

/* The folded side, with `layers` copies in the place of the taps, and positions in that of windows.
 */
static ir_view new_lines(ir_program *program, const turn *t, pml_data_type type, uint32_t layers,
                         uint32_t length) {
  const uint32_t sizes[] = {t->sizes[OUTER], layers, t->sizes[EARLIER_WINDOWS], length,
                            t->sizes[INNER]};
  return ir_new_tensor(program, type, TURN_RANK, sizes);
}

/* Where `count` taps of each window lie on padded lines, from the tap `first` on. */
static ir_view taps_on(const ir_view *lines, const turn *t, uint32_t first, uint32_t count) {
  ir_view taps = *lines;
  taps.strides[TAP] = lines->strides[WINDOW] * t->dilation;
  taps.strides[WINDOW] *= t->stride;
  taps.sizes[WINDOW] = t->sizes[WINDOW];
  return ir_view_slice(&taps, TAP, first, count);
}

static ir_view unfold_axis(ir_program *program, const turn *t, const ir_view *dense) {
  ir_view lines = new_lines(program, t, dense->type, 1, t->padded_length);
  ir_view inside = ir_view_slice(&lines, WINDOW, t->padding, t->length);
  ir_view source = ir_view_dense(dense->buffer, dense->type, TURN_RANK, inside.sizes);
  emit_padding(program, &source, &lines, (const uint32_t[TURN_RANK]){[WINDOW] = t->padding},
               PML_UINT8, (pml_scalar){.uint64 = 0});
  ir_view taps = taps_on(&lines, t, 0, t->sizes[TAP]);
  ir_view unfolded = ir_new_tensor(program, dense->type, TURN_RANK, t->sizes);
  ir_emit_copy(program, &unfolded, &taps);
  return unfolded;
}

static uint32_t common_divisor(uint32_t a, uint32_t b) {
  for (uint32_t rest; b; a = b, b = rest) rest = a % b;
  return a;
}

/* Taps that never meet share a layer of lines, and the layers are added up. */
static ir_view fold_axis(ir_program *program, const turn *t, const ir_view *dense) {
  ir_view unfolded = ir_view_dense(dense->buffer, dense->type, TURN_RANK, t->sizes);
  uint32_t count = t->sizes[TAP], apart = t->stride / common_divisor(t->stride, t->dilation);
  apart = t->sizes[WINDOW] == 1 ? count : MIN(apart, count);
  ir_view layers =
      new_lines(program, t, dense->type, (uint32_t)divide_up(count, apart), t->padded_length);
  ir_emit_fill(program, &layers, 0);
  uint32_t whole = count / apart * apart;
  const uint32_t runs[][3] = {{0, whole, apart}, {whole, count - whole, count - whole}};
  for (uint32_t i = 0; i < 2 && runs[i][1]; i++) {
    ir_view source = ir_view_slice(&unfolded, TAP, runs[i][0], runs[i][1]);
    ir_view target = taps_on(&layers, t, runs[i][0], runs[i][1]);
    source = ir_view_split_axis(&source, TAP, runs[i][2]);
    target = ir_view_split_axis(&target, TAP, runs[i][2]);
    target.strides[TAP] += layers.strides[TAP];
    target.offset += runs[i][0] / apart * layers.strides[TAP];
    ir_emit_copy(program, &target, &source);
  }
  ir_view inside = ir_view_slice(&layers, WINDOW, t->padding, t->length);
  ir_view folded = new_lines(program, t, dense->type, 1, t->length);
  if (layers.sizes[TAP] == 1)
    ir_emit_copy(program, &folded, &inside);
  else
    emit_reduction(program, &inside, &folded, 1u << TAP,
                   (ir_reduction){.function = PML_REDUCE_SUM});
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
