/* One compilation of a segment, as compile.c and imports.c share it. */
#ifndef ONNX_RUN_COMPILE_H
#define ONNX_RUN_COMPILE_H

#include "frontends/onnx/run/runtime.h"

/* A size or an element of an input, and the symbol that it has or NO_SYMBOL. */
typedef struct imported_number {
  number_history *history;
  uint32_t symbol, input;
  uint32_t axis; /* PML_NONE for an element */
  uint64_t trace;
} imported_number;

typedef ARENA_LIST(const void *) answer_list;

typedef struct compilation {
  mapper m; /* first, so that its callbacks find the rest */

  /* These last from one attempt to the next. */
  run *r;
  segment *owner;
  const frame *values;
  variant_plan plan;
  uint64_t serial;
  bool all_exact;
  arena pool;
  answer_list answers;
  variant *made;

  /* These lie in the mapper's pool. */
  scope *roots; /* for the program, and for each further out */
  ARENA_LIST(variant_input) inputs;
  ARENA_LIST(imported_number) numbers;
  uint32_t first_numbers[SYMBOL_LIMIT]; /* of each symbol */
  ARENA_LIST(variant_output) outputs;
  ARENA_LIST(pml_alias) aliases;
  symbol_set aliased;
} compilation;

#define PUSH(c, list, ...)                                                                         \
  (ARENA_PUSH(&(c)->m.pool, list, __VA_ARGS__) ? (void)0 : (void)allocated(&(c)->m, NULL))

/* A copy that lives as long as the variant. */
static inline void *kept(compilation *c, const void *items, uint64_t count, size_t item_size) {
  return allocated(&c->m, arena_copy(&c->made->pool, items, count, item_size));
}

/* imports.c */
void start_imports(compilation *c);
operand *import_value(mapper *m, scope *root, const char *name);
bool input_is_all_ones(mapper *m, uint32_t index);
void learn_about_symbols(compilation *c, const interruption *why);

/* Fills in what the variant's info says of its inputs. */
pml_status describe_variant(compilation *c);

#endif
