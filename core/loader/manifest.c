#include "core/loader/manifest.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/data_type.h"
#include "base/file.h"
#include "base/numeric.h"
#include "base/path.h"
#include "core/json_parse.h"
#include "core/loader/abi_level.h"
#include "core/operators/custom.h"
#include "core/platform.h"
#include "core/status.h"

enum { POINTER_BITS = sizeof(void *) * CHAR_BIT, MAX_NAME_LENGTH = 64 };

static const char *const kind_names[] = {[PML_DEVICE_KIND_ACCELERATOR] = "accelerator",
                                         [PML_DEVICE_KIND_GPU] = "gpu",
                                         [PML_DEVICE_KIND_CPU] = "cpu",
                                         [PML_DEVICE_KIND_SOFTWARE] = "software"};

pml_status check_provider_name(const char *name) {
  size_t length = name ? strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_") : 0;
  if (length && length <= MAX_NAME_LENGTH && !name[length]) return PML_OK;
  return fail_invalid("the name \"%.80s\" must be 1 to %d lower-case letters, digits, '-' or '_'",
                      name ? name : "", MAX_NAME_LENGTH);
}

pml_status check_provider_abi(uint32_t abi_version) {
  if (PML_ABI_MAJOR(abi_version) == PML_ABI_MAJOR(PML_PROVIDER_ABI_VERSION)) return PML_OK;
  return pml_fail(PML_ERROR_UNSUPPORTED, "it has provider ABI %u.%u, and this library speaks %u.x",
                  PML_ABI_MAJOR(abi_version), PML_ABI_MINOR(abi_version),
                  PML_ABI_MAJOR(PML_PROVIDER_ABI_VERSION));
}

pml_status check_device_kind(pml_device_kind kind) {
  if (kind && kind < COUNT_OF(kind_names)) return PML_OK;
  return pml_fail(PML_ERROR_PROVIDER, "%u is not a device kind", kind);
}

/* An absent key keeps *value, and is an error if that is null. */
static pml_status read_string(const cJSON *root, const char *key, const char **value) {
  const cJSON *item = cJSON_GetObjectItemCaseSensitive(root, key);
  if (!item) return *value ? PML_OK : fail_invalid("\"%s\" is missing", key);
  *value = cJSON_GetStringValue(item);
  return *value ? PML_OK : fail_invalid("\"%s\" must be a string", key);
}

/* An absent key keeps *value. */
static pml_status read_integer(const cJSON *root, const char *key, int32_t *value) {
  const cJSON *item = cJSON_GetObjectItemCaseSensitive(root, key);
  if (!item) return PML_OK;
  if (!cJSON_IsNumber(item) || item->valuedouble != item->valueint)
    return fail_invalid("\"%s\" must be a 32-bit integer", key);
  *value = item->valueint;
  return PML_OK;
}

/* Names that this library does not know belong to a newer one, and are passed over. */
static pml_status read_types(const cJSON *list, pml_data_types *out_types) {
  bool valid = cJSON_IsArray(list);
  *out_types = 0;
  for (const cJSON *item = list->child; valid && item; item = item->next) {
    valid = cJSON_IsString(item);
    if (valid) *out_types |= PML_TYPE_BIT(pml_data_type_from_name(item->valuestring));
  }
  *out_types &= KNOWN_TYPES;
  return valid ? PML_OK : fail_invalid("\"%s\" must be an array of data type names", list->string);
}

static pml_status read_versions(const cJSON *root, manifest *result) {
  int32_t format = 0, pointer_bits = POINTER_BITS;
  TRY(read_integer(root, "format_version", &format));
  if (!format) return fail_invalid("\"format_version\" is missing");
  if (format != MANIFEST_FORMAT_VERSION)
    return pml_fail(PML_ERROR_UNSUPPORTED, "its format_version is %d, and this library reads %d",
                    format, MANIFEST_FORMAT_VERSION);
  TRY(read_integer(root, "pointer_bits", &pointer_bits));
  if (pointer_bits != POINTER_BITS)
    return pml_fail(PML_ERROR_UNSUPPORTED, "it is for %d-bit programs, and this one is %d-bit",
                    pointer_bits, POINTER_BITS);

  const char *abi = NULL;
  TRY(read_string(root, "abi_version", &abi));
  char *dot, *end = NULL;
  unsigned long major = strtoul(abi, &dot, 10);
  unsigned long minor = dot > abi && *dot == '.' ? strtoul(dot + 1, &end, 10) : 0;
  if (!end || end == dot + 1 || *end || abi[strspn(abi, "0123456789.")] ||
      MAX(major, minor) > UINT16_MAX)
    return fail_invalid("\"abi_version\" is \"%.32s\", and must be \"MAJOR.MINOR\"", abi);
  result->abi_version = PML_MAKE_ABI_VERSION(major, minor);
  return check_provider_abi(result->abi_version);
}

