/* Stands in for libvkd3d-utils, on which it depends for everything but D3DCompile. That goes to a
 * server, which the shell command in FXC_SERVER starts, once for each process. */
#include <pthread.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "providers/d3d12/api.h"
#include "tests/fxc/protocol.h"

extern char **environ;
HRESULT WINAPI D3DCreateBlob(SIZE_T size, ID3DBlob **out_blob);

static int start_server(void) {
  char *arguments[] = {"sh", "-c", getenv("FXC_SERVER"), NULL};
  int ends[2];
  if (!arguments[2] || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) return -1;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn(NULL, "/bin/sh", &actions, NULL, arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  return ends[0];
}

static bool put(int server, const void *bytes, size_t size) {
  return send(server, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static bool get(int server, void *bytes, size_t size) {
  return !size || recv(server, bytes, size, MSG_WAITALL) == (ssize_t)size;
}

static HRESULT ask(int server, const fxc_request *request, const void *source, ID3DBlob **out_code,
                   ID3DBlob **out_messages) {
  fxc_reply reply;
  if (!put(server, request, sizeof *request) || !put(server, source, request->size) ||
      !get(server, &reply, sizeof reply))
    return E_ABORT;
  ID3DBlob **answer = SUCCEEDED(reply.result) ? out_code : out_messages;
  if (FAILED(D3DCreateBlob(reply.size, answer))) return E_OUTOFMEMORY;
  return get(server, ID3D10Blob_GetBufferPointer(*answer), reply.size) ? reply.result : E_ABORT;
}

HRESULT WINAPI D3DCompile(const void *source, SIZE_T size, const char *name, const void *macros,
                          void *includer, const char *entry, const char *target, UINT flags,
                          UINT effect_flags, ID3DBlob **out_code, ID3DBlob **out_messages) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static int server = -1;
  if (macros || includer || effect_flags) return E_NOTIMPL;
  fxc_request request = {.flags = flags, .size = (uint32_t)size};
  snprintf(request.name, sizeof request.name, "%s", name);
  snprintf(request.entry, sizeof request.entry, "%s", entry);
  snprintf(request.target, sizeof request.target, "%s", target);
  pthread_mutex_lock(&lock);
  if (server < 0) server = start_server();
  HRESULT result = ask(server, &request, source, out_code, out_messages);
  pthread_mutex_unlock(&lock);
  return result;
}
