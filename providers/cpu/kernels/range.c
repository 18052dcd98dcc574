/* The least and the greatest of a whole tensor in one pass, as dynamic quantization needs them. */
#include "providers/common/edit.h"
#include "providers/cpu/kernels/selectors.h"
#include "providers/cpu/vector.h"

enum { MOST_TASKS = 64, CHAINS = 4, UNIT = CHAINS * VECTOR_LANES };

typedef struct range_kernel {
  cpu_kernel kernel;
  uint64_t count;
  uint32_t task_count;
} range_kernel;

/* Both are NaN if any element is. */
typedef struct range {
  _Alignas(CPU_CACHE_LINE) float least;
  float greatest;
} range;

typedef struct job {
  const cpu_call *call;
  range *parts;
} job;

static void find_part(const void *context, uint32_t task, uint32_t thread) {
  (void)thread;
  const job *work = context;
  const range_kernel *plan = work->call->kernel;
  const float *values = work->call->inputs[0];
  const uint64_t units = divide_up(plan->count, UNIT);
  uint64_t first = cpu_share_start(units, plan->task_count, task) * UNIT;
  uint64_t end = MIN(cpu_share_start(units, plan->task_count, task + 1) * UNIT, plan->count);
  vfloat least[CHAINS], greatest[CHAINS];
  UNROLL for (int i = 0; i < CHAINS; i++) least[i] = greatest[i] = vector_splat(values[first]);
  for (; first < end; first += UNIT) {
    UNROLL for (int i = 0; i < CHAINS; i++) { /* the last unit overlaps the one before */
      vfloat x = vector_load(values + MIN(first, plan->count - UNIT) + i * VECTOR_LANES);
      least[i] = vector_min_or_nan(least[i], x);
      greatest[i] = vector_max(greatest[i], x);
    }
  }
  UNROLL for (int i = 1; i < CHAINS; i++) {
    least[0] = vector_min_or_nan(least[0], least[i]);
    greatest[0] = vector_max(greatest[0], greatest[i]);
  }
  work->parts[task] = vector_any(vector_is_nan(least[0]))
                          ? (range){NAN, NAN}
                          : (range){-vector_greatest(-least[0]), vector_greatest(greatest[0])};
}

static void find_range(const cpu_call *call) {
  const uint32_t task_count = ((const range_kernel *)call->kernel)->task_count;
  range parts[MOST_TASKS];
  cpu_parallel(call, task_count, find_part, &(job){call, parts});
  range whole = parts[0];
  for (const range *part = parts + 1; part < parts + task_count; part++) {
    if (isnan(part->least)) whole = *part;
    if (part->least < whole.least) whole.least = part->least;
    if (part->greatest > whole.greatest) whole.greatest = part->greatest;
  }
  *(float *)call->outputs[0] = whole.least;
  *(float *)call->outputs[1] = whole.greatest;
}

static bool finds(const ir_step *step, pml_reduce_function function) {
  return step->kind == IR_REDUCE && !step->kernel && !step->expression.instruction_count &&
         step->reduction.function == function && ir_view_element_count(step->outputs) == 1 &&
         step->outputs->type == PML_FLOAT32;
}

bool cpu_try_range(cpu_compiler *compiler, const ir_step *step) {
  if (compiler->next == compiler->steps.count) return false;
  const ir_step *next = compiler->steps.items[compiler->next];
  if (!finds(step, PML_REDUCE_MIN) || !finds(next, PML_REDUCE_MAX) ||
      !ir_view_equal(step->inputs, next->inputs) || step->inputs->type != PML_FLOAT32 ||
      !ir_view_is_dense(step->inputs) || ir_view_element_count(step->inputs) < UNIT)
    return false;
  enum { CYCLES_PER_VECTOR = 8 }; /* the values are likely in the caches of other cores */
  range_kernel *plan = CPU_NEW(compiler, range_kernel);
  if (!plan) return true;
  plan->kernel = (cpu_kernel){find_range, "reduce.range"};
  plan->count = ir_view_element_count(step->inputs);
  plan->task_count = cpu_task_count(compiler, MIN(plan->count / UNIT, MOST_TASKS),
                                    CYCLES_PER_VECTOR * plan->count / VECTOR_LANES);
  ir_view outputs[] = {step->outputs[0], next->outputs[0]};
  ir_step both = *step;
  both.output_count = COUNT_OF(outputs), both.outputs = outputs;
  both.origin = ir_origin_union(compiler->program, step->origin, next->origin);
  cpu_emit(compiler, &both, &plan->kernel);
  compiler->next++;
  return true;
}