static pml_status read_identity(arena *pool, const cJSON *root, manifest *result) {
  const char *name = NULL, *library = NULL, *version = "";
  const char *kind = kind_names[PML_DEVICE_KIND_ACCELERATOR];
  TRY(read_string(root, "name", &name));
  TRY(check_provider_name(name));
  TRY(read_string(root, "version", &version));
  TRY(read_string(root, "library_path", &library));
  if (!*library) return fail_invalid("\"library_path\" is empty");
  TRY(read_integer(root, "priority", &result->priority));
  TRY(read_string(root, "device_kind", &kind));
  for (pml_device_kind known = 1; known < COUNT_OF(kind_names); known++)
    if (!strcmp(kind, kind_names[known])) result->device_kind = known;
  if (!result->device_kind)
    return fail_invalid("\"device_kind\" is \"%.32s\", not accelerator, gpu, cpu or software",
                        kind);

  bool beside = path_folder_length(library) && path_is_relative(library);
  if (path_folder_length(library) && !beside && !path_is_absolute(library))
    return fail_invalid("\"library_path\" depends on the current drive or its working directory");
  int folder_length = beside ? path_folder_length(result->path) : 0;
  result->library_path = arena_format(pool, "%.*s%s", folder_length, result->path, library);
  result->name = arena_copy_string(pool, name);
  result->version = arena_copy_string(pool, version);
  return result->library_path && result->name && result->version ? PML_OK : fail_out_of_memory();
}

static pml_status add_claim(arena *pool, manifest *result, pml_operator_type type,
                            pml_data_types types) {
  operator_claim claim = {type, types};
  return !types || ARENA_PUSH(pool, &result->claims, claim) ? PML_OK : fail_out_of_memory();
}

static pml_status read_claims(arena *pool, const cJSON *root, manifest *result) {
  const cJSON *types = cJSON_GetObjectItemCaseSensitive(root, "data_types");
  const cJSON *operators = cJSON_GetObjectItemCaseSensitive(root, "operators");
  result->data_types = PML_ALL_TYPES;
  if (types) TRY(read_types(types, &result->data_types));
  result->data_types &= abi_level_of(result->abi_version)->data_types;
  result->lists_operators = operators != NULL;
  if (!operators) return PML_OK;
  if (!cJSON_IsObject(operators)) return fail_invalid("\"operators\" must be an object");
  for (const cJSON *item = operators->child; item; item = item->next) {
    const pml_operator_schema *schema = pml_operator_schema_named(item->string);
    pml_data_types claimed;
    TRY(read_types(item, &claimed));
    if (schema) TRY(add_claim(pool, result, schema->type, claimed));
  }
  return PML_OK;
}

static pml_status add_custom_claim(arena *pool, manifest *result, pml_custom_claim claim) {
  TRY(custom_check_name(claim.domain, claim.name));
  if (result->abi_version < pml_operator_schema_of(PML_OPERATOR_CUSTOM)->provider_abi_version)
    return fail_invalid("custom operators need provider ABI 1.2");
  claim = (pml_custom_claim){arena_copy_string(pool, claim.domain),
                             arena_copy_string(pool, claim.name), claim.data_types & KNOWN_TYPES};
  return claim.domain && claim.name && ARENA_PUSH(pool, &result->custom_claims, claim)
             ? PML_OK
             : fail_out_of_memory();
}

static pml_status read_custom_claims(arena *pool, const cJSON *root, manifest *result) {
  const cJSON *operators = cJSON_GetObjectItemCaseSensitive(root, "custom_operators");
  if (!operators) return PML_OK;
  if (!cJSON_IsObject(operators)) return fail_invalid("\"custom_operators\" must be an object");
  for (const cJSON *item = operators->child; item; item = item->next) {
    const char *dot = strrchr(item->string, '.');
    pml_custom_claim claim = {
        arena_format(pool, "%.*s", dot ? (int)(dot - item->string) : 0, item->string),
        dot ? dot + 1 : item->string};
    TRY(require_allocated(claim.domain));
    TRY(read_types(item, &claim.data_types));
    TRY(add_custom_claim(pool, result, claim));
  }
  return PML_OK;
}

static pml_status read_tree(arena *pool, const cJSON *root, manifest *result) {
  if (!cJSON_IsObject(root)) return fail_invalid("a manifest must be a JSON object");
  TRY(read_versions(root, result));
  TRY(read_identity(pool, root, result));
  TRY(read_claims(pool, root, result));
  return read_custom_claims(pool, root, result);
}

pml_status manifest_read(arena *pool, const char *path, manifest *out_manifest) {
  *out_manifest = (manifest){.path = path};
  arena scratch = {.allocator = pool->allocator};
  file_mapping file;
  cJSON *root = NULL;
  int error = file_read(&scratch, path, MANIFEST_MAX_SIZE, &file);
  pml_status status =
      error == EFBIG ? fail_invalid("it is too large: the limit is %d bytes", MANIFEST_MAX_SIZE)
                     : status_from_errno(error);
  if (status == PML_OK) status = json_parse(file.bytes, file.size, MANIFEST_MAX_SIZE, &root);
  arena_release(&scratch);
  if (status == PML_OK) status = read_tree(pool, root, out_manifest);
  cJSON_Delete(root);
  return status;
}

