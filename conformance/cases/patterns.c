/* The groups of operators that models are made of, and that providers fuse. Later variants expose
 * a value inside the group, which fusion must not lose. */
#include "conformance/cases/compose.h"
#include "conformance/cases/scenario.h"

#define OP(name) PML_OPERATOR_ELEMENT_WISE_##name

static view inner(draft *d, view x) {
  return d->variant > 1 && one_in(d, 8) ? exposed(d, x) : x;
}

static view with(draft *d, pml_operator_type type, view x, double value) {
  return inner(d, binary(d, type, x, scalar(d, value)));
}

static view commuted(draft *d, pml_operator_type type, view a, view b) {
  return inner(d, one_in(d, 2) ? binary(d, type, a, b) : binary(d, type, b, a));
}

static view tokens(draft *d, uint32_t width, double center) {
  uint32_t batch = between(d, 1, 2);
  return variable(d, SHAPE(batch, pick_size(d, 40), width), UNIFORM(center - 2, center + 2));
}

static uint32_t width_of(view x) {
  return x.shape.sizes[x.shape.rank - 1];
}

static view linear(draft *d, view x, uint32_t features) {
  view matrix = weights(d, SHAPE(width_of(x), features), balanced(width_of(x)));
  view bias = weights(d, SHAPE(features), UNIFORM(-0.5, 0.5));
  if (one_in(d, 2)) return inner(d, matmul(d, x, matrix, &bias));
  return commuted(d, OP(ADD), matmul(d, x, matrix, NULL), bias);
}

static view squared(draft *d, view x) {
  if (one_in(d, 2)) return binary(d, OP(MULTIPLY), x, x);
  if (one_in(d, 2)) return with(d, OP(POW), x, 2);
  view result = unary(d, OP(CONSTANT_POW), x);
  set(d, "exponent", 2);
  return result;
}

static view spelled_rms_norm(draft *d, view x) {
  view root =
      unary(d, OP(SQRT), with(d, OP(ADD), reduce(d, PML_REDUCE_AVERAGE, squared(d, x)), 1e-5));
  view y = one_in(d, 3) ? commuted(d, OP(MULTIPLY), x, unary(d, OP(RECIP), root))
                        : inner(d, binary(d, OP(DIVIDE), x, root));
  return commuted(d, OP(MULTIPLY), y, weights(d, SHAPE(width_of(x)), UNIFORM(0.5, 1.5)));
}

static view spelled_layer_norm(draft *d, view x) {
  view mean = inner(d, reduce(d, PML_REDUCE_AVERAGE, x));
  view y = spelled_rms_norm(d, inner(d, binary(d, OP(SUBTRACT), x, mean)));
  return commuted(d, OP(ADD), y, weights(d, SHAPE(width_of(x)), UNIFORM(-1, 1)));
}

static void layer_norm(draft *d) {
  uint32_t width = PICK(d, uint32_t, 33, 64, 100, 384, 769);
  view x = tokens(d, width, unusual(d, 3) ? 20 : 0);
  if (one_in(d, 2)) x = commuted(d, OP(ADD), x, variable(d, x.shape, UNIFORM(-1, 1)));
  spelled_layer_norm(d, x);
}

static void rms_norm(draft *d) {
  spelled_rms_norm(d, tokens(d, pick_size(d, 600), 0));
}

static view spelled_gelu(draft *d, view x) {
  /* Sometimes a constant is off, and it is no GELU at all. */
  double root = d->variant > 1 && one_in(d, 6) ? 1.5 : M_SQRT2;
  view scaled = one_in(d, 2) ? with(d, OP(DIVIDE), x, root) : with(d, OP(MULTIPLY), x, 1 / root);
  view gate = with(d, OP(ADD), unary(d, OP(ERF), scaled), 1);
  switch (between(d, 0, 2)) {
    case 0: return with(d, OP(MULTIPLY), commuted(d, OP(MULTIPLY), x, gate), 0.5);
    case 1: return commuted(d, OP(MULTIPLY), with(d, OP(MULTIPLY), x, 0.5), gate);
    default: return commuted(d, OP(MULTIPLY), x, with(d, OP(MULTIPLY), gate, 0.5));
  }
}

static void gelu(draft *d) {
  view x = tokens(d, pick_size(d, 70), 0);
  spelled_gelu(d, d->variant % 3 == 1 ? x : linear(d, x, pick_size(d, 130)));
}

