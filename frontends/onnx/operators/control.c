/* Control flow. A graph has none, so a branch is taken while mapping, once its condition is known.
 * A short loop of known length is unrolled, and any other is the host's. */
#include <string.h>

#include "frontends/onnx/operators/rules.h"

typedef ARENA_LIST(operand *) operand_list;

static const onnx_graph *graph_attribute(mapper *m, const char *name) {
  return required_attribute(m, name, ONNX_GRAPH)->graph;
}

static bool is_true(mapper *m, operand *condition) {
  REQUIRE(m, is_tensor_type(condition->type) && count_of(condition) == 1,
          "a condition must have one element");
  return integer_at(known(m, condition), 0);
}

FLEXIBLE_RULE(map_if) {
  const host_work *work = offer_to_host(
      m,
      (host_work){HOST_IF, {graph_attribute(m, "then_branch"), graph_attribute(m, "else_branch")}});
  const onnx_graph *branch = work->bodies[!is_true(m, input_at(m, 0))];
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

static void leave_to_host_unless(mapper *m, bool condition) {
  if (!condition) interrupt(m, (interruption){NEEDS_HOST});
}

static bool is_short(const mapper *m, const iteration *loop, int64_t step_count) {
  return step_count <= m->unroll_limit / (1 + loop->body->node_count + loop->body->weight_count);
}

/* A value that is the same in every run, and that the mapper folds or can have computed. */
static bool is_fixed(const operand *x) {
  return !x->varies && !x->symbols;
}

static void step(mapper *m, iteration *loop) {
  operand **results = map_subgraph(m, loop->body, loop->body->input_count, loop->arguments);
  for (uint32_t i = 0; i < loop->carried_count; i++) loop->carried[i] = *results++;
  for (uint32_t i = 0; i < loop->collected_count; i++) {
    REQUIRE(m, is_tensor_type(results[i]->type), "it can stack only tensors");
    if (!ARENA_PUSH(&m->pool, &loop->collected[i], results[i])) allocated(m, NULL);
  }
}

/* The type and shape that a step would give. */
static operand *form_of_step(mapper *m, iteration *loop, uint32_t index) {
  const pml_onnx_port *port = &loop->body->outputs[loop->carried_count + index];
  pml_onnx_tensor form;
  if (declared_form(port, &form)) {
    operand *declared = tensor_operand(m, &form);
    declared->type = unpacked_type(declared->type);
    return declared;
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

/* Whether the body gives back the condition that it was given. */
static bool passes_condition_on(const onnx_graph *body) {
  const char *name = body->outputs[0].name;
  for (uint32_t i = body->node_count; i--;) {
    const onnx_node *node = &body->nodes[i];
    if (!node->function && !strcmp(node->info.operator_name, "Identity") && node->input_count &&
        node->info.output_count && !strcmp(node->info.outputs[0], name))
      name = node->inputs[0];
  }
  return !strcmp(name, body->inputs[1].name);
}

FLEXIBLE_RULE(map_loop) {
  enum { LIMIT, CONDITION, FIRST_STATE };
  uint32_t count = MAX(input_count_of(m), FIRST_STATE);
  iteration loop = start_iteration(m, count, CONDITION, count - CONDITION);
  offer_to_host(m, (host_work){HOST_LOOP, {loop.body}});
  for (uint32_t i = FIRST_STATE; i < count; i++) loop.arguments[i] = input_at(m, i);
  leave_to_host_unless(m, !optional_input(m, LIMIT) || is_fixed(input_at(m, LIMIT)));
  int64_t limit = optional_input(m, LIMIT) ? integer_at(known_scalar(m, LIMIT), 0) : INT64_MAX;
  operand *condition = optional_input(m, CONDITION);
  bool only_counts = optional_input(m, LIMIT) && !condition;
  loop.arguments[0] = scalar_of(m, PML_INT64, 0);
  loop.arguments[CONDITION] = condition ? condition : scalar_of(m, BOOLEAN, 1);
  REQUIRE(m, optional_input(m, LIMIT) || condition || !passes_condition_on(loop.body),
          "it never ends");
  leave_to_host_unless(m, !only_counts || is_short(m, &loop, limit));
  for (int64_t i = 0; i < limit; i++) {
    leave_to_host_unless(m, only_counts || (i ? loop.arguments[CONDITION]->data != NULL
                                              : is_fixed(loop.arguments[CONDITION])));
    if (!only_counts && !is_true(m, loop.arguments[CONDITION])) break;
    leave_to_host_unless(m, is_short(m, &loop, i + 1));
    loop.arguments[0] = scalar_of(m, PML_INT64, (double)i);
    step(m, &loop);
  }
  for (uint32_t i = FIRST_STATE; i < count; i++) set_output(m, i - FIRST_STATE, loop.arguments[i]);
  for (uint32_t i = 0; i < loop.collected_count; i++)
    set_output(m, count - FIRST_STATE + i, stack(m, &loop, i, 0, false));
  return NULL;
}

static const host_work *offer_scan(mapper *m, const iteration *loop, uint32_t scanned) {
  static const char *const names[SCAN_LIST_COUNT] = {"scan_input_axes", "scan_input_directions",
                                                     "scan_output_axes", "scan_output_directions"};
  host_work work = {HOST_SCAN, {loop->body}, scanned};
  for (uint32_t i = 0; i < input_count_of(m); i++) input_at(m, i);
  for (scan_list which = 0; which < SCAN_LIST_COUNT; which++) {
    const onnx_attribute *list = work.scan_lists[which] =
        attribute_of_kind(m, names[which], ONNX_INTS);
    uint32_t needed = which < SCAN_OUTPUT_AXES ? scanned : loop->collected_count;
    REQUIRE(m, !list || !list->count || list->count >= needed, "'%s' is too short", names[which]);
    bool directions = which == SCAN_INPUT_DIRECTIONS || which == SCAN_OUTPUT_DIRECTIONS;
    for (uint32_t i = 0; directions && i < needed; i++)
      REQUIRE(m, (uint64_t)scan_setting(&work, which, i) <= 1, "'%s' may hold only 0 and 1",
              names[which]);
  }
  return offer_to_host(m, work);
}

/* The first version scans axis 1 of each row of a batch, as far as that row's length. */
static void scan_batches(mapper *m) {
  require_exact_inputs(m, 0);
  uint32_t count = MAX(input_count_of(m), 1) - 1,
           scanned = attribute_positive(m, "num_scan_inputs", 0);
  REQUIRE(m, scanned <= count, "it scans %u of %u inputs", scanned, count);
  uint32_t states = count - scanned, outputs = output_count_of(m);
  const uint32_t *sizes = input_of_rank(m, 1 + states, 2, PML_MAX_RANK)->shape.sizes;
  integers lengths = optional_integers(m, NULL, 0),
           backward = optional_integers(m, "directions", PML_NONE);
  REQUIRE(m, sizes[0] && (!lengths.items || lengths.count == sizes[0]),
          "it needs a length for each row");
  operand **rows = NEW(m, operand *, (uint64_t)outputs * sizes[0]);
  for (uint32_t row = 0; row < sizes[0]; row++) {
    iteration loop = start_iteration(m, count, 0, states);
    REQUIRE(m, outputs <= loop.body->output_count, "its body has too few outputs");
    uint32_t length = lengths.items ? checked_size(m, lengths.items[row]) : sizes[1];
    for (uint32_t time = 0; time < MAX(length, 1); time++) {
      for (uint32_t i = time ? states : 0; i < count; i++) {
        bool is_state = i < states;
        operand *x = slice(m, input_of_rank(m, 1 + i, 2 - is_state, PML_MAX_RANK), 0, row, 1);
        bool reversed =
            !is_state && length && i - states < backward.count && backward.items[i - states];
        if (!is_state) x = slice(m, x, 1, reversed ? length - 1 - time : time, 1);
        loop.arguments[i] = drop_axes(m, x, is_state ? AXIS(0) : AXIS(0) | AXIS(1));
      }
      if (length) step(m, &loop);
    }
    for (uint32_t i = 0; i < outputs; i++) {
      operand *result =
          i < states ? loop.carried[i]
                     : extend_to(m, stack(m, &loop, i - states, 0, false), 0, EXACTLY(sizes[1]), 0);
      rows[(size_t)i * sizes[0] + row] = insert_axis(m, result, 0);
    }
  }
  for (size_t i = 0; i < outputs; i++)
    set_output(m, (uint32_t)i, join(m, 0, sizes[0], rows + i * sizes[0]));
}

FLEXIBLE_RULE(map_scan) {
  if (opset_of(m) == 8) {
    scan_batches(m);
    return NULL;
  }
  uint32_t count = input_count_of(m), scanned = attribute_positive(m, "num_scan_inputs", 0);
  REQUIRE(m, scanned <= count, "it scans %u of %u inputs", scanned, count);
  uint32_t states = count - scanned, length = 0, *axes = NEW(m, uint32_t, scanned);
  iteration loop = start_iteration(m, count, 0, states);
  const host_work *work = offer_scan(m, &loop, scanned);
  for (uint32_t i = 0; i < states; i++) loop.carried[i] = input_at(m, i);
  for (uint32_t i = 0; i < scanned; i++) {
    dims shape = input_at(m, states + i)->shape;
    axes[i] = checked_axis(m, scan_setting(work, SCAN_INPUT_AXES, i), shape.rank);
    leave_to_host_unless(m, !shape.extents[axes[i]] && is_short(m, &loop, shape.sizes[axes[i]]));
    REQUIRE(m, !i || shape.sizes[axes[i]] == length, "its scanned inputs differ in length");
    length = shape.sizes[axes[i]];
    if (!length)
      loop.arguments[states + i] =
          filled(m, input_at(m, states + i)->type, dims_without(shape, AXIS(axes[i])), 0);
  }
  for (uint32_t time = 0; time < length; time++) {
    for (uint32_t i = 0; i < scanned; i++) {
      uint32_t index = scan_setting(work, SCAN_INPUT_DIRECTIONS, i) ? length - 1 - time : time;
      operand *row = slice(m, input_at(m, states + i), axes[i], index, 1);
      loop.arguments[states + i] = drop_axes(m, row, AXIS(axes[i]));
    }
    step(m, &loop);
  }
  for (uint32_t i = 0; i < states; i++) set_output(m, i, loop.carried[i]);
  for (uint32_t i = 0; i < loop.collected_count; i++)
    set_output(m, states + i,
               stack(m, &loop, i, scan_setting(work, SCAN_OUTPUT_AXES, i),
                     scan_setting(work, SCAN_OUTPUT_DIRECTIONS, i)));
  return NULL;
}

const onnx_rule control_rules[] = {
    {"If", 1, 25, "cond", "else_branch then_branch", map_if},
    {"Loop", 1, 25, "M cond v_initial...", "body", map_loop, 0, TAKES_ANY_VALUE},
    {"Scan", 8, 25, "sequence_lens@8-8 initial_state_and_scan_inputs...",
     "body directions@8-8 num_scan_inputs scan_input_axes@9 scan_input_directions@9 "
     "scan_output_axes@9 scan_output_directions@9",
     map_scan},
    {NULL},
};
