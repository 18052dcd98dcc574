#ifndef CONFORMANCE_RUNNER_FILTER_H
#define CONFORMANCE_RUNNER_FILTER_H

#include "conformance/conformance.h"

/* Whether one of the comma-separated patterns matches a run of the name's parts, which '/' divides.
 * Case does not matter, and '*' stands for any text. */
bool filter_matches(const char *patterns, const char *name);

/* By the filter, the exclusions and the sample. */
bool filter_selects(const conformance_options *options, const char *name);

#endif
