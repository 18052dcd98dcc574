/* The operators in which the least change of a float input can make a large one in a float result.
 * Any operator from floats to integers can too. */
#ifndef BASE_JUMPS_H
#define BASE_JUMPS_H

#include <stdbool.h>

#include <portml/operator_types.h>

static inline bool operator_jumps_with(pml_operator_type type, uint32_t slot) {
  switch (type) {
    case PML_OPERATOR_ELEMENT_WISE_FLOOR:
    case PML_OPERATOR_ELEMENT_WISE_CEIL:
    case PML_OPERATOR_ELEMENT_WISE_ROUND:
    case PML_OPERATOR_ELEMENT_WISE_SIGN:
    case PML_OPERATOR_ELEMENT_WISE_ATAN_YX:
    case PML_OPERATOR_ELEMENT_WISE_MODULUS_TRUNCATE:
    case PML_OPERATOR_ELEMENT_WISE_MODULUS_FLOOR:
    case PML_OPERATOR_ACTIVATION_THRESHOLDED_RELU:
    case PML_OPERATOR_ACTIVATION_SHRINK:
    case PML_OPERATOR_ACTIVATION_HARDMAX:
    case PML_OPERATOR_ACTIVATION_HARDMAX1: return true;
    /* A negative base needs a whole exponent, and regions are rounded to pixels or to samples. */
    case PML_OPERATOR_ELEMENT_WISE_POW:
    case PML_OPERATOR_ROI_ALIGN:
    case PML_OPERATOR_ROI_ALIGN1:
    case PML_OPERATOR_ROI_POOLING: return slot == 1;
    default: return false;
  }
}

#endif
