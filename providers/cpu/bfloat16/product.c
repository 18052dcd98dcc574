/* A block of sums is one panel wide. On AMX it is two tiles by two, and the vector units finish one
 * block while the tiles sum the next. Weights come from memory more slowly than they are used, so
 * every step also asks for its share of the upcoming ones. */
#include "providers/cpu/bfloat16/product.h"

#ifdef CPU_FEATURE_AMX
#include "providers/cpu/amx.h"
#endif

enum { WHOLE_LINE = 256 };

typedef struct fetcher {
  uintptr_t next;
  size_t rate, credit; /* for a step, and not yet spent; in parts of WHOLE_LINE */
} fetcher;

ALWAYS_INLINE fetcher start_fetching(const bfloat16_product *product, size_t block_rows) {
  size_t steps =
      divide_up(product->columns, RUN) * divide_up(product->rows, block_rows) * product->step_count;
  size_t lines = product->upcoming_size / CPU_CACHE_LINE;
  return (fetcher){(uintptr_t)product->upcoming, divide_up(lines * WHOLE_LINE, steps)};
}

ALWAYS_INLINE void fetch_some(fetcher *ahead) {
  for (ahead->credit += ahead->rate; ahead->credit >= WHOLE_LINE; ahead->credit -= WHOLE_LINE) {
    dense_prefetch_far((char *)ahead->next);
    ahead->next += CPU_CACHE_LINE;
  }
}

/* Where the left rows' next step lies. */
typedef struct left_cursor {
  size_t start, tap;
} left_cursor;

ALWAYS_INLINE size_t take_step(const bfloat16_product *product, left_cursor *at) {
  size_t offset = at->start + product->taps[at->tap];
  if (++at->tap == product->tap_count) *at = (left_cursor){at->start + product->step_stride, 0};
  return offset;
}

/* The rows of a block that are summed, and not yet in the target. */
typedef struct unfinished {
  const float *sums;
  size_t row, end, columns;
  char *output;
  const char *addend;
  size_t output_ahead, addend_ahead; /* in bytes, to the next panel's turn */
  run bias;
} unfinished;

ALWAYS_INLINE char *column_of(const bfloat16_rows *rows, size_t column) {
  return rows->data ? rows->data + column * (rows->is_bfloat16 ? 2 : 4) : NULL;
}

ALWAYS_INLINE size_t next_turn(const bfloat16_product *product, const bfloat16_rows *rows,
                               size_t column) {
  size_t size = rows->is_bfloat16 ? 2 : 4;
  if (column + RUN < product->columns) return RUN * size;
  return product->target.rows_ahead * rows->stride - column * size;
}

ALWAYS_INLINE unfinished start_finishing(const bfloat16_product *product, const float *sums,
                                         size_t row, size_t rows, size_t column) {
  const bfloat16_target *target = &product->target;
  unfinished block = {sums,
                      row,
                      MIN(row + rows, product->rows),
                      MIN(RUN, product->columns - column),
                      column_of(&target->output, column),
                      column_of(&target->addend, column),
                      next_turn(product, &target->output, column),
                      next_turn(product, &target->addend, column)};
  if (target->bias.data)
    block.bias =
        run_load(column_of(&target->bias, column), target->bias.is_bfloat16, block.columns);
  return block;
}

ALWAYS_INLINE void fetch_run(const char *place, size_t ahead, bool is_bfloat16) {
  dense_prefetch_far((char *)((uintptr_t)place + ahead));
  if (!is_bfloat16) dense_prefetch_far((char *)((uintptr_t)place + ahead + CPU_CACHE_LINE));
}

#define EACH_VECTOR(v) UNROLL for (int(v) = 0; (v) < RUN_VECTORS; (v)++)

ALWAYS_INLINE void finish_rows(const bfloat16_target *target, unfinished *block, size_t most) {
  for (size_t end = MIN(block->row + most, block->end); block->row < end;
       block->row++, block->sums += RUN) {
    size_t place = target->places ? target->places[block->row] : block->row;
    if (place == PML_NONE) continue;
    run y;
    EACH_VECTOR(v)
    y.vectors[v] = vector_load(block->sums + v * VECTOR_LANES) + block->bias.vectors[v];
    if (block->addend) {
      const char *from = block->addend + place * target->addend.stride;
      run addend = run_load(from, target->addend.is_bfloat16, block->columns);
      EACH_VECTOR(v) y.vectors[v] += addend.vectors[v];
      if (target->rows_ahead) fetch_run(from, block->addend_ahead, target->addend.is_bfloat16);
    }
    if (target->clamps) {
      EACH_VECTOR(v) y.vectors[v] = vector_clamp(y.vectors[v], target->low, target->high);
    }
    if (target->activation == DENSE_GELU) {
      EACH_VECTOR(v) y.vectors[v] = vector_gelu(y.vectors[v]);
    } else if (target->activation == DENSE_SWISH) {
      EACH_VECTOR(v) y.vectors[v] *= vector_sigmoid(y.vectors[v]);
    }
    char *to = block->output + place * target->output.stride;
    run_store(to, target->output.is_bfloat16, y, block->columns);
    if (target->rows_ahead) fetch_run(to, block->output_ahead, target->output.is_bfloat16);
  }
}

#ifdef CPU_FEATURE_AMX

/* The sums are tiles 0 to 3, row by row. */
enum { UPPER = 4, LOWER = 5, FIRST = 6, SECOND = 7, PAIR_BYTES = 4 * RUN };

