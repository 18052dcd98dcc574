#include "core/loader/abi_level.h"

#include "base/data_type.h"
#include "base/numeric.h"

/* A released row never changes, so none uses a mask that grows with the headers. */
#define TYPES_1_0 (2 * PML_TYPE_BIT(PML_INT64) - PML_TYPE_BIT(PML_FLOAT32))
#define TYPES_1_2 (TYPES_1_0 | PML_4_BIT_TYPES | PML_TYPE_BIT(PML_BFLOAT16))
#define DEVICE_FLAGS_1_0 (PML_DEVICE_DEBUG | PML_DEVICE_NO_FALLBACK)
#define EXECUTION_FLAGS_1_0                                                                        \
  (PML_EXECUTION_ALLOW_HALF_PRECISION_COMPUTATION | PML_EXECUTION_DISABLE_META_COMMANDS |          \
   PML_EXECUTION_DESCRIPTORS_VOLATILE | PML_EXECUTION_PROFILE)
#define PROVIDER_FLAGS_1_0                                                                         \
  (PML_PROVIDER_WHOLE_PARTITIONS | PML_PROVIDER_FOLDS_WEIGHTS | PML_PROVIDER_NEEDS_NO_PADDING)

static const abi_level levels[] = {
    {TYPES_1_0, DEVICE_FLAGS_1_0, EXECUTION_FLAGS_1_0, PROVIDER_FLAGS_1_0,
     offsetof(pml_partition, aliases), offsetof(pml_command, is_cancelled)},
    {TYPES_1_0, DEVICE_FLAGS_1_0, EXECUTION_FLAGS_1_0,
     PROVIDER_FLAGS_1_0 | PML_PROVIDER_SCATTERS_IN_PLACE, sizeof(pml_partition),
     sizeof(pml_command)},
    {TYPES_1_2, DEVICE_FLAGS_1_0, EXECUTION_FLAGS_1_0 | PML_EXECUTION_ALLOW_REDUCED_PRECISION,
     PROVIDER_FLAGS_1_0 | PML_PROVIDER_SCATTERS_IN_PLACE, sizeof(pml_partition),
     sizeof(pml_command)},
};

_Static_assert(COUNT_OF(levels) == PML_ABI_MINOR(PML_PROVIDER_ABI_VERSION) + 1,
               "each minor version needs a row");
_Static_assert(KNOWN_TYPES == TYPES_1_2, "a new type needs a mask for its version");

const abi_level *abi_level_of(uint32_t abi_version) {
  return &levels[MIN(PML_ABI_MINOR(abi_version), COUNT_OF(levels) - 1)];
}
