/* The recipe for Attention: decoders' tokens and prompts, encoders, and what lies between. */
#include "conformance/cases/recipes.h"

enum { MOST_BATCHES = 3, MOST_PRODUCTS = 3000000 };

typedef struct sketch {
  uint32_t batch, heads, groups, queries, keys, depth, width;
  bool has_lengths;
  double lengths[MOST_BATCHES];
} sketch;

static uint32_t pick_width(draft *d) {
  return d->odd_sizes || one_in(d, 3) ? pick_size(d, 72) : PICK(d, uint32_t, 16, 32, 64, 64, 128);
}

static sketch follow_query(draft *d) {
  shape query = main_shape(d, 4, 4);
  sketch s = {query.sizes[0], query.sizes[1], 1, query.sizes[2], pick_size(d, 12), query.sizes[3]};
  for (s.groups = d->plain ? s.heads : between(d, 1, s.heads); s.heads % s.groups;) s.groups--;
  s.width = pick_size(d, MIN(s.depth + 2, 16));
  s.keys = extent(d, EXTENT_RESULT, s.keys);
  return s;
}

/* The variants take turns at one query, a few, and as many as there are keys. */
static sketch pick_sizes(draft *d) {
  if (d->in_graph || d->plain || d->long_size) return follow_query(d);
  sketch s = {PICK(d, uint32_t, 1, 1, 2, MOST_BATCHES), .groups = between(d, 1, 3)};
  s.heads = s.groups * PICK(d, uint32_t, 1, 1, 2, 3, 4, 7);
  s.depth = pick_width(d);
  s.width = one_in(d, 4) ? pick_width(d) : s.depth;
  uint32_t pairs = MOST_PRODUCTS / (s.batch * s.heads * (s.depth + s.width));
  if (d->budget < 10000) pairs = pairs / 4 + 1;
  uint32_t kind = d->variant % 3;
  s.queries = kind == 0 ? 1 : kind == 1 ? between(d, 2, 9) : pick_size(d, (uint32_t)sqrt(pairs));
  s.keys = kind == 2 && one_in(d, 2) ? s.queries : pick_size(d, MIN(pairs / s.queries + 1, 700));
  return s;
}

static void add_literals(draft *d, const char *field, view layout, shape s, const double *values) {
  content rule = literals(d, (uint32_t)shape_count(&layout.shape), values);
  view v = add_value(d, one_in(d, 4) ? weight_kind(d) : VALUE_VARIABLE, layout, rule);
  attach(d, field, shape_count(&v.shape) == shape_count(&s) ? v : view_broadcast(v, s));
}

/* Heads first, as in a cache, or tokens first, as a projection leaves them. */
static view heads_view(draft *d, shape s) {
  return unusual(d, 2) ? ordered_view(d->type, s, (const uint32_t[]){0, 2, 1, 3})
                       : dense_view(d->type, s);
}

/* Keys or values, which are NaN past the length. */
static void add_cache(draft *d, const char *field, const sketch *s, uint32_t width) {
  shape sizes = SHAPE(s->batch, s->groups, s->keys, width);
  if (!s->has_lengths) {
    add_input(d, field, d->type, sizes, with_specials(d, UNIFORM(-2, 2), 2 * shape_count(&sizes)));
    return;
  }
  view layout = heads_view(d, sizes);
  double *values = NEW(d->pool, double, shape_count(&sizes));
  uint32_t index[PML_MAX_RANK] = {0};
  do {
    size_t offset = 0;
    for (uint32_t axis = 0; axis < 4; axis++) offset += (size_t)index[axis] * layout.strides[axis];
    values[offset] = index[2] < s->lengths[index[0]] ? real_between(d, -2, 2) : NAN;
  } while (index_next(&sizes, index));
  add_literals(d, field, layout, sizes, values);
}

