#include "base/data_type.h"
#include "providers/cpu/axes.h"
#include "providers/cpu/expression.h"
#include "providers/cpu/terms.h"

/* The views are the output, then the operands. */
struct cpu_epilogue {
  const cpu_expression *expression;
  cpu_axes rows;
  int64_t column_strides[CPU_MAX_VIEWS];
  int64_t counter_starts[CPU_MAX_VIEWS];
  uint8_t sizes[CPU_MAX_VIEWS]; /* 0 for a counter */
  uint8_t result_size;
};

const cpu_epilogue *cpu_compile_epilogue(cpu_compiler *compiler, const ir_step *step,
                                         uint32_t column_axis) {
  const ir_expression *source = &step->expression;
  cpu_epilogue *epilogue = CPU_NEW(compiler, cpu_epilogue);
  if (!epilogue) return NULL;
  ir_view views[CPU_MAX_VIEWS];
  for (uint32_t i = 0; i <= source->operand_count; i++) {
    views[i] = i ? source->operands[i - 1] : step->outputs[0];
    epilogue->column_strides[i] = views[i].strides[column_axis];
    epilogue->counter_starts[i] = views[i].offset;
    epilogue->sizes[i] = views[i].buffer == IR_COUNTER ? 0 : (uint8_t)data_type_size(views[i].type);
  }
  for (uint32_t i = 0; i < source->instruction_count; i++)
    if (source->instructions[i].opcode == IR_RESULT)
      epilogue->result_size =
          (uint8_t)data_type_size(cpu_stored_type(source, &source->instructions[i]));
  views[0].sizes[column_axis] = 1;
  epilogue->rows =
      cpu_make_axes(compiler, views, source->operand_count + 1, NULL, 0, views[0].rank);
  epilogue->expression = cpu_compile_expression(compiler, source, views[0].type);
  return epilogue->expression ? epilogue : NULL;
}

uint64_t cpu_epilogue_cycles(const cpu_epilogue *epilogue, uint64_t element_count) {
  enum { CALL_CYCLES = 60 };
  return cpu_expression_cycles(epilogue->expression, element_count) +
         epilogue->rows.count / epilogue->rows.inner.size * CALL_CYCLES;
}

void cpu_run_epilogue(const cpu_epilogue *epilogue, const cpu_call *call, size_t first_row,
                      size_t first_column, size_t rows, size_t columns, const cpu_tile *results) {
  int64_t offsets[CPU_MAX_VIEWS];
  cpu_tile tiles[CPU_MAX_VIEWS], result = {0};
  for (size_t row = 0, run; row < rows; row += run) {
    run = cpu_locate(&epilogue->rows, first_row + row, first_row + rows, offsets);
    for (uint32_t i = 0; i < epilogue->rows.view_count; i++) {
      offsets[i] += (int64_t)first_column * epilogue->column_strides[i];
      void *data = &offsets[i];
      if (epilogue->sizes[i])
        data = cpu_advance(i ? call->operands[i - 1] : call->outputs[0], offsets[i],
                           epilogue->sizes[i]);
      else
        offsets[i] += epilogue->counter_starts[i];
      tiles[i] = (cpu_tile){data, epilogue->rows.inner.strides[i], epilogue->column_strides[i]};
    }
    if (results) result = cpu_tile_at(results, epilogue->result_size, row, 0);
    cpu_run_expression(epilogue->expression, tiles, &result, tiles + 1, run, columns);
  }
}
