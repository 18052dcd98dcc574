/* What a segment reads from outside itself, and which sizes and elements of that become symbols. */
#include <inttypes.h>
#include <string.h>

#include "base/try.h"
#include "frontends/onnx/mapping/extents.h"
#include "frontends/onnx/run/compile.h"

/* Sums of two capacities then still fit int32. */
enum { LARGEST_FLEXIBLE_SIZE = 1 << 29 };

static input_history *history_of(compilation *c, value_ref ref) {
  segment *owner = c->owner;
  arena *pool = &c->r->runtime->pool;
  uint32_t place = lookup_find(&owner->history_places, &ref, sizeof ref);
  if (place != PML_NONE) return owner->histories.items[place];
  input_history *added = allocated(&c->m, ARENA_NEW(pool, input_history, 1));
  if (!ARENA_PUSH(pool, &owner->histories, added) ||
      !lookup_set(&owner->history_places, pool, &ref, sizeof ref, owner->histories.count - 1))
    allocated(&c->m, NULL);
  return added;
}

/* Whether the variant that this one improves on had the number exact. */
static bool was_exact(const compilation *c, const variant_input *input, uint32_t axis,
                      uint32_t element) {
  const variant *looser = c->plan.looser;
  for (uint32_t i = 0; looser && i < looser->input_count; i++) {
    const variant_input *same = &looser->inputs[i];
    if (same->history == input->history)
      return (axis == PML_NONE ? same->element_symbols[element] : same->size_symbols[axis]) ==
             NO_SYMBOL;
  }
  return false;
}

static bool is_expected_to_change(const compilation *c, const variant_input *input, uint32_t axis) {
  const program *own = c->owner->program;
  if (!(c->r->desc->flags & PML_ONNX_RUN_EXPECT_CHANGE) || axis == PML_NONE) return false;
  if (own->depth || input->ref.index >= own->graph->input_count) return true;
  const pml_onnx_port *port = &own->graph->inputs[input->ref.index];
  return port->rank == PML_NONE || port->sizes[axis] < 0;
}

/* Numbers that have always been equal are taken to stay so. */
static uint32_t find_or_add_symbol(compilation *c, symbol wanted, uint64_t trace) {
  const length_table *table = &c->m.lengths;
  for (uint32_t i = 0; i < table->symbols.count; i++) {
    const symbol *own = &table->symbols.items[i];
    if (own->now == wanted.now && own->capacity == wanted.capacity &&
        own->is_size == wanted.is_size && own->grows == wanted.grows &&
        own->costly == wanted.costly && c->numbers.items[c->first_numbers[i]].trace == trace)
      return i;
  }
  if (table->symbols.count == SYMBOL_LIMIT) return NO_SYMBOL;
  c->first_numbers[table->symbols.count] = c->numbers.count;
  return add_symbol(&c->m, wanted);
}

/* A size that has always equalled an earlier one starts with what was learned of that. Otherwise
 * mapping would start again at each layer's cache. */
static void inherit_growth(const compilation *c, number_history *own, int64_t value,
                           uint64_t trace) {
  for (uint32_t i = 0; i < c->m.lengths.symbols.count; i++) {
    const symbol *earlier = &c->m.lengths.symbols.items[i];
    const imported_number *twin = &c->numbers.items[c->first_numbers[i]];
    if (!earlier->is_size || earlier->now != value || twin->trace != trace) continue;
    own->costly |= earlier->costly;
    own->grows = !own->costly && (own->grows || earlier->grows);
    own->least_capacity = own->grows ? twin->history->least_capacity : 0;
    return;
  }
}

