/* Turns an expression into stages, by walking it from its value. An instruction's first argument
 * arrives in registers; the others are read from a tile, a constant or a saved chunk. */
#include "base/data_type.h"
#include "providers/cpu/processor.h"
#include "providers/cpu/stages/code.h"
#include "providers/cpu/terms.h"

/* An instruction has at most a load, a conversion, its own stage, another conversion and a save. */
enum { MOST_STAGES = 5 * IR_MAX_INSTRUCTIONS + 2 };

typedef struct assembly {
  arena *pool;
  const ir_expression *source;
  cpu_expression *expression;
  pml_data_type output_type;
  bool is_strict;
  size_t widest; /* of the registers: 1 where everything is computed in bytes, else 4 or 8 */
  uint8_t uses[IR_MAX_INSTRUCTIONS];
  bool is_placed[IR_MAX_INSTRUCTIONS];
  cpu_place places[IR_MAX_INSTRUCTIONS];
  uint32_t held; /* the instruction whose value the registers hold */
  uint32_t stage_count;
  cpu_stage stages[MOST_STAGES];
} assembly;

static bool is_test(ir_opcode opcode) {
  return opcode >= IR_EQUAL && opcode <= IR_IS_NAN;
}

static pml_data_type byte_type(pml_data_type type) {
  return type == PML_INT32 ? PML_INT8 : PML_UINT8;
}

/* The type that an instruction's stage works in. */
static pml_data_type working_type(const ir_expression *source, const ir_instruction *instruction) {
  return source->instructions[instruction->arguments[instruction->opcode == IR_SELECT]].type;
}

/* Whether the low byte of the value follows from the low bytes of all others. */
static bool works_in_bytes(const ir_expression *source) {
  bool fits[IR_MAX_INSTRUCTIONS] = {false}; /* the byte is the whole value */
  for (uint32_t i = 0; i < source->instruction_count; i++) {
    const ir_instruction *each = &source->instructions[i];
    const ir_opcode opcode = each->opcode;
    const bool a = fits[each->arguments[0]], b = fits[each->arguments[1]];
    if (each->type != PML_INT32 && each->type != PML_UINT32) return false;
    if (opcode == IR_CONSTANT) {
      int64_t value =
          scalar_to_int64(each->type, each->value) + (each->type == PML_INT32 ? 128 : 0);
      fits[i] = value >= 0 && value <= UINT8_MAX;
    } else if (opcode == IR_LOAD || opcode == IR_RESULT || opcode == IR_CONVERT) {
      fits[i] = true;
      if (data_type_size(cpu_stored_type(source, each)) != 1) return false;
    } else {
      if (!cpu_find_operation(opcode, byte_type(working_type(source, each)))) return false;
      bool orders = is_test(opcode) || opcode == IR_MIN || opcode == IR_MAX;
      if (((opcode == IR_SELECT || opcode == IR_ABS) && !a) || (orders && !(a && b))) return false;
      fits[i] = opcode == IR_SELECT ? b && fits[each->arguments[2]]
                                    : orders || (opcode >= IR_AND && a && b);
    }
  }
  return true;
}

/* Beyond what every stage costs, for one vector. */
static uint32_t extra_cycles(ir_opcode opcode, pml_data_type type) {
  if (opcode < IR_SQRT && (opcode < IR_DIVIDE || opcode > IR_POWER)) return 0;
  if (type != PML_FLOAT32 && type != PML_INT32) return 10 * VECTOR_LANES;
  return opcode == IR_POWER ? 60 : opcode == IR_DIVIDE ? 4 : 10;
}

static cpu_stage *append(assembly *code, cpu_stage_function *run) {
  code->expression->cycles += CHUNK_VECTORS / 2;
  code->stages[code->stage_count] = (cpu_stage){run};
  return &code->stages[code->stage_count++];
}

static void convert(assembly *code, pml_data_type from, pml_data_type to, bool stored_next) {
  cpu_stage_function *stages[CPU_MAX_CONVERSIONS];
  uint32_t count = code->widest == 1 ? 0 : cpu_find_conversions(from, to, stored_next, stages);
  for (uint32_t i = 0; i < count; i++) append(code, stages[i]);
}

static void transfer(assembly *code, cpu_stage_function *(*find)(pml_data_type), uint32_t tile,
                     pml_data_type type) {
  cpu_stage *stage = append(code, find(code->widest == 1 ? PML_UINT64 : type));
  stage->places[0].source = SOURCE_TILES + tile;
  stage->is_half = code->widest == 8 && data_type_size(type) < 8;
}

