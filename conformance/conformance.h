/* The conformance kit, as the command sees it. docs/conformance.md is its manual. */
#ifndef CONFORMANCE_CONFORMANCE_H
#define CONFORMANCE_CONFORMANCE_H

#include <stdbool.h>

#include <portml/device.h>

typedef struct conformance_options {
  const char *providers; /* "NAME[:INDEX][,...]"; null for each that has a device */
  uint32_t manifest_count;
  const char *const *manifests;
  uint32_t option_count;
  const pml_option *options;
  pml_execution_flags flags;

  /* Which cases. Strings may be null. */
  bool full;
  const char *filter, *exclude; /* patterns, separated by commas */
  uint32_t sample;              /* about one case in this many; 0 for all */
  uint32_t seed;
  const char *replay; /* a saved case to run instead */

  uint32_t jobs;            /* 0 for one per processor */
  uint32_t timeout_seconds; /* for each case; 0 for the default */
  bool in_process;          /* for debuggers: a crash or a hang ends the run */
  bool forbid_declines;
  bool list_only, verbose;

  const char *failure_folder; /* null for the default */
  const char *junit_path, *json_path, *html_path;
} conformance_options;

/* Prints to standard output, and progress to standard error. Gives PML_ERROR_PROVIDER if a case
 * failed, and PML_ERROR_UNSUPPORTED if all were declined. */
pml_status conformance_run(const conformance_options *options);

/* Asks a device about plain cases of one claim, until it accepts one. Runs nothing. */
pml_status conformance_try_claim(pml_device *device, pml_operator_type type,
                                 pml_data_type data_type);

#endif
