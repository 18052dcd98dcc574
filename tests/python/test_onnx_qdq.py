"""Each fusion of DequantizeLinear, an operator and QuantizeLinear, and its near misses."""

import re

import ml_dtypes
import numpy as np
import portml
import pytest
import random_graphs
from onnx.reference import ReferenceEvaluator
from onnx_support import normal, parse, save
from quantized_support import as_written, assert_within_steps, open_session, operators_of

F = np.float32


def whole(limit, *shape, dtype=np.int8):
    return np.random.default_rng(shape).integers(-limit, limit, shape).astype(dtype)


CHANNEL_SCALES = F([0.002, 0.003, 0.001, 0.004, 0.002, 0.005])
ARRAYS = {
    "s": F(0.03),
    "z": np.int8(-9),
    "t": F(0.05),
    "u": np.uint8(120),
    "k": whole(127, 6, 4, 3, 3),
    "ks": CHANNEL_SCALES,
    "w": whole(127, 6, 6),
    "b": whole(5000, 6, dtype=np.int32),
    "bs": F(0.03) * CHANNEL_SCALES,
    "low": F(-0.52),
    "high": F(0.77),
    "pads": np.array([0, 0, 1, 0, 0, 0, 0, 2]),
    "rows": np.array([-1, 6]),
    "twice": F([1, 1, 2, 2]),
}

# x is {2, 4, 5, 6}. `d` is its rounded form, `f` a filter, `m` a matrix and `c` their bias.
SOURCES = {
    "d": "q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)",
    "e": "n = Neg(x)  p = QuantizeLinear(n, t, u)  e = DequantizeLinear(p, t, u)",
    "f": "f = DequantizeLinear<axis = 0>(k, ks)",
    "m": "m = DequantizeLinear<axis = 1>(w, ks)",
    "c": "c = DequantizeLinear<axis = 0>(b, bs)",
}
ROUNDED = "y = QuantizeLinear(r, t, u)"
KEPT = "y = QuantizeLinear(r, s, z)"
CONVOLVED = "v = Conv<pads = [1, 0, 1, 2]>(d, f, c)"
CONVOLUTION = f"r = Conv<pads = [1, 0, 1, 2]>(d, f, c)  {ROUNDED}"
GEMM = f"a = Reshape(d, rows)  r = Gemm(a, m, c)  {ROUNDED}"
FUSED, SUMS, FLOATS = "QuantizedLinearConvolution", "ConvolutionInteger", "Convolution"
SCALED = "MatrixMultiplyIntegerToFloat"

