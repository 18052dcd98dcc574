#include "providers/cpu/machine.h"

#include <stdlib.h>
#include <windows.h>

#include "base/numeric.h"

/* A job's CPU rate is in hundredths of a percent of the whole machine. */
enum { WHOLE_RATE = 10000 };

typedef SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX relation;

typedef struct relations {
  char *bytes; /* the caller frees them */
  DWORD size;
} relations;

static relations read_relations(LOGICAL_PROCESSOR_RELATIONSHIP kind) {
  relations all = {0};
  GetLogicalProcessorInformationEx(kind, NULL, &all.size);
  all.bytes = malloc(all.size);
  if (!all.bytes || !GetLogicalProcessorInformationEx(kind, (relation *)all.bytes, &all.size))
    all.size = 0;
  return all;
}

static const relation *relation_at(const relations *all, DWORD offset) {
  return (const relation *)(all->bytes + offset);
}

/* A machine with more than 64 processors has several groups of them. A thread runs in one. */
enum { MOST_GROUPS = 64 };

typedef struct usable_cores {
  uint32_t total, own_group;
  uint32_t counts[MOST_GROUPS];
  KAFFINITY masks[MOST_GROUPS];
} usable_cores;

/* A thread that is held to a part of its group is meant to stay there. Any other may use all
 * groups. */
static usable_cores find_cores(void) {
  usable_cores found = {0};
  GROUP_AFFINITY allowed;
  if (!GetThreadGroupAffinity(GetCurrentThread(), &allowed)) return found;
  relations cores = read_relations(RelationProcessorCore);
  bool is_held = false;
  for (DWORD at = 0; at < cores.size; at += relation_at(&cores, at)->Size) {
    const GROUP_AFFINITY *core = relation_at(&cores, at)->Processor.GroupMask;
    if (core->Group >= MOST_GROUPS) continue;
    bool is_near = core->Group == allowed.Group;
    is_held |= is_near && core->Mask & ~allowed.Mask;
    found.counts[core->Group] += !is_near || core->Mask & allowed.Mask;
    found.masks[core->Group] |= core->Mask;
  }
  free(cores.bytes);
  found.own_group = allowed.Group;
  for (uint32_t group = 0; group < MOST_GROUPS; group++) {
    if (is_held && group != found.own_group) found.counts[group] = 0;
    found.total += found.counts[group];
  }
  return found;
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
  uint64_t cores = find_cores().total, quota = process_quota();
  return (uint32_t)MAX(MIN(cores, quota), 1);
}

/* Workers fill the process's own group first, and then each of the next. */
void machine_place_worker(uint32_t number) {
  usable_cores cores = find_cores();
  if (!cores.total) return;
  uint32_t group = cores.own_group % MOST_GROUPS;
  for (number %= cores.total; number >= cores.counts[group]; group = (group + 1) % MOST_GROUPS)
    number -= cores.counts[group];
  GROUP_AFFINITY place = {cores.masks[group], (WORD)group};
  if (group != cores.own_group) SetThreadGroupAffinity(GetCurrentThread(), &place, NULL);
}

size_t machine_cache_size(int level) {
  relations caches = read_relations(RelationCache);
  size_t size = 0;
  for (DWORD at = 0; at < caches.size && !size; at += relation_at(&caches, at)->Size) {
    const CACHE_RELATIONSHIP *cache = &relation_at(&caches, at)->Cache;
    if (cache->Level == level && cache->Type != CacheInstruction) size = cache->CacheSize;
  }
  free(caches.bytes);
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
