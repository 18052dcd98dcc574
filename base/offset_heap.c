#include "base/offset_heap.h"

#include <stddef.h>

#include "base/numeric.h"

typedef struct offset_hole hole;

static void forget(offset_heap *heap, hole *gone) {
  *gone = heap->holes[--heap->hole_count];
}

static hole *smallest_hole(offset_heap *heap, uint64_t least_size) {
  hole *best = NULL;
  for (hole *h = heap->holes; h < heap->holes + heap->hole_count; h++)
    if (h->size >= least_size && (!best || h->size < best->size)) best = h;
  return best;
}

/* Removes the hole that ends at `end`, and returns where it began; `end` if there is none. */
static uint64_t take_hole_before(offset_heap *heap, uint64_t end) {
  for (hole *h = heap->holes; h < heap->holes + heap->hole_count; h++) {
    uint64_t offset = h->offset;
    if (offset + h->size != end) continue;
    forget(heap, h);
    return offset;
  }
  return end;
}

uint64_t offset_heap_take(offset_heap *heap, uint64_t size) {
  hole *best = smallest_hole(heap, size);
  uint64_t offset = best ? best->offset : take_hole_before(heap, heap->size);
  if (!best)
    heap->size = saturating_add(offset, size);
  else if (best->size == size)
    forget(heap, best);
  else
    *best = (hole){offset + size, best->size - size};
  return offset;
}

void offset_heap_give_back(offset_heap *heap, uint64_t offset, uint64_t size) {
  uint64_t end = offset + size;
  for (hole *h = heap->holes; h < heap->holes + heap->hole_count; h++) {
    if (h->offset != end) continue;
    end += h->size;
    forget(heap, h);
    break;
  }
  offset = take_hole_before(heap, offset);
  heap->holes[heap->hole_count++] = (hole){offset, end - offset};
  if (heap->hole_count > OFFSET_HEAP_HOLES) forget(heap, smallest_hole(heap, 0));
}