/* A size, or an element if `axis` is PML_NONE. It gets a symbol once it has been seen to change. */
static true_length import_number(compilation *c, variant_input *input, uint32_t axis,
                                 uint32_t element, int64_t value) {
  bool is_size = axis != PML_NONE;
  number_history *own = is_size ? &input->history->sizes[axis] : &input->history->elements[element];
  bool is_first_attempt = own->compilation != c->serial;
  if (is_first_attempt) {
    own->compilation = c->serial;
    own->exact_now = was_exact(c, input, axis, element);
    own->least_capacity = 0;
  }
  fork_mutex_enter(&c->r->runtime->lock);
  bool changes = own->changed || (own->streak && value != own->last);
  bool steady = is_steady(&c->owner->ledger, own, value);
  imported_number added = {own, NO_SYMBOL, c->inputs.count, axis, own->trace};
  fork_mutex_leave(&c->r->runtime->lock);
  if (is_first_attempt && is_size) inherit_growth(c, own, value, added.trace);

  bool in_range = value >= 2 && value <= LARGEST_FLEXIBLE_SIZE;
  fit closeness = own->grows || !is_size ? FIT_LOOSE : c->plan.closeness;
  bool wanted = (changes || is_expected_to_change(c, input, axis)) && closeness != FIT_EXACT &&
                (!is_size || own->grows || !steady);
  bool allowed = (in_range || !is_size) && !own->kept_exact_by && !own->exact_now &&
                 !c->all_exact && !(c->r->model->open_flags & PML_ONNX_OPEN_EXACT_SHAPES);
  if (wanted && allowed) {
    int64_t capacity = in_range ? capacity_for(MAX(value, own->least_capacity), closeness) : value;
    added.symbol = find_or_add_symbol(
        c, (symbol){value, capacity, is_size, own->grows, own->costly}, added.trace);
  }
  PUSH(c, &c->numbers, added);
  *(is_size ? &input->size_symbols[axis] : &input->element_symbols[element]) =
      (uint8_t)added.symbol;
  return added.symbol == NO_SYMBOL ? EXACTLY(value) : symbol_length(&c->m, added.symbol);
}

static operand *import_elements(compilation *c, variant_input *input, pml_onnx_array *array) {
  mapper *m = &c->m;
  pml_onnx_tensor *form = &input->form;
  const void *data = NULL;
  pml_status status = run_host_data(array, input->name, &data);
  if (status != PML_OK) escape(m, status);
  form->data = kept(c, data, pml_onnx_tensor_size(form), 1);
  operand *x = tensor_operand(m, form);
  if (!holds_few_integers(form)) return x;
  true_length items[ELEMENT_LIMIT];
  for (uint32_t i = 0; i < count_of(x); i++) {
    items[i] = import_number(c, input, PML_NONE, i, integer_at(x, i));
    input->has_element_symbols |= items[i].term != 0;
  }
  return lengths_operand(m, x->type, x->shape, items);
}

static operand *import_sizes(compilation *c, variant_input *input) {
  mapper *m = &c->m;
  dims shape = {0};
  for (uint32_t axis = 0; axis < input->form.rank; axis++) {
    true_length size = import_number(c, input, axis, 0, input->form.sizes[axis]);
    input->form.sizes[axis] = (uint32_t)value_at_capacity(m, size);
    dims_append_size(m, &shape, size_within(m, size, input->form.sizes[axis]));
  }
  return new_operand(m, element_type_of(input->form.type, input->form.boolean), shape);
}

static operand *import_input(compilation *c, value_ref ref, const char *name) {
  pml_onnx_array *array = frame_find(c->values, ref);
  if (!array) return NULL;
  variant_input input = {ref, name, history_of(c, ref), array->tensor};
  input.form.data = NULL;
  memset(input.size_symbols, NO_SYMBOL, sizeof input.size_symbols);
  memset(input.element_symbols, NO_SYMBOL, sizeof input.element_symbols);
  bool by_elements =
      is_tensor_type(input.form.type) &&
      (input.history->values_needed || (array->from_shapes && holds_few_integers(&array->tensor)));
  operand *x = by_elements ? import_elements(c, &input, array) : import_sizes(c, &input);
  if (x->type == PML_ONNX_NOTHING) x->data = "";
  input.port = x->data || x->lengths || x->type == PML_ONNX_SEQUENCE ? PML_NONE : c->m.port_count;
  PUSH(c, &c->inputs, input);
  return declare_input(&c->m, name, x);
}

