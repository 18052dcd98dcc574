/* Lays out and emits thin_product.kernel. */
#include "providers/gpu/dense/attention.h"
#include "providers/gpu/dense/blocks.h"
#include "providers/gpu/dense/gemm_operands.h"
#include "providers/gpu/dense/thin.h"
#include "providers/gpu/primitives/primitives.h"
#include "providers/gpu/workspace.h"

/* Timed on an H200. More threads repeat the work before and after the sums, and gain nothing. */
enum { LEAST_THREADS = 64, MOST_THREADS = 256, LEAST_LOADS = 4, MOST_LOADS = 16, MOST_ITEMS = 8 };
enum { MOST_UNITS = 2, MOST_STRIPS = 4 }; /* of blockwise weights, in a step and in a run */
enum { PIECE_BYTES = 16, SHORT_LEFT = 2048 /* such an operand is staged even as it is */ };

/* The kernel explains these. */
typedef struct thin_layout {
  uint32_t rows, depth, columns, piece_columns;
  uint32_t sides, column_threads, threads, slices, loads, groups;
  uint32_t staged_count, staged_pitch, share_pitch, teams;
} thin_layout;

/* The widest runs of columns that keep most of the device busy. */
static void choose_runs(const gemm_device *device, const thin_product *thin, thin_layout *out) {
  out->sides = thin->gap >= out->piece_columns ? 2 : 1;
  uint32_t side_columns = out->columns / (thin->twin ? 1 : out->sides);
  uint32_t run = is_blockwise(thin->step) ? MOST_STRIPS * BLOCKS_STRIP_COLUMNS : GEMM_PANEL_COLUMNS;
  while (run > out->piece_columns &&
         ((out->sides == 2 && thin->gap % run) || out->rows * out->sides * run > out->threads ||
          3 * divide_up(side_columns, run) < 2 * (uint64_t)device->compute_units))
    run /= 2;
  out->column_threads = run / out->piece_columns;
  out->groups = (uint32_t)divide_up(side_columns, run);
  out->slices = out->threads / out->sides / out->column_threads;
  out->share_pitch = out->rows * out->sides * run / 4;
}

static bool stages_left(const thin_product *thin, const thin_layout *layout) {
  return thin->norm || thin->attention ||
         (layout->depth % 4 == 0 && layout->rows * (uint64_t)layout->depth <= SHORT_LEFT);
}

static uint32_t loads_of_step(uint32_t loads, uint32_t most) {
  return (uint32_t)divide_up(loads, divide_up(loads, most));
}

/* These two give the floats of shared memory for the operand and the sums, and say whether each
 * thread has enough to do. */
static uint64_t share_floats(const thin_product *thin, thin_layout *out, bool *out_is_busy) {
  uint32_t loads = (uint32_t)divide_up(out->depth, out->slices);
  out->loads = loads_of_step(loads, MOST_LOADS);
  out->staged_count = stages_left(thin, out) ? out->rows * out->depth : 0;
  *out_is_busy = loads >= LEAST_LOADS;
  return 4 * out->slices * out->share_pitch + (uint64_t)out->staged_count;
}

/* The pitches spread neighbouring threads' vectors over the banks. */
static uint64_t share_blocks(const gpu_device *device, const thin_product *thin, thin_layout *out,
                             bool *out_is_busy) {
  uint32_t units = (uint32_t)divide_up(out->depth, BLOCKS_UNIT_DEPTH);
  out->loads =
      loads_of_step((uint32_t)divide_up(units, out->slices), out->rows > 1 ? 1 : MOST_UNITS);
  out->staged_pitch = (uint32_t)round_up(units, 8) + 2;
  out->staged_count = stages_left(thin, out) ? out->rows * 4 * out->staged_pitch : 0;
  out->teams = 0;
  if (out->slices >= BLOCKS_STRIP_COLUMNS &&
      gemm_can_shuffle(device, BLOCKS_STRIP_COLUMNS, out->threads))
    out->teams = (uint32_t)divide_up(out->slices, device->capabilities.subgroup_size);
  else
    out->share_pitch++;
  *out_is_busy = 2 * units > out->slices;
  return 4 *
         ((out->teams ? out->teams : out->slices) * out->share_pitch + (uint64_t)out->staged_count);
}

