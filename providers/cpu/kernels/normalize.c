/* Normalizes dense rows in float32, each while it is in the cache. A unit is a row. */
#include "base/data_type.h"
#include "providers/common/edit.h"
#include "providers/cpu/axes.h"
#include "providers/cpu/expression.h"
#include "providers/cpu/kernels/selectors.h"
#include "providers/cpu/vector_math.h"

enum { GROUP = 4, BLOCK_SIZE = 2048 };
enum { INPUT, OUTPUT, AFFINE, MOST_VIEWS = AFFINE + 2 };

typedef struct normalize_kernel {
  cpu_unit_kernel units;
  cpu_axes outer;               /* of the input, the output and the affine operands */
  const cpu_epilogue *epilogue; /* null where rows go straight to the output */
  size_t length, block_rows, block_size;
  size_t segments; /* the epilogue's rows in one of ours */
  /* An epilogue that multiplies by one operand, and may add another, is done here instead. */
  uint32_t affine[2], affine_count;
  bool varies_in_row;
  bool is_strict;
} normalize_kernel;

typedef enum measure {
  GREATEST,
  SUM,
  MAGNITUDES,
  SQUARES,
  EXPONENTIALS,
  LESSER_EXPONENTIALS, /* of all but the greatest */
  KEPT_EXPONENTIALS
} measure;

typedef struct row_memory {
  float *to;
  const float *from;
  float *kept; /* a softmax's exponentials */
} row_memory;

ALWAYS_INLINE vfloat combine(measure kind, vfloat a, vfloat b) {
  return kind == GREATEST ? vector_max(a, b) : a + b;
}

ALWAYS_INLINE vfloat term(measure kind, float *kept, const float *from, size_t count, float shift) {
  vfloat x = vector_load_up_to(from, count);
  if (kind == MAGNITUDES) x = vector_abs(x);
  if (kind == SQUARES) x = (x - shift) * (x - shift);
  if (kind == LESSER_EXPONENTIALS)
    x = vector_select(x - shift == 0, vector_zero(), vector_exp_bounded(x - shift));
  if (kind == EXPONENTIALS || kind == KEPT_EXPONENTIALS) x = vector_exp_bounded(x - shift);
  if (kind == KEPT_EXPONENTIALS) vector_store(kept, x);
  return count < VECTOR_LANES ? vector_keep_first(x, count, kind == GREATEST ? -INFINITY : 0) : x;
}

/* Totals a function of x - shift over a row. Sums restart every block, which bounds their error. */
ALWAYS_INLINE float total(measure kind, const row_memory *row, size_t length, float shift) {
  const float *from = row->from;
  float *kept = row->kept;
  const vfloat none = vector_splat(kind == GREATEST ? -INFINITY : 0);
  vfloat whole = none;
  size_t i = 0;
  while (i + GROUP * VECTOR_LANES <= length) {
    vfloat parts[GROUP] = {none, none, none, none};
    for (size_t end = MIN(length, i + BLOCK_SIZE); i + GROUP * VECTOR_LANES <= end;) {
      /* Passes that work in the cache fetch the output, and what is usually the next row. */
      UNROLL for (size_t j = 0; kind >= SQUARES && j < GROUP * VECTOR_BYTES; j += CPU_CACHE_LINE) {
        __builtin_prefetch((const char *)(from + length + i) + j, 0, 2);
        __builtin_prefetch((char *)(row->to + i) + j, 0, 2);
      }
      UNROLL for (int j = 0; j < GROUP; j++, i += VECTOR_LANES) {
        parts[j] = combine(kind, parts[j], term(kind, kept + i, from + i, VECTOR_LANES, shift));
      }
    }
    whole = combine(kind, combine(kind, whole, combine(kind, parts[0], parts[1])),
                    combine(kind, parts[2], parts[3]));
  }
  for (; i < length; i += VECTOR_LANES)
    whole = combine(kind, whole, term(kind, kept + i, from + i, length - i, shift));
  return kind == GREATEST ? vector_greatest(whole) : vector_sum(whole);
}

/* (x - shift) * scale + bias. The scale starts as 1 / divisor. */
typedef struct line {
  float shift, scale, bias, divisor;
} line;

/* Then times `gains` and plus `offsets`, where those are given. */
ALWAYS_INLINE void transform_vector(float *to, const float *from, size_t i, size_t count, line map,
                                    const float *gains, const float *offsets) {
  vfloat x = vector_fma(vector_load_up_to(from + i, count) - map.shift, vector_splat(map.scale),
                        vector_splat(map.bias));
  if (gains) x *= vector_load_up_to(gains + i, count);
  if (offsets) x += vector_load_up_to(offsets + i, count);
  vector_store_up_to(to + i, x, count);
}

ALWAYS_INLINE void transform(float *to, const float *from, size_t length, line map,
                             const float *gains, const float *offsets) {
  size_t i = 0;
#pragma GCC unroll 2
  for (; i + VECTOR_LANES <= length; i += VECTOR_LANES)
    transform_vector(to, from, i, VECTOR_LANES, map, gains, offsets);
  if (i < length) transform_vector(to, from, i, length % VECTOR_LANES, map, gains, offsets);
}

