"""What ONNX's own tests leave out, against ONNX Runtime: random attributes, old opsets, float16,
empty tensors and shapes that are computed."""

import numpy as np
import onnx
import portml as pml
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from onnx_support import normal, parse, reference_session, save

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module")
def open_model(tmp_path_factory):
    folder, device = tmp_path_factory.mktemp("operators"), pml.Device(["cpu"])

    def open_session(model):
        (folder / "model.onnx").unlink(missing_ok=True)
        return pml.Session(save(folder, model), device=device)

    return open_session


def declare(model, inputs):
    for name, array in inputs.items():
        code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, code, None))
    return model


@pytest.fixture(scope="module")
def check(open_model):
    """`nodes` compute y from the inputs and from `weights`."""

    def compare(nodes, inputs, opset=21, tolerance=1e-4, **weights):
        model = declare(parse(f"g () => (y) {{ {nodes} }}", opset, **weights), inputs)
        (expected,) = reference_session(model.SerializeToString()).run(None, inputs)
        (result,) = open_model(model).run(inputs)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(result, expected, tolerance, tolerance, strict=True)
        else:
            np.testing.assert_array_equal(result, expected, strict=True)

    return compare


def lists(draw, count, low, high):
    return draw(st.lists(st.integers(low, high), min_size=count, max_size=count))


def pick(draw, *choices):
    return draw(st.sampled_from(choices))


