/* What the operating system knows about the processor. */
#ifndef CPU_MACHINE_H
#define CPU_MACHINE_H

#include <stddef.h>
#include <stdint.h>

enum { MACHINE_HUGE_PAGE_SIZE = 2 << 20 };

/* The physical cores that this thread may run on, within the process's CPU quota. At least 1. */
uint32_t machine_usable_cores(void);

/* Of one core's data cache at level 1 or 2, in bytes; 0 if unknown. */
size_t machine_cache_size(int level);

/* 0 if unknown. */
uint64_t machine_memory_size(void);

/* Asks for huge pages in the parts of the range that fill them. */
void machine_prefer_huge_pages(void *memory, size_t size);

#endif
