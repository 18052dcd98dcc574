/* The time loop of Rnn, Gru and Lstm: see recurrent.kernel. */
#include <math.h>

#include "providers/gpu/primitives/primitives.h"

enum { LONE_GROUP_LANES = 4, MOST_HELD_WEIGHTS = 128, MOST_ENTRIES = 8, STREAMED_ITEMS = 4 };

/* Marks a state that is not written yet. A state of this very value is passed on as zero. */
static const double PENDING = 0x1.2345p-120;

typedef struct loop {
  uint32_t steps, directions, batch, width, gates, phases;
  uint32_t group_size, lanes, items, entries;
  bool resident, polls, shuffles;
} loop;

static uint64_t unit_groups(const loop *l) {
  return divide_up(l->width, l->group_size / l->lanes);
}

static uint64_t group_count(const loop *l) {
  return unit_groups(l) * divide_up(l->batch, l->entries) * l->directions;
}

/* How many elements of the state each invocation brings into shared memory. */
static uint64_t staged_items(const loop *l) {
  return divide_up((uint64_t)l->entries * l->items * l->lanes, l->group_size);
}

/* Several resident groups must all run at once, and hold their weights and the state. */
static bool try_resident_groups(const gpu_device *device, pml_data_type type, loop *l) {
  if (!gpu_has(device, GPU_RESIDENT_GROUPS) || !l->shuffles) return false;
  l->items = (uint32_t)round_up(divide_up(l->width, l->lanes), 2);
  for (l->entries = 1; l->entries <= MIN(MOST_ENTRIES, l->lanes); l->entries *= 2) {
    if (group_count(l) > device->capabilities.compute_units) continue;
    uint64_t staged = staged_items(l) * l->group_size;
    uint64_t states = (uint64_t)l->steps * l->phases * l->directions * l->batch * l->width;
    return 4 * l->items <= MOST_HELD_WEIGHTS && states < gpu_max_span(device, type) &&
           staged * data_type_size(type) <= device->capabilities.max_shared_bytes;
  }
  return false;
}

static loop plan_loop(const gpu_compiler *compiler, const ir_step *step) {
  const gpu_device *device = compiler->device;
  const ir_view *gates = &step->inputs[IR_RECURRENT_GATES];
  const ir_recurrence *recurrence = &step->recurrence;
  uint32_t width = step->inputs[IR_RECURRENT_WEIGHTS].sizes[2];
  loop l = {gates->sizes[0],
            gates->sizes[1],
            gates->sizes[2],
            width,
            gates->sizes[3] / width,
            .phases = recurrence->cell == IR_GRU && !recurrence->linear_before_reset ? 2 : 1,
            .group_size = gpu_group_size(compiler),
            .lanes = LONE_GROUP_LANES,
            .entries = 1,
            .shuffles = gpu_has(device, GPU_SUBGROUPS) && gates->type == PML_FLOAT32 &&
                        device->capabilities.subgroup_size >= LONE_GROUP_LANES};
  if (unit_groups(&l) == 1) {
    l.resident = true;
    l.items = (uint32_t)MAX(power_of_two_above(divide_up(width, l.lanes)), 4);
    l.group_size =
        MAX(l.items * l.lanes * l.lanes, l.shuffles ? device->capabilities.subgroup_size : 0);
    return l;
  }
  l.lanes = l.shuffles ? MIN(device->capabilities.subgroup_size, 32) : 16;
  l.resident = l.polls = try_resident_groups(device, gates->type, &l);
  if (l.resident) return l;
  l.items = STREAMED_ITEMS;
  l.entries = l.batch == 1 ? 1 : MIN(l.batch < 32 ? 4 : MOST_ENTRIES, l.lanes);
  return l;
}

static void define_cell(gpu_kernel *kernel, const ir_recurrence *recurrence, const loop *l) {
  static const char *const names[2][3] = {
      {"first_activation_of_0", "second_activation_of_0", "third_activation_of_0"},
      {"first_activation_of_1", "second_activation_of_1", "third_activation_of_1"}};
  for (uint32_t direction = 0; direction < l->directions; direction++)
    for (uint32_t i = 0; i < 3 && recurrence->activations[direction][i]; i++)
      gpu_kernel_function(kernel, names[direction][i], recurrence->activations[direction][i]);
  gpu_kernel_define(kernel, "GATES", l->gates);
  gpu_kernel_define(kernel, "PHASES", l->phases);
  gpu_kernel_define(kernel, "BIDIRECTIONAL", l->directions == 2);
  gpu_kernel_define(kernel, "CLIPS", !isinf(recurrence->clip));
  gpu_kernel_real(kernel, "threshold", isinf(recurrence->clip) ? 0 : recurrence->clip);
  gpu_kernel_argument(kernel, "coupled", recurrence->couple_input_forget);
  gpu_kernel_argument(kernel, "backwards", recurrence->direction == PML_RECURRENT_BACKWARD);
}

