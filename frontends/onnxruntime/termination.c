#include "frontends/onnxruntime/termination.h"

#include <string.h>

#include "base/system.h"
#include "frontends/onnxruntime/plugin.h"

enum { PROBE_INTERVAL_NS = 40 * 1000 * 1000 };

static _Thread_local struct {
  const OrtRunOptions *options;
  uint64_t next_probe_ns;
  bool requested;
} watched;

/* A ModelProto of IR version 8 and opset 13: y = Identity(x), both float. */
static const char idle_model[] = "\x08\x08"
                                 "\x42\x02\x10\x0d"
                                 "\x3a\x2b"
                                 "\x0a\x10\x0a\x01x\x12\x01y\x22\x08Identity"
                                 "\x12\x01g"
                                 "\x5a\x09\x0a\x01x\x12\x04\x0a\x02\x08\x01"
                                 "\x62\x09\x0a\x01y\x12\x04\x0a\x02\x08\x01";

/* CreateEnv gives the process's one environment, which outlives the session that we serve. */
static OrtStatus *open_idle_session(OrtSession **out_session) {
  OrtEnv *environment = NULL;
  OrtSessionOptions *options = NULL;
  OrtStatus *failure = ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, PLUGIN_NAME, &environment);
  if (!failure) failure = ort->CreateSessionOptions(&options);
  if (!failure) failure = ort->SetIntraOpNumThreads(options, 1);
  if (!failure) failure = ort->SetSessionGraphOptimizationLevel(options, ORT_DISABLE_ALL);
  if (!failure) failure = ort->SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_FATAL);
  if (!failure)
    failure = ort->CreateSessionFromArray(environment, idle_model, sizeof idle_model - 1, options,
                                          out_session);
  ort->ReleaseSessionOptions(options);
  ort->ReleaseEnv(environment);
  return failure;
}

static OrtStatus *run_idle_session(termination_probe *self, const OrtRunOptions *options) {
  OrtStatus *failure = NULL;
  if (!self->session) {
    OrtSession *opened = NULL, *none = NULL;
    failure = open_idle_session(&opened);
    if (!atomic_compare_exchange_strong(&self->session, &none, opened)) ort->ReleaseSession(opened);
  }
  OrtAllocator *allocator;
  OrtValue *x = NULL, *y = NULL;
  if (!failure) failure = ort->GetAllocatorWithDefaultOptions(&allocator);
  if (!failure)
    failure = ort->CreateTensorAsOrtValue(allocator, &(int64_t){0}, 1,
                                          ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x);
  if (!failure)
    failure = ort->Run(self->session, options, &(const char *){"x"}, &(const OrtValue *){x}, 1,
                       &(const char *){"y"}, 1, &y);
  ort->ReleaseValue(x);
  ort->ReleaseValue(y);
  return failure;
}

void termination_probe_release(termination_probe *self) {
  ort->ReleaseSession(self->session);
}

void termination_watch(const OrtRunOptions *options) {
  watched.options = options;
  watched.next_probe_ns = system_time_ns() + PROBE_INTERVAL_NS;
  watched.requested = false;
}

bool termination_is_requested(termination_probe *self) {
  if (!watched.options || system_time_ns() < watched.next_probe_ns) return watched.requested;
  OrtStatus *failure = run_idle_session(self, watched.options);
  watched.next_probe_ns = system_time_ns() + PROBE_INTERVAL_NS;
  if (!failure) return false;
  /* Options can also fail to suit that session, as those with a LoRA adapter do. */
  watched.requested = strstr(ort->GetErrorMessage(failure), "terminate flag");
  watched.options = NULL;
  ort->ReleaseStatus(failure);
  return watched.requested;
}
