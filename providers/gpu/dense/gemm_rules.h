/* The selection's data: for each class of device, the tiles worth using and what they cost. */
#ifndef GPU_DENSE_GEMM_RULES_H
#define GPU_DENSE_GEMM_RULES_H

#include "providers/gpu/dense/gemm_choice.h"

/* Nanoseconds that a workgroup takes: once, and for each step. */
typedef struct gemm_cost {
  uint32_t fixed, step;
} gemm_cost;

typedef struct gemm_rule {
  gemm_engine engine;
  gemm_tiles tiles;
  gemm_cost first;      /* a compute unit's first workgroup, which latency bounds */
  gemm_cost further;    /* each further one, which throughput bounds */
  gemm_packing packing; /* beyond that of a constant right operand, which is always packed */
} gemm_rule;

typedef struct gemm_class_rules {
  uint32_t compute_units; /* for a device that does not say */
  uint32_t pass_ns;       /* of a small kernel that packs or adds up splits, beyond its dispatch */
  uint32_t bytes_per_ns;  /* that such a kernel moves */
  uint32_t rule_count;
  const gemm_rule *rules;
} gemm_class_rules;

const gemm_class_rules *gemm_rules_of(gpu_class device_class);

#endif
