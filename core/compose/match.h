/* Looks backward from a node, the root. Every view is in the root's index space, so transposes and
 * reshapes on the way do not matter. A match is a value: copy it to try an alternative. */
#ifndef CORE_COMPOSE_MATCH_H
#define CORE_COMPOSE_MATCH_H

#include <math.h>

#include "core/compose/rewriter.h"

enum { MOST_MATCHED_NODES = 32 };

typedef struct match {
  rewriter *graph;
  uint32_t root, count;
  uint32_t members[MOST_MATCHED_NODES]; /* the nodes looked through */
} match;

/* The operator node that writes a tensor, or PML_NONE. It looks through copies, and moves the
 * tensor onto that node's output. */
uint32_t match_producer(match *m, graph_tensor *tensor);

/* What lies at `to` for each element of `access`, which reads the node's output. */
bool match_translate(const match *m, const graph_tensor *access, uint32_t node, graph_tensor to,
                     graph_tensor *out_tensor);

/* True if the subject is the result of this element-wise operator, whose inputs it then gives. */
bool match_operation(match *m, const graph_tensor *subject, pml_operator_type type,
                     graph_tensor *out_inputs);

/* The same for Add, Multiply, Divide or Pow with one number, however that is spelled. */
bool match_with_number(match *m, const graph_tensor *subject, pml_operator_type type,
                       graph_tensor *out_other, double *out_number);

/* Whether a factor can move to another place in a product. The product then overflows or underflows
 * only where it was close to doing so. */
static inline bool is_movable_factor(double factor) {
  return fabs(factor) >= 0x1p-12 && fabs(factor) <= 0x1p12;
}

/* x * c or x / c, with the factor that it comes to, if that is movable. */
bool match_scaling(match *m, const graph_tensor *subject, graph_tensor *out_other,
                   double *out_factor);

/* Whether a desc's float field can stand for a number in arithmetic of this type. */
static inline bool fits_a_field(double number, pml_data_type type) {
  return type != PML_FLOAT64 || (float)number == number;
}

/* The tensor before any copies, and what is known of it. */
graph_tensor behind_copies(const rewriter *graph, graph_tensor tensor);
bool same_source(const graph_tensor *a, const graph_tensor *b);
bool same_elements(const rewriter *graph, const graph_tensor *a, const graph_tensor *b);
bool is_one_number(const rewriter *graph, const graph_tensor *tensor, double *out_number);

/* Whether the members, but for the root, are read only by each other. */
bool match_is_private(const match *m);

/* Replaces the root, if the first adapter to want any of this work takes the composite. One wants
 * it that takes all the anchors, which default to the members. */
bool match_offer(const match *m, const proposal *composite, uint32_t anchor_count,
                 const uint32_t *anchors);

#endif
