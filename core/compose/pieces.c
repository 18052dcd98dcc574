/* Takes a composite apart for an adapter that declines it, but takes its main work. It loses its
 * activation, its bias and its scale in turn, which may then run on any adapter. What is left is
 * last of all spelled in other operators. */
#include "base/data_type.h"
#include "core/compose/patterns.h"

typedef struct splitting {
  rewriter *graph;
  uint32_t root;
  adapter *taker;
  bool failed; /* a piece is not valid, or has no adapter */
} splitting;

/* A main piece must go to the taker, unless it reads only weights. */
static graph_tensor add_piece(splitting *self, const proposal *piece, bool main) {
  graph_tensor made =
      self->failed ? (graph_tensor){0} : rewriter_add(self->graph, self->root, piece);
  self->failed = !graph_tensor_present(&made) ||
                 (main && !rewriter_is_weight(self->graph, &made)
                      ? !rewriter_takes(self->graph, self->taker, made.source.node)
                      : !rewriter_first_taker(self->graph, made.source.node));
  return self->failed ? piece->output : made;
}

static graph_tensor stretched(graph_tensor tensor, const graph_tensor *like) {
  return graph_tensor_as(tensor,
                         ir_view_broadcast(&tensor.view, like->view.rank, like->view.sizes));
}

static graph_tensor unary(splitting *self, pml_operator_type type, graph_tensor x) {
  return add_piece(self, &(proposal){type, dense_like(&x.view), {x}}, true);
}

static proposal binary_of(pml_operator_type type, graph_tensor x, graph_tensor other) {
  return (proposal){type, dense_like(&x.view), {x, stretched(other, &x)}};
}

static graph_tensor binary(splitting *self, pml_operator_type type, graph_tensor x,
                           graph_tensor other) {
  proposal piece = binary_of(type, x, other);
  return add_piece(self, &piece, true);
}

static graph_tensor with_number(splitting *self, pml_operator_type type, graph_tensor x,
                                double number) {
  pml_scalar value = scalar_from_double(x.view.type, number);
  const void *data = arena_copy(&self->graph->plan->pool, &value, 1, sizeof value);
  graph_tensor constant = rewriter_add_constant(self->graph, self->root, data,
                                                ir_view_dense(0, x.view.type, 1, &(uint32_t){1}));
  return binary(self, type, x, constant);
}

static graph_tensor row_means(splitting *self, graph_tensor x, uint32_t axis_count,
                              const uint32_t *axes) {
  ir_view reduced = x.view;
  for (uint32_t i = 0; i < axis_count; i++) reduced.sizes[axes[i]] = 1;
  proposal piece = {PML_OPERATOR_REDUCE, dense_like(&reduced), {x}};
  *(pml_reduce_desc *)&piece.fields =
      (pml_reduce_desc){PML_REDUCE_AVERAGE, .axis_count = axis_count, .axes = axes};
  return add_piece(self, &piece, true);
}

static graph_tensor deviations(splitting *self, graph_tensor variances, float epsilon) {
  return unary(self, ELEMENT_WISE(SQRT), with_number(self, ELEMENT_WISE(ADD), variances, epsilon));
}

/* Each of these adds all pieces but the last, which it returns. Its type is 0 if there is none. */

static proposal spell_normalization(splitting *self, const proposal *whole) {
  const pml_mean_variance_normalization2_desc *desc = (const void *)&whole->fields;
  graph_tensor x = whole->inputs[0];
  proposal last = {0};
  if (desc->use_mean)
    last = binary_of(ELEMENT_WISE(SUBTRACT), x, row_means(self, x, desc->axis_count, desc->axes));
  if (!desc->use_variance) return last;
  if (desc->use_mean) x = add_piece(self, &last, true);
  graph_tensor variances =
      row_means(self, binary(self, ELEMENT_WISE(MULTIPLY), x, x), desc->axis_count, desc->axes);
  return binary_of(ELEMENT_WISE(DIVIDE), x, deviations(self, variances, desc->epsilon));
}

