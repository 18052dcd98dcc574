#include "frontends/onnxruntime/resident.h"

#include <string.h>

#include "base/fork.h"
#include "frontends/onnxruntime/describe.h"

/* ONNX Runtime tells memories apart by type, vendor and index. Python's bind_output can name no
 * vendor, so this is a GPU of none, as WebGPU's is, with an index that no real one has. */
enum { DEVICE_INDEX = 'P' << 8 | 'M', ALIGNMENT = 64 };

/* Those of an allocation do not overlap. */
typedef struct overlay {
  struct overlay *next;
  char *start;
  uint64_t size;
  pml_onnx_array *array; /* null for elements in host memory that a partition has read once */
} overlay;

typedef struct allocation {
  char *start;
  size_t size;
  overlay *overlays;
} allocation;

static fork_mutex lock;
static arena table_pool;
static ARENA_LIST(allocation) table; /* by address */

static uint32_t count_starting_by(const void *address) {
  uint32_t low = 0, high = table.count;
  while (low < high) {
    uint32_t middle = (low + high) / 2;
    if ((uintptr_t)table.items[middle].start <= (uintptr_t)address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

static void *ORT_API_CALL allocate(UNUSED OrtAllocator *callbacks, size_t size) {
  allocation made = {memory_allocate(NULL, size, ALIGNMENT), size};
  if (!made.start) return NULL;
  fork_mutex_enter(&lock);
  uint32_t place = count_starting_by(made.start);
  bool listed = ARENA_PUSH(&table_pool, &table, made);
  if (listed) {
    memmove(table.items + place + 1, table.items + place, (table.count - 1 - place) * sizeof made);
    table.items[place] = made;
  }
  fork_mutex_leave(&lock);
  if (!listed) memory_free(NULL, made.start);
  return listed ? made.start : NULL;
}

static void remove_overlay(overlay **link) {
  overlay *removed = *link;
  *link = removed->next;
  pml_onnx_array_release(removed->array);
  memory_free(NULL, removed);
}

static void ORT_API_CALL deallocate(UNUSED OrtAllocator *callbacks, void *start) {
  if (!start) return;
  fork_mutex_enter(&lock);
  uint32_t next = count_starting_by(start);
  overlay *overlays = table.items[next - 1].overlays;
  memmove(table.items + next - 1, table.items + next, (table.count - next) * sizeof(allocation));
  if (!--table.count) { /* so that unloading the plugin leaks nothing */
    arena_release(&table_pool);
    memset(&table, 0, sizeof table);
  }
  fork_mutex_leave(&lock);
  while (overlays) remove_overlay(&overlays);
  memory_free(NULL, start);
}

/* The caller of this and of the next four holds the lock. */
static pml_status find_allocation(const pml_onnx_tensor *tensor, allocation **out_home) {
  uint32_t next = count_starting_by(tensor->data);
  if (next) {
    const allocation *home = *out_home = &table.items[next - 1];
    uint64_t offset = (uintptr_t)tensor->data - (uintptr_t)home->start;
    if (offset < home->size && pml_onnx_tensor_size(tensor) <= home->size - offset) return PML_OK;
  }
  return pml_fail(PML_ERROR_INVALID_ARGUMENT,
                  "a tensor is bound to PortML's device, but does not lie in memory from there");
}

/* Removes the overlays that meet the tensor, and writes out those whose elements still count. */
static pml_status uncover(allocation *home, const pml_onnx_tensor *tensor, bool overwriting) {
  const char *start = tensor->data, *end = start + pml_onnx_tensor_size(tensor);
  for (overlay **link = &home->overlays, *each; (each = *link);) {
    if (each->start >= end || each->start + each->size <= start) {
      link = &each->next;
      continue;
    }
    bool lost = overwriting && each->start >= start && each->start + each->size <= end;
    if (each->array && !lost) TRY(pml_onnx_array_read(each->array, NULL, NULL, each->start));
    remove_overlay(link);
  }
  return PML_OK;
}

static pml_status cover(allocation *home, const pml_onnx_tensor *tensor, pml_onnx_array *array) {
  overlay *added = MEMORY_NEW(NULL, overlay, 1);
  if (!added) return out_of_memory();
  pml_onnx_array_retain(array);
  *added = (overlay){home->overlays, (char *)tensor->data, pml_onnx_tensor_size(tensor), array};
  home->overlays = added;
  return PML_OK;
}

static pml_status load(const pml_onnx_tensor *tensor, pml_device *reader,
                       pml_onnx_array **out_array) {
  allocation *home = NULL;
  TRY(find_allocation(tensor, &home));
  overlay *found = home->overlays;
  while (found && (found->start != tensor->data || found->size != pml_onnx_tensor_size(tensor)))
    found = found->next;
  if (found && !found->array && reader) TRY(pml_onnx_array_create(reader, tensor, &found->array));
  if (found && found->array && same_form(pml_onnx_array_get_tensor(found->array), tensor)) {
    pml_onnx_array_retain(*out_array = found->array);
    return PML_OK;
  }
  TRY(uncover(home, tensor, false));
  return reader ? cover(home, tensor, NULL) : PML_OK;
}

static pml_status store(const pml_onnx_tensor *tensor, pml_onnx_array *array) {
  allocation *home = NULL;
  TRY(find_allocation(tensor, &home));
  TRY(uncover(home, tensor, true));
  return array ? cover(home, tensor, array) : PML_OK;
}

static bool is_resident(const OrtMemoryDevice *device) {
  const OrtEpApi *api = ort->GetEpApi();
  return api->MemoryDevice_GetDeviceType(device) == OrtMemoryInfoDeviceType_GPU &&
         !api->MemoryDevice_GetVendorId(device) &&
         api->MemoryDevice_GetDeviceId(device) == DEVICE_INDEX;
}

pml_status resident_load(const OrtValue *value, const pml_onnx_tensor *tensor, pml_device *reader,
                         pml_onnx_array **out_array) {
  *out_array = NULL;
  if (!pml_onnx_tensor_size(tensor) || !is_resident(ort->GetEpApi()->Value_GetMemoryDevice(value)))
    return PML_OK;
  fork_mutex_enter(&lock);
  pml_status status = load(tensor, reader, out_array);
  fork_mutex_leave(&lock);
  return status;
}

pml_status resident_store(const OrtValue *value, const pml_onnx_tensor *tensor,
                          pml_onnx_array *array) {
  if (!pml_onnx_tensor_size(tensor)) return PML_OK;
  if (!is_resident(ort->GetEpApi()->Value_GetMemoryDevice(value)))
    return array ? pml_onnx_array_read(array, NULL, NULL, (void *)tensor->data) : PML_OK;
  fork_mutex_enter(&lock);
  pml_status status = store(tensor, array);
  fork_mutex_leave(&lock);
  return status;
}

static bool is_within_reach(const OrtMemoryDevice *device) {
  const OrtEpApi *api = ort->GetEpApi();
  return is_resident(device) ||
         api->MemoryDevice_GetDeviceType(device) == OrtMemoryInfoDeviceType_CPU ||
         api->MemoryDevice_GetMemoryType(device) == OrtDeviceMemoryType_HOST_ACCESSIBLE;
}

static bool ORT_API_CALL can_copy(UNUSED const OrtDataTransferImpl *callbacks,
                                  const OrtMemoryDevice *from, const OrtMemoryDevice *to) {
  return (is_resident(from) || is_resident(to)) && is_within_reach(from) && is_within_reach(to);
}

/* A tensor that PortML could not compute with is moved as bytes. */
static pml_status describe_for_copy(const OrtValue *value, pml_onnx_tensor *out_tensor) {
  pml_status status = describe_value(value, out_tensor);
  if (status != PML_ERROR_UNSUPPORTED) return status;
  size_t size;
  ORT_TRY(ort->GetTensorSizeInBytes(value, &size));
  if (size > UINT32_MAX) return status;
  *out_tensor = (pml_onnx_tensor){PML_UINT8, .rank = 1, .sizes = {(uint32_t)size}};
  return status_from_ort(ort->GetTensorData(value, &out_tensor->data));
}

/* Within the device, both tensors then stand for one array. */
static pml_status copy_tensor(const OrtValue *source, OrtValue *destination) {
  pml_onnx_tensor from, to;
  TRY(describe_for_copy(source, &from));
  TRY(describe_for_copy(destination, &to));
  uint64_t size = pml_onnx_tensor_size(&from);
  if (size != pml_onnx_tensor_size(&to))
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "the two tensors of a copy differ in size");
  if (!size) return PML_OK;
  pml_onnx_array *array = NULL;
  TRY(resident_load(source, &from, NULL, &array));
  pml_status status = resident_store(destination, &to, array);
  if (!array && status == PML_OK) memmove((void *)to.data, from.data, (size_t)size);
  pml_onnx_array_release(array);
  return status;
}

static OrtStatus *ORT_API_CALL copy_tensors(UNUSED OrtDataTransferImpl *callbacks,
                                            const OrtValue **sources, OrtValue **destinations,
                                            UNUSED OrtSyncStream **streams, size_t count) {
  pml_status status = PML_OK;
  for (size_t i = 0; i < count && status == PML_OK; i++)
    status = copy_tensor(sources[i], destinations[i]);
  return status_to_ort(status);
}

static void ORT_API_CALL keep_transfer(UNUSED OrtDataTransferImpl *callbacks) {}

static const OrtMemoryInfo *ORT_API_CALL get_info(const OrtAllocator *callbacks) {
  return ((const resident_services *)callbacks)->info;
}

pml_status resident_services_start(resident_services *self) {
  *self = (resident_services){{PLUGIN_API_VERSION, allocate, deallocate, get_info, allocate},
                              {PLUGIN_API_VERSION, keep_transfer, can_copy, copy_tensors}};
  return status_from_ort(ort->CreateMemoryInfo_V2(RESIDENT_NAME, OrtMemoryInfoDeviceType_GPU, 0,
                                                  DEVICE_INDEX, OrtDeviceMemoryType_DEFAULT, 0,
                                                  OrtDeviceAllocator, &self->info));
}

void resident_services_stop(resident_services *self) {
  ort->ReleaseMemoryInfo(self->info);
}
