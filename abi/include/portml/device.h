/* The device: an ordered list of adapters, and the factory for everything else. Thread-safe. */
#ifndef PORTML_DEVICE_H
#define PORTML_DEVICE_H

#include <portml/instance.h>
#include <portml/operators.h>

/* Level a.b is 0xab00. It stands for the inference operators of DirectML's level: the gradient,
 * training and optimizer ones are left out. */
typedef uint32_t pml_feature_level;
enum PML_32_BITS {
  PML_FEATURE_LEVEL_1_0 = 0x1000,
  PML_FEATURE_LEVEL_2_0 = 0x2000,
  PML_FEATURE_LEVEL_2_1 = 0x2100,
  PML_FEATURE_LEVEL_3_0 = 0x3000,
  PML_FEATURE_LEVEL_3_1 = 0x3100,
  PML_FEATURE_LEVEL_4_0 = 0x4000,
  PML_FEATURE_LEVEL_4_1 = 0x4100,
  PML_FEATURE_LEVEL_5_0 = 0x5000,
  PML_FEATURE_LEVEL_5_1 = 0x5100,
  PML_FEATURE_LEVEL_5_2 = 0x5200,
  PML_FEATURE_LEVEL_6_0 = 0x6000,
  PML_FEATURE_LEVEL_6_1 = 0x6100,
  PML_FEATURE_LEVEL_6_2 = 0x6200,
  PML_FEATURE_LEVEL_6_3 = 0x6300,
  PML_FEATURE_LEVEL_6_4 = 0x6400
};

typedef uint32_t pml_device_flags;
enum {
  PML_DEVICE_DEBUG = 0x1, /* costly checks, and failures also go to the log callback */
  /* Use only the named providers or, if none is named, only the first adapter. A provider that
   * fails to compile what it accepted is then an error. */
  PML_DEVICE_NO_FALLBACK = 0x10000
};

typedef struct pml_option {
  const char *provider; /* null offers it to every provider, and those that lack it ignore it */
  const char *key;
  const char *value;
} pml_option;

/* An object of a graphics or compute API. portml/interop.h has the types and their descs. */
typedef struct pml_native_handle {
  uint32_t type;
  const void *desc;
} pml_native_handle;

typedef struct pml_device_desc {
  uint32_t struct_size;
  pml_device_flags flags;
  /* "NAME[:INDEX][,...]", followed by cpu as a last resort. Null takes each provider's best
   * device, ordered by kind and then priority. Adapters after the first open when first needed. */
  const char *providers;
  /* Providers whose manifests lack one of these are left out, and never loaded. */
  pml_data_types required_data_types;
  pml_feature_level minimum_feature_level; /* 0 for any */
  uint32_t option_count;
  const pml_option *options;
  const pml_native_handle *native_device; /* the application's own, for the first provider */
} pml_device_desc;

typedef uint32_t pml_feature;
enum PML_32_BITS {
  PML_FEATURE_TENSOR_DATA_TYPE_SUPPORT = 0, /* pml_data_type in, pml_bool out */
  PML_FEATURE_FEATURE_LEVELS = 1,           /* pml_feature_levels_query in, pml_feature_level out */
  PML_FEATURE_OPERATOR_DATA_TYPES = 0x10000, /* pml_operator_type in, pml_data_types out */
  /* pml_custom_claim in; those of its types that some adapter's manifest claims out */
  PML_FEATURE_CUSTOM_DATA_TYPES = 0x10001
};

typedef struct pml_feature_levels_query {
  uint32_t requested_feature_level_count;
  const pml_feature_level *requested_feature_levels;
} pml_feature_levels_query;

typedef uint32_t pml_execution_flags;
enum {
  PML_EXECUTION_ALLOW_HALF_PRECISION_COMPUTATION = 0x1,
  PML_EXECUTION_DISABLE_META_COMMANDS = 0x2, /* plain kernels: no matrix units, no Winograd */
  PML_EXECUTION_DESCRIPTORS_VOLATILE = 0x4,  /* bindings are read at submission */
  PML_EXECUTION_PROFILE = 0x10000,           /* time each kernel; see pml_kernel_info */
  /* Float32 products may round their operands as far as bfloat16. Since provider ABI 1.2. */
  PML_EXECUTION_ALLOW_REDUCED_PRECISION = 0x20000
};

/* `desc` may be null. */
PML_API pml_status pml_device_create(pml_instance *instance, const pml_device_desc *desc,
                                     pml_device **out_device);

/* The adapter at a position of the device's list. Asking opens it. */
PML_API pml_status pml_device_get_adapter(pml_device *device, uint32_t position,
                                          pml_adapter_info *out_info);

/* The objects of another API that an adapter runs on, whoever made them. They and the desc last as
 * long as the device, and no reference is added. PML_ERROR_UNSUPPORTED if it has none, as on the
 * CPU.
 */
PML_API pml_status pml_device_get_native_device(pml_device *device, uint32_t position,
                                                pml_native_handle *out_native);

/* Answers for the device as a whole: what at least one of its adapters can do. */
PML_API pml_status pml_device_check_feature_support(pml_device *device, pml_feature feature,
                                                    size_t query_size, const void *query,
                                                    size_t result_size, void *out_result);

/* The position of the first adapter that can run `desc`, or PML_ERROR_UNSUPPORTED with every
 * adapter's reason as the message. `out_position` may be null. */
PML_API pml_status pml_device_check_operator_support(pml_device *device,
                                                     const pml_operator_desc *desc,
                                                     pml_execution_flags flags,
                                                     uint32_t *out_position);

/* PML_OK, or PML_ERROR_DEVICE_REMOVED with the cause as the message. Only the loss of an adapter
 * removes a device, never misuse. To recover, release everything and create a new device. */
PML_API pml_status pml_device_get_removed_reason(pml_device *device);

/* Stops a debug device from logging failures. PML_ERROR_INVALID_STATE on any other device. */
PML_API pml_status pml_device_set_mute_debug_output(pml_device *device, pml_bool mute);

/* Compiled operators and initializers start with a residency count of 1. Evict lowers it and
 * make_resident raises it; at 0 their private memory may be paged out, and submitting them fails.
 */
PML_API pml_status pml_device_evict(pml_device *device, uint32_t count, void *const *objects);
PML_API pml_status pml_device_make_resident(pml_device *device, uint32_t count,
                                            void *const *objects);

#endif
