/* Products on AMX: four tiles of sums, from two of rows and two of panels. The sums of one span of
 * columns are finished from memory, a few rows at a time, while the next span is multiplied. */
#include "providers/cpu/integer/kernels.h"

enum { SIDE = 2 * AMX_ROWS, SPAN = 4 * AMX_COLUMNS, STRIPS = SPAN / STRIP_COLUMNS };
enum { SUMS = 0, LEFT = 4, RIGHT = 6 };

#define DOT(...)                                                                                   \
  do {                                                                                             \
    if (is_signed)                                                                                 \
      AMX_DOT_INT8_INT8(__VA_ARGS__);                                                              \
    else                                                                                           \
      AMX_DOT_UINT8_INT8(__VA_ARGS__);                                                             \
  } while (0)

typedef struct span {
  integer_strip strips[STRIPS];
  size_t columns;
} span;

/* Sums that wait to be finished. */
typedef struct backlog {
  const span *columns;
  integer_sums sums;
  size_t row, end;
} backlog;

ALWAYS_INLINE void finish_some(backlog *waiting, size_t most_rows) {
  size_t rows = MIN(most_rows, waiting->end - waiting->row);
  if (!rows) return;
  integer_finish_rows(waiting->columns->strips, waiting->row, rows, &waiting->sums);
  for (size_t i = 1; i < STRIPS && i * STRIP_COLUMNS < waiting->columns->columns; i++) {
    integer_sums later = waiting->sums;
    later.data += i * STRIP_COLUMNS;
    integer_finish_rows(&waiting->columns->strips[i], waiting->row, rows, &later);
  }
  waiting->row += rows;
}

typedef struct work {
  const integer_block *block;
  size_t chunk;         /* of the depth, in one tile */
  size_t rows_per_step; /* to finish */
  uintptr_t upcoming;   /* the next span's panels */
  size_t lines_per_step;
  backlog waiting;
} work;

ALWAYS_INLINE void multiply_tiles(amx_unit *unit, work *state, const uint8_t *left,
                                  const int8_t *panels, int32_t *sums, bool tall, bool wide) {
  const size_t stride = state->block->left_stride, depth = state->block->depth;
  const bool is_signed = state->block->left_is_signed;
  const integer_runs runs = state->block->runs;
  AMX_ZERO(unit, SUMS);
  if (wide) AMX_ZERO(unit, SUMS + 1);
  if (tall) AMX_ZERO(unit, SUMS + 2);
  if (tall && wide) AMX_ZERO(unit, SUMS + 3);
  for (size_t run = 0; run < runs.count; run++) {
    const uint8_t *from = left + runs.offsets[run], *end = from + runs.size;
    for (; from < end; from += state->chunk, panels += state->chunk * AMX_COLUMNS) {
      AMX_LOAD(unit, LEFT, from, stride);
      AMX_LOAD(unit, RIGHT, panels, AMX_ROW_BYTES);
      DOT(unit, SUMS, LEFT, RIGHT);
      if (wide) AMX_LOAD(unit, RIGHT + 1, panels + depth * AMX_COLUMNS, AMX_ROW_BYTES);
      if (wide) DOT(unit, SUMS + 1, LEFT, RIGHT + 1);
      if (tall) AMX_LOAD(unit, LEFT + 1, from + AMX_ROWS * stride, stride);
      if (tall) DOT(unit, SUMS + 2, LEFT + 1, RIGHT);
      if (tall && wide) DOT(unit, SUMS + 3, LEFT + 1, RIGHT + 1);
      for (size_t line = 0; line < state->lines_per_step; line++, state->upcoming += CPU_CACHE_LINE)
        dense_prefetch_far((const void *)state->upcoming);
      finish_some(&state->waiting, state->rows_per_step);
    }
  }
  AMX_STORE(unit, SUMS, sums, 4 * SPAN);
  if (wide) AMX_STORE(unit, SUMS + 1, sums + AMX_COLUMNS, 4 * SPAN);
  if (tall) AMX_STORE(unit, SUMS + 2, sums + AMX_ROWS * SPAN, 4 * SPAN);
  if (tall && wide) AMX_STORE(unit, SUMS + 3, sums + AMX_ROWS * SPAN + AMX_COLUMNS, 4 * SPAN);
}

static void move_span(span *columns, const integer_block *block, size_t first) {
  columns->columns = MIN(SPAN, block->columns - first);
  for (size_t i = 0, at = 0; at < columns->columns; i++, at += STRIP_COLUMNS)
    integer_move_strip(&columns->strips[i], &block->target, first + at,
                       MIN(STRIP_COLUMNS, columns->columns - at));
}

static void multiply(const integer_block *block) {
  enum { LEAST_ROWS_PER_STEP = 2 };
  work state = {block, integer_amx_chunk(block->runs.size)};
  size_t steps = block->runs.count * block->runs.size / state.chunk;
  if (block->columns > SIDE) steps *= 2;
  state.rows_per_step = MAX(divide_up(SIDE, steps), LEAST_ROWS_PER_STEP);
  state.lines_per_step = divide_up(block->depth, steps * divide_up(block->rows, SIDE));
  amx_shapes shapes = amx_full_shapes();
  for (int i = 0; i < 2; i++) {
    shapes.row_bytes[LEFT + i] = (uint16_t)state.chunk;
    shapes.rows[RIGHT + i] = (uint8_t)(state.chunk / GROUP);
  }
  amx_unit unit;
  amx_begin(&unit, &shapes);

  _Alignas(CPU_CACHE_LINE) int32_t sums[2][SIDE * SPAN];
  span spans[2];
  for (int i = 0; i < 2 * STRIPS; i++)
    integer_start_strips(&spans[i / STRIPS].strips[i % STRIPS], &block->target);
  for (size_t column = 0, turn = 0; column < block->columns; column += SPAN) {
    span *columns = &spans[column / SPAN % 2];
    move_span(columns, block, column);
    state.upcoming = (uintptr_t)block->panels + (column + SPAN) * block->depth;
    if (column + SPAN >= block->columns) state.lines_per_step = 0;
    for (size_t row = 0, end; row < block->rows; row = end, turn ^= 1) {
      size_t place = integer_place(block->places, row);
      end = MIN(row + SIDE, block->rows);
      while (integer_place(block->places, end - 1) >= place + SIDE) end--;
      const bool tall = integer_place(block->places, end - 1) >= place + AMX_ROWS;
      place = MIN(place, block->place_count - (tall ? SIDE : AMX_ROWS));
      const uint8_t *left = block->left + place * block->left_stride;
      for (size_t at = 0; at < columns->columns; at += SIDE) {
        const int8_t *panels = block->panels + (column + at) * block->depth;
        const bool wide = columns->columns - at > AMX_COLUMNS;
        if (tall && wide)
          multiply_tiles(&unit, &state, left, panels, sums[turn] + at, true, true);
        else
          multiply_tiles(&unit, &state, left, panels, sums[turn] + at, tall, wide);
      }
      finish_some(&state.waiting, SIDE);
      state.waiting = (backlog){columns, {sums[turn], SPAN, place, block->places}, row, end};
    }
  }
  finish_some(&state.waiting, SIDE);
  amx_end(&unit);
}

const integer_kernels FEATURE_SYMBOL(integer_tiles) = {
    .multiply = multiply, .spread = 1, .least_places = SIDE, .products_per_cycle = 600};