pml_status manifest_from_table(arena *pool, const pml_host *host, const pml_provider *table,
                               manifest *out_manifest) {
  *out_manifest =
      (manifest){.name = arena_copy_string(pool, table->name),
                 .version = arena_copy_string(pool, table->version ? table->version : ""),
                 .abi_version = table->abi_version,
                 .priority = table->priority,
                 .device_kind = table->device_kind,
                 .data_types = table->data_types & abi_level_of(table->abi_version)->data_types,
                 .lists_operators = table->operator_data_types != NULL};
  if (!out_manifest->name || !out_manifest->version) return fail_out_of_memory();
  const pml_context any_device = {.host = host};
  const pml_operator_schema *schema;
  for (uint32_t i = 0; table->operator_data_types && (schema = pml_operator_schema_at(i)); i++)
    if (schema->provider_abi_version <= table->abi_version)
      TRY(add_claim(pool, out_manifest, schema->type,
                    table->operator_data_types(&any_device, schema->type)));
  const pml_custom_claim *own;
  for (uint32_t i = 0; table->custom_operator && (own = table->custom_operator(i)); i++)
    TRY(add_custom_claim(pool, out_manifest, *own));
  return PML_OK;
}

pml_data_types manifest_custom_claim(const manifest *source, const char *domain, const char *name) {
  for (uint32_t i = 0; i < source->custom_claims.count; i++) {
    const pml_custom_claim *own = &source->custom_claims.items[i];
    if (custom_claim_names(own, domain, name)) return own->data_types & source->data_types;
  }
  return 0;
}

pml_data_types manifest_claim(const manifest *source, pml_operator_type type) {
  const pml_operator_schema *schema = pml_operator_schema_of(type);
  if (!schema || type == PML_OPERATOR_CUSTOM || schema->provider_abi_version > source->abi_version)
    return 0;
  pml_data_types bound = source->data_types & schema->data_types;
  for (uint32_t i = 0; i < source->claims.count; i++)
    if (source->claims.items[i].type == type) return bound & source->claims.items[i].types;
  return source->lists_operators ? 0 : bound;
}

static bool add_types(cJSON *parent, const char *key, pml_data_types types) {
  cJSON *list = cJSON_AddArrayToObject(parent, key);
  FOR_EACH_DATA_TYPE (type)
    if (list && data_type_in(type, types) &&
        !cJSON_AddItemToArray(list, cJSON_CreateString(data_type_name(type))))
      return false;
  return list != NULL;
}

/* What cannot be honoured stays in, for `portml check` to report. */
static bool add_claims(cJSON *root, const manifest *source) {
  if (!source->lists_operators) return true;
  cJSON *operators = cJSON_AddObjectToObject(root, "operators");
  for (uint32_t i = 0; operators && i < source->claims.count; i++) {
    pml_operator_type type = source->claims.items[i].type;
    pml_data_types types = source->claims.items[i].types & KNOWN_TYPES;
    if ((types & PML_ALL_TYPES) == PML_ALL_TYPES) types = manifest_claim(source, type);
    if (types && !add_types(operators, pml_operator_schema_of(type)->name, types)) return false;
  }
  return operators != NULL;
}

static bool add_custom_claims(cJSON *root, const manifest *source, const pml_allocator *allocator) {
  if (!source->custom_claims.count) return true;
  cJSON *operators = cJSON_AddObjectToObject(root, "custom_operators");
  bool complete = operators != NULL;
  for (uint32_t i = 0; complete && i < source->custom_claims.count; i++) {
    const pml_custom_claim *own = &source->custom_claims.items[i];
    text key = {.allocator = allocator};
    text_format(&key, "%s.%s", own->domain, own->name);
    complete = !key.failed && add_types(operators, text_string(&key), own->data_types);
    text_release(&key);
  }
  return complete;
}

void manifest_print(text *out, const manifest *source, const char *library_path) {
  text abi = {.allocator = out->allocator};
  text_format(&abi, "%u.%u", PML_ABI_MAJOR(source->abi_version),
              PML_ABI_MINOR(source->abi_version));
  cJSON *root = cJSON_CreateObject();
  bool complete = !abi.failed &&
                  cJSON_AddNumberToObject(root, "format_version", MANIFEST_FORMAT_VERSION) &&
                  cJSON_AddStringToObject(root, "name", source->name) &&
                  cJSON_AddStringToObject(root, "version", source->version) &&
                  cJSON_AddStringToObject(root, "abi_version", text_string(&abi)) &&
                  cJSON_AddStringToObject(root, "library_path", library_path) &&
                  cJSON_AddNumberToObject(root, "pointer_bits", POINTER_BITS) &&
                  cJSON_AddNumberToObject(root, "priority", source->priority) &&
                  cJSON_AddStringToObject(root, "device_kind", kind_names[source->device_kind]) &&
                  add_types(root, "data_types", source->data_types) && add_claims(root, source) &&
                  add_custom_claims(root, source, out->allocator);
  char *printed = complete ? cJSON_Print(root) : NULL;
  if (printed)
    text_format(out, "%s\n", printed);
  else
    out->failed = true;
  cJSON_free(printed);
  cJSON_Delete(root);
  text_release(&abi);
}
