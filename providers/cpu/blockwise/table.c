/* Gathers columns of packed weights, or their scales, as they were before packing. */
#include "base/shape.h"
#include "providers/cpu/blockwise/weights.h"

enum { PACKED, INDICES };

typedef struct column_reader {
  cpu_kernel kernel;
  blockwise_source source;
  bool reads_scales;
  uint32_t column_count;
} column_reader;

static size_t read_index(const cpu_call *call, size_t position) {
  const ir_view *view = &call->step->inputs[INDICES];
  ptrdiff_t offset = dense_offset(view, 0, view->rank - 1, position) * data_type_size(view->type);
  double count = ((const column_reader *)call->kernel)->column_count;
  double index = scalar_to_double(
      view->type, scalar_load(view->type, (const char *)call->inputs[INDICES] + offset));
  return (size_t)fmin(fmax(index < 0 ? index + count : index, 0), count - 1);
}

static void read_values(const blockwise_layout *layout, uint32_t signs, const char *records,
                        size_t column, char *to, ptrdiff_t stride, size_t count) {
  size_t lines = layout->scales_offset / LINE_BYTES;
  for (size_t i = 0; i < count; records += layout->record_size) {
    for (size_t line = 0; line < lines; line++) {
      vuint words = {0};
      memcpy(&words, records + line * LINE_BYTES + 4 * column, 4);
      if (layout->bits == 4) words = swap_inner_bytes(swap_inner_nibbles(words));
      for (uint32_t word = words[0] ^ signs, end = (uint32_t)MIN(i + 4, count); i < end; word >>= 8)
        to[(ptrdiff_t)i++ * stride] = (char)word;
    }
  }
}

static void read_columns(const cpu_call *call) {
  const column_reader *plan = call->kernel;
  const ir_view *output = &call->step->outputs[0];
  const char *packed = call->inputs[PACKED];
  blockwise_layout layout = blockwise_open(&plan->source.layout, packed);
  uint32_t last = output->rank - 1;
  ptrdiff_t size = data_type_size(output->type), stride = output->strides[last] * size;
  for (size_t row = 0, rows = shape_element_count(last, output->sizes); row < rows; row++) {
    size_t index = read_index(call, row), column = index % WIDTH;
    const char *records = packed + blockwise_offset(&layout, index / WIDTH, 0);
    char *to = (char *)call->outputs[0] + dense_offset(output, 0, last, row) * size;
    if (!plan->reads_scales) {
      read_values(&layout, plan->source.signs, records, column, to, stride, output->sizes[last]);
      continue;
    }
    for (size_t block = 0; block < output->sizes[last]; block++) {
      const char *record =
          records + block * plan->source.block_size / layout.span * layout.record_size;
      float scale = blockwise_scales(&layout, record, column - column % LANES)[column % LANES];
      pml_scalar given = scalar_from_double(output->type, scale);
      memcpy(to + (ptrdiff_t)block * stride, &given, (size_t)size);
    }
  }
}

bool blockwise_take_gather(ir_program *program, const ir_step *gather, const ir_step *packing) {
  uint32_t slot = gather->inputs[0].buffer == packing->inputs[VALUES].buffer ? VALUES : SCALES;
  if (!cpu_gathers_columns(gather, &packing->inputs[slot], 1)) return false;
  column_reader *plan = ARENA_NEW(&program->arena, column_reader, 1);
  if (!plan) return false;
  *plan = (column_reader){{read_columns, "gather.blockwise"},
                          *(const blockwise_source *)packing->kernel,
                          slot == SCALES,
                          gather->indexing.extents[0]};
  ir_view inputs[] = {packing->outputs[0], gather->inputs[1]};
  ir_emit(program, &(ir_step){IR_CUSTOM, 2, 1, inputs, gather->outputs,
                              .variant = {CPU_READ_BLOCKWISE, slot}, .origin = gather->origin,
                              .kernel = plan});
  return true;
}
