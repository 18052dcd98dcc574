#include "frontends/onnx/mapping/lengths.h"

#include "frontends/onnx/mapping/fold.h"
#include "frontends/onnx/mapping/mapper.h"

typedef struct term_facts {
  int64_t at_capacity;
  int64_t least; /* that it can be */
  symbol_set symbols;
  bool guarded;
} term_facts;

static int64_t apply(pml_operator_type function, int64_t a, int64_t b, int64_t c) {
  if (function == OP(IF)) return a ? b : c;
  if (function == PML_OPERATOR_CAST) return (int32_t)a;
  int64_t result = 0;
  fold_integer(function, a, b, &result);
  return result;
}

bool formulas_evaluate(const formulas *self, const int64_t *symbols, int64_t *out_values) {
  for (uint32_t i = 0; i < self->term_count; i++) {
    const length_term *each = &self->terms[i];
    const uint32_t *from = each->operands;
    out_values[i] =
        each->function == TERM_CONSTANT ? each->number
        : each->function == TERM_SYMBOL
            ? symbols[each->number]
            : apply(each->function, out_values[from[0]], out_values[from[1]], out_values[from[2]]);
  }
  for (uint32_t i = 0; i < self->guard_count; i++)
    if (!out_values[self->guards[i]]) return false;
  return true;
}

bool keep_formulas(const mapper *m, arena *pool, formulas *out_formulas) {
  const length_table *table = &m->lengths;
  *out_formulas =
      (formulas){table->terms.count, table->guards.count,
                 arena_copy(pool, table->terms.items, table->terms.count, sizeof(length_term)),
                 arena_copy(pool, table->guards.items, table->guards.count, sizeof(uint32_t))};
  return !pool->failed;
}

static uint32_t intern(mapper *m, length_term added, term_facts facts) {
  length_table *table = &m->lengths;
  uint32_t number = lookup_find(&table->term_numbers, &added, sizeof added);
  if (number != PML_NONE) return number;
  if (table->terms.count == TERM_LIMIT) keep_exact(m, ~(symbol_set)0);
  number = table->terms.count;
  if (!lookup_set(&table->term_numbers, &m->pool, &added, sizeof added, number) ||
      !ARENA_PUSH(&m->pool, &table->terms, added) || !ARENA_PUSH(&m->pool, &table->facts, facts))
    allocated(m, NULL);
  return number;
}

static term_facts facts_of(const mapper *m, true_length n) {
  return n.term ? m->lengths.facts.items[n.term] : (term_facts){n.now, n.now};
}

static uint32_t term_of(mapper *m, true_length n) {
  return n.term ? n.term : intern(m, (length_term){TERM_CONSTANT, .number = n.now}, facts_of(m, n));
}

uint32_t add_symbol(mapper *m, symbol added) {
  length_table *table = &m->lengths;
  term_of(m, EXACTLY(0)); /* so that no other term has the number 0 */
  if (added.grows) table->growing |= SYMBOL(table->symbols.count);
  if (!ARENA_PUSH(&m->pool, &table->symbols, added)) allocated(m, NULL);
  return table->symbols.count - 1;
}

true_length symbol_length(mapper *m, uint32_t index) {
  symbol own = m->lengths.symbols.items[index];
  term_facts facts = {own.capacity, own.is_size ? 2 : INT64_MIN, SYMBOL(index)};
  return (true_length){own.now, intern(m, (length_term){TERM_SYMBOL, .number = index}, facts)};
}

/* Sizes are far from overflowing, so their sums and products keep their order. */
static int64_t least_of(pml_operator_type function, term_facts a, term_facts b) {
  bool sizes =
      a.least >= 0 && b.least >= 0 && a.at_capacity <= INT32_MAX && b.at_capacity <= INT32_MAX;
  bool rises = function == OP(ADD) || function == OP(MULTIPLY);
  return sizes && rises ? apply(function, a.least, b.least, 0) : INT64_MIN;
}

static true_length compound(mapper *m, pml_operator_type function, true_length a, true_length b,
                            true_length c) {
  int64_t now = apply(function, a.now, b.now, c.now);
  if (!a.term && !b.term && !c.term) return EXACTLY(now);
  term_facts x = facts_of(m, a), y = facts_of(m, b), z = facts_of(m, c);
  term_facts facts = {apply(function, x.at_capacity, y.at_capacity, z.at_capacity),
                      least_of(function, x, y), x.symbols | y.symbols | z.symbols};
  length_term added = {function};
  const true_length operands[] = {a, b, c};
  for (size_t i = 0; i < COUNT_OF(operands); i++) added.operands[i] = term_of(m, operands[i]);
  return (true_length){now, intern(m, added, facts)};
}

static bool is_constant(true_length n, int64_t number) {
  return !n.term && n.now == number;
}

/* Whether a is always below b, given that a is a constant. */
static bool is_below(const mapper *m, true_length a, true_length b) {
  return !a.term && a.now < facts_of(m, b).least;
}

