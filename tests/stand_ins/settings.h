/* What the layers are to stand in for comes from the environment. */
#ifndef STAND_INS_SETTINGS_H
#define STAND_INS_SETTINGS_H

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* 0 if it is not set. */
static inline uint32_t setting(const char *name) {
  const char *value = getenv(name);
  return value ? (uint32_t)strtoul(value, NULL, 0) : 0;
}

static inline void report_submission(uint64_t group_count) {
  if (group_count) fprintf(stderr, "submitted %" PRIu64 " groups\n", group_count);
}

#endif
