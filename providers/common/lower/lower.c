#include "providers/common/lower/lower.h"

#include "base/shape.h"
#include "base/try.h"
#include "providers/common/edit.h"

/* Operators that are not listed are scalar functions, in element_wise.c. */
static const struct rule {
  void (*lower)(const lowering *node);
  pml_operator_type types[7];
} rules[] = {
    {lower_gemm, {PML_OPERATOR_GEMM}},
    {lower_convolution, {PML_OPERATOR_CONVOLUTION}},
    {lower_integer_matmul,
     {PML_OPERATOR_MATRIX_MULTIPLY_INTEGER, PML_OPERATOR_QUANTIZED_LINEAR_MATRIX_MULTIPLY,
      PML_OPERATOR_MATRIX_MULTIPLY_INTEGER_TO_FLOAT}},
    {lower_integer_convolution,
     {PML_OPERATOR_CONVOLUTION_INTEGER, PML_OPERATOR_QUANTIZED_LINEAR_CONVOLUTION}},
    {lower_blockwise_gemm, {PML_OPERATOR_BLOCKWISE_GEMM}},
    {lower_quantized_add, {PML_OPERATOR_ELEMENT_WISE_QUANTIZED_LINEAR_ADD}},
    {lower_quantized_pooling, {PML_OPERATOR_QUANTIZED_LINEAR_AVERAGE_POOLING}},
    {lower_dynamic_quantize, {PML_OPERATOR_DYNAMIC_QUANTIZE_LINEAR}},
    {lower_block_quantization, {PML_OPERATOR_QUANTIZE, PML_OPERATOR_DEQUANTIZE}},
    {lower_value_scale, {PML_OPERATOR_VALUE_SCALE_2D}},
    {lower_batch_normalization, {PML_OPERATOR_BATCH_NORMALIZATION}},
    {lower_pooling,
     {PML_OPERATOR_AVERAGE_POOLING, PML_OPERATOR_AVERAGE_POOLING1, PML_OPERATOR_LP_POOLING,
      PML_OPERATOR_LP_POOLING1, PML_OPERATOR_MAX_POOLING, PML_OPERATOR_MAX_POOLING1,
      PML_OPERATOR_MAX_POOLING2}},
    {lower_roi_pooling, {PML_OPERATOR_ROI_POOLING}},
    {lower_local_response_normalization, {PML_OPERATOR_LOCAL_RESPONSE_NORMALIZATION}},
    {lower_reduce, {PML_OPERATOR_REDUCE}},
    {lower_arg_extreme, {PML_OPERATOR_ARGMIN, PML_OPERATOR_ARGMAX}},
    {lower_softmax,
     {PML_OPERATOR_ACTIVATION_SOFTMAX, PML_OPERATOR_ACTIVATION_SOFTMAX1,
      PML_OPERATOR_ACTIVATION_LOG_SOFTMAX, PML_OPERATOR_ACTIVATION_LOG_SOFTMAX1,
      PML_OPERATOR_ACTIVATION_HARDMAX, PML_OPERATOR_ACTIVATION_HARDMAX1}},
    {lower_mean_variance_normalization,
     {PML_OPERATOR_MEAN_VARIANCE_NORMALIZATION, PML_OPERATOR_MEAN_VARIANCE_NORMALIZATION1,
      PML_OPERATOR_MEAN_VARIANCE_NORMALIZATION2}},
    {lower_lp_normalization, {PML_OPERATOR_LP_NORMALIZATION}},
    {lower_top_k, {PML_OPERATOR_TOP_K, PML_OPERATOR_TOP_K1}},
    {lower_scan, {PML_OPERATOR_CUMULATIVE_SUMMATION, PML_OPERATOR_CUMULATIVE_PRODUCT}},
    {lower_slice, {PML_OPERATOR_SLICE, PML_OPERATOR_SLICE1}},
    {lower_split, {PML_OPERATOR_SPLIT}},
    {lower_join, {PML_OPERATOR_JOIN}},
    {lower_tile, {PML_OPERATOR_TILE}},
    {lower_padding, {PML_OPERATOR_PADDING, PML_OPERATOR_PADDING1}},
    {lower_depth_space,
     {PML_OPERATOR_DEPTH_TO_SPACE, PML_OPERATOR_DEPTH_TO_SPACE1, PML_OPERATOR_SPACE_TO_DEPTH,
      PML_OPERATOR_SPACE_TO_DEPTH1}},
    {lower_reorder, {PML_OPERATOR_REORDER}},
    {lower_resample,
     {PML_OPERATOR_UPSAMPLE_2D, PML_OPERATOR_RESAMPLE, PML_OPERATOR_RESAMPLE1,
      PML_OPERATOR_RESAMPLE2, PML_OPERATOR_RESAMPLE3}},
    {lower_gather, {PML_OPERATOR_GATHER}},
    {lower_index_elements, {PML_OPERATOR_GATHER_ELEMENTS, PML_OPERATOR_SCATTER_ELEMENTS}},
    {lower_index_nd, {PML_OPERATOR_GATHER_ND, PML_OPERATOR_GATHER_ND1, PML_OPERATOR_SCATTER_ND}},
    {lower_fill_constant, {PML_OPERATOR_FILL_VALUE_CONSTANT}},
    {lower_fill_sequence, {PML_OPERATOR_FILL_VALUE_SEQUENCE}},
    {lower_diagonal, {PML_OPERATOR_DIAGONAL_MATRIX, PML_OPERATOR_DIAGONAL_MATRIX1}},
    {lower_one_hot, {PML_OPERATOR_ONE_HOT}},
    {lower_recurrent,
     {PML_OPERATOR_RNN, PML_OPERATOR_RNN1, PML_OPERATOR_GRU, PML_OPERATOR_GRU1, PML_OPERATOR_LSTM}},
    {lower_attention, {PML_OPERATOR_ATTENTION}},
    {lower_multihead_attention,
     {PML_OPERATOR_MULTIHEAD_ATTENTION, PML_OPERATOR_MULTIHEAD_ATTENTION1}},
    {lower_roi_align, {PML_OPERATOR_ROI_ALIGN, PML_OPERATOR_ROI_ALIGN1}},
    {lower_fold, {PML_OPERATOR_FOLD, PML_OPERATOR_UNFOLD}},
    {lower_reverse_subsequences, {PML_OPERATOR_REVERSE_SUBSEQUENCES}},
    {lower_max_unpooling, {PML_OPERATOR_MAX_UNPOOLING}},
    {lower_nonzero_coordinates, {PML_OPERATOR_NONZERO_COORDINATES}},
    {lower_random_generator, {PML_OPERATOR_RANDOM_GENERATOR}},
};

