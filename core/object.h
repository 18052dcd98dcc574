/* The header that every handle starts with, and blobs. */
#ifndef CORE_OBJECT_H
#define CORE_OBJECT_H

#include <stdatomic.h>

#include "base/text.h"
#include "core/status.h"

typedef enum object_kind {
  OBJECT_INSTANCE =
      0x504d4c00, /* far from small integers, so that most stray pointers are caught */
  OBJECT_DEVICE,
  OBJECT_BUFFER,
  OBJECT_CONSTANT,
  OBJECT_OPERATOR,
  OBJECT_COMPILED_OPERATOR,
  OBJECT_INITIALIZER,
  OBJECT_BINDING_TABLE,
  OBJECT_COMMAND_RECORDER,
  OBJECT_COMMAND_LIST,
  OBJECT_FENCE,
  OBJECT_GRAPH,
  OBJECT_BUILDER,
  OBJECT_SESSION,
  OBJECT_BLOB,
  OBJECT_KIND_END
} object_kind;

typedef struct object_header {
  object_kind kind;
  atomic_size_t references;
  void (*destroy)(void *self);
  const pml_allocator *allocator;
  void *parent; /* retained: the device of a child, the instance of a device */
  char *name;
  struct private_entry *private_entries;
} object_header;

/* A zeroed object with one reference, from its parent's allocator; null means out of memory.
 * `destroy`, which may be null, releases what the object holds, and must cope with one that was
 * only partly built. The object's own memory and its parent are released after it. */
void *object_create(void *parent, object_kind kind, size_t size, void (*destroy)(void *self));
#define OBJECT_NEW(parent, type, kind, destroy)                                                    \
  ((type *)object_create(parent, kind, sizeof(type), destroy))

/* The same for an object with no parent. `allocator` must stay readable until `destroy` returns. */
void *object_create_root(const pml_allocator *allocator, object_kind kind, size_t size,
                         void (*destroy)(void *self));

/* Ends a constructor: on PML_OK stores the handle at `out_handle`, and otherwise releases it. */
pml_status object_publish(pml_status status, void *object, void *out_handle);

static inline bool object_is(const void *object, object_kind kind) {
  return object && ((const object_header *)object)->kind == kind;
}

/* PML_ERROR_INVALID_ARGUMENT for null or for a handle of another kind. */
pml_status object_check(const void *object, object_kind kind);

/* Also refuses a child of another device. */
pml_status object_check_child(const pml_device *device, const void *object, object_kind kind);

static inline const pml_allocator *object_allocator(const void *object) {
  return ((const object_header *)object)->allocator;
}

/* The device of a child, borrowed. */
static inline pml_device *object_device(const void *child) {
  return ((const object_header *)child)->parent;
}

static inline void *object_retained(void *object) {
  pml_retain(object);
  return object;
}

/* "buffer", or "buffer 'weights'" once it has a name. Use as object_label_of(object).text. */
typedef struct object_label {
  char text[128];
} object_label;
object_label object_label_of(const void *object);

/* Makes a blob of the text, which is released either way. A failed text gives out of memory. */
pml_status blob_create(void *parent, text *contents, pml_blob **out_blob);

#endif
