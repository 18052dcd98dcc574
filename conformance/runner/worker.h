/* The side of a run that loads providers: it answers requests, in a process of its own. */
#ifndef CONFORMANCE_RUNNER_WORKER_H
#define CONFORMANCE_RUNNER_WORKER_H

#include "conformance/cases/catalog.h"
#include "conformance/conformance.h"
#include "conformance/runner/process.h"

/* What every worker of a run shares. */
typedef struct setup {
  conformance_options options;
  const test_case *replayed; /* if not null, it stands for every case */
} setup;

enum { MAX_PROVIDERS_LENGTH = 256 };

typedef enum request_kind {
  REQUEST_RUN,
  REQUEST_INTRODUCTION, /* only open the device, and reply with its claims and description */
  REQUEST_FITTING       /* only draw the case, and reply with the device's refusals */
} request_kind;

typedef struct request {
  char providers[MAX_PROVIDERS_LENGTH];
  request_kind kind;
  case_id id;
} request;

typedef struct reply {
  pml_status status; /* as in conformance/check/execution.h */
  bool preliminary;  /* it has only `heard`, in case the process does not survive the case */
  tally counts;
  reach reached;
  refusals heard;
  claims offered;
  char message[1024];
  char detail[1024]; /* the kernels that ran, or the device's description */
} reply;

/* Starts zeroed, and serves one list of providers. */
typedef struct worker {
  process *parent; /* null without processes */
  pml_device *device;
  claims offered;
} worker;

void worker_answer(worker *self, const setup *shared, const request *asked, reply *out_reply);

/* A process_main whose argument is the setup. */
void worker_serve(process *parent, const void *shared);

#endif
