/* The functions that kernels share, which are compiled only where they are named.
 *
 * In the files of library/, a line "//: name" starts a section that defines `name`, and a line
 * "//: name_T float double" one that defines it for each of those types. A section may use the ones
 * before it. */
#include <stdio.h>
#include <string.h>

#include "base/numeric.h"
#include "providers/gpu/source/draft.h"

static const char *const files[] = {"storage", "arithmetic", "exponential", "trigonometric"};
static const char marker[] = "\n//: ";

static const char *file_text(size_t index) {
  return gpu_find_file(files[index], strlen(files[index]));
}

/* Copies the next word of a section's first line, and moves past it. */
static bool next_word(const char **at, char out_word[GPU_NAME_SIZE]) {
  int length = (int)strcspn(*at, " \n");
  snprintf(out_word, GPU_NAME_SIZE, "%.*s", length, *at);
  *at += length + ((*at)[length] == ' ');
  return length > 0;
}

bool gpu_library_has(const char *function, const char *type) {
  char heading[GPU_NAME_SIZE], word[GPU_NAME_SIZE];
  size_t length = (size_t)snprintf(heading, sizeof heading, "%s%s_T ", marker, function);
  for (size_t i = 0; i < COUNT_OF(files); i++)
    for (const char *at = file_text(i); (at = strstr(at, heading));)
      for (at += length; next_word(&at, word);)
        if (!strcmp(word, type)) return true;
  return false;
}

static void write_section(gpu_kernel *kernel, const char *start, const char *end) {
  const char *at = start + strlen(marker);
  char name[GPU_NAME_SIZE], type[GPU_NAME_SIZE];
  next_word(&at, name);
  char *last = name + strlen(name) - 1;
  if (*last != 'T') {
    if (gpu_draft_names(kernel, name, "")) gpu_expand(kernel, start, end, NULL);
  } else {
    *last = '\0';
    if (!strstr(text_string(&kernel->code), name)) return;
    while (next_word(&at, type))
      if (gpu_draft_names(kernel, name, type)) gpu_expand(kernel, start, end, type);
  }
  if (kernel->piece.size) gpu_draft_prepend(kernel);
}

void gpu_write_library(gpu_kernel *kernel) {
  for (size_t i = COUNT_OF(files); i--;) {
    const char *file = file_text(i), *end = file + strlen(file);
    for (const char *at = end; at-- > file;) {
      if (*at != '\n' || strncmp(at, marker, strlen(marker)) != 0) continue;
      write_section(kernel, at, end);
      end = at;
    }
  }
}
