/* The operator table: one row each, in order of type value. */
#include <stdlib.h>

#include <portml/provider.h>

#include "base/numeric.h"
#include "core/operators/field_lists.h"
#include "core/operators/rules.h"

/* A family and its traits. */
#define OF(family) PML_FAMILY_##family, 0
#define MAP PML_FAMILY_ELEMENT_WISE, PML_OPERATOR_IN_PLACE
#define CLAMP PML_FAMILY_ELEMENT_WISE, (PML_OPERATOR_IN_PLACE | PML_OPERATOR_FUSABLE)
#define CONVERSION OF(ELEMENT_WISE)
#define SLOPED PML_FAMILY_ACTIVATION, PML_OPERATOR_IN_PLACE
#define GATE PML_FAMILY_ACTIVATION, (PML_OPERATOR_IN_PLACE | PML_OPERATOR_FUSABLE)

#define ALL WHOLE_BYTE_TYPES
#define FLOATS FLOAT_TYPES
#define INTEGERS PML_INTEGER_TYPES
#define UNSIGNED PML_UNSIGNED_TYPES
#define NEGATABLE (FLOATS | PML_SIGNED_TYPES)
#define QUANTIZABLE (FLOATS | PML_TYPE_BIT(PML_INT32))
#define DEQUANTIZABLE (QUANTIZED_TYPES | PML_TYPE_BIT(PML_INT32) | PML_TYPE_BIT(PML_UINT32))

#define FIELD_ARRAY(desc, fields) ((const pml_field_schema[]){fields(pml_##desc##_desc)})
#define ROW(...) ROW_SINCE(0, __VA_ARGS__)

