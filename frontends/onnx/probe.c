#include "frontends/onnx/probe.h"

#include "base/try.h"

static pml_status compile_probe(mapper *m, probe *self) {
  pml_graph *graph;
  pml_builder_output(m->builder, "probe", m->wanted->handle);
  TRY(pml_builder_finish(m->builder, &graph));
  pml_status status = pml_session_create(graph, m->model->flags, NULL, &self->session);
  pml_release(graph);
  return status;
}

pml_status probe_create(mapper *m, probe **out_probe) {
  uint64_t size = (uint64_t)count_of(m->wanted) * data_type_size(storage_of(m->wanted->type));
  probe *self = memory_allocate(&m->model->allocator, sizeof *self + size, _Alignof(probe));
  if (!self) return out_of_memory();
  *self = (probe){m->model, 1, .reads_inputs = m->wanted->varies, .size = (size_t)size};
  pml_status status = compile_probe(m, self);
  if (status == PML_OK)
    *out_probe = self;
  else
    probe_release(self);
  return status;
}

pml_status probe_evaluate(probe *self, const void *const *session_inputs) {
  if (!self->session || self->request == self->model->request) return PML_OK;
  TRY(pml_session_run(self->session, session_inputs, (void *[]){self->result}));
  self->request = self->model->request;
  if (!self->reads_inputs) {
    pml_release(self->session);
    self->session = NULL;
  }
  return PML_OK;
}

void probe_release(probe *self) {
  if (!self || --self->references) return;
  pml_release(self->session);
  memory_free(&self->model->allocator, self);
}
