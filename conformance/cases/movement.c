/* Recipes for data movement and indexing. */
#include "conformance/cases/recipes.h"

static void move(draft *d, shape from, shape to) {
  add_input(d, "input", d->type, from, any_values(d, d->type));
  add_output(d, "output", d->type, to);
}

void slice_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK), result = s;
  uint32_t offsets[PML_MAX_RANK], windows[PML_MAX_RANK];
  int32_t strides[PML_MAX_RANK];
  for (uint32_t axis = 0; axis < s.rank; axis++) {
    bool cut = one_in(d, 2);
    windows[axis] = cut ? between(d, (s.sizes[axis] + 1) / 2, s.sizes[axis]) : s.sizes[axis];
    offsets[axis] = between(d, 0, s.sizes[axis] - windows[axis]);
    strides[axis] = cut ? PICK(d, int32_t, 1, 1, 2, 3) : 1;
    result.sizes[axis] = 1 + (windows[axis] - 1) / strides[axis];
    if (result.sizes[axis] > 1 && unusual(d, 6)) result.sizes[axis]--;
    if (has(d, "input_window_strides") && one_in(d, 3)) strides[axis] = -strides[axis];
  }
  set_list(d, "offsets", s.rank, offsets);
  set_list(d, "sizes", s.rank, result.sizes);
  set_list(d, "strides", s.rank, strides);
  set_list(d, "input_window_offsets", s.rank, offsets);
  set_list(d, "input_window_sizes", s.rank, windows);
  set_list(d, "input_window_strides", s.rank, strides);
  move(d, s, result);
}

void split_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK), piece = s;
  uint32_t axis = pick_axis(d, s.rank), rest = s.sizes[axis];
  add_input(d, "input", d->type, s, any_values(d, d->type));
  for (uint32_t count = between(d, 1, MIN(rest, 4)); count--; rest -= piece.sizes[axis]) {
    piece.sizes[axis] = count ? between(d, 1, rest - count) : rest;
    add_output(d, "outputs", d->type, piece);
  }
}

void join_recipe(draft *d) {
  shape piece = main_shape(d, 1, PML_MAX_RANK), whole = piece;
  uint32_t axis = pick_axis(d, piece.rank), first = piece.sizes[axis];
  whole.sizes[axis] = 0;
  for (uint32_t count = PICK(d, uint32_t, 1, 2, 2, 2, 3, 4); count--;) {
    add_input(d, "inputs", d->type, piece, any_values(d, d->type));
    whole.sizes[axis] += piece.sizes[axis];
    piece.sizes[axis] = one_in(d, 2) ? first : between(d, 1, first);
  }
  add_output(d, "output", d->type, whole);
}

static bool has_room(const draft *d, const shape *s, uint32_t factor) {
  return shape_count(s) * factor <= 4 * (size_t)d->budget + 64;
}

void padding_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK), result = s;
  uint32_t start[PML_MAX_RANK] = {0}, end[PML_MAX_RANK] = {0};
  for (uint32_t axis = s.rank; axis--;) {
    if (one_in(d, 3) || !has_room(d, &result, 2)) continue;
    uint32_t most = s.sizes[axis] < 6 && unusual(d, 3) ? 2 * s.sizes[axis] + 1 : 3;
    start[axis] = between(d, 0, most);
    end[axis] = between(d, 0, most);
    result.sizes[axis] += start[axis] + end[axis];
  }
  set_list(d, "start_padding", s.rank, start);
  set_list(d, "end_padding", s.rank, end);
  set_any_value(d, "padding_value");
  move(d, s, result);
}

void blocks_recipe(draft *d) {
  shape s = image_shape(d, 4, 4);
  uint32_t block = PICK(d, uint32_t, 1, 2, 2, 2, 3, 4), area = block * block;
  uint32_t n = s.sizes[0], c = s.sizes[1], h = s.sizes[2], w = s.sizes[3];
  bool to_depth =
      d->desc->type == PML_OPERATOR_SPACE_TO_DEPTH || d->desc->type == PML_OPERATOR_SPACE_TO_DEPTH1;
  shape deep = to_depth ? SHAPE(n, c * area, MAX(h / block, 1), MAX(w / block, 1))
                        : SHAPE(n, MAX(c / area, d->follows ? 1 : 2) * area, h, w);
  shape wide = SHAPE(n, deep.sizes[1] / area, deep.sizes[2] * block, deep.sizes[3] * block);
  set(d, "block_size", block);
  move(d, to_depth ? wide : deep, to_depth ? deep : wide);
}

void tile_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK), result = s;
  uint32_t repeats[PML_MAX_RANK], order[PML_MAX_RANK];
  shuffle(d, s.rank, order);
  for (uint32_t i = 0; i < s.rank; i++) {
    uint32_t count = between(d, i ? 1 : 2, 3);
    repeats[order[i]] = has_room(d, &result, count) ? count : 1;
    result.sizes[order[i]] *= repeats[order[i]];
  }
  set_list(d, "repeats", s.rank, repeats);
  move(d, s, result);
}

static shape pick_blocking(draft *d, const char *field, shape s) {
  uint32_t block = PICK(d, uint32_t, 0, 8, 16);
  set(d, field, block);
  if (!block) return s;
  s.sizes[1] = (uint32_t)divide_up(s.sizes[1], block);
  s.sizes[s.rank++] = block;
  return s;
}

