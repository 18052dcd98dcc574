#include "core/saved.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/numeric.h"
#include "base/path.h"
#include "core/compile/compiled.h"
#include "core/loader/instance.h"
#include "core/operators/desc.h"

#define FOLDER_OPTION "partition_cache"
#define SIZE_OPTION "partition_cache_bytes"
#define DEFAULT_CACHE_BYTES (4ull << 30)

/* Of entries and records. It is part of every key, so that other versions are never found. */
enum { FORMAT_VERSION = 1 };

/* An entry is this, a use for each input, and the provider's bytes. */
typedef struct entry_header {
  uint64_t needs_initialization, temporary_size, initialization_temporary_size, persistent_size;
} entry_header;

/* A blob is a row of these, each before its entry. The header is the same in every version, so that
 * a reader can pass over an entry that it does not know. */
typedef struct record_header {
  char magic[4];
  uint32_t version;
  uint64_t size; /* of the entry */
  pml_guid key, checksum;
} record_header;

static const record_header blank_record = {{'P', 'M', 'L', 'P'}, FORMAT_VERSION};

bool saved_takes_option(const pml_option *option) {
  return !option->provider &&
         (!strcmp(option->key, FOLDER_OPTION) || !strcmp(option->key, SIZE_OPTION));
}

pml_status saved_configure(pml_device *device, const pml_device_desc *desc) {
  arena *pool = &device->pool;
  disk_cache *cache = &device->saved.folder;
  const char *base = disk_cache_home(pool);
  device->saved.pool.allocator = pool->allocator;
  *cache = (disk_cache){pool->allocator, base ? arena_format(pool, "%s/partitions", base) : NULL,
                        DEFAULT_CACHE_BYTES};
  for (uint32_t i = 0; i < desc->option_count; i++) {
    const pml_option *option = &desc->options[i];
    if (!saved_takes_option(option)) continue;
    if (!strcmp(option->key, FOLDER_OPTION)) {
      cache->folder = *option->value ? arena_copy_string(pool, option->value) : NULL;
      continue;
    }
    errno = 0;
    cache->max_bytes = strtoull(option->value, NULL, 10);
    if (errno || !*option->value || option->value[strspn(option->value, "0123456789")])
      return fail_invalid("option " SIZE_OPTION " is \"%s\"; it takes a whole number",
                          option->value);
  }
  if (!cache->max_bytes) cache->folder = NULL;
  return pool->failed ? fail_out_of_memory() : PML_OK;
}

void saved_release(saved_store *self) {
  for (uint32_t i = 0; i < self->copies.count; i++) file_unmap(&self->copies.items[i]);
  arena_release(&self->pool);
}

static bool can_save(const adapter *self) {
  return self->table->save != NULL;
}

/* The library's own bytes count, since a developer rebuilds it under one version. */
void saved_identify(adapter *self, uint32_t option_count, const pml_option *options) {
  if (!can_save(self)) return;
  const char *library = self->plugin->manifest.library_path;
  const char *names[] = {pml_version(), self->name, self->table->version, self->info.name,
                         self->info.driver};
  uint64_t numbers[] = {FORMAT_VERSION,           sizeof(void *),
                        self->table->abi_version, self->info.kind,
                        self->info.data_types,    self->device->flags & PML_DEVICE_DEBUG};
  pml_guid *key = &self->identity;
  *key = (pml_guid){0};
  HASH_ADD(key, numbers);
  for (size_t i = 0; i < COUNT_OF(names); i++) hash_add_string(key, names[i] ? names[i] : "");
  for (uint32_t i = 0; i < option_count; i++) {
    hash_add_string(key, options[i].key);
    hash_add_string(key, options[i].value);
  }
  file_mapping file;
  if (!library || !path_folder_length(library) || file_map(library, UINT64_MAX, &file)) return;
  hash_add(key, file.bytes, file.size);
  file_unmap(&file);
}

static pml_guid key_of(const partition *self) {
  const pml_partition *desc = &self->desc;
  pml_guid key = self->adapter->identity;
  uint32_t counts[] = {desc->flags, desc->input_count, desc->output_count, desc->alias_count};
  HASH_ADD(&key, counts);
  hash_add(&key, desc->value_sizes, desc->value_count * sizeof *desc->value_sizes);
  for (uint32_t i = 0; i < desc->alias_count; i++) HASH_ADD(&key, desc->aliases[i]);
  for (uint32_t i = 0; i < desc->input_count; i++) {
    HASH_ADD(&key, desc->inputs[i]->kind);
    if (!desc->inputs[i]->constant) continue;
    pml_guid contents = constant_hash(desc->inputs[i]->constant);
    HASH_ADD(&key, contents);
  }
  for (uint32_t i = 0; i < desc->node_count; i++) {
    const pml_partition_node *node = desc->nodes[i];
    HASH_ADD(&key, node->flags);
    operator_desc_hash(&key, node->desc);
    hash_add(&key, node->inputs, node->input_count * sizeof *node->inputs);
    hash_add(&key, node->outputs, node->output_count * sizeof *node->outputs);
  }
  return key;
}