static void transform_by_division(float *to, const float *from, size_t length, line map) {
  for (size_t i = 0; i < length; i += VECTOR_LANES) {
    vfloat x = vector_load_up_to(from + i, length - i);
    vector_store_up_to(to + i, (x - map.shift) / map.divisor + map.bias, length - i);
  }
}

/* A softmax's line applies to the kept values. */
static line measure_row(const ir_normalization *how, const row_memory *row, size_t length) {
  float shift = 0, divisor = 1, bias = 0, epsilon = (float)how->epsilon;
  ir_normalization_function function = how->function;
  if (function == IR_SOFTMAX || function == IR_LOG_SOFTMAX)
    shift = total(GREATEST, row, length, 0);
  else if (function == IR_STANDARDIZE || function == IR_CENTER)
    shift = total(SUM, row, length, 0) / (float)length;

  if (function == IR_SOFTMAX) {
    divisor = total(KEPT_EXPONENTIALS, row, length, shift);
    shift = 0;
  } else if (function == IR_LOG_SOFTMAX) {
    /* The greatest term is 1, and rounds away much of a small sum of the others. */
    float sum = total(EXPONENTIALS, row, length, shift);
    bias = sum < 1.125f ? -log1pf(total(LESSER_EXPONENTIALS, row, length, shift)) : -logf(sum);
  } else if (function == IR_L1_NORMALIZE) {
    float norm = total(MAGNITUDES, row, length, 0);
    divisor = norm < epsilon ? epsilon : norm;
  } else if (function != IR_CENTER) {
    float squares = total(SQUARES, row, length, shift);
    float root = sqrtf(function == IR_L2_NORMALIZE ? squares : squares / (float)length + epsilon);
    divisor = function == IR_L2_NORMALIZE && root < epsilon ? epsilon : root;
  }
  return (line){shift, 1 / divisor, bias, divisor};
}

/* `offsets` are the row's in each view. */
static void normalize_row(const cpu_call *call, const row_memory *row, const int64_t *offsets) {
  const normalize_kernel *normalize = call->kernel;
  const size_t length = normalize->length;
  line map = measure_row(&call->step->normalization, row, length);
  const float *from = call->step->normalization.function == IR_SOFTMAX ? row->kept : row->from;
  float *to = row->to;
  if (normalize->is_strict) {
    transform_by_division(to, from, length, map);
    return;
  }
  if (!normalize->affine_count) {
    transform(to, from, length, map, NULL, NULL);
    return;
  }
  const float *gains = (const float *)call->operands[normalize->affine[0]] + offsets[AFFINE],
              *biases = NULL;
  if (normalize->affine_count > 1)
    biases = (const float *)call->operands[normalize->affine[1]] + offsets[AFFINE + 1];
  if (normalize->varies_in_row) {
    transform(to, from, length, map, gains, biases);
    return;
  }
  if (!isnormal(map.scale * *gains)) {
    transform_by_division(to, from, length, map);
    from = to;
    map = (line){.scale = 1};
  }
  map.scale *= *gains;
  map.bias = biases ? *biases : 0;
  transform(to, from, length, map, NULL, NULL);
}

static void normalize_units(const cpu_call *call, uint64_t row, uint64_t end, void *scratch) {
  const normalize_kernel *normalize = call->kernel;
  const pml_data_type type = call->step->inputs[0].type;
  const size_t length = normalize->length, segments = normalize->segments;
  /* In place, a short row's loads would wait for the stores of the row before. */
  float *results = scratch, *widened = results + normalize->block_size;
  float *kept = widened + normalize->block_size;
  for (size_t count; row < end; row += count) {
    int64_t offsets[MOST_VIEWS] = {0};
    count = cpu_locate(&normalize->outer, row, MIN(end, row + normalize->block_rows), offsets);
    cpu_tile from = {cpu_advance(call->inputs[0], offsets[0], type == PML_FLOAT32 ? 4 : 2),
                     normalize->outer.inner.strides[0], 1};
    cpu_tile to = {results, length, 1};
    if (!normalize->epilogue)
      to = (cpu_tile){(float *)call->outputs[0] + offsets[1], normalize->outer.inner.strides[1], 1};
    if (type != PML_FLOAT32) {
      cpu_load_tile(widened, length, &from, type, count, length);
      from = (cpu_tile){widened, length, 1};
    }
    for (size_t i = 0; i < count; i++) {
      row_memory memory = {cpu_tile_at(&to, 4, i, 0).data, cpu_tile_at(&from, 4, i, 0).data, kept};
      normalize_row(call, &memory, offsets);
      for (int view = AFFINE; view < MOST_VIEWS; view++)
        offsets[view] += normalize->outer.inner.strides[view];
    }
    if (normalize->epilogue)
      cpu_run_epilogue(normalize->epilogue, call, row * segments, 0, count * segments,
                       length / segments, &(cpu_tile){results, length / segments, 1});
  }
}

