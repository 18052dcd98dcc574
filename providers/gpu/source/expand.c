/* The little that is done to a kernel file before a compiler sees it. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "providers/gpu/source/draft.h"

typedef enum truth { IS_FALSE, IS_TRUE, IS_UNKNOWN } truth;

/* Open conditionals, a bit each, innermost lowest. */
typedef struct branches {
  uint32_t skipped, taken;
} branches;

const char *gpu_find_file(const char *name, size_t length) {
  for (const gpu_file *file = gpu_files; file->name; file++)
    if (strlen(file->name) == length && !memcmp(file->name, name, length)) return file->text;
  return NULL;
}

static const char *token_end(const char *start, const char *end) {
  bool number = isdigit((unsigned char)*start);
  const char *at = start;
  while (at < end && (isalnum((unsigned char)*at) || *at == '_' ||
                      (number && (*at == '.' || (*at == '-' && at[-1] == 'e')))))
    at++;
  return at;
}

/* Knows `NAME`, `!NAME` and `NAME == number`, of the kernel's own macros. */
static truth judge(const gpu_kernel *kernel, const char *at, const char *end) {
  bool negated = *at == '!';
  const char *name = at + negated, *rest = token_end(name, end);
  size_t length = (size_t)(rest - name);
  for (uint32_t i = 0; i < kernel->define_count; i++) {
    if (strncmp(kernel->defines[i].name, name, length) != 0 || kernel->defines[i].name[length])
      continue;
    int64_t value = kernel->defines[i].value;
    if (rest == end) return (value != 0) != negated ? IS_TRUE : IS_FALSE;
    if (negated || strncmp(rest, " == ", 4) != 0) break;
    char *after;
    bool equal = strtoll(rest + 4, &after, 10) == value;
    if (after == end) return equal ? IS_TRUE : IS_FALSE;
  }
  return IS_UNKNOWN;
}

static bool starts_with(const char *line, const char *word) {
  return !strncmp(line, word, strlen(word));
}

/* False if the line is no conditional directive. */
static bool follow_branch(const gpu_kernel *kernel, const char *line, const char *end,
                          branches *open) {
  truth condition = IS_UNKNOWN;
  if (starts_with(line, "#endif")) {
    *open = (branches){open->skipped >> 1, open->taken >> 1};
    return true;
  }
  if (starts_with(line, "#if"))
    *open = (branches){open->skipped << 1, open->taken << 1};
  else if (!starts_with(line, "#el"))
    return false;
  if (starts_with(line, "#if ")) condition = judge(kernel, line + 4, end);
  if (starts_with(line, "#elif ")) condition = judge(kernel, line + 6, end);
  open->skipped = (open->skipped & ~1u) | (open->taken & 1) | (condition == IS_FALSE);
  open->taken |= condition == IS_TRUE;
  return true;
}

/* A token's only capital, if it is a T at the end or before a last digit. */
static const char *find_placeholder(const char *start, const char *end) {
  const char *last = end - start > 1 && isdigit((unsigned char)end[-1]) ? end - 2 : end - 1;
  if (*last != 'T') return NULL;
  for (const char *at = start; at < last; at++)
    if (isupper((unsigned char)*at)) return NULL;
  return last;
}

static void append_literal_suffix(gpu_kernel *kernel, const char *start, const char *end,
                                  const char *type) {
  text *out = &kernel->piece;
  bool glsl = kernel->compiler->device->driver->dialect == GPU_GLSL;
  if (type[0] == 'f' || type[0] == 'd') {
    if (start + strspn(start, "0123456789") == end) text_append(out, ".0");
    text_append(out, type[0] == 'f' ? "f" : glsl ? "lf" : "");
    return;
  }
  if (type[0] == 'u') text_append(out, "u");
  if (strstr(type, "long")) text_append(out, "l");
}

/* The bracket of a line that reads `type name[`, or null. */
static const char *local_array_bracket(const char *line, const char *end) {
  const char *type = line + strspn(line, " "), *space = token_end(type, end);
  if (space == end || *space != ' ' || starts_with(type, "return ") || starts_with(type, "else "))
    return NULL;
  const char *bracket = token_end(space + 1, end);
  return bracket < end && *bracket == '[' ? bracket : NULL;
}

static void append_line(gpu_kernel *kernel, const char *line, const char *end, const char *type) {
  text *out = &kernel->piece;
  const char *copied = line;
  /* If all of an array's elements came from one variable, vkd3d 2.1 reads that variable instead,
   * however much it has changed since. An element that is never written prevents it. */
  const char *padded =
      kernel->compiler->device->driver->dialect == GPU_HLSL ? local_array_bracket(line, end) : NULL;
  for (const char *at = line; at < end;) {
    if (at == padded) {
      text_format(out, "%.*s[1 + ", (int)(at - copied), copied);
      copied = at + 1;
    }
    const char *after = token_end(at, end);
    const char *placeholder = type && after > at ? find_placeholder(at, after) : NULL;
    if (placeholder) {
      text_append_bytes(out, copied, (size_t)(placeholder - copied));
      if (isdigit((unsigned char)*at))
        append_literal_suffix(kernel, at, placeholder, type);
      else
        text_append(out, type);
      copied = placeholder + 1;
    }
    at = after > at ? after : at + 1;
  }
  text_append_bytes(out, copied, (size_t)(end - copied));
  text_append(out, "\n");
}

static void include(gpu_kernel *kernel, const char *name, const char *type) {
  size_t length = strcspn(name, ".");
  const char *file = gpu_find_file(name, length);
  if (file)
    gpu_expand(kernel, file, file + strlen(file), type);
  else
    gpu_draft_decline(kernel, "there is no kernel file %.*s", (int)length, name);
}

/* Where a line's code ends, before any comment and trailing blanks. */
static const char *code_end(const char *line, const char *line_end) {
  const char *end = line;
  while (end < line_end && !(end[0] == '/' && end[1] == '/')) end++;
  while (end > line && isspace((unsigned char)end[-1])) end--;
  return end;
}

void gpu_expand(gpu_kernel *kernel, const char *start, const char *end, const char *type) {
  static const char directive[] = "#include \"";
  branches open = {0};
  for (const char *line = start, *next; line < end; line = next) {
    const char *newline = memchr(line, '\n', (size_t)(end - line));
    next = newline ? newline + 1 : end;
    const char *stop = code_end(line, next);
    if (stop == line || (!follow_branch(kernel, line, stop, &open) && open.skipped)) continue;
    if (starts_with(line, directive))
      include(kernel, line + strlen(directive), type);
    else
      append_line(kernel, line, stop, type);
  }
}
