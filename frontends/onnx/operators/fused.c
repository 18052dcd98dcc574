/* The fusions that ONNX Runtime's optimizers write in their own domain, taken apart again. Those of
 * attention are in microsoft.c. */
#include <math.h>
#include <string.h>

#include "frontends/onnx/mapping/quantized.h"
#include "frontends/onnx/operators/activations.h"
#include "frontends/onnx/operators/window.h"

static operand *apply(mapper *m, const char *name, uint32_t count, operand *const *inputs) {
  return map_as(m, (stand_in){name}, count, inputs)[0];
}

static operand *fast_gelu(mapper *m, operand *x) {
  static const char *const choice[] = {"tanh"};
  static const onnx_attribute approximate = {"approximate", NULL, ONNX_STRING, 1,
                                             .strings = choice};
  return map_as(m, (stand_in){"Gelu", .attribute_count = 1, &approximate}, OPERANDS(x))[0];
}

FLEXIBLE_RULE(map_biased_gelu) {
  return unary(m, ACTIVATION(GELU), plus_input(m, input_at(m, 0), 1));
}

FLEXIBLE_RULE(map_fast_gelu) {
  return fast_gelu(m, plus_input(m, input_at(m, 0), 1));
}

FLEXIBLE_RULE(map_product_and_gelu) {
  return fast_gelu(m, plus_input(m, apply(m, "MatMul", 2, m->call->inputs), 2));
}

FLEXIBLE_RULE(map_quick_gelu) {
  operand *x = input_at(m, 0);
  pml_alpha_beta_activation_desc desc = {.alpha = attribute_float(m, "alpha", 1.702f)};
  return emit(m, ACTIVATION(SWISH), &desc, x->type, x->shape, OPERANDS(x));
}

FLEXIBLE_RULE(map_split_gelu) {
  operand *x = plus_input(m, input_of_rank(m, 0, 1, PML_MAX_RANK), 1);
  uint32_t last = x->shape.rank - 1, half = x->shape.sizes[last] / 2;
  require_exact(m, x->shape, AXIS(last));
  REQUIRE(m, x->shape.sizes[last] % 2 == 0, "its rows cannot be halved");
  operand *gate = unary(m, ACTIVATION(GELU), slice(m, x, last, half, half));
  return binary(m, OP(MULTIPLY), slice(m, x, last, 0, half), gate);
}

FLEXIBLE_RULE(map_bias_add) {
  return plus_input(m, plus_input(m, input_at(m, 0), 1), 2);
}

static operand *turned_factor(mapper *m, uint32_t slot, const char *batch, const char *matrix) {
  operand *x = input_at(m, slot);
  uint32_t rank = x->shape.rank;
  if (rank > 2 && attribute_int(m, batch, 0)) x = move_axis(m, x, 0, rank - 2);
  if (rank < 2 || !attribute_int(m, matrix, 0)) return x;
  return move_axis(m, x, rank - 2, rank - 1);
}

FLEXIBLE_RULE(map_turned_matmul) {
  operand *a = turned_factor(m, 0, "transBatchA", "transA");
  operand *y = apply(m, "MatMul", OPERANDS(a, turned_factor(m, 1, "transBatchB", "transB")));
  float alpha = attribute_float(m, "alpha", 1);
  return alpha == 1 ? y : apply(m, "Mul", OPERANDS(y, scalar_of(m, y->type, alpha)));
}

