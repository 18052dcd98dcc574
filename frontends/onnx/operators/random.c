/* Random numbers, from the counter-based generator. The key is the node's seed, or else the
 * model's. The counter holds the number of the segment's run and of the draw within it, so that
 * each run is fresh, and a model with seeds repeats its runs each time that it is opened. */
#include <math.h>

#include "frontends/onnx/operators/rules.h"

enum { UNIFORM, NORMAL };

/* A draw_source, as four words. */
static operand *draw_input(mapper *m) {
  if (m->draws.input) return m->draws.input;
  operand *x = m->draws.input = new_operand(m, PML_UINT32, DIMS(4));
  x->varies = true;
  x->handle = pml_builder_input(m->builder, "random state", PML_UINT32, 1, x->shape.sizes);
  check_status(m, pml_builder_status(m->builder));
  m->draws.port = m->port_count++;
  return x;
}

static operand *generator_state(mapper *m) {
  operand *draw = draw_input(m);
  uint32_t *words = NEW(m, uint32_t, 4);
  words[1] = m->draws.count++;
  words[2] = (pml_scalar){.float32 = attribute_float(m, "seed", 0)}.uint32;
  operand *key = find_attribute(m, "seed") ? constant(m, PML_UINT32, DIMS(2), words + 2)
                                           : slice(m, draw, 0, 2, 2);
  return join(m, 0,
              OPERANDS(constant(m, PML_UINT32, DIMS(2), words), slice(m, draw, 0, 0, 2), key));
}

/* Float32 multiples of 2^-24, from 0 to below 1. */
static operand *uniform(mapper *m, dims shape) {
  uint32_t count = count_of(new_operand(m, PML_FLOAT32, shape));
  if (!count) return new_operand(m, PML_FLOAT32, shape);
  pml_random_generator_desc desc = {0};
  operand *bits = emit(m, PML_OPERATOR_RANDOM_GENERATOR, &desc, PML_UINT32, DIMS(count),
                       OPERANDS(generator_state(m)));
  bits = with_scalar(m, OP(BIT_SHIFT_RIGHT), tagged(m, reshape(m, bits, shape), shape), 8);
  return with_scalar(m, OP(MULTIPLY), cast(m, bits, PML_FLOAT32), 0x1p-24);
}

/* By the Box-Muller transform. */
static operand *normal(mapper *m, dims shape) {
  operand *above_zero = with_scalar(m, OP(ADD), uniform(m, shape), 0x1p-24);
  operand *squared = with_scalar(m, OP(MULTIPLY), unary(m, OP(LOG), above_zero), -2);
  operand *angle = with_scalar(m, OP(MULTIPLY), uniform(m, shape), 2 * M_PI);
  return binary(m, OP(MULTIPLY), unary(m, OP(SQRT), unary(m, OP(ABS), squared)),
                unary(m, OP(COS), angle));
}

FLEXIBLE_RULE(map_random) {
  operand *like = optional_input(m, 0);
  element_type type = attribute_type(m, "dtype", like ? like->type : PML_FLOAT32);
  REQUIRE(m, data_type_is_float(type), "it gives floats, and not %s", element_type_name(type));
  dims shape = like ? like->shape : dims_from(m, required_integers(m, "shape", PML_NONE));
  double shift = attribute_float(m, variant == NORMAL ? "mean" : "low", 0);
  double factor =
      variant == NORMAL ? attribute_float(m, "scale", 1) : attribute_float(m, "high", 1) - shift;
  operand *x = (variant == NORMAL ? normal : uniform)(m, shape);
  return cast(m, with_scalar(m, OP(ADD), with_scalar(m, OP(MULTIPLY), x, factor), shift), type);
}

FLEXIBLE_RULE(map_bernoulli) {
  operand *chances = input_at(m, 0), *wide = widen(m, chances);
  operand *hits =
      binary(m, OP(LOGICAL_LESS_THAN), cast(m, uniform(m, chances->shape), wide->type), wide);
  return cast(m, hits, attribute_type(m, "dtype", chances->type));
}

/* A sample is the number of running sums that it is not below. */
RULE(map_multinomial) {
  operand *logits = cast(m, input_of_rank(m, 0, 2, 2), PML_FLOAT32);
  uint32_t batch = logits->shape.sizes[0], classes = logits->shape.sizes[1];
  REQUIRE(m, classes, "it needs a class");
  pml_cumulative_summation_desc desc = {.axis = 1};
  operand *sums = emit(m, PML_OPERATOR_CUMULATIVE_SUMMATION, &desc, PML_FLOAT32, logits->shape,
                       OPERANDS(softmax(m, ACTIVATION(SOFTMAX1), logits, AXIS(1))));
  operand *samples = binary(m, OP(MULTIPLY), slice(m, sums, 1, classes - 1, 1),
                            uniform(m, DIMS(batch, attribute_positive(m, "sample_size", 1))));
  /* A binary search: each round settles one bit of that number. */
  operand *passed = filled(m, PML_INT32, samples->shape, 0);
  for (uint32_t bit = 1u << (31 - __builtin_clz(classes)); bit; bit /= 2) {
    operand *tried = with_scalar(m, OP(MIN), with_scalar(m, OP(ADD), passed, bit), classes - 1.0);
    operand *last = gather_elements(m, sums, 1, with_scalar(m, OP(SUBTRACT), tried, 1));
    passed = where(m, binary(m, OP(LOGICAL_LESS_THAN_OR_EQUAL), last, samples), tried, passed);
  }
  return cast(m, passed, attribute_type(m, "dtype", PML_INT32));
}

const onnx_rule random_rules[] = {
    {"Bernoulli", 15, 22, "input", "dtype=TYPE seed", map_bernoulli, 0, NEVER_FIXED},
    {"Multinomial", 7, 22, "input", "dtype=TYPE sample_size seed", map_multinomial, 0, NEVER_FIXED},
    {"RandomNormal", 1, 22, "", "dtype=TYPE mean scale seed shape", map_random, NORMAL,
     NEVER_FIXED},
    {"RandomNormalLike", 1, 22, "input", "dtype=TYPE mean scale seed", map_random, NORMAL,
     NEVER_FIXED},
    {"RandomUniform", 1, 22, "", "dtype=TYPE high low seed shape", map_random, UNIFORM,
     NEVER_FIXED},
    {"RandomUniformLike", 1, 22, "input", "dtype=TYPE high low seed", map_random, UNIFORM,
     NEVER_FIXED},
    {NULL},
};
