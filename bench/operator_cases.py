"""The operator sweep's cases: each is a few ONNX nodes, and the same work as PyTorch spells it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from harness import Array

Shape = tuple[int, ...]
FLOATS, ALL_TYPES = ("float32", "float16"), ("float32", "float16", "int32")
SMALL, ODD, LARGE = (4, 64), (251, 331), (1024, 1024)
MATRICES = (SMALL, ODD, LARGE)
IMAGES = ((1, 8, 10, 10), (2, 37, 45, 51), (1, 64, 112, 112))


@dataclass(frozen=True)
class Tensor:
    """A run-time input. Its type is the row's, unless it is given."""

    shape: Shape
    low: float = -4
    high: float = 4
    dtype: str = ""

    def draw(self, dtype: str, random: np.random.Generator) -> Array:
        values = self.low + (self.high - self.low) * random.random(self.shape, np.float32)
        kind = np.dtype(self.dtype or dtype)
        return (values if kind.kind == "f" else np.floor(values)).astype(kind)


@dataclass(frozen=True)
class Node:
    """Each input is a Tensor, a Node, a constant, or None. Only the first output is kept."""

    operator: str
    inputs: Sequence[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    output_count: int = 1


@dataclass(frozen=True)
class Case:
    name: str
    node: Node
    torch: Callable[..., Any]  # takes the torch module, then the Tensors in the order of their use
    types: Sequence[str] = ALL_TYPES


def op(operator: str, *inputs: Any, **attributes: Any) -> Node:
    return Node(operator, inputs, attributes)


def size(shape: Shape) -> str:
    return "x".join(map(str, shape))


def unary(shape: Shape) -> Iterator[Case]:
    x, positive = Tensor(shape), Tensor(shape, 0.1)
    yield Case("Relu", op("Relu", x), lambda t, x: x.relu())
    yield Case("Exp", op("Exp", x), lambda t, x: x.exp(), FLOATS)
    yield Case("Gelu", op("Gelu", x), lambda t, x: t.nn.functional.gelu(x), FLOATS)
    if shape != ODD:
        return
    yield Case("Abs", op("Abs", x), lambda t, x: x.abs())
    yield Case("Sign", op("Sign", x), lambda t, x: x.sign())
    yield Case("Clip", op("Clip", x, -1.0, 2.0), lambda t, x: x.clamp(-1, 2))
    yield Case("Log", op("Log", positive), lambda t, x: x.log(), FLOATS)
    yield Case("Sqrt", op("Sqrt", positive), lambda t, x: x.sqrt(), FLOATS)
    yield Case("Sigmoid", op("Sigmoid", x), lambda t, x: x.sigmoid(), FLOATS)
    yield Case("Tanh", op("Tanh", x), lambda t, x: x.tanh(), FLOATS)
    yield Case("Erf", op("Erf", x), lambda t, x: x.erf(), FLOATS)
    yield Case("Sin", op("Sin", x), lambda t, x: x.sin(), FLOATS)
    yield Case("Atan", op("Atan", x), lambda t, x: x.atan(), FLOATS)
    yield Case("Round", op("Round", x), lambda t, x: x.round(), FLOATS)
    yield Case("LeakyRelu", op("LeakyRelu", x), lambda t, x: t.nn.functional.leaky_relu(x), FLOATS)
    yield Case("Elu", op("Elu", x), lambda t, x: t.nn.functional.elu(x), FLOATS)
    yield Case("HardSwish", op("HardSwish", x), lambda t, x: t.nn.functional.hardswish(x), FLOATS)
    yield Case("Softplus", op("Softplus", x), lambda t, x: t.nn.functional.softplus(x), FLOATS)


def binary(shape: Shape) -> Iterator[Case]:
    x, y, divisor = Tensor(shape), Tensor(shape), Tensor(shape, 1, 9)
    row, column = Tensor(shape[1:]), Tensor((shape[0], 1))
    transposed = op("Transpose", Tensor(shape[::-1]))
    yield Case("Add", op("Add", x, y), lambda t, x, y: x + y, (*ALL_TYPES, "int8"))
    yield Case("Add a row", op("Add", x, row), lambda t, x, y: x + y)
    yield Case("Add transposed", op("Add", x, transposed), lambda t, x, y: x + y.T)
    yield Case("Less", op("Less", x, y), lambda t, x, y: x < y)
    if shape != ODD:
        return
    mask = Tensor(shape, 0, 2, "bool")
    yield Case("Mul by a column", op("Mul", x, column), lambda t, x, y: x * y)
    yield Case("Div", op("Div", x, divisor), lambda t, x, y: t.div(x, y, rounding_mode=whole(x)))
    yield Case("Mod", op("Mod", x, divisor, fmod=1), lambda t, x, y: x.fmod(y))
    yield Case("Max", op("Max", x, y), lambda t, x, y: x.maximum(y), (*ALL_TYPES, "int64"))
    yield Case("Pow", op("Pow", Tensor(shape, 1), Tensor(shape, 0)), lambda t, x, y: x**y)
    yield Case("Where", op("Where", mask, x, y), lambda t, m, x, y: t.where(m, x, y))
    yield Case("And", op("And", mask, Tensor(shape, 0, 2, "bool")), lambda t, x, y: x & y, ["bool"])
    yield Case("BitwiseXor", op("BitwiseXor", x, y), lambda t, x, y: x ^ y, ["int32", "int8"])


def whole(x: Any) -> str | None:
    return None if x.is_floating_point() else "trunc"


def conversion(shape: Shape) -> Iterator[Case]:
    x, scale = Tensor(shape), np.float32(0.0625)
    yield Case("Cast to float32", op("Cast", x, to=1), lambda t, x: x.float(), ["float16", "int64"])
    yield Case("Cast to int32", op("Cast", x, to=6), lambda t, x: x.int(), FLOATS)
    yield Case(
        "QuantizeLinear",
        op("QuantizeLinear", x, scale, np.int8(3)),
        lambda t, x: ((x * 16).round() + 3).clamp(-128, 127).to(t.int8),
        ["float32"],
    )
    yield Case(
        "DequantizeLinear",
        op("DequantizeLinear", x, scale, np.int8(3)),
        lambda t, x: (x.float() - 3) / 16,
        ["int8"],
    )


def movement(shape: Shape) -> Iterator[Case]:
    x, types = Tensor(shape), ("float32", "float16", "int8")
    rows, columns = shape
    yield Case("Transpose", op("Transpose", x), lambda t, x: x.T.contiguous(), types)
    yield Case("Concat", op("Concat", x, Tensor(shape), axis=1), lambda t, *xs: t.cat(xs, 1), types)
    yield Case(
        "Slice by 2",
        op("Slice", x, [0], [columns], [1], [2]),
        lambda t, x: x[:, ::2].contiguous(),
        types,
    )
    yield Case(
        "Pad", op("Pad", x, [1, 2, 1, 2]), lambda t, x: t.nn.functional.pad(x, (2, 2, 1, 1)), types
    )
    if shape != ODD:
        return
    yield Case(
        "Pad by reflection",
        op("Pad", x, [1, 2, 1, 2], mode="reflect"),
        lambda t, x: t.nn.functional.pad(x[None], (2, 2, 1, 1), "reflect"),
        types,
    )
    yield Case("Tile", op("Tile", x, [2, 2]), lambda t, x: x.repeat(2, 2), types)
    yield Case("Trilu", op("Trilu", x), lambda t, x: x.triu())
    yield Case(
        "Expand",
        op("Expand", Tensor((rows, 1)), list(shape)),
        lambda t, x: x.expand(shape).contiguous(),
        types,
    )


def layout(shape: Shape) -> Iterator[Case]:
    types = ("float32", "float16", "int8")
    n, c, h, w = shape
    yield Case(
        "To channels last",
        op("Transpose", Tensor(shape), perm=[0, 2, 3, 1]),
        lambda t, x: x.permute(0, 2, 3, 1).contiguous(),
        types,
    )
    yield Case(
        "RGB to planes",
        op("Transpose", Tensor((n, 4 * h, 4 * w, 3)), perm=[0, 3, 1, 2]),
        lambda t, x: x.permute(0, 3, 1, 2).contiguous(),
        types,
    )
    yield Case(
        "DepthToSpace",
        op("DepthToSpace", Tensor((n, c - c % 4, h, w)), blocksize=2, mode="CRD"),
        lambda t, x: t.pixel_shuffle(x, 2),
        ["float32", "uint8"],
    )


def indexing(shape: Shape) -> Iterator[Case]:
    rows, columns = shape
    x = Tensor(shape)

    def indices(sizes: Shape, extent: int) -> Tensor:
        return Tensor(sizes, 0, extent, "int64")

    yield Case("Gather rows", op("Gather", x, indices((rows,), rows)), lambda t, x, i: x[i])
    yield Case(
        "Gather columns",
        op("Gather", x, indices((columns,), columns), axis=1),
        lambda t, x, i: x.index_select(1, i),
    )
    yield Case(
        "GatherElements",
        op("GatherElements", x, indices(shape, columns), axis=1),
        lambda t, x, i: x.gather(1, i),
    )
    # Equal updates make the result the same whichever of them wins.
    yield Case(
        "ScatterElements",
        op("ScatterElements", x, indices(shape, columns), Tensor(shape, 7, 7), axis=1),
        lambda t, x, i, u: x.scatter(1, i, u),
    )
    if shape != ODD:
        return
    yield Case(
        "GatherND",
        op("GatherND", x, indices((20000, 2), rows)),
        lambda t, x, i: x[i[:, 0], i[:, 1]],
    )
    yield Case(
        "ScatterND",
        op("ScatterND", x, indices((100, 1), rows), Tensor((100, columns), 7, 7)),
        lambda t, x, i, u: x.index_copy(0, i[:, 0], u),
    )


def reduction(shape: Shape) -> Iterator[Case]:
    x = Tensor(shape, -2)
    yield Case("Sum of rows", op("ReduceSum", x, [1]), lambda t, x: x.sum(1, dtype=x.dtype))
    yield Case("Sum of columns", op("ReduceSum", x, [0]), lambda t, x: x.sum(0, dtype=x.dtype))
    yield Case("Max of all", op("ReduceMax", x), lambda t, x: x.amax())
    yield Case("ArgMax of rows", op("ArgMax", x, axis=1), lambda t, x: x.argmax(1))
    if shape != ODD:
        return
    short = Tensor((shape[0] * 100, 3), -2)
    yield Case("Sum of triples", op("ReduceSum", short, [1]), lambda t, x: x.sum(1, dtype=x.dtype))
    yield Case("ArgMax of columns", op("ArgMax", x, axis=0), lambda t, x: x.argmax(0))
    yield Case("Mean of rows", op("ReduceMean", x, [1]), lambda t, x: x.mean(1), FLOATS)
    yield Case("L2 of rows", op("ReduceL2", x, [1]), lambda t, x: x.norm(dim=1), FLOATS)
    yield Case("LogSumExp", op("ReduceLogSumExp", x, [1]), lambda t, x: x.logsumexp(1), FLOATS)


def ordering(shape: Shape) -> Iterator[Case]:
    x, wide, half = Tensor(shape), Tensor(shape, -1000, 1000), shape[1] // 2
    yield Case("CumSum of rows", op("CumSum", x, np.int64(1)), lambda t, x: x.cumsum(1))
    yield Case("CumSum of columns", op("CumSum", x, np.int64(0)), lambda t, x: x.cumsum(0))
    yield Case("TopK 5", Node("TopK", (wide, [5]), {}, 2), lambda t, x: x.topk(5)[0])
    if shape == ODD:
        line = Tensor((shape[0] * shape[1],), -1000, 1000)
        yield Case("TopK half", Node("TopK", (wide, [half]), {}, 2), lambda t, x: x.topk(half)[0])
        yield Case("TopK 50 of all", Node("TopK", (line, [50]), {}, 2), lambda t, x: x.topk(50)[0])
        yield Case(
            "CumSum of all",
            op("CumSum", line, np.int64(0)),
            lambda t, x: x.cumsum(0),
            ["float32", "int32"],
        )


def normalization(shape: Shape) -> Iterator[Case]:
    x, scale, bias = Tensor(shape), Tensor(shape[1:]), Tensor(shape[1:])
    yield Case("Softmax", op("Softmax", x), lambda t, x: x.softmax(1), FLOATS)
    yield Case("Softmax of columns", op("Softmax", x, axis=0), lambda t, x: x.softmax(0), FLOATS)
    yield Case(
        "LayerNormalization",
        op("LayerNormalization", x, scale, bias),
        lambda t, x, w, b: t.layer_norm(x, w.shape, w, b),
        FLOATS,
    )
    if shape != ODD:
        return
    short = Tensor((shape[0] * 30, 10))
    yield Case("Softmax of tens", op("Softmax", short), lambda t, x: x.softmax(1), FLOATS)
    yield Case("LogSoftmax", op("LogSoftmax", x), lambda t, x: x.log_softmax(1), FLOATS)
    yield Case(
        "LpNormalization",
        op("LpNormalization", x),
        lambda t, x: t.nn.functional.normalize(x),
        ["float32"],
    )


def image_normalization(shape: Shape) -> Iterator[Case]:
    x, scale, bias = Tensor(shape), Tensor(shape[1:2]), Tensor(shape[1:2])
    yield Case(
        "InstanceNormalization",
        op("InstanceNormalization", x, scale, bias),
        lambda t, x, w, b: t.nn.functional.instance_norm(x, weight=w, bias=b),
        FLOATS,
    )
    yield Case(
        "BatchNormalization",
        op("BatchNormalization", x, scale, bias, Tensor(shape[1:2]), Tensor(shape[1:2], 1)),
        lambda t, x, w, b, mean, variance: t.nn.functional.batch_norm(x, mean, variance, w, b),
        FLOATS,
    )
    yield Case(
        "LRN",
        op("LRN", x, size=5),
        lambda t, x: t.nn.functional.local_response_norm(x, 5),
        ["float32"],
    )


def pooling(shape: Shape) -> Iterator[Case]:
    x = Tensor(shape)
    yield Case(
        "MaxPool 3/2",
        op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
        lambda t, x: t.nn.functional.max_pool2d(x, 3, 2, 1),
        (*FLOATS, "int8"),
    )
    yield Case(
        "AveragePool 3/1",
        op("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4),
        lambda t, x: t.nn.functional.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
        FLOATS,
    )
    yield Case("GlobalAveragePool", op("GlobalAveragePool", x), lambda t, x: x.mean((2, 3)), FLOATS)
    if shape != IMAGES[1]:
        return
    yield Case(
        "MaxPool 2/2 of RGB",
        op("MaxPool", Tensor((1, 3, 301, 403)), kernel_shape=[2, 2], strides=[2, 2]),
        lambda t, x: t.nn.functional.max_pool2d(x, 2),
        FLOATS,
    )
    yield Case(
        "LpPool 2/2",
        op("LpPool", x, kernel_shape=[2, 2], strides=[2, 2]),
        lambda t, x: t.nn.functional.lp_pool2d(x, 2, 2),
        ["float32"],
    )
    regions = np.array([[i % 2, i, i, 20 + i, 24 + i] for i in range(20)], np.float32)
    yield Case(
        "MaxRoiPool",
        op("MaxRoiPool", x, regions, pooled_shape=[7, 7]),
        lambda t, x: t.stack(
            [
                t.nn.functional.adaptive_max_pool2d(x[i % 2, :, i : 25 + i, i : 21 + i], 7)
                for i in range(20)
            ]
        ),
        ["float32"],
    )


def resampling(shape: Shape) -> Iterator[Case]:
    x = Tensor(shape)

    def resize(mode: str, factor: float, types: Sequence[str]) -> Case:
        scales = np.array([1, 1, factor, factor], np.float32)
        named = "bilinear" if mode == "linear" else mode
        return Case(
            f"Resize {mode} by {factor}",
            op("Resize", x, None, scales, mode=mode),
            lambda t, x: t.nn.functional.interpolate(x, scale_factor=factor, mode=named),
            types,
        )

    yield resize("nearest", 2, (*FLOATS, "uint8"))
    yield resize("linear", 2, FLOATS)
    yield resize("linear", 0.5, FLOATS)


def weights(*shape: int) -> Array:
    return np.random.default_rng(2).uniform(-0.1, 0.1, shape)


def product(shape: Shape) -> Iterator[Case]:
    x, (rows, columns) = Tensor(shape), shape
    yield Case("MatMul", op("MatMul", x, Tensor((columns, rows))), lambda t, x, y: x @ y, FLOATS)
    yield Case(
        "Gemm transposed",
        op("Gemm", x, Tensor(shape), Tensor((rows,)), transB=1),
        lambda t, x, y, c: t.addmm(c, x, y.T),
        FLOATS,
    )
    yield Case(
        "MatMul of a vector",
        op("MatMul", Tensor((1, rows)), x),
        lambda t, x, y: x @ y,
        FLOATS,
    )


def convolution(shape: Shape) -> Iterator[Case]:
    x, c = Tensor(shape), shape[1]
    yield Case(
        "Conv 3x3",
        op("Conv", x, weights(c, c, 3, 3), pads=[1] * 4),
        lambda t, x, w: t.conv2d(x, w, padding=1),
        FLOATS,
    )
    yield Case("Conv 1x1", op("Conv", x, weights(c, c, 1, 1)), lambda t, *xs: t.conv2d(*xs), FLOATS)
    yield Case(
        "Conv depthwise 3x3/2",
        op("Conv", x, weights(c, 1, 3, 3), group=c, strides=[2, 2]),
        lambda t, x, w: t.conv2d(x, w, stride=2, groups=c),
        FLOATS,
    )
    yield Case(
        "ConvTranspose 2x2/2",
        op("ConvTranspose", x, weights(c, c // 2, 2, 2), strides=[2, 2]),
        lambda t, x, w: t.conv_transpose2d(x, w, stride=2),
        FLOATS,
    )


def recurrence(shape: Shape) -> Iterator[Case]:
    width = shape[2]

    def layer(name: str, gates: int, order: list[int], **attributes: int) -> Case:
        def run(t: Any, x: Any, *matrices: Any) -> Any:
            ordered = [t.cat([each[0].chunk(gates)[i] for i in order]) for each in matrices]
            zeros = x.new_zeros(1, *shape[1:])
            start = (zeros, zeros) if name == "LSTM" else zeros
            return getattr(t, name.lower())(x, start, ordered, False, 1, 0, False, False, False)[0]

        matrix = weights(1, gates * width, width)
        node = op(name, Tensor(shape, -1, 1), matrix, matrix / 2, hidden_size=width, **attributes)
        return Case(name, node, run, FLOATS)

    yield layer("LSTM", 4, [0, 2, 3, 1])
    yield layer("GRU", 3, [1, 0, 2], linear_before_reset=1)


def bandwidth(shape: Shape) -> Iterator[Case]:
    x, scale, bias = Tensor(shape, -2), Tensor(shape[1:]), Tensor(shape[1:])
    yield Case("Copy", op("Identity", x), lambda t, x: x.clone(), ["float32"])
    yield Case("Gelu", op("Gelu", x), lambda t, x: t.nn.functional.gelu(x), FLOATS)
    yield Case("Add", op("Add", x, Tensor(shape)), lambda t, x, y: x + y, FLOATS)
    yield Case("Sum of rows", op("ReduceSum", x, [1]), lambda t, x: x.sum(1), FLOATS)
    yield Case("Max of columns", op("ReduceMax", x, [0]), lambda t, x: x.amax(0), FLOATS)
    yield Case("Softmax", op("Softmax", x), lambda t, x: x.softmax(1), FLOATS)
    yield Case(
        "LayerNormalization",
        op("LayerNormalization", x, scale, bias),
        lambda t, x, w, b: t.layer_norm(x, w.shape, w, b),
        FLOATS,
    )


Family = Callable[[Shape], Iterator[Case]]
FAMILIES: dict[str, tuple[Family, Sequence[Shape]]] = {
    "unary": (unary, MATRICES),
    "binary": (binary, MATRICES),
    "conversion": (conversion, MATRICES),
    "movement": (movement, MATRICES),
    "layout": (layout, IMAGES),
    "indexing": (indexing, MATRICES),
    "reduction": (reduction, MATRICES),
    "ordering": (ordering, MATRICES),
    "normalization": (normalization, MATRICES),
    "image-normalization": (image_normalization, IMAGES),
    "pooling": (pooling, IMAGES),
    "resampling": (resampling, IMAGES),
    "product": (product, MATRICES),
    "convolution": (convolution, IMAGES),
    "recurrence": (recurrence, ((5, 1, 16), (31, 3, 75), (50, 16, 256))),
    "bandwidth": (bandwidth, ((16384, 4096),)),
}
