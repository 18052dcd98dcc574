/* The sizes of real models: each extent of each claimed operator in turn, as long as a vocabulary
 * or a sound, and the layers that are large in several extents at once. */
#include "conformance/cases/compose.h"
#include "conformance/cases/scenario.h"

enum { MOST_ELEMENTS = 4500000, DRAWS_FOR_ONE_SIZE = 12 };

static bool takes_result_extent(const pml_operator_schema *schema) {
  return schema->family == PML_FAMILY_GEMM || schema->family == PML_FAMILY_CONVOLUTION ||
         schema->type == PML_OPERATOR_ATTENTION || schema_has_field(schema, "batch_indices");
}

static bool takes_window_extent(const pml_operator_schema *schema) {
  return schema->family == PML_FAMILY_CONVOLUTION || schema_has_field(schema, "window_size");
}

static uint32_t extent_count(const pml_operator_schema *schema) {
  return EXTENT_RESULT + takes_result_extent(schema) + takes_window_extent(schema) +
         (schema->family == PML_FAMILY_CONVOLUTION);
}

/* The first round passes 2^16, and the second 2^18. */
static uint32_t long_variants(const pml_operator_schema *schema) {
  bool maps = schema->family == PML_FAMILY_ELEMENT_WISE || schema->traits & PML_OPERATOR_FUSABLE;
  return extent_count(schema) * (maps ? 1 : 2);
}

static bool fits_the_reference(const test_node *node) {
  for (uint32_t i = 0; i < node->input_count + node->output_count; i++) {
    const pml_buffer_tensor_desc *tensor = node_tensor(node, i);
    if (tensor && tensor_element_count(tensor) > MOST_ELEMENTS) return false;
  }
  return true;
}

static shape long_shape(draft *d) {
  shape s = SHAPE(1, 1, 1, 1);
  for (uint32_t factor = 2; factor <= 3; factor++) s.sizes[between(d, 0, 3)] *= factor;
  uint32_t axis = d->long_extent == EXTENT_GROUPS ? 1 : MIN(d->long_extent, 3);
  if (d->long_extent != EXTENT_RESULT) s.sizes[axis] = d->long_size;
  return s;
}

static void long_extent(draft *d) {
  const pml_operator_schema *schema = pml_operator_schema_of(d->subject);
  uint32_t count = extent_count(schema);
  d->long_extent = d->variant % count;
  if (d->long_extent == EXTENT_RESULT && !takes_result_extent(schema)) d->long_extent++;
  d->long_size = (d->variant < count ? 1u << 16 : 1u << 18) + between(d, 1000, 9000);
  d->test->runs = 1;
  for (uint32_t draw = 1;; draw++) {
    d->variant = between(d, 0, 999);
    add_node_over(d, d->subject, long_shape(d));
    if (fits_the_reference(d->test->nodes.items)) break;
    take_back(d, 0, 0);
    if (draw % DRAWS_FOR_ONE_SIZE == 0) d->long_size /= 2;
  }
  bool sums = d->subject == PML_OPERATOR_GEMM || d->subject == PML_OPERATOR_CONVOLUTION;
  if (sums && one_in(d, 2)) make_whole(d);
}

/* Rows, terms and columns. */
static void projection(draft *d) {
  static const uint32_t sizes[][3] = {{128, 768, 3072}, {197, 3072, 768}, {1, 2048, 2304},
                                      {3136, 64, 256},  {4, 384, 12000},  {1500, 384, 384}};
  const uint32_t *s = sizes[d->variant % COUNT_OF(sizes)];
  view bias = weights(d, SHAPE(1, 1, 1, s[2]), UNIFORM(-1, 1));
  view x = variable(d, SHAPE(1, 1, s[0], s[1]), UNIFORM(-2, 2));
  view matrix = weights(d, SHAPE(1, 1, s[1], s[2]), balanced(s[1]));
  matmul(d, x, matrix, d->dense ? NULL : &bias);
}

static void image_layer(draft *d) {
  static const struct {
    uint32_t channels, side, features, window, stride, groups;
  } layers[] = {{3, 224, 64, 7, 2, 1},    {64, 56, 64, 3, 1, 1},   {512, 7, 512, 3, 1, 1},
                {2048, 7, 512, 1, 1, 1},  {96, 112, 96, 3, 2, 96}, {3, 224, 768, 16, 16, 1},
                {960, 7, 960, 7, 1, 960}, {3, 640, 16, 3, 2, 1}};
  __typeof__(*layers) layer = layers[d->variant % COUNT_OF(layers)];
  view x = variable(d, SHAPE(1, layer.channels, layer.side, layer.side), UNIFORM(-2, 2));
  convolution how = {layer.stride, (layer.window - layer.stride + 1) / 2, layer.groups};
  convolution_layer(d, x, layer.features, layer.window, how);
}

/* Heads, groups, queries, keys and depth. */
static void attention_layer(draft *d) {
  static const uint32_t sizes[][5] = {
      {12, 12, 384, 384, 64}, {32, 8, 1, 4100, 128}, {1, 1, 1500, 1500, 64}, {8, 1, 70, 900, 256}};
  const uint32_t *s = sizes[d->variant % COUNT_OF(sizes)];
  shape queries = SHAPE(1, s[0], s[2], s[4]), keys = SHAPE(1, s[1], s[3], s[4]);
  begin_node(d, PML_OPERATOR_ATTENTION);
  set(d, "scale", 1 / sqrt(s[4]));
  set(d, "left_window", PML_NONE);
  set(d, "right_window", PML_NONE);
  attach(d, "query", variable(d, queries, UNIFORM(-2, 2)));
  attach(d, "key", variable(d, keys, UNIFORM(-2, 2)));
  attach(d, "value", variable(d, keys, UNIFORM(-1, 2)));
  finish_node(d, dense_view(d->type, queries));
}

const scenario size_scenarios[] = {
    {"size", .build = long_extent, .claim_variants = long_variants},
    {"size/projection", SINGLE | HALF | BFLOAT, 0, 6, projection},
    {"size/image-layer", SINGLE | HALF | BFLOAT, 0, 8, image_layer},
    {"size/attention-layer", SINGLE | HALF | BFLOAT, 0, 4, attention_layer},
    {0}};
