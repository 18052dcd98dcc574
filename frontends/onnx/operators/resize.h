/* The interpolation that resizing and sampling share. */
#ifndef ONNX_OPERATORS_RESIZE_H
#define ONNX_OPERATORS_RESIZE_H

#include <stdbool.h>

enum { NEAREST, LINEAR, CUBIC };

#define USUAL_CUBIC_COEFFICIENT (-0.75f)

/* A polynomial in the distance, highest power first. */
typedef struct cubic_piece {
  double terms[4];
} cubic_piece;

/* The weight of an element up to 1 away if `inner`, and otherwise of one from 1 to 2 away. */
static inline cubic_piece cubic_kernel(double a, bool inner) {
  return inner ? (cubic_piece){{a + 2, -(a + 3), 0, 1}} : (cubic_piece){{a, -5 * a, 8 * a, -4 * a}};
}

#endif
