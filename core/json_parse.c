#include "core/json_parse.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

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

/* Finds what cJSON would accept or recurse into, but should not. */
static pml_status check_text(const char *start, const char *end) {
  int depth = 0;
  bool quoted = false;
  for (const char *at = start; at < end; at++) {
    if (!*at) return fail_at(start, at, "a zero byte; JSON must be saved as UTF-8");
    if (*at == '"') quoted = !quoted;
    if (quoted) {
      at += *at == '\\';
    } else if (*at == '[' || *at == '{') {
      if (++depth > JSON_MAX_DEPTH) return fail_at(start, at, "nested more than 64 levels deep");
    } else if ((*at == ']' || *at == '}') && --depth < 0) {
      break;
    }
  }
  return PML_OK;
}

static const char *skip_space(const char *at, const char *end) {
  while (at < end && strchr(" \t\r\n", *at)) at++;
  return at;
}

pml_status json_parse(const char *bytes, size_t size, size_t max_size, cJSON **out_root) {
  *out_root = NULL;
  if (!bytes && size) return fail_invalid("the JSON text is null");
  if (size > max_size)
    return fail_invalid("the JSON text has %zu bytes, and the limit is %zu", size, max_size);
  if (!size) return fail_invalid("the JSON text is empty");
  const char *end = bytes + size, *stop = NULL;
  if (size >= 3 && !memcmp(bytes, "\xef\xbb\xbf", 3)) bytes += 3;
  TRY(check_text(bytes, end));
  if (skip_space(bytes, end) == end) return fail_invalid("the JSON text is empty");

  errno = 0; /* cJSON has no other way to tell a failed malloc from bad syntax */
  cJSON *root = cJSON_ParseWithLengthOpts(bytes, (size_t)(end - bytes), &stop, false);
  if (!root && errno == ENOMEM) return fail_out_of_memory();
  if (!root)
    return fail_at(bytes, stop,
                   stop + 1 < end ? "JSON syntax error"
                                  : "JSON syntax error at the end of the text");
  stop = skip_space(stop, end);
  if (stop < end) {
    cJSON_Delete(root);
    return fail_at(bytes, stop, "JSON syntax error: text after the value");
  }
  *out_root = root;
  return PML_OK;
}
