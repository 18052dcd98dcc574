/* The rule of MultiheadAttention. Its principal is the output, since any input may be absent. */
#include "core/operators/rules.h"

enum { QUERY, KEY, VALUE, PART_COUNT, FIRST_STACK = PART_COUNT, STACK_COUNT = 3 };

/* The queries, the keys or the values. */
typedef struct part {
  operand source;
  uint64_t heads, rows, width;
} part;

/* Stacks, in the order of their slots, hold `count` parts from `first` on. */
static const struct {
  uint32_t first, count;
} stacks[STACK_COUNT] = {{QUERY, 2}, {KEY, 2}, {QUERY, 3}};

static pml_status take_part(const rule_check *check, uint32_t index, operand source, part *parts) {
  ENSURE(check, !parts[index].source.tensor, "%s and %s are both given; one of them must be null",
         operand_name(parts[index].source).string, operand_name(source).string);
  parts[index].source = source;
  return PML_OK;
}

static pml_status read_stack(const rule_check *check, uint32_t stack, uint64_t batch, part *parts) {
  operand source = rule_input(check, FIRST_STACK + stack);
  if (!source.tensor) return PML_OK;
  shape given = trailing_shape(source.tensor, 5);
  for (uint32_t i = stacks[stack].first; i < stacks[stack].first + stacks[stack].count; i++) {
    TRY(take_part(check, i, source, parts));
    parts[i].rows = given.sizes[1];
    parts[i].width = given.sizes[4];
    TRY(expect_trailing_shape(
        check, source,
        (shape){5, {batch, parts[i].rows, parts[i].heads, stacks[stack].count, parts[i].width}},
        "as [batch, rows, heads, stacked parts, width]"));
  }
  return PML_OK;
}

static pml_status read_parts(const rule_check *check, uint64_t batch, part *parts) {
  for (uint32_t i = 0; i < PART_COUNT; i++) {
    operand source = parts[i].source = rule_input(check, i);
    if (!source.tensor) continue;
    shape given = trailing_shape(source.tensor, 3);
    parts[i].rows = given.sizes[1];
    parts[i].width = divide_up(given.sizes[2], parts[i].heads);
    TRY(expect_trailing_shape(check, source,
                              (shape){3, {batch, parts[i].rows, parts[i].heads * parts[i].width}},
                              "as [batch, rows, heads * width]"));
  }
  for (uint32_t stack = 0; stack < STACK_COUNT; stack++)
    TRY(read_stack(check, stack, batch, parts));
  for (uint32_t i = 0; i < PART_COUNT; i++)
    ENSURE(check, parts[i].source.tensor, "%s is null, and no stacked tensor holds it",
           rule_input(check, i).field->name);
  ENSURE(check, parts[KEY].width == parts[QUERY].width,
         "the heads of %s have width %" PRIu64 "; it must be %" PRIu64 ", as in %s",
         operand_name(parts[KEY].source).string, parts[KEY].width, parts[QUERY].width,
         operand_name(parts[QUERY].source).string);
  ENSURE(check, parts[VALUE].rows == parts[KEY].rows,
         "%s has %" PRIu64 " rows; it must have one for each of the %" PRIu64 " keys",
         operand_name(parts[VALUE].source).string, parts[VALUE].rows, parts[KEY].rows);
  return PML_OK;
}