# The nodes, an operator that they must become or one that they must not, and other arrays.
CASES = {
    "convolution": (CONVOLUTION, FUSED),
    "with a relu": (f"{CONVOLVED}  r = Relu(v)  {ROUNDED}", FUSED),
    "with a clip": (f"{CONVOLVED}  r = Clip(v, low, high)  {ROUNDED}", FUSED),
    "with a crossed clip": (f"{CONVOLVED}  r = Clip(v, high, low)  {ROUNDED}", FUSED),
    "a relu and a negative scale": (f"{CONVOLVED}  r = Relu(v)  {ROUNDED}", SUMS, {"t": F(-0.05)}),
    "a float result": (f"{CONVOLVED}  y = Tanh(v)", SUMS),
    "a bias of another scale": (CONVOLUTION, SUMS, {"bs": CHANNEL_SCALES / 20}),
    "a bias that would wrap": (CONVOLUTION, SUMS, {"b": np.int32([2**31 - 9, 0, 1, 2, 3, 4])}),
    "a bias that just fits": (
        CONVOLUTION,
        FUSED,
        {"b": np.int32([2**31 - 9200, 0, 1, 2, 3, 4]), "k": np.ones((6, 4, 3, 3), np.int8)},
    ),
    "also an output": (f"{CONVOLUTION}  also = Identity(r)", SUMS),
    "a 16-bit result": (CONVOLUTION, SUMS, {"u": np.uint16(30000)}),
    "a 4-bit result": (f"{CONVOLUTION}", SUMS, {"u": np.array(1, ml_dtypes.int4), "t": F(1)}),
    "a 16-bit input": (CONVOLUTION, FLOATS, {"z": np.int16(-9)}),
    "a result by channel": (CONVOLUTION, SUMS, {"t": 20 * CHANNEL_SCALES, "u": whole(9, 6)}),
    "an input by channel": (CONVOLUTION, FLOATS, {"s": F([3, 4, 5, 6]) / 99, "z": whole(9, 4)}),
    "a filter by input channel": (
        "g = DequantizeLinear<axis = 1>(k, twice)  y = Conv(d, g)",
        FLOATS,
    ),
    "a filter with zero points": (
        f"g = DequantizeLinear<axis = 0>(k, ks, kz)  r = Conv(d, g, c)  {ROUNDED}",
        FUSED,
        {"kz": whole(30, 6)},
    ),
    **{
        f"transposed, {attributes}": (
            f"g = DequantizeLinear<axis = 1>(k, ks, kz)  r = ConvTranspose<{attributes}>(d, g, c)"
            f"  {ROUNDED}",
            operator,
            {"k": whole(127, 4, 6, 3, 4), "kz": np.full(6, 7, np.int8)},
        )
        for attributes, operator in [
            ("strides = [1, 1]", FUSED),
            ("strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [1, 0]", FUSED),
            ("strides = [3, 2], pads = [0, 3, 2, 0]", FUSED),
            ('strides = [2, 3], auto_pad = "SAME_UPPER"', FUSED),
            ("dilations = [2, 1]", FLOATS),
            ("strides = [4, 1]", FLOATS),
        ]
    },
    "product": (f"r = MatMul(d, m)  {ROUNDED}", "QuantizedLinearMatrixMultiply"),
    "of two activations": ("a = Transpose<perm = [0, 1, 3, 2]>(e)  y = MatMul(d, a)", SCALED),
    "a product with scales along its sum": (
        "g = DequantizeLinear<axis = 0>(w, ks)  y = MatMul(d, g)",
        "Gemm",
    ),
    "a sum that would wrap": (
        "a = Reshape(d, tall)  g = DequantizeLinear(w, s)  h = Tile(a, many)"
        "  i = QuantizeLinear(h, s, z)  j = DequantizeLinear(i, s, z)  y = MatMul(j, g)",
        f"not {SCALED}",
        {"w": whole(127, 48000, 2), "tall": [1, 240], "many": [1, 200]},
    ),
    "gemm": (GEMM, "MatrixMultiplyInteger"),
    "a gemm with another beta": (GEMM.replace("Gemm", "Gemm<beta = 2.0>"), SCALED),
    "a gemm with a bias of another scale": (GEMM, SCALED, {"bs": CHANNEL_SCALES / 20}),
    "a transposed gemm": (
        "a = Reshape(d, rows)  g = DequantizeLinear<axis = 0>(w, ks)"
        f"  r = Gemm<transB = 1, alpha = 0.5, beta = 0.5>(a, g, c)  {ROUNDED}",
        "MatrixMultiplyInteger",
    ),
    "weights alone": ("y = MatMul(x, m)", "BlockwiseGemm"),
    "transposed weights alone": (
        "g = DequantizeLinear<block_size = 4>(w, blocks, bz)  a = Transpose(g)  y = MatMul(x, a)",
        "BlockwiseGemm",
        {
            "w": whole(8, 6, 6, dtype=ml_dtypes.int4),
            "blocks": normal(6, 2),
            "bz": whole(8, 6, 2, dtype=ml_dtypes.int4),
        },
    ),
    "blocks across columns": (
        "g = DequantizeLinear<block_size = 4>(w, blocks)  y = MatMul(x, g)",
        "Gemm",
        {"blocks": normal(6, 2)},
    ),
    "sum": (f"v = Add(d, e)  r = Relu(v)  {ROUNDED}", "QuantizedLinearAdd"),
    "a sum with floats": (f"r = Add(d, x)  {ROUNDED}", "Add"),
    "pool": (
        f"r = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(d)  {ROUNDED}",
        "QuantizedLinearAveragePooling",
    ),
    **{
        f"mean over {axes}, keepdims {kept}": (
            f"r = ReduceMean<keepdims = {kept}>(d, axes)  {ROUNDED}",
            operator,
            {"axes": axes, "t": F(0.0071)},
        )
        for axes, kept, operator in [
            ([-1, -2], 1, "QuantizedLinearAveragePooling"),
            ([2, 3], 0, "QuantizedLinearAveragePooling"),
            ([1, 2, 3], 1, "Reduce"),
            ([3], 0, "Reduce"),
        ]
    },
    "greatest": (f"r = MaxPool<kernel_shape = [2, 2]>(d)  {KEPT}", "not DequantizeLinear"),
    "greatest by a negative scale": (
        f"r = MaxPool<kernel_shape = [2, 2]>(d)  {KEPT}",
        "DequantizeLinear",
        {"s": F(-0.03)},
    ),
    "moved": (
        f'a = Pad(d, pads)  g = Resize(a, "", twice)  r = Concat<axis = 2>(g, g)  {KEPT}',
        "not DequantizeLinear",
    ),
    "moved to another scale": (f"r = Pad(d, pads)  {ROUNDED}", "DequantizeLinear"),
    "padded with another value": (f"r = Pad(d, pads, high)  {KEPT}", "DequantizeLinear"),
    "interpolated": ('y = Resize<mode = "linear">(d, "", twice)', "DequantizeLinear"),
    "joined from two scales": (f"r = Concat<axis = 1>(d, e)  {KEPT}", "Join"),
    "gathered": (
        "a = Abs(x)  i = Cast<to = 7>(a)  g = Gather(m, i)  h = Gather<axis = 1>(m, i)"
        "  j = Transpose<perm = [1, 2, 3, 4, 0]>(h)  y = Add(g, j)",
        "Gather",
    ),
}


def build(nodes, arrays):
    sources = [text for name, text in SOURCES.items() if re.search(rf"[( ]{name}[,)]", nodes)]
    nodes = "  ".join([*sources, nodes])
    used = {name: x for name, x in (ARRAYS | arrays).items() if re.search(rf"\b{name}\b", nodes)}
    outputs = "y, also" if "also" in nodes else "y"
    return parse(f"g (float[2, 4, 5, 6] x) => ({outputs}) {{ {nodes} }}", **used)


