/* Right-hand matrices as panels. The layout depends on the matrix and the vector width alone. */
#ifndef CPU_DENSE_PACKING_H
#define CPU_DENSE_PACKING_H

#include "providers/cpu/dense/layout.h"
#include "providers/cpu/dense/panel.h"

/* Packs at most PANEL columns of a matrix of any float type. */
#define dense_pack_panel REAL_SYMBOL(dense_pack_panel)
void dense_pack_panel(real *panel, const cpu_tile *from, pml_data_type type, size_t depth,
                      size_t columns);

/* Emits the step that packs {matrix..., column, depth...}, whose last `depth_rank` axes are depth,
 * and returns its output: {matrix, panel, depth, PANEL}, and then an element for each panel that is
 * 0 if all of the panel is finite. */
#define dense_emit_packing REAL_SYMBOL(dense_emit_packing)
ir_view dense_emit_packing(cpu_compiler *compiler, const ir_view *source, uint32_t depth_rank);

/* The same for 16-bit matrices of one depth axis, whose panels keep that type and have no marks. */
#define dense_emit_half_packing REAL_SYMBOL(dense_emit_half_packing)
ir_view dense_emit_half_packing(cpu_compiler *compiler, const ir_view *source);

/* Makes `packed` the draft's last input. Input 1, which it replaces, keeps only its sizes, from
 * which the step's arithmetic is reported, and now points to the start of `packed`. */
#define dense_use_packed REAL_SYMBOL(dense_use_packed)
void dense_use_packed(dense_draft *draft, const ir_view *packed);

#endif
