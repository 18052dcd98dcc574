/* A map is an epilogue with nothing before it. A unit is a band of its rows or of its columns. */
#include "base/data_type.h"
#include "providers/common/canonical.h"
#include "providers/common/edit.h"
#include "providers/cpu/expression.h"
#include "providers/cpu/kernels/selectors.h"

typedef struct map_kernel {
  cpu_unit_kernel units;
  const cpu_epilogue *body;
  uint64_t rows, columns, band;
} map_kernel;

static void map_rows(const cpu_call *call, uint64_t first, uint64_t end, void *scratch) {
  (void)scratch;
  const map_kernel *map = call->kernel;
  first *= map->band;
  cpu_run_epilogue(map->body, call, first, 0, MIN(end * map->band, map->rows) - first, map->columns,
                   NULL);
}

static void map_columns(const cpu_call *call, uint64_t first, uint64_t end, void *scratch) {
  (void)scratch;
  const map_kernel *map = call->kernel;
  first *= map->band;
  cpu_run_epilogue(map->body, call, 0, first, map->rows, MIN(end * map->band, map->columns) - first,
                   NULL);
}

/* The axis along which an operand lies in memory, if that is not the last; else PML_NONE. */
static uint32_t transposed_axis(const ir_expression *expression) {
  for (uint32_t i = 0; i < expression->operand_count; i++) {
    const ir_view *view = &expression->operands[i];
    uint32_t last = view->rank - 1, fastest = last;
    for (uint32_t axis = 0; axis < last && ir_view_has_memory(view); axis++)
      if (view->strides[axis] && llabs(view->strides[axis]) < llabs(view->strides[fastest]))
        fastest = axis;
    if (fastest != last) return fastest;
  }
  return PML_NONE;
}

/* Tiles span the last two axes, so the one that makes the best tiles goes second last. */
static void choose_tile_axis(ir_step *step, uint32_t wanted) {
  enum { TINY_TILE = 64, LONG_ROW = 256, FEW_ROWS = 4 };
  const uint32_t *sizes = step->outputs[0].sizes, rank = step->outputs[0].rank;
  if (rank < 3) return;
  uint32_t chosen = wanted == PML_NONE ? rank - 2 : wanted, order[PML_MAX_RANK];
  /* Long rows lose nothing by lying apart, and each tile has a fixed cost. */
  bool rows_stand_alone = wanted == PML_NONE && sizes[rank - 1] >= LONG_ROW;
  for (uint32_t axis = rank - 1; axis-- > 0;) {
    bool small = rows_stand_alone ? sizes[chosen] <= FEW_ROWS
                                  : (uint64_t)sizes[chosen] * sizes[rank - 1] < TINY_TILE;
    if (small && sizes[axis] > 2 * sizes[chosen]) chosen = axis;
  }
  for (uint32_t axis = 0; axis < rank; axis++)
    order[axis] = axis == rank - 2 ? chosen : axis + (axis >= chosen && axis < rank - 2);
  for (uint32_t i = 0; i < ir_step_view_count(step); i++)
    *ir_step_view(step, i) = ir_view_permute(ir_step_view(step, i), rank, order);
}

void cpu_select_map(cpu_compiler *compiler, const ir_step *step) {
  enum { TRANSPOSED_BAND = 32, COLUMN_BAND = 64 };
  map_kernel *map = CPU_NEW(compiler, map_kernel);
  ir_step *arranged = ir_keep_step(compiler->program, step);
  if (!map || !arranged) return;
  ir_canonicalize(arranged);
  uint32_t transposed = transposed_axis(&arranged->expression);
  choose_tile_axis(arranged, transposed);
  const ir_view *output = &arranged->outputs[0];
  map->body = cpu_compile_epilogue(compiler, arranged, output->rank - 1);
  if (!map->body) return;

  uint64_t count = ir_view_element_count(output);
  map->columns = output->sizes[output->rank - 1];
  map->rows = count / map->columns;
  uint64_t row_band = transposed == PML_NONE ? 1 : TRANSPOSED_BAND;
  uint64_t row_units = divide_up(map->rows, row_band);
  uint64_t column_units = divide_up(map->columns, COLUMN_BAND);
  bool by_rows = row_units >= MIN(column_units, 4 * compiler->thread_count);
  map->band = by_rows ? row_band : COLUMN_BAND;
  map->units.run_units = by_rows ? map_rows : map_columns;
  map->units.unit_count = by_rows ? row_units : column_units;
  map->units.kernel.name = transposed != PML_NONE      ? "map.transposing"
                           : ir_step_is_copy(arranged) ? "map.copy"
                                                       : "map";
  cpu_emit_units(compiler, arranged, &map->units, cpu_epilogue_cycles(map->body, count));
}
