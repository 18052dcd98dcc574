/* A depthwise convolution together with the convolution before it, the pointwise one after it, or
 * both. They run a line at a time, so the wide tensors between them never leave the cache.
 *
 * Each stage is planned as if it stood alone. It then runs with the address of a tensor between
 * stages moved, so that the line in hand falls into scratch memory. */
#include "base/shape.h"
#include "providers/common/edit.h"
#include "providers/cpu/dense/convolution.h"

enum { BEFORE, DEPTHWISE, AFTER, STAGE_COUNT };

/* Input 0 is the chain's input. Each stage's packed filter and operands follow. */
typedef struct stage {
  const ir_step *step; /* null if the stage is absent */
  const dense_plan *plan;
  uint32_t first_input;
} stage;

/* The grid has a matrix for each image, and a row for each of its output lines. */
typedef struct chain {
  dense_plan plan;
  stage stages[STAGE_COUNT];
  dense_geometry geometry;         /* of the depthwise stage */
  size_t ring_offset, line_offset; /* in a thread's scratch memory, after the stages' own */
} chain;

static void bind_stage(cpu_call *bound, const cpu_call *call, const stage *current) {
  if (!current->step) return;
  *bound = *call;
  bound->step = current->step;
  bound->inputs[1] = call->inputs[current->first_input];
  for (uint32_t i = 0; i < current->step->expression.operand_count; i++)
    bound->operands[i] = call->inputs[current->first_input + 1 + i];
}

/* The address that a tensor would have if its line `line` lay at `place`. */
static real *moved_tensor(real *place, size_t line, size_t line_size) {
  return (real *)((uintptr_t)place - line * line_size * sizeof(real));
}

static void multiply_line(const cpu_call *call, const dense_plan *plan, size_t line, size_t width,
                          real *scratch) {
  plan->work(call, plan, 0, &(dense_block){line * width, 0, width, plan->grid.columns}, scratch);
}

static void convolve_lines(const cpu_call *call, const dense_plan *plan, size_t image,
                           const dense_block *block, real *scratch) {
  const chain *kernel = (const chain *)plan;
  const stage *stages = kernel->stages;
  const dense_axis *height = &kernel->geometry.axes[HEIGHT], *width = &kernel->geometry.axes[WIDTH];
  cpu_call calls[STAGE_COUNT];
  for (int i = 0; i < STAGE_COUNT; i++) bind_stage(&calls[i], call, &stages[i]);
  real *ring = scratch + kernel->ring_offset;
  size_t ring_lines = stages[BEFORE].step ? height->taps : 0;
  if (ring_lines) calls[DEPTHWISE].inputs[0] = ring;

  ptrdiff_t next = 0;
  for (size_t y = block->first_row; y < block->first_row + block->rows; y++) {
    ptrdiff_t top = dense_input_position(height, (ptrdiff_t)y, 0);
    ptrdiff_t end = MIN(top + (ptrdiff_t)ring_lines, height->inputs);
    for (next = MAX(next, top); ring_lines && next < end; next++) {
      size_t line = image * height->inputs + next, size = width->inputs * kernel->geometry.groups;
      calls[BEFORE].outputs[0] = moved_tensor(ring + next % ring_lines * size, line, size);
      multiply_line(&calls[BEFORE], stages[BEFORE].plan, line, width->inputs, scratch);
    }
    size_t line = image * height->outputs + y;
    if (stages[AFTER].step)
      calls[AFTER].inputs[0] = calls[DEPTHWISE].outputs[0] = moved_tensor(
          scratch + kernel->line_offset, line, width->outputs * kernel->geometry.groups);
    dense_convolve_ring(&calls[DEPTHWISE], stages[DEPTHWISE].plan, line, ring_lines, scratch);
    if (stages[AFTER].step)
      multiply_line(&calls[AFTER], stages[AFTER].plan, line, width->outputs, scratch);
  }
}

static size_t byte_count(const ir_view *view) {
  return ir_view_element_count(view) * sizeof(real);
}

/* Each line reads all of the filter, so that must stay in the cache. */
static bool is_stage(const cpu_compiler *compiler, const ir_step *step, int role) {
  if (!step || !ir_step_is_float_product(step, IR_CONVOLUTION) || step->window.transposed)
    return false;
  const ir_view *filter = &step->inputs[1];
  if (step->inputs[0].sizes[2] > 1 || step->outputs[0].sizes[2] > 1 ||
      byte_count(filter) > compiler->level2_size / 4)
    return false;
  if (role == DEPTHWISE)
    return filter->sizes[0] > 1 && filter->sizes[1] == 1 && filter->sizes[2] == 1 &&
           step->window.dilations[HEIGHT] == 1;
  dense_geometry geometry = dense_describe_convolution(step);
  return geometry.groups == 1 && (role == BEFORE || dense_is_pointwise(&geometry));
}