static proposal spell_batch_normalization(splitting *self, const proposal *whole) {
  enum { INPUT, MEAN, VARIANCE, SCALE, BIAS };
  const graph_tensor *inputs = whole->inputs;
  float epsilon = ((const pml_batch_normalization_desc *)&whole->fields)->epsilon;
  graph_tensor x = binary(self, ELEMENT_WISE(SUBTRACT), inputs[INPUT], inputs[MEAN]);
  x = binary(self, ELEMENT_WISE(DIVIDE), x, deviations(self, inputs[VARIANCE], epsilon));
  return binary_of(ELEMENT_WISE(ADD), binary(self, ELEMENT_WISE(MULTIPLY), x, inputs[SCALE]),
                   inputs[BIAS]);
}

static proposal spell_gelu(splitting *self, graph_tensor x) {
  graph_tensor gate =
      unary(self, ELEMENT_WISE(ERF), with_number(self, ELEMENT_WISE(MULTIPLY), x, M_SQRT1_2));
  gate = with_number(self, ELEMENT_WISE(ADD), gate, 1);
  return binary_of(ELEMENT_WISE(MULTIPLY), with_number(self, ELEMENT_WISE(MULTIPLY), x, 0.5), gate);
}

static proposal product_of(graph_tensor a, graph_tensor b, pml_matrix_transform trans_b,
                           float alpha) {
  ir_view result = a.view;
  result.sizes[3] = b.view.sizes[3 - trans_b];
  proposal made = {PML_OPERATOR_GEMM, dense_like(&result), {a, b}};
  *(pml_gemm_desc *)&made.fields = (pml_gemm_desc){.trans_b = trans_b, .alpha = alpha};
  return made;
}

/* Lengths, windows and grouped heads would need tensors as large as the scores. */
static proposal spell_attention(splitting *self, const proposal *whole) {
  enum { QUERY, KEY, VALUE, MASK, KEY_LENGTHS };
  const pml_attention_desc *desc = (const void *)&whole->fields;
  const graph_tensor *inputs = whole->inputs;
  if (graph_tensor_present(&inputs[KEY_LENGTHS]) || desc->soft_cap || desc->zeroes_nan_rows ||
      desc->left_window != PML_NONE || desc->right_window != PML_NONE)
    return (proposal){0};
  proposal piece =
      product_of(inputs[QUERY], inputs[KEY], PML_MATRIX_TRANSFORM_TRANSPOSE, desc->scale);
  graph_tensor scores = add_piece(self, &piece, true);
  if (graph_tensor_present(&inputs[MASK])) {
    piece = binary_of(ELEMENT_WISE(ADD), scores, inputs[MASK]);
    scores = add_piece(self, &piece, false);
  }
  static const uint32_t key_axis = 3;
  piece = (proposal){PML_OPERATOR_ACTIVATION_SOFTMAX1, dense_like(&scores.view), {scores}};
  *(pml_activation_softmax1_desc *)&piece.fields =
      (pml_activation_softmax1_desc){.axis_count = 1, .axes = &key_axis};
  return product_of(add_piece(self, &piece, false), inputs[VALUE], PML_MATRIX_TRANSFORM_NONE, 1);
}

/* The mean over all spatial axes is what exporters write for global average pooling. */
static proposal spell_spatial_mean(const proposal *whole) {
  static const uint32_t ones[] = {1, 1, 1}, zeros[] = {0, 0, 0};
  const pml_reduce_desc *desc = (const void *)&whole->fields;
  const ir_view *input = &whole->inputs[0].view;
  bool spatial = desc->function == PML_REDUCE_AVERAGE && input->rank >= 4 && input->rank <= 5 &&
                 desc->axis_count == input->rank - 2;
  for (uint32_t i = 0; spatial && i < desc->axis_count; i++) spatial = desc->axes[i] >= 2;
  proposal pooling = {spatial ? PML_OPERATOR_AVERAGE_POOLING1 : 0, .inputs = {whole->inputs[0]}};
  *(pml_average_pooling1_desc *)&pooling.fields =
      (pml_average_pooling1_desc){.dimension_count = desc->axis_count,
                                  .strides = ones,
                                  .window_size = input->sizes + 2,
                                  .start_padding = zeros,
                                  .end_padding = zeros,
                                  .dilations = ones};
  return pooling;
}

