#include "providers/common/shared.h"

#include "base/hash.h"
#include "base/try.h"
#include "providers/common/edit.h"

/* Constants up to this size are known by their bytes, since front ends tend to copy small ones for
 * each graph. Larger ones are known by identity. */
enum { LARGEST_HASHED_CONSTANT = 64 << 10 };

/* How a buffer is made, and the largest constant that goes into it, which will hold it. */
typedef struct recipe {
  pml_guid key;
  pml_constant *holder;
  uint64_t holder_size;
} recipe;

/* Shared memory that comes from no constant belongs to the program. */
typedef struct ir_share {
  struct ir_share *next;
  ir_shared_memory *memory;
} ir_share;

static void add_view(pml_guid *key, const ir_view *view) {
  int64_t words[3 + 2 * PML_MAX_RANK] = {view->type, view->offset, view->buffer == IR_COUNTER};
  for (uint32_t axis = 0; axis < view->rank; axis++) {
    words[3 + 2 * axis] = view->sizes[axis];
    words[4 + 2 * axis] = view->sizes[axis] > 1 ? view->strides[axis] : 0;
  }
  HASH_ADD(key, words);
}

static void add_expression(pml_guid *key, const ir_expression *expression) {
  if (expression && expression->instruction_count)
    hash_add(key, expression->instructions, expression->instruction_count * sizeof(ir_instruction));
}

/* Field by field where a struct has padding or pointers. */
static void add_parameters(pml_guid *key, const ir_step *step) {
  const ir_window *window = &step->window;
  const ir_recurrence *recurrence = &step->recurrence;
  double values[5] = {0};
  switch (step->kind) {
    case IR_CONVOLUTION:
    case IR_FOLD:
    case IR_POOL:
      hash_add(key, window, offsetof(ir_window, transposed));
      values[0] = window->transposed, values[1] = window->function, values[2] = window->p;
      break;
    case IR_GATHER:
    case IR_SCATTER:
      HASH_ADD(key, step->indexing.extents);
      HASH_ADD(key, step->indexing.table_strides);
      HASH_ADD(key, step->indexing.component_stride);
      break;
    case IR_RECURRENT:
      for (uint32_t i = 0; i < 6; i++) add_expression(key, recurrence->activations[i / 3][i % 3]);
      values[0] = recurrence->cell, values[1] = recurrence->direction, values[2] = recurrence->clip;
      values[3] = recurrence->linear_before_reset, values[4] = recurrence->couple_input_forget;
      break;
    case IR_REDUCE:
      values[0] = step->reduction.row_rank, values[1] = step->reduction.function;
      values[2] = step->reduction.last_tie_wins;
      break;
    case IR_NORMALIZE: HASH_ADD(key, step->normalization); break;
    case IR_ATTENTION:
      values[0] = step->attention.scale, values[1] = step->attention.soft_cap;
      values[2] = step->attention.left_window, values[3] = step->attention.right_window;
      values[4] = step->attention.zeroes_nan_rows;
      break;
    case IR_RESAMPLE: HASH_ADD(key, step->table_starts); break;
    case IR_ROI_POOL: values[0] = step->roi_scale; break;
    case IR_ROI_ALIGN:
      hash_add(key, &step->roi_align, offsetof(ir_roi_align, aligns_corners) + sizeof(bool));
      break;
    case IR_TOP_K: values[0] = step->smallest_first; break;
    case IR_SCAN: HASH_ADD(key, step->scan); break;
    case IR_CUSTOM: HASH_ADD(key, step->variant); break;
    case IR_MATMUL:
      if (ir_product_form_of(step) != IR_PRODUCT_BLOCKWISE) break;
      values[0] = step->blocks.bits, values[1] = step->blocks.size;
      values[2] = step->blocks.allow_int8_a;
      break;
    case IR_MAP:
    case IR_RANDOM:
    case IR_LOAD_BYTES: break;
  }
  HASH_ADD(key, values);
}

static void add_ingredient(recipe *whole, const recipe *part) {
  HASH_ADD(&whole->key, part->key);
  if (part->holder_size <= whole->holder_size) return;
  whole->holder = part->holder;
  whole->holder_size = part->holder_size;
}

/* Null for a literal. */
static const pml_partition_input *input_of_load(const ir_program *program, const ir_step *step) {
  const pml_partition *partition = program->partition;
  return step->load.source < partition->input_count ? partition->inputs[step->load.source] : NULL;
}

void ir_finish_load(const ir_program *program, const ir_step *step) {
  const pml_partition_input *input = input_of_load(program, step);
  if (input) program->context->host->constant_copied(input->constant);
}

static recipe recipe_of_load(const ir_program *program, const ir_step *step) {
  const pml_partition_input *input = input_of_load(program, step);
  recipe result = {.holder = input ? input->constant : NULL,
                   .holder_size = input ? step->load.size : 0};
  HASH_ADD(&result.key, step->load.size);
  if (input && step->load.size > LARGEST_HASHED_CONSTANT)
    HASH_ADD(&result.key, input->constant_id);
  else
    hash_add(&result.key, step->load.bytes, (size_t)step->load.size);
  return result;
}

