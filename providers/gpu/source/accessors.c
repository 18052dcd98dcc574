/* Generates the loads and stores through which a kernel reaches its tensors. */
#include <stdio.h>

#include "base/data_type.h"
#include "providers/gpu/source/draft.h"

const char *gpu_coordinate_list(uint32_t count) {
  static const char *const lists[GPU_MAX_COORDINATES] = {"i0", "i0, i1", "i0, i1, i2",
                                                         "i0, i1, i2, i3", "i0, i1, i2, i3, i4"};
  return lists[count - 1];
}

const char *gpu_tensor_type_name(const gpu_kernel *kernel, const gpu_tensor *tensor) {
  if (tensor->access & GPU_INDEX) return "int";
  if (tensor->access & GPU_BITS) return data_type_size(tensor->view.type) == 8 ? "uint2" : "uint";
  return gpu_type_name(kernel, tensor->view.type);
}

void gpu_begin_accessor(gpu_kernel *kernel, const char *result_type, const char *prefix,
                        const char *suffix, uint32_t int_count, const char *value_type) {
  text *out = &kernel->piece;
  text_format(out, "%s %s%s(CONTEXT int i0", result_type, prefix, suffix);
  for (uint32_t i = 1; i < int_count; i++) text_format(out, ", int i%u", i);
  if (value_type) text_format(out, ", %s value_", value_type);
  text_append(out, ") {\n");
}

void gpu_end_accessor(gpu_kernel *kernel, const char *prefix, const char *suffix,
                      uint32_t int_count, bool has_value) {
  const char *ints = gpu_coordinate_list(int_count), *value = has_value ? ", value_" : "";
  text_append(&kernel->piece, "}\n");
  if (kernel->compiler->device->driver->dialect == GPU_OPENCL_C)
    text_format(&kernel->piece, "#define %s%s(%s%s) %s%s(PASS %s%s)\n", prefix, suffix, ints, value,
                prefix, suffix, ints, value);
  gpu_draft_prepend(kernel);
}

/* One accessor in the making. Its body goes to `out`. */
typedef struct accessor {
  gpu_kernel *kernel;
  text *out;
  const gpu_tensor *tensor;
  const char *name;
  const char *type;  /* of one value */
  const char *codec; /* names the library's encode_ and decode_ functions */
  uint32_t size;     /* of an element */
} accessor;

static const char fields[] = "xyzw";

static const char *new_value(const accessor *a, gpu_value_kind kind, const char *what,
                             uint32_t index, uint32_t number) {
  return gpu_draft_value(a->kernel, kind, number, "%s_%s%u", a->name, what, index)->name;
}

/* Peels an axis of the walk off coordinate `c`, or one of size 1 for PML_NONE. The outermost takes
 * what is left. */
static void write_axis(const accessor *a, uint32_t c, uint32_t id, bool outermost, uint32_t axis) {
  bool general = a->kernel->general;
  uint32_t size = axis == PML_NONE ? GPU_NUMBER_ONE : a->tensor->first_number + 2 + 2 * axis;
  uint32_t stride = axis == PML_NONE ? GPU_NUMBER_ZERO : size + 1;
  if (!outermost) {
    gpu_value_kind kind = a->kernel->special ? GPU_VALUE_MACRO : GPU_VALUE_GENERATED;
    const char *divisor = new_value(a, kind, "size", id, size);
    text_format(a->out, "  int rest%u = quotient(i%u, %s);\n  i%u -= rest%u * %s;\n", id, c,
                divisor, c, id, divisor);
  }
  if (general || a->kernel->numbers[stride] > 1)
    text_format(a->out, "  offset_ += i%u * %s;\n", c,
                new_value(a, GPU_VALUE_GENERATED, "stride", id, stride));
  else if (a->kernel->numbers[stride])
    text_format(a->out, "  offset_ += i%u;\n", c);
  if (!outermost) text_format(a->out, "  i%u = rest%u;\n", c, id);
}

/* A general kernel has one of four numbers of axes in a coordinate, for all its tensors. */
static uint32_t general_depth(uint32_t depth) {
  return depth <= 1 ? 1 : depth <= 2 ? 2 : depth <= 4 ? 4 : PML_MAX_RANK;
}

