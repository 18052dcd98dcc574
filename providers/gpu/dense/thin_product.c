/* Lays out and emits thin_product.kernel. */
#include "providers/gpu/dense/attention.h"
#include "providers/gpu/dense/gemm_operands.h"
#include "providers/gpu/dense/thin.h"
#include "providers/gpu/primitives/primitives.h"
#include "providers/gpu/workspace.h"

/* Timed on an H200. More threads repeat the work before and after the sums, and gain nothing. */
enum { LEAST_THREADS = 64, MOST_THREADS = 256, LEAST_LOADS = 4, MOST_LOADS = 16, MOST_ITEMS = 8 };
enum { PIECE_BYTES = 16, SHORT_LEFT = 2048 /* such an operand is staged even as it is */ };

/* The kernel explains these. */
typedef struct thin_layout {
  uint32_t rows, depth, columns, piece_columns;
  uint32_t sides, column_threads, threads, slices, loads, groups;
  uint32_t staged_count, shared_vectors;
} thin_layout;

/* The widest runs of columns that keep most of the device busy. */
static void choose_runs(const gemm_device *device, const thin_product *thin, thin_layout *out) {
  out->sides = thin->gap >= out->piece_columns ? 2 : 1;
  uint32_t side_columns = out->columns / (ir_view_present(&thin->twin) ? 1 : out->sides);
  uint32_t run = GEMM_PANEL_COLUMNS;
  while (run > out->piece_columns &&
         ((out->sides == 2 && thin->gap % run) || out->rows * out->sides * run > out->threads ||
          3 * divide_up(side_columns, run) < 2 * (uint64_t)device->compute_units))
    run /= 2;
  out->column_threads = run / out->piece_columns;
  out->groups = (uint32_t)divide_up(side_columns, run);
}

static bool lay_out(const gpu_compiler *compiler, const thin_product *thin, thin_layout *out) {
  gemm_device device = dense_describe_device(compiler);
  const ir_view *left = thin->step->inputs;
  *out = (thin_layout){left->sizes[1], left->sizes[2], thin->step->outputs->sizes[2],
                       PIECE_BYTES / data_type_size(left->type),
                       .threads = MIN(gemm_streaming_threads(&device), MOST_THREADS)};
  uint32_t gap = thin->gap;
  if (gap && gap % out->piece_columns && out->piece_columns % (2 * gap)) return false;
  if (thin->norm && out->depth % 4) return false;
  bool is_short = out->depth % 4 == 0 && out->rows * (uint64_t)out->depth <= SHORT_LEFT;
  if (thin->norm || thin->attention || is_short) out->staged_count = out->rows * out->depth;
  for (; out->threads >= LEAST_THREADS; out->threads /= 2) {
    choose_runs(&device, thin, out);
    out->slices = out->threads / out->sides / out->column_threads;
    out->shared_vectors = out->threads * out->rows * out->piece_columns / 4;
    uint32_t loads = (uint32_t)divide_up(out->depth, out->slices);
    out->loads = (uint32_t)divide_up(loads, divide_up(loads, MOST_LOADS));
    uint64_t floats = 4 * out->shared_vectors + out->threads + (uint64_t)out->staged_count;
    if (floats * sizeof(float) <= device.shared_bytes &&
        (loads >= LEAST_LOADS || out->threads == LEAST_THREADS))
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
  uint32_t tensor_count = ir_step_view_count(thin->step) + ir_view_present(&thin->twin);
  if (thin->norm) tensor_count += thin->norm->expression.operand_count;
  for (const thin_tail *tail = thin->tails; tail < thin->tails + thin->tail_count; tail++)
    tensor_count += 1 + ir_view_present(&tail->indices) + tail->expression.operand_count;
  thin_layout layout;
  return gpu_can_bind(compiler->device, tensor_count) && lay_out(compiler, thin, &layout) &&
         gemm_can_pack(compiler, &thin->step->inputs[1], 1);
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
      {"SHARED_PIECES", layout->shared_vectors},
      {"step_bits", 0},
      {"lane_bits", (uint32_t)__builtin_ctz(layout->threads)},
      {"STORES", thin->stores},
      {"ROUNDS", thin->tail_count && data_type_is_16_bit_float(thin->step->outputs->type)},
      {"IS_BFLOAT16", thin->step->inputs->type == PML_BFLOAT16}};
  gemm_define_all(kernel, macros, COUNT_OF(macros));
}

/* As the other kernels want them, so that a model holds its weights once. */
static pml_status pack(gpu_compiler *compiler, const ir_view *weights, ir_view *out_packed) {
  gemm_operands found = {.work = {.problem = {.n = weights->sizes[2], .k = weights->sizes[1]},
                                  .right = *weights,
                                  .batch_rank = 1}};
  TRY(gemm_pack_right(compiler, &found));
  *out_packed = found.work.right;
  return PML_OK;
}

pml_status thin_product_lower(gpu_compiler *compiler, const thin_product *thin) {
  static const tail_names names[THIN_MOST_TAILS] = {TAIL_NAMES(a), TAIL_NAMES(b), TAIL_NAMES(c)};
  const ir_step *step = thin->step;
  bool has_twin = ir_view_present(&thin->twin);
  thin_layout layout;
  lay_out(compiler, thin, &layout);
  ir_view right, twin = {0};
  TRY(pack(compiler, &step->inputs[1], &right));
  if (has_twin) TRY(pack(compiler, &thin->twin, &twin));

  gpu_kernel *kernel =
      gpu_kernel_begin(compiler, "thin_product", step->inputs->type, layout.threads);
  gpu_kernel_name(kernel, "matmul thin %ux%ux%u%s%s tails=%u", layout.rows,
                  layout.sides * layout.column_threads * layout.piece_columns,
                  layout.loads * layout.slices,
                  thin->norm        ? " norm"
                  : thin->attention ? " merge"
                                    : "",
                  has_twin ? " twin" : "", thin->tail_count);
  gpu_kernel_specialize(kernel);
  if (thin->norm && gemm_can_shuffle(compiler->device, 1, layout.threads))
    gpu_kernel_use(kernel, GPU_SUBGROUPS);
  define_layout(kernel, thin, &layout, &right);
  bind_left(kernel, thin, &layout);
  gpu_kernel_tensor(kernel, "right", &right, GPU_READ, NULL);
  gpu_kernel_tensor(kernel, "twin", &twin, GPU_READ, NULL);
  gpu_kernel_epilogue(kernel, step, &plain_axes);
  for (uint32_t i = 0; i < THIN_MOST_TAILS; i++)
    bind_tail(kernel, &names[i], i < thin->tail_count ? &thin->tails[i] : NULL, layout.rows);
  TRY(gpu_kernel_emit(kernel, layout.groups, 1, 1));
  gpu_dispatch *dispatch =
      compiler->program->steps.items[compiler->program->steps.count - 1]->kernel;
  dispatch->flops = has_twin ? ir_step_flops(step) : 0;
  return PML_OK;
}
