/* Control flow. A graph has none, so conditions must be known and loops are unrolled. */
#include "frontends/onnx/operators/rules.h"

typedef ARENA_LIST(operand *) operand_list;

static const onnx_graph *graph_attribute(mapper *m, const char *name) {
  return required_attribute(m, name, ONNX_GRAPH)->graph;
}

static bool is_true(mapper *m, operand *condition) {
  REQUIRE(m, count_of(condition) == 1, "a condition must have one element");
  return integer_at(known(m, condition), 0);
}

RULE(map_if) {
  const onnx_graph *branch =
      graph_attribute(m, is_true(m, input_at(m, 0)) ? "then_branch" : "else_branch");
  operand **results = map_subgraph(m, branch, 0, NULL);
  for (uint32_t i = 0; i < branch->output_count; i++) set_output(m, i, results[i]);
  return NULL;
}

/* A body's outputs are the values carried to the next step, then those collected from each. */
typedef struct iteration {
  const onnx_graph *body;
  operand **arguments;
  operand **carried; /* within the arguments */
  uint32_t carried_count, collected_count;
  operand_list *collected;
  operand **rehearsed; /* where there is no step, the outputs that one would have */
} iteration;

static iteration start_iteration(mapper *m, uint32_t argument_count, uint32_t first_carried,
                                 uint32_t carried_count) {
  iteration loop = {graph_attribute(m, "body"), NEW(m, operand *, argument_count)};
  REQUIRE(m, loop.body->input_count == argument_count && loop.body->output_count >= carried_count,
          "its body has the wrong number of inputs or outputs");
  loop.carried = loop.arguments + first_carried;
  loop.carried_count = carried_count;
  loop.collected_count = loop.body->output_count - carried_count;
  loop.collected = NEW(m, operand_list, loop.collected_count);
  return loop;
}

static void step(mapper *m, iteration *loop) {
  operand **results = map_subgraph(m, loop->body, loop->body->input_count, loop->arguments);
  for (uint32_t i = 0; i < loop->carried_count; i++) loop->carried[i] = *results++;
  for (uint32_t i = 0; i < loop->collected_count; i++)
    if (!ARENA_PUSH(&m->pool, &loop->collected[i], results[i])) allocated(m, NULL);
}

/* The type and shape that a step would give. As in ONNX Runtime, a free size counts as 0. */
static operand *form_of_step(mapper *m, iteration *loop, uint32_t index) {
  const pml_onnx_port *port = &loop->body->outputs[loop->carried_count + index];
  if (port->type && port->rank != PML_NONE) {
    dims shape = {0};
    for (uint32_t axis = 0; axis < port->rank; axis++)
      dims_append(m, &shape, MAX(port->sizes[axis], 0));
    return new_operand(m, element_type_of(port->type, port->boolean), shape);
  }
  m->pending.rehearsals++;
  if (!loop->rehearsed)
    loop->rehearsed = map_subgraph(m, loop->body, loop->body->input_count, loop->arguments);
  m->pending.rehearsals--;
  return loop->rehearsed[loop->carried_count + index];
}

static operand *stack(mapper *m, iteration *loop, uint32_t index, int64_t named_axis,
                      bool reversed) {
  operand_list steps = loop->collected[index];
  const operand *first = steps.count ? steps.items[0] : form_of_step(m, loop, index);
  uint32_t axis = checked_axis(m, named_axis, first->shape.rank + 1);
  if (!steps.count) {
    dims shape = {0};
    dims_extend(m, &shape, first->shape, 0, axis);
    dims_append(m, &shape, 0);
    dims_extend(m, &shape, first->shape, axis, first->shape.rank);
    return new_operand(m, first->type, shape);
  }
  operand **parts = NEW(m, operand *, steps.count);
  for (uint32_t i = 0; i < steps.count; i++)
    parts[reversed ? steps.count - 1 - i : i] = insert_axis(m, steps.items[i], axis);
  return join(m, axis, steps.count, parts);
}

