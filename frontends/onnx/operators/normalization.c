#include <float.h>

#include "frontends/onnx/operators/rules.h"

static float epsilon_of(mapper *m) {
  return attribute_float(m, "epsilon", 1e-5f);
}

/* `scale` and `bias` have the rank of `x`, or are null. */
static operand *normalize(mapper *m, operand *x, axis_set axes, bool centred, operand *scale,
                          operand *bias) {
  if (attribute_type(m, "stash_type", PML_FLOAT32) == PML_FLOAT64 && x->type != PML_FLOAT64) {
    operand *unit = normalize(m, cast(m, x, PML_FLOAT64), axes, centred, NULL, NULL);
    unit = cast(m, unit, x->type);
    if (scale) unit = binary(m, OP(MULTIPLY), unit, scale);
    return bias ? binary(m, OP(ADD), unit, bias) : unit;
  }
  return standardize(m, x, axes, centred, epsilon_of(m), scale, bias);
}

static operand *variance_about(mapper *m, operand *x, operand *mean, axis_set axes) {
  return reduce(m, PML_REDUCE_AVERAGE, binary(m, OP(DIFFERENCE_SQUARE), x, mean), axes);
}

FLEXIBLE_RULE(map_layer_normalization) {
  operand *x = input_at(m, 0);
  uint32_t rank = x->shape.rank;
  axis_set axes = AXES_FROM(attribute_axis(m, -1, x), rank);
  if (output_is_used(m, 1) || output_is_used(m, 2)) {
    operand *stashed = cast(m, x, attribute_type(m, "stash_type", PML_FLOAT32));
    operand *mean = reduce(m, PML_REDUCE_AVERAGE, stashed, axes);
    operand *spread =
        with_scalar(m, OP(ADD), variance_about(m, stashed, mean, axes), epsilon_of(m));
    set_output(m, 1, mean);
    set_output(m, 2, unary(m, OP(RECIP), unary(m, OP(SQRT), spread)));
  }
  return normalize(m, x, axes, true, to_rank(m, input_at(m, 1), rank),
                   to_rank(m, optional_input(m, 2), rank));
}

FLEXIBLE_RULE(map_rms_normalization) {
  operand *x = input_at(m, 0), *scale = to_rank(m, input_at(m, 1), x->shape.rank);
  axis_set axes = AXES_FROM(attribute_axis(m, -1, x), x->shape.rank);
  if (scale->type == x->type) return normalize(m, x, axes, false, scale, NULL);
  operand *unit = normalize(m, x, axes, false, NULL, NULL);
  return binary(m, OP(MULTIPLY), cast(m, unit, scale->type), scale);
}

/* The variant says whether it takes the mean off, and then has a shift. */
FLEXIBLE_RULE(map_skip_normalization) {
  enum { INPUT, SKIP, SCALE, SHIFT };
  operand *x = binary(m, OP(ADD), input_of_rank(m, INPUT, 2, 3), input_at(m, SKIP));
  x = plus_input(m, x, SHIFT + variant);
  set_output(m, 3, x);
  uint32_t rank = x->shape.rank;
  return standardize(m, x, AXIS(rank - 1), variant, attribute_float(m, "epsilon", 1e-12f),
                     to_rank(m, input_at(m, SCALE), rank),
                     variant ? to_rank(m, optional_input(m, SHIFT), rank) : NULL);
}

FLEXIBLE_RULE(map_instance_normalization) {
  operand *x = input_of_rank(m, 0, 3, PML_MAX_RANK);
  uint32_t rank = x->shape.rank;
  return normalize(m, x, AXES_FROM(2, rank), true, align_at(m, input_at(m, 1), 1, rank),
                   align_at(m, input_at(m, 2), 1, rank));
}

/* It has a value for each channel or, in opset 18, for each group. */
static operand *group_parameter(mapper *m, uint32_t slot, uint32_t groups) {
  operand *values = input_at(m, slot);
  return reshape(m, values, DIMS(1, groups, count_of(values) / groups, 1));
}

