/* A model's inputs, from --input files or made up. */
#include <stdio.h>
#include <string.h>

#include "base/shape.h"
#include "base/text.h"
#include "frontends/cli/formula.h"
#include "frontends/cli/model.h"
#include "frontends/cli/npy.h"

const cli_option input_options[] = {
    {"input", "NAME=FILE", "An input, as a .npy or ONNX .pb file", true},
    {"dim", "NAME=SIZE", "The size of a symbolic dimension", true},
    {0}};

/* The size that a symbolic dimension has, and what said so. */
typedef struct dimension {
  const char *name, *source;
  uint32_t size;
} dimension;

typedef struct input_reader {
  cli *run;
  const model *opened;
  arena *pool;
  input_draw *draw; /* null where sizes cannot vary */
  host_tensor *tensors;
  ARENA_LIST(dimension) dimensions;
} input_reader;

/* Adds the model's inputs to the message of a failure. */
static pml_status with_ports(const input_reader *reader, pml_status status) {
  const model_side *inputs = &reader->opened->inputs;
  text list = {0};
  for (uint32_t index = 0; index < inputs->count; index++)
    if (inputs->ports[index].type)
      text_format(&list, "%s'%s' %s", list.size ? ", " : "", inputs->ports[index].name,
                  port_text(&inputs->ports[index]).string);
  pml_fail(status, "%s; the model takes %s", pml_error_message(),
           list.size ? text_string(&list) : "no input");
  text_release(&list);
  return status;
}

static const dimension *find_dimension(const input_reader *reader, const char *name) {
  for (uint32_t index = 0; name && index < reader->dimensions.count; index++)
    if (strcmp(reader->dimensions.items[index].name, name) == 0)
      return &reader->dimensions.items[index];
  return NULL;
}

static pml_status add_dimension(input_reader *reader, dimension added) {
  return cli_allocated(ARENA_PUSH(reader->pool, &reader->dimensions, added) ? reader : NULL);
}

static bool declares(const model_side *inputs, const char *name) {
  for (uint32_t index = 0; index < inputs->count; index++)
    for (uint32_t axis = 0; axis < PML_MAX_RANK; axis++) {
      const char *symbol = inputs->ports[index].symbols[axis];
      if (symbol && !strcmp(symbol, name)) return true;
    }
  return false;
}

/* ONNX Runtime's exporters of decoders give that one sum a name of its own. */
static bool read_formula(const input_reader *reader, const char *symbol, formula *out_formula) {
  const model_side *inputs = &reader->opened->inputs;
  if (symbol && !strcmp(symbol, "total_sequence_length") &&
      declares(inputs, "past_sequence_length") && declares(inputs, "sequence_length"))
    symbol = "past_sequence_length + sequence_length";
  return symbol && formula_read(reader->pool, symbol, out_formula);
}

static bool is_in_formula(const input_reader *reader, const char *name) {
  const model_side *inputs = &reader->opened->inputs;
  formula size;
  for (uint32_t index = 0; index < inputs->count; index++)
    for (uint32_t axis = 0; axis < PML_MAX_RANK; axis++) {
      if (!read_formula(reader, inputs->ports[index].symbols[axis], &size)) continue;
      for (uint32_t i = 0; i < size.name_count; i++)
        if (!strcmp(size.names[i], name)) return true;
    }
  return false;
}

static uint64_t next_random(uint64_t *state) {
  return *state = *state * 6364136223846793005u + 1442695040888963407u;
}

/* SIZE or, where sizes can vary, LEAST..MOST. It overwrites the dots. */
static bool draw_size(input_draw *draw, char *digits, uint64_t *out_size) {
  char *dots = draw ? strstr(digits, "..") : NULL;
  uint64_t most;
  if (dots) *dots = '\0';
  if (!parse_count(digits, 0, UINT32_MAX, out_size)) return false;
  if (!dots) return true;
  if (!parse_count(dots + 2, *out_size, UINT32_MAX, &most)) return false;
  *out_size += (next_random(&draw->random) >> 32) % (most - *out_size + 1);
  return draw->varies = true;
}

