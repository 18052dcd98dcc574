#include "conformance/check/guarded.h"

#include <inttypes.h>
#include <string.h>

#include "base/numeric.h"
#include "base/try.h"
#include "conformance/check/expectation.h"

/* The guards of inputs are poison, so that a stray read spoils the result. Those of outputs differ,
 * so that a copy which runs too far shows. */
enum { GUARD_SIZE = 2 * BINDING_PERIOD, OUTPUT_GUARD_BYTE = 0xa5 };

static uint64_t region_end(const region *r) {
  return r->binding.offset + r->binding.size_in_bytes;
}

region *guarded_reserve(arena *pool, guarded_buffer *owner, const char *name, uint32_t offset,
                        uint64_t size, bool writable) {
  region *r = NEW(pool, region, 1);
  *r = (region){owner, name, {NULL, owner->size + GUARD_SIZE + offset, size}, writable};
  owner->size = round_up(region_end(r), BINDING_PERIOD) + GUARD_SIZE;
  PUSH(pool, &owner->regions, r);
  return r;
}

pml_status guarded_create(arena *pool, pml_device *device, pml_heap heap, guarded_buffer *owner) {
  TRY(pml_device_create_buffer(device, owner->size, heap, &owner->buffer));
  owner->written = memset(NEW(pool, uint8_t, owner->size), POISON_BYTE, owner->size);
  owner->found = NEW(pool, uint8_t, owner->size);
  for (uint32_t i = 0; i < owner->regions.count; i++) {
    region *r = owner->regions.items[i];
    r->binding.buffer = owner->buffer;
    if (!r->writable) continue;
    memset(region_written(r) - GUARD_SIZE, OUTPUT_GUARD_BYTE, GUARD_SIZE);
    memset(owner->written + region_end(r), OUTPUT_GUARD_BYTE, GUARD_SIZE);
  }
  return PML_OK;
}

pml_status guarded_upload(const guarded_buffer *owner) {
  return pml_buffer_write(owner->buffer, 0, owner->written, owner->size);
}

static pml_status expect_unchanged(const region *near, uint64_t begin, uint64_t end) {
  const guarded_buffer *owner = near->owner;
  if (!memcmp(owner->written + begin, owner->found + begin, end - begin)) return PML_OK;
  while (owner->written[begin] == owner->found[begin]) begin++;
  if (begin < near->binding.offset)
    return pml_fail(PML_ERROR_PROVIDER, "wrote %" PRIu64 " bytes before the start of %s",
                    near->binding.offset - begin, near->name);
  if (begin >= region_end(near))
    return pml_fail(PML_ERROR_PROVIDER, "wrote past the end of %s, at byte %" PRIu64 " of %" PRIu64,
                    near->name, begin - near->binding.offset, near->binding.size_in_bytes);
  return pml_fail(PML_ERROR_PROVIDER, "wrote to %s, at byte %" PRIu64, near->name,
                  begin - near->binding.offset);
}

pml_status guarded_download(const guarded_buffer *owner) {
  TRY(pml_buffer_read(owner->buffer, 0, owner->found, owner->size));
  uint64_t begin = 0;
  for (uint32_t i = 0; i < owner->regions.count; i++) {
    const region *r = owner->regions.items[i];
    uint64_t end = round_up(region_end(r), BINDING_PERIOD) + GUARD_SIZE;
    TRY(expect_unchanged(r, begin, r->binding.offset));
    TRY(expect_unchanged(r, r->writable ? region_end(r) : r->binding.offset, end));
    begin = end;
  }
  return PML_OK;
}

pml_binding_desc region_binding(const region *r) {
  return r ? (pml_binding_desc){PML_BINDING_BUFFER, &r->binding} : (pml_binding_desc){0};
}
