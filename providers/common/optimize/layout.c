/* Stores the intermediates around convolutions with channels last, which suits vector units and
 * matrix units alike, and is still a plain strided layout. Steps that work element by element then
 * spread that order to their other tensors, so that none of them has to transpose. */
#include "base/data_type.h"
#include "providers/common/optimize/optimize.h"

typedef enum decision { UNDECIDED, CHANNELS_LAST, FIXED } decision;

typedef struct layouts {
  dataflow *flow;
  decision *decisions; /* by buffer */
} layouts;

static bool is_whole(const ir_program *program, const ir_view *view) {
  uint64_t bytes = ir_view_element_count(view) * data_type_size(view->type);
  uint64_t size = program->buffers.items[view->buffer].size;
  return bytes <= size && size - bytes < 4;
}

static bool is_open(const layouts *l, const ir_view *view) {
  return ir_view_has_memory(view) && ir_is_intermediate(l->flow->program, view->buffer) &&
         l->decisions[view->buffer] == UNDECIDED;
}

/* Lays a whole buffer out with its axes in the order of the model's. Every access follows it. */
static void lay_out_like(layouts *l, const ir_view *whole, ir_view model) {
  ir_view sorted = *whole, stored;
  for (uint32_t axis = 0; axis < model.rank; axis++) model.sizes[axis] = whole->sizes[axis];
  ir_views_sort_axes((ir_view *const[]){&model, &sorted}, 2, 0, model.rank);
  stored = ir_view_dense(whole->buffer, whole->type, whole->rank, sorted.sizes);
  l->decisions[whole->buffer] =
      dataflow_move_buffer(l->flow, &sorted, &stored, NULL, true) ? CHANNELS_LAST : FIXED;
}

static void make_channels_last(layouts *l, const ir_view *view) {
  static const ir_view channels_last = {.rank = 5, .strides = {5, 1, 4, 3, 2}};
  if (is_open(l, view) && is_whole(l->flow->program, view)) lay_out_like(l, view, channels_last);
}

/* A view of the whole buffer that has the same axes as this part of it, or null. */
static const ir_view *whole_of(const layouts *l, const ir_view *part) {
  if (is_whole(l->flow->program, part)) return part;
  const buffer_use *use = &l->flow->uses[part->buffer];
  for (const buffer_access *at = use->accesses; at; at = at->next) {
    bool alike = at->view->rank == part->rank && is_whole(l->flow->program, at->view);
    for (uint32_t axis = 0; alike && axis < part->rank; axis++)
      alike = part->sizes[axis] == 1 || at->view->strides[axis] == part->strides[axis];
    if (alike) return at->view;
  }
  return NULL;
}

/* Whether the view has an order of its own on all the axes that the other has. */
static bool can_lead(const layouts *l, const ir_view *view, const ir_view *other) {
  if (!ir_view_has_memory(view) || l->decisions[view->buffer] != CHANNELS_LAST ||
      view->rank != other->rank)
    return false;
  for (uint32_t axis = 0; axis < view->rank; axis++)
    if (other->sizes[axis] > 1 && (view->sizes[axis] == 1 || view->strides[axis] <= 0))
      return false;
  return true;
}

static void follow(layouts *l, const ir_view *view, const ir_view *leader) {
  if (!is_open(l, view) || !can_lead(l, leader, view)) return;
  const ir_view *whole = whole_of(l, view);
  if (whole && can_lead(l, leader, whole))
    lay_out_like(l, whole, *leader);
  else if (whole != view)
    l->decisions[view->buffer] = FIXED; /* one search for each buffer keeps the work linear */
}

static void spread(layouts *l, const ir_step *step, bool forward) {
  if (!step || (step->kind != IR_MAP && step->kind != IR_NORMALIZE && step->kind != IR_POOL &&
                step->kind != IR_RESAMPLE))
    return;
  for (uint32_t i = 0; i < ir_step_read_count(step); i++) {
    const ir_view *read = ir_step_read(step, i);
    follow(l, forward ? step->outputs : read, forward ? read : step->outputs);
  }
}

void choose_layouts(dataflow *flow) {
  layouts l = {flow, ARENA_NEW(&flow->scratch, decision, flow->buffer_count)};
  if (!l.decisions) return;
  ir_step **steps = flow->steps.items;
  for (uint32_t i = 0; i < flow->steps.count; i++) {
    if (!steps[i] || steps[i]->kind != IR_CONVOLUTION) continue;
    make_channels_last(&l, steps[i]->inputs);
    make_channels_last(&l, steps[i]->outputs);
  }
  for (uint32_t i = 0; i < flow->steps.count; i++) spread(&l, steps[i], true);
  for (uint32_t i = flow->steps.count; i-- > 0;) spread(&l, steps[i], false);
}
