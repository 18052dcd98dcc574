/* Recipes for element-wise operators and activations. */
#include <string.h>

#include "conformance/cases/recipes.h"

static double parameter_value(draft *d, const char *name) {
  double reach = data_type_is_float(d->type) ? 1 : 30;
  if (!strcmp(name, "min")) return reach * real_between(d, -2, 0.5);
  if (!strcmp(name, "max")) return reach * real_between(d, -0.25, 3);
  bool positive = !strcmp(name, "steepness") || !strcmp(name, "threshold");
  double magnitude = one_in(d, 4) ? PICK(d, double, 0.5, 1, 2) : real_between(d, 0.1, 2);
  return !positive && unusual(d, 6) ? -magnitude : magnitude;
}

static void set_parameters(draft *d, pml_operator_desc *desc) {
  const pml_operator_schema *schema = pml_operator_schema_of(desc->type);
  for (size_t i = 0; i < schema->field_count; i++) {
    const char *name = schema->fields[i].name;
    pml_field_kind kind = schema->fields[i].kind;
    if (kind == PML_FIELD_FLOAT) set_number(desc, name, parameter_value(d, name));
    if (kind == PML_FIELD_SCALAR)
      set_scalar(desc, name, d->type, scalar_from_double(d->type, parameter_value(d, name)));
    if (kind == PML_FIELD_SCALE_BIAS && data_type_is_float(d->type) && unusual(d, 4)) {
      pml_scale_bias scale_bias = {(float)parameter_value(d, "scale")};
      scale_bias.bias = (float)real_between(d, -0.5, 0.5);
      set_items(d->pool, desc, name, 1, &scale_bias);
    }
  }
}

pml_operator_desc random_activation(draft *d) {
  pml_operator_type type = PML_OPERATOR_ACTIVATION_RELU;
  if (!d->plain && !one_in(d, 4)) {
    do type = known_operators[between(d, 0, OPERATOR_COUNT - 1)];
    while (!(pml_operator_schema_of(type)->traits & PML_OPERATOR_FUSABLE));
  }
  pml_operator_desc *desc = desc_create(d->pool, type);
  set_parameters(d, desc);
  return *desc;
}

void maybe_fuse(draft *d) {
  if (!has(d, "fused_activation") || !data_type_is_float(d->type) || !unusual(d, 2)) return;
  pml_operator_desc activation = random_activation(d);
  set_list(d, "fused_activation", 1, &activation);
}

/* Mostly where the function has something to say, and a little beyond. */
static content domain_of(draft *d) {
  switch (d->desc->type) {
    case PML_OPERATOR_ELEMENT_WISE_ASIN:
    case PML_OPERATOR_ELEMENT_WISE_ACOS:
    case PML_OPERATOR_ELEMENT_WISE_ATANH: return UNIFORM(-1.05, 1.05);
    case PML_OPERATOR_ELEMENT_WISE_LOG:
    case PML_OPERATOR_ELEMENT_WISE_SQRT:
    case PML_OPERATOR_ELEMENT_WISE_ACOSH: return UNIFORM(-0.25, 8);
    case PML_OPERATOR_ELEMENT_WISE_EXP:
    case PML_OPERATOR_ELEMENT_WISE_SINH:
    case PML_OPERATOR_ELEMENT_WISE_COSH: return one_in(d, 3) ? UNIFORM(-92, 92) : UNIFORM(-11, 11);
    default: return UNIFORM(-7, 7);
  }
}

static content operand_values(draft *d) {
  if (d->in_graph || !data_type_is_float(d->type) || (d->variant && unusual(d, 3)))
    return any_values(d, d->type);
  content rule = with_specials(d, domain_of(d), 12);
  rule.edge_rate = rule.special_rate;
  return rule;
}

void unary_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK);
  set_parameters(d, d->desc);
  if (has(d, "min_max_data_type") && !data_type_is_float(d->type) && unusual(d, 2))
    set_any_value(d, one_in(d, 2) ? "min" : "max");
  add_input(d, "input", d->type, s, operand_values(d));
  add_output(d, "output", d->type, s);
}

/* A second operand: often one value for a whole row or channel. */
static void add_partner(draft *d, const char *field, pml_data_type type, shape s, content rule) {
  bool in_place = d->in_place_field && !strcmp(d->in_place_field, field);
  (!in_place && unusual(d, 4) ? add_broadcast_weight : add_input)(d, field, type, s, rule);
}

void binary_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK);
  bool sloped = has(d, "slope");
  add_input(d, sloped ? "input" : "a", d->type, s, operand_values(d));
  content second = operand_values(d);
  if (d->desc->type == PML_OPERATOR_ELEMENT_WISE_BIT_SHIFT_LEFT ||
      d->desc->type == PML_OPERATOR_ELEMENT_WISE_BIT_SHIFT_RIGHT)
    second = with_specials(d, WHOLE(0, 8 * data_type_size(d->type) + 2), 12);
  add_partner(d, sloped ? "slope" : "b", d->type, s, second);
  add_output(d, "output", d->type, s);
  maybe_fuse(d);
}

static content truth_values(const draft *d) {
  return with_specials(d, WHOLE(0, 1), 4);
}

