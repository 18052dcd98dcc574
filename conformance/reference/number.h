/* The reference's arithmetic: every value carries a bound on how far a right answer may be from it.
 * docs/conformance.md states the rules. */
#ifndef CONFORMANCE_REFERENCE_NUMBER_H
#define CONFORMANCE_REFERENCE_NUMBER_H

#include <math.h>

#include "base/data_type.h"

typedef struct number {
  union {
    double real;
    uint64_t integer; /* sign- or zero-extended */
  };
  double error;     /* infinite if any answer is right; else 0 for an integer that is an operand */
  bool signed_zero; /* if it is zero, the sign counts; only copying keeps this */
  bool overflowed;  /* infinite only because of the format's range */
} number;

/* The format that an operator computes in. */
typedef struct precision {
  double ulp;          /* of 1 */
  double tiny;         /* covers subnormals that are flushed to zero */
  double largest;      /* finite */
  bool repeated_terms; /* the terms of a sum may repeat, so that its roundings all go one way */
} precision;

const precision *precision_for(pml_data_type type);
extern const precision half_precision;

/* The most that rounding to float16 or bfloat16 changes a value of this size. */
static inline double rounding_to_16_bits(pml_data_type type, double magnitude) {
  return fmax(data_type_epsilon(type) / 2 * magnitude, type == PML_FLOAT16 ? 0x1p-25 : 0x1p-126);
}

/* What an elementary function may be off by, in ulps of its result. */
enum { FUNCTION_ULPS = 8 };

static inline number number_exact(double real) {
  return (number){.real = real};
}
static inline number number_integer(uint64_t integer) {
  return (number){.integer = integer};
}
static inline number number_unknown(void) {
  return (number){.error = INFINITY};
}
static inline bool number_is_unknown(number x) {
  return x.error == INFINITY;
}

number number_from_scalar(pml_data_type type, pml_scalar value);
pml_scalar number_to_scalar(pml_data_type type, number x);

/* Keeps the bits that fit an integer type. */
number number_wrap(pml_data_type type, uint64_t integer);

/* The Cast operator. */
number number_cast(number x, pml_data_type from, pml_data_type to);

/* Orders two values of any type, with NaN above every number. */
int number_compare(pml_data_type type, number a, number b);

/* Whether every value within the two bounds would compare that way. */
bool number_order_is_certain(pml_data_type type, number a, number b);

static inline bool number_is_nan(pml_data_type type, number x) {
  return data_type_is_float(type) && isnan(x.real);
}

/* Both take any type, and propagate NaN. */
number number_max(pml_data_type type, number a, number b);
number number_min(pml_data_type type, number a, number b);

/* The rest is for floats. */

/* A result with an inherited error, and some ulps of its own. */
number number_inexact(const precision *p, double real, double inherited, double ulps);

/* Adds some ulps of `magnitude` to the bound of a finite value. */
number number_widen(const precision *p, number x, double ulps, double magnitude);

number number_negate(number x);
number number_abs(number x);
number number_add(const precision *p, number a, number b);
number number_subtract(const precision *p, number a, number b);
number number_multiply(const precision *p, number a, number b);
number number_divide(const precision *p, number a, number b);
number number_power(const precision *p, number base, number exponent);
number number_exp(const precision *p, number x);
number number_log(const precision *p, number x);

/* The `degree`th root of a value that cannot be negative, whatever its bound says. */
number number_root(const precision *p, number x, uint32_t degree);

/* f(x), bounded by f at the two ends of x's range. */
number number_through(double (*f)(double), number x);

/* The same for an approximated function, which adds FUNCTION_ULPS of |f(x)| + `absolute`. */
number number_function(const precision *p, double (*f)(double), number x, double absolute);

/* A sum in any order. It starts zeroed. */
typedef struct sum {
  double total, magnitude, inherited;
  uint64_t count;
} sum;

static inline void sum_add(sum *s, number x) {
  s->total += x.real;
  s->magnitude += fabs(x.real);
  s->inherited += x.error;
  s->count++;
}

static inline double product_error(const number *a, const number *b) {
  return fabs(a->real) * b->error + (fabs(b->real) + b->error) * a->error;
}

static inline void sum_add_product(sum *s, const number *a, const number *b) {
  sum_add(s, number_exact(a->real * b->real));
  if (a->error + b->error != 0) s->inherited += product_error(a, b);
}

number sum_result(const precision *p, const sum *s);

/* The same for whole numbers, which add up exactly in any order while the format holds them. */
number whole_sum_result(const precision *p, const sum *s);

#endif
