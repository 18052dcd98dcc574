/* The rules of queues, which show only while work is pending. Large copies keep the device busy. */
#include <string.h>

#include "base/system.h"
#include "conformance/cases/scripts.h"

enum {
  BALLAST_SIZE = 8 << 20,
  MOST_BALLAST_COPIES = 2048,
  MILLISECOND_NS = 1000 * 1000,
  BUSY_NS = 40 * MILLISECOND_NS
};

typedef struct ballast {
  bench *bench;
  pml_buffer *buffers[2];
  uint32_t copies;
  pml_command_list *list;
  uint64_t pending_ns; /* how long it runs on after its submission */
} ballast;

static pml_status new_fence(bench *b, pml_fence **out_fence) {
  MUST(pml_device_create_fence, b->device, out_fence);
  bench_keep(b, *out_fence);
  return PML_OK;
}

/* Doubles the work until it takes that long, or can grow no more. */
static pml_status ballast_grow(ballast *self, uint64_t wanted_ns) {
  bench *b = self->bench;
  pml_fence *fence;
  TRY(new_fence(b, &fence));
  for (uint32_t i = 0; i < 2 && !self->buffers[i]; i++)
    TRY(bench_buffer(b, BALLAST_SIZE, PML_HEAP_DEFAULT, &self->buffers[i]));
  for (uint64_t total_ns = 0; total_ns < wanted_ns && self->copies < MOST_BALLAST_COPIES;) {
    self->copies = MAX(2 * self->copies, 2);
    TRY(bench_list(b, &self->list));
    for (uint32_t i = 0; i < self->copies; i++)
      MUST(pml_command_list_copy_buffer, self->list, self->buffers[i % 2], 0,
           self->buffers[1 - i % 2], 0, BALLAST_SIZE);
    MUST(pml_command_list_close, self->list);
    uint64_t start_ns = system_time_ns();
    MUST(pml_command_list_submit, self->list, fence);
    uint64_t submitted_ns = system_time_ns();
    MUST(pml_fence_wait, fence, PML_WAIT_FOREVER);
    self->pending_ns = system_time_ns() - submitted_ns;
    total_ns = submitted_ns + self->pending_ns - start_ns;
  }
  return PML_OK;
}

enum { RING_SIZE = 251 * 4 };

/* Turns the first `size` bytes of a buffer by one word. No two turns have the same result, and
 * turns of different sizes do not commute. */
static pml_status record_turn(pml_command_list *list, pml_buffer *ring, pml_buffer *spare,
                              uint32_t size) {
  MUST(pml_command_list_copy_buffer, list, spare, 0, ring, 4, size - 4);
  MUST(pml_command_list_copy_buffer, list, spare, size - 4, ring, 0, 4);
  MUST(pml_command_list_copy_buffer, list, ring, 0, spare, 0, size);
  return PML_OK;
}

static void turn(uint32_t *ring, uint32_t size) {
  uint32_t first = ring[0];
  memmove(ring, ring + 1, size - 4);
  ring[size / 4 - 1] = first;
}

/* One list is submitted again and again while it is pending, at times between those of another. */
static pml_status pending_again(bench *b, draft *d) {
  static const uint32_t sizes[] = {RING_SIZE, 28}, bursts[] = {2, 3, 150};
  uint32_t model[RING_SIZE / 4], found[RING_SIZE / 4];
  ballast busy = {b};
  execution *e;
  pml_binding_table *table;
  pml_command_list *lists[2];
  pml_buffer *ring, *spare;
  TRY(initialized(b, d, &e));
  TRY(bound_table(e, &table));
  TRY(ballast_grow(&busy, BUSY_NS));
  TRY(bench_buffer(b, RING_SIZE, PML_HEAP_DEFAULT, &ring));
  TRY(bench_buffer(b, RING_SIZE, PML_HEAP_DEFAULT, &spare));
  for (uint32_t i = 0; i < 2; i++) {
    TRY(bench_list(b, &lists[i]));
    if (!i) MUST(bench_record, b, lists[i], e->compiled, table);
    TRY(record_turn(lists[i], ring, spare, sizes[i]));
    MUST(pml_command_list_close, lists[i]);
  }
  for (uint32_t round = 0; round < COUNT_OF(bursts); round++) {
    for (uint32_t i = 0; i < COUNT_OF(model); i++) model[i] = i;
    MUST(pml_buffer_write, ring, 0, model, sizeof model);
    TRY(execution_load(e, round));
    MUST(pml_command_list_submit, busy.list, NULL);
    for (uint32_t i = 0; i < bursts[round]; i++) {
      uint32_t which = round && i % 4 == 1;
      TRY(must("submitting a pending list", pml_command_list_submit(lists[which], NULL)));
      turn(model, sizes[which]);
    }
    MUST(pml_buffer_read, ring, 0, found, sizeof found);
    if (memcmp(found, model, sizeof model) != 0)
      return pml_fail(PML_ERROR_PROVIDER,
                      "%u submissions of pending recordings did not each run once and in order",
                      bursts[round]);
    TRY(execution_verify(e));
  }
  return PML_OK;
}

/* A list that runs behind the ballast, and ends by bringing a stamp to readback memory. */
typedef struct stamped_work {
  ballast busy;
  pml_command_list *list;
  pml_fence *first, *last;
  uint32_t *sent;
  const volatile uint32_t *arrived;
} stamped_work;

