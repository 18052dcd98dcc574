/* The provider ABI. A plugin exports pml_provider_main and never links libportml: it takes types
 * from the public headers, and services from pml_host.
 *
 * A host provider works on host memory and sets `execute`. A queue provider owns its memory, and
 * sets the six entries from `create_buffer` to `wait` instead. Any entry may be called from several
 * threads at once, except that calls to `submit` on one device never overlap. An entry that fails
 * returns host->fail(...), called on the thread that entered it. */
#ifndef PORTML_PROVIDER_H
#define PORTML_PROVIDER_H

#include <portml/report.h>
#include <portml/schema.h>
#include <portml/session.h>

/* Majors must match. Minors only add; the lower of the two sides' applies, and the core sends
 * nothing newer than that. */
#define PML_MAKE_ABI_VERSION(major, minor) (((uint32_t)(major) << 16) | (uint32_t)(minor))
#define PML_ABI_MAJOR(version) ((uint32_t)(version) >> 16)
#define PML_ABI_MINOR(version) ((uint32_t)(version)&0xffffu)
#define PML_PROVIDER_ABI_VERSION (1u << 16 | 2u)

#define PML_PROVIDER_ENTRY_NAME "pml_provider_main"

typedef struct pml_host pml_host;

/* Passed to every entry. It stays at one address from `open_device` to `close_device`. */
typedef struct pml_context {
  const pml_host *host;
  void *provider; /* from `create`, or null */
  void *device;   /* from `open_device`, or null */
} pml_context;

/* Something a provider keeps on a constant, such as its packed form. */
typedef struct pml_attachment {
  void *value;
  void (*release)(const pml_context *context, void *value);
} pml_attachment;

/* Valid until `destroy` returns. All of it is thread-safe. */
struct pml_host {
  uint32_t struct_size;
  uint32_t abi_version; /* the highest that the core speaks */
  const pml_allocator *allocator;

  /* As pml_fail and pml_error_message. */
  pml_status (*fail)(pml_status status, const char *format, ...) PML_PRINTF(2, 3);
  const char *(*error_message)(void);
  void (*log)(const pml_host *host, pml_log_level level, const char *format, ...) PML_PRINTF(3, 4);
  void (*progress)(const pml_host *host, const char *task, uint64_t done, uint64_t total);

  /* As their namesakes in portml/schema.h. */
  const pml_operator_schema *(*operator_schema_of)(pml_operator_type type);
  uint32_t (*operator_desc_input_count)(const pml_operator_desc *desc);
  uint32_t (*operator_desc_output_count)(const pml_operator_desc *desc);
  const pml_tensor_desc *(*operator_desc_input)(const pml_operator_desc *desc, uint32_t slot);
  const pml_tensor_desc *(*operator_desc_output)(const pml_operator_desc *desc, uint32_t slot);

  /* Finds what this context keeps on `constant` under `key`, or has `make` create it, once however
   * many threads ask. `make` must not call this. `constant` is from a partition's
   * input, and the value is released after the last executable whose partition asked for it. */
  pml_status (*attach_to_constant)(const pml_context *context, pml_constant *constant,
                                   const pml_guid *key,
                                   pml_status (*make)(void *user_data, pml_attachment *out_made),
                                   void *user_data, void **out_value);

  /* Says that the provider has its own copy of the bytes, so that a mapped file can leave memory.
   * They stay readable. */
  void (*constant_copied)(const pml_constant *constant);
};

/* Strings live until `destroy`. */
typedef struct pml_device_info {
  uint32_t struct_size; /* set by the core, like that of every struct a provider fills */
  pml_device_kind kind;
  const char *name;
  const char *driver; /* may be null */
  pml_data_types data_types;
  uint64_t memory_size;
} pml_device_info;

typedef struct pml_open_info {
  uint32_t struct_size;
  uint32_t device_index;
  pml_device_flags flags;
  uint32_t option_count;
  /* An unknown key is an error if the option names this provider, and ignored if it names none. */
  const pml_option *options;
  const pml_native_handle *native_device; /* if not null, use it and ignore device_index */
} pml_open_info;

