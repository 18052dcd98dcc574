/* An expression runs as a chain of stages. Each works on one chunk of elements, which it takes in
 * eight vector registers and hands on in them with a jump, so values reach memory only when a later
 * stage needs them as a second argument. */
#ifndef CPU_STAGES_STAGE_H
#define CPU_STAGES_STAGE_H

#include "providers/common/expression.h"
#include "providers/cpu/vector_types.h"

enum { CHUNK_VECTORS = 8, CHUNK_BYTES = CHUNK_VECTORS * VECTOR_BYTES };

/* The chunk at element `index` lies at address + index * scale. */
typedef struct cpu_source {
  uintptr_t address;
  uint32_t scale;
  bool is_uniform; /* all its vectors are equal */
} cpu_source;

typedef struct cpu_place {
  uint32_t source;
  uintptr_t offset;
} cpu_place;

typedef struct cpu_stage cpu_stage;

#if defined(_WIN32) && defined(__x86_64__)
#define STAGE_ABI __attribute__((sysv_abi)) /* Windows would pass the vectors in memory */
#else
#define STAGE_ABI
#endif

/* Only the first `count` elements matter, though the whole chunk may be touched. */
#define STAGE_PARAMETERS                                                                           \
  const cpu_stage *stage, const cpu_source *sources, size_t index, size_t count, vfloat v0,        \
      vfloat v1, vfloat v2, vfloat v3, vfloat v4, vfloat v5, vfloat v6, vfloat v7

typedef STAGE_ABI void cpu_stage_function(STAGE_PARAMETERS);

struct cpu_stage {
  cpu_stage_function *run;
  cpu_place places[3]; /* the arguments after the first, or what it loads or stores */
  /* Where some values have 8 bytes, those that have 4 fill just four registers. */
  bool is_half;
};

ALWAYS_INLINE char *stage_address(const cpu_stage *stage, int place, const cpu_source *sources,
                                  size_t index) {
  const cpu_source *source = &sources[stage->places[place].source];
  return (char *)(source->address + index * source->scale + stage->places[place].offset);
}

#define STAGE(name) static STAGE_ABI void name(STAGE_PARAMETERS)
#define STAGE_VALUES                                                                               \
  { v0, v1, v2, v3, v4, v5, v6, v7 }
#define NEXT_STAGE(v)                                                                              \
  stage[1].run(stage + 1, sources, index, count, (v)[0], (v)[1], (v)[2], (v)[3], (v)[4], (v)[5],   \
               (v)[6], (v)[7])

/* Ways to visit a chunk's vectors: all of them; each half that matters; or, with the least code but
 * by way of memory, each vector that matters. `lanes` is the number of elements in one. */
#define WHOLE_CHUNK(j, lanes) UNROLL for (size_t j = 0; (j) < CHUNK_VECTORS; (j)++)
#define LIVE_HALVES(j, lanes)                                                                      \
  UNROLL for (size_t j = 0; (j) < CHUNK_VECTORS;                                                   \
              (j)++) if ((j) < CHUNK_VECTORS / 2 || count > CHUNK_VECTORS / 2 * (lanes))
#define LIVE_VECTORS(j, lanes) for (size_t j = 0; (j) * (lanes) < count; (j)++)

#define APPLY_FORMULA(vector, VISIT, arity, formula, step)                                         \
  VISIT(j, VECTOR_BYTES / sizeof((vector){0}[0])) {                                                \
    const vector a = (vector)values[j];                                                            \
    const vector b = (arity) > 1 ? (vector)vector_load(second + j * (step)) : a;                   \
    const vector c = (arity) > 2 ? (vector)vector_load(third + j * (step)) : a;                    \
    (void)b, (void)c;                                                                              \
    values[j] = (vfloat)(formula);                                                                 \
  }

/* Loads are most of a cheap stage's cost, so it reads a uniform argument only once. */
enum { WHOLE_CHUNK_IS_CHEAP = true, LIVE_HALVES_IS_CHEAP = false, LIVE_VECTORS_IS_CHEAP = false };

