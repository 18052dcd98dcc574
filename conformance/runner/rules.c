#include "conformance/runner/rules.h"

#include "base/numeric.h"
#include "conformance/runner/filter.h"

#define RESULTS "*/*/*"

/* Patterns of case names. Those without any need an older core, or a device that breaks. */
static const char *const tests[] = {
    [1] = "two-instances",
    [4] = RESULTS,
    [5] = "two-instances,out-of-memory",
    [6] = "two-instances",
    [7] = "unloading",
    [8] = "constants-outlive-a-graph,recording-retains,weights-differ,two-instances",
    [9] = "release-while-pending,two-instances,out-of-memory",
    [10] = "threads-share-a-device,threads-share-an-executable",
    [11] = "threads-share-an-executable,two-recordings,inputs-change",
    [12] = "forked-child",
    [13] = RESULTS,
    [14] = RESULTS,
    [15] = RESULTS,
    [16] = RESULTS,
    [17] = RESULTS,
    [18] = RESULTS,
    [19] = "graph",
    [20] = "commands-run-in-order,pending-again,timeouts",
    [21] = "prints-nothing",
    [22] = "cancelled-runs",
    [23] = "out-of-memory",
    [25] = "two-instances",
};

const uint32_t rule_count = COUNT_OF(tests) - 1;

bool rule_is_testable(uint32_t rule) {
  return tests[rule];
}

bool rule_is_tested_by(uint32_t rule, const char *case_name) {
  return tests[rule] && filter_matches(tests[rule], case_name);
}
