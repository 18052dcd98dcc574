/* portml check */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/data_type.h"
#include "base/file.h"
#include "conformance/conformance.h"
#include "frontends/cli/output.h"

typedef struct review {
  cli *run;
  pml_instance *instance; /* has this provider alone */
  pml_provider_info info;
  uint32_t problems;
} review;

PML_PRINTF(2, 3) static void report_problem(review *self, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fputs("problem: ", stdout);
  vprintf(format, arguments);
  putchar('\n');
  va_end(arguments);
  self->problems++;
}

static const cJSON *member(const cJSON *object, const char *key) {
  return cJSON_GetObjectItemCaseSensitive(object, key);
}

static bool has_string(const cJSON *list, const cJSON *wanted) {
  const cJSON *item;
  cJSON_ArrayForEach(item, list) {
    if (cJSON_Compare(item, wanted, true)) return true;
  }
  return false;
}

/* `built` is null where the plugin has nothing. */
static void compare_types(review *self, const cJSON *written, const cJSON *built) {
  const cJSON *type;
  cJSON_ArrayForEach(type, written) {
    if (!pml_data_type_from_name(type->valuestring))
      report_problem(self, "\"%s\" lists \"%s\", which is not a data type", written->string,
                     type->valuestring);
    else if (!has_string(built, type))
      report_problem(self, "\"%s\" lists %s, which the plugin does not claim", written->string,
                     type->valuestring);
  }
  cJSON_ArrayForEach(type, built) {
    if (!has_string(written, type))
      printf("note: \"%s\" leaves out %s, which the plugin claims\n", built->string,
             type->valuestring);
  }
}

/* The loader would narrow these claims without a word. */
static void find_void_claims(review *self, const cJSON *manifest) {
  const cJSON *item, *type, *all_types = member(manifest, "data_types");
  cJSON_ArrayForEach(item, member(manifest, "operators")) {
    const pml_operator_schema *schema = pml_operator_schema_named(item->string);
    if (member(member(manifest, "operators"), item->string) != item)
      report_problem(self, "\"%s\" is listed twice, and only the first counts", item->string);
    cJSON_ArrayForEach(type, item) {
      pml_data_type claimed = pml_data_type_from_name(type->valuestring);
      if (!schema || !claimed) continue;
      if (!data_type_in(claimed, schema->data_types))
        report_problem(self, "%s is claimed for %s, which its principal tensor never has",
                       schema->name, type->valuestring);
      else if (all_types ? !has_string(all_types, type) : !data_type_in(claimed, PML_ALL_TYPES))
        report_problem(self, "%s is claimed for %s, which \"data_types\" lacks", schema->name,
                       type->valuestring);
    }
  }
}

static void compare_operators(review *self, const cJSON *written, const cJSON *built) {
  const cJSON *item, *operators = member(built, "operators");
  cJSON_ArrayForEach(item, written) {
    if (pml_operator_schema_named(item->string))
      compare_types(self, item,
                    operators ? member(operators, item->string) : member(built, "data_types"));
    else
      report_problem(self, "\"%s\" is not an operator", item->string);
  }
  cJSON_ArrayForEach(item, operators) {
    if (!member(written, item->string)) compare_types(self, NULL, item);
  }
}

static void compare_custom_operators(review *self, const cJSON *written, const cJSON *built) {
  const cJSON *item, *type;
  cJSON_ArrayForEach(item, written) {
    compare_types(self, item, member(member(built, "custom_operators"), item->string));
    cJSON_ArrayForEach(type, item) {
      if (!data_type_in(pml_data_type_from_name(type->valuestring), self->info.data_types))
        report_problem(self, "%s is claimed for %s, which \"data_types\" lacks", item->string,
                       type->valuestring);
    }
  }
}

/* The loader passes over names that it does not know, and so over their misspellings too. */
static void compare_key(review *self, const cJSON *written, const cJSON *built) {
  const char *key = written->string;
  const cJSON *own = member(built, key);
  if (!strcmp(key, "operators"))
    compare_operators(self, written, built);
  else if (!strcmp(key, "custom_operators"))
    compare_custom_operators(self, written, built);
  else if (!strcmp(key, "data_types"))
    compare_types(self, written, own);
  else if (!own && strcmp(key, "$schema") != 0)
    printf("note: the key \"%s\" is unknown, and has no effect\n", key);
  else if (cJSON_IsString(own) && strcmp(key, "library_path") != 0 &&
           !cJSON_Compare(written, own, true))
    report_problem(self, "\"%s\" is \"%s\", and the plugin says \"%s\"", key, written->valuestring,
                   own->valuestring);
}

