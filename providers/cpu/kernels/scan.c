/* Running sums and products. A unit is a band of sequences, which advance side by side in the
 * lanes of vectors; sequences that are too few for that advance one element at a time. */
#include "base/data_type.h"
#include "providers/cpu/axes.h"
#include "providers/cpu/kernels/selectors.h"
#include "providers/cpu/operations.h"
#include "providers/cpu/tile.h"
#include "providers/cpu/vector.h"

enum { CAPACITY = 16 << 10, MOST_WIDTH = 256 };

/* values[i] = values[i - 1] (op) values[i], for i from 1 to count. */
typedef void lone_scan(void *values, size_t count, bool product);

typedef struct scan_kernel {
  cpu_unit_kernel units;
  cpu_axes outer;
  cpu_operation *operation;
  lone_scan *scan_alone;
  pml_scalar identity;
  size_t width, size, register_size;
} scan_kernel;

#define DEFINE_LONE_SCAN(type)                                                                     \
  static void scan_##type(void *memory, size_t count, bool product) {                              \
    typedef type __attribute__((may_alias)) element;                                               \
    element *values = memory, total = values[0];                                                   \
    for (size_t i = 1; product && i <= count; i++) values[i] = total *= values[i];                 \
    for (size_t i = 1; !product && i <= count; i++) values[i] = total += values[i];                \
  }
DEFINE_LONE_SCAN(float)
DEFINE_LONE_SCAN(double)
DEFINE_LONE_SCAN(uint32_t)
DEFINE_LONE_SCAN(uint64_t)

/* Tiles have a row for each step. The staged rows follow one that holds the totals so far. */
static void scan_band(const cpu_call *call, cpu_tile from, cpu_tile to, size_t width,
                      char *totals) {
  const scan_kernel *scan = call->kernel;
  const ir_step *step = call->step;
  const size_t length = step->inputs[0].sizes[step->inputs[0].rank - 1];
  const ptrdiff_t pitch = (ptrdiff_t)(width * scan->register_size);
  const cpu_rows earlier = {totals, pitch, VECTOR_BYTES},
                 later = {totals + pitch, pitch, VECTOR_BYTES};
  const char *results = step->scan.exclusive ? earlier.data : later.data;
  cpu_copy_tile(&(cpu_tile){totals, 0, 1}, &(cpu_tile){(void *)&scan->identity, 0, 0},
                scan->register_size, 1, width);
  for (size_t first = 0, count; first < length; first += count) {
    count = MIN(length - first, (size_t)(CAPACITY / pitch));
    cpu_tile input = cpu_tile_at(&from, scan->size, first, 0);
    cpu_tile output = cpu_tile_at(&to, scan->size, first, 0);
    if (width == 1) {
      input = cpu_transposed(&input);
      output = cpu_transposed(&output);
    }
    size_t rows = width == 1 ? 1 : count, columns = width == 1 ? count : width;
    cpu_load_tile(later.data, columns, &input, step->inputs[0].type, rows, columns);
    if (width == 1)
      scan->scan_alone(totals, count, step->scan.product);
    else
      scan->operation(&later, &earlier, &later, &earlier, rows, columns);
    cpu_store_tile(&output, step->outputs[0].type, results, columns, rows, columns);
    memcpy(totals, totals + count * pitch, pitch);
  }
}

static void scan_units(const cpu_call *call, uint64_t first, uint64_t end, void *scratch) {
  const scan_kernel *scan = call->kernel;
  const ir_view *input = &call->step->inputs[0], *output = &call->step->outputs[0];
  const int64_t *strides = scan->outer.inner.strides;
  end = MIN(end * scan->width, scan->outer.count);
  for (uint64_t position = first * scan->width, width; position < end; position += width) {
    int64_t offsets[2];
    width = cpu_locate(&scan->outer, position, MIN(end, position + scan->width), offsets);
    scan_band(call,
              (cpu_tile){cpu_advance(call->inputs[0], offsets[0], scan->size),
                         input->strides[input->rank - 1], strides[0]},
              (cpu_tile){cpu_advance(call->outputs[0], offsets[1], scan->size),
                         output->strides[output->rank - 1], strides[1]},
              width, scratch);
  }
}

void cpu_select_scan(cpu_compiler *compiler, const ir_step *step) {
  scan_kernel *scan = CPU_NEW(compiler, scan_kernel);
  if (!scan) return;
  const ir_view views[] = {step->inputs[0], step->outputs[0]};
  pml_data_type type = ir_register_type(views[0].type);
  uint32_t outer_rank = views[0].rank - 1, order[PML_MAX_RANK];
  cpu_sort_axes(&views[0], 0, outer_rank, order);
  scan->outer = cpu_make_axes(compiler, views, 2, order, 0, outer_rank);
  scan->size = data_type_size(views[0].type);
  scan->register_size = data_type_size(type);
  scan->identity = scalar_from_double(type, step->scan.product);
  scan->operation = cpu_find_operation(step->scan.product ? IR_MULTIPLY : IR_ADD, type);
  scan->scan_alone = type == PML_FLOAT32        ? scan_float
                     : type == PML_FLOAT64      ? scan_double
                     : scan->register_size == 4 ? scan_uint32_t
                                                : scan_uint64_t;
  bool lies_side_by_side = scan->outer.inner.strides[0] == 1;
  scan->width = scan->outer.inner.size < (lies_side_by_side ? 8 : VECTOR_LANES) ? 1
                : lies_side_by_side                                             ? MOST_WIDTH
                                                                                : 2 * VECTOR_LANES;
  scan->units = (cpu_unit_kernel){{.name = "scan", .scratch_size = CAPACITY + 8 * MOST_WIDTH},
                                  scan_units,
                                  divide_up(scan->outer.count, scan->width)};
  cpu_emit_units(compiler, step, &scan->units, ir_view_element_count(&views[0]));
}
