/* The rules of lifecycle and binding, tried on whichever operator the provider takes. */
#include <string.h>

#include "conformance/cases/scripts.h"

static pml_status bound_initializer(uint32_t count, execution *const *targets,
                                    pml_operator_initializer **out_initializer,
                                    pml_binding_table **out_table) {
  bench *b = targets[0]->bench;
  pml_compiled_operator *operators[] = {targets[0]->compiled, targets[count - 1]->compiled};
  MUST(pml_device_create_operator_initializer, b->device, count, operators, out_initializer);
  return execution_bind_initializer(count, targets, bench_keep(b, *out_initializer), out_table);
}

static pml_status dispatch(bench *b, void *dispatchable, pml_binding_table *table) {
  pml_command_list *list;
  TRY(bench_dispatch_list(b, dispatchable, table, &list));
  return bench_submit(b, list);
}

static pml_status initialize_exactly_once(bench *b, draft *d) {
  execution *e;
  pml_command_list *list;
  pml_operator_initializer *again;
  pml_binding_table *table;
  TRY(compiled(b, d, &e));
  TRY(execution_record(e, &list));
  TRY(expect("executing before initialization", PML_ERROR_INVALID_STATE, bench_submit(b, list)));
  TRY(bound_initializer(1, &e, &again, &table));
  TRY(execution_initialize(e));
  TRY(expect("a second initialization", PML_ERROR_INVALID_STATE, dispatch(b, again, table)));
  return execution_repeat(e, list, 0);
}

static pml_status initialize_and_execute_in_one_list(bench *b, draft *d) {
  execution *e;
  pml_operator_initializer *initializer;
  pml_binding_table *first, *second;
  pml_command_list *list;
  TRY(compiled(b, d, &e));
  TRY(bound_initializer(1, &e, &initializer, &first));
  TRY(bound_table(e, &second));
  TRY(bench_list(b, &list));
  MUST(bench_record, b, list, initializer, first);
  MUST(bench_record, b, list, e->compiled, second);
  MUST(pml_command_list_close, list);
  return execution_repeat(e, list, 0);
}

static pml_status one_initializer_for_many(bench *b, draft *d) {
  execution *e[3];
  pml_operator_initializer *initializer;
  pml_binding_table *table;
  for (uint32_t i = 0; i < 3; i++, d->variant = i % 2) TRY(compiled(b, d, &e[i]));
  TRY(bound_initializer(2, e, &initializer, &table));
  MUST(dispatch, b, initializer, table);
  MUST(pml_operator_initializer_reset, initializer, 1, &e[2]->compiled);
  TRY(execution_bind_initializer(1, &e[2], initializer, &table));
  MUST(dispatch, b, initializer, table);
  MUST(pml_operator_initializer_reset, initializer, 0, NULL);
  TRY(bench_table(b, initializer, &table));
  MUST(dispatch, b, initializer, table);
  for (uint32_t i = 0; i < 3; i++) TRY(still_works(e[i]));
  return PML_OK;
}

static pml_status weights_from_upload_heap(bench *b, draft *d) {
  execution *e;
  TRY(start_node(b, d, VALUE_OWNED, &e));
  e->owned_heap = PML_HEAP_UPLOAD;
  TRY(execution_compile(e));
  TRY(execution_initialize(e));
  return still_works(e);
}

static pml_status resubmit_and_reset(bench *b, draft *d) {
  execution *e;
  pml_command_list *list;
  pml_binding_table *table;
  TRY(initialized(b, d, &e));
  TRY(execution_record(e, &list));
  for (uint32_t run = 0; run < 3; run++) TRY(execution_repeat(e, list, run));
  TRY(execution_load(e, 3));
  for (uint32_t i = 0; i < 20; i++) MUST(pml_command_list_submit, list, NULL);
  MUST(pml_command_list_reset, list);
  TRY(execution_verify(e));
  TRY(bound_table(e, &table));
  MUST(bench_record, b, list, e->compiled, table);
  TRY(expect("submitting an open list", PML_ERROR_INVALID_STATE, bench_submit(b, list)));
  MUST(pml_command_list_close, list);
  TRY(expect("recording into a closed list", PML_ERROR_INVALID_STATE,
             bench_record(b, list, e->compiled, table)));
  return execution_repeat(e, list, 4);
}

/* The bench lets go of everything but the list and the buffers that are read back. */
static pml_status recording_retains(bench *b, draft *d) {
  execution *e;
  pml_command_list *list;
  TRY(initialized(b, d, &e));
  TRY(execution_record(e, &list));
  object_list earlier = b->objects;
  b->objects = (object_list){0};
  pml_retain(bench_keep(b, list));
  for (uint32_t i = 0; i < e->buffers.count; i++)
    pml_retain(bench_keep(b, e->buffers.items[i]->buffer));
  e->persistent = NULL;
  objects_release(&earlier);
  return execution_repeat(e, list, 0);
}

