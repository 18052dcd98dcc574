/* Each rule's inferred shapes, and its messages. */
#include "base/numeric.h"
#include "tests/support/descs.h"

/* clang-format off */
#define OP(type, input) "'type':'" #type "','input':" input ","
#define PADS(start, end) "'start_padding':" start ",'end_padding':" end
#define CONVOLUTION(input, filter, direction, groups) OP(Convolution, input) "'filter':" filter \
  ",'mode':'cross_correlation','direction':'" #direction "','strides':[2,1],'dilations':[1,2]," \
  PADS("[1,0]", "[1,2]") ",'output_padding':[0,0],'group_count':" #groups
#define GEMM(a, b, trans_b) "'type':'Gemm','a':" a ",'b':" b ",'trans_a':'none','trans_b':'" \
  #trans_b "','alpha':1,'beta':1"
#define ATTENTION(key, value, cap) "'type':'Attention','query':" F32(1,6,3,8) ",'key':" key ",'value':" value ",'scale':1,'soft_cap':" #cap ",'left_window':4294967295,'right_window':0,'zeroes_nan_rows':false"
#define BLOCKWISE(b, scale, size) "'type':'BlockwiseGemm','a':" F32(2,64) ",'b':" b ",'b_scale':" scale ",'block_size':" #size ",'allow_int8_a':false"
#define POOL(input, window) OP(MaxPooling, input) "'strides':[2],'window_size':" window "," PADS("[0]", "[1]")
#define GATHER(input, indices, axis, count) OP(Gather, input) "'indices':" indices ",'axis':" #axis \
  ",'index_dimensions':" #count
#define SLICE(offsets, sizes, strides) OP(Slice1, F32(10)) "'input_window_offsets':" offsets \
  ",'input_window_sizes':" sizes ",'input_window_strides':" strides
#define RNN(weight, activations) OP(Rnn, F32(1,5,2,3)) "'weight':" weight ",'recurrence':" F32(1,1,4,4) \
  ",'direction':'forward','activation_descs':" activations
#define WINDOWS(type, input) OP(type, input) "'window_sizes':[3,2],'strides':[2,1],'dilations':[1,2]," PADS("[1,0]", "[1,0]")
#define ALIGN(roi, function, least) OP(RoiAlign, F32(2,3,8,8)) "'roi':" roi ",'batch_indices':" TENSOR(uint32,5) \
  ",'output':" F32(5,3,2,2) ",'reduction_function':'" #function "','interpolation_mode':'linear','spatial_scale_x':1," \
  "'spatial_scale_y':1,'out_of_bounds_input_value':0,'minimum_samples_per_output':" #least ",'maximum_samples_per_output':4"
#define HEADS(inputs) "'type':'MultiheadAttention1'," inputs ",'output':" F32(2,3,8) \
  ",'scale':1,'mask_filter_value':-1,'query_head_count':2,'key_value_head_count':2,'mask_type':'none'"
#define STACKED "'stacked_query_key_value':" F32(2,3,2,3,4)
#define ADD(a, b) "'type':'Add','a':" a ",'b':" b

