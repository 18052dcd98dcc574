/* Winograd's method, skipped zeros and chained convolutions, on every instruction set and several
 * thread counts, against the plain kernels that the conformance kit checks. */
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/numeric.h"
#include "tests/support/check.h"
#include "tests/support/draw.h"

enum { MOST_LAYERS = 3, DEPTHWISE = 0 };

typedef struct layer {
  uint32_t channels; /* or DEPTHWISE */
  uint32_t size, stride, padding;
  pml_operator_type activation;
  uint32_t gap; /* the dilation along the width, less 1 */
} layer;

typedef struct network {
  uint32_t sizes[4]; /* of the input; with a height of 1, the filters have that too */
  layer layers[MOST_LAYERS];
  uint32_t zero_percent;
  bool adds_input, shows_first_layer;
  float odd_input, odd_weight; /* each replaces one element, unless it is 0 */
  const char *kernel;          /* that one thread must use; may be null */
} network;

typedef struct data {
  float *input, *filters[MOST_LAYERS], *biases[MOST_LAYERS];
} data;

static size_t count_of(const uint32_t sizes[4]) {
  return (size_t)sizes[0] * sizes[1] * sizes[2] * sizes[3];
}

static float *draw_values(size_t count, float scale, uint32_t zero_percent, float odd) {
  float *values = test_malloc(count * sizeof *values);
  for (size_t i = 0; i < count; i++)
    values[i] = draw(100) < zero_percent ? 0 : scale * ((float)draw(20001) / 1e4f - 1);
  if (odd != 0) values[draw((uint32_t)count)] = odd;
  return values;
}

static pml_value add_layer(pml_builder *builder, const network *net, int index, data *values,
                           pml_value x) {
  const layer *current = &net->layers[index];
  uint32_t inputs = pml_builder_get_tensor(builder, x)->sizes[1];
  uint32_t groups = current->channels == DEPTHWISE ? inputs : 1;
  bool is_1d = net->sizes[2] == 1;
  uint32_t sizes[] = {MAX(current->channels, groups), inputs / groups, is_1d ? 1 : current->size,
                      current->size};
  if (!values->filters[index]) {
    float scale = 2 / sqrtf((float)(sizes[1] * sizes[2] * sizes[3]));
    values->filters[index] = draw_values(count_of(sizes), scale, 0, net->odd_weight);
    values->biases[index] = draw_values(sizes[0], 0.5f, 0, 0);
  }
  pml_value operands[] = {
      x, pml_builder_constant(builder, PML_FLOAT32, 4, sizes, values->filters[index]),
      pml_builder_constant(builder, PML_FLOAT32, 4, (uint32_t[]){1, sizes[0], 1, 1},
                           values->biases[index])};
  uint32_t padding[] = {is_1d ? 0 : current->padding, current->padding};
  pml_convolution_desc desc = {.mode = PML_CONVOLUTION_MODE_CROSS_CORRELATION,
                               .dimension_count = 2,
                               .strides = (uint32_t[]){current->stride, current->stride},
                               .dilations = (uint32_t[]){1, current->gap + 1},
                               .start_padding = padding,
                               .end_padding = padding,
                               .output_padding = (uint32_t[]){0, 0},
                               .group_count = groups};
  x = pml_builder_add_node(builder, NULL, &(pml_operator_desc){PML_OPERATOR_CONVOLUTION, &desc}, 3,
                           operands, 0, NULL);
  return current->activation ? pml_builder_unary(builder, current->activation, x) : x;
}

/* Input and output have their channels last, as the tensors inside a model do. */
static pml_graph *build(pml_device *device, const network *net, data *values, size_t *out_count) {
  pml_builder *builder;
  assert_ok(pml_device_create_builder(device, &builder));
  const uint32_t *sizes = net->sizes;
  pml_value input = pml_builder_input(builder, "x", PML_FLOAT32, 4,
                                      (uint32_t[]){sizes[0], sizes[2], sizes[3], sizes[1]});
  input = pml_builder_transpose(builder, input, (uint32_t[]){0, 3, 1, 2});
  pml_value first = add_layer(builder, net, 0, values, input), x = first;
  for (int i = 1; i < MOST_LAYERS && net->layers[i].size; i++)
    x = add_layer(builder, net, i, values, x);
  if (net->adds_input) x = pml_builder_binary(builder, PML_OPERATOR_ELEMENT_WISE_ADD, x, input);
  if (net->shows_first_layer)
    x = pml_builder_binary(builder, PML_OPERATOR_ELEMENT_WISE_ADD, x, first);
  assert_ok(pml_builder_status(builder));
  *out_count = count_of(pml_builder_get_tensor(builder, x)->sizes);
  pml_builder_output(builder, "y", pml_builder_transpose(builder, x, (uint32_t[]){0, 2, 3, 1}));
  pml_graph *graph;
  assert_ok(pml_builder_finish(builder, &graph));
  pml_release(builder);
  return graph;
}

