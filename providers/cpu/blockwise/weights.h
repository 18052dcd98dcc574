/* Blockwise weights as they are kept: the same for any number of rows, and for any method.
 *
 * A header is followed by panels of WIDTH columns. A panel is a run of records, each for `span` of
 * the depth, and is read from start to end. A record has:
 *
 *   lines    of one 32-bit word for each column. Values are unsigned, with signed ones raised by
 *            `middle`. Byte j of a word is for depth j; with four bits, its high half is for j + 4.
 *   scales   one for each column, in the narrowest float type that holds all the matrix's exactly.
 *   zeros    one for each column, unless all are the same. Four-bit ones pair columns j and j + 16.
 *
 * Spare columns and spare depth hold finite numbers. */
#ifndef CPU_BLOCKWISE_WEIGHTS_H
#define CPU_BLOCKWISE_WEIGHTS_H

#include "providers/cpu/dense/layout.h"
#include "providers/cpu/rewrite/rewrite.h"

enum {
  WIDTH = 32,
  LINE_BYTES = 4 * WIDTH,
  HEADER_BYTES = CPU_CACHE_LINE, /* it holds the scales' type, which packing finds */
  LEAST_SPAN = 16,
  MOST_SPAN = 256
};

typedef struct blockwise_layout {
  uint32_t bits, span, record_count;
  pml_data_type scale_type, zero_type; /* the latter is unknown if no zeros are stored */
  float zero_shift; /* added to a stored zero, or to 0, it gives the zero point less `middle` */
  size_t scales_offset, zeros_offset, record_size;
} blockwise_layout;

static inline int blockwise_middle(uint32_t bits) {
  return 1 << (bits - 1);
}

static inline uint32_t blockwise_sign_bits(uint32_t bits) {
  return bits == 4 ? 0x88888888 : 0x80808080;
}

/* Whether every zero point is `middle`, as in symmetric quantization. */
static inline bool blockwise_is_centered(const blockwise_layout *layout) {
  return !layout->zero_type && layout->zero_shift == 0;
}

/* Sets the offsets. */
static inline blockwise_layout blockwise_with_scales(blockwise_layout layout, pml_data_type type) {
  layout.scale_type = type;
  layout.scales_offset = (size_t)layout.span * layout.bits / 8 * WIDTH;
  layout.zeros_offset = layout.scales_offset + WIDTH * data_type_size(type);
  layout.record_size = layout.zeros_offset;
  if (layout.zero_type) layout.record_size += data_type_bytes(layout.zero_type, WIDTH);
  return layout;
}

/* The layout of packed weights, from the one that was planned for them. */
static inline blockwise_layout blockwise_open(const blockwise_layout *planned, const void *packed) {
  return blockwise_with_scales(*planned, *(const pml_data_type *)packed);
}

static inline size_t blockwise_offset(const blockwise_layout *layout, size_t panel, size_t record) {
  return HEADER_BYTES + (panel * layout->record_count + record) * layout->record_size;
}

ALWAYS_INLINE vfloat load_floats(const char *from, pml_data_type type, size_t column) {
  if (type == PML_BFLOAT16) return vector_load_bfloat16(from + 2 * column);
  if (type == PML_FLOAT16) return vector_load_half(from + 2 * column);
  return vector_load(from + 4 * column);
}

/* These three read a vector of columns of a record. */
ALWAYS_INLINE vuint blockwise_words(const char *record, size_t line, size_t column) {
  return (vuint)vector_load(record + line * LINE_BYTES + 4 * column);
}

ALWAYS_INLINE vfloat blockwise_scales(const blockwise_layout *layout, const char *record,
                                      size_t column) {
  return load_floats(record + layout->scales_offset, layout->scale_type, column);
}

/* Zero points less `middle`. */
ALWAYS_INLINE vfloat blockwise_zeros(const blockwise_layout *layout, const char *record,
                                     size_t column) {
  enum { HALF = WIDTH / 2 };
  const char *zeros = record + layout->zeros_offset;
  vfloat stored = vector_zero();
  if (layout->zero_type == PML_UINT4)
    stored = vector_from_int(vector_load_uint8(zeros + column % HALF) >> column / HALF * 4 & 15);
  else if (layout->zero_type == PML_UINT8)
    stored = vector_from_int(vector_load_uint8(zeros + column));
  else if (layout->zero_type)
    stored = load_floats(zeros, layout->zero_type, column);
  return stored + layout->zero_shift;
}

/* The words' values for depth `index`, less `middle`. */
ALWAYS_INLINE vfloat blockwise_values(vuint words, int index, int bits) {
  int shift = index % 4 * 8 + index / 4 * 4;
  if (bits == 4 && VECTOR_LANES == 16)
    return vector_permute(vector_from_int(vector_lane_indices() - 8), (vint)(words >> shift));
  words ^= blockwise_sign_bits(bits);
  return vector_from_int((vint)(words << (32 - bits - shift)) >> (32 - bits));
}

/* One after the other, these take eight adjacent nibbles to their places in a word. */
ALWAYS_INLINE vuint swap_inner_bytes(vuint words) {
  vuint differing = (words ^ words >> 8) & 0x0000ff00;
  return words ^ differing ^ differing << 8;
}

ALWAYS_INLINE vuint swap_inner_nibbles(vuint words) {
  vuint differing = (words ^ words >> 4) & 0x00f000f0;
  return words ^ differing ^ differing << 4;
}

/* The inputs of the packing step, and the start of its kernel. */
enum { VALUES, SCALES, ZEROS };

typedef struct blockwise_source {
  cpu_table_holder holder;
  blockwise_layout layout;
  size_t block_size;
  uint32_t signs; /* the bits of a word that packing flips */
} blockwise_source;

#define blockwise_take_gather ISA_SYMBOL(blockwise_take_gather)
cpu_gather_taker blockwise_take_gather;

/* False if no layout suits the step's blocks. Its scales are the step's own. */
#define blockwise_plan_layout ISA_SYMBOL(blockwise_plan_layout)
bool blockwise_plan_layout(const ir_program *program, const ir_step *step,
                           blockwise_layout *out_layout);

/* Emits the step that packs a product's weights, and returns its output. */
#define blockwise_emit_packing ISA_SYMBOL(blockwise_emit_packing)
ir_view blockwise_emit_packing(cpu_compiler *compiler, const ir_step *step,
                               const blockwise_layout *layout);

#endif
