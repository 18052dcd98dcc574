/* Reductions and scans. Rows that are too few to fill the device are cut into parts. */
#include "providers/gpu/primitives/lanes.h"

enum { ITEMS = 4, LANE_RUN = 4 * ITEMS, MOST_TURNS = 256, SCAN_LANES = 32 };

/* One pass over rows. A reduction in parts has two. */
typedef struct pass {
  pml_reduce_function function;
  bool is_first, is_last, backwards;
  uint64_t whole_length, part_length;
  ir_view totals, indices, places; /* each may be absent */
  uint32_t result_row_rank;
} pass;

static bool finds_index(pml_reduce_function function) {
  return function == PML_REDUCE_ARGMAX || function == PML_REDUCE_ARGMIN;
}

/* Lanes that read whole cache lines, and more where the device would otherwise be idle. */
static void choose_lanes(const gpu_device *device, gpu_rows *rows, uint64_t length) {
  uint64_t count = rows->count * divide_up(rows->length, length);
  uint32_t most = gpu_most_lanes(rows, rows->group_size);
  rows->lanes = rows->across ? 1 : (uint32_t)MIN(power_of_two_above(length / LANE_RUN), 32);
  while (rows->lanes < most && rows->lanes * 4 < length &&
         count * rows->lanes < 2 * gpu_busy_invocations(device))
    rows->lanes *= 2;
  rows->items = rows->small || length <= rows->lanes * 4 ? 1 : ITEMS;
}

static void define_function(gpu_kernel *kernel, const pass *p) {
  pml_reduce_function f = p->function;
  gpu_kernel_define(kernel, "FINDS_MAX", f == PML_REDUCE_MAX || f == PML_REDUCE_ARGMAX);
  gpu_kernel_define(kernel, "FINDS_MIN", f == PML_REDUCE_MIN || f == PML_REDUCE_ARGMIN);
  gpu_kernel_define(kernel, "FINDS_INDEX", finds_index(f));
  gpu_kernel_define(kernel, "MULTIPLIES", f == PML_REDUCE_MULTIPLY);
  gpu_kernel_define(kernel, "EXPONENTIAL", f == PML_REDUCE_LOG_SUM_EXP);
  gpu_kernel_define(kernel, "TAKES_ABS", p->is_first && f == PML_REDUCE_L1);
  gpu_kernel_define(kernel, "SQUARES",
                    p->is_first && (f == PML_REDUCE_L2 || f == PML_REDUCE_SUM_SQUARE));
  gpu_kernel_define(kernel, "TAKES_ROOT", p->is_last && f == PML_REDUCE_L2);
  gpu_kernel_define(kernel, "TAKES_LOG", p->is_last && f == PML_REDUCE_LOG_SUM);
  gpu_kernel_define(kernel, "AVERAGES", p->is_last && f == PML_REDUCE_AVERAGE);
  if (p->is_last && f == PML_REDUCE_AVERAGE)
    gpu_kernel_real(kernel, "divisor", (double)p->whole_length);
  if (finds_index(f)) gpu_kernel_argument(kernel, "backwards", p->backwards);
}

static pml_status emit_pass(gpu_compiler *compiler, gpu_rows rows, const pass *p) {
  choose_lanes(compiler->device, &rows, p->part_length);
  gpu_kernel *kernel = gpu_rows_begin(compiler, "reduce", &rows, true);
  gpu_kernel_name(kernel, "reduce%s", !p->is_last ? " parts" : "");
  define_function(kernel, p);
  gpu_kernel_argument(kernel, "part_length", (int64_t)p->part_length);
  gpu_axes axes =
      gpu_row_axes(ir_view_present(&p->totals) ? &p->totals : &p->indices, p->result_row_rank);
  gpu_kernel_tensor(kernel, "totals", &p->totals, GPU_WRITE, &axes);
  gpu_kernel_tensor(kernel, "indices", &p->indices, GPU_WRITE | GPU_INDEX, &axes);
  gpu_kernel_tensor(kernel, "places", &p->places, GPU_READ | GPU_INDEX, &(gpu_axes){2, {1, 1}});
  return gpu_rows_emit(kernel, &rows, divide_up(rows.length, p->part_length));
}

