#include "core/constant.h"

#include <string.h>

#include "base/hash.h"
#include "base/numeric.h"
#include "core/inheritance.h"

/* Scales and zero points are made anew for each graph, so small constants are known by content. */
enum { CONTENT_IDENTITY_LIMIT = 4096, CONSTANT_ALIGNMENT = 64 };

typedef struct attachment {
  struct attachment *next;
  const pml_context *context;
  pml_guid key;
  pml_attachment kept;
  uint64_t hold_count;
} attachment;

typedef struct hold {
  struct hold *next;
  attachment *held;
} hold;

static pml_constant **bucket_of(pml_device *device, const pml_guid *identity) {
  return &device->derived[(identity->bytes[0] | identity->bytes[1] << 8) % DERIVED_BUCKET_COUNT];
}

static void unlist(pml_constant *constant) {
  pml_device *device = object_device(constant);
  fork_mutex_enter(&device->lock);
  pml_constant **link = bucket_of(device, &constant->identity);
  while (*link != constant) link = &(*link)->next_derived;
  *link = constant->next_derived;
  fork_mutex_leave(&device->lock);
}

static void destroy_constant(void *self) {
  pml_constant *constant = self;
  if (constant->listed) unlist(constant);
  if (constant->lender.release) constant->lender.release(constant->lender.user_data);
  memory_free(object_allocator(constant), constant->own_memory);
  fork_mutex_destroy(&constant->lock);
}

/* With null `borrowed`, the constant has memory of its own, which is yet to be filled. */
static pml_status create(pml_device *device, const void *borrowed, uint64_t size,
                         pml_constant **out_constant) {
  static _Atomic uint64_t last_id;
  pml_constant *constant = OBJECT_NEW(device, pml_constant, OBJECT_CONSTANT, destroy_constant);
  TRY(require_allocated(constant));
  if (!borrowed)
    constant->own_memory = memory_allocate(object_allocator(device), size, CONSTANT_ALIGNMENT);
  constant->data = borrowed ? borrowed : constant->own_memory;
  constant->size = (size_t)size;
  constant->id = ++last_id;
  return object_publish(require_allocated(constant->data), constant, out_constant);
}

static pml_guid content_identity(const void *data, size_t size) {
  pml_guid identity = {{'c'}};
  hash_add(&identity, data, size);
  return identity;
}

static pml_status create_for_caller(pml_device *device, const void *data, size_t size, bool borrow,
                                    pml_constant **out_constant) {
  CLEAR_RESULT(out_constant);
  TRY(device_check(device));
  REQUIRE(data);
  if (!size) return fail_invalid("a constant's size must not be 0");
  TRY(create(device, borrow ? data : NULL, size, out_constant));
  pml_constant *constant = *out_constant;
  if (!borrow) memcpy(constant->own_memory, data, size);
  if (size <= CONTENT_IDENTITY_LIMIT)
    constant->identity = content_identity(data, size);
  else
    HASH_ADD(&constant->identity, constant->id);
  return PML_OK;
}

pml_status pml_device_create_constant(pml_device *device, const void *data, size_t size,
                                      pml_constant **out_constant) {
  return device_result(device, create_for_caller(device, data, size, false, out_constant));
}

pml_status pml_device_borrow_constant(pml_device *device, const void *data, size_t size,
                                      const pml_lender *lender, pml_constant **out_constant) {
  TRY(device_result(device, create_for_caller(device, data, size, true, out_constant)));
  if (lender) (*out_constant)->lender = *lender;
  return PML_OK;
}

const void *pml_constant_data(const pml_constant *constant) {
  return object_is(constant, OBJECT_CONSTANT) ? constant->data : NULL;
}

size_t pml_constant_size(const pml_constant *constant) {
  return object_is(constant, OBJECT_CONSTANT) ? constant->size : 0;
}

static void let_go(pml_constant *constant, attachment *held) {
  fork_mutex_enter(&constant->lock);
  bool is_unused = !--held->hold_count;
  if (is_unused) {
    attachment **link = &constant->attachments;
    while (*link != held) link = &(*link)->next;
    *link = held->next;
  }
  fork_mutex_leave(&constant->lock);
  if (!is_unused) return;
  if (held->kept.release && !inheritance_adapter_is_lost(adapter_of_context(held->context)))
    held->kept.release(held->context, held->kept.value);
  memory_free(object_allocator(constant), held);
}

static void destroy_lease(void *self) {
  pml_constant *lease = self;
  for (hold *item = lease->holds, *next; item; item = next) {
    next = item->next;
    let_go(lease->leased, item->held);
    memory_free(object_allocator(lease), item);
  }
  pml_release(lease->leased);
}

pml_status constant_lease(pml_constant *constant, pml_constant **out_lease) {
  pml_constant *lease = *out_lease =
      OBJECT_NEW(object_device(constant), pml_constant, OBJECT_CONSTANT, destroy_lease);
  TRY(require_allocated(lease));
  lease->data = constant->data;
  lease->size = constant->size;
  lease->leased = object_retained(constant);
  return PML_OK;
}

static pml_status add_attachment(pml_constant *constant, attachment wanted,
                                 pml_status (*make)(void *, pml_attachment *), void *user_data,
                                 attachment **out_added) {
  attachment *added = MEMORY_NEW(object_allocator(constant), attachment, 1);
  TRY(require_allocated(added));
  pml_status status = make(user_data, &wanted.kept);
  if (status != PML_OK) {
    memory_free(object_allocator(constant), added);
    return status;
  }
  *added = wanted;
  added->next = constant->attachments;
  *out_added = constant->attachments = added;
  return PML_OK;
}

