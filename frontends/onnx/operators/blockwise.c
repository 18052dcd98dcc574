/* The weights of ONNX Runtime's own domain that have a scale for each block. */
#include <inttypes.h>

#include "frontends/onnx/mapping/packed.h"
#include "frontends/onnx/operators/integer.h"
#include "frontends/onnx/operators/rules.h"

static uint32_t block_size_of(mapper *m, uint32_t slot, uint32_t fallback) {
  int64_t size = attribute_int(m, "block_size", fallback);
  REQUIRE(m, size >= 16 && size <= 1 << 30 && !(size & (size - 1)),
          "'%s' has blocks of %" PRId64 ", but their size must be a power of two from 16",
          input_name(m, slot), size);
  return (uint32_t)size;
}

/* Older tools wrote these as lists, so only the number of elements counts. */
static operand *table_at(mapper *m, uint32_t slot, element_type type, dims shape) {
  operand *x = input_at(m, slot);
  require_exact(m, x->shape, ALL_AXES);
  REQUIRE(m, x->type == type, "'%s' is %s, not %s", input_name(m, slot), element_type_name(x->type),
          element_type_name(type));
  uint64_t count = shape_element_count(shape.rank, shape.sizes);
  REQUIRE(m, count_of(x) == count, "'%s' has %u elements, but its blocks need %" PRIu64 ", as %s",
          input_name(m, slot), count_of(x), count, dims_text(m, shape));
  return reshape(m, x, shape);
}

/* Zero points of `shape`, with each row packed into bytes. Without them, the middle value is 0. */
static operand *packed_zeros(mapper *m, uint32_t slot, uint32_t bits, dims shape) {
  if (!optional_input(m, slot))
    return scalar_of(m, bits == 4 ? UNPACKED_UINT4 : PML_UINT8, 1 << (bits - 1));
  uint32_t last = shape.rank - 1, count = shape.sizes[last];
  dims bytes = dims_with(shape, last, (uint32_t)divide_up(count, 8 / bits));
  return bit_fields(m, table_at(m, slot, PML_UINT8, bytes), bits, count);
}

enum { ROWS, WEIGHTS, SCALES, ZEROS, GROUPS, BIAS };

/* The order that brings the terms of each block together. Null if that is their own, and sets
 * `out_even` unless some block would overflow. */
static operand *order_of_groups(mapper *m, const operand *groups, uint32_t block_size,
                                bool *out_even) {
  uint32_t depth = count_of(groups), *filled_to = NEW(m, uint32_t, divide_up(depth, block_size));
  int32_t *order = NEW(m, int32_t, depth);
  bool moved = false;
  for (uint32_t term = 0; term < depth; term++) {
    uint64_t group = (uint64_t)integer_at(groups, term),
             place = group * block_size + filled_to[group];
    if (filled_to[group]++ == block_size || place >= depth) return NULL;
    order[place] = (int32_t)term;
    moved |= place != term;
  }
  *out_even = true;
  return moved ? constant(m, PML_INT32, DIMS(depth), order) : NULL;
}

/* With g_idx, each term names its block. */
static operand *grouped_product(mapper *m, operand *a, quantized b, bool allow_int8_a) {
  uint32_t depth = b.values->shape.sizes[1];
  operand *groups = in_range(m, "block", table_at(m, GROUPS, PML_INT32, DIMS(depth)),
                             up_to(b.by.scale->shape.sizes[1] - 1LL));
  bool even = false;
  operand *order = groups->data ? order_of_groups(m, groups, b.by.block_size, &even) : NULL;
  if (order) {
    uint32_t last = a->shape.rank - 1;
    require_exact(m, a->shape, AXIS(last));
    REQUIRE(m, a->shape.sizes[last] == depth, "'%s' must have rows of %u", input_name(m, ROWS),
            depth);
    a = gather(m, a, last, order);
    b.values = gather(m, b.values, 1, order);
  } else if (!even) {
    b.by.scale = gather(m, b.by.scale, 1, groups);
    if (b.by.zero->shape.rank) b.by.zero = gather(m, b.by.zero, 1, groups);
    b.by.block_size = 1;
  }
  return blockwise_matmul(m, a, b, allow_int8_a && even);
}

static quantized read_weights(mapper *m, element_type real) {
  uint32_t depth = attribute_positive(m, "K", 0), bits = attribute_positive(m, "bits", 4);
  uint32_t block_size = block_size_of(m, WEIGHTS, 0);
  dims blocks = DIMS(attribute_positive(m, "N", 0), (uint32_t)divide_up(depth, block_size));
  uint32_t row_size = checked_size(m, (int64_t)blocks.sizes[1] * block_size / (8 / bits));
  operand *values =
      bit_fields(m, table_at(m, WEIGHTS, PML_UINT8, dims_with(blocks, 1, row_size)), bits, depth);
  operand *scale = table_at(m, SCALES, real, blocks), *zero = optional_input(m, ZEROS);
  zero = zero && is_float(zero) ? table_at(m, ZEROS, real, blocks)
                                : packed_zeros(m, ZEROS, bits, blocks);
  return (quantized){values, {values->type, scale, zero, block_size, 1}};
}

