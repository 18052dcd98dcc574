#include "conformance/runner/filter.h"

#include <ctype.h>
#include <string.h>

#include "base/hash.h"

/* Whether the pattern matches from the start of `name` to the end of one of its parts. */
static bool matches_from(const char *pattern, const char *end, const char *name) {
  const char *after_star = NULL, *starred = NULL;
  while (pattern < end || (*name && *name != '/')) {
    if (pattern < end && *pattern == '*') {
      after_star = ++pattern;
      starred = name;
    } else if (pattern < end && tolower((unsigned char)*pattern) == tolower((unsigned char)*name)) {
      pattern++, name++;
    } else if (after_star && *starred) {
      pattern = after_star;
      name = ++starred;
    } else {
      return false;
    }
  }
  return true;
}

bool filter_matches(const char *patterns, const char *name) {
  for (const char *start = patterns; *(start += strspn(start, ", /"));) {
    const char *next = start + strcspn(start, ", "), *end = next;
    while (end[-1] == '/') end--;
    for (const char *part = name; *part; part++)
      if ((part == name || part[-1] == '/') && matches_from(start, end, part)) return true;
    start = next;
  }
  return false;
}

bool filter_selects(const conformance_options *options, const char *name) {
  return (!options->filter || filter_matches(options->filter, name)) &&
         (!options->exclude || !filter_matches(options->exclude, name)) &&
         (!options->sample || (hash_64(name, strlen(name)) + options->seed) % options->sample == 0);
}
