/* Nodes with stated operands, for cases that are laid out by hand. Results are dense. Fields of the
 * latest node may still be set afterwards. */
#ifndef CONFORMANCE_CASES_COMPOSE_H
#define CONFORMANCE_CASES_COMPOSE_H

#include "conformance/cases/draft.h"

/* Constant, variable, owned or shared. */
value_kind weight_kind_by_variant(const draft *d);

/* Dense sources of the draft's type. */
view variable(draft *d, shape s, content rule);
view weights(draft *d, shape s, content rule);
view scalar(draft *d, double value);

/* Weights that keep a sum of `terms` products about as large as its inputs. */
content balanced(size_t terms);

/* Gives every source small whole numbers. Their sums are exact, so that one missing term shows
 * however long the sum is. */
void make_whole(draft *d);

/* Gives the node being built its output, and ends it. */
view finish_node(draft *d, view layout);

/* Sets a list of up to three equal values. */
void set_each(draft *d, const char *field, uint32_t count, uint32_t value);

view unary(draft *d, pml_operator_type type, view x);
view cast(draft *d, view x, pml_data_type type);

/* `b` broadcasts to `a`, or `a` to `b`. */
view binary(draft *d, pml_operator_type type, view a, view b);

/* `b` broadcasts over the batch axes of `a`, and `c`, which may be null, to the result. */
view matmul(draft *d, view a, view b, const view *c);

/* Over the last axis. */
view reduce(draft *d, pml_reduce_function function, view x);
view softmax(draft *d, view x);

typedef struct convolution {
  uint32_t stride, padding, groups;
  bool backward, channels_last;
  uint32_t gap; /* between taps: the dilation less 1 */
} convolution;

/* Sets the fields of the node being built, and returns the layout of its output. */
view set_convolution(draft *d, pml_data_type type, shape s, shape filter, convolution how);

/* Cross-correlation. `bias` may be null. */
view convolve(draft *d, view x, view filter, const view *bias, convolution how);

/* The same with random weights and bias. */
view convolution_layer(draft *d, view x, uint32_t features, uint32_t window, convolution how);

view max_pool(draft *d, view x, const uint32_t *window, const uint32_t *strides);

/* Makes it an output, even though a node reads it. */
static inline view exposed(const draft *d, view x) {
  value_of(d, x)->is_output = true;
  return x;
}

#endif
