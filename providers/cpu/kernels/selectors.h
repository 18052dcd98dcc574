/* The selectors of this folder. They take steps in the forms that rewrite.h lists. */
#ifndef CPU_KERNELS_SELECTORS_H
#define CPU_KERNELS_SELECTORS_H

#include "providers/cpu/kernel.h"

#define cpu_select_map ISA_SYMBOL(cpu_select_map)
#define cpu_select_reduce ISA_SYMBOL(cpu_select_reduce)
#define cpu_select_normalize ISA_SYMBOL(cpu_select_normalize)
#define cpu_select_pool ISA_SYMBOL(cpu_select_pool)
#define cpu_select_roi_pool ISA_SYMBOL(cpu_select_roi_pool)
#define cpu_select_roi_align ISA_SYMBOL(cpu_select_roi_align)
#define cpu_select_col2im ISA_SYMBOL(cpu_select_col2im)
#define cpu_select_random ISA_SYMBOL(cpu_select_random)
#define cpu_select_indexed ISA_SYMBOL(cpu_select_indexed)
#define cpu_select_resample ISA_SYMBOL(cpu_select_resample)
#define cpu_select_top_k ISA_SYMBOL(cpu_select_top_k)
#define cpu_select_scan ISA_SYMBOL(cpu_select_scan)

cpu_selector cpu_select_map, cpu_select_reduce, cpu_select_normalize, cpu_select_pool,
    cpu_select_roi_pool, cpu_select_roi_align, cpu_select_col2im, cpu_select_random,
    cpu_select_indexed, cpu_select_resample, cpu_select_top_k, cpu_select_scan;

/* For IR_PRODUCT_INTEGER. */
#define cpu_select_integer ISA_SYMBOL(cpu_select_integer)
cpu_selector cpu_select_integer;

/* Takes the step, and returns true, if it is a max pooling of bytes with adjacent channels. */
#define cpu_try_byte_pool ISA_SYMBOL(cpu_try_byte_pool)
bool cpu_try_byte_pool(cpu_compiler *compiler, const ir_step *step);

/* The same for a whole tensor's minimum, with the next step if that is its maximum. */
#define cpu_try_range ISA_SYMBOL(cpu_try_range)
bool cpu_try_range(cpu_compiler *compiler, const ir_step *step);

/* A kernel whose work is equal units, of which any run can be done by one call. */
typedef struct cpu_unit_kernel {
  cpu_kernel kernel;
  void (*run_units)(const cpu_call *call, uint64_t first, uint64_t end, void *scratch);
  uint64_t unit_count;
  /* Set by cpu_emit_units, as is kernel.run. */
  uint32_t task_count;
  uint64_t units_per_call;
} cpu_unit_kernel;

/* As cpu_emit. `cycles` is roughly what one core takes for all units. */
#define cpu_emit_units ISA_SYMBOL(cpu_emit_units)
void cpu_emit_units(cpu_compiler *compiler, const ir_step *step, cpu_unit_kernel *kernel,
                    uint64_t cycles);

#endif
