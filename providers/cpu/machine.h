/* What the operating system knows about the processor. */
#ifndef CPU_MACHINE_H
#define CPU_MACHINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MACHINE_HUGE_PAGE_SIZE = 2 << 20 };

/* The physical cores that this thread may run on, within the process's CPU quota. At least 1. */
uint32_t machine_usable_cores(void);

/* A pool's worker calls it first, so that workers reach all those cores. The caller is number 0. */
void machine_place_worker(uint32_t number);

/* Of one core's data cache at level 1 or 2, in bytes; 0 if unknown. */
size_t machine_cache_size(int level);

/* 0 if unknown. */
uint64_t machine_memory_size(void);

/* Asks that this process may use the tile registers of a processor that has them. */
bool machine_allow_amx(void);

/* Whether this is an Arm processor with the dot product instructions. */
bool machine_has_arm_dot(void);

/* Asks for huge pages in the parts of the range that fill them. */
void machine_prefer_huge_pages(void *memory, size_t size);

#endif