static void write_offset(const accessor *a) {
  const gpu_tensor *tensor = a->tensor;
  text_append(a->out, "  int offset_ = 0;\n");
  for (uint32_t c = 0, end = 0, first_id = 0; c < tensor->coordinate_count; c++) {
    uint32_t count = tensor->counts[c];
    uint32_t depth = a->kernel->general ? general_depth(a->kernel->depths[c]) : count;
    end += count;
    for (uint32_t i = 1; i <= depth; i++)
      write_axis(a, c, first_id + depth - i, i == depth, i <= count ? end - i : PML_NONE);
    first_id += depth;
  }
  text_append(a->out, "  return offset_;\n");
}

static const char *coordinates(const accessor *a) {
  return gpu_coordinate_list(a->tensor->coordinate_count);
}

static void write_read(const accessor *a) {
  text_format(a->out, "  return load_%s(offset_%s(%s));\n", a->name, a->name, coordinates(a));
}

static void write_write(const accessor *a) {
  text_format(a->out, "  store_%s(offset_%s(%s), value_);\n", a->name, a->name, coordinates(a));
}

gpu_spacing gpu_tensor_spacing(const gpu_kernel *kernel, const gpu_tensor *tensor) {
  if (kernel->general || !tensor->coordinate_count) return GPU_UNEVEN;
  const ir_view *walk = &tensor->walk;
  uint32_t axis_count = tensor->counts[tensor->coordinate_count - 1], last = walk->rank - 1;
  if (!axis_count) return GPU_REPEATED;
  if (axis_count > 1 && walk->sizes[last] % 4) return GPU_UNEVEN;
  if (!walk->strides[last]) return GPU_REPEATED;
  return tensor->view.buffer != IR_COUNTER && gpu_view_is_wide(walk, last, 4) ? GPU_ADJACENT
                                                                              : GPU_EVEN;
}

/* The offset of one of the four, given that of the first as `at_`. */
static void write_neighbour(const accessor *a, gpu_spacing kind, uint32_t i) {
  const ir_view *walk = &a->tensor->walk;
  if (kind == GPU_UNEVEN)
    text_format(a->out, "offset_%s(%s + %u)", a->name, coordinates(a), i);
  else if (kind == GPU_REPEATED)
    text_append(a->out, "at_");
  else if (walk->strides[walk->rank - 1] == 1)
    text_format(a->out, "at_ + %u", i);
  else
    text_format(a->out, "at_ + %u * %s_stride%u", i, a->name, walk->rank - 1);
}

static void write_read4(const accessor *a) {
  gpu_spacing kind = gpu_tensor_spacing(a->kernel, a->tensor);
  text_format(a->out, "  int at_ = offset_%s(%s);\n", a->name, coordinates(a));
  if (kind == GPU_ADJACENT) {
    text_format(a->out, "  return load4_%s(at_);\n", a->name);
    return;
  }
  text_format(a->out, "  %s first_ = load_%s(at_);\n  return make_%s4(first_", a->type, a->name,
              a->type);
  for (uint32_t i = 1; i < 4; i++) {
    if (kind == GPU_REPEATED) {
      text_append(a->out, ", first_");
      continue;
    }
    text_format(a->out, ", load_%s(", a->name);
    write_neighbour(a, kind, i);
    text_append(a->out, ")");
  }
  text_append(a->out, ");\n");
}

static void write_write4(const accessor *a) {
  gpu_spacing kind = gpu_tensor_spacing(a->kernel, a->tensor);
  text_format(a->out, "  int at_ = offset_%s(%s);\n", a->name, coordinates(a));
  if (kind == GPU_ADJACENT) text_format(a->out, "  store4_%s(at_, value_);\n", a->name);
  for (uint32_t i = 0; i < 4 && kind != GPU_ADJACENT; i++) {
    text_format(a->out, "  store_%s(", a->name);
    write_neighbour(a, kind, i);
    text_format(a->out, ", value_.%c);\n", fields[i]);
  }
}

