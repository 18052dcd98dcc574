#include <signal.h>

#include "frontends/cli/cli.h"

int main(int count, char **arguments) {
  /* A write past the file size limit then fails like any other, and is cleaned up. */
  signal(SIGXFSZ, SIG_IGN);
  return cli_main(count, arguments);
}
