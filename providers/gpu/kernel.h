/* Building one kernel: its source file, constants, arguments and tensors. docs/gpu-kernels.md has
 * the language, and the accessors that a tensor gets.
 *
 *   gpu_kernel *kernel = gpu_kernel_begin(compiler, "scale", PML_FLOAT32, 256);
 *   gpu_kernel_tensor(kernel, "source", &view, GPU_READ, &axes);
 *   gpu_kernel_epilogue(kernel, step, &axes);
 *   gpu_kernel_argument(kernel, "count", count);
 *   return gpu_kernel_emit(kernel, divide_up(count, 256), 1, 1);
 *
 * One kernel is built at a time. Failures are sticky, and gpu_kernel_emit reports them. The names
 * of the file and of functions must live as long as the device. */
#ifndef GPU_KERNEL_H
#define GPU_KERNEL_H

#include "providers/common/program.h"
#include "providers/gpu/device.h"

typedef struct gpu_kernel gpu_kernel;

typedef struct gpu_compiler {
  gpu_device *device;
  ir_program *program;
  pml_execution_flags flags;
  bool checking; /* only asking whether the device can run it: nothing is compiled or timed */
  uint32_t refused_group_size; /* of a kernel that was too large for the device; else 0 */
  struct gpu_workspace *workspace;
} gpu_compiler;

static inline uint32_t gpu_max_group_size(const gpu_compiler *compiler) {
  uint32_t refused = compiler->refused_group_size;
  return refused ? refused / 2 : compiler->device->capabilities.max_group_size;
}

typedef uint32_t gpu_access;
enum {
  GPU_READ = 0x1,
  GPU_WRITE = 0x2,
  GPU_BITS = 0x4,      /* values are the stored bits, as uint or, for 64-bit types, uint2 */
  GPU_INDEX = 0x8,     /* values are int, saturated, whatever the integer type */
  GPU_COHERENT = 0x10, /* a group reads what it wrote, across MEMORY_BARRIER */
  GPU_POLLED = 0x20    /* each load may see another group's store; needs GPU_RESIDENT_GROUPS */
};

/* How a kernel's coordinates name elements. Coordinate i counts row-major over the next counts[i]
 * axes of `order`; one with no axis is ignored. */
enum { GPU_MAX_COORDINATES = 5 };
typedef struct gpu_axes {
  uint32_t coordinate_count;
  uint32_t counts[GPU_MAX_COORDINATES];
  const uint32_t *order; /* null for the view's own */
} gpu_axes;

/* `file` is a *.kernel file's name without the suffix, in which T stands for the register type of
 * `type`. With PML_DATA_TYPE_UNKNOWN, it has no T. */
gpu_kernel *gpu_kernel_begin(gpu_compiler *compiler, const char *file, pml_data_type type,
                             uint32_t group_size);

/* What `portml explain` shows, if not the file's name. */
void gpu_kernel_name(gpu_kernel *kernel, const char *format, ...) PML_PRINTF(2, 3);

/* Turns on GPU_SUBGROUPS, GPU_HALF_MATH, GPU_PACKED_DOT or matrix units. */
void gpu_kernel_use(gpu_kernel *kernel, gpu_features features);

/* Makes all strides arguments, even 0 and 1, so that one compiled kernel serves every layout. For
 * small tensors, which are not worth a variant. Call it before binding any. */
void gpu_kernel_generalize(gpu_kernel *kernel);

/* Makes the sizes that accessors divide by into macros. For sizes that a model's weights fix. */
void gpu_kernel_specialize(gpu_kernel *kernel);

/* A macro. Each distinct value costs a compilation. */
void gpu_kernel_define(gpu_kernel *kernel, const char *name, int64_t value);

/* An int and a T that are set at dispatch. Those that the device has no room for become macros. */
void gpu_kernel_argument(gpu_kernel *kernel, const char *name, int64_t value);
void gpu_kernel_real(gpu_kernel *kernel, const char *name, double value);

/* Binds a view. With `axes`, it also gets accessors that take coordinates. Defines HAS_<name> as 1
 * or, for an absent view, as 0. */
void gpu_kernel_tensor(gpu_kernel *kernel, const char *name, const ir_view *view, gpu_access access,
                       const gpu_axes *axes);

/* Makes the binding of the latest tensor cover all of `reach`, which has the same offset. */
void gpu_kernel_reach(gpu_kernel *kernel, const ir_view *reach);

/* Binds a view that gpu_emit_image made. */
void gpu_kernel_image(gpu_kernel *kernel, const char *name, const ir_view *view);

/* Binds step->outputs[0] as "result", and the expression's operands, and generates `evaluate` and
 * `finish`. IR_RESULT has the type T. */
void gpu_kernel_epilogue(gpu_kernel *kernel, const ir_step *step, const gpu_axes *axes);

/* Generates `T name(CONTEXT T)` from an expression that has no operands. */
void gpu_kernel_function(gpu_kernel *kernel, const char *name, const ir_expression *expression);

/* Binds an expression's operands, and generates `OPERANDS_name fetch_name(coordinates...)` and
 * `T apply_name(CONTEXT OPERANDS_name, T, T, T)`. The `operand` of an IR_RESULT says which of the
 * three values it is. fetch4_name and apply4_name take four elements, and a T4 as the first value.
 */
void gpu_kernel_formula(gpu_kernel *kernel, const char *name, const ir_expression *expression,
                        const gpu_axes *axes);

/* Says how much work all its dispatches do (watchdog.h), if that is far more than moving its
 * tensors once. */
void gpu_kernel_work(gpu_kernel *kernel, uint64_t work);

/* Dispatches it `count` times in a row, each after the last, with REPEAT_INDEX counting from 0. */
void gpu_kernel_repeat(gpu_kernel *kernel, uint32_t count);

/* Appends the kernel to the program, as a step that reads and writes the tensors it was given; one
 * that reads only weights thus runs at initialization. Group counts may pass the device's limits.
 * PML_ERROR_UNSUPPORTED names any other limit that it passes. */
pml_status gpu_kernel_emit(gpu_kernel *kernel, uint64_t groups_x, uint64_t groups_y,
                           uint64_t groups_z);

/* Whether `width` elements along `axis`, from any multiple of `width`, are adjacent and aligned to
 * their total size or to 16 bytes. It does not ask that `width` divide the axis. */
bool gpu_view_is_wide(const ir_view *view, uint32_t axis, uint32_t width);

/* The most elements that one binding can span. */
uint64_t gpu_max_span(const gpu_device *device, pml_data_type type);

/* Whether one binding can hold the view. */
bool gpu_view_fits(const gpu_device *device, const ir_view *view);

#endif
