/* Values that read another value's bytes with other sizes, strides or type. */
#include <inttypes.h>

#include "base/shape.h"
#include "core/graph/builder.h"
#include "core/operators/desc.h"
#include "core/operators/tensor.h"

/* Gives a fresh tensor what belongs to the bytes of `source`. */
static void adopt_bytes(pml_tensor *view, const pml_buffer_tensor_desc *source) {
  view->buffer.flags = source->flags;
  view->buffer.total_size_in_bytes = source->total_size_in_bytes;
  if (source->guaranteed_base_offset_alignment >= data_type_size(view->buffer.data_type))
    view->buffer.guaranteed_base_offset_alignment = source->guaranteed_base_offset_alignment;
  if (tensor_is_dense(&view->buffer)) view->buffer.strides = NULL;
}

static pml_status add_view(pml_builder *builder, built_value of, pml_tensor *view,
                           pml_value *out_value) {
  adopt_bytes(view, of.tensor->desc);
  of.tensor = tensor_desc_copy(&builder->draft.pool, &view->desc);
  return builder_add_value(builder, of, out_value);
}

pml_status broadcast_tensor(const pml_buffer_tensor_desc *source, uint32_t rank,
                            const uint32_t *sizes, pml_tensor *out_view) {
  TRY(pml_tensor_init_strided(source->data_type, rank, sizes, NULL, out_view));
  uint32_t strides[PML_MAX_RANK] = {0};
  bool fits = source->dimension_count <= rank;
  for (uint32_t axis = 0; fits && axis < source->dimension_count; axis++) {
    uint32_t target = rank - source->dimension_count + axis;
    if (source->sizes[axis] == 1) continue;
    fits = source->sizes[axis] == sizes[target];
    strides[target] = (uint32_t)tensor_stride(source, axis);
  }
  if (!fits)
    return fail_invalid("sizes %s do not broadcast to %s", TENSOR_SIZES_TEXT(source),
                        sizes_text(rank, sizes).string);
  TRY(pml_tensor_init_strided(source->data_type, rank, sizes, strides, out_view));
  adopt_bytes(out_view, source);
  return PML_OK;
}

static pml_status broadcast(pml_builder *builder, pml_value input, uint32_t rank,
                            const uint32_t *sizes, pml_value *out_value) {
  built_value found;
  pml_tensor view;
  TRY(builder_find(builder, input, &found));
  TRY(broadcast_tensor(found.tensor->desc, rank, sizes, &view));
  return add_view(builder, found, &view, out_value);
}

pml_value pml_builder_broadcast(pml_builder *builder, pml_value input, uint32_t dimension_count,
                                const uint32_t *sizes) {
  BUILDER_CALL(builder, fail_within(broadcast(builder, input, dimension_count, sizes, &result),
                                    "broadcast"));
}

/* Cuts the view's axes, innermost first, from runs of evenly spaced elements of the source. False
 * if an axis would have to cross from one run to the next. */
static bool find_strides(const pml_buffer_tensor_desc *source, pml_tensor *view) {
  uint32_t unread = source->dimension_count;
  uint64_t run = 1, step = 1; /* the elements left in this run, and their spacing */
  for (uint32_t axis = view->buffer.dimension_count; axis-- > 0;) {
    while (run % view->sizes[axis]) {
      uint64_t size = source->sizes[--unread], stride = tensor_stride(source, unread);
      if (run == 1) step = stride;
      if (size > 1 && stride != run * step) return false;
      run *= size;
    }
    view->strides[axis] = view->sizes[axis] > 1 ? (uint32_t)step : 0;
    run /= view->sizes[axis];
    step *= view->sizes[axis];
  }
  view->buffer.strides = view->strides;
  return true;
}

static pml_status reshape(pml_builder *builder, pml_value input, uint32_t rank,
                          const uint32_t *sizes, pml_value *out_value) {
  built_value found;
  pml_tensor view;
  TRY(builder_find(builder, input, &found));
  const pml_buffer_tensor_desc *source = found.tensor->desc;
  TRY(pml_tensor_init_strided(source->data_type, rank, sizes, NULL, &view));
  if (tensor_element_count(source) != tensor_element_count(&view.buffer))
    return fail_invalid("sizes %s and %s must have the same number of elements",
                        TENSOR_SIZES_TEXT(source), sizes_text(rank, sizes).string);
  if (!find_strides(source, &view)) {
    TRY(builder_copy(builder, input, &input));
    found = builder->values.items[input];
  }
  return add_view(builder, found, &view, out_value);
}

pml_value pml_builder_reshape(pml_builder *builder, pml_value input, uint32_t dimension_count,
                              const uint32_t *sizes) {
  BUILDER_CALL(builder,
               fail_within(reshape(builder, input, dimension_count, sizes, &result), "reshape"));
}

static pml_status transpose(pml_builder *builder, pml_value input, const uint32_t *permutation,
                            pml_value *out_value) {
  REQUIRE(permutation);
  built_value found;
  TRY(builder_find(builder, input, &found));
  const pml_buffer_tensor_desc *source = found.tensor->desc;
  uint32_t rank = source->dimension_count, sizes[PML_MAX_RANK], strides[PML_MAX_RANK], seen = 0;
  for (uint32_t axis = 0; axis < rank; axis++) {
    uint32_t from = permutation[axis];
    if (from >= rank || seen >> from & 1)
      return fail_invalid("permutation is %s; it must name each of the %u axes once",
                          sizes_text(rank, permutation).string, rank);
    seen |= 1u << from;
    sizes[axis] = source->sizes[from];
    strides[axis] = (uint32_t)tensor_stride(source, from);
  }
  pml_tensor view;
  TRY(pml_tensor_init_strided(source->data_type, rank, sizes, strides, &view));
  return add_view(builder, found, &view, out_value);
}

pml_value pml_builder_transpose(pml_builder *builder, pml_value input,
                                const uint32_t *permutation) {
  BUILDER_CALL(builder, fail_within(transpose(builder, input, permutation, &result), "transpose"));
}

static pml_status reinterpret(pml_builder *builder, pml_value input, pml_data_type type,
                              uint32_t rank, const uint32_t *sizes, const uint32_t *strides,
                              pml_value *out_value) {
  built_value found;
  pml_tensor view;
  TRY(builder_find(builder, input, &found));
  TRY(pml_tensor_init_strided(type, rank, sizes, strides, &view));
  if (tensor_span_bytes(&view.buffer) > found.source_span)
    return fail_invalid("the view spans %" PRIu64 " bytes, and the value has %" PRIu64,
                        tensor_span_bytes(&view.buffer), found.source_span);
  return add_view(builder, found, &view, out_value);
}

pml_value pml_builder_reinterpret(pml_builder *builder, pml_value input, pml_data_type type,
                                  uint32_t dimension_count, const uint32_t *sizes,
                                  const uint32_t *strides) {
  BUILDER_CALL(builder, fail_within(reinterpret(builder, input, type, dimension_count, sizes,
                                                strides, &result),
                                    "reinterpret"));
}
