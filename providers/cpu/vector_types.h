/* Selection and extremes on vectors of any register type. Arguments are evaluated twice. */
#ifndef CPU_VECTOR_TYPES_H
#define CPU_VECTOR_TYPES_H

#include "providers/cpu/vector.h"

#define VECTOR_SELECT(mask, if_set, if_clear)                                                      \
  ((__typeof__(if_set))((((__typeof__(mask))(if_set)) & (mask)) |                                  \
                        (((__typeof__(mask))(if_clear)) & ~(mask))))

#define INTEGER_MIN(a, b) VECTOR_SELECT((b) < (a), b, a)
#define INTEGER_MAX(a, b) VECTOR_SELECT((b) > (a), b, a)

ALWAYS_INLINE vlong double_is_nan(vdouble a) {
  return (vlong)(a != a); /* NOLINT(misc-redundant-expression) */
}

/* NaN if either is. */
ALWAYS_INLINE vdouble double_min(vdouble a, vdouble b) {
  return VECTOR_SELECT((vlong)(a < b) | double_is_nan(a), a, b);
}

ALWAYS_INLINE vdouble double_max(vdouble a, vdouble b) {
  return VECTOR_SELECT((vlong)(a > b) | double_is_nan(a), a, b);
}

#endif
