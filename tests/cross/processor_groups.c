/* Prints how the CPU provider would use a machine with three processor groups, which Wine cannot
 * present: the usable cores, and then the group of each of 16 threads.
 *
 * The argument is the calling thread's affinity in group 1. */
#include <stdio.h>
#include <windows.h>

/* Each core has two processors. */
static const WORD core_groups[] = {0, 0, 1, 1, 1, 1, 2, 2, 2};
static GROUP_AFFINITY affinity;

static BOOL list_cores(LOGICAL_PROCESSOR_RELATIONSHIP kind,
                       SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX *out, DWORD *size) {
  *size = ARRAYSIZE(core_groups) * sizeof *out;
  KAFFINITY mask = 3;
  for (size_t i = 0; out && i < ARRAYSIZE(core_groups); i++, mask <<= 2) {
    if (i && core_groups[i] != core_groups[i - 1]) mask = 3;
    out[i] = (SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX){kind, sizeof *out};
    out[i].Processor.GroupMask[0] = (GROUP_AFFINITY){mask, core_groups[i]};
  }
  return out != NULL;
}

#define GetLogicalProcessorInformationEx list_cores
#define GetThreadGroupAffinity(thread, out) (*(out) = affinity, TRUE)
#define SetThreadGroupAffinity(thread, wanted, out_earlier) (affinity = *(wanted))
#include "providers/cpu/windows/machine.c"

int main(int count, char **arguments) {
  if (count != 2) return 2;
  const GROUP_AFFINITY given = affinity = (GROUP_AFFINITY){strtoul(arguments[1], NULL, 0), 1};
  printf("%u:", machine_usable_cores());
  for (uint32_t number = 0; number < 16; number++, affinity = given) {
    machine_place_worker(number);
    printf("%u", affinity.Group);
  }
  return 0;
}
