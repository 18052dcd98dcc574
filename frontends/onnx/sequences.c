#include "frontends/onnx/sequences.h"

#include <inttypes.h>

#include "base/data_type.h"
#include "base/numeric.h"

pml_status sequence_position(int64_t named, uint32_t count, bool may_be_end,
                             uint32_t *out_position) {
  *out_position = (uint32_t)(named < 0 ? named + count : named);
  if (named >= -(int64_t)count && named < (int64_t)count + may_be_end) return PML_OK;
  return pml_fail(PML_ERROR_INVALID_ARGUMENT, "a sequence of %u has no position %" PRId64, count,
                  named);
}

static int64_t size_in(const pml_onnx_tensor *split, uint32_t index) {
  return split->type ? integer_in(split->type, split->data, split->rank ? index : 0) : 1;
}

pml_status sequence_count_pieces(const pml_onnx_tensor *split, uint32_t length,
                                 uint32_t *out_count) {
  bool fits = split->rank <= 1 && !data_type_is_float(split->type);
  *out_count = split->sizes[0];
  if (fits && !split->rank) {
    fits = size_in(split, 0) > 0;
    if (fits) *out_count = (uint32_t)divide_up(length, (uint64_t)size_in(split, 0));
  } else if (fits) {
    uint64_t total = 0;
    for (uint32_t i = 0; i < *out_count; i++)
      total = saturating_add(total, (uint64_t)size_in(split, i));
    fits = total == length;
  }
  return fits ? PML_OK
              : pml_fail(PML_ERROR_INVALID_ARGUMENT,
                         "'split' must be one positive size, or sizes that add up to %u", length);
}

uint32_t sequence_piece_size(const pml_onnx_tensor *split, uint32_t index, uint32_t rest) {
  return (uint32_t)MIN(size_in(split, index), (int64_t)rest);
}
