#include "providers/common/optimize/optimize.h"

#include "base/numeric.h"
#include "providers/common/canonical.h"

static void canonicalize_steps(dataflow *flow) {
  for (uint32_t i = 0; i < flow->steps.count; i++)
    if (flow->steps.items[i]) ir_canonicalize(flow->steps.items[i]);
}

void ir_optimize(ir_program *program) {
  /* Layouts are chosen while axes still have their meaning, and before a buffer can become a part
   * of another. */
  static void (*const passes[])(dataflow *) = {
      read_through_copies,   reuse_joins,         fold_padding,
      read_through_casts,    fuse_requantization, fuse_maps,
      share_repeated_maps,   merge_halves,        fuse_epilogues,
      merge_sibling_matmuls, choose_layouts,      write_through_copies,
      canonicalize_steps,
  };
  for (size_t i = 0; i < COUNT_OF(passes) && !program->arena.failed; i++) {
    dataflow flow;
    if (dataflow_begin(program, &flow)) passes[i](&flow);
    dataflow_end(&flow);
  }
}
