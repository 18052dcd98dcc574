#include "providers/common/canonical.h"

#include <string.h>

#include "base/data_type.h"

enum { MOST_VIEWS = IR_MAX_OPERANDS + IR_PRODUCT_INPUT_COUNT + 1 };

/* Lists the views that are present, `leader` first. */
static uint32_t list_views(const ir_step *step, ir_view *leader, ir_view **views) {
  uint32_t count = 0;
  views[count++] = leader;
  for (uint32_t i = 0; i < ir_step_view_count(step); i++)
    if (ir_step_view(step, i) != leader && ir_view_present(ir_step_view(step, i)))
      views[count++] = ir_step_view(step, i);
  return count;
}

static void insert_axis(ir_view *const *views, uint32_t count, uint32_t axis) {
  uint32_t order[PML_MAX_RANK];
  for (uint32_t i = 0; i < PML_MAX_RANK; i++)
    order[i] = i < axis ? i : i == axis ? PML_NONE : i - 1;
  for (uint32_t i = 0; i < count; i++)
    *views[i] = ir_view_permute(views[i], views[i]->rank + 1, order);
}

static void canonicalize_map(ir_step *step) {
  ir_view *views[MOST_VIEWS], *output = &step->outputs[0];
  uint32_t count = list_views(step, output, views);
  for (uint32_t axis = 0; axis < output->rank; axis++)
    if (output->strides[axis] < 0)
      for (uint32_t i = 0; i < count; i++) *views[i] = ir_view_reverse(views[i], axis);
  ir_views_sort_axes(views, count, 0, output->rank);
  ir_views_coalesce(views, count, 0, output->rank);

  /* Copies move unsigned integers: every bit is kept, and one kernel serves each width. */
  if (!ir_step_is_copy(step)) return;
  static const pml_data_type of_size[] = {
      [1] = PML_UINT8, [2] = PML_UINT16, [4] = PML_UINT32, [8] = PML_UINT64};
  output->type = step->expression.operands[0].type = of_size[data_type_size(output->type)];
  step->expression.instructions[0].type = ir_register_type(output->type);
}

/* Rows and batches coalesce together, with b and its blocks standing still along the rows. */
static void canonicalize_matmul(ir_step *step) {
  ir_view *views[MOST_VIEWS], *rights[IR_PRODUCT_INPUT_COUNT], *b = &step->inputs[IR_PRODUCT_B];
  uint32_t count = list_views(step, &step->outputs[0], views), rows = b->rank - 2, right_count = 0;
  uint32_t depths[IR_PRODUCT_INPUT_COUNT];
  int64_t depth_strides[IR_PRODUCT_INPUT_COUNT];
  for (uint32_t slot = 0; slot < step->input_count; slot++) {
    ir_view *right = &step->inputs[slot];
    if (!ir_matmul_input_is_right(step, slot) || !ir_view_present(right)) continue;
    depths[right_count] = right->sizes[rows], depth_strides[right_count] = right->strides[rows];
    right->sizes[rows] = step->outputs[0].sizes[rows], right->strides[rows] = 0;
    rights[right_count++] = right;
  }
  rows = ir_views_coalesce(views, count, 0, rows + 1) - 1;
  bool b_moves = b->strides[rows] != 0 || (ir_product_form_of(step) == IR_PRODUCT_INTEGER &&
                                           step->inputs[IR_PRODUCT_B_ZERO].strides[rows] != 0);
  if (b_moves && b->sizes[rows] > 1) insert_axis(views, count, ++rows);
  for (uint32_t i = 0; i < right_count; i++)
    rights[i]->sizes[rows] = depths[i], rights[i]->strides[rows] = depth_strides[i];
  if (rows == 0) insert_axis(views, count, 0);
}

/* A 1x1 convolution over channels-last pixels is one matmul, if the pixels make one run of rows. */
static void try_pointwise_as_matmul(ir_step *step) {
  const ir_window *window = &step->window;
  ir_view *input = &step->inputs[0], *filter = &step->inputs[1], *output = &step->outputs[0];
  if (filter->sizes[0] != 1) return;
  if ((input->sizes[1] > 1 && input->strides[1] != 1) ||
      (output->sizes[1] > 1 && output->strides[1] != 1))
    return;
  for (uint32_t axis = 0; axis < 3; axis++)
    if (window->sizes[axis] != 1 || window->padding[axis] ||
        input->sizes[2 + axis] != output->sizes[2 + axis] ||
        (window->strides[axis] != 1 && input->sizes[2 + axis] != 1))
      return;

  static const uint32_t channels_last[] = {0, 2, 3, 4, 1};
  ir_view *views[MOST_VIEWS], pixels[MOST_VIEWS], *pointers[MOST_VIEWS] = {0};
  uint32_t count = list_views(step, filter, views);
  for (uint32_t i = 0; i < count; i++) {
    pixels[i] = ir_view_permute(i ? views[i] : output, 5, channels_last);
    pointers[i] = &pixels[i];
  }
  if (ir_views_coalesce(pointers, count, 0, 4) != 1) return;
  pixels[0] = ir_view_permute(filter, 2, (const uint32_t[]){2, 1});
  insert_axis(pointers, count, 0);
  for (uint32_t i = 0; i < count; i++) *views[i] = pixels[i];
  step->kind = IR_MATMUL;
  memset(&step->indexing, 0, sizeof step->indexing); /* the union's largest member */
}

static void canonicalize_rows(ir_step *step, uint32_t *row_rank, bool order_matters) {
  ir_view *views[MOST_VIEWS], *input = &step->inputs[0];
  uint32_t count = list_views(step, input, views), outer_rank = input->rank - *row_rank;
  /* A reduction's output has size 1 on the row axes, and simply loses those that the input does. */
  uint32_t row_view_count = step->kind == IR_REDUCE ? 1 : count;
  if (!order_matters) ir_views_sort_axes(views, row_view_count, outer_rank, *row_rank);
  *row_rank = ir_views_coalesce(views, row_view_count, outer_rank, *row_rank);
  step->outputs[0].rank = input->rank;
  ir_views_sort_axes(views, count, 0, outer_rank);
  ir_views_coalesce(views, count, 0, outer_rank);
}

static void coalesce_leading(ir_step *step, uint32_t kept_rank) {
  ir_view *views[MOST_VIEWS];
  uint32_t count = list_views(step, &step->inputs[0], views);
  ir_views_coalesce(views, count, 0, views[0]->rank - kept_rank);
}

void ir_canonicalize(ir_step *step) {
  switch (step->kind) {
    case IR_MAP: canonicalize_map(step); break;
    case IR_MATMUL: canonicalize_matmul(step); break;
    case IR_CONVOLUTION: try_pointwise_as_matmul(step); break;
    case IR_REDUCE:
      canonicalize_rows(step, &step->reduction.row_rank,
                        step->reduction.function == PML_REDUCE_ARGMAX ||
                            step->reduction.function == PML_REDUCE_ARGMIN);
      break;
    case IR_NORMALIZE:
      canonicalize_rows(step, &step->normalization.row_rank,
                        step->normalization.function == IR_HARDMAX);
      break;
    case IR_GATHER:
    case IR_SCATTER: coalesce_leading(step, 0); break;
    case IR_TOP_K:
    case IR_SCAN: coalesce_leading(step, 1); break;
    default: break;
  }
}
