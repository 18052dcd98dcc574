/* MultiheadAttention, as maps around an attention step. */
#include <string.h>

#include "providers/common/lower/lower.h"

enum {
  QUERY,
  KEY,
  VALUE,
  STACKED_QUERY_KEY,
  STACKED_KEY_VALUE,
  STACKED_QUERY_KEY_VALUE,
  BIAS,
  MASK,
  POSITION_BIAS,
  PAST_KEY,
  PAST_VALUE,
  PAST_LENGTHS
};
enum { BATCH, HEAD, ROW, COLUMN, RANK };

typedef struct settings {
  float scale, mask_filter_value;
  uint32_t query_heads, key_heads;
  pml_multihead_attention_mask_type mask_type;
} settings;

static settings settings_of(const lowering *node) {
  const pml_multihead_attention_desc *old = node->desc;
  const pml_multihead_attention1_desc *grouped = node->desc;
  if (node->type == PML_OPERATOR_MULTIHEAD_ATTENTION)
    return (settings){old->scale, old->mask_filter_value, old->head_count, old->head_count,
                      old->mask_type};
  return (settings){grouped->scale, grouped->mask_filter_value, grouped->query_head_count,
                    grouped->key_value_head_count, grouped->mask_type};
}

static bool has(const lowering *node, uint32_t slot) {
  return slot < node->input_count && ir_view_present(&node->inputs[slot]);
}

/* {b, rows, heads * width} as {b, heads, rows, width}. */
static ir_view by_heads(const ir_view *tensor, uint32_t heads) {
  ir_view rows = with_rank(tensor, 3);
  rows = ir_view_split_axis(&rows, 2, rows.sizes[2] / heads);
  return ir_view_permute(&rows, RANK, (const uint32_t[]){0, 2, 1, 3});
}

static ir_view given_part(const lowering *node, uint32_t part, uint32_t heads) {
  if (has(node, part)) return by_heads(&node->inputs[part], heads);
  uint32_t slot = STACKED_QUERY_KEY;
  while (!has(node, slot)) slot++;
  ir_view stack = with_rank(&node->inputs[slot], 5);
  stack = ir_view_slice(&stack, 3, part - (slot == STACKED_KEY_VALUE), 1);
  return ir_view_permute(&stack, RANK, (const uint32_t[]){0, 2, 1, 4});
}

/* Adds the part's share of the bias, which starts at `*first`, and moves that on. */
static ir_view biased(const lowering *node, ir_view part, uint32_t *first) {
  if (!has(node, BIAS)) return part;
  uint32_t count = part.sizes[HEAD] * part.sizes[COLUMN];
  ir_view bias = with_rank(&node->inputs[BIAS], 3);
  bias = ir_view_slice(&bias, 2, *first, count);
  bias = by_heads(&bias, part.sizes[HEAD]);
  *first += count;
  ir_view sum = ir_new_tensor_like(node->program, &part, part.type, NULL);
  ir_formula f;
  formula_start(&f, node->program);
  ir_term x = formula_load(&f, &part);
  formula_emit_map(node->program, &f,
                   formula_binary(&f, IR_ADD, x, formula_load_stretched(&f, &bias, &part)), &sum);
  return sum;
}

/* One value for each batch, from `first` on along the last axis of a tensor. */
static ir_view by_batch(const ir_view *tensor, uint32_t first, uint32_t batch) {
  ir_view values = with_rank(tensor, 1);
  values = ir_view_slice(&values, 0, first, batch);
  return ir_view_permute(&values, RANK, (const uint32_t[]){0, PML_NONE, PML_NONE, PML_NONE});
}

/* {b, 1, count, 1}: the rows of the caches from `first` past the start of the new ones. */
static ir_view emit_cache_rows(const lowering *node, const ir_view *fresh, uint32_t first,
                               uint32_t count) {
  uint32_t capacity = with_rank(&node->inputs[PAST_KEY], RANK).sizes[ROW];
  ir_view lengths = by_batch(&node->inputs[PAST_LENGTHS], 0, fresh->sizes[BATCH]);
  ir_view rows = ir_new_tensor(node->program, PML_INT32, RANK,
                               (const uint32_t[]){fresh->sizes[BATCH], 1, count, 1});
  ir_view counter = still_counter(&rows, PML_INT32);
  counter.offset = first;
  counter.strides[ROW] = 1;
  ir_formula f;
  formula_start(&f, node->program);
  ir_term start = formula_with_number(&f, IR_MAX, formula_load_stretched(&f, &lengths, &rows), 0);
  start = formula_with_number(&f, IR_MIN, start, capacity - fresh->sizes[ROW]);
  formula_emit_map(node->program, &f, formula_binary(&f, IR_ADD, start, formula_load(&f, &counter)),
                   &rows);
  return rows;
}

