#include "base/corner.h"

#include <string.h>

#include "base/shape.h"

typedef struct walk {
  const uint32_t *sizes, *to_sizes, *from_sizes;
  uint32_t run_axis;             /* a run is a stretch of this axis, and all of the later ones */
  uint64_t to_bytes, from_bytes; /* of that whole axis */
  uint64_t run_bytes;
  corner_visitor *visit;
  void *user_data;
} walk;

static void walk_axis(const walk *self, uint32_t axis, uint64_t to, uint64_t from) {
  if (axis == self->run_axis) {
    self->visit(self->user_data, to * self->to_bytes, from * self->from_bytes, self->run_bytes);
    return;
  }
  for (uint32_t i = 0; i < self->sizes[axis]; i++)
    walk_axis(self, axis + 1, to * self->to_sizes[axis] + i, from * self->from_sizes[axis] + i);
}

void corner_visit(uint32_t rank, const uint32_t *sizes, size_t element_size,
                  const uint32_t *to_sizes, const uint32_t *from_sizes, corner_visitor *visit,
                  void *user_data) {
  if (!shape_element_count(rank, sizes)) return;
  walk state = {sizes,        to_sizes,     from_sizes, rank,     element_size,
                element_size, element_size, visit,      user_data};
  while (state.run_axis && state.run_bytes == state.to_bytes &&
         state.run_bytes == state.from_bytes) {
    uint32_t axis = --state.run_axis;
    state.to_bytes *= to_sizes[axis];
    state.from_bytes *= from_sizes[axis];
    state.run_bytes *= sizes[axis];
  }
  walk_axis(&state, 0, 0, 0);
}

typedef struct arrays {
  char *to;
  const char *from;
} arrays;

static void copy_run(void *user_data, uint64_t to_offset, uint64_t from_offset, uint64_t bytes) {
  const arrays *both = user_data;
  memcpy(both->to + to_offset, both->from + from_offset, (size_t)bytes);
}

void corner_copy(uint32_t rank, const uint32_t *sizes, size_t element_size, void *to,
                 const uint32_t *to_sizes, const void *from, const uint32_t *from_sizes) {
  corner_visit(rank, sizes, element_size, to_sizes, from_sizes, copy_run, &(arrays){to, from});
}