static bool uses_kernel(pml_session *session, const char *name) {
  pml_compiled_operator *compiled = pml_session_get_compiled_operator(session);
  pml_kernel_info info = {sizeof info};
  for (uint32_t i = 0; pml_compiled_operator_get_kernel(compiled, 0, i, &info) == PML_OK; i++)
    if (strcmp(info.name, name) == 0) return true;
  return false;
}

/* Null if the processor lacks the instruction set. */
static float *run(const network *net, data *values, const char *isa, const char *threads,
                  pml_execution_flags flags, size_t *out_count) {
  pml_instance *instance;
  assert_ok(pml_instance_create(NULL, &instance));
  pml_option options[] = {{"cpu", "isa", isa}, {"cpu", "threads", threads}};
  pml_device_desc desc = {sizeof desc, .providers = "cpu", .option_count = 2, .options = options};
  pml_device *device;
  pml_status status = pml_device_create(instance, &desc, &device);
  pml_release(instance);
  if (status == PML_ERROR_UNSUPPORTED) return NULL;
  assert_ok(status);

  pml_graph *graph = build(device, net, values, out_count);
  pml_session *session;
  assert_ok(pml_session_create(graph, flags, NULL, &session));
  if (net->kernel && strcmp(threads, "1") == 0 && uses_kernel(session, net->kernel) == !!flags)
    fail_msg("%s is %s on %s", net->kernel, flags ? "not disabled" : "not used", isa);
  float *output = test_malloc(*out_count * sizeof *output);
  memset(output, 0x7f, *out_count * sizeof *output);
  assert_ok(pml_session_run(session, (const void *[]){values->input}, (void *[]){output}));
  pml_release(session);
  pml_release(graph);
  pml_release(device);
  return output;
}

static void compare(const float *found, const float *expected, size_t count) {
  for (size_t i = 0; i < count; i++) {
    bool same = found[i] == expected[i] || (isnan(found[i]) && isnan(expected[i]));
    if (!same && !(fabsf(found[i] - expected[i]) < 5e-5f))
      fail_msg("element %zu of %zu is %g, not %g", i, count, found[i], expected[i]);
  }
}

static void check(const network *net) {
  static const char *const settings[][2] = {{"avx512", "1"}, {"avx512", "3"},   {"avx2", "1"},
                                            {"avx2", "2"},   {"baseline", "1"}, {"baseline", "5"}};
  data values = {draw_values(count_of(net->sizes), 1, net->zero_percent, net->odd_input)};
  size_t count = 0;
  float *expected = run(net, &values, "baseline", "1", PML_EXECUTION_DISABLE_META_COMMANDS, &count);
  for (size_t i = 0; i < COUNT_OF(settings); i++) {
    float *found = run(net, &values, settings[i][0], settings[i][1], 0, &count);
    if (!found) continue;
    compare(found, expected, count);
    test_free(found);
  }
  test_free(expected);
  test_free(values.input);
  for (int i = 0; i < MOST_LAYERS && values.filters[i]; i++) {
    test_free(values.filters[i]);
    test_free(values.biases[i]);
  }
}

static pml_operator_type draw_activation(void) {
  static const pml_operator_type types[] = {PML_OPERATOR_INVALID, PML_OPERATOR_ACTIVATION_RELU,
                                            PML_OPERATOR_ACTIVATION_TANH};
  return types[draw(COUNT_OF(types))];
}

static void winograd_takes_ragged_tiles_and_channels(void **state) {
  (void)state;
  for (int trial = 0; trial < 16; trial++) {
    uint32_t channels = 48 + draw(60);
    bool adds = trial % 2;
    check(
        &(network){{1 + draw(2), channels, 13 + draw(14), 13 + draw(14)},
                   {{adds ? channels : 48 + draw(60), 3, 1, adds ? 1 : draw(4), draw_activation()}},
                   .adds_input = adds,
                   .kernel = "convolution.winograd"});
  }
}

