/* The step that prepares a blockwise product's rows, in the form that its method takes. */
#include "base/shape.h"
#include "providers/cpu/blockwise/method.h"
#include "providers/cpu/kernels/selectors.h"

/* A unit is a tile. */
typedef struct preparation {
  cpu_unit_kernel units;
  blockwise_layout layout;
  blockwise_tiling tiling;
  blockwise_preparer *prepare;
  size_t rows, depth;
} preparation;

static void prepare_tiles(const cpu_call *call, uint64_t first, uint64_t end, void *scratch) {
  const preparation *plan = call->kernel;
  const ir_view *source = &call->step->inputs[0];
  size_t height = plan->tiling.height, matrix_rows = source->sizes[source->rank - 2];
  size_t padded = (size_t)plan->layout.record_count * plan->layout.span;
  bool in_place = padded == plan->depth && dense_is_readable(source, source->rank - 1);
  for (size_t row = first * height; row < end * height; row++) {
    float *values = scratch;
    size_t given = row < plan->rows ? plan->depth : 0;
    if (given) {
      cpu_tile from = dense_tile(source, call->inputs[0], row / matrix_rows, row % matrix_rows, 0);
      if (in_place)
        values = from.data;
      else
        cpu_load_tile(values, 0, &from, source->type, 1, given);
    }
    if (given < padded) memset(values + given, 0, (padded - given) * sizeof *values);
    plan->prepare(&plan->layout, &plan->tiling, values,
                  (char *)call->outputs[0] + row / height * plan->tiling.stride, row % height);
  }
}

/* Sibling products stand close together. Null if none has prepared the same rows. */
static const ir_step *find_earlier(const ir_program *program, const ir_step *wanted) {
  enum { FARTHEST = 32 };
  const ir_steps *steps = &program->steps;
  for (uint32_t i = steps->count; i-- > 0 && steps->count - i <= FARTHEST;) {
    const ir_step *step = steps->items[i];
    if (step->kind == IR_CUSTOM && !memcmp(step->variant, wanted->variant, sizeof step->variant) &&
        ir_view_equal(step->inputs, wanted->inputs))
      return step;
    for (uint32_t j = 0; j < step->output_count; j++)
      if (step->outputs[j].buffer == wanted->inputs->buffer) return NULL;
  }
  return NULL;
}

ir_view blockwise_emit_rows(cpu_compiler *compiler, const ir_step *step,
                            const blockwise_layout *layout, const blockwise_form *form,
                            const blockwise_tiling *tiling) {
  ir_view source = step->inputs[0], output;
  ir_step wanted = {IR_CUSTOM,
                    1,
                    1,
                    &source,
                    &output,
                    .variant = {CPU_PREPARE_ROWS, (uint32_t)form->value_size, layout->bits,
                                layout->span, (uint32_t)tiling->height}};
  const ir_step *earlier = find_earlier(compiler->program, &wanted);
  if (earlier) return earlier->outputs[0];

  preparation *plan = CPU_NEW(compiler, preparation);
  if (!plan) return source;
  uint64_t padded = (uint64_t)layout->record_count * layout->span;
  *plan =
      (preparation){{dense_kernel(NULL, "rows.blockwise", padded), prepare_tiles, tiling->count},
                    *layout,
                    *tiling,
                    form->prepare,
                    shape_element_count(source.rank - 1, source.sizes),
                    source.sizes[source.rank - 1]};
  output = dense_new_buffer(compiler, tiling->count * tiling->stride / sizeof(float));
  cpu_emit_units(compiler, &wanted, &plan->units, plan->rows * padded / 2);
  return output;
}
