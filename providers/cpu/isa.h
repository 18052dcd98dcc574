/* Sources given to cpu_add_isa_sources are compiled once per instruction set, with CPU_ISA set to
 * its name. What they share is renamed in its header: #define cpu_thing ISA_SYMBOL(cpu_thing). */
#ifndef CPU_ISA_H
#define CPU_ISA_H

#define ISA_JOIN_(name, isa) name##_##isa
#define ISA_JOIN(name, isa) ISA_JOIN_(name, isa)
#define ISA_SYMBOL(name) ISA_JOIN(name, CPU_ISA)

/* UNROLL goes before a loop with a constant count, so that the vectors it indexes stay in
 * registers. With a sanitizer's check on every access, the specialized copies would take minutes to
 * compile. */
#ifdef PORTML_SANITIZED
#define ALWAYS_INLINE static inline
#define UNROLL
#else
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLL _Pragma("unroll")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif
#endif

#endif
