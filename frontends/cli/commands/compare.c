/* portml compare */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/data_type.h"
#include "base/numeric.h"
#include "frontends/cli/divergence.h"
#include "frontends/cli/output.h"

#define FLOAT32_TOLERANCE 1e-4
#define FLOAT16_TOLERANCE 1e-2
#define BFLOAT16_TOLERANCE 8e-2

typedef struct comparison {
  cli *run;
  model subject, reference;
  double tolerance; /* negative until chosen */
} comparison;

/* The best provider other than `reference`, or that one if there is no other. */
static pml_status choose_subject(cli *run, const char *reference, const char **out_providers) {
  *out_providers = cli_value(run, "provider");
  if (*out_providers) return PML_OK;
  pml_device_desc desc;
  pml_device *device;
  TRY(cli_describe_device(run, NULL, &desc));
  desc.flags = 0;
  TRY(pml_device_create(run->instance, &desc, &device));
  *out_providers = reference;
  pml_adapter_info adapter = {sizeof adapter};
  for (uint32_t position = 0; *out_providers == reference; position++) {
    pml_status status = pml_device_get_adapter(device, position, &adapter);
    if (status == PML_ERROR_NOT_FOUND) break;
    if (status == PML_OK && strcmp(adapter.provider, reference) != 0)
      *out_providers = adapter.provider;
  }
  pml_release(device);
  return PML_OK;
}

static pml_status open_sides(comparison *both) {
  cli *run = both->run;
  const char *against = cli_value(run, "against"), *providers;
  pml_device *devices[2];
  pml_adapter_info adapters[2] = {{sizeof adapters[0]}, {sizeof adapters[1]}};
  TRY(cli_create_device(run, against ? against : "cpu", &devices[1]));
  TRY(pml_device_get_adapter(devices[1], 0, &adapters[1]));
  TRY(choose_subject(run, adapters[1].provider, &providers));
  TRY(cli_create_device(run, providers, &devices[0]));
  TRY(pml_device_get_adapter(devices[0], 0, &adapters[0]));
  bool same = strcmp(adapters[0].provider, adapters[1].provider) == 0 &&
              adapters[0].device_index == adapters[1].device_index;
  TRY(model_open(run, devices[0], model_flags(run), &both->subject));
  TRY(model_open(run, devices[1], same ? PML_EXECUTION_DISABLE_META_COMMANDS : 0,
                 &both->reference));
  printf("Comparing %s:%u (%s) with ", adapters[0].provider, adapters[0].device_index,
         adapters[0].name);
  if (same) {
    puts("its own plain kernels");
  } else {
    printf("%s:%u (%s)\n", adapters[1].provider, adapters[1].device_index, adapters[1].name);
  }
  return PML_OK;
}

static pml_data_types types_in(const pml_graph *graph) {
  const pml_graph_desc *desc = pml_graph_get_desc(graph);
  pml_data_types types = 0;
  for (uint32_t node = 0; desc && node < desc->node_count; node++) {
    if (desc->nodes[node].type != PML_GRAPH_NODE_OPERATOR) continue;
    const pml_operator_graph_node_desc *found = desc->nodes[node].desc;
    const pml_operator_desc *op = pml_operator_get_desc(found->op);
    const pml_tensor_desc *output = pml_operator_desc_output(op, 0);
    types |= PML_TYPE_BIT(pml_operator_desc_data_type(op));
    if (output) types |= PML_TYPE_BIT(output->desc->data_type);
  }
  return types;
}

static double default_tolerance(const model *subject) {
  pml_data_types types = 0;
  for (uint32_t place = 0; place < subject->segments.seen.count; place++)
    types |= types_in(subject->segments.seen.items[place].graph);
  if (data_type_in(PML_BFLOAT16, types) || subject->flags & PML_EXECUTION_ALLOW_REDUCED_PRECISION)
    return BFLOAT16_TOLERANCE;
  return data_type_in(PML_FLOAT16, types) ? FLOAT16_TOLERANCE : FLOAT32_TOLERANCE;
}

static void print_difference(const char *name, const host_tensor *shape, difference worst,
                             double tolerance) {
  printf("  %s  %s  ", name, tensor_text(shape).string);
  if (worst.error <= tolerance) {
    printf("agrees (error %.2g)\n", worst.error);
  } else {
    printf("differs (error %.2g): element %.0f is %.9g instead of %.9g\n", worst.error,
           (double)worst.element, worst.value, worst.reference);
  }
}

static bool same_shape(const host_tensor *own, const host_tensor *other) {
  return own->rank == other->rank &&
         !memcmp(own->sizes, other->sizes, own->rank * sizeof(uint32_t));
}

static bool print_verdict(const char *name, const host_tensor *own, const host_tensor *other,
                          double tolerance) {
  if (!same_shape(own, other)) {
    printf("  %s  %s  differs: the reference gives %s\n", name, tensor_text(own).string,
           tensor_text(other).string);
    return false;
  }
  difference worst = measure_difference(own, NULL, own->data, other->data);
  print_difference(name, own, worst, tolerance);
  return worst.error <= tolerance;
}

