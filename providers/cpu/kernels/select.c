#include "providers/cpu/blockwise/select.h"
#include "providers/cpu/kernels/selectors.h"
#include "providers/cpu/rewrite/rewrite.h"

static void run_share(const void *context, uint32_t task, uint32_t thread) {
  const cpu_call *call = context;
  const cpu_unit_kernel *kernel = call->kernel;
  uint64_t first = cpu_share_start(kernel->unit_count, kernel->task_count, task);
  uint64_t end = cpu_share_start(kernel->unit_count, kernel->task_count, task + 1);
  for (uint64_t count; first < end; first += count) {
    cpu_pool_yield();
    count = MIN(kernel->units_per_call, end - first);
    kernel->run_units(call, first, first + count, cpu_scratch(call, thread));
  }
}

static void run_shares(const cpu_call *call) {
  cpu_parallel(call, ((const cpu_unit_kernel *)call->kernel)->task_count, run_share, call);
}

void cpu_emit_units(cpu_compiler *compiler, const ir_step *step, cpu_unit_kernel *kernel,
                    uint64_t cycles) {
  enum { CYCLES_PER_CALL = 200000 };
  kernel->kernel.run = run_shares;
  kernel->task_count = cpu_task_count(compiler, kernel->unit_count, cycles);
  kernel->kernel.most_threads = kernel->task_count;
  uint64_t calls = kernel->task_count > 1 ? cycles / CYCLES_PER_CALL : 0;
  kernel->units_per_call = divide_up(kernel->unit_count, MAX(calls, 1));
  cpu_emit(compiler, step, &kernel->kernel);
}

static cpu_selector *selector_of_product(const ir_step *step) {
  switch (ir_product_form_of(step)) {
    case IR_PRODUCT_INTEGER: return cpu_select_integer;
    case IR_PRODUCT_BLOCKWISE: return cpu_select_blockwise;
    default: return cpu_select_dense;
  }
}

void ISA_SYMBOL(cpu_select)(cpu_compiler *compiler, const ir_step *step) {
  if (cpu_try_range(compiler, step) || cpu_rewrite(compiler->program, step)) return;
  switch (step->kind) {
    case IR_MAP: cpu_select_map(compiler, step); break;
    case IR_REDUCE: cpu_select_reduce(compiler, step); break;
    case IR_NORMALIZE: cpu_select_normalize(compiler, step); break;
    case IR_POOL: cpu_select_pool(compiler, step); break;
    case IR_ROI_POOL: cpu_select_roi_pool(compiler, step); break;
    case IR_ROI_ALIGN: cpu_select_roi_align(compiler, step); break;
    case IR_FOLD: cpu_select_col2im(compiler, step); break;
    case IR_RANDOM: cpu_select_random(compiler, step); break;
    case IR_GATHER:
    case IR_SCATTER: cpu_select_indexed(compiler, step); break;
    case IR_RESAMPLE: cpu_select_resample(compiler, step); break;
    case IR_TOP_K: cpu_select_top_k(compiler, step); break;
    case IR_SCAN: cpu_select_scan(compiler, step); break;
    case IR_MATMUL:
    case IR_CONVOLUTION: selector_of_product(step)(compiler, step); break;
    default: cpu_select_dense(compiler, step);
  }
}
