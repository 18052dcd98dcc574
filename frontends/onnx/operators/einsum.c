/* Einsum. Every term is viewed with one axis for each label of the equation, of size 1 where it
 * lacks the label, and the terms are then contracted in pairs. */
#include <ctype.h>
#include <string.h>

#include "frontends/onnx/operators/rules.h"

/* Letters are their own labels. The axes of an ellipsis are 1, 2 and so on from its end. */
typedef struct labels {
  uint32_t count;
  unsigned char items[PML_MAX_RANK];
} labels;

static uint32_t label_position(const labels *list, unsigned char label) {
  const unsigned char *found = memchr(list->items, label, list->count);
  return found ? (uint32_t)(found - list->items) : PML_NONE;
}

static void add_label(mapper *m, labels *list, unsigned char label) {
  if (list->count == PML_MAX_RANK)
    UNSUPPORTED(m, "an equation over more than %d axes", PML_MAX_RANK);
  list->items[list->count++] = label;
}

/* Reads up to a comma, an arrow or the end. */
static labels parse_term(mapper *m, const char **cursor, uint32_t ellipsis_rank) {
  labels term = {0};
  for (; **cursor && !strchr(",-", **cursor); ++*cursor) {
    if (!strncmp(*cursor, "...", 3)) {
      for (uint32_t axis = ellipsis_rank; axis; axis--) add_label(m, &term, (unsigned char)axis);
      *cursor += 2;
    } else if (**cursor != ' ') {
      REQUIRE(m, isalpha((unsigned char)**cursor), "its equation holds '%c'", **cursor);
      add_label(m, &term, (unsigned char)**cursor);
    }
  }
  return term;
}

static labels parse_input_term(mapper *m, const char **cursor, uint32_t rank) {
  const char *ahead = *cursor;
  uint32_t letters = parse_term(m, &ahead, 0).count;
  labels term = parse_term(m, cursor, rank > letters ? rank - letters : 0);
  REQUIRE(m, term.count == rank, "a term names %u axes of an input of rank %u", term.count, rank);
  return term;
}

/* After an arrow it is stated. Otherwise it is the ellipsis, then the letters that occur once. */
static labels parse_result(mapper *m, const char *cursor, const uint32_t *occurrences) {
  uint32_t ellipsis_rank = 0;
  while (ellipsis_rank < PML_MAX_RANK && occurrences[ellipsis_rank + 1]) ellipsis_rank++;
  bool stated = !strncmp(cursor, "->", 2);
  REQUIRE(m, stated || !*cursor, "its equation has more terms than it has inputs");
  cursor = stated ? cursor + 2 : "...";
  labels result = parse_term(m, &cursor, ellipsis_rank);
  for (unsigned char letter = 'A'; !stated && letter <= 'z'; letter++)
    if (occurrences[letter] == 1) add_label(m, &result, letter);
  return result;
}

/* Replaces two axes by their diagonal, which becomes the last axis. */
static operand *diagonal(mapper *m, operand *x, uint32_t first, uint32_t second) {
  uint32_t last = x->shape.rank - 1, size = x->shape.sizes[first];
  REQUIRE(m, x->shape.sizes[second] == size, "a repeated label has two sizes");
  x = move_axis(m, move_axis(m, x, second, last), first, last);
  x = reshape(m, x, dims_with(dims_without(x->shape, AXIS(last)), last - 1, size * size));
  return slice_every(m, x, last - 1, 0, size + 1, size);
}

static operand *take_diagonals(mapper *m, operand *x, labels *term) {
  for (uint32_t second = 1; second < term->count; second++) {
    uint32_t first = label_position(term, term->items[second]);
    if (first == second) continue;
    labels rest = {0};
    for (uint32_t axis = 0; axis < term->count; axis++)
      if (axis != first && axis != second) add_label(m, &rest, term->items[axis]);
    add_label(m, &rest, term->items[first]);
    *term = rest;
    return take_diagonals(m, diagonal(m, x, first, second), term);
  }
  return x;
}

static operand *align_to(mapper *m, operand *x, labels term, const labels *all) {
  x = take_diagonals(m, x, &term);
  uint32_t permutation[PML_MAX_RANK], count = 0;
  dims shape = {all->count};
  for (uint32_t axis = 0; axis < all->count; axis++) {
    uint32_t own = label_position(&term, all->items[axis]);
    shape.sizes[axis] = own == PML_NONE ? 1 : x->shape.sizes[own];
    if (own != PML_NONE) permutation[count++] = own;
  }
  return reshape(m, transpose(m, x, permutation), shape);
}

