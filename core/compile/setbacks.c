#include "core/compile/setbacks.h"

#include <string.h>

/* Partitions change with each attempt, and can fail anew. */
enum { MOST_FAILED_ATTEMPTS = 6 };

bool setbacks_can_recover(const setbacks *self, const adapter *owner, pml_status status) {
  if (self->device->flags & PML_DEVICE_NO_FALLBACK || status == PML_ERROR_DEVICE_REMOVED)
    return false;
  /* Another adapter has other memory than a GPU, but none does without the host's. */
  return status != PML_ERROR_OUT_OF_MEMORY || !owner->host_memory;
}

pml_status setbacks_keep_failure(setbacks *self, pml_status status, failure *out_failure) {
  char *reason = arena_format(&self->pool, "it failed to compile: %s", pml_error_message());
  TRY(require_allocated(reason));
  for (char *at = reason; (at = strpbrk(at, "\r\n"));) *at = ' ';
  *out_failure = (failure){status, reason};
  return PML_OK;
}

pml_status setbacks_add(setbacks *self, const adapter *owner, uint32_t node, remedy needed,
                        failure cause) {
  uint64_t width = self->device->adapter_count;
  if (!self->reasons[needed])
    TRY(require_allocated(self->reasons[needed] =
                              ARENA_NEW(&self->pool, const char *, self->node_count *width)));
  const char **reason = &self->reasons[needed][node * width + owner->position];
  if (!*reason) *reason = cause.reason;
  return PML_OK;
}

pml_status setbacks_blame(setbacks *self, const adapter *owner, failure cause) {
  struct adapter_setbacks *record = &self->adapters[owner->position];
  record->status = cause.status > PML_ERROR_PROVIDER ? PML_ERROR_PROVIDER : cause.status;
  if (record->last_attempt == self->attempt) return PML_OK;
  record->last_attempt = self->attempt;
  if (++record->failed_attempts < MOST_FAILED_ATTEMPTS) return PML_OK;
  for (uint32_t node = 0; node < self->node_count; node++)
    TRY(setbacks_add(self, owner, node, REMEDY_MOVE, cause));
  return PML_OK;
}

pml_status setbacks_final_status(const setbacks *self, uint32_t node) {
  for (uint32_t i = 0; i < self->device->adapter_count; i++)
    if (setback_on(self, &self->device->adapters[i], node, REMEDY_MOVE))
      return self->adapters[i].status;
  return PML_ERROR_UNSUPPORTED;
}
