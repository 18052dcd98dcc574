/* What the cpu provider promises beyond conformance, on each instruction set of this processor. */
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdbool.h>

#include "base/numeric.h"
#include "tests/support/check.h"

enum { COUNT = 1 << 17 };

static pml_instance *instance;
static float x[COUNT], y[COUNT], results[COUNT];

static pml_status open_device(const char *key, const char *value, pml_device **out_device) {
  pml_device_desc desc = {sizeof desc, .providers = "cpu", .option_count = 1,
                          .options = &(pml_option){"cpu", key, value}};
  return pml_device_create(instance, &desc, out_device);
}

/* Runs one operator from x, and y if it has two inputs, to `results`. */
static void run(pml_device *device, const pml_operator_desc *desc, uint32_t input_count) {
  pml_builder *builder;
  pml_graph *graph;
  pml_session *session;
  pml_value inputs[2];
  assert_ok(pml_device_create_builder(device, &builder));
  for (uint32_t i = 0; i < input_count; i++)
    inputs[i] = pml_builder_input(builder, i ? "y" : "x", PML_FLOAT32, 1, &(uint32_t){COUNT});
  pml_builder_output(builder, "results",
                     pml_builder_add_node(builder, NULL, desc, input_count, inputs, 0, NULL));
  assert_ok(pml_builder_finish(builder, &graph));
  assert_ok(pml_session_create(graph, 0, NULL, &session));
  assert_ok(pml_session_run(session, (const void *[]){x, y}, (void *[]){results}));
  pml_release(session);
  pml_release(graph);
  pml_release(builder);
}

/* A quarter each: any bit pattern, and even steps up to 1, 12 and 100. Then the special values. */
static void fill_arguments(void) {
  static const float spans[] = {1, 12, 100};
  static const float special[] = {0,   -0.0f,   1,        -1,      INFINITY, -INFINITY,
                                  NAN, FLT_MAX, -FLT_MAX, FLT_MIN, 0.5f,     2};
  for (uint32_t i = 0; i < COUNT; i++) {
    uint32_t bits = i * 2654435761u;
    memcpy(&x[i], &bits, sizeof bits);
    if (i % 4) x[i] = spans[i % 4 - 1] * (2.0f * (float)i / COUNT - 1);
    y[i] = i % 3 ? (float)(bits >> 8) * 0x1p-19f - 16 : (float)(bits % 41) - 20;
  }
  for (size_t i = 0; i < COUNT_OF(special) * COUNT_OF(special); i++) {
    x[i] = special[i / COUNT_OF(special)];
    y[i] = special[i % COUNT_OF(special)];
  }
}

static double sigmoid(double a) {
  return 1 / (1 + exp(-a));
}

static double gelu(double a) {
  return a / 2 * erfc(-a * M_SQRT1_2);
}

static double softplus(double a) {
  return a > 0 ? a + log1p(exp(-a)) : log1p(exp(a));
}

static double elu(double a) {
  return a > 0 ? a : expm1(a);
}

/* In units of the last place of `expected`. Results below 1e-36 may be flushed. */
static double error_in_ulps(float actual, double expected) {
  if (isnan(expected) || isinf((float)expected))
    return (isnan(expected) ? isnan(actual) : actual == (float)expected) ? 0 : INFINITY;
  if (fabs(actual - expected) < 1e-36) return 0;
  return isnan(actual) ? INFINITY : fabs(actual - expected) / ldexp(1, ilogb(expected) - 23);
}

typedef struct function {
  pml_operator_desc desc;
  double ulps;
  double (*unary)(double), (*binary)(double, double);
} function;

static const function functions[] = {
    {{PML_OPERATOR_ELEMENT_WISE_EXP}, 1.5, exp},
    {{PML_OPERATOR_ELEMENT_WISE_LOG}, 1.5, log},
    {{PML_OPERATOR_ELEMENT_WISE_SQRT}, 0.5, sqrt},
    {{PML_OPERATOR_ELEMENT_WISE_FLOOR}, 0, floor},
    {{PML_OPERATOR_ELEMENT_WISE_CEIL}, 0, ceil},
    {{PML_OPERATOR_ELEMENT_WISE_ROUND}, 0, rint},
    {{PML_OPERATOR_ELEMENT_WISE_SIN}, 3, sin},
    {{PML_OPERATOR_ELEMENT_WISE_COS}, 3, cos},
    {{PML_OPERATOR_ELEMENT_WISE_TAN}, 4, tan},
    {{PML_OPERATOR_ELEMENT_WISE_ASIN}, 3, asin},
    {{PML_OPERATOR_ELEMENT_WISE_ACOS}, 3, acos},
    {{PML_OPERATOR_ELEMENT_WISE_ATAN}, 3, atan},
    {{PML_OPERATOR_ELEMENT_WISE_SINH}, 3, sinh},
    {{PML_OPERATOR_ELEMENT_WISE_COSH}, 3, cosh},
    {{PML_OPERATOR_ELEMENT_WISE_TANH}, 3, tanh},
    {{PML_OPERATOR_ELEMENT_WISE_ASINH}, 3, asinh},
    {{PML_OPERATOR_ELEMENT_WISE_ACOSH}, 3, acosh},
    {{PML_OPERATOR_ELEMENT_WISE_ATANH}, 3, atanh},
    {{PML_OPERATOR_ELEMENT_WISE_ERF}, 3, erf},
    {{PML_OPERATOR_ACTIVATION_SIGMOID}, 3, sigmoid},
    {{PML_OPERATOR_ACTIVATION_GELU}, 3, gelu},
    {{PML_OPERATOR_ACTIVATION_SOFTPLUS, &(pml_activation_softplus_desc){.steepness = 1}},
     3,
     softplus},
    {{PML_OPERATOR_ACTIVATION_ELU, &(pml_alpha_activation_desc){.alpha = 1}}, 3, elu},
    {{PML_OPERATOR_ELEMENT_WISE_POW}, 3, NULL, pow},
    {{PML_OPERATOR_ELEMENT_WISE_MODULUS_TRUNCATE}, 0, NULL, fmod},
};

