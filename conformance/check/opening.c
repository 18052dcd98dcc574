#include "conformance/check/opening.h"

#include <stdio.h>
#include <string.h>

#include "base/numeric.h"
#include "base/system.h"
#include "base/try.h"

static void print_log(void *user_data, pml_log_level level, const char *message) {
  if (level <= (user_data ? PML_LOG_INFO : PML_LOG_ERROR)) fprintf(stderr, "%s\n", message);
}

pml_status open_tested_instance(const conformance_options *options, pml_instance_flags flags,
                                const pml_allocator *allocator, pml_instance **out_instance) {
  static char verbose; /* only its address counts */
  pml_instance_desc desc = {sizeof desc, flags, allocator, print_log,
                            .user_data = options->verbose ? &verbose : NULL};
  TRY(pml_instance_create(&desc, out_instance));
  for (uint32_t i = 0; i < options->manifest_count; i++)
    TRY(pml_instance_add_manifest(*out_instance, options->manifests[i]));
  return PML_OK;
}

pml_status open_tested_device(const conformance_options *options, pml_instance *instance,
                              const char *providers, pml_device **out_device) {
  pml_device_desc desc = {sizeof desc, PML_DEVICE_NO_FALLBACK, providers,
                          .option_count = options->option_count, .options = options->options};
  return pml_device_create(instance, &desc, out_device);
}

enum { JUNK_BYTE = 0xdb, MOST_JUNK = 1 << 20 };

/* It lies just before the block. */
typedef struct block_header {
  size_t offset, size;
} block_header;

static void *watched_allocate(void *user_data, size_t size, size_t alignment) {
  watched_allocator *self = user_data;
  if (++self->requests == self->refused_request || size > MIN(SIZE_MAX / 2, UINT64_C(1) << 40))
    return NULL;
  size_t offset = MAX(alignment, sizeof(block_header));
  char *start = system_allocate(offset + size, offset);
  if (!start) return NULL;
  ((block_header *)(start + offset))[-1] = (block_header){offset, size};
  self->live_blocks++;
  return memset(start + offset, JUNK_BYTE, MIN(size, MOST_JUNK));
}

static void watched_free(void *user_data, void *memory) {
  watched_allocator *self = user_data;
  block_header header = ((block_header *)memory)[-1];
  memset(memory, JUNK_BYTE, MIN(header.size, MOST_JUNK));
  self->live_blocks--;
  system_free((char *)memory - header.offset);
}

void watched_allocator_start(watched_allocator *self) {
  *self = (watched_allocator){{self, watched_allocate, watched_free}};
}