static const struct {
  const char *json, *sizes;
  pml_data_type type;
} inferences[] = {
    {WINDOWS(Unfold, F32(2,3,7,5)), "2,18,12", PML_FLOAT32},
    {OP(BitCount, TENSOR(int64,2,3)) "'output':null", "2,3", PML_UINT32},
    {CONVOLUTION(F32(1,4,9,9), F32(6,2,3,3), forward, 2), "1,6,5,7", PML_FLOAT32},
    {CONVOLUTION(F32(1,6,5,7), F32(6,2,3,3), backward, 2), "1,4,9,9", PML_FLOAT32},
    {GEMM(F32(7,2,3), F32(7,5,3), transpose), "7,2,5", PML_FLOAT32},
    {POOL(F32(1,2,8), "[3]"), "1,2,4", PML_FLOAT32},
    {GATHER(F32(1,9,4), TENSOR(int64,1,2,3), 1, 2), "2,3,4", PML_FLOAT32},
    {SLICE("[1]", "[8]", "[-3]"), "3", PML_FLOAT32},
    {OP(GatherND, F32(4,5,6)) "'indices':" TENSOR(int32,1,7,2)
     ",'input_dimension_count':3,'indices_dimension_count':2", "1,7,6", PML_FLOAT32},
    {OP(Reduce, F32(2,3,4)) "'function':'argmax','axes':[2,0]", "1,3,1", PML_UINT32},
    {OP(TopK, TENSOR(int8,2,9)) "'axis':1,'k':4", "2,4", PML_INT8},
    {OP(Padding, F32(2,3)) "'padding_mode':'edge','padding_value':0," PADS("[1,0]", "[2,5]"), "5,8", PML_FLOAT32},
    {OP(SpaceToDepth, F32(1,3,4,6)) "'block_size':2", "1,12,2,3", PML_FLOAT32},
    {OP(DepthToSpace, F32(1,12,2,3)) "'block_size':2", "1,3,4,6", PML_FLOAT32},
    {OP(Tile, F32(2,3)) "'repeats':[3,2]", "6,6", PML_FLOAT32},
    {OP(Upsample2D, F32(1,1,2,2)) "'scale_size':{'width':2,'height':3},'interpolation_mode':'linear'", "1,1,6,4", PML_FLOAT32},
    {OP(Resample, F32(5,4)) "'interpolation_mode':'linear','scales':[0.5,1.5]", "2,6", PML_FLOAT32},
    {OP(RoiPooling, F32(1,3,8,8)) "'roi':" F32(1,1,2,5) ",'spatial_scale':1,'pooled_size':{'width':4,'height':5}", "2,3,5,4", PML_FLOAT32},
    {OP(Reorder, F32(2,9,3,3)) "'input_block_size':0,'output_block_size':8,'channel_count':9", "2,2,3,3,8", PML_FLOAT32},
    {OP(DequantizeLinear, TENSOR(int8,4)) "'scale':" TENSOR(float16,4), "4", PML_FLOAT16},
    {"'type':'LogicalEquals','a':" F32(3) ",'b':" F32(3), "3", PML_UINT8},
    {"'type':'Join','axis':1,'inputs':[" F32(2,1) "," F32(2,4) "]", "2,5", PML_FLOAT32},
};

