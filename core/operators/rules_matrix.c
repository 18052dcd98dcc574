/* Rules of Gemm, the recurrent networks and Attention. */
#include <math.h>

#include "core/operators/rules.h"

pml_status expect_product(const rule_check *check, pml_matrix_transform trans_a,
                          pml_matrix_transform trans_b, operand addend, shape *out_product) {
  TRY(expect_rank(check, 2, PML_MAX_RANK));
  operand right = rule_named(check, "b");
  /* A transposed matrix has its rows on the last axis. */
  uint32_t rows = check->rank - 2, columns = check->rank - 1;
  uint32_t m = check->sizes[rows + trans_a], k = check->sizes[columns - trans_a];
  uint32_t n = right.tensor->sizes[columns - trans_b];
  shape b = principal_shape(check), product = b;
  b.sizes[rows + trans_b] = k;
  b.sizes[columns - trans_b] = n;
  product.sizes[rows] = m;
  product.sizes[columns] = n;
  *out_product = product;
  TRY(expect_shape(check, right, b, "to share the batch sizes and the inner size of a"));
  TRY(expect_shape(check, addend, product, "those of the product (a stride of 0 broadcasts)"));
  return expect_shape(check, rule_output(check, 0), product, "those of the product");
}

pml_status rule_gemm(rule_check *check) {
  const pml_gemm_desc *desc = check->desc;
  shape product;
  return expect_product(check, desc->trans_a, desc->trans_b, rule_named(check, "c"), &product);
}

static pml_status check_recurrent_fields(rule_check *check, uint32_t activations) {
  uint32_t count = rule_uint(check, "activation_desc_count");
  ENSURE(check, count == activations,
         "activation_desc_count is %u; it must be %u in this direction", count, activations);
  ENSURE(check,
         rule_output(check, 0).tensor || rule_output(check, 1).tensor ||
             rule_output(check, 2).tensor,
         "every output is null; at least one is required");
  if (rule_uint(check, "use_clip_threshold")) {
    float threshold = *(const float *)rule_field(check, "clip_threshold");
    ENSURE(check, threshold >= 0, "clip_threshold is %g; it must be at least 0", threshold);
  }
  return expect_type(check, rule_named(check, "sequence_lengths"), PML_UINT32,
                     "as it counts steps");
}

pml_status rule_recurrent(rule_check *check) {
  bool lstm = check->schema->type == PML_OPERATOR_LSTM,
       gru = check->schema->type == PML_OPERATOR_GRU || check->schema->type == PML_OPERATOR_GRU1;
  uint32_t gates = lstm ? 4 : gru ? 3 : 1, activations = lstm ? 3 : gru ? 2 : 1;
  uint32_t directions = rule_uint(check, "direction") == PML_RECURRENT_BIDIRECTIONAL ? 2 : 1;
  TRY(expect_rank(check, 4, 4));
  TRY(check_recurrent_fields(check, directions * activations));
  uint64_t steps = check->sizes[1], batch = check->sizes[2], width = check->sizes[3];
  uint64_t hidden = rule_named(check, "recurrence").tensor->sizes[3];
  const char *state = "as [1, directions, batch, hidden]";
  const struct {
    const char *field;
    uint64_t sizes[4];
    const char *reason;
  } tensors[] = {
      {"input", {1, steps, batch, width}, "as [1, steps, batch, width]"},
      {"recurrence",
       {1, directions, gates * hidden, hidden},
       "as [1, directions, gates * hidden, hidden]"},
      {"weight",
       {1, directions, gates * hidden, width},
       "as [1, directions, gates * hidden, width]"},
      {"bias", {1, 1, directions, 2 * hidden * gates}, "as [1, 1, directions, 2 * gates * hidden]"},
      {"hidden_init", {1, directions, batch, hidden}, state},
      {"cell_mem_init", {1, directions, batch, hidden}, state},
      {"sequence_lengths", {1, 1, 1, batch}, "as [1, 1, 1, batch]"},
      {"peephole", {1, 1, directions, 3 * hidden}, "as [1, 1, directions, 3 * hidden]"},
      {"output_sequence",
       {steps, directions, batch, hidden},
       "as [steps, directions, batch, hidden]"},
      {"output_single", {1, directions, batch, hidden}, state},
      {"output_cell_single", {1, directions, batch, hidden}, state},
  };
  for (size_t index = 0; index < COUNT_OF(tensors); index++) {
    shape wanted = {4};
    memcpy(wanted.sizes, tensors[index].sizes, sizeof tensors[index].sizes);
    TRY(expect_shape(check, rule_named(check, tensors[index].field), wanted,
                     tensors[index].reason));
  }
  return PML_OK;
}

pml_status rule_attention(rule_check *check) {
  const pml_attention_desc *desc = check->desc;
  TRY(expect_rank(check, 4, 4));
  ENSURE(check, desc->soft_cap == 0 || (desc->soft_cap > 0 && isnormal(desc->soft_cap)),
         "soft_cap is %g; it must be 0 or a positive normal number", desc->soft_cap);
  uint32_t batch = check->sizes[0], heads = check->sizes[1], queries = check->sizes[2];
  uint32_t groups = desc->key->desc->sizes[1], keys = desc->key->desc->sizes[2];
  uint32_t width = desc->value->desc->sizes[3];
  ENSURE(check, heads % groups == 0, "key has %u heads; that must divide the %u of query", groups,
         heads);
  TRY(expect_shape(check, rule_named(check, "key"),
                   (shape){4, {batch, groups, keys, check->sizes[3]}},
                   "to share the batch size and the width of query"));
  TRY(expect_shape(check, rule_named(check, "value"), (shape){4, {batch, groups, keys, width}},
                   "to have a row for each key"));
  TRY(expect_shape(check, rule_named(check, "mask"), (shape){4, {batch, heads, queries, keys}},
                   "those of the scores (a stride of 0 broadcasts)"));
  const operand positions[] = {rule_named(check, "key_lengths"),
                               rule_named(check, "query_offsets")};
  for (size_t index = 0; index < COUNT_OF(positions); index++) {
    TRY(expect_type(check, positions[index], PML_INT32, "as it counts keys"));
    TRY(expect_shape(check, positions[index], (shape){4, {batch, 1, 1, 1}}, "as [batch, 1, 1, 1]"));
  }
  return expect_shape(check, rule_output(check, 0), (shape){4, {batch, heads, queries, width}},
                      "as [batch, heads, queries, the width of value]");
}
