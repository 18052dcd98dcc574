/* Activations, with the clips, and the softmax family. */
#include <string.h>

#include "conformance/reference/families.h"

typedef struct activation {
  pml_operator_type type;
  pml_data_type data_type;
  const precision *precision;
  number first, second; /* the float fields in order, or the two bounds of a clip */
} activation;

static double sigmoid(double x) {
  return 1 / (1 + exp(-x));
}
static double softplus(double x) {
  return fmax(x, 0) + log1p(exp(-fabs(x)));
}
static double normal_distribution(double x) {
  return erfc(-x / sqrt(2)) / 2;
}
static double softsign(double x) {
  return x / (1 + fabs(x));
}

static number positive_part(number x) {
  return number_max(PML_FLOAT64, x, number_exact(0));
}
static number negative_part(number x) {
  return number_min(PML_FLOAT64, x, number_exact(0));
}

static number linear(const activation *a, number x) {
  return number_add(a->precision, number_multiply(a->precision, a->first, x), a->second);
}

static number hard_sigmoid(const activation *a, number x) {
  return number_min(PML_FLOAT64, positive_part(linear(a, x)), number_exact(1));
}

/* x where it is positive, and otherwise alpha * (exp(x / divisor) - 1). */
static number elu(const activation *a, number x, number divisor) {
  const precision *p = a->precision;
  if (x.real > x.error) return positive_part(x);
  number curve = number_function(p, expm1, number_divide(p, negative_part(x), divisor), 1);
  return number_add(p, positive_part(x), number_multiply(p, a->first, curve));
}

/* x + shift beyond the threshold, on the side that `direction` gives, and 0 short of it. */
static number beyond(const precision *p, number x, double threshold, int direction, number shift) {
  if (!number_order_is_certain(PML_FLOAT64, x, number_exact(threshold))) return number_unknown();
  return (x.real - threshold) * direction > 0 ? number_add(p, x, shift) : number_exact(0);
}

/* A product whose formula gives NaN at an infinity, where its limit is a number, is left open. */
static number gated(const precision *p, number x, number gate) {
  return isinf(x.real) && fabs(gate.real) <= gate.error ? number_unknown()
                                                        : number_multiply(p, x, gate);
}

static number activate(const activation *a, number x) {
  const precision *p = a->precision;
  const number one = number_exact(1);
  switch (a->type) {
    case PML_OPERATOR_ELEMENT_WISE_CLIP:
    case PML_OPERATOR_ELEMENT_WISE_CLIP1:
      return number_min(a->data_type, number_max(a->data_type, x, a->first), a->second);
    case PML_OPERATOR_ELEMENT_WISE_THRESHOLD: return number_max(a->data_type, x, a->first);
    case PML_OPERATOR_ACTIVATION_RELU: return number_max(a->data_type, x, number_integer(0));
    case PML_OPERATOR_ACTIVATION_LINEAR: return linear(a, x);
    case PML_OPERATOR_ACTIVATION_LEAKY_RELU:
      return number_add(p, positive_part(x), number_multiply(p, a->first, negative_part(x)));
    case PML_OPERATOR_ACTIVATION_THRESHOLDED_RELU:
      return beyond(p, x, a->first.real, 1, number_exact(0));
    case PML_OPERATOR_ACTIVATION_SHRINK:
      return number_add(p, beyond(p, x, a->second.real, 1, number_negate(a->first)),
                        beyond(p, x, -a->second.real, -1, a->first));
    case PML_OPERATOR_ACTIVATION_ELU: return elu(a, x, one);
    case PML_OPERATOR_ACTIVATION_CELU: return elu(a, x, a->first);
    case PML_OPERATOR_ACTIVATION_SCALED_ELU: return number_multiply(p, a->second, elu(a, x, one));
    case PML_OPERATOR_ACTIVATION_SIGMOID: return number_function(p, sigmoid, x, 1);
    case PML_OPERATOR_ACTIVATION_HARD_SIGMOID: return hard_sigmoid(a, x);
    case PML_OPERATOR_ACTIVATION_HARD_SWISH: return gated(p, x, hard_sigmoid(a, x));
    case PML_OPERATOR_ACTIVATION_SWISH:
      return gated(p, x, number_function(p, sigmoid, number_multiply(p, a->first, x), 1));
    case PML_OPERATOR_ACTIVATION_GELU:
      return gated(p, x, number_function(p, normal_distribution, x, 1));
    case PML_OPERATOR_ACTIVATION_TANH: return number_function(p, tanh, x, 1);
    case PML_OPERATOR_ACTIVATION_SCALED_TANH:
      return number_multiply(p, a->first,
                             number_function(p, tanh, number_multiply(p, a->second, x), 1));
    case PML_OPERATOR_ACTIVATION_SOFTPLUS:
      return number_divide(p, number_function(p, softplus, number_multiply(p, a->first, x), 1),
                           a->first);
    case PML_OPERATOR_ACTIVATION_PARAMETRIC_SOFTPLUS:
      return number_multiply(p, a->first,
                             number_function(p, softplus, number_multiply(p, a->second, x), 1));
    case PML_OPERATOR_ACTIVATION_SOFTSIGN:
      return isinf(x.real) ? number_unknown() : number_function(p, softsign, x, 0);
    default: return x;
  }
}

