/* Prints how many bytes a second one thread reads from memory, with the best number of streams. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"

enum { SIZE = 512 << 20, LINE = 64, MOST_STREAMS = 8, DURATION_NS = 300 * 1000 * 1000 };

/* A byte of each cache line brings in all of it. The streams start in different cache sets. */
static void read_lines(const volatile char *bytes, size_t streams) {
  size_t length = SIZE / streams;
  for (size_t at = 0; at < length; at += LINE)
    for (size_t stream = 0; stream < streams; stream++)
      (void)bytes[stream * (length - (size_t)5 * LINE) + at];
}

int main(void) {
  char *bytes = malloc(SIZE);
  if (!bytes) return EXIT_FAILURE;
  memset(bytes, 1, SIZE);
  double best = 0;
  for (size_t streams = 1; streams <= MOST_STREAMS; streams *= 2) {
    uint64_t start = system_time_ns(), passes = 0;
    for (; system_time_ns() - start < DURATION_NS; passes++) read_lines(bytes, streams);
    double speed = 1e9 * SIZE * (double)passes / (double)(system_time_ns() - start);
    if (speed > best) best = speed;
  }
  printf("%.0f\n", best);
  free(bytes);
  return EXIT_SUCCESS;
}
