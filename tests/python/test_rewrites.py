"""Each rewrite and its near misses, beside the same graph run one operator at a time in NumPy."""

import re
import zlib

import numpy as np
import portml
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_support import normal, parse, save

F = np.float32
TYPE_NAMES = {np.float16: "float16", np.float32: "float", np.float64: "double"}
AXES = {"last": np.array([-1]), "pads": np.array([0, 0, 1, 1, 0, 0, 1, 1])}


def build(nodes, inputs, constants):
    """The graph's last value is its output."""
    ports = [f"{TYPE_NAMES[x.dtype.type]}{list(x.shape)} {name}" for name, x in inputs.items()]
    output = re.findall(r"(\w+) = [A-Z]", nodes)[-1]
    used = {name: x for name, x in (AXES | constants).items() if re.search(rf"\b{name}\b", nodes)}
    return parse(f"g ({', '.join(ports)}) => ({output}) {{ {nodes} }}", **used)


def unrewritten(nodes, inputs, constants):
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(build(nodes, inputs, constants)).run(None, inputs)[0]


@pytest.fixture(scope="module")
def run(provider, tmp_path_factory):
    device = portml.Device([provider], fallback=False)

    def run_graph(nodes, inputs, constants):
        path = save(tmp_path_factory.mktemp("rewrites"), build(nodes, inputs, constants))
        return portml.Session(path, device=device).run(inputs)[0]

    return run_graph