static void winograd_keeps_infinity_and_nan_to_their_windows(void **state) {
  (void)state;
  static const float odd[][2] = {{INFINITY, 0}, {NAN, 0}, {0, -INFINITY}};
  for (size_t i = 0; i < COUNT_OF(odd); i++)
    check(&(network){{1, 64, 30, 30},
                     {{64, 3, 1, 1}},
                     .odd_input = odd[i][0],
                     .odd_weight = odd[i][1],
                     .kernel = "convolution.winograd"});
}

static void winograd_takes_long_and_dilated_filters_along_one_axis(void **state) {
  (void)state;
  static const float odd[][2] = {{0, 0}, {0, 0}, {0, 0}, {INFINITY, 0}, {NAN, 0}, {0, -INFINITY}};
  for (uint32_t trial = 0; trial < 24; trial++) {
    uint32_t channels = 48 + draw(trial % 4 ? 60 : 250), taps = 3 + draw(10),
             gap = draw(2) * draw(6);
    uint32_t reach = (taps - 1) * (gap + 1);
    bool adds = reach % 2 == 0 && draw(2);
    check(&(network){{1 + draw(2), channels, 1, 300 + draw(300)},
                     {{adds ? channels : 48 + draw(60), taps, 1, adds ? reach / 2 : draw(reach + 9),
                       draw_activation(), gap}},
                     .adds_input = adds,
                     .odd_input = odd[trial % COUNT_OF(odd)][0],
                     .odd_weight = odd[trial % COUNT_OF(odd)][1],
                     .kernel = "convolution.winograd_1d"});
  }
}

static void zeros_are_skipped_under_any_window(void **state) {
  (void)state;
  for (int trial = 0; trial < 24; trial++) {
    uint32_t size = 1 + draw(3), channels = 64 + draw(200);
    bool adds = trial % 4 == 0;
    layer any = {100 + draw(200), size, 1 + draw(2), draw(size + 1), draw_activation()};
    check(&(network){{1 + draw(2), channels, 9 + draw(10), 9 + draw(10)},
                     {adds ? (layer){channels, 1, 1, 0} : any},
                     .zero_percent = 85 + draw(16),
                     .adds_input = adds});
  }
}

static void skipping_zeros_loses_no_nan(void **state) {
  (void)state;
  check(&(network){{1, 256, 14, 14}, {{256, 1, 1, 0}}, 95, .odd_weight = INFINITY});
  check(&(network){{1, 256, 14, 14}, {{256, 1, 1, 0}}, 95, .odd_input = NAN});
}

static void depthwise_convolutions_chain_with_their_neighbours(void **state) {
  (void)state;
  for (int trial = 0; trial < 9; trial++) {
    bool adds = trial % 3 == 0;
    uint32_t size = 3 + 2 * draw(2), channels = 8 + draw(20), reach = draw(2);
    layer before = {80 + draw(20), 1 + 2 * reach, 1, reach, draw_activation()};
    layer depthwise = {DEPTHWISE, size, adds ? 1 : 1 + draw(2), adds ? size / 2 : draw(size + 2),
                       draw_activation()};
    layer after = {channels, 1, 1, 0, draw_activation()};
    check(&(network){{1 + draw(2), channels, 60 + draw(9), 60 + draw(9)},
                     {before, depthwise, trial % 3 == 2 ? (layer){0} : after},
                     .adds_input = adds,
                     .kernel = "convolution.chain"});
  }
  check(&(network){
      {1, 70, 75, 66}, {{DEPTHWISE, 3, 1, 1}, {20, 1, 1, 0}}, .kernel = "convolution.chain"});
}

static void a_chain_hides_no_tensor_that_is_read_again(void **state) {
  (void)state;
  check(&(network){{1, 8, 70, 70},
                   {{72, 1, 1, 0}, {DEPTHWISE, 3, 1, 1}, {72, 1, 1, 0}},
                   .shows_first_layer = true});
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(winograd_takes_ragged_tiles_and_channels),
      cmocka_unit_test(winograd_keeps_infinity_and_nan_to_their_windows),
      cmocka_unit_test(winograd_takes_long_and_dilated_filters_along_one_axis),
      cmocka_unit_test(zeros_are_skipped_under_any_window),
      cmocka_unit_test(skipping_zeros_loses_no_nan),
      cmocka_unit_test(depthwise_convolutions_chain_with_their_neighbours),
      cmocka_unit_test(a_chain_hides_no_tensor_that_is_read_again),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
