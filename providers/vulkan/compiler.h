/* GLSL to SPIR-V, with glslang. */
#ifndef VULKAN_COMPILER_H
#define VULKAN_COMPILER_H

#include "providers/gpu/driver.h"

/* These calls nest, and enclose all the others. */
void vulkan_compiler_start(void);
void vulkan_compiler_stop(void);

bool vulkan_compiler_has_matrices(void);

/* Whether it knows packed dot products and bfloat16. */
bool vulkan_compiler_has_narrow_products(void);

/* A hash of all that decides the SPIR-V. */
pml_guid vulkan_compiler_key(const gpu_source *source, bool keeps_nan);

/* The words go into `pool`. */
pml_status vulkan_compile(const pml_host *host, const gpu_source *source, bool keeps_nan,
                          arena *pool, file_mapping *out_code);

#endif
