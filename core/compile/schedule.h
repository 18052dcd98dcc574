/* What compilation leaves for execution: partitions, and schedules of steps over places. */
#ifndef CORE_COMPILE_SCHEDULE_H
#define CORE_COMPILE_SCHEDULE_H

#include "core/constant.h"

/* A domain is one memory space. Host adapters share one, and each queue adapter has its own. */
enum { HOST_DOMAIN = DEVICE_MAX_ADAPTERS, DOMAIN_COUNT };

static inline uint32_t adapter_domain(const adapter *self) {
  return self->host_memory ? HOST_DOMAIN : self->position;
}

/* The first three are scratch memory, of which each domain has its own. */
typedef enum place_kind {
  PLACE_TEMPORARY,
  PLACE_UPLOAD,
  PLACE_READBACK,
  SCRATCH_KIND_COUNT,
  PLACE_PERSISTENT = SCRATCH_KIND_COUNT,
  PLACE_INPUT,  /* the caller's binding number `position` */
  PLACE_OUTPUT, /* likewise */
  PLACE_LOAD,   /* the schedule's load number `position` */
  PLACE_FIXED,
  PLACE_NONE
} place_kind;

static inline pml_heap scratch_heap(place_kind kind) {
  return kind == PLACE_UPLOAD     ? PML_HEAP_UPLOAD
         : kind == PLACE_READBACK ? PML_HEAP_READBACK
                                  : PML_HEAP_DEFAULT;
}

typedef struct place {
  place_kind kind;
  uint32_t domain;
  uint64_t position, size;
  const pml_range *fixed;
} place;

/* Nodes that one provider compiled together. */
typedef struct partition {
  adapter *adapter;
  pml_partition desc;
  pml_executable_info info;
  bool compiled;
  pml_guid key;     /* if its provider can save it */
  uint32_t *values; /* the plan's numbers for its inputs and then its outputs, or PML_NONE */
  place persistent;
  uint32_t first_step, end_step; /* of the execution schedule, transfers included */
  uint64_t transferred_bytes, private_bytes;
  uint64_t estimated_ns, estimated_transfer_ns;
} partition;

typedef ARENA_LIST(partition *) partition_list;

typedef struct step {
  adapter *runner; /* null for a copy that the core makes on the host */
  pml_command_kind kind;
  const partition *partition; /* null for a copy */
  uint32_t input_count, output_count;
  const place *places; /* inputs, outputs, the temporary and the persistent */
  _Atomic uint64_t elapsed_ns;
} step;

/* A constant that is on an adapter only while a list that reads it exists. */
typedef struct load {
  pml_constant *constant;
  adapter *user;
} load;

typedef struct schedule {
  ARENA_LIST(step) steps;
  ARENA_LIST(load) loads;
  uint64_t scratch_sizes[DOMAIN_COUNT][SCRATCH_KIND_COUNT];
} schedule;

/* An open adapter of a domain that some partition uses. */
adapter *domain_adapter(pml_device *device, uint32_t domain);

#endif
