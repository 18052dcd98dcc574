#include "core/compile/cost.h"

#include "base/numeric.h"
#include "base/shape.h"
#include "core/operators/field.h"

/* Round figures for a modest device of each kind. They tell tiny work from large, and no more. */
typedef struct device_speed {
  double start_ns, flops_per_ns, bytes_per_ns;
} device_speed;

static device_speed speed_of(const adapter *runner) {
  switch (runner->open ? runner->info.kind : runner->ranked_kind) {
    case PML_DEVICE_KIND_CPU: return (device_speed){100, 100, 20};
    case PML_DEVICE_KIND_SOFTWARE: return (device_speed){20000, 5, 5};
    default: return (device_speed){1000, 2000, 200};
  }
}

enum { TRANSFER_WAIT_NS = 15000, TRANSFER_BYTES_PER_NS = 8 };

static pml_operator_family family_of(const pml_operator_desc *desc) {
  return pml_operator_schema_of(desc->type)->family;
}

bool is_heavy(const pml_operator_desc *desc) {
  pml_operator_family family = family_of(desc);
  return family == PML_FAMILY_CONVOLUTION || family == PML_FAMILY_GEMM ||
         family == PML_FAMILY_RECURRENT || family == PML_FAMILY_ATTENTION;
}

static double elements_of(const pml_tensor_desc *tensor) {
  return tensor ? (double)shape_element_count(tensor->desc->dimension_count, tensor->desc->sizes)
                : 0;
}

/* Counted from the last axis, which is 0. */
static double size_from_end(const pml_tensor_desc *tensor, uint32_t distance) {
  uint32_t rank = tensor ? tensor->desc->dimension_count : 0;
  return distance < rank ? tensor->desc->sizes[rank - 1 - distance] : 1;
}

static const pml_tensor_desc *tensor_named(const pml_operator_desc *desc, const char *name) {
  const pml_field_schema *field = field_named(pml_operator_schema_of(desc->type), name);
  return field ? field_items(desc->desc, field) : NULL;
}

/* Every weight of the filter meets each place of the output, or of the input if transposed. */
static double convolution_products(const pml_operator_desc *desc) {
  bool backward = desc->type == PML_OPERATOR_CONVOLUTION &&
                  ((const pml_convolution_desc *)desc->desc)->direction == PML_CONVOLUTION_BACKWARD;
  const pml_tensor_desc *image = tensor_named(desc, backward ? "input" : "output");
  return elements_of(tensor_named(desc, "filter")) * elements_of(image) / image->desc->sizes[1];
}

static double count_flops(const pml_operator_desc *desc) {
  const pml_tensor_desc *input = NULL, *output = NULL;
  if (pml_operator_desc_input_count(desc)) input = pml_operator_desc_input(desc, 0);
  if (pml_operator_desc_output_count(desc)) output = pml_operator_desc_output(desc, 0);
  switch (family_of(desc)) {
    case PML_FAMILY_GEMM: return 2 * elements_of(input) * size_from_end(output, 0);
    case PML_FAMILY_CONVOLUTION: return 2 * convolution_products(desc);
    case PML_FAMILY_ATTENTION: {
      const pml_tensor_desc *keys = tensor_named(desc, "key");
      return 4 * elements_of(output) * size_from_end(keys ? keys : output, 1);
    }
    case PML_FAMILY_RECURRENT:
      return 2 * elements_of(input) / size_from_end(input, 0) *
             (elements_of(tensor_named(desc, "weight")) +
              elements_of(tensor_named(desc, "recurrence")));
    default: return MAX(elements_of(input), elements_of(output));
  }
}

static double bytes_of(const pml_tensor_desc *tensor) {
  return tensor ? (double)tensor->desc->total_size_in_bytes : 0;
}

/* A gather or a slice reads no more of a table than it writes. */
static double count_bytes(const pml_operator_desc *desc) {
  double written = 0, read = 0;
  for (uint32_t slot = pml_operator_desc_output_count(desc); slot--;)
    written += bytes_of(pml_operator_desc_output(desc, slot));
  bool selects =
      family_of(desc) == PML_FAMILY_INDEXING || family_of(desc) == PML_FAMILY_DATA_MOVEMENT;
  for (uint32_t slot = pml_operator_desc_input_count(desc); slot--;) {
    double bytes = bytes_of(pml_operator_desc_input(desc, slot));
    read += selects ? MIN(bytes, written) : bytes;
  }
  return read + written;
}

double default_node_estimate(const adapter *runner, const pml_operator_desc *desc) {
  device_speed speed = speed_of(runner);
  double computing = count_flops(desc) / speed.flops_per_ns;
  double moving = count_bytes(desc) / speed.bytes_per_ns;
  return speed.start_ns + MAX(computing, moving);
}

double node_estimate(const adapter *runner, const pml_operator_desc *desc,
                     pml_execution_flags flags) {
  double own = -1;
  if (estimates_its_nodes(runner)) {
    pml_node_work work = {sizeof work, flags & runner->abi->execution_flags, desc,
                          whole_ns(count_flops(desc)), whole_ns(count_bytes(desc))};
    own = runner->table->estimate_node(&runner->context, &work);
  }
  return own >= 0 ? own : default_node_estimate(runner, desc);
}

uint32_t expected_domain(const adapter *self) {
  if (self->open) return adapter_domain(self);
  return self->ranked_kind == PML_DEVICE_KIND_CPU ? HOST_DOMAIN : self->position;
}

static double crossing_estimate(const pml_device *device, uint32_t domain, uint64_t size,
                                bool to_device) {
  if (domain == HOST_DOMAIN) return 0;
  const adapter *far = &device->adapters[domain];
  double own = far->open && far->table->estimate_transfer
                   ? far->table->estimate_transfer(&far->context, size, to_device)
                   : -1;
  return own >= 0 ? own : TRANSFER_WAIT_NS + (double)size / TRANSFER_BYTES_PER_NS;
}

double transfer_estimate(const pml_device *device, uint32_t from_domain, uint32_t to_domain,
                         uint64_t size) {
  if (from_domain == to_domain) return 0;
  return crossing_estimate(device, from_domain, size, false) +
         crossing_estimate(device, to_domain, size, true);
}
