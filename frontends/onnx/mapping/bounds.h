/* Indices that come from data. PortML's operators clamp one that is out of range, where ONNX has an
 * error. So a rule states the range, and it is checked in the cheapest place:
 *
 * - known indices while mapping, and lengths by guards;
 * - a segment's input on the host, before the run;
 * - computed indices after the run, by their least and greatest, which the graph gives in one more
 *   output. */
#ifndef ONNX_MAPPING_BOUNDS_H
#define ONNX_MAPPING_BOUNDS_H

#include "base/lookup.h"
#include "frontends/onnx/mapping/operand.h"

typedef struct index_range {
  true_length lowest, highest;
} index_range;

/* For an axis, whose indices count from the end if negative. */
index_range either_end(mapper *m, dims shape, uint32_t axis);

static inline index_range up_to(int64_t highest) {
  return (index_range){EXACTLY(0), EXACTLY(highest)};
}

/* Both return `indices`. `noun` is what the message calls one, and is a literal. */
operand *in_range(mapper *m, const char *noun, operand *indices, index_range range);

/* The last axis of `indices` holds coordinates, for the axes of `shape` from `first` on. */
operand *coordinates_in(mapper *m, operand *indices, dims shape, uint32_t first);

/* One column of a table of integers. */
typedef struct index_check {
  const onnx_node *node;
  const char *noun;
  index_range range;
  uint32_t input; /* of the mapper, or PML_NONE for the graph's extremes */
  pml_data_type type;
  uint32_t first, step;
} index_check;

/* What the mapper has gathered. It starts zeroed. */
typedef struct pending_checks {
  ARENA_LIST(index_check) checks;
  ARENA_LIST(operand *) parts; /* of the extremes */
  uint32_t extreme_count;
  uint32_t rehearsals; /* while above 0, nodes are mapped only for their shapes, and never run */
  lookup measured;     /* where the extremes of a handle start */
  operand *extremes; /* the parts as one list of int64, once mapping ends; null if there are none */
} pending_checks;

void bounds_finish_mapping(mapper *m);

/* The checks that each run of a graph needs. */
typedef struct bounds {
  uint32_t count, extreme_count;
  const index_check *checks;
} bounds;

/* Copies the checks into `pool`, and gives the builder the extremes as its next output, if any. */
pml_status bounds_take(const mapper *m, arena *pool, bounds *out_bounds);

/* `terms` has the values of the variant's terms in this run. */
pml_status bounds_check_input(const index_check *check, const pml_onnx_tensor *input,
                              const int64_t *terms);
pml_status bounds_check_extremes(const bounds *self, const int64_t *extremes, const int64_t *terms);

#endif