@seeded
@given(st.data())
def test_convolutions(check, data):
    axes, groups = pick(data.draw, 1, 2, 2, 3), pick(data.draw, 1, 2)
    operator = pick(data.draw, "Conv", "ConvTranspose")
    kernel, strides = lists(data.draw, axes, 2, 3), lists(data.draw, axes, 1, 2)
    explicit = (
        f"pads = {lists(data.draw, 2 * axes, 0, 2)}, dilations = {lists(data.draw, axes, 1, 2)}"
    )
    automatic = [f'auto_pad = "{name}"' for name in ("SAME_UPPER", "SAME_LOWER", "VALID")]
    padding = pick(data.draw, explicit, explicit, *automatic)
    check(
        f"y = {operator}<group = {groups}, strides = {strides}, {padding}>(x, w, b)",
        {"x": normal(2, 4, *lists(data.draw, axes, 5, 8))},
        w=normal(4, 4 // groups, *kernel),
        b=normal(4),
    )


@seeded
@given(st.data())
def test_pooling(check, data):
    axes, operator = pick(data.draw, 1, 2, 3), pick(data.draw, "MaxPool", "AveragePool", "LpPool")
    attributes = f"""kernel_shape = {lists(data.draw, axes, 2, 3)},
        strides = {lists(data.draw, axes, 1, 3)}, pads = {lists(data.draw, 2 * axes, 0, 1)},
        dilations = {lists(data.draw, axes, 1, 2)}, ceil_mode = {pick(data.draw, 0, 1)}"""
    if operator == "AveragePool":
        attributes += f", count_include_pad = {pick(data.draw, 0, 1)}"
    check(f"y = {operator}<{attributes}>(x)", {"x": normal(2, 3, *lists(data.draw, axes, 5, 9))})


@seeded
@given(st.data())
def test_resizing(check, data):
    mode = pick(data.draw, "nearest", "linear", "cubic")
    places = pick(data.draw, "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    rounding = pick(data.draw, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    # ONNX Runtime finds positions in float32, which is exact only for ratios such as these.
    scales = [1, 1, *(pick(data.draw, 0.25, 0.5, 1, 2, 4) for _ in range(2))]
    assume(mode != "nearest" or places != "align_corners")
    check(
        f"""y = Resize<mode = "{mode}", coordinate_transformation_mode = "{places}",
                       nearest_mode = "{rounding}">(x, "", scales)""",
        {"x": normal(1, 2, 8, 12)},
        scales=np.float32(scales),
    )


@seeded
@given(st.data())
def test_slices(check, data):
    starts, ends = lists(data.draw, 2, -7, 7), lists(data.draw, 2, -7, 7)
    steps = [pick(data.draw, -3, -1, 1, 2) for _ in range(2)]
    weights = {"starts": starts, "ends": ends, "axes": [-1, 0], "steps": steps}
    check("y = Slice(x, starts, ends, axes, steps)", {"x": normal(5, 2, 6)}, **weights)


@seeded
@given(st.data())
def test_grid_sampling(check, data):
    attributes = f"""mode = "{pick(data.draw, "linear", "nearest")}",
        padding_mode = "{pick(data.draw, "zeros", "border", "reflection")}",
        align_corners = {pick(data.draw, 0, 1)}"""
    axes = pick(data.draw, 2, 3)
    inputs = {"x": normal(2, 3, *lists(data.draw, axes, 2, 5)), "g": normal(2, *[4] * axes, axes)}
    check(f"y = GridSample<{attributes}>(x, g)", inputs)


def test_corners_align_at_any_scale(check):
    nodes = (
        'y = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, "", s)'
    )
    check(nodes, {"x": normal(1, 2, 7, 5)}, s=np.float32([1, 1, 0.5, 1.5]))


def test_capped_attention_stays_causal(check):
    check("y = Attention<softcap = 1.0, is_causal = 1>(x, x, x)", {"x": normal(1, 2, 5, 8)}, 23)


@pytest.mark.parametrize("length", [2, 5])
def test_compress_with_a_condition_of_another_length(check, length):
    check("y = Compress<axis = 0>(x, c)", {"x": normal(3, 2), "c": np.arange(length) != 0})


EMPTY = {
    "element-wise": "y = Add(x, x)",
    "matrix product with no rows": "y = MatMul(x, w)",
    "matrix product with no terms": "t = Transpose(x) y = MatMul(t, x)",
    "join": "c = Concat<axis = 0>(x, w, x) y = Neg(c)",
    "sum": "y = ReduceSum(x, first)",
    "softmax": "y = Softmax(x)",
    "gather": "s = Shape(x) i = Slice(s, first, first) y = Gather(w, i)",
    "padding": "y = Pad(x, pads)",
    "normalization": "s = ReduceSum<keepdims = 0>(w, first) y = LayerNormalization(x, s)",
}


@pytest.mark.parametrize("name", EMPTY)
def test_empty_tensors(check, name):
    check(EMPTY[name], {"x": normal(0, 3)}, w=normal(3, 3), first=[0], pads=[1, 0, 1, 0])


OLD = [
    (7, "y = Upsample<scales = [1.0, 1.0, 2.0, 3.0]>(x)"),
    (9, 'y = Upsample<mode = "linear">(x, scales)'),
    (10, "y = Resize(x, scales)"),
    (9, "y = Slice<starts = [1], ends = [-1], axes = [3]>(x)"),
    (10, "y = Clip<min = -0.5, max = 0.25>(x)"),
    (10, "y = Pad<pads = [0,0,1,0,0,0,0,2], value = 2.0>(x)"),
    (9, "v, y = TopK<k = 2>(x)"),
    (11, "y = Softmax<axis = 2>(x)"),
    (11, "a, y = Split<axis = 2, split = [1, 3]>(x)"),
    (11, "u = Unsqueeze<axes = [0, -1]>(x) y = Squeeze<axes = [0]>(u)"),
    (12, "y = ReduceSum<axes = [1, -1], keepdims = 0>(x)"),
    (17, "y = ReduceMean<axes = [2]>(x)"),
]


@pytest.mark.parametrize(("opset", "nodes"), OLD)
def test_earlier_opsets(check, opset, nodes):
    check(nodes, {"x": normal(2, 3, 4, 5)}, opset, scales=np.float32([1, 1, 2, 2]))


HALF = [
    "y = Conv<pads = [1,1,1,1]>(x, w)",
    "y = MatMul(x, x)",
    "y = Softmax(x)",
    'y = Gelu<approximate = "tanh">(x)',
    "y = LayerNormalization(x, row, row)",
    "y = AveragePool<kernel_shape = [3,3], strides = [2,2], ceil_mode = 1>(x)",
    "y = ReduceL2(x)",
    'y = Resize<mode = "cubic">(x, "", scales)',
    'y = Einsum<equation = "bcij,bckj->bik">(x, x)',
]


@pytest.mark.parametrize("nodes", HALF)
def test_float16(check, nodes):
    x, w, row = (normal(*shape, dtype=np.float16) for shape in [(2, 3, 8, 8), (4, 3, 3, 3), (8,)])
    check(nodes, {"x": x}, tolerance=1e-2, w=w, row=row, scales=np.float32([1, 1, 2, 2]))


@pytest.mark.parametrize("terms", [3, 256, 1500])
def test_integer_products_are_exact(open_model, terms):
    random = np.random.default_rng(0)
    a = random.integers(240, 256, (5, terms), np.uint8)
    b = random.integers(110, 128, (terms, 7), np.int8)
    zeros = {"az": np.uint8(1), "bz": np.int8(-128)}
    model = declare(
        parse("g () => (y) { y = MatMulInteger(a, b, az, bz) }", b=b, **zeros), {"a": a}
    )
    expected = (a.astype(np.int32) - 1) @ (b.astype(np.int32) + 128)
    np.testing.assert_array_equal(open_model(model).run({"a": a})[0], expected, strict=True)


def test_integer_convolutions_are_exact(check):
    random = np.random.default_rng(0)
    x, w = (random.integers(0, 256, shape, np.uint8) for shape in [(1, 24, 20, 20), (32, 24, 3, 3)])
    check("y = ConvInteger(x, w)", {"x": x}, w=w)


def test_shape_arithmetic_leaves_no_node(open_model):
    text = """g (float[A,B,C] x) => (y) {
        s = Shape(x)
        a = Gather(s, zero)
        b = Gather(s, one)
        rows = Mul(a, b)
        shape = Concat<axis = 0>(rows, rest)
        r = Reshape(x, shape)
        y = Relu(r)
    }"""
    session = open_model(parse(text, zero=[0], one=[1], rest=[-1]))
    for x in (normal(2, 3, 4), normal(5, 1, 2)):
        np.testing.assert_array_equal(session.run({"x": x})[0], x.reshape(-1, x.shape[2]).clip(0))
        assert [route.operator for route in session.explain({"x": x}).routes] == ["ActivationRelu"]


def test_shapes_and_branches_follow_the_data(open_model):
    text = """g (float[4] x, float[4] gate) => (y) {
        e = Exp(gate)
        keep = Greater(e, one)
        total = ReduceSum<keepdims = 0>(e)
        large = Greater(total, ten)
        kept = Compress(x, keep)
        y = If(large) <then_branch = t () => (p) { p = Neg(kept) },
                       else_branch = f () => (q) { q = Identity(kept) }>
    }"""
    session, x = open_model(parse(text, one=np.float32(1), ten=np.float32(10))), normal(4)
    for gate, sign in [([1, -1, 1, -1], 1), ([-1, 5, -1, -1], -1), ([-1, -1, -1, -1], 1)] * 2:
        inputs = {"x": x, "gate": np.float32(gate)}
        np.testing.assert_array_equal(session.run(inputs)[0], sign * x[inputs["gate"] > 0])
        assert not session.explain(inputs).specialized_inputs


@seeded
@given(st.data())
def test_nonzero(check, data):
    x = normal(*lists(data.draw, pick(data.draw, 1, 2, 3), 1, 20))
    check("y = NonZero(x)", {"x": x * (x > pick(data.draw, -9, 0, 1, 9))})


def test_functions_with_attributes(open_model):
    text = """g (float[5] x) => (y) { a = local.Leak<slope = 0.5>(x) y = local.Leak(a) }
    <domain: "local", opset_import: ["": 21]>
    Leak <slope: float = 0.25> (v) => (w) { w = LeakyRelu<alpha: float = @slope>(v) }"""
    x = normal(5)
    np.testing.assert_array_equal(open_model(parse(text)).run({"x": x})[0], np.maximum(x, x / 8))
