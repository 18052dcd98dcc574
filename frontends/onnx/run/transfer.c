#include "frontends/onnx/run/transfer.h"

#include <portml/command.h>

#include "base/corner.h"
#include "base/shape.h"
#include "base/try.h"
#include "frontends/onnx/model.h"

/* Each call on a device takes about as long as moving this many bytes. */
enum { CALL_BYTES = 256 << 10, MOST_COPY_COMMANDS = 4096 };

/* A corner of an array's block, from some element on. */
typedef struct region {
  const pml_onnx_array *array;
  const uint32_t *sizes;
  uint64_t offset; /* in bytes */
} region;

static uint32_t width_of(region part) {
  return data_type_size(part.array->tensor.type);
}

/* The bytes from the first element of a corner to its last, in an array of `layout`. */
static uint64_t span_in(region part, const uint32_t *layout) {
  uint64_t last = 0;
  for (uint32_t axis = 0; axis < part.array->tensor.rank; axis++)
    last = last * layout[axis] + part.sizes[axis] - 1;
  return (last + 1) * width_of(part);
}

/* What is done to each contiguous run of a region. */
typedef struct run_visit {
  region from;
  char *memory;
  pml_command_list *list;
  pml_buffer *buffer;
  uint64_t count;
  pml_status status;
} run_visit;

static pml_status visit_runs(run_visit *visit, const uint32_t *to_layout, corner_visitor *action) {
  region from = visit->from;
  corner_visit(from.array->tensor.rank, from.sizes, width_of(from), to_layout, from.array->layout,
               action, visit);
  return visit->status;
}

static void count_run(void *user_data, uint64_t to, uint64_t from, uint64_t bytes) {
  (void)to, (void)from, (void)bytes;
  ((run_visit *)user_data)->count++;
}

static uint64_t run_count(region from, const uint32_t *to_layout) {
  run_visit visit = {from};
  visit_runs(&visit, to_layout, count_run);
  return visit.count;
}

static void read_run(void *user_data, uint64_t to, uint64_t from, uint64_t bytes) {
  run_visit *visit = user_data;
  if (visit->status == PML_OK)
    visit->status = pml_buffer_read(visit->from.array->block->buffer, visit->from.offset + from,
                                    visit->memory + to, bytes);
}

static void record_run(void *user_data, uint64_t to, uint64_t from, uint64_t bytes) {
  run_visit *visit = user_data;
  if (visit->status == PML_OK)
    visit->status = pml_command_list_copy_buffer(visit->list, visit->buffer, to,
                                                 visit->from.array->block->buffer, from, bytes);
}

/* Into the corner of a host array of `layout`. */
static pml_status read_region(region from, void *memory, const uint32_t *layout) {
  const pml_onnx_array *array = from.array;
  const char *source = array->block ? array->block->mapped : array->tensor.data;
  if (source) {
    corner_copy(array->tensor.rank, from.sizes, width_of(from), memory, layout,
                source + from.offset, array->layout);
    return PML_OK;
  }
  uint64_t span = span_in(from, array->layout);
  if (run_count(from, layout) <= 1 + span / CALL_BYTES)
    return visit_runs(&(run_visit){from, memory}, layout, read_run);
  char *whole = memory_allocate(&array->pool->allocator, span, 1);
  if (!whole) return out_of_memory();
  pml_status status = pml_buffer_read(array->block->buffer, from.offset, whole, span);
  if (status == PML_OK)
    corner_copy(array->tensor.rank, from.sizes, width_of(from), memory, layout, whole,
                array->layout);
  memory_free(&array->pool->allocator, whole);
  return status;
}

static pml_status copy_on_device(const pml_onnx_array *destination, region from) {
  run_visit visit = {from, .buffer = destination->block->buffer};
  TRY(pml_device_create_command_list(destination->pool->device, &visit.list));
  pml_status status = visit_runs(&visit, destination->layout, record_run);
  if (status == PML_OK) status = pml_command_list_close(visit.list);
  if (status == PML_OK) status = pml_command_list_submit(visit.list, NULL);
  pml_release(visit.list);
  return status;
}

/* Packed elements have no spare ones among them, and move as one row of bytes. */
static pml_onnx_array as_bytes(const pml_onnx_array *array) {
  uint32_t size = (uint32_t)pml_onnx_tensor_size(&array->tensor);
  return (pml_onnx_array){
      .tensor = {PML_UINT8, .rank = 1, .sizes = {size}, .data = array->tensor.data},
      .layout = {size},
      .pool = array->pool,
      .block = array->block};
}

pml_status transfer_into(pml_onnx_array *destination, pml_onnx_array *source) {
  if (is_packed(source->tensor.type)) {
    pml_onnx_array to = as_bytes(destination), from = as_bytes(source);
    return transfer_into(&to, &from);
  }
  region from = {source, source->tensor.sizes};
  uint64_t size = pml_onnx_tensor_size(&source->tensor);
  if (!size) return PML_OK;
  const block *to = destination->block;
  if (to->mapped) return read_region(from, to->mapped, destination->layout);
  uint64_t span = span_in(from, destination->layout);
  if (source->tensor.data && span == size)
    return pml_buffer_write(to->buffer, 0, source->tensor.data, size);
  if (source->block && run_count(from, destination->layout) <= MOST_COPY_COMMANDS)
    return copy_on_device(destination, from);
  const pml_allocator *allocator = &destination->pool->allocator;
  void *spread = memory_allocate_zeroed(allocator, span, 1);
  if (!spread) return out_of_memory();
  pml_status status = read_region(from, spread, destination->layout);
  if (status == PML_OK) status = pml_buffer_write(to->buffer, 0, spread, span);
  memory_free(allocator, spread);
  return status;
}

pml_status pml_onnx_array_read(const pml_onnx_array *array, const uint32_t *starts,
                               const uint32_t *sizes, void *out_data) {
  if (!array) return pml_fail(PML_ERROR_INVALID_ARGUMENT, "the array is null");
  const pml_onnx_tensor *whole = &array->tensor;
  if (!is_tensor_type(whole->type))
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "the array is %s", element_type_name(whole->type));
  if (is_packed(whole->type)) {
    if (starts || sizes)
      return pml_fail(PML_ERROR_UNSUPPORTED, "an array of 4-bit elements is only read whole");
    pml_onnx_array bytes = as_bytes(array);
    return pml_onnx_array_read(&bytes, NULL, NULL, out_data);
  }
  region from = {array, sizes ? sizes : whole->sizes};
  for (uint32_t axis = 0; axis < whole->rank; axis++) {
    uint32_t start = starts ? starts[axis] : 0;
    if ((uint64_t)start + from.sizes[axis] > whole->sizes[axis])
      return pml_fail(PML_ERROR_INVALID_ARGUMENT, "axis %u has size %u, not %u from %u on", axis,
                      whole->sizes[axis], from.sizes[axis], start);
    from.offset = from.offset * array->layout[axis] + start;
  }
  from.offset *= width_of(from);
  if (!shape_element_count(whole->rank, from.sizes)) return PML_OK;
  if (!out_data) return pml_fail(PML_ERROR_INVALID_ARGUMENT, "out_data is null");
  return read_region(from, out_data, from.sizes);
}
