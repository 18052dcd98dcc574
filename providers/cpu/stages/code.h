/* A compiled expression. */
#ifndef CPU_STAGES_CODE_H
#define CPU_STAGES_CODE_H

#include "providers/cpu/expression.h"
#include "providers/cpu/stages/stage.h"

/* The sources that stages name. Tiles are the output, the operands and, if they are read, the
 * results. */
enum { SOURCE_CONSTANTS, SOURCE_SAVED, SOURCE_TILES, MOST_TILES = IR_MAX_OPERANDS + 2 };

struct cpu_expression {
  const cpu_stage *stages;
  uint32_t operand_count, tile_count, saved_count;
  uint32_t counters;         /* a bit for each tile */
  uint8_t sizes[MOST_TILES]; /* of the tiles' elements; 0 for an operand that is not read */
  uint32_t chunk;            /* in elements; a power of two */
  uint32_t cycles;           /* for one chunk */
  uint32_t copied_tile;      /* if it is all that the output gets; else 0 */
};

#endif
