#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/numeric.h"
#include "base/system.h"
#include "core/platform.h"
#include "core/status.h"

/* Short enough for one atomic write to a pipe. */
typedef struct verdict {
  pml_status status;
  char message[PIPE_BUF - sizeof(pml_status)];
} verdict;

/* A crash here must not run the application's handlers or leave a core file, and nothing that the
 * child prints or flushes may reach the application's output. */
static _Noreturn void answer(pml_status (*call)(void *), void *user_data, int pipe_end) {
  for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
  setrlimit(RLIMIT_CORE, &(struct rlimit){0});
  pipe_end = fcntl(pipe_end, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  int nothing = open("/dev/null", O_RDWR);
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) dup2(nothing, stream);
  verdict result = {call(user_data)};
  snprintf(result.message, sizeof result.message, "%.*s", (int)sizeof result.message - 1,
           pml_error_message());
  _exit(write(pipe_end, &result, sizeof result) != sizeof result);
}

static bool wait_readable(int pipe_end, uint64_t timeout_ns) {
  uint64_t deadline = saturating_add(system_time_ns(), timeout_ns);
  for (uint64_t now; (now = system_time_ns()) < deadline;) {
    int milliseconds = (int)MIN(divide_up(deadline - now, 1000000), INT_MAX);
    if (poll(&(struct pollfd){pipe_end, POLLIN}, 1, milliseconds) > 0) return true;
  }
  return false;
}

static pml_status collect(pid_t child, int pipe_end, uint64_t timeout_ns) {
  verdict result;
  bool in_time = wait_readable(pipe_end, timeout_ns);
  bool answered = in_time && read(pipe_end, &result, sizeof result) == sizeof result;
  if (!answered) kill(child, SIGKILL);
  int end = 0;
  while (waitpid(child, &end, 0) < 0 && errno == EINTR) continue;
  if (answered)
    return result.status == PML_OK ? PML_OK : pml_fail(result.status, "%s", result.message);
  if (!in_time)
    return pml_fail(PML_ERROR_TIMEOUT, "it did not answer within %g seconds",
                    (double)timeout_ns / 1e9);
  if (WIFSIGNALED(end))
    return pml_fail(PML_ERROR_PROVIDER, "it crashed (%s)", strsignal(WTERMSIG(end)));
  return pml_fail(PML_ERROR_PROVIDER, "it ended the process with status %d", WEXITSTATUS(end));
}

pml_status platform_call_in_child(pml_status (*call)(void *user_data), void *user_data,
                                  uint64_t timeout_ns) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) return status_from_errno(errno);
  pid_t child = fork();
  if (!child) answer(call, user_data, ends[1]);
  int error = errno;
  close(ends[1]);
  pml_status status = child < 0 ? status_from_errno(error) : collect(child, ends[0], timeout_ns);
  close(ends[0]);
  return status;
}
