/* Attention of a few queries, as a decoder's token has. Its time goes into reading the keys and the
 * values, so they are read where they lie, once for all the heads that share them.
 *
 * A unit is some rows of one group, counted by head and then by query. Where the threads cannot
 * share the units evenly, each unit's keys are cut into parts, whose softmaxes are then merged. */
#include "providers/cpu/dense/attention.h"
#include "providers/cpu/dense/grid.h"
#include "providers/cpu/dense/matvec.h"
#include "providers/cpu/dense/panel.h"

enum {
  MOST_ROWS = 8, /* of a unit; with more, packing pays unless each head has one query */
  LEAST_PART_KEYS = 64
};

typedef struct direct_attention {
  cpu_kernel kernel;
  size_t groups, queries, depth, value_depth;
  size_t group_rows, unit_rows, units_per_group, unit_count, part_count;
  size_t query_stride, score_stride;
  size_t result_stride; /* a part's result is followed by a cache line that holds its statistics */
  uint32_t task_count;
} direct_attention;

enum { GREATEST, SUM };

typedef struct unit {
  size_t group;     /* counted over the batches too */
  size_t first_row; /* likewise, of the queries and the output */
  size_t rows;
} unit;

static unit unit_at(const direct_attention *plan, size_t index) {
  size_t group = index / plan->units_per_group;
  size_t row = index % plan->units_per_group * plan->unit_rows;
  return (unit){group, group * plan->group_rows + row,
                MIN(plan->unit_rows, plan->group_rows - row)};
}

static real *statistics_of(const direct_attention *plan, real *result) {
  return result + plan->result_stride - LINE_ELEMENTS;
}

static real *results_of(const cpu_call *call, size_t part) {
  const direct_attention *plan = call->kernel;
  return (real *)call->outputs[1] + part * plan->unit_rows * plan->result_stride;
}

static void attend_part(const cpu_call *call, unit own, size_t part, real *scratch, real *results) {
  const direct_attention *plan = call->kernel;
  const ir_view *views = call->step->inputs;
  key_limits limits = dense_key_limits(call, own.group / plan->groups);
  key_span whole = seen_keys(&limits, 0, plan->queries);
  uint32_t parts = (uint32_t)plan->part_count;
  key_span all = {whole.first + cpu_share_start(span_length(whole), parts, (uint32_t)part),
                  whole.first + cpu_share_start(span_length(whole), parts, (uint32_t)part + 1)};
  all = make_span(all.first, all.end);
  real *scores = scratch + own.rows * plan->query_stride;
  real *masks = scores + own.rows * plan->score_stride;
  softmax_row rows[MOST_ROWS];
  for (size_t i = 0; i < own.rows; i++) {
    size_t head = (own.first_row + i) / plan->queries, query = (own.first_row + i) % plan->queries;
    cpu_tile from = dense_tile(&views[QUERY], call->inputs[QUERY], head, query, 0);
    cpu_load_tile(scratch + i * plan->query_stride, 0, &from, views[QUERY].type, 1, plan->depth);
    key_span seen = seen_keys(&limits, query, 1);
    seen = make_span(MAX(seen.first, all.first), MIN(seen.end, all.end));
    cpu_tile spare = {masks + i * plan->score_stride, 0, 1};
    rows[i] = (softmax_row){seen, dense_read_mask(call, head, query, 1, seen, spare).data};
  }

  cpu_tile keys = dense_tile(&views[KEY], call->inputs[KEY], own.group, all.first, 0);
  dense_multiply_directly(
      &(dense_direct_product){scratch, plan->query_stride, cpu_transposed(&keys), views[KEY].type,
                              own.rows, span_length(all), plan->depth, scores, plan->score_stride});
  dense_weigh_keys(&call->step->attention, scores, plan->score_stride, all, rows, own.rows);
  cpu_tile values = dense_tile(&views[VALUE], call->inputs[VALUE], own.group, all.first, 0);
  dense_multiply_directly(&(dense_direct_product){scores, plan->score_stride, values,
                                                  views[VALUE].type, own.rows, plan->value_depth,
                                                  span_length(all), results, plan->result_stride});
  for (size_t i = 0; i < own.rows; i++) {
    real *statistics = statistics_of(plan, results + i * plan->result_stride);
    statistics[GREATEST] = rows[i].greatest;
    statistics[SUM] = rows[i].sum;
  }
}

