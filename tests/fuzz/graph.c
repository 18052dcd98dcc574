/* JSON graphs. One that is accepted must also be written and read back unchanged, and compile. */
#include <string.h>

#include "tests/fuzz/fuzz.h"

static void check_round_trip(const pml_graph *graph) {
  pml_blob *first = NULL, *second = NULL;
  pml_graph *copy = NULL;
  pml_status status = pml_graph_to_json(graph, &first);
  if (status == PML_OK)
    status = pml_graph_from_json(fuzz_device(), pml_blob_text(first), pml_blob_size(first), &copy);
  if (status == PML_OK) status = pml_graph_to_json(copy, &second);
  INSIST(status == PML_ERROR_OUT_OF_MEMORY ||
         (status == PML_OK && !strcmp(pml_blob_text(first), pml_blob_text(second))));
  pml_release(second);
  pml_release(copy);
  pml_release(first);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  pml_graph *graph;
  if (!accepted(pml_graph_from_json(fuzz_device(), (const char *)data, size, &graph))) return 0;
  check_round_trip(graph);
  exercise_graph(graph, size);
  pml_release(graph);
  return 0;
}
