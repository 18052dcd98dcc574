/* Attention that is no plain softmax: with scores that a graph modifies, and linear attention. */
#include <math.h>

#include "frontends/onnx/mapping/attend.h"
#include "frontends/onnx/operators/rules.h"

/* Repeats each head, along `axis`, until there are `count`. */
static operand *modified(mapper *m, const char *name, operand *x) {
  const onnx_attribute *modifier = attribute_of_kind(m, name, ONNX_GRAPH);
  if (!modifier) return x;
  const onnx_graph *graph = modifier->graph;
  REQUIRE(m, graph->input_count == 1 && graph->output_count == 1,
          "'%s' must take one tensor and give one", name);
  operand *result = map_subgraph(m, graph, 1, &x)[0];
  REQUIRE(m, result->type == x->type && dims_equal(result->shape, x->shape),
          "'%s' must keep its input's type and shape", name);
  return result;
}

RULE(map_flex_attention) {
  operand *parts[3];
  element_type type = input_at(m, 0)->type;
  element_type wide = attribute_type(m, "softmax_precision", widen(m, input_at(m, 0))->type);
  for (uint32_t slot = 0; slot < COUNT_OF(parts); slot++) {
    parts[slot] = cast(m, input_of_rank(m, slot, ATTENTION_RANK, ATTENTION_RANK), wide);
    parts[slot] = repeat_heads(m, parts[slot], parts[0]->shape.sizes[HEAD]);
  }
  double usual = 1 / sqrt(parts[0]->shape.sizes[FEATURE]);
  operand *scores = matmul(m, parts[0], move_axis(m, parts[1], TOKEN, FEATURE));
  scores = with_scalar(m, OP(MULTIPLY), scores,
                       find_attribute(m, "scale") ? attribute_float(m, "scale", 0) : usual);
  operand *weights =
      softmax(m, ACTIVATION(SOFTMAX1), modified(m, "score_mod", scores), AXIS(FEATURE));
  return cast(m, matmul(m, modified(m, "prob_mod", weights), parts[2]), type);
}

enum { QUERY, KEY, VALUE, PAST, DECAY, RATE };

/* In float32, as {batch, head, token, feature}. Null if it is omitted. */
static operand *heads_at(mapper *m, uint32_t slot, uint32_t count) {
  if (!optional_input(m, slot)) return NULL;
  return split_heads(m, cast(m, input_of_rank(m, slot, 3, 3), PML_FLOAT32), count);
}

static operand *token_at(mapper *m, operand *x, uint32_t token) {
  return slice(m, x, TOKEN, token, 1);
}

static operand *as_column(mapper *m, operand *row) {
  return move_axis(m, row, TOKEN, FEATURE);
}

/* The recurrence is unrolled, so a graph grows with its tokens. */
RULE(map_linear_attention) {
  enum { GATED_DELTA, LINEAR_RULE, GATED, DELTA };
  enum { MOST_TOKENS = 4096, STATE_OUTPUT = 1, STATES_OUTPUT = 2 };
  uint32_t rule = attribute_choice(m, "update_rule");
  REQUIRE(m,
          !optional_input(m, DECAY) == (rule == LINEAR_RULE || rule == DELTA) &&
              !optional_input(m, RATE) == (rule == LINEAR_RULE || rule == GATED),
          "a gated rule, and no other, takes decay, and a delta rule takes beta");
  uint32_t key_heads = attribute_positive(m, "kv_num_heads", 0);
  uint32_t heads =
      attribute_int(m, "v_num_heads", 0) ? attribute_positive(m, "v_num_heads", 0) : key_heads;
  operand *query = heads_at(m, QUERY, attribute_positive(m, "q_num_heads", 0));
  REQUIRE(m, query && input_at(m, KEY) && input_at(m, VALUE), "it needs a query");
  operand *key = repeat_heads(m, heads_at(m, KEY, key_heads), heads);
  operand *value = heads_at(m, VALUE, heads), *decay = heads_at(m, DECAY, heads);
  operand *rate = optional_input(m, RATE);
  if (rate) rate = heads_at(m, RATE, input_of_rank(m, RATE, 3, 3)->shape.sizes[2] == 1 ? 1 : heads);
  if (decay) decay = unary(m, OP(EXP), decay);
  uint32_t batch = key->shape.sizes[BATCH], tokens = key->shape.sizes[TOKEN];
  uint32_t depth = key->shape.sizes[FEATURE], width = value->shape.sizes[FEATURE];
  uint32_t query_heads = MAX(query->shape.sizes[HEAD], heads);
  if (tokens > MOST_TOKENS) UNSUPPORTED(m, "a step of over %d tokens", MOST_TOKENS);
  query = repeat_heads(m, query, query_heads);
  REQUIRE(m, query_heads % heads == 0, "%u heads cannot share %u", query_heads, heads);

  dims shape = DIMS(batch, heads, depth, width);
  operand *past = optional_input(m, PAST);
  element_type state_type = (past ? past : input_at(m, QUERY))->type;
  operand *state = past ? cast(m, past, PML_FLOAT32) : filled(m, PML_FLOAT32, shape, 0);
  REQUIRE(m, dims_equal(state->shape, shape), "its state must have shape %s", dims_text(m, shape));
  /* Each list starts with an empty tensor, which gives the shape where there is no token. */
  operand **rows = NEW(m, operand *, tokens + 1), **states = NEW(m, operand *, tokens + 1);
  rows[0] = new_operand(m, PML_FLOAT32, DIMS(batch, 0, query_heads * width));
  states[0] = new_operand(m, PML_FLOAT32, DIMS(batch, 0, heads, depth, width));
  for (uint32_t t = 0; t < tokens; t++) {
    operand *k = token_at(m, key, t), *update = token_at(m, value, t);
    if (decay) state = binary(m, OP(MULTIPLY), state, as_column(m, token_at(m, decay, t)));
    if (rate)
      update = binary(m, OP(MULTIPLY), token_at(m, rate, t),
                      binary(m, OP(SUBTRACT), update, matmul(m, k, state)));
    state = binary(m, OP(ADD), state, binary(m, OP(MULTIPLY), as_column(m, k), update));
    operand *q = reshape(m, token_at(m, query, t), DIMS(batch, heads, query_heads / heads, depth));
    rows[t + 1] = reshape(m, matmul(m, q, state), dims_with(rows[0]->shape, 1, 1));
    states[t + 1] = insert_axis(m, state, 1);
  }
  set_output(m, STATE_OUTPUT, cast(m, state, state_type));
  if (output_is_used(m, STATES_OUTPUT))
    set_output(m, STATES_OUTPUT, cast(m, join(m, 1, tokens + 1, states), state_type));
  double scale = attribute_float(m, "scale", 0);
  operand *result = join(m, 1, tokens + 1, rows);
  return cast(m, with_scalar(m, OP(MULTIPLY), result, scale != 0 ? scale : 1 / sqrt(depth)),
              input_at(m, QUERY)->type);
}

const onnx_rule other_attention_rules[] = {
    {"LinearAttention", 27, 29, "query key value past_state decay beta",
     "chunk_size kv_num_heads q_num_heads scale update_rule=gated_delta|linear|gated|delta "
     "v_num_heads@29",
     map_linear_attention},
    {"ai.onnx.preview.FlexAttention", 1, 1, "Q K V",
     "prob_mod scale score_mod softmax_precision=TYPE", map_flex_attention},
    {NULL},
};
