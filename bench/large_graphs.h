/* Graphs of any number of nodes, in the shapes that are hardest on a compiler. */
#ifndef BENCH_LARGE_GRAPHS_H
#define BENCH_LARGE_GRAPHS_H

#include <stdlib.h>

#include <portml/portml.h>

typedef enum graph_form {
  FORM_CHAIN,   /* each node reads the one before it */
  FORM_OUTPUTS, /* each reads the input, and is an output */
  FORM_JOIN,    /* each reads the input, and one Join reads them all */
  FORM_SUM,     /* half read the input, and a chain adds those up, so that all are alive at once */
  FORM_COUNT
} graph_form;

static const char *const graph_form_names[] = {"chain", "fan to outputs", "fan to a join",
                                               "fan to a sum"};

enum { LARGE_GRAPH_WIDTH = 4 };

/* No two are alike, so that none can be merged. Node i gives x + i. */
static inline pml_value add_shift(pml_builder *builder, pml_value x, uint32_t shift) {
  const pml_activation_linear_desc linear = {.alpha = 1, .beta = (float)shift};
  return pml_builder_add_node(
      builder, NULL, &(pml_operator_desc){PML_OPERATOR_ACTIVATION_LINEAR, &linear}, 1, &x, 0, NULL);
}

static inline void add_large_graph(pml_builder *builder, graph_form form, uint32_t node_count) {
  pml_value x = pml_builder_input(builder, "x", PML_FLOAT32, 1, (uint32_t[]){LARGE_GRAPH_WIDTH});
  uint32_t count = form == FORM_SUM ? node_count / 2 : node_count;
  pml_value *values = malloc(count * sizeof *values);
  if (!values) abort();
  for (uint32_t i = 0; i < count; i++)
    values[i] = form == FORM_CHAIN ? add_shift(builder, i ? values[i - 1] : x, i % 3)
                                   : add_shift(builder, x, i);
  pml_value last = values[count - 1];
  for (uint32_t i = 0; i + 1 < count; i++) {
    if (form == FORM_OUTPUTS) pml_builder_output(builder, NULL, values[i]);
    if (form == FORM_SUM)
      last = pml_builder_binary(builder, PML_OPERATOR_ELEMENT_WISE_ADD, last, values[i]);
  }
  if (form == FORM_JOIN)
    last = pml_builder_add_node(builder, NULL,
                                &(pml_operator_desc){PML_OPERATOR_JOIN, &(pml_join_desc){count}},
                                count, values, 0, NULL);
  pml_builder_output(builder, NULL, last);
  free(values);
}

#endif