/* {batch, tokens, heads * depth} as {batch, heads, tokens, depth}. */
static view split_heads(view x, uint32_t heads) {
  shape s = SHAPE(x.shape.sizes[0], x.shape.sizes[1], heads, width_of(x) / heads);
  return view_permute(view_reshape(x, s), (const uint32_t[]){0, 2, 1, 3});
}

static view mask_for(draft *d, const shape *scores) {
  uint32_t queries = scores->sizes[2], keys = scores->sizes[3];
  if (one_in(d, 2)) return variable(d, SHAPE(scores->sizes[0], 1, 1, keys), UNIFORM(-3, 0));
  /* Hides the keys on one side of the diagonal, so that whole tiles are minus infinity. */
  double *values = NEW(d->pool, double, queries *keys);
  bool causal = one_in(d, 2);
  for (uint32_t at = 0; at < queries * keys; at++) {
    uint32_t query = MIN(at / keys, keys - 1), key = at % keys;
    values[at] = (causal ? key > query : key < query) ? -INFINITY : 0;
  }
  return weights(d, SHAPE(queries, keys), literals(d, queries * keys, values));
}

static void attend(draft *d, view query, view key, view value, uint32_t heads) {
  view turned = view_permute(split_heads(key, heads), (const uint32_t[]){0, 1, 3, 2});
  view scores = matmul(d, split_heads(query, heads), turned, NULL);
  double root = sqrt((double)width_of(query) / heads);
  if (one_in(d, 3))
    set(d, "alpha", 1 / root);
  else
    scores =
        one_in(d, 2) ? with(d, OP(DIVIDE), scores, root) : with(d, OP(MULTIPLY), scores, 1 / root);
  if (d->variant % 3) scores = commuted(d, OP(ADD), scores, mask_for(d, &scores.shape));
  view mixed = matmul(d, inner(d, softmax(d, scores)), split_heads(value, heads), NULL);
  if (one_in(d, 2)) unary(d, OP(IDENTITY), view_permute(mixed, (const uint32_t[]){0, 2, 1, 3}));
}

static void attention(draft *d) {
  uint32_t batch = between(d, 1, 2), heads = between(d, 1, 3);
  uint32_t depth = d->variant < 2 ? 32u << d->variant : PICK(d, uint32_t, 16, 32, 64, 128, 20, 7);
  uint32_t keys = d->variant ? pick_size(d, 150) : 128;
  uint32_t queries = d->variant < 2 || one_in(d, 2) ? keys : PICK(d, uint32_t, 1, 1, 5, 33, 70);
  view query = variable(d, SHAPE(batch, queries, heads * depth), UNIFORM(-2, 2));
  view key = variable(d, SHAPE(batch, keys, heads * depth), UNIFORM(-2, 2));
  if (d->variant > 1 && one_in(d, 4)) depth = pick_size(d, 48);
  attend(d, query, key, variable(d, SHAPE(batch, keys, heads * depth), UNIFORM(-1, 2)), heads);
}

static void self_attention(draft *d) {
  uint32_t heads = between(d, 1, 3), width = heads * (one_in(d, 2) ? 16 : 32);
  view x = tokens(d, 8, 0), query = linear(d, x, width), key = linear(d, x, width);
  attend(d, query, key, linear(d, x, width), heads);
}

/* One token or a few, normalized as a decoder's layers start. */
static view few_tokens(draft *d, uint32_t width) {
  view x = variable(d, SHAPE(1, d->variant < 2 ? 1 : between(d, 1, 5), width), UNIFORM(-2, 2));
  return inner(d, unusual(d, 3) ? spelled_layer_norm(d, x) : spelled_rms_norm(d, x));
}

static void split_in_two(draft *d, view x, view out_halves[2]) {
  shape half = x.shape;
  half.sizes[half.rank - 1] /= 2;
  begin_node(d, PML_OPERATOR_SPLIT);
  set(d, "axis", half.rank - 1);
  attach(d, "input", x);
  for (uint32_t i = 0; i < 2; i++) out_halves[i] = produce(d, "outputs", dense_view(x.type, half));
  end_node(d);
}

