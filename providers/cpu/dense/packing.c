#include "providers/cpu/dense/packing.h"

#include "base/shape.h"
#include "providers/cpu/rewrite/rewrite.h"

typedef struct packing {
  cpu_kernel kernel;
  uint32_t column_axis, task_count;
  size_t panel_count, panels_per_matrix, depth;
} packing;

void dense_pack_panel(real *panel, const cpu_tile *from, pml_data_type type, size_t depth,
                      size_t columns) {
  if (columns < PANEL) memset(panel, 0, depth * PANEL * sizeof(real));
  cpu_load_tile(panel, PANEL, from, type, depth, columns);
}

static void pack_half_panel(uint16_t *panel, const cpu_tile *from, size_t depth, size_t columns) {
  if (columns < PANEL) memset(panel, 0, depth * PANEL * sizeof *panel);
  cpu_copy_tile(&(cpu_tile){panel, PANEL, 1}, from, sizeof *panel, depth, columns);
}

static real times_zero(const real *panel, size_t depth) {
  vreal sums[2] = {0};
  for (const real *row = panel; row < panel + depth * PANEL; row += PANEL) {
    UNROLL for (int v = 0; v < 2; v++) sums[v] += real_load(row + v * LANES) * 0;
  }
  return real_sum(sums[0] + sums[1]);
}

static void pack_panels(const void *context, uint32_t task, uint32_t thread) {
  (void)thread;
  const cpu_call *call = context;
  const packing *plan = call->kernel;
  const ir_view *source = &call->step->inputs[0];
  uint32_t axis = plan->column_axis, last = source->rank - 1;
  size_t run = source->sizes[last];
  real *panels = call->outputs[0];
  bool half = real_is_half(call->step->outputs[0].type);
  size_t end = cpu_share_start(plan->panel_count, plan->task_count, task + 1);
  for (size_t panel = cpu_share_start(plan->panel_count, plan->task_count, task); panel < end;
       panel++) {
    size_t column = panel % plan->panels_per_matrix * PANEL;
    ptrdiff_t start = dense_offset(source, 0, axis, panel / plan->panels_per_matrix) +
                      (ptrdiff_t)column * source->strides[axis];
    for (size_t k = 0; k < plan->depth; k += run) {
      ptrdiff_t offset = start + dense_offset(source, axis + 1, last - axis - 1, k / run);
      cpu_tile from = {(char *)call->inputs[0] + offset * data_type_size(source->type),
                       source->strides[last], source->strides[axis]};
      size_t to = (panel * plan->depth + k) * PANEL;
      size_t columns = MIN(PANEL, source->sizes[axis] - column);
      if (half)
        pack_half_panel((uint16_t *)call->outputs[0] + to, &from, run, columns);
      else
        dense_pack_panel(panels + to, &from, source->type, run, columns);
    }
    if (half) continue;
    real *marks = panels + plan->panel_count * plan->depth * PANEL;
    marks[panel] = times_zero(panels + panel * plan->depth * PANEL, plan->depth);
  }
}

static void run_packing(const cpu_call *call) {
  cpu_parallel(call, ((const packing *)call->kernel)->task_count, pack_panels, call);
}

static ir_view emit_packing(cpu_compiler *compiler, const ir_view *source, uint32_t depth_rank,
                            bool half) {
  packing *plan = CPU_NEW(compiler, packing);
  if (!plan) return *source;
  uint32_t axis = source->rank - depth_rank - 1;
  plan->kernel = dense_kernel(run_packing, "pack", 0);
  plan->kernel.flush_subnormals = false;
  plan->column_axis = axis;
  plan->depth = shape_element_count(depth_rank, source->sizes + axis + 1);
  plan->panels_per_matrix = divide_up(source->sizes[axis], PANEL);
  plan->panel_count = shape_element_count(axis, source->sizes) * plan->panels_per_matrix;
  plan->task_count = cpu_task_count(compiler, plan->panel_count, ir_view_element_count(source));

  ir_view input = *source, *inputs = &input;
  ir_views_coalesce(&inputs, 1, axis + 1, depth_rank);
  uint32_t sizes[] = {(uint32_t)plan->panel_count, (uint32_t)plan->depth, PANEL};
  ir_view output = half ? ir_new_tensor(compiler->program, source->type, 3, sizes)
                        : dense_new_buffer(compiler, plan->panel_count * (plan->depth * PANEL + 1));
  ir_step step = {.kind = IR_CUSTOM, .input_count = 1, .output_count = 1};
  step.inputs = inputs;
  step.outputs = &output;
  step.variant[0] = CPU_PACK_PANELS;
  step.variant[CPU_PACK_WIDTH] = PANEL;
  step.variant[CPU_PACK_COLUMN_AXIS] = axis;
  cpu_emit(compiler, &step, &plan->kernel);
  return output;
}

ir_view dense_emit_packing(cpu_compiler *compiler, const ir_view *source, uint32_t depth_rank) {
  return emit_packing(compiler, source, depth_rank, false);
}

ir_view dense_emit_half_packing(cpu_compiler *compiler, const ir_view *source) {
  return emit_packing(compiler, source, 1, true);
}

void dense_use_packed(dense_draft *draft, const ir_view *packed) {
  ir_view *replaced = &draft->inputs[1];
  replaced->buffer = packed->buffer;
  replaced->type = packed->type;
  replaced->offset = packed->offset;
  memset(replaced->strides, 0, sizeof replaced->strides);
  draft->inputs[draft->step.input_count++] = *packed;
}
