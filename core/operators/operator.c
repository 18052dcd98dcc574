#include "core/operators/operator.h"

#include "core/device.h"
#include "core/operators/tensor.h"

static void destroy_operator(void *self) {
  arena_release(&((pml_operator *)self)->pool);
}

pml_status operator_create(pml_device *device, const pml_operator_desc *desc,
                           pml_operator **out_operator) {
  TRY(pml_operator_desc_validate(desc));
  pml_operator *op = OBJECT_NEW(device, pml_operator, OBJECT_OPERATOR, destroy_operator);
  if (!op) return fail_out_of_memory();
  op->pool.allocator = object_allocator(device);
  op->schema = pml_operator_schema_of(desc->type);
  op->desc = operator_desc_copy(&op->pool, desc);
  op->input_count = pml_operator_desc_input_count(desc);
  op->output_count = pml_operator_desc_output_count(desc);
  return object_publish(require_allocated(op->desc), op, out_operator);
}

pml_status pml_device_create_operator(pml_device *device, const pml_operator_desc *desc,
                                      pml_operator **out_operator) {
  REQUIRE(out_operator);
  *out_operator = NULL;
  TRY(device_check(device));
  return device_result(device, operator_create(device, desc, out_operator));
}

static pml_status create_reorder(pml_device *device, pml_data_type type, uint32_t rank,
                                 const uint32_t *sizes, pml_format from, pml_format to,
                                 pml_operator **out_operator) {
  pml_tensor input, output;
  TRY(fail_within(pml_tensor_init(type, rank, sizes, from, &input), "Reorder: from"));
  TRY(fail_within(pml_tensor_init(type, rank, sizes, to, &output), "Reorder: to"));
  output.buffer.flags = 0; /* a tensor of format `any` is handed over dense */
  pml_reorder_desc reorder = {&input.desc, &output.desc, format_block_size(from),
                              format_block_size(to), rank > 1 ? sizes[1] : 1};
  return operator_create(device, &(pml_operator_desc){PML_OPERATOR_REORDER, &reorder},
                         out_operator);
}

pml_status pml_device_create_reorder(pml_device *device, pml_data_type type,
                                     uint32_t dimension_count, const uint32_t *sizes,
                                     pml_format from, pml_format to, pml_operator **out_operator) {
  REQUIRE(out_operator);
  *out_operator = NULL;
  TRY(device_check(device));
  return device_result(
      device, create_reorder(device, type, dimension_count, sizes, from, to, out_operator));
}

const pml_operator_desc *pml_operator_get_desc(const pml_operator *op) {
  return object_is(op, OBJECT_OPERATOR) ? op->desc : NULL;
}
