/* Chooses a segment's variant for a request: the closest that serves it or, if there is none or
 * capacity.h finds it too wasteful, a new one. */
#include <string.h>

#include "base/hash.h"
#include "base/try.h"
#include "frontends/onnx/run/runtime.h"

/* For a segment that keeps reused variants. A node takes about a kilobyte in each. */
enum { MOST_VARIANTS = 64, MOST_NODES = 50000 };

/* A variant, and what its symbols stand for in the request. */
typedef struct match {
  variant *variant;
  symbol_set bound;
  int64_t symbols[SYMBOL_LIMIT];
} match;

static bool bind_symbol(match *found, uint32_t index, int64_t value) {
  if (found->bound & SYMBOL(index)) return found->symbols[index] == value;
  const symbol *own = &found->variant->symbols[index];
  found->bound |= SYMBOL(index);
  found->symbols[index] = value;
  return !own->is_size || (value >= 2 && value <= own->capacity);
}

static bool match_form(match *found, const variant_input *input, const pml_onnx_tensor *given) {
  const pml_onnx_tensor *own = &input->form;
  if (own->type != given->type || !own->boolean != !given->boolean || own->rank != given->rank)
    return false;
  for (uint32_t axis = 0; axis < own->rank; axis++) {
    uint32_t index = input->size_symbols[axis];
    if (index == NO_SYMBOL ? own->sizes[axis] != given->sizes[axis]
                           : !bind_symbol(found, index, given->sizes[axis]))
      return false;
  }
  return true;
}

static bool match_elements(match *found, const variant_input *input, const void *given) {
  const pml_onnx_tensor *own = &input->form;
  size_t size = (size_t)pml_onnx_tensor_size(own);
  if (!input->has_element_symbols) return !size || !memcmp(own->data, given, size);
  for (uint32_t i = 0; i < size / data_type_size(own->type); i++) {
    int64_t value = integer_in(own->type, given, i);
    uint32_t index = input->element_symbols[i];
    if (index == NO_SYMBOL ? value != integer_in(own->type, own->data, i)
                           : !bind_symbol(found, index, value))
      return false;
  }
  return true;
}

/* Leaves found->variant null if it does not serve the frame's arrays. */
static pml_status try_variant(run *r, variant *candidate, const frame *values, match *found) {
  found->variant = candidate;
  found->bound = 0;
  bool serves = true;
  for (uint32_t i = 0; serves && i < candidate->input_count; i++) {
    const variant_input *input = &candidate->inputs[i];
    pml_onnx_array *array = frame_find(values, input->ref);
    serves = match_form(found, input, &array->tensor);
    if (!serves || !(input->form.data || input->ones)) continue;
    const void *elements = NULL;
    TRY(run_host_data(array, input->name, &elements));
    serves = input->ones ? is_all_ones(&array->tensor, elements) == (input->ones == ALL_ONES)
                         : match_elements(found, input, elements);
  }
  if (!serves || !formulas_evaluate(&candidate->formulas, found->symbols, r->terms))
    found->variant = NULL;
  return PML_OK;
}

static bool costs_time(const symbol *own) {
  return own->is_size && !own->grows;
}

/* Its capacities over the true lengths. Of two that tie, the one with fewer symbols is closer. */
static double looseness(const match *found) {
  double ratio = 1;
  for (uint32_t i = 0; i < found->variant->symbol_count; i++) {
    const symbol *own = &found->variant->symbols[i];
    ratio *= (costs_time(own) ? (double)own->capacity / (double)found->symbols[i] : 1) + 1e-9;
  }
  return ratio;
}

static pml_status find_closest(run *r, const segment *self, const frame *values, match *out_best) {
  out_best->variant = NULL;
  double least = 0;
  bool terms_are_best = false;
  for (variant *each = self->variants; each; each = each->older) {
    match found;
    TRY(try_variant(r, each, values, &found));
    terms_are_best = found.variant && (!out_best->variant || looseness(&found) < least);
    if (!terms_are_best) continue;
    out_best->variant = each;
    memcpy(out_best->symbols, found.symbols, each->symbol_count * sizeof *found.symbols);
    least = looseness(&found);
    if (!each->symbol_count) break;
  }
  if (out_best->variant && !terms_are_best)
    formulas_evaluate(&out_best->variant->formulas, out_best->symbols, r->terms);
  return PML_OK;
}