/* The simplifications keep a symbol recognizable after exporters' idioms have been at it. */
true_length combine(mapper *m, pml_operator_type function, true_length a, true_length b) {
  bool commutes = function == OP(ADD) || function == OP(MULTIPLY) || function == OP(LOGICAL_EQUALS);
  if (commutes && a.term < b.term) return combine(m, function, b, a);
  bool same = a.term && a.term == b.term;
  if ((function == OP(ADD) || function == OP(SUBTRACT)) && is_constant(b, 0)) return a;
  if ((function == OP(MULTIPLY) || function == OP(DIVIDE)) && is_constant(b, 1)) return a;
  if (function == OP(LOGICAL_EQUALS) && (same || is_below(m, b, a))) return EXACTLY(same);
  if (function == OP(LOGICAL_LESS_THAN_OR_EQUAL) && (same || is_below(m, a, b))) return EXACTLY(1);
  if (function == OP(SUBTRACT) && same) return EXACTLY(0);
  const length_term *sum =
      function == OP(SUBTRACT) && a.term ? &m->lengths.terms.items[a.term] : NULL;
  for (uint32_t side = 0; sum && sum->function == OP(ADD) && side < 2; side++) {
    const length_term *taken = &m->lengths.terms.items[sum->operands[side]];
    if (b.term ? sum->operands[side] != b.term
               : taken->function != TERM_CONSTANT || taken->number != b.now)
      continue;
    uint32_t rest = sum->operands[!side];
    return (true_length){apply(function, a.now, b.now, 0),
                         m->lengths.terms.items[rest].function == TERM_CONSTANT ? 0 : rest};
  }
  return compound(m, function, a, b, EXACTLY(0));
}

true_length select_length(mapper *m, true_length condition, true_length a, true_length b) {
  if (!condition.term) return condition.now ? a : b;
  return compound(m, OP(IF), condition, a, b);
}

true_length wrap_to_int32(mapper *m, true_length n) {
  uint32_t index = lone_symbol(m, n);
  if (index != PML_NONE && m->lengths.symbols.items[index].is_size) return n;
  return compound(m, PML_OPERATOR_CAST, n, EXACTLY(0), EXACTLY(0));
}

true_length plus(mapper *m, true_length a, true_length b) {
  return combine(m, OP(ADD), a, b);
}

true_length minus(mapper *m, true_length a, true_length b) {
  return combine(m, OP(SUBTRACT), a, b);
}

true_length times(mapper *m, true_length a, true_length b) {
  return combine(m, OP(MULTIPLY), a, b);
}

symbol_set symbols_of(const mapper *m, true_length n) {
  return facts_of(m, n).symbols;
}

uint32_t lone_symbol(const mapper *m, true_length n) {
  const length_term *own = n.term ? &m->lengths.terms.items[n.term] : NULL;
  return own && own->function == TERM_SYMBOL ? (uint32_t)own->number : PML_NONE;
}

int64_t value_at_capacity(const mapper *m, true_length n) {
  return facts_of(m, n).at_capacity;
}

bool holds(mapper *m, true_length condition) {
  true_length guard =
      condition.now ? condition : combine(m, OP(LOGICAL_NOT), condition, EXACTLY(0));
  if (guard.term && !m->lengths.facts.items[guard.term].guarded) {
    m->lengths.facts.items[guard.term].guarded = true;
    if (!ARENA_PUSH(&m->pool, &m->lengths.guards, guard.term)) allocated(m, NULL);
  }
  return condition.now;
}

bool at_most(mapper *m, true_length a, true_length b) {
  return holds(m, combine(m, OP(LOGICAL_LESS_THAN_OR_EQUAL), a, b));
}

/* A symbol that must equal a constant is better off exact. */
bool same_length(mapper *m, true_length a, true_length b) {
  if (a.now == b.now && !a.term != !b.term && lone_symbol(m, a.term ? a : b) != PML_NONE)
    keep_exact_now(m, symbols_of(m, a.term ? a : b));
  return holds(m, combine(m, OP(LOGICAL_EQUALS), a, b));
}

true_length lesser(mapper *m, true_length a, true_length b) {
  return at_most(m, b, a) ? b : a;
}

true_length greater(mapper *m, true_length a, true_length b) {
  return at_most(m, a, b) ? b : a;
}

void keep_exact(mapper *m, symbol_set symbols) {
  if (symbols) interrupt(m, (interruption){CANNOT_FLEX, symbols});
}

void keep_exact_now(mapper *m, symbol_set symbols) {
  if (symbols) interrupt(m, (interruption){BETTER_EXACT, symbols});
}

void let_grow(mapper *m, uint32_t index, int64_t capacity) {
  const symbol *own = &m->lengths.symbols.items[index];
  if (own->is_size && (!own->grows || own->capacity < capacity))
    interrupt(m, (interruption){NEEDS_ROOM, SYMBOL(index), .capacity = capacity});
}
