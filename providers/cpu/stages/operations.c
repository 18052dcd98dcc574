#include "providers/cpu/stages/stage.h"
#include "providers/cpu/stages/vector_functions.h"

/* NOLINTBEGIN(misc-redundant-expression) */

/* Each list is X(vector type, opcode, way to visit a chunk, argument count, formula). */
#define ARITHMETIC(X, t, visit)                                                                    \
  X(t, ADD, visit, 2, a + b)                                                                       \
  X(t, SUBTRACT, visit, 2, a - b)                                                                  \
  X(t, MULTIPLY, visit, 2, (a * b))                                                                \
  X(t, NEGATE, visit, 1, -a)                                                                       \
  X(t, EQUAL, visit, 2, (a == b) & 1)

#define ORDER(X, t, visit)                                                                         \
  X(t, LESS, visit, 2, (a < b) & 1)                                                                \
  X(t, LESS_EQUAL, visit, 2, (a <= b) & 1)

#define FLOAT32_FORMULAS(X, t, visit)                                                              \
  ARITHMETIC(X, t, visit)                                                                          \
  ORDER(X, t, visit)                                                                               \
  X(t, IS_NAN, visit, 1, vector_is_nan(a) & 1)                                                     \
  X(t, DIVIDE, LIVE_HALVES, 2, a / b)                                                              \
  X(t, MIN, visit, 2, vector_min_or_nan(a, b))                                                     \
  X(t, MAX, visit, 2, vector_max_or_nan(a, b))                                                     \
  X(t, ABS, visit, 1, vector_abs(a))                                                               \
  X(t, SIGN, visit, 1, vector_from_int((vint)(a < 0) - (vint)(a > 0)))                             \
  X(t, ROUND, visit, 1, vector_round(a))                                                           \
  X(t, SQRT, LIVE_HALVES, 1, vector_sqrt(a))                                                       \
  X(t, EXP, LIVE_HALVES, 1, vector_exp(a))                                                         \
  X(t, TANH, LIVE_HALVES, 1, vector_tanh(a))                                                       \
  X(t, ERF, LIVE_HALVES, 1, vector_erf(a))                                                         \
  X(t, SIGMOID, LIVE_HALVES, 1, vector_sigmoid(a))                                                 \
  X(t, GELU, LIVE_HALVES, 1, vector_gelu(a))                                                       \
  X(t, REMAINDER, LIVE_VECTORS, 2, vector_remainder(a, b))                                         \
  X(t, POWER, LIVE_VECTORS, 2, vector_pow(a, b))                                                   \
  X(t, SIN, LIVE_VECTORS, 1, shifted_sine(a, 0))                                                   \
  X(t, COS, LIVE_VECTORS, 1, shifted_sine(a, 1))                                                   \
  X(t, FLOOR, LIVE_VECTORS, 1, vector_floor(a))                                                    \
  X(t, CEIL, LIVE_VECTORS, 1, vector_ceil(a))                                                      \
  X(t, TRUNCATE, LIVE_VECTORS, 1, vector_truncate(a))                                              \
  X(t, EXPM1, LIVE_VECTORS, 1, vector_expm1(a))                                                    \
  X(t, LOG, LIVE_VECTORS, 1, vector_log(a))                                                        \
  X(t, LOG1P, LIVE_VECTORS, 1, vector_log1p(a))                                                    \
  X(t, TAN, LIVE_VECTORS, 1, vector_tan(a))                                                        \
  X(t, ASIN, LIVE_VECTORS, 1, vector_asin(a))                                                      \
  X(t, ACOS, LIVE_VECTORS, 1, vector_acos(a))                                                      \
  X(t, ATAN, LIVE_VECTORS, 1, vector_atan(a))                                                      \
  X(t, SINH, LIVE_VECTORS, 1, vector_sinh(a))                                                      \
  X(t, COSH, LIVE_VECTORS, 1, vector_cosh(a))                                                      \
  X(t, ASINH, LIVE_VECTORS, 1, vector_asinh(a))                                                    \
  X(t, ACOSH, LIVE_VECTORS, 1, vector_acosh(a))                                                    \
  X(t, ATANH, LIVE_VECTORS, 1, vector_atanh(a))