/* A convolution lists the parameters, and a Gemm has an attribute for each. */
static operand *activated(mapper *m, operand *x) {
  const onnx_attribute *named = attribute_of_kind(m, "activation", ONNX_STRING);
  if (!named || !*named->strings[0]) return x;
  const onnx_attribute *list = attribute_of_kind(m, "activation_params", ONNX_FLOATS);
  if (!strcmp(named->strings[0], "Clip")) {
    REQUIRE(m, list && list->count == 2, "Clip needs two 'activation_params'");
    return apply(
        m, "Clip",
        OPERANDS(x, scalar_of(m, x->type, list->reals[0]), scalar_of(m, x->type, list->reals[1])));
  }
  const activation *kind = activation_named(named->strings[0]);
  float values[2];
  for (uint32_t i = 0; i < COUNT_OF(values); i++) {
    const char *name = kind->parameters[i].name;
    values[i] = kind->parameters[i].fallback;
    if (!name) continue;
    name = allocated(m, arena_format(&m->pool, "activation_%s", name));
    values[i] = list && i < list->count ? list->reals[i] : attribute_float(m, name, values[i]);
  }
  pml_alpha_beta_activation_desc desc = {.alpha = values[0], .beta = values[1]};
  return emit(m, kind->type, &desc, x->type, x->shape, OPERANDS(x));
}

FLEXIBLE_RULE(map_activated_gemm) {
  return activated(m, apply(m, "Gemm", input_count_of(m), m->call->inputs));
}

FLEXIBLE_RULE(map_activated_convolution) {
  operand *y = apply(m, "Conv", OPERANDS(input_at(m, 0), input_at(m, 1), optional_input(m, 2)));
  return activated(m, plus_input(m, y, 3));
}

static operand *channels_first(mapper *m, uint32_t slot) {
  operand *x = input_of_rank(m, slot, 2, PML_MAX_RANK);
  return move_axis(m, x, x->shape.rank - 1, 1);
}

static operand *channels_last(mapper *m, operand *x) {
  return move_axis(m, x, 1, x->shape.rank - 1);
}

FLEXIBLE_RULE(map_channels_last_convolution) {
  operand *x = channels_first(m, 0), *filter = channels_first(m, 1);
  return channels_last(m, apply(m, "Conv", OPERANDS(x, filter, optional_input(m, 2))));
}

FLEXIBLE_RULE(map_group_norm) {
  enum { INPUT, SCALE, SHIFT, SKIP, BIAS };
  bool is_last = attribute_int(m, "channels_last", 1);
  operand *x = is_last ? channels_first(m, INPUT) : input_of_rank(m, INPUT, 2, PML_MAX_RANK);
  uint32_t rank = x->shape.rank;
  if (optional_input(m, SKIP)) {
    operand *skip = is_last ? channels_first(m, SKIP) : input_at(m, SKIP);
    x = binary(m, OP(ADD), x, align_at(m, skip, 0, rank));
  }
  if (optional_input(m, BIAS)) x = binary(m, OP(ADD), x, align_at(m, input_at(m, BIAS), 1, rank));
  set_output(m, 1, is_last ? channels_last(m, x) : x);
  onnx_attribute *attributes = NEW(m, onnx_attribute, 2);
  attributes[0] = *required_attribute(m, "groups", ONNX_INT);
  attributes[0].name = "num_groups";
  const onnx_attribute *epsilon = find_attribute(m, "epsilon");
  if (epsilon) attributes[1] = *epsilon;
  operand *y = map_as(
      m, (stand_in){"GroupNormalization", 0, epsilon ? 2 : 1, attributes},
      OPERANDS(x, cast(m, input_at(m, SCALE), x->type), cast(m, input_at(m, SHIFT), x->type)))[0];
  if (attribute_int(m, "activation", 0))
    y = binary(m, OP(MULTIPLY), y, unary(m, ACTIVATION(SIGMOID), y));
  return is_last ? channels_last(m, y) : y;
}

enum { WORDS, SEGMENTS, WORD_TABLE, PLACE_TABLE, SEGMENT_TABLE, GAMMA, BETA, MASK, PLACES };

/* The quantized form has five scales, and then five zero points. */
static operand *embedding_weights(mapper *m, uint32_t slot, uint32_t rank, bool is_quantized) {
  operand *weights = input_of_rank(m, slot, rank, rank);
  require_exact(m, weights->shape, ALL_AXES);
  if (!is_quantized) return weights;
  uint32_t scale = PLACES + slot - WORD_TABLE;
  return dequantize(m, read_quantized(m, weights, (parameter_slots){scale, scale + 5}));
}