/* Whether each row of a view is dense or, if not `varies`, one value. */
static bool has_plain_rows(const ir_view *view, uint32_t row_rank, bool varies) {
  int64_t stride = varies;
  for (uint32_t axis = view->rank; axis-- > view->rank - row_rank; stride *= view->sizes[axis])
    if (view->sizes[axis] > 1 && view->strides[axis] != stride) return false;
  return true;
}

/* If `value` applies `opcode` to an operand, moves on to its other argument. */
static bool take_operand(const ir_expression *expression, const ir_instruction **value,
                         ir_opcode opcode, uint32_t *out_operand) {
  for (int i = 0; (*value)->opcode == opcode && i < 2; i++) {
    const ir_instruction *argument = &expression->instructions[(*value)->arguments[i]];
    if (argument->opcode != IR_LOAD) continue;
    *out_operand = argument->operand;
    *value = &expression->instructions[(*value)->arguments[1 - i]];
    return true;
  }
  return false;
}

static void find_affine(const ir_step *step, normalize_kernel *normalize) {
  const ir_expression *epilogue = &step->expression;
  const ir_instruction *value = ir_expression_value(epilogue);
  uint32_t count = 1 + take_operand(epilogue, &value, IR_ADD, &normalize->affine[1]);
  if (!take_operand(epilogue, &value, IR_MULTIPLY, &normalize->affine[0]) ||
      value->opcode != IR_RESULT || step->normalization.function == IR_LOG_SOFTMAX)
    return;
  uint32_t row_rank = step->normalization.row_rank;
  normalize->varies_in_row =
      has_plain_rows(&epilogue->operands[normalize->affine[0]], row_rank, true);
  for (uint32_t i = 0; i < count; i++)
    if (epilogue->operands[normalize->affine[i]].type != PML_FLOAT32 ||
        !has_plain_rows(&epilogue->operands[normalize->affine[i]], row_rank,
                        normalize->varies_in_row))
      return;
  normalize->affine_count = count;
}

/* Every row would widen them again. */
static void widen_parameters(ir_program *program, const ir_expression *epilogue) {
  enum { LEAST_USES = 16 };
  for (ir_view *view = epilogue->operands; view < epilogue->operands + epilogue->operand_count;
       view++) {
    ir_view distinct = ir_view_without_repeats(view);
    if (!data_type_is_16_bit_float(view->type) ||
        ir_view_element_count(&distinct) * LEAST_USES > ir_view_element_count(view))
      continue;
    ir_view wide = ir_new_tensor_like(program, &distinct, PML_FLOAT32, NULL);
    ir_emit_copy(program, &wide, &distinct);
    *view = ir_view_broadcast(&wide, view->rank, view->sizes);
  }
}

void cpu_select_normalize(cpu_compiler *compiler, const ir_step *step) {
  normalize_kernel *normalize = CPU_NEW(compiler, normalize_kernel);
  step = ir_keep_step(compiler->program, step);
  if (!normalize || !step) return;
  widen_parameters(compiler->program, &step->expression);
  normalize->is_strict = ir_is_strict(step->origin);
  if (!normalize->is_strict) find_affine(step, normalize);
  ir_view views[MOST_VIEWS] = {step->inputs[0], step->outputs[0]}, *output = &views[OUTPUT];
  for (uint32_t i = 0; i < normalize->affine_count; i++)
    views[AFFINE + i] = step->expression.operands[normalize->affine[i]];
  uint32_t last = output->rank - 1, row_rank = step->normalization.row_rank;
  uint64_t count = ir_view_element_count(output);
  normalize->outer = cpu_make_axes(compiler, views, AFFINE + normalize->affine_count, NULL, 0,
                                   output->rank - row_rank);
  normalize->length = count / normalize->outer.count;
  normalize->segments = normalize->length / output->sizes[last];
  normalize->block_rows = MAX(1, BLOCK_SIZE / normalize->length);
  normalize->block_size = round_up(normalize->block_rows * normalize->length, CPU_CACHE_LINE / 4);
  uint64_t cycles = 12 * count / VECTOR_LANES + 40 * normalize->outer.count;
  ir_instruction result = {.opcode = IR_RESULT, .type = PML_FLOAT32};
  ir_step rest = *step;
  if (normalize->affine_count) rest.expression = (ir_expression){1, 0, &result};
  if (rest.expression.instruction_count > 1 || output->type != PML_FLOAT32 ||
      !has_plain_rows(output, row_rank, true)) {
    normalize->epilogue = cpu_compile_epilogue(compiler, &rest, last);
    if (!normalize->epilogue) return;
    cycles += cpu_epilogue_cycles(normalize->epilogue, count);
  }
  normalize->units = (cpu_unit_kernel){
      {.name = "normalize.rows",
       .scratch_size = 4 * (2 * normalize->block_size + normalize->length) + VECTOR_BYTES},
      normalize_units,
      normalize->outer.count};
  cpu_emit_units(compiler, step, &normalize->units, cycles);
}