FLEXIBLE_RULE(map_blockwise_matmul) {
  enum { INT8_ACCURACY = 4 };
  operand *a = input_of_rank(m, ROWS, 1, PML_MAX_RANK), *y;
  uint32_t columns = attribute_positive(m, "N", 0);
  bool allow_int8_a = attribute_int(m, "accuracy_level", 0) == INT8_ACCURACY;
  if (!count_of(input_at(m, WEIGHTS))) /* which stands for a projection that is left out */
    y = filled(m, a->type, dims_with(a->shape, a->shape.rank - 1, columns), 0);
  else
    y = (optional_input(m, GROUPS) ? grouped_product : blockwise_matmul)(
        m, a, read_weights(m, a->type), allow_int8_a);
  if (!optional_input(m, BIAS)) return y;
  return binary(m, OP(ADD), y, table_at(m, BIAS, a->type, DIMS(columns)));
}

/* The codes of bitsandbytes, FP4 and NF4, are unevenly spaced, and so become float weights. */
FLEXIBLE_RULE(map_coded_matmul) {
  static const float codes[2][16] = {
      {0, 1.0f / 192, 2.0f / 3, 1, 1.0f / 3, 0.5f, 1.0f / 6, 0.25f, -0.0f, -1.0f / 192, -2.0f / 3,
       -1, -1.0f / 3, -0.5f, -1.0f / 6, -0.25f},
      {-1, -0.6961928f, -0.52507305f, -0.3949175f, -0.28444138f, -0.18477343f, -0.091050036f, 0,
       0.0795803f, 0.1609302f, 0.2461123f, 0.33791524f, 0.44070983f, 0.562617f, 0.72295684f, 1}};
  operand *a = input_at(m, ROWS);
  dims shape = DIMS(attribute_positive(m, "N", 0), attribute_positive(m, "K", 0));
  uint32_t count = count_of(new_operand(m, a->type, shape)),
           block_size = block_size_of(m, WEIGHTS, 0);
  operand *bytes = table_at(m, WEIGHTS, PML_UINT8, DIMS((uint32_t)divide_up(count, 2), 1));
  operand *pairs =
      join(m, 1,
           OPERANDS(with_scalar(m, OP(DIVIDE), bytes, 16), with_scalar(m, OP(BIT_AND), bytes, 15)));
  operand *indices = slice(m, reshape(m, pairs, DIMS(count_of(pairs))), 0, 0, count);
  operand *table = constant(m, PML_FLOAT32, DIMS(16), codes[attribute_int(m, "quant_type", 0)]);
  operand *peaks = table_at(m, SCALES, a->type, DIMS((uint32_t)divide_up(count, block_size), 1));
  peaks = broadcast(m, peaks, dims_with(peaks->shape, 1, block_size));
  operand *weights =
      binary(m, OP(MULTIPLY), gather(m, cast(m, table, a->type), 0, cast(m, indices, PML_INT32)),
             slice(m, reshape(m, peaks, DIMS(count_of(peaks))), 0, 0, count));
  weights = reshape(m, weights, shape);
  return matmul(m, a, attribute_int(m, "transB", 1) ? move_axis(m, weights, 0, 1) : weights);
}

static quantized read_table(mapper *m) {
  enum { TABLE, INDICES };
  operand *values = input_of_rank(m, TABLE, 1, PML_MAX_RANK);
  require_exact(m, values->shape, ALL_AXES);
  parameter_slots slots = {SCALES, ZEROS, attribute_int(m, "quantize_axis", 1),
                           block_size_of(m, TABLE, 128)};
  if (values->type != PML_UINT8) return read_quantized(m, values, slots);
  uint32_t bits = attribute_positive(m, "bits", 4), last = values->shape.rank - 1;
  values =
      bit_fields(m, values, bits, checked_size(m, (int64_t)values->shape.sizes[last] * 8 / bits));
  slots.zero = PML_NONE;
  quantized table = read_quantized(m, values, slots);
  table.by.zero = packed_zeros(m, ZEROS, bits, input_of_rank(m, SCALES, last + 1, last + 1)->shape);
  return table;
}

/* An index that is out of range gives zeros. */
FLEXIBLE_RULE(map_blockwise_gather) {
  quantized table = read_table(m);
  operand *indices = input_at(m, 1), *rows;
  uint32_t axis = checked_axis(m, attribute_int(m, "gather_axis", 0), table.values->shape.rank);
  double size = table.values->shape.sizes[axis];
  operand *inside = binary(m, OP(LOGICAL_AND), with_scalar(m, OP(LOGICAL_LESS_THAN), indices, size),
                           with_scalar(m, OP(LOGICAL_GREATER_THAN_OR_EQUAL), indices, -size));
  if (indices->data) indices = where(m, inside, indices, scalar_of(m, indices->type, 0));
  if (table.by.block_size && table.by.block_axis == axis)
    rows = gather(m, dequantize(m, table), axis, indices);
  else
    rows = dequantize(m, gather_quantized(m, table, axis, indices));
  return where(m, align_at(m, inside, axis, rows->shape.rank), rows, scalar_of(m, rows->type, 0));
}

const onnx_rule blockwise_rules[] = {
    {"com.microsoft.GatherBlockQuantized", 1, 1, "data indices scales zero_points",
     "bits=4|8 block_size gather_axis quantize_axis", map_blockwise_gather},
    {"com.microsoft.MatMulBnb4", 1, 1, "A B absmax",
     "K N block_size quant_type=0|1 training_mode=0 transB=0|1", map_coded_matmul},
    {"com.microsoft.MatMulNBits", 1, 1, "A B scales zero_points g_idx bias",
     "K N accuracy_level=0|1|2|3|4 bits=4|8 block_size weight_prepacked=0", map_blockwise_matmul},
    {NULL},
};
