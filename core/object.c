#include "core/object.h"

#include <stdio.h>
#include <string.h>

#include "base/fork.h"
#include "base/numeric.h"

typedef struct private_entry {
  struct private_entry *next;
  pml_guid key;
  void *object; /* retained, if the bytes are a handle */
  size_t size;
  unsigned char bytes[];
} private_entry;

/* Names and private data are rare, so one lock serves every object. */
static fork_mutex annotation_lock;

static const char *kind_name(object_kind kind) {
  static const char *const names[OBJECT_KIND_END - OBJECT_INSTANCE] = {"instance",
                                                                       "device",
                                                                       "buffer",
                                                                       "constant",
                                                                       "operator",
                                                                       "compiled operator",
                                                                       "operator initializer",
                                                                       "binding table",
                                                                       "command recorder",
                                                                       "command list",
                                                                       "fence",
                                                                       "graph",
                                                                       "builder",
                                                                       "session",
                                                                       "blob"};
  return kind >= OBJECT_INSTANCE && kind < OBJECT_KIND_END ? names[kind - OBJECT_INSTANCE] : NULL;
}

void *object_create_root(const pml_allocator *allocator, object_kind kind, size_t size,
                         void (*destroy)(void *self)) {
  object_header *header = memory_allocate_zeroed(allocator, 1, size);
  if (header) *header = (object_header){kind, 1, destroy, allocator};
  return header;
}

void *object_create(void *parent, object_kind kind, size_t size, void (*destroy)(void *self)) {
  object_header *header = object_create_root(object_allocator(parent), kind, size, destroy);
  if (header) header->parent = object_retained(parent);
  return header;
}

pml_status object_publish(pml_status status, void *object, void *out_handle) {
  if (status == PML_OK)
    memcpy(out_handle, &object, sizeof object);
  else
    pml_release(object);
  return status;
}

static pml_status check_any(const void *object) {
  REQUIRE(object);
  if (kind_name(((const object_header *)object)->kind)) return PML_OK;
  return fail_invalid("the pointer is not a live PortML handle");
}

pml_status object_check(const void *object, object_kind kind) {
  if (object_is(object, kind)) return PML_OK;
  if (!object) return fail_invalid("the %s is null", kind_name(kind));
  TRY(check_any(object));
  return fail_invalid("the %s was given where the %s belongs", object_label_of(object).text,
                      kind_name(kind));
}

pml_status object_check_child(const pml_device *device, const void *object, object_kind kind) {
  TRY(object_check(object, kind));
  if (object_device(object) == device) return PML_OK;
  return fail_invalid("the %s belongs to another device", object_label_of(object).text);
}

object_label object_label_of(const void *object) {
  const object_header *header = object;
  object_label label;
  fork_mutex_enter(&annotation_lock);
  if (header->name)
    snprintf(label.text, sizeof label.text, "%s '%.96s'", kind_name(header->kind), header->name);
  else
    snprintf(label.text, sizeof label.text, "%s", kind_name(header->kind));
  fork_mutex_leave(&annotation_lock);
  return label;
}

static void free_entry(const pml_allocator *allocator, private_entry *entry) {
  if (entry) pml_release(entry->object);
  memory_free(allocator, entry);
}

void pml_retain(void *object) {
  object_header *header = object;
  if (header) atomic_fetch_add_explicit(&header->references, 1, memory_order_relaxed);
}

void pml_release(void *object) {
  object_header *header = object;
  while (header && atomic_fetch_sub_explicit(&header->references, 1, memory_order_acq_rel) == 1) {
    const pml_allocator allocator = *header->allocator; /* an instance holds its own */
    object_header *parent = header->parent;
    for (private_entry *entry = header->private_entries, *next; entry; entry = next) {
      next = entry->next;
      free_entry(&allocator, entry);
    }
    if (header->destroy) header->destroy(header);
    memory_free(&allocator, header->name);
    header->kind = OBJECT_KIND_END;
    memory_free(&allocator, header);
    header = parent;
  }
}

pml_status pml_object_get_device(void *object, pml_device **out_device) {
  CLEAR_RESULT(out_device);
  TRY(check_any(object));
  for (object_header *header = object; header; header = header->parent)
    if (header->kind == OBJECT_DEVICE)
      return object_publish(PML_OK, object_retained(header), out_device);
  return fail_invalid("the %s belongs to no device", object_label_of(object).text);
}

pml_status pml_object_set_name(void *object, const char *name) {
  TRY(check_any(object));
  object_header *header = object;
  char *copy = NULL;
  if (name) {
    size_t size = strlen(name) + 1;
    TRY(require_allocated(copy = memory_allocate(header->allocator, size, 1)));
    memcpy(copy, name, size);
  }
  fork_mutex_enter(&annotation_lock);
  char *replaced = header->name;
  header->name = copy;
  fork_mutex_leave(&annotation_lock);
  memory_free(header->allocator, replaced);
  return PML_OK;
}

static private_entry **find_entry(object_header *header, const pml_guid *key) {
  private_entry **link = &header->private_entries;
  while (*link && memcmp(&(*link)->key, key, sizeof *key) != 0) link = &(*link)->next;
  return link;
}

static pml_status store_entry(object_header *header, const pml_guid *key, size_t size,
                              const void *data, void *stored) {
  TRY(check_any(header));
  REQUIRE(key);
  private_entry *entry = NULL;
  if (data) {
    entry = memory_allocate_zeroed(header->allocator, saturating_add(sizeof *entry, size), 1);
    TRY(require_allocated(entry));
    *entry = (private_entry){.key = *key, .object = object_retained(stored), .size = size};
    memcpy(entry->bytes, data, size);
  }
  fork_mutex_enter(&annotation_lock);
  private_entry **link = find_entry(header, key), *replaced = *link;
  private_entry *rest = replaced ? replaced->next : NULL;
  if (entry) entry->next = rest;
  *link = entry ? entry : rest;
  fork_mutex_leave(&annotation_lock);
  free_entry(header->allocator, replaced);
  return PML_OK;
}

pml_status pml_object_set_private_data(void *object, const pml_guid *key, size_t size,
                                       const void *data) {
  if (!data && size) return fail_invalid("data is null, but its size is %zu", size);
  return store_entry(object, key, size, data, NULL);
}

pml_status pml_object_set_private_object(void *object, const pml_guid *key, void *stored) {
  if (stored) TRY(check_any(stored));
  return store_entry(object, key, sizeof stored, stored ? &stored : NULL, stored);
}

static pml_status read_entry(const private_entry *entry, size_t *size, void *data) {
  size_t capacity = *size;
  *size = entry ? entry->size : 0;
  if (!entry) return pml_fail(PML_ERROR_NOT_FOUND, "no private data is stored under this key");
  if (!data) return PML_OK;
  if (capacity < entry->size)
    return pml_fail(PML_ERROR_MORE_DATA, "the private data has %zu bytes, and the buffer %zu",
                    entry->size, capacity);
  memcpy(data, entry->bytes, entry->size);
  pml_retain(entry->object);
  return PML_OK;
}

pml_status pml_object_get_private_data(void *object, const pml_guid *key, size_t *size,
                                       void *data) {
  TRY(check_any(object));
  REQUIRE(key);
  REQUIRE(size);
  fork_mutex_enter(&annotation_lock);
  pml_status status = read_entry(*find_entry(object, key), size, data);
  fork_mutex_leave(&annotation_lock);
  return status;
}