/* Checks the past and the present tensors, and gives the number of keys. */
static pml_status check_history(rule_check *check, uint64_t batch, const part *parts,
                                uint64_t *out_keys) {
  operand past[] = {rule_named(check, "past_key"), rule_named(check, "past_value")};
  operand lengths = rule_named(check, "past_sequence_lengths");
  ENSURE(check, !past[0].tensor == !past[1].tensor,
         "one of past_key and past_value is null; give both or neither");
  uint64_t earlier = past[0].tensor ? trailing_shape(past[0].tensor, 4).sizes[2] : 0;
  ENSURE(check, !lengths.tensor || earlier >= parts[KEY].rows,
         "past_key has %" PRIu64 " rows; with past_sequence_lengths, it and past_value must be "
         "the caches, with room for the %" PRIu64 " new ones",
         earlier, parts[KEY].rows);
  *out_keys = earlier + (lengths.tensor ? 0 : parts[KEY].rows);
  ENSURE(check, *out_keys <= INT32_MAX, "there are %" PRIu64 " keys; the limit is %d", *out_keys,
         INT32_MAX);
  for (uint32_t i = KEY; i <= VALUE; i++) {
    shape wanted = {4, {batch, parts[i].heads, earlier, parts[i].width}};
    TRY(expect_trailing_shape(check, past[i - KEY], wanted, "as [batch, heads, past rows, width]"));
    wanted.sizes[2] = *out_keys;
    TRY(expect_fitting(check, wanted, "the past and the new rows together"));
    TRY(expect_trailing_shape(check, rule_output(check, i), wanted,
                              "as [batch, heads, all rows, width]"));
  }
  TRY(expect_type(check, lengths, PML_INT32, "as it counts keys"));
  return expect_trailing_shape(check, lengths, (shape){1, {batch}}, "one value for each batch");
}

static pml_status check_mask(rule_check *check, shape scores) {
  uint64_t batch = scores.sizes[0];
  const shape wanted[] = {
      [PML_MULTIHEAD_ATTENTION_MASK_KEY_SEQUENCE_LENGTH] = {1, {batch}},
      [PML_MULTIHEAD_ATTENTION_MASK_KEY_SEQUENCE_END_START] = {2, {2, batch}},
      [PML_MULTIHEAD_ATTENTION_MASK_KEY_QUERY_SEQUENCE_LENGTH_START_END] = {1, {3 * batch + 2}},
      [PML_MULTIHEAD_ATTENTION_MASK_BOOLEAN] = scores};
  uint32_t type = rule_uint(check, "mask_type");
  operand mask = rule_named(check, "mask");
  ENSURE(check, !mask.tensor == (type == PML_MULTIHEAD_ATTENTION_MASK_NONE),
         "mask must be null if mask_type is none, and only then");
  TRY(expect_type(check, mask, PML_INT32, "as it is a mask"));
  return expect_trailing_shape(check, mask, wanted[type], "for this mask_type");
}

pml_status rule_multihead_attention(rule_check *check) {
  bool grouped = rule_field(check, "query_head_count");
  const char *query_heads = grouped ? "query_head_count" : "head_count";
  TRY(expect_range(check, query_heads, 1, UINT32_MAX));
  uint32_t heads = rule_uint(check, query_heads);
  uint32_t groups = grouped ? rule_uint(check, "key_value_head_count") : heads;
  ENSURE(check, groups && heads % groups == 0,
         "key_value_head_count is %u; it must divide query_head_count, %u", groups, heads);
  operand output = rule_output(check, 0);
  uint64_t batch = trailing_shape(output.tensor, 3).sizes[0], keys = 0;
  part parts[PART_COUNT] = {{.heads = heads}, {.heads = groups}, {.heads = groups}};
  TRY(read_parts(check, batch, parts));
  TRY(check_history(check, batch, parts, &keys));
  uint64_t hidden = 0;
  for (uint32_t i = 0; i < PART_COUNT; i++) hidden += parts[i].heads * parts[i].width;
  TRY(expect_trailing_shape(check, rule_named(check, "bias"), (shape){1, {hidden}},
                            "a row of the queries, one of the keys and one of the values"));
  shape scores = {4, {batch, heads, parts[QUERY].rows, keys}};
  TRY(check_mask(check, scores));
  TRY(expect_trailing_shape(check, rule_named(check, "relative_position_bias"), scores,
                            "those of the scores (a stride of 0 broadcasts)"));
  return expect_trailing_shape(check, output,
                               (shape){3, {batch, parts[QUERY].rows, heads * parts[VALUE].width}},
                               "as [batch, queries, heads * the width of the values]");
}
