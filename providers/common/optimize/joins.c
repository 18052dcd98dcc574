/* A join that starts as an earlier one did takes that part from the earlier one, in one copy.
 * write_through_copies then nests the two, so a growing list of features is never moved. */
#include "base/lookup.h"
#include "providers/common/optimize/optimize.h"

/* A run of copies into one buffer that nothing else writes. */
typedef struct join {
  uint32_t first, count;
} join;

static bool starts_join(const dataflow *flow, uint32_t position, join *out_join) {
  const ir_step *step = flow->steps.items[position];
  if (!step || !ir_step_is_copy(step)) return false;
  const buffer_use *use = &flow->uses[step->outputs->buffer];
  *out_join = (join){position, use->write_count};
  if (use->write_count < 2 || use->writer != position + use->write_count - 1) return false;
  for (uint32_t i = position; i <= use->writer; i++) {
    const ir_step *piece = flow->steps.items[i];
    if (!piece || !ir_step_is_copy(piece) || piece->outputs->buffer != step->outputs->buffer)
      return false;
  }
  return true;
}

/* Appends a piece to a view, if it continues the view along one axis. */
static bool extend(ir_view *view, const ir_view *piece) {
  for (uint32_t axis = 0; axis < view->rank && view->rank == piece->rank; axis++) {
    ir_view longer = *view;
    longer.sizes[axis] += piece->sizes[axis];
    if (view->sizes[axis] == 1) longer.strides[axis] = piece->offset - view->offset;
    ir_view rest = ir_view_slice(&longer, axis, view->sizes[axis], piece->sizes[axis]);
    if (!ir_view_equal(&rest, piece)) continue;
    *view = longer;
    return true;
  }
  return false;
}

/* Appends the one copy that stands for the first pieces of `later`, if there can be one. */
static bool reuse(dataflow *flow, join earlier, join later) {
  ir_step **old = &flow->steps.items[earlier.first], **new = &flow->steps.items[later.first];
  ir_view from = *old[0]->outputs, to = *new[0]->outputs;
  for (uint32_t i = 0; i < earlier.count; i++) {
    if (!ir_view_equal(old[i]->expression.operands, new[i]->expression.operands)) return false;
    if (i && !(extend(&from, old[i]->outputs) && extend(&to, new[i]->outputs))) return false;
  }
  ir_view same_part;
  for (uint32_t i = 0; i < earlier.count; i++)
    if (!ir_view_translate(old[i]->outputs, &from, &to, &same_part) ||
        !ir_view_equal(&same_part, new[i]->outputs))
      return false;
  ir_step copy = *new[0];
  copy.outputs = &to;
  copy.expression.operands = &from;
  ir_append(flow->program, ir_keep_step(flow->program, &copy));
  return true;
}

void reuse_joins(dataflow *flow) {
  lookup latest = {0}; /* the position of the last join, by the buffer of its first piece */
  flow->re_emitted = true;
  for (uint32_t position = 0; position < flow->steps.count; position++) {
    join earlier, later;
    if (starts_join(flow, position, &later)) {
      const uint32_t *key = &flow->steps.items[position]->expression.operands->buffer;
      uint32_t found = lookup_find(&latest, key, sizeof *key);
      lookup_set(&latest, &flow->scratch, key, sizeof *key, position);
      if (found != PML_NONE && starts_join(flow, found, &earlier) && earlier.count <= later.count &&
          reuse(flow, earlier, later)) {
        position += earlier.count - 1;
        continue;
      }
    }
    ir_append(flow->program, flow->steps.items[position]);
  }
}
