#include "conformance/cases/compose.h"

view variable(draft *d, shape s, content rule) {
  return add_value(d, VALUE_VARIABLE, dense_view(d->type, s), rule);
}

value_kind weight_kind_by_variant(const draft *d) {
  static const value_kind kinds[] = {VALUE_CONSTANT, VALUE_VARIABLE, VALUE_OWNED,
                                     VALUE_SHARED_CONSTANT};
  return kinds[d->variant % COUNT_OF(kinds)];
}

view weights(draft *d, shape s, content rule) {
  return add_value(d, weight_kind_by_variant(d), dense_view(d->type, s), rule);
}

view scalar(draft *d, double value) {
  return add_value(d, VALUE_CONSTANT, dense_view(d->type, SHAPE(1)), LITERALS(d, value));
}

content balanced(size_t terms) {
  double reach = sqrt(3 / (double)terms);
  return UNIFORM(-reach, reach);
}

void make_whole(draft *d) {
  for (uint32_t id = 0; id < d->test->values.count; id++) {
    content *rule = &d->test->values.items[id].content;
    *rule = (content){CONTENT_WHOLE, -2, 2, .seed = rule->seed};
  }
}

view finish_node(draft *d, view layout) {
  view result = produce(d, "output", layout);
  end_node(d);
  return result;
}

static view start(draft *d, pml_operator_type type, view x) {
  begin_node(d, type);
  attach(d, has(d, "a") ? "a" : "input", x);
  return dense_view(x.type, x.shape);
}

view unary(draft *d, pml_operator_type type, view x) {
  return finish_node(d, start(d, type, x));
}

view cast(draft *d, view x, pml_data_type type) {
  start(d, PML_OPERATOR_CAST, x);
  return finish_node(d, dense_view(type, x.shape));
}

static view stretched(view v, shape s) {
  bool same = v.shape.rank == s.rank && shape_count(&v.shape) == shape_count(&s);
  return same ? v : view_broadcast(v, s);
}

view binary(draft *d, pml_operator_type type, view a, view b) {
  bool wider = shape_count(&b.shape) > shape_count(&a.shape) || b.shape.rank > a.shape.rank;
  shape s = wider ? b.shape : a.shape;
  view layout = start(d, type, stretched(a, s));
  attach(d, has(d, "b") ? "b" : "exponent", stretched(b, s));
  return finish_node(d, layout);
}

view matmul(draft *d, view a, view b, const view *c) {
  uint32_t last = a.shape.rank - 1;
  shape result = a.shape, right = a.shape;
  result.sizes[last] = right.sizes[last] = b.shape.sizes[b.shape.rank - 1];
  right.sizes[last - 1] = a.shape.sizes[last];
  start(d, PML_OPERATOR_GEMM, a);
  attach(d, "b", stretched(b, right));
  if (c) attach(d, "c", stretched(*c, result));
  set(d, "alpha", 1);
  set(d, "beta", 1);
  return finish_node(d, dense_view(a.type, result));
}

static shape start_on_last_axis(draft *d, pml_operator_type type, view x) {
  start(d, type, x);
  set_list(d, "axes", 1, &(uint32_t){x.shape.rank - 1});
  return x.shape;
}

view reduce(draft *d, pml_reduce_function function, view x) {
  shape s = start_on_last_axis(d, PML_OPERATOR_REDUCE, x);
  s.sizes[s.rank - 1] = 1;
  set(d, "function", function);
  return finish_node(d, dense_view(x.type, s));
}

view softmax(draft *d, view x) {
  return finish_node(
      d, dense_view(x.type, start_on_last_axis(d, PML_OPERATOR_ACTIVATION_SOFTMAX1, x)));
}

void set_each(draft *d, const char *field, uint32_t count, uint32_t value) {
  set_list(d, field, count, (const uint32_t[]){value, value, value});
}

view set_convolution(draft *d, pml_data_type type, shape s, shape filter, convolution how) {
  s.sizes[1] = how.backward ? filter.sizes[1] * how.groups : filter.sizes[0];
  for (uint32_t axis = 2; axis < s.rank; axis++) {
    uint32_t window = (filter.sizes[axis] - 1) * (how.gap + 1) + 1, length = s.sizes[axis];
    s.sizes[axis] = how.backward ? (length - 1) * how.stride + window - 2 * how.padding
                                 : (length + 2 * how.padding - window) / how.stride + 1;
  }
  set(d, "mode", PML_CONVOLUTION_MODE_CROSS_CORRELATION);
  set(d, "direction", how.backward);
  set(d, "group_count", how.groups);
  set_each(d, "strides", s.rank - 2, how.stride);
  set_each(d, "dilations", s.rank - 2, how.gap + 1);
  set_each(d, "start_padding", s.rank - 2, how.padding);
  set_each(d, "end_padding", s.rank - 2, how.padding);
  set_each(d, "output_padding", s.rank - 2, 0);
  return (how.channels_last ? channels_last_view : dense_view)(type, s);
}

view convolve(draft *d, view x, view filter, const view *bias, convolution how) {
  start(d, PML_OPERATOR_CONVOLUTION, x);
  view result = set_convolution(d, x.type, x.shape, filter.shape, how);
  attach(d, "filter", filter);
  if (bias)
    attach(d, "bias",
           view_reshape(*bias, (shape){x.shape.rank, {1, result.shape.sizes[1], 1, 1, 1}}));
  return finish_node(d, result);
}

view convolution_layer(draft *d, view x, uint32_t features, uint32_t window, convolution how) {
  uint32_t channels = x.shape.sizes[1];
  shape s = {x.shape.rank,
             {how.backward ? channels : features, (how.backward ? features : channels) / how.groups,
              window, window, window}};
  view filter = weights(d, s, balanced(shape_count(&s) / features));
  view bias = weights(d, SHAPE(features), UNIFORM(-1, 1));
  return convolve(d, x, filter, &bias, how);
}

view max_pool(draft *d, view x, const uint32_t *window, const uint32_t *strides) {
  shape s = x.shape;
  for (uint32_t axis = 2; axis < s.rank; axis++)
    s.sizes[axis] = (s.sizes[axis] - window[axis - 2]) / strides[axis - 2] + 1;
  start(d, PML_OPERATOR_MAX_POOLING, x);
  set_list(d, "window_size", s.rank - 2, window);
  set_list(d, "strides", s.rank - 2, strides);
  set_each(d, "start_padding", s.rank - 2, 0);
  set_each(d, "end_padding", s.rank - 2, 0);
  return finish_node(d, dense_view(x.type, s));
}