/* Adds one row's result over further keys to that over the earlier ones. */
static void merge(const direct_attention *plan, real *result, real *further) {
  real *own = statistics_of(plan, result), *other = statistics_of(plan, further);
  real greatest = MAX(own[GREATEST], other[GREATEST]);
  vreal own_factor = real_exp(real_splat(own[GREATEST] - greatest));
  vreal other_factor = real_exp(real_splat(other[GREATEST] - greatest));
  for (size_t i = 0; i < plan->value_depth; i += LANES)
    real_store(result + i,
               real_load(result + i) * own_factor + real_load(further + i) * other_factor);
  own[GREATEST] = greatest;
  own[SUM] = own[SUM] * own_factor[0] + other[SUM] * other_factor[0];
}

static void finish_unit(const cpu_call *call, size_t index) {
  const direct_attention *plan = call->kernel;
  const ir_view *output = &call->step->outputs[0];
  unit own = unit_at(plan, index);
  for (size_t i = 0; i < own.rows; i++) {
    size_t first = index * plan->part_count, offset = i * plan->result_stride;
    real *result = results_of(call, first) + offset;
    for (size_t part = 1; part < plan->part_count; part++)
      merge(plan, result, results_of(call, first + part) + offset);
    dense_finish_softmax(&call->step->attention, result, plan->value_depth,
                         statistics_of(plan, result)[SUM]);
    size_t row = own.first_row + i;
    cpu_tile to = dense_tile(output, call->outputs[0], row / plan->queries, row % plan->queries, 0);
    cpu_store_tile(&to, output->type, result, 0, 1, plan->value_depth);
  }
}

static void attend_parts(const void *context, uint32_t task, uint32_t thread) {
  const cpu_call *call = context;
  const direct_attention *plan = call->kernel;
  size_t count = plan->unit_count * plan->part_count;
  size_t end = cpu_share_start(count, plan->task_count, task + 1);
  for (size_t i = cpu_share_start(count, plan->task_count, task); i < end; i++) {
    attend_part(call, unit_at(plan, i / plan->part_count), i % plan->part_count,
                cpu_scratch(call, thread), results_of(call, i));
    if (plan->part_count == 1) finish_unit(call, i);
  }
}

static void run_attention(const cpu_call *call) {
  const direct_attention *plan = call->kernel;
  cpu_parallel(call, plan->task_count, attend_parts, call);
  for (size_t i = 0; plan->part_count > 1 && i < plan->unit_count; i++) finish_unit(call, i);
}

/* The fewest parts that keep the threads nearly all busy. */
static size_t count_parts(size_t units, size_t keys, size_t threads) {
  size_t parts = 1;
  while ((parts + 1) * LEAST_PART_KEYS <= keys &&
         8 * units * parts < 7 * round_up(units * parts, threads))
    parts++;
  return parts;
}

bool dense_try_direct_attention(cpu_compiler *compiler, const ir_step *step) {
  const uint32_t *sizes = step->inputs[QUERY].sizes, *values = step->inputs[VALUE].sizes;
  size_t group_rows = (size_t)sizes[1] / values[1] * sizes[2], keys = values[2];
  if ((sizes[2] > 1 && group_rows > MOST_ROWS) || !dense_suits_matvec(&step->inputs[KEY]) ||
      !dense_suits_matvec(&step->inputs[VALUE]))
    return false;
  direct_attention *plan = CPU_NEW(compiler, direct_attention);
  if (!plan) return true;
  *plan = (direct_attention){.groups = values[1], sizes[2], sizes[3], values[3], group_rows};
  plan->unit_rows = dense_even_block(group_rows, MOST_ROWS, 1);
  plan->units_per_group = divide_up(group_rows, plan->unit_rows);
  plan->unit_count = sizes[0] * plan->groups * plan->units_per_group;
  plan->part_count = count_parts(plan->unit_count, keys, compiler->thread_count);
  plan->query_stride = round_up(plan->depth, LINE_ELEMENTS);
  plan->score_stride = dense_spread_stride(keys + LANES);
  plan->result_stride = round_up(plan->value_depth, LINE_ELEMENTS) + LINE_ELEMENTS;
  size_t count = plan->unit_count * plan->part_count;
  plan->task_count = cpu_task_count(compiler, count, ir_step_flops(step) / LANES);
  plan->kernel = dense_kernel(run_attention, "attention.direct",
                              plan->unit_rows * (plan->query_stride + 2 * plan->score_stride));

  dense_draft draft;
  dense_start_draft(&draft, step);
  draft.outputs[draft.step.output_count++] =
      dense_new_buffer(compiler, count * plan->unit_rows * plan->result_stride);
  cpu_emit(compiler, &draft.step, &plan->kernel);
  return true;
}
