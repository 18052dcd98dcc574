/* Products with rounded rows on AMX. Each record's sums leave their tile through memory, to be
 * scaled in vectors. That is the slower half, so the tiles work some records ahead of it. */
#include "providers/cpu/amx.h"

#include "providers/cpu/blockwise/bytes.h"

enum { LEAD = 2, SLOTS = 4, ROW_VECTORS = AMX_COLUMNS / VECTOR_LANES };

/* Tiles are not renamed, so records take turns at four for their sums, and at two for each side. */
enum { SUMS = 0, LEFT = 4, RIGHT = 6 };

static size_t run_of(const blockwise_layout *layout) {
  return MIN(layout->span, AMX_ROW_BYTES);
}

static void round_row(const blockwise_layout *layout, const blockwise_tiling *tiling,
                      const float *values, char *tile, size_t row) {
  round_records(layout, tiling, values, tile, row, run_of(layout));
}

#define SUM_RECORD(unit, turn, layout, runs, lines, to)                                            \
  do {                                                                                             \
    AMX_ZERO(unit, SUMS + (turn));                                                                 \
    for (size_t k = 0, run = run_of(layout); k < (layout)->span; k += run) {                       \
      AMX_LOAD(unit, LEFT + (turn) % 2, (runs) + k * AMX_ROWS, run);                               \
      AMX_LOAD(unit, RIGHT + (turn) % 2, (lines) + k * WIDTH, LINE_BYTES);                         \
      AMX_DOT_INT8_INT8(unit, SUMS + (turn), LEFT + (turn) % 2, RIGHT + (turn) % 2);               \
    }                                                                                              \
    AMX_STORE(unit, SUMS + (turn), to, AMX_ROW_BYTES);                                             \
  } while (0)

ALWAYS_INLINE void add_scaled(vfloat *totals, const int32_t *sums, const blockwise_layout *layout,
                              const char *record, const rounding *roundings, size_t column,
                              uint32_t bits, bool centered) {
  UNROLL for (int v = 0; v < ROW_VECTORS; v++) {
    size_t at = column + v * VECTOR_LANES;
    vfloat scales = blockwise_scales(layout, record, at);
    vfloat zeros = centered ? vector_zero() : zeros_per_middle(layout, record, at, bits);
    UNROLL for (int row = 0; row < AMX_ROWS; row++) {
      int i = row * ROW_VECTORS + v;
      vfloat product = vector_from_int((vint)vector_load(sums + i * VECTOR_LANES));
      if (!centered)
        product = vector_fma(zeros, vector_splat((float)roundings[row].start), product);
      totals[i] = vector_fma(product, scales * roundings[row].scale, totals[i]);
    }
  }
}

/* One tile of rows by AMX_COLUMNS columns. */
ALWAYS_INLINE void multiply_tile(amx_unit *unit, const blockwise_part *part,
                                 const blockwise_layout *layout, size_t row, size_t column,
                                 bool centered) {
  _Alignas(CPU_CACHE_LINE) int32_t sums[SLOTS][AMX_ROWS * AMX_COLUMNS];
  const char *tiles = part->tiles + row / AMX_ROWS * part->tiling.stride, *records = part->unpacked;
  size_t count = part->record_count, tile_step = part->tiling.record_size;
  uint32_t bits = part->layout.bits;
  vfloat totals[AMX_ROWS * ROW_VECTORS];
  UNROLL for (int i = 0; i < AMX_ROWS * ROW_VECTORS; i++) totals[i] = vector_zero();
  for (size_t i = 0; i < count + LEAD; i++) {
    if (i < count) {
      const char *runs = tiles + i * tile_step + AMX_ROWS * sizeof(rounding);
      const char *lines = records + i * layout->record_size + 4 * column;
      switch (i % SLOTS) {
        case 0: SUM_RECORD(unit, 0, layout, runs, lines, sums[0]); break;
        case 1: SUM_RECORD(unit, 1, layout, runs, lines, sums[1]); break;
        case 2: SUM_RECORD(unit, 2, layout, runs, lines, sums[2]); break;
        default: SUM_RECORD(unit, 3, layout, runs, lines, sums[3]);
      }
    }
    if (i < LEAD) continue;
    size_t done = i - LEAD;
    add_scaled(totals, sums[done % SLOTS], layout, records + done * layout->record_size,
               (const rounding *)(tiles + done * tile_step), column, bits, centered);
  }
  dense_target target = dense_target_at(&part->target, row, column);
  dense_finish_tile(&target, totals, (int)MIN(part->rows - row, AMX_ROWS),
                    MIN(part->columns - column, AMX_COLUMNS), AMX_ROWS, ROW_VECTORS);
}

static void multiply(const blockwise_part *part) {
  blockwise_layout layout = unpack_bytes(part, true);
  layout.scale_type = PML_FLOAT32;
  amx_shapes shapes = amx_full_shapes();
  for (int turn = 0; turn < 2; turn++) {
    shapes.row_bytes[LEFT + turn] = (uint16_t)run_of(&layout);
    shapes.rows[RIGHT + turn] = (uint8_t)(run_of(&layout) / 4);
  }
  amx_unit unit;
  amx_begin(&unit, &shapes);
  size_t upcoming_step =
      divide_up(part->record_count * part->layout.record_size * AMX_ROWS, part->rows);
  for (size_t row = 0; row < part->rows; row += AMX_ROWS) {
    blockwise_fetch_upcoming(part, row / AMX_ROWS * upcoming_step, upcoming_step);
    for (size_t column = 0; column < part->columns; column += AMX_COLUMNS) {
      dense_target target = dense_target_at(&part->target, row, column);
      dense_prefetch_target(&target, (int)MIN(part->rows - row, AMX_ROWS), ROW_VECTORS);
      if (layout.zero_type)
        multiply_tile(&unit, part, &layout, row, column, false);
      else
        multiply_tile(&unit, part, &layout, row, column, true);
    }
  }
  amx_end(&unit);
}

static const blockwise_form form = {round_row, AMX_ROWS, AMX_ROWS, 1, sizeof(rounding)};

const blockwise_method FEATURE_SYMBOL(blockwise_amx) = {"matmul.blockwise.amx", &form, multiply, 1,
                                                        256};