static pml_status stamped_work_create(bench *b, stamped_work *self) {
  pml_buffer *upload, *middle, *readback;
  void *sent, *arrived;
  *self = (stamped_work){{b}};
  TRY(bench_buffer(b, 4, PML_HEAP_UPLOAD, &upload));
  TRY(bench_buffer(b, 4, PML_HEAP_DEFAULT, &middle));
  TRY(bench_buffer(b, 4, PML_HEAP_READBACK, &readback));
  MUST(pml_buffer_map, upload, &sent);
  MUST(pml_buffer_map, readback, &arrived);
  self->sent = memset(sent, 0, 4);
  self->arrived = memset(arrived, 0, 4);
  TRY(bench_list(b, &self->list));
  MUST(pml_command_list_copy_buffer, self->list, middle, 0, upload, 0, 4);
  MUST(pml_command_list_copy_buffer, self->list, readback, 0, middle, 0, 4);
  MUST(pml_command_list_close, self->list);
  TRY(new_fence(b, &self->first));
  TRY(new_fence(b, &self->last));
  return ballast_grow(&self->busy, BUSY_NS);
}

static pml_status stamped_work_submit(stamped_work *self) {
  ++*self->sent;
  MUST(pml_command_list_submit, self->busy.list, self->first);
  MUST(pml_command_list_submit, self->list, self->last);
  return PML_OK;
}

/* Gives PML_OK or PML_ERROR_TIMEOUT if the wait gave that rightly. */
static pml_status timed_wait(const stamped_work *self, uint64_t timeout_ns, uint64_t *out_ns) {
  uint64_t start_ns = system_time_ns();
  pml_status status = pml_fence_wait(self->last, timeout_ns);
  *out_ns = system_time_ns() - start_ns;
  if (status == PML_ERROR_TIMEOUT && *out_ns < timeout_ns / 8 && timeout_ns > 16 * MILLISECOND_NS)
    return pml_fail(PML_ERROR_PROVIDER, "a wait with a timeout of %.3g s gave up after %.3g s",
                    (double)timeout_ns * 1e-9, (double)*out_ns * 1e-9);
  if (status == PML_ERROR_TIMEOUT) return status;
  TRY(must("a wait with a timeout", status));
  if (*self->arrived == *self->sent) return PML_OK;
  return pml_fail(PML_ERROR_PROVIDER, "a wait with a timeout succeeded before the work was done");
}

/* A busy machine can make one wait look as if it blocked, but not most of a growing series. It can
 * also finish the work before the wait starts, which shows nothing. */
static pml_status short_wait_returns(stamped_work *self, uint64_t timeout_ns) {
  enum { ATTEMPTS = 5 };
  uint64_t waited_ns = 0, longest_ns = 0, rest_ns;
  uint32_t blocked = 0;
  for (uint32_t attempt = 0; attempt < ATTEMPTS; attempt++) {
    if (attempt) TRY(ballast_grow(&self->busy, (uint64_t)BUSY_NS << attempt));
    TRY(stamped_work_submit(self));
    pml_status status = timed_wait(self, timeout_ns, &waited_ns);
    bool timed_out = status == PML_ERROR_TIMEOUT;
    TRY(timed_out ? timed_wait(self, PML_WAIT_FOREVER, &rest_ns) : status);
    bool is_short = waited_ns < MAX(BUSY_NS / 2, self->busy.pending_ns / 8);
    if (is_short && timed_out) return PML_OK;
    blocked += !is_short;
    longest_ns = MAX(longest_ns, waited_ns);
  }
  if (blocked < ATTEMPTS - 1) return PML_OK;
  return pml_fail(PML_ERROR_PROVIDER, "a wait with a timeout of %.3g s blocked for %.3g s",
                  (double)timeout_ns * 1e-9, (double)longest_ns * 1e-9);
}

/* Polling alone must bring the work to its end. */
static pml_status polling_ends(stamped_work *self) {
  const uint64_t patience_ns = 25 * self->busy.pending_ns + 2000 * (uint64_t)MILLISECOND_NS;
  uint64_t waited_ns;
  TRY(stamped_work_submit(self));
  for (uint64_t start_ns = system_time_ns(); system_time_ns() - start_ns < patience_ns;) {
    pml_status status = timed_wait(self, 0, &waited_ns);
    if (status != PML_ERROR_TIMEOUT) return status;
    pause_for(1);
  }
  return pml_fail(PML_ERROR_PROVIDER, "polling with a timeout of 0 never saw the work end");
}

static pml_status timeouts(bench *b, draft *d) {
  static const uint64_t long_timeouts[] = {UINT64_C(1) << 36, UINT64_C(1000000) << 32, INT64_MAX,
                                           UINT64_C(1) << 63, UINT64_MAX - 1};
  stamped_work work;
  uint64_t waited_ns;
  (void)d;
  TRY(stamped_work_create(b, &work));
  TRY(polling_ends(&work));
  TRY(must("polling an earlier submission", pml_fence_wait(work.first, 0)));
  for (size_t i = 0; i < COUNT_OF(long_timeouts); i++) {
    TRY(stamped_work_submit(&work));
    TRY(timed_wait(&work, long_timeouts[i], &waited_ns));
  }
  TRY(short_wait_returns(&work, 0));
  return short_wait_returns(&work, MILLISECOND_NS);
}

const scenario queue_contracts[] = {CONTRACT("pending-again", pending_again, .needs = NEEDS_QUEUE),
                                    CONTRACT("timeouts", timeouts, .needs = NEEDS_QUEUE),
                                    {0}};
