// C++17 over the C API: handles that release themselves, exceptions, and expressions that build a
// graph. The library checks and infers everything; this only fills in descs.
#ifndef PORTML_PORTML_HPP
#define PORTML_PORTML_HPP

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <portml/portml.h>

namespace pml {

class Error : public std::runtime_error {
public:
  Error(pml_status status, const std::string &message) : runtime_error(message), status_(status) {}
  pml_status status() const noexcept { return status_; }

private:
  pml_status status_;
};

inline void check(pml_status status) {
  if (status != PML_OK) throw Error(status, pml_error_message());
}

// One reference to any object of portml/object.h. It converts to the C handle.
template <typename Object> class Handle {
public:
  Handle() noexcept = default;
  explicit Handle(Object *owned) noexcept : object_(owned) {}
  Handle(const Handle &other) noexcept : object_(other.object_) { pml_retain(object_); }
  Handle(Handle &&other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  ~Handle() { pml_release(object_); }

  Handle &operator=(Handle other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }

  Object *get() const noexcept { return object_; }
  operator Object *() const noexcept { return object_; }

private:
  Object *object_ = nullptr;
};

// Calls a function of the C API whose last parameter receives a new object.
template <typename Object, typename Function, typename... Arguments>
Handle<Object> create(Function function, const Arguments &...arguments) {
  Object *object = nullptr;
  check(function(arguments..., &object));
  return Handle<Object>(object);
}

using Sizes = std::vector<uint32_t>;

namespace detail {

template <typename Item> uint32_t count(const std::vector<Item> &items) {
  return static_cast<uint32_t>(items.size());
}

inline void require(bool condition, const std::string &message) {
  if (!condition) throw Error(PML_ERROR_INVALID_ARGUMENT, message);
}

// The C API takes arrays without their lengths, so those are checked here.
inline Sizes per_axis(const char *name, const Sizes &given, size_t length, uint32_t usual) {
  require(given.empty() || given.size() == length,
          std::string(name) + " must have " + std::to_string(length) + " entries");
  return given.empty() ? Sizes(length, usual) : given;
}

} // namespace detail

class Device : public Handle<pml_device> {
public:
  using Handle::Handle;

  // `providers` is as in pml_device_desc.
  static Device open(const char *providers = nullptr, pml_device_flags flags = 0) {
    pml_device_desc desc = {};
    desc.struct_size = sizeof desc;
    desc.flags = flags;
    desc.providers = providers;
    pml_device *device = nullptr;
    check(pml_device_create(create<pml_instance>(pml_instance_create, nullptr), &desc, &device));
    return Device(device);
  }
};

// A tensor of a graph that is being built. An empty one stands for an absent input.
class Expression {
public:
  Expression() = default;

  // Throws the builder's error, if it has one.
  Expression(Handle<pml_builder> builder, pml_value value)
      : builder_(std::move(builder)), value_(value) {
    check(pml_builder_status(builder_));
  }

  const Handle<pml_builder> &builder() const noexcept { return builder_; }

  pml_value value_in(const pml_builder *builder) const {
    detail::require(!builder_ || builder_ == builder, "an expression is of another graph");
    return value_;
  }

  pml_value value() const noexcept { return value_; }
  pml_data_type type() const { return tensor().data_type; }
  Sizes sizes() const { return {tensor().sizes, tensor().sizes + tensor().dimension_count}; }

private:
  const pml_buffer_tensor_desc &tensor() const {
    detail::require(value_ != PML_NONE, "an expression is empty");
    return *pml_builder_get_tensor(builder_, value_);
  }

  Handle<pml_builder> builder_;
  pml_value value_ = PML_NONE;
};

class Session : public Handle<pml_session> {
public:
  explicit Session(pml_graph *graph, pml_execution_flags flags = 0)
      : Handle(create<pml_session>(pml_session_create, graph, flags, nullptr)),
        input_count_(pml_graph_get_desc(graph)->input_count),
        output_count_(pml_graph_get_desc(graph)->output_count) {}

  void run(const std::vector<const void *> &inputs, const std::vector<void *> &outputs) const {
    detail::require(inputs.size() == input_count_ && outputs.size() == output_count_,
                    "a run needs one pointer for each input and output of the graph");
    check(pml_session_run(get(), inputs.data(), outputs.data()));
  }

private:
  uint32_t input_count_, output_count_;
};

class Builder : public Handle<pml_builder> {
public:
  explicit Builder(pml_device *device)
      : Handle(create<pml_builder>(pml_device_create_builder, device)) {}

  Expression input(const char *name, pml_data_type type, const Sizes &sizes) {
    return {*this, pml_builder_input(get(), name, type, detail::count(sizes), sizes.data())};
  }

  // Copies the dense elements at `data`.
  Expression constant(pml_data_type type, const Sizes &sizes, const void *data) {
    return {*this, pml_builder_constant(get(), type, detail::count(sizes), sizes.data(), data)};
  }

  Handle<pml_graph> finish(const std::vector<std::pair<const char *, Expression>> &outputs) {
    for (const auto &[name, output] : outputs)
      pml_builder_output(get(), name, output.value_in(get()));
    return create<pml_graph>(pml_builder_finish, get());
  }
};

// Any operator, as pml_builder_add_node takes it. `desc` may be null.
inline std::vector<Expression> node_outputs(pml_operator_type type, const void *desc,
                                            const std::vector<Expression> &inputs,
                                            uint32_t output_count) {
  detail::require(!inputs.empty() && inputs[0].builder(), "a node needs its first input");
  const Handle<pml_builder> &builder = inputs[0].builder();
  std::vector<pml_value> values, made(output_count);
  values.reserve(inputs.size());
  for (const Expression &input : inputs) values.push_back(input.value_in(builder));
  const pml_operator_desc typed = {type, desc};
  pml_builder_add_node(builder, nullptr, &typed, detail::count(values), values.data(), output_count,
                       made.data());
  std::vector<Expression> outputs;
  outputs.reserve(output_count);
  for (pml_value value : made) outputs.emplace_back(builder, value);
  return outputs;
}

inline Expression node(pml_operator_type type, const void *desc,
                       const std::vector<Expression> &inputs) {
  return node_outputs(type, desc, inputs, 1)[0];
}

#define PML_UNARY(name, type)                                                                      \
  inline Expression name(const Expression &x) {                                                    \
    return node(PML_OPERATOR_##type, nullptr, {x});                                                \
  }
#define PML_BINARY(name, type)                                                                     \
  inline Expression name(const Expression &a, const Expression &b) {                               \
    return node(PML_OPERATOR_ELEMENT_WISE_##type, nullptr, {a, b});                                \
  }

PML_UNARY(operator-, ELEMENT_WISE_NEGATE)
PML_UNARY(abs, ELEMENT_WISE_ABS)
PML_UNARY(exp, ELEMENT_WISE_EXP)
PML_UNARY(log, ELEMENT_WISE_LOG)
PML_UNARY(sqrt, ELEMENT_WISE_SQRT)
PML_UNARY(relu, ACTIVATION_RELU)
PML_UNARY(gelu, ACTIVATION_GELU)
PML_UNARY(sigmoid, ACTIVATION_SIGMOID)
PML_UNARY(tanh, ACTIVATION_TANH)
PML_BINARY(operator+, ADD)
PML_BINARY(operator-, SUBTRACT)
PML_BINARY(operator*, MULTIPLY)
PML_BINARY(operator/, DIVIDE)
PML_BINARY(operator<, LOGICAL_LESS_THAN)
PML_BINARY(operator>, LOGICAL_GREATER_THAN)
PML_BINARY(equal, LOGICAL_EQUALS)
PML_BINARY(minimum, MIN)
PML_BINARY(maximum, MAX)

#undef PML_UNARY
#undef PML_BINARY

// For floats.
inline Expression linear(const Expression &x, float scale, float bias) {
  pml_activation_linear_desc desc = {};
  desc.alpha = scale;
  desc.beta = bias;
  return node(PML_OPERATOR_ACTIVATION_LINEAR, &desc, {x});
}

// clang-format off
inline Expression operator+(const Expression &x, float number) { return linear(x, 1, number); }
inline Expression operator+(float number, const Expression &x) { return linear(x, 1, number); }
inline Expression operator-(const Expression &x, float number) { return linear(x, 1, -number); }
inline Expression operator-(float number, const Expression &x) { return linear(x, -1, number); }
inline Expression operator*(const Expression &x, float number) { return linear(x, number, -0.0f); }
inline Expression operator*(float number, const Expression &x) { return linear(x, number, -0.0f); }
// clang-format on

inline Expression where(const Expression &condition, const Expression &a, const Expression &b) {
  return node(PML_OPERATOR_ELEMENT_WISE_IF, nullptr, {condition, a, b});
}

inline Expression cast(const Expression &x, pml_data_type type) {
  return {x.builder(), pml_builder_cast(x.builder(), x.value(), type)};
}

inline Expression matmul(const Expression &a, const Expression &b) {
  return {a.builder(), pml_builder_matmul(a.builder(), a.value(), b.value_in(a.builder()))};
}

inline Expression reshape(const Expression &x, const Sizes &sizes) {
  return {x.builder(),
          pml_builder_reshape(x.builder(), x.value(), detail::count(sizes), sizes.data())};
}

inline Expression broadcast(const Expression &x, const Sizes &sizes) {
  return {x.builder(),
          pml_builder_broadcast(x.builder(), x.value(), detail::count(sizes), sizes.data())};
}

inline Expression transpose(const Expression &x, const Sizes &permutation) {
  detail::require(permutation.size() == x.sizes().size(), "a permutation must name every axis");
  return {x.builder(), pml_builder_transpose(x.builder(), x.value(), permutation.data())};
}

inline Expression join(const std::vector<Expression> &parts, uint32_t axis) {
  const pml_join_desc desc = {detail::count(parts), nullptr, nullptr, axis};
  return node(PML_OPERATOR_JOIN, &desc, parts);
}

inline Expression reduce(const Expression &x, pml_reduce_function function, const Sizes &axes) {
  const pml_reduce_desc desc = {function, nullptr, nullptr, detail::count(axes), axes.data()};
  return node(PML_OPERATOR_REDUCE, &desc, {x});
}

inline Expression softmax(const Expression &x, const Sizes &axes) {
  const pml_activation_softmax1_desc desc = {nullptr, nullptr, detail::count(axes), axes.data()};
  return node(PML_OPERATOR_ACTIVATION_SOFTMAX1, &desc, {x});
}

// How a window moves over the spatial axes. By default, by steps of 1 with no gaps and no padding.
class Window {
public:
  // clang-format off
  Window &strides(Sizes sizes) { strides_ = std::move(sizes); return *this; }
  Window &dilations(Sizes sizes) { dilations_ = std::move(sizes); return *this; }
  Window &padding(const Sizes &both_ends) { return padding(both_ends, both_ends); }
  // clang-format on

  Window &padding(Sizes start, Sizes end) {
    start_ = std::move(start);
    end_ = std::move(end);
    return *this;
  }

  // Adds a node whose desc lacks only these fields.
  template <typename Desc>
  Expression add_node(pml_operator_type type, Desc desc,
                      const std::vector<Expression> &inputs) const {
    const uint32_t axes = desc.dimension_count;
    const Sizes steps = detail::per_axis("strides", strides_, axes, 1);
    const Sizes gaps = detail::per_axis("dilations", dilations_, axes, 1);
    const Sizes start = detail::per_axis("padding", start_, axes, 0);
    const Sizes end = detail::per_axis("padding", end_, axes, 0);
    desc.strides = steps.data();
    desc.dilations = gaps.data();
    desc.start_padding = start.data();
    desc.end_padding = end.data();
    return node(type, &desc, inputs);
  }

private:
  Sizes strides_, dilations_, start_, end_;
};

// A cross-correlation, as in every framework.
inline Expression convolution(const Expression &x, const Expression &filter,
                              const Expression &bias = {}, const Window &window = {},
                              uint32_t groups = 1) {
  const uint32_t rank = detail::count(x.sizes()), no_padding[PML_MAX_RANK] = {};
  pml_convolution_desc desc = {};
  desc.mode = PML_CONVOLUTION_MODE_CROSS_CORRELATION;
  desc.dimension_count = rank > 2 ? rank - 2 : 0;
  desc.output_padding = no_padding;
  desc.group_count = groups;
  return window.add_node(PML_OPERATOR_CONVOLUTION, desc, {x, filter, bias});
}

inline Expression max_pooling(const Expression &x, const Sizes &sizes, const Window &window = {}) {
  pml_max_pooling2_desc desc = {};
  desc.dimension_count = detail::count(sizes);
  desc.window_size = sizes.data();
  return window.add_node(PML_OPERATOR_MAX_POOLING2, desc, {x});
}

inline Expression average_pooling(const Expression &x, const Sizes &sizes,
                                  const Window &window = {}, bool include_padding = false) {
  pml_average_pooling1_desc desc = {};
  desc.dimension_count = detail::count(sizes);
  desc.window_size = sizes.data();
  desc.include_padding = include_padding;
  return window.add_node(PML_OPERATOR_AVERAGE_POOLING1, desc, {x});
}

} // namespace pml

#endif