static pml_status read_dimension(input_reader *reader, const char *word) {
  const char *equals = strrchr(word, '=');
  char *digits = arena_copy_string(reader->pool, equals ? equals + 1 : "");
  TRY(cli_allocated(digits));
  uint64_t size;
  if (!equals || !draw_size(reader->draw, digits, &size))
    return cli_fail_usage(reader->run, "--dim is '%s'; it must be NAME=SIZE, with a whole number%s",
                          word, reader->draw ? ", or NAME=LEAST..MOST" : "");
  const char *symbol = arena_format(reader->pool, "%.*s", (int)(equals - word), word);
  TRY(cli_allocated(symbol));
  if (!declares(&reader->opened->inputs, symbol) && !is_in_formula(reader, symbol))
    return with_ports(reader,
                      pml_fail(PML_ERROR_INVALID_ARGUMENT, "--dim %s names no dimension", word));
  if (find_dimension(reader, symbol))
    return cli_fail_usage(reader->run, "--dim %s is given twice", symbol);
  return add_dimension(reader, (dimension){symbol, NULL, (uint32_t)size});
}

static pml_status read_pb(arena *pool, const char *path, host_tensor *out_tensor) {
  host_tensor *decoded;
  TRY(pml_onnx_tensor_read(path, &decoded));
  *out_tensor = *decoded;
  void *bytes;
  pml_status status = tensor_allocate(pool, out_tensor, &bytes);
  if (status == PML_OK) tensor_copy(decoded, bytes, NULL, decoded->data, NULL);
  pml_onnx_tensor_free(decoded);
  return status;
}

static pml_status read_file(arena *pool, const char *path, host_tensor *out_tensor) {
  arena scratch = {0};
  file_mapping file;
  pml_status status = cli_file_result(file_read(&scratch, path, UINT64_MAX, &file), "read", path);
  const char *extension = strrchr(path, '.');
  bool is_pb = extension && strcmp(extension, ".pb") == 0 && !npy_has_magic(file);
  if (status == PML_OK)
    status = is_pb ? read_pb(pool, path, out_tensor)
                   : cli_within(npy_read(pool, file, out_tensor), path);
  arena_release(&scratch);
  return status;
}

/* A graph has no bool type, so its uint8 inputs take both. */
static bool fits_port(const model *opened, const pml_onnx_port *port, const host_tensor *tensor) {
  if (tensor->type != port->type || (opened->onnx && tensor->boolean != port->boolean))
    return false;
  if (port->rank == PML_NONE) return true;
  bool fits = tensor->rank == port->rank;
  for (uint32_t axis = 0; fits && axis < port->rank; axis++)
    fits = port->sizes[axis] < 0 || port->sizes[axis] == tensor->sizes[axis];
  return fits;
}

/* Files may disagree with each other, as ONNX's symbols are only hints, but not with --dim. */
static pml_status learn_dimensions(input_reader *reader, uint32_t index, const char *path) {
  const host_tensor *tensor = &reader->tensors[index];
  for (uint32_t axis = 0; axis < tensor->rank; axis++) {
    const char *symbol = reader->opened->inputs.ports[index].symbols[axis];
    const dimension *known = find_dimension(reader, symbol);
    if (symbol && !known)
      TRY(add_dimension(reader, (dimension){symbol, path, tensor->sizes[axis]}));
    if (known && !known->source && known->size != tensor->sizes[axis])
      return pml_fail(PML_ERROR_INVALID_ARGUMENT, "--dim sets %s to %u, but it is %u in %s", symbol,
                      known->size, tensor->sizes[axis], path);
  }
  return PML_OK;
}

/* Names and paths may both hold '=', so the longest name that fits wins. */
static pml_status find_named(const input_reader *reader, const char *word, uint32_t *out_index,
                             const char **out_path) {
  const model_side *inputs = &reader->opened->inputs;
  *out_path = word;
  *out_index = 0;
  for (uint32_t index = 0; index < inputs->count; index++) {
    size_t length = strlen(inputs->ports[index].name);
    if (!inputs->ports[index].type || strncmp(word, inputs->ports[index].name, length) != 0)
      continue;
    if (word[length] != '=' || word + length < *out_path) continue;
    *out_index = index;
    *out_path = word + length + 1;
  }
  if (*out_path != word) return PML_OK;
  if (strchr(word, '='))
    return with_ports(reader, pml_fail(PML_ERROR_INVALID_ARGUMENT, "there is no input '%.*s'",
                                       (int)strcspn(word, "="), word));
  if (inputs->count == 1 && inputs->ports[0].type) return PML_OK;
  return with_ports(reader,
                    cli_fail_usage(reader->run, "--input is '%s'; it must be NAME=FILE", word));
}

