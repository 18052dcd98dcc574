#include "providers/gpu/dense/blocks.h"

#include <string.h>

#include "base/data_type.h"
#include "base/numeric.h"
#include "providers/common/edit.h"
#include "providers/gpu/dense/gemm.h"
#include "providers/gpu/primitives/primitives.h"

enum { QUAD_WORDS = 4, UNIT_EXPONENT = 0x4b000000 /* the bits of 2^23 */ };

typedef enum zero_kind { ONE_ZERO, INTEGER_ZEROS, FLOAT_ZEROS } zero_kind;

/* Places in a strip count quads. */
typedef struct blocks_layout {
  uint32_t bits, depth, columns, unit_count, block_count, block_units, scale_quads;
  zero_kind zeros;
  uint32_t same_zero; /* unless integer ones are stored */
  uint32_t first_scale, first_zero, strip_pitch;
} blocks_layout;

static ir_view matrix_of(const ir_view *view) {
  if (!ir_view_present(view)) return *view;
  return ir_view_permute(view, 2, (const uint32_t[]){view->rank - 2, view->rank - 1});
}

static uint32_t depth_of(const ir_step *step) {
  return step->inputs->sizes[step->inputs->rank - 1];
}

/* Flipping it adds the same number to every weight and zero point, and makes them unsigned. */
static uint32_t sign_bit_of(const ir_step *step) {
  return step->inputs[1].type == PML_INT8 ? 1u << (step->blocks.bits - 1) : 0;
}

static void find_zeros(const ir_program *program, const ir_step *step, blocks_layout *out) {
  const ir_view *zeros = &step->inputs[IR_PRODUCT_B_ZERO];
  pml_scalar same = {0};
  if (ir_view_present(zeros) && zeros->type != step->inputs[1].type)
    out->zeros = FLOAT_ZEROS;
  else if (ir_view_present(zeros) && !ir_known_value(program, zeros, &same))
    out->zeros = INTEGER_ZEROS;
  out->same_zero = (same.uint8 ^ sign_bit_of(step)) & ((1u << out->bits) - 1);
}

static blocks_layout lay_out(const gpu_compiler *compiler, const ir_step *step) {
  ir_view scales = matrix_of(&step->inputs[IR_PRODUCT_B_SCALE]);
  blocks_layout out = {.bits = step->blocks.bits,
                       .depth = depth_of(step),
                       .columns = scales.sizes[1],
                       .unit_count = (uint32_t)divide_up(depth_of(step), BLOCKS_UNIT_DEPTH),
                       .block_count = scales.sizes[0],
                       .scale_quads = data_type_size(scales.type) / 2};
  out.block_units = out.block_count == 1 ? INT32_MAX : step->blocks.size / BLOCKS_UNIT_DEPTH;
  find_zeros(compiler->program, step, &out);
  uint32_t scale_count = out.block_count * out.scale_quads;
  out.first_scale = out.unit_count * out.bits;
  out.first_zero = out.first_scale + scale_count;
  out.strip_pitch = out.first_zero;
  if (out.zeros == FLOAT_ZEROS) out.strip_pitch += scale_count;
  if (out.zeros == INTEGER_ZEROS)
    out.strip_pitch += (uint32_t)divide_up(out.block_count * (out.bits / 4), QUAD_WORDS);
  return out;
}

static uint64_t word_count(const blocks_layout *layout) {
  return divide_up(layout->columns, BLOCKS_STRIP_COLUMNS) * layout->strip_pitch * QUAD_WORDS;
}

bool blocks_are_whole_units(const ir_step *step) {
  return step->blocks.size % BLOCKS_UNIT_DEPTH == 0 || step->blocks.size >= depth_of(step);
}

bool blocks_can_pack(const gpu_compiler *compiler, const ir_step *step) {
  blocks_layout layout = lay_out(compiler, step);
  return word_count(&layout) <= gpu_max_span(compiler->device, PML_UINT32);
}

bool blocks_are_alike(const gpu_compiler *compiler, const ir_step *a, const ir_step *b) {
  blocks_layout first = lay_out(compiler, a), second = lay_out(compiler, b);
  return !memcmp(&first, &second, sizeof first);
}

static void pass_layout(gpu_kernel *kernel, const blocks_layout *layout, bool baked) {
  gpu_kernel_define(kernel, "WEIGHT_BITS", layout->bits);
  gpu_kernel_define(kernel, "SCALE_QUADS", layout->scale_quads);
  gpu_kernel_define(kernel, "INTEGER_ZEROS", layout->zeros == INTEGER_ZEROS);
  gpu_kernel_define(kernel, "FLOAT_ZEROS", layout->zeros == FLOAT_ZEROS);
  gemm_pass_size(kernel, "unit_count", layout->unit_count, baked);
  gemm_pass_size(kernel, "first_scale", layout->first_scale, baked);
  gemm_pass_size(kernel, "first_zero", layout->first_zero, baked);
  gemm_pass_size(kernel, "strip_pitch", layout->strip_pitch, baked);
}

pml_status blocks_pack(gpu_compiler *compiler, const ir_step *step, ir_view *out_packed) {
  static const gpu_axes axes = {2, {1, 1}};
  blocks_layout layout = lay_out(compiler, step);
  uint32_t count = (uint32_t)word_count(&layout), threads = gpu_group_size(compiler);
  ir_view weights = matrix_of(&step->inputs[1]), zeros = {0};
  ir_view scales = matrix_of(&step->inputs[IR_PRODUCT_B_SCALE]);
  if (layout.zeros != ONE_ZERO) zeros = matrix_of(&step->inputs[IR_PRODUCT_B_ZERO]);
  *out_packed = ir_new_tensor(compiler->program, PML_UINT32, 1, &count);

  gpu_kernel *kernel = gpu_kernel_begin(compiler, "blocks_pack", PML_DATA_TYPE_UNKNOWN, threads);
  pass_layout(kernel, &layout, false);
  gpu_kernel_argument(kernel, "depth_count", layout.depth);
  gpu_kernel_argument(kernel, "column_count", layout.columns);
  gpu_kernel_argument(kernel, "block_count", layout.block_count);
  gpu_kernel_argument(kernel, "sign_bit", sign_bit_of(step));
  gpu_kernel_tensor(kernel, "weights", &weights, GPU_READ | GPU_BITS, &axes);
  gpu_kernel_tensor(kernel, "scales", &scales, GPU_READ | GPU_BITS, &axes);
  gpu_kernel_tensor(kernel, "zeros", &zeros, GPU_READ | GPU_BITS, &axes);
  gpu_kernel_tensor(kernel, "packed", out_packed, GPU_WRITE, NULL);
  return gpu_kernel_emit(kernel, divide_up(count, threads), 1, 1);
}

void blocks_describe(gpu_compiler *compiler, gpu_kernel *kernel, const ir_step *step, bool baked) {
  if (!is_blockwise(step)) {
    gpu_kernel_define(kernel, "WEIGHT_BITS", 0);
    return;
  }
  blocks_layout layout = lay_out(compiler, step);
  pass_layout(kernel, &layout, baked);
  gpu_kernel_define(kernel, "BFLOAT16_SCALES", step->inputs->type == PML_BFLOAT16);
  gpu_kernel_define(kernel, "BLOCK_UNITS", layout.block_units);
  gpu_kernel_define(kernel, "SAME_ZERO", layout.same_zero);
  gpu_kernel_argument(kernel, "unit_exponent", UNIT_EXPONENT);
  if (!baked) gpu_kernel_argument(kernel, "half_exponents", 0x64006400);
}
