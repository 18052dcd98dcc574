/* Gathers and scatters. */
#include "base/data_type.h"
#include "base/numeric.h"
#include "providers/common/edit.h"
#include "providers/common/lower/lower.h"

/* The table and the indices, laid over the axes of the gathered or scattered elements. Axes of size
 * 1 are left out, which is how descs of one rank stand for tensors of several. */
typedef struct addressing {
  const ir_view *table_source, *index_source;
  ir_view table, indices;
  ir_indexing indexing;
} addressing;

static addressing start_addressing(const lowering *node) {
  bool scatters = node->input_count == 3;
  const ir_view *table = scatters ? node->outputs : node->inputs;
  return (addressing){.table_source = table,
                      .index_source = &node->inputs[1],
                      .table = ir_view_permute(table, 0, NULL),
                      .indices = ir_view_permute(&node->inputs[1], 0, NULL)};
}

static void add_axis(addressing *a, uint32_t size, int64_t table_stride, int64_t index_stride) {
  if (size == 1) return;
  uint32_t axis = a->table.rank++;
  a->indices.rank++;
  a->table.sizes[axis] = a->indices.sizes[axis] = size;
  a->table.strides[axis] = table_stride;
  a->indices.strides[axis] = index_stride;
}

static void add_table_axes(addressing *a, uint32_t first, uint32_t end) {
  for (uint32_t axis = first; axis < end; axis++)
    add_axis(a, a->table_source->sizes[axis], a->table_source->strides[axis], 0);
}

static void add_index_axes(addressing *a, uint32_t first, uint32_t end) {
  for (uint32_t axis = first; axis < end; axis++)
    add_axis(a, a->index_source->sizes[axis], 0, a->index_source->strides[axis]);
}

static void add_component(addressing *a, uint32_t table_axis) {
  uint32_t component = a->indexing.component_count++;
  a->indexing.extents[component] = a->table_source->sizes[table_axis];
  a->indexing.table_strides[component] = a->table_source->strides[table_axis];
}

/* A gather at one known index is a slice. */
static bool try_slice(const lowering *node, const addressing *a, const ir_view *output) {
  pml_scalar known;
  if (a->indexing.component_count != 1 || !ir_known_value(node->program, &a->indices, &known))
    return false;
  double index = scalar_to_double(a->indices.type, known), extent = a->indexing.extents[0];
  if (index < 0) index += extent;
  ir_view slice = a->table;
  slice.offset += (int64_t)MAX(0, MIN(index, extent - 1)) * a->indexing.table_strides[0];
  ir_emit_copy(node->program, output, &slice);
  return true;
}

static void emit_indexing(const lowering *node, addressing *a) {
  bool scatters = a->table_source == node->outputs;
  if (!a->table.rank) a->table.rank = a->indices.rank = a->table.sizes[0] = a->indices.sizes[0] = 1;
  ir_view elements = scatters ? node->inputs[2] : node->outputs[0];
  ir_view_reshape(&elements, a->table.rank, a->table.sizes, &elements);
  if (!scatters && try_slice(node, a, &elements)) return;
  if (scatters && !node->program->buffers.items[node->outputs->buffer].starts_filled)
    ir_emit_copy(node->program, node->outputs, node->inputs);
  ir_view inputs[] = {scatters ? elements : a->table, a->indices};
  ir_emit(node->program, &(ir_step){scatters ? IR_SCATTER : IR_GATHER, 2, 1, inputs,
                                    scatters ? &a->table : &elements, .indexing = a->indexing});
}

void lower_gather(const lowering *node) {
  uint32_t axis = ((const pml_gather_desc *)node->desc)->axis;
  addressing a = start_addressing(node);
  add_table_axes(&a, 0, axis);
  add_index_axes(&a, 0, a.index_source->rank);
  add_table_axes(&a, axis + 1, a.table_source->rank);
  add_component(&a, axis);
  emit_indexing(node, &a);
}

void lower_index_elements(const lowering *node) {
  uint32_t indexed = node->type == PML_OPERATOR_GATHER_ELEMENTS
                         ? ((const pml_gather_elements_desc *)node->desc)->axis
                         : ((const pml_scatter_elements_desc *)node->desc)->axis;
  addressing a = start_addressing(node);
  for (uint32_t axis = 0; axis < a.index_source->rank; axis++)
    add_axis(&a, a.index_source->sizes[axis], axis == indexed ? 0 : a.table_source->strides[axis],
             a.index_source->strides[axis]);
  add_component(&a, indexed);
  emit_indexing(node, &a);
}

static void index_nd(const lowering *node, uint32_t table_rank, uint32_t index_rank,
                     uint32_t batch_rank) {
  addressing a = start_addressing(node);
  const ir_view *table = a.table_source, *indices = a.index_source;
  uint32_t table_axis = table->rank - table_rank, index_axis = indices->rank - index_rank;
  uint32_t coordinate_axis = indices->rank - 1;
  for (uint32_t i = 0; i < batch_rank; i++, table_axis++, index_axis++)
    add_axis(&a, table->sizes[table_axis], table->strides[table_axis],
             indices->strides[index_axis]);
  add_index_axes(&a, index_axis, coordinate_axis);
  for (uint32_t i = 0; i < indices->sizes[coordinate_axis]; i++) add_component(&a, table_axis++);
  a.indexing.component_stride = indices->strides[coordinate_axis];
  add_table_axes(&a, table_axis, table->rank);
  emit_indexing(node, &a);
}

void lower_index_nd(const lowering *node) {
  const pml_gather_nd_desc *gather = node->desc;
  const pml_gather_nd1_desc *batched = node->desc;
  const pml_scatter_nd_desc *scatter = node->desc;
  if (node->type == PML_OPERATOR_GATHER_ND)
    index_nd(node, gather->input_dimension_count, gather->indices_dimension_count, 0);
  else if (node->type == PML_OPERATOR_SCATTER_ND)
    index_nd(node, scatter->input_dimension_count, scatter->indices_dimension_count, 0);
  else
    index_nd(node, batched->input_dimension_count, batched->indices_dimension_count,
             batched->batch_dimension_count);
}
