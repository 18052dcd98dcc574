/* Convolution with no patches. The input is staged with its padding, as a plane for each phase of
 * the strides, so every tap reads a plane at a fixed offset and at stride 1.
 *
 * A plane's lines are longer than the output's by the window's reach, and its images taller. Left
 * rows count a plane's positions one after another; those that are no output are summed too, and
 * then dropped. */
#include "providers/cpu/bfloat16/gemm.h"
#include "providers/cpu/bfloat16/packing.h"

typedef struct image_gemm {
  dense_gemm gemm;
  bfloat16_gemm narrow;
  dense_geometry geometry;
  size_t line_length, image_lines, halo; /* of a plane; the halo lies past the last left row */
  ptrdiff_t phase_counts[SPATIAL_RANK];
  size_t plane_stride, places_offset;
} image_gemm;

/* Tap t has the phase of tap t % this. */
static ptrdiff_t count_phases(const dense_axis *axis) {
  ptrdiff_t count = 1;
  while (count < axis->taps && count * axis->dilation % axis->stride) count++;
  return count;
}

static ptrdiff_t phase_start(const dense_axis *axis, ptrdiff_t phase) {
  return phase * axis->dilation % axis->stride - axis->padding;
}

static size_t plane_position(const image_gemm *plan, size_t output) {
  size_t width = (size_t)plan->geometry.axes[WIDTH].outputs;
  size_t height = (size_t)plan->geometry.axes[HEIGHT].outputs, line = output / width;
  return (line / height * plan->image_lines + line % height) * plan->line_length + output % width;
}

static void clear_rows(const bfloat16_gemm *narrow, uint16_t *to, ptrdiff_t count) {
  for (size_t step = 0; count && step < narrow->step_count / narrow->tap_count; step++)
    for (ptrdiff_t i = 0; i < count * RUN; i += VECTOR_BYTES / 2)
      vector_store(to + step * narrow->step_stride + i, vector_zero());
}

/* Stages the positions `xs` of one line, for one plane. */
static void stage_line(const cpu_call *call, const image_gemm *plan, size_t group, size_t line,
                       dense_span xs, ptrdiff_t plane, uint16_t *to) {
  const dense_geometry *geometry = &plan->geometry;
  const dense_axis *height = &geometry->axes[HEIGHT], *width = &geometry->axes[WIDTH];
  const ir_view *input = &call->step->inputs[0];
  ptrdiff_t y = (ptrdiff_t)(line % plan->image_lines) * height->stride +
                phase_start(height, plane / plan->phase_counts[WIDTH]);
  ptrdiff_t start = phase_start(width, plane % plan->phase_counts[WIDTH]);
  dense_span inside = {xs.end, xs.end};
  if (y >= 0 && y < height->inputs) inside = dense_inside(xs, start, width->stride, width->inputs);
  clear_rows(&plan->narrow, to, inside.first - xs.first);
  clear_rows(&plan->narrow, to + (inside.end - xs.first) * RUN, xs.end - inside.end);
  if (inside.first == inside.end) return;
  ptrdiff_t offset = (ptrdiff_t)(line / plan->image_lines) * input->strides[0] +
                     (ptrdiff_t)(group * geometry->input_channels) * input->strides[1] +
                     y * height->pitch + (start + inside.first * width->stride) * width->pitch;
  cpu_tile from = {(char *)call->inputs[0] + offset * data_type_size(input->type),
                   width->stride * width->pitch, input->strides[1]};
  bfloat16_stage_rows(to + (inside.first - xs.first) * RUN, plan->narrow.step_stride, &from,
                      input->type, (size_t)(inside.end - inside.first), geometry->input_channels);
}

static void stage_planes(const cpu_call *call, const dense_gemm *gemm, const dense_rows *part,
                         char *scratch, bfloat16_product *product) {
  const image_gemm *plan = (const image_gemm *)gemm;
  const dense_axis *axes = plan->geometry.axes;
  size_t first = plane_position(plan, part->first_row);
  product->rows = plane_position(plan, part->first_row + part->rows - 1) + 1 - first;
  uint32_t *places = (uint32_t *)(scratch + plan->places_offset), place = 0;
  product->target.places = places;
  size_t line = first / plan->line_length, x = first % plan->line_length;
  for (size_t row = 0, count; row < product->rows + plan->halo; row += count, line++, x = 0) {
    count = MIN(plan->line_length - x, product->rows + plan->halo - row);
    dense_span xs = {(ptrdiff_t)x, (ptrdiff_t)(x + count)};
    for (ptrdiff_t plane = 0; plane < plan->phase_counts[HEIGHT] * plan->phase_counts[WIDTH];
         plane++)
      stage_line(call, plan, part->product, line, xs, plane,
                 (uint16_t *)scratch + plane * plan->plane_stride + row * RUN);
    bool is_output = (ptrdiff_t)(line % plan->image_lines) < axes[HEIGHT].outputs;
    for (ptrdiff_t i = xs.first; i < xs.end; i++)
      *places++ = is_output && i < axes[WIDTH].outputs ? place++ : PML_NONE;
  }
}

