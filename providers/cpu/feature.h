/* Instructions beyond an instruction set's, which only a few kernels use. Sources given to
 * cpu_add_feature_sources are compiled for each instruction set and each feature that they name:
 *
 *   feature   macro              avx512   avx2       baseline
 *   plain                        yes      yes        yes
 *   dot       CPU_FEATURE_DOT    VNNI     AVX-VNNI   Arm's dot product
 *   bf16      CPU_FEATURE_BF16   BF16
 *   amx       CPU_FEATURE_AMX    AMX                 emulated, for tests
 *
 * Such a source names what it exports with FEATURE_SYMBOL, and may call whatever was compiled for
 * its instruction set. A selector declares it with DECLARE_FOR_FEATURES, and takes
 * `cpu_has(compiler, CPU_DOT) ? WITH_DOT(name) : WITH_PLAIN(name)`. */
#ifndef CPU_FEATURE_H
#define CPU_FEATURE_H

#include "providers/cpu/isa.h"

/* AMX has both byte and bfloat16 tiles. Its real build has the other two features as well. */
typedef enum cpu_feature {
  CPU_DOT = 1,
  CPU_BF16 = 2,
  CPU_AMX = 4,
  CPU_AMX_IS_EMULATED = 8
} cpu_feature;

#define FEATURE_SYMBOL(name) ISA_JOIN(ISA_SYMBOL(name), CPU_FEATURE)

/* The address of one build's symbol, or null if the instruction set never has the feature. */
#define WITH_PLAIN(name) (&ISA_JOIN(ISA_SYMBOL(name), plain))
#if defined(CPU_VECTOR_AVX512) || defined(CPU_VECTOR_AVX2) || defined(__aarch64__)
#define WITH_DOT(name) (&ISA_JOIN(ISA_SYMBOL(name), dot))
#else
#define WITH_DOT(name) NULL
#endif
#ifdef CPU_VECTOR_AVX512
#define WITH_BF16(name) (&ISA_JOIN(ISA_SYMBOL(name), bf16))
#else
#define WITH_BF16(name) NULL
#endif
#ifdef CPU_VECTOR_AVX2
#define WITH_AMX(name) NULL
#else
#define WITH_AMX(name) (&ISA_JOIN(ISA_SYMBOL(name), amx))
#endif

#define DECLARE_FOR_FEATURES(type, name)                                                           \
  extern type ISA_JOIN(ISA_SYMBOL(name), plain), ISA_JOIN(ISA_SYMBOL(name), dot),                  \
      ISA_JOIN(ISA_SYMBOL(name), bf16), ISA_JOIN(ISA_SYMBOL(name), amx)

#endif
