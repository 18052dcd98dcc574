/* The primitives that every operator is lowered to.
 *
 * Views may have any strides, and no output overlaps an input, except that a map's operand may be
 * the very elements of its output. Each step computes in the register type of its first input.
 * "Rows" are the last `row_rank` axes. An index read from a tensor has the extent added once if it
 * is negative, and is then clamped. */
#ifndef COMMON_STEP_H
#define COMMON_STEP_H

#include <portml/operators.h>

#include "providers/common/expression.h"

typedef enum ir_step_kind {
  /* output = expression. Axes are coalesced, and ordered by falling output stride. */
  IR_MAP,

  /* a {batch..., m, k} x b {batch..., k, n} -> epilogue -> output {batch..., m, n}. There is at
   * least one batch axis, and those that b does not depend on are merged into m where possible.
   * Both products have the forms of ir_product_form. */
  IR_MATMUL,

  /* input {n, c, d, h, w}, filter {group, output channel, input channel, d, h, w} -> epilogue ->
   * output {n, c, d, h, w}, by cross-correlation. Uses `window`. */
  IR_CONVOLUTION,

  /* input {n, c, d, h, w} -> output {n, c, d, h, w}. Uses `window`. IR_POOL_MAX may have a second
   * output: the row-major index over all five input axes of the first maximum. */
  IR_POOL,

  /* input {outer..., row...} -> output {outer..., 1...}, of equal rank with at least one outer
   * axis. Arg functions count row-major over the row. The output may be of the register type. */
  IR_REDUCE,

  /* input {outer..., row...} -> normalized over each row -> epilogue -> output of the same sizes.
   */
  IR_NORMALIZE,

  /* ir_attention_slot has its inputs -> output {b, h, m, e}, as the Attention operator. */
  IR_ATTENTION,

  /* table, indices -> output, all three of equal sizes. Each element is read from the table's own
   * offset plus sum(index[j] * table_strides[j]), where index[j] lies j * component_stride on from
   * the indices view's element. Uses `indexing`. */
  IR_GATHER,

  /* updates, indices -> table: the mirror of a gather, over a table that an earlier step filled,
   * or that starts filled. */
  IR_SCATTER,

  /* input, int32 positions {count}, optional weights {count} -> output of equal rank. Along an axis
   * with a table, output index o reads input index p = positions[table_starts[axis] + o]. With
   * weights (of the register type) it is x[p] * (1 - w) + x[p + 1] * w, and just x[p] if w is 0. */
  IR_RESAMPLE,

  /* input {n, c, h, w}, regions {r, 5} -> output {r, c, h, w}, as the RoiPooling operator. */
  IR_ROI_POOL,

  /* input {n, c, h, w}, regions {r, 4}, image indices {r} -> output {r, c, h, w}, as RoiAlign1. */
  IR_ROI_ALIGN,

  /* input {outer, taps, lines, windows, inner} -> output {outer, 1, lines, positions, inner}, of
   * one register type. A position is the sum of the taps that meet it, by the last axis of
   * `window`. */
  IR_FOLD,

  /* state {6} -> output {count}, as the RandomGenerator operator. */
  IR_RANDOM,

  /* input {outer..., length} -> values and indices {outer..., k}, sorted. */
  IR_TOP_K,

  /* input {outer..., length} -> running sums or products along the last axis. */
  IR_SCAN,

  /* The time loop of a recurrent network; ir_recurrent_slot has its tensors. */
  IR_RECURRENT,

  /* Copies `load` from host memory to the start of the output's buffer. IR_PHASE_SHARED only. */
  IR_LOAD_BYTES,

  /* A provider's own, such as a weight transform. Its views bound what it touches. */
  IR_CUSTOM
} ir_step_kind;

typedef enum ir_product_form {
  IR_PRODUCT_FLOAT, /* two inputs of one float type */

  /* a and b are int8 or uint8, in any mix. IR_RESULT is the int32 sum of (a - a_zero) * (b -
   * b_zero), exact but for wrapping. The zero points are optional, and have their operand's type
   * and the output's sizes. In a matmul, a's does not vary along n, nor b's along m. In a
   * convolution, which is never transposed, a's is one value that also fills the padding, and b's
   * varies by channel alone. */
  IR_PRODUCT_INTEGER,

  /* A matmul of a float a by one matrix b {batch..., bytes of k, n} of int8 or uint8, whose stride
   * along k is 1. Uses `blocks`. A spare half of a column's last byte may hold anything. The scale
   * {batch..., blocks, n} has a's type. The optional zero point has those sizes, and a's type or,
   * with one value a byte, b's. */
  IR_PRODUCT_BLOCKWISE
} ir_product_form;

