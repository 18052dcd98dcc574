/* Philox4x32-10 (Salmon and others, 2011), with one block in each lane. A unit is one vector of
 * blocks. */
#include "providers/cpu/kernels/selectors.h"
#include "providers/cpu/vector.h"

enum { WORDS = 4, ROUNDS = 10, UNIT = WORDS * VECTOR_LANES };

ALWAYS_INLINE vuint high_product(vuint a, uint32_t factor) {
  vulong even = ((vulong)a & UINT32_MAX) * factor, odd = ((vulong)a >> 32) * factor;
  return (vuint)(even >> 32 | (odd & ~(uint64_t)UINT32_MAX));
}

ALWAYS_INLINE void scramble(vuint *x, uint32_t key0, uint32_t key1) {
  const uint32_t first = 0xd2511f53, second = 0xcd9e8d57;
  UNROLL for (int round = 0; round < ROUNDS; round++) {
    vuint x0 = x[0], x2 = x[2];
    x[0] = high_product(x2, second) ^ x[1] ^ key0;
    x[1] = x2 * second;
    x[2] = high_product(x0, first) ^ x[3] ^ key1;
    x[3] = x0 * first;
    key0 += 0x9e3779b9;
    key1 += 0xbb67ae85;
  }
}

static void generate(const cpu_call *call, uint64_t unit, uint64_t end, void *scratch) {
  (void)scratch;
  const ir_view *output = &call->step->outputs[0];
  const uint32_t *state = call->inputs[0];
  const int64_t stride = call->step->inputs[0].strides[0];
  for (; unit < end; unit++) {
    vuint x[WORDS], carry = (vuint)vector_lane_indices() + (uint32_t)unit * VECTOR_LANES;
    UNROLL for (int word = 0; word < WORDS; word++) {
      x[word] = carry + state[word * stride];
      carry = (vuint)(x[word] < carry) & 1;
    }
    scramble(x, state[4 * stride], state[5 * stride]);
    uint32_t *to = (uint32_t *)call->outputs[0] + (int64_t)unit * UNIT * output->strides[0];
    int64_t count = (int64_t)MIN(UNIT, output->sizes[0] - unit * UNIT);
    for (int64_t i = 0; i < count; i++) to[i * output->strides[0]] = x[i % WORDS][i / WORDS];
  }
}

void cpu_select_random(cpu_compiler *compiler, const ir_step *step) {
  cpu_unit_kernel *kernel = CPU_NEW(compiler, cpu_unit_kernel);
  if (!kernel) return;
  uint64_t count = step->outputs[0].sizes[0];
  *kernel = (cpu_unit_kernel){{.name = "random"}, generate, divide_up(count, UNIT)};
  cpu_emit_units(compiler, step, kernel, 3 * count);
}
