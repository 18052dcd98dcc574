/* Host memory through an application's allocator. A null allocator means the C library's. */
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include <portml/instance.h>

const pml_allocator *memory_default_allocator(void);

/* Uninitialized. A size of 0 is allowed; null means out of memory. */
void *memory_allocate(const pml_allocator *allocator, uint64_t size, size_t alignment);

/* Zeroed, and aligned for any scalar type. */
void *memory_allocate_zeroed(const pml_allocator *allocator, uint64_t count, size_t item_size);
#define MEMORY_NEW(allocator, type, count)                                                         \
  ((type *)memory_allocate_zeroed(allocator, count, sizeof(type)))

/* Ignores null. */
void memory_free(const pml_allocator *allocator, void *memory);

#endif
