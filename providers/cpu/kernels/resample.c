/* Resampling and mirrored padding. A unit is one line of the output: the last axis in memory and,
 * if that is short and has no table, the axis before it too. The input lines that it lies between
 * are blended first, and the result is then sampled along the line. */
#include "base/data_type.h"
#include "providers/cpu/axes.h"
#include "providers/cpu/kernels/selectors.h"
#include "providers/cpu/tile.h"
#include "providers/cpu/vector.h"

enum { INPUT, OUTPUT };

typedef struct sampled_axis {
  size_t lengths[2];
  ptrdiff_t strides[2];
  const uint32_t *positions; /* null if the axis passes through */
  const void *weights;       /* null if all are 0 */
} sampled_axis;

typedef struct resample_kernel {
  cpu_unit_kernel units;
  sampled_axis outer[PML_MAX_RANK]; /* fastest first */
  uint32_t outer_count;
  sampled_axis pixels, channels; /* of a line */
  size_t lengths[2];
  pml_data_type type; /* unsigned if nothing is blended, so that every bit is kept */
  size_t size, register_size;
  bool is_dense[2], is_direct[2]; /* the latter also have the register type */
  /* By element of the output line; null if the line passes through. */
  const uint32_t *positions;
  const void *weights;
  /* By vector of the output line: the first position that it reads, if two vectors hold them all.
   */
  const uint32_t *bases;
  bool reads_pairs;          /* one is not always enough */
  size_t run_first, run_end; /* of the output line: the longest stretch that is a plain copy */
} resample_kernel;

/* The input lines of one output line. */
typedef struct corners {
  size_t count;
  struct {
    ptrdiff_t offset;
    double weight;
  } items[1 << (PML_MAX_RANK - 1)];
} corners;

static double weight_at(const resample_kernel *kernel, const void *weights, size_t index) {
  if (!weights) return 0;
  return kernel->register_size == 8 ? ((const double *)weights)[index]
                                    : ((const float *)weights)[index];
}

/* Returns the line's offset in the output. */
static ptrdiff_t find_corners(const resample_kernel *kernel, const size_t *indices, corners *out) {
  ptrdiff_t input_offset = 0, output_offset = 0;
  out->count = 1;
  out->items[0].offset = 0;
  out->items[0].weight = 1;
  for (uint32_t i = 0; i < kernel->outer_count; i++) {
    const sampled_axis *axis = &kernel->outer[i];
    size_t position = axis->positions ? axis->positions[indices[i]] : indices[i];
    output_offset += (ptrdiff_t)indices[i] * axis->strides[OUTPUT];
    input_offset += (ptrdiff_t)position * axis->strides[INPUT];
    double weight = weight_at(kernel, axis->weights, indices[i]);
    if (weight == 0) continue;
    for (size_t j = 0; j < out->count; j++) {
      out->items[out->count + j].offset = out->items[j].offset + axis->strides[INPUT];
      out->items[out->count + j].weight = out->items[j].weight * weight;
      out->items[j].weight *= 1 - weight;
    }
    out->count *= 2;
  }
  for (size_t j = 0; j < out->count; j++) out->items[j].offset += input_offset;
  return output_offset;
}

static cpu_tile line_tile(const resample_kernel *kernel, int side, const void *data) {
  return (cpu_tile){(void *)data, kernel->pixels.strides[side], kernel->channels.strides[side]};
}

static const void *load_line(const cpu_call *call, ptrdiff_t offset, void *staging) {
  const resample_kernel *kernel = call->kernel;
  cpu_tile line = line_tile(kernel, INPUT, cpu_advance(call->inputs[0], offset, kernel->size));
  if (kernel->is_direct[INPUT]) return line.data;
  size_t columns = kernel->channels.lengths[INPUT];
  cpu_load_tile(staging, columns, &line, kernel->type, kernel->pixels.lengths[INPUT], columns);
  return staging;
}