static uint32_t tile_of(const ir_expression *source, const ir_instruction *instruction) {
  return 1 + (instruction->opcode == IR_LOAD ? instruction->operand : source->operand_count);
}

static cpu_place new_constant(assembly *code, const void *element, size_t size) {
  char *memory = ARENA_NEW(code->pool, char, CHUNK_BYTES + VECTOR_BYTES);
  if (memory) memory += -(uintptr_t)memory % VECTOR_BYTES;
  vfloat value = vector_splat_element(element, size);
  for (size_t i = 0; memory && i < CHUNK_BYTES; i += VECTOR_BYTES) vector_store(memory + i, value);
  return (cpu_place){SOURCE_CONSTANTS, (uintptr_t)memory};
}

static cpu_place new_float(assembly *code, float value) {
  return new_constant(code, &value, sizeof value);
}

static void place_constant(assembly *code, uint32_t index) {
  const ir_instruction *constant = &code->source->instructions[index];
  code->places[index] =
      new_constant(code, &constant->value, MIN(code->widest, data_type_size(constant->type)));
  code->is_placed[index] = true;
}

/* Counts uses, and finds the values that already lie in memory as registers hold them. */
static void survey(assembly *code, uint32_t index) {
  const ir_instruction *instruction = &code->source->instructions[index];
  for (uint32_t i = 0; i < ir_opcode_argument_count(instruction->opcode); i++)
    code->uses[instruction->arguments[i]]++;
  if (instruction->opcode == IR_CONSTANT) place_constant(code, index);
  if (instruction->opcode != IR_LOAD && instruction->opcode != IR_RESULT) return;
  cpu_expression *expression = code->expression;
  uint32_t tile = tile_of(code->source, instruction);
  expression->sizes[tile] = (uint8_t)data_type_size(cpu_stored_type(code->source, instruction));
  expression->tile_count = MAX(expression->tile_count, tile + 1);
  expression->cycles += 2 * CHUNK_VECTORS;
  if (instruction->opcode == IR_LOAD && code->source->operands[tile - 1].buffer == IR_COUNTER)
    expression->counters |= 1u << tile;
  code->places[index].source = SOURCE_TILES + tile;
  code->is_placed[index] = expression->sizes[tile] == code->widest;
}

static void evaluate(assembly *code, uint32_t index);

static cpu_place place_of(assembly *code, uint32_t index) {
  if (!code->is_placed[index]) evaluate(code, index);
  if (!code->is_placed[index]) {
    code->places[index] = (cpu_place){SOURCE_SAVED, code->expression->saved_count++ * CHUNK_BYTES};
    code->is_placed[index] = true;
    append(code, cpu_save_stage)->places[0] = code->places[index];
  }
  return code->places[index];
}

static bool commutes(ir_opcode opcode) {
  return opcode == IR_ADD || opcode == IR_MULTIPLY || opcode == IR_MIN || opcode == IR_MAX ||
         opcode == IR_EQUAL || (opcode >= IR_AND && opcode <= IR_XOR);
}

static bool is_better_swapped(const assembly *code, const ir_instruction *instruction) {
  const uint8_t *arguments = instruction->arguments;
  return commutes(instruction->opcode) && code->is_placed[arguments[0]] &&
         !code->is_placed[arguments[1]];
}

/* A selection and the comparison that only it uses make one stage. */
static bool try_choice(assembly *code, const ir_instruction *select) {
  if (select->opcode != IR_SELECT || code->widest != 4 || code->uses[select->arguments[0]] > 1)
    return false;
  const ir_instruction *test = &code->source->instructions[select->arguments[0]];
  cpu_stage_function *run = cpu_find_choice(test->opcode, working_type(code->source, test));
  if (!run) return false;
  cpu_place places[3];
  for (int i = 1; i < 3; i++) places[i] = place_of(code, select->arguments[i]);
  places[0] = place_of(code, test->arguments[1]);
  evaluate(code, test->arguments[0]);
  memcpy(append(code, run)->places, places, sizeof places);
  return true;
}

/* So do an addition and the product that only it uses, which is then not rounded. */
static bool try_multiply_add(assembly *code, const ir_instruction *sum) {
  if (code->is_strict || sum->opcode != IR_ADD || sum->type != PML_FLOAT32) return false;
  for (int i = 0; i < 2; i++) {
    const ir_instruction *product = &code->source->instructions[sum->arguments[i]];
    if (product->opcode != IR_MULTIPLY || code->uses[sum->arguments[i]] > 1) continue;
    cpu_place addend = place_of(code, sum->arguments[1 - i]);
    bool swaps = is_better_swapped(code, product);
    cpu_place places[] = {place_of(code, product->arguments[!swaps]), addend};
    evaluate(code, product->arguments[swaps]);
    memcpy(append(code, cpu_multiply_add_stage)->places, places, sizeof places);
    return true;
  }
  return false;
}

