/* What the recipes share. */
#include "conformance/cases/recipes.h"

#include <string.h>

static void set_choices(draft *d) {
  const pml_operator_schema *schema = pml_operator_schema_of(d->desc->type);
  bool cycles = !d->in_graph;
  for (size_t i = 0; i < schema->field_count; i++) {
    const pml_field_schema *field = &schema->fields[i];
    if (field->kind == PML_FIELD_BOOL) set(d, field->name, one_in(d, 2));
    if (field->kind != PML_FIELD_ENUM) continue;
    uint32_t count = 1;
    while (field->enumerators[count]) count++;
    set(d, field->name, cycles ? (d->variant + d->type) % count : between(d, 0, count - 1));
    cycles = false;
  }
}

void add_random_node(draft *d, pml_operator_type type) {
#define RECIPE(name, routine, recipe) recipe##_recipe,
  static recipe *const recipes[] = {CONFORMANCE_OPERATORS(RECIPE)};
  begin_node(d, type);
  set_choices(d);
  d->in_place_field = NULL;
  if (!d->in_graph && pml_operator_schema_of(type)->traits & PML_OPERATOR_IN_PLACE && unusual(d, 5))
    d->in_place_field = has(d, "input") ? "input" : one_in(d, 2) ? "a" : "b";
  recipes[operator_index(type)](d);
  end_node(d);
}

void add_node_over(draft *d, pml_operator_type type, shape s) {
  view pattern = dense_view(d->type, s);
  d->follows = &pattern;
  d->budget = (uint32_t)shape_count(&s);
  add_random_node(d, type);
  d->follows = NULL;
}

static uint32_t pick_rank(draft *d, uint32_t lowest, uint32_t highest) {
  uint32_t usual = d->follows && !d->dense ? d->follows->shape.rank : 4;
  if (d->follows || d->dense || !unusual(d, highest < PML_MAX_RANK ? 2 : 1))
    return MIN(MAX(usual, lowest), highest);
  return between(d, lowest, one_in(d, 3) ? highest : MIN(highest, MAX(lowest, 5)));
}

shape main_shape(draft *d, uint32_t lowest_rank, uint32_t highest_rank) {
  uint32_t rank = pick_rank(d, lowest_rank, highest_rank);
  return d->follows ? shape_with_rank(d->follows->shape, rank) : random_shape(d, rank, d->budget);
}

shape image_shape(draft *d, uint32_t lowest_rank, uint32_t highest_rank) {
  if (d->follows) return main_shape(d, lowest_rank, highest_rank);
  uint32_t rank = pick_rank(d, lowest_rank, highest_rank), batch = PICK(d, uint32_t, 1, 1, 2, 3);
  uint32_t channels = pick_size(d, MIN(d->budget / 32, PICK(d, uint32_t, 4, 12, 36, 70)));
  shape spatial = random_shape(d, rank - 2, MAX(d->budget / batch / channels, 4));
  shape s = {rank, {batch, channels}};
  memcpy(s.sizes + 2, spatial.sizes, spatial.rank * sizeof *s.sizes);
  return s;
}

static bool stretches_to(const shape *from, const shape *to) {
  bool fits = from->rank <= to->rank;
  for (uint32_t i = 1; fits && i <= from->rank; i++)
    fits =
        from->sizes[from->rank - i] == 1 || from->sizes[from->rank - i] == to->sizes[to->rank - i];
  return fits;
}

/* Reads an earlier tensor as it is, stretched, or as other elements over the same bytes. */
static bool read_as(draft *d, const view *source, pml_data_type type, shape s, view *out_view) {
  if (source->type != type) return false;
  if (stretches_to(&source->shape, &s)) {
    *out_view = view_broadcast(*source, s);
    out_view->strided = source->strided || shape_count(&source->shape) != shape_count(&s);
    return true;
  }
  *out_view = writable_view(d, type, s);
  if (view_bytes(out_view) > view_bytes(source)) *out_view = dense_view(type, s);
  out_view->value = source->value;
  return view_is_packed(source) && shape_count(&s) <= shape_count(&source->shape);
}

static bool find_source(draft *d, pml_data_type type, shape s, view *out_view) {
  if (d->follows && read_as(d, d->follows, type, s, out_view)) {
    d->follows = NULL;
    return true;
  }
  for (uint32_t attempt = 0; attempt < 3 && d->readable.count; attempt++) {
    const view *source = &d->readable.items[between(d, 0, d->readable.count - 1)];
    if ((stretches_to(&source->shape, &s) || one_in(d, 3)) && read_as(d, source, type, s, out_view))
      return true;
  }
  return false;
}

static view add_source(draft *d, const char *field, value_kind kind, view layout, content rule) {
  view v = add_value(d, kind, layout, rule);
  attach(d, field, v);
  return v;
}

