#include <math.h>

#include "base/data_type.h"
#include "base/half.h"
#include "tests/support/check.h"

static void halves_round_to_nearest_even_at_every_boundary(void **state) {
  (void)state;
  for (uint16_t bits = 0; bits < 0x7bff; bits++) {
    double low = half_to_float(bits), middle = (low + half_to_float(bits + 1)) / 2;
    assert_int_equal(half_from_double(low), bits);
    assert_int_equal(half_from_double(-low), bits | 0x8000);
    assert_int_equal(half_from_double(nextafter(middle, 0)), bits);
    assert_int_equal(half_from_double(middle), bits + (bits & 1));
    assert_int_equal(half_from_double(nextafter(middle, INFINITY)), bits + 1);
  }
}

static void halves_overflow_to_infinity_and_keep_nan(void **state) {
  (void)state;
  assert_true(half_to_float(0x3c00) == 1 && half_to_float(1) == 0x1p-24f);
  assert_int_equal(half_from_double(65519.99), 0x7bff);
  assert_int_equal(half_from_double(65520), 0x7c00);
  assert_int_equal(half_from_double(-1e300), 0xfc00);
  assert_true(isnan(half_to_float(half_from_double(NAN))));
}

static int64_t cast_double(double value, pml_data_type type) {
  return scalar_to_int64(type,
                         scalar_cast(scalar_from_double(PML_FLOAT64, value), PML_FLOAT64, type));
}

static void floats_truncate_and_saturate_as_integers(void **state) {
  (void)state;
  assert_int_equal(cast_double(-2.9, PML_INT32), -2);
  assert_int_equal(cast_double(1e10, PML_INT32), INT32_MAX);
  assert_int_equal(cast_double(0x1p63, PML_INT64), INT64_MAX);
  assert_int_equal(cast_double(-1, PML_UINT32), 0);
  assert_int_equal(cast_double(NAN, PML_INT16), 0);
}

static void integers_keep_their_low_bits(void **state) {
  (void)state;
  pml_scalar wide = scalar_from_int64(PML_INT64, 0x1000001ff);
  assert_int_equal(scalar_to_int64(PML_INT8, scalar_cast(wide, PML_INT64, PML_INT8)), -1);
  assert_int_equal(scalar_to_int64(PML_UINT16, scalar_cast(wide, PML_INT64, PML_UINT16)), 0x1ff);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(halves_round_to_nearest_even_at_every_boundary),
      cmocka_unit_test(halves_overflow_to_infinity_and_keep_nan),
      cmocka_unit_test(floats_truncate_and_saturate_as_integers),
      cmocka_unit_test(integers_keep_their_low_bits),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
