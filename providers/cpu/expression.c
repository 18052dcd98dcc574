/* Runs an expression's stages along the rows of tiles. Stages read and write a tile where it lies
 * if its rows are contiguous; other tiles pass through the workspace, a block at a time. */
#include <stdalign.h>

#include "providers/cpu/stages/code.h"

enum { STAGING_SIZE = 24 << 10, WORKSPACE_SIZE = (IR_MAX_INSTRUCTIONS + 2 * MOST_TILES) * 512 };

typedef struct pass {
  const cpu_expression *expression;
  cpu_tile tiles[MOST_TILES]; /* the output first */
  uint32_t staged, repeated;  /* a bit for each tile; a repeated one is constant along each line */
  bool is_packed;             /* a whole block is one line */
  char *spare_chunks;         /* one for each tile */
  char *blocks[MOST_TILES];   /* of the staged tiles */
  cpu_source sources[SOURCE_TILES + MOST_TILES];
} pass;

ALWAYS_INLINE void run_chunk(const cpu_stage *first, const cpu_source *sources, size_t index,
                             size_t count) {
  const vfloat none = vector_zero();
  first->run(first, sources, index, count, none, none, none, none, none, none, none, none);
}

/* Less than a chunk, by way of the spare chunks. */
static void run_remainder(const pass *work, size_t index, size_t count) {
  cpu_source sources[SOURCE_TILES + MOST_TILES];
  for (uint32_t i = 0; i < SOURCE_TILES + work->expression->tile_count; i++) {
    const cpu_source *given = &work->sources[i];
    sources[i] = *given;
    if (!given->scale) continue;
    char *spare = work->spare_chunks + (i - SOURCE_TILES) * CHUNK_BYTES;
    sources[i].address = (uintptr_t)spare;
    if (i == SOURCE_TILES) continue;
    const char *from = (const char *)given->address + index * given->scale;
    size_t done = 0, size = count * given->scale;
    for (; done + VECTOR_BYTES <= size; done += VECTOR_BYTES)
      vector_store(spare + done, vector_load(from + done));
    vfloat rest = vector_load_bytes(from + done, size - done);
    for (; done < CHUNK_BYTES; done += VECTOR_BYTES, rest = vector_zero())
      vector_store(spare + done, rest);
  }
  run_chunk(work->expression->stages, sources, 0, count);
  const cpu_source *output = &work->sources[SOURCE_TILES];
  vector_copy_bytes((char *)output->address + index * output->scale, work->spare_chunks,
                    count * output->scale);
}

static bool is_in_place(const pass *work) {
  const cpu_source *tiles = work->sources + SOURCE_TILES;
  for (uint32_t i = 1; i < work->expression->tile_count; i++)
    if (tiles[i].address == tiles[0].address) return true;
  return false;
}

/* Where doing so is harmless and cheap, a line's ends are whole chunks that overlap the others. */
static void run_line(const pass *work, size_t length) {
  enum { WORTH_ALIGNING = 16, CHEAP_CHUNK = 16 * CHUNK_VECTORS };
  const cpu_stage *first = work->expression->stages;
  const cpu_source *sources = work->sources, *output = &sources[SOURCE_TILES];
  const size_t chunk = work->expression->chunk;
  size_t index = 0;
  if (length >= WORTH_ALIGNING * chunk && output->address % VECTOR_BYTES) {
    index = (-output->address % VECTOR_BYTES) >> __builtin_ctzll(output->scale);
    run_remainder(work, 0, index);
  }
  for (; index + chunk <= length; index += chunk) run_chunk(first, sources, index, chunk);
  if (index == length) return;
  bool is_cheap = work->expression->cycles <= CHEAP_CHUNK || 2 * (length - index) > chunk;
  if (length > chunk && is_cheap && !is_in_place(work))
    run_chunk(first, sources, length - chunk, chunk);
  else
    run_remainder(work, index, length - index);
}