static bool lay_out(const gpu_compiler *compiler, const thin_product *thin, thin_layout *out) {
  gemm_device device = dense_describe_device(compiler);
  const ir_view *left = thin->step->inputs;
  bool blockwise = is_blockwise(thin->step);
  *out = (thin_layout){left->sizes[1], left->sizes[2], thin->step->outputs->sizes[2],
                       blockwise ? BLOCKS_STRIP_COLUMNS : PIECE_BYTES / data_type_size(left->type),
                       .threads = gemm_streaming_threads(&device)};
  uint32_t gap = thin->gap;
  if (gap && gap % out->piece_columns && out->piece_columns % (2 * gap)) return false;
  if ((thin->norm || blockwise) && out->depth % 4) return false;
  for (; out->threads >= LEAST_THREADS; out->threads /= 2) {
    choose_runs(&device, thin, out);
    /* Unpacking is work enough for more threads, where a compute unit has just one group. */
    if (out->threads > MOST_THREADS && (!blockwise || out->groups > device.compute_units)) continue;
    bool is_busy;
    uint64_t floats = blockwise ? share_blocks(compiler->device, thin, out, &is_busy)
                                : share_floats(thin, out, &is_busy);
    if ((floats + out->threads) * sizeof(float) <= device.shared_bytes &&
        (is_busy || out->threads == LEAST_THREADS))
      return !thin->norm || out->rows * divide_up(out->depth, 4 * out->threads) <= MOST_ITEMS;
  }
  return false;
}

/* All that a tail can write. */
static ir_view reach_of(const thin_tail *tail) {
  ir_view inputs[] = {tail->target, tail->indices}, table = tail->target;
  ir_step scatter = {IR_SCATTER, 2, 1, inputs, &table, .indexing = tail->indexing};
  return ir_view_present(&tail->indices) ? gpu_reach_of(&scatter, &table) : table;
}

bool thin_product_fits(const gpu_compiler *compiler, const thin_product *thin) {
  uint32_t tensor_count = 3 + thin->step->expression.operand_count + (thin->twin != NULL);
  if (thin->norm) tensor_count += thin->norm->expression.operand_count;
  for (const thin_tail *tail = thin->tails; tail < thin->tails + thin->tail_count; tail++)
    tensor_count += 1 + ir_view_present(&tail->indices) + tail->expression.operand_count;
  thin_layout layout;
  return gpu_can_bind(compiler->device, tensor_count) && lay_out(compiler, thin, &layout) &&
         (is_blockwise(thin->step) ? blocks_can_pack(compiler, thin->step)
                                   : gemm_can_pack(compiler, &thin->step->inputs[1], 1));
}

static const gpu_axes plain_axes = {2, {2, 1}};

static void bind_left(gpu_kernel *kernel, const thin_product *thin, const thin_layout *layout) {
  const ir_step *norm = thin->norm;
  gpu_kernel_define(kernel, "STAGED_COUNT", layout->staged_count);
  gpu_kernel_define(kernel, "NORMALIZES", norm != NULL);
  if (thin->attention) {
    attention_bind_splits(kernel, thin->attention, &thin->splits, GPU_READ);
    return;
  }
  gpu_kernel_tensor(kernel, "splits", NULL, GPU_READ, NULL);
  gpu_kernel_tensor(kernel, "left", (norm ? norm : thin->step)->inputs, GPU_READ, &plain_axes);
  gpu_kernel_define(kernel, "ITEMS", (int64_t)divide_up(layout->depth, 4 * layout->threads));
  if (!norm) return;
  gpu_kernel_define(kernel, "CENTERS", norm->normalization.function == IR_STANDARDIZE);
  gpu_kernel_real(kernel, "epsilon", norm->normalization.epsilon);
  gpu_kernel_formula(kernel, "norm", &norm->expression, &plain_axes);
}

typedef struct tail_names {
  const char *formula, *target, *indices, *first, *count, *extent, *pitch;
} tail_names;

