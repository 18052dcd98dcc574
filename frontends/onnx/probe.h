/* Probes. Where a shape or a condition is computed by the model itself, a probe is the part of the
 * model that computes it. Variants that agree up to that point share the probe, and each serves the
 * inputs for which the probe gives the result that it was compiled with. */
#ifndef ONNX_PROBE_H
#define ONNX_PROBE_H

#include <portml/session.h>

#include "frontends/onnx/mapping/mapper.h"

typedef struct probe {
  const pml_onnx_model *model;
  uint32_t references;
  pml_session *session; /* null once it has run, if it depends on no input */
  bool reads_inputs;
  uint64_t request; /* the model's request that `result` is for */
  size_t size;
  unsigned char result[];
} probe;

/* For the operand that the mapper wants. This ends the use of its builder. */
pml_status probe_create(mapper *m, probe **out_probe);

/* Brings the result up to date with the model's current request. */
pml_status probe_evaluate(probe *self, const void *const *session_inputs);

void probe_release(probe *self);

#endif