static void gated_token(draft *d) {
  uint32_t features = d->variant < 2 ? 64 : PICK(d, uint32_t, 24, 96, 100, 1024);
  view x = few_tokens(d, d->variant < 2 ? 48 : PICK(d, uint32_t, 30, 64, 100, 576)), halves[2];
  if (d->variant % 2)
    split_in_two(d, linear(d, x, 2 * features), halves);
  else
    for (uint32_t i = 0; i < 2; i++) halves[i] = linear(d, x, features);
  view gate =
      commuted(d, OP(MULTIPLY), halves[0], unary(d, PML_OPERATOR_ACTIVATION_SIGMOID, halves[0]));
  linear(d, commuted(d, OP(MULTIPLY), gate, halves[1]), pick_size(d, 100));
}

static view rotated(draft *d, view x) {
  view halves[2];
  split_in_two(d, x, halves);
  view negated = with(d, OP(MULTIPLY), halves[1], -1);
  begin_node(d, PML_OPERATOR_JOIN);
  set(d, "axis", 3);
  attach(d, "inputs", negated);
  attach(d, "inputs", halves[0]);
  view turned = produce(d, "output", dense_view(x.type, x.shape));
  end_node(d);
  shape angles = SHAPE(x.shape.sizes[2], width_of(x));
  view first = commuted(d, OP(MULTIPLY), x, variable(d, angles, UNIFORM(-1, 1)));
  view second = commuted(d, OP(MULTIPLY), inner(d, turned), variable(d, angles, UNIFORM(-1, 1)));
  return commuted(d, OP(ADD), first, second);
}

/* A few rotated queries against many keys, with and without a projection after them. */
static void token_attention(draft *d) {
  uint32_t heads = d->variant < 2 ? 1 : between(d, 1, 4), depth = one_in(d, 2) ? 32 : 64;
  shape keys = SHAPE(1, heads, d->variant < 2 ? 520 : between(d, 1, 2000), depth);
  view x = few_tokens(d, 40), query = rotated(d, split_heads(linear(d, x, heads * depth), heads));
  view key = view_permute(variable(d, keys, UNIFORM(-1, 1)), (const uint32_t[]){0, 1, 3, 2});
  view shares = softmax(d, with(d, OP(MULTIPLY), matmul(d, query, key, NULL), 0.25));
  view mixed = matmul(d, shares, variable(d, keys, UNIFORM(-1, 2)), NULL);
  if (d->variant % 2) return;
  mixed = unary(d, OP(IDENTITY), view_permute(mixed, (const uint32_t[]){0, 2, 1, 3}));
  linear(d, view_reshape(mixed, SHAPE(1, x.shape.sizes[1], heads * depth)), 40);
}

static view feature_map(draft *d, uint32_t channels) {
  uint32_t batch = between(d, 1, 2), height = between(d, 5, 18);
  return variable(d, SHAPE(batch, channels, height, between(d, 5, 18)), UNIFORM(-1, 2));
}

static view batch_norm(draft *d, view x) {
  const char *const fields[] = {"mean", "variance", "scale", "bias"};
  begin_node(d, PML_OPERATOR_BATCH_NORMALIZATION);
  attach(d, "input", x);
  for (size_t i = 0; i < COUNT_OF(fields); i++)
    attach(d, fields[i],
           weights(d, SHAPE(1, x.shape.sizes[1], 1, 1), i == 1 ? UNIFORM(0.5, 2) : UNIFORM(-1, 1)));
  set(d, "epsilon", 1e-5);
  view y = produce(d, "output", dense_view(x.type, x.shape));
  end_node(d);
  return inner(d, y);
}

static view relu(draft *d, view x) {
  return inner(d, unary(d, PML_OPERATOR_ACTIVATION_RELU, x));
}

static view relu6(draft *d, view x) {
  view y = unary(d, OP(CLIP), x);
  set(d, "max", 6);
  return inner(d, y);
}

static view same_size_layer(draft *d, view x, uint32_t features, uint32_t window) {
  return inner(d, convolution_layer(d, x, features, window, (convolution){1, window / 2, 1}));
}

static void residual_block(draft *d) {
  uint32_t channels = PICK(d, uint32_t, 8, 16, 19, 32);
  view x = feature_map(d, channels);
  view y = relu(d, batch_norm(d, same_size_layer(d, x, pick_size(d, 32), 1)));
  y = relu(d, commuted(d, OP(ADD), batch_norm(d, same_size_layer(d, y, channels, 3)), x));
  if (one_in(d, 2)) max_pool(d, y, (const uint32_t[]){3, 3}, (const uint32_t[]){2, 2});
}