typedef uint32_t pml_input_kind;
enum PML_32_BITS {
  PML_INPUT_ABSENT = 0,
  PML_INPUT_VARIABLE = 1, /* may change at every execution */
  PML_INPUT_OWNED = 2,    /* fixed from initialization on */
  PML_INPUT_CONSTANT = 3  /* fixed, and known now */
};

typedef struct pml_partition_input {
  uint32_t struct_size;
  pml_input_kind kind;
  /* PML_INPUT_CONSTANT only. The bytes have no alignment, and end with the last element read. */
  pml_constant *constant;
  const void *data;
  uint64_t constant_id; /* never used for other bytes in this process */
} pml_partition_input;

typedef uint64_t pml_node_flags;
enum {
  /* The node has a jump, such as Floor's or a comparison's, or one lies anywhere behind it, perhaps
   * in another partition. Round as the operator is written, and fuse only what keeps that. */
  PML_NODE_STRICT = 0x1
};

typedef struct pml_partition_node {
  uint32_t struct_size;
  uint32_t index; /* in the application's graph: the last node that it does the work of */
  const char *name;
  const pml_operator_desc *desc; /* valid; owned and constant inputs carry PML_TENSOR_OWNED */
  uint32_t input_count;
  uint32_t output_count;
  const uint32_t *inputs; /* a value per slot; PML_NONE where the tensor is absent */
  const uint32_t *outputs;
  pml_node_flags flags; /* since 1.1 */
  /* Since 1.2. All the nodes that it does the work of, rising; report them in pml_kernel_info. */
  const uint32_t *covered;
  uint32_t covered_count;
  uint32_t reserved;
} pml_partition_node;

/* Nodes in dependency order, joined by values: runs of bytes, each written by at most one node.
 * Values are numbered inputs first, then outputs, then internal ones; a node may read any of them.
 * Without PML_PROVIDER_WHOLE_PARTITIONS there is one node, and the partition's inputs and outputs
 * are its slots. All of it stays valid until `release_executable` returns. */
typedef struct pml_partition {
  uint32_t struct_size;
  pml_execution_flags flags;
  uint32_t input_count;
  uint32_t output_count;
  uint32_t value_count;
  uint32_t node_count;
  const uint64_t *value_sizes; /* in bytes */
  const pml_partition_input *const *inputs;
  const pml_partition_node *const *nodes;
  /* Since 1.1, and only with PML_PROVIDER_SCATTERS_IN_PLACE. Each output, counted from the first,
   * is always bound to the range of its input. A scatter makes the one from the other, in the same
   * layout, and nothing else reads the input. */
  const pml_alias *aliases;
  uint32_t alias_count;
  uint32_t reserved;
} pml_partition;

/* When a provider wants an input bound. The core keeps a weight on the adapter for as long as it is
 * wanted, so a provider need only initialize in order to repack. */
typedef uint32_t pml_input_use;
enum {
  PML_USE_AT_EXECUTION = 0x1,
  PML_USE_AT_INITIALIZATION = 0x2 /* owned and constant inputs only */
};

/* Comes zeroed, with every input used at execution. */
typedef struct pml_executable_info {
  uint32_t struct_size;
  pml_bool needs_initialization;
  void *executable;
  pml_input_use *input_uses; /* one per partition input, in the core's array */
  uint64_t temporary_size;
  uint64_t initialization_temporary_size;
  uint64_t persistent_size;
  uint64_t private_size; /* what it allocated itself or shares through constants, for reports */
} pml_executable_info;

/* Bound bytes, aligned to 16. A host provider gets `memory`, the address of the first byte. A queue
 * provider gets its own `buffer` and an offset. Both are null where nothing is bound. The range of
 * a constant may end with its last element, short of the tensor's total size. */
typedef struct pml_range {
  void *memory;
  void *buffer;
  uint64_t offset;
  uint64_t size;
} pml_range;

typedef uint32_t pml_command_kind;
enum PML_32_BITS {
  PML_COMMAND_EXECUTE = 1,
  PML_COMMAND_INITIALIZE = 2, /* fills `persistent`; has no outputs */
  PML_COMMAND_COPY = 3        /* queue providers only: inputs[0] to outputs[0], at any alignment */
};