/* All the keys or all the values. `cache_rows` is absent unless the past tensors are caches. */
static ir_view emit_present(const lowering *node, uint32_t part, const ir_view *fresh,
                            const ir_view *cache_rows) {
  ir_program *program = node->program;
  ir_view present = *fresh, past = {0};
  bool wanted = ir_view_present(&node->outputs[part]), cached = ir_view_present(cache_rows);
  if (has(node, PAST_KEY)) past = with_rank(&node->inputs[PAST_KEY + part - KEY], RANK);
  if (!wanted && !ir_view_present(&past)) return present;
  present.sizes[ROW] = past.sizes[ROW] + (cached ? 0 : fresh->sizes[ROW]);
  present = wanted ? with_rank(&node->outputs[part], RANK)
                   : ir_new_tensor_like(program, &present, present.type, NULL);
  ir_view earlier = ir_view_slice(&present, ROW, 0, past.sizes[ROW]);
  ir_view later = ir_view_slice(&present, ROW, past.sizes[ROW], fresh->sizes[ROW]);
  if (ir_view_present(&past)) ir_emit_copy(program, &earlier, &past);
  if (cached)
    emit_scatter_along(program, &present, ROW, cache_rows, fresh);
  else
    ir_emit_copy(program, &later, fresh);
  return present;
}

/* Whether the mask keeps each score. */
static ir_term load_kept(ir_formula *f, const lowering *node, const settings *s,
                         const ir_view *scores) {
  const ir_view *mask = &node->inputs[MASK];
  if (s->mask_type == PML_MULTIHEAD_ATTENTION_MASK_BOOLEAN) {
    ir_view flags = with_rank(mask, RANK);
    flags = ir_view_without_repeats(&flags);
    return formula_convert(f, formula_load_stretched(f, &flags, scores), PML_UINT32);
  }
  ir_view keys = still_counter(scores, PML_INT32), ends = by_batch(mask, 0, scores->sizes[BATCH]);
  keys.strides[COLUMN] = 1;
  ir_term key = formula_load(f, &keys);
  ir_term kept = formula_binary(f, IR_LESS, key, formula_load_stretched(f, &ends, scores));
  if (s->mask_type != PML_MULTIHEAD_ATTENTION_MASK_KEY_SEQUENCE_END_START) return kept;
  ir_view starts = ends;
  starts.offset += with_rank(mask, 2).strides[0];
  return formula_binary(
      f, IR_AND, kept,
      formula_binary(f, IR_LESS_EQUAL, formula_load_stretched(f, &starts, scores), key));
}

static void grow_to_hold(uint32_t *sizes, const ir_view *tensor) {
  ir_view full = with_rank(tensor, RANK);
  for (uint32_t axis = 0; axis < RANK; axis++)
    if (full.strides[axis] && full.sizes[axis] > 1) sizes[axis] = full.sizes[axis];
}

/* What is added to the scores. It is stored only along the axes on which it varies. */
static ir_view emit_mask(const lowering *node, const settings *s, const uint32_t *score_sizes) {
  ir_view bias =
      has(node, POSITION_BIAS) ? with_rank(&node->inputs[POSITION_BIAS], RANK) : (ir_view){0};
  if (!has(node, MASK)) return bias;
  uint32_t sizes[] = {score_sizes[BATCH], 1, 1, score_sizes[COLUMN]};
  if (s->mask_type == PML_MULTIHEAD_ATTENTION_MASK_BOOLEAN)
    grow_to_hold(sizes, &node->inputs[MASK]);
  if (has(node, POSITION_BIAS)) grow_to_hold(sizes, &bias);
  ir_view mask = ir_new_tensor(node->program, node->outputs->type, RANK, sizes);
  ir_formula f;
  formula_start(&f, node->program);
  ir_term zero = formula_constant(&f, mask.type, (pml_scalar){.uint64 = 0});
  ir_term value = formula_select(&f, load_kept(&f, node, s, &mask), zero,
                                 formula_number(&f, zero, s->mask_filter_value));
  bias = ir_view_without_repeats(&bias);
  if (has(node, POSITION_BIAS))
    value = formula_binary(&f, IR_ADD, value, formula_load_stretched(&f, &bias, &mask));
  formula_emit_map(node->program, &f, value, &mask);
  return ir_view_broadcast(&mask, RANK, score_sizes);
}

void lower_multihead_attention(const lowering *node) {
  settings s = settings_of(node);
  ir_view inputs[IR_ATTENTION_INPUT_COUNT] = {0}, cache_rows = {0};
  for (uint32_t part = QUERY, first = 0; part <= VALUE; part++)
    inputs[part] =
        biased(node, given_part(node, part, part == QUERY ? s.query_heads : s.key_heads), &first);
  ir_attention attention = {s.scale, 0, PML_NONE, PML_NONE};
  if (has(node, PAST_LENGTHS)) {
    uint32_t count = inputs[KEY].sizes[ROW];
    cache_rows = emit_cache_rows(node, &inputs[KEY], 0, count);
    inputs[IR_ATTENTION_OFFSETS] = ir_view_slice(&cache_rows, ROW, 0, 1);
    inputs[IR_ATTENTION_LENGTHS] = emit_cache_rows(node, &inputs[KEY], count, 1);
    attention.right_window = 0;
  }
  for (uint32_t part = KEY; part <= VALUE; part++)
    inputs[part] = emit_present(node, part, &inputs[part], &cache_rows);
  uint32_t score_sizes[RANK];
  memcpy(score_sizes, inputs[QUERY].sizes, sizeof score_sizes);
  score_sizes[COLUMN] = inputs[KEY].sizes[ROW];
  inputs[IR_ATTENTION_MASK] = emit_mask(node, &s, score_sizes);
  ir_view output = by_heads(node->outputs, s.query_heads);
  ir_emit(node->program, &(ir_step){IR_ATTENTION, IR_ATTENTION_INPUT_COUNT, 1, inputs, &output,
                                    .attention = attention});
}