RULE(map_loop) {
  enum { LIMIT, CONDITION, FIRST_STATE };
  uint32_t count = MAX(input_count_of(m), FIRST_STATE);
  iteration loop = start_iteration(m, count, CONDITION, count - CONDITION);
  int64_t limit = optional_input(m, LIMIT) ? integer_at(known_scalar(m, LIMIT), 0) : INT64_MAX;
  operand *condition = optional_input(m, CONDITION);
  bool only_counts = optional_input(m, LIMIT) && !condition;
  loop.arguments[0] = scalar_of(m, PML_INT64, 0);
  loop.arguments[CONDITION] = condition ? condition : scalar_of(m, BOOLEAN, 1);
  for (uint32_t i = FIRST_STATE; i < count; i++) loop.arguments[i] = input_at(m, i);
  for (int64_t i = 0; i < limit && (only_counts || is_true(m, loop.arguments[CONDITION])); i++) {
    loop.arguments[0] = scalar_of(m, PML_INT64, (double)i);
    step(m, &loop);
  }
  for (uint32_t i = FIRST_STATE; i < count; i++) set_output(m, i - FIRST_STATE, loop.arguments[i]);
  for (uint32_t i = 0; i < loop.collected_count; i++)
    set_output(m, count - FIRST_STATE + i, stack(m, &loop, i, 0, false));
  return NULL;
}

static int64_t list_item(mapper *m, const char *name, uint32_t index) {
  integers list = optional_integers(m, name, PML_NONE);
  REQUIRE(m, !list.count || index < list.count, "'%s' is too short", name);
  return list.count ? list.items[index] : 0;
}

static bool is_reversed(mapper *m, const char *name, uint32_t index) {
  int64_t direction = list_item(m, name, index);
  REQUIRE(m, direction == 0 || direction == 1, "'%s' may hold only 0 and 1", name);
  return direction;
}

RULE(map_scan) {
  uint32_t count = input_count_of(m), scanned = attribute_positive(m, "num_scan_inputs", 0);
  REQUIRE(m, scanned <= count, "it scans %u of %u inputs", scanned, count);
  uint32_t states = count - scanned, length = 0, *axes = NEW(m, uint32_t, scanned);
  iteration loop = start_iteration(m, count, 0, states);
  for (uint32_t i = 0; i < states; i++) loop.carried[i] = input_at(m, i);
  for (uint32_t i = 0; i < scanned; i++) {
    dims shape = input_at(m, states + i)->shape;
    axes[i] = checked_axis(m, list_item(m, "scan_input_axes", i), shape.rank);
    REQUIRE(m, !i || shape.sizes[axes[i]] == length, "its scanned inputs differ in length");
    length = shape.sizes[axes[i]];
    if (!length)
      loop.arguments[states + i] =
          filled(m, input_at(m, states + i)->type, dims_without(shape, AXIS(axes[i])), 0);
  }
  for (uint32_t time = 0; time < length; time++) {
    for (uint32_t i = 0; i < scanned; i++) {
      uint32_t index = is_reversed(m, "scan_input_directions", i) ? length - 1 - time : time;
      operand *row = slice(m, input_at(m, states + i), axes[i], index, 1);
      loop.arguments[states + i] = drop_axes(m, row, AXIS(axes[i]));
    }
    step(m, &loop);
  }
  for (uint32_t i = 0; i < states; i++) set_output(m, i, loop.carried[i]);
  for (uint32_t i = 0; i < loop.collected_count; i++)
    set_output(m, states + i,
               stack(m, &loop, i, list_item(m, "scan_output_axes", i),
                     is_reversed(m, "scan_output_directions", i)));
  return NULL;
}

const onnx_rule control_rules[] = {
    {"If", 1, 25, "cond", "else_branch then_branch", map_if},
    {"Loop", 1, 25, "M cond v_initial...", "body", map_loop},
    {"Scan", 9, 25, "initial_state_and_scan_inputs...",
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions",
     map_scan},
    {NULL},
};
