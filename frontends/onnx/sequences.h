/* The arithmetic of sequence operators, which the mapper and the host share. */
#ifndef ONNX_SEQUENCES_H
#define ONNX_SEQUENCES_H

#include "frontends/onnx/description.h"

/* A position counts from the end if it is negative. An insertion may name the end itself. */
pml_status sequence_position(int64_t named, uint32_t count, bool may_be_end,
                             uint32_t *out_position);

/* SplitToSequence's `split` lists the pieces' sizes, or is one size for all. If it is zeroed, that
 * size is 1. `rest` is what is left of the axis before the piece. */
pml_status sequence_count_pieces(const pml_onnx_tensor *split, uint32_t length,
                                 uint32_t *out_count);
uint32_t sequence_piece_size(const pml_onnx_tensor *split, uint32_t index, uint32_t rest);

#endif