static bool reads_bytes(const ir_expression *source, const ir_instruction *instruction) {
  return (instruction->opcode == IR_LOAD || instruction->opcode == IR_RESULT) &&
         data_type_size(cpu_stored_type(source, instruction)) == 1;
}

/* So do a load of bytes and their way to real numbers. */
static bool try_dequantize(assembly *code, uint32_t index) {
  for (uint32_t i = 0; i < index && code->widest == 4; i++) {
    const ir_instruction *load = &code->source->instructions[i];
    cpu_cursor at = {code->source, i};
    cpu_dequantizer found;
    if (!reads_bytes(code->source, load) || !cpu_pass_dequantizer(&at, &found) || at.value != index)
      continue;
    cpu_place places[] = {{SOURCE_TILES + tile_of(code->source, load)},
                          new_float(code, (float)found.zero),
                          new_float(code, found.scale)};
    memcpy(append(code, cpu_find_dequantize(cpu_stored_type(code->source, load)))->places, places,
           sizeof places);
    return true;
  }
  return false;
}

static void operate(assembly *code, const ir_instruction *instruction) {
  const ir_opcode opcode = instruction->opcode;
  const pml_data_type type = working_type(code->source, instruction);
  const uint8_t *arguments = instruction->arguments;
  bool swaps = is_better_swapped(code, instruction);
  cpu_place places[2] = {0};
  for (uint32_t i = 1; i < ir_opcode_argument_count(opcode); i++)
    places[i - 1] = place_of(code, arguments[i - swaps]);
  evaluate(code, arguments[swaps]);
  bool is_wide = data_type_size(type) == 8;
  if (opcode == IR_SELECT && is_wide) convert(code, PML_UINT32, PML_UINT64, false);
  cpu_stage *stage =
      append(code, cpu_find_operation(opcode, code->widest == 1 ? byte_type(type) : type));
  memcpy(stage->places, places, sizeof places);
  code->expression->cycles += CHUNK_VECTORS * extra_cycles(opcode, type);
  if (is_test(opcode) && is_wide) convert(code, PML_UINT64, PML_UINT32, false);
}

/* Leaves the instruction's value in the registers. */
static void evaluate(assembly *code, uint32_t index) {
  const ir_expression *source = code->source;
  const ir_instruction *instruction = &source->instructions[index];
  if (code->held == index) return;
  if (code->is_placed[index]) {
    append(code, cpu_find_load(PML_UINT64))->places[0] = code->places[index];
  } else if (instruction->opcode == IR_LOAD || instruction->opcode == IR_RESULT) {
    transfer(code, cpu_find_load, tile_of(source, instruction),
             cpu_stored_type(source, instruction));
  } else if (try_dequantize(code, index)) {
    code->expression->cycles += CHUNK_VECTORS;
  } else if (instruction->opcode == IR_CONVERT) {
    evaluate(code, instruction->arguments[0]);
    convert(code, working_type(source, instruction), instruction->narrow_type,
            index + 1 == source->instruction_count &&
                instruction->narrow_type == code->output_type);
  } else if (!try_choice(code, instruction) && !try_multiply_add(code, instruction)) {
    operate(code, instruction);
  }
  code->held = index;
  if (code->uses[index] > 1) place_of(code, index);
}

/* Ends the chain with one stage, if the value is round(x) + zero as a byte. */
static bool try_quantize(assembly *code) {
  const ir_instruction *all = code->source->instructions, *last = ir_expression_value(code->source);
  if (code->widest != 4 || last->opcode != IR_CONVERT || last->narrow_type != code->output_type ||
      data_type_size(code->output_type) != 1)
    return false;
  const ir_instruction *sum = &all[last->arguments[0]];
  const ir_instruction *rounding = sum->opcode == IR_ADD ? &all[sum->arguments[0]] : sum;
  if (rounding->opcode != IR_ROUND) return false;
  cpu_place zero = sum == rounding ? new_float(code, 0) : place_of(code, sum->arguments[1]);
  const ir_instruction *steps = &all[rounding->arguments[0]];
  const bool divides = steps->opcode == IR_DIVIDE;
  cpu_place scale = divides ? place_of(code, steps->arguments[1]) : zero;
  evaluate(code, (divides ? steps : rounding)->arguments[0]);
  cpu_stage *stage = append(code, cpu_find_quantize(code->output_type, divides));
  stage->places[2] = scale;
  stage->places[0].source = SOURCE_TILES;
  stage->places[1] = zero;
  code->expression->cycles += 2 * CHUNK_VECTORS;
  return true;
}