static pml_status take_hold(pml_constant *lease, attachment wanted,
                            pml_status (*make)(void *, pml_attachment *), void *user_data,
                            void **out_value) {
  attachment *found = lease->leased->attachments;
  while (found && (found->context != wanted.context ||
                   memcmp(&found->key, &wanted.key, sizeof wanted.key) != 0))
    found = found->next;
  hold *taken = lease->holds;
  while (taken && taken->held != found) taken = taken->next;
  if (!taken) {
    TRY(require_allocated(taken = MEMORY_NEW(object_allocator(lease), hold, 1)));
    pml_status status =
        found ? PML_OK : add_attachment(lease->leased, wanted, make, user_data, &found);
    if (status != PML_OK) {
      memory_free(object_allocator(lease), taken);
      return status;
    }
    *taken = (hold){lease->holds, found};
    found->hold_count++;
    lease->holds = taken;
  }
  *out_value = taken->held->kept.value;
  return PML_OK;
}

static bool is_lease(const pml_constant *handle) {
  return object_is(handle, OBJECT_CONSTANT) && handle->leased;
}

pml_status constant_attach(const pml_context *context, pml_constant *lease, const pml_guid *key,
                           pml_status (*make)(void *user_data, pml_attachment *out_made),
                           void *user_data, void **out_value) {
  CLEAR_RESULT(out_value);
  if (!is_lease(lease)) return fail_invalid("the constant is not that of a partition's input");
  fork_mutex_enter(&lease->leased->lock);
  pml_status status =
      take_hold(lease, (attachment){NULL, context, *key}, make, user_data, out_value);
  fork_mutex_leave(&lease->leased->lock);
  return status;
}

void constant_copied(const pml_constant *lease) {
  const pml_lender *lender = is_lease(lease) ? &lease->leased->lender : NULL;
  if (lender && lender->copied) lender->copied(lender->user_data, lease->data, lease->size);
}

typedef struct resident_request {
  const pml_constant *constant;
  adapter *user;
} resident_request;

static void release_resident(const pml_context *context, void *copy) {
  storage_release(copy);
  memory_free(context->host->allocator, copy);
}

static pml_status make_resident(void *user_data, pml_attachment *out_made) {
  const resident_request *request = user_data;
  const pml_constant *constant = request->constant;
  storage *copy = MEMORY_NEW(object_allocator(constant), storage, 1);
  TRY(require_allocated(copy));
  /* Kernels on a queue adapter may read whole words. */
  pml_status status =
      storage_create(request->user, PML_HEAP_DEFAULT, round_up(constant->size, 4), copy);
  if (status == PML_OK)
    status =
        range_write(request->user, range_part(&copy->range, 0, constant->size), constant->data);
  if (status != PML_OK) {
    release_resident(&request->user->context, copy);
    return status;
  }
  constant_copied(constant);
  *out_made = (pml_attachment){copy, release_resident};
  return PML_OK;
}

pml_status constant_resident_range(pml_constant *lease, adapter *user, pml_range *out_range) {
  static const pml_guid resident_key = {"portml resident"};
  *out_range = host_range(lease->data, lease->size);
  if (user->host_memory && constant_is_aligned(lease)) return PML_OK;
  void *copy;
  TRY(constant_attach(&user->context, lease, &resident_key, make_resident,
                      &(resident_request){lease, user}, &copy));
  *out_range = ((const storage *)copy)->range;
  return PML_OK;
}

/* A listed constant whose count has reached 0 is on its way out of the list. */
static pml_constant *retain_listed(pml_device *device, const pml_guid *identity) {
  for (pml_constant *item = *bucket_of(device, identity); item; item = item->next_derived) {
    if (memcmp(&item->identity, identity, sizeof *identity) != 0) continue;
    for (size_t count = item->header.references; count;)
      if (atomic_compare_exchange_weak(&item->header.references, &count, count + 1)) return item;
  }
  return NULL;
}

pml_constant *constant_find_derived(pml_device *device, const pml_guid *identity) {
  fork_mutex_enter(&device->lock);
  pml_constant *found = retain_listed(device, identity);
  fork_mutex_leave(&device->lock);
  return found;
}

pml_status constant_create_derived(pml_device *device, const pml_guid *identity, uint64_t size,
                                   pml_constant **out_constant) {
  TRY(create(device, NULL, size, out_constant));
  (*out_constant)->identity = *identity;
  return PML_OK;
}

pml_constant *constant_share_derived(pml_constant *constant) {
  pml_device *device = object_device(constant);
  fork_mutex_enter(&device->lock);
  pml_constant *earlier = retain_listed(device, &constant->identity);
  if (!earlier) {
    pml_constant **bucket = bucket_of(device, &constant->identity);
    constant->next_derived = *bucket;
    constant->listed = true;
    *bucket = constant;
  }
  fork_mutex_leave(&device->lock);
  if (earlier) pml_release(constant);
  return earlier ? earlier : constant;
}

pml_status constant_intern(pml_device *device, const void *data, size_t size,
                           pml_constant **out_constant) {
  pml_guid identity = content_identity(data, size);
  if ((*out_constant = constant_find_derived(device, &identity))) return PML_OK;
  TRY(constant_create_derived(device, &identity, size, out_constant));
  memcpy((*out_constant)->own_memory, data, size);
  *out_constant = constant_share_derived(*out_constant);
  return PML_OK;
}

pml_guid constant_hash(pml_constant *lease) {
  pml_constant *owner = lease->leased;
  fork_mutex_enter(&owner->lock);
  if (!owner->hashed) {
    owner->contents = (pml_guid){0};
    hash_add(&owner->contents, owner->data, owner->size);
    owner->hashed = true;
  }
  pml_guid contents = owner->contents;
  fork_mutex_leave(&owner->lock);
  return contents;
}
