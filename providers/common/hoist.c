#include "providers/common/hoist.h"

#include "base/numeric.h"
#include "providers/common/edit.h"

/* The level of a step that stays where it is passes that of any other. */
enum { MOST_STEPS = 32, MOST_BYTES = 64 << 10, STAYS = MOST_STEPS + 1 };

/* The highest levels among the steps so far; 0 if there is none. */
typedef struct buffer_levels {
  uint8_t written, accessed;
} buffer_levels;

/* An output may lie where an input does, so a step that writes one stays. */
static uint32_t level_of(const ir_program *program, const ir_step *step,
                         const buffer_levels *buffers) {
  uint32_t after = 0;
  for (uint32_t i = 0; i < ir_step_view_count(step); i++) {
    const ir_view *view = ir_step_view(step, i);
    if (!ir_view_has_memory(view)) continue;
    bool writes = i >= ir_step_read_count(step);
    if (writes && (!ir_is_intermediate(program, view->buffer) ||
                   program->buffers.items[view->buffer].size > MOST_BYTES))
      return STAYS;
    after = MAX(after, writes ? buffers[view->buffer].accessed : buffers[view->buffer].written);
  }
  return MIN(after + 1, STAYS);
}

static void note_level(const ir_step *step, uint8_t level, buffer_levels *buffers) {
  for (uint32_t i = 0; i < ir_step_view_count(step); i++) {
    const ir_view *view = ir_step_view(step, i);
    if (!ir_view_has_memory(view)) continue;
    buffer_levels *levels = &buffers[view->buffer];
    levels->accessed = MAX(levels->accessed, level);
    if (i >= ir_step_read_count(step)) levels->written = level;
  }
}

uint32_t ir_hoist_small_steps(ir_program *program, arena *scratch) {
  if (!program->target.launches_are_costly) return 0;
  ir_steps *steps = &program->phases[IR_PHASE_EXECUTE];
  buffer_levels *buffers = ARENA_NEW(scratch, buffer_levels, program->buffers.count);
  uint8_t *levels = ARENA_NEW(scratch, uint8_t, steps->count);
  ir_step **old = arena_copy(scratch, steps->items, steps->count, sizeof(ir_step *));
  if (scratch->failed) return 0;
  uint32_t hoisted = 0, placed = 0;
  for (uint32_t i = 0; i < steps->count; i++) {
    levels[i] = (uint8_t)(hoisted < MOST_STEPS ? level_of(program, old[i], buffers) : STAYS);
    hoisted += levels[i] != STAYS;
    note_level(old[i], levels[i], buffers);
  }
  for (uint32_t level = 1; level <= STAYS; level++)
    for (uint32_t i = 0; i < steps->count; i++)
      if (levels[i] == level) steps->items[placed++] = old[i];
  return hoisted;
}