void reorder_recipe(draft *d) {
  shape s = image_shape(d, 3, 5), from = pick_blocking(d, "input_block_size", s);
  set(d, "channel_count", s.sizes[1]);
  move(d, from, pick_blocking(d, "output_block_size", s));
}

/* Negative ones too and, with specials, some far outside the axis. */
static void add_indices(draft *d, shape s, uint32_t length) {
  double beyond = d->specials ? 2 : 0;
  content rule = with_specials(d, WHOLE(d->plain ? 0 : -beyond - length, length - 1 + beyond), 8);
  (d->in_graph && one_in(d, 2) ? add_input : add_weight)(
      d, "indices", pick_type(d, INDEX_TYPES, PML_UINT32), s, rule);
}

static void append(shape *s, const shape *from, uint32_t first, uint32_t end) {
  for (uint32_t axis = first; axis < end; axis++) s->sizes[s->rank++] = from->sizes[axis];
}

/* With leading axes of size 1. */
static shape raised(shape s, uint32_t rank) {
  shape result = {rank - s.rank, {1, 1, 1, 1, 1, 1, 1, 1}};
  append(&result, &s, 0, s.rank);
  return result;
}

/* Moves the elements of the first `count` axes into the next one. */
static void clear_leading(shape *s, uint32_t count) {
  s->sizes[count] = (uint32_t)shape_product(s, 0, count + 1);
  for (uint32_t axis = 0; axis < count; axis++) s->sizes[axis] = 1;
}

void gather_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK), result = {0};
  uint32_t axis = pick_axis(d, s.rank), count = PICK(d, uint32_t, 0, 1, 1, 1, 2, 2, 3);
  count = MIN(count, axis + 1);
  uint32_t filler = count ? count - 1 : 0;
  clear_leading(&s, filler);
  shape indices = random_shape(d, count, 2 * s.sizes[axis] + 2);
  append(&result, &s, filler, axis);
  append(&result, &indices, 0, count);
  append(&result, &s, axis + 1, s.rank);
  set(d, "index_dimensions", count);
  add_input(d, "input", d->type, s, any_values(d, d->type));
  add_indices(d, raised(indices, s.rank), s.sizes[axis]);
  add_output(d, "output", d->type, raised(result, s.rank));
}

/* `blocks` is the shape of what is gathered or scattered. */
static void gather_or_scatter(draft *d, shape s, shape indices, uint32_t length, shape blocks) {
  add_input(d, "input", d->type, s, any_values(d, d->type));
  add_indices(d, indices, length);
  if (has(d, "updates")) add_input(d, "updates", d->type, blocks, any_values(d, d->type));
  add_output(d, "output", d->type, has(d, "updates") ? s : blocks);
}

/* Scatters get few indices, as an element that is named twice cannot be checked. */
static uint32_t most_indices(const draft *d, size_t places) {
  return (uint32_t)(has(d, "updates") ? places / 3 + 1 : 2 * places);
}

void indexed_elements_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK), indices = s;
  uint32_t indexed = pick_axis(d, s.rank);
  for (uint32_t axis = 0; axis < s.rank; axis++)
    if (unusual(d, 5)) indices.sizes[axis] = pick_size(d, s.sizes[axis]);
  indices.sizes[indexed] = pick_size(d, most_indices(d, s.sizes[indexed]));
  gather_or_scatter(d, s, indices, s.sizes[indexed], indices);
}

void indexed_slices_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK), indices = {0}, blocks = {0};
  uint32_t meaningful = between(d, (s.rank + 1) / 2, s.rank), first = s.rank - meaningful;
  uint32_t batch = has(d, "batch_dimension_count") ? between(d, 0, MIN(meaningful - 1, 2)) : 0;
  uint32_t coordinates = between(d, 1, MIN(meaningful - batch, 3)),
           end = first + batch + coordinates;
  uint32_t tuple_rank = between(d, 0, MIN(s.rank - 1 - batch, first + coordinates)), length = 1;
  clear_leading(&s, first);
  for (uint32_t axis = first + batch; axis < end; axis++) length = MAX(length, s.sizes[axis]);
  shape tuples =
      random_shape(d, tuple_rank, most_indices(d, shape_product(&s, first + batch, end)));
  append(&indices, &s, first, first + batch);
  append(&indices, &tuples, 0, tuple_rank);
  blocks = indices;
  append(&blocks, &s, end, s.rank);
  indices.sizes[indices.rank++] = coordinates;
  set(d, "input_dimension_count", meaningful);
  set(d, "indices_dimension_count", indices.rank);
  set(d, "batch_dimension_count", batch);
  gather_or_scatter(d, s, raised(indices, s.rank), length, raised(blocks, s.rank));
}

void one_hot_recipe(draft *d) {
  shape s = main_shape(d, 1, PML_MAX_RANK), indices = s, values = raised(SHAPE(1), s.rank);
  uint32_t axis = pick_axis(d, s.rank),
           pair_axis = unusual(d, 3) ? between(d, 0, s.rank - 1) : s.rank - 1;
  indices.sizes[axis] = 1;
  values.sizes[pair_axis] = unusual(d, 4) ? 3 : 2;
  add_indices(d, indices, s.sizes[axis]);
  add_weight(d, "values", d->type, values, any_values(d, d->type));
  add_output(d, "output", d->type, s);
}
