/* The driver interface: what a GPU API supplies so that portml_gpu can be its provider.
 *
 * A driver knows buffers, pipelines and lists of operations, and nothing of operators. Entries may
 * be called from several threads at once, `submit` included. One that fails returns host->fail(),
 * with PML_ERROR_DEVICE_REMOVED if the device is lost. */
#ifndef GPU_DRIVER_H
#define GPU_DRIVER_H

#include <stdbool.h>

#include <portml/provider.h>

#include "base/disk_cache.h"

enum { GPU_MAX_BINDINGS = 32, GPU_MAX_ARGUMENTS = 64 };

typedef enum gpu_dialect { GPU_GLSL, GPU_OPENCL_C, GPU_HLSL } gpu_dialect;

/* Devices that want the same kernels and tiles. */
typedef enum gpu_class {
  GPU_CLASS_GENERIC,
  GPU_CLASS_SOFTWARE, /* runs on the CPU, and pays dearly for each compilation and barrier */
  GPU_CLASS_NVIDIA,
  GPU_CLASS_AMD,
  GPU_CLASS_INTEL,
  GPU_CLASS_MOBILE, /* Arm, Qualcomm and Imagination */
  GPU_CLASS_COUNT
} gpu_class;

typedef uint32_t gpu_features;
enum {
  GPU_FLOAT64 = 0x1,
  GPU_INT64 = 0x2,
  GPU_SMALL_ACCESS = 0x4,  /* 8- and 16-bit loads and stores; without it they go through words */
  GPU_HALF_ROUNDING = 0x8, /* the API's own conversion to float16 rounds to nearest even */
  GPU_SUBGROUPS = 0x10,    /* shuffles, in full subgroups of subgroup_size */
  GPU_HALF_MATH = 0x20,    /* the type `half`, in registers and shared arrays */
  GPU_MATRIX_UNITS = 0x40, /* float16 products summed in float32, one tile per subgroup */
  GPU_IMAGES = 0x80,
  GPU_RESIDENT_GROUPS = 0x100, /* up to compute_units groups may wait for each other's writes */
  GPU_PACKED_DOT = 0x200,      /* the dot product of two words of four int8 */
  GPU_INTEGER_UNITS = 0x400,   /* the matrix units also take int8, and sum it in int32 */
  GPU_BFLOAT16_UNITS = 0x800   /* they also take bfloat16, in the shape of float16 */
};

typedef struct gpu_capabilities {
  gpu_class device_class;
  gpu_features features;
  uint32_t compute_units; /* groups that run side by side, at the least; 0 leaves it to the class */
  uint32_t subgroup_size; /* a power of two, with GPU_SUBGROUPS */
  uint32_t matrix_m, matrix_n, matrix_k; /* with GPU_MATRIX_UNITS */
  uint32_t integer_matrix_k;             /* with GPU_INTEGER_UNITS */
  uint32_t max_group_size;
  uint32_t max_group_count[3];
  uint32_t max_shared_bytes;
  uint32_t max_bindings;
  uint32_t max_arguments;         /* 32-bit words */
  uint32_t arguments_per_binding; /* what each binding takes from max_arguments */
  uint32_t binding_alignment;     /* a power of two */
  uint32_t max_image_size;        /* pixels a side, with GPU_IMAGES */
  uint32_t dispatch_ns;           /* roughly, the cost of one more dependent dispatch */
  uint64_t max_binding_bytes;
} gpu_capabilities;

/* A kernel in the driver's dialect. Its entry point is `main`, or `portml_kernel` in OpenCL C.
 *
 * | Dialect  | Binding i                                    | Arguments                      |
 * | GLSL     | storage buffer i of set 0                    | push constants                 |
 * | OpenCL C | a pointer and a ulong byte offset, or image  | a parameter each, after those  |
 * | HLSL     | structured UAV at register u<i>              | constant buffer at register b0 | */
typedef struct gpu_source {
  const char *name;
  const char *text;
  gpu_features features; /* those that it uses */
  uint32_t group_size;
  uint32_t binding_count;
  uint32_t argument_count;
  uint32_t image_mask; /* bit i: binding i is an image */
} gpu_source;

/* Each driver defines these for itself. */
typedef struct gpu_buffer gpu_buffer; /* an image is one too */
typedef struct gpu_pipeline gpu_pipeline;
typedef struct gpu_timer gpu_timer;
typedef struct gpu_recording gpu_recording;
typedef struct gpu_instance gpu_instance;
typedef struct gpu_queue gpu_queue; /* an open device */

