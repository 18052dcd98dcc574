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
