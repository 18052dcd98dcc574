"""PyTorch with CUDA graphs, on the ONNX files that models.py builds.

Layers that an export spells out are put back together, so PyTorch runs what its users would write:
linear, GELU, SiLU, scaled_dot_product_attention and cuDNN's LSTM.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from harness import Array, Row, Runner
from onnx import helper, numpy_helper
from torch.nn import functional

# An operator and a pattern for each of its inputs. None matches anything.
Pattern = tuple[Any, ...] | None
SCORES = ("Div", ("MatMul", None, None), None)
LAYERS: list[tuple[str, Pattern]] = [
    ("Linear", ("Add", ("MatMul", None, None), None)),
    ("Gelu", ("Mul", ("Mul", None, ("Add", ("Erf", ("Div", None, None)), None)), None)),
    ("Gate", ("Mul", None, ("Sigmoid", None))),
    ("Attention", ("MatMul", ("Softmax", SCORES), None)),
    ("Attention", ("MatMul", ("Softmax", ("Add", SCORES, None)), None)),
]


def attention(query: Any, keys: Any, divisor: float, *rest: Any) -> Any:
    mask = rest[0] if len(rest) == 2 else None
    return functional.scaled_dot_product_attention(
        query, keys.transpose(2, 3), rest[-1], mask, scale=1 / divisor
    )


def convolution(x: Any, w: Any, b: Any, strides: Any, pads: Any, group: int = 1, **_: Any) -> Any:
    return functional.conv2d(x, w, b, strides, pads[:2], groups=group)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": lambda a, b: a + b,
    "Attention": attention,
    "Cast": lambda x, to: x.to(torch.half if to == onnx.TensorProto.FLOAT16 else torch.float),
    "Clip": torch.clamp_,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": convolution,
    "ConvTranspose": lambda x, w, b, strides: functional.conv_transpose2d(x, w, b, strides),
    "Flatten": lambda x: x.flatten(1),
    "Gate": lambda x, gate: functional.silu(x) if x is gate else x * gate.sigmoid(),
    "Gather": lambda table, indices: functional.embedding(indices, table),
    "Gelu": lambda x, *_: functional.gelu(x),
    "Gemm": lambda x, w, b, transB: functional.linear(x, w, b),
    "GlobalAveragePool": lambda x: functional.adaptive_avg_pool2d(x, 1),
    "LayerNormalization": lambda x, w, b, axis, epsilon: functional.layer_norm(
        x, w.shape, w, b, epsilon
    ),
    "Linear": lambda x, w, b: functional.linear(x, w.T, b),
    "LSTM": lambda x, layer, **_: layer(x)[0].unsqueeze(1),
    "MatMul": torch.matmul,
    "MaxPool": lambda x, kernel_shape, strides, pads=(0, 0): functional.max_pool2d(
        x, kernel_shape, strides, pads[:2]
    ),
    "Mul": lambda a, b: a * b,
    "Relu": torch.relu_,
    "Reshape": torch.reshape,
    "Sub": lambda a, b: a - b,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": lambda x, axes: x.unsqueeze(axes[0]).unsqueeze(axes[1]),
}


@dataclass
class Node:
    operator: str
    inputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)


def match(nodes: dict[str, Node], name: str, pattern: Pattern) -> list[str] | None:
    """The values at the pattern's leaves."""
    if pattern is None:
        return [name]
    if name not in nodes or nodes[name].operator != pattern[0]:
        return None
    parts = [match(nodes, *pair) for pair in zip(nodes[name].inputs, pattern[1:], strict=True)]
    return None if None in parts else [leaf for part in parts for leaf in part or []]


def read_layers(graph: onnx.GraphProto) -> dict[str, Node]:
    """The nodes that the output needs, in order, by the value that each makes."""
    nodes: dict[str, Node] = {}
    for proto in graph.node:
        name = proto.output[0]
        attributes = {each.name: helper.get_attribute_value(each) for each in proto.attribute}
        nodes[name] = Node(proto.op_type, list(proto.input), attributes)
        for operator, pattern in LAYERS:
            if leaves := match(nodes, name, pattern):
                nodes[name] = Node(operator, leaves)
    needed = {graph.output[0].name}
    for name in reversed(nodes):
        if name in needed:
            needed.update(nodes[name].inputs)
    return {name: node for name, node in nodes.items() if name in needed}


def lstm_layer(weights: Any, recurrence: Any, biases: Any) -> Any:
    layer = torch.nn.LSTM(weights.shape[2], recurrence.shape[2]).to(weights)
    sources = weights[0], recurrence[0], *biases[0].chunk(2)
    for parameter, source in zip(layer.parameters(), sources, strict=True):
        gate_in, gate_out, forget, cell = source.chunk(4)
        parameter.copy_(torch.cat([gate_in, forget, cell, gate_out]))
    return layer


class Program:
    """A model's layers and values on one device."""

    def __init__(self, path: Path, inputs: dict[str, Array], device: str) -> None:
        graph = onnx.load(path).graph
        self._device, self._output = device, graph.output[0].name
        self._nodes = read_layers(graph)
        self._values = {name: self._tensor(array) for name, array in inputs.items()}
        for proto in graph.initializer:
            array = numpy_helper.to_array(proto)
            on_host = array.ndim == 0 or array.dtype == np.int64
            self._values[proto.name] = array.tolist() if on_host else self._tensor(array)
        for node in self._nodes.values():
            if node.operator == "LSTM":
                parameters = [self._values[name] for name in node.inputs[1:]]
                self._values[node.inputs[1]] = lstm_layer(*parameters)
                del node.inputs[2:]

    def _tensor(self, array: Array) -> Any:
        """Float16 images and filters have channels last, as cuDNN's matrix units want."""
        tensor = torch.tensor(array, device=self._device)
        last = array.ndim == 4 and array.dtype == np.float16
        return tensor.to(memory_format=torch.channels_last) if last else tensor

    def __call__(self) -> Any:
        values = dict(self._values)
        last_readers = {used: name for name, node in self._nodes.items() for used in node.inputs}
        for name, node in self._nodes.items():
            arguments = [values[used] for used in node.inputs]
            values[name] = OPERATORS[node.operator](*arguments, **node.attributes)
            values = {key: each for key, each in values.items() if last_readers.get(key) != name}
        return values[self._output]


def capture(program: Callable[[], Any], repeats: int) -> Runner:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        program()
        program()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(repeats):
            output = program()

    def replay() -> None:
        graph.replay()
        torch.cuda.synchronize()

    replay()
    device = f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}"
    return Runner(device, output.cpu().numpy(), resident=replay, keeps=program)


def load_pytorch(row: Row) -> Runner:
    torch.set_grad_enabled(False)
    return capture(Program(row.path, row.inputs(), "cuda"), row.repeats)