/* For an operator that came with a later minor version of the provider ABI. */
#define ROW_SINCE(minor, type, desc, name, fields, family, traits, types, rule, summary)           \
  {                                                                                                \
    {sizeof(pml_operator_schema),                                                                  \
     PML_OPERATOR_##type,                                                                          \
     name,                                                                                         \
     summary,                                                                                      \
     family,                                                                                       \
     traits,                                                                                       \
     types,                                                                                        \
     PML_MAKE_ABI_VERSION(1, minor),                                                               \
     sizeof(pml_##desc##_desc),                                                                    \
     COUNT_OF(FIELD_ARRAY(desc, fields##_FIELDS)),                                                 \
     FIELD_ARRAY(desc, fields##_FIELDS)},                                                          \
        rule                                                                                       \
  }

static const operator_row rows[] = {
    ROW(ELEMENT_WISE_IDENTITY, element_wise_identity, "Identity", SCALED, MAP, ALL,
        rule_element_wise, "x; with strides it transposes or broadcasts"),
    ROW(ELEMENT_WISE_ABS, element_wise_abs, "Abs", SCALED, MAP, ALL, rule_element_wise, "abs(x)"),
    ROW(ELEMENT_WISE_ACOS, element_wise_acos, "ACos", SCALED, MAP, FLOATS, rule_element_wise,
        "acos(x)"),
    ROW(ELEMENT_WISE_ADD, element_wise_add, "Add", BINARY, MAP, ALL, rule_element_wise, "a + b"),
    ROW(ELEMENT_WISE_ASIN, element_wise_asin, "ASin", SCALED, MAP, FLOATS, rule_element_wise,
        "asin(x)"),
    ROW(ELEMENT_WISE_ATAN, element_wise_atan, "ATan", SCALED, MAP, FLOATS, rule_element_wise,
        "atan(x)"),
    ROW(ELEMENT_WISE_CEIL, element_wise_ceil, "Ceil", SCALED, MAP, FLOATS, rule_element_wise,
        "x rounded up"),
    ROW(ELEMENT_WISE_CLIP, element_wise_clip, "Clip", CLIP, CLAMP, ALL, rule_element_wise,
        "min(max, max(min, x))"),
    ROW(ELEMENT_WISE_COS, element_wise_cos, "Cos", SCALED, MAP, FLOATS, rule_element_wise,
        "cos(x)"),
    ROW(ELEMENT_WISE_DIVIDE, element_wise_divide, "Divide", BINARY, MAP, ALL, rule_element_wise,
        "a / b; integers truncate"),
    ROW(ELEMENT_WISE_EXP, element_wise_exp, "Exp", SCALED, MAP, FLOATS, rule_element_wise, "e^x"),
    ROW(ELEMENT_WISE_FLOOR, element_wise_floor, "Floor", SCALED, MAP, FLOATS, rule_element_wise,
        "x rounded down"),
    ROW(ELEMENT_WISE_LOG, element_wise_log, "Log", SCALED, MAP, FLOATS, rule_element_wise, "ln(x)"),
    ROW(ELEMENT_WISE_LOGICAL_AND, element_wise_logical_and, "LogicalAnd", BINARY, MAP, TRUTH_TYPES,
        rule_element_wise, "a and b"),
    ROW(ELEMENT_WISE_LOGICAL_EQUALS, element_wise_logical_equals, "LogicalEquals", BINARY,
        CONVERSION, ALL, rule_predicate, "Whether a = b"),
    ROW(ELEMENT_WISE_LOGICAL_GREATER_THAN, element_wise_logical_greater_than, "LogicalGreaterThan",
        BINARY, CONVERSION, ALL, rule_predicate, "Whether a > b"),
    ROW(ELEMENT_WISE_LOGICAL_LESS_THAN, element_wise_logical_less_than, "LogicalLessThan", BINARY,
        CONVERSION, ALL, rule_predicate, "Whether a < b"),
    ROW(ELEMENT_WISE_LOGICAL_NOT, element_wise_logical_not, "LogicalNot", UNARY, MAP, TRUTH_TYPES,
        rule_element_wise, "not x"),
    ROW(ELEMENT_WISE_LOGICAL_OR, element_wise_logical_or, "LogicalOr", BINARY, MAP, TRUTH_TYPES,
        rule_element_wise, "a or b"),
    ROW(ELEMENT_WISE_LOGICAL_XOR, element_wise_logical_xor, "LogicalXor", BINARY, MAP, TRUTH_TYPES,
        rule_element_wise, "a or b, but not both"),
    ROW(ELEMENT_WISE_MAX, element_wise_max, "Max", BINARY, MAP, ALL, rule_element_wise,
        "max(a, b)"),
    ROW(ELEMENT_WISE_MEAN, element_wise_mean, "Mean", BINARY, MAP, ALL, rule_element_wise,
        "(a + b) / 2"),
    ROW(ELEMENT_WISE_MIN, element_wise_min, "Min", BINARY, MAP, ALL, rule_element_wise,
        "min(a, b)"),
    ROW(ELEMENT_WISE_MULTIPLY, element_wise_multiply, "Multiply", BINARY, MAP, ALL,
        rule_element_wise, "a * b"),
    ROW(ELEMENT_WISE_POW, element_wise_pow, "Pow", POW, MAP, ALL, rule_pow, "x^exponent"),
    ROW(ELEMENT_WISE_CONSTANT_POW, element_wise_constant_pow, "ConstantPow", CONSTANT_POW, MAP, ALL,
        rule_element_wise, "x^exponent, with one exponent for all"),
    ROW(ELEMENT_WISE_RECIP, element_wise_recip, "Recip", SCALED, MAP, FLOATS, rule_element_wise,
        "1 / x"),
    ROW(ELEMENT_WISE_SIN, element_wise_sin, "Sin", SCALED, MAP, FLOATS, rule_element_wise,
        "sin(x)"),
    ROW(ELEMENT_WISE_SQRT, element_wise_sqrt, "Sqrt", SCALED, MAP, FLOATS, rule_element_wise,
        "sqrt(x)"),
    ROW(ELEMENT_WISE_SUBTRACT, element_wise_subtract, "Subtract", BINARY, MAP, ALL,
        rule_element_wise, "a - b"),
    ROW(ELEMENT_WISE_TAN, element_wise_tan, "Tan", SCALED, MAP, FLOATS, rule_element_wise,
        "tan(x)"),
    ROW(ELEMENT_WISE_THRESHOLD, element_wise_threshold, "Threshold", THRESHOLD, MAP, ALL,
        rule_element_wise, "max(x, min)"),
    ROW(ELEMENT_WISE_QUANTIZE_LINEAR, element_wise_quantize_linear, "QuantizeLinear", QUANTIZATION,
        CONVERSION, QUANTIZABLE, rule_quantize, "round(x / scale) + zero_point, saturated"),
    ROW(ELEMENT_WISE_DEQUANTIZE_LINEAR, element_wise_dequantize_linear, "DequantizeLinear",
        QUANTIZATION, CONVERSION, DEQUANTIZABLE, rule_dequantize, "(x - zero_point) * scale"),
    ROW(ACTIVATION_ELU, activation_elu, "ActivationElu", ALPHA, GATE, FLOATS, rule_element_wise,
        "x if x > 0, else alpha * (e^x - 1)"),
    ROW(ACTIVATION_HARDMAX, activation_hardmax, "ActivationHardmax", UNARY, OF(ACTIVATION), FLOATS,
        rule_rows, "1 at the first maximum and 0 elsewhere, along the last axis"),
    ROW(ACTIVATION_HARD_SIGMOID, activation_hard_sigmoid, "ActivationHardSigmoid", ALPHA_BETA, GATE,
        FLOATS, rule_element_wise, "alpha * x + beta, clamped to [0, 1]"),
    ROW(ACTIVATION_IDENTITY, activation_identity, "ActivationIdentity", UNARY, GATE, ALL,
        rule_element_wise, "x"),
    ROW(ACTIVATION_LEAKY_RELU, activation_leaky_relu, "ActivationLeakyRelu", ALPHA, GATE, FLOATS,
        rule_element_wise, "x if x >= 0, else alpha * x"),
    ROW(ACTIVATION_LINEAR, activation_linear, "ActivationLinear", ALPHA_BETA, GATE, FLOATS,
        rule_element_wise, "alpha * x + beta"),
    ROW(ACTIVATION_LOG_SOFTMAX, activation_log_softmax, "ActivationLogSoftmax", UNARY,
        OF(ACTIVATION), FLOATS, rule_rows, "x - ln(sum(e^x)) along the last axis"),
    ROW(ACTIVATION_PARAMETERIZED_RELU, activation_parameterized_relu, "ActivationParameterizedRelu",
        SLOPE, SLOPED, ALL, rule_element_wise, "x if x >= 0, else slope * x"),
    ROW(ACTIVATION_PARAMETRIC_SOFTPLUS, activation_parametric_softplus,
        "ActivationParametricSoftplus", ALPHA_BETA, GATE, FLOATS, rule_element_wise,
        "alpha * ln(1 + e^(beta * x))"),
    ROW(ACTIVATION_RELU, activation_relu, "ActivationRelu", UNARY, GATE, ALL, rule_element_wise,
        "max(0, x)"),
    ROW(ACTIVATION_SCALED_ELU, activation_scaled_elu, "ActivationScaledElu", SCALED_ELU, GATE,
        FLOATS, rule_element_wise, "gamma * x if x > 0, else gamma * alpha * (e^x - 1)"),
    ROW(ACTIVATION_SCALED_TANH, activation_scaled_tanh, "ActivationScaledTanh", ALPHA_BETA, GATE,
        FLOATS, rule_element_wise, "alpha * tanh(beta * x)"),
    ROW(ACTIVATION_SIGMOID, activation_sigmoid, "ActivationSigmoid", UNARY, GATE, FLOATS,
        rule_element_wise, "1 / (1 + e^-x)"),
    ROW(ACTIVATION_SOFTMAX, activation_softmax, "ActivationSoftmax", UNARY, OF(ACTIVATION), FLOATS,
        rule_rows, "e^x / sum(e^x) along the last axis"),
    ROW(ACTIVATION_SOFTPLUS, activation_softplus, "ActivationSoftplus", SOFTPLUS, GATE, FLOATS,
        rule_softplus, "ln(1 + e^(steepness * x)) / steepness"),
    ROW(ACTIVATION_SOFTSIGN, activation_softsign, "ActivationSoftsign", UNARY, GATE, FLOATS,
        rule_element_wise, "x / (1 + abs(x))"),
    ROW(ACTIVATION_TANH, activation_tanh, "ActivationTanh", UNARY, GATE, FLOATS, rule_element_wise,
        "tanh(x)"),
    ROW(ACTIVATION_THRESHOLDED_RELU, activation_thresholded_relu, "ActivationThresholdedRelu",
        ALPHA, GATE, FLOATS, rule_element_wise, "x if x > alpha, else 0"),
    ROW(CONVOLUTION, convolution, "Convolution", CONVOLUTION, OF(CONVOLUTION), FLOATS,
        rule_convolution,
        "Grouped convolution over 1 to 3 axes; the backward direction is its transpose"),
    ROW(GEMM, gemm, "Gemm", GEMM, OF(GEMM), FLOATS, rule_gemm,
        "activation(alpha * a b + beta * c), for each batch of matrices"),
    ROW(REDUCE, reduce, "Reduce", REDUCE, OF(REDUCTION), ALL, rule_reduce,
        "The function over the axes, each of which keeps size 1"),
    ROW(AVERAGE_POOLING, average_pooling, "AveragePooling", AVERAGE_POOLING, OF(POOLING), FLOATS,
        rule_pooling, "The mean of each window"),
    ROW(LP_POOLING, lp_pooling, "LpPooling", LP_POOLING, OF(POOLING), FLOATS, rule_pooling,
        "sum(abs(x)^p)^(1 / p) over each window"),
    ROW(MAX_POOLING, max_pooling, "MaxPooling", POOLING, OF(POOLING), ALL, rule_pooling,
        "The maximum of each window"),
    ROW(ROI_POOLING, roi_pooling, "RoiPooling", ROI_POOLING, OF(POOLING), FLOATS, rule_roi_pooling,
        "The maximum of each bin of each region; a region is batch, x1, y1, x2, y2"),
    ROW(SLICE, slice, "Slice", SLICE, OF(DATA_MOVEMENT), ALL, rule_slice,
        "y[i] = x[offsets + i * strides]"),
    ROW(CAST, cast, "Cast", UNARY, CONVERSION, ALL, rule_cast, "x in the output's type"),
    ROW(SPLIT, split, "Split", SPLIT, OF(DATA_MOVEMENT), ALL, rule_split,
        "Consecutive pieces of the input along the axis"),
    ROW(JOIN, join, "Join", JOIN, OF(DATA_MOVEMENT), ALL, rule_join,
        "The inputs, one after another along the axis"),
    ROW(PADDING, padding, "Padding", PADDING, OF(DATA_MOVEMENT), ALL, rule_padding,
        "The input with elements added at both ends of each axis"),
    ROW(VALUE_SCALE_2D, value_scale_2d, "ValueScale2D", VALUE_SCALE_2D, OF(NORMALIZATION), FLOATS,
        rule_value_scale, "x * scale + bias[channel]"),
    ROW(UPSAMPLE_2D, upsample_2d, "Upsample2D", UPSAMPLE_2D, OF(RESAMPLING), ALL, rule_upsample,
        "Enlarges the last two axes by whole factors, sampling at pixel centres"),
    ROW(GATHER, gather, "Gather", GATHER, OF(INDEXING), ALL, rule_gather,
        "y[outer, j, inner] = x[outer, indices[j], inner]"),
    ROW(SPACE_TO_DEPTH, space_to_depth, "SpaceToDepth", BLOCK, OF(DATA_MOVEMENT), ALL,
        rule_space_to_depth,
        "Moves each square block of pixels into channels, in depth-column-row order"),
    ROW(DEPTH_TO_SPACE, depth_to_space, "DepthToSpace", BLOCK, OF(DATA_MOVEMENT), ALL,
        rule_depth_to_space, "The inverse of SpaceToDepth"),
    ROW(TILE, tile, "Tile", TILE, OF(DATA_MOVEMENT), ALL, rule_tile,
        "Whole copies of the input: y[i] = x[i mod size]"),
    ROW(TOP_K, top_k, "TopK", TOP_K, OF(REDUCTION), ALL, rule_top_k,
        "The k largest values along the axis, sorted, and their positions"),
    ROW(BATCH_NORMALIZATION, batch_normalization, "BatchNormalization", BATCH_NORMALIZATION,
        OF(NORMALIZATION), FLOATS, rule_normalization,
        "activation(scale * (x - mean) / sqrt(variance + epsilon) + bias)"),
    ROW(MEAN_VARIANCE_NORMALIZATION, mean_variance_normalization, "MeanVarianceNormalization",
        MEAN_VARIANCE, OF(NORMALIZATION), FLOATS, rule_image_normalization,
        "BatchNormalization by each image's own statistics, per channel or across them"),
    ROW(LOCAL_RESPONSE_NORMALIZATION, local_response_normalization, "LocalResponseNormalization",
        LOCAL_RESPONSE, OF(NORMALIZATION), FLOATS, rule_local_response,
        "x / (bias + alpha / local_size * sum(x^2))^beta, summing over neighbours"),
    ROW(LP_NORMALIZATION, lp_normalization, "LpNormalization", LP_NORMALIZATION, OF(NORMALIZATION),
        FLOATS, rule_lp_normalization,
        "x / max(norm, epsilon), with the L1 or L2 norm along the axis"),
    ROW(RNN, rnn, "Rnn", RNN, OF(RECURRENT), FLOATS, rule_recurrent, "A plain recurrent layer"),
    ROW(LSTM, lstm, "Lstm", LSTM, OF(RECURRENT), FLOATS, rule_recurrent,
        "A long short-term memory layer, with gates in the order i, o, f, c"),
    ROW(GRU, gru, "Gru", GRU, OF(RECURRENT), FLOATS, rule_recurrent,
        "A gated recurrent layer, with gates in the order z, r, h"),
    ROW(ELEMENT_WISE_SIGN, element_wise_sign, "Sign", UNARY, MAP, ALL, rule_element_wise,
        "-1, 0 or 1 by the sign of x"),
    ROW(ELEMENT_WISE_IS_NAN, element_wise_is_nan, "IsNaN", UNARY, CONVERSION, FLOATS,
        rule_predicate, "Whether x is NaN"),
    ROW(ELEMENT_WISE_ERF, element_wise_erf, "Erf", SCALED, MAP, FLOATS, rule_element_wise,
        "erf(x)"),
    ROW(ELEMENT_WISE_SINH, element_wise_sinh, "Sinh", SCALED, MAP, FLOATS, rule_element_wise,
        "sinh(x)"),
    ROW(ELEMENT_WISE_COSH, element_wise_cosh, "Cosh", SCALED, MAP, FLOATS, rule_element_wise,
        "cosh(x)"),
    ROW(ELEMENT_WISE_TANH, element_wise_tanh, "Tanh", SCALED, MAP, FLOATS, rule_element_wise,
        "tanh(x)"),
    ROW(ELEMENT_WISE_ASINH, element_wise_asinh, "ASinh", SCALED, MAP, FLOATS, rule_element_wise,
        "asinh(x)"),
    ROW(ELEMENT_WISE_ACOSH, element_wise_acosh, "ACosh", SCALED, MAP, FLOATS, rule_element_wise,
        "acosh(x)"),
    ROW(ELEMENT_WISE_ATANH, element_wise_atanh, "ATanh", SCALED, MAP, FLOATS, rule_element_wise,
        "atanh(x)"),
    ROW(ELEMENT_WISE_IF, element_wise_if, "If", IF, MAP, ALL, rule_if,
        "a where the condition holds, else b"),
    ROW(ELEMENT_WISE_ADD1, element_wise_add1, "Add1", ADD1, MAP, ALL, rule_element_wise,
        "activation(a + b)"),
    ROW(ACTIVATION_SHRINK, activation_shrink, "ActivationShrink", SHRINK, GATE, FLOATS,
        rule_element_wise, "x - bias if x > threshold, x + bias if x < -threshold, else 0"),
    ROW(MAX_POOLING1, max_pooling1, "MaxPooling1", MAX_POOLING1, OF(POOLING), ALL, rule_pooling,
        "The maximum of each window, and its position in the input"),
    ROW(DIAGONAL_MATRIX, diagonal_matrix, "DiagonalMatrix", DIAGONAL, OF(FILL), ALL, rule_diagonal,
        "The value on one diagonal, and 0 elsewhere"),
    ROW(SCATTER_ELEMENTS, scatter_elements, "ScatterElements", SCATTER_ELEMENTS, OF(INDEXING), ALL,
        rule_scatter_elements,
        "The input, with updates at the places that GatherElements would read"),
    ROW(ONE_HOT, one_hot, "OneHot", ONE_HOT, OF(INDEXING), ALL, rule_one_hot,
        "The on value at each index along the axis, and the off value elsewhere"),
    ROW(RESAMPLE, resample, "Resample", RESAMPLE, OF(RESAMPLING), ALL, rule_resample,
        "Resizes each axis by its scale, sampling at pixel centres"),
    ROW(ELEMENT_WISE_BIT_SHIFT_LEFT, element_wise_bit_shift_left, "BitShiftLeft", BINARY, MAP,
        UNSIGNED, rule_element_wise, "a shifted left by b bits"),
    ROW(ELEMENT_WISE_BIT_SHIFT_RIGHT, element_wise_bit_shift_right, "BitShiftRight", BINARY, MAP,
        UNSIGNED, rule_element_wise, "a shifted right by b bits"),
    ROW(ELEMENT_WISE_ROUND, element_wise_round, "Round", ROUND, MAP, FLOATS, rule_element_wise,
        "x rounded to a whole number"),
    ROW(ELEMENT_WISE_IS_INFINITY, element_wise_is_infinity, "IsInfinity", IS_INFINITY, CONVERSION,
        FLOATS, rule_predicate, "Whether x is an infinity of the chosen sign"),
    ROW(ELEMENT_WISE_MODULUS_TRUNCATE, element_wise_modulus_truncate, "ModulusTruncate", BINARY,
        MAP, ALL, rule_element_wise, "The remainder of a / b, with the sign of a"),
    ROW(ELEMENT_WISE_MODULUS_FLOOR, element_wise_modulus_floor, "ModulusFloor", BINARY, MAP, ALL,
        rule_element_wise, "The remainder of a / b, with the sign of b"),
    ROW(FILL_VALUE_CONSTANT, fill_value_constant, "FillValueConstant", FILL_CONSTANT, OF(FILL), ALL,
        rule_element_wise, "The value, everywhere"),
    ROW(FILL_VALUE_SEQUENCE, fill_value_sequence, "FillValueSequence", FILL_SEQUENCE, OF(FILL), ALL,
        rule_element_wise, "value_start + i * value_delta, with i counted row-major"),
    ROW(CUMULATIVE_SUMMATION, cumulative_summation, "CumulativeSummation", CUMULATIVE,
        OF(REDUCTION), ALL, rule_cumulative, "Running sums along the axis"),
    ROW(GATHER_ELEMENTS, gather_elements, "GatherElements", GATHER_ELEMENTS, OF(INDEXING), ALL,
        rule_gather_elements, "y[outer, j, inner] = x[outer, indices[outer, j, inner], inner]"),
    ROW(GATHER_ND, gather_nd, "GatherND", GATHER_ND, OF(INDEXING), ALL, rule_gather_nd,
        "The blocks of the input that tuples of coordinates name"),
    ROW(SCATTER_ND, scatter_nd, "ScatterND", SCATTER_ND, OF(INDEXING), ALL, rule_scatter_nd,
        "The input, with updates at the places that GatherND would read"),
    ROW(MAX_POOLING2, max_pooling2, "MaxPooling2", MAX_POOLING2, OF(POOLING), ALL, rule_pooling,
        "The maximum of each dilated window, and its position in the input"),
    ROW(SLICE1, slice1, "Slice1", SLICE1, OF(DATA_MOVEMENT), ALL, rule_slice1,
        "Every stride-th element of a window, from its end if the stride is negative"),
    ROW(TOP_K1, top_k1, "TopK1", TOP_K1, OF(REDUCTION), ALL, rule_top_k,
        "The k largest or smallest values along the axis, sorted, and their positions"),
    ROW(DEPTH_TO_SPACE1, depth_to_space1, "DepthToSpace1", ORDERED_BLOCK, OF(DATA_MOVEMENT), ALL,
        rule_depth_to_space, "The inverse of SpaceToDepth1"),
    ROW(SPACE_TO_DEPTH1, space_to_depth1, "SpaceToDepth1", ORDERED_BLOCK, OF(DATA_MOVEMENT), ALL,
        rule_space_to_depth, "SpaceToDepth in either order"),
    ROW(MEAN_VARIANCE_NORMALIZATION1, mean_variance_normalization1, "MeanVarianceNormalization1",
        MEAN_VARIANCE1, OF(NORMALIZATION), FLOATS, rule_normalization,
        "BatchNormalization by statistics over the axes: layer, group and instance norm"),
    ROW(RESAMPLE1, resample1, "Resample1", RESAMPLE1, OF(RESAMPLING), ALL, rule_resample,
        "Resample with pixel offsets"),
    ROW(ELEMENT_WISE_BIT_AND, element_wise_bit_and, "BitAnd", BINARY, MAP, INTEGERS,
        rule_element_wise, "The bitwise and of a and b"),
    ROW(ELEMENT_WISE_BIT_OR, element_wise_bit_or, "BitOr", BINARY, MAP, INTEGERS, rule_element_wise,
        "The bitwise or of a and b"),
    ROW(ELEMENT_WISE_BIT_XOR, element_wise_bit_xor, "BitXor", BINARY, MAP, INTEGERS,
        rule_element_wise, "The bitwise exclusive or of a and b"),
    ROW(ELEMENT_WISE_BIT_NOT, element_wise_bit_not, "BitNot", UNARY, MAP, INTEGERS,
        rule_element_wise, "x with every bit flipped"),
    ROW(ELEMENT_WISE_LOGICAL_GREATER_THAN_OR_EQUAL, element_wise_logical_greater_than_or_equal,
        "LogicalGreaterThanOrEqual", BINARY, CONVERSION, ALL, rule_predicate, "Whether a >= b"),
    ROW(ELEMENT_WISE_LOGICAL_LESS_THAN_OR_EQUAL, element_wise_logical_less_than_or_equal,
        "LogicalLessThanOrEqual", BINARY, CONVERSION, ALL, rule_predicate, "Whether a <= b"),
    ROW(ACTIVATION_CELU, activation_celu, "ActivationCelu", ALPHA, GATE, FLOATS, rule_element_wise,
        "max(0, x) + min(0, alpha * (e^(x / alpha) - 1))"),
    ROW(ARGMIN, argmin, "ArgMin", ARG_EXTREME, OF(REDUCTION), ALL, rule_arg_extreme,
        "The position of the least value over the axes"),
    ROW(ARGMAX, argmax, "ArgMax", ARG_EXTREME, OF(REDUCTION), ALL, rule_arg_extreme,
        "The position of the greatest value over the axes"),
    ROW(GATHER_ND1, gather_nd1, "GatherND1", GATHER_ND1, OF(INDEXING), ALL, rule_gather_nd,
        "GatherND within each batch"),
    ROW(ELEMENT_WISE_DIFFERENCE_SQUARE, element_wise_difference_square, "DifferenceSquare", BINARY,
        MAP, ALL, rule_element_wise, "(a - b)^2"),
    ROW(CUMULATIVE_PRODUCT, cumulative_product, "CumulativeProduct", CUMULATIVE, OF(REDUCTION), ALL,
        rule_cumulative, "Running products along the axis"),
    ROW(ELEMENT_WISE_CLIP1, element_wise_clip1, "Clip1", CLIP1, CLAMP, ALL, rule_element_wise,
        "min(max, max(min, x)), with typed bounds"),
    ROW(PADDING1, padding1, "Padding1", PADDING1, OF(DATA_MOVEMENT), ALL, rule_padding,
        "Padding with a typed value"),
    ROW(ELEMENT_WISE_NEGATE, element_wise_negate, "Negate", UNARY, MAP, NEGATABLE,
        rule_element_wise, "-x"),
    ROW(ACTIVATION_GELU, activation_gelu, "ActivationGelu", UNARY, GATE, FLOATS, rule_element_wise,
        "x * (1 + erf(x / sqrt(2))) / 2"),
    ROW(ACTIVATION_SOFTMAX1, activation_softmax1, "ActivationSoftmax1", AXES, OF(ACTIVATION),
        FLOATS, rule_normalization, "e^x / sum(e^x) over the axes"),
    ROW(ACTIVATION_LOG_SOFTMAX1, activation_log_softmax1, "ActivationLogSoftmax1", AXES,
        OF(ACTIVATION), FLOATS, rule_normalization, "x - ln(sum(e^x)) over the axes"),
    ROW(ACTIVATION_HARDMAX1, activation_hardmax1, "ActivationHardmax1", AXES, OF(ACTIVATION),
        FLOATS, rule_normalization, "1 at the first maximum and 0 elsewhere, over the axes"),
    ROW(RESAMPLE2, resample2, "Resample2", RESAMPLE2, OF(RESAMPLING), ALL, rule_resample,
        "Resample1 with a rounding direction for the nearest neighbour"),
    ROW(DIAGONAL_MATRIX1, diagonal_matrix1, "DiagonalMatrix1", DIAGONAL1, OF(FILL), ALL,
        rule_diagonal, "The value on a band of diagonals, and the input or 0 elsewhere"),
    ROW(LP_POOLING1, lp_pooling1, "LpPooling1", LP_POOLING1, OF(POOLING), FLOATS, rule_pooling,
        "sum(abs(x)^p)^(1 / p) over each dilated window"),
    ROW(AVERAGE_POOLING1, average_pooling1, "AveragePooling1", AVERAGE_POOLING1, OF(POOLING),
        FLOATS, rule_pooling, "The mean of each dilated window"),
    ROW(ACTIVATION_SWISH, activation_swish, "ActivationSwish", SWISH, GATE, FLOATS,
        rule_element_wise, "x * sigmoid(sigmoid_input_scale * x)"),
    ROW(ACTIVATION_HARD_SWISH, activation_hard_swish, "ActivationHardSwish", ALPHA_BETA, GATE,
        FLOATS, rule_element_wise, "x * (alpha * x + beta, clamped to [0, 1])"),
    ROW(MEAN_VARIANCE_NORMALIZATION2, mean_variance_normalization2, "MeanVarianceNormalization2",
        MEAN_VARIANCE2, OF(NORMALIZATION), FLOATS, rule_normalization,
        "MeanVarianceNormalization1, or RMS normalization without use_mean"),
    ROW(REORDER, reorder, "Reorder", REORDER, OF(DATA_MOVEMENT), ALL, rule_reorder,
        "A copy between plain and channel-blocked layouts"),
    ROW_SINCE(1, ATTENTION, attention, "Attention", ATTENTION, PML_FAMILY_ATTENTION, 0, FLOATS,
              rule_attention,
              "softmax(scale * query key' + mask) value, over the keys that each query sees"),
};

static int compare_with_row(const void *type, const void *row) {
  pml_operator_type wanted = *(const pml_operator_type *)type;
  pml_operator_type found = ((const operator_row *)row)->schema.type;
  return (wanted > found) - (wanted < found);
}

const operator_row *operator_row_of(pml_operator_type type) {
  return bsearch(&type, rows, COUNT_OF(rows), sizeof rows[0], compare_with_row);
}

const pml_operator_schema *pml_operator_schema_at(uint32_t index) {
  return index < COUNT_OF(rows) ? &rows[index].schema : NULL;
}

const pml_operator_schema *pml_operator_schema_of(pml_operator_type type) {
  const operator_row *row = operator_row_of(type);
  return row ? &row->schema : NULL;
}

const pml_operator_schema *pml_operator_schema_named(const char *name) {
  for (size_t index = 0; name && index < COUNT_OF(rows); index++)
    if (strcmp(rows[index].schema.name, name) == 0) return &rows[index].schema;
  return NULL;
}
