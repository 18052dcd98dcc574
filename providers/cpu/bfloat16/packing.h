/* Operands of float32 or bfloat16, with any strides, into the layouts of engine.h. */
#ifndef CPU_BFLOAT16_PACKING_H
#define CPU_BFLOAT16_PACKING_H

#include "providers/cpu/bfloat16/run.h"

/* Left rows, with their steps `step_stride` elements apart. */
#define bfloat16_stage_rows FEATURE_SYMBOL(bfloat16_stage_rows)
void bfloat16_stage_rows(uint16_t *to, size_t step_stride, const cpu_tile *from, pml_data_type type,
                         size_t rows, size_t depth);

#define bfloat16_pack_panel FEATURE_SYMBOL(bfloat16_pack_panel)
void bfloat16_pack_panel(void *panel, const cpu_tile *from, pml_data_type type, size_t depth,
                         size_t columns);

/* Of {matrix..., column, tap..., depth}. A panel's steps go {step of the depth, tap}. */
#define bfloat16_emit_tap_packing FEATURE_SYMBOL(bfloat16_emit_tap_packing)
ir_view bfloat16_emit_tap_packing(cpu_compiler *compiler, const ir_view *source, uint32_t tap_rank);

#define bfloat16_emit_packing FEATURE_SYMBOL(bfloat16_emit_packing)
ir_view bfloat16_emit_packing(cpu_compiler *compiler, const ir_view *source, uint32_t depth_rank);

#endif
