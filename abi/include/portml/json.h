/* The versioned JSON form of operators and graphs; docs/json.md has the format. */
#ifndef PORTML_JSON_H
#define PORTML_JSON_H

#include <portml/graph.h>

PML_API pml_status pml_operator_to_json(const pml_operator *op, pml_blob **out_json);
PML_API pml_status pml_operator_from_json(pml_device *device, const char *json, size_t size,
                                          pml_operator **out_operator);

PML_API pml_status pml_graph_to_json(const pml_graph *graph, pml_blob **out_json);
PML_API pml_status pml_graph_from_json(pml_device *device, const char *json, size_t size,
                                       pml_graph **out_graph);

#endif