/* As exporters make it: causal and padded on the left, with `hidden` where a key is not seen. */
static void add_causal_mask(draft *d, const sketch *s, shape scores) {
  double lowest = -data_type_largest_float(d->type == PML_FLOAT64 ? PML_FLOAT32 : d->type);
  double hidden = PICK(d, double, -INFINITY, lowest, -10000, -30);
  shape sizes = SHAPE(s->batch, d->plain ? s->heads : 1, s->queries, s->keys);
  double *values = NEW(d->pool, double, shape_count(&sizes)), *next = values;
  for (uint32_t matrix = 0; matrix < s->batch * sizes.sizes[1]; matrix++) {
    double length = s->has_lengths ? s->lengths[matrix / sizes.sizes[1]] : s->keys;
    uint32_t padding = one_in(d, 2) ? 0 : between(d, 0, s->keys / 2);
    for (uint32_t query = 0; query < s->queries; query++)
      for (uint32_t key = 0; key < s->keys; key++) {
        bool seen = key >= padding && key + s->queries <= query + fmin(length, s->keys);
        *next++ = key >= length ? NAN : seen ? 0 : hidden;
      }
  }
  add_literals(d, "mask", dense_view(d->type, sizes), scores, values);
}

static void add_mask(draft *d, const sketch *s) {
  shape scores = SHAPE(s->batch, s->heads, s->queries, s->keys);
  content bias = with_specials(d, UNIFORM(-3, 3), 4 * (size_t)s->keys);
  if (!d->in_graph && one_in(d, 2))
    add_causal_mask(d, s, scores);
  else
    (one_in(d, 2) ? add_broadcast_weight : add_input)(d, "mask", d->type, scores, bias);
}

static void add_positions(draft *d, const char *field, const sketch *s, const double *values) {
  shape sizes = SHAPE(s->batch, 1, 1, 1);
  add_literals(d, field, dense_view(PML_INT32, sizes), sizes, values);
}

static void pick_lengths(draft *d, sketch *s) {
  s->has_lengths = true;
  for (uint32_t i = 0; i < s->batch; i++)
    s->lengths[i] = one_in(d, 8) ? PICK(d, double, 0, -1, INT32_MIN, s->keys + 1, INT32_MAX)
                                 : between(d, s->keys / 4 + 1, s->keys);
  add_positions(d, "key_lengths", s, s->lengths);
}

/* Mostly, the last query stands at the last key. */
static void pick_offsets(draft *d, const sketch *s) {
  double offsets[MOST_BATCHES];
  for (uint32_t i = 0; i < s->batch; i++) {
    double length = s->has_lengths ? fmin(fmax(s->lengths[i], 0), s->keys) : s->keys;
    offsets[i] = !one_in(d, 4)  ? length - s->queries
                 : one_in(d, 4) ? PICK(d, double, INT32_MIN, INT32_MAX)
                                : floor(real_between(d, -(double)s->queries, s->keys));
  }
  add_positions(d, "query_offsets", s, offsets);
}

static uint32_t pick_window(draft *d, const sketch *s) {
  return one_in(d, 8) ? PICK(d, uint32_t, 0, INT32_MAX, PML_NONE - 1) : between(d, 0, s->keys);
}

void attention_recipe(draft *d) {
  sketch s = pick_sizes(d);
  shape query = SHAPE(s.batch, s.heads, s.queries, s.depth);
  shape output = SHAPE(s.batch, s.heads, s.queries, s.width);
  set(d, "scale", (unusual(d, 4) ? real_between(d, -3, 3) : 1) / sqrt(s.depth));
  set(d, "soft_cap", unusual(d, 5) ? real_between(d, 0.5, 30) : 0);
  set(d, "left_window", unusual(d, 3) ? pick_window(d, &s) : PML_NONE);
  set(d, "right_window", !unusual(d, 2) ? PML_NONE : one_in(d, 4) ? pick_window(d, &s) : 0);
  add_input(d, "query", d->type, query, with_specials(d, UNIFORM(-2, 2), shape_count(&query)));

  bool counts = s.batch <= MOST_BATCHES && data_type_in(PML_INT32, d->claims->data_types);
  if (counts && unusual(d, 2)) pick_lengths(d, &s);
  if (counts && !d->plain && !one_in(d, 4)) pick_offsets(d, &s);
  add_cache(d, "key", &s, s.depth);
  add_cache(d, "value", &s, s.width);
  if (one_in(d, 2)) add_mask(d, &s);
  add_output(d, "output", d->type, output);
}
