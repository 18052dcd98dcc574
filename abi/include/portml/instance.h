/* The instance: finds providers from their manifests, and lists them and their devices. */
#ifndef PORTML_INSTANCE_H
#define PORTML_INSTANCE_H

#include <portml/custom.h>
#include <portml/object.h>
#include <portml/operator_types.h>
#include <portml/tensor.h>

/* Host memory callbacks, called from any thread. `alignment` is a power of two, `size` is not 0,
 * a null result is reported as PML_ERROR_OUT_OF_MEMORY, and free never gets null. */
typedef struct pml_allocator {
  void *user_data;
  void *(*allocate)(void *user_data, size_t size, size_t alignment);
  void (*free)(void *user_data, void *memory);
} pml_allocator;

typedef uint32_t pml_log_level;
enum PML_32_BITS { PML_LOG_ERROR = 1, PML_LOG_WARNING = 2, PML_LOG_INFO = 3, PML_LOG_DEBUG = 4 };

/* Called from any thread. It must not call into PortML. */
typedef void (*pml_log_callback)(void *user_data, pml_log_level level, const char *message);

/* How far a long task such as tuning has come. Called like pml_log_callback. */
typedef void (*pml_progress_callback)(void *user_data, const char *task, uint64_t done,
                                      uint64_t total);

typedef uint32_t pml_instance_flags;
enum {
  PML_INSTANCE_NO_SEARCH = 0x1,  /* start with no provider; add each by path or registration */
  PML_INSTANCE_KEEP_LOADED = 0x2 /* never unload plugins, so that leak reports have symbols */
};

typedef struct pml_instance_desc {
  uint32_t struct_size;
  pml_instance_flags flags;
  const pml_allocator *allocator; /* null for the C library's */
  pml_log_callback log;           /* null for silence */
  pml_progress_callback progress; /* may be null */
  void *user_data;                /* for log and progress */
} pml_instance_desc;

/* In the default order of adapters. */
typedef uint32_t pml_device_kind;
enum PML_32_BITS {
  PML_DEVICE_KIND_ACCELERATOR = 1,
  PML_DEVICE_KIND_GPU = 2, /* ranks with accelerators */
  PML_DEVICE_KIND_CPU = 3,
  PML_DEVICE_KIND_SOFTWARE = 4 /* a GPU API emulated on the CPU */
};

/* What a manifest says. Strings in this header's structs live as long as the instance. */
typedef struct pml_provider_info {
  uint32_t struct_size;
  int32_t priority; /* higher goes first within a device kind */
  const char *name;
  const char *version;
  const char *manifest_path; /* null for a registered provider */
  const char *library_path;  /* likewise */
  pml_data_types data_types;
  uint32_t abi_version;
  pml_bool loaded;
} pml_provider_info;

/* A provider and one of its devices. */
typedef struct pml_adapter_info {
  uint32_t struct_size;
  pml_device_kind kind;
  const char *provider;
  const char *name;
  const char *driver; /* name and version; may be empty */
  pml_data_types data_types;
  uint64_t memory_size; /* 0 if unknown */
  uint32_t device_index;
  pml_bool host_memory; /* its buffers are ordinary host memory */
} pml_adapter_info;

struct pml_host;
struct pml_provider;
typedef pml_status (*pml_provider_entry)(const struct pml_host *host,
                                         const struct pml_provider **out_provider);

/* Reads manifests and loads no plugin. `desc` may be null. An instance is thread-safe. A bad
 * manifest is skipped and becomes a diagnostic; of two with one name, the first found wins. */
PML_API pml_status pml_instance_create(const pml_instance_desc *desc, pml_instance **out_instance);

/* Both add a provider, which hides a searched one of the same name from later devices. */
PML_API pml_status pml_instance_add_manifest(pml_instance *instance, const char *path);
PML_API pml_status pml_instance_register_provider(pml_instance *instance, pml_provider_entry entry);

/* The indexed getters of the whole API give PML_ERROR_NOT_FOUND past the last index. */
PML_API pml_status pml_instance_get_provider(pml_instance *instance, uint32_t index,
                                             pml_provider_info *out_info);

/* The manifest's claim for one operator. Loads nothing. */
PML_API pml_status pml_instance_get_claim(pml_instance *instance, const char *provider,
                                          pml_operator_type type, pml_data_types *out_types);

/* The manifest's claims of its own operators, by index. */
PML_API pml_status pml_instance_get_custom_claim(pml_instance *instance, const char *provider,
                                                 uint32_t index, pml_custom_claim *out_claim);

/* Loads the provider if need be. A failure to load or to list is returned, with its cause. */
PML_API pml_status pml_instance_get_adapter(pml_instance *instance, const char *provider,
                                            uint32_t device_index, pml_adapter_info *out_info);

/* Loads the provider and lists its devices in a child process. A plugin that fails, crashes or
 * outlasts the timeout there gives PML_ERROR_PROVIDER or PML_ERROR_TIMEOUT, and one without its
 * driver PML_ERROR_UNSUPPORTED. Such a plugin becomes a diagnostic, and is never loaded by this
 * instance. One that is loaded or registered already passes. */
PML_API pml_status pml_instance_probe_provider(pml_instance *instance, const char *provider,
                                               uint64_t timeout_ns);

/* The folders searched, in order, and why manifests or plugins were skipped. Null past the end. */
PML_API const char *pml_instance_search_folder(pml_instance *instance, uint32_t index);
PML_API const char *pml_instance_diagnostic(pml_instance *instance, uint32_t index);

/* Loads a plugin and writes the manifest that its own table implies. A bare name goes to the
 * system's library search. The manifest's library_path is `library_path_in_manifest`. */
PML_API pml_status pml_instance_generate_manifest(pml_instance *instance, const char *library_path,
                                                  const char *library_path_in_manifest,
                                                  pml_blob **out_json);

#endif
