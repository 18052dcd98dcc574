/* Codes of a few bits, packed into words: Pack and Unpack, and GGUF's blocks of weights. */
#include "frontends/onnx/operators/rules.h"

/* A group of digits, lowest first, makes a number of `width` bits. */
typedef struct grouping {
  uint32_t radix, size, width;
} grouping;

static grouping grouping_of(mapper *m) {
  bool by_bits = find_attribute(m, "bits");
  REQUIRE(m, !by_bits || !(find_attribute(m, "radix") || find_attribute(m, "group_size")),
          "it takes 'bits', or else 'radix' and 'group_size'");
  grouping group = {by_bits ? 1u << MIN(attribute_positive(m, "bits", 0), 9)
                            : attribute_positive(m, "radix", 0),
                    by_bits ? 1 : attribute_positive(m, "group_size", 0)};
  uint64_t numbers = 1;
  for (uint32_t i = 0; i < MIN(group.size, 64); i++)
    numbers = saturating_multiply(numbers, group.radix);
  REQUIRE(m, group.radix >= 2 && group.radix <= 256 && numbers <= INT64_MAX,
          "a code must have from 2 to 256 values, and a group must fit int64");
  group.width = 64 - (uint32_t)__builtin_clzll(numbers - 1);
  return group;
}

/* 1, radix, radix^2 and so on. */
static operand *powers_of(mapper *m, uint64_t radix, uint32_t count) {
  uint64_t *powers = NEW(m, uint64_t, count);
  for (uint32_t i = 0; i < count; i++) powers[i] = i ? powers[i - 1] * radix : 1;
  return constant(m, PML_UINT64, DIMS(count), powers);
}

/* Both work on uint64 {row, number}, with `count` digits to a number. */
static operand *to_digits(mapper *m, operand *x, uint32_t radix, uint32_t count) {
  operand *shifted = binary(m, OP(DIVIDE), insert_axis(m, x, 2), powers_of(m, radix, count));
  dims shape = DIMS(x->shape.sizes[0], checked_size(m, (int64_t)x->shape.sizes[1] * count));
  return reshape(m, with_scalar(m, OP(MODULUS_FLOOR), shifted, radix), shape);
}

static operand *from_digits(mapper *m, operand *x, uint32_t radix, uint32_t count) {
  uint32_t numbers = (uint32_t)divide_up(x->shape.sizes[1], count);
  x = extend_to(m, x, 1, EXACTLY((int64_t)numbers * count), 0);
  x = binary(m, OP(MULTIPLY), reshape(m, x, DIMS(x->shape.sizes[0], numbers, count)),
             powers_of(m, radix, count));
  return drop_axes(m, reduce(m, PML_REDUCE_SUM, x, AXIS(2)), AXIS(2));
}

enum { PACK, UNPACK };

RULE(map_packing) {
  operand *x = input_of_rank(m, 0, 1, PML_MAX_RANK);
  uint32_t axis = attribute_axis(m, -1, x), last = x->shape.rank - 1;
  grouping group = grouping_of(m);
  element_type word = variant == PACK ? attribute_type(m, "output_type", PML_UINT8) : x->type;
  REQUIRE(m, variant == UNPACK || x->type == PML_UINT8, "it cannot take %s",
          element_type_name(x->type));
  REQUIRE(m, word == PML_UINT8 || word == PML_UINT32, "a word must be uint8 or uint32");
  x = move_axis(m, x, axis, last);
  dims shape = x->shape;
  x = cast(m, reshape(m, x, DIMS(dims_product(shape, 0, last), shape.sizes[last])), PML_UINT64);
  if (variant == PACK) {
    x = to_digits(m, from_digits(m, x, group.radix, group.size), 2, group.width);
    x = cast(m, from_digits(m, x, 2, data_type_bits(word)), word);
  } else {
    uint32_t count = checked_size(m, integer_at(known_scalar(m, 1), 0));
    uint64_t bits = divide_up(count, group.size) * group.width;
    REQUIRE(m, divide_up(bits, data_type_bits(word)) == shape.sizes[last],
            "%u words do not hold just %u codes", shape.sizes[last], count);
    x = slice(m, to_digits(m, x, 2, data_type_bits(word)), 1, 0, checked_size(m, (int64_t)bits));
    x = to_digits(m, from_digits(m, x, 2, group.width), group.radix, group.size);
    x = cast(m, slice(m, x, 1, 0, count), PML_UINT8);
  }
  return move_axis(m, reshape(m, x, dims_with(shape, last, x->shape.sizes[1])), last, axis);
}

/* The functions below read {block, byte}, and give {block, value}. */

/* Fields of some bits, in runs of `run` bytes: all of a run's lowest fields, then the next. */
static operand *fields(mapper *m, operand *blocks, uint32_t start, uint32_t size, uint32_t bits,
                       uint32_t run) {
  uint32_t count = blocks->shape.sizes[0];
  operand *bytes = reshape(m, slice(m, blocks, 1, start, size), DIMS(count, size / run, 1, run));
  operand *shifts = with_scalar(m, OP(MULTIPLY), positions(m, 8 / bits), bits);
  bytes = binary(m, OP(BIT_SHIFT_RIGHT), bytes, align_at(m, cast(m, shifts, PML_UINT8), 0, 2));
  bytes = with_scalar(m, OP(BIT_AND), bytes, (1u << bits) - 1);
  return cast(m, reshape(m, bytes, DIMS(count, size * 8 / bits)), PML_FLOAT32);
}

