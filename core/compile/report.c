/* portml/report.h. */
#include "core/compile/compiled.h"

pml_status pml_compiled_operator_get_route(pml_compiled_operator *compiled, uint32_t node,
                                           pml_route_info *out_info) {
  TRY(object_check(compiled, OBJECT_COMPILED_OPERATOR));
  if (node >= compiled->route_count)
    return pml_fail(PML_ERROR_NOT_FOUND, "there is no node %u", node);
  return sized_write(&compiled->routes[node], sizeof *out_info, out_info);
}

static pml_status find_partition(const pml_compiled_operator *compiled, uint32_t index,
                                 const partition **out_partition) {
  TRY(object_check(compiled, OBJECT_COMPILED_OPERATOR));
  const partition_list *list = &compiled->partitions[PHASE_EXECUTE];
  *out_partition = index < list->count ? list->items[index] : NULL;
  return *out_partition ? PML_OK : pml_fail(PML_ERROR_NOT_FOUND, "there is no partition %u", index);
}

static uint64_t elapsed_ns(const pml_compiled_operator *compiled, const partition *timed,
                           pml_command_kind kind) {
  uint64_t total = 0;
  for (uint32_t i = timed->first_step; i < timed->end_step; i++)
    if (compiled->execution.steps.items[i].kind == kind)
      total += compiled->execution.steps.items[i].elapsed_ns;
  return total;
}

/* A partition whose provider does not list its kernels counts as one. */
static pml_status describe_kernel(const pml_compiled_operator *compiled, const partition *owner,
                                  uint32_t index, pml_kernel_info *out_info) {
  const adapter *runner = owner->adapter;
  *out_info = (pml_kernel_info){sizeof *out_info, .name = runner->name};
  pml_status status = index ? PML_ERROR_NOT_FOUND : PML_OK;
  if (runner->table->describe_kernel) {
    status =
        runner->table->describe_kernel(&runner->context, owner->info.executable, index, out_info);
  } else {
    const pml_partition_node *first = owner->desc.nodes[0];
    out_info->node_count = first->covered_count;
    out_info->nodes = first->covered;
    if (owner->desc.node_count == 1)
      out_info->name = pml_operator_schema_of(first->desc->type)->name;
    for (uint32_t i = 0; i < owner->desc.input_count + owner->desc.output_count; i++)
      out_info->bytes += owner->desc.value_sizes[i];
    out_info->duration_ns = elapsed_ns(compiled, owner, PML_COMMAND_EXECUTE);
  }
  if (status == PML_ERROR_NOT_FOUND) return pml_fail(status, "there is no kernel %u", index);
  return adapter_result(runner, status);
}

pml_status pml_compiled_operator_get_partition(pml_compiled_operator *compiled,
                                               uint32_t partition_index,
                                               pml_partition_info *out_info) {
  const partition *found;
  TRY(find_partition(compiled, partition_index, &found));
  pml_partition_info info = {.adapter = found->adapter->position,
                             .node_count = found->desc.node_count,
                             .transferred_bytes = found->transferred_bytes,
                             .private_bytes = found->private_bytes,
                             .duration_ns = elapsed_ns(compiled, found, PML_COMMAND_EXECUTE),
                             .transfer_ns = elapsed_ns(compiled, found, PML_COMMAND_COPY),
                             .estimated_ns = found->estimated_ns,
                             .estimated_transfer_ns = found->estimated_transfer_ns};
  pml_kernel_info kernel;
  pml_status status;
  while ((status = describe_kernel(compiled, found, info.kernel_count, &kernel)) == PML_OK)
    info.kernel_count++;
  return status == PML_ERROR_NOT_FOUND ? sized_write(&info, sizeof info, out_info) : status;
}

pml_status pml_compiled_operator_get_kernel(pml_compiled_operator *compiled,
                                            uint32_t partition_index, uint32_t kernel,
                                            pml_kernel_info *out_info) {
  const partition *found;
  pml_kernel_info info;
  TRY(find_partition(compiled, partition_index, &found));
  TRY(describe_kernel(compiled, found, kernel, &info));
  return sized_write(&info, sizeof info, out_info);
}
