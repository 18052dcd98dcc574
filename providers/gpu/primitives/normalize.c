/* Softmax and the normalizations. A row that fits a group's registers is read once; a longer one is
 * read for the statistics of its parts, and again to be normalized. */
#include "providers/common/canonical.h"
#include "providers/gpu/primitives/lanes.h"

enum { MOST_ITEMS = 8, LARGEST_GROUP = 1024 };

/* Statistics {2, row, part}, and the elements that each part stands for. */
typedef struct statistics {
  ir_view view;
  uint64_t part_length;
} statistics;

static void choose_lanes(const gpu_compiler *compiler, gpu_rows *rows) {
  uint64_t runs = divide_up(rows->length, 4);
  bool plentiful = rows->count * runs > gpu_busy_invocations(compiler->device);
  uint32_t usual = !plentiful ? 1 : data_type_size(rows->view.type) < 4 ? MOST_ITEMS : 4;
  uint32_t lanes = (uint32_t)power_of_two_above(divide_up(runs, usual));
  uint32_t most = gpu_most_lanes(rows, rows->group_size);
  uint32_t needed = (uint32_t)power_of_two_above(divide_up(runs, MOST_ITEMS));
  uint32_t largest = gpu_group_size_near(compiler, LARGEST_GROUP);
  if (needed > gpu_most_lanes(rows, largest)) {
    rows->lanes = most;
    rows->items = MAX(usual, 4);
    return;
  }
  rows->lanes = MAX(MIN(lanes, most), needed);
  if (rows->lanes > most) rows->group_size *= rows->lanes / most;
  rows->items = (uint32_t)divide_up(runs, rows->lanes);
}

static void define_function(gpu_kernel *kernel, const ir_normalization *normalization) {
  ir_normalization_function f = normalization->function;
  gpu_kernel_define(kernel, "EXPONENTIAL", f == IR_SOFTMAX || f == IR_LOG_SOFTMAX);
  gpu_kernel_define(kernel, "LOGARITHMIC", f == IR_LOG_SOFTMAX);
  gpu_kernel_define(kernel, "CENTERS", f == IR_STANDARDIZE || f == IR_CENTER);
  gpu_kernel_define(kernel, "BY_MEAN_SQUARE", f == IR_STANDARDIZE || f == IR_ROOT_MEAN_SQUARE);
  gpu_kernel_define(kernel, "TAKES_ABS", f == IR_L1_NORMALIZE);
  gpu_kernel_real(kernel, "epsilon", normalization->epsilon);
}

/* Either of `parts` and `found` may be null. With both, it merges the parts into one. */
static pml_status emit_pass(gpu_compiler *compiler, const ir_step *step, const gpu_rows *rows,
                            const statistics *parts, const statistics *found) {
  static const char *const names[] = {
      [IR_SOFTMAX] = "softmax",           [IR_LOG_SOFTMAX] = "log_softmax",
      [IR_STANDARDIZE] = "standardize",   [IR_CENTER] = "center",
      [IR_ROOT_MEAN_SQUARE] = "rms_norm", [IR_L1_NORMALIZE] = "l1_norm",
      [IR_L2_NORMALIZE] = "l2_norm"};
  const gpu_axes plain = {3, {1, 1, 1}}, axes = gpu_row_axes(&rows->view, rows->row_rank);
  gpu_kernel *kernel = gpu_rows_begin(compiler, "normalize", rows, !parts || !found);
  gpu_kernel_name(kernel, "%s%s", names[step->normalization.function], found ? " statistics" : "");
  define_function(kernel, &step->normalization);
  gpu_kernel_define(kernel, "STRICT", ir_is_strict(step->origin));
  gpu_kernel_define(kernel, "FETCHES_EARLY", !found && rows->wide && rows->items == 1);
  gpu_kernel_tensor(kernel, "parts", parts ? &parts->view : NULL, GPU_READ, &plain);
  gpu_kernel_tensor(kernel, "found", found ? &found->view : NULL, GPU_WRITE, &plain);
  if (parts) {
    gpu_kernel_argument(kernel, "part_count", parts->view.sizes[2]);
    gpu_kernel_argument(kernel, "part_length", (int64_t)parts->part_length);
  }
  if (!found) gpu_kernel_epilogue(kernel, step, &axes);
  uint64_t held = 4 * rows->items * rows->lanes;
  return gpu_rows_emit(kernel, rows, parts && found ? 1 : divide_up(rows->length, held));
}

static statistics new_statistics(gpu_compiler *compiler, const gpu_rows *rows,
                                 uint64_t part_length) {
  ir_view like = {
      .rank = 3,
      .sizes = {2, (uint32_t)rows->count, (uint32_t)divide_up(rows->length, part_length)}};
  const uint32_t order[] = {0, 1 + rows->across, 2 - rows->across};
  return (statistics){
      ir_new_tensor_like(compiler->program, &like, ir_register_type(rows->view.type), order),
      part_length};
}

/* Finds the index of each row's maximum, and compares every position with it. It has no epilogue.
 */
static pml_status lower_hardmax(gpu_compiler *compiler, const ir_step *step) {
  ir_view output = step->outputs[0], shape = output;
  uint32_t row_rank = step->normalization.row_rank, outer_rank = output.rank - row_rank;
  for (uint32_t axis = outer_rank; axis < output.rank; axis++) shape.sizes[axis] = 1;
  ir_view winners = ir_new_tensor_like(compiler->program, &shape, PML_INT32, NULL);
  TRY(gpu_lower_step(compiler, &(ir_step){IR_REDUCE, 1, 1, step->inputs, &winners,
                                          .reduction = {row_rank, PML_REDUCE_ARGMAX}}));

  ir_view positions = ir_view_dense(IR_COUNTER, PML_INT32, row_rank, output.sizes + outer_rank);
  ir_view operands[] = {ir_view_broadcast(&winners, output.rank, output.sizes),
                        ir_view_broadcast(&positions, output.rank, output.sizes)};
  ir_instruction instructions[] = {
      {IR_LOAD, PML_INT32, .operand = 0},
      {IR_LOAD, PML_INT32, .operand = 1},
      {IR_EQUAL, PML_UINT32, .arguments = {0, 1}},
      {IR_CONVERT, ir_register_type(output.type), output.type, .arguments = {2}}};
  ir_step map = {IR_MAP,  0,
                 1,       NULL,
                 &output, {COUNT_OF(instructions), COUNT_OF(operands), instructions, operands}};
  ir_canonicalize(&map);
  return gpu_lower_step(compiler, &map);
}

pml_status gpu_lower_normalize(gpu_compiler *compiler, const ir_step *step) {
  if (step->normalization.function == IR_HARDMAX) return lower_hardmax(compiler, step);
  gpu_rows rows = gpu_rows_of(compiler, &step->inputs[0], step->normalization.row_rank);
  for (uint32_t i = 1; i < ir_step_view_count(step); i++)
    rows.wide &= data_type_size(ir_step_view(step, i)->type) <= 4;
  choose_lanes(compiler, &rows);
  uint64_t held = 4 * rows.items * rows.lanes;
  if (held >= rows.length) return emit_pass(compiler, step, &rows, NULL, NULL);

  statistics parts = new_statistics(compiler, &rows, held);
  TRY(emit_pass(compiler, step, &rows, NULL, &parts));
  if (parts.view.sizes[2] > 2 * rows.lanes) {
    statistics whole = new_statistics(compiler, &rows, rows.length);
    TRY(emit_pass(compiler, step, &rows, &parts, &whole));
    parts = whole;
  }
  return emit_pass(compiler, step, &rows, &parts, NULL);
}
