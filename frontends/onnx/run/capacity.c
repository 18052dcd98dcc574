#include "frontends/onnx/run/capacity.h"

#include "base/shape.h"

/* A tight capacity is a multiple of an eighth of the length's octave, and so wastes about 1/24 on
 * average. A loose one is a power of two, and wastes about a third. */
enum { TIGHT_BITS = 3, STEADY_REQUESTS = 8 };

bool holds_few_integers(const pml_onnx_tensor *tensor) {
  return (tensor->type == PML_INT64 || tensor->type == PML_INT32 || tensor->boolean) &&
         shape_element_count(tensor->rank, tensor->sizes) <= ELEMENT_LIMIT;
}

void history_add(number_history *self, int64_t value) {
  bool same = self->streak && value == self->last;
  self->changed |= self->streak && !same;
  self->streak = same ? self->streak + (self->streak < UINT32_MAX) : 1;
  self->trace = (self->trace ^ (uint64_t)value) * 0x9e3779b97f4a7c15u + 1;
  self->last = value;
}

/* A node takes the CPU provider about 3 us, in which two cores do some 300,000 multiply-adds. A GPU
 * takes several times as long, and is hundreds of times as fast. */
double compile_cost(bool host_memory, uint32_t node_count) {
  enum { SETUP_NODES = 20 };
  return (node_count + SETUP_NODES) * (host_memory ? 3e5 : 5e8);
}

fit fit_for(double work, double compile_cost) {
  return work < compile_cost ? FIT_LOOSE : work < 32 * compile_cost ? FIT_TIGHT : FIT_EXACT;
}

static int octave_of(int64_t length) {
  return 63 - __builtin_clzll((uint64_t)length);
}

int64_t capacity_for(int64_t length, fit closeness) {
  if (closeness == FIT_EXACT || length <= 2) return length;
  int octave = octave_of(length - 1);
  int step = closeness == FIT_LOOSE ? octave + 1 : MAX(octave - TIGHT_BITS, 0);
  return (int64_t)round_up((uint64_t)length, (uint64_t)1 << step);
}

bool ledger_charge(ledger *self, uint64_t key, double waste, double compile_cost) {
  size_t place = key % COUNT_OF(self->entries);
  if (self->entries[place].key == key) waste += self->entries[place].waste;
  self->entries[place].key = key;
  self->entries[place].waste = waste < compile_cost ? waste : 0;
  return waste >= compile_cost;
}

/* Each such compilation doubles the wait, so that bursts of equal requests cause only a few. */
bool is_steady(const ledger *self, const number_history *history, int64_t value) {
  return value == history->last && history->streak >= (uint64_t)STEADY_REQUESTS
                                                          << MIN(self->steady_compilations, 24);
}
