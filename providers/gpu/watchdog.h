/* Systems reset a GPU whose job runs too long: Windows after 2 s, and some mobile drivers after
 * half a second. So long work is cut into submissions, by an estimate of its time.
 *
 * Work is counted in floating-point operations. */
#ifndef GPU_WATCHDOG_H
#define GPU_WATCHDOG_H

#include "providers/gpu/driver.h"

enum { GPU_WORK_PER_BYTE = 10 };

typedef struct gpu_watchdog {
  uint64_t most_work;     /* of one submission */
  uint64_t dispatch_work; /* of a kernel that does nothing */
} gpu_watchdog;

/* 0 for a class that has no watchdog. */
uint64_t gpu_usual_submission_ms(gpu_class device_class);

/* `capabilities` are the driver's, with no compute units if it does not count them. A time of 0
 * sets no limit. */
gpu_watchdog gpu_watchdog_of(const gpu_capabilities *capabilities, uint64_t submission_ms);

/* The most groups along each axis that one dispatch of a kernel may have. Groups that can all run
 * side by side stay together, since they may wait for each other. */
void gpu_limit_groups(const gpu_watchdog *watchdog, const gpu_capabilities *capabilities,
                      uint64_t work, const uint32_t *groups, uint32_t *out_limits);

#endif
