/* What a matrix product's kernel is chosen from, and what is chosen. */
#ifndef GPU_DENSE_GEMM_CHOICE_H
#define GPU_DENSE_GEMM_CHOICE_H

#include "providers/gpu/driver.h"

/* `batch` products of left {m, k} by right {k, n}. */
typedef struct gemm_problem {
  uint32_t m, n, k, batch;
  pml_data_type type; /* PML_INT8 stands for every mix of 8-bit integers */
  bool right_constant;
  bool convolution; /* the left operand is gathered from windows */
  bool reduced;     /* matrix units may round its float32 factors to bfloat16 */
} gemm_problem;

/* What matrix units would multiply. */
static inline pml_data_type gemm_factor_type(const gemm_problem *problem) {
  return problem->reduced ? PML_BFLOAT16 : problem->type;
}

typedef struct gemm_device {
  gpu_class device_class;
  uint32_t compute_units;
  uint32_t dispatch_ns;
  uint32_t shared_bytes, max_threads, subgroup_size;
  uint32_t image_size;                   /* pixels a side; 0 without images */
  uint32_t matrix_m, matrix_n, matrix_k; /* of the float16 matrix units; 0 if none may be used */
  uint32_t integer_k, bfloat16_k;        /* their depth in those types, or 0 */
} gemm_device;

/* The depth of the matrix units for factors of a type, or 0 if they do not take it. */
uint32_t gemm_matrix_depth(const gemm_device *device, pml_data_type type);

typedef enum gemm_engine {
  GEMM_REGISTER_TILES,
  GEMM_MATRIX_UNITS,
  GEMM_MATRIX_VECTOR,
  GEMM_ENGINE_COUNT
} gemm_engine;

typedef enum gemm_packing {
  GEMM_NATIVE,
  GEMM_RIGHT_PACKED, /* into panels of columns */
  GEMM_BOTH_PACKED,  /* and the left operand transposed */
  GEMM_RIGHT_IMAGE,  /* a constant, as a read-only 2D image of four columns to a pixel */
  GEMM_PACKING_COUNT
} gemm_packing;

/* A workgroup computes m x n results, k deep at each step. A thread or, on matrix units, a subgroup
 * holds part_m x part_n of them, for one of `slices` shares of each step. All are powers of two. */
typedef struct gemm_tiles {
  uint32_t m, n, k;
  uint32_t part_m, part_n;
  uint32_t slices;
  uint32_t stages; /* copies of the operands' tiles in shared memory: 1 or 2 */
} gemm_tiles;

typedef struct gemm_choice {
  gemm_engine engine;
  gemm_packing packing;
  gemm_tiles tiles;
  uint32_t splits; /* workgroups that share the depth; above 1, a second kernel adds them up */
} gemm_choice;

/* How a choice lays a workgroup out. Shared memory is counted in vectors. */
typedef struct gemm_geometry {
  uint32_t threads;
  uint32_t lanes; /* elements in a vector */
  uint32_t slots; /* vectors of shared memory that each takes */
  uint32_t left_pitch, right_pitch, left_vectors, stage_vectors;
  uint32_t band_rows, band_pitch; /* results leave through shared memory, a band at a time */
  uint32_t shared_vectors;
} gemm_geometry;

/* The elements that one wide access reads. */
static inline uint32_t gemm_lanes(gemm_engine engine, pml_data_type type) {
  return type == PML_INT8 ? 16 : engine == GEMM_MATRIX_UNITS ? 8 : 4;
}

/* False if the tiles are inconsistent, or exceed the device. `left_transposed` says that the left
 * operand's vectors run along m. */
bool gemm_lay_out(const gemm_device *device, pml_data_type type, const gemm_choice *choice,
                  bool left_transposed, gemm_geometry *out_geometry);

/* Whether the kernels can run this choice for this problem, whatever its operands' strides. */
bool gemm_choice_is_valid(const gemm_device *device, const gemm_problem *problem,
                          const gemm_choice *choice);

uint64_t gemm_flops(const gemm_problem *problem);

/* Workgroups for one split, and the steps that each takes. */
uint64_t gemm_tile_count(const gemm_problem *problem, const gemm_tiles *tiles);
uint32_t gemm_step_count(const gemm_problem *problem, const gemm_choice *choice);

/* As "matrix_units right_packed 64x32x128 part=32x32 slices=4 stages=1 split_k=2". */
typedef struct gemm_name {
  char text[160];
} gemm_name;
gemm_name gemm_choice_name(const gemm_choice *choice);
bool gemm_choice_parse(const char *name, gemm_choice *out_choice);

/* As "matmul float16 m=128 n=384 k=384 batch=1 constant". */
gemm_name gemm_problem_name(const gemm_problem *problem);

#endif