static bool outputs_agree(const comparison *both) {
  bool agree = true;
  const model_side *outputs = &both->subject.outputs;
  for (uint32_t index = 0; index < outputs->count; index++)
    if (outputs->tensors[index].type)
      agree &= print_verdict(outputs->ports[index].name, &outputs->tensors[index],
                             &both->reference.outputs.tensors[index], both->tolerance);
  return agree;
}

static pml_status fail_at_no_node(void) {
  return pml_fail(PML_ERROR_PROVIDER, "the outputs differ, but no node does when it is run again");
}

/* Segments take their inputs from earlier ones, so both models run again as wholes, with every
 * value of the main graph for an output. */
static pml_status fail_at_first_value(comparison *both) {
  arena *pool = &both->run->pool;
  ARENA_LIST(const char *) names = {0};
  ARENA_LIST(const void *) makers = {0};
  const pml_onnx_node_info *node;
  for (uint32_t index = 0; (node = pml_onnx_model_get_node(both->subject.onnx, index)); index++)
    for (uint32_t slot = 0; slot < node->output_count; slot++)
      if (*node->outputs[slot] &&
          !(ARENA_PUSH(pool, &names, node->outputs[slot]) && ARENA_PUSH(pool, &makers, node)))
        return cli_allocated(NULL);
  model *sides[] = {&both->subject, &both->reference};
  for (size_t side = 0; side < COUNT_OF(sides); side++) {
    TRY(model_select_outputs(sides[side], names.count, names.items));
    TRY(model_evaluate(sides[side]));
  }
  for (uint32_t index = 0; index < names.count; index++) {
    const host_tensor *own = &both->subject.outputs.tensors[index],
                      *other = &both->reference.outputs.tensors[index];
    if (same_shape(own, other) &&
        measure_difference(own, NULL, own->data, other->data).error <= both->tolerance)
      continue;
    node = makers.items[index];
    printf("First divergence: an ONNX %s node\n", node->operator_name);
    print_verdict(names.items[index], own, other, both->tolerance);
    return pml_fail(PML_ERROR_PROVIDER, "the providers diverge at '%s'",
                    *node->name ? node->name : names.items[index]);
  }
  return fail_at_no_node();
}

static pml_status fail_at_first_node(const comparison *both) {
  divergence found;
  TRY(find_divergence(&both->subject, &both->reference, both->tolerance, &found));
  pml_route_info route;
  pml_compiled_operator *compiled = both->subject.segments.seen.items[0].compiled;
  if (found.node == PML_NONE || !next_route(compiled, found.node, &route)) return fail_at_no_node();
  label name = node_text(compiled, found.node);
  printf("First divergence: node %u, %s on %s, output %u\n", found.node,
         pml_operator_schema_of(route.type)->name,
         adapter_provider(both->subject.device, route.adapter), found.slot);
  print_difference(name.string, &found.shape, found.worst, both->tolerance);
  return pml_fail(PML_ERROR_PROVIDER, "the providers diverge at '%s'", name.string);
}

static pml_status compare_sides(comparison *both) {
  TRY(cli_real(both->run, "tolerance", 0, 1e9, &both->tolerance));
  TRY(open_sides(both));
  host_tensor *inputs;
  TRY(model_read_inputs(&both->subject, true, &inputs));
  TRY(model_bind(&both->subject, inputs));
  TRY(model_bind(&both->reference, inputs));
  TRY(model_evaluate(&both->subject));
  TRY(model_evaluate(&both->reference));
  if (both->tolerance < 0) both->tolerance = default_tolerance(&both->subject);
  if (!outputs_agree(both))
    return both->subject.segments.seen.count > 1 ? fail_at_first_value(both)
                                                 : fail_at_first_node(both);
  printf("Every output agrees within %g.\n", both->tolerance);
  return PML_OK;
}

static pml_status compare_model(cli *run) {
  comparison both = {run, .tolerance = -1};
  pml_status status = compare_sides(&both);
  model_close(&both.subject);
  model_close(&both.reference);
  return status;
}

static const cli_option options[] = {
    {"against", "NAME[:INDEX][,...]", "The reference (default: cpu)"},
    {"tolerance", "X", "The error allowed (default: 1e-4; float16 1e-2; bfloat16 8e-2)"},
    {0}};

const cli_command compare_command = {
    "compare",
    "MODEL",
    "Run a model on two providers, and find where they diverge",
    "Compares --provider (default: the best other one) with --against. A device compared with\n"
    "itself is held against its plain kernels. A tensor's error is its largest difference over "
    "the\n"
    "reference's largest magnitude; integers must be equal. If an output differs, the first node\n"
    "that does is named, and the exit status is 1. Inputs that are not given are made up.\n\n"
    "  portml compare model.onnx --provider vulkan\n",
    {options, MODEL_OPTIONS},
    compare_model};
