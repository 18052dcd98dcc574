/* portml providers */
#include <stdio.h>
#include <string.h>

#include "base/data_type.h"
#include "frontends/cli/output.h"

typedef struct listing {
  pml_provider_info info;
  ARENA_LIST(pml_adapter_info) adapters;
  const char *error; /* why its devices could not be listed */
} listing;

typedef ARENA_LIST(listing) listings;

static const char *kind_name(pml_device_kind kind) {
  static const char *const names[] = {"unknown", "accelerator", "gpu", "cpu", "software"};
  return names[kind <= PML_DEVICE_KIND_SOFTWARE ? kind : 0];
}

static pml_status list_adapters(cli *run, listing *provider) {
  const char *name = provider->info.name;
  pml_status status = pml_instance_probe_provider(run->instance, name, CLI_PROBE_TIMEOUT_NS);
  while (status == PML_OK) {
    pml_adapter_info adapter = {sizeof adapter};
    status = pml_instance_get_adapter(run->instance, name, provider->adapters.count, &adapter);
    if (status == PML_ERROR_NOT_FOUND) return PML_OK;
    if (status == PML_OK && !ARENA_PUSH(&run->pool, &provider->adapters, adapter))
      return cli_allocated(NULL);
  }
  return cli_allocated(provider->error = arena_copy_string(&run->pool, pml_error_message()));
}

static pml_status list_provider(cli *run, const char *name, listings *all) {
  listing provider = {{sizeof provider.info}};
  bool found = false;
  for (uint32_t index = 0;
       pml_instance_get_provider(run->instance, index, &provider.info) == PML_OK; index++) {
    if (name && strcmp(name, provider.info.name) != 0) continue;
    listing added = provider;
    TRY(list_adapters(run, &added));
    if (!ARENA_PUSH(&run->pool, all, added)) return cli_allocated(NULL);
    found = true;
  }
  if (found || !name) return PML_OK;
  return pml_fail(PML_ERROR_NOT_FOUND, "there is no provider '%s'; 'portml providers' lists them",
                  name);
}

static pml_status list_providers(cli *run, listings *out_all) {
  const char *chosen = cli_value(run, "provider");
  if (!chosen) return list_provider(run, NULL, out_all);
  char *names = arena_copy_string(&run->pool, chosen);
  TRY(cli_allocated(names));
  for (char *rest, *name = strtok_r(names, ",", &rest); name; name = strtok_r(NULL, ",", &rest)) {
    name[strcspn(name, ":")] = '\0';
    TRY(list_provider(run, name, out_all));
  }
  return PML_OK;
}

static pml_data_types claim_of(pml_instance *instance, const listing *provider,
                               const pml_operator_schema *schema) {
  pml_data_types types = 0;
  return pml_instance_get_claim(instance, provider->info.name, schema->type, &types) == PML_OK
             ? types
             : 0;
}

static bool find_custom_claim(const cli *run, const listing *provider, uint32_t index,
                              pml_custom_claim *out_claim) {
  return pml_instance_get_custom_claim(run->instance, provider->info.name, index, out_claim) ==
         PML_OK;
}

static void print_types(pml_data_types types) {
  FOR_EACH_DATA_TYPE (type)
    if (data_type_in(type, types)) printf(" %s", data_type_name(type));
  putchar('\n');
}

static void print_operators(const cli *run, const listing *provider) {
  uint32_t total = 0, claimed = 0;
  for (const pml_operator_schema *schema; (schema = pml_operator_schema_at(total)); total++)
    claimed += claim_of(run->instance, provider, schema) != 0;
  printf("  operators: %u of %u\n", claimed, total);
  for (uint32_t index = 0; cli_value(run, "operators") && index < total; index++) {
    const pml_operator_schema *schema = pml_operator_schema_at(index);
    pml_data_types types = claim_of(run->instance, provider, schema);
    if (!types) continue;
    printf("    %-30s", schema->name);
    print_types(types);
  }
  pml_custom_claim own;
  for (uint32_t index = 0; find_custom_claim(run, provider, index, &own); index++) {
    printf("  its own: %s.%s", own.domain, own.name);
    print_types(own.data_types);
  }
}

static void print_provider(const cli *run, const listing *provider) {
  const pml_provider_info *info = &provider->info;
  printf("%s %s\n  manifest: %s\n", info->name, info->version, info->manifest_path);
  print_operators(run, provider);
  for (uint32_t index = 0; index < provider->adapters.count; index++) {
    const pml_adapter_info *adapter = &provider->adapters.items[index];
    printf("  %s:%u  %s (%s", info->name, index, adapter->name, kind_name(adapter->kind));
    if (adapter->memory_size)
      printf(", %s", quantity_text((double)adapter->memory_size, "B").string);
    printf("%s%s)\n    types:", *adapter->driver ? ", " : "", adapter->driver);
    print_types(adapter->data_types);
  }
  if (provider->error) printf("  unavailable: %s\n", provider->error);
  if (!provider->error && !provider->adapters.count) puts("  no device");
  putchar('\n');
}

