#include "frontends/cli/generation.h"

#include <string.h>

#include "base/shape.h"
#include "frontends/cli/profile.h"

typedef enum input_role {
  ROLE_FIXED,
  ROLE_IDS,
  ROLE_MASK,
  ROLE_POSITIONS,
  ROLE_HAS_PAST,
  ROLE_PAST
} input_role;

typedef struct decoder_input {
  input_role role;
  uint32_t present; /* the output that a past input is fed from */
} decoder_input;

/* What follows "past" or "present", and "_key_values" if that is next. Null for other names. */
static const char *cache_suffix(const char *name, const char *tense) {
  static const char filler[] = "_key_values";
  if (strncmp(name, tense, strlen(tense)) != 0) return NULL;
  name += strlen(tense);
  return strncmp(name, filler, strlen(filler)) == 0 ? name + strlen(filler) : name;
}

static decoder_input classify(const pml_onnx_port *port, const model_side *outputs) {
  static const struct {
    const char *name;
    uint32_t rank;
    input_role role;
  } known[] = {{"input_ids", 2, ROLE_IDS},
               {"attention_mask", 2, ROLE_MASK},
               {"position_ids", 2, ROLE_POSITIONS},
               {"cache_position", 1, ROLE_POSITIONS},
               {"use_cache_branch", 1, ROLE_HAS_PAST}};
  for (size_t i = 0; i < COUNT_OF(known); i++)
    if (!strcmp(port->name, known[i].name) && port->rank == known[i].rank)
      return (decoder_input){known[i].role};
  const char *suffix = port->rank == 4 ? cache_suffix(port->name, "past") : NULL;
  for (uint32_t i = 0; suffix && i < outputs->count; i++) {
    const char *other = cache_suffix(outputs->ports[i].name, "present");
    if (other && !strcmp(suffix, other)) return (decoder_input){ROLE_PAST, i};
  }
  return (decoder_input){ROLE_FIXED};
}

static void fix_size(pml_onnx_port *port, uint32_t axis, uint32_t size) {
  port->sizes[axis] = size;
  port->symbols[axis] = NULL;
}

pml_status generation_plan(model *opened, uint32_t token_count, uint32_t prompt_length,
                           generation *out_plan) {
  *out_plan = (generation){token_count, PML_NONE, 0,
                           ARENA_NEW(&opened->run->pool, decoder_input, opened->inputs.count)};
  TRY(cli_allocated(out_plan->inputs));
  bool has_cache = false;
  for (uint32_t index = 0; opened->onnx && index < opened->inputs.count; index++) {
    pml_onnx_port *port = &opened->inputs.ports[index];
    input_role role = (out_plan->inputs[index] = classify(port, &opened->outputs)).role;
    if (role == ROLE_IDS) out_plan->ids = index;
    if (role == ROLE_IDS && prompt_length) fix_size(port, 1, prompt_length);
    if (role == ROLE_IDS || role == ROLE_FIXED) continue;
    fix_size(port, 0, 1);
    if (role == ROLE_PAST) fix_size(port, 2, 0);
    if (port->rank == 2) fix_size(port, 1, 1);
    has_cache |= role == ROLE_PAST;
  }
  for (uint32_t index = 0; index < opened->outputs.count; index++)
    if (!strcmp(opened->outputs.ports[index].name, "logits")) out_plan->logits = index;
  if (has_cache && out_plan->ids != PML_NONE) return PML_OK;
  return pml_fail(PML_ERROR_UNSUPPORTED,
                  "--generate needs an ONNX model with an input 'input_ids', and with inputs "
                  "'past...' that match outputs 'present...'");
}

typedef struct decoding {
  const generation *plan;
  model *bound;
  arena pool; /* of one step */
  uint32_t batch, past_length, new_length;
  pml_onnx_array **cache, **results; /* by input, and by output */
} decoding;

