/* Fitting cases to a device that declines some of what it claims. Generators ask about each node,
 * and the answers are kept, so that a process without the device can draw the same case again. */
#ifndef CONFORMANCE_CASES_FITTING_H
#define CONFORMANCE_CASES_FITTING_H

#include "conformance/cases/draft.h"

/* Starts zeroed, which stands for a device that takes everything. */
typedef struct refusals {
  uint32_t count;
  uint8_t by_question[512]; /* a bit each; later questions are not put to the device */
} refusals;

typedef struct fitting {
  pml_device *device; /* null to repeat the answers in `heard` */
  pml_execution_flags flags;
  refusals heard;
  uint32_t asked;
} fitting;

/* Whether the device takes all nodes from that one on. */
bool nodes_are_taken(draft *d, uint32_t first);

/* Narrows what recipes draw, the more the later the attempt: to dense, and then to plain nodes. */
enum { FITTING_ATTEMPTS = 16 };
void narrow_for_attempt(draft *d, uint32_t attempt);

/* Simplifies the nodes that the device declines, and drops those that it still declines. Their
 * readers get one of their operands instead, where that has the result's shape, and otherwise a new
 * input. */
void cut_declined_nodes(draft *d);

#endif
