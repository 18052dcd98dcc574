/* Packs a product's weights as weights.h describes. Checkpoints are mostly 16-bit, so the scales of
 * their blocks often are too, though the file has float32: a first pass finds that out. */
#include "providers/common/edit.h"
#include "providers/cpu/blockwise/weights.h"
#include "providers/cpu/vector_types.h"

typedef struct packing {
  blockwise_source source;
  size_t panel_count;
  size_t column_size; /* of the values, in whole records */
  uint32_t task_count;
} packing;

typedef struct job {
  const cpu_call *call;
  const packing *plan;
  atomic_uint *inexact; /* a bit for each type that fails to hold a scale */
} job;

static size_t columns_of(const ir_view *view, size_t panel) {
  return MIN(view->sizes[view->rank - 1] - panel * WIDTH, WIDTH);
}

/* A panel's scales or zeros in their register type, WIDTH for each block. Returns the blocks. */
static size_t load_blocks(const cpu_call *call, uint32_t slot, size_t panel, void *to) {
  const ir_view *view = &call->step->inputs[slot];
  size_t blocks = view->sizes[view->rank - 2], columns = columns_of(view, panel);
  cpu_tile from = dense_tile(view, call->inputs[slot], 0, 0, panel * WIDTH);
  if (columns < WIDTH) memset(to, 0, blocks * WIDTH * sizeof(float));
  cpu_load_tile(to, WIDTH, &from, view->type, blocks, columns);
  return blocks;
}

static void try_narrow_scales(const void *context, uint32_t task, uint32_t thread) {
  const job *work = context;
  const packing *plan = work->plan;
  const unsigned both = 1u << PML_BFLOAT16 | 1u << PML_FLOAT16;
  float *scales = cpu_scratch(work->call, thread);
  size_t end = cpu_share_start(plan->panel_count, plan->task_count, task + 1);
  for (size_t panel = cpu_share_start(plan->panel_count, plan->task_count, task);
       panel < end && *work->inexact != both; panel++) {
    size_t count = load_blocks(work->call, SCALES, panel, scales) * WIDTH;
    vint low_bits = {0}, changed_bits = {0};
    for (size_t i = 0; i < count; i += VECTOR_LANES) {
      vfloat given = vector_load(scales + i), halves = vector_zero();
      vector_store_half(&halves, given);
      low_bits |= (vint)given & 0xffff;
      changed_bits |= (vint)given ^ (vint)vector_load_half(&halves);
    }
    unsigned found = (unsigned)vector_any(low_bits != 0) << PML_BFLOAT16 |
                     (unsigned)vector_any(changed_bits != 0) << PML_FLOAT16;
    if (found & ~*work->inexact) *work->inexact |= found;
  }
}

/* The type holds each of them exactly. */
static void store_floats(char *to, const float *from, pml_data_type type) {
  size_t size = type == PML_FLOAT32 ? 4 : 2;
  for (size_t i = 0; i < WIDTH; i += VECTOR_LANES)
    vector_store_as(to + i * size, vector_load(from + i), type, size);
}

static void store_integers(uint8_t *to, const int32_t *from, int32_t bias, pml_data_type type) {
  if (type == PML_UINT8)
    for (size_t i = 0; i < WIDTH; i++) to[i] = (uint8_t)(from[i] + bias);
  else
    for (size_t i = 0; i < WIDTH / 2; i++)
      to[i] = (uint8_t)(((from[i] + bias) & 15) | ((from[i + WIDTH / 2] + bias) & 15) << 4);
}

/* A panel's lines, one after the other. `spare` is as large. */
static void load_lines(const cpu_call *call, size_t panel, char *lines, char *spare) {
  const ir_view *view = &call->step->inputs[VALUES];
  size_t padded = ((const packing *)call->kernel)->column_size;
  size_t size = view->sizes[view->rank - 2], columns = columns_of(view, panel);
  cpu_tile from = dense_tile(view, call->inputs[VALUES], 0, 0, panel * WIDTH);
  from = cpu_transposed(&from);
  if (columns < WIDTH || size < padded || from.column_stride != 1 ||
      ((uintptr_t)from.data | (uintptr_t)from.row_stride) % 4) {
    cpu_tile copy = {spare, (ptrdiff_t)padded, 1};
    memset(spare, 0, WIDTH * padded);
    cpu_copy_tile(&copy, &from, 1, columns, size);
    from = copy;
  }
  cpu_copy_tile(&(cpu_tile){lines, WIDTH, 1}, &(cpu_tile){from.data, 1, from.row_stride / 4}, 4,
                padded / 4, WIDTH);
}

static void pack_panel(const cpu_call *call, const blockwise_layout *layout, size_t panel,
                       char *scratch) {
  const packing *plan = call->kernel;
  char *first = (char *)call->outputs[0] + blockwise_offset(layout, panel, 0);
  size_t count = layout->record_count, size = layout->scales_offset;
  uint32_t signs = plan->source.signs;
  int32_t bias = signs ? blockwise_middle(layout->bits) : 0;
  load_lines(call, panel, scratch, scratch + count * size);
  for (size_t i = 0; i < count; i++) {
    for (size_t at = 0; at < size; at += VECTOR_BYTES) {
      vuint words = (vuint)vector_load(scratch + i * size + at) ^ signs;
      if (layout->bits == 4) words = swap_inner_nibbles(swap_inner_bytes(words));
      vector_store(first + i * layout->record_size + at, (vfloat)words);
    }
  }
  for (uint32_t slot = SCALES; slot < call->step->input_count; slot++) {
    load_blocks(call, slot, panel, scratch);
    pml_data_type type = slot == SCALES ? layout->scale_type : layout->zero_type;
    char *to = first + (slot == SCALES ? layout->scales_offset : layout->zeros_offset);
    for (size_t i = 0; i < count; i++, to += layout->record_size) {
      const void *from = scratch + i * layout->span / plan->source.block_size * LINE_BYTES;
      if (type == PML_UINT4 || type == PML_UINT8)
        store_integers((uint8_t *)to, from, bias, type);
      else
        store_floats(to, from, type);
    }
  }
}

