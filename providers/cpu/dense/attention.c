/* Attention, a block of queries at a time, over packed keys and values: the scores never leave the
 * cache. Keys that no query of a block sees are left out. */
#include "providers/cpu/dense/attention.h"

#include "providers/cpu/bfloat16/engine.h"
#include "providers/cpu/dense/grid.h"
#include "providers/cpu/dense/packing.h"
#include "providers/cpu/dense/selectors.h"

enum {
  LEAST_TILES = 2,
  MOST_TILES = 8,
  VANISHING = 750 /* exp(-x) is 0 beyond this, in float64 too */
};

typedef struct attention {
  cpu_kernel kernel;
  size_t heads, group_size, queries, keys, depth, value_depth;
  const bfloat16_engine *engine; /* if the products use one; each element then packs a pair */
  size_t panel;                  /* its width */
  size_t query_block, blocks_per_head, block_count;
  size_t score_stride, result_stride;
  size_t values_offset, packed_count; /* a group's packed keys are followed by its values */
  uint32_t shared_groups; /* all, packed once into output 1, or none: each thread packs its own */
  /* In a thread's scratch memory. */
  size_t scores_offset, masks_offset, results_offset, staging_offset;
  uint32_t task_count;
} attention;

/* What one thread is working on. */
typedef struct job {
  const cpu_call *call;
  const attention *plan;
  real *scratch;
  size_t head;
  real *keys;
  key_limits limits;
  key_span packed; /* starts on a panel */
  bool measured;
  real key_magnitude; /* once measured; not finite if a key or a value is not */
} job;

/* The elements that one packed column of this depth takes. */
static size_t packed_depth(const attention *plan, size_t depth) {
  return plan->engine ? round_up(depth, BFLOAT16_RUN) / 2 : depth;
}

static void pack_panel(const attention *plan, real *panel, const cpu_tile *from, pml_data_type type,
                       size_t depth, size_t columns) {
  if (plan->engine)
    plan->engine->pack_panel(panel, from, type, depth, MIN(columns, plan->panel));
  else
    dense_pack_panel(panel, from, type, depth, MIN(columns, plan->panel));
}

static void open_group(job *work) {
  const attention *plan = work->plan;
  work->limits = dense_key_limits(work->call, work->head / plan->heads);
  work->packed = seen_keys(&work->limits, 0, plan->queries);
  work->packed.first -= work->packed.first % plan->panel;
  work->measured = false;
  work->keys = work->scratch;
  if (plan->shared_groups)
    work->keys =
        (real *)work->call->outputs[1] + work->head / plan->group_size * plan->packed_count;
}

static void pack_group(const job *work) {
  const attention *plan = work->plan;
  const cpu_call *call = work->call;
  const ir_view *key = &call->step->inputs[KEY], *value = &call->step->inputs[VALUE];
  size_t group = work->head / plan->group_size;
  key_span span = work->packed;
  for (size_t column = span.first; column < span.end; column += plan->panel) {
    cpu_tile rows = dense_tile(key, call->inputs[KEY], group, column, 0);
    cpu_tile transposed = cpu_transposed(&rows);
    pack_panel(plan, work->keys + (column - span.first) * packed_depth(plan, plan->depth),
               &transposed, key->type, plan->depth, span.end - column);
  }
  for (size_t column = 0; span.end && column < plan->value_depth; column += plan->panel) {
    cpu_tile from = dense_tile(value, call->inputs[VALUE], group, span.first, column);
    pack_panel(plan,
               work->keys + plan->values_offset + column * packed_depth(plan, span_length(span)),
               &from, value->type, span_length(span), plan->value_depth - column);
  }
}

/* At least the greatest absolute value, or NaN if one is not finite. */
static real magnitude(const real *values, size_t count, bool are_pairs) {
  vreal greatest = real_splat(0), zero = real_splat(0);
  for (size_t i = 0; i < count; i += LANES) {
    vreal value = real_load_up_to(values + i, count - i);
    greatest = real_max(real_max(value, -value), greatest);
    zero += value * 0;
    if (!are_pairs) continue;
    value = (vreal)((vuint)value << 16);
    greatest = real_max(real_max(value, -value), greatest);
    zero += value * 0;
  }
  return real_greatest(greatest) + real_sum(zero);
}

/* More than any two of the query's scores differ by. Not finite if a score or a value may not be.
 */
static real score_spread(job *work, const real *query) {
  const attention *plan = work->plan;
  if (!work->measured) {
    size_t count = span_length(work->packed);
    size_t key_count = round_up(count, plan->panel) * packed_depth(plan, plan->depth);
    size_t value_count = round_up(plan->value_depth, plan->panel) * packed_depth(plan, count);
    const real *values = work->keys + plan->values_offset;
    work->key_magnitude = magnitude(work->keys, key_count, plan->engine) +
                          0 * magnitude(values, value_count, plan->engine);
    work->measured = true;
  }
  real products =
      magnitude(query, plan->depth, false) * work->key_magnitude * (real)(4 * plan->depth);
  return products * (real)fabs(work->call->step->attention.scale);
}

