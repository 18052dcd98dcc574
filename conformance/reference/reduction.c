/* Reductions, scans and TopK. */
#include "conformance/reference/families.h"

number reference_arg_extreme(const array *a, const rows *r, size_t row, int direction, bool last) {
  size_t best = 0;
  for (size_t i = 1; i < r->length; i++) {
    number x = *row_at(a, r, row, i), holder = *row_at(a, r, row, best);
    int order = number_compare(a->type, x, holder);
    if (!number_is_nan(a->type, x) && !number_is_nan(a->type, holder)) order *= direction;
    if (order > 0 || (order == 0 && last)) best = i;
  }
  for (size_t i = 0; i < r->length; i++)
    if (i != best &&
        !number_order_is_certain(a->type, *row_at(a, r, row, i), *row_at(a, r, row, best)))
      return number_unknown();
  return number_integer(best);
}

/* A sum or a product so far, of any type. */
typedef struct accumulator {
  const precision *precision;
  pml_data_type type;
  bool multiplies, whole;
  sum total;      /* of floats */
  number running; /* otherwise */
  double growth;  /* the product of a float product's finite factors that are above 1 in size */
  bool shrinks;   /* it has a factor below 1 */
} accumulator;

static accumulator accumulator_start(const evaluation *e, bool multiplies, bool whole) {
  pml_data_type type = e->input->type;
  return (accumulator){e->precision,
                       type,
                       multiplies,
                       whole,
                       .running = number_cast(number_integer(multiplies), PML_UINT8, type),
                       .growth = 1};
}

static number multiply(const accumulator *a, number x, number y) {
  if (data_type_is_float(a->type)) return number_multiply(a->precision, x, y);
  return reference_integer_operation(PML_OPERATOR_ELEMENT_WISE_MULTIPLY, a->type, x, y);
}

static void accumulate(accumulator *a, number x) {
  if (a->multiplies && data_type_is_float(a->type) && isfinite(x.real)) {
    a->growth *= fmax(fabs(x.real), 1);
    a->shrinks |= fabs(x.real) < 1;
  }
  if (a->multiplies)
    a->running = multiply(a, a->running, x);
  else if (data_type_is_float(a->type))
    sum_add(&a->total, x);
  else
    a->running = reference_integer_operation(PML_OPERATOR_ELEMENT_WISE_ADD, a->type, a->running, x);
}

static number accumulated(const accumulator *a) {
  /* Some orders of the factors overflow, and others may not. */
  if (a->shrinks && a->growth > a->precision->largest) return number_unknown();
  if (a->multiplies || !data_type_is_float(a->type)) return a->running;
  return (a->whole ? whole_sum_result : sum_result)(a->precision, &a->total);
}

static number row_extreme(const array *a, const rows *r, size_t row, bool largest) {
  number result = *row_at(a, r, row, 0);
  for (size_t i = 0; i < r->length; i++)
    result = (largest ? number_max : number_min)(a->type, result, *row_at(a, r, row, i));
  return result;
}

static number log_sum_exp(const evaluation *e, const rows *r, size_t row) {
  const precision *p = e->precision;
  number peak = row_extreme(e->input, r, row, true);
  if (!isfinite(peak.real) || number_is_unknown(peak)) return peak;
  peak.error = 0;
  sum total = {0};
  for (size_t i = 0; i < r->length; i++)
    sum_add(&total, number_exp(p, number_subtract(p, *row_at(e->input, r, row, i), peak)));
  number result = number_add(p, number_log(p, sum_result(p, &total)), peak);
  return number_widen(p, result, FUNCTION_ULPS, peak.real);
}

static number row_total(const evaluation *e, pml_reduce_function function, const rows *r,
                        size_t row) {
  accumulator a = accumulator_start(e, function == PML_REDUCE_MULTIPLY,
                                    e->whole && function != PML_REDUCE_AVERAGE);
  for (size_t i = 0; i < r->length; i++) {
    number x = *row_at(e->input, r, row, i);
    if (function == PML_REDUCE_L2 || function == PML_REDUCE_SUM_SQUARE) x = multiply(&a, x, x);
    if (function == PML_REDUCE_L1)
      x = data_type_is_float(a.type)
              ? number_abs(x)
              : reference_integer_operation(PML_OPERATOR_ELEMENT_WISE_ABS, a.type, x, x);
    accumulate(&a, x);
  }
  return accumulated(&a);
}