ir_view with_rank(const ir_view *view, uint32_t rank) {
  uint32_t order[PML_MAX_RANK];
  for (uint32_t i = 1; i <= rank; i++)
    order[rank - i] = i <= view->rank ? view->rank - i : PML_NONE;
  return ir_view_permute(view, rank, order);
}

void emit_from_dense(ir_program *program, const ir_view *output, const ir_view *dense) {
  ir_view source = ir_view_dense(dense->buffer, dense->type, output->rank, output->sizes);
  ir_emit_copy(program, output, &source);
}

static bool lower(const lowering *node) {
  for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++)
    for (uint32_t i = 0; i < COUNT_OF(rule->types) && rule->types[i]; i++)
      if (rule->types[i] == node->type) {
        rule->lower(node);
        return true;
      }
  return lower_element_wise(node);
}

static ir_view view_of(const pml_tensor_desc *tensor, uint32_t value) {
  return tensor ? ir_view_of_tensor(value, tensor->desc) : (ir_view){0};
}

pml_status ir_lower_node(ir_program *program, const pml_partition_node *node) {
  const pml_host *host = program->context->host;
  program->origin = ir_origin_of_node(program, node);
  TRY(ir_program_status(program));
  ir_view *views = MEMORY_NEW(host->allocator, ir_view, node->input_count + node->output_count);
  program->arena.failed = !views;
  TRY(ir_program_status(program));

  lowering current = {
      program, node->desc->type,         node->desc->desc, node->input_count, node->output_count,
      views,   views + node->input_count};
  for (uint32_t slot = 0; slot < node->input_count; slot++)
    current.inputs[slot] = view_of(host->operator_desc_input(node->desc, slot), node->inputs[slot]);
  for (uint32_t slot = 0; slot < node->output_count; slot++)
    current.outputs[slot] =
        view_of(host->operator_desc_output(node->desc, slot), node->outputs[slot]);
  bool known = lower(&current);
  memory_free(host->allocator, views);
  program->origin = NULL;
  if (!known) return host->fail(PML_ERROR_UNSUPPORTED, "operator %u has no lowering", current.type);
  return ir_program_status(program);
}

/* The core never asks about an operator that is newer than the provider. */
pml_data_types ir_operator_data_types(pml_operator_type type) {
  return type != PML_OPERATOR_INVALID && type < PML_OPERATOR_FIRST_VENDOR ? KNOWN_TYPES : 0;
}