static const char *array_of(uint32_t size) {
  return gpu_array_names[__builtin_ctz(size)];
}

static void write_position(const accessor *a) {
  text_format(a->out, "  uint at_ = to_uint(%s_origin + i0);\n", a->name);
}

static bool goes_through_words(const accessor *a) {
  return a->size < 4 && !gpu_has(a->kernel->compiler->device, GPU_SMALL_ACCESS);
}

static void write_counter(const accessor *a) {
  uint32_t start = a->tensor->first_number;
  gpu_draft_value(a->kernel, GPU_VALUE_GENERATED, start, "%s_low", a->name);
  if (a->size < 8) {
    text_format(a->out, "  return decode_%s(to_uint(%s_low) + to_uint(i0));\n", a->codec, a->name);
    return;
  }
  gpu_draft_value(a->kernel, GPU_VALUE_GENERATED, start + 1, "%s_high", a->name);
  text_format(a->out,
              "  uint2 start_ = make_uint2(to_uint(%s_low), to_uint(%s_high));\n"
              "  return decode_%s(add_longpair(start_, pair_of_int(i0)));\n",
              a->name, a->name, a->codec);
}

static void write_load(const accessor *a) {
  if (a->tensor->view.buffer == IR_COUNTER) {
    write_counter(a);
    return;
  }
  write_position(a);
  text_format(a->out, "  return decode_%s(", a->codec);
  if (goes_through_words(a))
    text_format(a->out, "%s_words[at_ / %uu] >> at_ %% %uu * %uu & 0x%xu", a->name, 4 / a->size,
                4 / a->size, 8 * a->size, (1u << 8 * a->size) - 1);
  else
    text_format(a->out, "%s(%s%s[at_])", a->size < 4 ? "to_uint" : "", a->name, array_of(a->size));
  text_append(a->out, ");\n");
}

static void write_store(const accessor *a) {
  write_position(a);
  if (!goes_through_words(a)) {
    const char *cast = a->size == 1 ? "to_byte" : a->size == 2 ? "to_halfword" : "";
    text_format(a->out, "  %s%s[at_] = %s(encode_%s(value_));\n", a->name, array_of(a->size), cast,
                a->codec);
    return;
  }
  uint32_t per_word = 4 / a->size, mask = (1u << 8 * a->size) - 1;
  text_format(a->out,
              "  uint shift_ = at_ %% %uu * %uu;\n"
              "  ATOMIC_AND(%s_words[at_ / %uu], ~(0x%xu << shift_));\n"
              "  ATOMIC_OR(%s_words[at_ / %uu], (encode_%s(value_) & 0x%xu) << shift_);\n",
              per_word, 8 * a->size, a->name, per_word, mask, a->name, per_word, a->codec, mask);
}

static bool is_half(const accessor *a) {
  return a->tensor->view.type == PML_FLOAT16 && !(a->tensor->access & GPU_BITS);
}

static void write_load4(const accessor *a) {
  if (a->size == 8) {
    text_format(a->out,
                "  return make_%s4(load_%s(i0), load_%s(i0 + 1), load_%s(i0 + 2), "
                "load_%s(i0 + 3));\n",
                a->type, a->name, a->name, a->name, a->name);
    return;
  }
  write_position(a);
  if (is_half(a)) {
    text_format(a->out, "  return unpack_four_halves(%s_pairs[at_ / 4u]);\n", a->name);
    return;
  }
  const char *split = a->size == 1 ? "split_bytes" : a->size == 2 ? "split_halfwords" : "";
  text_format(a->out, "  uint4 bits_ = %s(%s%s[at_ / 4u]);\n  return make_%s4(", split, a->name,
              array_of(4 * a->size), a->type);
  for (uint32_t i = 0; i < 4; i++)
    text_format(a->out, "decode_%s(bits_.%c)%s", a->codec, fields[i], i < 3 ? ", " : ");\n");
}