/* Between pieces, 16-bit floats could overflow, and a strict node would round in new places. */
static bool can_round_between(const splitting *self, const proposal *whole) {
  return !data_type_is_16_bit_float(whole->output.view.type) &&
         !self->graph->facts.items[self->root].strict;
}

static proposal spell(splitting *self, const proposal *whole) {
  if (whole->type == PML_OPERATOR_REDUCE) return spell_spatial_mean(whole);
  if (whole->type == ELEMENT_WISE(ADD1))
    return binary_of(ELEMENT_WISE(ADD), whole->inputs[0], whole->inputs[1]);
  switch (can_round_between(self, whole) ? whole->type : PML_OPERATOR_INVALID) {
    case PML_OPERATOR_MEAN_VARIANCE_NORMALIZATION2: return spell_normalization(self, whole);
    case PML_OPERATOR_BATCH_NORMALIZATION: return spell_batch_normalization(self, whole);
    case PML_OPERATOR_ACTIVATION_GELU: return spell_gelu(self, whole->inputs[0]);
    case PML_OPERATOR_ATTENTION: return spell_attention(self, whole);
    default: return (proposal){0};
  }
}

/* Moves what `head` does last into `out_tail`, whose first input is left to be set. If that cannot
 * be done, the splitting fails. False if there is no such part. */
static bool peel(splitting *self, proposal *head, proposal *out_tail) {
  const pml_field_schema *field = fused_activation_field(head->type);
  const pml_operator_desc *activation = field ? field_items(&head->fields, field) : NULL;
  affine_slots slots = affine_slots_of(head->type);
  bool biased = slots.bias && graph_tensor_present(&head->inputs[slots.bias]);
  uint32_t slot = biased ? slots.bias : slots.scale;
  if (activation) {
    *out_tail = (proposal){activation->type, head->output};
    memcpy(&out_tail->fields, activation->desc,
           pml_operator_schema_of(activation->type)->desc_size);
    field_set_pointer(&head->fields, field, NULL);
  } else if (slot && graph_tensor_present(&head->inputs[slot])) {
    *out_tail = (proposal){biased ? ELEMENT_WISE(ADD) : ELEMENT_WISE(MULTIPLY), head->output};
    out_tail->inputs[1] = stretched(head->inputs[slot], &head->output);
    head->inputs[slot] = (graph_tensor){0};
    self->failed |=
        head->type == PML_OPERATOR_GEMM && ((const pml_gemm_desc *)&head->fields)->beta != 1;
  } else {
    return false;
  }
  self->failed |= !commutes_with_rounding(out_tail->type) && !can_round_between(self, head);
  head->output = dense_like(&head->output.view);
  return true;
}

/* Adds the pieces of what the taker declines. */
static graph_tensor add_in_pieces(splitting *self, proposal head) {
  proposal last;
  if (!peel(self, &head, &last)) {
    last = spell(self, &head);
    last.output = head.output;
    self->failed |= !last.type;
    return add_piece(self, &last, true);
  }
  if (self->failed) return head.output;
  uint32_t node_count = self->graph->nodes.count;
  last.inputs[0] = add_piece(self, &head, true);
  if (self->failed) {
    self->failed = false;
    rewriter_discard(self->graph, node_count);
    last.inputs[0] = add_in_pieces(self, head);
  }
  return add_piece(self, &last, false);
}

static bool has_pieces(pml_operator_type type) {
  return type == PML_OPERATOR_ACTIVATION_GELU || type == PML_OPERATOR_ATTENTION ||
         type == PML_OPERATOR_REDUCE || fused_activation_field(type);
}

bool take_apart(rewriter *graph, uint32_t root) {
  if (!has_pieces(rewriter_desc(graph, root)->type)) return false;
  splitting state = {graph, root};
  proposal whole;
  for (uint32_t turn = 0, node_count = graph->nodes.count;
       (state.taker = rewriter_next_adapter(graph, root, &turn)) &&
       !rewriter_takes(graph, state.taker, root) && rewriter_restate(graph, root, &whole);) {
    state.failed = false;
    add_in_pieces(&state, whole);
    if (!state.failed) {
      rewriter_replace(graph, root);
      return true;
    }
    rewriter_discard(graph, node_count);
  }
  return false;
}
