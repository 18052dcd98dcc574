#include "providers/gpu/watchdog.h"

#include <math.h>

#include "base/numeric.h"

/* Estimates for the slowest devices of each class. */
static const struct {
  uint32_t unit_work_per_ns, least_units, submission_ms;
} classes[GPU_CLASS_COUNT] = {[GPU_CLASS_GENERIC] = {25, 2, 500}, [GPU_CLASS_SOFTWARE] = {1, 1, 0},
                              [GPU_CLASS_NVIDIA] = {100, 3, 500}, [GPU_CLASS_AMD] = {50, 3, 500},
                              [GPU_CLASS_INTEL] = {5, 12, 500},   [GPU_CLASS_MOBILE] = {5, 1, 100}};

uint64_t gpu_usual_submission_ms(gpu_class device_class) {
  return classes[device_class].submission_ms;
}

gpu_watchdog gpu_watchdog_of(const gpu_capabilities *capabilities, uint64_t submission_ms) {
  enum { NS_PER_MS = 1000 * 1000 };
  uint64_t units =
      MAX(capabilities->compute_units, classes[capabilities->device_class].least_units);
  uint64_t per_ns = units * classes[capabilities->device_class].unit_work_per_ns;
  gpu_watchdog watchdog = {.dispatch_work = per_ns * capabilities->dispatch_ns};
  if (!submission_ms ||
      __builtin_mul_overflow(submission_ms, per_ns * NS_PER_MS, &watchdog.most_work))
    watchdog.most_work = UINT64_MAX;
  return watchdog;
}

void gpu_limit_groups(const gpu_watchdog *watchdog, const gpu_capabilities *capabilities,
                      uint64_t work, const uint32_t *groups, uint32_t *out_limits) {
  double pieces = ceil((double)work / (double)watchdog->most_work);
  double most = (double)groups[0] * groups[1] * groups[2] / MAX(pieces, 1);
  most = MAX(ceil(most), capabilities->compute_units);
  for (uint32_t axis = 0; axis < 3; axis++) {
    out_limits[axis] = (uint32_t)MAX(MIN(most, capabilities->max_group_count[axis]), 1);
    most /= MAX(MIN(groups[axis], out_limits[axis]), 1);
  }
}
