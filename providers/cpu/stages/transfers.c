#include "providers/cpu/stages/stage.h"

#define STORED_VECTORS(j)                                                                          \
  UNROLL for (size_t j = 0; (j) < CHUNK_VECTORS;                                                   \
              (j)++) if ((j) < CHUNK_VECTORS / 2 || !stage->is_half)

#define DEFINE_LOAD(type, size)                                                                    \
  STAGE(load_##type) {                                                                             \
    vfloat values[] = STAGE_VALUES;                                                                \
    const char *from = stage_address(stage, 0, sources, index);                                    \
    STORED_VECTORS(j) {                                                                            \
      values[j] = vector_load_as(from + j * VECTOR_LANES * (size), PML_##type, size);              \
    }                                                                                              \
    NEXT_STAGE(values);                                                                            \
  }

#define DEFINE_STORE(type, size)                                                                   \
  STAGE(store_##type) {                                                                            \
    const vfloat values[] = STAGE_VALUES;                                                          \
    const cpu_stage kept = *stage;                                                                 \
    char *to = stage_address(stage = &kept, 0, sources, index);                                    \
    (void)count;                                                                                   \
    STORED_VECTORS(j) {                                                                            \
      vector_store_as(to + j * VECTOR_LANES * (size), values[j], PML_##type, size);                \
    }                                                                                              \
  }

DEFINE_LOAD(UINT32, 4)
DEFINE_LOAD(FLOAT16, 2)
DEFINE_LOAD(BFLOAT16, 2)
DEFINE_LOAD(INT16, 2)
DEFINE_LOAD(UINT16, 2)
DEFINE_LOAD(INT8, 1)
DEFINE_LOAD(UINT8, 1)
DEFINE_STORE(UINT32, 4)
DEFINE_STORE(FLOAT16, 2)
DEFINE_STORE(BFLOAT16, 2)
DEFINE_STORE(UINT16, 2)
DEFINE_STORE(UINT8, 1)

STAGE_ABI void cpu_save_stage(STAGE_PARAMETERS) {
  const vfloat values[] = STAGE_VALUES;
  char *to = stage_address(stage, 0, sources, index);
  WHOLE_CHUNK(j, 0) {
    vector_store(to + j * VECTOR_BYTES, values[j]);
  }
  NEXT_STAGE(values);
}

cpu_stage_function *cpu_find_load(pml_data_type type) {
  switch (type) {
    case PML_FLOAT16: return load_FLOAT16;
    case PML_BFLOAT16: return load_BFLOAT16;
    case PML_INT16: return load_INT16;
    case PML_UINT16: return load_UINT16;
    case PML_INT8: return load_INT8;
    case PML_UINT8: return load_UINT8;
    default: return load_UINT32;
  }
}

cpu_stage_function *cpu_find_store(pml_data_type type) {
  if (type == PML_FLOAT16) return store_FLOAT16;
  if (type == PML_BFLOAT16) return store_BFLOAT16;
  if (type == PML_INT16 || type == PML_UINT16) return store_UINT16;
  return type == PML_INT8 || type == PML_UINT8 ? store_UINT8 : store_UINT32;
}
