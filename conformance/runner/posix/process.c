#include "conformance/runner/process.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conformance/allocate.h"

struct process {
  pid_t id;
  int channel;
};

const bool process_start_forks = true;

static pml_status cannot_start(int error) {
  return pml_fail(PML_ERROR_IO, "cannot start a worker process: %s", strerror(error));
}

pml_status process_start(arena *pool, process_main *main, const void *argument,
                         process **out_process) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) return cannot_start(errno);
  fflush(NULL);
  pid_t id = fork();
  int error = errno;
  close(ends[id != 0]);
  if (id == 0) {
    main(&(process){.channel = ends[1]}, argument);
    exit(EXIT_SUCCESS);
  }
  if (id < 0) {
    close(ends[0]);
    return cannot_start(error);
  }
  *out_process = COPY(pool, &((process){id, ends[0]}), 1);
  return PML_OK;
}

static bool transfer(process *peer, char *bytes, size_t size, bool sending) {
  while (size) {
    ssize_t done = sending ? send(peer->channel, bytes, size, MSG_NOSIGNAL)
                           : recv(peer->channel, bytes, size, 0);
    if (done < 0 && errno == EINTR) continue;
    if (done <= 0) return false;
    bytes += done;
    size -= (size_t)done;
  }
  return true;
}

bool process_send(process *peer, const void *bytes, size_t size) {
  return transfer(peer, (char *)bytes, size, true);
}

bool process_receive(process *peer, void *bytes, size_t size) {
  return transfer(peer, bytes, size, false);
}

uint32_t process_wait(uint32_t count, process *const *workers, uint32_t milliseconds) {
  struct pollfd channels[MAX_PROCESSES];
  for (uint32_t i = 0; i < count; i++)
    channels[i] = (struct pollfd){workers[i] ? workers[i]->channel : -1, POLLIN};
  poll(channels, count, (int)milliseconds);
  for (uint32_t i = 0; i < count; i++)
    if (channels[i].revents) return i;
  return PML_NONE;
}

void process_hang_up(process *worker) {
  shutdown(worker->channel, SHUT_WR);
}

const char *process_finish(arena *pool, process *worker, bool kill_first) {
  int state = 0;
  if (kill_first) kill(worker->id, SIGKILL);
  while (waitpid(worker->id, &state, 0) < 0 && errno == EINTR) continue;
  close(worker->channel);
  if (WIFSIGNALED(state)) return FORMAT(pool, "crashed (%s)", strsignal(WTERMSIG(state)));
  return WEXITSTATUS(state) ? FORMAT(pool, "exited with status %d", WEXITSTATUS(state)) : NULL;
}
