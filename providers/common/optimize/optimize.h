/* The passes that run between lowering and kernel selection. */
#ifndef COMMON_OPTIMIZE_OPTIMIZE_H
#define COMMON_OPTIMIZE_OPTIMIZE_H

#include "providers/common/optimize/dataflow.h"

void ir_optimize(ir_program *program);

/* copies.c */
void read_through_copies(dataflow *flow);
void read_through_casts(dataflow *flow);
void write_through_copies(dataflow *flow);

/* joins.c and padding.c */
void reuse_joins(dataflow *flow);
void fold_padding(dataflow *flow);

/* fusion.c */
void fuse_requantization(dataflow *flow);
void fuse_maps(dataflow *flow);
void fuse_epilogues(dataflow *flow);

/* repeats.c and halves.c, which fuse maps again if they change any */
void share_repeated_maps(dataflow *flow);
void merge_halves(dataflow *flow);

/* siblings.c */
void merge_sibling_matmuls(dataflow *flow);

/* layout.c */
void choose_layouts(dataflow *flow);

#endif