/* to = a * a_weight + b * b_weight; it may be `a`. */
static void blend(const resample_kernel *kernel, float *to, const float *a, double a_weight,
                  const float *b, double b_weight) {
  const size_t words = kernel->lengths[INPUT] * kernel->register_size / 4;
  const bool is_wide = kernel->register_size == 8;
  const vfloat x_weight = vector_splat((float)a_weight), y_weight = vector_splat((float)b_weight);
  for (size_t i = 0; i < words; i += VECTOR_LANES) {
    vfloat x = vector_load_up_to(a + i, words - i), y = vector_load_up_to(b + i, words - i);
    vector_store_up_to(to + i,
                       is_wide ? (vfloat)((vdouble)x * a_weight + (vdouble)y * b_weight)
                               : vector_fma(x, x_weight, y * y_weight),
                       words - i);
  }
}

static void sample_wide(const resample_kernel *kernel, void *to, const void *from) {
  const double *weights = kernel->weights, *values = from;
  for (size_t i = 0; i < kernel->lengths[OUTPUT]; i++) {
    const double *x = values + kernel->positions[i];
    if (weights && weights[i] != 0)
      ((double *)to)[i] = *x * (1 - weights[i]) + x[kernel->channels.lengths[INPUT]] * weights[i];
    else
      memcpy((double *)to + i, x, sizeof *x);
  }
}

/* Each lane's position plus `shift`, which lanes outside `mask` may leave out. */
ALWAYS_INLINE vfloat fetch(const float *from, size_t length, vuint positions, size_t base,
                           size_t shift, vint mask, bool reads_pairs) {
  if (base == PML_NONE) {
    vuint shifted = positions + ((vuint)mask & (uint32_t)shift);
    vfloat values = vector_zero();
    if (length <= INT32_MAX) return vector_gather(from, (vint)shifted);
    for (int lane = 0; lane < VECTOR_LANES; lane++) values[lane] = from[shifted[lane]];
    return values;
  }
  size_t first = MIN(base + shift, length), second = MIN(first + VECTOR_LANES, length);
  vfloat low = vector_load_up_to(from + first, length - first);
  vint indices = (vint)(positions - (uint32_t)base);
  if (!reads_pairs) return vector_permute(low, indices);
  return vector_permute_pair(low, vector_load_up_to(from + second, length - second), indices);
}

static void sample(const resample_kernel *kernel, float *to, const float *from) {
  const size_t length = kernel->lengths[INPUT], count = kernel->lengths[OUTPUT];
  const size_t distance = kernel->channels.lengths[INPUT];
  const uint32_t *table = kernel->positions, *bases = kernel->bases;
  const float *weights = kernel->weights;
  const bool reads_pairs = kernel->reads_pairs;
  for (size_t i = 0; i < count; i += VECTOR_LANES, bases++) {
    vuint positions = (vuint)vector_load(table + i);
    vfloat value = fetch(from, length, positions, *bases, 0, (vint){0}, reads_pairs);
    if (weights) {
      vfloat weight = vector_load(weights + i);
      vfloat next = fetch(from, length, positions, *bases, distance, weight != 0, reads_pairs);
      value = vector_select(weight != 0, vector_fma(next, weight, value * (1.0f - weight)), value);
    }
    vector_store_up_to(to + i, value, count - i);
  }
}

static size_t line_bytes(const resample_kernel *kernel, int side) {
  return round_up(kernel->lengths[side] * kernel->register_size, CPU_CACHE_LINE);
}

static void make_line(const cpu_call *call, const corners *sources, void *output, char *scratch) {
  const resample_kernel *kernel = call->kernel;
  char *other = scratch + line_bytes(kernel, INPUT);
  void *result = kernel->is_direct[OUTPUT] ? output : other + line_bytes(kernel, INPUT);
  const void *line = load_line(call, sources->items[0].offset, scratch);
  for (size_t i = 1; i < sources->count; i++) {
    void *blended = i + 1 == sources->count && !kernel->positions ? result : scratch;
    blend(kernel, blended, line, i == 1 ? sources->items[0].weight : 1,
          load_line(call, sources->items[i].offset, other), sources->items[i].weight);
    line = blended;
  }
  if (kernel->positions) {
    if (kernel->register_size == 8)
      sample_wide(kernel, result, line);
    else
      sample(kernel, result, line);
    line = result;
  }
  if (line == output) return;
  cpu_tile to = line_tile(kernel, OUTPUT, output);
  size_t columns = kernel->channels.lengths[OUTPUT];
  cpu_store_tile(&to, kernel->type, line, columns, kernel->pixels.lengths[OUTPUT], columns);
}

