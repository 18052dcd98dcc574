/* A worker is the same command line run again, with a variable that holds its handles. It gets as
 * far as process_start, and serves from there. */
#include "conformance/runner/process.h"

#include <stdio.h>

#include "base/numeric.h"
#include "base/system.h"
#include "base/windows/native.h"
#include "conformance/allocate.h"

#define WORKER_VARIABLE "PORTML_CONFORMANCE_WORKER"

/* A worker that dies rings no bell, so the parent also looks this often. */
enum { PIPE_SIZE = 1 << 16, LOOK_MILLISECONDS = 20 };

struct process {
  HANDLE incoming, outgoing;
  HANDLE worker; /* null in the worker's view of its parent */
};

const bool process_start_forks = false;

/* Pipes cannot be waited for, so every worker sets this event after it has sent something. */
static HANDLE bell;

static SECURITY_ATTRIBUTES inherited = {sizeof inherited, NULL, TRUE};

static void serve_if_worker(process_main *main, const void *argument) {
  char handles[64], *at = handles;
  DWORD length = GetEnvironmentVariableA(WORKER_VARIABLE, handles, sizeof handles);
  if (!length || length >= sizeof handles) return;
  process parent = {0};
  HANDLE *places[] = {&parent.incoming, &parent.outgoing, &bell};
  for (size_t index = 0; index < COUNT_OF(places); index++) {
    *places[index] = (HANDLE)(uintptr_t)strtoul(at, &at, 10);
    SetHandleInformation(*places[index], HANDLE_FLAG_INHERIT, 0);
  }
  end_crashes_quietly();
  main(&parent, argument);
  exit(EXIT_SUCCESS);
}

/* It has no standard output, where it would print the command's first lines again. */
static HANDLE launch(arena *pool, const process *theirs) {
  const char *handles = FORMAT(pool, "%lu %lu %lu", HandleToULong(theirs->incoming),
                               HandleToULong(theirs->outgoing), HandleToULong(bell));
  const wchar_t *program = module_path(pool, NULL);
  wchar_t *line = COPY(pool, GetCommandLineW(), wcslen(GetCommandLineW()) + 1);
  STARTUPINFOW startup = {sizeof startup, .dwFlags = STARTF_USESTDHANDLES,
                          .hStdError = GetStdHandle(STD_ERROR_HANDLE)};
  PROCESS_INFORMATION worker = {0};
  if (program && SetHandleInformation(theirs->incoming, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) &&
      SetHandleInformation(theirs->outgoing, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) &&
      SetEnvironmentVariableA(WORKER_VARIABLE, handles) &&
      CreateProcessW(program, line, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &worker))
    CloseHandle(worker.hThread);
  return worker.hProcess;
}

static void close_pipes(const process *ends) {
  if (ends->incoming) CloseHandle(ends->incoming);
  if (ends->outgoing) CloseHandle(ends->outgoing);
}

pml_status process_start(arena *pool, process_main *main, const void *argument,
                         process **out_process) {
  serve_if_worker(main, argument);
  if (!bell) bell = CreateEventW(&inherited, FALSE, FALSE, NULL);
  process ours = {0}, theirs = {0};
  if (bell && CreatePipe(&ours.incoming, &theirs.outgoing, NULL, PIPE_SIZE) &&
      CreatePipe(&theirs.incoming, &ours.outgoing, NULL, PIPE_SIZE))
    ours.worker = launch(pool, &theirs);
  pml_status status = ours.worker ? PML_OK
                                  : pml_fail(PML_ERROR_IO, "cannot start a worker process: %s",
                                             last_error_text().string);
  SetEnvironmentVariableA(WORKER_VARIABLE, NULL);
  close_pipes(&theirs);
  if (status == PML_OK) *out_process = COPY(pool, &ours, 1);
  if (status != PML_OK) close_pipes(&ours);
  return status;
}

bool process_send(process *peer, const void *bytes, size_t size) {
  DWORD written;
  bool sent = WriteFile(peer->outgoing, bytes, (DWORD)size, &written, NULL);
  if (!peer->worker) SetEvent(bell);
  return sent;
}

bool process_receive(process *peer, void *bytes, size_t size) {
  DWORD received;
  for (size_t done = 0; done < size; done += received)
    if (!ReadFile(peer->incoming, (char *)bytes + done, (DWORD)(size - done), &received, NULL))
      return false;
  return true;
}

uint32_t process_wait(uint32_t count, process *const *workers, uint32_t milliseconds) {
  uint64_t deadline = system_time_ns() + milliseconds * (uint64_t)1000000;
  for (;;) {
    DWORD waiting;
    for (uint32_t i = 0; i < count; i++)
      if (workers[i] &&
          (!PeekNamedPipe(workers[i]->incoming, NULL, 0, NULL, &waiting, NULL) || waiting))
        return i;
    if (system_time_ns() >= deadline) return PML_NONE;
    WaitForSingleObject(bell, LOOK_MILLISECONDS);
  }
}

void process_hang_up(process *worker) {
  CloseHandle(worker->outgoing);
  worker->outgoing = NULL;
}

const char *process_finish(arena *pool, process *worker, bool kill_first) {
  DWORD code = 0;
  if (kill_first) TerminateProcess(worker->worker, EXIT_FAILURE);
  WaitForSingleObject(worker->worker, INFINITE);
  GetExitCodeProcess(worker->worker, &code);
  CloseHandle(worker->worker);
  close_pipes(worker);
  if (exit_code_is_crash(code)) return FORMAT(pool, "crashed (exception 0x%lX)", code);
  return code ? FORMAT(pool, "exited with status %lu", code) : NULL;
}
