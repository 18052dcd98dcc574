/* ONNX wants a node's inputs made before it, but converters leave files in which they are not. */
#ifndef ONNX_ORDER_H
#define ONNX_ORDER_H

#include "frontends/onnx/model.h"

/* Sorts the nodes of a graph and of the graphs within it, and fails on a cycle. A node moves only
 * to come before the first that needs it, so a sorted graph stays as it is. */
pml_status sort_nodes(onnx_graph *graph, arena *scratch);

#endif
