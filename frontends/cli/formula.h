/* A symbolic size that an exporter wrote in terms of others, such as "past + length". */
#ifndef CLI_FORMULA_H
#define CLI_FORMULA_H

#include "base/arena.h"

enum { FORMULA_MAX_NAMES = 8 };

typedef struct formula {
  const char *text;
  uint32_t name_count;
  const char *names[FORMULA_MAX_NAMES];
  double values[FORMULA_MAX_NAMES]; /* the caller's to set */
} formula;

/* Takes whole numbers, names, + - * / //, brackets, floor() and ceiling(). False for a lone name,
 * for any other text, and if memory ran out. */
bool formula_read(arena *pool, const char *text, formula *out_formula);

/* Rounded down. */
double formula_value(formula *parsed);

/* Gives one name the least value, from `least` on, at which the formula reaches `size`. It takes
 * the formula to grow with that name, and sets 1 if no value will do. */
void formula_solve(formula *parsed, uint32_t name, uint32_t least, double size);

#endif
