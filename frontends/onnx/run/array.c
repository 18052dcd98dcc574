#include "frontends/onnx/run/array.h"

#include <string.h>

#include "base/shape.h"
#include "base/try.h"
#include "frontends/onnx/model.h"
#include "frontends/onnx/run/transfer.h"

enum { DATA_ALIGNMENT = 64 };

static void set_form(pml_onnx_array *array, const pml_onnx_tensor *form, const uint32_t *layout) {
  *array = (pml_onnx_array){.references = 1, .tensor = *form};
  memcpy(array->layout, layout, form->rank * sizeof *layout);
}

void array_borrow(const pml_onnx_tensor *tensor, pml_onnx_array *out_array) {
  set_form(out_array, tensor, tensor->sizes);
}

/* With `data_size` bytes of host memory behind it. */
static pml_status create(block_pool *pool, const pml_onnx_tensor *form, const uint32_t *layout,
                         uint64_t data_size, pml_onnx_array **out_array) {
  size_t slack = data_size > DATA_ALIGNMENT ? DATA_ALIGNMENT : PML_MINIMUM_BUFFER_TENSOR_ALIGNMENT;
  pml_onnx_array *array = memory_allocate(
      &pool->allocator, saturating_add(sizeof *array + slack, data_size), _Alignof(pml_onnx_array));
  if (!array) return out_of_memory();
  set_form(array, form, layout);
  array->tensor.data = (char *)(array + 1) + -(uintptr_t)(array + 1) % slack;
  array->pool = pool;
  atomic_fetch_add(&pool->references, 1);
  *out_array = array;
  return PML_OK;
}

pml_status array_create_on_host(block_pool *pool, const pml_onnx_tensor *form,
                                pml_onnx_array **out_array) {
  return create(pool, form, form->sizes, pml_onnx_tensor_size(form), out_array);
}

pml_status array_create_sequence(block_pool *pool, uint32_t room, pml_onnx_array **out_array) {
  pml_onnx_tensor form = {PML_ONNX_SEQUENCE};
  TRY(create(pool, &form, form.sizes, room * (uint64_t)sizeof(void *), out_array));
  (*out_array)->items = (pml_onnx_array **)(*out_array)->tensor.data;
  (*out_array)->tensor.data = NULL;
  return PML_OK;
}

pml_status array_add_item(pml_onnx_array *sequence, pml_onnx_array *item) {
  const pml_onnx_array *first = sequence->item_count ? sequence->items[0] : item;
  if (!item || !is_tensor_type(item->tensor.type) || item->tensor.type != first->tensor.type ||
      !item->tensor.boolean != !first->tensor.boolean)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "a sequence holds tensors of one type");
  pml_onnx_array **place = &sequence->items[sequence->item_count];
  if (item->pool && item->pool->device == sequence->pool->device) {
    *place = array_retained(item);
  } else {
    pml_onnx_array source;
    array_borrow(&item->tensor, &source);
    TRY(array_host_data(item, &source.tensor.data));
    if (!source.tensor.data && pml_onnx_tensor_size(&source.tensor))
      return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                      "an input that joins a sequence needs its values");
    TRY(array_copy(sequence->pool, &source, &source.tensor, source.layout, place));
  }
  sequence->item_count++;
  return PML_OK;
}

/* The caller holds the pool's lock, unless the block has no array yet. */
static void settle_in(pml_onnx_array *array, block *home) {
  uint32_t axis = 0, rank = array->tensor.rank;
  while (axis < rank && array->tensor.sizes[axis] == 1) axis++;
  bool dense = axis == rank || !memcmp(array->tensor.sizes + axis + 1, array->layout + axis + 1,
                                       (rank - axis - 1) * sizeof(uint32_t));
  array->tensor.data = dense ? home->mapped : NULL;
  array->block = home;
  array->sibling = home->arrays;
  home->arrays = array;
}

pml_status array_create_resident(block_pool *pool, const pml_onnx_tensor *form,
                                 const uint32_t *layout, pml_onnx_array **out_array) {
  if (!pml_onnx_tensor_size(form)) return array_create_on_host(pool, form, out_array);
  TRY(create(pool, form, layout, 0, out_array));
  pml_onnx_tensor whole = *form;
  memcpy(whole.sizes, layout, form->rank * sizeof *layout);
  uint64_t size = pml_onnx_tensor_size(&whole);
  block *home = NULL;
  pml_status status = block_take(pool, size, &home);
  if (status == PML_OK)
    settle_in(*out_array, home);
  else
    arrays_clear(1, out_array);
  return status;
}

pml_status array_copy(block_pool *pool, pml_onnx_array *source, const pml_onnx_tensor *form,
                      const uint32_t *layout, pml_onnx_array **out_array) {
  TRY(array_create_resident(pool, form, layout, out_array));
  pml_status status = transfer_into(*out_array, source);
  if (status != PML_OK) arrays_clear(1, out_array);
  return status;
}

