/* Lengths: integers that the host works out again for each run.
 *
 * A symbol stands for a size of an input, or for one of its few elements. A length is a constant,
 * or a term over the symbols. The mapper also knows what each is now, in the request that it
 * compiles for, and may act on that. It then adds a guard: the variant serves only the requests for
 * which all its guards hold. */
#ifndef ONNX_MAPPING_LENGTHS_H
#define ONNX_MAPPING_LENGTHS_H

#include "base/lookup.h"
#include "frontends/onnx/description.h"

typedef struct mapper mapper;

enum { SYMBOL_LIMIT = 64, TERM_LIMIT = 2048 };

/* A tensor of integers that is no longer than this can have a symbol for each element. */
enum { ELEMENT_LIMIT = 8 };

/* One bit each. */
typedef uint64_t symbol_set;
#define SYMBOL(index) ((symbol_set)1 << (index))

typedef struct symbol {
  int64_t now, capacity;
  bool is_size; /* and so from 2 to its capacity; an element may be anything */
  bool grows;   /* rows are appended along it, and spare ones cost no time */
  bool costly;  /* spare rows are known to cost time, even if rows are appended */
} symbol;

typedef struct true_length {
  int64_t now;
  uint64_t term; /* 0 for a constant */
} true_length;
#define EXACTLY(number) ((true_length){number})

/* `function` is an element-wise operator on earlier terms, Cast for a narrowing to int32, or: */
enum { TERM_CONSTANT = PML_OPERATOR_INVALID, TERM_SYMBOL = PML_NONE };
typedef struct length_term {
  pml_operator_type function;
  uint32_t operands[3];
  int64_t number; /* of the constant or the symbol */
} length_term;

/* What a variant keeps. */
typedef struct formulas {
  uint32_t term_count, guard_count;
  const length_term *terms;
  const uint32_t *guards;
} formulas;

/* Gives every term its value, and returns whether the guards hold. */
bool formulas_evaluate(const formulas *self, const int64_t *symbols, int64_t *out_values);

static inline int64_t length_value(true_length n, const int64_t *values) {
  return n.term ? values[n.term] : n.now;
}

/* The mapper's. It starts zeroed. */
typedef struct length_table {
  ARENA_LIST(symbol) symbols;
  symbol_set growing;
  ARENA_LIST(length_term) terms;
  ARENA_LIST(struct term_facts) facts;
  ARENA_LIST(uint32_t) guards;
  lookup term_numbers;
} length_table;

/* There must be room for it. */
uint32_t add_symbol(mapper *m, symbol added);
true_length symbol_length(mapper *m, uint32_t index);

/* False means out of memory. */
bool keep_formulas(const mapper *m, arena *pool, formulas *out_formulas);

/* `function` takes one or two operands, and fold_integer knows it. */
true_length combine(mapper *m, pml_operator_type function, true_length a, true_length b);
true_length select_length(mapper *m, true_length condition, true_length a, true_length b);
true_length wrap_to_int32(mapper *m, true_length n);

true_length plus(mapper *m, true_length a, true_length b);
true_length minus(mapper *m, true_length a, true_length b);
true_length times(mapper *m, true_length a, true_length b);

symbol_set symbols_of(const mapper *m, true_length n);

/* The symbol that a length is, or PML_NONE. */
uint32_t lone_symbol(const mapper *m, true_length n);

/* With every symbol at its capacity. */
int64_t value_at_capacity(const mapper *m, true_length n);

/* Each answers for this request, and guards the answer. */
bool holds(mapper *m, true_length condition);
bool at_most(mapper *m, true_length a, true_length b);
bool same_length(mapper *m, true_length a, true_length b);

/* Both give `b` for a tie. */
true_length lesser(mapper *m, true_length a, true_length b);
true_length greater(mapper *m, true_length a, true_length b);

/* Has the model mapped again without these symbols, if there are any: for good, since the current
 * node cannot take them, or for this variant alone. */
void keep_exact(mapper *m, symbol_set symbols);
void keep_exact_now(mapper *m, symbol_set symbols);

/* Has it mapped again unless the symbol is one that grows, with at least this capacity. */
void let_grow(mapper *m, uint32_t index, int64_t capacity);

#endif
