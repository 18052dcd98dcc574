/* Steps as reports and as text. */
#include <inttypes.h>

#include "base/data_type.h"
#include "base/text.h"
#include "providers/common/edit.h"

void ir_describe_step(const ir_step *step, pml_kernel_info *out_info) {
  out_info->node_count = step->origin ? step->origin->count : 0;
  out_info->nodes = step->origin ? step->origin->nodes : NULL;
  out_info->flops = ir_step_flops(step);
  out_info->bytes = ir_step_bytes(step);
}

/* As "b3+16 float32[2*8 8*1]": the buffer, the offset, and size*stride for each axis. */
static void print_view(const ir_view *view, text *out) {
  if (!ir_view_present(view)) {
    text_append(out, " none");
    return;
  }
  if (view->buffer == IR_COUNTER)
    text_append(out, " counter");
  else
    text_format(out, " b%u", view->buffer);
  if (view->offset) text_format(out, "%+" PRId64, view->offset);
  text_format(out, " %s[", data_type_name(view->type));
  for (uint32_t axis = 0; axis < view->rank; axis++)
    text_format(out, "%s%u*%" PRId64, axis ? " " : "", view->sizes[axis], view->strides[axis]);
  text_append(out, "]");
}

static void print_expression(const ir_expression *expression, text *out) {
  for (uint32_t i = 0; i < expression->instruction_count; i++) {
    const ir_instruction *instruction = &expression->instructions[i];
    text_format(out, "; %%%u = %s", i, ir_opcode_name(instruction->opcode));
    for (uint32_t j = 0; j < ir_opcode_argument_count(instruction->opcode); j++)
      text_format(out, " %%%u", instruction->arguments[j]);
    if (instruction->opcode == IR_LOAD)
      print_view(&expression->operands[instruction->operand], out);
    if (instruction->opcode == IR_CONSTANT)
      text_format(out, " %g", scalar_to_double(instruction->type, instruction->value));
    if (instruction->opcode == IR_CONVERT)
      text_format(out, " %s", data_type_name(instruction->narrow_type));
  }
}

void ir_print_step(const ir_step *step, text *out) {
  text_append(out, ir_step_kind_name(step->kind));
  for (uint32_t i = 0; i < step->input_count; i++) print_view(&step->inputs[i], out);
  text_append(out, " ->");
  for (uint32_t i = 0; i < step->output_count; i++) print_view(&step->outputs[i], out);
  print_expression(&step->expression, out);
  text_append(out, "\n");
}
