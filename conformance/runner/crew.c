#include "conformance/runner/crew.h"

#include "base/system.h"

enum { DEFAULT_TIMEOUT_SECONDS = 120, DEFAULT_MOST_JOBS = 8, POLL_MILLISECONDS = 200 };

typedef struct job {
  bool busy;
  uint32_t index;
  uint64_t start_ns;
  refusals heard;
} job;

static double seconds_since(uint64_t start_ns) {
  return (double)(system_time_ns() - start_ns) * 1e-9;
}

static uint32_t timeout_of(const crew *self) {
  uint32_t seconds = self->shared->options.timeout_seconds;
  return seconds ? seconds : DEFAULT_TIMEOUT_SECONDS;
}

static uint32_t job_count(const crew *self) {
  uint32_t jobs = self->shared->options.jobs, processors = system_processor_count();
  return jobs ? MIN(jobs, MAX_PROCESSES) : MIN(processors, DEFAULT_MOST_JOBS);
}

/* Null if the worker ended well. */
static const char *remove_worker(crew *self, uint32_t slot, bool hung) {
  const char *ending = process_finish(&self->pool, self->workers[slot], hung);
  self->workers[slot] = NULL;
  return hung ? FORMAT(&self->pool, "hung for more than %u s", timeout_of(self)) : ending;
}

static void collect(crew *self, uint32_t slot, bool hung, reply *out_reply) {
  if (!hung && process_receive(self->workers[slot], out_reply, sizeof *out_reply)) return;
  const char *ending = remove_worker(self, slot, hung);
  *out_reply = (reply){PML_ERROR_PROVIDER};
  snprintf(out_reply->message, sizeof out_reply->message, "the process %s",
           ending ? ending : "exited");
}

static void run_in_process(crew *self, uint32_t count, const request *requests,
                           crew_listener *listen, void *user_data) {
  for (uint32_t index = 0; index < count; index++) {
    uint64_t start_ns = system_time_ns();
    reply answer;
    worker_answer(&self->own, self->shared, &requests[index], &answer);
    listen(user_data, index, &answer, seconds_since(start_ns));
  }
}

pml_status crew_run(crew *self, uint32_t count, const request *requests, crew_listener *listen,
                    void *user_data) {
  if (self->shared->options.in_process) {
    run_in_process(self, count, requests, listen, user_data);
    return PML_OK;
  }
  job jobs[MAX_PROCESSES] = {0};
  process *busy[MAX_PROCESSES];
  for (uint32_t next = 0, done = 0, slots = job_count(self); done < count;) {
    for (uint32_t slot = 0; slot < slots; slot++) {
      if (!jobs[slot].busy && next < count) {
        if (!self->workers[slot])
          TRY(process_start(&self->pool, worker_serve, self->shared, &self->workers[slot]));
        /* A worker that has gone shows when its reply is read. */
        process_send(self->workers[slot], &requests[next], sizeof *requests);
        jobs[slot] = (job){true, next++, system_time_ns()};
      }
      busy[slot] = jobs[slot].busy ? self->workers[slot] : NULL;
    }
    process_wait(slots, busy, POLL_MILLISECONDS);
    for (uint32_t slot = 0; slot < slots; slot++) {
      if (!busy[slot]) continue;
      double seconds = seconds_since(jobs[slot].start_ns);
      bool silent = process_wait(1, &busy[slot], 0) == PML_NONE;
      if (silent && seconds < timeout_of(self)) continue;
      reply answer;
      collect(self, slot, silent, &answer);
      if (answer.heard.count) jobs[slot].heard = answer.heard;
      if (answer.preliminary) continue;
      answer.heard = jobs[slot].heard;
      listen(user_data, jobs[slot].index, &answer, seconds);
      jobs[slot].busy = false;
      done++;
    }
  }
  return PML_OK;
}

pml_status crew_dismiss(crew *self) {
  pml_status status = PML_OK;
  for (uint32_t slot = 0; slot < MAX_PROCESSES; slot++)
    if (self->workers[slot]) process_hang_up(self->workers[slot]);
  for (uint32_t slot = 0; slot < MAX_PROCESSES; slot++) {
    if (!self->workers[slot]) continue;
    uint32_t milliseconds = 1000 * MIN(timeout_of(self), INT32_MAX / 1000);
    bool hung = process_wait(1, &self->workers[slot], milliseconds) == PML_NONE;
    const char *ending = remove_worker(self, slot, hung);
    if (ending)
      status = pml_fail(PML_ERROR_PROVIDER, "on closing the device, the process %s", ending);
  }
  pml_release(self->own.device);
  arena_release(&self->pool);
  *self = (crew){self->shared};
  return status;
}
