"""Decoders with random 4-bit weights, in the graph that onnxruntime-genai's builder writes.

The builder needs minutes for a large model, and this needs seconds. Activations are float16.
"""

import zlib
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from harness import Array
from onnx import TensorProto, helper
from text_models import Decoder

BLOCK = 32
DRAWN_BLOCKS = 100_003  # a prime, so that rows do not repeat
POSITIONS = 8192


@cache
def drawn_blocks() -> tuple[Array, Array, Array]:
    """Their packed levels, their scales, and the weights that those stand for."""
    random = np.random.default_rng(0)
    levels = random.integers(16, size=(DRAWN_BLOCKS, BLOCK), dtype=np.uint8)
    scales = random.normal(0, 0.004, (DRAWN_BLOCKS, 1)).astype(np.float16)
    return levels[:, ::2] | levels[:, 1::2] << 4, scales, (levels.astype(np.float16) - 8) * scales


def matrix_part(drawn: Array, name: str, rows: int, depth: int) -> Array:
    start = zlib.crc32(name.encode()) % DRAWN_BLOCKS
    return np.resize(np.roll(drawn, start, 0), (rows, depth // BLOCK, drawn.shape[1]))


def float_matrix(name: str, rows: int, depth: int) -> Array:
    """The weights of the parameter that transformers calls `name`."""
    return matrix_part(drawn_blocks()[2], name, rows, depth).reshape(rows, depth)


class Writer:
    """Collects nodes, and writes weights to the model's data file as they come."""

    def __init__(self, data: BinaryIO, quantized: bool) -> None:
        self.data, self.quantized = data, quantized
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def weight(self, array: Array) -> str:
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = TensorProto(name=f"weight{len(self.weights)}", data_type=kind, dims=array.shape)
        tensor.data_location = TensorProto.EXTERNAL
        self.data.write(bytes(-self.data.tell() % 64))
        place = {"location": Path(self.data.name).name, "offset": self.data.tell()}
        for key, value in (place | {"length": array.nbytes}).items():
            tensor.external_data.add(key=key, value=str(value))
        self.data.write(array.data)
        self.weights.append(tensor)
        return tensor.name

    def node(self, operator: str, *inputs: str, more: tuple[str, ...] = (), **options: Any) -> str:
        """Returns the first output. `more` names the others."""
        domain, _, operator = operator.rpartition(".")
        name = options.pop("output", f"value{len(self.nodes)}")
        node = helper.make_node(operator, inputs, [name, *more], domain=domain, **options)
        self.nodes.append(node)
        return str(name)

    def integers(self, value: int | list[int]) -> str:
        return self.node("Constant", value=onnx.numpy_helper.from_array(np.array(value, np.int64)))

    def matrix(self, rows: dict[str, int], depth: int) -> list[str]:
        """Of the named parameters, one below the other: levels and scales, or else weights."""
        levels, scales, weights = drawn_blocks()

        def stacked(drawn: Array) -> Array:
            return np.vstack([matrix_part(drawn, name, rows[name], depth) for name in rows])

        if not self.quantized:
            return [self.weight(stacked(weights).reshape(-1, depth))]
        return [self.weight(stacked(levels)), self.weight(stacked(scales)[..., 0])]

    def product(self, x: str, matrix: list[str], rows: int, depth: int, **options: Any) -> str:
        if not self.quantized:
            return self.node("MatMul", x, self.node("Transpose", *matrix), **options)
        options |= {"K": depth, "N": rows, "bits": 4, "block_size": BLOCK, "accuracy_level": 4}
        return self.node("com.microsoft.MatMulNBits", x, *matrix, **options)

    def project(self, x: str, depth: int, prefix: str, **rows: int) -> str:
        named = {f"{prefix}.{name}_proj.weight": count for name, count in rows.items()}
        return self.product(x, self.matrix(named, depth), sum(rows.values()), depth)

    def embed(self, table: list[str], decoder: Decoder) -> str:
        if not self.quantized:
            return self.node("Gather", *table, "input_ids")
        rows = self.node("Reshape", table[0], self.integers([decoder.vocabulary, -1]))
        options: dict[str, Any] = {"bits": 4, "block_size": BLOCK, "quantize_axis": 1}
        return self.node(
            "com.microsoft.GatherBlockQuantized", rows, "input_ids", table[1], **options
        )

    def add_and_normalize(self, stream: str, x: str, width: int) -> tuple[str, str]:
        """Returns the sum, and its normal form."""
        total, gain = f"sum{len(self.nodes)}", self.weight(np.ones(width, np.float16))
        operator = "com.microsoft.SkipSimplifiedLayerNormalization"
        return total, self.node(operator, stream, x, gain, more=("", "", total), epsilon=1e-6)


def attention_inputs(writer: Writer, decoder: Decoder) -> list[str]:
    """Those that all layers share: the lengths, and the rotary tables."""
    node, one = writer.node, writer.integers([1])
    lasts = node("Sub", node("ReduceSum", "attention_mask", one, keepdims=0), one)
    total = node("Gather", node("Shape", "attention_mask"), writer.integers(1))
    speeds = 1e4 ** -np.linspace(0, 1, decoder.head_width // 2, endpoint=False)
    angles = np.outer(np.arange(POSITIONS), speeds)
    tables = [writer.weight(turn(angles).astype(np.float16)) for turn in (np.cos, np.sin)]
    return [*(node("Cast", each, to=TensorProto.INT32) for each in (lasts, total)), *tables]


def write_layers(writer: Writer, decoder: Decoder) -> None:
    node, width, inner = writer.node, decoder.width, decoder.inner_width
    queries, keys = (count * decoder.head_width for count in (decoder.heads, decoder.key_heads))
    heads = {"num_heads": decoder.heads, "kv_num_heads": decoder.key_heads}
    shared = attention_inputs(writer, decoder)
    table = writer.matrix({"model.embed_tokens.weight": decoder.vocabulary}, width)
    stream, gain = writer.embed(table, decoder), writer.weight(np.ones(width, np.float16))
    x = node("SimplifiedLayerNormalization", stream, gain, axis=-1, epsilon=1e-6)
    for layer in range(decoder.layers):
        attention, mlp = f"model.layers.{layer}.self_attn", f"model.layers.{layer}.mlp"
        x = writer.project(x, width, attention, q=queries, k=keys, v=keys)
        past = (f"past_key_values.{layer}.{part}" for part in ("key", "value"))
        present = (f"present.{layer}.key", f"present.{layer}.value")
        operator = "com.microsoft.GroupQueryAttention"
        x = node(operator, x, "", "", *past, *shared, more=present, do_rotary=1, **heads)
        x = writer.project(x, queries, attention, o=width)
        stream, x = writer.add_and_normalize(stream, x, width)
        gate, up = (
            writer.project(x, width, mlp, gate=inner),
            writer.project(x, width, mlp, up=inner),
        )
        x = node("Mul", node("Mul", gate, node("Sigmoid", gate)), up)
        x = writer.project(x, inner, mlp, down=width)
        stream, x = writer.add_and_normalize(stream, x, width)
    writer.product(x, table, decoder.vocabulary, width, output="logits")


def write_built_decoder(decoder: Decoder, path: Path, quantized: bool) -> None:
    """Unless `quantized`, the file holds the same weights in float16."""
    with path.with_suffix(".data").open("wb") as data:
        writer = Writer(data, quantized)
        write_layers(writer, decoder)

    def port(name: str, *sizes: int | str, kind: int = TensorProto.FLOAT16) -> Any:
        return helper.make_tensor_value_info(name, kind, ["batch", *sizes])

    def caches(prefix: str, length: str) -> list[Any]:
        return [
            port(f"{prefix}.{layer}.{part}", decoder.key_heads, length, decoder.head_width)
            for layer in range(decoder.layers)
            for part in ("key", "value")
        ]

    inputs = [
        port("input_ids", "tokens", kind=TensorProto.INT64),
        port("attention_mask", "total", kind=TensorProto.INT64),
        *caches("past_key_values", "past"),
    ]
    outputs = [port("logits", "tokens", decoder.vocabulary), *caches("present", "total")]
    graph = helper.make_graph(writer.nodes, "decoder", inputs, outputs, writer.weights)
    opsets = [helper.make_opsetid("", 22), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=opsets), path)
