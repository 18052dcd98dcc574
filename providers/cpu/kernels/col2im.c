/* IR_FOLD. A unit is one line of the output, to which each tap adds its windows in turn. */
#include "base/data_type.h"
#include "providers/cpu/axes.h"
#include "providers/cpu/kernels/selectors.h"
#include "providers/cpu/tile.h"
#include "providers/cpu/vector_types.h"

enum { OUTER, TAP, LINE, POSITION, INNER };

/* Signed integers are added as unsigned ones, which wrap. */
ALWAYS_INLINE void add_run(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                           size_t count, pml_data_type type) {
  const ptrdiff_t size = type == PML_FLOAT32 || type == PML_UINT32 ? 4 : 8;
  const size_t lanes = VECTOR_BYTES / (size_t)size;
  if (to_stride == 1 && from_stride == 1) {
    for (; count >= lanes; count -= lanes, to += VECTOR_BYTES, from += VECTOR_BYTES)
      vector_store(to, VECTOR_BY_TYPE(type, vector_load(to), +, vector_load(from)));
    size_t words = count * (size_t)size / 4;
    vfloat old = vector_load_partial(to, words), added = vector_load_partial(from, words);
    vector_store_partial(to, VECTOR_BY_TYPE(type, old, +, added), words);
    return;
  }
  for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++) {
    vfloat old = vector_splat_element(to + i * to_stride * size, (size_t)size);
    vfloat added = vector_splat_element(from + i * from_stride * size, (size_t)size);
    vfloat total = VECTOR_BY_TYPE(type, old, +, added);
    memcpy(to + i * to_stride * size, &total, (size_t)size);
  }
}

static void add_tile(cpu_tile to, cpu_tile from, size_t rows, size_t columns, pml_data_type type) {
  if (columns == 1) {
    to = cpu_transposed(&to), from = cpu_transposed(&from);
    columns = rows, rows = 1;
  } else if (cpu_is_one_run(&to, columns) && cpu_is_one_run(&from, columns)) {
    columns *= rows, rows = 1;
  }
  size_t size = data_type_size(type);
  for (size_t row = 0; row < rows; row++) {
    char *a = cpu_tile_at(&to, size, row, 0).data, *b = cpu_tile_at(&from, size, row, 0).data;
    if (type == PML_FLOAT32)
      add_run(a, to.column_stride, b, from.column_stride, columns, PML_FLOAT32);
    else if (type == PML_FLOAT64)
      add_run(a, to.column_stride, b, from.column_stride, columns, PML_FLOAT64);
    else if (size == 4)
      add_run(a, to.column_stride, b, from.column_stride, columns, PML_UINT32);
    else
      add_run(a, to.column_stride, b, from.column_stride, columns, PML_UINT64);
  }
}

static cpu_tile line_of(const ir_view *view, const void *data, uint64_t unit, uint32_t tap) {
  int64_t offset = (int64_t)(unit / view->sizes[LINE]) * view->strides[OUTER] +
                   (int64_t)(unit % view->sizes[LINE]) * view->strides[LINE] +
                   tap * view->strides[TAP];
  return (cpu_tile){cpu_advance(data, offset, data_type_size(view->type)), view->strides[POSITION],
                    view->strides[INNER]};
}

static void fold_lines(const cpu_call *call, uint64_t unit, uint64_t end, void *scratch) {
  (void)scratch;
  const ir_view *input = &call->step->inputs[0], *output = &call->step->outputs[0];
  const ir_window *window = &call->step->window;
  const int64_t stride = window->strides[2], length = output->sizes[POSITION];
  const size_t size = data_type_size(output->type), inner = output->sizes[INNER];
  uint64_t zero = 0;
  for (; unit < end; unit++) {
    cpu_tile line = line_of(output, call->outputs[0], unit, 0);
    if ((inner == 1 ? line.row_stride : line.column_stride) == 1 &&
        (inner == 1 || cpu_is_one_run(&line, inner)))
      memset(line.data, 0, (size_t)length * inner * size);
    else
      cpu_copy_tile(&line, &(cpu_tile){&zero}, size, (size_t)length, inner);
    for (uint32_t tap = 0; tap < input->sizes[TAP]; tap++) {
      int64_t shift = (int64_t)tap * window->dilations[2] - window->padding[2];
      int64_t first = shift < 0 ? (stride - 1 - shift) / stride : 0;
      int64_t count = MIN((length - shift + stride - 1) / stride, input->sizes[POSITION]) - first;
      if (count <= 0) continue;
      cpu_tile from = line_of(input, call->inputs[0], unit, tap);
      cpu_tile to = cpu_tile_at(&line, size, (size_t)(first * stride + shift), 0);
      to.row_stride *= stride;
      add_tile(to, cpu_tile_at(&from, size, (size_t)first, 0), (size_t)count, inner, output->type);
    }
  }
}

void cpu_select_col2im(cpu_compiler *compiler, const ir_step *step) {
  cpu_unit_kernel *kernel = CPU_NEW(compiler, cpu_unit_kernel);
  if (!kernel) return;
  const ir_view *input = &step->inputs[0];
  *kernel = (cpu_unit_kernel){
      {.name = "fold"}, fold_lines, (uint64_t)input->sizes[OUTER] * input->sizes[LINE]};
  cpu_emit_units(compiler, step, kernel, ir_view_element_count(input) / 2);
}
