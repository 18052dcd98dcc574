#include "providers/common/step.h"

#include "base/data_type.h"

bool ir_step_is_table(const ir_step *step, const ir_view *view) {
  return (step->kind == IR_GATHER && view == &step->inputs[0]) ||
         (step->kind == IR_SCATTER && view == &step->outputs[0]);
}

bool ir_step_is_copy(const ir_step *step) {
  const ir_expression *expression = &step->expression;
  return step->kind == IR_MAP && ir_expression_value(expression)->opcode == IR_LOAD &&
         ir_view_has_memory(&expression->operands[0]) &&
         expression->operands[0].type == step->outputs[0].type;
}

void ir_step_byte_range(const ir_step *step, const ir_view *view, uint64_t *out_first,
                        uint64_t *out_end) {
  int64_t first, last;
  ir_view_bounds(view, &first, &last);
  const ir_indexing *indexing = &step->indexing;
  if (ir_step_is_table(step, view))
    for (uint32_t j = 0; j < indexing->component_count; j++)
      last += indexing->table_strides[j] * (indexing->extents[j] - 1);
  if (ir_step_is_indices(step, view))
    last += indexing->component_stride * (indexing->component_count - 1);
  *out_first = (uint64_t)first * data_type_size(view->type);
  *out_end = (uint64_t)(last + 1) * data_type_size(view->type);
}

const char *ir_step_kind_name(ir_step_kind kind) {
  static const char *const names[] = {
      [IR_MAP] = "map",
      [IR_MATMUL] = "matmul",
      [IR_CONVOLUTION] = "convolution",
      [IR_POOL] = "pool",
      [IR_REDUCE] = "reduce",
      [IR_NORMALIZE] = "normalize",
      [IR_ATTENTION] = "attention",
      [IR_GATHER] = "gather",
      [IR_SCATTER] = "scatter",
      [IR_RESAMPLE] = "resample",
      [IR_ROI_POOL] = "roi_pool",
      [IR_ROI_ALIGN] = "roi_align",
      [IR_FOLD] = "fold",
      [IR_RANDOM] = "random",
      [IR_TOP_K] = "top_k",
      [IR_SCAN] = "scan",
      [IR_RECURRENT] = "recurrent",
      [IR_LOAD_BYTES] = "load_bytes",
      [IR_CUSTOM] = "custom",
  };
  return names[kind];
}

static uint64_t last_size(const ir_view *view) {
  return view->sizes[view->rank - 1];
}

static uint64_t window_volume(const ir_window *window) {
  return (uint64_t)window->sizes[0] * window->sizes[1] * window->sizes[2];
}

uint64_t ir_step_flops(const ir_step *step) {
  const ir_view *inputs = step->inputs;
  uint64_t input_count = step->input_count ? ir_view_element_count(&inputs[0]) : 0;
  uint64_t output_count = ir_view_element_count(&step->outputs[0]);
  switch (step->kind) {
    case IR_MAP: {
      uint64_t operations = 0;
      for (uint32_t i = 0; i < step->expression.instruction_count; i++)
        operations += ir_opcode_argument_count(step->expression.instructions[i].opcode) > 0;
      return operations * output_count;
    }
    case IR_MATMUL: return 2 * output_count * last_size(&inputs[0]);
    case IR_CONVOLUTION:
      return 2 * window_volume(&step->window) *
             (step->window.transposed ? input_count * inputs[1].sizes[1]
                                      : output_count * inputs[1].sizes[2]);
    case IR_POOL: return output_count * window_volume(&step->window);
    case IR_ATTENTION: return 2 * (input_count + output_count) * inputs[1].sizes[2];
    case IR_RECURRENT: return 2 * input_count * last_size(&inputs[IR_RECURRENT_WEIGHTS]);
    case IR_REDUCE:
    case IR_NORMALIZE:
    case IR_FOLD:
    case IR_SCAN: return input_count;
    default: return 0;
  }
}

uint64_t ir_step_bytes(const ir_step *step) {
  uint64_t bytes = 0;
  for (uint32_t i = 0; i < ir_step_view_count(step); i++) {
    const ir_view *view = ir_step_view(step, i);
    if (!ir_view_has_memory(view)) continue;
    ir_view distinct = ir_step_is_table(step, view) ? *view : ir_view_without_repeats(view);
    bytes += ir_view_element_count(&distinct) * data_type_size(view->type);
  }
  return bytes;
}
