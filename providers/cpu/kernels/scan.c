/* Running sums and products. A unit is a band of sequences. Those that lie side by side advance
 * together, in the lanes of vectors; any other is scanned along its own vectors. */
#include "base/data_type.h"
#include "providers/cpu/axes.h"
#include "providers/cpu/kernels/selectors.h"
#include "providers/cpu/tile.h"
#include "providers/cpu/vector_types.h"

enum { STAGED_SIZE = 16 << 10, WIDEST_BAND = 1024 };

/* `totals` has a vector's room, or one for each of `words`; it is read and updated. */
typedef struct scan_block {
  float *to, *totals;
  const float *from;
  ptrdiff_t to_stride, from_stride; /* in words */
  size_t rows, words;
  bool exclusive;
} scan_block;

typedef void scan_function(const scan_block *block);

typedef struct scan_kernel {
  cpu_unit_kernel units;
  cpu_axes outer;
  scan_function *function;
  bool goes_down;
  pml_scalar identity;
  size_t band, size, register_size;
} scan_kernel;

ALWAYS_INLINE vfloat combine(pml_data_type type, bool product, vfloat a, vfloat b) {
  return product ? VECTOR_BY_TYPE(type, a, *, b) : VECTOR_BY_TYPE(type, a, +, b);
}

ALWAYS_INLINE void scan_down(pml_data_type type, bool product, scan_block block) {
  for (size_t row = 0; row < block.rows; row++) {
    for (size_t i = 0; i < block.words; i += VECTOR_LANES) {
      vfloat before = vector_load(block.totals + i);
      vfloat after =
          combine(type, product, before, vector_load_up_to(block.from + i, block.words - i));
      vector_store(block.totals + i, after);
      vector_store_up_to(block.to + i, block.exclusive ? before : after, block.words - i);
    }
    block.from += block.from_stride;
    block.to += block.to_stride;
  }
}

/* Float products go one element at a time: a part of one could overflow where the whole does not.
 */
#define SCAN_ELEMENTS(type)                                                                        \
  for (size_t i = 0; i < block.words * 4 / sizeof(type); i++) {                                    \
    type before = *(type *)block.totals, after = before * ((const type *)block.from)[i];           \
    ((type *)block.to)[i] = block.exclusive ? before : after;                                      \
    *(type *)block.totals = after;                                                                 \
  }

/* Of one row. Each vector takes its own prefixes in doubling steps, and then the total so far. */
ALWAYS_INLINE void scan_along(pml_data_type type, bool product, scan_block block) {
  const int width = type == PML_FLOAT64 || type == PML_UINT64 ? 2 : 1;
  const vint lanes = vector_lane_indices(), last = (lanes & (width - 1)) + (VECTOR_LANES - width);
  if (product && type == PML_FLOAT32) SCAN_ELEMENTS(float)
  if (product && type == PML_FLOAT64) SCAN_ELEMENTS(double)
  if (product && (type == PML_FLOAT32 || type == PML_FLOAT64)) return;
  const vfloat none = (vfloat)(((lanes & (width - 1)) == 0) & (int)product);
  vfloat total = vector_load(block.totals);
  for (size_t i = 0; i < block.words; i += VECTOR_LANES) {
    vfloat x = vector_load_up_to(block.from + i, block.words - i);
    UNROLL for (int distance = width; distance < VECTOR_LANES; distance *= 2) {
      x = combine(type, product, x,
                  vector_select(lanes >= distance, vector_permute(x, lanes - distance), none));
    }
    vfloat after = combine(type, product, total, x);
    if (block.exclusive)
      after = vector_select(lanes >= width, vector_permute(after, lanes - width), total);
    vector_store_up_to(block.to + i, after, block.words - i);
    total = combine(type, product, total, vector_permute(x, last));
  }
  vector_store(block.totals, total);
}

#define DEFINE_SCANS(type)                                                                         \
  static void sum_along_##type(const scan_block *b) {                                              \
    scan_along(PML_##type, false, *b);                                                             \
  }                                                                                                \
  static void sum_down_##type(const scan_block *b) {                                               \
    scan_down(PML_##type, false, *b);                                                              \
  }                                                                                                \
  static void product_along_##type(const scan_block *b) {                                          \
    scan_along(PML_##type, true, *b);                                                              \
  }                                                                                                \
  static void product_down_##type(const scan_block *b) {                                           \
    scan_down(PML_##type, true, *b);                                                               \
  }
