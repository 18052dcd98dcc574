#include "providers/cpu/operation_loops.h"
#include "providers/cpu/vector_functions.h"
#include "providers/cpu/vector_types.h"

/* NOLINTBEGIN(misc-redundant-expression) */

/* Each list is X(opcode, argument count, formula). */
#define ARITHMETIC(X, t)                                                                           \
  X(t, ADD, 2, a + b)                                                                              \
  X(t, SUBTRACT, 2, a - b)                                                                         \
  X(t, MULTIPLY, 2, (a * b))                                                                       \
  X(t, NEGATE, 1, -a)                                                                              \
  X(t, EQUAL, 2, (a == b) & 1)

#define ORDER(X, t)                                                                                \
  X(t, LESS, 2, (a < b) & 1)                                                                       \
  X(t, LESS_EQUAL, 2, (a <= b) & 1)

#define FLOAT32_FORMULAS(X, t)                                                                     \
  ARITHMETIC(X, t)                                                                                 \
  ORDER(X, t)                                                                                      \
  X(t, IS_NAN, 1, vector_is_nan(a) & 1)                                                            \
  X(t, DIVIDE, 2, a / b)                                                                           \
  X(t, REMAINDER, 2, vector_remainder(a, b))                                                       \
  X(t, POWER, 2, vector_pow(a, b))                                                                 \
  X(t, MIN, 2, vector_min_or_nan(a, b))                                                            \
  X(t, MAX, 2, vector_max_or_nan(a, b))                                                            \
  X(t, ABS, 1, vector_abs(a))                                                                      \
  X(t, FLOOR, 1, vector_floor(a))                                                                  \
  X(t, CEIL, 1, vector_ceil(a))                                                                    \
  X(t, TRUNCATE, 1, vector_truncate(a))                                                            \
  X(t, ROUND, 1, vector_round(a))                                                                  \
  X(t, SQRT, 1, vector_sqrt(a))                                                                    \
  X(t, EXP, 1, vector_exp(a))                                                                      \
  X(t, EXPM1, 1, vector_expm1(a))                                                                  \
  X(t, LOG, 1, vector_log(a))                                                                      \
  X(t, LOG1P, 1, vector_log1p(a))                                                                  \
  X(t, SIN, 1, shifted_sine(a, 0))                                                                 \
  X(t, COS, 1, shifted_sine(a, 1))                                                                 \
  X(t, TAN, 1, vector_tan(a))                                                                      \
  X(t, ASIN, 1, vector_asin(a))                                                                    \
  X(t, ACOS, 1, vector_acos(a))                                                                    \
  X(t, ATAN, 1, vector_atan(a))                                                                    \
  X(t, SINH, 1, vector_sinh(a))                                                                    \
  X(t, COSH, 1, vector_cosh(a))                                                                    \
  X(t, TANH, 1, vector_tanh(a))                                                                    \
  X(t, ASINH, 1, vector_asinh(a))                                                                  \
  X(t, ACOSH, 1, vector_acosh(a))                                                                  \
  X(t, ATANH, 1, vector_atanh(a))                                                                  \
  X(t, ERF, 1, vector_erf(a))                                                                      \
  X(t, SIGMOID, 1, vector_sigmoid(a))                                                              \
  X(t, GELU, 1, vector_gelu(a))

#define FLOAT64_FORMULAS(X, t)                                                                     \
  ARITHMETIC(X, t)                                                                                 \
  ORDER(X, t)                                                                                      \
  X(t, IS_NAN, 1, double_is_nan(a) & 1)                                                            \
  X(t, DIVIDE, 2, a / b)                                                                           \
  X(t, MIN, 2, double_min(a, b))                                                                   \
  X(t, MAX, 2, double_max(a, b))                                                                   \
  X(t, ABS, 1, (vlong)a &INT64_MAX)

#define INTEGER_FORMULAS(X, t)                                                                     \
  ORDER(X, t)                                                                                      \
  X(t, MIN, 2, INTEGER_MIN(a, b))                                                                  \
  X(t, MAX, 2, INTEGER_MAX(a, b))                                                                  \
  X(t, SHIFT_RIGHT, 2, a >> (b & (8 * sizeof a[0] - 1)))

/* Signed types share those that do not depend on the sign. */
#define UNSIGNED_FORMULAS(X, t)                                                                    \
  ARITHMETIC(X, t)                                                                                 \
  INTEGER_FORMULAS(X, t)                                                                           \
  X(t, SELECT, 3, VECTOR_SELECT(a == 0, c, b))                                                     \
  X(t, IS_NAN, 1, a & 0)                                                                           \
  X(t, ABS, 1, a)                                                                                  \
  X(t, AND, 2, (a & b))                                                                            \
  X(t, OR, 2, a | b)                                                                               \
  X(t, XOR, 2, a ^ b)                                                                              \
  X(t, SHIFT_LEFT, 2, a << (b & (8 * sizeof a[0] - 1)))

#define INT32_FORMULAS(X, t)                                                                       \
  INTEGER_FORMULAS(X, t)                                                                           \
  X(t, ABS, 1, VECTOR_SELECT(a < 0, -(vuint)a, a))                                                 \
  X(t, DIVIDE, 2, divide_int32(a, b))                                                              \
  X(t, REMAINDER, 2, ((vuint)a - (vuint)divide_int32(a, b) * (vuint)b) & (vuint)(b != 0))

#define INT64_FORMULAS(X, t)                                                                       \
  INTEGER_FORMULAS(X, t)                                                                           \
  X(t, ABS, 1, VECTOR_SELECT(a < 0, -(vulong)a, a))

