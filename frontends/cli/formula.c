#include "frontends/cli/formula.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_FORMULA = 256 }; /* which bounds the recursion */

typedef struct reader {
  formula *parsed;
  arena *pool; /* for new names */
  const char *at;
  bool failed;
} reader;

static double read_sum(reader *in);

static bool take(reader *in, const char *token) {
  in->at += strspn(in->at, " ");
  if (strncmp(in->at, token, strlen(token)) != 0) return false;
  in->at += strlen(token);
  return true;
}

static double read_to_bracket(reader *in) {
  double value = read_sum(in);
  in->failed |= !take(in, ")");
  return value;
}

/* A hyphen before a letter, as in "batch-size", is part of the name. */
static bool continues_name(const char *at) {
  return isalnum((unsigned char)*at) || *at == '_' || (*at == '-' && isalpha((unsigned char)at[1]));
}

static double read_name(reader *in) {
  formula *parsed = in->parsed;
  const char *start = in->at;
  while (continues_name(in->at)) in->at++;
  size_t length = (size_t)(in->at - start);
  for (uint32_t i = 0; i < parsed->name_count; i++)
    if (strlen(parsed->names[i]) == length && !memcmp(parsed->names[i], start, length))
      return parsed->values[i];
  const char *name = length && parsed->name_count < FORMULA_MAX_NAMES
                         ? arena_format(in->pool, "%.*s", (int)length, start)
                         : NULL;
  if (name) parsed->names[parsed->name_count++] = name;
  in->failed |= !name;
  return 0;
}

static double read_factor(reader *in) {
  if (take(in, "-")) return -read_factor(in);
  if (take(in, "(")) return read_to_bracket(in);
  if (take(in, "floor(")) return floor(read_to_bracket(in));
  if (take(in, "ceiling(")) return ceil(read_to_bracket(in));
  if (!isdigit((unsigned char)*in->at)) return read_name(in);
  return (double)strtoull(in->at, (char **)&in->at, 10);
}

static double read_product(reader *in) {
  for (double value = read_factor(in);;) {
    if (take(in, "*"))
      value *= read_factor(in);
    else if (take(in, "//"))
      value = floor(value / read_factor(in));
    else if (take(in, "/"))
      value /= read_factor(in);
    else
      return value;
  }
}

static double read_sum(reader *in) {
  for (double value = read_product(in);;) {
    if (take(in, "+"))
      value += read_product(in);
    else if (take(in, "-"))
      value -= read_product(in);
    else
      return value;
  }
}

bool formula_read(arena *pool, const char *text, formula *out_formula) {
  *out_formula = (formula){text};
  if (strlen(text) > LONGEST_FORMULA) return false;
  reader in = {out_formula, pool, text};
  read_sum(&in);
  return !in.failed && !*in.at && out_formula->name_count &&
         strcmp(text, out_formula->names[0]) != 0;
}

double formula_value(formula *parsed) {
  return floor(read_sum(&(reader){parsed, NULL, parsed->text}));
}

static bool reaches(formula *parsed, uint32_t name, uint32_t value, double size) {
  parsed->values[name] = value;
  return formula_value(parsed) >= size;
}

void formula_solve(formula *parsed, uint32_t name, uint32_t least, double size) {
  uint32_t most = reaches(parsed, name, least, size) ? least : UINT32_MAX;
  while (least < most) {
    uint32_t middle = least + (most - least) / 2;
    if (reaches(parsed, name, middle, size))
      most = middle;
    else
      least = middle + 1;
  }
  if (!reaches(parsed, name, least, size)) parsed->values[name] = 1;
}
