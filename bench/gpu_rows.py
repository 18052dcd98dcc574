"""The rows of the GPU benchmark: whole models, and single matrix products."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path

import numpy as np
import onnx
from harness import Array, Row
from models import MAIN_MODELS, Network, Variant, cache_folder, model_inputs, model_path
from onnx import helper

RANDOM = Variant(pretrained=False)
Shape = tuple[int, int, int]


def model_row(name: str, batch: int, float16: bool) -> Row:
    variant = replace(RANDOM, batch=batch, float16=float16)
    return Row(
        f"{name}, batch {batch}" if batch > 1 else name,
        float16,
        model_path(name, variant),
        partial(model_inputs, name, variant),
        model_path(name, replace(variant, float16=False)),
        turn_seconds=0.05,
    )


def product_inputs(shape: Shape, constant: bool, float16: bool) -> dict[str, Array]:
    m, n, k = shape
    random, element = np.random.default_rng(1), np.float16 if float16 else np.float32
    shapes = {"left": (m, k)} if constant else {"left": (m, k), "right": (k, n)}
    return {name: random.standard_normal(s, "f4").astype(element) for name, s in shapes.items()}


def product_path(shape: Shape, constant: bool, float16: bool) -> Path:
    m, n, k = shape
    net = Network(replace(RANDOM, float16=float16))
    left = net.input("left", (m, k))
    net.node(
        "MatMul", left, net.parameter("", (k, n), 1) if constant else net.input("right", (k, n))
    )
    right = "constant" if constant else "variable"
    path = cache_folder() / f"product-{m}x{n}x{k}-{right}-{net.type}.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        onnx.save(net.finish((m, n)), path)
    return path


def product_row(shape: Shape, constant: bool, float16: bool) -> Row:
    return Row(
        "{}x{}x{}".format(*shape),
        float16,
        product_path(shape, constant, float16),
        partial(product_inputs, shape, constant, float16),
        product_path(shape, constant, False),
        repeats=10,
        turn_seconds=0.02,
        flops=2 * prod(shape),
    )


def product_shapes(path: Path) -> Iterator[Shape]:
    """The (m, n, k) of each product by weights. Ungrouped convolutions count as such products."""
    graph = onnx.load(path).graph
    weights = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    for tensor in [tensor for tensor in graph.initializer if tensor.data_type == tensor.FLOAT]:
        graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.FLOAT, tensor.dims))
        graph.initializer.remove(tensor)
    graph = onnx.shape_inference.infer_shapes(helper.make_model(graph)).graph
    counts = {
        value.name: prod(axis.dim_value for axis in value.type.tensor_type.shape.dim)
        for value in [*graph.value_info, *graph.output]
    }
    for node in graph.node:
        grouped = any(each.name == "group" and each.i > 1 for each in node.attribute)
        if node.op_type in ("Conv", "Gemm", "MatMul") and node.input[1] in weights and not grouped:
            sizes = weights[node.input[1]]
            n = sizes[1 if node.op_type == "MatMul" else 0]
            yield counts[node.output[0]] // n, n, prod(sizes) // n


def model_product_rows() -> list[Row]:
    shapes = {shape for name in MAIN_MODELS for shape in product_shapes(model_path(name, RANDOM))}
    return [product_row(shape, True, False) for shape in sorted(shapes)]