static bool is_accurate(pml_device *device, const function *f, const char *isa) {
  double worst = 0;
  size_t where = 0;
  run(device, &f->desc, f->binary ? 2 : 1);
  for (size_t i = 0; i < COUNT; i++) {
    double error = error_in_ulps(results[i], f->binary ? f->binary(x[i], y[i]) : f->unary(x[i]));
    /* Gelu's negative tail is held to the precision of its argument. */
    if (f->unary == gelu && x[i] < 0 && results[i] != 0) error *= fabs(gelu(x[i]) / x[i]);
    if (error > worst) worst = error, where = i;
  }
  if (worst > f->ulps)
    print_error("%s, %s: %g and %g give %.9g, off by %.2f ulp\n", isa,
                pml_operator_schema_of(f->desc.type)->name, x[where], y[where], results[where],
                worst);
  return worst <= f->ulps;
}

static void vector_functions_are_accurate(void **state) {
  (void)state;
  static const char *const isas[] = {"avx512", "avx2", "baseline"};
  size_t failures = 0;
  fill_arguments();
  for (size_t i = 0; i < COUNT_OF(isas); i++) {
    pml_device *device;
    pml_status status = open_device("isa", isas[i], &device);
    if (status == PML_ERROR_UNSUPPORTED && i + 1 < COUNT_OF(isas)) continue;
    assert_ok(status);
    for (size_t j = 0; j < COUNT_OF(functions); j++)
      failures += !is_accurate(device, &functions[j], isas[i]);
    pml_release(device);
  }
  assert_int_equal(failures, 0);
}

static float sum_on(const char *threads) {
  pml_reduce_desc sum = {PML_REDUCE_SUM, .axis_count = 1, .axes = &(uint32_t){0}};
  pml_device *device;
  assert_ok(open_device("threads", threads, &device));
  run(device, &(pml_operator_desc){PML_OPERATOR_REDUCE, &sum}, 1);
  pml_release(device);
  return results[0];
}

static void long_sums_are_accurate_and_alike_on_any_threads(void **state) {
  (void)state;
  for (size_t i = 0; i < COUNT; i++) x[i] = 0.1f;
  float alone = sum_on("1");
  assert_true(error_in_ulps(alone, COUNT * (double)0.1f) < 16);
  assert_true(sum_on("3") == alone);
}

static void the_callers_rounding_mode_is_ignored_and_kept(void **state) {
  (void)state;
  pml_device *device;
  assert_ok(open_device("threads", "3", &device));
  for (size_t i = 0; i < COUNT; i++) x[i] = 1, y[i] = 1e-30f;
  fesetround(FE_UPWARD);
  run(device, &(pml_operator_desc){PML_OPERATOR_ELEMENT_WISE_ADD}, 2);
  volatile float upward = *(volatile float *)x + y[0];
  fesetround(FE_TONEAREST);
  pml_release(device);
  assert_true(upward > 1);
  assert_memory_equal(results, x, sizeof x);
}

static void bad_options_are_named(void **state) {
  (void)state;
  pml_device *device;
  assert_fails(open_device("threads", "-1", &device), PML_ERROR_INVALID_ARGUMENT, "\"-1\"");
  assert_fails(open_device("threads", "2x", &device), PML_ERROR_INVALID_ARGUMENT, "\"2x\"");
  assert_fails(open_device("isa", "mmx", &device), PML_ERROR_INVALID_ARGUMENT, "\"mmx\"");
  assert_fails(open_device("speed", "11", &device), PML_ERROR_INVALID_ARGUMENT, "\"speed\"");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(vector_functions_are_accurate),
      cmocka_unit_test(long_sums_are_accurate_and_alike_on_any_threads),
      cmocka_unit_test(the_callers_rounding_mode_is_ignored_and_kept),
      cmocka_unit_test(bad_options_are_named),
  };
  if (pml_instance_create(NULL, &instance) != PML_OK) return 1;
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  pml_release(instance);
  return failures;
}
