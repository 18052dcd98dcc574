/* What each minor version of the provider ABI has, and so all that a plugin of that version is sent
 * or believed. Operators carry their own version, in their schemas. */
#ifndef CORE_LOADER_ABI_LEVEL_H
#define CORE_LOADER_ABI_LEVEL_H

#include <portml/provider.h>

typedef struct abi_level {
  pml_data_types data_types;
  pml_device_flags device_flags;
  pml_execution_flags execution_flags;
  pml_provider_flags provider_flags;
  uint32_t partition_size, command_size;
} abi_level;

/* A version past the core's own gives the core's. */
const abi_level *abi_level_of(uint32_t abi_version);

#endif
