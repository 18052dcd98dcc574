#include "describe.h"

#include <dnnl_debug.h>

#if DNNL_VERSION_MAJOR >= 3
#define layout_by_strides dnnl_memory_desc_create_with_strides
#define layout_by_tag dnnl_memory_desc_create_with_tag
#define release_layout dnnl_memory_desc_destroy
#define CREATE(self, engine, kind, ...)                                                            \
  dnnl_##kind##_primitive_desc_create(&(self)->primitive, engine, __VA_ARGS__, (self)->attributes)
#else
#define layout_by_strides dnnl_memory_desc_init_by_strides
#define layout_by_tag dnnl_memory_desc_init_by_tag
#define release_layout(owned) (void)(owned)
#define dnnl_convolution_forward_desc_init dnnl_dilated_convolution_forward_desc_init
#define dnnl_pooling_forward_desc_init dnnl_pooling_v2_forward_desc_init
#define CREATE(self, engine, kind, ...)                                                            \
  (dnnl_##kind##_desc_init(&(self)->operation.kind, __VA_ARGS__) != dnnl_success                   \
       ? dnnl_invalid_arguments                                                                    \
       : dnnl_primitive_desc_create(&(self)->primitive, &(self)->operation, (self)->attributes,    \
                                    engine, NULL))
#endif

typedef struct shape {
  int rank;
  dnnl_dims_t sizes, strides;
} shape;

typedef struct window {
  dnnl_dims_t strides, dilations, start, end, sizes;
} window;

pml_status check(const pml_host *host, dnnl_status_t status, const char *what) {
  if (status == dnnl_success) return PML_OK;
  pml_status nearest = status == dnnl_out_of_memory ? PML_ERROR_OUT_OF_MEMORY : PML_ERROR_PROVIDER;
  if (status == dnnl_unimplemented || status == dnnl_invalid_arguments)
    nearest = PML_ERROR_UNSUPPORTED;
  return host->fail(nearest, "oneDNN refused %s (%s)", what, dnnl_status2str(status));
}

/* oneDNN has no stride 0. Where it broadcasts, it does so from a size of 1. */
static shape shape_of(const pml_tensor_desc *tensor, int broadcast_axes) {
  const pml_buffer_tensor_desc *desc = tensor->desc;
  shape result = {(int)desc->dimension_count};
  dnnl_dim_t dense = 1, span = 1;
  for (int axis = result.rank; axis--;) {
    result.strides[axis] = desc->strides ? desc->strides[axis] : dense;
    result.sizes[axis] = !result.strides[axis] && axis < broadcast_axes ? 1 : desc->sizes[axis];
    dense *= desc->sizes[axis];
    if (result.sizes[axis] == 1) result.strides[axis] = span;
    if (span < result.sizes[axis] * result.strides[axis])
      span = result.sizes[axis] * result.strides[axis];
  }
  return result;
}

static shape transposed_if(pml_matrix_transform transform, shape matrix) {
  shape result = matrix;
  for (int i = 1; transform == PML_MATRIX_TRANSFORM_TRANSPOSE && i <= 2; i++) {
    result.sizes[matrix.rank - i] = matrix.sizes[matrix.rank - 3 + i];
    result.strides[matrix.rank - i] = matrix.strides[matrix.rank - 3 + i];
  }
  return result;
}

static shape split_into_groups(shape filter, uint32_t groups) {
  if (groups == 1) return filter;
  shape result = {filter.rank + 1, {groups}, {filter.sizes[0] / groups * filter.strides[0]}};
  for (int axis = 0; axis < filter.rank; axis++) {
    result.sizes[axis + 1] = filter.sizes[axis] / (axis ? 1 : groups);
    result.strides[axis + 1] = filter.strides[axis];
  }
  return result;
}

static pml_status set_layouts(const pml_host *host, description *self,
                              const shape shapes[ARGUMENT_COUNT]) {
  for (int i = 0; i < ARGUMENT_COUNT; i++) {
    if (!self->tensors[i]) continue;
    const shape *given = &shapes[i];
    for (int axis = 0; axis < given->rank; axis++)
      if (!given->strides[axis])
        return host->fail(PML_ERROR_UNSUPPORTED, "oneDNN cannot broadcast this axis");
    dnnl_status_t status =
        layout_by_strides(&self->given[i], given->rank, given->sizes, dnnl_f32, given->strides);
    if (status == dnnl_success)
      status =
          layout_by_tag(&self->any[i], given->rank, given->sizes, dnnl_f32, dnnl_format_tag_any);
    if (status != dnnl_success) return check(host, status, "the strides");
  }
  return PML_OK;
}

/* oneDNN counts a dilation as the gap between taps. `dilations` and `sizes` may be null. */
static window window_of(uint32_t count, const uint32_t *strides, const uint32_t *dilations,
                        const uint32_t *start, const uint32_t *end, const uint32_t *sizes) {
  window result = {{0}};
  for (uint32_t i = 0; i < count; i++) {
    result.strides[i] = strides[i];
    result.dilations[i] = dilations ? dilations[i] - 1 : 0;
    result.start[i] = start[i];
    result.end[i] = end[i];
    result.sizes[i] = sizes ? sizes[i] : 0;
  }
  return result;
}

static layout_view bias_of(const description *self) {
  return self->tensors[BIAS] ? VIEW(self->any[BIAS]) : NULL;
}