ALWAYS_INLINE void pick_elements(char *to, const char *from, const uint32_t *positions,
                                 size_t first, size_t end, size_t size) {
  for (size_t i = first; i < end; i++) memcpy(to + i * size, from + positions[i] * size, size);
}

/* A padded line is mostly one copy. */
ALWAYS_INLINE void pad_line(const resample_kernel *kernel, char *to, const char *from,
                            size_t size) {
  const size_t first = kernel->run_first, end = kernel->run_end;
  pick_elements(to, from, kernel->positions, 0, first, size);
  memcpy(to + first * size, from + kernel->positions[first] * size, (end - first) * size);
  pick_elements(to, from, kernel->positions, end, kernel->lengths[OUTPUT], size);
}

static bool try_padding(const resample_kernel *kernel, char *to, const char *from) {
  if (!kernel->is_dense[INPUT] ||
      4 * (kernel->run_end - kernel->run_first) < 3 * kernel->lengths[OUTPUT])
    return false;
  if (kernel->size == 1) pad_line(kernel, to, from, 1);
  if (kernel->size == 2) pad_line(kernel, to, from, 2);
  if (kernel->size == 4) pad_line(kernel, to, from, 4);
  return kernel->size <= 4;
}

static void resample_lines(const cpu_call *call, uint64_t line, uint64_t end, void *scratch) {
  const resample_kernel *kernel = call->kernel;
  size_t indices[PML_MAX_RANK];
  for (uint64_t i = 0, rest = line; i < kernel->outer_count; i++) {
    indices[i] = rest % kernel->outer[i].lengths[OUTPUT];
    rest /= kernel->outer[i].lengths[OUTPUT];
  }
  const void *last_input = NULL, *last_output = NULL;
  for (corners sources; line < end; line++) {
    ptrdiff_t offset = find_corners(kernel, indices, &sources);
    void *output = cpu_advance(call->outputs[0], offset, kernel->size);
    const void *input = NULL; /* of a dense line that has just one */
    if (sources.count == 1 && kernel->is_dense[OUTPUT])
      input = cpu_advance(call->inputs[0], sources.items[0].offset, kernel->size);
    if (input && input == last_input)
      memcpy(output, last_output, kernel->lengths[OUTPUT] * kernel->size);
    else if (!input || !try_padding(kernel, output, input))
      make_line(call, &sources, output, scratch);
    last_input = input;
    last_output = output;
    for (uint32_t i = 0;
         i < kernel->outer_count && ++indices[i] == kernel->outer[i].lengths[OUTPUT]; i++)
      indices[i] = 0;
  }
}

static sampled_axis axis_of(const ir_program *program, const ir_step *step,
                            const resample_kernel *kernel, uint32_t index) {
  const ir_view *input = &step->inputs[0], *output = &step->outputs[0];
  sampled_axis axis = {{input->sizes[index], output->sizes[index]},
                       {input->strides[index], output->strides[index]}};
  uint32_t start = step->table_starts[index];
  if (start == PML_NONE) return axis;
  axis.positions = (const uint32_t *)program->buffers.items[step->inputs[1].buffer].data + start;
  if (!ir_view_present(&step->inputs[2])) return axis;
  const void *weights = cpu_advance(program->buffers.items[step->inputs[2].buffer].data, start,
                                    kernel->register_size);
  for (size_t i = 0; i < axis.lengths[OUTPUT]; i++)
    if (weight_at(kernel, weights, i) != 0) axis.weights = weights;
  return axis;
}