static void inverted_residual(draft *d) {
  uint32_t channels = PICK(d, uint32_t, 8, 16, 24, 13), stride = between(d, 1, 2);
  uint32_t wide = channels * between(d, 2, 6);
  view x = feature_map(d, channels), y = relu6(d, same_size_layer(d, x, wide, 1));
  y = relu6(d, convolution_layer(d, y, wide, 3, (convolution){stride, 1, wide}));
  y = same_size_layer(d, y, channels, 1);
  if (stride == 1) commuted(d, OP(ADD), y, x);
}

static void joined_branches(draft *d) {
  view x = feature_map(d, pick_size(d, 20));
  view left = relu(d, same_size_layer(d, x, pick_size(d, 24), 1));
  view right = same_size_layer(d, x, pick_size(d, 24), 3);
  shape s = x.shape;
  s.sizes[1] += left.shape.sizes[1] + right.shape.sizes[1];
  begin_node(d, PML_OPERATOR_JOIN);
  set(d, "axis", 1);
  attach(d, "inputs", left);
  attach(d, "inputs", x);
  attach(d, "inputs", right);
  view whole = produce(d, "output", dense_view(d->type, s));
  end_node(d);
  same_size_layer(d, inner(d, whole), pick_size(d, 20), 1);
}

/* The way through the narrow type must show, however the chain is fused. */
static void narrowing_cast(draft *d) {
  static const pml_data_type narrow[] = {PML_FLOAT16, PML_INT8, PML_UINT8, PML_INT16, PML_INT32};
  bool floats = data_type_is_float(d->type);
  view x = variable(d, random_shape(d, 3, 900), floats ? UNIFORM(-300, 300) : WHOLE(-40000, 40000));
  x = with(d, OP(MULTIPLY), x, floats ? 2 : 3);
  x = cast(d, x, narrow[d->variant % COUNT_OF(narrow)]);
  if (!data_type_is_float(x.type)) x = binary(d, OP(ADD), x, x);
  with(d, OP(ADD), cast(d, x, d->type), 1);
}

static void quantized_weights(draft *d) {
  view x = tokens(d, pick_size(d, 70), 0);
  shape s = SHAPE(width_of(x), pick_size(d, 70));
  view steps = add_value(d, d->variant % 2 ? VALUE_OWNED : VALUE_CONSTANT, dense_view(PML_INT8, s),
                         WHOLE(-127, 127));
  view scales =
      add_value(d, VALUE_CONSTANT, dense_view(d->type, SHAPE(s.sizes[1])), UNIFORM(1e-3, 3e-3));
  begin_node(d, OP(DEQUANTIZE_LINEAR));
  attach(d, "input", steps);
  attach(d, "scale", view_broadcast(scales, s));
  view matrix = produce(d, "output", dense_view(d->type, s));
  end_node(d);
  matmul(d, x, inner(d, matrix), NULL);
}

const scenario pattern_scenarios[] = {
    {"pattern/layer-norm", FLOAT_TYPES, 1, 16, layer_norm},
    {"pattern/rms-norm", FLOAT_TYPES, 1, 8, rms_norm},
    {"pattern/gelu", FLOAT_TYPES, 2, 16, gelu},
    {"pattern/attention", FLOAT_TYPES, 2, 24, attention},
    {"pattern/self-attention", FLOAT_TYPES, 1, 12, self_attention},
    {"pattern/gated-token", SINGLE | HALF | BFLOAT, 1, 24, gated_token},
    {"pattern/token-attention", SINGLE | HALF | BFLOAT, 2, 24, token_attention},
    {"pattern/residual-block", FLOAT_TYPES, 1, 12, residual_block},
    {"pattern/inverted-residual", FLOAT_TYPES, 1, 12, inverted_residual},
    {"pattern/joined-branches", FLOAT_TYPES, 1, 12, joined_branches},
    {"pattern/narrowing-cast", SINGLE | PML_TYPE_BIT(PML_INT32), 2, 10, narrowing_cast},
    {"pattern/quantized-weights", SINGLE | HALF, 1, 8, quantized_weights},
    {0}};
