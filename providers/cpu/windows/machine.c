#include "providers/cpu/machine.h"

#include <stdlib.h>
#include <windows.h>

#include "base/numeric.h"

/* A job's CPU rate is in hundredths of a percent of the whole machine. */
enum { WHOLE_RATE = 10000 };

typedef SYSTEM_LOGICAL_PROCESSOR_INFORMATION relation;

/* The cores and caches of this thread's processor group. The caller frees them. */
static size_t read_relations(relation **out_relations) {
  DWORD size = 0;
  GetLogicalProcessorInformation(NULL, &size);
  *out_relations = malloc(size);
  return *out_relations && GetLogicalProcessorInformation(*out_relations, &size)
             ? size / sizeof(relation)
             : 0;
}

static uint64_t process_quota(void) {
  JOBOBJECT_CPU_RATE_CONTROL_INFORMATION control;
  if (!QueryInformationJobObject(NULL, JobObjectCpuRateControlInformation, &control, sizeof control,
                                 NULL) ||
      !(control.ControlFlags & JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP))
    return UINT64_MAX;
  return divide_up((uint64_t)control.CpuRate * GetActiveProcessorCount(ALL_PROCESSOR_GROUPS),
                   WHOLE_RATE);
}

uint32_t machine_usable_cores(void) {
  GROUP_AFFINITY allowed;
  if (!GetThreadGroupAffinity(GetCurrentThread(), &allowed)) return 1;
  relation *relations;
  uint64_t cores = 0, quota = process_quota();
  for (size_t index = 0, count = read_relations(&relations); index < count; index++)
    cores += relations[index].Relationship == RelationProcessorCore &&
             relations[index].ProcessorMask & allowed.Mask;
  free(relations);
  return (uint32_t)MAX(MIN(cores, quota), 1);
}

size_t machine_cache_size(int level) {
  relation *relations;
  size_t size = 0;
  for (size_t index = 0, count = read_relations(&relations); index < count && !size; index++) {
    const CACHE_DESCRIPTOR *cache = &relations[index].Cache;
    if (relations[index].Relationship == RelationCache && cache->Level == level &&
        cache->Type != CacheInstruction)
      size = cache->Size;
  }
  free(relations);
  return size;
}

uint64_t machine_memory_size(void) {
  MEMORYSTATUSEX status = {sizeof status};
  return GlobalMemoryStatusEx(&status) ? status.ullTotalPhys : 0;
}

/* Windows makes room for a thread's tiles when it first uses them. */
bool machine_allow_amx(void) {
  return true;
}

bool machine_has_arm_dot(void) {
  return false;
}

/* Windows gives large pages only at allocation, and only to privileged users. */
void machine_prefer_huge_pages(void *memory, size_t size) {
  (void)memory, (void)size;
}