static const struct {
  const char *json, *message;
} refusals[] = {
    {WINDOWS(Fold, F32(2,18,11)) ",'output':" F32(2,3,7,5), "input has sizes [2,18,11]; they must be [2,18,12]"},
    {WINDOWS(Unfold, F32(2,2,3,7,5)), "input has sizes [2,2,3,7,5]; they must be [2,3,7,5]"},
    {ALIGN(F32(1,4,4), max, 1), "roi has sizes [1,4,4]; they must be [5,4]"},
    {ALIGN(F32(5,4), sum, 1), "reduction_function is 10; it must be average or max"},
    {ALIGN(F32(5,4), max, 5), "maximum_samples_per_output is 4; it must be from 5"},
    {OP(NonZeroCoordinates, F32(2,3)) "'output_coordinates':" TENSOR(uint32,6,1), "all but the last 1 must be 1"},
    {"'type':'RandomGenerator','generator_type':'philox_4x32_10','input_state':" TENSOR(uint32,2,3) ",'output':" TENSOR(uint32,9),
     "input_state has sizes [2,3]; they must be [6]"},
    {HEADS(STACKED ",'key':" F32(2,3,8)), "key and stacked_query_key_value are both given"},
    {HEADS("'stacked_query_key':" F32(2,3,2,2,4)), "value is null, and no stacked tensor holds it"},
    {HEADS(STACKED ",'mask':" TENSOR(int32,2)), "mask must be null if mask_type is none"},
    {HEADS(STACKED ",'past_sequence_lengths':" TENSOR(int32,2)), "past_key has 0 rows; with past_sequence_lengths"},
    {ADD(F32(2,3), F32(1,3)), "Add: b has sizes [1,3]; they must be [2,3]"},
    {ADD(F32(2,3), F32(3)), "Add: b has sizes [3]; its rank must be 2"},
    {ADD(F32(3), TENSOR(int32,3)), "Add: b is int32; it must be float32"},
    {ADD(F32(2,0), F32(2,0)), "sizes is [2,0]; no size may be 0"},
    {ADD(F32(65536,65536), F32(1,1)), "at most 4294967295 elements"},
    {ADD(F32(1,1,1,1,1,1,1,1,1), F32(1)), "dimension_count is 9; it must be from 1 to 8"},
    {ADD(F32(3), F32(3)) ",'output':{'data_type':'float32','sizes':[3],'strides':[0]}",
     "Add: output.strides is [0] for sizes [3]; each element of an output needs its own address"},
    {ADD(F32(3), F32(3)) ",'output':{'data_type':'float32','sizes':[3],'owned':true}", "only inputs may have"},
    {ADD(F32(3), "{'data_type':'float32','sizes':[3],'total_size_in_bytes':8}"), "total_size_in_bytes is 8; it must be from 12"},
    {ADD(F32(3), "{'data_type':'float32','sizes':[3],'guaranteed_base_offset_alignment':24}"), "is 24; it must be 0, or a power of two"},
    {"'type':'Exp','input':" TENSOR(int32,3), "Exp: input is int32; it must be float32, float16, float64 or bfloat16"},
    {OP(Abs, TENSOR(int32,3)) "'scale_bias':{'scale':1,'bias':0}", "Abs: scale_bias needs a float type"},
    {"'type':'Cast','input':" F32(3), "Cast: output is null, and cannot be inferred"},
    {CONVOLUTION(F32(1,4,9,9), F32(6,2,3,3), forward, 3), "Convolution: group_count is 3; it must divide the input's 4 channels"},
    {CONVOLUTION(F32(1,4,9,9), F32(6,3,3,3), forward, 2), "Convolution: filter has sizes [6,3,3,3]; they must be [6,2,3,3]"},
    {CONVOLUTION(F32(1,4,9,9), F32(6,2,3,3), forward, 2) ",'output':" F32(1,6,5,8), "output has sizes [1,6,5,8]; they must be [1,6,5,7]"},
    {CONVOLUTION(F32(1,4,9,9), F32(6,2,3,3), forward, 2) ",'fused_activation':{'type':'ActivationSoftmax'}", "fused_activation is ActivationSoftmax, which cannot be fused here"},
    {GEMM(F32(2,3), F32(4,5), none), "Gemm: b has sizes [4,5]; they must be [3,5]"},
    {GEMM(F32(2,3), F32(3,5), none) ",'fused_activation':{'type':'ActivationRelu','input':" F32(2,5) "}", "fused_activation.input is set"},
    {ATTENTION(F32(1,4,7,8), F32(1,4,7,5), 0), "Attention: key has 4 heads; that must divide the 6 of query"},
    {ATTENTION(F32(1,2,7,9), F32(1,2,7,5), 0), "key has sizes [1,2,7,9]; they must be [1,2,7,8]"},
    {ATTENTION(F32(1,2,7,8), F32(1,2,6,5), 0), "value has sizes [1,2,6,5]; they must be [1,2,7,5]"},
    {ATTENTION(F32(1,2,7,8), F32(1,2,7,5), -1), "soft_cap is -1; it must be 0 or a positive"},
    {ATTENTION(F32(1,2,7,8), F32(1,2,7,5), 0) ",'mask':" F32(1,1,3,7), "mask has sizes [1,1,3,7]; they must be [1,6,3,7]"},
    {ATTENTION(F32(1,2,7,8), F32(1,2,7,5), 0) ",'key_lengths':" F32(1,1,1,1), "key_lengths is float32; it must be int32"},
    {ATTENTION(F32(1,2,7,8), F32(1,2,7,5), 0) ",'query_offsets':" TENSOR(int32,2,1,1,1), "query_offsets has sizes [2,1,1,1]; they must be [1,1,1,1]"},
    {BLOCKWISE(TENSOR(uint4,5,64), F32(5,3), 32), "BlockwiseGemm: b_scale has sizes [5,3]; they must be [5,2]"},
    {BLOCKWISE(TENSOR(uint4,5,32), F32(5,2), 32), "b has sizes [5,32]; they must be [5,64]"},
    {BLOCKWISE(TENSOR(uint4,5,64), F32(5,2), 0), "block_size is 0; it must be from 1"},
    {BLOCKWISE(F32(5,64), F32(5,2), 32), "b is float32; it must be uint8, int8, uint4 or int4"},
    {"'type':'MatrixMultiplyInteger','a':" TENSOR(uint8,2,3) ",'a_zero_point':" TENSOR(uint8,5) ",'b':" TENSOR(int8,3,5), "a_zero_point has sizes [5]; they must be [1]"},
    {"'type':'MatrixMultiplyInteger','a':" TENSOR(uint8,2,3) ",'b':" TENSOR(int8,3,5) ",'b_zero_point':" TENSOR(uint8,5), "b_zero_point is uint8; it must be int8"},
    {OP(Dequantize, TENSOR(int4,2,10)) "'quantization_type':'scale','quantization_tensors':[" F32(2,3) "]", "quantization_tensors[0] has sizes [2,3]; each must divide that of input, [2,10]"},
    {OP(Dequantize, TENSOR(int4,2,10)) "'quantization_type':'scale_zero_point','quantization_tensors':[" F32(2,5) "]", "quantization_tensor_count is 1; it must be 2"},
    {OP(Identity, TENSOR(int4,2,10)) "'output':" TENSOR(int4,2,10), "Identity: input is int4; it must be"},
    {OP(Cast, F32(2)) "'output':" TENSOR(int4,2), "Cast: output is int4; it must be"},
    {POOL(F32(1,2,8), "[10]"), "MaxPooling: the window covers 10 elements of spatial axis 0; it must fit the 9"},
    {POOL(F32(1,2,8), "[0]"), "MaxPooling: window_size[0] is 0; it must be from 1"},
    {GATHER(F32(9,4), F32(1,3), 0, 1), "Gather: indices is float32; it must be uint32, int32, uint64 or int64"},
    {GATHER(F32(9,4), TENSOR(int32,1,3), 2, 1), "Gather: axis is 2; it must be below the rank, 2"},
    {SLICE("[4294967295]", "[2]", "[1]"), "reach element 4294967296 of axis 0; the input has 10"},
    {SLICE("[0]", "[2]", "[0]"), "Slice1: input_window_strides[0] is 0"},
    {OP(Reduce, F32(2,3)) "'function':'sum','axes':[1,1]", "Reduce: axes is [1,1]; no axis may be named twice"},
    {OP(Reduce, TENSOR(int32,2)) "'function':'l2','axes':[0]", "input is int32; it must be float32, float16, float64 or bfloat16, for this function"},
    {OP(TopK, F32(2,9)) "'axis':1,'k':10", "TopK: k is 10; it must be from 1 to 9"},
    {OP(Tile, F32(65536,2)) "'repeats':[65536,1]", "Tile: output would have sizes [4294967296,2]"},
    {OP(Split, F32(5)) "'axis':0,'outputs':[" F32(2) "," F32(2) "]", "Split: input has sizes [5]; they must be [4]"},
    {RNN(F32(1,1,4,2), "[{'type':'ActivationTanh'}]") ",'output_single':" F32(1,1,2,4), "Rnn: weight has sizes [1,1,4,2]; they must be [1,1,4,3]"},
    {RNN(F32(1,1,4,3), "[{'type':'ActivationTanh'}]"), "Rnn: every output is null"},
    {OP(Clip1, F32(3)) "'min_max_data_type':'int32','min':0,'max':1", "Clip1: min_max_data_type is int32; it must be float32"},
};
/* clang-format on */

static void outputs_are_inferred(void **state) {
  for (size_t index = 0; index < COUNT_OF(inferences); index++) {
    pml_operator *op;
    assert_ok(parse_operator(*state, inferences[index].json, &op));
    const pml_buffer_tensor_desc *output =
        pml_operator_desc_output(pml_operator_get_desc(op), 0)->desc;
    assert_sizes_equal(output, inferences[index].sizes);
    assert_int_equal(output->data_type, inferences[index].type);
    pml_release(op);
  }
}

static void refusals_name_the_field_the_value_and_the_rule(void **state) {
  for (size_t index = 0; index < COUNT_OF(refusals); index++) {
    pml_operator *op;
    assert_fails(parse_operator(*state, refusals[index].json, &op), PML_ERROR_INVALID_ARGUMENT,
                 refusals[index].message);
    assert_null(op);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(outputs_are_inferred),
      cmocka_unit_test(refusals_name_the_field_the_value_and_the_rule),
  };
  return cmocka_run_group_tests(tests, open_cpu_device, close_device);
}