static activation read_activation(const evaluation *e, const pml_operator_desc *desc,
                                  pml_data_type type) {
  activation result = {desc->type, type, e->precision};
  pml_data_type held = data_type_is_float(type) ? PML_FLOAT64 : type;
  const pml_operator_schema *schema = pml_operator_schema_of(desc->type);
  number *next = &result.first;
  for (size_t i = 0; i < schema->field_count; i++) {
    const pml_field_schema *field = &schema->fields[i];
    if (field->kind != PML_FIELD_FLOAT && field->kind != PML_FIELD_SCALAR) continue;
    *next = number_from_scalar(held, field_scalar(desc, field->name, held));
    next = &result.second;
  }
  return result;
}

static void hardmax_row(array *values, const rows *r, size_t row) {
  number winner = reference_arg_extreme(values, r, row, 1, false);
  for (size_t i = 0; i < r->length; i++)
    *row_at(values, r, row, i) =
        number_is_unknown(winner) ? number_unknown() : number_exact(i == winner.integer);
}

static void softmax_row(const precision *p, array *values, const rows *r, size_t row, bool log) {
  double peak = -INFINITY;
  for (size_t i = 0; i < r->length; i++) peak = fmax(peak, row_at(values, r, row, i)->real);
  sum total = {0};
  for (size_t i = 0; i < r->length; i++) {
    number *x = row_at(values, r, row, i);
    *x = number_widen(p, number_subtract(p, *x, number_exact(peak)), 2, peak);
    number term = number_exp(p, *x);
    sum_add(&total, term);
    if (!log) *x = term;
  }
  /* A running maximum rescales the sum as it goes. */
  number divisor = number_widen(p, sum_result(p, &total), FUNCTION_ULPS, total.total);
  for (size_t i = 0; i < r->length; i++) {
    number *x = row_at(values, r, row, i);
    *x = isinf(peak) ? number_unknown()
         : log       ? number_subtract(p, *x, number_log(p, divisor))
                     : number_divide(p, *x, divisor);
  }
}

/* False for an operator outside the family. */
static bool apply_softmax(const evaluation *e, const pml_operator_desc *desc, array *values) {
  pml_operator_type type = desc->type;
  bool hard = type == PML_OPERATOR_ACTIVATION_HARDMAX || type == PML_OPERATOR_ACTIVATION_HARDMAX1;
  bool soft = type == PML_OPERATOR_ACTIVATION_SOFTMAX || type == PML_OPERATOR_ACTIVATION_SOFTMAX1;
  bool log =
      type == PML_OPERATOR_ACTIVATION_LOG_SOFTMAX || type == PML_OPERATOR_ACTIVATION_LOG_SOFTMAX1;
  if (!hard && !soft && !log) return false;
  rows r = rows_over(e->scratch, &values->shape, axes_field(desc, values->shape.rank));
  for (size_t row = 0; row < r.count; row++) {
    if (hard)
      hardmax_row(values, &r, row);
    else
      softmax_row(e->precision, values, &r, row, log);
  }
  return true;
}

void reference_activate(const evaluation *e, const pml_operator_desc *desc, array *values) {
  if (!desc || apply_softmax(e, desc, values)) return;
  activation a = read_activation(e, desc, values->type);
  const pml_scale_bias *scale_bias = field_pointer(desc, "scale_bias");
  for (size_t i = 0; i < values->count; i++)
    values->items[i] =
        activate(&a, reference_scale_bias(a.precision, scale_bias, values->items[i]));
}

void evaluate_activation(const evaluation *e) {
  memcpy(e->output->items, e->input->items, e->output->count * sizeof(number));
  reference_activate(e, e->desc, e->output);
}
