#include "frontends/cli/speed_survey.h"

#include <stdio.h>
#include <string.h>

#include "base/data_type.h"
#include "base/file.h"
#include "base/numeric.h"
#include "frontends/cli/profile.h"

enum { LEAST_RUNS = 3, MOST_RUNS = 1000, TIMED_MS = 300, LARGEST_TUNING_FILE = 16 << 20 };
enum { SOFTWARE_DIVISOR = 8 /* of the channels, where a GPU is emulated */ };

/* A matrix product, or a convolution over a square of pixels. */
typedef struct product {
  const char *name;
  uint32_t rows, depth, columns, window;
} product;

static const product products[] = {{"encoder layer", 128, 768, 3072},
                                   {"one token", 1, 4096, 4096},
                                   {"large product", 2048, 2048, 2048},
                                   {"early convolution", 56, 64, 64, 3},
                                   {"late convolution", 14, 256, 256, 3}};

static size_t element_count(const product *work) {
  size_t side = work->window ? work->rows : 1, taps = work->window ? work->window : 1;
  size_t activations = work->rows * side * MAX(work->depth, work->columns);
  return MAX(activations, (size_t)work->depth * work->columns * taps * taps);
}

static pml_value add_product(pml_builder *builder, const product *work, pml_data_type type,
                             const void *weights) {
  if (!work->window)
    return pml_builder_matmul(
        builder, pml_builder_input(builder, "x", type, 2, (uint32_t[]){work->rows, work->depth}),
        pml_builder_constant(builder, type, 2, (uint32_t[]){work->depth, work->columns}, weights));
  const uint32_t image[] = {1, work->depth, work->rows, work->rows};
  const uint32_t filter[] = {work->columns, work->depth, work->window, work->window};
  const uint32_t ones[] = {1, 1}, none[] = {0, 0}, padding[] = {work->window / 2, work->window / 2};
  const pml_value inputs[] = {pml_builder_input(builder, "x", type, 4, image),
                              pml_builder_constant(builder, type, 4, filter, weights), PML_NONE};
  const pml_convolution_desc desc = {.mode = PML_CONVOLUTION_MODE_CROSS_CORRELATION,
                                     .dimension_count = 2,
                                     ones,
                                     ones,
                                     padding,
                                     padding,
                                     none,
                                     1};
  return pml_builder_add_node(builder, NULL, &(pml_operator_desc){PML_OPERATOR_CONVOLUTION, &desc},
                              COUNT_OF(inputs), inputs, 0, NULL);
}

static pml_status compile(pml_device *device, const product *work, pml_data_type type,
                          const void *weights, pml_session **out_session) {
  pml_builder *builder;
  pml_graph *graph;
  TRY(pml_device_create_builder(device, &builder));
  pml_builder_output(builder, "y", add_product(builder, work, type, weights));
  pml_status status = pml_builder_finish(builder, &graph);
  if (status == PML_OK)
    status = pml_session_create(graph, PML_EXECUTION_PROFILE, NULL, out_session);
  pml_release(graph);
  pml_release(builder);
  return status;
}

/* The kernels' own time, without transfers. */
static pml_status time_kernels(pml_session *session, const void *input, void *output, cJSON *row) {
  pml_compiled_operator *compiled = pml_session_get_compiled_operator(session);
  pml_kernel_info kernel;
  double samples[MOST_RUNS] = {0}, flops = 0;
  size_t count = 0;
  for (uint64_t start = system_time_ns();
       count < LEAST_RUNS || (count < MOST_RUNS && milliseconds_since(start) < TIMED_MS); count++) {
    TRY(pml_session_run(session, &input, &output));
    for (uint32_t index = 0; next_kernel(compiled, 0, index, &kernel); index++)
      samples[count] += (double)kernel.duration_ns;
  }
  cJSON *names = cJSON_AddArrayToObject(row, "kernels");
  for (uint32_t index = 0; names && next_kernel(compiled, 0, index, &kernel); index++) {
    cJSON_AddItemToArray(names, cJSON_CreateString(kernel.name));
    flops += (double)kernel.flops;
  }
  double median_ns = quantile(samples, count, 0.5);
  cJSON_AddNumberToObject(row, "median_ms", median_ns / 1e6);
  cJSON_AddNumberToObject(row, "gflops", flops / median_ns);
  return PML_OK;
}

