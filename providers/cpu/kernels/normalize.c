/* Normalizes dense rows in float32, each while it is in the cache. A unit is a row. */
#include "base/data_type.h"
#include "providers/cpu/axes.h"
#include "providers/cpu/expression.h"
#include "providers/cpu/kernels/selectors.h"
#include "providers/cpu/vector_math.h"

enum { GROUP = 4, BLOCK_SIZE = 2048 };

typedef struct normalize_kernel {
  cpu_unit_kernel units;
  cpu_axes outer;               /* of the input and the output */
  const cpu_epilogue *epilogue; /* null where rows go straight to the output */
  size_t length, block_rows;
  size_t segments; /* the epilogue's rows in one of ours */
} normalize_kernel;

typedef enum measure {
  GREATEST,
  SUM,
  MAGNITUDES,
  SQUARES,
  EXPONENTIALS,
  KEPT_EXPONENTIALS
} measure;

ALWAYS_INLINE vfloat combine(measure kind, vfloat a, vfloat b) {
  return kind == GREATEST ? vector_max(a, b) : a + b;
}

ALWAYS_INLINE vfloat term(measure kind, float *to, const float *from, size_t count, float shift) {
  vfloat x = vector_load_up_to(from, count);
  if (kind == MAGNITUDES) x = vector_abs(x);
  if (kind == SQUARES) x = (x - shift) * (x - shift);
  if (kind == EXPONENTIALS || kind == KEPT_EXPONENTIALS) x = vector_exp_bounded(x - shift);
  if (kind == KEPT_EXPONENTIALS) vector_store_up_to(to, x, count);
  return count < VECTOR_LANES ? vector_keep_first(x, count, kind == GREATEST ? -INFINITY : 0) : x;
}

/* Totals a function of x - shift over a row. Sums restart every block, which bounds their error. */
ALWAYS_INLINE float total(measure kind, float *to, const float *from, size_t length, float shift) {
  const vfloat none = vector_splat(kind == GREATEST ? -INFINITY : 0);
  vfloat whole = none;
  size_t i = 0;
  while (i + GROUP * VECTOR_LANES <= length) {
    vfloat parts[GROUP] = {none, none, none, none};
    for (size_t end = MIN(length, i + BLOCK_SIZE); i + GROUP * VECTOR_LANES <= end;) {
      UNROLL for (int j = 0; j < GROUP; j++, i += VECTOR_LANES) {
        parts[j] = combine(kind, parts[j], term(kind, to + i, from + i, VECTOR_LANES, shift));
      }
    }
    whole = combine(kind, combine(kind, whole, combine(kind, parts[0], parts[1])),
                    combine(kind, parts[2], parts[3]));
  }
  for (; i < length; i += VECTOR_LANES)
    whole = combine(kind, whole, term(kind, to + i, from + i, length - i, shift));
  return kind == GREATEST ? vector_greatest(whole) : vector_sum(whole);
}

/* (x - shift) * scale + bias. */
ALWAYS_INLINE void transform(float *to, const float *from, size_t length, float shift, float scale,
                             float bias) {
  for (size_t i = 0; i < length; i += VECTOR_LANES) {
    vfloat shifted = vector_load_up_to(from + i, length - i) - shift;
    vector_store_up_to(to + i, vector_fma(shifted, vector_splat(scale), vector_splat(bias)),
                       length - i);
  }
}

static void normalize_row(const ir_normalization *how, float *to, const float *from,
                          size_t length) {
  float shift = 0, scale = 1, bias = 0, epsilon = (float)how->epsilon;
  ir_normalization_function function = how->function;
  if (function == IR_SOFTMAX || function == IR_LOG_SOFTMAX)
    shift = total(GREATEST, to, from, length, 0);
  else if (function == IR_STANDARDIZE || function == IR_CENTER)
    shift = total(SUM, to, from, length, 0) / (float)length;

  if (function == IR_SOFTMAX) {
    scale = 1 / total(KEPT_EXPONENTIALS, to, from, length, shift);
    from = to;
    shift = 0;
  } else if (function == IR_LOG_SOFTMAX) {
    bias = -logf(total(EXPONENTIALS, to, from, length, shift));
  } else if (function == IR_L1_NORMALIZE) {
    float norm = total(MAGNITUDES, to, from, length, 0);
    scale = 1 / (norm < epsilon ? epsilon : norm);
  } else if (function != IR_CENTER) {
    float squares = total(SQUARES, to, from, length, shift);
    float root = sqrtf(function == IR_L2_NORMALIZE ? squares : squares / (float)length + epsilon);
    scale = 1 / (function == IR_L2_NORMALIZE && root < epsilon ? epsilon : root);
  }
  transform(to, from, length, shift, scale, bias);
}

static void normalize_units(const cpu_call *call, uint64_t row, uint64_t end, void *scratch) {
  const normalize_kernel *normalize = call->kernel;
  const pml_data_type type = call->step->inputs[0].type;
  const size_t length = normalize->length, segments = normalize->segments;
  const cpu_tile staged = {scratch, length, 1};
  for (size_t count; row < end; row += count) {
    int64_t offsets[2];
    count = cpu_locate(&normalize->outer, row, MIN(end, row + normalize->block_rows), offsets);
    cpu_tile from = {cpu_advance(call->inputs[0], offsets[0], type == PML_FLOAT16 ? 2 : 4),
                     normalize->outer.inner.strides[0], 1};
    cpu_tile to = staged;
    if (!normalize->epilogue)
      to = (cpu_tile){(float *)call->outputs[0] + offsets[1], normalize->outer.inner.strides[1], 1};
    if (type == PML_FLOAT16) {
      cpu_load_tile(scratch, length, &from, type, count, length);
      from = staged;
    }
    for (size_t i = 0; i < count; i++)
      normalize_row(&call->step->normalization, cpu_tile_at(&to, 4, i, 0).data,
                    cpu_tile_at(&from, 4, i, 0).data, length);
    if (normalize->epilogue)
      cpu_run_epilogue(normalize->epilogue, call, row * segments, 0, count * segments,
                       length / segments, &(cpu_tile){scratch, length / segments, 1});
  }
}

void cpu_select_normalize(cpu_compiler *compiler, const ir_step *step) {
  normalize_kernel *normalize = CPU_NEW(compiler, normalize_kernel);
  if (!normalize) return;
  const ir_view views[] = {step->inputs[0], step->outputs[0]}, *output = &views[1];
  uint32_t last = output->rank - 1, row_rank = step->normalization.row_rank;
  uint64_t count = ir_view_element_count(output);
  normalize->outer = cpu_make_axes(compiler, views, 2, NULL, 0, output->rank - row_rank);
  normalize->length = count / normalize->outer.count;
  normalize->segments = normalize->length / output->sizes[last];
  normalize->block_rows = MAX(1, BLOCK_SIZE / normalize->length);
  uint64_t cycles = 12 * count / VECTOR_LANES + 40 * normalize->outer.count;
  if (step->expression.instruction_count > 1 || output->type != PML_FLOAT32 || row_rank > 1 ||
      output->strides[last] != 1) {
    normalize->epilogue = cpu_compile_epilogue(compiler, step, last);
    if (!normalize->epilogue) return;
    cycles += cpu_epilogue_cycles(normalize->epilogue, count);
  }
  normalize->units = (cpu_unit_kernel){
      {.name = "normalize.rows", .scratch_size = 4 * normalize->block_rows * normalize->length},
      normalize_units,
      normalize->outer.count};
  cpu_emit_units(compiler, step, &normalize->units, cycles);
}
