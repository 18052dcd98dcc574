/* Cuts a tile into blocks, and runs each action over a whole block in turn. Operations read and
 * write tiles where they lie if they can; everything else passes through the workspace. */
#include <stdalign.h>

#include "providers/cpu/expression_code.h"
#include "providers/cpu/vector.h"

typedef struct block {
  size_t row, column, rows, columns;
  size_t pitch; /* between rows in the workspace, in elements */
  bool packed;  /* rows are too short for vectors, so operations see them joined into one */
} block;

static bool is_usable_in_place(const cpu_tile *tile, size_t size, const block *part) {
  return size >= 4 && tile->column_stride == 1 &&
         (!part->packed || tile->row_stride == (ptrdiff_t)part->columns);
}

static cpu_rows rows_in_place(const cpu_tile *tile, size_t size) {
  return (cpu_rows){tile->data, tile->row_stride * (ptrdiff_t)size, VECTOR_BYTES};
}

static cpu_rows rows_in_slot(char *slot, size_t size, const block *part) {
  return (cpu_rows){slot, (ptrdiff_t)(part->pitch * MAX(size, 4)), VECTOR_BYTES};
}

/* For a tile that is constant along its rows: one vector for each. */
static cpu_rows splat_rows(const cpu_action *action, const cpu_tile *tile, size_t rows,
                           char *slot) {
  if (!tile->row_stride) rows = 1;
  cpu_tile source = *tile;
  if (action->size < 4) {
    cpu_load_tile(slot, 0, &(cpu_tile){tile->data, 0, tile->row_stride}, action->type, 1, rows);
    source = (cpu_tile){slot, 1, 0};
  }
  for (size_t row = rows; row-- > 0;) {
    const void *element = cpu_tile_at(&source, MAX(action->size, 4), row, 0).data;
    vector_store(slot + row * VECTOR_BYTES, vector_splat_element(element, action->size));
  }
  return (cpu_rows){slot, rows > 1 ? VECTOR_BYTES : 0, 0};
}

static inline cpu_rows load(const cpu_action *action, const cpu_tile *tile, const block *part,
                            char *slot) {
  if (is_usable_in_place(tile, action->size, part)) return rows_in_place(tile, action->size);
  if (!tile->column_stride && !action->needs_every_column && (!part->packed || !tile->row_stride))
    return splat_rows(action, tile, part->rows, slot);
  bool repeats = !tile->row_stride && !part->packed;
  cpu_load_tile(slot, part->pitch, tile, action->type, repeats ? 1 : part->rows, part->columns);
  return repeats ? (cpu_rows){slot, 0, VECTOR_BYTES} : rows_in_slot(slot, action->size, part);
}

static cpu_rows count(const cpu_action *action, const cpu_tile *tile, const block *part,
                      char *slot) {
  uint64_t step = tile->column_stride;
  uint64_t first = *(const int64_t *)tile->data + part->column * step;
  for (size_t row = 0; row < part->rows; row++) {
    uint64_t start = first + (part->row + row) * tile->row_stride;
    if (action->size == 8) {
      uint64_t *values = (uint64_t *)slot + row * part->pitch;
      for (size_t i = 0; i < part->columns; i++) values[i] = start + i * step;
      continue;
    }
    vuint values = (vuint)vector_lane_indices() * (uint32_t)step + (uint32_t)start;
    for (size_t i = 0; i < part->columns; i += VECTOR_LANES) {
      vector_store_up_to(slot + 4 * (row * part->pitch + i), (vfloat)values, part->columns - i);
      values += (uint32_t)step * VECTOR_LANES;
    }
  }
  return rows_in_slot(slot, action->size, part);
}

