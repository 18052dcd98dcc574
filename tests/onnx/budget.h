/* An allocator that fails on cue. */
#ifndef TESTS_ONNX_BUDGET_H
#define TESTS_ONNX_BUDGET_H

#include <stdbool.h>

#include "base/memory.h"

typedef struct budget {
  int64_t left;  /* the allocation that finds this at 0 fails */
  bool recovers; /* or else all after it do too */
  int64_t live;
} budget;

static inline void *allocate_within(void *user_data, size_t size, size_t alignment) {
  budget *account = user_data;
  if (account->recovers ? !account->left-- : account->left-- <= 0) return NULL;
  account->live++;
  return memory_allocate(NULL, size, alignment);
}

static inline void free_within(void *user_data, void *memory) {
  ((budget *)user_data)->live--;
  memory_free(NULL, memory);
}

#endif
