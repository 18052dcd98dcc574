/* The loops that turn a formula into a cpu_operation. */
#ifndef CPU_OPERATION_LOOPS_H
#define CPU_OPERATION_LOOPS_H

#include "providers/cpu/operations.h"
#include "providers/cpu/vector.h"

/* The formula gives a vector from `a`, `b` and `c`, of which it reads the first `count`. */
#define VECTOR_OPERATION(name, vector, count, formula)                                             \
  ALWAYS_INLINE vfloat name##_lanes(vector a, vector b, vector c) {                                \
    (void)b, (void)c;                                                                              \
    return (vfloat)(formula);                                                                      \
  }                                                                                                \
  static void name(const cpu_rows *to, const cpu_rows *a, const cpu_rows *b, const cpu_rows *c,    \
                   size_t rows, size_t columns) {                                                  \
    const cpu_rows output = *to, first = *a, second = *((count) > 1 ? b : a),                      \
                   third = *((count) > 2 ? c : a);                                                 \
    size_t words = columns * (sizeof((vector){0}[0]) / 4), rest = words % VECTOR_LANES;            \
    for (ptrdiff_t row = 0; row < (ptrdiff_t)rows; row++) {                                        \
      char *out = output.data + row * output.stride, *end = out + 4 * (words - rest);              \
      const char *x = first.data + row * first.stride, *y = second.data + row * second.stride,     \
                 *z = third.data + row * third.stride;                                             \
      for (; out != end; out += VECTOR_BYTES, x += first.step, y += second.step, z += third.step)  \
        vector_store(out, name##_lanes((vector)vector_load(x), (vector)vector_load(y),             \
                                       (vector)vector_load(z)));                                   \
      if (!rest) continue;                                                                         \
      vfloat last =                                                                                \
          name##_lanes((vector)vector_load_partial(x, rest), (vector)vector_load_partial(y, rest), \
                       (vector)vector_load_partial(z, rest));                                      \
      vector_store_partial(out, last, rest);                                                       \
    }                                                                                              \
  }

/* The formula gives a scalar from `a` and perhaps `b`. */
#define SCALAR_OPERATION(name, scalar, formula)                                                    \
  static void name(const cpu_rows *to, const cpu_rows *first, const cpu_rows *second,              \
                   const cpu_rows *third, size_t rows, size_t columns) {                           \
    typedef scalar __attribute__((may_alias)) element;                                             \
    (void)third;                                                                                   \
    for (ptrdiff_t row = 0; row < (ptrdiff_t)rows; row++) {                                        \
      element *out = (element *)(to->data + row * to->stride);                                     \
      const element *x = (element *)(first->data + row * first->stride);                           \
      const element *y = (element *)(second->data + row * second->stride);                         \
      size_t x_step = first->step != 0, y_step = second->step != 0;                                \
      for (size_t i = 0; i < columns; i++) {                                                       \
        element a = x[i * x_step], b = y[i * y_step];                                              \
        (void)b;                                                                                   \
        out[i] = (formula);                                                                        \
      }                                                                                            \
    }                                                                                              \
  }

#endif