ALWAYS_INLINE bool has_uniform_places(const cpu_stage *stage, const cpu_source *sources,
                                      int count) {
  return count && sources[stage->places[0].source].is_uniform &&
         (count < 2 || sources[stage->places[1].source].is_uniform);
}

/* The formula gives a vector from `a`, `b` and `c`, of which it reads the first `arity`. */
#define VECTOR_STAGE(name, vector, VISIT, arity, formula)                                          \
  STAGE(name) {                                                                                    \
    vfloat values[] = STAGE_VALUES;                                                                \
    const char *second = (arity) > 1 ? stage_address(stage, 0, sources, index) : NULL;             \
    const char *third = (arity) > 2 ? stage_address(stage, 1, sources, index) : NULL;              \
    if (VISIT##_IS_CHEAP && has_uniform_places(stage, sources, (arity)-1)) {                       \
      APPLY_FORMULA(vector, VISIT, arity, formula, 0)                                              \
    } else {                                                                                       \
      APPLY_FORMULA(vector, VISIT, arity, formula, VECTOR_BYTES)                                   \
    }                                                                                              \
    NEXT_STAGE(values);                                                                            \
  }

/* `type` is a register type, int8 or uint8. Arguments and result all have its width: so do truth
 * values, which are integers. Null if there is no such stage for bytes. */
#define cpu_find_operation ISA_SYMBOL(cpu_find_operation)
cpu_stage_function *cpu_find_operation(ir_opcode opcode, pml_data_type type);

/* Compares the registers with the first place, and picks the second place where that holds and the
 * third elsewhere. All have 4 bytes. Null if there is no such stage. */
#define cpu_find_choice ISA_SYMBOL(cpu_find_choice)
cpu_stage_function *cpu_find_choice(ir_opcode test, pml_data_type type);

/* Of float32: the registers times the first place, plus the second. */
#define cpu_multiply_add_stage ISA_SYMBOL(cpu_multiply_add_stage)
extern cpu_stage_function *const cpu_multiply_add_stage;

/* A load widens to the register type, and a store narrows from it and ends the chain. With a type
 * of PML_UINT64, they move whole vectors as they are. A save is such a store that goes on. */
#define cpu_find_load ISA_SYMBOL(cpu_find_load)
#define cpu_find_store ISA_SYMBOL(cpu_find_store)
#define cpu_save_stage ISA_SYMBOL(cpu_save_stage)
cpu_stage_function *cpu_find_load(pml_data_type type);
cpu_stage_function *cpu_find_store(pml_data_type type);
cpu_stage_function cpu_save_stage;

/* For int8 and uint8. The first loads bytes, and gives (float32(x) - the second place) * the third,
 * which are uniform. The second stores round(x) + the second place, converted; if it `divides`, x
 * is first divided by the third. */
#define cpu_find_dequantize ISA_SYMBOL(cpu_find_dequantize)
#define cpu_find_quantize ISA_SYMBOL(cpu_find_quantize)
cpu_stage_function *cpu_find_dequantize(pml_data_type type);
cpu_stage_function *cpu_find_quantize(pml_data_type type, bool divides);

/* A whole chain: stores, for each byte of the second place, its entry in the third, which is a
 * table that has been arranged. */
#define cpu_table_stage ISA_SYMBOL(cpu_table_stage)
#define cpu_arrange_table ISA_SYMBOL(cpu_arrange_table)
cpu_stage_function cpu_table_stage;
void cpu_arrange_table(uint8_t table[256]);

enum { CPU_MAX_CONVERSIONS = 2 };

/* The stages that cast a register to `to` and widen that again. With `stored_next`, rounding or
 * wrapping to a narrow type is left to the store. Returns how many there are, which may be 0. */
#define cpu_find_conversions ISA_SYMBOL(cpu_find_conversions)
uint32_t cpu_find_conversions(pml_data_type from, pml_data_type to, bool stored_next,
                              cpu_stage_function **out_stages);

#endif