/* The output of a lone in-place operator may be the same range as one of its inputs. */
typedef struct pml_command {
  uint32_t struct_size;
  pml_command_kind kind;
  void *executable;
  const pml_partition *partition; /* the one it was compiled from */
  const pml_range *inputs;        /* one per partition input */
  const pml_range *outputs;
  pml_range temporary;
  pml_range persistent;
  /* Since 1.1, for host providers, and may be null. Ask it between kernels, on the thread that
   * entered `execute`, and once it is true fail with PML_ERROR_CANCELLED. */
  pml_bool (*is_cancelled)(void *user_data);
  void *user_data;
} pml_command;

/* Upload and readback buffers are only ever ends of copies, and `memory` must be set for them. */
typedef struct pml_buffer_info {
  uint32_t struct_size;
  pml_heap heap;
  uint64_t size;
  const pml_native_handle *native; /* if not null, wrap it instead of allocating */
  void *buffer;                    /* out: not null */
  void *memory;                    /* out: a coherent host address, or null */
} pml_buffer_info;

/* A node whose time is to be estimated, with the core's own measures of it. */
typedef struct pml_node_work {
  uint32_t struct_size;
  pml_execution_flags flags;
  const pml_operator_desc *desc; /* the provider supports it */
  uint64_t flops;                /* a multiplication and an addition count as two */
  uint64_t bytes;                /* read and written */
} pml_node_work;

typedef uint32_t pml_provider_flags;
enum {
  PML_PROVIDER_WHOLE_PARTITIONS = 0x1,
  /* Given whole partitions, it runs the nodes that read only weights once, by itself. When it takes
   * all of a graph, the core then leaves those nodes in, and so holds no copy of their results. */
  PML_PROVIDER_FOLDS_WEIGHTS = 0x2,
  /* A host provider that touches nothing after a tensor's last element, so any range may end there.
   * Sessions then need no copy of an array whose size is not a multiple of 4 bytes. */
  PML_PROVIDER_NEEDS_NO_PADDING = 0x4,
  /* Since 1.1. It takes a partition's `aliases`. */
  PML_PROVIDER_SCATTERS_IN_PLACE = 0x8
};

/* A dense output of a Custom operator. */
typedef struct pml_custom_output {
  pml_data_type data_type;
  uint32_t dimension_count;
  uint32_t sizes[PML_MAX_RANK];
} pml_custom_output;

/* Takes the next bytes of an executable that is being saved. */
typedef pml_status (*pml_save_callback)(void *sink, const void *bytes, size_t size);

