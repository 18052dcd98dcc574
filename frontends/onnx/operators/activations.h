/* The activations that are both ONNX operators and gates of recurrent networks. */
#ifndef ONNX_OPERATORS_ACTIVATIONS_H
#define ONNX_OPERATORS_ACTIVATIONS_H

#include <portml/operators.h>

/* Their descs all start like pml_alpha_beta_activation_desc, with this many of its floats. */
typedef struct activation {
  const char *name;
  pml_operator_type type;
  struct {
    const char *name; /* null if there is none */
    float fallback;
  } parameters[2];
} activation;

/* Null if there is none. */
const activation *activation_named(const char *name);

#endif