static void follow_step(const ir_program *program, const ir_step *step, recipe *recipes) {
  recipe made = step->kind == IR_LOAD_BYTES ? recipe_of_load(program, step) : (recipe){0};
  bool strict = ir_is_strict(step->origin);
  HASH_ADD(&made.key, step->kind);
  HASH_ADD(&made.key, strict);
  if (step->kind == IR_MATMUL || step->kind == IR_CONVOLUTION || step->kind == IR_ATTENTION) {
    pml_execution_flags reduced = program->partition->flags & PML_EXECUTION_ALLOW_REDUCED_PRECISION;
    HASH_ADD(&made.key, reduced);
  }
  add_parameters(&made.key, step);
  add_expression(&made.key, &step->expression);
  for (uint32_t i = 0; i < ir_step_view_count(step); i++) {
    const ir_view *view = ir_step_view(step, i);
    add_view(&made.key, view);
    if (i < ir_step_read_count(step) && ir_view_has_memory(view))
      add_ingredient(&made, &recipes[view->buffer]);
  }
  for (uint32_t i = 0; i < step->output_count; i++) {
    HASH_ADD(&made.key, i);
    if (ir_view_present(&step->outputs[i]))
      add_ingredient(&recipes[step->outputs[i].buffer], &made);
  }
}

static void release_memory(const pml_context *context, void *value) {
  ir_shared_memory *memory = value;
  memory->storage->release(context, &memory->range);
  memory_free(context->host->allocator, memory);
}

typedef struct request {
  const pml_context *context;
  const ir_storage *storage;
  const ir_buffer *buffer;
} request;

static pml_status make_memory(void *user_data, pml_attachment *out_made) {
  const request *wanted = user_data;
  const pml_host *host = wanted->context->host;
  ir_shared_memory *memory = MEMORY_NEW(host->allocator, ir_shared_memory, 1);
  if (!memory) return host->fail(PML_ERROR_OUT_OF_MEMORY, "out of host memory for packed weights");
  memory->storage = wanted->storage;
  memory->range.size = wanted->buffer->size;
  pml_status status = wanted->storage->allocate(wanted->context, wanted->buffer, &memory->range);
  if (status == PML_OK)
    *out_made = (pml_attachment){memory, release_memory};
  else
    memory_free(host->allocator, memory);
  return status;
}

static pml_status acquire(ir_program *program, const ir_storage *storage, ir_buffer *buffer,
                          recipe *made) {
  const pml_context *context = program->context;
  request wanted = {context, storage, buffer};
  pml_attachment attachment = {0};
  if (made->holder) {
    HASH_ADD(&made->key, buffer->size);
    HASH_ADD(&made->key, buffer->storage);
    TRY(context->host->attach_to_constant(context, made->holder, &made->key, make_memory, &wanted,
                                          &attachment.value));
  } else {
    ir_share *share = ARENA_NEW(&program->arena, ir_share, 1);
    TRY(ir_program_status(program));
    TRY(make_memory(&wanted, &attachment));
    *share = (ir_share){program->shares, attachment.value};
    program->shares = share;
  }
  buffer->shared = attachment.value;
  return PML_OK;
}

pml_status ir_acquire_shared(ir_program *program, const ir_storage *storage) {
  const ir_steps *steps = &program->phases[IR_PHASE_SHARED];
  if (!steps->count) return PML_OK;
  recipe *recipes = MEMORY_NEW(program->arena.allocator, recipe, program->buffers.count);
  program->arena.failed |= !recipes;
  pml_status status = ir_program_status(program);
  for (uint32_t i = 0; i < steps->count && status == PML_OK; i++)
    follow_step(program, steps->items[i], recipes);
  for (uint32_t i = 0; i < program->buffers.count && status == PML_OK; i++)
    if (program->buffers.items[i].place == IR_PLACE_SHARED)
      status = acquire(program, storage, &program->buffers.items[i], &recipes[i]);
  memory_free(program->arena.allocator, recipes);
  return status;
}

void ir_release_private_shares(ir_program *program) {
  for (const ir_share *share = program->shares; share; share = share->next)
    release_memory(program->context, share->memory);
}

static bool writes_any(const ir_step *step, const bool *wanted) {
  for (uint32_t i = 0; i < step->output_count; i++)
    if (ir_view_present(&step->outputs[i]) && wanted[step->outputs[i].buffer]) return true;
  return false;
}

/* Keeps, at the end of `steps`, those that lead to memory that is not yet filled. */
static void select_missing(const ir_program *program, bool *wanted, ir_steps *steps) {
  const ir_buffer *buffers = program->buffers.items;
  for (uint32_t i = 0; i < program->buffers.count; i++)
    wanted[i] = buffers[i].shared && !buffers[i].shared->filled;
  uint32_t first = steps->count;
  for (uint32_t i = steps->count; i-- > 0;) {
    ir_step *step = steps->items[i];
    if (!writes_any(step, wanted)) continue;
    steps->items[--first] = step;
    for (uint32_t j = 0; j < ir_step_read_count(step); j++) {
      const ir_view *view = ir_step_read(step, j);
      if (ir_view_has_memory(view) && !buffers[view->buffer].shared) wanted[view->buffer] = true;
    }
  }
  steps->items += first;
  steps->count -= first;
}

pml_status ir_fill_shared(ir_program *program,
                          pml_status (*run)(void *user_data, const ir_steps *steps),
                          void *user_data) {
  ir_steps steps = program->phases[IR_PHASE_SHARED];
  if (!steps.count) return PML_OK;
  arena scratch = {.allocator = program->arena.allocator};
  steps.items = arena_copy(&scratch, steps.items, steps.count, sizeof *steps.items);
  bool *wanted = ARENA_NEW(&scratch, bool, program->buffers.count);
  pml_status status = PML_OK;
  if (scratch.failed) {
    status = program->context->host->fail(PML_ERROR_OUT_OF_MEMORY,
                                          "out of host memory while packing weights");
  } else {
    select_missing(program, wanted, &steps);
    if (steps.count) status = run(user_data, &steps);
  }
  for (uint32_t i = 0; i < program->buffers.count && status == PML_OK; i++)
    if (program->buffers.items[i].shared) program->buffers.items[i].shared->filled = true;
  arena_release(&scratch);
  return status;
}
