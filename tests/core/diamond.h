/* A graph that needs both the accelerator and the CPU: with p = x W, it gives p W + |p|. */
#ifndef TESTS_CORE_DIAMOND_H
#define TESTS_CORE_DIAMOND_H

#include <portml/portml.h>

static const float diamond_weights[] = {1, -2, 3, -4}, diamond_input[] = {1, 1},
                   diamond_output[] = {-10, 22};

/* W is made from its negation, so that there are constants to fold. */
static inline void add_diamond(pml_builder *builder) {
  const float negated[] = {-diamond_weights[0], -diamond_weights[1], -diamond_weights[2],
                           -diamond_weights[3]};
  pml_value w =
      pml_builder_unary(builder, PML_OPERATOR_ELEMENT_WISE_NEGATE,
                        pml_builder_constant(builder, PML_FLOAT32, 2, (uint32_t[]){2, 2}, negated));
  pml_value p = pml_builder_matmul(
      builder, pml_builder_input(builder, "x", PML_FLOAT32, 2, (uint32_t[]){1, 2}), w);
  pml_value left = pml_builder_matmul(builder, p, w),
            right = pml_builder_unary(builder, PML_OPERATOR_ELEMENT_WISE_ABS, p);
  pml_builder_output(builder, "y",
                     pml_builder_binary(builder, PML_OPERATOR_ELEMENT_WISE_ADD, left, right));
}

#endif
