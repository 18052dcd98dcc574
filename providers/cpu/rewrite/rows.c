/* Reductions and normalizations, as folds and maps. */
#include <math.h>
#include <stdlib.h>

#include "base/data_type.h"
#include "base/shape.h"
#include "providers/common/formula.h"
#include "providers/cpu/rewrite/rewrite.h"

/* A tensor's rows, and the formula in hand. A statistic is a tensor with one value per row. */
typedef struct rows {
  ir_program *program;
  ir_view input;
  uint32_t row_rank;
  ir_formula *f;
} rows;

static uint64_t row_length(const ir_view *view, uint32_t row_rank) {
  return shape_element_count(row_rank, view->sizes + view->rank - row_rank);
}

/* Of the axes [first, end) that move, the one with the shortest stride; PML_NONE if none does. */
static uint32_t fastest_axis(const ir_view *view, uint32_t first, uint32_t end) {
  uint32_t fastest = PML_NONE;
  for (uint32_t axis = first; axis < end; axis++)
    if (view->sizes[axis] > 1 && view->strides[axis] &&
        (fastest == PML_NONE || llabs(view->strides[axis]) <= llabs(view->strides[fastest])))
      fastest = axis;
  return fastest;
}

bool cpu_folds_across(const ir_view *input, uint32_t row_rank) {
  enum { TOO_SHORT = 4 };
  uint32_t outer_rank = input->rank - row_rank;
  uint32_t outer = fastest_axis(input, 0, outer_rank);
  uint32_t inner = fastest_axis(input, outer_rank, input->rank);
  if (outer == PML_NONE || inner == PML_NONE) return outer == PML_NONE;
  if (llabs(input->strides[inner]) > llabs(input->strides[outer])) return false;
  return input->sizes[inner] > MIN(TOO_SHORT, input->sizes[outer]);
}

/* Parts keep long sums accurate and threads busy. They depend on the shape alone, so that results
 * are the same for any number of threads. */
static uint32_t part_count(const ir_view *input, uint32_t row_rank) {
  enum { LONGEST_ROW = 65536, LEAST_PART = 32768, MOST_PARTS = 1024 };
  bool across = cpu_folds_across(input, row_rank);
  uint64_t length = row_length(input, row_rank), total = ir_view_element_count(input);
  if (length <= LONGEST_ROW && total / length >= (across ? 64 : 16384)) return 1;
  uint64_t parts = MIN(length / (across ? 8192 : 128), total / LEAST_PART);
  return (uint32_t)MAX(1, MIN(parts, MOST_PARTS));
}

static ir_view one_per_row(const ir_view *view, uint32_t row_rank) {
  ir_view result = *view;
  for (uint32_t axis = view->rank - row_rank; axis < view->rank; axis++) result.sizes[axis] = 1;
  return result;
}

static ir_view new_statistic(const rows *r, pml_data_type type) {
  ir_view sized = one_per_row(&r->input, r->row_rank);
  return rewrite_new_tensor(r->program, type, &sized, &r->input);
}

/* Starts a fold's formula, and returns the input's value. */
static ir_term start_fold(const rows *r) {
  formula_start(r->f, r->program);
  return formula_result(r->f, r->input.type);
}

/* Starts a map's formula. */
static ir_term start_map(const rows *r, const ir_view *view) {
  formula_start(r->f, r->program);
  return formula_load(r->f, view);
}

static ir_term with_statistic(const rows *r, ir_opcode opcode, ir_term x,
                              const ir_view *statistic) {
  return formula_binary(r->f, opcode, x, formula_load_stretched(r->f, statistic, &r->input));
}

static void emit_fold(const rows *r, pml_reduce_function function, ir_term value,
                      const ir_view *output);

/* Folds what a first stage has left. */
static void finish_fold(const rows *r, pml_reduce_function function, const ir_view *partial,
                        const ir_view *output) {
  rows rest = {r->program, *partial, r->row_rank, r->f};
  emit_fold(&rest, function == PML_REDUCE_SUM_SQUARE ? PML_REDUCE_SUM : function, start_fold(&rest),
            output);
}