/* Entries are optional unless marked. Entries past struct_size count as null. */
typedef struct pml_provider {
  uint32_t struct_size;
  uint32_t abi_version;
  const char *name; /* lower-case letters, digits, '-' and '_' */
  const char *version;
  pml_provider_flags flags;
  int32_t priority;
  pml_data_types data_types;   /* every type that any tensor may have */
  pml_device_kind device_kind; /* the best kind that its devices may be */
  uint32_t reserved;

  /* Required. PML_OK, or PML_ERROR_UNSUPPORTED with the reason. What it accepts must compile. */
  pml_status (*supports)(const pml_context *context, const pml_operator_desc *desc,
                         pml_execution_flags flags);

  /* Required. */
  pml_status (*compile)(const pml_context *context, const pml_partition *partition,
                        pml_executable_info *out_info);

  /* Required of host providers. Finishes the command before it returns. */
  pml_status (*execute)(const pml_context *context, const pml_command *command);

  void (*release_executable)(const pml_context *context, void *executable);

  /* The types it takes for an operator's principal tensor: on context->device or, for the manifest,
   * with both context->provider and context->device null, on any device. If this entry is null, the
   * claim is data_types for every operator. A claim that holds PML_ALL_TYPES is for those of its
   * types that the operator has. */
  pml_data_types (*operator_data_types)(const pml_context *context, pml_operator_type type);

  /* State for one instance. After `destroy` no thread of the plugin's may be left running. */
  pml_status (*create)(const pml_host *host, void **out_provider);
  void (*destroy)(const pml_context *context);

  /* PML_ERROR_NOT_FOUND past the last device. If null, there is one, of device_kind. */
  pml_status (*describe_device)(const pml_context *context, uint32_t index,
                                pml_device_info *out_info);

  /* context->device is null while it opens. `out_info` comes filled for device_index, and is the
   * provider's to correct, as for a native device. */
  pml_status (*open_device)(const pml_context *context, const pml_open_info *info,
                            pml_device_info *out_info, void **out_device);
  void (*close_device)(const pml_context *context);

  pml_status (*create_buffer)(const pml_context *context, pml_buffer_info *info);
  void (*release_buffer)(const pml_context *context, void *buffer);

  /* Prepares commands to run as if in order, and after all earlier submissions. The array is valid
   * during the call only. With `native_list`, they go into that command buffer and are never
   * submitted by the core; PML_ERROR_UNSUPPORTED if that cannot be done. */
  pml_status (*record)(const pml_context *context, uint32_t count,
                       const pml_command *const *commands, const pml_native_handle *native_list,
                       void **out_recording);

  /* The core releases nothing that unfinished work uses. */
  void (*release_recording)(const pml_context *context, void *recording);

  /* Queues a recording, which may still be pending from before. Tickets rise, starting above 0. */
  pml_status (*submit)(const pml_context *context, void *recording, uint64_t *out_ticket);

  /* PML_OK once that submission and all before it are done and visible in readback memory;
   * otherwise PML_ERROR_TIMEOUT, or PML_ERROR_DEVICE_REMOVED, which is final. */
  pml_status (*wait)(const pml_context *context, uint64_t ticket, uint64_t timeout_ns);

  /* The kernels of one execution, in order; PML_ERROR_NOT_FOUND past the last. */
  pml_status (*describe_kernel)(const pml_context *context, void *executable, uint32_t index,
                                pml_kernel_info *out_info);

  /* Pages an executable's private memory out or back in. */
  pml_status (*set_resident)(const pml_context *context, void *executable, pml_bool resident);

  /* Host providers only. Called for each open device in the child of a fork, before fork returns
   * there. It forgets the parent's threads and frees the locks that they held; a call that one of
   * them was in never ends. Without it, a provider that has `create` or `open_device` is never
   * called in a child, like every queue provider. */
  void (*after_fork)(const pml_context *context);

  /* The best kind that its devices may be on this machine, told without starting a driver. It comes
   * before `create`, which a provider that then ranks behind another is spared until it has work.
   */
  pml_device_kind (*estimate_device_kind)(const pml_host *host);

  /* Since 1.2. The objects that the device runs on, in a desc that lasts until it is closed. */
  pml_native_handle (*native_device)(const pml_context *context);

  /* Since 1.2. The provider's own operators, for the manifest; null past the last. It is offered
   * Custom descs of only these names, and `supports` weighs their versions and attributes. */
  const pml_custom_claim *(*custom_operator)(uint32_t index);

  /* Since 1.2. Corrects desc->output_count outputs, which come with the first input's type and
   * sizes. The desc is valid, but for its null `outputs`. */
  pml_status (*infer_outputs)(const pml_context *context, const pml_custom_desc *desc,
                              pml_custom_output *outputs);

  /* Since 1.2, both or neither. `save` writes what `restore` needs, in any process, to stand in for
   * `compile` on a partition that differs only in its nodes' names and indices. It may come while
   * the executable runs. The bytes come back whole, with no alignment, and `out_info` has the sizes
   * and uses that `compile` gave. Either may decline with PML_ERROR_UNSUPPORTED. */
  pml_status (*save)(const pml_context *context, void *executable, pml_save_callback write,
                     void *sink);
  pml_status (*restore)(const pml_context *context, const pml_partition *partition,
                        const void *bytes, size_t size, pml_executable_info *out_info);

  /* Since 1.2, for routing. Each gives nanoseconds, or a negative number for the default of the
   * device's kind. A transfer is one between the host and a queue provider, with its wait. */
  double (*estimate_node)(const pml_context *context, const pml_node_work *work);
  double (*estimate_transfer)(const pml_context *context, uint64_t size, pml_bool to_device);
} pml_provider;

/* Returns a table that lives as long as the plugin is loaded. It must do nothing costly, and may
 * refuse a host whose abi_version it cannot serve. */
#ifdef PML_BUILDING_PROVIDER
PML_EXPORT pml_status pml_provider_main(const pml_host *host, const pml_provider **out_provider);
#endif

#endif
