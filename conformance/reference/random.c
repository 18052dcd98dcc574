/* RandomGenerator: Philox4x32-10, from "Parallel random numbers: as easy as 1, 2, 3". */
#include <string.h>

#include "conformance/reference/families.h"

enum { COUNTER_WORDS = 4, STATE_WORDS = 6 };

static void philox(const uint32_t *state, uint32_t *block) {
  memcpy(block, state, COUNTER_WORDS * sizeof *block);
  for (uint32_t round = 0; round < 10; round++) {
    uint64_t low = (uint64_t)block[0] * 0xd2511f53, high = (uint64_t)block[2] * 0xcd9e8d57;
    block[0] = (uint32_t)(high >> 32) ^ block[1] ^ (state[4] + round * 0x9e3779b9);
    block[1] = (uint32_t)high;
    block[2] = (uint32_t)(low >> 32) ^ block[3] ^ (state[5] + round * 0xbb67ae85);
    block[3] = (uint32_t)low;
  }
}

void evaluate_random(const evaluation *e) {
  uint32_t state[STATE_WORDS], block[COUNTER_WORDS] = {0};
  if (!inputs_are_known(e, e->input)) return;
  for (uint32_t i = 0; i < STATE_WORDS; i++) state[i] = (uint32_t)e->input->items[i].integer;
  for (size_t i = 0; i < e->output->count; i++) {
    if (i % COUNTER_WORDS == 0) {
      philox(state, block);
      for (uint32_t word = 0; word < COUNTER_WORDS && ++state[word] == 0;) word++;
    }
    e->output->items[i] = number_integer(block[i % COUNTER_WORDS]);
  }
  for (uint32_t i = 0; e->outputs[1] && i < STATE_WORDS; i++)
    e->outputs[1]->items[i] = number_integer(state[i]);
}