/* A short fastest axis, such as a group's channels, is first carried along with the outer axes. */
static bool try_fold_around_short_axis(const rows *r, pml_reduce_function function, ir_term value,
                                       const ir_view *output) {
  enum { SHORT = 32 };
  uint32_t rank = r->input.rank, outer_rank = rank - r->row_rank, order[PML_MAX_RANK];
  uint32_t axis = fastest_axis(&r->input, 0, rank);
  if (axis == PML_NONE || axis < outer_rank || r->input.sizes[axis] > SHORT) return false;
  if (row_length(&r->input, r->row_rank) / r->input.sizes[axis] < SHORT) return false;
  ir_view dense = ir_view_dense(0, output->type, r->row_rank, r->input.sizes + outer_rank);
  bool is_one_run = !r->f->operand_count;
  for (uint32_t i = 0; i < r->row_rank; i++)
    is_one_run &= dense.strides[i] == r->input.strides[outer_rank + i];
  if (is_one_run) return false;

  ir_view partial = one_per_row(&r->input, r->row_rank);
  partial.sizes[axis] = r->input.sizes[axis];
  partial = rewrite_new_tensor(r->program, formula_type(r->f, value), &partial, &r->input);
  for (uint32_t i = 0; i < rank; i++)
    order[i] = i == outer_rank ? axis : i == axis ? outer_rank : i;
  for (uint32_t i = 0; i < r->f->operand_count; i++)
    r->f->operands[i] = ir_view_permute(&r->f->operands[i], rank, order);
  ir_view moved = ir_view_permute(&partial, rank, order);
  emit_fold(&(rows){r->program, ir_view_permute(&r->input, rank, order), r->row_rank - 1, r->f},
            function, value, &moved);
  finish_fold(r, function, &partial, output);
  return true;
}

static void emit_fold(const rows *r, pml_reduce_function function, ir_term value,
                      const ir_view *output) {
  if (try_fold_around_short_axis(r, function, value, output)) return;
  ir_view input = r->input, partial = one_per_row(output, r->row_rank);
  uint32_t parts = part_count(&input, r->row_rank);
  partial.sizes[input.rank - r->row_rank] = parts;
  if (parts > 1)
    partial = rewrite_new_tensor(r->program, formula_type(r->f, value), &partial, &input);
  formula_emit(r->program, r->f, value,
               &(ir_step){IR_REDUCE, 1, 1, &input, &partial, .reduction = {r->row_rank, function}});
  if (parts > 1) finish_fold(r, function, &partial, output);
}

static ir_view folded(const rows *r, pml_reduce_function function, ir_term value) {
  ir_view statistic = new_statistic(r, formula_type(r->f, value));
  emit_fold(r, function, value, &statistic);
  return statistic;
}

static ir_view mapped(const rows *r, ir_term value) {
  ir_view statistic = new_statistic(r, formula_type(r->f, value));
  formula_emit_map(r->program, r->f, value, &statistic);
  return statistic;
}

/* Folds, and starts a map over the result. */
static ir_term fold_then(const rows *r, pml_reduce_function function, ir_term value) {
  ir_view statistic = folded(r, function, value);
  return start_map(r, &statistic);
}

static ir_term average(const rows *r, ir_term sum) {
  return formula_with_number(r->f, IR_DIVIDE, sum, (double)row_length(&r->input, r->row_rank));
}

/* A statistic for divided_by: the divisor or, where that is allowed, its reciprocal. */
static ir_view as_divisor(const rows *r, ir_term divisor) {
  if (ir_is_strict(r->program->origin)) return mapped(r, divisor);
  return mapped(r, formula_binary(r->f, IR_DIVIDE, formula_number(r->f, divisor, 1), divisor));
}

static ir_term divided_by(const rows *r, ir_term x, const ir_view *divisor) {
  return with_statistic(r, ir_is_strict(r->program->origin) ? IR_DIVIDE : IR_MULTIPLY, x, divisor);
}

static ir_term position_in_row(const rows *r) {
  ir_view counter = ir_view_dense(IR_COUNTER, PML_UINT32, r->input.rank, r->input.sizes);
  for (uint32_t axis = 0; axis < counter.rank - r->row_rank; axis++) counter.strides[axis] = 0;
  return formula_load(r->f, &counter);
}

/* The least or the greatest of the positions that hold the row's extreme. */
static void emit_search(const rows *r, pml_reduce_function extreme_function, bool last_tie_wins,
                        const ir_view *output) {
  ir_view extreme = folded(r, extreme_function, start_fold(r));
  ir_term x = start_fold(r), position = position_in_row(r);
  ir_term found = with_statistic(r, IR_EQUAL, x, &extreme);
  if (data_type_is_float(r->input.type))
    found = formula_binary(r->f, IR_OR, found, formula_unary(r->f, IR_IS_NAN, x));
  ir_term none = formula_number(r->f, position, last_tie_wins ? 0 : UINT32_MAX);
  emit_fold(r, last_tie_wins ? PML_REDUCE_MAX : PML_REDUCE_MIN,
            formula_select(r->f, found, position, none), output);
}