@pytest.mark.parametrize("name", CASES)
def test_the_result_is_as_written(tmp_path, name):
    nodes, operator, *arrays = CASES[name]
    model, inputs = build(nodes, dict(*arrays)), {"x": normal(2, 4, 5, 6)}
    session = open_session(save(tmp_path, model))
    assert_within_steps(
        session.run(inputs), ReferenceEvaluator(model).run(None, inputs), share=0.01
    )
    found = operators_of(session, inputs)
    assert (operator.split()[-1] in found) != operator.startswith("not"), found
    assert sum(found[each] for each in (FUSED, SUMS, FLOATS)) <= 1


def rounded(g, x):
    """Scales are powers of two, so that floats round nothing and each form has the same result."""
    scale = g.weight(F(g.random.choice([2**-4, 2**-4, 2**-4, 2**-2])))
    zero = g.weight(g.random.choice([np.int8(0), np.int8(-31), np.int8(-31), np.uint8(150)]))
    return g.node("DequantizeLinear", g.node("QuantizeLinear", x, scale, zero), scale, zero)


def between_conversions(step):
    def take(g, x, shape, axis):
        made = step(g, rounded(g, x) if x in "xz" else x, shape, axis)
        if not made:
            return None
        return rounded(g, g.node("Relu", made[0]) if axis == 1 else made[0]), made[1]

    return take


def summing(g, x, shape, axis):
    return g.node("Add", x, rounded(g, g.node("Neg", g.node("Abs", x)))), shape


def multiplying(g, x, shape, axis):
    if len(shape) < 2:
        return None
    other = random_graphs.swapped(g, x, len(shape))
    return g.node("MatMul", other, x), [*shape[:-2], shape[-1], shape[-1]]


def sliding(g, x, shape, axis):
    if len(shape) != 3 or len(set(shape[1])) > 1:
        return None
    if not axis:
        return g.node("MaxPool<kernel_shape = [3], pads = [1, 1]>", x), shape
    parameters = g.weight(F([2**-7, 2**-8])), g.weight(np.int8([3, 0]))
    filters = g.node(
        "DequantizeLinear<axis = 0>", g.weight(whole(99, 2, shape[1][0], 3)), *parameters
    )
    return g.node("Conv<pads = [1, 1]>", x, filters), [shape[0], g.fixed(2), shape[2]]


def padding(g, x, shape, axis):
    size = random_graphs.each(lambda n: n + 3, shape[axis])
    padded = g.node("Pad", x, g.ints([1, 2]), '""', g.ints([axis]))
    return padded, random_graphs.with_size(shape, axis, size)


def measuring(g, x, shape, axis):
    name = f"v{len(g.lines)}"
    g.lines.append(f"{name}, {name}s, {name}z = DynamicQuantizeLinear({x})")
    return g.node("DequantizeLinear", name, g.weight(F(2**-5)), f"{name}z"), shape


STEPS = [summing, multiplying, sliding, sliding, padding, measuring]
STEPS += [
    getattr(random_graphs, name) for name in ("transposition", "merger", "slicing", "gathering")
]


@pytest.mark.parametrize("seed", range(24))
def test_a_random_graph_at_changing_shapes(tmp_path, seed):
    requests = [(2, 5, 3), (3, 7, 6), (3, 6, 5), (2, 5, 7)]
    graph = random_graphs.Graph(seed, requests, [*map(between_conversions, STEPS)])
    path = save(tmp_path, graph.model(6))
    session, reference = open_session(path), as_written(path)
    for batch, rows, others in requests:
        inputs = {"x": normal(batch, rows, 4), "z": normal(batch, others, 4)}
        for found, wanted in zip(session.run(inputs), reference.run(None, inputs), strict=True):
            np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (
            {"ks": F([1, 2])},
            r"scale 'ks' has shape \[2\], which does not fit axis 0 of \[6,4,3,3\]",
        ),
        ({"ks": np.full(6, np.nan, F)}, "scale 'ks' holds nan"),
        ({"ks": np.int32(2)}, "scale 'ks' is int32"),
        ({"t": F(0)}, "scale 't' is 0"),
        ({"k": ARRAYS["k"].astype(np.uint8), "kz": np.int8(1)}, "zero point 'kz' is int8"),
        ({"blocks": normal(6, 3)}, r"scale 'blocks' .* does not fit blocks of 4 along axis 1"),
    ],
)
def test_a_fault_names_its_tensor(tmp_path, arrays, message):
    nodes = f"""g = DequantizeLinear<axis = 0>(k, ks, kz)  r = Conv(d, g)  {ROUNDED}
        also = DequantizeLinear<block_size = 4>(w, blocks)"""
    model = build(nodes, {"kz": np.int8(0), "blocks": normal(6, 2)} | arrays)
    with pytest.raises(portml.InvalidArgumentError, match=message):
        open_session(save(tmp_path, model)).run({"x": normal(2, 4, 5, 6)})
