/* A Custom desc's names and attributes. */
#ifndef CORE_OPERATORS_CUSTOM_H
#define CORE_OPERATORS_CUSTOM_H

#include <string.h>

#include <portml/custom.h>

#include "base/arena.h"

/* The rule for a domain and a name, in a desc or a claim. */
pml_status custom_check_name(const char *domain, const char *name);

static inline bool custom_claim_names(const pml_custom_claim *claim, const char *domain,
                                      const char *name) {
  return !strcmp(claim->domain, domain) && !strcmp(claim->name, name);
}

/* Replaces all that it points to with copies. False if out of memory. */
bool attribute_detach(arena *pool, pml_custom_attribute *attribute);

void attribute_hash(pml_guid *hash, const pml_custom_attribute *attribute);

static inline size_t attribute_value_size(pml_attribute_kind kind) {
  return kind == PML_ATTRIBUTE_INTEGERS ? sizeof(int64_t)
         : kind == PML_ATTRIBUTE_REALS  ? sizeof(float)
                                        : sizeof(const char *);
}

#endif