static pml_status read_input(input_reader *reader, const char *word) {
  uint32_t index;
  const char *path;
  TRY(find_named(reader, word, &index, &path));
  const pml_onnx_port *port = &reader->opened->inputs.ports[index];
  host_tensor *tensor = &reader->tensors[index];
  if (tensor->data) return cli_fail_usage(reader->run, "input '%s' is given twice", port->name);
  TRY(read_file(reader->pool, path, tensor));
  if (!fits_port(reader->opened, port, tensor))
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "input '%s': expected %s, found %s in %s",
                    port->name, port_text(port).string, tensor_text(tensor).string, path);
  return learn_dimensions(reader, index, path);
}

static bool takes_notes(const input_reader *reader) {
  return !reader->draw || !reader->draw->count;
}

static pml_status assume(input_reader *reader, const char *symbol, uint32_t size) {
  if (takes_notes(reader))
    fprintf(stderr, "portml: %s is taken as %u; --dim %s=SIZE sets it\n", symbol, size, symbol);
  return add_dimension(reader, (dimension){symbol, "", size});
}

/* Of the names that have no size yet, the first brings the formula to `size`, and the rest are 1.
 */
static pml_status settle_names(input_reader *reader, formula *parsed, uint32_t least, double size) {
  uint32_t first_free = PML_NONE;
  for (uint32_t i = 0; i < parsed->name_count; i++) {
    const dimension *known = find_dimension(reader, parsed->names[i]);
    parsed->values[i] = known ? known->size : 1;
    if (!known) first_free = MIN(first_free, i);
  }
  if (first_free != PML_NONE) formula_solve(parsed, first_free, least, size);
  for (uint32_t i = 0; i < parsed->name_count; i++)
    if (!find_dimension(reader, parsed->names[i]))
      TRY(assume(reader, parsed->names[i], (uint32_t)parsed->values[i]));
  return PML_OK;
}

static pml_status settle_formula(input_reader *reader, const char *symbol) {
  formula parsed;
  if (find_dimension(reader, symbol) || !read_formula(reader, symbol, &parsed)) return PML_OK;
  TRY(settle_names(reader, &parsed, 1, 1));
  double size = formula_value(&parsed);
  if (size >= 0 && size <= UINT32_MAX)
    return add_dimension(reader, (dimension){symbol, "", (uint32_t)size});
  return pml_fail(PML_ERROR_INVALID_ARGUMENT, "the size %s comes to %g; --dim sets it", symbol,
                  size);
}

/* Formulas whose size is given say what their names are, and then the names decide the others. */
static pml_status settle_formulas(input_reader *reader) {
  formula parsed;
  for (uint32_t index = 0, count = reader->dimensions.count; index < count; index++) {
    dimension given = reader->dimensions.items[index];
    if (read_formula(reader, given.name, &parsed))
      TRY(settle_names(reader, &parsed, 0, given.size));
  }
  const model_side *inputs = &reader->opened->inputs;
  for (uint32_t index = 0; index < inputs->count; index++)
    for (uint32_t axis = 0; axis < PML_MAX_RANK; axis++)
      TRY(settle_formula(reader, inputs->ports[index].symbols[axis]));
  return reader->pool->failed ? cli_allocated(NULL) : PML_OK;
}

static pml_status choose_size(input_reader *reader, const pml_onnx_port *port, uint32_t axis,
                              uint32_t *out_size) {
  const char *symbol = port->symbols[axis];
  const dimension *known = find_dimension(reader, symbol);
  *out_size = port->sizes[axis] >= 0 ? (uint32_t)MIN(port->sizes[axis], UINT32_MAX)
              : known                ? known->size
                                     : 1;
  if (port->sizes[axis] >= 0 || known) return PML_OK;
  if (!symbol) {
    if (takes_notes(reader))
      fprintf(stderr, "portml: axis %u of input '%s' is taken as 1; --input sets it\n", axis,
              port->name);
    return PML_OK;
  }
  return assume(reader, symbol, 1);
}

