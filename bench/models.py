"""The benchmark models, built as ONNX files in a cache folder, and inputs for them.

    python bench/models.py resnet50 minilm --batch 4 --float16

prints each file's path. Without a network, pass --random: the same shapes with seeded weights.
"""

import argparse
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
FORMAT_VERSION = 1  # part of each file's name; raise it when a model changes
OPSET = 17
BATCH_NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Variant:
    """How a model is built."""

    batch: int = 1
    float16: bool = False
    pretrained: bool = True  # where the model has published weights; needs a network once
    batch_norm: bool = False  # keep BatchNormalization nodes, which exporters normally fold
    tokens: int = 128


class Network:
    """An ONNX graph under construction. Weights are looked up by name, or else drawn."""

    def __init__(self, variant: Variant, weights: dict[str, Array] | None = None) -> None:
        self.variant = variant
        self.type = np.dtype(np.float16 if variant.float16 else np.float32)
        self._weights = weights
        self._random = np.random.default_rng(0)
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._constants: list[onnx.TensorProto] = []

    def input(self, name: str, shape: Sequence[int], integer: bool = False) -> str:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(np.int64) if integer else self.type)
        self._inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def weight(self, name: str, shape: Sequence[int], spread: float, mean: float = 0) -> Array:
        if self._weights is not None:
            return self._weights[name]
        return mean + spread * self._random.standard_normal(shape, dtype=np.float32)

    def constant(self, value: Array | float | Sequence[int]) -> str:
        array = np.asarray(value)
        array = array.astype(self.type if array.dtype.kind == "f" else np.int64)
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def parameter(self, name: str, shape: Sequence[int], spread: float, mean: float = 0) -> str:
        return self.constant(self.weight(name, shape, spread, mean))

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def finish(self, shape: Sequence[int]) -> onnx.ModelProto:
        """The last node gives the model's one output."""
        self._nodes[-1].output[0] = "output"
        element = helper.np_dtype_to_tensor_dtype(self.type)
        output = helper.make_tensor_value_info("output", element, shape)
        graph = helper.make_graph(self._nodes, "model", self._inputs, [output], self._constants)
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=8
        )