/* With `terms`, for a request's true lengths, and otherwise for the capacities. */
static double work_of(const variant *self, const int64_t *terms) {
  double work = 0;
  for (const work_share *share = self->work; share < self->work + self->work_count; share++)
    work += share->at_capacity *
            (terms ? (double)length_value(share->volume, terms) / share->capacity : 1);
  return work;
}

/* Calls `visit` for each size of an input, and each element that could have a symbol. */
typedef bool number_visitor(void *user_data, number_history *history, uint32_t symbol_index,
                            int64_t value);

static bool any_number(const variant *self, const frame *values, number_visitor *visit,
                       void *user_data) {
  for (const variant_input *input = self->inputs; input < self->inputs + self->input_count;
       input++) {
    pml_onnx_array *array = frame_find(values, input->ref);
    const pml_onnx_tensor *given = &array->tensor;
    for (uint32_t axis = 0; axis < given->rank; axis++)
      if (visit(user_data, &input->history->sizes[axis], input->size_symbols[axis],
                given->sizes[axis]))
        return true;
    const void *elements = NULL;
    if (!input->form.data || !holds_few_integers(given)) continue;
    array_host_data(array, &elements);
    for (uint32_t i = 0; elements && i < shape_element_count(given->rank, given->sizes); i++)
      if (visit(user_data, &input->history->elements[i], input->element_symbols[i],
                integer_in(given->type, elements, i)))
        return true;
  }
  return false;
}

static bool remember(void *user_data, number_history *history, uint32_t symbol_index,
                     int64_t value) {
  (void)user_data, (void)symbol_index;
  history_add(history, value);
  return false;
}

typedef struct steadiness {
  const ledger *ledger;
  const symbol *symbols;
} steadiness;

static bool has_settled(void *user_data, number_history *history, uint32_t symbol_index,
                        int64_t value) {
  const steadiness *asked = user_data;
  return symbol_index != NO_SYMBOL && costs_time(&asked->symbols[symbol_index]) &&
         is_steady(asked->ledger, history, value);
}

/* Whether a capacity exceeds what `closeness` would give it, which goes to `out_wanted`. */
static bool is_looser_than(const match *found, fit closeness, int64_t *out_wanted) {
  bool looser = false;
  for (uint32_t i = 0; i < found->variant->symbol_count; i++) {
    const symbol *own = &found->variant->symbols[i];
    out_wanted[i] = costs_time(own) ? capacity_for(found->symbols[i], closeness) : 0;
    looser |= costs_time(own) && own->capacity > out_wanted[i];
  }
  return looser;
}

static bool has_room_for(const pml_onnx_model *model, uint64_t variants, uint64_t nodes) {
  return variants <= model->variant_limit ||
         (model->keeps_reused_variants && variants <= MOST_VARIANTS && nodes <= MOST_NODES);
}

static bool has_room_for_another(const pml_onnx_model *model, const segment *self) {
  uint64_t variants = 1, nodes = self->variants->node_count;
  for (const variant *each = self->variants; each; each = each->older)
    variants++, nodes += each->node_count;
  return has_room_for(model, variants, nodes);
}

/* Charges what the variant wastes on this request to the one that would fit it. A tight one gives
 * way to an exact one only if that evicts nothing. */
static bool is_worth_replacing(const run *r, segment *self, const frame *values, const match *found,
                               fit *out_closeness) {
  const variant *own = found->variant;
  double work = work_of(own, r->terms);
  *out_closeness = fit_for(work, own->compile_cost);
  if (any_number(own, values, has_settled, &(steadiness){&self->ledger, own->symbols})) return true;
  int64_t wanted[SYMBOL_LIMIT];
  bool too_loose = is_looser_than(found, *out_closeness, wanted);
  if (!too_loose && *out_closeness == FIT_TIGHT && has_room_for_another(r->model, self)) {
    *out_closeness = FIT_EXACT;
    too_loose = is_looser_than(found, FIT_EXACT, wanted);
  }
  return too_loose &&
         ledger_charge(&self->ledger, hash_64(wanted, own->symbol_count * sizeof *wanted),
                       work_of(own, NULL) - work, own->compile_cost);
}

/* For a request that no variant serves, takes its work to follow the inputs that changed most, up
 * and down. A cache that grows in place does not count. */
static fit guess_closeness(const run *r, const variant *latest, const frame *values) {
  if (!latest) return r->desc->flags & PML_ONNX_RUN_EXPECT_CHANGE ? FIT_LOOSE : FIT_EXACT;
  double shrinking = 1, growth = 1;
  for (uint32_t i = 0; i < latest->input_count; i++) {
    const variant_input *input = &latest->inputs[i];
    double before = (double)pml_onnx_tensor_size(&input->form);
    double now = (double)pml_onnx_tensor_size(&frame_find(values, input->ref)->tensor);
    if (before == 0 || now == 0 || input->replaced) continue;
    shrinking = MIN(shrinking, now / before);
    growth = MAX(growth, now / before);
  }
  return fit_for(work_of(latest, NULL) * shrinking * growth, latest->compile_cost);
}

