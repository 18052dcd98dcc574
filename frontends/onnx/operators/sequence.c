/* Sequences and optionals. A sequence whose making the mapper can follow is just a list of
 * operands, and costs nothing. Any other is the host's, and so is each node that touches it. */
#include "frontends/onnx/operators/rules.h"
#include "frontends/onnx/sequences.h"

static bool changes(const operand *x) {
  return x && (x->varies || x->symbols);
}

static operand *new_sequence(mapper *m, uint32_t count, operand *const *items) {
  for (uint32_t i = 0; i < count; i++)
    REQUIRE(m, items[i] && is_tensor_type(items[i]->type) && items[i]->type == items[0]->type,
            "a sequence holds tensors of one type");
  operand_sequence *list = NEW(m, operand_sequence, 1);
  *list = (operand_sequence){count, items, m->outermost};
  operand *made = new_operand(m, PML_ONNX_SEQUENCE, NO_DIMS);
  made->varies = true;
  made->sequence = list;
  return made;
}

static operand_sequence sequence_at(mapper *m, uint32_t slot) {
  const operand *x = input_at(m, slot);
  REQUIRE(m, x->type == PML_ONNX_SEQUENCE, "input %u must be a sequence", slot);
  if (!x->sequence) interrupt(m, (interruption){NEEDS_HOST});
  return *x->sequence;
}

/* An omitted one is the last. */
static uint32_t position_at(mapper *m, uint32_t slot, uint32_t count, bool may_be_end) {
  operand *given = optional_input(m, slot);
  if (changes(given)) interrupt(m, (interruption){NEEDS_HOST});
  int64_t named = given ? integer_at(known_scalar(m, slot), 0) : (int64_t)count - !may_be_end;
  uint32_t position;
  check_status(m, sequence_position(named, count, may_be_end, &position));
  return position;
}

FLEXIBLE_RULE(map_sequence_construct) {
  offer_to_host(m, (host_work){HOST_SEQUENCE_CONSTRUCT});
  return new_sequence(m, input_count_of(m), m->call->inputs);
}

FLEXIBLE_RULE(map_sequence_length) {
  offer_to_host(m, (host_work){HOST_SEQUENCE_LENGTH});
  return scalar_of(m, PML_INT64, sequence_at(m, 0).count);
}

FLEXIBLE_RULE(map_sequence_at) {
  offer_to_host(m, (host_work){HOST_SEQUENCE_AT});
  operand_sequence list = sequence_at(m, 0);
  input_at(m, 1);
  return list.items[position_at(m, 1, list.count, false)];
}

FLEXIBLE_RULE(map_sequence_edit) {
  offer_to_host(m, (host_work){variant});
  bool inserts = variant == HOST_SEQUENCE_INSERT;
  operand_sequence list = sequence_at(m, 0);
  uint32_t position = position_at(m, 1 + inserts, list.count, inserts), count = 0;
  operand **items = NEW(m, operand *, list.count + 1);
  for (uint32_t i = 0; i <= list.count; i++) {
    if (i == position && inserts) items[count++] = input_at(m, 1);
    if (i < list.count && (i != position || inserts)) items[count++] = list.items[i];
  }
  return new_sequence(m, count, items);
}

FLEXIBLE_RULE(map_split_to_sequence) {
  operand *x = input_at(m, 0), *split = optional_input(m, 1);
  bool keeps_axis = split || attribute_int(m, "keepdims", 1);
  offer_to_host(m, (host_work){HOST_SEQUENCE_SPLIT, .axis = attribute_of_kind(m, "axis", ONNX_INT),
                               .mode = keeps_axis});
  uint32_t axis = attribute_axis(m, 0, x), length = x->shape.sizes[axis], count;
  if (x->shape.extents[axis] || changes(split) || length > m->unroll_limit)
    interrupt(m, (interruption){NEEDS_HOST});
  pml_onnx_tensor sizes = split ? form_of(known(m, split)) : (pml_onnx_tensor){0};
  sizes.data = split ? split->data : NULL;
  check_status(m, sequence_count_pieces(&sizes, length, &count));
  operand **items = NEW(m, operand *, count);
  for (uint32_t i = 0, start = 0; i < count; i++) {
    uint32_t size = sequence_piece_size(&sizes, i, length - start);
    items[i] = drop_axes(m, slice(m, x, axis, start, size), keeps_axis ? 0 : AXIS(axis));
    start += size;
  }
  return new_sequence(m, count, items);
}

