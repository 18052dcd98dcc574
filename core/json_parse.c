#include "core/json_parse.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "base/memory.h"
#include "core/status.h"

static pml_status fail_at(const char *start, const char *position, const char *problem) {
  size_t line = 1, column = 1;
  for (const char *at = start; at < position; at++) {
    bool line_end = *at == '\n' || (*at == '\r' && at + 1 < position && at[1] != '\n');
    line += line_end;
    column = line_end ? 1 : column + ((*at & 0xc0) != 0x80);
  }
  return fail_invalid("line %zu, column %zu: %s", line, column, problem);
}

/* The quote that closes a string, or `end`. */
static const char *string_end(const char *opening, const char *end) {
  for (const char *at = opening + 1; (at = memchr(at, '"', (size_t)(end - at))); at++) {
    const char *escapes = at;
    while (escapes[-1] == '\\') escapes--;
    if ((at - escapes) % 2 == 0) return at;
  }
  return end;
}

/* Finds what cJSON would accept, recurse into or spend long on, but should not. */
static pml_status check_text(const char *start, const char *end) {
  enum { CHEAP_VALUES = 1 << 20, CHEAP_SIZE = 64 << 20 }; /* to parse, just to place an error */
  const char *zero = memchr(start, 0, (size_t)(end - start));
  if (zero) return fail_at(start, zero, "a zero byte; JSON must be saved as UTF-8");
  int depth = 0, values = 0;
  for (const char *at = start; at < end && depth >= 0; at++) {
    if (*at == '"' && (at = string_end(at, end)) == end) break;
    bool opens = *at == '[' || *at == '{';
    depth += opens - (*at == ']' || *at == '}');
    values += opens || *at == ',';
    if (depth > JSON_MAX_DEPTH) return fail_at(start, at, "nested more than 64 levels deep");
    if (values > JSON_MAX_VALUES)
      return fail_invalid("the JSON text has more than %d values", JSON_MAX_VALUES);
  }
  if (depth > 0 && (values > CHEAP_VALUES || end - start > CHEAP_SIZE))
    return fail_invalid(
        "the JSON text is cut short, or has a bracket or quote that is never closed");
  return PML_OK;
}

static const char *skip_space(const char *at, const char *end) {
  while (at < end && strchr(" \t\r\n", *at)) at++;
  return at;
}

static pml_status parse_terminated(const char *start, const char *end, cJSON **out_root) {
  const char *stop = NULL;
  errno = 0; /* cJSON has no other way to tell a failed malloc from bad syntax */
  cJSON *root = cJSON_ParseWithLengthOpts(start, (size_t)(end - start), &stop, false);
  if (!root && errno == ENOMEM) return fail_out_of_memory();
  if (!root)
    return fail_at(start, stop,
                   stop + 1 < end ? "JSON syntax error"
                                  : "JSON syntax error at the end of the text");
  stop = skip_space(stop, end);
  if (stop < end) {
    cJSON_Delete(root);
    return fail_at(start, stop, "JSON syntax error: text after the value");
  }
  *out_root = root;
  return PML_OK;
}

pml_status json_parse(const char *bytes, size_t size, size_t max_size, cJSON **out_root) {
  *out_root = NULL;
  if (!bytes && size) return fail_invalid("the JSON text is null");
  if (size > max_size)
    return fail_invalid("the JSON text has %zu bytes, and the limit is %zu", size, max_size);
  if (!size) return fail_invalid("the JSON text is empty");
  const char *end = bytes + size;
  if (size >= 3 && !memcmp(bytes, "\xef\xbb\xbf", 3)) bytes += 3;
  TRY(check_text(bytes, end));
  if (skip_space(bytes, end) == end) return fail_invalid("the JSON text is empty");

  /* Before 1.7.18, cJSON reads past a text that has no terminator. */
  size = (size_t)(end - bytes);
  char *terminated = memory_allocate(NULL, size + 1, 1);
  if (!terminated) return fail_out_of_memory();
  memcpy(terminated, bytes, size);
  terminated[size] = 0;
  pml_status status = parse_terminated(terminated, terminated + size, out_root);
  memory_free(NULL, terminated);
  return status;
}
