#include "providers/cpu/rewrite/rewrite.h"

#include "providers/cpu/axes.h"

ir_view rewrite_new_tensor(ir_program *program, pml_data_type type, const ir_view *sized,
                           const ir_view *ordered) {
  uint32_t order[PML_MAX_RANK];
  cpu_sort_axes(ordered, 0, ordered->rank, order);
  return ir_new_tensor_like(program, sized, type, order);
}

bool cpu_rewrite(ir_program *program, const ir_step *step) {
  switch (step->kind) {
    case IR_REDUCE: return rewrite_reduce(program, step);
    case IR_NORMALIZE: return rewrite_normalize(program, step);
    case IR_POOL: return rewrite_pool(program, step);
    case IR_ROI_ALIGN: return rewrite_roi_align(program, step);
    case IR_ROI_POOL: return rewrite_roi_pool(program, step);
    default: return false;
  }
}
