/* Some axes that several views share, merged where possible and counted row-major. */
#ifndef CPU_AXES_H
#define CPU_AXES_H

#include "providers/cpu/kernel.h"

enum { CPU_MAX_VIEWS = IR_MAX_OPERANDS + 1 };

typedef struct cpu_axis {
  uint64_t size;
  int64_t strides[CPU_MAX_VIEWS];
} cpu_axis;

/* There is always an inner axis, if only of size 1. */
typedef struct cpu_axes {
  uint32_t view_count, outer_count;
  uint64_t count; /* of positions */
  cpu_axis inner;
  const cpu_axis *outer; /* fastest first */
} cpu_axes;

/* `order` lists the axes to take, slowest first, and null means first, first + 1 and so on. Sizes
 * are those of views[0]. Running out of memory leaves axes that must not be walked. */
cpu_axes cpu_make_axes(cpu_compiler *compiler, const ir_view *views, uint32_t view_count,
                       const uint32_t *order, uint32_t first, uint32_t count);

/* Lists the axes [first, first + count) by falling stride. Those that do not move come first. */
void cpu_sort_axes(const ir_view *view, uint32_t first, uint32_t count, uint32_t *out_order);

/* Gives each view's offset at a position, and returns how many positions follow on from it along
 * the inner axis, itself included and stopping before `end`. */
static inline uint64_t cpu_locate(const cpu_axes *axes, uint64_t position, uint64_t end,
                                  int64_t *out_offsets) {
  uint64_t rest = axes->outer_count ? position / axes->inner.size : 0;
  uint64_t index = position - rest * axes->inner.size;
  for (uint32_t view = 0; view < axes->view_count; view++)
    out_offsets[view] = (int64_t)index * axes->inner.strides[view];
  for (const cpu_axis *axis = axes->outer; rest; axis++) {
    uint64_t above = rest < axis->size ? 0 : rest / axis->size;
    for (uint32_t view = 0; view < axes->view_count; view++)
      out_offsets[view] += (int64_t)(rest - above * axis->size) * axis->strides[view];
    rest = above;
  }
  return MIN(axes->inner.size - index, end - position);
}

static inline void *cpu_advance(const void *address, int64_t offset, size_t element_size) {
  return (char *)address + offset * (int64_t)element_size;
}

#endif