void predicate_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK);
  bool logical = pml_operator_schema_of(d->desc->type)->data_types == TRUTH_TYPES;
  content rule = logical ? truth_values(d) : tied_values(d, 4);
  if (!logical && !has(d, "b")) rule.special_rate = 3;
  add_input(d, has(d, "b") ? "a" : "input", d->type, s, rule);
  if (has(d, "b")) add_partner(d, "b", d->type, s, rule);
  add_output(d, "output", logical ? d->type : pick_type(d, TRUTH_TYPES, PML_UINT32), s);
}

void bit_count_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK);
  add_input(d, "input", d->type, s, with_specials(d, SPREAD(0, 0), 8));
  add_output(d, "output", pick_type(d, TRUTH_TYPES, PML_UINT32), s);
}

void if_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK);
  pml_data_type truth = d->follows && data_type_in(d->follows->type, TRUTH_TYPES)
                            ? d->follows->type
                            : pick_type(d, TRUTH_TYPES, PML_UINT8);
  add_input(d, "condition", truth, s, truth_values(d));
  add_input(d, "a", d->type, s, any_values(d, d->type));
  add_partner(d, "b", d->type, s, any_values(d, d->type));
  add_output(d, "output", d->type, s);
}

void power_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK);
  bool whole = !one_in(d, 3);
  set_parameters(d, d->desc);
  add_input(d, "input", d->type, s, with_specials(d, UNIFORM(whole ? -5 : -0.5, 6), 12));
  if (d->desc->type == PML_OPERATOR_ELEMENT_WISE_CONSTANT_POW) {
    set(d, "exponent",
        whole ? PICK(d, double, 2, 2, 3, 4, 7, 1, 0, -1, -2)
              : PICK(d, double, 0.5, -0.5, 1.5, 0.3));
  } else {
    pml_data_type type = unusual(d, 2) ? pick_type(d, WHOLE_BYTE_TYPES, d->type) : d->type;
    add_partner(d, "exponent", type, s,
                with_specials(d, whole ? WHOLE(-3, 6) : UNIFORM(-2, 3), 24));
  }
  add_output(d, "output", d->type, s);
}

void cast_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK);
  content rule = any_values(d, d->type);
  if (rule.kind == CONTENT_SPREAD && d->type != PML_FLOAT16) rule.high = 66;
  /* Twelve variants reach every type. */
  pml_data_type next = (d->variant + 3 * d->type) % (PML_INT64 + 1);
  if (!next) next = PML_BFLOAT16;
  bool cycles = !d->in_graph && !d->plain && data_type_in(next, d->claims->data_types);
  add_input(d, "input", d->type, s, rule);
  add_output(d, "output", cycles ? next : pick_type(d, WHOLE_BYTE_TYPES, PML_FLOAT32), s);
}

static void add_scale_and_zero(draft *d, shape s, pml_data_type scale, pml_data_type zero_point) {
  content scales = one_in(d, 2) ? LITERALS(d, 2, 0.5, 1, 4, 0.25) : UNIFORM(0.02, 1.5);
  (one_in(d, 3) ? add_weight : add_broadcast_weight)(d, "scale", scale, s, scales);
  if (!unusual(d, 4))
    add_broadcast_weight(d, "zero_point", zero_point, s, with_specials(d, WHOLE(-60, 120), 8));
}

void quantize_recipe(draft *d) {
  const pml_data_types narrow = PML_TYPE_BIT(PML_UINT8) | PML_TYPE_BIT(PML_INT8) |
                                PML_TYPE_BIT(PML_UINT16) | PML_TYPE_BIT(PML_INT16);
  shape s = main_shape(d, 1, PML_MAX_RANK);
  pml_data_type type = pick_type(d, narrow, PML_UINT8);
  add_input(d, "input", d->type, s, one_in(d, 2) ? WHOLE(-150, 150) : any_values(d, d->type));
  add_scale_and_zero(d, s, d->type == PML_INT32 ? PML_FLOAT32 : d->type, type);
  add_output(d, "output", type, s);
}

void dequantize_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK);
  pml_data_type type = pick_type(d, FLOAT_TYPES, PML_FLOAT32);
  add_input(d, "input", d->type, s, any_values(d, d->type));
  add_scale_and_zero(d, s, type, d->type);
  add_output(d, "output", type, s);
}

void fill_recipe(draft *d) {
  set_any_value(d, "value");
  if (data_type_is_float(d->type)) {
    set_scalar(d->desc, "value_start", d->type,
               scalar_from_double(d->type, real_between(d, -9, 9)));
    set_scalar(d->desc, "value_delta", d->type,
               scalar_from_double(d->type, parameter_value(d, "")));
  } else {
    set_any_value(d, "value_start");
    set_any_value(d, "value_delta");
  }
  add_output(d, "output", d->type, main_shape(d, 1, PML_MAX_RANK));
}

static double pick_diagonal(draft *d, const shape *s) {
  if (unusual(d, 6)) return one_in(d, 2) ? INT32_MIN : INT32_MAX;
  uint32_t height = s->sizes[s->rank - 2];
  return (double)between(d, 0, height + s->sizes[s->rank - 1]) - height;
}

void diagonal_recipe(draft *d) {
  shape s = main_shape(d, 2, PML_MAX_RANK);
  set_any_value(d, "value");
  set(d, "offset", pick_diagonal(d, &s));
  set(d, "diagonal_fill_begin", pick_diagonal(d, &s));
  set(d, "diagonal_fill_end", pick_diagonal(d, &s));
  if (has(d, "input") && !one_in(d, 3)) add_input(d, "input", d->type, s, any_values(d, d->type));
  add_output(d, "output", d->type, s);
}
