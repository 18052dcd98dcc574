#include "conformance/operator_list.h"
#include "conformance/reference/families.h"

static reference_routine *routine_for(pml_operator_type type) {
#define ROW(name, routine, recipe) {PML_OPERATOR_##name, evaluate_##routine},
  static const struct {
    pml_operator_type type;
    reference_routine *routine;
  } table[] = {CONFORMANCE_OPERATORS(ROW)};
#undef ROW
  for (size_t i = 0; i < COUNT_OF(table); i++)
    if (table[i].type == type) return table[i].routine;
  return NULL;
}

const array *input_field(const evaluation *e, const char *name) {
  const pml_field_schema *field = field_named(e->desc, name);
  if (!field || field->kind != PML_FIELD_INPUT) return NULL;
  uint32_t slot = 0;
  for (const pml_field_schema *before = pml_operator_schema_of(e->desc->type)->fields;
       before < field; before++)
    slot += before->kind == PML_FIELD_INPUT;
  return e->inputs[slot];
}

bool inputs_are_known(const evaluation *e, const array *input) {
  bool known = true;
  for (size_t i = 0; input && i < input->count; i++) known &= !number_is_unknown(input->items[i]);
  for (uint32_t slot = 0; !known && slot < pml_operator_desc_output_count(e->desc); slot++)
    for (size_t i = 0; e->outputs[slot] && i < e->outputs[slot]->count; i++)
      e->outputs[slot]->items[i] = number_unknown();
  return known;
}

uint32_t axes_field(const pml_operator_desc *desc, uint32_t rank) {
  const uint32_t *axes = field_pointer(desc, "axes");
  uint32_t count = (uint32_t)field_number(desc, "axis_count", 0), mask = 0;
  for (uint32_t i = 0; i < count; i++) mask |= 1u << axes[i];
  return axes ? mask : 1u << (rank - 1);
}

static bool operands_are_whole(const evaluation *e) {
  if (!e->input || !data_type_is_float(e->input->type) || e->allowed.fusion ||
      field_pointer(e->desc, "fused_activation"))
    return false;
  for (uint32_t slot = 0; slot < pml_operator_desc_input_count(e->desc); slot++)
    for (size_t i = 0; e->inputs[slot] && i < e->inputs[slot]->count; i++) {
      number x = e->inputs[slot]->items[i];
      if (x.error != 0 || x.real != trunc(x.real)) return false;
    }
  return true;
}

static bool repeats_elements(const pml_operator_desc *desc) {
  const pml_tensor_desc *input =
      pml_operator_desc_input_count(desc) ? pml_operator_desc_input(desc, 0) : NULL;
  const pml_buffer_tensor_desc *tensor = input ? input->desc : NULL;
  for (uint32_t axis = 0; tensor && axis < tensor->dimension_count; axis++)
    if (tensor->sizes[axis] > 1 && !tensor_stride(tensor, axis)) return true;
  return false;
}

/* Allows for the rounding to 16 bits. In a fused group it may be skipped, so that an overflow may
 * or may not show, and it may also happen to a bias that the operator was folded into. */
static number store_in_16_bits(number x, pml_data_type type, bool fusion) {
  const double overflow = type == PML_FLOAT16 ? 65520 : 0x1.ffp127;
  if (number_is_unknown(x) || !isfinite(x.real)) return x;
  if (x.error == 0 && number_cast(x, PML_FLOAT64, type).real == x.real) return x;
  if (fabs(x.real) + x.error >= overflow)
    return fusion || fabs(x.real) - x.error < overflow ? number_unknown()
                                                       : number_exact(copysign(INFINITY, x.real));
  double rounding = rounding_to_16_bits(type, fabs(x.real) + x.error);
  return (number){.real = x.real, .error = x.error + (fusion ? 2 : 1) * rounding};
}

number reference_narrow(number x) {
  return store_in_16_bits(x, PML_BFLOAT16, false);
}

/* How many of its first inputs reduced precision may round: factors, and in a graph addends. */
static uint32_t rounded_input_count(const pml_operator_desc *desc, bool in_graph) {
  if (pml_operator_schema_of(desc->type)->family == PML_FAMILY_RECURRENT) return 3;
  switch (desc->type) {
    case PML_OPERATOR_ATTENTION: return 3;
    case PML_OPERATOR_GEMM: return in_graph ? 3 : 2;
    case PML_OPERATOR_CONVOLUTION: return 2;
    case PML_OPERATOR_ELEMENT_WISE_ADD:
    case PML_OPERATOR_ELEMENT_WISE_ADD1: return in_graph ? 2 : 0;
    default: return 0;
  }
}

/* The inputs, with bounds that allow for that. */
static array *const *reduce_precision(arena *scratch, const pml_operator_desc *desc, bool in_graph,
                                      array *const *inputs) {
  uint32_t count = pml_operator_desc_input_count(desc);
  array **rounded = NEW(scratch, array *, count);
  for (uint32_t slot = 0; slot < count; slot++) {
    array *x = rounded[slot] = inputs[slot];
    if (slot >= rounded_input_count(desc, in_graph) || !x || x->type != PML_FLOAT32) continue;
    rounded[slot] = array_create(scratch, x->type, x->shape);
    for (size_t i = 0; i < x->count; i++) rounded[slot]->items[i] = reference_narrow(x->items[i]);
  }
  return rounded;
}

void reference_evaluate(arena *scratch, const pml_operator_desc *desc, liberties allowed,
                        array *const *inputs, array *const *outputs) {
  if (allowed.reduced_precision) inputs = reduce_precision(scratch, desc, allowed.fusion, inputs);
  evaluation e = {scratch, desc, allowed, NULL, inputs, outputs, NULL, outputs[0]};
  if (pml_operator_desc_input_count(desc)) e.input = inputs[0];
  bool float_output = e.output && data_type_is_float(e.output->type);
  pml_data_type computed = float_output || !e.input ? e.output->type : e.input->type;
  bool narrowed = allowed.half_precision && computed != PML_FLOAT64 && computed != PML_BFLOAT16;
  precision format = narrowed ? half_precision : *precision_for(computed);
  format.repeated_terms = allowed.fusion || repeats_elements(desc);
  e.precision = &format;
  e.whole = operands_are_whole(&e);
  routine_for(desc->type)(&e);
  reference_activate(&e, field_pointer(desc, "fused_activation"), e.output);
  if (desc->type == PML_OPERATOR_CAST) return;
  for (uint32_t slot = 0; slot < pml_operator_desc_output_count(desc); slot++) {
    array *output = outputs[slot];
    if (!output || !data_type_is_16_bit_float(output->type)) continue;
    for (size_t i = 0; i < output->count; i++)
      output->items[i] = store_in_16_bits(output->items[i], output->type, allowed.fusion);
  }
}
