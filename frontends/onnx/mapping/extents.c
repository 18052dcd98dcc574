#include "frontends/onnx/mapping/extents.h"

#include <string.h>

#include "frontends/onnx/mapping/compose.h"

enum { FACTOR_LIMIT = 6 };

typedef struct factor {
  true_length count;
  int64_t capacity;
} factor;

/* No two neighbours are exact, and no factor is 1. */
typedef struct extent {
  uint32_t count;
  factor factors[FACTOR_LIMIT];
} extent;

static factor exact_factor(int64_t size) {
  return (factor){EXACTLY(size), size};
}

static extent extent_of(const mapper *m, axis_size size) {
  if (size.extent) return m->extents.items[size.extent - 1];
  return (extent){size.capacity != 1, {exact_factor(size.capacity)}};
}

static symbol_set symbols_in(const mapper *m, axis_size size) {
  symbol_set symbols = 0;
  const extent *own = size.extent ? &m->extents.items[size.extent - 1] : NULL;
  for (uint32_t i = 0; own && i < own->count; i++) symbols |= symbols_of(m, own->factors[i].count);
  return symbols;
}

static axis_size size_of(mapper *m, const extent *made) {
  int64_t key[2 * FACTOR_LIMIT], capacity = 1;
  bool flexible = false;
  for (size_t i = 0; i < made->count; i++) {
    key[2 * i] = made->factors[i].count.term;
    key[2 * i + 1] = made->factors[i].capacity;
    capacity *= made->factors[i].capacity;
    flexible |= made->factors[i].count.term != 0;
  }
  axis_size size = {checked_size(m, capacity)};
  if (!flexible) return size;
  size_t key_size = 2 * sizeof *key * made->count;
  uint32_t index = lookup_find(&m->extent_numbers, key, key_size);
  if (index == PML_NONE) {
    index = m->extents.count;
    if (index == UINT16_MAX) keep_exact(m, ~(symbol_set)0);
    if (!ARENA_PUSH(&m->pool, &m->extents, *made) ||
        !lookup_set(&m->extent_numbers, &m->pool, key, key_size, index))
      allocated(m, NULL);
  }
  size.extent = (extent_id)(index + 1);
  return size;
}

dims dims_sized(dims shape, uint32_t axis, axis_size size) {
  shape.sizes[axis] = size.capacity;
  shape.extents[axis] = size.extent;
  return shape;
}

void dims_append_size(mapper *m, dims *shape, axis_size size) {
  dims_append(m, shape, size.capacity);
  shape->extents[shape->rank - 1] = size.extent;
}

axis_set flexible_axes(dims shape) {
  axis_set axes = 0;
  for (uint32_t axis = 0; axis < shape.rank; axis++)
    if (shape.extents[axis]) axes |= AXIS(axis);
  return axes;
}

symbol_set symbols_along(const mapper *m, dims shape, axis_set axes) {
  symbol_set symbols = 0;
  for (uint32_t axis = 0; axis < shape.rank; axis++)
    if (axes & AXIS(axis)) symbols |= symbols_in(m, size_at(shape, axis));
  return symbols;
}

void require_exact(mapper *m, dims shape, axis_set axes) {
  keep_exact(m, symbols_along(m, shape, axes));
}

static bool is_prefix(const mapper *m, axis_size size) {
  extent own = extent_of(m, size);
  return own.count <= 1 || (own.count == 2 && !own.factors[1].count.term);
}

void require_prefix(mapper *m, dims shape, axis_set axes) {
  for (uint32_t axis = 0; axis < shape.rank; axis++)
    if (axes & AXIS(axis) && !is_prefix(m, size_at(shape, axis))) {
      extent own = extent_of(m, size_at(shape, axis));
      for (uint32_t i = 1; i < own.count; i++) keep_exact(m, symbols_of(m, own.factors[i].count));
    }
}

static true_length length_of(mapper *m, axis_size size) {
  if (!size.extent) return EXACTLY(size.capacity);
  extent own = extent_of(m, size);
  true_length product = EXACTLY(1);
  for (uint32_t i = 0; i < own.count; i++) product = times(m, product, own.factors[i].count);
  return product;
}

true_length length_along(mapper *m, dims shape, uint32_t axis) {
  return length_of(m, size_at(shape, axis));
}

true_length volume_along(mapper *m, dims shape, axis_set axes) {
  true_length product = EXACTLY(1);
  for (uint32_t axis = 0; axis < shape.rank; axis++)
    if (axes & AXIS(axis)) product = times(m, product, length_along(m, shape, axis));
  return product;
}