static pml_status release_while_pending(bench *b, draft *d) {
  execution *e;
  pml_command_list *list;
  TRY(initialized(b, d, &e));
  TRY(execution_record(e, &list));
  TRY(execution_load(e, 0));
  for (uint32_t i = 0; i < 20; i++) MUST(pml_command_list_submit, list, NULL);
  objects_release(&b->objects);
  TRY(initialized(b, d, &e));
  return still_works(e);
}

static pml_status bindings_are_copied(bench *b, draft *d) {
  execution *e;
  pml_binding_table *table;
  pml_command_list *list;
  TRY(initialized(b, d, &e));
  TRY(bound_table(e, &table));
  TRY(bench_dispatch_list(b, e->compiled, table, &list));
  MUST(pml_binding_table_reset, table, NULL);
  return execution_repeat(e, list, 0);
}

/* The second execution lends its buffers to the first one's operator, whose weights are equal. */
static pml_status volatile_bindings(bench *b, draft *d) {
  execution *e, *other;
  pml_binding_table *table;
  pml_command_list *list;
  b->flags |= PML_EXECUTION_DESCRIPTORS_VOLATILE;
  TRY(initialized(b, d, &e));
  TRY(compiled(b, d, &other));
  other->persistent = e->persistent;
  TRY(bench_table(b, e->compiled, &table));
  TRY(bench_dispatch_list(b, e->compiled, table, &list));
  for (uint32_t run = 0; run < 3; run++) {
    TRY(execution_bind(run % 2 ? other : e, table));
    TRY(execution_repeat(run % 2 ? other : e, list, run));
  }
  return PML_OK;
}

/* The refusal may come when binding or when recording. */
static pml_status refuses_output(execution *e, const char *misuse, pml_buffer_binding range) {
  pml_binding_table *table;
  pml_command_list *list;
  pml_binding_desc *outputs = COPY(&e->bench->pool, e->output_bindings, e->outputs.count);
  outputs[0].desc = &range;
  TRY(bound_table(e, &table));
  TRY(bench_list(e->bench, &list));
  pml_status status = pml_binding_table_bind_outputs(table, e->outputs.count, outputs);
  if (status == PML_OK) status = bench_record(e->bench, list, e->compiled, table);
  return expect(misuse, PML_ERROR_INVALID_ARGUMENT, status);
}

static pml_status misuse_is_refused(bench *b, draft *d) {
  execution *e;
  pml_binding_table *table;
  pml_buffer *upload;
  TRY(initialized(b, d, &e));
  pml_buffer_binding good = *(const pml_buffer_binding *)e->output_bindings->desc;
  uint64_t size = good.size_in_bytes, end = pml_buffer_size(good.buffer);
  TRY(bench_buffer(b, size, PML_HEAP_UPLOAD, &upload));
  TRY(refuses_output(e, "a missing output", (pml_buffer_binding){0}));
  TRY(refuses_output(e, "a short range", (pml_buffer_binding){good.buffer, 0, size - 4}));
  TRY(refuses_output(e, "an offset of 8", (pml_buffer_binding){good.buffer, 8, size}));
  TRY(refuses_output(e, "a range past the buffer", (pml_buffer_binding){good.buffer, end, size}));
  TRY(refuses_output(e, "an output in the upload heap", (pml_buffer_binding){upload, 0, size}));
  pml_buffer_binding over = *(const pml_buffer_binding *)e->input_bindings->desc;
  over = (pml_buffer_binding){over.buffer, over.offset - 16, size};
  if (size > 16) TRY(refuses_output(e, "an output over an input", over));
  TRY(bound_table(e, &table));
  pml_binding_desc *extra = NEW(&b->pool, pml_binding_desc, e->inputs.count + 1);
  TRY(expect("a wrong count", PML_ERROR_INVALID_ARGUMENT,
             pml_binding_table_bind_inputs(table, e->inputs.count + 1, extra)));
  TRY(execution_load(e, 0));
  MUST(dispatch, b, e->compiled, table);
  return execution_verify(e);
}

static pml_status residency(bench *b, draft *d) {
  execution *e;
  pml_command_list *list;
  TRY(initialized(b, d, &e));
  TRY(execution_record(e, &list));
  void *pageable = e->compiled;
  MUST(pml_device_evict, b->device, 1, &pageable);
  TRY(expect("executing while evicted", PML_ERROR_INVALID_STATE, bench_submit(b, list)));
  MUST(pml_device_make_resident, b->device, 1, &pageable);
  return execution_repeat(e, list, 0);
}

static pml_status copy_region(pml_command_list *list, const region *r, pml_buffer *staging,
                              bool in) {
  const pml_buffer_binding *at = &r->binding;
  return must("recording a copy", in ? pml_command_list_copy_buffer(list, at->buffer, at->offset,
                                                                    staging, 0, at->size_in_bytes)
                                     : pml_command_list_copy_buffer(list, staging, 0, at->buffer,
                                                                    at->offset, at->size_in_bytes));
}