static operand *half_at(mapper *m, operand *blocks, uint32_t start) {
  operand *high = cast(m, slice(m, blocks, 1, start + 1, 1), PML_UINT16);
  operand *bits = binary(m, OP(BIT_OR), with_scalar(m, OP(BIT_SHIFT_LEFT), high, 8),
                         cast(m, slice(m, blocks, 1, start, 1), PML_UINT16));
  return widen(m, bit_cast(m, bits, PML_FLOAT16));
}

static operand *looked_up(mapper *m, const float *table, uint32_t count, operand *codes) {
  return gather(m, constant(m, PML_FLOAT32, DIMS(count), table), 0, cast(m, codes, PML_INT32));
}

/* In the order of the rule's list. */
typedef enum block_format { Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q8_1, IQ4_NL, MXFP4, Q2_K } block_format;

static operand *decode_plain(mapper *m, operand *blocks, block_format format) {
  bool has_offset = format == Q4_1 || format == Q5_1, has_fifth_bit = format >= Q5_0;
  uint32_t start = has_offset ? 4 : 2;
  operand *codes = fields(m, blocks, start + 4 * has_fifth_bit, 16, 4, 16);
  if (has_fifth_bit)
    codes = binary(m, OP(ADD), codes,
                   with_scalar(m, OP(MULTIPLY), fields(m, blocks, start, 4, 1, 1), 16));
  if (!has_offset) codes = with_scalar(m, OP(SUBTRACT), codes, has_fifth_bit ? 16 : 8);
  operand *values = binary(m, OP(MULTIPLY), half_at(m, blocks, 0), codes);
  return has_offset ? binary(m, OP(ADD), values, half_at(m, blocks, 2)) : values;
}

static operand *decode_microscaled(mapper *m, operand *blocks) {
  static const float doubled[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  float *scales = NEW(m, float, 256);
  for (uint32_t i = 0; i < 256; i++) scales[i] = i ? 2 * scales[i - 1] : 0x1p-128f;
  return binary(m, OP(MULTIPLY), looked_up(m, scales, 256, slice(m, blocks, 1, 0, 1)),
                looked_up(m, doubled, 16, fields(m, blocks, 1, 16, 4, 16)));
}

static operand *decode_two_bits(mapper *m, operand *blocks) {
  operand *factors = fields(m, blocks, 0, 16, 4, 16);
  operand *scales = binary(m, OP(MULTIPLY), half_at(m, blocks, 80), slice(m, factors, 1, 0, 16));
  operand *offsets = binary(m, OP(MULTIPLY), half_at(m, blocks, 82), slice(m, factors, 1, 16, 16));
  operand *codes =
      reshape(m, fields(m, blocks, 16, 64, 2, 32), DIMS(blocks->shape.sizes[0], 16, 16));
  return binary(m, OP(SUBTRACT), binary(m, OP(MULTIPLY), insert_axis(m, scales, 2), codes),
                insert_axis(m, offsets, 2));
}

static operand *decode(mapper *m, operand *blocks, block_format format) {
  static const float levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                 1,    13,   25,  38,  53,  69,  89,  113};
  operand *codes;
  switch (format) {
    case Q8_0:
    case Q8_1:
      codes = cast(m, slice(m, blocks, 1, format == Q8_0 ? 2 : 4, 32), PML_INT8);
      return binary(m, OP(MULTIPLY), half_at(m, blocks, 0), cast(m, codes, PML_FLOAT32));
    case IQ4_NL:
      codes = looked_up(m, levels, 16, fields(m, blocks, 2, 16, 4, 16));
      return binary(m, OP(MULTIPLY), half_at(m, blocks, 0), codes);
    case MXFP4: return decode_microscaled(m, blocks);
    case Q2_K: return decode_two_bits(m, blocks);
    default: return decode_plain(m, blocks, format);
  }
}

RULE(map_dequantize_packed) {
  static const uint32_t block_bytes[] = {18, 20, 22, 24, 34, 36, 18, 17, 84};
  required_attribute(m, "format", ONNX_STRING);
  block_format format = attribute_choice(m, "format");
  operand *bytes = input_of_rank(m, 0, 1, 1);
  operand *result = new_operand(m, attribute_type(m, "output_dtype", PML_FLOAT32),
                                dims_from(m, required_integers(m, "shape", PML_NONE)));
  uint32_t length = format == Q2_K ? 256 : 32, count = count_of(result) / length;
  dims shape = result->shape;
  REQUIRE(m,
          bytes->type == PML_UINT8 && shape.rank && shape.sizes[shape.rank - 1] % length == 0 &&
              count_of(bytes) == (uint64_t)count * block_bytes[format],
          "'%s' must be uint8, with %u for each %u values of a row of shape %s",
          m->call->node->inputs[0], block_bytes[format], length, dims_text(m, shape));
  if (!count) return result;
  operand *values = decode(m, reshape(m, bytes, DIMS(count, block_bytes[format])), format);
  return cast(m, reshape(m, values, shape), result->type);
}

const onnx_rule packing_rules[] = {
    {"DequantizePacked", 29, 29, "x",
     "format=gguf:q4_0|gguf:q4_1|gguf:q5_0|gguf:q5_1|gguf:q8_0|gguf:q8_1|gguf:iq4_nl|gguf:mxfp4|"
     "gguf:q2_k output_dtype=1|10|11|16 shape",
     map_dequantize_packed},
    {"Pack", 29, 29, "X", "axis bits group_size output_type=TYPE radix", map_packing, PACK},
    {"Unpack", 29, 29, "X count", "axis bits group_size radix", map_packing, UNPACK},
    {NULL},
};
