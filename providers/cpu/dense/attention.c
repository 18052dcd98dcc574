/* Attention, a block of queries at a time: the scores never leave the cache. */
#include "providers/cpu/dense/matvec.h"
#include "providers/cpu/dense/packing.h"
#include "providers/cpu/dense/selectors.h"

enum { QUERY, KEY, VALUE, MASK };

typedef struct attention {
  cpu_kernel kernel;
  size_t queries, keys, depth, value_depth;
  size_t query_block, blocks_per_head, block_count;
  size_t score_stride, result_stride;
  /* In a thread's scratch memory, which starts with the packed keys. */
  size_t values_offset, scores_offset, results_offset, factors_offset;
  uint32_t task_count;
  bool packs; /* a lone query reads the keys and the values where they lie */
} attention;

/* The keys from `first` up to `end`. */
typedef struct span {
  size_t first, end;
} span;

static int64_t read_position(const cpu_call *call, uint32_t slot, size_t head, int64_t otherwise) {
  const ir_view *views = call->step->inputs;
  const int32_t *positions = call->inputs[slot];
  ptrdiff_t batch = (ptrdiff_t)(head / views[QUERY].sizes[1]);
  return positions ? positions[batch * views[slot].strides[0]] : otherwise;
}

/* What any of `count` queries sees. */
static span seen_keys(const cpu_call *call, size_t head, size_t query, size_t count) {
  const ir_attention *rules = &call->step->attention;
  int64_t keys = call->step->inputs[KEY].sizes[2];
  int64_t first = 0, end = MIN(read_position(call, IR_ATTENTION_LENGTHS, head, keys), keys);
  int64_t position = read_position(call, IR_ATTENTION_OFFSETS, head, 0) + (int64_t)query;
  if (rules->left_window != PML_NONE) first = MAX(position - rules->left_window, 0);
  if (rules->right_window != PML_NONE)
    end = MIN(position + (int64_t)count + rules->right_window, end);
  return first < end ? (span){(size_t)first, (size_t)end} : (span){0};
}

static size_t group_of(const cpu_call *call, size_t head) {
  const ir_view *views = call->step->inputs;
  return head / (views[QUERY].sizes[1] / views[KEY].sizes[1]);
}

static void pack_head(const cpu_call *call, size_t head, real *keys, real *values) {
  const attention *plan = call->kernel;
  const ir_view *key = &call->step->inputs[KEY], *value = &call->step->inputs[VALUE];
  size_t count = seen_keys(call, head, 0, plan->queries).end, group = group_of(call, head);
  for (size_t column = 0; column < count; column += PANEL) {
    cpu_tile rows = dense_tile(key, call->inputs[KEY], group, column, 0);
    cpu_tile transposed = cpu_transposed(&rows);
    dense_pack_panel(keys + column * plan->depth, &transposed, key->type, plan->depth,
                     MIN(PANEL, count - column));
  }
  for (size_t column = 0; count && column < plan->value_depth; column += PANEL) {
    cpu_tile from = dense_tile(value, call->inputs[VALUE], group, 0, column);
    dense_pack_panel(values + column * plan->keys, &from, value->type, count,
                     MIN(PANEL, plan->value_depth - column));
  }
}

/* Fills whole vectors, so `columns` is rounded up. */
static void multiply(dense_product product, const real *panels, size_t panel_depth,
                     size_t columns) {
  for (size_t column = 0; column < columns; column += PANEL, product.target.data += PANEL) {
    product.panel = panels + column * panel_depth;
    product.columns = columns - column > LANES ? PANEL : LANES;
    dense_multiply_panel(&product);
  }
}

/* Scales, caps and masks a row of scores, and returns the greatest. Its padding becomes -infinity.
 */
static real adjust_scores(const ir_attention *rules, real *scores, const real *mask, size_t count) {
  vreal greatest = real_splat(-INFINITY);
  real scale = (real)rules->scale, cap = rules->soft_cap;
  for (size_t i = 0; i < count; i += LANES) {
    vreal score = real_load(scores + i) * scale;
    if (cap != 0) score = real_tanh(score / cap) * cap;
    if (mask) score += real_load_up_to(mask + i, count - i);
    if (count - i < LANES) score = real_keep_first(score, count - i, -INFINITY);
    real_store(scores + i, score);
    greatest = real_max(score, greatest);
  }
  return real_greatest(greatest);
}

/* Replaces scores with their exponentials, and returns the sum. */
static real exponentiate(real *scores, size_t count, real greatest) {
  vreal sum = real_splat(0);
  for (size_t i = 0; i < count; i += LANES) {
    vreal weight = real_exp(real_load(scores + i) - greatest);
    real_store(scores + i, weight);
    sum += weight;
  }
  return real_sum(sum);
}