static const size_t *locate_taps(cpu_compiler *compiler, const image_gemm *plan) {
  const dense_axis *height = &plan->geometry.axes[HEIGHT], *width = &plan->geometry.axes[WIDTH];
  size_t *taps = ARENA_NEW(&compiler->program->arena, size_t, plan->narrow.tap_count);
  for (ptrdiff_t tap = 0; taps && tap < height->taps * width->taps; tap++) {
    ptrdiff_t y = tap / width->taps, x = tap % width->taps;
    ptrdiff_t plane =
        y % plan->phase_counts[HEIGHT] * plan->phase_counts[WIDTH] + x % plan->phase_counts[WIDTH];
    taps[tap] =
        plane * plan->plane_stride + (y * height->dilation / height->stride * plan->line_length +
                                      x * width->dilation / width->stride) *
                                         RUN;
  }
  return taps;
}

/* The positions that a block of `count` outputs may stage. */
static size_t most_positions(const image_gemm *plan, size_t count) {
  const dense_axis *height = &plan->geometry.axes[HEIGHT], *width = &plan->geometry.axes[WIDTH];
  size_t line_ends = divide_up(count - 1, width->outputs);
  size_t image_ends = MIN(divide_up(line_ends, height->outputs), plan->geometry.images - 1);
  return count + line_ends * (plan->line_length - width->outputs) +
         image_ends * (plan->image_lines - height->outputs) * plan->line_length + plan->halo;
}

void bfloat16_select_convolution(cpu_compiler *compiler, const ir_step *step) {
  image_gemm *plan = CPU_NEW(compiler, image_gemm);
  if (!plan) return;
  const dense_geometry *geometry = &plan->geometry;
  const dense_axis *height = &geometry->axes[HEIGHT], *width = &geometry->axes[WIDTH];
  plan->geometry = dense_describe_convolution(step);
  plan->line_length = width->outputs + bfloat16_reach(step, WIDTH);
  plan->image_lines = height->outputs + bfloat16_reach(step, HEIGHT);
  plan->halo = bfloat16_reach(step, HEIGHT) * plan->line_length + bfloat16_reach(step, WIDTH);
  plan->phase_counts[HEIGHT] = count_phases(height);
  plan->phase_counts[WIDTH] = count_phases(width);
  size_t planes = (size_t)(plan->phase_counts[HEIGHT] * plan->phase_counts[WIDTH]);
  size_t taps = dense_tap_count(geometry), channel_steps = divide_up(geometry->input_channels, RUN);

  dense_draft draft;
  dense_start_draft(&draft, step);
  ir_view filter = ir_view_permute(&step->inputs[1], 5, (const uint32_t[]){0, 1, 4, 5, 2});
  ir_view packed = bfloat16_emit_tap_packing(compiler, &filter, 2);
  dense_use_packed(&draft, &packed);
  draft.inputs[1].strides[0] =
      (int64_t)(divide_up(geometry->output_channels, RUN) * taps * channel_steps * STEP);

  dense_gemm *gemm = &plan->gemm;
  bfloat16_gemm *narrow = gemm->narrow = &plan->narrow;
  *narrow = (bfloat16_gemm){stage_planes, NULL, taps, taps * channel_steps};
  gemm->plan.grid =
      (dense_grid){geometry->groups, dense_position_count(geometry), geometry->output_channels};
  gemm->side_by_side = true;
  size_t row_size = planes * channel_steps * RUN * sizeof(uint16_t);
  bfloat16_choose_blocks(compiler, &draft.step, gemm, 1, row_size, 4 * plan->halo);
  size_t positions = most_positions(plan, gemm->row_block);
  plan->plane_stride = bfloat16_step_stride(positions + BFLOAT16_ROW_UNIT);
  narrow->step_stride = (planes * plan->plane_stride) | RUN;
  narrow->taps = locate_taps(compiler, plan);
  plan->places_offset = channel_steps * narrow->step_stride * sizeof(uint16_t);
  bfloat16_set_worker(gemm, BFLOAT16_NAME("convolution"),
                      plan->places_offset + positions * sizeof(uint32_t));
  cpu_emit(compiler, &draft.step, &gemm->plan.kernel);
}