/* A counter's tile points to its first value. */
static void write_counter(char *to, size_t size, const cpu_tile *tile, size_t first_row,
                          size_t first_column, size_t rows, size_t columns) {
  const uint64_t step = tile->column_stride;
  const uint64_t first = *(const int64_t *)tile->data + first_column * step;
  for (size_t row = 0; row < rows; row++, to += columns * size) {
    uint64_t start = first + (first_row + row) * tile->row_stride;
    if (size == 8) {
      for (size_t i = 0; i < columns; i++) ((uint64_t *)to)[i] = start + i * step;
      continue;
    }
    vuint values = (vuint)vector_lane_indices() * (uint32_t)step + (uint32_t)start;
    size_t i = 0;
    for (; i + VECTOR_LANES <= columns; i += VECTOR_LANES, values += (uint32_t)step * VECTOR_LANES)
      vector_store(to + 4 * i, (vfloat)values);
    vector_store_partial(to + 4 * i, (vfloat)values, columns - i);
  }
}

/* Returns the block of tile `i` as the stages will see it. */
static cpu_tile open_block(const pass *work, uint32_t i, size_t row, size_t column, size_t rows,
                           size_t columns, bool spans_rows) {
  const cpu_tile *tile = &work->tiles[i];
  const size_t size = work->expression->sizes[i];
  if (!(work->staged >> i & 1)) return cpu_tile_at(tile, size, row, column);
  const cpu_tile staged = {work->blocks[i], columns, 1};
  const bool is_counter = work->expression->counters >> i & 1;
  if (is_counter && !work->is_packed && tile->column_stride == 1 &&
      (tile->row_stride == 0 || tile->row_stride == -1)) {
    /* All rows are parts of one line. */
    const size_t lead = tile->row_stride ? rows - 1 : 0;
    write_counter(staged.data, size, tile, row + lead, column, 1, columns + lead);
    return (cpu_tile){work->blocks[i] + lead * size, tile->row_stride, 1};
  }
  if (i == 0 || (row && spans_rows && !tile->row_stride)) return staged;
  if (is_counter) {
    write_counter(staged.data, size, tile, row, column, rows, columns);
  } else {
    cpu_tile block = cpu_tile_at(tile, size, row, column);
    cpu_copy_tile(&staged, &block, size, rows, columns);
  }
  return staged;
}

static void run_lines(pass *work, const cpu_tile *blocks, size_t lines, size_t length) {
  const cpu_expression *expression = work->expression;
  for (size_t line = 0; line < lines; line++) {
    for (uint32_t i = 0; i < expression->tile_count; i++) {
      const size_t size = expression->sizes[i];
      const char *start = cpu_tile_at(&blocks[i], size, line, 0).data;
      if (!(work->repeated >> i & 1)) {
        work->sources[SOURCE_TILES + i] = (cpu_source){(uintptr_t)start, (uint32_t)size};
      } else if (line == 0 || blocks[i].row_stride) {
        char *chunk = work->spare_chunks + i * CHUNK_BYTES;
        vfloat value = vector_splat_element(start, size);
        WHOLE_CHUNK(j, 0) vector_store(chunk + j * VECTOR_BYTES, value);
        work->sources[SOURCE_TILES + i] = (cpu_source){(uintptr_t)chunk, 0, true};
      }
    }
    run_line(work, length);
  }
}

static void run_blocks(pass *work, size_t rows, size_t columns, size_t height, size_t width) {
  cpu_tile blocks[MOST_TILES];
  for (size_t row = 0; row < rows; row += height) {
    for (size_t column = 0; column < columns; column += width) {
      size_t block_rows = MIN(height, rows - row), block_columns = MIN(width, columns - column);
      blocks[0] = open_block(work, 0, row, column, block_rows, block_columns, false);
      for (uint32_t i = 1; i < work->expression->tile_count; i++)
        blocks[i] = open_block(work, i, row, column, block_rows, block_columns, width == columns);
      run_lines(work, blocks, work->is_packed ? 1 : block_rows,
                work->is_packed ? block_rows * block_columns : block_columns);
      if (!(work->staged & 1)) continue;
      cpu_tile target = cpu_tile_at(&work->tiles[0], work->expression->sizes[0], row, column);
      cpu_copy_tile(&target, &blocks[0], work->expression->sizes[0], block_rows, block_columns);
    }
  }
}