static pml_status append_bytes(void *out, const void *bytes, size_t size) {
  if (size) text_append_bytes(out, bytes, size);
  return ((text *)out)->failed ? fail_out_of_memory() : PML_OK;
}

static pml_status write_entry(const partition *self, text *out) {
  const pml_executable_info *info = &self->info;
  entry_header header = {info->needs_initialization, info->temporary_size,
                         info->initialization_temporary_size, info->persistent_size};
  TRY(append_bytes(out, &header, sizeof header));
  TRY(append_bytes(out, info->input_uses, self->desc.input_count * sizeof *info->input_uses));
  pml_status status =
      self->adapter->table->save(&self->adapter->context, info->executable, append_bytes, out);
  return out->failed ? fail_out_of_memory() : status;
}

static pml_status restore(partition *self, file_mapping entry) {
  entry_header header;
  size_t uses_size = self->desc.input_count * sizeof *self->info.input_uses;
  size_t start = sizeof header + uses_size;
  if (entry.size < start) return fail_invalid("it is cut short");
  memcpy(&header, entry.bytes, sizeof header);
  pml_input_use *uses = self->info.input_uses;
  memcpy(uses, (const char *)entry.bytes + sizeof header, uses_size);
  self->info = (pml_executable_info){
      sizeof self->info,     header.needs_initialization != 0,     .input_uses = uses,
      header.temporary_size, header.initialization_temporary_size, header.persistent_size};
  pml_status status = self->adapter->table->restore(&self->adapter->context, &self->desc,
                                                    (const char *)entry.bytes + start,
                                                    entry.size - start, &self->info);
  if (status == PML_OK) return status;
  self->info = (pml_executable_info){sizeof self->info, .input_uses = uses};
  for (uint32_t i = 0; i < self->desc.input_count; i++) uses[i] = PML_USE_AT_EXECUTION;
  return status;
}

/* Empty if the application gave none. */
static file_mapping given_entry(pml_device *device, const pml_guid *key) {
  fork_mutex_enter(&device->lock);
  uint32_t index = lookup_find(&device->saved.places, key, sizeof *key);
  file_mapping entry = index == PML_NONE ? (file_mapping){0} : device->saved.entries.items[index];
  fork_mutex_leave(&device->lock);
  return entry;
}

/* Declining is the provider's right. */
static void log_failure(const adapter *owner, pml_status status, const char *verb) {
  instance_log(device_instance(owner->device),
               status == PML_ERROR_UNSUPPORTED ? PML_LOG_INFO : PML_LOG_WARNING,
               "provider '%s' did not %s a partition: %s", owner->name, verb, pml_error_message());
}

/* PML_ERROR_NOT_FOUND if there is nothing to restore it from. */
static pml_status find_and_restore(partition *self) {
  pml_device *device = self->adapter->device;
  arena scratch = {.allocator = object_allocator(device)};
  file_mapping given = given_entry(device, &self->key), entry = given;
  bool found = given.size || disk_cache_load(&device->saved.folder, &self->key, &scratch, &entry);
  pml_status status = found ? restore(self, entry) : PML_ERROR_NOT_FOUND;
  if (found && status != PML_OK) log_failure(self->adapter, status, "restore");
  if (given.size) file_drop_pages(given);
  arena_release(&scratch);
  return status;
}

static void save_in_folder(const partition *self) {
  pml_device *device = self->adapter->device;
  text out = {.allocator = object_allocator(device)};
  pml_status status = write_entry(self, &out);
  if (status == PML_OK)
    disk_cache_store(&device->saved.folder, &self->key, out.bytes, out.size);
  else
    log_failure(self->adapter, status, "save");
  text_release(&out);
}

pml_status saved_compile(partition *self) {
  const adapter *owner = self->adapter;
  if (can_save(owner)) {
    self->key = key_of(self);
    pml_status status = find_and_restore(self);
    if (status == PML_OK || status == PML_ERROR_DEVICE_REMOVED) return status;
  }
  TRY(owner->table->compile(&owner->context, &self->desc, &self->info));
  if (can_save(owner) && owner->device->saved.folder.folder) save_in_folder(self);
  return PML_OK;
}

