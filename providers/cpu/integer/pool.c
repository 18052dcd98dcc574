/* Max pooling of bytes whose channels are adjacent. A unit is a line of outputs. */
#include "providers/cpu/dense/convolution.h"
#include "providers/cpu/kernels/selectors.h"
#include "providers/cpu/vector_bytes.h"

typedef struct byte_pool {
  cpu_unit_kernel units;
  dense_geometry geometry;
  ir_view lines; /* the output, as {n, d, h, w} */
} byte_pool;

static void pool_lines(const cpu_call *call, uint64_t line, uint64_t end, void *scratch) {
  const byte_pool *pool = call->kernel;
  const dense_geometry *geometry = &pool->geometry;
  const dense_axis axis = geometry->axes[WIDTH];
  const size_t line_taps = dense_tap_count(geometry) / axis.taps, channels = geometry->groups;
  const uint8_t sign = call->step->inputs[0].type == PML_INT8 ? 0x80 : 0, **inputs = scratch;
  for (; line < end; line++) {
    size_t count = 0;
    for (size_t tap = 0; tap < line_taps; tap++) {
      ptrdiff_t offset = dense_line_offset(geometry, line, tap);
      if (offset >= 0) inputs[count++] = (const uint8_t *)call->inputs[0] + offset;
    }
    uint8_t *outputs = (uint8_t *)call->outputs[0] + dense_offset(&pool->lines, 0, 3, line);
    for (ptrdiff_t x = 0; x < axis.outputs; x++) {
      const dense_span taps = dense_taps_inside(&axis, x);
      for (size_t channel = 0; channel < channels; channel += VECTOR_BYTES) {
        const size_t size = MIN(channels - channel, VECTOR_BYTES);
        vubyte greatest = {0};
        for (ptrdiff_t tap = taps.first; tap < taps.end; tap++) {
          const size_t at = dense_input_position(&axis, x, tap) * axis.pitch + channel;
          for (size_t i = 0; i < count; i++)
            greatest = bytes_max(greatest, bytes_load(inputs[i] + at, size, VECTOR_BYTES) ^ sign);
        }
        bytes_store(outputs + x * pool->lines.strides[3] + channel, greatest ^ sign, size,
                    VECTOR_BYTES);
      }
    }
  }
}

bool cpu_try_byte_pool(cpu_compiler *compiler, const ir_step *step) {
  enum { LEAST_CHANNELS = 8, MOST_LINES = 1024 };
  const ir_view *input = step->inputs, *output = step->outputs;
  const uint32_t *taps = step->window.sizes;
  if (step->window.function != IR_POOL_MAX || data_type_size(input->type) != 1 ||
      output->type != input->type || input->sizes[1] < LEAST_CHANNELS ||
      !dense_runs_along(input, 1) || output->strides[1] != 1 ||
      (uint64_t)taps[0] * taps[1] > MOST_LINES)
    return false;
  byte_pool *pool = CPU_NEW(compiler, byte_pool);
  if (!pool) return true;
  ir_view operands[] = {*input, {.sizes = {input->sizes[1], 1, 1, taps[0], taps[1], taps[2]}}};
  ir_step depthwise = *step;
  depthwise.inputs = operands;
  pool->geometry = dense_describe_convolution(&depthwise);
  pool->lines = ir_view_permute(output, 4, (const uint32_t[]){0, 2, 3, 4});
  pool->units = (cpu_unit_kernel){
      {.name = "pool.bytes", .scratch_size = (uint64_t)taps[0] * taps[1] * sizeof(void *)},
      pool_lines,
      dense_line_count(&pool->geometry)};
  cpu_emit_units(compiler, step, &pool->units, 2 * ir_step_flops(step) / VECTOR_BYTES);
  return true;
}
