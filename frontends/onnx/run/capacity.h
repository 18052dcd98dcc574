/* Which sizes get a capacity, how large, and when a tighter variant is worth compiling.
 *
 * All of it follows from the requests so far and from counts of work, never from a clock, so the
 * same requests give the same results. */
#ifndef ONNX_RUN_CAPACITY_H
#define ONNX_RUN_CAPACITY_H

#include "frontends/onnx/mapping/lengths.h"

/* No more than ELEMENT_LIMIT of them. */
bool holds_few_integers(const pml_onnx_tensor *tensor);

/* What a segment has seen of one size or element of an input. */
typedef struct number_history {
  /* Under the runtime's lock. */
  int64_t last;
  uint64_t trace;  /* a hash of every value; equal traces share a symbol */
  uint32_t streak; /* of requests with the last value; 0 before the first */
  bool changed;

  /* What compilations have learned. */
  bool grows, costly;
  const onnx_node *kept_exact_by;
  uint64_t compilation; /* that the next two are for */
  bool exact_now;
  int64_t least_capacity;
} number_history;

typedef struct input_history {
  bool values_needed;
  number_history sizes[PML_MAX_RANK], elements[ELEMENT_LIMIT];
} input_history;

void history_add(number_history *self, int64_t value);

/* How closely a capacity follows a length. */
typedef enum fit { FIT_LOOSE, FIT_TIGHT, FIT_EXACT } fit;

/* Work and the cost of compiling are in multiply-adds that the device could do in that time. */
double compile_cost(bool host_memory, uint32_t node_count);
fit fit_for(double work, double compile_cost);

/* The length itself if it should be exact. */
int64_t capacity_for(int64_t length, fit closeness);

/* The work that loose variants have wasted, by the variant that would not have. It starts zeroed.
 */
typedef struct ledger {
  struct {
    uint64_t key;
    double waste;
  } entries[61];
  uint32_t steady_compilations;
} ledger;

/* Returns whether the waste has now paid for compiling, and then forgets it. */
bool ledger_charge(ledger *self, uint64_t key, double waste, double compile_cost);

/* Whether a number has stayed at `value` for so long that it should be exact again. */
bool is_steady(const ledger *self, const number_history *history, int64_t value);

#endif