/* A multiple of what the lanes take in one turn, or the whole row if that is done as quickly. */
static uint64_t choose_part_length(const gpu_device *device, const gpu_rows *rows,
                                   uint32_t most_whole_turns) {
  uint64_t turn = (uint64_t)rows->lanes * LANE_RUN, turns = divide_up(rows->length, turn);
  uint64_t busy = gpu_busy_invocations(device), invocations = rows->count * rows->lanes;
  if (turns <= most_whole_turns || (invocations >= busy / 4 && turns <= MOST_TURNS))
    return rows->length;
  return MIN(divide_up(turns, divide_up(4 * busy, invocations)), MOST_TURNS) * turn;
}

pml_status gpu_lower_reduce(gpu_compiler *compiler, const ir_step *step) {
  const gpu_device *device = compiler->device;
  const ir_reduction *reduction = &step->reduction;
  bool indexed = finds_index(reduction->function);
  ir_view input = step->inputs[0];
  for (uint32_t i = 1; i <= reduction->row_rank && reduction->last_tie_wins; i++)
    input = ir_view_reverse(&input, input.rank - i);
  gpu_rows rows = gpu_rows_of(compiler, &input, reduction->row_rank);
  choose_lanes(device, &rows, rows.length);

  pass last = {reduction->function,
               true,
               true,
               reduction->last_tie_wins,
               rows.length,
               rows.length,
               .result_row_rank = reduction->row_rank};
  *(indexed ? &last.indices : &last.totals) = step->outputs[0];
  uint64_t part_length = choose_part_length(device, &rows, 4);
  if (part_length < rows.length) {
    uint64_t part_count = divide_up(rows.length, part_length);
    pass first = {reduction->function,
                  true,
                  false,
                  last.backwards,
                  .part_length = part_length,
                  .totals =
                      gpu_new_parts(compiler, &rows, ir_register_type(input.type), part_count),
                  .result_row_rank = 1};
    if (indexed)
      first.indices = last.places = gpu_new_parts(compiler, &rows, PML_INT32, part_count);
    TRY(emit_pass(compiler, rows, &first));
    rows = gpu_rows_of(compiler, &first.totals, 1);
    last.is_first = false;
    last.part_length = part_count;
  }
  return emit_pass(compiler, rows, &last);
}

/* What comes before each part of each row. */
static pml_status emit_carries(gpu_compiler *compiler, const gpu_rows *rows, bool product,
                               uint64_t part_length, ir_view *out_carries) {
  pml_data_type type = ir_register_type(rows->view.type);
  uint64_t part_count = divide_up(rows->length, part_length);
  pass sums = {product ? PML_REDUCE_MULTIPLY : PML_REDUCE_SUM, true, .part_length = part_length,
               .totals = gpu_new_parts(compiler, rows, type, part_count), .result_row_rank = 1};
  *out_carries = gpu_new_parts(compiler, rows, type, part_count);
  TRY(emit_pass(compiler, *rows, &sums));
  return gpu_lower_scan(
      compiler, &(ir_step){IR_SCAN, 1, 1, &sums.totals, out_carries, .scan = {product, true}});
}

pml_status gpu_lower_scan(gpu_compiler *compiler, const ir_step *step) {
  gpu_rows rows = gpu_rows_of(compiler, &step->inputs[0], 1);
  choose_lanes(compiler->device, &rows, rows.length);
  if (rows.count * SCAN_LANES >= gpu_busy_invocations(compiler->device) / 4 ||
      rows.length > 4 * LANE_RUN * (uint64_t)rows.lanes)
    rows.lanes = MIN(rows.lanes, SCAN_LANES);
  uint64_t part_length = choose_part_length(compiler->device, &rows, 8);
  ir_view carries = {0};
  if (part_length < rows.length)
    TRY(emit_carries(compiler, &rows, step->scan.product, part_length, &carries));

  gpu_axes axes = gpu_row_axes(&step->outputs[0], 1);
  gpu_kernel *kernel = gpu_rows_begin(compiler, "scan", &rows, true);
  gpu_kernel_define(kernel, "MULTIPLIES", step->scan.product);
  gpu_kernel_argument(kernel, "exclusive", step->scan.exclusive);
  gpu_kernel_argument(kernel, "part_length", (int64_t)part_length);
  gpu_kernel_tensor(kernel, "carries", &carries, GPU_READ, &(gpu_axes){2, {1, 1}});
  gpu_kernel_tensor(kernel, "result", &step->outputs[0], GPU_WRITE, &axes);
  return gpu_rows_emit(kernel, &rows, divide_up(rows.length, part_length));
}
