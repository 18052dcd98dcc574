/* What a run needs of a phase's steps, laid out in the order of use. A decoder's token streams its
 * weights through the caches, so each run finds all of this in memory. */
#ifndef CPU_SCHEDULE_H
#define CPU_SCHEDULE_H

#include "providers/cpu/kernel.h"

/* Where a view's element at index 0 lies, in any run. */
typedef struct cpu_address {
  ir_place place;
  uint32_t port;
  uintptr_t offset; /* for IR_PLACE_SHARED the address itself, and 0 for a view without memory */
} cpu_address;

typedef struct cpu_appointment {
  const ir_step *step;
  const cpu_kernel *kernel;
  const ir_view *inputs;
  const cpu_address *addresses; /* of inputs, operands and outputs */
  uint8_t input_count, operand_count, output_count;
  bool flush_subnormals;
  uint32_t width; /* as in cpu_call, as is the next */
  uint64_t scratch_stride;
} cpu_appointment;

/* The kernel of IR_LOAD_BYTES. */
extern const cpu_kernel cpu_byte_loader;

/* One for each step, with all but its scratch memory, and then a zeroed one. Shared weights must
 * have been acquired. Null means out of memory. */
cpu_appointment *cpu_schedule(ir_program *program, const ir_steps *steps);

/* Fills the call's step, kernel, addresses and scratch layout. */
void cpu_bind(cpu_call *call, const cpu_appointment *appointment, const pml_command *command);

/* Starts to fetch what its kernel will read first. */
static inline void cpu_expect(const cpu_appointment *next) {
  enum { KERNEL_BYTES = 5 * CPU_CACHE_LINE, VIEW_BYTES = 4 * CPU_CACHE_LINE };
  __builtin_prefetch(next->step);
  __builtin_prefetch(next->addresses);
  for (uintptr_t at = 0; at < KERNEL_BYTES; at += CPU_CACHE_LINE)
    __builtin_prefetch((const void *)((uintptr_t)next->kernel + at));
  for (uintptr_t at = 0; at < VIEW_BYTES; at += CPU_CACHE_LINE)
    __builtin_prefetch((const void *)((uintptr_t)next->inputs + at));
}

#endif
