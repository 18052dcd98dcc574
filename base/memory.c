#include "base/memory.h"

#include <stdalign.h>
#include <string.h>

#include "base/numeric.h"
#include "base/system.h"

static void *default_allocate(void *user_data, size_t size, size_t alignment) {
  (void)user_data;
  return system_allocate(size, alignment);
}

static void default_free(void *user_data, void *memory) {
  (void)user_data;
  system_free(memory);
}

const pml_allocator *memory_default_allocator(void) {
  static const pml_allocator allocator = {NULL, default_allocate, default_free};
  return &allocator;
}

void *memory_allocate(const pml_allocator *allocator, uint64_t size, size_t alignment) {
  if (size > PTRDIFF_MAX) return NULL;
  if (!allocator) allocator = memory_default_allocator();
  return allocator->allocate(allocator->user_data, (size_t)MAX(size, 1), alignment);
}

void *memory_allocate_zeroed(const pml_allocator *allocator, uint64_t count, size_t item_size) {
  uint64_t size = saturating_multiply(count, item_size);
  void *memory = memory_allocate(allocator, size, alignof(max_align_t));
  return memory ? memset(memory, 0, (size_t)size) : NULL;
}

void memory_free(const pml_allocator *allocator, void *memory) {
  if (!allocator) allocator = memory_default_allocator();
  if (memory) allocator->free(allocator->user_data, memory);
}
