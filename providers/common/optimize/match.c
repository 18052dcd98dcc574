#include "providers/common/optimize/match.h"

#include "base/data_type.h"

void match_include(match *m, const ir_step *step) {
  m->origin = ir_origin_union(m->flow->program, m->origin, step->origin);
}

bool match_operation(match *m, const leaf *subject, ir_opcode opcode, leaf *out_arguments) {
  const ir_step *map = dataflow_producer(m->flow, &subject->view);
  if (!map || map->kind != IR_MAP || map->outputs->type != subject->view.type) return false;
  bool tests = opcode == IR_IS_NAN;
  if (!tests && !data_type_is_float(subject->view.type)) return false;
  const ir_expression *expression = &map->expression;
  const ir_instruction *root = ir_expression_value(expression);
  if (root->opcode != opcode) return false;

  const ir_view access = subject->view; /* the subject may be one of the results */
  leaf arguments[3] = {0};
  for (uint32_t i = 0; i < ir_opcode_argument_count(opcode); i++) {
    const ir_instruction *argument = &expression->instructions[root->arguments[i]];
    const ir_view *operand = &expression->operands[argument->operand];
    bool any_type = tests || (opcode == IR_SELECT && i == 0);
    if (argument->opcode == IR_CONSTANT)
      arguments[i].value = scalar_to_double(argument->type, argument->value);
    else if (argument->opcode != IR_LOAD || (!any_type && operand->type != access.type) ||
             !ir_view_translate(&access, map->outputs, operand, &arguments[i].view))
      return false;
  }
  for (uint32_t i = 0; i < ir_opcode_argument_count(opcode); i++) out_arguments[i] = arguments[i];
  match_include(m, map);
  return true;
}

bool match_with_constant(match *m, const leaf *subject, ir_opcode opcode, leaf *out_other,
                         double *out_constant) {
  leaf sides[2];
  match attempt = *m;
  if (!match_operation(&attempt, subject, opcode, sides)) return false;
  bool constant_first = !ir_view_present(&sides[0].view);
  if (constant_first == !ir_view_present(&sides[1].view)) return false;
  if (constant_first && opcode != IR_ADD && opcode != IR_MULTIPLY) return false;
  *out_other = sides[constant_first];
  *out_constant = sides[!constant_first].value;
  *m = attempt;
  return true;
}

bool match_scaling(match *m, const leaf *subject, leaf *out_other, double *out_factor) {
  match attempt = *m;
  leaf other;
  double factor;
  if (!match_with_constant(&attempt, subject, IR_MULTIPLY, &other, &factor)) {
    if (!match_with_constant(&attempt, subject, IR_DIVIDE, &other, &factor)) return false;
    factor = 1 / factor;
  }
  if (!is_movable_factor(factor)) return false;
  *m = attempt;
  *out_other = other;
  *out_factor = factor;
  return true;
}