FLEXIBLE_RULE(map_group_normalization) {
  operand *x = input_of_rank(m, 0, 2, PML_MAX_RANK);
  uint32_t groups = attribute_positive(m, "num_groups", 0);
  require_exact(m, x->shape, ~AXIS(0));
  require_exact_inputs(m, 1);
  dims shape = DIMS(x->shape.sizes[0], groups, x->shape.sizes[1] / groups,
                    dims_product(x->shape, 2, x->shape.rank));
  operand *result = normalize(m, reshape(m, x, shape), AXES_FROM(2, 4), true,
                              group_parameter(m, 1, groups), group_parameter(m, 2, groups));
  return reshape(m, result, x->shape);
}

FLEXIBLE_RULE(map_mean_variance_normalization) {
  static const int64_t usual[] = {0, 2, 3};
  operand *given = input_at(m, 0), *x = widen(m, given);
  integers named = optional_integers(m, "axes", PML_NONE);
  axis_set axes = checked_axes(m, named.items ? named : (integers){3, usual}, x->shape.rank);
  if (!axes) axes = AXES_FROM(0, x->shape.rank);
  operand *mean = reduce(m, PML_REDUCE_AVERAGE, x, axes);
  operand *spread = with_scalar(m, OP(ADD), unary(m, OP(SQRT), variance_about(m, x, mean, axes)),
                                attribute_float(m, "epsilon", 1e-9f));
  return cast(m, binary(m, OP(DIVIDE), binary(m, OP(SUBTRACT), x, mean), spread), given->type);
}

/* Gives a running statistic its next value as an output. */
static void update_statistic(mapper *m, uint32_t slot, operand *current) {
  operand *running = input_at(m, slot);
  double momentum = attribute_float(m, "momentum", 0.9f);
  current = cast(m, reshape(m, current, running->shape), running->type);
  set_output(m, slot - 2,
             binary(m, OP(ADD), with_scalar(m, OP(MULTIPLY), running, momentum),
                    with_scalar(m, OP(MULTIPLY), current, 1 - momentum)));
}

FLEXIBLE_RULE(map_batch_normalization) {
  enum { SCALE = 1, BIAS, MEAN, VARIANCE, SLOT_COUNT };
  if (opset_of(m) < 14 && output_is_used(m, 1)) UNSUPPORTED(m, "training mode before opset 14");
  operand *given = input_of_rank(m, 0, 1, PML_MAX_RANK), *x = given, *parameters[SLOT_COUNT];
  if (input_at(m, SCALE)->type != x->type || input_at(m, MEAN)->type != x->type) x = widen(m, x);
  uint32_t rank = x->shape.rank;
  require_exact_inputs(m, SCALE);
  require_exact(m, x->shape, input_at(m, SCALE)->shape.rank > 1 ? ~AXIS(0) : AXIS(rank > 1));
  for (uint32_t slot = SCALE; slot < SLOT_COUNT; slot++)
    parameters[slot] = align_at(m, cast(m, input_at(m, slot), x->type), rank > 1, rank);
  if (attribute_int(m, "training_mode", 0)) {
    axis_set axes = AXES_FROM(0, rank) & ~AXIS(1);
    parameters[MEAN] = reduce(m, PML_REDUCE_AVERAGE, x, axes);
    parameters[VARIANCE] = variance_about(m, x, parameters[MEAN], axes);
    update_statistic(m, MEAN, parameters[MEAN]);
    update_statistic(m, VARIANCE, parameters[VARIANCE]);
  }
  pml_batch_normalization_desc desc = {.spatial = true, .epsilon = epsilon_of(m)};
  operand *result = emit(
      m, PML_OPERATOR_BATCH_NORMALIZATION, &desc, x->type, x->shape,
      OPERANDS(x, parameters[MEAN], parameters[VARIANCE], parameters[SCALE], parameters[BIAS]));
  return cast(m, result, given->type);
}

