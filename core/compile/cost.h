/* Estimates of time, in nanoseconds: a provider's own, or else those of its device's kind. */
#ifndef CORE_COMPILE_COST_H
#define CORE_COMPILE_COST_H

#include "core/compile/schedule.h"

/* For an adapter that supports the desc. */
double node_estimate(const adapter *runner, const pml_operator_desc *desc,
                     pml_execution_flags flags);

/* The same by the adapter's kind alone, which needs no plugin. */
double default_node_estimate(const adapter *runner, const pml_operator_desc *desc);

static inline bool estimates_its_nodes(const adapter *self) {
  return self->open && self->table->estimate_node;
}

/* An adapter that is not open is taken to have memory of its own, unless it is a CPU's. */
uint32_t expected_domain(const adapter *self);

double transfer_estimate(const pml_device *device, uint32_t from_domain, uint32_t to_domain,
                         uint64_t size);

/* Products and attention: what is worth copying data for. */
bool is_heavy(const pml_operator_desc *desc);

static inline uint64_t whole_ns(double estimate) {
  return estimate < 0x1p63 ? (uint64_t)(estimate + 0.5) : INT64_MAX;
}

#endif
