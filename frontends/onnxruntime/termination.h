/* Lets a partition see RunOptions' terminate flag.
 *
 * ONNX Runtime has no call that reads the flag, but any run that is given those options fails once
 * it is set. So a long run is interleaved with runs of a session that does nothing. */
#ifndef ONNXRUNTIME_TERMINATION_H
#define ONNXRUNTIME_TERMINATION_H

#include <stdatomic.h>
#include <stdbool.h>

#include <onnxruntime_c_api.h>

/* Starts zeroed. */
typedef struct termination_probe {
  _Atomic(OrtSession *) session; /* made when a run first lasts long enough */
} termination_probe;

void termination_probe_release(termination_probe *self);

/* Names the options of the run that this thread starts, or null when it ends. */
void termination_watch(const OrtRunOptions *options);

/* For this thread's run. Most calls only read the clock. */
bool termination_is_requested(termination_probe *self);

#endif