axis_size size_within(mapper *m, true_length n, uint32_t capacity) {
  if (!n.term && n.now == capacity) return (axis_size){capacity};
  if (!n.term || n.now < 2 || n.now > capacity) keep_exact_now(m, ~(symbol_set)0);
  at_most(m, EXACTLY(2), n);
  at_most(m, n, EXACTLY(capacity));
  return size_of(m, &(extent){1, {{n, capacity}}});
}

axis_size size_for(mapper *m, true_length n, int64_t limit) {
  uint32_t now = checked_size(m, n.now);
  if (!n.term || now < 2) {
    same_length(m, n, EXACTLY(now));
    return (axis_size){now};
  }
  int64_t capacity = MIN(value_at_capacity(m, n), MIN(limit, INT32_MAX));
  return size_within(m, n, (uint32_t)MAX(capacity, now));
}

static bool have_same_factors(mapper *m, const extent *a, const extent *b) {
  for (uint32_t i = 0; i < a->count; i++)
    if (a->count != b->count || a->factors[i].capacity != b->factors[i].capacity ||
        a->factors[i].count.now != b->factors[i].count.now)
      return false;
  for (uint32_t i = 0; i < a->count; i++) same_length(m, a->factors[i].count, b->factors[i].count);
  return true;
}

bool common_size(mapper *m, axis_size a, axis_size b, axis_size *out_size) {
  *out_size = a;
  if (a.extent == b.extent) return a.capacity == b.capacity;
  if (!same_length(m, length_of(m, a), length_of(m, b))) return false;
  extent x = extent_of(m, a), y = extent_of(m, b);
  if (!is_prefix(m, a) || !is_prefix(m, b)) {
    if (!have_same_factors(m, &x, &y)) keep_exact(m, symbols_in(m, a) | symbols_in(m, b));
  } else if (a.extent && b.extent && x.count == 1 && y.count == 1) {
    /* Work along a growing length is taken to be free, so the other one describes it better. */
    true_length n = (symbols_in(m, a) & m->lengths.growing ? y : x).factors->count;
    *out_size = size_within(m, n, MIN(a.capacity, b.capacity));
  } else if (!b.extent || (a.extent && b.capacity < a.capacity)) {
    *out_size = b;
  }
  return true;
}

/* False if there is no room. */
static bool push_factor(factor *list, uint32_t *count, uint32_t room, factor added) {
  if (*count && !added.count.term && !list[*count - 1].count.term)
    list[*count - 1] = exact_factor(list[*count - 1].capacity * added.capacity);
  else if (*count < room)
    list[(*count)++] = added;
  else
    return false;
  return true;
}

/* Deals the source's factors out to the target's axes in order. Only exact ones can be split. */
static dims regroup(mapper *m, dims source, dims target, bool by_capacity) {
  symbol_set symbols = symbols_along(m, source, ALL_AXES);
  if (!shape_element_count(source.rank, source.sizes)) keep_exact_now(m, symbols);
  factor pending[PML_MAX_RANK * FACTOR_LIMIT];
  uint32_t count = 0, next = 0;
  for (uint32_t axis = 0; axis < source.rank; axis++) {
    extent own = extent_of(m, size_at(source, axis));
    for (uint32_t i = 0; i < own.count; i++)
      push_factor(pending, &count, COUNT_OF(pending), own.factors[i]);
  }
  for (uint32_t axis = 0; axis < target.rank; axis++) {
    extent made = {0};
    for (int64_t wanted = target.sizes[axis]; wanted != 1;) {
      if (next == count || !wanted) keep_exact_now(m, symbols);
      factor taken = pending[next];
      int64_t size = by_capacity ? taken.capacity : taken.count.now;
      if (wanted % size == 0) {
        next++;
      } else {
        if (taken.count.term || size % wanted) keep_exact(m, symbols);
        pending[next] = exact_factor(size / wanted);
        taken = exact_factor(size = wanted);
      }
      wanted /= size;
      if (!push_factor(made.factors, &made.count, FACTOR_LIMIT, taken)) keep_exact(m, symbols);
    }
    target = dims_sized(target, axis, size_of(m, &made));
  }
  if (next != count) keep_exact_now(m, symbols);
  return target;
}

dims regroup_capacities(mapper *m, dims source, dims target) {
  memset(target.extents, 0, sizeof target.extents);
  return flexible_axes(source) ? regroup(m, source, target, true) : target;
}

dims regroup_lengths(mapper *m, dims source, dims target) {
  return flexible_axes(source) ? regroup(m, source, target, false) : target;
}

operand *tagged(mapper *m, operand *x, dims shape) {
  if (dims_equal(x->shape, shape)) return x;
  operand *copy = NEW(m, operand, 1);
  *copy = *x;
  copy->shape = shape;
  copy->input = PML_NONE; /* it may have other elements than that, in the same memory */
  copy->replaces = NULL;
  copy->packed = NULL;
  copy->quantized = NULL;
  if (x->lengths && flexible_axes(shape)) { /* the host takes lengths to have no spare ones */
    copy->handle = handle_of(m, x);
    copy->lengths = NULL;
  }
  return copy;
}