typedef const char *string_getter(pml_instance *instance, uint32_t index);

static void print_strings(pml_instance *instance, const char *title, string_getter *get) {
  for (uint32_t index = 0; get(instance, index); index++)
    printf("%s  %s\n", index ? "" : title, get(instance, index));
}

static void add_strings(cJSON *root, pml_instance *instance, const char *key, string_getter *get) {
  cJSON *array = cJSON_AddArrayToObject(root, key);
  for (uint32_t index = 0; array && get(instance, index); index++)
    cJSON_AddItemToArray(array, cJSON_CreateString(get(instance, index)));
}

static void add_types(cJSON *object, const char *key, pml_data_types types) {
  cJSON *array = cJSON_AddArrayToObject(object, key);
  FOR_EACH_DATA_TYPE (type)
    if (array && data_type_in(type, types))
      cJSON_AddItemToArray(array, cJSON_CreateString(data_type_name(type)));
}

static void add_adapter(cJSON *object, const pml_adapter_info *adapter) {
  cJSON_AddNumberToObject(object, "index", adapter->device_index);
  cJSON_AddStringToObject(object, "name", adapter->name);
  cJSON_AddStringToObject(object, "kind", kind_name(adapter->kind));
  cJSON_AddStringToObject(object, "driver", adapter->driver);
  cJSON_AddNumberToObject(object, "memory_size", (double)adapter->memory_size);
  cJSON_AddBoolToObject(object, "host_memory", adapter->host_memory != 0);
  add_types(object, "data_types", adapter->data_types);
}

static void add_provider(cli *run, cJSON *object, const listing *provider) {
  cJSON_AddStringToObject(object, "name", provider->info.name);
  cJSON_AddStringToObject(object, "version", provider->info.version);
  cJSON_AddNumberToObject(object, "priority", provider->info.priority);
  cJSON_AddStringToObject(object, "manifest_path", provider->info.manifest_path);
  cJSON_AddStringToObject(object, "library_path", provider->info.library_path);
  add_types(object, "data_types", provider->info.data_types);
  cJSON *devices = cJSON_AddArrayToObject(object, "devices");
  for (uint32_t index = 0; index < provider->adapters.count; index++)
    add_adapter(json_append_object(devices), &provider->adapters.items[index]);
  if (provider->error) cJSON_AddStringToObject(object, "error", provider->error);
  cJSON *custom = cJSON_AddObjectToObject(object, "custom_operators");
  pml_custom_claim own;
  for (uint32_t index = 0; find_custom_claim(run, provider, index, &own); index++)
    add_types(custom, arena_format(&run->pool, "%s.%s", own.domain, own.name), own.data_types);
  if (!cli_value(run, "operators")) return;
  cJSON *operators = cJSON_AddObjectToObject(object, "operators");
  const pml_operator_schema *schema;
  for (uint32_t index = 0; (schema = pml_operator_schema_at(index)); index++)
    if (claim_of(run->instance, provider, schema))
      add_types(operators, schema->name, claim_of(run->instance, provider, schema));
}

pml_status providers_add_json(cli *run, cJSON *root) {
  pml_instance *instance;
  listings all = {0};
  TRY(cli_instance(run, &instance));
  TRY(list_providers(run, &all));
  cJSON *providers = cJSON_AddArrayToObject(root, "providers");
  for (uint32_t index = 0; index < all.count; index++)
    add_provider(run, json_append_object(providers), &all.items[index]);
  return PML_OK;
}

static pml_status print_json(cli *run) {
  cJSON *root = json_document();
  pml_status status = providers_add_json(run, root);
  if (status != PML_OK) {
    cJSON_Delete(root);
    return status;
  }
  add_strings(root, run->instance, "search_folders", pml_instance_search_folder);
  add_strings(root, run->instance, "diagnostics", pml_instance_diagnostic);
  return json_print(root);
}

static pml_status show_providers(cli *run) {
  if (cli_value(run, "json")) return print_json(run);
  pml_instance *instance;
  listings all = {0};
  TRY(cli_instance(run, &instance));
  TRY(list_providers(run, &all));
  for (uint32_t index = 0; index < all.count; index++) print_provider(run, &all.items[index]);
  if (!all.count) puts("No provider was found.\n");
  print_strings(instance, "Searched:\n", pml_instance_search_folder);
  print_strings(instance, "Skipped:\n", pml_instance_diagnostic);
  return PML_OK;
}

static const cli_option options[] = {
    {"json", NULL, "Print JSON"},
    {"operators", NULL, "Also list each provider's operators and their data types"},
    {"provider", "NAME[,...]", "List only these"},
    {0}};

const cli_command providers_command = {
    "providers",
    NULL,
    "List the providers, their devices and data types",
    "Also shows the folders searched, and why any manifest or plugin was skipped. Each plugin is\n"
    "tried in a child process first, so one that crashes or hangs is reported too.\n",
    {options, instance_options},
    show_providers};