static void pack_panels(const void *context, uint32_t task, uint32_t thread) {
  const cpu_call *call = context;
  const packing *plan = call->kernel;
  blockwise_layout layout = blockwise_open(&plan->source.layout, call->outputs[0]);
  size_t end = cpu_share_start(plan->panel_count, plan->task_count, task + 1);
  for (size_t panel = cpu_share_start(plan->panel_count, plan->task_count, task); panel < end;
       panel++)
    pack_panel(call, &layout, panel, cpu_scratch(call, thread));
}

static void run_packing(const cpu_call *call) {
  const packing *plan = call->kernel;
  pml_data_type type = plan->source.layout.scale_type;
  if (type == PML_FLOAT32) {
    atomic_uint inexact = 0;
    cpu_parallel(call, plan->task_count, try_narrow_scales, &(job){call, plan, &inexact});
    if (!(inexact >> PML_FLOAT16 & 1)) type = PML_FLOAT16;
    if (!(inexact >> PML_BFLOAT16 & 1)) type = PML_BFLOAT16;
  }
  *(pml_data_type *)call->outputs[0] = type;
  cpu_parallel(call, plan->task_count, pack_panels, call);
}

/* The span that packs a column most tightly, among those that stay inside blocks; or 0. */
static uint32_t choose_span(uint32_t block_size, uint32_t depth, uint32_t bits) {
  uint32_t best = 0;
  uint64_t least_bits = UINT64_MAX;
  for (uint32_t span = LEAST_SPAN; span <= MOST_SPAN; span *= 2) {
    uint64_t column_bits = divide_up(depth, span) * (span * bits + 32);
    if ((block_size < depth && block_size % span) || column_bits >= least_bits) continue;
    best = span;
    least_bits = column_bits;
  }
  return best;
}

bool blockwise_plan_layout(const ir_program *program, const ir_step *step,
                           blockwise_layout *out_layout) {
  const ir_view *left = &step->inputs[0], *zeros = &step->inputs[IR_PRODUCT_B_ZERO];
  uint32_t depth = left->sizes[left->rank - 1], bits = step->blocks.bits;
  blockwise_layout layout = {bits, choose_span(step->blocks.size, depth, bits)};
  if (!layout.span) return false;
  layout.record_count = (uint32_t)divide_up(depth, layout.span);
  float middle = (float)blockwise_middle(bits);
  layout.zero_shift = step->inputs[1].type == PML_INT8 ? 0 : -middle;
  pml_scalar same;
  if (!ir_view_present(zeros)) {
    layout.zero_type = PML_DATA_TYPE_UNKNOWN;
  } else if (ir_known_value(program, zeros, &same)) {
    layout.zero_shift += (float)scalar_to_double(zeros->type, same);
  } else if (zeros->type == step->inputs[1].type) {
    layout.zero_type = bits == 4 ? PML_UINT4 : PML_UINT8;
    layout.zero_shift = -middle;
  } else {
    layout.zero_type = zeros->type;
  }
  *out_layout = blockwise_with_scales(layout, step->inputs[IR_PRODUCT_B_SCALE].type);
  return true;
}

/* Its last two axes, so that the key of the packed weights does not depend on the batch. */
static ir_view matrix_of(const ir_view *view) {
  return ir_view_permute(view, 2, (uint32_t[]){view->rank - 2, view->rank - 1});
}

ir_view blockwise_emit_packing(cpu_compiler *compiler, const ir_step *step,
                               const blockwise_layout *layout) {
  ir_view inputs[3] = {matrix_of(&step->inputs[1]), matrix_of(&step->inputs[IR_PRODUCT_B_SCALE])};
  if (layout->zero_type) inputs[ZEROS] = matrix_of(&step->inputs[IR_PRODUCT_B_ZERO]);
  packing *plan = CPU_NEW(compiler, packing);
  if (!plan) return inputs[VALUES];
  plan->panel_count = divide_up(inputs[VALUES].sizes[1], WIDTH);
  plan->column_size = layout->record_count * (layout->scales_offset / WIDTH);
  plan->source = (blockwise_source){
      {{run_packing, "pack.blockwise", plan->column_size * 2 * WIDTH}, blockwise_take_gather},
      *layout,
      step->blocks.size,
      inputs[VALUES].type == PML_INT8 ? blockwise_sign_bits(layout->bits) : 0};
  uint64_t size = blockwise_offset(layout, plan->panel_count, 0);
  plan->task_count = cpu_task_count(compiler, plan->panel_count, size);

  ir_view output = dense_new_buffer(compiler, divide_up(size, sizeof(float)));
  ir_step packer = {
      IR_CUSTOM, layout->zero_type ? 3 : 2,
      1,         inputs,
      &output,   .variant = {CPU_PACK_BLOCKWISE, layout->bits, step->blocks.size, layout->span}};
  cpu_emit(compiler, &packer, &plan->source.holder.kernel);
  return output;
}