/* One list uploads an input, executes and reads an output back, with no barrier stated. */
static pml_status commands_run_in_order(bench *b, draft *d) {
  execution *e;
  pml_binding_table *table;
  pml_command_list *list;
  pml_buffer *upload, *readback;
  void *source, *result;
  TRY(initialized(b, d, &e));
  TRY(execution_load(e, 0));
  const region *input = e->regions[e->inputs.items[0]], *output = e->regions[e->outputs.items[0]];
  uint64_t size = input->binding.size_in_bytes;
  TRY(bench_buffer(b, size, PML_HEAP_UPLOAD, &upload));
  TRY(bench_buffer(b, output->binding.size_in_bytes, PML_HEAP_READBACK, &readback));
  MUST(pml_buffer_map, upload, &source);
  MUST(pml_buffer_map, readback, &result);
  memcpy(source, region_written(input), size);
  MUST(pml_buffer_write, input->binding.buffer, input->binding.offset, NEW(&b->pool, char, size),
       size);
  TRY(bound_table(e, &table));
  TRY(bench_list(b, &list));
  TRY(copy_region(list, input, upload, true));
  MUST(bench_record, b, list, e->compiled, table);
  TRY(copy_region(list, output, readback, false));
  MUST(pml_command_list_close, list);
  MUST(bench_submit, b, list);
  return expectation_compare(&e->expected[e->outputs.items[0]], result, &b->counts);
}

static pml_status copies_at_any_alignment(bench *b, draft *d) {
  enum { SIZE = 1021, COPIES = 24 };
  uint8_t model[2][SIZE], found[SIZE];
  pml_buffer *buffers[2];
  pml_command_list *list;
  for (uint32_t side = 0; side < 2; side++) {
    for (uint32_t i = 0; i < SIZE; i++) model[side][i] = (uint8_t)roll(&d->dice);
    TRY(bench_buffer(b, SIZE, PML_HEAP_DEFAULT, &buffers[side]));
    MUST(pml_buffer_write, buffers[side], 0, model[side], 3);
    MUST(pml_buffer_write, buffers[side], 3, model[side] + 3, SIZE - 3);
  }
  TRY(bench_list(b, &list));
  for (uint32_t i = 0; i < COPIES; i++) {
    uint32_t side = i % 2, size = between(d, 1, i % 3 ? 200 : 3);
    uint32_t from = between(d, 0, SIZE - size), to = between(d, 0, SIZE - size);
    memcpy(model[side] + to, model[!side] + from, size);
    MUST(pml_command_list_copy_buffer, list, buffers[side], to, buffers[!side], from, size);
  }
  MUST(pml_command_list_close, list);
  MUST(pml_command_list_submit, list, NULL);
  for (uint32_t side = 0; side < 2; side++) {
    MUST(pml_buffer_read, buffers[side], 0, found, 1);
    MUST(pml_buffer_read, buffers[side], 1, found + 1, SIZE - 1);
    if (memcmp(found, model[side], SIZE) != 0)
      return pml_fail(PML_ERROR_PROVIDER, "a chain of copies left wrong bytes");
    b->counts.checked += SIZE;
  }
  return PML_OK;
}

static pml_status constants_outlive_a_graph(bench *b, draft *d) {
  bench first = {b->device, b->flags};
  execution *early, *late;
  pml_status status = start_node(&first, d, VALUE_SHARED_CONSTANT, &early);
  if (status == PML_OK) status = execution_compile(early);
  if (status == PML_OK) status = execution_initialize(early);
  if (status == PML_OK) status = start_node(b, d, VALUE_SHARED_CONSTANT, &late);
  if (status == PML_OK) {
    memcpy(late->constants, early->constants, late->test.values.count * sizeof *late->constants);
    status = execution_compile(late);
  }
  bench_release(&first);
  TRY(status);
  TRY(execution_initialize(late));
  return still_works(late);
}

const scenario contract_scenarios[] = {
    CONTRACT("initialize-exactly-once", initialize_exactly_once),
    CONTRACT("initialize-and-execute-in-one-list", initialize_and_execute_in_one_list),
    CONTRACT("one-initializer-for-many", one_initializer_for_many),
    CONTRACT("weights-from-upload-heap", weights_from_upload_heap),
    CONTRACT("resubmit-and-reset", resubmit_and_reset),
    CONTRACT("recording-retains", recording_retains),
    CONTRACT("release-while-pending", release_while_pending),
    CONTRACT("bindings-are-copied", bindings_are_copied),
    CONTRACT("volatile-bindings", volatile_bindings),
    CONTRACT("misuse-is-refused", misuse_is_refused),
    CONTRACT("residency", residency),
    CONTRACT("commands-run-in-order", commands_run_in_order),
    CONTRACT("copies-at-any-alignment", copies_at_any_alignment),
    CONTRACT("constants-outlive-a-graph", constants_outlive_a_graph),
    {0}};
