/* Dynamic quantization comes as five steps, which would take seven dispatches and four barriers.
 * dynamic_quantize.kernel does them in one dispatch or two, by the steps' own expressions. */
#include "providers/common/edit.h"
#include "providers/gpu/primitives/primitives.h"

enum { LEAST, GREATEST, SCALE, ZERO, STEPS };
enum { LOADS = 4, MOST_LONE_TURNS = 2, OWN_TENSORS = 6 };

static bool is_scalar(const ir_view *view) {
  return ir_view_element_count(view) == 1;
}

static bool finds_extreme(const ir_step *step, pml_reduce_function function) {
  return step->kind == IR_REDUCE && step->reduction.function == function &&
         is_scalar(step->outputs) && step->outputs->type == PML_FLOAT32 &&
         ir_register_type(step->inputs->type) == PML_FLOAT32;
}

static bool is_result_of(const ir_view *view, const ir_step *step) {
  ir_view distinct = ir_view_without_repeats(view);
  return view->buffer == step->outputs->buffer && view->type == step->outputs->type &&
         view->offset == step->outputs->offset && is_scalar(&distinct);
}

/* Gives each operand of a map its role: `first_role` or the next for the results of the two steps
 * from `earlier` on, else PML_NONE. False if it reads what the five steps write in any other way.
 */
static bool find_roles(ir_step *const *steps, uint32_t map, uint32_t earlier, uint32_t first_role,
                       uint32_t *out_roles) {
  const ir_expression *body = &steps[map]->expression;
  for (uint32_t i = 0; i < body->operand_count; i++) {
    const ir_view *operand = &body->operands[i];
    out_roles[i] = PML_NONE;
    for (uint32_t pair = 0; pair < 2; pair++)
      if (is_result_of(operand, steps[earlier + pair])) out_roles[i] = first_role + pair;
    for (uint32_t writer = LEAST; writer <= STEPS && out_roles[i] == PML_NONE; writer++)
      if (operand->buffer == steps[writer]->outputs->buffer) return false;
    if (data_type_size(operand->type) > 4) return false;
  }
  return true;
}

/* The scale and the zero point take the range as their first two values, and the elements take
 * those two as their last. */
static bool find_map_roles(ir_step *const *steps, uint32_t map, uint32_t *out_roles) {
  return map == STEPS ? find_roles(steps, map, SCALE, 1, out_roles)
                      : find_roles(steps, map, LEAST, 0, out_roles);
}

bool gpu_is_dynamic_quantization(const gpu_compiler *compiler, ir_step *const *steps,
                                 uint32_t count) {
  if (count < GPU_DYNAMIC_QUANTIZATION_STEPS || !finds_extreme(steps[LEAST], PML_REDUCE_MIN) ||
      !finds_extreme(steps[GREATEST], PML_REDUCE_MAX))
    return false;
  const ir_view *source = steps[LEAST]->inputs, *result = steps[STEPS]->outputs;
  uint32_t tensor_count = OWN_TENSORS, roles[IR_MAX_OPERANDS];
  for (uint32_t map = SCALE; map <= STEPS; map++)
    if (steps[map]->kind != IR_MAP) return false;
  for (uint32_t map = SCALE; map <= STEPS; map++) {
    if (!find_map_roles(steps, map, roles) || !gpu_step_fits(compiler->device, steps[map]) ||
        steps[map]->outputs->buffer == source->buffer)
      return false;
    for (uint32_t i = 0; i < steps[map]->expression.operand_count; i++)
      tensor_count += roles[i] == PML_NONE;
  }
  uint64_t element_count = ir_view_element_count(source);
  return ir_view_equal(source, steps[GREATEST]->inputs) &&
         ir_step_phase(compiler->program, steps[LEAST]) == IR_PHASE_EXECUTE &&
         gpu_step_fits(compiler->device, steps[LEAST]) && element_count % 4 == 0 &&
         element_count == ir_view_element_count(result) && data_type_size(result->type) == 1 &&
         is_scalar(steps[SCALE]->outputs) && steps[SCALE]->outputs->type == PML_FLOAT32 &&
         is_scalar(steps[ZERO]->outputs) && data_type_size(steps[ZERO]->outputs->type) == 1 &&
         gpu_can_bind(compiler->device, tensor_count);
}