static pml_status fill_input(decoding *state, input_role role, host_tensor *tensor) {
  const host_tensor prompt = *tensor;
  uint32_t width = role == ROLE_HAS_PAST ? 1
                   : role == ROLE_MASK   ? state->past_length + state->new_length
                                         : state->new_length;
  tensor->sizes[0] = state->batch;
  tensor->sizes[tensor->rank - 1] = width;
  void *bytes;
  TRY(tensor_allocate(&state->pool, tensor, &bytes));
  size_t size = data_type_size(tensor->type);
  for (size_t index = 0; index < shape_element_count(tensor->rank, tensor->sizes); index++) {
    int64_t number = role == ROLE_POSITIONS ? state->past_length + (int64_t)(index % width)
                                            : role == ROLE_MASK || state->past_length;
    pml_scalar element = scalar_from_int64(tensor->type, number);
    if (role == ROLE_IDS)
      element = scalar_load(prompt.type,
                            (const char *)prompt.data + ((index + 1) * prompt.sizes[1] - 1) * size);
    memcpy((char *)bytes + index * size, &element, size);
  }
  return PML_OK;
}

static pml_status read_last_logits(decoding *state) {
  const pml_onnx_array *logits = state->results[state->plan->logits];
  host_tensor box = *pml_onnx_array_get_tensor(logits);
  uint32_t starts[PML_MAX_RANK] = {0};
  if (box.rank == 3 && box.sizes[1]) {
    starts[1] = box.sizes[1] - 1;
    box.sizes[1] = 1;
  }
  void *bytes;
  TRY(tensor_allocate(&state->pool, &box, &bytes));
  return pml_onnx_array_read(logits, starts, box.sizes, bytes);
}

/* A merged decoder gives the encoder's keys and values once, and empty arrays afterwards. */
static void renew_cache(decoding *state, uint32_t input) {
  pml_onnx_array *present = state->results[state->plan->inputs[input].present];
  if (!pml_onnx_tensor_size(pml_onnx_array_get_tensor(present))) return;
  pml_onnx_array_release(state->cache[input]);
  pml_onnx_array_retain(state->cache[input] = present);
}

static pml_status decode(decoding *state) {
  const model_side *side = &state->bound->inputs;
  host_tensor *inputs = arena_copy(&state->pool, side->tensors, side->count, sizeof *inputs);
  TRY(cli_allocated(inputs));
  for (uint32_t index = 0; index < side->count; index++) {
    input_role role = state->plan->inputs[index].role;
    if (role == ROLE_PAST)
      inputs[index].sizes[0] = state->batch;
    else if (role != ROLE_FIXED && (role != ROLE_IDS || state->past_length))
      TRY(fill_input(state, role, &inputs[index]));
  }
  TRY(model_run_onnx(state->bound,
                     (pml_onnx_run_desc){.inputs = inputs, .input_arrays = state->cache},
                     state->results));
  for (uint32_t index = 0; index < side->count; index++)
    if (state->plan->inputs[index].role == ROLE_PAST) renew_cache(state, index);
  state->past_length += state->new_length;
  state->new_length = 1;
  return read_last_logits(state);
}

static void release_arrays(uint32_t count, pml_onnx_array **arrays) {
  for (uint32_t index = 0; arrays && index < count; index++) {
    pml_onnx_array_release(arrays[index]);
    arrays[index] = NULL;
  }
}

static pml_status decode_timed(decoding *state, uint32_t steps, double *out_ms) {
  uint64_t start = system_time_ns();
  pml_status status = PML_OK;
  for (; status == PML_OK && steps; steps--) {
    status = decode(state);
    release_arrays(state->bound->outputs.count, state->results);
    arena_release(&state->pool);
  }
  *out_ms = milliseconds_since(start);
  return status;
}

pml_status generation_run(generation *plan, model *bound) {
  const host_tensor *prompt = &bound->inputs.tensors[plan->ids];
  if (!pml_onnx_tensor_size(prompt))
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "the prompt has no tokens");
  arena pool = {0};
  decoding state = {plan,
                    bound,
                    .batch = prompt->sizes[0],
                    .new_length = prompt->sizes[1],
                    ARENA_NEW(&pool, pml_onnx_array *, bound->inputs.count),
                    ARENA_NEW(&pool, pml_onnx_array *, bound->outputs.count)};
  pml_status status =
      pool.failed ? cli_allocated(NULL) : decode_timed(&state, 1, &plan->first_token_ms);
  if (status == PML_OK) status = decode_timed(&state, plan->token_count, &plan->later_tokens_ms);
  release_arrays(bound->inputs.count, state.cache);
  arena_release(&pool);
  return status;
}
