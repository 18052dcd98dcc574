/* Recipes for the quantized operators. */
#include "conformance/cases/quantized.h"

static pml_data_type cycled_type(draft *d, pml_data_types among, uint32_t count) {
  static const pml_data_type types[] = {PML_INT8, PML_UINT8, PML_UINT4, PML_INT4};
  pml_data_type next = types[(d->variant + d->type) % count];
  bool cycles = !d->in_graph && data_type_in(next, d->claims->data_types);
  return cycles ? next : pick_type(d, among, PML_INT8);
}

/* In a graph, results that feed other nodes are better known exactly. */
static quantization_style style_of_node(draft *d) {
  quantization_style style = pick_style(d);
  style.exact |= d->in_graph;
  if (unusual(d, 3)) style.scale_type = pick_type(d, SCALE_TYPES, PML_FLOAT32);
  return style;
}

enum { CHANNELS = 1 << 1 };

/* The shape of a parameter that varies along some of these axes. */
static shape varying(draft *d, shape s, uint32_t axes) {
  bool varies = unusual(d, 2);
  for (uint32_t axis = 0; axis < s.rank; axis++)
    if (!varies || !(axes >> axis & 1) || (axis + 2 < s.rank && axes != CHANNELS && one_in(d, 2)))
      s.sizes[axis] = 1;
  return s;
}

static void add_product(draft *d, const char *first, const char *second, product_shapes shapes,
                        uint32_t a_axes, uint32_t b_axes) {
  quantization_style style = style_of_node(d);
  pml_data_type b_type = cycled_type(d, BYTE_TYPES, 2);
  add_input(d, first, d->type, shapes.a, any_steps(d, &style, d->type));
  content weights = any_steps(d, &style, b_type);
  (one_in(d, 3) ? add_input : add_weight)(d, second, b_type, shapes.b, weights);
  quantization a = input_quantization(d, &style, d->type, varying(d, shapes.result, a_axes));
  quantization b = weight_quantization(d, &style, b_type, varying(d, shapes.result, b_axes));
  view result = add_output(d, "output", product_type(d, &style), shapes.result);
  attach_product_parameters(d, &style, &a, &b, &result, shapes.terms);
}

void integer_matmul_recipe(draft *d) {
  product_shapes shapes = pick_matrices(d);
  add_product(d, "a", "b", shapes, ~(1u << (shapes.a.rank - 1)), ~(1u << (shapes.a.rank - 2)));
}

void integer_convolution_recipe(draft *d) {
  add_product(d, "input", "filter", pick_convolution(d), 0, CHANNELS);
}

static void add_operand(draft *d, const quantization_style *style, const char *field,
                        pml_data_type type, shape s, shape parameters) {
  add_input(d, field, type, s, any_steps(d, style, type));
  quantization q = input_quantization(d, style, type, parameters);
  attach_quantization(d, field, &q);
}

static void add_result(draft *d, const quantization_style *style, shape s, shape parameters,
                       double step) {
  pml_data_type type = pick_type(d, BYTE_TYPES, d->type);
  zero_placement zero = PICK(d, zero_placement, ZERO_NEAR_MIDDLE, ZERO_ANYWHERE, ZERO_ABSENT);
  quantization q = make_quantization(d, style, type, parameters, step, zero);
  attach_quantization(d, "output", &q);
  add_output(d, "output", type, s);
}

void quantized_add_recipe(draft *d) {
  quantization_style style = style_of_node(d);
  shape s = main_shape(d, 1, PML_MAX_RANK);
  uint32_t axes = one_in(d, 2) ? 0 : between(d, 0, 255);
  pml_data_type b_type = cycled_type(d, BYTE_TYPES, 2);
  add_operand(d, &style, "a", d->type, s, varying(d, s, axes));
  add_operand(d, &style, "b", b_type, s, varying(d, s, axes));
  add_result(d, &style, s, varying(d, s, axes), 0.06);
}