/* Decides how each tile is reached, and returns the staged ones' bytes per element. */
static size_t classify(pass *work, size_t columns, bool *out_transposes) {
  size_t staged_size = 0;
  work->staged = work->repeated = 0;
  for (uint32_t i = 0; i < work->expression->tile_count; i++) {
    const cpu_tile *tile = &work->tiles[i];
    if (!work->expression->sizes[i]) continue;
    bool is_line = !(work->expression->counters >> i & 1) &&
                   (!work->is_packed || cpu_is_one_run(tile, columns));
    if (is_line && (tile->column_stride == 1 || columns == 1)) continue;
    if (is_line && !tile->column_stride) {
      work->repeated |= 1u << i;
    } else {
      work->staged |= 1u << i;
      staged_size += work->expression->sizes[i];
      *out_transposes |= cpu_runs_down_columns(tile);
    }
  }
  return staged_size;
}

/* Rows that are shorter than a chunk are packed. So are rows of a few chunks and a part, if that
 * takes no more than to repeat those operands that have one row. */
static bool is_better_packed(const pass *work, size_t rows, size_t columns) {
  enum { MOST_CHUNKS = 6, LEAST_ROWS = 32 };
  const cpu_expression *expression = work->expression;
  if (columns < expression->chunk) return rows > 1;
  if (rows < LEAST_ROWS || columns > MOST_CHUNKS * expression->chunk ||
      !(columns & (expression->chunk - 1)) || expression->counters)
    return false;
  for (uint32_t i = 0; i < expression->tile_count; i++)
    if (expression->sizes[i] && work->tiles[i].row_stride &&
        !cpu_is_one_run(&work->tiles[i], columns))
      return false;
  return true;
}

static void run_tiles(pass *work, size_t rows, size_t columns) {
  enum { TRANSPOSED_ROWS = 32, LARGEST_BLOCK = 4096 };
  alignas(CPU_CACHE_LINE) char workspace[WORKSPACE_SIZE];
  const cpu_expression *expression = work->expression;
  const size_t chunk = expression->chunk;
  work->sources[SOURCE_CONSTANTS] = (cpu_source){0, 0, true};
  work->sources[SOURCE_SAVED] = (cpu_source){(uintptr_t)workspace, 0};
  work->spare_chunks = workspace + expression->saved_count * CHUNK_BYTES;
  work->is_packed = is_better_packed(work, rows, columns);
  bool transposes = false;
  size_t staged_size = classify(work, columns, &transposes), height = rows, width = columns;
  if (staged_size) {
    char *next = work->spare_chunks + expression->tile_count * CHUNK_BYTES;
    size_t room = MIN(STAGING_SIZE, (size_t)(workspace + WORKSPACE_SIZE - next));
    size_t capacity = MIN(room / staged_size, MAX(LARGEST_BLOCK, TRANSPOSED_ROWS * chunk)) & -chunk;
    for (uint32_t i = 0; i < expression->tile_count; i++) {
      work->blocks[i] = next;
      next += (work->staged >> i & 1) * capacity * expression->sizes[i];
    }
    width = transposes ? capacity / MIN(rows, TRANSPOSED_ROWS) & -chunk : capacity;
    width = MIN(columns, MAX(width, chunk));
    height = capacity / width;
    if (height > VECTOR_LANES) height -= height % VECTOR_LANES;
  }
  run_blocks(work, rows, columns, height, width);
}

void cpu_run_expression(const cpu_expression *expression, const cpu_tile *output,
                        const cpu_tile *results, const cpu_tile *operands, size_t rows,
                        size_t columns) {
  if (!rows || !columns) return;
  if (expression->copied_tile) {
    const cpu_tile *from = expression->copied_tile <= expression->operand_count
                               ? &operands[expression->copied_tile - 1]
                               : results;
    if (memcmp(from, output, sizeof *from) != 0)
      cpu_copy_tile(output, from, expression->sizes[0], rows, columns);
    return;
  }
  bool swaps = rows > 1 && (columns == 1 || cpu_runs_down_columns(output)), is_one_run = true;
  size_t length = swaps ? rows : columns, lines = swaps ? columns : rows;
  pass work;
  work.expression = expression;
  for (uint32_t i = 0; i < expression->tile_count; i++) {
    const cpu_tile *given = !i                               ? output
                            : i <= expression->operand_count ? &operands[i - 1]
                                                             : results;
    work.tiles[i] = swaps ? cpu_transposed(given) : *given;
    is_one_run &= !expression->sizes[i] || cpu_is_one_run(&work.tiles[i], length);
  }
  run_tiles(&work, is_one_run ? 1 : lines, is_one_run ? lines * length : length);
}
