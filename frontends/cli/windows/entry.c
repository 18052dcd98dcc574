#include <stdio.h>
#include <stdlib.h>

#include "base/windows/native.h"
#include "frontends/cli/cli.h"

int wmain(int count, wchar_t **wide_arguments);

int wmain(int count, wchar_t **wide_arguments) {
  arena pool = {0};
  char **arguments = ARENA_NEW(&pool, char *, count + 1);
  for (int index = 0; arguments && index < count; index++)
    arguments[index] = utf8_from_wide(&pool, wide_arguments[index]);
  if (pool.failed) {
    fputs("portml: out of memory\n", stderr);
    return EXIT_FAILURE;
  }
  UINT code_page = GetConsoleOutputCP();
  SetConsoleOutputCP(CP_UTF8);
  int status = cli_main(count, arguments);
  SetConsoleOutputCP(code_page);
  arena_release(&pool);
  return status;
}
