/* The device buffers that resident arrays lie in. A model takes them from its pool, so that a
 * steady loop allocates none, and binds the same few again, for which GPUs have their recordings.
 */
#ifndef ONNX_RUN_BLOCKS_H
#define ONNX_RUN_BLOCKS_H

#include "base/fork.h"
#include "frontends/onnx/description.h"

typedef struct block {
  struct block *next;
  pml_buffer *buffer;
  void *mapped; /* null if the host cannot address it */
  uint64_t size;
  uint64_t serial;        /* idle blocks are in this order */
  uint64_t last_run;      /* in which it was in use */
  pml_onnx_array *arrays; /* that lie in it */
} block;

/* Arrays keep it alive past its model. */
typedef struct block_pool {
  atomic_uint references;
  pml_device *device;
  pml_allocator allocator;
  bool host_memory;
  fork_mutex lock; /* for the rest, and for each block's arrays */
  block *idle;
  uint64_t block_count, run_count;
  bool closed;
} block_pool;

pml_status block_pool_create(pml_device *device, const pml_allocator *allocator,
                             block_pool **out_pool);
void block_pool_release(block_pool *pool);

/* The owner's release, after which no block is kept idle. Ignores null. */
void block_pool_close(block_pool *pool);

/* Frees the blocks that the last few runs did not use. */
void block_pool_start_run(block_pool *pool);

/* Frees all idle blocks. */
void block_pool_trim(block_pool *pool);

pml_status block_take(block_pool *pool, uint64_t size, block **out_block);

/* The caller holds the pool's lock. */
void block_give_back(block_pool *pool, block *unused);

#endif