static pml_status measure(pml_device *device, const product *work, pml_data_type type, cJSON *row) {
  arena scratch = {0};
  pml_session *session = NULL;
  size_t count = element_count(work), size = data_type_size(type);
  uint8_t *values = ARENA_NEW(&scratch, uint8_t, 2 * count * size);
  for (size_t i = 0; values && i < count; i++)
    memcpy(values + i * size, scalar_from_double(type, (double)(i * i % 251) / 125.5 - 1).bytes,
           size);
  pml_status status = cli_allocated(values);
  if (status == PML_OK) status = compile(device, work, type, values, &session);
  if (status == PML_OK) status = time_kernels(session, values, values + count * size, row);
  pml_release(session);
  arena_release(&scratch);
  return status;
}

/* A null path stands for no tuning at all. */
static pml_status open_device(cli *run, const char *provider, const char *tuning_path,
                              pml_device **out_device) {
  const pml_option options[] = {{NULL, "tuning_file", tuning_path ? tuning_path : ""},
                                {NULL, "tune", tuning_path ? "1" : "0"}};
  const pml_device_desc desc = {sizeof desc, PML_DEVICE_NO_FALLBACK, provider,
                                .option_count = COUNT_OF(options), options};
  TRY(pml_device_create(run->instance, &desc, out_device));
  return cli_keep(run, *out_device);
}

static void add_measurement(pml_device *device, const product *work, pml_data_type type,
                            cJSON *row) {
  if (measure(device, work, type, row) != PML_OK)
    cJSON_AddStringToObject(row, "error", pml_error_message());
}

pml_status speed_survey(cli *run, const char *provider, uint64_t sample, const char *tuning_path,
                        cJSON *object) {
  static const pml_data_type types[] = {PML_FLOAT32, PML_FLOAT16};
  pml_device *plain, *tuning;
  pml_adapter_info adapter = {sizeof adapter};
  TRY(open_device(run, provider, NULL, &plain));
  TRY(open_device(run, provider, tuning_path, &tuning));
  TRY(pml_device_get_adapter(plain, 0, &adapter));
  cJSON *rows = cJSON_AddArrayToObject(object, "benchmarks");
  for (uint64_t index = 0; index < COUNT_OF(products) * COUNT_OF(types); index += sample) {
    product work = products[index % COUNT_OF(products)];
    pml_data_type type = types[index / COUNT_OF(products)];
    if (adapter.kind == PML_DEVICE_KIND_SOFTWARE)
      work.depth /= SOFTWARE_DIVISOR, work.columns /= SOFTWARE_DIVISOR;
    fprintf(stderr, "%s: timing %s in %s\n", provider, work.name, data_type_name(type));
    cJSON *row = json_append_object(rows);
    cJSON_AddStringToObject(row, "name", work.name);
    cJSON_AddStringToObject(row, "type", data_type_name(type));
    cJSON_AddNumberToObject(row, "rows", work.rows);
    cJSON_AddNumberToObject(row, "depth", work.depth);
    cJSON_AddNumberToObject(row, "columns", work.columns);
    add_measurement(plain, &work, type, cJSON_AddObjectToObject(row, "default"));
    if (adapter.kind != PML_DEVICE_KIND_CPU)
      add_measurement(tuning, &work, type, cJSON_AddObjectToObject(row, "tuned"));
  }
  file_mapping file;
  if (file_read(&run->pool, tuning_path, LARGEST_TUNING_FILE, &file)) return PML_OK;
  cJSON_AddStringToObject(
      object, "tuning_file",
      arena_format(&run->pool, "%.*s", (int)file.size, (const char *)file.bytes));
  return cli_file_result(file_remove(tuning_path), "remove", tuning_path);
}
