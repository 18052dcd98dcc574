#include "conformance/check/aliased.h"

#include <string.h>

#include "base/numeric.h"

enum { GUARD_SIZE = 512, GUARD_BYTE = 0xa5 };

/* A port's bytes as they were sent and as they came back, each followed by a guard. */
typedef struct test_port {
  uint32_t id;
  uint64_t size;
  uint8_t *written, *found;
  pml_buffer *buffer;
  bool shares_buffer; /* with the other port of an alias */
} test_port;

typedef struct aliased_run {
  execution *e;
  pml_session *session;
  uint32_t count;
  test_port *ports; /* inputs, then outputs */
} aliased_run;

bool case_has_aliases(const test_case *test) {
  for (uint32_t id = 0; id < test->values.count; id++)
    if (test->values.items[id].alias) return true;
  return false;
}

static const test_value *value_at(const aliased_run *self, uint32_t index) {
  return &self->e->test.values.items[self->ports[index].id];
}

/* The two values of an alias may differ in their padding. */
static uint64_t bound_size(const test_case *test, const test_value *value) {
  uint64_t size = value->size;
  for (uint32_t id = 0; value->alias && id < test->values.count; id++)
    if (test->values.items[id].alias == value->alias) size = MAX(size, test->values.items[id].size);
  return size;
}

static pml_status add_ports(aliased_run *self) {
  const execution *e = self->e;
  arena *pool = &e->bench->pool;
  self->count = e->inputs.count + e->outputs.count;
  self->ports = NEW(pool, test_port, self->count);
  for (uint32_t i = 0; i < self->count; i++) {
    test_port *added = &self->ports[i];
    added->id = i < e->inputs.count ? e->inputs.items[i] : e->outputs.items[i - e->inputs.count];
    added->size = bound_size(&e->test, value_at(self, i));
    added->written = NEW(pool, uint8_t, added->size + GUARD_SIZE);
    added->found = NEW(pool, uint8_t, added->size + GUARD_SIZE);
    TRY(bench_buffer(e->bench, added->size + GUARD_SIZE, PML_HEAP_DEFAULT, &added->buffer));
  }
  return PML_OK;
}

static pml_status create_session(aliased_run *self, const pml_graph_desc *desc) {
  execution *e = self->e;
  bench *b = e->bench;
  const void **owned = NEW(&b->pool, const void *, e->inputs.count);
  ARENA_LIST(pml_alias) aliases = {0};
  for (uint32_t i = 0; i < e->inputs.count; i++) {
    owned[i] = e->expected[self->ports[i].id].bytes;
    for (uint32_t j = e->inputs.count; value_at(self, i)->alias && j < self->count; j++) {
      if (value_at(self, j)->alias != value_at(self, i)->alias) continue;
      PUSH(&b->pool, &aliases, (pml_alias){i, j - e->inputs.count});
      self->ports[j].buffer = self->ports[i].buffer;
      self->ports[i].shares_buffer = self->ports[j].shares_buffer = true;
    }
  }
  pml_graph *graph;
  MUST(pml_device_create_graph, b->device, desc, &graph);
  const pml_session_desc wanted = {sizeof wanted, e->test.flags, owned, aliases.items,
                                   aliases.count};
  MUST(pml_graph_create_session, bench_keep(b, graph), &wanted, &self->session);
  e->compiled = pml_session_get_compiled_operator(bench_keep(b, self->session));
  execution_note_compiled(e);
  return PML_OK;
}

static pml_status load_port(const aliased_run *self, uint32_t index, bool on_buffers) {
  const test_port *port = &self->ports[index];
  const expected_value *expected = &self->e->expected[port->id];
  bool is_output = index >= self->e->inputs.count;
  memset(port->written, GUARD_BYTE, port->size + GUARD_SIZE);
  if (is_output)
    expectation_poison(expected, port->written);
  else
    memcpy(port->written, expected->bytes, value_at(self, index)->size);
  memcpy(port->found, port->written, port->size + GUARD_SIZE);
  if (on_buffers && !(is_output && port->shares_buffer))
    MUST(pml_buffer_write, port->buffer, 0, port->written, port->size + GUARD_SIZE);
  return PML_OK;
}

static pml_status verify_port(const aliased_run *self, uint32_t index, bool on_buffers) {
  const test_port *port = &self->ports[index];
  bool is_output = index >= self->e->inputs.count;
  if (on_buffers) MUST(pml_buffer_read, port->buffer, 0, port->found, port->size + GUARD_SIZE);
  uint64_t kept = is_output || (on_buffers && port->shares_buffer) ? port->size : 0;
  if (memcmp(port->written + kept, port->found + kept, port->size + GUARD_SIZE - kept) != 0)
    return pml_fail(PML_ERROR_PROVIDER, kept ? "was written past its end" : "was written to");
  if (!is_output) return PML_OK;
  return expectation_compare(&self->e->expected[port->id], port->found, &self->e->bench->counts);
}

static pml_bool runs_out(void *user_data) {
  uint32_t *questions_left = user_data;
  return !*questions_left || !--*questions_left;
}

/* With `cancel_at`, the run is cancelled when it asks for that time, and need not end. */
static pml_status run_once(const aliased_run *self, bool on_buffers, uint32_t cancel_at) {
  pml_port_binding *bindings = NEW(&self->e->bench->pool, pml_port_binding, self->count);
  for (uint32_t i = 0; i < self->count; i++) {
    TRY(load_port(self, i, on_buffers));
    bindings[i] = on_buffers ? (pml_port_binding){.buffer = self->ports[i].buffer}
                             : (pml_port_binding){.memory = self->ports[i].found};
  }
  const pml_run_desc desc = {
      sizeof desc, 0, bindings, bindings + self->e->inputs.count, cancel_at ? runs_out : NULL,
      &cancel_at};
  pml_status status = pml_session_execute(self->session, &desc);
  if (status == PML_ERROR_CANCELLED && desc.is_cancelled && !cancel_at) return PML_OK;
  TRY(must("pml_session_execute", status));
  for (uint32_t i = 0; i < self->count; i++)
    if (verify_port(self, i, on_buffers) != PML_OK)
      return pml_fail(PML_ERROR_PROVIDER, "in %s, v%u %s", on_buffers ? "buffers" : "host memory",
                      self->ports[i].id, pml_error_message());
  return PML_OK;
}

static pml_status prepare(aliased_run *self) {
  wiring wired;
  TRY(execution_wire(self->e, &wired));
  TRY(add_ports(self));
  return create_session(self, &wired.graph);
}

pml_status aliased_run_case(bench *b, const test_case *test) {
  aliased_run self = {execution_start(b, test)};
  TRY(prepare(&self));
  for (uint32_t run = 0; run < test->runs; run++) {
    if (run) self.e->expected = expectation_of(&b->pool, test, run);
    TRY(run_once(&self, true, 0));
    TRY(run_once(&self, false, 0));
  }
  return PML_OK;
}

pml_status cancelled_run_case(bench *b, const test_case *test) {
  aliased_run self = {execution_start(b, test)};
  TRY(prepare(&self));
  for (uint32_t cancel_at = 1; cancel_at <= 6; cancel_at++) {
    TRY(run_once(&self, false, cancel_at));
    self.e->expected = expectation_of(&b->pool, &self.e->test, cancel_at);
    if (run_once(&self, false, 0) != PML_OK)
      return pml_fail(PML_ERROR_PROVIDER, "after a cancelled run, %s", pml_error_message());
  }
  return PML_OK;
}