def convolution_norm(
    net: Network,
    x: str,
    names: tuple[str, str],
    channels: tuple[int, int],
    size: int,
    stride: int = 1,
    groups: int = 1,
    gain: float = 1,
) -> str:
    """A convolution and its batch norm. `gain` scales random weights only."""
    convolution, norm = names
    inputs, outputs = channels
    shape = (outputs, inputs // groups, size, size)
    filters = net.weight(f"{convolution}.weight", shape, gain * (2 / np.prod(shape[1:])) ** 0.5)
    scale, bias, mean, variance = (
        net.weight(f"{norm}.{field}", (outputs,), 0.05, centre)
        for field, centre in (("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1))
    )
    window = {"strides": [stride] * 2, "pads": [size // 2] * 4, "kernel_shape": [size] * 2}
    if net.variant.batch_norm:
        x = net.node("Conv", x, net.constant(filters), group=groups, **window)
        statistics = [net.constant(array) for array in (scale, bias, mean, variance)]
        return net.node("BatchNormalization", x, *statistics, epsilon=BATCH_NORM_EPSILON)
    factor = scale / np.sqrt(variance + BATCH_NORM_EPSILON)
    folded = net.constant(filters * factor[:, None, None, None]), net.constant(bias - mean * factor)
    return net.node("Conv", x, *folded, group=groups, **window)


def classify(net: Network, x: str, channels: int) -> onnx.ModelProto:
    x = net.node("Flatten", net.node("GlobalAveragePool", x))
    weight = net.parameter("fc.weight", (1000, channels), channels**-0.5)
    net.node("Gemm", x, weight, net.parameter("fc.bias", (1000,), 0.05), transB=1)
    return net.finish((net.variant.batch, 1000))


def residual_block(
    net: Network, x: str, name: str, inputs: int, layers: list[tuple[int, int, int]]
) -> str:
    """`layers` holds each convolution's output channels, size and stride."""
    y, channels = x, inputs
    for number, (outputs, size, stride) in enumerate(layers, 1):
        last = number == len(layers)
        names = f"{name}.conv{number}", f"{name}.bn{number}"
        y = convolution_norm(
            net, y, names, (channels, outputs), size, stride, 1, 0.3 if last else 1
        )
        y, channels = y if last else net.node("Relu", y), outputs
    stride = max(layer[2] for layer in layers)
    if stride > 1 or channels != inputs:
        names = f"{name}.downsample.0", f"{name}.downsample.1"
        x = convolution_norm(net, x, names, (inputs, channels), 1, stride)
    return net.node("Relu", net.node("Add", y, x))


def resnet(variant: Variant, depth: int) -> onnx.ModelProto:
    weights = None
    if variant.pretrained:
        from huggingface_hub import hf_hub_download
        from safetensors.numpy import load_file

        weights = load_file(hf_hub_download(f"timm/resnet{depth}.a1_in1k", "model.safetensors"))
    net = Network(variant, weights)
    x = net.input("image", (variant.batch, 3, 224, 224))
    x = net.node("Relu", convolution_norm(net, x, ("conv1", "bn1"), (3, 64), 7, 2))
    x = net.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    channels = 64
    for stage, count in enumerate((2, 2, 2, 2) if depth == 18 else (3, 4, 6, 3)):
        for block in range(count):
            width, stride = 64 << stage, 2 if stage and not block else 1
            basic = [(width, 3, stride), (width, 3, 1)]
            bottleneck = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            layers = basic if depth == 18 else bottleneck
            x = residual_block(net, x, f"layer{stage + 1}.{block}", channels, layers)
            channels = layers[-1][0]
    return classify(net, x, channels)


# Expansion, output channels, repeats, first stride, depthwise size.
MOBILENET_STAGES = [
    (1, 16, 1, 1, 3),
    (6, 24, 2, 2, 3),
    (6, 32, 3, 2, 3),
    (6, 64, 4, 2, 3),
    (6, 96, 3, 1, 3),
    (6, 160, 3, 2, 3),
    (6, 320, 1, 1, 3),
]
EFFICIENTNET_STAGES = [
    (1, 16, 1, 1, 3),
    (6, 24, 2, 2, 3),
    (6, 40, 2, 2, 5),
    (6, 80, 3, 2, 3),
    (6, 112, 3, 1, 5),
    (6, 192, 4, 2, 5),
    (6, 320, 1, 1, 3),
]


def convolution(net: Network, x: str, inputs: int, outputs: int, size: int, stride: int = 1) -> str:
    """With random weights and a bias; padded unless it is strided."""
    filters = net.parameter("", (outputs, inputs, size, size), (2 / inputs) ** 0.5 / size)
    bias = net.parameter("", (outputs,), 0.05)
    pads = [size // 2 if stride == 1 else 0] * 4
    return net.node("Conv", x, filters, bias, strides=[stride] * 2, pads=pads)


def inverted_residual_network(variant: Variant, efficient: bool) -> onnx.ModelProto:
    """MobileNetV2 or, with SiLU and squeeze-and-excitation, EfficientNet-B0."""
    net = Network(variant)

    def activate(x: str) -> str:
        if efficient:
            return net.node("Mul", x, net.node("Sigmoid", x))
        return net.node("Clip", x, net.constant(0.0), net.constant(6.0))

    def layer(x: str, inputs: int, outputs: int, size: int = 1, **options: Any) -> str:
        return convolution_norm(net, x, ("", ""), (inputs, outputs), size, **options)

    def excite(x: str, wide: int, narrow: int) -> str:
        y = activate(convolution(net, net.node("GlobalAveragePool", x), wide, narrow, 1))
        return net.node("Mul", x, net.node("Sigmoid", convolution(net, y, narrow, wide, 1)))

    x = activate(layer(net.input("image", (variant.batch, 3, 224, 224)), 3, 32, 3, stride=2))
    channels = 32
    for expansion, outputs, repeats, first_stride, size in (
        EFFICIENTNET_STAGES if efficient else MOBILENET_STAGES
    ):
        for block in range(repeats):
            wide, stride = channels * expansion, 1 if block else first_stride
            y = activate(layer(x, channels, wide)) if expansion > 1 else x
            y = activate(layer(y, wide, wide, size, stride=stride, groups=wide))
            y = excite(y, wide, channels // 4) if efficient else y
            y = layer(y, wide, outputs, gain=0.6)
            x, channels = net.node("Add", x, y) if block else y, outputs
    return classify(net, activate(layer(x, channels, 1280)), 1280)


def unet(variant: Variant) -> onnx.ModelProto:
    net = Network(variant)

    def two_layers(x: str, inputs: int, outputs: int) -> str:
        x = net.node("Relu", convolution(net, x, inputs, outputs, 3))
        return net.node("Relu", convolution(net, x, outputs, outputs, 3))

    x = two_layers(net.input("image", (variant.batch, 3, 128, 128)), 3, 32)
    skips = []
    for width in (32, 64, 128):
        skips.append((x, width))
        x = net.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
        x = two_layers(x, width, 2 * width)
    for skip, width in reversed(skips):
        filters = net.parameter("", (2 * width, width, 2, 2), (2 * width) ** -0.5)
        x = net.node("ConvTranspose", x, filters, net.parameter("", (width,), 0.05), strides=[2, 2])
        x = two_layers(net.node("Concat", skip, x, axis=1), 2 * width, width)
    convolution(net, x, 32, 2, 1)
    return net.finish((variant.batch, 2, 128, 128))


class Transformer:
    """Layers as PyTorch exports them."""

    def __init__(self, net: Network, tokens: int, width: int, heads: int) -> None:
        self.net, self.width, self.heads = net, width, heads
        self.shape = [net.variant.batch, tokens, width]

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        x = self.net.node("MatMul", x, self.net.parameter("", (inputs, outputs), inputs**-0.5))
        return self.net.node("Add", x, self.net.parameter("", (outputs,), 0.05))

    def norm(self, x: str) -> str:
        scale, bias = (self.net.parameter("", (self.width,), 0.05, mean) for mean in (1, 0))
        return self.net.node("LayerNormalization", x, scale, bias, axis=-1, epsilon=1e-5)

    def add_positions(self, x: str) -> str:
        return self.net.node("Add", x, self.net.parameter("", self.shape[1:], 0.5))

    def embed(self, vocabulary: int) -> str:
        tokens = self.net.input("input_ids", self.shape[:2], integer=True)
        table = self.net.parameter("", (vocabulary, self.width), 1)
        return self.add_positions(self.net.node("Gather", table, tokens))

    def attend(self, x: str, mask: str | None) -> str:
        net, depth = self.net, self.width // self.heads

        def project(order: list[int]) -> str:
            split = net.constant([*self.shape[:2], self.heads, depth])
            heads = net.node("Reshape", self.linear(x, self.width, self.width), split)
            return net.node("Transpose", heads, perm=order)

        scores = net.node("MatMul", project([0, 2, 1, 3]), project([0, 2, 3, 1]))
        scores = net.node("Div", scores, net.constant(depth**0.5))
        scores = net.node("Add", scores, mask) if mask else scores
        y = net.node("MatMul", net.node("Softmax", scores, axis=-1), project([0, 2, 1, 3]))
        y = net.node(
            "Reshape", net.node("Transpose", y, perm=[0, 2, 1, 3]), net.constant(self.shape)
        )
        return self.linear(y, self.width, self.width)

    def feed_forward(self, x: str) -> str:
        net = self.net
        x = self.linear(x, self.width, 4 * self.width)
        gate = net.node("Erf", net.node("Div", x, net.constant(2**0.5)))
        x = net.node("Mul", x, net.node("Add", gate, net.constant(1.0)))
        return self.linear(net.node("Mul", x, net.constant(0.5)), 4 * self.width, self.width)

    def norm_first_layers(self, x: str, count: int, mask: str | None) -> str:
        for _ in range(count):
            x = self.net.node("Add", x, self.attend(self.norm(x), mask))
            x = self.net.node("Add", x, self.feed_forward(self.norm(x)))
        return self.norm(x)


def encoder(variant: Variant) -> onnx.ModelProto:
    """MiniLM's shape."""
    net = Network(variant)
    layers = Transformer(net, variant.tokens, 384, 12)
    x = layers.norm(layers.embed(30522))
    mask = net.input("attention_mask", layers.shape[:2], integer=True)
    mask = net.node("Unsqueeze", mask, net.constant([1, 2]))
    mask = net.node("Cast", mask, to=helper.np_dtype_to_tensor_dtype(net.type))
    mask = net.node("Mul", net.node("Sub", net.constant(1.0), mask), net.constant(-10000.0))
    for _ in range(6):
        x = layers.norm(net.node("Add", layers.attend(x, mask), x))
        x = layers.norm(net.node("Add", layers.feed_forward(x), x))
    return net.finish(layers.shape)


def vit(variant: Variant) -> onnx.ModelProto:
    """ViT-S/16, without the classifier."""
    net = Network(variant)
    layers = Transformer(net, 197, 384, 6)
    x = convolution(net, net.input("image", (variant.batch, 3, 224, 224)), 3, 384, 16, 16)
    x = net.node("Reshape", x, net.constant([variant.batch, 384, 196]))
    x = net.node("Transpose", x, perm=[0, 2, 1])
    x = net.node("Concat", net.parameter("", (variant.batch, 1, 384), 1), x, axis=1)
    layers.norm_first_layers(layers.add_positions(x), 12, None)
    return net.finish(layers.shape)


def gpt2(variant: Variant) -> onnx.ModelProto:
    """GPT-2's shape over a whole prompt, as far as the last hidden states."""
    net = Network(variant)
    layers = Transformer(net, variant.tokens, 768, 12)
    causal = net.constant(np.triu(np.full((variant.tokens, variant.tokens), -10000.0), 1))
    layers.norm_first_layers(layers.embed(50257), 12, causal)
    return net.finish(layers.shape)


def lstm(variant: Variant) -> onnx.ModelProto:
    net, steps, width = Network(variant), 100, 256
    x = net.input("sequence", (steps, variant.batch, width))
    weights = [net.parameter("", (1, 4 * width, width), width**-0.5) for _ in range(2)]
    net.node("LSTM", x, *weights, net.parameter("", (1, 8 * width), 0.05), hidden_size=width)
    return net.finish((steps, 1, variant.batch, width))


BUILDERS: dict[str, Callable[[Variant], onnx.ModelProto]] = {
    "resnet18": lambda variant: resnet(variant, 18),
    "resnet50": lambda variant: resnet(variant, 50),
    "mobilenetv2": lambda variant: inverted_residual_network(variant, efficient=False),
    "minilm": encoder,
    "lstm": lstm,
    "vit": vit,
    "unet": unet,
    "efficientnet": lambda variant: inverted_residual_network(variant, efficient=True),
    "gpt2": gpt2,
}
MAIN_MODELS = list(BUILDERS)[:5]
DEFAULT_VARIANT = Variant()


def cache_folder() -> Path:
    """PORTML_MODEL_DIR, or a folder in the user's cache."""
    named = Path(os.environ.get("XDG_CACHE_HOME", ""))
    user_cache = named if named.is_absolute() else Path.home() / ".cache"
    return Path(os.environ.get("PORTML_MODEL_DIR") or user_cache / "portml-models")


def model_path(name: str, variant: Variant = DEFAULT_VARIANT) -> Path:
    """Builds the file unless it is cached. Pretrained float32 MiniLM is its publisher's file, with
    symbolic batch and length; every other model has fixed sizes."""
    if name == "minilm" and variant.pretrained and not variant.float16:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    traits = {
        f"batch{variant.batch}": True,
        f"tokens{variant.tokens}": name in ("minilm", "gpt2"),
        "float16": variant.float16,
        "pretrained": variant.pretrained and name.startswith("resnet"),
        "batchnorm": variant.batch_norm,
    }
    stem = "-".join([name, *(trait for trait, present in traits.items() if present)])
    path = cache_folder() / f"{stem}-v{FORMAT_VERSION}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.partial")
        partial.write_bytes(BUILDERS[name](variant).SerializeToString())
        partial.replace(path)
    return path


def model_inputs(name: str, variant: Variant = DEFAULT_VARIANT) -> dict[str, Array]:
    """Seeded inputs, by name. The last quarter of each attention mask is padding."""
    random = np.random.default_rng(1)
    inputs = {}
    for port in onnx.load(model_path(name, variant)).graph.input:
        tensor = port.type.tensor_type
        element = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        shape = [dimension.dim_value for dimension in tensor.shape.dim]
        array: Array = np.zeros((variant.batch, variant.tokens), element)
        if element.kind == "f":
            array = random.standard_normal(shape).astype(element)
        elif port.name == "input_ids":
            array[:] = random.integers(1000, 30000, array.shape)
        elif port.name == "attention_mask":
            array[:, : variant.tokens - variant.tokens // 4] = 1
        inputs[port.name] = array
    return inputs


def main() -> None:
    parser = argparse.ArgumentParser(description="Builds benchmark models and prints their paths.")
    parser.add_argument("models", nargs="+", choices=BUILDERS)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--float16", action="store_true")
    parser.add_argument("--random", action="store_true", help="download no weights")
    parser.add_argument("--batch-norm", action="store_true", help="leave batch norm unfolded")
    options = parser.parse_args()
    variant = Variant(
        options.batch, options.float16, not options.random, options.batch_norm, options.tokens
    )
    for name in options.models:
        print(model_path(name, variant))


if __name__ == "__main__":
    main()