/* Where bytes follow from one tile of bytes by way of wider numbers, works out all 256 at once, and
 * looks them up from then on. */
static void try_table(assembly *code) {
  cpu_expression *expression = code->expression;
  uint32_t tile = 0, bytes = 0;
  for (uint32_t i = 1; i < expression->tile_count; i++)
    if (expression->sizes[i]) tile = i, bytes += expression->sizes[i];
  if (code->widest == 1 || expression->sizes[0] != 1 || bytes != 1) return;
  uint8_t *table = ARENA_NEW(code->pool, uint8_t, 256), all[256];
  cpu_stage *stage = ARENA_NEW(code->pool, cpu_stage, 1);
  if (code->pool->failed) return;
  cpu_tile tiles[MOST_TILES];
  for (int i = 0; i < 256; i++) all[i] = (uint8_t)i;
  for (int i = 0; i < MOST_TILES; i++) tiles[i] = (cpu_tile){all, 0, 1};
  uint32_t callers_mode = processor_float_mode();
  processor_set_float_mode(FLOAT_MODE_EXACT);
  cpu_run_expression(expression, &(cpu_tile){table, 0, 1}, tiles, tiles, 1, 256);
  processor_set_float_mode(callers_mode);
  cpu_arrange_table(table);
  *stage =
      (cpu_stage){cpu_table_stage,
                  {{SOURCE_TILES}, {SOURCE_TILES + tile}, {SOURCE_CONSTANTS, (uintptr_t)table}}};
  expression->stages = stage;
  expression->chunk = CHUNK_BYTES;
  expression->cycles = 8 * CHUNK_VECTORS;
}

static size_t widest_register(const ir_expression *source, pml_data_type output_type) {
  size_t widest = 4;
  for (uint32_t i = 0; i < source->instruction_count; i++)
    widest = MAX(widest, data_type_size(source->instructions[i].type));
  return data_type_size(output_type) == 1 && works_in_bytes(source) ? 1 : widest;
}

/* Whether loading the tile and storing that as `type` leaves its bits as they are. */
static bool keeps_bits(const ir_expression *source, uint32_t tile, pml_data_type type) {
  return tile > source->operand_count || !data_type_is_16_bit_float(type) ||
         source->operands[tile - 1].type == type;
}

const cpu_expression *cpu_compile_expression(cpu_compiler *compiler, const ir_expression *source,
                                             pml_data_type output_type) {
  cpu_expression *expression = CPU_NEW(compiler, cpu_expression);
  if (!expression) return NULL;
  assembly code = {&compiler->program->arena,
                   source,
                   expression,
                   output_type,
                   ir_is_strict(compiler->program->origin),
                   widest_register(source, output_type),
                   .held = PML_NONE};
  *expression = (cpu_expression){.operand_count = source->operand_count,
                                 .tile_count = 1,
                                 .sizes = {(uint8_t)data_type_size(output_type)},
                                 .chunk = (uint32_t)(CHUNK_BYTES / code.widest),
                                 .cycles = 2 * CHUNK_VECTORS};
  for (uint32_t i = 0; i < source->instruction_count; i++) survey(&code, i);
  bool quantizes = try_quantize(&code);
  if (!quantizes) {
    evaluate(&code, source->instruction_count - 1);
    transfer(&code, cpu_find_store, 0, output_type);
  }
  uint32_t first_source = code.stages[0].places[0].source;
  if (code.stage_count == 2 && !quantizes && first_source > SOURCE_TILES && !expression->counters &&
      expression->sizes[first_source - SOURCE_TILES] == expression->sizes[0] &&
      keeps_bits(source, first_source - SOURCE_TILES, output_type))
    expression->copied_tile = first_source - SOURCE_TILES;
  expression->stages = arena_copy(code.pool, code.stages, code.stage_count, sizeof *code.stages);
  try_table(&code);
  return code.pool->failed ? NULL : expression;
}

uint64_t cpu_expression_cycles(const cpu_expression *expression, uint64_t element_count) {
  return element_count / expression->chunk * expression->cycles;
}
