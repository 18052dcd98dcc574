/* unelevated COMMAND...: runs a program with a plain user's rights. Wine starts every program as an
 * administrator, and PortML then ignores its environment. */
#include <stdio.h>
#include <windows.h>

int wWinMain(HINSTANCE instance, HINSTANCE previous, wchar_t *command, int show) {
  (void)instance, (void)previous, (void)show;
  HANDLE own;
  TOKEN_LINKED_TOKEN limited;
  STARTUPINFOW startup = {sizeof startup};
  PROCESS_INFORMATION child;
  DWORD size, status;
  if (OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &own) &&
      GetTokenInformation(own, TokenLinkedToken, &limited, sizeof limited, &size) &&
      CreateProcessAsUserW(limited.LinkedToken, NULL, command, NULL, NULL, TRUE, 0, NULL, NULL,
                           &startup, &child) &&
      WaitForSingleObject(child.hProcess, INFINITE) == WAIT_OBJECT_0 &&
      GetExitCodeProcess(child.hProcess, &status))
    return (int)status;
  fprintf(stderr, "unelevated: error %lu\n", GetLastError());
  return 127;
}
