/* Finds where two compilations of one model part ways. */
#ifndef FRONTENDS_CLI_DIVERGENCE_H
#define FRONTENDS_CLI_DIVERGENCE_H

#include "frontends/cli/model.h"

/* How far a tensor is from its reference, at the worst element. */
typedef struct difference {
  /* For floats, relative to the reference's largest finite magnitude. Infinite where integers
   * differ at all, or only one side is NaN or infinite. */
  double error;
  uint64_t element;
  double value, reference;
} difference;

/* Both have the type and sizes of `shape`, and these strides. */
difference measure_difference(const host_tensor *shape, const uint32_t *strides, const void *data,
                              const void *reference);

typedef struct divergence {
  uint32_t node; /* of the models' graph; PML_NONE if it shows no difference */
  uint32_t slot;
  host_tensor shape;
  difference worst;
} divergence;

/* The first node with an output whose error exceeds `tolerance`, in two models that have run, and
 * have one segment each. */
pml_status find_divergence(const model *subject, const model *reference, double tolerance,
                           divergence *out_found);

#endif
