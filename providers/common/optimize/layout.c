/* Stores the intermediates around convolutions with channels last, which suits vector units and
 * matrix units alike, and is still a plain strided layout. */
#include "base/data_type.h"
#include "providers/common/optimize/optimize.h"

static bool is_channels_last(const ir_view *view) {
  return view->sizes[1] > 1 && view->strides[1] == 1;
}

/* Only a view of the whole buffer says which axis is the channel. Every other access follows it. */
static void make_channels_last(dataflow *flow, bool *decided, const ir_view *view) {
  if (!ir_is_intermediate(flow->program, view->buffer) || decided[view->buffer]) return;
  uint64_t bytes = ir_view_element_count(view) * data_type_size(view->type);
  uint64_t size = flow->program->buffers.items[view->buffer].size;
  if (bytes > size || size - bytes >= 4) return;
  decided[view->buffer] = true;

  ir_view stored = ir_view_permute(view, 5, (const uint32_t[]){0, 2, 3, 4, 1});
  stored = ir_view_dense(view->buffer, view->type, 5, stored.sizes);
  stored = ir_view_permute(&stored, 5, (const uint32_t[]){0, 4, 1, 2, 3});
  dataflow_move_buffer(flow, view, &stored, NULL, true);
}

void choose_layouts(dataflow *flow) {
  bool *decided = ARENA_NEW(&flow->scratch, bool, flow->buffer_count);
  for (uint32_t position = 0; decided && position < flow->steps.count; position++) {
    const ir_step *step = flow->steps.items[position];
    if (!step) continue;
    if (step->kind == IR_CONVOLUTION) make_channels_last(flow, decided, step->inputs);
    if (step->kind == IR_CONVOLUTION || (step->kind == IR_POOL && is_channels_last(step->inputs)))
      make_channels_last(flow, decided, step->outputs);
  }
}
