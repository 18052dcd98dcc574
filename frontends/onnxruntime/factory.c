/* The plugin's entry points, and its factories of execution providers.
 *
 * ONNX Runtime keeps all of a provider's tensors in one kind of memory. So there are two: one works
 * on the host's tensors with no copy, and the other keeps tensors on PortML's device. */
#include <stdlib.h>
#include <string.h>

#include "base/numeric.h"
#include "frontends/onnxruntime/resident.h"
#include "frontends/onnxruntime/schemas.h"

const OrtApi *ort;
unsigned long ort_minor_version;

/* Before this, ONNX Runtime crashes when a value from a plugin's allocator outlives its session. */
enum { FIRST_VERSION_WITH_SAFE_ALLOCATORS = 28 };

typedef struct factory {
  OrtEpFactory callbacks;
  const OrtLogger *logger;
  resident_services resident; /* zeroed in the factory for host memory */
  custom_schemas schemas;
} factory;

pml_status status_from_ort(OrtStatus *status) {
  if (!status) return PML_OK;
  pml_fail(PML_ERROR_PROVIDER, "%s", ort->GetErrorMessage(status));
  ort->ReleaseStatus(status);
  return PML_ERROR_PROVIDER;
}

OrtStatus *status_to_ort(pml_status status) {
  if (status == PML_OK) return NULL;
  OrtErrorCode code = status == PML_ERROR_INVALID_ARGUMENT ? ORT_INVALID_ARGUMENT
                      : status == PML_ERROR_UNSUPPORTED    ? ORT_NOT_IMPLEMENTED
                                                           : ORT_EP_FAIL;
  pml_fail(status, "PortML: %s", pml_error_message());
  return ort->CreateStatus(code, pml_error_message());
}

void plugin_log(const OrtLogger *logger, OrtLoggingLevel level, const char *message) {
  ort->ReleaseStatus(ort->Logger_LogMessage(logger, level, message, ORT_TSTR("portml"), 0, ""));
}

static const char *ORT_API_CALL get_name(const OrtEpFactory *callbacks) {
  return ((const factory *)callbacks)->resident.info ? RESIDENT_NAME : PLUGIN_NAME;
}

static const char *ORT_API_CALL get_vendor(UNUSED const OrtEpFactory *callbacks) {
  return PLUGIN_NAME;
}

static uint32_t ORT_API_CALL get_vendor_id(UNUSED const OrtEpFactory *callbacks) {
  return 0;
}

static const char *ORT_API_CALL get_version(UNUSED const OrtEpFactory *callbacks) {
  return pml_version();
}

/* PortML picks its own adapters, so it offers just the CPU. */
static OrtStatus *ORT_API_CALL get_devices(OrtEpFactory *callbacks,
                                           const OrtHardwareDevice *const *hardware, size_t count,
                                           OrtEpDevice **out_devices, size_t capacity,
                                           size_t *out_count) {
  const OrtMemoryInfo *memory = ((factory *)callbacks)->resident.info;
  *out_count = 0;
  for (size_t i = 0; capacity && i < count; i++) {
    if (ort->HardwareDevice_Type(hardware[i]) != OrtHardwareDeviceType_CPU) continue;
    OrtStatus *failure =
        ort->GetEpApi()->CreateEpDevice(callbacks, hardware[i], NULL, NULL, out_devices);
    *out_count = !failure;
    if (failure || !memory) return failure;
    return ort->GetEpApi()->EpDevice_AddAllocatorInfo(*out_devices, memory);
  }
  return NULL;
}

static OrtStatus *ORT_API_CALL create_provider(OrtEpFactory *callbacks,
                                               UNUSED const OrtHardwareDevice *const *hardware,
                                               UNUSED const OrtKeyValuePairs *const *metadata,
                                               UNUSED size_t count,
                                               const OrtSessionOptions *options,
                                               const OrtLogger *logger, OrtEp **out_provider) {
  const factory *self = (factory *)callbacks;
  *out_provider = NULL;
  return status_to_ort(
      provider_create(self->resident.info, options, logger, self->logger, out_provider));
}

static void ORT_API_CALL release_provider(UNUSED OrtEpFactory *callbacks, OrtEp *provider) {
  provider_release(provider);
}

static OrtStatus *ORT_API_CALL lend_allocator(OrtEpFactory *callbacks, const OrtMemoryInfo *memory,
                                              UNUSED const OrtKeyValuePairs *options,
                                              OrtAllocator **out_allocator) {
  resident_services *resident = &((factory *)callbacks)->resident;
  *out_allocator = memory && resident->info ? &resident->allocator : NULL;
  return NULL;
}