static void find_axes(const ir_program *program, const ir_step *step, resample_kernel *kernel) {
  enum { SHORT_LINE = 64 };
  const sampled_axis single = {{1, 1}, {1, 1}};
  uint32_t order[PML_MAX_RANK], rank = step->outputs[0].rank;
  cpu_sort_axes(&step->outputs[0], 0, rank, order);
  sampled_axis last = axis_of(program, step, kernel, order[--rank]);
  kernel->pixels = last.positions ? last : single;
  kernel->channels = last.positions ? single : last;
  if (!last.positions && last.lengths[OUTPUT] < SHORT_LINE && rank)
    kernel->pixels = axis_of(program, step, kernel, order[--rank]);
  kernel->units.unit_count = 1;
  while (rank--) {
    sampled_axis axis = axis_of(program, step, kernel, order[rank]);
    if (axis.lengths[INPUT] > 1 || axis.lengths[OUTPUT] > 1)
      kernel->outer[kernel->outer_count++] = axis;
    kernel->units.unit_count *= axis.lengths[OUTPUT];
  }
  for (int side = INPUT; side <= OUTPUT; side++) {
    size_t rows = kernel->pixels.lengths[side], columns = kernel->channels.lengths[side];
    kernel->lengths[side] = rows * columns;
    kernel->is_dense[side] = kernel->channels.strides[side] == 1 &&
                             (rows == 1 || kernel->pixels.strides[side] == (ptrdiff_t)columns);
    kernel->is_direct[side] = kernel->size >= 4 && kernel->is_dense[side];
  }
}

/* Spreads the pixels' table over their channels, padded to whole vectors with its last entry. */
static void make_tables(arena *pool, resample_kernel *kernel) {
  const sampled_axis *pixels = &kernel->pixels;
  const size_t channels = kernel->channels.lengths[INPUT], size = kernel->register_size;
  const size_t count = round_up(kernel->lengths[OUTPUT], VECTOR_LANES);
  uint32_t *positions = ARENA_NEW(pool, uint32_t, count);
  uint32_t *bases = ARENA_NEW(pool, uint32_t, count / VECTOR_LANES);
  char *weights = pixels->weights ? arena_allocate(pool, count, size) : NULL;
  if (pool->failed) return;
  for (size_t i = 0; i < count; i++) {
    size_t element = MIN(i, kernel->lengths[OUTPUT] - 1), pixel = element / channels;
    positions[i] = (uint32_t)(pixels->positions[pixel] * channels + element % channels);
    if (weights) memcpy(weights + i * size, (const char *)pixels->weights + pixel * size, size);
  }
  for (size_t i = 0; i < count; i += VECTOR_LANES) {
    uint32_t least = UINT32_MAX, greatest = 0;
    for (size_t j = i; j < i + VECTOR_LANES; j++) {
      least = MIN(least, positions[j]);
      greatest = MAX(greatest, positions[j]);
    }
    bases[i / VECTOR_LANES] = greatest - least < 2 * VECTOR_LANES ? least : PML_NONE;
    kernel->reads_pairs |= (greatest - least) / VECTOR_LANES == 1;
  }
  for (size_t first = 0, i = 1; !weights && i <= kernel->lengths[OUTPUT]; i++) {
    if (i < kernel->lengths[OUTPUT] && positions[i] == positions[i - 1] + 1) continue;
    if (i - first > kernel->run_end - kernel->run_first)
      kernel->run_first = first, kernel->run_end = i;
    first = i;
  }
  kernel->positions = positions;
  kernel->weights = weights;
  kernel->bases = bases;
}

void cpu_select_resample(cpu_compiler *compiler, const ir_step *step) {
  resample_kernel *kernel = CPU_NEW(compiler, resample_kernel);
  if (!kernel) return;
  bool blends = ir_view_present(&step->inputs[2]);
  kernel->type = data_type_is_16_bit_float(step->inputs[0].type) && !blends ? PML_UINT16
                                                                            : step->inputs[0].type;
  kernel->size = data_type_size(kernel->type);
  kernel->register_size = MAX(kernel->size, 4);
  find_axes(compiler->program, step, kernel);
  if (kernel->pixels.positions) make_tables(&compiler->program->arena, kernel);
  kernel->units.run_units = resample_lines;
  kernel->units.kernel.name = blends ? "resample.linear" : "resample.nearest";
  kernel->units.kernel.scratch_size = 2 * line_bytes(kernel, INPUT) + line_bytes(kernel, OUTPUT);
  uint64_t line_cycles = 40 + 4 * (kernel->lengths[INPUT] + kernel->lengths[OUTPUT]) / VECTOR_LANES;
  cpu_emit_units(compiler, step, &kernel->units, kernel->units.unit_count * line_cycles);
}
