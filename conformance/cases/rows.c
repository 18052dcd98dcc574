/* Recipes for operators that work along axes: reductions, scans, softmax and normalizations. */
#include "conformance/cases/recipes.h"

/* Mostly around zero, and sometimes far from it, where careless formulas cancel or overflow. */
static content row_values(draft *d, size_t length, double far) {
  double center = unusual(d, 4) ? far : 0, reach = PICK(d, double, 1, 4, 30);
  return with_specials(d, UNIFORM(center - reach, center + reach), 3 * length);
}

void softmax_recipe(draft *d) {
  shape s = main_shape(d, has(d, "axes") ? 1 : 2, PML_MAX_RANK);
  size_t length = s.sizes[s.rank - 1];
  if (has(d, "axes")) {
    shape kept = pick_axes(d, s);
    length = shape_count(&s) / shape_count(&kept);
  } else {
    s.sizes[s.rank - 2] = (uint32_t)shape_product(&s, 0, s.rank - 1);
    for (uint32_t axis = 0; axis + 2 < s.rank; axis++) s.sizes[axis] = 1;
  }
  bool hard = d->desc->type == PML_OPERATOR_ACTIVATION_HARDMAX ||
              d->desc->type == PML_OPERATOR_ACTIVATION_HARDMAX1;
  double far = one_in(d, 2) ? 200 : -200;
  add_input(d, "input", d->type, s, hard ? tied_values(d, length) : row_values(d, length, far));
  add_output(d, "output", d->type, s);
}

/* Long products must neither vanish nor overflow. */
static content factors(draft *d, size_t length) {
  if (!data_type_is_float(d->type))
    return length < 8 ? WHOLE(-9, 9) : LITERALS(d, 3, 1, 5, -7, 9, 1, 11, 101, 3, 13, 1, 7, 15);
  double reach = 1.5 / sqrt((double)length + 2), center = one_in(d, 3) ? -1 : 1;
  return with_specials(d, UNIFORM(center - reach, center + reach), 3 * length);
}

static content terms(draft *d, size_t length) {
  if (!data_type_is_float(d->type)) return any_values(d, d->type);
  return one_in(d, 3) ? WHOLE(-3, 3) : row_values(d, length, 3);
}

static bool needs_floats(pml_reduce_function function) {
  return function == PML_REDUCE_AVERAGE || function == PML_REDUCE_L2 ||
         function == PML_REDUCE_LOG_SUM || function == PML_REDUCE_LOG_SUM_EXP;
}

static content reduced_values(draft *d, pml_reduce_function function, size_t length) {
  switch (function) {
    case PML_REDUCE_ARGMAX:
    case PML_REDUCE_ARGMIN:
    case PML_REDUCE_MAX:
    case PML_REDUCE_MIN: return tied_values(d, length);
    case PML_REDUCE_MULTIPLY: return factors(d, length);
    case PML_REDUCE_LOG_SUM: return with_specials(d, UNIFORM(-0.5, 3), 3 * length);
    case PML_REDUCE_LOG_SUM_EXP: return row_values(d, length, 200);
    default: return terms(d, length);
  }
}

void reduce_recipe(draft *d) {
  while (!data_type_is_float(d->type) && needs_floats(get(d, "function")))
    set(d, "function", between(d, PML_REDUCE_ARGMAX, PML_REDUCE_SUM_SQUARE));
  pml_reduce_function function = get(d, "function");
  bool positions = function == PML_REDUCE_ARGMAX || function == PML_REDUCE_ARGMIN;
  shape s = main_shape(d, 1, PML_MAX_RANK), kept = pick_axes(d, s);
  add_input(d, "input", d->type, s,
            reduced_values(d, function, shape_count(&s) / shape_count(&kept)));
  add_output(d, "output", positions ? pick_type(d, INDEX_TYPES, PML_UINT32) : d->type, kept);
}

void scan_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK);
  uint32_t length = s.sizes[pick_axis(d, s.rank)];
  bool multiplies = d->desc->type == PML_OPERATOR_CUMULATIVE_PRODUCT;
  add_input(d, "input", d->type, s, (multiplies ? factors : terms)(d, length));
  add_output(d, "output", d->type, s);
}