static void ORT_API_CALL keep_allocator(UNUSED OrtEpFactory *callbacks,
                                        UNUSED OrtAllocator *allocator) {}

static OrtStatus *ORT_API_CALL lend_transfer(OrtEpFactory *callbacks,
                                             OrtDataTransferImpl **out_transfer) {
  resident_services *resident = &((factory *)callbacks)->resident;
  *out_transfer = resident->info ? &resident->transfer : NULL;
  return NULL;
}

static bool ORT_API_CALL is_stream_aware(UNUSED const OrtEpFactory *callbacks) {
  return false;
}

#if ORT_API_VERSION >= 24
static OrtStatus *ORT_API_CALL count_domains(OrtEpFactory *callbacks, size_t *out_count) {
  *out_count = ((factory *)callbacks)->schemas.domains.count;
  return NULL;
}

static OrtStatus *ORT_API_CALL lend_domains(OrtEpFactory *callbacks,
                                            OrtCustomOpDomain **out_domains, size_t count) {
  for (size_t i = 0; i < count; i++)
    out_domains[i] = ((factory *)callbacks)->schemas.domains.items[i];
  return NULL;
}
#endif

/* Only from version 24 on can a plugin bring operators. */
static pml_status offer_schemas(factory *self) {
#if ORT_API_VERSION >= 24
  self->callbacks.ort_version_supported = (uint32_t)MIN(ort_minor_version, 24);
  self->callbacks.GetNumCustomOpDomains = count_domains;
  self->callbacks.GetCustomOpDomains = lend_domains;
#endif
  return schemas_collect(&self->schemas, get_name(&self->callbacks));
}

PML_EXPORT OrtStatus *CreateEpFactories(const char *registered_name, const OrtApiBase *base,
                                        const OrtLogger *logger, OrtEpFactory **out_factories,
                                        size_t capacity, size_t *out_count);
PML_EXPORT OrtStatus *ReleaseEpFactory(OrtEpFactory *callbacks);

static pml_status factory_create(bool resident, const OrtLogger *logger,
                                 OrtEpFactory **out_factory) {
  factory *self = MEMORY_NEW(NULL, factory, 1);
  if (!self) return out_of_memory();
  *self = (factory){{.ort_version_supported = PLUGIN_API_VERSION,
                     .GetName = get_name,
                     .GetVendor = get_vendor,
                     .GetVendorId = get_vendor_id,
                     .GetVersion = get_version,
                     .GetSupportedDevices = get_devices,
                     .CreateEp = create_provider,
                     .ReleaseEp = release_provider,
                     .CreateAllocator = lend_allocator,
                     .ReleaseAllocator = keep_allocator,
                     .CreateDataTransfer = lend_transfer,
                     .IsStreamAware = is_stream_aware},
                    logger};
  pml_status status = resident ? resident_services_start(&self->resident) : PML_OK;
  if (status == PML_OK) status = offer_schemas(self);
  if (status == PML_OK)
    *out_factory = &self->callbacks;
  else
    ort->ReleaseStatus(ReleaseEpFactory(&self->callbacks));
  return status;
}

OrtStatus *CreateEpFactories(UNUSED const char *registered_name, const OrtApiBase *base,
                             const OrtLogger *logger, OrtEpFactory **out_factories, size_t capacity,
                             size_t *out_count) {
  *out_count = 0;
  ort = base->GetApi(PLUGIN_API_VERSION);
  if (!ort)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "PortML needs ONNX Runtime 1.23 or later");
  ort_minor_version = strtoul(base->GetVersionString() + strlen("1."), NULL, 10);
  if (ort_minor_version >= 24) ort = base->GetApi(24);
  size_t count = ort_minor_version < FIRST_VERSION_WITH_SAFE_ALLOCATORS ? 1 : 2;
  for (; *out_count < MIN(capacity, count); ++*out_count) {
    pml_status status = factory_create(*out_count == 1, logger, &out_factories[*out_count]);
    if (status == PML_OK) continue;
    while (*out_count) ort->ReleaseStatus(ReleaseEpFactory(out_factories[--*out_count]));
    return status_to_ort(status);
  }
  return NULL;
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *callbacks) {
  resident_services_stop(&((factory *)callbacks)->resident);
  schemas_release(&((factory *)callbacks)->schemas);
  memory_free(NULL, callbacks);
  return NULL;
}
