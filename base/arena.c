#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/numeric.h"

/* For a sanitizer, each object is a block of just its size: it has bounds, and can fail alone. */
#ifdef PORTML_SANITIZED
enum { FIRST_BLOCK_SIZE = 0, LARGEST_BLOCK_SIZE = 0, GRANULE = 1 };
#else
enum { FIRST_BLOCK_SIZE = 512, LARGEST_BLOCK_SIZE = 1 << 20, GRANULE = alignof(max_align_t) };
#endif

typedef struct arena_block {
  struct arena_block *older;
  size_t used, capacity;
  alignas(max_align_t) unsigned char bytes[];
} arena_block;

static arena_block *add_block(arena *pool, uint64_t size) {
  arena_block *newest = pool->newest;
  uint64_t usual = newest ? MIN(2 * newest->capacity, LARGEST_BLOCK_SIZE) : FIRST_BLOCK_SIZE;
  uint64_t capacity = MAX(size, usual);
  arena_block *block = memory_allocate(pool->allocator, saturating_add(capacity, sizeof *block),
                                       alignof(arena_block));
  if (!block) return NULL;
  block->used = 0;
  block->capacity = (size_t)capacity;
  /* An oversized request goes behind the newest block, whose free space stays in use. */
  arena_block **link = newest && size > usual ? &newest->older : &pool->newest;
  block->older = *link;
  *link = block;
  return block;
}

void *arena_allocate(arena *pool, uint64_t count, size_t item_size) {
  const uint64_t slack = GRANULE - 1;
  uint64_t size = saturating_add(saturating_multiply(count, item_size), slack) & ~slack;
  arena_block *block = pool->newest;
  if (!block || MAX(size, 1) > block->capacity - block->used) block = add_block(pool, size);
  if (!block) {
    pool->failed = true;
    return NULL;
  }
  void *memory = block->bytes + block->used;
  block->used += (size_t)size;
  return memset(memory, 0, (size_t)size);
}

void *arena_copy(arena *pool, const void *items, uint64_t count, size_t item_size) {
  void *copy = arena_allocate(pool, count, item_size);
  if (copy && count) memcpy(copy, items, (size_t)count * item_size);
  return copy;
}

char *arena_copy_string(arena *pool, const char *string) {
  return arena_copy(pool, string, strlen(string) + 1, 1);
}

char *arena_format(arena *pool, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
  va_end(arguments);
  char *string = arena_allocate(pool, MAX(size, 1), 1);
  if (!string) return NULL;
  va_start(arguments, format);
  vsnprintf(string, size, format, arguments);
  va_end(arguments);
  return string;
}

void arena_release(arena *pool) {
  /* The arena itself may live in one of its blocks. */
  arena released = *pool;
  *pool = (arena){.allocator = released.allocator};
  for (arena_block *block = released.newest, *older; block; block = older) {
    older = block->older;
    memory_free(released.allocator, block);
  }
}

bool arena_reserve(arena *pool, void *items_address, uint32_t count, uint32_t *capacity,
                   size_t item_size) {
  if (count < *capacity) return true;
  uint64_t grown = count ? 2 * (uint64_t)count : 4;
  void *items = arena_allocate(pool, grown > UINT32_MAX ? UINT64_MAX : grown, item_size);
  if (!items) return false;
  void *old_items;
  memcpy(&old_items, items_address, sizeof old_items);
  if (count) memcpy(items, old_items, count * item_size);
  memcpy(items_address, &items, sizeof items);
  *capacity = (uint32_t)grown;
  return true;
}
