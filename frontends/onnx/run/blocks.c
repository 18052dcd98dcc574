#include "frontends/onnx/run/blocks.h"

#include "base/numeric.h"
#include "base/try.h"
#include "frontends/onnx/model.h"

enum { IDLE_RUNS = 4 };

pml_status block_pool_create(pml_device *device, const pml_allocator *allocator,
                             block_pool **out_pool) {
  pml_adapter_info first = {sizeof first};
  TRY(pml_device_get_adapter(device, 0, &first));
  block_pool *pool = MEMORY_NEW(allocator, block_pool, 1);
  if (!pool) return out_of_memory();
  atomic_init(&pool->references, 1);
  pml_retain(device);
  pool->device = device;
  pool->allocator = *allocator;
  pool->host_memory = first.host_memory;
  *out_pool = pool;
  return PML_OK;
}

void block_pool_release(block_pool *pool) {
  if (atomic_fetch_sub(&pool->references, 1) > 1) return;
  pml_allocator allocator = pool->allocator;
  pml_release(pool->device);
  fork_mutex_destroy(&pool->lock);
  memory_free(&allocator, pool);
}

static void free_block(const block_pool *pool, block *unused) {
  pml_release(unused->buffer);
  memory_free(&pool->allocator, unused);
}

static void free_idle_before(block_pool *pool, uint64_t run) {
  for (block **link = &pool->idle, *each; (each = *link);) {
    if (each->last_run >= run) {
      link = &each->next;
    } else {
      *link = each->next;
      free_block(pool, each);
    }
  }
}

void block_pool_start_run(block_pool *pool) {
  fork_mutex_enter(&pool->lock);
  if (++pool->run_count > IDLE_RUNS) free_idle_before(pool, pool->run_count - IDLE_RUNS);
  fork_mutex_leave(&pool->lock);
}

void block_pool_trim(block_pool *pool) {
  fork_mutex_enter(&pool->lock);
  free_idle_before(pool, UINT64_MAX);
  fork_mutex_leave(&pool->lock);
}

void block_pool_close(block_pool *pool) {
  if (!pool) return;
  fork_mutex_enter(&pool->lock);
  pool->closed = true;
  free_idle_before(pool, UINT64_MAX);
  fork_mutex_leave(&pool->lock);
  block_pool_release(pool);
}

/* Sizes that creep up then meet only a few sizes of block. */
static uint64_t size_class(uint64_t size) {
  enum { SMALLEST = 256, CLASS_BITS = 3 };
  if (size <= SMALLEST) return SMALLEST;
  return round_up(size, (uint64_t)1 << (63 - __builtin_clzll(size) - CLASS_BITS));
}

pml_status block_take(block_pool *pool, uint64_t size, block **out_block) {
  size = size_class(size);
  fork_mutex_enter(&pool->lock);
  block **link = &pool->idle;
  while (*link && (*link)->size != size) link = &(*link)->next;
  block *taken = *link;
  if (taken) *link = taken->next;
  uint64_t serial = pool->block_count += !taken;
  fork_mutex_leave(&pool->lock);
  if (!taken) {
    taken = MEMORY_NEW(&pool->allocator, block, 1);
    if (!taken) return out_of_memory();
    *taken = (block){.size = size, .serial = serial};
    pml_status status =
        pml_device_create_buffer(pool->device, size, PML_HEAP_DEFAULT, &taken->buffer);
    if (status == PML_OK && pool->host_memory)
      status = pml_buffer_map(taken->buffer, &taken->mapped);
    if (status != PML_OK) {
      free_block(pool, taken);
      return status;
    }
  }
  *out_block = taken;
  return PML_OK;
}

void block_give_back(block_pool *pool, block *unused) {
  if (pool->closed) {
    free_block(pool, unused);
    return;
  }
  block **link = &pool->idle;
  while (*link && (*link)->serial < unused->serial) link = &(*link)->next;
  unused->next = *link;
  unused->last_run = pool->run_count;
  *link = unused;
}
