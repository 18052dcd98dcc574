/* Tries a plugin in portml-probe.exe, which lies beside this library. */
#include "base/numeric.h"
#include "base/windows/native.h"
#include "core/loader/instance.h"
#include "core/windows/probe_verdict.h"

static pml_status cannot_start(void) {
  return pml_fail(PML_ERROR_IO, "cannot start portml-probe.exe: %s", last_error_text().string);
}

/* The child inherits the pipe and no other handle of the application's. */
static pml_status start(arena *pool, const char *manifest_path, HANDLE pipe_end,
                        HANDLE *out_child) {
  const char *folder = platform_library_folder(pool);
  const char *path = folder ? arena_format(pool, "%s/portml-probe.exe", folder) : NULL;
  const char *words =
      arena_format(pool, "portml-probe %lu \"%s\"", HandleToULong(pipe_end), manifest_path);
  SIZE_T size = 0;
  InitializeProcThreadAttributeList(NULL, 1, 0, &size);
  STARTUPINFOEXW startup = {{sizeof startup}, arena_allocate(pool, size, 1)};
  if (!path || !words || !startup.lpAttributeList) return fail_out_of_memory();
  wchar_t *program = native_path(pool, path), *line = wide_from_utf8(pool, words);
  if (!program || !line || !InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &size))
    return cannot_start();
  PROCESS_INFORMATION child = {0};
  bool started =
      SetHandleInformation(pipe_end, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) &&
      UpdateProcThreadAttribute(startup.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                &pipe_end, sizeof pipe_end, NULL, NULL) &&
      CreateProcessW(program, line, NULL, NULL, TRUE,
                     EXTENDED_STARTUPINFO_PRESENT | DETACHED_PROCESS, NULL, NULL,
                     &startup.StartupInfo, &child);
  pml_status status = started ? PML_OK : cannot_start();
  DeleteProcThreadAttributeList(startup.lpAttributeList);
  if (started) CloseHandle(child.hThread);
  *out_child = child.hProcess;
  return status;
}

static pml_status collect(HANDLE child, HANDLE pipe_end, uint64_t timeout_ns) {
  if (WaitForSingleObject(child, (DWORD)MIN(divide_up(timeout_ns, 1000000), INFINITE)) !=
      WAIT_OBJECT_0) {
    TerminateProcess(child, 1);
    return pml_fail(PML_ERROR_TIMEOUT, "it did not answer within %g seconds",
                    (double)timeout_ns / 1e9);
  }
  probe_verdict verdict;
  DWORD size = 0, code = 0;
  if (PeekNamedPipe(pipe_end, &verdict, sizeof verdict, &size, NULL, NULL) &&
      size == sizeof verdict)
    return verdict.status == PML_OK ? PML_OK : pml_fail(verdict.status, "%s", verdict.message);
  GetExitCodeProcess(child, &code);
  if (exit_code_is_crash(code))
    return pml_fail(PML_ERROR_PROVIDER, "it crashed (exception 0x%lX)", code);
  return pml_fail(PML_ERROR_PROVIDER, "it ended the process with status %lu", code);
}

pml_status plugin_try_in_child(const plugin *tried, uint64_t timeout_ns) {
  HANDLE reading, writing, child = NULL;
  if (!CreatePipe(&reading, &writing, NULL, 2 * sizeof(probe_verdict))) return cannot_start();
  arena scratch = {0};
  pml_status status = start(&scratch, tried->manifest.path, writing, &child);
  arena_release(&scratch);
  if (status == PML_OK) status = collect(child, reading, timeout_ns);
  if (child) CloseHandle(child);
  CloseHandle(writing);
  CloseHandle(reading);
  return status;
}