/* A pointwise convolution arrives as a matmul. This turns it back, given the depthwise stage's
 * tensor on its side, and returns any other step as it is. */
static const ir_step *as_convolution(const ir_step *step, const ir_view *image,
                                     dense_draft *draft) {
  if (!step || !ir_step_is_float_product(step, IR_MATMUL) || step->inputs[0].rank != 3 ||
      step->inputs[0].sizes[0] != 1 || !dense_is_readable(&step->inputs[0], 2))
    return step;
  dense_start_draft(draft, step);
  for (uint32_t i = 0; i < ir_step_view_count(step); i++) {
    ir_view *view = ir_step_view(&draft->step, i), pixels;
    if (view == &draft->inputs[1]) continue;
    uint32_t sizes[] = {image->sizes[0], 1, image->sizes[3], image->sizes[4], view->sizes[2]};
    if (view->sizes[1] != shape_element_count(4, sizes) ||
        !ir_view_reshape(view, 5, sizes, &pixels))
      return step;
    *view = ir_view_permute(&pixels, 5, (const uint32_t[]){0, 4, 1, 2, 3});
  }
  draft->inputs[1] = ir_view_permute(&step->inputs[1], 6,
                                     (const uint32_t[]){0, 2, 1, PML_NONE, PML_NONE, PML_NONE});
  draft->step.kind = IR_CONVOLUTION;
  draft->step.window = (ir_window){{1, 1, 1}, {1, 1, 1}, {1, 1, 1}};
  return &draft->step;
}

static uint32_t count_later_reads(const cpu_compiler *compiler, uint32_t buffer) {
  uint32_t count = 0;
  for (uint32_t position = compiler->next; position < compiler->steps.count; position++) {
    const ir_step *step = compiler->steps.items[position];
    for (uint32_t i = 0; i < ir_step_read_count(step); i++)
      count += ir_step_read(step, i)->buffer == buffer;
  }
  return count;
}

/* Whether the tensor between two steps is theirs alone, and has its channels last with no gaps. */
static bool can_hide(const cpu_compiler *compiler, const ir_step *writer, const ir_step *reader) {
  const ir_view *view = &writer->outputs[0];
  ir_view stored = ir_view_permute(view, 5, (const uint32_t[]){0, 2, 3, 4, 1});
  return view->type == REAL_TYPE && ir_view_is_dense(&stored) &&
         ir_view_equal(view, &reader->inputs[0]) &&
         ir_is_intermediate(compiler->program, view->buffer) &&
         count_later_reads(compiler, view->buffer) == 1;
}

/* Passes over the steps that prepare weights. Null past the end. */
static const ir_step *find_next(const cpu_compiler *compiler, uint32_t *position) {
  while (*position < compiler->steps.count) {
    const ir_step *step = compiler->steps.items[(*position)++];
    if (ir_step_phase(compiler->program, step) == IR_PHASE_EXECUTE) return step;
  }
  return NULL;
}

/* Hiding a tensor pays if it would not stay in the cache, and if the threads' bands of lines are
 * tall enough that few input lines are made twice. */
static bool is_worthwhile(const cpu_compiler *compiler, const ir_step *depthwise, bool has_before) {
  const ir_view *hidden = has_before ? depthwise->inputs : depthwise->outputs;
  size_t lines = (size_t)hidden->sizes[0] * hidden->sizes[3] / compiler->thread_count;
  size_t taps = depthwise->window.sizes[HEIGHT], stride = depthwise->window.strides[HEIGHT];
  size_t repeated = has_before && taps > stride ? taps - stride : 0;
  return byte_count(hidden) / compiler->thread_count > compiler->level2_size / 4 &&
         lines >= 3 * (repeated + 1);
}

/* Returns the position after the last stage, or 0 if there is no chain. */
static uint32_t find_stages(const cpu_compiler *compiler, const ir_step *first,
                            const ir_step *steps[STAGE_COUNT], dense_draft drafts[STAGE_COUNT]) {
  uint32_t position = compiler->next;
  bool has_before = !is_stage(compiler, first, DEPTHWISE);
  const ir_step *depthwise = steps[DEPTHWISE] = has_before ? find_next(compiler, &position) : first;
  if (!is_stage(compiler, depthwise, DEPTHWISE) || !is_worthwhile(compiler, depthwise, has_before))
    return 0;
  steps[BEFORE] = has_before ? as_convolution(first, depthwise->inputs, &drafts[BEFORE]) : NULL;
  if (has_before &&
      !(is_stage(compiler, steps[BEFORE], BEFORE) && can_hide(compiler, steps[BEFORE], depthwise)))
    return 0;
  uint32_t end = position, input_count = 1;
  steps[AFTER] = as_convolution(find_next(compiler, &position), depthwise->outputs, &drafts[AFTER]);
  if (is_stage(compiler, steps[AFTER], AFTER) && can_hide(compiler, steps[DEPTHWISE], steps[AFTER]))
    end = position;
  else
    steps[AFTER] = NULL;
  for (int i = 0; i < STAGE_COUNT; i++)
    if (steps[i]) input_count += 1 + steps[i]->expression.operand_count;
  return (steps[BEFORE] || steps[AFTER]) && input_count <= CPU_MAX_INPUTS ? end : 0;
}