@pytest.fixture
def random(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


def arrays(**values):
    return {name: np.asarray(value, F) for name, value in values.items()}


def whole(random, *shape):
    return random.integers(-9, 10, shape).astype(F)


def real(random, *shape):
    return random.uniform(0.5, 2, shape).astype(F)


def with_peaks(random):
    """NumPy's norm first divides by the peak, which is exact for a power of two."""
    return {"x": np.maximum(abs(whole(random, 16, 16)), 16 * np.eye(16))}


# Rounding in front of a jump. Every sum here is exact in any order, so each graph has one right
# value for y. Each entry: the nodes, and a function that draws x and the constants.
ROUNDINGS = {
    "divided product": (
        "p = MatMul(x, w)  y = Div(p, s)",
        lambda r: {"x": real(r, 8, 1), "w": real(r, 1, 16), "s": real(r, 16)},
    ),
    "scaled and shifted convolution": (
        "c = Conv(x, w)  m = Mul(c, s)  y = Add(m, b)",
        lambda r: {
            "x": real(r, 1, 1, 4, 4),
            "w": real(r, 8, 1, 1, 1),
            "s": real(r, 8, 1, 1),
            "b": real(r, 8, 1, 1),
        },
    ),
    "a bias after a long sum": (
        "p = MatMul(x, w)  y = Add(p, b)",
        lambda r: {"x": whole(r, 32, 4096), "w": whole(r, 4096, 16), "b": real(r, 16)},
    ),
    "multiply and add": (
        "m = Mul(x, s)  y = Add(m, b)",
        lambda r: {"x": real(r, 8, 16), "s": real(r, 16), "b": real(r, 16)},
    ),
    "float16 between operators": (
        "h = Cast<to = 10>(x)  m = Mul(h, h)  n = Add(m, h)  y = Cast<to = 1>(n)",
        lambda r: {"x": real(r, 8, 16)},
    ),
    "float16 in an epilogue": (
        "h = Cast<to = 10>(x)  v = Cast<to = 10>(w)  m = MatMul(h, v)  n = Mul(m, m)"
        "  y = Cast<to = 1>(n)",
        lambda r: {"x": real(r, 8, 1), "w": real(r, 1, 16)},
    ),
    "layer norm": (
        "m = ReduceMean(x, last)  d = Sub(x, m)  p = Mul(d, d)  v = ReduceMean(p, last)"
        "  s = Sqrt(v)  y = Div(d, s)",
        lambda r: {"x": whole(r, 8, 16)},
    ),
    "gelu": (
        "a = Div(x, root)  e = Erf(a)  g = Add(e, one)  p = Mul(x, g)  y = Mul(p, half)",
        lambda r: {"x": -6 - real(r, 8, 16), "root": np.sqrt(2), "one": 1, "half": 0.5},
    ),
    "a norm's division": ("y = LpNormalization<p = 1>(x)", with_peaks),
    "a norm's division down columns": (
        "y = LpNormalization<p = 1, axis = 0>(x)",
        with_peaks,
    ),
    "batch norm's division": (
        "y = BatchNormalization<epsilon = 0.0>(x, one, b, zero, v)",
        lambda r: {
            "x": real(r, 8, 4),
            "one": [1] * 4,
            "b": real(r, 4),
            "zero": [0] * 4,
            "v": [9, 49, 121, 1681],
        },
    ),
    "an average's division": (
        "y = AveragePool<kernel_shape = [3, 7]>(x)",
        lambda r: {"x": whole(r, 1, 2, 8, 12)},
    ),
    "winograd": (
        "y = Conv(x, w)",
        lambda r: {"x": whole(r, 1, 32, 18, 18), "w": whole(r, 32, 32, 3, 3)},
    ),
}

# Each is of `e`, which is zero unless y is off, and then large.
JUMPS = {
    "Floor": "n = Neg(e)  z = Floor(n)",
    "Ceil": "z = Ceil(e)",
    "Round": "z = Round(e)",
    "Sign": "z = Sign(e)",
    "Mod": "z = Mod<fmod = 1>(e, prime)",
    "Equal": "z = Equal(e, nought)",
    "Greater": "z = Greater(e, nought)",
    "LessOrEqual": "z = LessOrEqual(e, nought)",
    "IsInf": "n = Exp(e)  z = IsInf(n)",
    "IsNaN": "n = Neg(e)  q = Sqrt(n)  z = IsNaN(q)",
    "Cast": "z = Cast<to = 6>(e)",
    "QuantizeLinear": "z = QuantizeLinear(e, prime)",
    "ArgMax": "z = ArgMax<axis = -1>(e)",
    "Hardmax": "z = Hardmax(e)",
    "TopK": "k = Constant<value_ints = [1]>()  t, z = TopK(e, k)",
    "ThresholdedRelu": "z = ThresholdedRelu(e)",
    "Shrink": "z = Shrink(e)",
}
PAIRS = [(rewrite, "Sign") for rewrite in ROUNDINGS] + [
    ("divided product", jump) for jump in JUMPS if jump != "Sign"
]


@pytest.mark.parametrize(("rewrite", "jump"), PAIRS)
def test_no_rounding_changes_in_front_of_a_jump(run, random, rewrite, jump):
    nodes, draw = ROUNDINGS[rewrite]
    constants = arrays(**draw(random), large=1e12, prime=7919, nought=0)
    inputs = {"x": constants.pop("x")}
    inputs["right"] = unrewritten(nodes, inputs, constants)
    nodes += f"  off = Sub(y, right)  size = Abs(off)  e = Mul(size, large)  {JUMPS[jump]}"
    expected = unrewritten(nodes, inputs, constants)
    np.testing.assert_array_equal(run(nodes, inputs, constants), expected)


# Extreme constants. Each entry: the nodes, and the shapes of x and the constants.
EXTREMES = {
    "scaled product": (
        "p = MatMul(x, w)  m = Mul(p, s)  a = Add(m, b)  y = Div(a, t)",
        {"x": (4, 3), "w": (3, 8), "s": (8,), "b": (8,), "t": (8,)},
    ),
    "convolution and batch norm": (
        "c = Conv(x, w)  n = Neg(m)  y = BatchNormalization(c, s, b, n, v)",
        {"x": (1, 2, 3, 3), "w": (4, 2, 2, 2), "s": (4,), "b": (4,), "m": (4,), "v": (4,)},
    ),
    "padded convolution": (
        "p = Pad(x, pads)  y = Conv<group = 4>(p, w)",
        {"x": (1, 4, 3, 3), "w": (4, 1, 3, 3)},
    ),
    "scaled norm": (
        "p = Mul(x, x)  v = ReduceMean(p, last)  r = Sqrt(v)  n = Div(x, r)  y = Mul(n, s)",
        {"x": (4, 16), "s": (4, 1)},
    ),
    "sibling products": (
        "p = MatMul(x, w)  q = MatMul(x, v)  a = Add(q, b)  y = Concat<axis = 0>(p, a)",
        {"x": (4, 3), "w": (3, 8), "v": (3, 8), "b": (8,)},
    ),
}


def assert_as_unrewritten(run, nodes, constants):
    """A rewrite may avoid an overflow or an underflow, and so give what float64 gives."""
    inputs = {"x": constants.pop("x")}
    wide = [{name: x.astype(float) for name, x in part.items()} for part in (inputs, constants)]
    found, expected = run(nodes, inputs, constants), unrewritten(nodes, inputs, constants)
    with np.errstate(all="ignore"):
        right = [
            np.isclose(found, each, rtol=1e-5, atol=1e-37, equal_nan=True)
            for each in (expected, unrewritten(nodes, *wide).astype(F))
        ]
    assert (right[0] | right[1]).all(), f"{inputs} and {constants} give {found}, not {expected}"


@pytest.mark.parametrize("rewrite", EXTREMES)
def test_extreme_constants(run, random, rewrite):
    nodes, shapes = EXTREMES[rewrite]
    for _ in range(16):
        values = {name: real(random, *shape) for name, shape in shapes.items()}
        for name, value in values.items():
            factor = random.choice([0, np.inf, 1e25, 1e-25, 1e3, 1, 1, 1, 1, 1])
            if name == "x":
                value *= random.choice([1, 1e-9, 1e9])
            elif random.random() < 0.5:
                value *= factor
            else:
                value.flat[random.integers(value.size)] *= factor
        assert_as_unrewritten(run, nodes, values)


SCALED = "p = MatMul(x, w)  y = Mul(p, s)"
SCALED_ATTENTION = """
  q = Mul(x, s)  t = Transpose(x)  k = Mul(t, s)  a = MatMul(q, k)  p = Softmax(a)
  y = MatMul(p, v)"""
NEAR_MISSES = {
    "an infinite scale": (
        "c = Conv(x, w)  y = Mul(c, s)",
        arrays(x=[[[[3]], [[1]]]], w=[[[[1]], [[-1]]]], s=np.inf),
    ),
    "weights that overflow": (SCALED, arrays(x=[[1e-9]], w=[[3.3e37]], s=100)),
    "weights that underflow": (SCALED, arrays(x=[[1e30]], w=[[1.7e-38]], s=3e-4)),
    "products that overflow": (SCALED, arrays(x=[[3e18, 2e18]], w=[[1.1], [-1.3]], s=2e20)),
    "weights that cancel": (SCALED, arrays(x=[[1e7 + 1, 1e7]], w=[[1], [-1]], s=0.1)),
    "a mean that cancels": (
        "p = MatMul(x, w)  d = Sub(p, m)  n = Mul(d, s)  y = Add(n, s)",
        arrays(x=[[1e6 + 1]], w=[[1]], m=1e6, s=0.1),
    ),
    "a residual that cancels before the bias": (
        "p = MatMul(x, w)  r = Add(p, m)  y = Add(r, b)",
        arrays(x=[[1e8], [2e8]], w=[[1, 1]], m=[[-1e8, -1e8], [-2e8, -2e8]], b=[1, 2]),
    ),
    "a gain that overflows with the norm": (
        EXTREMES["scaled norm"][0],
        arrays(x=np.eye(2, 16) * 1e-15, s=[[1e30], [2e30]]),
    ),
    "scores that overflow unless scaled first": (
        SCALED_ATTENTION,
        arrays(x=[[1e19, 2e19], [3e19, 1e19]], s=2e-19, v=[[1, 2], [3, 4]]),
    ),
    "floor of a quotient": (
        "p = MatMul(x, w)  q = Div(p, s)  y = Floor(q)",
        arrays(x=[[41]], w=[[1]], s=41),
    ),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses(run, name):
    nodes, constants = NEAR_MISSES[name]
    assert_as_unrewritten(run, nodes, dict(constants))


def test_shifts_that_cancel_still_round(run):
    nodes = "p = MatMul(x, w)  m = Mul(p, s)  a = Add(m, b)  y = Sub(a, b)"
    found = run(nodes, arrays(x=[[1], [2]]), arrays(w=[[1.1]], s=3, b=1.5 * 2**23))
    assert found.tolist() == [[3], [7]]


def test_ties_in_quantization(run):
    nodes = "p = MatMul(x, w)  y = QuantizeLinear(p, s)"
    assert run(nodes, arrays(x=[[21], [91]]), arrays(w=[[1]], s=14)).tolist() == [[2], [6]]


@pytest.mark.parametrize("outlier", [30, 300, 65535, -1e9, 9.97e36, np.inf, np.nan])
def test_a_pixel_stays_within_its_reach(run, outlier):
    nodes = "a = Conv<pads = [1, 1, 1, 1]>(x, w)  r = Relu(a)  y = Conv<pads = [1, 1, 1, 1]>(r, v)"
    constants = arrays(w=normal(32, 1, 3, 3) / 3, v=normal(32, 32, 3, 3) / 17)
    x = normal(1, 1, 64, 64)
    expected = run(nodes, {"x": x}, constants)
    x[..., 31, 32] = outlier
    found = run(nodes, {"x": x}, constants)
    found[..., 29:34, 30:35] = expected[..., 29:34, 30:35]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)


def test_a_channel_in_large_units_hides_no_outlier(run):
    nodes = "y = Conv(x, w)"
    x, w = normal(1, 32, 26, 26), normal(32, 32, 3, 3) / 17
    x[:, 0] *= 1e5
    w[:, 0] /= 1e5
    expected = run(nodes, {"x": x}, {"w": w})
    x[0, 1, 10, 10] = 1e5
    found = run(nodes, {"x": x}, {"w": w})
    found[..., 8:11, 8:11] = expected[..., 8:11, 8:11]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("tail", ["", "y = Greater(c, zero)"])
@pytest.mark.parametrize("weight", [1, 0.3])
def test_a_window_of_zeros_gives_zero(run, weight, tail):
    mask, reach = np.zeros((2, 1, 32, 24, 24), F)
    mask[..., 9:14, 6:11] = reach[..., 8:15, 5:12] = 1
    constants = arrays(w=np.full((32, 32, 3, 3), weight), zero=0)
    found = run(f"c = Conv<pads = [1, 1, 1, 1]>(x, w)  {tail}", {"x": mask}, constants)
    np.testing.assert_array_equal(found != 0, reach)