static operand *embed(mapper *m, uint32_t slot, operand *indices, bool is_quantized) {
  operand *table = embedding_weights(m, slot, 2, is_quantized);
  index_range range = up_to(table->shape.sizes[0] - 1LL);
  dims words = input_at(m, WORDS)->shape;
  if (indices) {
    in_range(m, "index", indices, range);
  } else {
    in_range(m, "position",
             length_scalar(m, PML_INT64, minus(m, length_along(m, words, 1), EXACTLY(1))), range);
    indices = positions_along(m, words, 1);
  }
  return table->quantized && !table->quantized->by.block_size
             ? dequantize(m, gather_quantized(m, *table->quantized, 0, indices))
             : gather(m, table, 0, indices);
}

/* The variant says whether the weights are quantized. */
FLEXIBLE_RULE(map_embedding_norm) {
  operand *words = input_of_rank(m, WORDS, 2, 2), *x = embed(m, WORD_TABLE, words, variant);
  x = binary(m, OP(ADD), x,
             embed(m, PLACE_TABLE, variant ? NULL : optional_input(m, PLACES), variant));
  if (optional_input(m, SEGMENTS))
    x = binary(m, OP(ADD), x, embed(m, SEGMENT_TABLE, input_of_rank(m, SEGMENTS, 2, 2), variant));
  set_output(m, 2, x);
  operand *marks = optional_input(m, MASK) ? input_of_rank(m, MASK, 2, 2)
                                           : filled(m, PML_INT32, words->shape, 0);
  marks = cast(m, with_scalar(m, OP(LOGICAL_EQUALS), marks, 1), PML_INT32);
  set_output(m, 1, drop_axes(m, reduce(m, PML_REDUCE_SUM, marks, AXIS(1)), AXIS(1)));
  operand *gamma = to_rank(m, embedding_weights(m, GAMMA, 1, variant), 3);
  return standardize(m, x, AXIS(2), true, attribute_float(m, "epsilon", 1e-12f), gamma,
                     to_rank(m, embedding_weights(m, BETA, 1, variant), 3));
}

/* T5's buckets: one for each short distance, and then ever wider ones up to `reach`. */
static int32_t bucket_of(uint32_t distance, uint32_t count, uint32_t reach) {
  uint32_t exact = count / 2;
  if (distance < exact) return (int32_t)distance;
  float share = logf((float)distance / (float)exact) / logf((float)reach / (float)exact);
  return (int32_t)MIN(exact + (uint32_t)(share * (float)(count - exact)), count - 1);
}

/* The table has the shape {bucket, head}, but its elements lie head by head. */
FLEXIBLE_RULE(map_relative_bias) {
  enum { LONGEST_REACH = 1 << 16 };
  operand *table = input_of_rank(m, 0, 2, 2);
  require_exact(m, table->shape, ALL_AXES);
  uint32_t reach = attribute_positive(m, "max_distance", 0), buckets = table->shape.sizes[0];
  bool both_ways = attribute_int(m, "is_bidirectional", 0);
  uint32_t each_way = both_ways ? buckets / 2 : buckets;
  if (reach > LONGEST_REACH) UNSUPPORTED(m, "a 'max_distance' above %d", LONGEST_REACH);
  REQUIRE(m, each_way > 1 && reach > each_way / 2, "%u buckets do not suit a distance of %u",
          buckets, reach);
  int32_t *by_offset = NEW(m, int32_t, 2 * reach + 1);
  for (uint32_t distance = 0; distance <= reach; distance++) {
    by_offset[reach + distance] =
        both_ways ? (int32_t)each_way + bucket_of(distance, each_way, reach) : 0;
    by_offset[reach - distance] = bucket_of(distance, each_way, reach);
  }
  dims scores = DIMS(1);
  for (uint32_t slot = 1; slot <= 2; slot++) {
    REQUIRE(m, count_of(input_at(m, slot)) == 1, "'%s' must be one number", input_name(m, slot));
    dims_append_size(m, &scores,
                     size_for(m, length_at(known_or_lengths(m, input_at(m, slot)), 0), INT64_MAX));
  }
  operand *keys = cast(m, positions_along(m, scores, 2), PML_INT32);
  operand *places = binary(m, OP(SUBTRACT), with_scalar(m, OP(ADD), keys, reach),
                           cast(m, positions_along(m, scores, 1), PML_INT32));
  places = with_scalar(m, OP(MIN), with_scalar(m, OP(MAX), places, 0), 2.0 * reach);
  table = gather(m, reshape(m, table, DIMS(table->shape.sizes[1], buckets)), 1,
                 constant(m, PML_INT32, DIMS(2 * reach + 1), by_offset));
  return move_axis(m, gather(m, table, 1, places), 1, 0);
}