static void define_loop(gpu_kernel *kernel, const loop *l) {
  if (l->shuffles) gpu_kernel_use(kernel, GPU_SUBGROUPS);
  if (!l->resident) gpu_kernel_repeat(kernel, l->steps * l->phases);
  gpu_kernel_define(kernel, "RESIDENT", l->resident);
  gpu_kernel_define(kernel, "POLLS", l->polls);
  gpu_kernel_define(kernel, "LANES", l->lanes);
  gpu_kernel_define(kernel, "LANE_BITS", __builtin_ctz(l->lanes));
  gpu_kernel_define(kernel, "ITEMS", l->items);
  gpu_kernel_define(kernel, "ENTRIES", l->entries);
  gpu_kernel_define(kernel, "STAGED_ITEMS", (int64_t)staged_items(l));
  gpu_kernel_argument(kernel, "step_count", l->steps);
  gpu_kernel_argument(kernel, "batch", l->batch);
  gpu_kernel_argument(kernel, "width", l->width);
  gpu_kernel_real(kernel, "pending", PENDING);
}

static void bind(gpu_kernel *kernel, const char *name, const ir_view *view, gpu_access access) {
  gpu_kernel_tensor(kernel, name, view, access, &(gpu_axes){view->rank, {1, 1, 1, 1}});
}

static ir_view new_states(gpu_compiler *compiler, const loop *l, pml_data_type type,
                          uint32_t slots) {
  return ir_new_tensor(compiler->program, type, 4,
                       (const uint32_t[]){slots, l->directions, l->batch, l->width});
}

pml_status gpu_lower_recurrent(gpu_compiler *compiler, const ir_step *step) {
  static const char *const inputs[IR_RECURRENT_INPUT_COUNT] = {
      "gates", "weights", "bias", "hidden", "cell", "lengths", "peephole"};
  static const char *const outputs[IR_RECURRENT_OUTPUT_COUNT] = {"sequence", "last_hidden",
                                                                 "last_cell"};
  static const char *const cells[] = {[IR_RNN] = "rnn", [IR_GRU] = "gru", [IR_LSTM] = "lstm"};
  pml_data_type type = step->inputs[IR_RECURRENT_GATES].type;
  loop l = plan_loop(compiler, step);
  ir_view states = {0}, carried = {0};
  if (l.polls) {
    states = new_states(compiler, &l, type, l.steps * l.phases);
    TRY(gpu_emit_fill(compiler, &states, PENDING));
  } else if (!l.resident) {
    states = new_states(compiler, &l, type, 2);
    carried = new_states(compiler, &l, type, 2);
  }

  gpu_kernel *kernel = gpu_kernel_begin(compiler, "recurrent", type, l.group_size);
  gpu_kernel_name(kernel, "%s %s", cells[step->recurrence.cell],
                  l.resident ? "resident" : "stepped");
  if (gpu_is_small(&step->inputs[IR_RECURRENT_GATES])) gpu_kernel_generalize(kernel);
  define_cell(kernel, &step->recurrence, &l);
  define_loop(kernel, &l);
  /* A few entries of the batch share each load of a weight. */
  gpu_kernel_work(kernel, ir_step_flops(step) * (l.resident ? 1 : GPU_WORK_PER_BYTE));
  for (uint32_t i = 0; i < IR_RECURRENT_INPUT_COUNT; i++)
    bind(kernel, inputs[i], &step->inputs[i],
         GPU_READ | (i == IR_RECURRENT_LENGTHS ? GPU_INDEX : 0));
  for (uint32_t i = 0; i < IR_RECURRENT_OUTPUT_COUNT; i++)
    bind(kernel, outputs[i], &step->outputs[i], GPU_WRITE);
  bind(kernel, "states", &states, GPU_READ | GPU_WRITE | (l.polls ? GPU_POLLED : 0));
  bind(kernel, "carried", &carried, GPU_READ | GPU_WRITE);
  return gpu_kernel_emit(kernel, unit_groups(&l), divide_up(l.batch, l.entries), l.directions);
}