static void fill_elements(const host_tensor *tensor, uint64_t seed, uint64_t count, char *bytes) {
  size_t size = data_type_size(tensor->type);
  for (uint64_t index = 0; index < count; index++) {
    next_random(&seed);
    double value = data_type_is_float(tensor->type) ? (double)(seed >> 40) * 0x1p-23 - 1 : 1;
    pml_scalar element = scalar_from_double(tensor->type, value);
    memcpy(bytes + index * size, &element, size);
  }
}

static pml_status generate_input(input_reader *reader, uint32_t index) {
  const pml_onnx_port *port = &reader->opened->inputs.ports[index];
  if (port->rank == PML_NONE)
    return pml_fail(PML_ERROR_INVALID_ARGUMENT, "input '%s' declares no shape, so it needs --input",
                    port->name);
  host_tensor *tensor = &reader->tensors[index];
  *tensor = (host_tensor){port->type, port->boolean, port->rank};
  for (uint32_t axis = 0; axis < port->rank; axis++)
    TRY(choose_size(reader, port, axis, &tensor->sizes[axis]));
  if (shape_element_count(tensor->rank, tensor->sizes) > PML_MAX_ELEMENT_COUNT)
    return pml_fail(PML_ERROR_UNSUPPORTED,
                    "input '%s' would be %s; a tensor has at most %u elements", port->name,
                    tensor_text(tensor).string, PML_MAX_ELEMENT_COUNT);
  /* A graph's strides may give several elements one address, so values go by address. */
  const pml_graph_port *in_graph = pml_graph_get_input(reader->opened->own_graph, index);
  const uint32_t *strides = in_graph ? in_graph->tensor->desc->strides : NULL;
  uint64_t span = shape_span(tensor->rank, tensor->sizes, strides);
  void *dense, *spread;
  TRY(tensor_allocate(reader->pool, tensor, &dense));
  spread = dense;
  if (strides) TRY(allocate_bytes(reader->pool, span * data_type_size(tensor->type), &spread));
  fill_elements(tensor, index, span, spread);
  if (strides) tensor_copy(tensor, dense, NULL, spread, strides);
  return PML_OK;
}

static pml_status read_inputs(const model *opened, input_draw *draw, bool generate,
                              host_tensor **out_inputs) {
  cli *run = opened->run;
  arena *pool = draw ? &draw->pool : &run->pool;
  input_reader reader = {run, opened, pool, draw,
                         ARENA_NEW(pool, host_tensor, opened->inputs.count)};
  TRY(cli_allocated(*out_inputs = reader.tensors));
  const char *word;
  for (uint32_t index = 0; (word = cli_value_at(run, "dim", index)); index++)
    TRY(read_dimension(&reader, word));
  for (uint32_t index = 0; (word = cli_value_at(run, "input", index)); index++)
    TRY(read_input(&reader, word));
  bool settled = false;
  for (uint32_t index = 0; index < opened->inputs.count; index++) {
    const pml_onnx_port *port = &opened->inputs.ports[index];
    if (reader.tensors[index].data || !port->type) continue;
    if (!generate)
      return with_ports(
          &reader, pml_fail(PML_ERROR_INVALID_ARGUMENT, "--input %s=FILE is missing", port->name));
    if (!settled) TRY(settle_formulas(&reader));
    settled = true;
    TRY(generate_input(&reader, index));
  }
  return PML_OK;
}

pml_status model_read_inputs(const model *opened, bool generate, host_tensor **out_inputs) {
  return read_inputs(opened, NULL, generate, out_inputs);
}

pml_status model_draw_inputs(const model *opened, input_draw *draw, host_tensor **out_inputs) {
  arena_release(&draw->pool);
  TRY(read_inputs(opened, draw, true, out_inputs));
  draw->count++;
  return PML_OK;
}
