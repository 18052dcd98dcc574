#include "providers/cpu/axes.h"

#include <stdlib.h>

static bool continues(const cpu_axis *faster, const ir_view *views, uint32_t view_count,
                      uint32_t axis) {
  for (uint32_t view = 0; view < view_count; view++)
    if (views[view].strides[axis] != faster->strides[view] * (int64_t)faster->size) return false;
  return true;
}

cpu_axes cpu_make_axes(cpu_compiler *compiler, const ir_view *views, uint32_t view_count,
                       const uint32_t *order, uint32_t first, uint32_t count) {
  cpu_axis merged[PML_MAX_RANK] = {{.size = 1}};
  uint32_t last = 0;
  uint64_t positions = 1;
  for (uint32_t i = count; i-- > 0;) {
    uint32_t axis = order ? order[i] : first + i, size = views[0].sizes[axis];
    if (size == 1) continue;
    if (positions > 1 && continues(&merged[last], views, view_count, axis)) {
      merged[last].size *= size;
    } else {
      last += positions > 1;
      merged[last].size = size;
      for (uint32_t view = 0; view < view_count; view++)
        merged[last].strides[view] = views[view].strides[axis];
    }
    positions *= size;
  }
  return (cpu_axes){view_count, last, positions, merged[0],
                    arena_copy(&compiler->program->arena, merged + 1, last, sizeof *merged)};
}

static int64_t slowness(const ir_view *view, uint32_t axis) {
  return view->sizes[axis] == 1 || !view->strides[axis] ? INT64_MAX : llabs(view->strides[axis]);
}

void cpu_sort_axes(const ir_view *view, uint32_t first, uint32_t count, uint32_t *out_order) {
  for (uint32_t i = 0; i < count; i++) {
    uint32_t place = i;
    for (; place && slowness(view, out_order[place - 1]) < slowness(view, first + i); place--)
      out_order[place] = out_order[place - 1];
    out_order[place] = first + i;
  }
}