/* These are X(opcode, formula), one element at a time. */
#define FLOAT64_CALLS(X, t)                                                                        \
  X(t, REMAINDER, fmod(a, b))                                                                      \
  X(t, POWER, pow(a, b))                                                                           \
  X(t, FLOOR, floor(a))                                                                            \
  X(t, CEIL, ceil(a))                                                                              \
  X(t, TRUNCATE, trunc(a))                                                                         \
  X(t, ROUND, rint(a))                                                                             \
  X(t, SQRT, sqrt(a))                                                                              \
  X(t, EXP, exp(a))                                                                                \
  X(t, EXPM1, expm1(a))                                                                            \
  X(t, LOG, log(a))                                                                                \
  X(t, LOG1P, log1p(a))                                                                            \
  X(t, SIN, sin(a))                                                                                \
  X(t, COS, cos(a))                                                                                \
  X(t, TAN, tan(a))                                                                                \
  X(t, ASIN, asin(a))                                                                              \
  X(t, ACOS, acos(a))                                                                              \
  X(t, ATAN, atan(a))                                                                              \
  X(t, SINH, sinh(a))                                                                              \
  X(t, COSH, cosh(a))                                                                              \
  X(t, TANH, tanh(a))                                                                              \
  X(t, ASINH, asinh(a))                                                                            \
  X(t, ACOSH, acosh(a))                                                                            \
  X(t, ATANH, atanh(a))                                                                            \
  X(t, ERF, erf(a))                                                                                \
  X(t, SIGMOID, a < 0 ? exp(a) / (1 + exp(a)) : 1 / (1 + exp(-a)))                                 \
  X(t, GELU, a / 2 * erfc(-a * M_SQRT1_2))

#define UNSIGNED_CALLS(X, t)                                                                       \
  X(t, DIVIDE, b ? a / b : 0)                                                                      \
  X(t, REMAINDER, b ? a % b : 0)                                                                   \
  X(t, POWER, wrapping_power(a, b))

#define INT32_CALLS(X, t) X(t, POWER, signed_power(a, b))

#define INT64_CALLS(X, t)                                                                          \
  X(t, DIVIDE, b == -1 ? (int64_t) - (uint64_t)a : b ? a / b : 0)                                  \
  X(t, REMAINDER, b &&b != -1 ? a % b : 0)                                                         \
  X(t, POWER, signed_power(a, b))

/* A float64 quotient of 32-bit integers always truncates rightly. */
ALWAYS_INLINE vint divide_int32(vint a, vint b) {
  vint divisor = VECTOR_SELECT((b == 0) | (b == -1), (vint){0} + 1, b);
  vint quotient = __builtin_convertvector(WIDEN(a) / WIDEN(divisor), vint);
  return VECTOR_SELECT(b == -1, (vint)(-(vuint)a), quotient) & (b != 0);
}

static uint64_t wrapping_power(uint64_t base, uint64_t exponent) {
  uint64_t power = 1;
  for (; exponent; exponent >>= 1, base *= base) power *= exponent & 1 ? base : 1;
  return power;
}

static int64_t signed_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  return (int64_t)wrapping_power((uint64_t)base, exponent < 0 ? exponent & 1 : exponent);
}

#define DEFINE_FORMULA(type, opcode, count, formula)                                               \
  VECTOR_OPERATION(type##_##opcode, type, count, formula)
#define DEFINE_CALL(type, opcode, formula) SCALAR_OPERATION(type##_##opcode, type, formula)
#define ENTRY(type, opcode, ...) [IR_##opcode] = type##_##opcode,
#define NO_CALLS(X, t)

#define DEFINE_TABLE(vector, FORMULAS, scalar, CALLS)                                              \
  FORMULAS(DEFINE_FORMULA, vector)                                                                 \
  CALLS(DEFINE_CALL, scalar)                                                                       \
  static cpu_operation *const vector##_table[IR_OPCODE_COUNT] = {FORMULAS(ENTRY, vector)           \
                                                                     CALLS(ENTRY, scalar)};

DEFINE_TABLE(vfloat, FLOAT32_FORMULAS, float, NO_CALLS)
DEFINE_TABLE(vdouble, FLOAT64_FORMULAS, double, FLOAT64_CALLS)
DEFINE_TABLE(vuint, UNSIGNED_FORMULAS, uint32_t, UNSIGNED_CALLS)
DEFINE_TABLE(vulong, UNSIGNED_FORMULAS, uint64_t, UNSIGNED_CALLS)
DEFINE_TABLE(vint, INT32_FORMULAS, int32_t, INT32_CALLS)
DEFINE_TABLE(vlong, INT64_FORMULAS, int64_t, INT64_CALLS)

/* NOLINTEND(misc-redundant-expression) */

cpu_operation *cpu_find_operation(ir_opcode opcode, pml_data_type type) {
  static const struct {
    cpu_operation *const *own, *const *shared;
  } tables[] = {
      [PML_FLOAT32] = {vfloat_table, vuint_table}, [PML_FLOAT64] = {vdouble_table, vulong_table},
      [PML_INT32] = {vint_table, vuint_table},     [PML_INT64] = {vlong_table, vulong_table},
      [PML_UINT32] = {vuint_table, vuint_table},   [PML_UINT64] = {vulong_table, vulong_table},
  };
  return tables[type].own[opcode] ? tables[type].own[opcode] : tables[type].shared[opcode];
}