/* A form has the slots up to the last that it uses. */
typedef enum ir_product_slot {
  IR_PRODUCT_A,
  IR_PRODUCT_B,
  IR_PRODUCT_A_ZERO,
  IR_PRODUCT_B_ZERO,
  IR_PRODUCT_B_SCALE,
  IR_PRODUCT_INPUT_COUNT
} ir_product_slot;

typedef struct ir_blocks {
  uint32_t bits;     /* of a value of b: 4 or 8 */
  uint32_t size;     /* values along k; the last block may have fewer */
  bool allow_int8_a; /* as the BlockwiseGemm operator's */
} ir_blocks;

typedef enum ir_pool_function {
  IR_POOL_MAX,
  IR_POOL_AVERAGE,        /* over the elements inside the input */
  IR_POOL_PADDED_AVERAGE, /* over the whole window */
  IR_POOL_LP,
  IR_POOL_SUM_SQUARE
} ir_pool_function;

/* Output position o and tap j meet input position o * stride + j * dilation - padding. In a
 * transposed convolution, input and output swap places in that rule. Arrays run d, h, w. */
typedef struct ir_window {
  uint32_t sizes[3], strides[3], dilations[3], padding[3];
  bool transposed;
  ir_pool_function function;
  uint32_t p; /* IR_POOL_LP */
} ir_window;

typedef struct ir_reduction {
  uint32_t row_rank;
  pml_reduce_function function;
  bool last_tie_wins;
} ir_reduction;

typedef enum ir_normalization_function {
  IR_SOFTMAX,
  IR_LOG_SOFTMAX,
  IR_HARDMAX,
  IR_STANDARDIZE,      /* (x - mean) / sqrt(variance + epsilon) */
  IR_CENTER,           /* x - mean */
  IR_ROOT_MEAN_SQUARE, /* x / sqrt(mean(x * x) + epsilon) */
  IR_L1_NORMALIZE,     /* x / max(norm, epsilon) */
  IR_L2_NORMALIZE
} ir_normalization_function;

typedef struct ir_normalization {
  uint32_t row_rank;
  ir_normalization_function function;
  double epsilon;
} ir_normalization;

typedef struct ir_indexing {
  uint32_t component_count;
  int64_t component_stride;
  uint32_t extents[PML_MAX_RANK];
  int64_t table_strides[PML_MAX_RANK];
} ir_indexing;

typedef struct ir_roi_align {
  float scales[2]; /* y, x */
  float input_offset, output_offset, outside;
  uint32_t least_samples, most_samples; /* up to 65536 */
  bool finds_max, nearest, aligns_corners;
} ir_roi_align;

/* With t steps, d directions, batch b, width h and g gates. */
typedef enum ir_recurrent_slot {
  IR_RECURRENT_GATES = 0,    /* {t, d, b, g*h}, register type: the input's share plus the biases */
  IR_RECURRENT_WEIGHTS = 1,  /* {d, g*h, h} */
  IR_RECURRENT_BIAS = 2,     /* optional {d, h}: Rb_h of a Gru that is linear before reset */
  IR_RECURRENT_HIDDEN = 3,   /* optional {d, b, h} */
  IR_RECURRENT_CELL = 4,     /* optional {d, b, h} */
  IR_RECURRENT_LENGTHS = 5,  /* optional uint32 {b} */
  IR_RECURRENT_PEEPHOLE = 6, /* optional {d, 3*h} */
  IR_RECURRENT_INPUT_COUNT = 7,
  IR_RECURRENT_OUT_SEQUENCE = 0, /* optional {t, d, b, h} */
  IR_RECURRENT_OUT_HIDDEN = 1,   /* optional {d, b, h} */
  IR_RECURRENT_OUT_CELL = 2,     /* optional {d, b, h} */
  IR_RECURRENT_OUTPUT_COUNT = 3
} ir_recurrent_slot;

typedef struct ir_recurrence {
  enum { IR_RNN, IR_GRU, IR_LSTM } cell;
  pml_recurrent_direction direction;
  bool linear_before_reset, couple_input_forget;
  float clip; /* IR_LSTM; infinity for none */
  /* By direction: F, G and Q, as far as the cell has them. They read IR_RESULT and no operand. */
  const ir_expression *activations[2][3];
} ir_recurrence;

typedef enum ir_attention_slot {
  IR_ATTENTION_QUERY,   /* {b, h, m, d} */
  IR_ATTENTION_KEY,     /* {b, g, n, d}; g divides h */
  IR_ATTENTION_VALUE,   /* {b, g, n, e} */
  IR_ATTENTION_MASK,    /* optional {b, h, m, n} */
  IR_ATTENTION_LENGTHS, /* optional int32 {b, 1, 1, 1}, not yet clamped */
  IR_ATTENTION_OFFSETS, /* optional int32 {b, 1, 1, 1}; absent unless a window is limited */
  IR_ATTENTION_INPUT_COUNT
} ir_attention_slot;