#define CONVOLUTION WINDOW_ATTRIBUTES " dilations group"
#define GROUP_NORM "activation=0|1 channels_last=0|1 epsilon groups"

const onnx_rule fused_rules[] = {
    {"com.microsoft.BiasAdd", 1, 1, "X bias skip", "", map_bias_add},
    {"com.microsoft.BiasGelu", 1, 1, "A B", "", map_biased_gelu},
    {"com.microsoft.BiasSplitGelu", 1, 1, "X bias", "", map_split_gelu},
    {"com.microsoft.EmbedLayerNormalization", 1, 1,
     "input_ids segment_ids word_embedding position_embedding segment_embedding gamma beta mask "
     "position_ids",
     "epsilon mask_index_type=0|1", map_embedding_norm, false},
    {"com.microsoft.FastGelu", 1, 1, "X bias", "", map_fast_gelu},
    {"com.microsoft.FusedConv", 1, 1, "X W B Z",
     CONVOLUTION
     " activation=Clip|HardSigmoid|HardSwish|LeakyRelu|Relu|Sigmoid|Tanh activation_params",
     map_activated_convolution},
    {"com.microsoft.FusedGemm", 1, 1, "A B C",
     "activation=Elu|HardSigmoid|LeakyRelu|Relu|ScaledTanh|Selu|Sigmoid|Softplus|Softsign|Tanh|"
     "ThresholdedRelu activation_alpha activation_beta activation_gamma alpha beta transA transB",
     map_activated_gemm},
    {"com.microsoft.FusedMatMul", 1, 1, "A B", "alpha transA transB transBatchA transBatchB",
     map_turned_matmul},
    {"com.microsoft.Gelu", 1, 1, "X", "", map_biased_gelu},
    {"com.microsoft.GemmFastGelu", 1, 1, "X W bias", "", map_product_and_gelu},
    {"com.microsoft.GroupNorm", 1, 1, "X gamma beta", GROUP_NORM, map_group_norm},
    {"com.microsoft.NhwcConv", 1, 1, "X W B", CONVOLUTION, map_channels_last_convolution},
    {"com.microsoft.QEmbedLayerNormalization", 1, 1,
     "input_ids segment_ids word_embedding position_embedding segment_embedding gamma beta mask "
     "word_scale position_scale segment_scale gamma_scale beta_scale word_zero_point "
     "position_zero_point segment_zero_point gamma_zero_point beta_zero_point",
     "epsilon mask_index_type=0|1", map_embedding_norm, true},
    {"com.microsoft.QuickGelu", 1, 1, "X", "alpha", map_quick_gelu},
    {"com.microsoft.RelativePositionBias", 1, 1, "bias_table query_length key_length",
     "is_bidirectional=0|1 max_distance", map_relative_bias},
    {"com.microsoft.SkipGroupNorm", 1, 1, "X gamma beta skip bias", GROUP_NORM, map_group_norm},
    {"com.microsoft.TransposeMatMul", 1, 1, "A B", "alpha transA transB", map_turned_matmul},
    {NULL},
};
