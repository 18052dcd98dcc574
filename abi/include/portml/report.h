/* What compilation decided. Strings and arrays live as long as the compiled operator. */
#ifndef PORTML_REPORT_H
#define PORTML_REPORT_H

#include <portml/dispatch.h>

typedef struct pml_route_info {
  uint32_t struct_size;
  pml_operator_type type; /* PML_OPERATOR_INVALID for a constant node */
  const char *name;       /* the node's; may be empty */
  const char *reason;     /* why it runs where it does, and why earlier adapters did not take it */
  uint32_t adapter;       /* position on the device; PML_NONE for a constant or unused node */
  uint32_t partition;     /* PML_NONE if the node does not run at execution */
  /* What its provider got: a composite that the node is part of, its main piece, or `type`. */
  pml_operator_type run_as;
  uint32_t last_node;    /* of that composite, or else this one */
  uint64_t estimated_ns; /* of a whole composite, at its last node; 0 at the others */
} pml_route_info;

typedef struct pml_partition_info {
  uint32_t struct_size;
  uint32_t adapter;
  uint32_t node_count;
  uint32_t kernel_count;
  uint64_t transferred_bytes; /* copied to and from its adapter at each execution */
  uint64_t private_bytes;     /* held outside the caller's buffers, shared constants included */
  /* Of the last execution under PML_EXECUTION_PROFILE, by the host's clock. */
  uint64_t duration_ns; /* without its transfers */
  uint64_t transfer_ns;
  /* What routing expected of those two. */
  uint64_t estimated_ns;
  uint64_t estimated_transfer_ns;
} pml_partition_info;

typedef struct pml_kernel_info {
  uint32_t struct_size;
  uint32_t node_count;
  const uint32_t *nodes; /* those fused into it */
  const char *name;      /* with the variant chosen */
  uint64_t flops;
  uint64_t bytes; /* read and written */
  /* Of the last completed execution under PML_EXECUTION_PROFILE, from the partition's start. */
  uint64_t start_ns;
  uint64_t duration_ns;
} pml_kernel_info;

/* By graph node index. A single operator is node 0. */
PML_API pml_status pml_compiled_operator_get_route(pml_compiled_operator *compiled, uint32_t node,
                                                   pml_route_info *out_info);

/* In execution order. */
PML_API pml_status pml_compiled_operator_get_partition(pml_compiled_operator *compiled,
                                                       uint32_t partition_index,
                                                       pml_partition_info *out_info);
PML_API pml_status pml_compiled_operator_get_kernel(pml_compiled_operator *compiled,
                                                    uint32_t partition_index, uint32_t kernel,
                                                    pml_kernel_info *out_info);

#endif
