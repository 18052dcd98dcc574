/* Choosing a matrix product's kernel. These are pure functions of the problem and the device. */
#ifndef GPU_DENSE_GEMM_SELECTION_H
#define GPU_DENSE_GEMM_SELECTION_H

#include "providers/gpu/dense/gemm_choice.h"

/* A trait that a test may ask for. Where no valid choice has it, it is ignored. */
typedef enum gemm_kind {
  GEMM_KIND_ANY,
  GEMM_KIND_NATIVE,
  GEMM_KIND_RIGHT_PACKED,
  GEMM_KIND_BOTH_PACKED,
  GEMM_KIND_RIGHT_IMAGE,
  GEMM_KIND_MATRIX_VECTOR,
  GEMM_KIND_SPLIT_K,
  GEMM_KIND_MATRIX_UNITS,
  GEMM_KIND_COUNT
} gemm_kind;

extern const char *const gemm_kind_names[GEMM_KIND_COUNT];

/* The valid choice that the device's class expects to be fastest. */
gemm_choice gemm_select(const gemm_device *device, const gemm_problem *problem, gemm_kind kind);

/* Register tiles that every device can run. */
gemm_choice gemm_plain_choice(const gemm_problem *problem);

/* What a tuner should try: valid choices from the rules of all classes. Returns their number. */
enum { GEMM_MAX_CANDIDATES = 512 };
uint32_t gemm_list_candidates(const gemm_device *device, const gemm_problem *problem,
                              gemm_choice out_candidates[GEMM_MAX_CANDIDATES]);

#endif
