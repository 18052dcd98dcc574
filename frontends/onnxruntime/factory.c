/* The plugin's entry points, and its factory of execution providers. */
#include "frontends/onnxruntime/plugin.h"

const OrtApi *ort;

typedef struct factory {
  OrtEpFactory callbacks;
  const OrtLogger *logger;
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

static const char *ORT_API_CALL get_name(UNUSED const OrtEpFactory *callbacks) {
  return PLUGIN_NAME;
}

static uint32_t ORT_API_CALL get_vendor_id(UNUSED const OrtEpFactory *callbacks) {
  return 0;
}

static const char *ORT_API_CALL get_version(UNUSED const OrtEpFactory *callbacks) {
  return pml_version();
}

/* Tensors stay in host memory and PortML picks its own adapters, so it offers just the CPU. */
static OrtStatus *ORT_API_CALL get_devices(OrtEpFactory *callbacks,
                                           const OrtHardwareDevice *const *hardware, size_t count,
                                           OrtEpDevice **out_devices, size_t capacity,
                                           size_t *out_count) {
  *out_count = 0;
  for (size_t i = 0; capacity && i < count; i++) {
    if (ort->HardwareDevice_Type(hardware[i]) != OrtHardwareDeviceType_CPU) continue;
    OrtStatus *failure =
        ort->GetEpApi()->CreateEpDevice(callbacks, hardware[i], NULL, NULL, out_devices);
    *out_count = !failure;
    return failure;
  }
  return NULL;
}

static OrtStatus *ORT_API_CALL create_provider(OrtEpFactory *callbacks,
                                               UNUSED const OrtHardwareDevice *const *hardware,
                                               UNUSED const OrtKeyValuePairs *const *metadata,
                                               UNUSED size_t count,
                                               const OrtSessionOptions *options,
                                               const OrtLogger *logger, OrtEp **out_provider) {
  *out_provider = NULL;
  return status_to_ort(
      provider_create(options, logger, ((factory *)callbacks)->logger, out_provider));
}

static void ORT_API_CALL release_provider(UNUSED OrtEpFactory *callbacks, OrtEp *provider) {
  provider_release(provider);
}

static OrtStatus *ORT_API_CALL create_no_transfer(UNUSED OrtEpFactory *callbacks,
                                                  OrtDataTransferImpl **out_transfer) {
  *out_transfer = NULL;
  return NULL;
}

static bool ORT_API_CALL is_stream_aware(UNUSED const OrtEpFactory *callbacks) {
  return false;
}

PML_EXPORT OrtStatus *CreateEpFactories(const char *registered_name, const OrtApiBase *base,
                                        const OrtLogger *logger, OrtEpFactory **out_factories,
                                        size_t capacity, size_t *out_count);
PML_EXPORT OrtStatus *ReleaseEpFactory(OrtEpFactory *callbacks);

OrtStatus *CreateEpFactories(UNUSED const char *registered_name, const OrtApiBase *base,
                             const OrtLogger *logger, OrtEpFactory **out_factories, size_t capacity,
                             size_t *out_count) {
  *out_count = 0;
  ort = base->GetApi(PLUGIN_API_VERSION);
  if (!ort)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "PortML needs ONNX Runtime 1.23 or later");
  if (!capacity) return NULL;
  factory *self = MEMORY_NEW(NULL, factory, 1);
  if (!self) return status_to_ort(out_of_memory());
  *self = (factory){{.ort_version_supported = PLUGIN_API_VERSION,
                     .GetName = get_name,
                     .GetVendor = get_name,
                     .GetVendorId = get_vendor_id,
                     .GetVersion = get_version,
                     .GetSupportedDevices = get_devices,
                     .CreateEp = create_provider,
                     .ReleaseEp = release_provider,
                     .CreateDataTransfer = create_no_transfer,
                     .IsStreamAware = is_stream_aware},
                    logger};
  out_factories[(*out_count)++] = &self->callbacks;
  return NULL;
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *callbacks) {
  memory_free(NULL, callbacks);
  return NULL;
}