typedef struct gpu_range {
  gpu_buffer *buffer;
  uint64_t offset, size;
} gpu_range;

typedef enum gpu_operation_kind {
  GPU_DISPATCH,      /* ranges are aligned to binding_alignment, and sized in whole words */
  GPU_COPY,          /* ranges[0] to ranges[1], at any alignment */
  GPU_COPY_TO_IMAGE, /* dense rows at ranges[0] to the whole of the image ranges[1] */
  GPU_TIMESTAMP      /* when all before it is done. Slots are written in order, from 0 */
} gpu_operation_kind;

typedef struct gpu_operation {
  gpu_operation_kind kind;
  bool barrier; /* it must wait for all earlier operations, and see their writes */
  uint32_t range_count;
  uint32_t written_mask; /* bit i: ranges[i] is written */
  const gpu_range *ranges;

  gpu_pipeline *pipeline;
  uint32_t group_size;
  uint32_t groups[3];
  uint32_t argument_count;
  const uint32_t *arguments;

  gpu_timer *timer;
  uint32_t slot;
} gpu_operation;

typedef struct gpu_driver {
  const char *name;
  int32_t priority;
  gpu_dialect dialect;

  /* Fails with the reason if the API has no usable device. */
  pml_status (*create)(const pml_host *host, gpu_instance **out_instance);
  void (*destroy)(gpu_instance *instance);

  /* As in pml_provider. Capabilities come zeroed; the frame fills in out_info->data_types. */
  pml_status (*describe_device)(gpu_instance *instance, uint32_t index, pml_device_info *out_info,
                                gpu_capabilities *out_capabilities);

  /* `cache` outlives the queue. The frame reads info->options. */
  pml_status (*open)(gpu_instance *instance, const pml_open_info *info, disk_cache *cache,
                     pml_device_info *out_info, gpu_capabilities *out_capabilities,
                     gpu_queue **out_queue);
  void (*close)(gpu_queue *queue);

  /* As in pml_provider. A buffer that it allocates is rounded up to 16 bytes. */
  pml_status (*create_buffer)(gpu_queue *queue, pml_buffer_info *info);
  void (*release_buffer)(gpu_queue *queue, gpu_buffer *buffer);

  /* With GPU_IMAGES only. A pixel is four float32 or float16. Freed by release_buffer. */
  pml_status (*create_image)(gpu_queue *queue, pml_data_type type, uint32_t width, uint32_t height,
                             gpu_buffer **out_image);

  /* PML_ERROR_UNSUPPORTED says that the compiled kernel is too large for the device. The frame then
   * tries smaller groups. */
  pml_status (*create_pipeline)(gpu_queue *queue, const gpu_source *source,
                                gpu_pipeline **out_pipeline);
  void (*release_pipeline)(gpu_queue *queue, gpu_pipeline *pipeline);

  /* Reading gives each slot's time in ns since slot 0, or zeros if they were never written. */
  pml_status (*create_timer)(gpu_queue *queue, uint32_t slot_count, gpu_timer **out_timer);
  pml_status (*read_timer)(gpu_queue *queue, gpu_timer *timer, uint64_t *out_times);
  void (*release_timer)(gpu_queue *queue, gpu_timer *timer);

  /* The operations are valid during the call only. A recording starts after all that was submitted
   * before it, and ends with its writes visible to the host. The rest is as in pml_provider. */
  pml_status (*record)(gpu_queue *queue, uint32_t count, const gpu_operation *operations,
                       const pml_native_handle *native_list, gpu_recording **out_recording);
  void (*release_recording)(gpu_queue *queue, gpu_recording *recording);
  pml_status (*submit)(gpu_queue *queue, gpu_recording *recording, uint64_t *out_ticket);
  pml_status (*wait)(gpu_queue *queue, uint64_t ticket, uint64_t timeout_ns);

  pml_native_handle (*native_device)(gpu_queue *queue);

  /* Optional. Pages a buffer of the default heap out or back in; calls nest. */
  pml_status (*set_resident)(gpu_queue *queue, gpu_buffer *buffer, bool resident);
} gpu_driver;

/* The table for a plugin's pml_provider_main to return. A plugin has one driver. */
const pml_provider *gpu_provider_of(const gpu_driver *driver);

/* By PCI vendor id. */
gpu_class gpu_class_of_vendor(uint32_t vendor_id);

#endif