static void attend(const cpu_call *call, size_t head, size_t first, size_t rows, real *scratch) {
  const attention *plan = call->kernel;
  const ir_view *views = call->step->inputs, *output = &call->step->outputs[0];
  real *scores = scratch + plan->scores_offset, *results = scratch + plan->results_offset;
  real *factors = scratch + plan->factors_offset;
  span all = seen_keys(call, head, first, rows);
  if (plan->packs) all.first -= all.first % PANEL;
  size_t count = all.end - all.first, group = group_of(call, head);

  cpu_tile queries = dense_tile(&views[QUERY], call->inputs[QUERY], head, first, 0);
  dense_product product = {queries.data, queries.row_stride, .rows = rows, .depth = plan->depth};
  product.target = (dense_target){scores, plan->score_stride};
  if (plan->packs) {
    multiply(product, scratch + all.first * plan->depth, plan->depth, count);
  } else if (count) {
    cpu_tile keys = dense_tile(&views[KEY], call->inputs[KEY], group, all.first, 0);
    keys = cpu_transposed(&keys);
    dense_multiply_row(scores, queries.data, &keys, plan->depth, count);
  }

  for (size_t row = 0; row < rows; row++) {
    span own = seen_keys(call, head, first + row, 1);
    if (!own.end) own = (span){all.first, all.first};
    real *line = scores + row * plan->score_stride, *seen = line + (own.first - all.first);
    const real *mask = NULL;
    if (call->inputs[MASK])
      mask = dense_tile(&views[MASK], call->inputs[MASK], head, first + row, own.first).data;
    real greatest = adjust_scores(&call->step->attention, seen, mask, own.end - own.first);
    factors[row] = 1 / exponentiate(seen, own.end - own.first, greatest);
    memset(line, 0, (own.first - all.first) * sizeof(real));
    memset(line + (own.end - all.first), 0, (all.end - own.end) * sizeof(real));
  }

  product = (dense_product){scores, plan->score_stride, .rows = rows, .depth = count};
  product.target = (dense_target){results, plan->result_stride};
  if (plan->packs) {
    multiply(product, scratch + plan->values_offset + all.first * PANEL, plan->keys,
             plan->value_depth);
  } else {
    cpu_tile values = dense_tile(&views[VALUE], call->inputs[VALUE], group, all.first, 0);
    dense_multiply_row(results, scores, &values, count, plan->value_depth);
  }
  for (size_t row = 0; row < rows; row++) {
    real *result = results + row * plan->result_stride;
    bool zeroed = call->step->attention.zeroes_nan_rows && !isfinite(factors[row]);
    for (size_t i = 0; i < plan->value_depth; i += LANES)
      real_store(result + i, zeroed ? real_splat(0) : real_load(result + i) * factors[row]);
  }
  cpu_tile to = dense_tile(output, call->outputs[0], head, first, 0);
  cpu_store_tile(&to, output->type, results, (ptrdiff_t)plan->result_stride, rows,
                 plan->value_depth);
}

static void attend_blocks(const void *context, uint32_t task, uint32_t thread) {
  const cpu_call *call = context;
  const attention *plan = call->kernel;
  real *scratch = cpu_scratch(call, thread);
  size_t start = cpu_share_start(plan->block_count, plan->task_count, task);
  size_t end = cpu_share_start(plan->block_count, plan->task_count, task + 1);
  for (size_t i = start; i < end; i++) {
    size_t head = i / plan->blocks_per_head, first = i % plan->blocks_per_head * plan->query_block;
    if (plan->packs && (i == start || first == 0))
      pack_head(call, head, scratch, scratch + plan->values_offset);
    attend(call, head, first, MIN(plan->query_block, plan->queries - first), scratch);
  }
}

static void run_attention(const cpu_call *call) {
  cpu_parallel(call, ((const attention *)call->kernel)->task_count, attend_blocks, call);
}

void dense_select_attention(cpu_compiler *compiler, const ir_step *step) {
  attention *plan = CPU_NEW(compiler, attention);
  if (!plan) return;
  dense_draft draft;
  dense_start_draft(&draft, step);
  draft.inputs[QUERY] = dense_stage(compiler, &step->inputs[QUERY], 3);
  draft.inputs[MASK] = dense_stage(compiler, &step->inputs[MASK], 3);

  const uint32_t *sizes = step->inputs[QUERY].sizes;
  plan->queries = sizes[2];
  plan->depth = sizes[3];
  plan->keys = step->inputs[VALUE].sizes[2];
  plan->value_depth = step->inputs[VALUE].sizes[3];
  plan->score_stride = dense_spread_stride(plan->keys + LANES);
  plan->result_stride = round_up(plan->value_depth, VECTOR_LANES);

  size_t tiles = compiler->level1_size / 2 / sizeof(real) / plan->score_stride / TILE_ROWS;
  plan->blocks_per_head = divide_up(plan->queries, MAX(tiles, 2) * TILE_ROWS);
  plan->query_block = divide_up(plan->queries, plan->blocks_per_head);
  plan->block_count = (size_t)sizes[0] * sizes[1] * plan->blocks_per_head;
  plan->task_count = cpu_task_count(compiler, plan->block_count, ir_step_flops(step) / LANES);

  plan->packs = plan->queries > 1 || !dense_suits_matvec(&step->inputs[KEY]) ||
                !dense_suits_matvec(&step->inputs[VALUE]);
  if (plan->packs) {
    plan->values_offset = round_up(plan->keys, PANEL) * plan->depth;
    plan->scores_offset = plan->values_offset + round_up(plan->value_depth, PANEL) * plan->keys;
  }
  plan->results_offset = plan->scores_offset + plan->query_block * plan->score_stride;
  plan->factors_offset = plan->results_offset + plan->query_block * plan->result_stride;
  plan->kernel = dense_kernel(run_attention, "attention", plan->factors_offset + plan->query_block);
  cpu_emit(compiler, &draft.step, &plan->kernel);
}
