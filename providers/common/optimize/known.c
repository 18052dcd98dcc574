#include "providers/common/optimize/known.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/data_type.h"
#include "base/hash.h"

static const char *data_of(const ir_program *program, const ir_view *view) {
  return ir_view_has_memory(view) ? program->buffers.items[view->buffer].data : NULL;
}

static inline double load(const char *data, pml_data_type type, int64_t offset) {
  if (type != PML_FLOAT32)
    return scalar_to_double(type, scalar_load(type, data + offset * data_type_size(type)));
  float value;
  memcpy(&value, data + offset * sizeof value, sizeof value);
  return value;
}

/* Whether some elements of a buffer have magnitudes within limits. It has no padding. */
typedef struct range_question {
  int64_t first, last, type;
  double least, greatest;
} range_question;

static bool are_within(const char *data, const range_question *asked) {
  for (int64_t offset = asked->first; offset <= asked->last; offset++) {
    double magnitude = fabs(load(data, (pml_data_type)asked->type, offset));
    if (!(magnitude <= asked->greatest) || (magnitude < asked->least && magnitude >= FLT_MIN))
      return false;
  }
  return true;
}

typedef struct range_request {
  const char *data;
  range_question question;
} range_request;

/* The answer is whether the value is null. */
static pml_status attach_answer(void *user_data, pml_attachment *out_made) {
  const range_request *request = user_data;
  *out_made = (pml_attachment){are_within(request->data, &request->question) ? (void *)request->data
                                                                             : NULL};
  return PML_OK;
}

/* A constant keeps the answer, so that compiling for other shapes does not read all weights again.
 */
bool is_known_within(const ir_program *program, const ir_view *view, double least,
                     double greatest) {
  range_request request = {data_of(program, view), {.type = view->type, least, greatest}};
  if (!request.data) return false;
  ir_view_bounds(view, &request.question.first, &request.question.last);
  const pml_context *context = program->context;
  pml_guid key = {0};
  void *answer = NULL;
  HASH_ADD(&key, request.question);
  if (view->buffer < program->partition->input_count &&
      context->host->attach_to_constant(context, program->partition->inputs[view->buffer]->constant,
                                        &key, attach_answer, &request, &answer) == PML_OK)
    return answer;
  return are_within(request.data, &request.question);
}

double known_element(const ir_program *program, const ir_view *view, uint64_t index) {
  int64_t offset = view->offset;
  for (uint32_t axis = view->rank; index && axis-- > 0; index /= view->sizes[axis])
    offset += (int64_t)(index % view->sizes[axis]) * view->strides[axis];
  return load(data_of(program, view), view->type, offset);
}

static bool evaluate(const ir_program *program, const ir_expression *expression,
                     const ir_view *operands, uint64_t index, float *out_value) {
  float values[IR_MAX_INSTRUCTIONS];
  values[0] = 0; /* what absent arguments name */
  for (uint32_t i = 0; i < expression->instruction_count; i++) {
    const ir_instruction *instruction = &expression->instructions[i];
    float a = values[instruction->arguments[0]], b = values[instruction->arguments[1]];
    if (instruction->type != PML_FLOAT32) return false;
    switch (instruction->opcode) {
      case IR_LOAD:
        values[i] = (float)known_element(program, &operands[instruction->operand], index);
        break;
      case IR_CONSTANT: values[i] = instruction->value.float32; break;
      case IR_ADD: values[i] = a + b; break;
      case IR_SUBTRACT: values[i] = a - b; break;
      case IR_MULTIPLY: values[i] = a * b; break;
      case IR_DIVIDE: values[i] = a / b; break;
      case IR_SQRT: values[i] = sqrtf(a); break;
      default: return false;
    }
    *out_value = values[i];
  }
  return true;
}

bool known_elements(const dataflow *flow, const ir_view *view, float *out_values) {
  const ir_program *program = flow->program;
  ir_view operands[IR_MAX_OPERANDS] = {*view};
  ir_instruction copy = {.opcode = IR_LOAD, .type = PML_FLOAT32};
  ir_expression expression = {1, 1, &copy};
  if (!data_of(program, view)) {
    const ir_step *map = dataflow_producer(flow, view);
    if (!map || map->kind != IR_MAP || view->type != PML_FLOAT32 ||
        !ir_view_translate(view, map->outputs, map->outputs, operands))
      return false;
    expression = map->expression;
    for (uint32_t i = 0; i < expression.operand_count; i++)
      if (!data_of(program, &expression.operands[i]) ||
          !ir_view_translate(view, map->outputs, &expression.operands[i], &operands[i]))
        return false;
  }
  for (uint64_t i = 0, count = ir_view_element_count(view); i < count; i++)
    if (!evaluate(program, &expression, operands, i, &out_values[i])) return false;
  return true;
}
