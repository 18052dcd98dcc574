#include "base/offset_heap.h"
#include "tests/support/check.h"
#include "tests/support/draw.h"

static void live_blocks_never_overlap(void **state) {
  (void)state;
  enum { BLOCKS = 300 };
  struct {
    uint64_t start, size;
  } blocks[BLOCKS] = {0};
  offset_heap heap = {0};
  for (int round = 0; round < 20000; round++) {
    uint32_t chosen = draw(BLOCKS);
    if (blocks[chosen].size) {
      offset_heap_give_back(&heap, blocks[chosen].start, blocks[chosen].size);
      blocks[chosen].size = 0;
      continue;
    }
    uint64_t size = 1 + draw(1000), start = offset_heap_take(&heap, size);
    assert_true(start + size <= heap.size);
    for (uint32_t i = 0; i < BLOCKS; i++)
      assert_true(!blocks[i].size || start + size <= blocks[i].start ||
                  blocks[i].start + blocks[i].size <= start);
    blocks[chosen].start = start;
    blocks[chosen].size = size;
  }
}

static void a_chain_needs_two_blocks(void **state) {
  (void)state;
  offset_heap heap = {0};
  uint64_t previous = offset_heap_take(&heap, 256);
  for (int step = 0; step < 1000; step++) {
    uint64_t next = offset_heap_take(&heap, 256);
    offset_heap_give_back(&heap, previous, 256);
    previous = next;
  }
  assert_int_equal(heap.size, 512);
}

static void freed_neighbours_make_one_block(void **state) {
  (void)state;
  offset_heap heap = {0};
  for (uint64_t i = 0; i < 4; i++) assert_int_equal(offset_heap_take(&heap, 10), 10 * i);
  offset_heap_give_back(&heap, 0, 10);
  offset_heap_give_back(&heap, 20, 10);
  offset_heap_give_back(&heap, 10, 10);
  assert_int_equal(offset_heap_take(&heap, 30), 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(live_blocks_never_overlap),
      cmocka_unit_test(a_chain_needs_two_blocks),
      cmocka_unit_test(freed_neighbours_make_one_block),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