#define TAIL_NAMES(x)                                                                              \
  { "tail_" #x, "target_" #x, "indices_" #x, "first_" #x, "count_" #x, "extent_" #x, "pitch_" #x }

/* `tail` may be null. */
static void bind_tail(gpu_kernel *kernel, const tail_names *names, const thin_tail *tail,
                      uint32_t rows) {
  if (!tail) {
    gpu_kernel_tensor(kernel, names->target, NULL, GPU_WRITE, NULL);
    return;
  }
  gpu_axes axes = {2, {tail->row_rank, tail->target.rank - tail->row_rank}};
  ir_view reach = reach_of(tail);
  gpu_kernel_tensor(kernel, names->target, &tail->target, GPU_WRITE, &axes);
  gpu_kernel_reach(kernel, &reach);
  gpu_kernel_tensor(kernel, names->indices, &tail->indices, GPU_READ | GPU_INDEX, &axes);
  gpu_kernel_formula(kernel, names->formula, &tail->expression, &axes);
  gpu_kernel_define(kernel, names->first, tail->first_column);
  gpu_kernel_define(kernel, names->count, (int64_t)(ir_view_element_count(&tail->target) / rows));
  if (!ir_view_present(&tail->indices)) return;
  gpu_kernel_argument(kernel, names->extent, tail->indexing.extents[0]);
  gpu_kernel_argument(kernel, names->pitch, tail->indexing.table_strides[0]);
}

static void define_layout(gpu_kernel *kernel, const thin_product *thin, const thin_layout *layout,
                          const ir_view *packed) {
  uint32_t run = layout->column_threads * layout->piece_columns;
  const gemm_macro macros[] = {
      {"ROWS", layout->rows},
      {"DEPTH", layout->depth},
      {"COLUMNS", layout->columns},
      {"PANEL_COLUMNS", packed->sizes[packed->rank - 1]},
      {"LAST_PIECE", (layout->columns - 1) / layout->piece_columns * layout->piece_columns},
      {"PIECE_VECTORS", layout->piece_columns / 4},
      {"SIDES", layout->sides},
      {"GAP", thin->gap},
      {"PAIR_MASK", layout->sides == 2 ? run : thin->gap},
      {"COLUMN_THREADS", layout->column_threads},
      {"SLICES", layout->slices},
      {"FOLDS", gemm_fold_count(layout->slices)},
      {"LOADS", layout->loads},
      {"STAGED_PITCH", layout->staged_pitch},
      {"SHARE_PITCH", layout->share_pitch},
      {"TEAMS", layout->teams},
      {"step_bits", 0},
      {"lane_bits", (uint32_t)__builtin_ctz(layout->threads)},
      {"STORES", thin->stores},
      {"ROUNDS_TO_HALF", thin->tail_count && thin->step->outputs->type == PML_FLOAT16},
      {"ROUNDS_TO_BFLOAT16", thin->tail_count && thin->step->outputs->type == PML_BFLOAT16},
      {"IS_BFLOAT16", thin->step->inputs->type == PML_BFLOAT16}};
  gemm_define_all(kernel, macros, COUNT_OF(macros));
}

/* As the other kernels want them, so that a model holds its weights once. */
static pml_status pack(gpu_compiler *compiler, const ir_step *step, ir_view *out_packed) {
  if (is_blockwise(step)) return blocks_pack(compiler, step, out_packed);
  const ir_view *weights = &step->inputs[1];
  gemm_operands found = {.work = {.problem = {.n = weights->sizes[2], .k = weights->sizes[1]},
                                  .right = *weights,
                                  .batch_rank = 1}};
  TRY(gemm_pack_right(compiler, &found));
  *out_packed = found.work.right;
  return PML_OK;
}

static bool rounds_left(const gpu_device *device, const thin_product *thin) {
  return gpu_has(device, GPU_PACKED_DOT) && is_blockwise(thin->step) &&
         thin->step->blocks.allow_int8_a && (!thin->twin || thin->twin->blocks.allow_int8_a);
}

pml_status thin_product_lower(gpu_compiler *compiler, const thin_product *thin) {
  static const tail_names names[THIN_MOST_TAILS] = {TAIL_NAMES(a), TAIL_NAMES(b), TAIL_NAMES(c)};
  const ir_step *step = thin->step;
  thin_layout layout;
  lay_out(compiler, thin, &layout);
  ir_view right, twin = {0};
  TRY(pack(compiler, step, &right));
  if (thin->twin) TRY(pack(compiler, thin->twin, &twin));

  gpu_kernel *kernel =
      gpu_kernel_begin(compiler, "thin_product", step->inputs->type, layout.threads);
  gpu_kernel_name(kernel, "matmul thin %ux%ux%u%s%s%s%s tails=%u", layout.rows,
                  layout.sides * layout.column_threads * layout.piece_columns,
                  layout.loads * layout.slices * (is_blockwise(step) ? BLOCKS_UNIT_DEPTH : 1),
                  blocks_label(step), rounds_left(compiler->device, thin) ? " dot" : "",
                  thin->norm        ? " norm"
                  : thin->attention ? " merge"
                                    : "",
                  thin->twin ? " twin" : "", thin->tail_count);
  gpu_kernel_specialize(kernel);
  if (layout.teams || (thin->norm && gemm_can_shuffle(compiler->device, 1, layout.threads)))
    gpu_kernel_use(kernel, GPU_SUBGROUPS);
  if (rounds_left(compiler->device, thin)) gpu_kernel_use(kernel, GPU_PACKED_DOT);
  define_layout(kernel, thin, &layout, &right);
  blocks_describe(compiler, kernel, step, true);
  bind_left(kernel, thin, &layout);
  gpu_kernel_tensor(kernel, "right", &right, GPU_READ, NULL);
  gpu_kernel_tensor(kernel, "twin", &twin, GPU_READ, NULL);
  gpu_kernel_epilogue(kernel, step, &plain_axes);
  for (uint32_t i = 0; i < THIN_MOST_TAILS; i++)
    bind_tail(kernel, &names[i], i < thin->tail_count ? &thin->tails[i] : NULL, layout.rows);
  TRY(gpu_kernel_emit(kernel, layout.groups, 1, 1));
  gpu_dispatch *dispatch =
      compiler->program->steps.items[compiler->program->steps.count - 1]->kernel;
  dispatch->flops = thin->twin ? ir_step_flops(step) : 0;
  return PML_OK;
}
