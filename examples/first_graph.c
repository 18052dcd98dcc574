/* Builds y = relu(x w + b), and runs it on the best device. */
#include <stdio.h>

#include <portml/portml.h>

int main(void) {
  const float x[2][3] = {{1, 2, 3}, {-1, -2, -3}}, w[3][2] = {{1, 0}, {0, 1}, {1, 1}},
              b[2] = {1, 6};
  float y[2][2];
  pml_instance *instance = NULL;
  pml_device *device = NULL;
  pml_builder *builder = NULL;
  pml_graph *graph = NULL;
  pml_session *session = NULL;
  int failed = pml_instance_create(NULL, &instance) || pml_device_create(instance, NULL, &device) ||
               pml_device_create_builder(device, &builder);

  /* The builder keeps its first error for pml_builder_finish. */
  pml_value input = pml_builder_input(builder, "x", PML_FLOAT32, 2, (uint32_t[]){2, 3});
  pml_value weights = pml_builder_constant(builder, PML_FLOAT32, 2, (uint32_t[]){3, 2}, w);
  pml_value bias = pml_builder_constant(builder, PML_FLOAT32, 1, (uint32_t[]){2}, b);
  pml_value product = pml_builder_matmul(builder, input, weights);
  pml_value sum = pml_builder_binary(builder, PML_OPERATOR_ELEMENT_WISE_ADD, product, bias);
  pml_builder_output(builder, "y", pml_builder_unary(builder, PML_OPERATOR_ACTIVATION_RELU, sum));

  failed = failed || pml_builder_finish(builder, &graph) ||
           pml_session_create(graph, 0, NULL, &session) ||
           pml_session_run(session, (const void *[]){x}, (void *[]){y});
  if (failed) fprintf(stderr, "%s\n", pml_error_message());
  if (!failed) printf("%g %g %g %g\n", y[0][0], y[0][1], y[1][0], y[1][1]); /* 5 11 0 1 */

  void *objects[] = {session, graph, builder, device, instance};
  for (int index = 0; index < 5; index++) pml_release(objects[index]);
  return failed;
}