#define FLOAT64_FORMULAS(X, t, visit)                                                              \
  ARITHMETIC(X, t, visit)                                                                          \
  ORDER(X, t, visit)                                                                               \
  X(t, IS_NAN, visit, 1, double_is_nan(a) & 1)                                                     \
  X(t, DIVIDE, visit, 2, a / b)                                                                    \
  X(t, MIN, visit, 2, double_min(a, b))                                                            \
  X(t, MAX, visit, 2, double_max(a, b))                                                            \
  X(t, ABS, visit, 1, (vlong)a &INT64_MAX)

#define INTEGER_ORDER(X, t, visit)                                                                 \
  ORDER(X, t, visit)                                                                               \
  X(t, MIN, visit, 2, INTEGER_MIN(a, b))                                                           \
  X(t, MAX, visit, 2, INTEGER_MAX(a, b))

/* Signed types share those that do not depend on the sign. */
#define UINT8_FORMULAS(X, t, visit)                                                                \
  ARITHMETIC(X, t, visit)                                                                          \
  INTEGER_ORDER(X, t, visit)                                                                       \
  X(t, SELECT, visit, 3, VECTOR_SELECT(a == 0, c, b))                                              \
  X(t, ABS, visit, 1, a)                                                                           \
  X(t, AND, visit, 2, (a & b))                                                                     \
  X(t, OR, visit, 2, a | b)                                                                        \
  X(t, XOR, visit, 2, a ^ b)

#define SHIFT_RIGHT(X, t) X(t, SHIFT_RIGHT, LIVE_VECTORS, 2, a >> (b & (8 * sizeof a[0] - 1)))

#define UNSIGNED_FORMULAS(X, t, visit)                                                             \
  UINT8_FORMULAS(X, t, visit)                                                                      \
  SHIFT_RIGHT(X, t)                                                                                \
  X(t, SHIFT_LEFT, LIVE_VECTORS, 2, a << (b & (8 * sizeof a[0] - 1)))                              \
  X(t, IS_NAN, visit, 1, a & 0)

#define INT8_FORMULAS(X, t, visit)                                                                 \
  INTEGER_ORDER(X, t, visit)                                                                       \
  X(t, ABS, visit, 1, VECTOR_SELECT(a < 0, -(vubyte)a, a))

#define INT32_FORMULAS(X, t, visit)                                                                \
  ORDER(X, t, visit)                                                                               \
  X(t, MIN, visit, 2, int32_min(a, b))                                                             \
  X(t, MAX, visit, 2, int32_max(a, b))                                                             \
  SHIFT_RIGHT(X, t)                                                                                \
  X(t, ABS, visit, 1, VECTOR_SELECT(a < 0, -(vuint)a, a))                                          \
  X(t, DIVIDE, LIVE_VECTORS, 2, divide_int32(a, b))                                                \
  X(t, REMAINDER, LIVE_VECTORS, 2,                                                                 \
    ((vuint)a - (vuint)divide_int32(a, b) * (vuint)b) & (vuint)(b != 0))

#define INT64_FORMULAS(X, t, visit)                                                                \
  INTEGER_ORDER(X, t, visit)                                                                       \
  SHIFT_RIGHT(X, t)                                                                                \
  X(t, ABS, visit, 1, VECTOR_SELECT(a < 0, -(vulong)a, a))

/* These are X(opcode, formula), one element at a time. */
#define FLOAT64_CALLS(X, t)                                                                        \
  X(t, REMAINDER, fmod(a, b))                                                                      \
  X(t, POWER, pow(a, b))                                                                           \
  X(t, SIGN, (a > 0) - (a < 0))                                                                    \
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
  vint quotient = __builtin_convertvector(WIDEN_INTEGERS(a) / WIDEN_INTEGERS(divisor), vint);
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