static ir_term shifted_exponential(const rows *r, ir_term x, const ir_view *shift) {
  return formula_unary(r->f, IR_EXP, with_statistic(r, IR_SUBTRACT, x, shift));
}

static ir_term log_sum_exp(const rows *r) {
  ir_formula *f = r->f;
  ir_term greatest = fold_then(r, PML_REDUCE_MAX, start_fold(r));
  ir_term finite = formula_with_number(f, IR_LESS, formula_unary(f, IR_ABS, greatest), INFINITY);
  ir_view shift = mapped(r, formula_select(f, finite, greatest, formula_number(f, greatest, 0)));
  ir_term sum = fold_then(r, PML_REDUCE_SUM, shifted_exponential(r, start_fold(r), &shift));
  return formula_binary(f, IR_ADD, formula_unary(f, IR_LOG, sum), formula_load(f, &shift));
}

/* For the functions that need a map after their fold. */
static ir_term finished_reduction(const rows *r, pml_reduce_function function) {
  if (function == PML_REDUCE_LOG_SUM_EXP) return log_sum_exp(r);
  if (function == PML_REDUCE_L2)
    return formula_unary(r->f, IR_SQRT, fold_then(r, PML_REDUCE_SUM_SQUARE, start_fold(r)));
  ir_term sum = fold_then(r, PML_REDUCE_SUM, start_fold(r));
  return function == PML_REDUCE_AVERAGE ? average(r, sum) : formula_unary(r->f, IR_LOG, sum);
}

bool rewrite_reduce(ir_program *program, const ir_step *step) {
  if (step->expression.instruction_count) return false;
  ir_formula f;
  const rows r = {program, step->inputs[0], step->reduction.row_rank, &f};
  const ir_view output = one_per_row(&step->outputs[0], r.row_rank);
  pml_reduce_function function = step->reduction.function;
  ir_term x = start_fold(&r);
  switch (function) {
    case PML_REDUCE_ARGMAX:
    case PML_REDUCE_ARGMIN: {
      ir_view positions = data_type_size(output.type) == 4 ? output : new_statistic(&r, PML_UINT32);
      emit_search(&r, function == PML_REDUCE_ARGMAX ? PML_REDUCE_MAX : PML_REDUCE_MIN,
                  step->reduction.last_tie_wins, &positions);
      if (positions.type != output.type) ir_emit_copy(program, &output, &positions);
      break;
    }
    case PML_REDUCE_AVERAGE:
    case PML_REDUCE_L2:
    case PML_REDUCE_LOG_SUM:
    case PML_REDUCE_LOG_SUM_EXP:
      formula_emit_map(program, &f, finished_reduction(&r, function), &output);
      break;
    case PML_REDUCE_L1: emit_fold(&r, PML_REDUCE_SUM, formula_unary(&f, IR_ABS, x), &output); break;
    default:
      if (function == PML_REDUCE_SUM_SQUARE && !data_type_is_float(r.input.type))
        emit_fold(&r, PML_REDUCE_SUM, formula_binary(&f, IR_MULTIPLY, x, x), &output);
      else
        emit_fold(&r, function, x, &output);
  }
  return true;
}

static ir_term is_greatest(const rows *r, ir_term x, const ir_view *greatest) {
  return formula_with_number(r->f, IR_EQUAL, with_statistic(r, IR_SUBTRACT, x, greatest), 0);
}

/* The greatest term is 1, and would round away a small sum of the others. So it is kept apart. */
static ir_view log_of_exponentials(const rows *r, const ir_view *greatest) {
  ir_formula *f = r->f;
  ir_term x = start_fold(r);
  ir_view ties = folded(r, PML_REDUCE_SUM,
                        formula_convert(f, is_greatest(r, x, greatest), formula_type(f, x)));
  x = start_fold(r);
  ir_term tied = is_greatest(r, x, greatest), term = shifted_exponential(r, x, greatest);
  ir_term lesser =
      fold_then(r, PML_REDUCE_SUM, formula_select(f, tied, formula_number(f, term, 0), term));
  ir_term others = formula_with_number(f, IR_SUBTRACT, formula_load(f, &ties), 1);
  return mapped(r, formula_unary(f, IR_LOG1P, formula_binary(f, IR_ADD, others, lesser)));
}

