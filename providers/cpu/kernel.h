/* How a step becomes a kernel, and what the kernel sees when it runs. */
#ifndef CPU_KERNEL_H
#define CPU_KERNEL_H

#include "base/numeric.h"
#include "providers/common/program.h"
#include "providers/cpu/feature.h"
#include "providers/cpu/machine.h"
#include "providers/cpu/pool.h"

enum { CPU_MAX_INPUTS = 16, CPU_MAX_OUTPUTS = 8, CPU_CACHE_LINE = 64 };

/* One run of one kernel. */
typedef struct cpu_call {
  const ir_step *step;
  const void *kernel; /* step->kernel */
  cpu_team *team;
  uint32_t thread_count;
  uint32_t width; /* how many of them have scratch memory, and so may work */
  char *scratch;
  size_t scratch_stride;
  /* The address of each view's element at index 0; null for absent views and counters. */
  const void *inputs[CPU_MAX_INPUTS];
  void *outputs[CPU_MAX_OUTPUTS];
  const void *operands[IR_MAX_OPERANDS];
} cpu_call;

/* The first member of each kernel's own struct, which lives in the program's arena and is read-only
 * once compiled: one executable may run on several threads at once. */
typedef struct cpu_kernel {
  void (*run)(const cpu_call *call);
  const char *name;      /* with the variant chosen, as "reduce.rows" */
  uint64_t scratch_size; /* bytes for each thread */
  bool flush_subnormals; /* flushing applies to float64 as well, so set it for float32 work only */
  uint64_t flops;        /* to report, where the step cannot tell them */
  uint32_t most_threads; /* that it can keep busy, if known */
} cpu_kernel;

typedef struct cpu_compiler {
  ir_program *program;
  pml_execution_flags flags;
  uint32_t thread_count;
  uint32_t features;               /* ask cpu_has */
  size_t level1_size, level2_size; /* of one core's data caches, in bytes */
  /* The lowered steps. A selector that also does the work of steps.items[next] advances `next`. */
  ir_steps steps;
  uint32_t next;
} cpu_compiler;

/* Ask for AMX last, and only for a step that would use it: the first time, the system is asked to
 * allow it, which makes the process's signal frames larger. */
static inline bool cpu_has(const cpu_compiler *compiler, cpu_feature feature) {
  if (!(compiler->features & feature)) return false;
  return feature != CPU_AMX || (compiler->features & CPU_AMX_IS_EMULATED) || machine_allow_amx();
}

/* Zeroed. Null means out of memory, which planning reports: a selector just returns. */
#define CPU_NEW(compiler, type) ARENA_NEW(&(compiler)->program->arena, type, 1)

/* Emits a copy of the step with its kernel, and returns it as ir_emit does. */
static inline ir_step *cpu_emit(cpu_compiler *compiler, const ir_step *step, cpu_kernel *kernel) {
  ir_step *emitted = ir_emit(compiler->program, step);
  if (emitted) emitted->kernel = kernel;
  return emitted;
}

/* Uninitialized and aligned to a cache line. Unless it is too large for the cache, it is at the
 * same address for every kernel of a run. */
static inline void *cpu_scratch(const cpu_call *call, uint32_t thread) {
  return call->scratch + thread * call->scratch_stride;
}

/* cpu_team_run, except that a lone task runs in place. */
static inline void cpu_parallel(const cpu_call *call, uint32_t task_count, cpu_task *task,
                                const void *context) {
  if (task_count == 1)
    task(context, 0, 0);
  else if (call->width < call->thread_count)
    cpu_team_run_narrow(call->team, call->width, task_count, task, context);
  else
    cpu_team_run(call->team, task_count, task, context);
}

/* How many tasks to make of `unit_count` equal units that take one core about `cycles` in all. */
static inline uint32_t cpu_task_count(const cpu_compiler *compiler, uint64_t unit_count,
                                      uint64_t cycles) {
  enum { LEAST_TASK_CYCLES = 6000, MOST_TASKS_PER_THREAD = 4 };
  uint64_t threads = compiler->thread_count;
  uint64_t count = MIN(cycles / LEAST_TASK_CYCLES, threads * MOST_TASKS_PER_THREAD);
  count = MIN(count, unit_count);
  if (threads == 1 || count == 0) return 1;
  return (uint32_t)(count > threads ? count - count % threads : count);
}

/* The first unit of a task's even share; the next task's first unit ends it. */
static inline uint64_t cpu_share_start(uint64_t unit_count, uint32_t task_count, uint32_t task) {
  if (task_count == 1) return task ? unit_count : 0;
  return unit_count / task_count * task + MIN(task, unit_count % task_count);
}

/* A selector emits the steps that do the work of `step`. Those that it emits without a kernel, such
 * as ir_emit_copy's, get theirs afterwards from the selector of their kind. */
typedef void cpu_selector(cpu_compiler *compiler, const ir_step *step);

/* These take every kind of step. */
cpu_selector cpu_select_avx512, cpu_select_avx2, cpu_select_baseline;

/* The room that a normalization's epilogue must leave for the formula to go in front of it. */
enum { CPU_NORMALIZE_INSTRUCTIONS = 8, CPU_NORMALIZE_OPERANDS = 3 };

#ifdef CPU_ISA
/* IR_MATMUL, IR_CONVOLUTION, IR_ATTENTION and IR_RECURRENT. */
#define cpu_select_dense ISA_SYMBOL(cpu_select_dense)
cpu_selector cpu_select_dense;
#endif

#endif