static pml_status describe_convolution(const pml_host *host, dnnl_engine_t engine,
                                       const pml_convolution_desc *desc, description *self) {
  if (desc->direction != PML_CONVOLUTION_FORWARD ||
      desc->mode != PML_CONVOLUTION_MODE_CROSS_CORRELATION || desc->fused_activation)
    return host->fail(PML_ERROR_UNSUPPORTED,
                      "it runs only forward cross-correlation, with no fused activation");
  shape shapes[] = {shape_of(desc->input, 0),
                    split_into_groups(shape_of(desc->filter, 0), desc->group_count),
                    {0},
                    shape_of(desc->output, 0)};
  if (desc->bias) {
    shape bias = shape_of(desc->bias, 0);
    dnnl_dim_t channels = shapes[DESTINATION].sizes[1];
    for (int axis = 0; axis < bias.rank; axis++)
      if (bias.sizes[axis] != (axis == 1 ? channels : 1))
        return host->fail(PML_ERROR_UNSUPPORTED, "it needs one bias per channel");
    shapes[BIAS] = (shape){1, {channels}, {bias.strides[1]}};
  }
  pml_status status = set_layouts(host, self, shapes);
  if (status != PML_OK) return status;
  window taps = window_of(desc->dimension_count, desc->strides, desc->dilations,
                          desc->start_padding, desc->end_padding, NULL);
  return check(host,
               CREATE(self, engine, convolution_forward, dnnl_forward_inference,
                      dnnl_convolution_direct, VIEW(self->any[SOURCE]), VIEW(self->any[WEIGHTS]),
                      bias_of(self), VIEW(self->any[DESTINATION]), taps.strides, taps.dilations,
                      taps.start, taps.end),
               "the convolution");
}

static pml_status describe_gemm(const pml_host *host, dnnl_engine_t engine,
                                const pml_gemm_desc *desc, description *self) {
  if (desc->alpha != 1 || (desc->c && desc->beta != 1) || desc->fused_activation)
    return host->fail(PML_ERROR_UNSUPPORTED,
                      "it runs only A x B + C, with no scale or fused activation");
  int rank = (int)desc->output->desc->dimension_count;
  shape shapes[] = {transposed_if(desc->trans_a, shape_of(desc->a, 0)),
                    transposed_if(desc->trans_b, shape_of(desc->b, rank - 2)),
                    desc->c ? shape_of(desc->c, rank) : (shape){0}, shape_of(desc->output, 0)};
  pml_status status = set_layouts(host, self, shapes);
  if (status != PML_OK) return status;
  return check(host,
               CREATE(self, engine, matmul, VIEW(self->any[SOURCE]), VIEW(self->any[WEIGHTS]),
                      bias_of(self), VIEW(self->any[DESTINATION])),
               "the matrix product");
}

static pml_status describe_pooling(const pml_host *host, dnnl_engine_t engine,
                                   const pml_average_pooling_desc *desc, description *self) {
  shape shapes[] = {shape_of(desc->input, 0), {0}, {0}, shape_of(desc->output, 0)};
  pml_status status = set_layouts(host, self, shapes);
  if (status != PML_OK) return status;
  window taps = window_of(desc->dimension_count, desc->strides, NULL, desc->start_padding,
                          desc->end_padding, desc->window_size);
  for (uint32_t i = 0; i < desc->dimension_count; i++)
    if (taps.start[i] >= taps.sizes[i] || taps.end[i] >= taps.sizes[i])
      return host->fail(PML_ERROR_UNSUPPORTED, "its padding must be smaller than its window");
  dnnl_alg_kind_t algorithm =
      desc->include_padding ? dnnl_pooling_avg_include_padding : dnnl_pooling_avg_exclude_padding;
  return check(host,
               CREATE(self, engine, pooling_forward, dnnl_forward_inference, algorithm,
                      VIEW(self->given[SOURCE]), VIEW(self->any[DESTINATION]), taps.strides,
                      taps.sizes, taps.dilations, taps.start, taps.end),
               "the pooling");
}

pml_status describe(const pml_host *host, dnnl_engine_t engine, const pml_operator_desc *desc,
                    description *out) {
  *out = (description){
      {host->operator_desc_input(desc, SOURCE), host->operator_desc_input(desc, WEIGHTS),
       host->operator_desc_input(desc, BIAS), host->operator_desc_output(desc, 0)}};
  /* With scratch memory from the caller, one primitive can run on several threads at once. */
  dnnl_status_t status = dnnl_primitive_attr_create(&out->attributes);
  if (status == dnnl_success)
    status = dnnl_primitive_attr_set_scratchpad_mode(out->attributes, dnnl_scratchpad_mode_user);
  if (status != dnnl_success) return check(host, status, "the attributes");
  switch (desc->type) {
    case PML_OPERATOR_CONVOLUTION: return describe_convolution(host, engine, desc->desc, out);
    case PML_OPERATOR_GEMM: return describe_gemm(host, engine, desc->desc, out);
    default: return describe_pooling(host, engine, desc->desc, out);
  }
}

void release_description(description *self) {
  for (int i = 0; i < ARGUMENT_COUNT; i++) {
    release_layout(self->given[i]);
    release_layout(self->any[i]);
  }
  dnnl_primitive_desc_destroy(self->primitive);
  dnnl_primitive_attr_destroy(self->attributes);
}