static void write_store4(const accessor *a) {
  if (a->size == 8) {
    for (uint32_t i = 0; i < 4; i++)
      text_format(a->out, "  store_%s(i0 + %u, value_.%c);\n", a->name, i, fields[i]);
    return;
  }
  write_position(a);
  text_format(a->out, "  %s%s[at_ / 4u] = ", a->name, array_of(4 * a->size));
  if (is_half(a)) {
    text_append(a->out, "pack_four_halves(value_);\n");
    return;
  }
  text_format(a->out, "%s(make_uint4(",
              a->size == 1   ? "join_bytes"
              : a->size == 2 ? "join_halfwords"
                             : "");
  for (uint32_t i = 0; i < 4; i++)
    text_format(a->out, "encode_%s(value_.%c)%s", a->codec, fields[i], i < 3 ? ", " : "));\n");
}

static void write_load_quad(const accessor *a) {
  write_position(a);
  text_format(a->out, "  return %s_quads[at_ / %uu];\n", a->name, 16 / a->size);
}

static void write_store_quad(const accessor *a) {
  write_position(a);
  text_format(a->out, "  %s_quads[at_ / %uu] = value_;\n", a->name, 16 / a->size);
}

static void write_pixel(const accessor *a) {
  text_format(a->out, "  return READ_PIXEL(%s_image, i0, i1);\n", a->name);
}

typedef enum payload { ONE, FOUR, QUAD, OFFSET } payload;

/* Each may use those after it. */
static const struct accessor_kind {
  const char *prefix;
  void (*write)(const accessor *a);
  payload payload;
  bool stores;
  uint32_t int_count; /* 0 for the tensor's coordinates */
} kinds[] = {
    {"read4_", write_read4, FOUR, false, 0},
    {"write4_", write_write4, FOUR, true, 0},
    {"read_", write_read, ONE, false, 0},
    {"write_", write_write, ONE, true, 0},
    {"offset_", write_offset, OFFSET, false, 0},
    {"load4_", write_load4, FOUR, false, 1},
    {"store4_", write_store4, FOUR, true, 1},
    {"load_", write_load, ONE, false, 1},
    {"store_", write_store, ONE, true, 1},
    {"load_quad_", write_load_quad, QUAD, false, 1},
    {"store_quad_", write_store_quad, QUAD, true, 1},
    {"pixel_", write_pixel, FOUR, false, 2},
};

static void write_accessor(const accessor *a, const struct accessor_kind *kind) {
  uint32_t int_count = kind->int_count ? kind->int_count : a->tensor->coordinate_count;
  if (!int_count || !gpu_draft_names(a->kernel, kind->prefix, a->name)) return;
  char type[GPU_NAME_SIZE];
  const char *base = kind->payload == QUAD ? "uint" : kind->payload == OFFSET ? "int" : a->type;
  snprintf(type, sizeof type, "%s%s", base,
           kind->payload == FOUR || kind->payload == QUAD ? "4" : "");
  gpu_begin_accessor(a->kernel, kind->stores ? "void" : type, kind->prefix, a->name, int_count,
                     kind->stores ? type : NULL);
  kind->write(a);
  gpu_end_accessor(a->kernel, kind->prefix, a->name, int_count, kind->stores);
}

void gpu_write_accessors(gpu_kernel *kernel, gpu_tensor *tensor) {
  pml_data_type type = tensor->view.type;
  char codec[GPU_NAME_SIZE];
  snprintf(codec, sizeof codec, "%s%s", tensor->access & GPU_INDEX ? "index_" : "",
           tensor->access & GPU_BITS ? "bits"
           : gpu_type_is_pair(kernel, type) && !(tensor->access & GPU_INDEX)
               ? "bits"
               : data_type_name(type));
  accessor a = {
      kernel, &kernel->piece,      tensor, tensor->name, gpu_tensor_type_name(kernel, tensor),
      codec,  data_type_size(type)};
  for (const struct accessor_kind *kind = kinds; kind < kinds + sizeof kinds / sizeof *kinds;
       kind++)
    write_accessor(&a, kind);
  for (uint32_t i = 0; i < GPU_ARRAY_COUNT; i++)
    tensor->arrays |= (uint32_t)gpu_draft_names(kernel, tensor->name, gpu_array_names[i]) << i;
}