/* Plans a stage for one thread, and adds its views to `fused`. False means out of memory. */
static bool add_stage(const cpu_compiler *compiler, const ir_step *step, int role, chain *kernel,
                      ir_step *fused) {
  fused->origin = ir_origin_union(compiler->program, fused->origin, step->origin);
  compiler->program->origin = fused->origin;
  cpu_compiler alone = *compiler;
  alone.thread_count = 1;
  dense_draft draft;
  dense_start_draft(&draft, step);
  dense_geometry geometry = dense_describe_convolution(step);
  stage *added = &kernel->stages[role];
  if (role == DEPTHWISE) {
    kernel->geometry = geometry;
    added->plan = dense_plan_depthwise(&alone, &draft, &geometry);
  } else {
    dense_gemm *gemm = dense_suits_strips(compiler, step)
                           ? dense_plan_strips(&alone, &draft, &geometry)
                           : dense_plan_patches(&alone, &draft, &geometry);
    if (!gemm) return false;
    gemm->right_stays_cached = true;
    gemm->target_is_cold &= role == AFTER;
    added->plan = &gemm->plan;
  }
  added->step = ir_keep_step(compiler->program, &draft.step);
  added->first_input = fused->input_count;
  fused->inputs[fused->input_count++] = draft.inputs[draft.step.input_count - 1];
  for (uint32_t i = 0; i < step->expression.operand_count; i++)
    fused->inputs[fused->input_count++] = step->expression.operands[i];
  fused->outputs = step->outputs;
  return added->plan && added->step;
}

static void plan_chain(const cpu_compiler *compiler, chain *kernel) {
  const dense_axis *height = &kernel->geometry.axes[HEIGHT], *width = &kernel->geometry.axes[WIDTH];
  size_t channels = kernel->geometry.groups, images = kernel->geometry.images;
  uint64_t scratch_size = 0, flops = 0;
  for (const stage *current = kernel->stages; current < kernel->stages + STAGE_COUNT; current++) {
    if (!current->step) continue;
    scratch_size = MAX(scratch_size, current->plan->kernel.scratch_size);
    flops += ir_step_flops(current->step);
  }
  kernel->ring_offset = round_up(scratch_size, CPU_CACHE_LINE) / sizeof(real);
  size_t ring_count = kernel->stages[BEFORE].step ? height->taps * width->inputs * channels : 0;
  kernel->line_offset = kernel->ring_offset + round_up(ring_count, LINE_ELEMENTS);

  dense_plan *plan = &kernel->plan;
  plan->grid = (dense_grid){images, height->outputs, 1, height->outputs, 1};
  double per_line = dense_multiply_cycles(flops / 2 / images / height->outputs);
  dense_share_grid(compiler, plan, 1, (dense_costs){.per_row = per_line, .per_column = per_line});
  dense_set_worker(plan, convolve_lines, "convolution.chain",
                   kernel->line_offset + width->outputs * channels);
  plan->kernel.flops = flops;
}

bool dense_try_chain(cpu_compiler *compiler, const ir_step *step) {
  const ir_step *steps[STAGE_COUNT];
  dense_draft drafts[STAGE_COUNT];
  bool allowed = dense_allows_shortcuts(compiler) &&
                 ir_step_phase(compiler->program, step) == IR_PHASE_EXECUTE;
  uint32_t end = allowed ? find_stages(compiler, step, steps, drafts) : 0;
  chain *kernel = end ? CPU_NEW(compiler, chain) : NULL;
  if (!kernel) return false;
  for (; compiler->next < end; compiler->next++) {
    ir_step *passed = compiler->steps.items[compiler->next];
    if (ir_step_phase(compiler->program, passed) != IR_PHASE_EXECUTE)
      ir_append(compiler->program, passed);
  }
  ir_view inputs[CPU_MAX_INPUTS] = {steps[steps[BEFORE] ? BEFORE : DEPTHWISE]->inputs[0]};
  ir_step fused = {IR_CUSTOM, 1, 1, inputs};
  for (int role = 0; role < STAGE_COUNT; role++)
    if (steps[role] && !add_stage(compiler, steps[role], role, kernel, &fused)) return true;
  plan_chain(compiler, kernel);
  cpu_emit(compiler, &fused, &kernel->plan.kernel);
  return true;
}