operand *untagged(mapper *m, operand *x) {
  dims shape = x->shape;
  memset(shape.extents, 0, sizeof shape.extents);
  return tagged(m, x, shape);
}

static operand *narrow(mapper *m, operand *x, dims shape) {
  static const int64_t starts[PML_MAX_RANK], steps[PML_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
  return strided_slice(m, x, starts, steps, shape);
}

operand *narrow_to(mapper *m, operand *x, dims shape) {
  if (!x || !flexible_axes(x->shape) || x->shape.rank > shape.rank) return x;
  dims own = x->shape;
  for (uint32_t axis = 0; axis < own.rank; axis++)
    if (own.extents[axis])
      own = dims_sized(own, axis, size_at(shape, shape.rank - own.rank + axis));
  return narrow(m, x, own);
}

void agree(mapper *m, operand **a, uint32_t a_axis, operand **b, uint32_t b_axis) {
  axis_size x = size_at((*a)->shape, a_axis), y = size_at((*b)->shape, b_axis), size;
  if (x.extent == y.extent) return;
  REQUIRE(m, common_size(m, x, y, &size), "the sizes of its inputs differ");
  *a = narrow(m, *a, dims_sized((*a)->shape, a_axis, size));
  *b = narrow(m, *b, dims_sized((*b)->shape, b_axis, size));
}

/* Of rank 1. */
static operand *true_along(mapper *m, axis_size size) {
  operand **mask = REMEMBERED(m, REMEMBER_TRUE_ELEMENTS, size.extent);
  if (*mask) return *mask;
  extent own = extent_of(m, size);
  dims factored = {0};
  operand *inside = NULL;
  for (uint32_t i = 0; i < own.count; i++) {
    dims_append(m, &factored, own.factors[i].capacity);
    if (!own.factors[i].count.term) continue;
    operand *places = cast(m, positions(m, factored.sizes[i]), PML_INT32);
    operand *below = binary(m, OP(LOGICAL_LESS_THAN), align_at(m, places, i, own.count),
                            length_scalar(m, PML_INT32, own.factors[i].count));
    inside = inside ? binary(m, OP(LOGICAL_AND), inside, below) : below;
  }
  dims line = DIMS(size.capacity);
  return *mask =
             tagged(m, reshape(m, broadcast(m, inside, factored), line), dims_sized(line, 0, size));
}

operand *true_elements(mapper *m, dims shape, axis_set axes) {
  operand *all = NULL;
  for (uint32_t axis = 0; axis < shape.rank; axis++) {
    if (!(axes & flexible_axes(shape) & AXIS(axis))) continue;
    operand *own = align_at(m, true_along(m, size_at(shape, axis)), axis, shape.rank);
    all = all ? binary(m, OP(LOGICAL_AND), all, own) : own;
  }
  return all;
}

operand *fill_spare_with(mapper *m, operand *x, axis_set axes, operand *value) {
  operand *inside = count_of(x) ? true_elements(m, x->shape, axes) : NULL;
  return inside ? where(m, inside, x, value) : x;
}

operand *fill_spare(mapper *m, operand *x, axis_set axes, double value) {
  return fill_spare_with(m, x, axes, scalar_of(m, x->type, value));
}

operand *positions_along(mapper *m, dims shape, uint32_t axis) {
  require_prefix(m, shape, AXIS(axis));
  operand *line = positions(m, shape.sizes[axis]);
  return align_at(m, tagged(m, line, dims_sized(line->shape, 0, size_at(shape, axis))), axis,
                  shape.rank);
}

operand *stored_positions(mapper *m, operand *indices, axis_size size) {
  if (!size.extent) return indices;
  operand *rest = cast(m, indices, PML_INT32);
  rest = where(m, with_scalar(m, OP(LOGICAL_LESS_THAN), rest, 0),
               binary(m, OP(ADD), rest, length_scalar(m, PML_INT32, length_of(m, size))), rest);
  if (is_prefix(m, size)) return rest;
  extent own = extent_of(m, size);
  operand *sum = NULL;
  double pitch = 1;
  for (uint32_t i = own.count; i--; pitch *= (double)own.factors[i].capacity) {
    operand *count = length_scalar(m, PML_INT32, own.factors[i].count);
    operand *place = i ? binary(m, OP(MODULUS_TRUNCATE), rest, count) : rest;
    if (i) rest = binary(m, OP(DIVIDE), rest, count);
    sum = sum ? binary(m, OP(ADD), sum, with_scalar(m, OP(MULTIPLY), place, pitch)) : place;
  }
  return sum;
}
