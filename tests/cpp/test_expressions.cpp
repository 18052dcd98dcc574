// The C++ layer: each function's values, its lifetimes and its errors.
#include <cmath>
#include <csetjmp>
#include <cstdarg>
#include <cstring>

#include <portml/portml.hpp>

extern "C" {
#include <cmocka.h>
}

using namespace pml;
using Floats = std::vector<float>;

namespace {

const float six[] = {1, -2, 3, -4, 5, -6};

// Applies a function to those six as a picture of 2 by 3.
template <typename Function> void expect(Function function, const Floats &expected) {
  Builder builder(Device::open("cpu"));
  Expression y = cast(function(builder.input("x", PML_FLOAT32, {1, 1, 2, 3})), PML_FLOAT32);
  size_t count = 1;
  for (uint32_t size : y.sizes()) count *= size;
  assert_int_equal(count, expected.size());
  Floats found(count);
  Session(builder.finish({{"y", y}})).run({six}, {found.data()});
  for (size_t i = 0; i < count; i++) assert_float_equal(found[i], expected[i], 1e-4f);
}
#define EXPECT(formula, ...) expect([&](const Expression &x) { return formula; }, {__VA_ARGS__})

template <typename Function> void expect_refusal(Function function, const char *words) {
  Builder builder(Device::open("cpu"));
  try {
    function(builder.input("x", PML_FLOAT32, {1, 1, 2, 3}));
  } catch (const Error &error) {
    assert_int_equal(error.status(), PML_ERROR_INVALID_ARGUMENT);
    if (!std::strstr(error.what(), words)) fail_msg("%s", error.what());
    return;
  }
  fail_msg("nothing said \"%s\"", words);
}
#define REFUSED(formula, words) expect_refusal([&](const Expression &x) { formula; }, words)

void arithmetic(void **) {
  EXPECT(-x + x * x - x / abs(x), -1, 7, 5, 21, 19, 43);
  EXPECT((1 - x) * 2 + 3, 3, 9, -1, 13, -5, 17);
  EXPECT(1 + 2 * (x - 1), 1, -5, 5, -9, 9, -13);
  EXPECT(where(x > -x, minimum(x, 4 - x), maximum(x, x * 0.5f)), 1, -1, 1, -2, -1, -3);
  EXPECT(cast(x < -x, PML_FLOAT32) - cast(equal(x, x * x), PML_FLOAT32), -1, 1, 0, 1, 0, 1);
  EXPECT(log(exp(relu(x))) + sqrt(x * x), 2, 2, 6, 4, 10, 6);
  EXPECT(tanh(x) - 2 * sigmoid(2 * x) + gelu(10 * x), 9, -1, 29, -1, 49, -1);
}

void layouts_and_folds(void **) {
  EXPECT(matmul(x, transpose(x, {0, 1, 3, 2})), 14, -32, -32, 77);
  EXPECT(reduce(reshape(x, {3, 2}), PML_REDUCE_SUM, {0}), 9, -12);
  EXPECT(broadcast(reduce(x, PML_REDUCE_MAX, {2, 3}), {1, 1, 1, 2}), 5, 5);
  EXPECT(reduce(join({x, -x}, 1), PML_REDUCE_MIN, {2, 3}), -6, -5);
  EXPECT(softmax(x * 100, {3}), 0, 0, 1, 0, 1, 0);
}

void windows(void **) {
  EXPECT(convolution(x, x), 91);
  EXPECT(convolution(x, x, reduce(x, PML_REDUCE_MAX, {2, 3}), Window().padding({0, 0}, {1, 0})), 96,
         -27);
  EXPECT(convolution(reshape(x, {1, 2, 1, 3}), reshape(x, {2, 1, 1, 3}), {}, {}, 2), 14, 77);
  EXPECT(max_pooling(x, {1, 2}, Window().dilations({1, 2})), 3, -4);
  EXPECT(average_pooling(x, {2, 2}, Window().strides({1, 2}).padding({0, 1})), -1.5f, 0);
  EXPECT(average_pooling(x, {2, 2}, Window().strides({1, 2}).padding({0, 1}), true), -0.75f, 0);
}

void any_operator(void **) {
  const pml_top_k_desc desc = {nullptr, nullptr, nullptr, 3, 1};
  EXPECT(node_outputs(PML_OPERATOR_TOP_K, &desc, {x}, 2)[1], 2, 1);
}

void mistakes_throw(void **) {
  Builder other(Device::open("cpu"));
  REFUSED(x + reshape(x, {3, 2}), "[3,2]");
  REFUSED(x + other.input("z", PML_FLOAT32, {1}), "another graph");
  REFUSED(other.finish({{"y", x}}), "another graph");
  REFUSED(convolution(x, x, {}, Window().strides({2})), "strides must have 2 entries");
  REFUSED(transpose(x, {1, 0}), "every axis");
  REFUSED(Expression() + x, "first input");
  REFUSED(convolution({}, x), "empty");
  Builder builder(Device::open("cpu"));
  Session session(builder.finish({{"y", -builder.input("x", PML_FLOAT32, {6})}}));
  REFUSED(session.run({&x}, {}), "one pointer for each");
}

void an_expression_outlives_its_builder(void **) {
  Expression kept = Builder(Device::open("cpu")).input("x", PML_INT32, {2, 3}), copy = kept;
  kept = -kept;
  assert_true((kept + copy).sizes() == Sizes({2, 3}));
  assert_int_equal(kept.type(), PML_INT32);
}

} // namespace

int main() {
  const CMUnitTest tests[] = {
      cmocka_unit_test(arithmetic),     cmocka_unit_test(layouts_and_folds),
      cmocka_unit_test(windows),        cmocka_unit_test(any_operator),
      cmocka_unit_test(mistakes_throw), cmocka_unit_test(an_expression_outlives_its_builder)};
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
