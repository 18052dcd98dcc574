#include "frontends/onnx/operators/signature.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "frontends/onnx/operators/rules.h"

static gap PML_PRINTF(1, 2) gap_of(const char *format, ...) {
  gap found;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(found.text, sizeof found.text, format, arguments);
  va_end(arguments);
  return found;
}

typedef struct word {
  const char *name;
  size_t name_length;
  const char *ending; /* what follows the name and the opsets */
} word;

/* Reads on to the next word that holds in the opset. False at the end of the list. */
static bool next_word(const char **cursor, int64_t opset, word *out_word) {
  while (**cursor) {
    size_t length = strcspn(*cursor, " @=.");
    char *ending = (char *)*cursor + length;
    int64_t first = *ending == '@' ? strtol(ending + 1, &ending, 10) : 1;
    int64_t last = *ending == '-' ? strtol(ending + 1, &ending, 10) : INT64_MAX;
    *out_word = (word){*cursor, length, ending};
    *cursor = ending + strcspn(ending, " ");
    *cursor += strspn(*cursor, " ");
    if (opset >= first && opset <= last) return true;
  }
  return false;
}

static bool spells(const char *start, size_t length, const char *string) {
  return !strncmp(start, string, length) && !string[length];
}

/* The ending of the attribute's word, or null. */
static const char *listed_values(const onnx_node *node, const char *name) {
  word found;
  for (const char *cursor = node->rule->attributes; next_word(&cursor, node->opset, &found);)
    if (spells(found.name, found.name_length, name)) return found.ending;
  return NULL;
}

uint32_t listed_position(const onnx_node *node, const char *name, const char *value) {
  const char *list = listed_values(node, name);
  for (uint32_t position = 0; list && (*list == '=' || *list == '|'); position++) {
    size_t length = strcspn(++list, " |");
    if (spells(list, length, value)) return position;
    list += length;
  }
  return PML_NONE;
}

/* A file does not say whether an operator changed in an opset, so none that is newer is trusted. */
gap opset_gap(const onnx_node *node) {
  const onnx_rule *rule = node->rule;
  if (node->opset >= rule->first_version && node->opset <= ONNX_NEWEST_OPSET) return (gap){0};
  return gap_of("%s in opset %" PRId64 " (PortML has its versions %u to %u, up to opset %d)",
                rule->name, node->opset, rule->first_version, rule->last_version,
                ONNX_NEWEST_OPSET);
}

gap input_gap(const onnx_node *node) {
  uint32_t slot = 0;
  word input;
  for (const char *cursor = node->rule->inputs; next_word(&cursor, node->opset, &input); slot++)
    if (*input.ending == '.')
      return (gap){0};
    else if (*input.name == '-' && slot < node->input_count && *node->inputs[slot])
      break;
  for (; slot < node->input_count; slot++)
    if (*node->inputs[slot]) return gap_of("input %u of %s", slot, node->rule->name);
  return (gap){0};
}

/* ONNX leaves names with two underscores to tools, and its first opsets had a hint on memory. */
static bool has_no_meaning(const onnx_node *node, const char *name) {
  return !strncmp(name, "__", 2) || (node->opset < 6 && !strcmp(name, "consumed_inputs"));
}

gap attribute_gap(const onnx_node *node, const char *name, const onnx_attribute *value) {
  const char *values = listed_values(node, name), *owner = node->rule->name;
  if (!values)
    return has_no_meaning(node, name) ? (gap){0} : gap_of("attribute '%s' of %s", name, owner);
  if (*values != '=' || value->reference) return (gap){0};
  char number[24];
  const char *given = number;
  if (value->kind == ONNX_STRING)
    given = value->strings[0];
  else if (value->kind == ONNX_INT)
    snprintf(number, sizeof number, "%" PRId64, value->integers[0]);
  else
    return gap_of("attribute '%s' of %s in this form", name, owner);
  if (value->kind == ONNX_INT && listed_position(node, name, "TYPE") != PML_NONE) {
    int64_t code = value->integers[0];
    return !code || element_type_from_onnx(code) ? (gap){0}
                                                 : gap_of("type %s", onnx_type_name(code));
  }
  if (!*given || listed_position(node, name, given) != PML_NONE) return (gap){0};
  return gap_of("%s with %s '%s'", owner, name, given);
}