value_kind weight_kind(draft *d) {
  if (d->owns_weights) return VALUE_OWNED;
  /* Constants make a graph, which never runs in place. */
  if (d->plain || d->in_place_field) return unusual(d, 3) ? VALUE_OWNED : VALUE_VARIABLE;
  return PICK(d, value_kind, VALUE_VARIABLE, VALUE_VARIABLE, VALUE_OWNED, VALUE_OWNED,
              VALUE_CONSTANT, VALUE_SHARED_CONSTANT);
}

view add_input(draft *d, const char *field, pml_data_type type, shape s, content rule) {
  view v;
  if (d->in_graph && find_source(d, type, s, &v)) {
    attach(d, field, v);
  } else if (d->in_place_field && !strcmp(field, d->in_place_field)) {
    v = d->in_place = add_source(d, field, VALUE_VARIABLE, writable_view(d, type, s), rule);
    d->test->in_place = v.value;
  } else {
    value_kind kind =
        d->tensors.count && (d->owns_weights || one_in(d, 3)) ? weight_kind(d) : VALUE_VARIABLE;
    v = add_source(d, field, kind, readable_view(d, type, s), rule);
  }
  return v;
}

view add_weight(draft *d, const char *field, pml_data_type type, shape s, content rule) {
  value_kind kind = weight_kind(d);
  view layout = rule.kind == CONTENT_LITERAL ? dense_view(type, s) : readable_view(d, type, s);
  return add_source(d, field, kind, layout, rule);
}

shape with_leading_ones(draft *d, shape s) {
  return shape_with_rank(s, d->plain ? MAX(s.rank, 4) : between(d, s.rank, 5));
}

shape collapse_some(draft *d, shape s) {
  bool all = one_in(d, 4);
  for (uint32_t axis = 0; axis < s.rank; axis++)
    if (all || one_in(d, 2)) s.sizes[axis] = 1;
  return s;
}

view add_broadcast_weight(draft *d, const char *field, pml_data_type type, shape s, content rule) {
  if (d->plain || (d->dense && one_in(d, 2))) return add_weight(d, field, type, s, rule);
  value_kind kind = weight_kind(d);
  return add_source(d, field, kind, view_broadcast(dense_view(type, collapse_some(d, s)), s), rule);
}

view add_output(draft *d, const char *field, pml_data_type type, shape s) {
  if (d->test->in_place == PML_NONE) {
    view v =
        produce(d, field, data_type_size(type) ? writable_view(d, type, s) : dense_view(type, s));
    if (d->in_graph) PUSH(d->pool, &d->produced, v);
    return v;
  }
  view v = add_value(d, VALUE_RESULT, d->in_place, (content){0});
  value_of(d, v)->size = value_of(d, d->in_place)->size;
  value_of(d, v)->offset = value_of(d, d->in_place)->offset;
  attach(d, field, v);
  return v;
}

shape pick_axes(draft *d, shape s) {
  uint32_t axes[PML_MAX_RANK], count = one_in(d, 2) ? 1 : between(d, 1, s.rank);
  shuffle(d, s.rank, axes);
  if (!unusual(d, 2))
    for (uint32_t i = 0; i < count; i++) axes[i] = s.rank - count + i;
  set_list(d, "axes", count, axes);
  for (uint32_t i = 0; i < count; i++) s.sizes[axes[i]] = 1;
  return s;
}

uint32_t pick_axis(draft *d, uint32_t rank) {
  uint32_t axis = one_in(d, 4) ? rank - 1 : between(d, 0, rank - 1);
  set(d, "axis", axis);
  return axis;
}

content with_specials(const draft *d, content rule, size_t group) {
  if (d->specials) rule.special_rate = (uint32_t)MAX(group, 8);
  return rule;
}

content any_values(draft *d, pml_data_type type) {
  if (d->in_graph || d->plain) return data_type_is_float(type) ? UNIFORM(-2, 2) : WHOLE(-50, 100);
  content rule = one_in(d, 2) ? SPREAD(-15, 15) : UNIFORM(-100, 100);
  rule.edge_rate = d->specials ? 8 : 0;
  return with_specials(d, rule, 8);
}

content tied_values(draft *d, size_t group) {
  double reach = one_in(d, 2) ? 3 : fmin((double)group, 100);
  return with_specials(d, one_in(d, 3) ? SPREAD(-8, 8) : WHOLE(-reach, reach), group);
}

void set_any_value(draft *d, const char *field) {
  content rule = any_values(d, d->type);
  set_scalar(d->desc, field, d->type, content_element(&rule, d->type, 0, (uint32_t)roll(&d->dice)));
}