ALWAYS_INLINE void clear_sums(amx_unit *unit) {
  AMX_ZERO(unit, 0);
  AMX_ZERO(unit, 1);
  AMX_ZERO(unit, 2);
  AMX_ZERO(unit, 3);
}

ALWAYS_INLINE void store_sums(amx_unit *unit, float *to, size_t stride, bool tall) {
  AMX_STORE(unit, 0, to, stride * sizeof *to);
  AMX_STORE(unit, 1, to + AMX_COLUMNS, stride * sizeof *to);
  if (!tall) return;
  AMX_STORE(unit, 2, to + AMX_ROWS * stride, stride * sizeof *to);
  AMX_STORE(unit, 3, to + AMX_ROWS * stride + AMX_COLUMNS, stride * sizeof *to);
}

ALWAYS_INLINE void add_step(amx_unit *unit, const uint16_t *left, size_t stride,
                            const uint16_t *panel, bool tall) {
  AMX_LOAD(unit, UPPER, left, stride * sizeof *left);
  AMX_LOAD(unit, FIRST, panel, PAIR_BYTES);
  AMX_DOT_BF16(unit, 0, UPPER, FIRST);
  AMX_LOAD(unit, SECOND, panel + 2 * AMX_COLUMNS, PAIR_BYTES);
  AMX_DOT_BF16(unit, 1, UPPER, SECOND);
  if (!tall) return;
  AMX_LOAD(unit, LOWER, left + AMX_ROWS * stride, stride * sizeof *left);
  AMX_DOT_BF16(unit, 2, LOWER, FIRST);
  AMX_DOT_BF16(unit, 3, LOWER, SECOND);
}

void bfloat16_multiply(const bfloat16_product *given) {
  const bfloat16_product product = *given; /* which no store can change */
  _Alignas(CPU_CACHE_LINE) float sums[STEP];
  amx_shapes shapes = amx_full_shapes();
  amx_unit unit;
  amx_begin(&unit, &shapes);
  fetcher ahead = start_fetching(&product, RUN);
  unfinished before = {0};
  size_t rows_per_step = divide_up(RUN, product.step_count);
  for (size_t column = 0; column < product.columns; column += RUN) {
    for (size_t row = 0; row < product.rows; row += RUN) {
      const uint16_t *left = product.left + row * product.left_stride;
      const uint16_t *panel = product.panels + column / RUN * product.panel_stride;
      bool tall = product.rows - row > AMX_ROWS;
      clear_sums(&unit);
      left_cursor at = {0};
      for (size_t step = 0; step < product.step_count; step++, panel += STEP) {
        add_step(&unit, left + take_step(&product, &at), product.left_stride, panel, tall);
        fetch_some(&ahead);
        finish_rows(&product.target, &before, rows_per_step);
      }
      if (product.target.is_plain) {
        size_t stride = product.target.output.stride / sizeof(float);
        store_sums(&unit, (float *)product.target.output.data + row * stride + column, stride,
                   tall);
      } else {
        store_sums(&unit, sums, RUN, tall);
        before = start_finishing(&product, sums, row, RUN, column);
      }
    }
  }
  finish_rows(&product.target, &before, RUN);
  amx_end(&unit);
}

#else

enum { MOST_HEIGHT = 12 };

ALWAYS_INLINE void sum_block(const bfloat16_product *product, const uint16_t *left,
                             const uint16_t *panel, fetcher *ahead, float *to, int height) {
  vfloat sums[MOST_HEIGHT][2];
  UNROLL for (int i = 0; i < 2 * height; i++) sums[i / 2][i % 2] = vector_zero();
  left_cursor at = {0};
  for (size_t step = 0; step < product->step_count; step++) {
    const uint16_t *pair = left + take_step(product, &at);
    fetch_some(ahead);
    for (const uint16_t *end = pair + RUN; pair < end; pair += 2, panel += 2 * RUN) {
      vfloat weights[] = {vector_load(panel), vector_load(panel + RUN)};
      UNROLL for (int row = 0; row < height; row++) {
        vfloat factors = vector_splat_element(pair + row * RUN, 4);
        UNROLL for (int v = 0; v < 2; v++) {
          __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums[row][v]) : "v"(factors), "v"(weights[v]));
        }
      }
    }
  }
  UNROLL for (int i = 0; i < 2 * height; i++)
      vector_store(to + i * VECTOR_LANES, sums[i / 2][i % 2]);
}

/* Here left rows are always staged, and so RUN elements apart. */
void bfloat16_multiply(const bfloat16_product *given) {
  const bfloat16_product product = *given; /* which no store can change */
  _Alignas(CPU_CACHE_LINE) float sums[MOST_HEIGHT * RUN];
  fetcher ahead = start_fetching(&product, MOST_HEIGHT);
  for (size_t column = 0; column < product.columns; column += RUN) {
    const uint16_t *panel = product.panels + column / RUN * product.panel_stride;
    for (size_t row = 0; row < product.rows; row += MOST_HEIGHT) {
      const uint16_t *left = product.left + row * RUN;
      size_t rows = product.rows - row;
      if (rows > 8)
        sum_block(&product, left, panel, &ahead, sums, MOST_HEIGHT);
      else if (rows > 4)
        sum_block(&product, left, panel, &ahead, sums, 8);
      else if (rows > 1)
        sum_block(&product, left, panel, &ahead, sums, 4);
      else
        sum_block(&product, left, panel, &ahead, sums, 1);
      unfinished block = start_finishing(&product, sums, row, MOST_HEIGHT, column);
      finish_rows(&product.target, &block, MOST_HEIGHT);
    }
  }
}

#endif