FLEXIBLE_RULE(map_concat_from_sequence) {
  const host_work *work = offer_to_host(
      m, (host_work){HOST_SEQUENCE_JOIN, .axis = required_attribute(m, "axis", ONNX_INT),
                     .mode = attribute_int(m, "new_axis", 0)});
  operand_sequence list = sequence_at(m, 0);
  REQUIRE(m, list.count, "its sequence is empty");
  uint32_t rank = list.items[0]->shape.rank;
  uint32_t axis = checked_axis(m, work->axis->integers[0], rank + (uint32_t)work->mode);
  operand **parts = NEW(m, operand *, list.count);
  for (uint32_t i = 0; i < list.count; i++) {
    REQUIRE(m, list.items[i]->shape.rank == rank, "its tensors differ in rank");
    parts[i] = work->mode ? insert_axis(m, list.items[i], axis) : list.items[i];
  }
  return join(m, axis, list.count, parts);
}

FLEXIBLE_RULE(map_sequence_map) {
  const onnx_graph *body = required_attribute(m, "body", ONNX_GRAPH)->graph;
  REQUIRE(m, body->input_count == input_count_of(m) && body->output_count == output_count_of(m),
          "its body has the wrong number of inputs or outputs");
  for (uint32_t i = 0; i < body->input_count; i++) input_at(m, i);
  REQUIRE(m, input_at(m, 0)->type == PML_ONNX_SEQUENCE, "input 0 must be a sequence");
  leave_to_host(m, (host_work){HOST_SEQUENCE_MAP, {body}});
}

FLEXIBLE_RULE(map_optional) {
  return optional_input(m, 0) ? input_at(m, 0) : constant(m, PML_ONNX_NOTHING, NO_DIMS, "");
}

FLEXIBLE_RULE(map_optional_has_element) {
  const operand *x = optional_input(m, 0);
  return scalar_of(m, BOOLEAN, x && x->type != PML_ONNX_NOTHING);
}

FLEXIBLE_RULE(map_optional_get_element) {
  REQUIRE(m, input_at(m, 0)->type != PML_ONNX_NOTHING, "its optional is empty");
  return input_at(m, 0);
}

#define TRAITS (NEVER_FIXED | TAKES_ANY_VALUE)

const onnx_rule sequence_rules[] = {
    {"ConcatFromSequence", 11, 11, "input_sequence", "axis new_axis=0|1", map_concat_from_sequence,
     0, TRAITS},
    {"Optional", 15, 28, "input", "type", map_optional, 0, TRAITS},
    {"OptionalGetElement", 15, 28, "input", "", map_optional_get_element, 0, TRAITS},
    {"OptionalHasElement", 15, 28, "input", "", map_optional_has_element, 0, TRAITS},
    {"SequenceAt", 11, 11, "input_sequence position", "", map_sequence_at, 0, TRAITS},
    {"SequenceConstruct", 11, 11, "inputs...", "", map_sequence_construct, 0, NEVER_FIXED},
    {"SequenceEmpty", 11, 11, "", "dtype=TYPE", map_sequence_construct, 0, NEVER_FIXED},
    {"SequenceErase", 11, 11, "input_sequence position", "", map_sequence_edit, HOST_SEQUENCE_ERASE,
     TRAITS},
    {"SequenceInsert", 11, 11, "input_sequence tensor position", "", map_sequence_edit,
     HOST_SEQUENCE_INSERT, TRAITS},
    {"SequenceLength", 11, 11, "input_sequence", "", map_sequence_length, 0, TRAITS},
    {"SequenceMap", 17, 17, "input_sequence additional_inputs...", "body", map_sequence_map, 0,
     TRAITS},
    {"SplitToSequence", 11, 24, "input split", "axis keepdims=0|1", map_split_to_sequence, 0,
     NEVER_FIXED},
    {NULL},
};