#define DEFINE_FORMULA(type, opcode, VISIT, arity, formula)                                        \
  VECTOR_STAGE(type##_##opcode, type, VISIT, arity, formula)

#define DEFINE_CALL(type, opcode, formula)                                                         \
  STAGE(type##_##opcode) {                                                                         \
    union {                                                                                        \
      vfloat vectors[CHUNK_VECTORS];                                                               \
      type items[CHUNK_BYTES / sizeof(type)];                                                      \
    } values = {STAGE_VALUES};                                                                     \
    const char *second = stage_address(stage, 0, sources, index);                                  \
    for (size_t i = 0; i < count; i++) {                                                           \
      type a = values.items[i], b = a;                                                             \
      if (IR_##opcode <= IR_POWER) memcpy(&b, second + i * sizeof b, sizeof b);                    \
      values.items[i] = (formula);                                                                 \
    }                                                                                              \
    NEXT_STAGE(values.vectors);                                                                    \
  }

#define ENTRY(type, opcode, ...) [IR_##opcode] = type##_##opcode,
#define NO_CALLS(X, t)

#define DEFINE_TABLE(vector, FORMULAS, visit, scalar, CALLS)                                       \
  FORMULAS(DEFINE_FORMULA, vector, visit)                                                          \
  CALLS(DEFINE_CALL, scalar)                                                                       \
  static cpu_stage_function *const vector##_table[IR_OPCODE_COUNT] = {                             \
      FORMULAS(ENTRY, vector, visit) CALLS(ENTRY, scalar)};

DEFINE_TABLE(vfloat, FLOAT32_FORMULAS, WHOLE_CHUNK, float, NO_CALLS)
DEFINE_TABLE(vdouble, FLOAT64_FORMULAS, LIVE_VECTORS, double, FLOAT64_CALLS)
DEFINE_TABLE(vubyte, UINT8_FORMULAS, WHOLE_CHUNK, uint8_t, NO_CALLS)
DEFINE_TABLE(vuint, UNSIGNED_FORMULAS, WHOLE_CHUNK, uint32_t, UNSIGNED_CALLS)
DEFINE_TABLE(vulong, UNSIGNED_FORMULAS, LIVE_VECTORS, uint64_t, UNSIGNED_CALLS)
DEFINE_TABLE(vbyte, INT8_FORMULAS, WHOLE_CHUNK, int8_t, NO_CALLS)
DEFINE_TABLE(vint, INT32_FORMULAS, WHOLE_CHUNK, int32_t, INT32_CALLS)
DEFINE_TABLE(vlong, INT64_FORMULAS, LIVE_VECTORS, int64_t, INT64_CALLS)

VECTOR_STAGE(multiply_add, vfloat, WHOLE_CHUNK, 3, vector_fma(a, b, c))
cpu_stage_function *const cpu_multiply_add_stage = multiply_add;

#define CHOICES(X)                                                                                 \
  X(FLOAT32, vfloat, LESS, <)                                                                      \
  X(FLOAT32, vfloat, LESS_EQUAL, <=)                                                               \
  X(FLOAT32, vfloat, EQUAL, ==) X(INT32, vint, LESS, <) X(INT32, vint, LESS_EQUAL, <=)

#define DEFINE_CHOICE(type, vector, opcode, relation)                                              \
  STAGE(choose_##type##_##opcode) {                                                                \
    vfloat values[] = STAGE_VALUES;                                                                \
    const char *other = stage_address(stage, 0, sources, index);                                   \
    const char *if_true = stage_address(stage, 1, sources, index);                                 \
    const char *if_false = stage_address(stage, 2, sources, index);                                \
    WHOLE_CHUNK(j, 0) {                                                                            \
      const size_t at = j * VECTOR_BYTES;                                                          \
      vint holds = (vector)values[j] relation(vector) vector_load(other + at);                     \
      values[j] = vector_select(holds, vector_load(if_true + at), vector_load(if_false + at));     \
    }                                                                                              \
    NEXT_STAGE(values);                                                                            \
  }
CHOICES(DEFINE_CHOICE)

cpu_stage_function *cpu_find_choice(ir_opcode test, pml_data_type type) {
#define X(name, vector, opcode, relation)                                                          \
  if (test == IR_##opcode && type == PML_##name) return choose_##name##_##opcode;
  CHOICES(X)
#undef X
  return NULL;
}

/* NOLINTEND(misc-redundant-expression) */

cpu_stage_function *cpu_find_operation(ir_opcode opcode, pml_data_type type) {
  static const struct {
    cpu_stage_function *const *own, *const *shared;
  } tables[] = {
      [PML_INT8] = {vbyte_table, vubyte_table},    [PML_UINT8] = {vubyte_table, vubyte_table},
      [PML_FLOAT32] = {vfloat_table, vuint_table}, [PML_FLOAT64] = {vdouble_table, vulong_table},
      [PML_INT32] = {vint_table, vuint_table},     [PML_INT64] = {vlong_table, vulong_table},
      [PML_UINT32] = {vuint_table, vuint_table},   [PML_UINT64] = {vulong_table, vulong_table},
  };
  return tables[type].own[opcode] ? tables[type].own[opcode] : tables[type].shared[opcode];
}