static pml_status compare_with_plugin(review *self) {
  pml_blob *generated;
  file_mapping file;
  TRY(pml_instance_generate_manifest(self->instance, self->info.library_path, "", &generated));
  TRY(cli_keep(self->run, generated));
  TRY(cli_file_result(file_read(&self->run->pool, self->run->operand, UINT64_MAX, &file), "read",
                      self->run->operand));
  cJSON *written = cJSON_ParseWithLength(file.bytes, file.size),
        *built = cJSON_Parse(pml_blob_text(generated));
  pml_status status = cli_allocated(written ? built : NULL);
  for (const cJSON *item = written && built ? written->child : NULL; item; item = item->next)
    compare_key(self, item, built);
  uint32_t earlier = self->problems;
  find_void_claims(self, written);
  if (self->problems == earlier) find_void_claims(self, built);
  cJSON_Delete(written);
  cJSON_Delete(built);
  return status;
}

static pml_status check_claims(review *self, pml_device *device, const char *adapter) {
  uint32_t count = 0;
  const pml_operator_schema *schema;
  for (uint32_t index = 0; (schema = pml_operator_schema_at(index)); index++) {
    pml_data_types types;
    TRY(pml_device_check_feature_support(device, PML_FEATURE_OPERATOR_DATA_TYPES,
                                         sizeof schema->type, &schema->type, sizeof types, &types));
    FOR_EACH_DATA_TYPE (type) {
      if (!data_type_in(type, types)) continue;
      count++;
      if (conformance_try_claim(device, schema->type, type) != PML_OK)
        report_problem(self, "%s claims %s for %s, but takes not even a plain case: %s", adapter,
                       schema->name, data_type_name(type), pml_error_message());
    }
  }
  pml_custom_claim own;
  for (uint32_t i = 0;
       pml_instance_get_custom_claim(self->instance, self->info.name, i, &own) == PML_OK; i++)
    count += (uint32_t)__builtin_popcountll(own.data_types);
  if (count)
    printf("%s claims %u pairs of operator and type\n", adapter, count);
  else
    report_problem(self, "%s would get no work: no claim of the manifest is also the device's",
                   adapter);
  return PML_OK;
}

static pml_status check_devices(review *self) {
  pml_adapter_info adapter = {sizeof adapter};
  pml_status status;
  uint32_t index = 0;
  for (; (status = pml_instance_get_adapter(self->instance, self->info.name, index, &adapter)) ==
         PML_OK;
       index++) {
    const char *name = arena_format(&self->run->pool, "%s:%u", self->info.name, index);
    pml_device_desc desc;
    pml_device *device;
    TRY(cli_allocated(name));
    TRY(cli_describe_device(self->run, name, &desc));
    desc.flags |= PML_DEVICE_NO_FALLBACK;
    TRY(pml_device_create(self->instance, &desc, &device));
    TRY(cli_keep(self->run, device));
    printf("%s opens: %s\n", name, adapter.name);
    TRY(check_claims(self, device, name));
  }
  if (status != PML_ERROR_NOT_FOUND) return status;
  if (!index) printf("note: no claim was tried, because %s\n", pml_error_message());
  return PML_OK;
}

static pml_status check_manifest(cli *run) {
  review self = {run, .info = {sizeof self.info}};
  const pml_instance_desc desc = {sizeof desc, PML_INSTANCE_NO_SEARCH};
  TRY(pml_instance_create(&desc, &self.instance));
  TRY(cli_keep(run, self.instance));
  TRY(pml_instance_add_manifest(self.instance, run->operand));
  TRY(pml_instance_get_provider(self.instance, 0, &self.info));
  printf("the manifest is valid: %s %s\n", self.info.name, self.info.version);
  TRY(pml_instance_probe_provider(self.instance, self.info.name, CLI_PROBE_TIMEOUT_NS));
  printf("the plugin loads: %s\n", self.info.library_path);
  TRY(compare_with_plugin(&self));
  TRY(check_devices(&self));
  if (self.problems)
    return pml_fail(PML_ERROR_PROVIDER, "%s: %u problem%s", run->operand, self.problems,
                    self.problems > 1 ? "s" : "");
  puts("no problem found");
  return PML_OK;
}

static const cli_option options[] = {
    {"option", "KEY=VALUE", "Pass an option to the provider", true}, {0}};

const cli_command check_command = {
    "check",
    "MANIFEST",
    "Check a provider's manifest against its plugin and devices",
    "Reads the manifest, loads the plugin in a child process, compares the two, and asks each "
    "device\n"
    "about a plain case of all that it claims. Nothing is run; 'portml conformance' does that.\n",
    {options},
    check_manifest};