static void run_block(const cpu_expression *expression, const cpu_tile *output,
                      const cpu_tile *tiles, const block *part, char *workspace) {
  cpu_rows values[CPU_MAX_ACTIONS];
  cpu_tile target = cpu_tile_at(output, expression->output_size, part->row, part->column);
  size_t rows = part->packed ? 1 : part->rows;
  size_t columns = part->packed ? part->rows * part->columns : part->columns;
  uint32_t last = expression->action_count - 1;
  for (uint32_t i = 0; i <= last; i++) {
    const cpu_action *action = &expression->actions[i];
    char *slot = workspace + action->slot * expression->slot_size;
    switch (action->kind) {
      case ACTION_LOAD: {
        cpu_tile tile = cpu_tile_at(&tiles[action->tile], action->size, part->row, part->column);
        values[i] = load(action, &tile, part, slot);
        break;
      }
      case ACTION_COUNT: values[i] = count(action, &tiles[action->tile], part, slot); break;
      case ACTION_CONSTANT:
        values[i] = action->needs_every_column
                        ? load(action, &(cpu_tile){action->constant, 0, 0}, part, slot)
                        : (cpu_rows){action->constant, 0, 0};
        break;
      case ACTION_OPERATE: {
        bool stores = i == last && is_usable_in_place(&target, expression->output_size, part);
        values[i] = stores ? rows_in_place(&target, expression->output_size)
                           : rows_in_slot(slot, action->size, part);
        action->operation(&values[i], &values[action->arguments[0]], &values[action->arguments[1]],
                          &values[action->arguments[2]], rows, columns);
        if (stores) return;
      }
    }
  }
  ptrdiff_t stride = values[last].stride / (expression->output_size == 8 ? 8 : 4);
  cpu_store_tile(&target, expression->output_type, values[last].data, stride, part->rows,
                 part->columns);
}

static void run_blocks(const cpu_expression *expression, const cpu_tile *output,
                       const cpu_tile *tiles, size_t rows, size_t columns, bool transposes) {
  enum { TRANSPOSED_ROWS = 32 };
  alignas(CPU_CACHE_LINE) char workspace[CPU_WORKSPACE_SIZE];
  size_t width = expression->capacity;
  if (transposes) width /= MIN(rows, TRANSPOSED_ROWS);
  width = MIN(columns, MAX(width - width % VECTOR_LANES, VECTOR_LANES));
  block part = {.packed = rows > 1 && columns < VECTOR_LANES};
  part.pitch = part.packed ? columns : round_up(width, VECTOR_LANES);
  size_t height = rows > 1 ? expression->capacity / (uint32_t)part.pitch : 1;
  if (height > VECTOR_LANES) height -= height % VECTOR_LANES;
  for (part.row = 0; part.row < rows; part.row += height) {
    part.rows = MIN(height, rows - part.row);
    for (part.column = 0; part.column < columns; part.column += width) {
      part.columns = MIN(width, columns - part.column);
      run_block(expression, output, tiles, &part, workspace);
    }
  }
}

void cpu_run_expression(const cpu_expression *expression, const cpu_tile *output,
                        const cpu_tile *results, const cpu_tile *operands, size_t rows,
                        size_t columns) {
  if (!rows || !columns) return;
  if (expression->only_copies) {
    const cpu_tile *from =
        expression->reads_results ? results : &operands[expression->actions->tile];
    if (memcmp(from, output, sizeof *from) != 0)
      cpu_copy_tile(output, from, expression->output_size, rows, columns);
    return;
  }
  bool swaps = rows > 1 && (columns == 1 || cpu_runs_down_columns(output));
  if (swaps) {
    size_t former_rows = rows;
    rows = columns;
    columns = former_rows;
  }
  cpu_tile tiles[CPU_RESULTS_TILE + 1], target = swaps ? cpu_transposed(output) : *output;
  bool is_one_run = cpu_is_one_run(&target, columns), transposes = false;
  for (uint32_t i = 0; i < expression->operand_count + expression->reads_results; i++) {
    const cpu_tile *given = i < expression->operand_count ? &operands[i] : results;
    cpu_tile *tile = &tiles[i < expression->operand_count ? i : CPU_RESULTS_TILE];
    *tile = swaps ? cpu_transposed(given) : *given;
    is_one_run &= cpu_is_one_run(tile, columns);
    transposes |= cpu_runs_down_columns(tile);
  }
  if (is_one_run)
    run_blocks(expression, &target, tiles, 1, rows * columns, false);
  else
    run_blocks(expression, &target, tiles, rows, columns, transposes);
}