bool array_has_layout(const pml_onnx_array *array, const uint32_t *layout) {
  return !memcmp(array->layout, layout, array->tensor.rank * sizeof *layout);
}

static bool is_longest(const pml_onnx_array *array) {
  for (const pml_onnx_array *other = array->block->arrays; other; other = other->sibling)
    for (uint32_t axis = 0; axis < array->tensor.rank; axis++)
      if (other->tensor.sizes[axis] > array->tensor.sizes[axis]) return false;
  return true;
}

pml_status array_extend(block_pool *pool, pml_onnx_array *source, const pml_onnx_tensor *form,
                        const uint32_t *layout, pml_onnx_array **out_array) {
  if (source->block && array_has_layout(source, layout)) {
    TRY(create(source->pool, form, layout, 0, out_array));
    fork_mutex_enter(&source->pool->lock);
    if (is_longest(source)) settle_in(*out_array, source->block);
    fork_mutex_leave(&source->pool->lock);
    if ((*out_array)->block) return PML_OK;
    arrays_clear(1, out_array);
  }
  return array_copy(pool, source, form, layout, out_array);
}

pml_status array_host_data(pml_onnx_array *array, const void **out_data) {
  *out_data = array->tensor.data || !array->block ? array->tensor.data : array->host_copy;
  if (*out_data || !array->block) return PML_OK;
  const pml_allocator *allocator = &array->pool->allocator;
  void *copy = memory_allocate(allocator, pml_onnx_tensor_size(&array->tensor), DATA_ALIGNMENT);
  if (!copy) return out_of_memory();
  void *none = NULL;
  pml_status status = pml_onnx_array_read(array, NULL, NULL, copy);
  if (status != PML_OK || !atomic_compare_exchange_strong(&array->host_copy, &none, copy))
    memory_free(allocator, copy);
  *out_data = array->host_copy;
  return status;
}

void arrays_clear(uint32_t count, pml_onnx_array **arrays) {
  for (uint32_t i = 0; i < count; i++) {
    pml_onnx_array_release(arrays[i]);
    arrays[i] = NULL;
  }
}

pml_status pml_onnx_array_create(pml_device *device, const pml_onnx_tensor *tensor,
                                 pml_onnx_array **out_array) {
  if (out_array) *out_array = NULL;
  if (!tensor || !out_array)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "tensor or out_array is null");
  bool is_nothing = tensor->type == PML_ONNX_NOTHING && !tensor->rank;
  if (!(is_valid_form(tensor) || is_nothing) ||
      shape_element_count(tensor->rank, tensor->sizes) > PML_MAX_ELEMENT_COUNT)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "the tensor has an invalid type, rank or size");
  if (!tensor->data && pml_onnx_tensor_size(tensor))
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "the tensor has no data");
  block_pool *pool = NULL;
  pml_onnx_array source;
  array_borrow(tensor, &source);
  TRY(block_pool_create(device, memory_default_allocator(), &pool));
  pml_status status = array_copy(pool, &source, tensor, tensor->sizes, out_array);
  block_pool_close(pool);
  return status;
}

pml_status pml_onnx_array_create_sequence(pml_device *device, uint32_t count,
                                          pml_onnx_array *const *items,
                                          pml_onnx_array **out_array) {
  if (out_array) *out_array = NULL;
  if ((count && !items) || !out_array)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "items or out_array is null");
  block_pool *pool = NULL;
  TRY(block_pool_create(device, memory_default_allocator(), &pool));
  pml_status status = array_create_sequence(pool, count, out_array);
  for (uint32_t i = 0; status == PML_OK && i < count; i++)
    status = array_add_item(*out_array, items[i]);
  if (status != PML_OK) arrays_clear(1, out_array);
  block_pool_close(pool);
  return status;
}

pml_onnx_array *pml_onnx_array_get_item(const pml_onnx_array *array, uint32_t index) {
  return array && index < array->item_count ? array->items[index] : NULL;
}

void pml_onnx_array_retain(pml_onnx_array *array) {
  if (array) atomic_fetch_add(&array->references, 1);
}

static void leave_block(pml_onnx_array *array) {
  fork_mutex_enter(&array->pool->lock);
  pml_onnx_array **link = &array->block->arrays;
  while (*link != array) link = &(*link)->sibling;
  *link = array->sibling;
  if (!array->block->arrays) block_give_back(array->pool, array->block);
  fork_mutex_leave(&array->pool->lock);
}

void pml_onnx_array_release(pml_onnx_array *array) {
  if (!array || atomic_fetch_sub(&array->references, 1) > 1) return;
  block_pool *pool = array->pool;
  if (array->block) leave_block(array);
  arrays_clear(array->item_count, array->items);
  memory_free(&pool->allocator, array->host_copy);
  memory_free(&pool->allocator, array);
  block_pool_release(pool);
}

const pml_onnx_tensor *pml_onnx_array_get_tensor(const pml_onnx_array *array) {
  return array ? &array->tensor : NULL;
}