static real greatest_of(const real *values, size_t count) {
  vreal greatest = real_splat(-INFINITY);
  size_t i = 0;
  for (; i + LANES <= count; i += LANES) greatest = real_max(real_load(values + i), greatest);
  vreal rest = real_keep_first(real_load_up_to(values + i, count - i), count - i, -INFINITY);
  return real_greatest(real_max(rest, greatest));
}

static bool are_all_below(const real *values, real limit) {
  return !vector_any(~(vint)(real_load(values) < limit));
}

/* Drops the keys at both ends whose mask is so far below the row's highest that their weights are
 * exactly 0, whatever their scores. */
static void drop_masked_keys(job *work, const real *query, softmax_row *row) {
  const real *mask = row->mask;
  size_t first = row->seen.first, end = row->seen.end;
  if (!mask || !(mask[first] < -VANISHING || mask[end - 1] < -VANISHING)) return;
  real highest = greatest_of(mask + first, end - first);
  real rounding = (real)fabs((double)highest) / (1 << 20);
  real limit = highest - rounding - score_spread(work, query) - VANISHING;
  while (end - first > LANES && are_all_below(mask + end - LANES, limit)) end -= LANES;
  while (end - first > LANES && are_all_below(mask + first, limit)) first += LANES;
  while (end - first > 1 && mask[end - 1] < limit) end--;
  row->seen = (key_span){first, end};
}

/* Starts each query's softmax, and returns the keys that any sees, from the start of a panel. */
static key_span start_rows(job *work, size_t first, const dense_product *queries,
                           softmax_row *rows) {
  const attention *plan = work->plan;
  cpu_tile spare = {work->scratch + plan->masks_offset, (ptrdiff_t)plan->score_stride, 1};
  cpu_tile mask = dense_read_mask(work->call, work->head, first, queries->rows,
                                  seen_keys(&work->limits, first, queries->rows), spare);
  key_span all = {SIZE_MAX, 0};
  for (size_t i = 0; i < queries->rows; i++) {
    rows[i] = (softmax_row){seen_keys(&work->limits, first + i, 1)};
    if (!rows[i].seen.end) continue;
    if (mask.data) rows[i].mask = cpu_tile_at(&mask, sizeof(real), i, 0).data;
    drop_masked_keys(work, queries->left + i * queries->left_stride, &rows[i]);
    all = (key_span){MIN(all.first, rows[i].seen.first), MAX(all.end, rows[i].seen.end)};
  }
  return make_span(all.first - all.first % plan->panel, all.end);
}

/* Fills whole vectors, so `columns` is rounded up. */
static void multiply(const job *work, dense_product product, const real *panels, size_t panel_depth,
                     size_t columns) {
  if (work->plan->engine) {
    work->plan->engine->multiply(
        &(bfloat16_plain_product){{(real *)product.left, (ptrdiff_t)product.left_stride, 1},
                                  product.rows,
                                  columns,
                                  product.depth,
                                  panels,
                                  panel_depth,
                                  {product.target.data, (ptrdiff_t)product.target.stride, 1},
                                  work->scratch + work->plan->staging_offset});
    return;
  }
  for (size_t column = 0; column < columns; column += PANEL, product.target.data += PANEL) {
    product.panel = panels + column * panel_depth;
    product.columns = columns - column > LANES ? PANEL : LANES;
    dense_multiply_panel(&product);
  }
}

static void attend(job *work, size_t first, size_t count) {
  const attention *plan = work->plan;
  const cpu_call *call = work->call;
  const ir_view *query = &call->step->inputs[QUERY], *output = &call->step->outputs[0];
  real *scores = work->scratch + plan->scores_offset;
  real *results = work->scratch + plan->results_offset;

  cpu_tile queries = dense_tile(query, call->inputs[QUERY], work->head, first, 0);
  if (!dense_is_readable(query, 3)) {
    cpu_load_tile(results, (ptrdiff_t)plan->result_stride, &queries, query->type, count,
                  plan->depth);
    queries = (cpu_tile){results, (ptrdiff_t)plan->result_stride, 1};
  }
  dense_product product = {queries.data, queries.row_stride, .rows = count, .depth = plan->depth};
  product.target = (dense_target){scores, plan->score_stride};
  softmax_row rows[MOST_TILES * TILE_ROWS];
  key_span all = start_rows(work, first, &product, rows);
  size_t skipped = all.end ? all.first - work->packed.first : 0;
  multiply(work, product, work->keys + skipped * packed_depth(plan, plan->depth), plan->depth,
           span_length(all));
  dense_weigh_keys(&call->step->attention, scores, plan->score_stride, all, rows, count);

  product = (dense_product){scores, plan->score_stride, .rows = count, .depth = span_length(all)};
  product.target = (dense_target){results, plan->result_stride};
  multiply(work, product,
           work->keys + plan->values_offset + packed_depth(plan, skipped) * plan->panel,
           span_length(work->packed), plan->value_depth);
  for (size_t i = 0; i < count; i++)
    dense_finish_softmax(&call->step->attention, results + i * plan->result_stride,
                         plan->value_depth, rows[i].sum);
  cpu_tile to = dense_tile(output, call->outputs[0], work->head, first, 0);
  cpu_store_tile(&to, output->type, results, (ptrdiff_t)plan->result_stride, count,
                 plan->value_depth);
}

