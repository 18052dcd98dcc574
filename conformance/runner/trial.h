/* Runs the selected cases on one target, and prints and saves what fails. */
#ifndef CONFORMANCE_RUNNER_TRIAL_H
#define CONFORMANCE_RUNNER_TRIAL_H

#include "conformance/runner/results.h"
#include "conformance/runner/worker.h"

typedef struct campaign {
  setup shared;
  arena pool;
  pml_device *inert;
  const char *replayed_name; /* null unless it replays */
} campaign;

/* Fails only if the device does not open, or the run cannot go on. */
pml_status trial_run(campaign *run, target *t);

/* Names the file and the cause if it cannot be written. */
pml_status write_text_file(const char *path, const text *body);

#endif