static number reduce_row(const evaluation *e, pml_reduce_function function, bool last,
                         const rows *r, size_t row) {
  const precision *p = e->precision;
  switch (function) {
    case PML_REDUCE_ARGMAX: return reference_arg_extreme(e->input, r, row, 1, last);
    case PML_REDUCE_ARGMIN: return reference_arg_extreme(e->input, r, row, -1, last);
    case PML_REDUCE_MAX: return row_extreme(e->input, r, row, true);
    case PML_REDUCE_MIN: return row_extreme(e->input, r, row, false);
    case PML_REDUCE_LOG_SUM_EXP: return log_sum_exp(e, r, row);
    case PML_REDUCE_LOG_SUM: return number_log(p, row_total(e, function, r, row));
    case PML_REDUCE_L2: return number_root(p, row_total(e, function, r, row), 2);
    case PML_REDUCE_AVERAGE:
      return number_divide(p, row_total(e, function, r, row), number_exact((double)r->length));
    default: return row_total(e, function, r, row);
  }
}

void evaluate_reduce(const evaluation *e) {
  pml_reduce_function function = (pml_reduce_function)field_number(
      e->desc, "function",
      e->desc->type == PML_OPERATOR_ARGMIN ? PML_REDUCE_ARGMIN : PML_REDUCE_ARGMAX);
  bool last = uint_field(e, "axis_direction") == PML_AXIS_DECREASING;
  rows r = rows_over(e->scratch, &e->input->shape, axes_field(e->desc, e->input->shape.rank));
  for (size_t row = 0; row < r.count; row++)
    e->output->items[row] = reduce_row(e, function, last, &r, row);
}

void evaluate_scan(const evaluation *e) {
  const pml_cumulative_desc *scan = e->desc->desc;
  rows r = rows_over(e->scratch, &e->input->shape, 1u << scan->axis);
  for (size_t row = 0; row < r.count; row++) {
    accumulator a =
        accumulator_start(e, e->desc->type == PML_OPERATOR_CUMULATIVE_PRODUCT, e->whole);
    for (size_t step = 0; step < r.length; step++) {
      size_t i = scan->axis_direction == PML_AXIS_DECREASING ? r.length - 1 - step : step;
      number before = accumulated(&a);
      accumulate(&a, *row_at(e->input, &r, row, i));
      *row_at(e->output, &r, row, i) = scan->exclusive ? before : accumulated(&a);
    }
  }
}

typedef struct candidate {
  number value;
  pml_data_type type;
  int direction;
  size_t position;
} candidate;

static int compare_candidates(const void *first, const void *second) {
  const candidate *a = first, *b = second;
  int order = number_compare(a->type, a->value, b->value) * a->direction;
  return order ? order : (a->position > b->position) - (a->position < b->position);
}

static bool place_is_certain(const candidate *sorted, size_t count, size_t place, double error) {
  number x = sorted[place].value;
  x.error = 2 * error;
  return (place == 0 || number_order_is_certain(sorted->type, x, sorted[place - 1].value)) &&
         (place + 1 == count || number_order_is_certain(sorted->type, x, sorted[place + 1].value));
}

void evaluate_top_k(const evaluation *e) {
  uint32_t axes = 1u << uint_field(e, "axis");
  bool largest =
      field_number(e->desc, "axis_direction", PML_AXIS_DECREASING) == PML_AXIS_DECREASING;
  rows from = rows_over(e->scratch, &e->input->shape, axes);
  rows to = rows_over(e->scratch, &e->output->shape, axes);
  candidate *sorted = NEW(e->scratch, candidate, from.length);
  for (size_t row = 0; row < from.count; row++) {
    double error = 0;
    for (size_t i = 0; i < from.length; i++) {
      sorted[i] =
          (candidate){*row_at(e->input, &from, row, i), e->input->type, largest ? -1 : 1, i};
      error = fmax(error, sorted[i].value.error);
    }
    qsort(sorted, from.length, sizeof *sorted, compare_candidates);
    for (size_t i = 0; i < to.length; i++) {
      *row_at(e->output, &to, row, i) =
          (number){.integer = sorted[i].value.integer, .error = error};
      *row_at(e->outputs[1], &to, row, i) = place_is_certain(sorted, from.length, i, error)
                                                ? number_integer(sorted[i].position)
                                                : number_unknown();
    }
  }
}