static ir_term softmax(const rows *r, bool logarithmic) {
  ir_view greatest = folded(r, PML_REDUCE_MAX, start_fold(r));
  if (logarithmic) {
    ir_view logarithm = log_of_exponentials(r, &greatest);
    ir_term shifted = with_statistic(r, IR_SUBTRACT, start_map(r, &r->input), &greatest);
    return with_statistic(r, IR_SUBTRACT, shifted, &logarithm);
  }
  rows weights = *r;
  weights.input =
      rewrite_new_tensor(r->program, ir_register_type(r->input.type), &r->input, &r->input);
  formula_emit_map(r->program, r->f, shifted_exponential(r, start_map(r, &r->input), &greatest),
                   &weights.input);
  ir_term sum = fold_then(&weights, PML_REDUCE_SUM, start_fold(&weights));
  ir_view divisor = as_divisor(r, sum);
  return divided_by(r, start_map(r, &weights.input), &divisor);
}

static ir_term hardmax(const rows *r) {
  ir_view positions = new_statistic(r, PML_UINT32);
  emit_search(r, PML_REDUCE_MAX, false, &positions);
  formula_start(r->f, r->program);
  ir_term chosen = with_statistic(r, IR_EQUAL, position_in_row(r), &positions);
  return formula_convert(r->f, chosen, ir_register_type(r->input.type));
}

static ir_term standardized(const rows *r, const ir_normalization *how) {
  ir_formula *f = r->f;
  bool centers = how->function != IR_ROOT_MEAN_SQUARE, scales = how->function != IR_CENTER;
  ir_view mean = {0}, deviation = {0};
  if (centers) mean = mapped(r, average(r, fold_then(r, PML_REDUCE_SUM, start_fold(r))));
  if (scales) {
    ir_term x = start_fold(r);
    if (centers) x = with_statistic(r, IR_SUBTRACT, x, &mean);
    ir_term variance = average(r, fold_then(r, PML_REDUCE_SUM_SQUARE, x));
    ir_term root =
        formula_unary(f, IR_SQRT, formula_with_number(f, IR_ADD, variance, how->epsilon));
    deviation = as_divisor(r, root);
  }
  ir_term x = start_map(r, &r->input);
  if (centers) x = with_statistic(r, IR_SUBTRACT, x, &mean);
  return scales ? divided_by(r, x, &deviation) : x;
}

static ir_term divided_by_norm(const rows *r, const ir_normalization *how) {
  ir_term norm = how->function == IR_L2_NORMALIZE
                     ? finished_reduction(r, PML_REDUCE_L2)
                     : fold_then(r, PML_REDUCE_SUM, formula_unary(r->f, IR_ABS, start_fold(r)));
  ir_view divisor = mapped(r, formula_with_number(r->f, IR_MAX, norm, how->epsilon));
  return with_statistic(r, IR_DIVIDE, start_map(r, &r->input), &divisor);
}

static ir_term normalized(const rows *r, const ir_normalization *how) {
  switch (how->function) {
    case IR_SOFTMAX:
    case IR_LOG_SOFTMAX: return softmax(r, how->function == IR_LOG_SOFTMAX);
    case IR_HARDMAX: return hardmax(r);
    case IR_L1_NORMALIZE:
    case IR_L2_NORMALIZE: return divided_by_norm(r, how);
    default: return standardized(r, how);
  }
}

static bool suits_row_kernel(const rows *r, ir_normalization_function function) {
  enum { LONGEST_ROW = 1 << 17 };
  ir_view row = r->input;
  for (uint32_t axis = 0; axis < row.rank - r->row_rank; axis++) row.sizes[axis] = 1;
  return function != IR_HARDMAX && row.type != PML_FLOAT64 && ir_view_is_dense(&row) &&
         ir_view_element_count(&row) <= LONGEST_ROW &&
         (r->row_rank > 1 || cpu_folds_across(&r->input, 1));
}

static void emit_epilogue(ir_formula *f, ir_program *program, const ir_step *step, ir_term value) {
  const ir_expression *epilogue = &step->expression;
  uint32_t result = PML_NONE;
  for (uint32_t i = 0; i < epilogue->instruction_count; i++)
    if (epilogue->instructions[i].opcode == IR_RESULT) result = i;
  formula_emit_map(program, f, formula_import(f, epilogue, epilogue->operands, result, value),
                   step->outputs);
}

bool rewrite_normalize(ir_program *program, const ir_step *step) {
  ir_formula f;
  const rows r = {program, step->inputs[0], step->normalization.row_rank, &f};
  if (suits_row_kernel(&r, step->normalization.function)) return false;
  emit_epilogue(&f, program, step, normalized(&r, &step->normalization));
  return true;
}

void cpu_emit_epilogue(ir_program *program, const ir_step *step, const ir_view *results) {
  ir_formula f;
  formula_start(&f, program);
  emit_epilogue(&f, program, step, formula_load(&f, results));
}
