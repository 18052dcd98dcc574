/* Tries a plugin in a copy of this process. */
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
#include "core/inheritance.h"
#include "core/loader/instance.h"

/* Short enough for one atomic write to a pipe. */
typedef struct verdict {
  pml_status status;
  char message[PIPE_BUF - sizeof(pml_status)];
} verdict;

/* In the child, which has none of the application's callbacks and shares no lock with it. */
static pml_status load_and_list(const plugin *tried) {
  const pml_instance_desc desc = {sizeof desc, PML_INSTANCE_NO_SEARCH};
  pml_instance *instance;
  TRY(pml_instance_create(&desc, &instance));
  inheritance_ignore();
  plugin copy = {.manifest = tried->manifest};
  pml_status status = plugin_start(instance, &copy);
  for (uint32_t index = 0; status == PML_OK && index < MAX_DEVICES_PER_PROVIDER; index++) {
    pml_device_info info;
    status = plugin_describe_device(&copy, index, &info);
  }
  return status == PML_ERROR_NOT_FOUND && copy.loaded ? PML_OK : status;
}

/* A crash here must not run the application's handlers or leave a core file, and nothing that the
 * child prints or flushes may reach the application's output. */
static _Noreturn void answer(const plugin *tried, int pipe_end) {
  for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
  setrlimit(RLIMIT_CORE, &(struct rlimit){0});
  pipe_end = fcntl(pipe_end, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  int nothing = open("/dev/null", O_RDWR);
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) dup2(nothing, stream);
  verdict result = {load_and_list(tried)};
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

pml_status plugin_try_in_child(const plugin *tried, uint64_t timeout_ns) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) return status_from_errno(errno);
  pid_t child = fork();
  if (!child) answer(tried, ends[1]);
  int error = errno;
  close(ends[1]);
  pml_status status = child < 0 ? status_from_errno(error) : collect(child, ends[0], timeout_ns);
  close(ends[0]);
  return status;
}
