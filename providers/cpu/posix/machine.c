#include "providers/cpu/machine.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/numeric.h"

/* The number that is word `position` of a small file; 0 if there is none. */
static uint64_t read_number(const char *folder, const char *name, int position) {
  char path[PATH_MAX], line[64];
  if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path) return 0;
  FILE *file = fopen(path, "re");
  if (!file) return 0;
  char *rest = fgets(line, sizeof line, file);
  fclose(file);
  long long number = 0;
  for (int word = 0; rest && word <= position; word++) number = strtoll(rest, &rest, 10);
  return number > 0 ? (uint64_t)number : 0;
}

/* The tightest quota of a control group and its ancestors, in cores. */
static uint64_t group_quota(const char *group, bool unified) {
  const char *root = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
  char folder[PATH_MAX];
  uint64_t cores = UINT64_MAX;
  if (snprintf(folder, sizeof folder, "%s%s", root, group) >= (int)sizeof folder) return cores;
  for (;;) {
    uint64_t quota = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    uint64_t period = read_number(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
    if (quota && period) cores = MIN(cores, divide_up(quota, period));
    char *slash = strrchr(folder + strlen(root), '/');
    if (!slash) return cores;
    *slash = 0;
  }
}

static uint64_t process_quota(void) {
  uint64_t cores = UINT64_MAX;
  FILE *file = fopen("/proc/self/cgroup", "re");
  if (!file) return cores;
  char line[PATH_MAX];
  while (fgets(line, sizeof line, file)) { /* number:controllers:group */
    line[strcspn(line, "\n")] = 0;
    char *group = line;
    strsep(&group, ":");
    char *controllers = strsep(&group, ":");
    while (group && controllers) {
      const char *controller = strsep(&controllers, ",");
      if (*controller && strcmp(controller, "cpu") != 0) continue;
      uint64_t quota = group_quota(group, !*controller);
      cores = MIN(cores, quota);
    }
  }
  fclose(file);
  return cores;
}

static long allowed_cores(void) {
  cpu_set_t allowed, cores;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return sysconf(_SC_NPROCESSORS_ONLN);
  if (!read_number("/sys/devices/system/cpu", "smt/active", 0)) return CPU_COUNT(&allowed);
  CPU_ZERO(&cores);
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    char name[64];
    snprintf(name, sizeof name, "cpu%d/topology/thread_siblings_list", cpu);
    CPU_SET(read_number("/sys/devices/system/cpu", name, 0), &cores);
  }
  return CPU_COUNT(&cores);
}

uint32_t machine_usable_cores(void) {
  long cores = allowed_cores();
  uint64_t quota = process_quota();
  return cores < 1 ? 1 : (uint32_t)MIN((uint64_t)cores, quota);
}

/* The scheduler spreads threads over all the cores that they may use. */
void machine_place_worker(uint32_t number) {
  (void)number;
}

size_t machine_cache_size(int level) {
#ifdef _SC_LEVEL1_DCACHE_SIZE
  long size = sysconf(level == 1 ? _SC_LEVEL1_DCACHE_SIZE : _SC_LEVEL2_CACHE_SIZE);
  return size > 0 ? (size_t)size : 0;
#else
  (void)level;
  return 0;
#endif
}

uint64_t machine_memory_size(void) {
  long pages = sysconf(_SC_PHYS_PAGES);
  return pages > 0 ? (uint64_t)pages * (uint64_t)sysconf(_SC_PAGESIZE) : 0;
}

/* Linux refuses if a thread's alternate signal stack is too small for the tiles. */
bool machine_allow_amx(void) {
#ifdef __x86_64__
  enum { REQUEST_STATE_PERMISSION = 0x1023, TILE_DATA_STATE = 18 };
  return syscall(SYS_arch_prctl, REQUEST_STATE_PERMISSION, TILE_DATA_STATE) == 0;
#else
  return false;
#endif
}

bool machine_has_arm_dot(void) {
#ifdef __aarch64__
  return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#else
  return false;
#endif
}

void machine_prefer_huge_pages(void *memory, size_t size) {
  size_t lead = -(uintptr_t)memory % MACHINE_HUGE_PAGE_SIZE;
  if (size < lead + MACHINE_HUGE_PAGE_SIZE) return;
  size -= lead;
  madvise((char *)memory + lead, size - size % MACHINE_HUGE_PAGE_SIZE, MADV_HUGEPAGE);
}