RULE(map_local_response_normalization) {
  operand *given = input_of_rank(m, 0, 2, PML_MAX_RANK), *x = given;
  const uint32_t *sizes = x->shape.sizes;
  if (x->shape.rank != 4)
    x = reshape(m, x, DIMS(sizes[0], sizes[1], 1, dims_product(x->shape, 2, x->shape.rank)));
  pml_local_response_normalization_desc desc = {.cross_channel = true,
                                                .local_size = attribute_positive(m, "size", 0),
                                                .alpha = attribute_float(m, "alpha", 1e-4f),
                                                .beta = attribute_float(m, "beta", 0.75f),
                                                .bias = attribute_float(m, "bias", 1)};
  x = emit(m, PML_OPERATOR_LOCAL_RESPONSE_NORMALIZATION, &desc, x->type, x->shape, OPERANDS(x));
  return reshape(m, x, given->shape);
}

/* Each row is first scaled towards 1, so that its squares stay in range, and the epsilon only acts
 * on a row of zeros. Float16 has that room already, since it is summed in float32. */
FLEXIBLE_RULE(map_lp_normalization) {
  operand *x = input_at(m, 0);
  pml_lp_normalization_desc desc = {
      .axis = attribute_axis(m, -1, x), .epsilon = FLT_MIN, .p = attribute_positive(m, "p", 2)};
  x = fill_spare(m, x, AXIS(desc.axis), 0);
  if (x->type != PML_FLOAT16) {
    double limit = x->type == PML_FLOAT64 ? 1e300 : 1e30;
    operand *peak = reduce(m, PML_REDUCE_MAX, unary(m, OP(ABS), x), AXIS(desc.axis));
    peak = with_scalar(m, OP(MIN), with_scalar(m, OP(MAX), peak, 1 / limit), limit);
    x = binary(m, OP(DIVIDE), x, peak);
  }
  return emit(m, PML_OPERATOR_LP_NORMALIZATION, &desc, x->type, x->shape, OPERANDS(x));
}

/* Before opset 13, these took all the axes from the named one on. */
FLEXIBLE_RULE(map_softmax) {
  operand *x = input_at(m, 0);
  if (opset_of(m) >= 13) return softmax(m, variant, x, AXIS(attribute_axis(m, -1, x)));
  return softmax(m, variant, x, AXES_FROM(attribute_axis(m, 1, x), x->shape.rank));
}

const onnx_rule normalization_rules[] = {
    {"BatchNormalization", 1, 15, "X scale B input_mean input_var",
     "epsilon is_test@1-6=1 momentum spatial@1-8=0|1 training_mode@14=0|1",
     map_batch_normalization},
    {"GroupNormalization", 18, 21, "X scale bias", "epsilon num_groups stash_type@21=TYPE",
     map_group_normalization},
    {"Hardmax", 1, 13, "input", "axis", map_softmax, ACTIVATION(HARDMAX1)},
    {"InstanceNormalization", 1, 22, "input scale B", "epsilon", map_instance_normalization},
    {"LRN", 1, 13, "X", "alpha beta bias size", map_local_response_normalization},
    {"LayerNormalization", 1, 17, "X Scale B", "axis epsilon stash_type=TYPE",
     map_layer_normalization},
    {"LogSoftmax", 1, 13, "input", "axis", map_softmax, ACTIVATION(LOG_SOFTMAX1)},
    {"LpNormalization", 1, 22, "input", "axis p=1|2", map_lp_normalization},
    {"MeanVarianceNormalization", 9, 29, "X", "axes epsilon@29", map_mean_variance_normalization},
    {"RMSNormalization", 23, 23, "X scale", "axis epsilon stash_type=TYPE", map_rms_normalization},
    {"SimplifiedLayerNormalization", 1, 1, "X scale", "axis epsilon stash_type=TYPE",
     map_rms_normalization},
    {"Softmax", 1, 13, "input", "axis", map_softmax, ACTIVATION(SOFTMAX1)},
    {"com.microsoft.SkipLayerNormalization", 1, 1, "input skip gamma beta bias", "epsilon",
     map_skip_normalization, true},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, 1, "input skip gamma bias", "epsilon",
     map_skip_normalization, false},
    {NULL},
};
