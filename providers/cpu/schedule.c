#include "providers/cpu/schedule.h"

#include <string.h>

#include "base/data_type.h"
#include "providers/common/shared.h"
#include "providers/cpu/machine.h"

typedef struct byte_copy {
  char *to;
  const char *from;
  uint64_t size;
} byte_copy;

static void copy_huge_page(const void *context, uint32_t task, uint32_t thread) {
  (void)thread;
  const byte_copy *copy = context;
  uint64_t first = (uint64_t)task * MACHINE_HUGE_PAGE_SIZE;
  memcpy(copy->to + first, copy->from + first, MIN(copy->size - first, MACHINE_HUGE_PAGE_SIZE));
}

static void load_bytes(const cpu_call *call) {
  byte_copy copy = {call->outputs[0], call->step->load.bytes, call->step->load.size};
  cpu_parallel(call, (uint32_t)divide_up(copy.size, MACHINE_HUGE_PAGE_SIZE), copy_huge_page, &copy);
}

const cpu_kernel cpu_byte_loader = {.run = load_bytes};

static cpu_address address_of(const ir_program *program, const ir_view *view) {
  if (!ir_view_has_memory(view)) return (cpu_address){IR_PLACE_NONE};
  const ir_buffer *buffer = &program->buffers.items[view->buffer];
  cpu_address address = {buffer->place, 0, (uintptr_t)view->offset * data_type_size(view->type)};
  if (buffer->place == IR_PLACE_INPUT || buffer->place == IR_PLACE_OUTPUT)
    address.port = (uint32_t)buffer->position;
  else if (buffer->place == IR_PLACE_SHARED)
    address.offset += (uintptr_t)buffer->shared->range.memory;
  else
    address.offset += buffer->position;
  return address;
}

cpu_appointment *cpu_schedule(ir_program *program, const ir_steps *steps) {
  size_t view_count = 0;
  for (uint32_t i = 0; i < steps->count; i++) view_count += ir_step_view_count(steps->items[i]);
  cpu_appointment *all = ARENA_NEW(&program->arena, cpu_appointment, steps->count + 1);
  cpu_address *addresses = ARENA_NEW(&program->arena, cpu_address, view_count + 1);
  if (!all || !addresses) return NULL;
  for (uint32_t i = 0; i < steps->count; i++) {
    const ir_step *step = steps->items[i];
    const cpu_kernel *kernel = step->kind == IR_LOAD_BYTES ? &cpu_byte_loader : step->kernel;
    all[i] = (cpu_appointment){step,
                               kernel,
                               step->inputs,
                               addresses,
                               (uint8_t)step->input_count,
                               (uint8_t)step->expression.operand_count,
                               (uint8_t)step->output_count,
                               kernel->flush_subnormals};
    for (uint32_t j = 0; j < ir_step_view_count(step); j++)
      *addresses++ = address_of(program, ir_step_view(step, j));
  }
  return all;
}

static void *resolve(const cpu_address *address, const pml_command *command) {
  const void *start = NULL;
  switch (address->place) {
    case IR_PLACE_INPUT: start = command->inputs[address->port].memory; break;
    case IR_PLACE_OUTPUT: start = command->outputs[address->port].memory; break;
    case IR_PLACE_TEMPORARY: start = command->temporary.memory; break;
    case IR_PLACE_PERSISTENT: start = command->persistent.memory; break;
    default: break;
  }
  return (void *)((uintptr_t)start + address->offset);
}

void cpu_bind(cpu_call *call, const cpu_appointment *appointment, const pml_command *command) {
  const cpu_address *next = appointment->addresses;
  call->step = appointment->step;
  call->kernel = appointment->kernel;
  call->width = appointment->width;
  call->scratch_stride = appointment->scratch_stride;
  for (int i = 0; i < appointment->input_count; i++) call->inputs[i] = resolve(next++, command);
  for (int i = 0; i < appointment->operand_count; i++) call->operands[i] = resolve(next++, command);
  for (int i = 0; i < appointment->output_count; i++) call->outputs[i] = resolve(next++, command);
}