static axis_set long_axes(const operand *x) {
  axis_set axes = 0;
  for (uint32_t axis = 0; axis < x->shape.rank; axis++)
    if (x->shape.sizes[axis] != 1) axes |= AXIS(axis);
  return axes;
}

static operand *sum_over(mapper *m, operand *x, axis_set axes) {
  axes &= long_axes(x);
  return axes ? reduce(m, PML_REDUCE_SUM, x, axes) : x;
}

/* Lists the batch axes, then those of `first`, then those of `second`. */
static void group_axes(uint32_t rank, axis_set first, axis_set second, uint32_t *out_order) {
  out_order += axis_list(AXES_FROM(0, rank) & ~first & ~second, out_order);
  out_order += axis_list(first, out_order);
  axis_list(second, out_order);
}

static uint32_t product_over(dims shape, axis_set axes) {
  dims kept = dims_without(shape, ~axes);
  return dims_product(kept, 0, kept.rank);
}

static operand *as_matrices(mapper *m, operand *x, axis_set rows, axis_set columns) {
  uint32_t order[2 * PML_MAX_RANK];
  group_axes(x->shape.rank, rows, columns, order);
  dims shape = DIMS(product_over(x->shape, ~(rows | columns)), product_over(x->shape, rows),
                    product_over(x->shape, columns));
  return reshape(m, transpose(m, x, order), shape);
}

/* Multiplies two terms, and sums over the axes in `spent`. */
static operand *contract(mapper *m, operand *a, operand *b, axis_set spent) {
  a = sum_over(m, a, spent & ~long_axes(b));
  b = sum_over(m, b, spent & ~long_axes(a));
  dims shape = dims_broadcast(m, a->shape, b->shape), grouped = shape;
  axis_set inner = spent & long_axes(a), rows = long_axes(a) & ~long_axes(b);
  axis_set columns = long_axes(b) & ~long_axes(a);
  if (!inner) return binary(m, OP(MULTIPLY), a, b);
  operand *product = matmul(m, as_matrices(m, a, rows, inner), as_matrices(m, b, inner, columns));
  uint32_t order[2 * PML_MAX_RANK], inverse[PML_MAX_RANK];
  group_axes(shape.rank, rows, columns, order);
  for (uint32_t axis = 0; axis < shape.rank; axis++) {
    grouped.sizes[axis] = inner & AXIS(order[axis]) ? 1 : shape.sizes[order[axis]];
    inverse[order[axis]] = axis;
  }
  return transpose(m, reshape(m, product, grouped), inverse);
}

RULE(map_einsum) {
  const char *cursor = required_attribute(m, "equation", ONNX_STRING)->strings[0];
  uint32_t count = input_count_of(m), occurrences[256] = {0}, last_use[256] = {0};
  labels *terms = NEW(m, labels, count);
  for (uint32_t i = 0; i < MAX(count, 1); i++) {
    REQUIRE(m, !i || *cursor++ == ',', "its equation has fewer terms than it has inputs");
    terms[i] = parse_input_term(m, &cursor, input_at(m, i)->shape.rank);
    for (uint32_t axis = 0; axis < terms[i].count; axis++) {
      occurrences[terms[i].items[axis]]++;
      last_use[terms[i].items[axis]] = i;
    }
  }
  labels all = parse_result(m, cursor, occurrences);
  uint32_t result_rank = all.count;
  for (uint32_t axis = 0; axis < result_rank; axis++)
    REQUIRE(m, occurrences[all.items[axis]] && label_position(&all, all.items[axis]) == axis,
            "a label of its result is repeated, or in no input");
  for (uint32_t label = 0; label < COUNT_OF(occurrences); label++)
    if (occurrences[label] && label_position(&all, (unsigned char)label) == PML_NONE)
      add_label(m, &all, (unsigned char)label);
  axis_set summed = AXES_FROM(result_rank, all.count);
  operand *result = align_to(m, input_at(m, 0), terms[0], &all);
  for (uint32_t i = 1; i < count; i++) {
    axis_set spent = 0;
    for (uint32_t axis = result_rank; axis < all.count; axis++)
      if (last_use[all.items[axis]] <= i) spent |= AXIS(axis);
    result = contract(m, result, align_to(m, input_at(m, i), terms[i], &all), spent);
  }
  return drop_axes(m, sum_over(m, result, summed), summed);
}

const onnx_rule einsum_rules[] = {
    {"Einsum", 12, 28, "Inputs...", "equation", map_einsum},
    {NULL},
};