void quantized_pooling_recipe(draft *d) {
  quantization_style style = style_of_node(d);
  product_shapes shapes = pick_pooling(d);
  add_operand(d, &style, "input", d->type, shapes.a, varying(d, shapes.a, CHANNELS));
  add_result(d, &style, shapes.result, varying(d, shapes.a, CHANNELS), 0.03);
}

void dynamic_quantize_recipe(draft *d) {
  static const double ranges[][2] = {{-1, 3}, {2, 5}, {-700, -1}, {-0.02, 0.001}, {-3, 2}, {0, 0}};
  const double *range = ranges[d->variant % COUNT_OF(ranges)];
  shape s = main_shape(d, 1, PML_MAX_RANK), one = parameter_shape(s, 0, false);
  pml_data_type type = pick_type(d, BYTE_TYPES, PML_UINT8);
  add_input(d, "input", d->type, s, UNIFORM(range[0], range[1]));
  add_output(d, "output", type, s);
  add_output(d, "output_scale", PML_FLOAT32, one);
  add_output(d, "output_zero_point", type, one);
}

/* How many blocks each axis has. */
static shape pick_blocks(draft *d, shape s) {
  for (uint32_t axis = 0; axis < s.rank; axis++) {
    uint32_t size = s.sizes[axis], block = PICK(d, uint32_t, 1, 1, 3, 8, 32, size, size);
    while (size % block) block--;
    s.sizes[axis] = size / block;
  }
  return s;
}

static void add_block_parameters(draft *d, pml_data_type real, pml_data_type type, shape s) {
  quantization_style style = style_of_node(d);
  style.scale_type = real;
  bool has_zero_point = !one_in(d, 3);
  quantization q = make_quantization(d, &style, type, pick_blocks(d, s),
                                     ldexp(64, -(int)MIN(data_type_bits(type), 16)), ZERO_ANYWHERE);
  set(d, "quantization_type",
      has_zero_point ? PML_QUANTIZATION_SCALE_ZERO_POINT : PML_QUANTIZATION_SCALE);
  attach(d, "quantization_tensors", q.scale);
  if (has_zero_point) attach(d, "quantization_tensors", q.zero_point);
}

void block_quantize_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK);
  pml_data_type type = cycled_type(d, STEP_TYPES, 4);
  if (d->variant >= 4 && unusual(d, 4))
    type = pick_type(d, PML_TYPE_BIT(PML_INT16) | PML_TYPE_BIT(PML_UINT16), type);
  content values = one_in(d, 2) ? WHOLE(-40, 40) : UNIFORM(-40, 40);
  add_input(d, "input", d->type, s, with_specials(d, values, 16));
  add_block_parameters(d, d->type == PML_INT32 ? PML_FLOAT32 : d->type, type, s);
  add_output(d, "output", type, s);
}

void block_dequantize_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK);
  pml_data_type real = pick_type(d, FLOAT_TYPES, PML_FLOAT32);
  add_input(d, "input", d->type, s, any_steps(d, &(quantization_style){0}, d->type));
  add_block_parameters(d, real, d->type, s);
  add_output(d, "output", real, s);
}

void blockwise_gemm_recipe(draft *d) {
  quantization_style style = pick_style(d);
  product_shapes shapes = pick_matrices(d);
  uint32_t last = shapes.a.rank - 1, k = shapes.a.sizes[last];
  shape s = parameter_shape(shapes.a, last, true);
  s.sizes[last - 1] = shapes.result.sizes[last];
  pml_data_type type = cycled_type(d, STEP_TYPES, 4);
  add_input(d, "a", d->type, shapes.a, with_specials(d, UNIFORM(-2, 2), 4 * shapes.terms));
  view b = add_weight(d, "b", type, s, any_steps(d, &style, type));
  attach_blocks(d, &style, &b, d->plain ? 32 : PICK(d, uint32_t, 1, 3, 6, 16, 16, 32, 32, k, 256));
  if (one_in(d, 2))
    (one_in(d, 3) ? add_input : add_broadcast_weight)(d, "c", d->type, shapes.result,
                                                      UNIFORM(-1, 1));
  add_output(d, "output", d->type, shapes.result);
}
