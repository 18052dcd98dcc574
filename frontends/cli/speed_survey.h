/* A device's speed on a few typical products, before and after tuning. */
#ifndef FRONTENDS_CLI_SPEED_SURVEY_H
#define FRONTENDS_CLI_SPEED_SURVEY_H

#include "frontends/cli/output.h"

/* Adds "benchmarks" to the object, and "tuning_file" if the device makes one. It takes one product
 * in `sample`. A product that fails gets an "error". `tuning_path` is used, and then removed. */
pml_status speed_survey(cli *run, const char *provider, uint64_t sample, const char *tuning_path,
                        cJSON *object);

#endif
