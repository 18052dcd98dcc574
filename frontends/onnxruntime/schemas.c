#include "frontends/onnxruntime/schemas.h"

#include <string.h>

typedef struct schema {
  OrtCustomOp callbacks;
  const char *name, *provider_type;
} schema;

static const char *ORT_API_CALL get_name(const OrtCustomOp *callbacks) {
  return ((const schema *)callbacks)->name;
}

static const char *ORT_API_CALL get_provider_type(const OrtCustomOp *callbacks) {
  return ((const schema *)callbacks)->provider_type;
}

/* Each side is one list, of one or more tensors of any types. */
static size_t ORT_API_CALL one_list(UNUSED const OrtCustomOp *callbacks) {
  return 1;
}

static OrtCustomOpInputOutputCharacteristic ORT_API_CALL
variadic(UNUSED const OrtCustomOp *callbacks, UNUSED size_t index) {
  return INPUT_OUTPUT_VARIADIC;
}

static int ORT_API_CALL at_least_one(UNUSED const OrtCustomOp *callbacks) {
  return 1;
}

static int ORT_API_CALL mixed_types(UNUSED const OrtCustomOp *callbacks) {
  return false;
}

static ONNXTensorElementDataType ORT_API_CALL any_type(UNUSED const OrtCustomOp *callbacks,
                                                       UNUSED size_t index) {
  return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
}

static OrtMemType ORT_API_CALL default_memory(UNUSED const OrtCustomOp *callbacks,
                                              UNUSED size_t index) {
  return OrtMemTypeDefault;
}

static OrtStatus *ORT_API_CALL refuse_kernel(const OrtCustomOp *callbacks, UNUSED const OrtApi *api,
                                             UNUSED const OrtKernelInfo *info,
                                             UNUSED void **out_kernel) {
  return status_to_ort(
      pml_fail(PML_ERROR_UNSUPPORTED, "%s runs only in a partition", get_name(callbacks)));
}

static const OrtCustomOp any_operator = {.version = PLUGIN_API_VERSION,
                                         .GetName = get_name,
                                         .GetExecutionProviderType = get_provider_type,
                                         .GetInputType = any_type,
                                         .GetInputTypeCount = one_list,
                                         .GetOutputType = any_type,
                                         .GetOutputTypeCount = one_list,
                                         .GetInputCharacteristic = variadic,
                                         .GetOutputCharacteristic = variadic,
                                         .GetInputMemoryType = default_memory,
                                         .GetVariadicInputMinArity = at_least_one,
                                         .GetVariadicInputHomogeneity = mixed_types,
                                         .GetVariadicOutputMinArity = at_least_one,
                                         .GetVariadicOutputHomogeneity = mixed_types,
                                         .CreateKernelV2 = refuse_kernel};

static pml_status find_domain(custom_schemas *self, const char *name,
                              OrtCustomOpDomain **out_domain) {
  uint32_t place = lookup_find(&self->domain_places, name, strlen(name));
  if (place == PML_NONE) {
    place = self->domains.count;
    if (!lookup_set(&self->domain_places, &self->pool, name, strlen(name), place) ||
        !ARENA_PUSH(&self->pool, &self->domains, NULL))
      return out_of_memory();
    ORT_TRY(ort->CreateCustomOpDomain(name, &self->domains.items[place]));
  }
  *out_domain = self->domains.items[place];
  return PML_OK;
}

/* ONNX Runtime has the schemas of these, and ours would hide them. */
static bool is_its_own(const char *domain) {
  return !strncmp(domain, "ai.onnx", strlen("ai.onnx")) ||
         !strncmp(domain, "com.microsoft", strlen("com.microsoft"));
}

static pml_status add_schema(custom_schemas *self, const pml_custom_claim *claim,
                             const char *provider_type) {
  const char *whole = arena_format(&self->pool, "%s.%s", claim->domain, claim->name);
  if (!whole) return out_of_memory();
  if (is_its_own(claim->domain) || lookup_find(&self->operators, whole, strlen(whole)) != PML_NONE)
    return PML_OK;
  schema *added = ARENA_NEW(&self->pool, schema, 1);
  if (!added || !lookup_set(&self->operators, &self->pool, whole, strlen(whole), 0))
    return out_of_memory();
  *added = (schema){any_operator, strrchr(whole, '.') + 1, provider_type};
  OrtCustomOpDomain *domain = NULL;
  TRY(find_domain(self, claim->domain, &domain));
  return status_from_ort(ort->CustomOpDomain_Add(domain, &added->callbacks));
}

static pml_status add_claims(custom_schemas *self, pml_instance *instance,
                             const char *provider_type) {
  pml_provider_info info = {sizeof info};
  pml_custom_claim claim;
  for (uint32_t index = 0; pml_instance_get_provider(instance, index, &info) == PML_OK; index++)
    for (uint32_t i = 0; pml_instance_get_custom_claim(instance, info.name, i, &claim) == PML_OK;
         i++)
      TRY(add_schema(self, &claim, provider_type));
  return PML_OK;
}

pml_status schemas_collect(custom_schemas *self, const char *provider_type) {
  pml_instance *instance;
  TRY(pml_instance_create(NULL, &instance));
  pml_status status = add_claims(self, instance, provider_type);
  pml_release(instance);
  return status;
}

void schemas_release(custom_schemas *self) {
  for (uint32_t i = 0; i < self->domains.count; i++)
    ort->ReleaseCustomOpDomain(self->domains.items[i]);
  arena_release(&self->pool);
}
