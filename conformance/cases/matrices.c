/* Recipes for Gemm and the recurrent networks. */
#include "conformance/cases/recipes.h"

static shape matrices(shape batch, uint32_t height, uint32_t width, bool transposed) {
  batch.sizes[batch.rank - 2] = transposed ? width : height;
  batch.sizes[batch.rank - 1] = transposed ? height : width;
  return batch;
}

static void fuse_softmax(draft *d, uint32_t rank) {
  pml_operator_desc *softmax = desc_create(
      d->pool, one_in(d, 2) ? PML_OPERATOR_ACTIVATION_SOFTMAX : PML_OPERATOR_ACTIVATION_SOFTMAX1);
  uint32_t axis = one_in(d, 3) ? between(d, 0, rank - 1) : rank - 1;
  set_items(d->pool, softmax, "axes", 1, &axis);
  set_list(d, "fused_activation", 1, softmax);
}

product_shapes pick_matrices(draft *d) {
  shape a = main_shape(d, 2, PML_MAX_RANK);
  if (!d->follows && a.rank > 2) {
    shape batch = random_shape(d, a.rank - 2, 8);
    shape matrix = random_shape(d, 2, MAX(d->budget / (uint32_t)shape_count(&batch), 2));
    batch.rank = a.rank;
    a = matrices(batch, matrix.sizes[0], matrix.sizes[1], false);
  }
  uint32_t transposed = get(d, "trans_a");
  if (d->long_size) a = matrices(a, a.sizes[a.rank - 2], a.sizes[a.rank - 1], transposed);
  uint32_t m = a.sizes[a.rank - 2 + transposed], k = a.sizes[a.rank - 1 - transposed];
  size_t room = 4 * (size_t)d->budget / shape_product(&a, 0, a.rank - 2) / MAX(m, k);
  uint32_t n = extent(d, EXTENT_RESULT, pick_size(d, (uint32_t)MIN(room, 100)));
  return (product_shapes){a, matrices(a, k, n, get(d, "trans_b")), matrices(a, m, n, false), k};
}

void gemm_recipe(draft *d) {
  product_shapes shapes = pick_matrices(d);
  shape a = shapes.a, b = shapes.b, result = shapes.result;
  content weights = UNIFORM(-2 / sqrt((double)shapes.terms), 2 / sqrt((double)shapes.terms));
  set(d, "alpha", unusual(d, 2) ? real_between(d, -2, 2) : 1);
  set(d, "beta", unusual(d, 2) ? real_between(d, -2, 2) : 1);
  add_input(d, "a", d->type, a, with_specials(d, UNIFORM(-2, 2), 4 * shapes.terms));
  if (unusual(d, 3)) {
    value_kind kind = weight_kind(d);
    view matrix = writable_view(d, d->type, SHAPE(b.sizes[b.rank - 2], b.sizes[b.rank - 1]));
    attach(d, "b", view_broadcast(add_value(d, kind, matrix, weights), b));
  } else {
    (one_in(d, 3) ? add_input : add_weight)(d, "b", d->type, b, weights);
  }
  if (!one_in(d, 3))
    (one_in(d, 3) ? add_input : add_broadcast_weight)(d, "c", d->type, result, UNIFORM(-1, 1));
  add_output(d, "output", d->type, result);
  if (unusual(d, 10))
    fuse_softmax(d, a.rank);
  else
    maybe_fuse(d);
}

static void pick_gates(draft *d, uint32_t directions, uint32_t per_direction) {
  pml_operator_desc gates[6];
  bool customary = !unusual(d, 3);
  for (uint32_t i = 0; i < directions * per_direction; i++) {
    bool gate = per_direction > 1 && i % per_direction == 0;
    gates[i] = customary || one_in(d, 2)
                   ? *desc_create(d->pool, gate ? PML_OPERATOR_ACTIVATION_SIGMOID
                                                : PML_OPERATOR_ACTIVATION_TANH)
                   : random_activation(d);
  }
  set_list(d, "activation_descs", directions * per_direction, gates);
}

static void maybe_add(draft *d, const char *field, shape s) {
  if (has(d, field) && one_in(d, 2)) add_weight(d, field, d->type, s, UNIFORM(-0.7, 0.7));
}

static void add_recurrent_outputs(draft *d, uint32_t steps, shape state) {
  uint32_t wanted = between(d, 1, has(d, "output_cell_single") ? 7 : 3) | !unusual(d, 2);
  shape sequence = state;
  sequence.sizes[0] = steps;
  if (wanted & 1) add_output(d, "output_sequence", d->type, sequence);
  if (wanted & 2) add_output(d, "output_single", d->type, state);
  if (wanted & 4) add_output(d, "output_cell_single", d->type, state);
}

/* The recurrence is weak enough that the bounds do not grow from step to step. */
void recurrent_recipe(draft *d) {
  bool lstm = d->desc->type == PML_OPERATOR_LSTM;
  bool gru = d->desc->type == PML_OPERATOR_GRU || d->desc->type == PML_OPERATOR_GRU1;
  uint32_t directions = get(d, "direction") == PML_RECURRENT_BIDIRECTIONAL ? 2 : 1;
  uint32_t most = d->long_size ? 4 : d->budget > 10000 ? 200 : d->budget > 100 ? 40 : 4;
  uint32_t steps = between(d, 1, 6), batch = PICK(d, uint32_t, 1, 1, 2, 3, 5, 17);
  uint32_t width = pick_size(d, most), hidden = pick_size(d, most);
  steps = extent_up_to(d, 0, steps, 1500);
  batch = extent(d, 1, batch);
  width = extent(d, 2, width);
  hidden = extent_up_to(d, 3, hidden, 1024);
  uint32_t height = (lstm ? 4 : gru ? 3 : 1) * hidden;
  shape state = SHAPE(1, directions, batch, hidden);
  pick_gates(d, directions, lstm ? 3 : gru ? 2 : 1);
  set(d, "clip_threshold", real_between(d, 0.3, 2));
  add_input(d, "input", d->type, SHAPE(1, steps, batch, width), UNIFORM(-1, 1));
  add_weight(d, "weight", d->type, SHAPE(1, directions, height, width),
             UNIFORM(-2 / sqrt(width), 2 / sqrt(width)));
  add_weight(d, "recurrence", d->type, SHAPE(1, directions, height, hidden),
             UNIFORM(-1.5 / hidden, 1.5 / hidden));
  maybe_add(d, "bias", SHAPE(1, 1, directions, 2 * height));
  maybe_add(d, "hidden_init", state);
  maybe_add(d, "cell_mem_init", state);
  maybe_add(d, "peephole", SHAPE(1, 1, directions, 3 * hidden));
  if (data_type_in(PML_UINT32, d->claims->data_types) && unusual(d, 2))
    add_weight(d, "sequence_lengths", PML_UINT32, SHAPE(1, 1, 1, batch),
               with_specials(d, WHOLE(0, steps + 1), 8));
  add_recurrent_outputs(d, steps, state);
}
