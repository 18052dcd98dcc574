/* Hands out offsets in a region that grows as needed, reusing what was given back. */
#ifndef BASE_OFFSET_HEAP_H
#define BASE_OFFSET_HEAP_H

#include <stdint.h>

/* Past this many holes the smallest is forgotten, which bounds the time of every call. */
enum { OFFSET_HEAP_HOLES = 128 };

/* It starts zeroed. */
typedef struct offset_heap {
  uint64_t size; /* the most ever in use, holes included */
  uint32_t hole_count;
  struct offset_hole {
    uint64_t offset, size;
  } holes[OFFSET_HEAP_HOLES + 1];
} offset_heap;

uint64_t offset_heap_take(offset_heap *heap, uint64_t size);
void offset_heap_give_back(offset_heap *heap, uint64_t offset, uint64_t size);

#endif