static pml_guid checksum_of(pml_guid key, file_mapping entry) {
  hash_add(&key, entry.bytes, entry.size);
  return key;
}

static pml_status write_record(const partition *self, text *out) {
  record_header header = blank_record;
  size_t start = out->size;
  TRY(append_bytes(out, &header, sizeof header));
  pml_status status = write_entry(self, out);
  if (status != PML_OK) {
    out->size = start;
    return status == PML_ERROR_UNSUPPORTED ? PML_OK : adapter_result(self->adapter, status);
  }
  file_mapping entry = {out->bytes + start + sizeof header, out->size - start - sizeof header};
  header.size = entry.size;
  header.key = self->key;
  header.checksum = checksum_of(self->key, entry);
  memcpy(out->bytes + start, &header, sizeof header);
  return PML_OK;
}

pml_status pml_compiled_operator_save(pml_compiled_operator *compiled, pml_blob **out_saved) {
  CLEAR_RESULT(out_saved);
  TRY(device_check_child(compiled, OBJECT_COMPILED_OPERATOR));
  text out = {.allocator = object_allocator(compiled)};
  pml_status status = PML_OK;
  for (phase which = 0; which < PHASE_COUNT; which++) {
    const partition_list *list = &compiled->partitions[which];
    for (uint32_t i = 0; status == PML_OK && i < list->count; i++)
      if (can_save(list->items[i]->adapter)) status = write_record(list->items[i], &out);
  }
  if (status == PML_OK) status = blob_create(object_device(compiled), &out, out_saved);
  text_release(&out);
  return device_result(compiled, status);
}

/* Takes the first record off `rest`. */
static pml_status read_record(file_mapping *rest, record_header *out_header,
                              file_mapping *out_entry) {
  if (rest->size < sizeof *out_header) return fail_invalid("they are cut short");
  memcpy(out_header, rest->bytes, sizeof *out_header);
  if (memcmp(out_header->magic, blank_record.magic, sizeof blank_record.magic) != 0)
    return fail_invalid("they are damaged, or are something else");
  size_t room = rest->size - sizeof *out_header;
  if (out_header->size > room) return fail_invalid("they are cut short");
  *out_entry =
      (file_mapping){(const char *)rest->bytes + sizeof *out_header, (size_t)out_header->size};
  *rest = (file_mapping){(const char *)out_entry->bytes + out_entry->size, room - out_entry->size};
  return PML_OK;
}

static pml_status check_records(file_mapping rest) {
  while (rest.size) {
    record_header header = {0};
    file_mapping entry = {0};
    TRY(read_record(&rest, &header, &entry));
    pml_guid checksum = checksum_of(header.key, entry);
    if (header.version == FORMAT_VERSION &&
        memcmp(&checksum, &header.checksum, sizeof checksum) != 0)
      return fail_invalid("they are damaged");
  }
  return PML_OK;
}

/* Of a copy that the store holds. The caller has the device's lock. */
static pml_status list_records(saved_store *store, file_mapping rest) {
  while (rest.size) {
    record_header header = {0};
    file_mapping entry = {0};
    TRY(read_record(&rest, &header, &entry));
    if (header.version != FORMAT_VERSION) continue;
    if (!ARENA_PUSH(&store->pool, &store->entries, entry) ||
        !lookup_set(&store->places, &store->pool, &header.key, sizeof header.key,
                    store->entries.count - 1))
      return fail_out_of_memory();
  }
  return PML_OK;
}

/* The copy is a snapshot, so that it takes memory only while it is read. */
static pml_status add_saved(pml_device *device, file_mapping given) {
  file_mapping copy;
  TRY(fail_within(check_records(given), "the saved partitions"));
  if (file_map_parts(1, &given, &copy)) return fail_out_of_memory();
  fork_mutex_enter(&device->lock);
  bool held = ARENA_PUSH(&device->saved.pool, &device->saved.copies, copy);
  pml_status status = held ? list_records(&device->saved, copy) : fail_out_of_memory();
  fork_mutex_leave(&device->lock);
  if (!held) file_unmap(&copy);
  return status;
}

pml_status pml_device_add_saved(pml_device *device, const void *bytes, size_t size) {
  TRY(device_check(device));
  if (!size) return PML_OK;
  REQUIRE(bytes);
  return device_result(device, add_saved(device, (file_mapping){bytes, size}));
}
