/* Classifies drawn digits with an ONNX model, and shows where it ran and how long it took.
 * Usage: classify_digits digits.onnx samples.txt */
#include <portml/onnx.h>
#include <portml/portml.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { SAMPLES = 10, SIDE = 8, CLASSES = 10, RUNS = 1000 };

static void check(pml_status status) {
  if (status == PML_OK) return;
  fprintf(stderr, "%s: %s\n", pml_status_name(status), pml_error_message());
  exit(EXIT_FAILURE);
}

/* The file has the drawings side by side: '#' is ink, '+' is half as much, and '.' is none. */
static void read_and_show(const char *path, float images[SAMPLES][SIDE][SIDE]) {
  FILE *file = fopen(path, "r");
  for (int row = 0; row < SIDE; row++) {
    for (int sample = 0; sample < SAMPLES; sample++) {
      char marks[SIDE + 1] = "";
      if (!file || fscanf(file, "%8s", marks) != 1)
        check(pml_fail(PML_ERROR_IO, "%s does not hold ten drawings of 8 by 8 marks", path));
      for (int column = 0; column < SIDE; column++)
        images[sample][row][column] = marks[column] == '#' ? 1 : marks[column] == '+' ? 0.5f : 0;
      printf("%s ", marks);
    }
    putchar('\n');
  }
  fclose(file);
}

static void show_answers(float probabilities[SAMPLES][CLASSES]) {
  for (int sample = 0; sample < SAMPLES; sample++) {
    int best = 0;
    for (int digit = 1; digit < CLASSES; digit++)
      if (probabilities[sample][digit] > probabilities[sample][best]) best = digit;
    printf("%d (%3.0f%%) ", best, 100 * probabilities[sample][best]);
  }
  puts("\n");
}

static void show_routing(pml_device *device, pml_compiled_operator *compiled) {
  pml_partition_info partition = {sizeof partition};
  for (uint32_t i = 0; pml_compiled_operator_get_partition(compiled, i, &partition) == PML_OK;
       i++) {
    pml_adapter_info adapter = {sizeof adapter};
    check(pml_device_get_adapter(device, partition.adapter, &adapter));
    printf("%u nodes run on %s (%s) as %u kernels:\n", partition.node_count, adapter.provider,
           adapter.name, partition.kernel_count);
    pml_kernel_info kernel = {sizeof kernel};
    for (uint32_t j = 0; pml_compiled_operator_get_kernel(compiled, i, j, &kernel) == PML_OK; j++)
      printf("  %s\n", kernel.name);
  }
}

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

int main(int argc, char **argv) {
  if (argc != 3) check(pml_fail(PML_ERROR_INVALID_ARGUMENT, "give digits.onnx and samples.txt"));
  float images[SAMPLES][SIDE][SIDE], probabilities[SAMPLES][CLASSES];
  read_and_show(argv[2], images);

  pml_instance *instance;
  pml_device *device;
  pml_onnx_model *model;
  pml_onnx_variant *variant;
  pml_onnx_tensor input = {.type = PML_FLOAT32, .rank = 4, .sizes = {SAMPLES, 1, SIDE, SIDE}};
  check(pml_instance_create(NULL, &instance));
  check(pml_device_create(instance, NULL, &device));
  check(pml_onnx_model_open(device, argv[1], NULL, &model));
  check(pml_onnx_model_specialize(model, 1, &input, &variant));

  const void *inputs[] = {images};
  void *outputs[] = {probabilities};
  check(pml_onnx_variant_run(variant, inputs, outputs));
  show_answers(probabilities);
  show_routing(device, pml_onnx_variant_get_compiled_operator(variant));

  double start = microseconds();
  for (int run = 0; run < RUNS; run++) check(pml_onnx_variant_run(variant, inputs, outputs));
  printf("Ten digits take %.0f microseconds (the mean of %d runs).\n",
         (microseconds() - start) / RUNS, RUNS);

  pml_onnx_model_close(model);
  pml_release(device);
  pml_release(instance);
  return 0;
}
