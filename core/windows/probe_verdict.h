/* What portml-probe.exe writes to the pipe whose handle is its first argument. */
#ifndef CORE_WINDOWS_PROBE_VERDICT_H
#define CORE_WINDOWS_PROBE_VERDICT_H

#include <portml/status.h>

typedef struct probe_verdict {
  pml_status status;
  char message[2044];
} probe_verdict;

#endif