#define SCANS(type)                                                                                \
  { {sum_along_##type, sum_down_##type}, {product_along_##type, product_down_##type}, }
DEFINE_SCANS(FLOAT32)
DEFINE_SCANS(FLOAT64)
DEFINE_SCANS(UINT32)
DEFINE_SCANS(UINT64)

static void scan_tile(const cpu_call *call, cpu_tile from, cpu_tile to, size_t rows, size_t columns,
                      char *scratch) {
  const scan_kernel *scan = call->kernel;
  const ptrdiff_t width = scan->register_size / 4;
  const cpu_tile staged = {scratch + 8 * WIDEST_BAND, columns, 1};
  const cpu_tile *input = scan->size >= 4 && from.column_stride == 1 ? &from : &staged;
  const cpu_tile *output = scan->size >= 4 && to.column_stride == 1 ? &to : &staged;
  const pml_data_type type = call->step->inputs[0].type;
  if (input == &staged) cpu_load_tile(staged.data, columns, &from, type, rows, columns);
  scan->function(&(scan_block){output->data, (float *)scratch, input->data,
                               output->row_stride * width, input->row_stride * width, rows,
                               columns * width, call->step->scan.exclusive});
  if (output == &staged) cpu_store_tile(&to, type, staged.data, columns, rows, columns);
}

static void scan_units(const cpu_call *call, uint64_t first, uint64_t end, void *scratch) {
  const scan_kernel *scan = call->kernel;
  const ir_view *views[] = {call->step->inputs, call->step->outputs};
  const void *data[] = {call->inputs[0], call->outputs[0]};
  const size_t axis = views[0]->rank - 1, length = views[0]->sizes[axis];
  const vfloat identity = vector_splat_element(&scan->identity, scan->register_size);
  end = MIN(end * scan->band, scan->outer.count);
  for (uint64_t position = first * scan->band, width; position < end; position += width) {
    int64_t offsets[2];
    width = cpu_locate(&scan->outer, position,
                       MIN(end, position + (scan->goes_down ? WIDEST_BAND : 1)), offsets);
    for (size_t i = 0; i < width * scan->register_size; i += VECTOR_BYTES)
      vector_store((char *)scratch + i, identity);
    const size_t most = STAGED_SIZE / (width * scan->register_size);
    for (size_t step = 0; step < length; step += most) {
      cpu_tile tiles[2];
      for (int i = 0; i < 2; i++) {
        int64_t stride = views[i]->strides[axis];
        tiles[i] = (cpu_tile){cpu_advance(data[i], offsets[i] + (int64_t)step * stride, scan->size),
                              stride, scan->goes_down ? scan->outer.inner.strides[i] : stride};
      }
      size_t count = MIN(most, length - step);
      scan_tile(call, tiles[0], tiles[1], scan->goes_down ? count : 1,
                scan->goes_down ? width : count, scratch);
    }
  }
}

void cpu_select_scan(cpu_compiler *compiler, const ir_step *step) {
  enum { BAND = 64, SHORT = 8 };
  /* By width, by whether it is a float, by whether it multiplies, and by direction. */
  static scan_function *const functions[2][2][2][2] = {{SCANS(UINT32), SCANS(FLOAT32)},
                                                       {SCANS(UINT64), SCANS(FLOAT64)}};
  scan_kernel *scan = CPU_NEW(compiler, scan_kernel);
  if (!scan) return;
  const ir_view views[] = {step->inputs[0], step->outputs[0]};
  pml_data_type type = ir_register_type(views[0].type);
  uint32_t axis = views[0].rank - 1, order[PML_MAX_RANK];
  cpu_sort_axes(&views[0], 0, axis, order);
  scan->outer = cpu_make_axes(compiler, views, 2, order, 0, axis);
  scan->size = data_type_size(views[0].type);
  scan->register_size = data_type_size(type);
  scan->identity = scalar_from_double(type, step->scan.product);
  scan->goes_down = scan->outer.inner.size >= SHORT &&
                    (views[0].sizes[axis] <= SHORT ||
                     llabs(scan->outer.inner.strides[0]) < llabs(views[0].strides[axis]));
  scan->function =
      functions[scan->size == 8][data_type_is_float(type)][step->scan.product][scan->goes_down];
  scan->band = scan->goes_down ? BAND : 1;
  scan->units = (cpu_unit_kernel){{.name = scan->goes_down ? "scan.down" : "scan.along",
                                   .scratch_size = STAGED_SIZE + 8 * WIDEST_BAND},
                                  scan_units,
                                  divide_up(scan->outer.count, scan->band)};
  cpu_emit_units(compiler, step, &scan->units, 6 * ir_view_element_count(&views[0]) / VECTOR_LANES);
}
