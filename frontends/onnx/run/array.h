/* Arrays: the tensors that pass between segments and between runs. Their elements never change.
 *
 * A resident array is the leading corner of a block, a dense buffer on the device whose sizes are
 * `layout`. Appending writes the spare room beyond the corner, and gives a longer array over the
 * same block. That is allowed only to the longest living array of a block, so no other sees it. */
#ifndef ONNX_RUN_ARRAY_H
#define ONNX_RUN_ARRAY_H

#include "frontends/onnx/run/blocks.h"

struct pml_onnx_array {
  atomic_uint references;
  pml_onnx_tensor tensor; /* has data if that lies dense in host memory */
  block_pool *pool;       /* retained; null if the array only borrows a caller's tensor */
  block *block;           /* null if it is in host memory alone */
  uint32_t layout[PML_MAX_RANK];
  pml_onnx_array *sibling;   /* the next over the same block */
  _Atomic(void *) host_copy; /* made when the host first needs what `tensor` has no data for */
  bool from_shapes;          /* the host worked it out from sizes and constants */
  uint32_t item_count;
  pml_onnx_array **items; /* retained; null unless it is a sequence */
};

/* It is never freed. */
void array_borrow(const pml_onnx_tensor *tensor, pml_onnx_array *out_array);

/* Both leave the elements for the caller to fill. */
pml_status array_create_on_host(block_pool *pool, const pml_onnx_tensor *form,
                                pml_onnx_array **out_array);
pml_status array_create_resident(block_pool *pool, const pml_onnx_tensor *form,
                                 const uint32_t *layout, pml_onnx_array **out_array);

/* An empty sequence, which its maker fills with up to `room` items. A borrowed one is copied. */
pml_status array_create_sequence(block_pool *pool, uint32_t room, pml_onnx_array **out_array);
pml_status array_add_item(pml_onnx_array *sequence, pml_onnx_array *item);

/* A resident array of `form` that starts with the elements of `source`. */
pml_status array_copy(block_pool *pool, pml_onnx_array *source, const pml_onnx_tensor *form,
                      const uint32_t *layout, pml_onnx_array **out_array);

/* The same, but over the block of `source` wherever that is allowed. */
pml_status array_extend(block_pool *pool, pml_onnx_array *source, const pml_onnx_tensor *form,
                        const uint32_t *layout, pml_onnx_array **out_array);

/* Its dense elements, which live as long as it does. Null if a caller's tensor has none. */
pml_status array_host_data(pml_onnx_array *array, const void **out_data);

bool array_has_layout(const pml_onnx_array *array, const uint32_t *layout);

static inline pml_onnx_array *array_retained(pml_onnx_array *array) {
  pml_onnx_array_retain(array);
  return array;
}

/* Releases each, and leaves null in its place. */
void arrays_clear(uint32_t count, pml_onnx_array **arrays);

#endif
