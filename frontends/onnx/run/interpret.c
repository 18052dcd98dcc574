/* Runs a program: its segments in turn, and between them the nodes that are the host's. */
#include <string.h>

#include "base/try.h"
#include "frontends/onnx/run/runtime.h"

/* Takes over the reference, unless it fails. */
static pml_status keep_live(const run *r, frame *values, uint32_t index, pml_onnx_array **array) {
  if (values->live_count == values->live_capacity) {
    const pml_allocator *allocator = &r->model->allocator;
    live_value *grown = MEMORY_NEW(allocator, live_value, 2 * values->live_count + 8);
    if (!grown) return out_of_memory();
    if (values->live) memcpy(grown, values->live, values->live_count * sizeof *grown);
    memory_free(allocator, values->live);
    values->live = grown;
    values->live_capacity = 2 * values->live_count + 8;
  }
  values->live[values->live_count++] = (live_value){index, *array};
  *array = NULL;
  return PML_OK;
}

static void drop_unread(frame *values, uint32_t next_node) {
  uint32_t kept = 0;
  for (uint32_t i = 0; i < values->live_count; i++) {
    live_value each = values->live[i];
    if (values->program->values.items[each.index].last_read >= next_node)
      values->live[kept++] = each;
    else
      pml_onnx_array_release(each.array);
  }
  values->live_count = kept;
}

static pml_status run_on_host(const host_call *self, frame *values, uint32_t first_output) {
  static host_function *const tasks[] = {[HOST_IF] = run_if,
                                         [HOST_LOOP] = run_loop,
                                         [HOST_SCAN] = run_scan,
                                         [HOST_CALL] = run_function,
                                         [HOST_NONZERO] = run_nonzero,
                                         [HOST_COMPRESS] = run_compress,
                                         [HOST_UNIQUE] = run_unique,
                                         [HOST_SUPPRESSION] = run_suppression,
                                         [HOST_REGION_MAXIMA] = run_region_maxima,
                                         [HOST_SCATTER_ELEMENTS] = run_scatter,
                                         [HOST_SCATTER_ND] = run_scatter,
                                         [HOST_SEQUENCE_CONSTRUCT] = run_sequence_construct,
                                         [HOST_SEQUENCE_LENGTH] = run_sequence_length,
                                         [HOST_SEQUENCE_AT] = run_sequence_at,
                                         [HOST_SEQUENCE_INSERT] = run_sequence_edit,
                                         [HOST_SEQUENCE_ERASE] = run_sequence_edit,
                                         [HOST_SEQUENCE_SPLIT] = run_sequence_split,
                                         [HOST_SEQUENCE_JOIN] = run_sequence_join,
                                         [HOST_SEQUENCE_MAP] = run_sequence_map};
  TRY(tasks[self->work->task](self));
  for (uint32_t i = 0; i < self->node->info.output_count; i++) {
    if (!self->outputs[i] && *self->node->info.outputs[i])
      return fail_at(self->node, PML_ERROR_INVALID_ARGUMENT, "it has no output %u", i);
    TRY(keep_live(self->r, values, first_output + i, &self->outputs[i]));
  }
  return PML_OK;
}

static pml_status run_segment(run *r, const variant *chosen, const frame *values,
                              const destination *to) {
  if (r->desc->observe) r->desc->observe(r->desc->user_data, &chosen->info);
  return variant_execute(r, chosen, values, to);
}

/* Room for the arrays on either side of a cut. */
typedef struct cut_lists {
  pml_onnx_array **made, **host_inputs, **host_outputs;
} cut_lists;

static pml_status cross_cut(run *r, const variant *chosen, frame *values, cut_lists lists) {
  TRY(run_segment(r, chosen, values, &(destination){.arrays = lists.made}));
  for (uint32_t i = 0; i < chosen->crossing_count; i++)
    TRY(keep_live(r, values, chosen->outputs[i].value, &lists.made[i]));
  drop_unread(values, chosen->end_node);
  if (!chosen->host.task) return PML_OK;
  const program *owner = values->program;
  const onnx_node *node = &owner->graph->nodes[chosen->end_node];
  for (uint32_t i = 0; i < node->input_count; i++) {
    host_input source = chosen->host_inputs[i];
    lists.host_inputs[i] = array_retained(source.output == PML_NONE ? frame_find(values, source.ref)
                                                                    : lists.made[source.output]);
  }
  host_call host = {
      r, node, &chosen->host, chosen->bodies, values, lists.host_inputs, lists.host_outputs};
  TRY(run_on_host(&host, values, owner->first_outputs[chosen->end_node]));
  drop_unread(values, chosen->end_node + 1);
  return PML_OK;
}

/* A body may have more inputs and outputs than its node names. */
static pml_status run_up_to_cut(run *r, const variant *chosen, frame *values) {
  const onnx_node *node = &values->program->graph->nodes[chosen->end_node];
  uint32_t inputs = node->input_count,
           outputs = MAX(node->info.output_count + 1, HOST_MOST_OUTPUTS);
  for (size_t i = 0; i < COUNT_OF(chosen->bodies) && chosen->bodies[i]; i++) {
    inputs = MAX(inputs, chosen->bodies[i]->graph->input_count);
    outputs = MAX(outputs, chosen->bodies[i]->graph->output_count);
  }
  uint32_t count = chosen->output_count + inputs + outputs;
  pml_onnx_array **all = memory_allocate_zeroed(&r->model->allocator, count, sizeof(void *));
  if (!all) return out_of_memory();
  pml_status status = cross_cut(
      r, chosen, values, (cut_lists){all, all + chosen->output_count, all + count - outputs});
  arrays_clear(count, all);
  memory_free(&r->model->allocator, all);
  return status;
}

pml_status program_run(run *r, const program *self, const frame *outer,
                       pml_onnx_array *const *arguments, const destination *to) {
  frame values = {self, outer, arguments};
  pml_status status = PML_OK;
  for (segment *next = self->first_segment; next && status == PML_OK;) {
    variant *chosen = NULL;
    status = run_is_cancelled(r) ? pml_fail(PML_ERROR_CANCELLED, "the run was cancelled")
                                 : segment_choose(r, next, &values, &chosen);
    if (status != PML_OK) break;
    next = chosen->next;
    status = next ? run_up_to_cut(r, chosen, &values) : run_segment(r, chosen, &values, to);
    variant_release(chosen);
  }
  drop_unread(&values, UINT32_MAX);
  memory_free(&r->model->allocator, values.live);
  return status;
}