void top_k_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK), top = s;
  uint32_t axis = pick_axis(d, s.rank), length = s.sizes[axis];
  top.sizes[axis] = one_in(d, 5) ? length : between(d, 1, one_in(d, 2) ? length : MIN(length, 8));
  /* More than one workgroup can sort. */
  if (length > 4096 && d->variant % 2) top.sizes[axis] = MAX(top.sizes[axis], 4096);
  set(d, "k", top.sizes[axis]);
  add_input(d, "input", d->type, s, tied_values(d, length));
  add_output(d, "output_value", d->type, top);
  add_output(d, "output_index", pick_type(d, INDEX_TYPES, PML_UINT32), top);
}

void value_scale_recipe(draft *d) {
  shape s = image_shape(d, 4, 4);
  if (s.sizes[1] != 1) s.sizes[1] = s.sizes[1] < 3 || one_in(d, 4) ? 1 : 3;
  float biases[3];
  for (uint32_t i = 0; i < 3; i++) biases[i] = (float)real_between(d, -2, 2);
  set_list(d, "bias", s.sizes[1], biases);
  set(d, "scale", real_between(d, -2, 2));
  add_input(d, "input", d->type, s, row_values(d, 4, 100));
  add_output(d, "output", d->type, s);
}

static shape per_channel(shape s) {
  for (uint32_t axis = 0; axis < s.rank; axis++)
    if (axis != 1) s.sizes[axis] = 1;
  return s;
}

static void finish_normalization(draft *d, shape s) {
  set(d, "epsilon", PICK(d, double, 1e-5, 1e-5, 1e-3, 0.25));
  add_output(d, "output", d->type, s);
  maybe_fuse(d);
}

void batch_normalization_recipe(draft *d) {
  shape s = one_in(d, 3) ? main_shape(d, 1, PML_MAX_RANK) : image_shape(d, 3, 5);
  add_input(d, "input", d->type, s, row_values(d, 4, 100));
  const char *const fields[] = {"mean", "variance", "scale", "bias"};
  bool irregular = unusual(d, 4);
  for (size_t i = 0; i < COUNT_OF(fields); i++)
    add_weight(d, fields[i], d->type, irregular ? collapse_some(d, s) : per_channel(s),
               i == 1 ? UNIFORM(0.05, 3) : UNIFORM(-1.5, 1.5));
  finish_normalization(d, s);
}

void mean_variance_recipe(draft *d) {
  shape s = has(d, "axes") ? main_shape(d, 1, PML_MAX_RANK) : image_shape(d, 4, 4);
  shape kept = has(d, "axes") ? pick_axes(d, s) : SHAPE(s.sizes[0]), along = s;
  for (uint32_t axis = 0; axis < kept.rank; axis++) along.sizes[axis] /= kept.sizes[axis];
  if (one_in(d, 2)) set(d, has(d, "use_variance") ? "use_variance" : "normalize_variance", true);
  add_input(d, "input", d->type, s, row_values(d, shape_count(&along), 100));
  const char *const fields[] = {"scale", "bias"};
  shape usual = has(d, "axes") ? along : per_channel(s);
  for (size_t i = 0; i < COUNT_OF(fields); i++)
    if (!unusual(d, 3))
      add_weight(d, fields[i], d->type, unusual(d, 4) ? collapse_some(d, s) : usual,
                 UNIFORM(-2, 2));
  finish_normalization(d, s);
}

void local_response_recipe(draft *d) {
  shape s = image_shape(d, 4, 4);
  set(d, "local_size", between(d, 1, 6));
  set(d, "alpha", PICK(d, double, 1e-4, 0.05, 0.7));
  set(d, "beta", PICK(d, double, 0.75, 0.75, 0.5, 1, 1.3));
  set(d, "bias", PICK(d, double, 1, 2, 0.3));
  add_input(d, "input", d->type, s, row_values(d, 30, 3));
  add_output(d, "output", d->type, s);
}

void lp_normalization_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK);
  uint32_t length = s.sizes[pick_axis(d, s.rank)];
  set(d, "p", between(d, 1, 2));
  set(d, "epsilon", PICK(d, double, 1e-12, 1e-5, 4));
  add_input(d, "input", d->type, s, one_in(d, 4) ? WHOLE(0, 1) : row_values(d, length, 300));
  add_output(d, "output", d->type, s);
}