static void attend_blocks(const void *context, uint32_t task, uint32_t thread) {
  const cpu_call *call = context;
  const attention *plan = call->kernel;
  job work = {call, plan, cpu_scratch(call, thread)};
  size_t start = cpu_share_start(plan->block_count, plan->task_count, task);
  size_t end = cpu_share_start(plan->block_count, plan->task_count, task + 1);
  for (size_t i = start; i < end; i++) {
    size_t first = i % plan->blocks_per_head * plan->query_block;
    work.head = i / plan->blocks_per_head;
    if (i == start || (first == 0 && work.head % plan->group_size == 0)) {
      open_group(&work);
      if (!plan->shared_groups) pack_group(&work);
    }
    attend(&work, first, MIN(plan->query_block, plan->queries - first));
  }
}

static void pack_shared_group(const void *context, uint32_t group, uint32_t thread) {
  (void)thread;
  job work = {context, ((const cpu_call *)context)->kernel};
  work.head = group * work.plan->group_size;
  open_group(&work);
  pack_group(&work);
}

static void run_attention(const cpu_call *call) {
  const attention *plan = call->kernel;
  cpu_parallel(call, plan->shared_groups, pack_shared_group, call);
  cpu_parallel(call, plan->task_count, attend_blocks, call);
}

void dense_select_attention(cpu_compiler *compiler, const ir_step *step) {
  if (dense_try_direct_attention(compiler, step)) return;
  attention *plan = CPU_NEW(compiler, attention);
  if (!plan) return;
  const uint32_t *sizes = step->inputs[QUERY].sizes, *values = step->inputs[VALUE].sizes;
  *plan = (attention){
      .heads = sizes[1], sizes[1] / values[1], sizes[2], values[2], sizes[3], values[3]};
  plan->engine = bfloat16_engine_for(compiler, step);
  plan->panel = plan->engine ? BFLOAT16_RUN : PANEL;
  size_t unit = plan->engine ? BFLOAT16_RUN : VECTOR_LANES; /* what products write of a row */
  plan->score_stride = dense_spread_stride(plan->keys + (plan->engine ? unit : LANES));
  plan->result_stride = round_up(MAX(plan->depth, plan->value_depth), unit);

  size_t tiles = compiler->level1_size / 2 / sizeof(real) / plan->score_stride / TILE_ROWS;
  tiles = MIN(MAX(tiles, LEAST_TILES), MOST_TILES);
  plan->query_block =
      plan->engine ? BFLOAT16_RUN : dense_even_block(plan->queries, tiles * TILE_ROWS, TILE_ROWS);
  plan->blocks_per_head = divide_up(plan->queries, plan->query_block);
  plan->block_count = (size_t)sizes[0] * sizes[1] * plan->blocks_per_head;
  plan->task_count = cpu_task_count(compiler, plan->block_count, ir_step_flops(step) / LANES);

  plan->values_offset = round_up(plan->keys, plan->panel) * packed_depth(plan, plan->depth);
  plan->packed_count = plan->values_offset +
                       round_up(plan->value_depth, plan->panel) * packed_depth(plan, plan->keys);
  dense_draft draft;
  dense_start_draft(&draft, step);
  uint64_t groups = (uint64_t)values[0] * values[1];
  if (groups < compiler->thread_count &&
      plan->packed_count * sizeof(real) > compiler->level2_size) {
    plan->shared_groups = (uint32_t)groups;
    draft.outputs[draft.step.output_count++] =
        dense_new_buffer(compiler, groups * plan->packed_count);
  } else {
    plan->scores_offset = plan->packed_count;
  }
  plan->masks_offset = plan->scores_offset + plan->query_block * plan->score_stride;
  plan->results_offset = plan->masks_offset + plan->query_block * plan->score_stride;
  plan->staging_offset = plan->results_offset + plan->query_block * plan->result_stride;
  size_t staging =
      plan->engine ? plan->query_block * packed_depth(plan, MAX(plan->keys, plan->depth)) : 0;
  plan->kernel = dense_kernel(run_attention, plan->engine ? "attention.bfloat16" : "attention",
                              plan->staging_offset + staging);
  cpu_emit(compiler, &draft.step, &plan->kernel);
}