operand *import_value(mapper *m, scope *root, const char *name) {
  compilation *c = (compilation *)m;
  value_ref ref;
  const program_value *value = program_resolve(root->origin, name, &ref);
  REQUIRE(m, value, "'%s' is no input, weight or output of a node", name);
  if (value->weight) return weight_operand(m, value->weight);
  if (!value->fixed_depth) return import_input(c, ref, value->name);
  if (!ref.depth)
    map_nodes(m, root, 1, &((const program *)root->origin)->graph->nodes[value->node]);
  return mapped_value(m, root + ref.depth, name);
}

bool input_is_all_ones(mapper *m, uint32_t index) {
  compilation *c = (compilation *)m;
  variant_input *input = &c->inputs.items[index];
  pml_onnx_array *array = frame_find(c->values, input->ref);
  if (c->owner->program->exact) return false; /* whose inputs need not have data yet */
  const void *data = NULL;
  pml_status status = run_host_data(array, input->name, &data);
  if (status != PML_OK) escape(m, status);
  input->ones = is_all_ones(&array->tensor, data) ? ALL_ONES : NOT_ALL_ONES;
  return input->ones == ALL_ONES;
}

void start_imports(compilation *c) {
  const program *own = c->owner->program;
  scope *root = c->roots = NEW(&c->m, scope, own->depth + 1);
  for (const program *level = own; level; level = level->outer)
    *root++ = (scope){.caller = level->caller, .origin = level};
  /* The graphs that callers are shown have the model's inputs in the model's order. */
  for (uint32_t i = 0; own->exact && !c->owner->first_node && i < own->graph->input_count; i++)
    mapped_value(&c->m, c->roots, own->graph->inputs[i].name);
}

void learn_about_symbols(compilation *c, const interruption *why) {
  for (uint32_t i = 0; i < c->numbers.count; i++) {
    const imported_number *number = &c->numbers.items[i];
    number_history *own = number->history;
    if (number->symbol == NO_SYMBOL || !(why->symbols & SYMBOL(number->symbol))) continue;
    if (why->cause == NEEDS_ROOM) {
      own->grows = true;
      own->least_capacity = MAX(own->least_capacity, why->capacity);
    } else if (why->cause == COSTS_TIME) {
      own->grows = false;
      own->costly = true;
      own->least_capacity = 0;
    } else if (why->cause == CANNOT_FLEX && why->innermost) {
      own->kept_exact_by = why->innermost->node;
    } else {
      own->exact_now = true;
    }
  }
}

/* One line for each symbol, and for each node that kept some sizes exact. */
static void describe_axes(const compilation *c, text *out) {
  const onnx_node *named = NULL;
  for (uint32_t i = 0; i < c->numbers.count; i++) {
    const imported_number *number = &c->numbers.items[i];
    const onnx_node *cause = number->history->kept_exact_by;
    bool has_symbol = number->symbol != NO_SYMBOL;
    if (number->axis == PML_NONE ||
        (has_symbol ? c->first_numbers[number->symbol] != i : !cause || cause == named))
      continue;
    text_format(out, "axis %u of '%s' ", number->axis, c->inputs.items[number->input].name);
    if (has_symbol)
      text_format(out, "has capacity %" PRId64 "\n",
                  c->m.lengths.symbols.items[number->symbol].capacity);
    else
      text_format(out, "is exact, for %s node '%s'\n", (named = cause)->info.operator_name,
                  node_label(cause));
  }
}

pml_status describe_variant(compilation *c) {
  pml_onnx_segment_info *info = &c->made->info;
  const char **names = ARENA_NEW(&c->made->pool, const char *, c->inputs.count);
  for (uint32_t i = 0; names && i < c->inputs.count; i++)
    if (c->inputs.items[i].form.data) names[info->specialized_count++] = c->inputs.items[i].name;
  info->specialized = names;
  text axes = {c->made->pool.allocator};
  describe_axes(c, &axes);
  info->axes = axes.failed ? NULL : arena_copy_string(&c->made->pool, text_string(&axes));
  text_release(&axes);
  return names && info->axes ? PML_OK : out_of_memory();
}
