/* What each operator must give, written from the definitions in float64 and exact integers. */
#ifndef CONFORMANCE_REFERENCE_REFERENCE_H
#define CONFORMANCE_REFERENCE_REFERENCE_H

#include <portml/schema.h>

#include "conformance/reference/array.h"

/* Liberties that a provider may take, each of which widens some bounds. */
typedef struct liberties {
  bool meta_commands;  /* Winograd's method */
  bool fusion;         /* skipping roundings between operators, and folding scales into weights */
  bool half_precision; /* computing in float16 */
  bool reduced_precision; /* rounding the float32 factors of products to bfloat16 */
} liberties;

/* Widens the bound of a float32 that reduced precision may round. */
number reference_narrow(number x);

/* Fills `outputs` for a valid desc. Both lists have an array per slot, null where absent. */
void reference_evaluate(arena *scratch, const pml_operator_desc *desc, liberties allowed,
                        array *const *inputs, array *const *outputs);

#endif
