/* A provider's manifest: an upper bound on what it can do, known without loading it. */
#ifndef CORE_LOADER_MANIFEST_H
#define CORE_LOADER_MANIFEST_H

#include <portml/provider.h>

#include "base/arena.h"
#include "base/text.h"

enum { MANIFEST_FORMAT_VERSION = 1, MANIFEST_MAX_SIZE = 1 << 20 };

typedef struct operator_claim {
  pml_operator_type type;
  pml_data_types types;
} operator_claim;

typedef struct manifest {
  const char *name, *version;
  const char *path, *library_path; /* null if it was made from a table */
  uint32_t abi_version;
  int32_t priority;
  pml_device_kind device_kind;
  pml_data_types data_types;
  bool lists_operators; /* otherwise it claims data_types for every one */
  ARENA_LIST(operator_claim) claims;
  ARENA_LIST(pml_custom_claim) custom_claims;
} manifest;

/* `path` is absolute, and must outlive the result. */
pml_status manifest_read(arena *pool, const char *path, manifest *out_manifest);

pml_status manifest_from_table(arena *pool, const pml_host *host, const pml_provider *table,
                               manifest *out_manifest);

void manifest_print(text *out, const manifest *source, const char *library_path);

/* Custom is claimed only by name. */
pml_data_types manifest_claim(const manifest *source, pml_operator_type type);
pml_data_types manifest_custom_claim(const manifest *source, const char *domain, const char *name);

/* Rules that a manifest shares with a provider's table. */
pml_status check_provider_name(const char *name);
pml_status check_provider_abi(uint32_t abi_version);
pml_status check_device_kind(pml_device_kind kind);

#endif