/* `source` and `parts` may be absent. */
static gpu_kernel *begin_range(gpu_compiler *compiler, uint64_t run_count, const ir_view *source,
                               const ir_view *parts, gpu_access parts_access) {
  uint32_t group_size = gpu_group_size(compiler);
  gpu_kernel *kernel = gpu_kernel_begin(compiler, "dynamic_quantize", PML_FLOAT32, group_size);
  gpu_kernel_use(kernel, compiler->device->capabilities.features & GPU_SUBGROUPS);
  gpu_kernel_define(kernel, "LOADS", LOADS);
  gpu_kernel_define(kernel, "step_bits", 0);
  gpu_kernel_define(kernel, "lane_bits", __builtin_ctz(group_size));
  gpu_kernel_argument(kernel, "run_count", (int64_t)run_count);
  gpu_kernel_argument(kernel, "part_count", parts->sizes[0]);
  gpu_kernel_tensor(kernel, "source", source, GPU_READ, &(gpu_axes){1, {source->rank}});
  gpu_kernel_tensor(kernel, "parts", parts, parts_access, NULL);
  return kernel;
}

pml_status gpu_lower_dynamic_quantization(gpu_compiler *compiler, ir_step *const *steps) {
  static const char *const names[] = {[SCALE] = "scale", [ZERO] = "zero", [STEPS] = "steps"};
  ir_view source = steps[LEAST]->inputs[0], parts = {0};
  uint32_t group_size = gpu_group_size(compiler);
  uint64_t run_count = ir_view_element_count(&source) / 4;
  uint64_t turns = divide_up(run_count, (uint64_t)LOADS * group_size);
  if (turns > MOST_LONE_TURNS) {
    const uint32_t sizes[] = {(uint32_t)MIN(turns, group_size), 2};
    parts = ir_new_tensor(compiler->program, PML_FLOAT32, 2, sizes);
    gpu_kernel *kernel = begin_range(compiler, run_count, &source, &parts, GPU_WRITE);
    gpu_kernel_name(kernel, "range parts");
    gpu_kernel_tensor(kernel, "result", NULL, GPU_WRITE, NULL);
    TRY(gpu_kernel_emit(kernel, sizes[0], 1, 1));
    source = (ir_view){0};
  }

  gpu_kernel *kernel = begin_range(compiler, run_count, &source, &parts, GPU_READ);
  uint32_t items = run_count < gpu_busy_invocations(compiler->device) ? 1 : LOADS;
  gpu_kernel_define(kernel, "ITEMS", items);
  gpu_partial_expression bodies[GPU_DYNAMIC_QUANTIZATION_STEPS];
  for (uint32_t map = SCALE; map <= STEPS; map++) {
    uint32_t roles[IR_MAX_OPERANDS];
    find_map_roles(steps, map, roles);
    gpu_replace_operands(&steps[map]->expression, roles, &bodies[map]);
    gpu_kernel_formula(kernel, names[map], &bodies[map].expression,
                       &(gpu_axes){1, {steps[map]->outputs->rank}});
  }
  const ir_view *result = steps[STEPS]->outputs;
  gpu_kernel_tensor(kernel, "result", result, GPU_WRITE | GPU_BITS, &(gpu_axes){1, {result->rank}});
  gpu_kernel_tensor(kernel, "least", steps[LEAST]->outputs, GPU_WRITE, NULL);
  gpu_kernel_tensor(kernel, "greatest", steps[GREATEST]->outputs, GPU_WRITE, NULL);
  gpu_kernel_tensor(kernel, "scale_result", steps[SCALE]->outputs, GPU_WRITE, NULL);
  gpu_kernel_tensor(kernel, "zero_result", steps[ZERO]->outputs, GPU_WRITE | GPU_BITS, NULL);
  return gpu_kernel_emit(kernel, divide_up(run_count, (uint64_t)items * group_size), 1, 1);
}