/* Makes it the most recently used, and retains it for the caller. */
static variant *use(segment *self, variant *chosen, const frame *values) {
  variant **link = &self->variants;
  while (*link && *link != chosen) link = &(*link)->older;
  if (*link) *link = chosen->older;
  chosen->older = self->variants;
  self->variants = chosen;
  chosen->uses++;
  if (!self->program->exact) any_number(chosen, values, remember, NULL);
  atomic_fetch_add(&chosen->references, 1);
  return chosen;
}

static void release_list(variant *first) {
  for (variant *each; (each = first);) {
    first = each->older;
    variant_release(each);
  }
}

/* Keeps the most recently used that there is room for, or none without a model. */
static void evict(runtime *owner, segment *self, const pml_onnx_model *model) {
  variant *evicted = NULL;
  uint64_t variants = 0, nodes = 0;
  fork_mutex_enter(&owner->lock);
  for (variant **link = &self->variants, *each; (each = *link);) {
    if (model && (variants < model->variant_limit || each->uses > 1) &&
        has_room_for(model, variants + 1, nodes + each->node_count)) {
      variants++, nodes += each->node_count;
      link = &each->older;
    } else {
      *link = each->older;
      each->older = evicted;
      evicted = each;
    }
  }
  fork_mutex_leave(&owner->lock);
  release_list(evicted);
}

void segments_evict(runtime *owner) {
  for (segment *each = owner->segments; each; each = each->next_of_runtime)
    evict(owner, each, NULL);
}

/* What a look at the variants found: one to use, or how to compile another. */
typedef struct choice {
  variant *chosen, *looser; /* retained */
  fit closeness;
  uint64_t compilation;
} choice;

static pml_status look(run *r, segment *self, const frame *values, choice *out_choice) {
  match found;
  *out_choice = (choice){.compilation = self->compilation};
  TRY(find_closest(r, self, values, &found));
  if (!found.variant) {
    out_choice->closeness = guess_closeness(r, self->variants, values);
  } else if (found.variant->symbol_count &&
             is_worth_replacing(r, self, values, &found, &out_choice->closeness)) {
    out_choice->looser = found.variant;
    atomic_fetch_add(&found.variant->references, 1);
  } else {
    out_choice->chosen = use(self, found.variant, values);
  }
  return PML_OK;
}

static pml_status add_variant(run *r, segment *self, const frame *values, choice *wanted) {
  runtime *owner = r->runtime;
  variant_plan plan = {wanted->closeness, wanted->looser};
  variant *made = NULL;
  pml_status status = variant_compile(r, self, values, plan, &made);
  if (status == PML_ERROR_OUT_OF_MEMORY) {
    segments_evict(owner);
    block_pool_trim(owner->blocks);
    status = variant_compile(r, self, values, plan, &made);
  }
  TRY(status);
  match found;
  status = try_variant(r, made, values, &found);
  fork_mutex_enter(&owner->lock);
  self->compilation = made->info.serial;
  if (wanted->looser && any_number(wanted->looser, values, has_settled,
                                   &(steadiness){&self->ledger, wanted->looser->symbols}))
    self->ledger.steady_compilations++;
  wanted->chosen = use(self, made, values);
  fork_mutex_leave(&owner->lock);
  evict(owner, self, r->model);
  return status;
}

pml_status segment_choose(run *r, segment *self, const frame *values, variant **out_variant) {
  runtime *owner = r->runtime;
  choice found = {0};
  pml_status status = PML_OK;
  while (status == PML_OK && !found.chosen) {
    fork_mutex_enter(&owner->lock);
    status = look(r, self, values, &found);
    fork_mutex_leave(&owner->lock);
    if (status != PML_OK || found.chosen) break;
    fork_mutex_enter(&owner->compile_lock);
    /* Otherwise another thread has just added one, which may serve. */
    if (self->compilation == found.compilation) status = add_variant(r, self, values, &found);
    fork_mutex_leave(&owner->compile_lock);
    variant_release(found.looser);
  }
  if (status == PML_OK)
    *out_variant = found.chosen;
  else
    variant_release(found.chosen);
  return status;
}