typedef struct ir_attention {
  double scale;
  float soft_cap;                     /* 0 for none */
  uint32_t left_window, right_window; /* PML_NONE is unlimited */
  bool zeroes_nan_rows; /* a softmax that is NaN, as when no key is seen, counts as 0 */
} ir_attention;

typedef struct ir_step {
  ir_step_kind kind;
  uint32_t input_count, output_count;
  ir_view *inputs, *outputs;

  /* A map's body, or the epilogue of a matmul, convolution or normalization, which is at least
   * IR_RESULT. Its type is the register type of outputs[0]. Other steps have none. */
  ir_expression expression;

  union {
    ir_window window;
    ir_blocks blocks;
    ir_reduction reduction;
    ir_normalization normalization;
    ir_indexing indexing;
    ir_recurrence recurrence;
    ir_attention attention;
    uint32_t table_starts[PML_MAX_RANK]; /* IR_RESAMPLE; PML_NONE where an axis passes through */
    float roi_scale;
    ir_roi_align roi_align;
    bool smallest_first; /* IR_TOP_K */
    struct {
      bool product, exclusive;
    } scan;
    struct {
      const void *bytes;
      uint64_t size;
      uint32_t source; /* the buffer that the bytes stand for */
    } load;
    /* IR_CUSTOM: with the views, all that decides the result, since it keys shared weights. */
    uint32_t variant[8];
  };

  /* The graph nodes that it came from; ir_describe_step lists them. */
  struct ir_origin *origin;

  void *kernel; /* the provider's */
} ir_step;

/* Of a matmul or a convolution. */
static inline ir_product_form ir_product_form_of(const ir_step *step) {
  return step->input_count == IR_PRODUCT_INPUT_COUNT ? IR_PRODUCT_BLOCKWISE
         : step->input_count > IR_PRODUCT_B_ZERO     ? IR_PRODUCT_INTEGER
                                                     : IR_PRODUCT_FLOAT;
}

/* Whether the step is of that kind, IR_MATMUL or IR_CONVOLUTION, and multiplies floats. */
static inline bool ir_step_is_float_product(const ir_step *step, ir_step_kind kind) {
  return step->kind == kind && ir_product_form_of(step) == IR_PRODUCT_FLOAT;
}

/* Whether a matmul's input runs along k where the output has its rows, as b does. */
static inline bool ir_matmul_input_is_right(const ir_step *step, uint32_t slot) {
  return slot == IR_PRODUCT_B || (slot > IR_PRODUCT_B && slot < step->input_count &&
                                  ir_product_form_of(step) == IR_PRODUCT_BLOCKWISE);
}

/* Inputs, then the expression's operands. Some may be absent, or counters. */
static inline uint32_t ir_step_read_count(const ir_step *step) {
  return step->input_count + step->expression.operand_count;
}

static inline ir_view *ir_step_read(const ir_step *step, uint32_t index) {
  return index < step->input_count ? &step->inputs[index]
                                   : &step->expression.operands[index - step->input_count];
}

/* What a step reads, then its outputs. */
static inline uint32_t ir_step_view_count(const ir_step *step) {
  return ir_step_read_count(step) + step->output_count;
}

static inline ir_view *ir_step_view(const ir_step *step, uint32_t index) {
  uint32_t read_count = ir_step_read_count(step);
  return index < read_count ? ir_step_read(step, index) : &step->outputs[index - read_count];
}

/* Whether the view is a gather's or scatter's table, which indices lead away from its elements. */
bool ir_step_is_table(const ir_step *step, const ir_view *view);

static inline bool ir_step_is_indices(const ir_step *step, const ir_view *view) {
  return (step->kind == IR_GATHER || step->kind == IR_SCATTER) && view == &step->inputs[1];
}

/* A map that only moves elements, with no change of type. */
bool ir_step_is_copy(const ir_step *step);

/* The bytes [first, end) of its buffer that one of the step's views can touch, indexing included.
 */
void ir_step_byte_range(const ir_step *step, const ir_view *view, uint64_t *out_first,
                        uint64_t *out_end);

/* Lower case, as "matmul". */
const char *ir_step_kind_name(ir_step_kind kind);

/* Of the plain algorithm. */
uint64_t ir_step_flops(const ir_step *step);
uint64_t ir_step_bytes(const ir_step *step);

#endif
