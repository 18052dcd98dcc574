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


@settings(seeded, max_examples=150)
@given(st.data())
def test_nearest_resizing_picks_the_same_elements(check, data):
    places = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"]
    places = pick(data.draw, *places, "asymmetric", "tf_half_pixel_for_nn")
    rounding = pick(data.draw, "floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    attributes = f'<coordinate_transformation_mode = "{places}", nearest_mode = "{rounding}">'
    opset, node = pick(
        data.draw,
        (10, "(x, scales)"),
        (19, f'{attributes}(x, "", scales)'),
        (19, f'{attributes}(x, "", "", sizes)'),
    )
    scales = [1, 1, *(pick(data.draw, 0.3, 1 / 3, 0.6, 0.7, 1.2, 1.7, 3) for _ in range(2))]
    check(
        f"y = Resize{node}",
        {"x": normal(2, 2, *lists(data.draw, 2, 5, 30))},
        opset,
        scales=np.float32(scales),
        sizes=[2, 2, *lists(data.draw, 2, 2, 40)],
    )


@seeded
@given(st.data())
def test_attention(check, data):
    queries, keys = lists(data.draw, 2, 1, 5)
    cache = pick(data.draw, "", ", past, past", ', "", "", counts')
    attributes = f"""is_causal = {pick(data.draw, 0, 1)}, softcap = {pick(data.draw, 0.0, 2.0)},
        left_window_size = {pick(data.draw, -1, 0, 1)},
        right_window_size = {pick(data.draw, -1, 0, 1)},
        qk_matmul_output_mode = {pick(data.draw, 0, 1, 3)}"""
    outputs = pick(data.draw, "y, a, b", "c, a, b, y")
    if "past" not in cache:
        outputs = outputs.replace("a, b", '"", ""')
    given_mask = pick(data.draw, "mask", '""')
    mask = normal(queries, keys + 2 * ("past" in cache))
    check(
        f"{outputs} = Attention<{attributes}>(q, k, k, {given_mask}{cache})",
        {"q": normal(2, 4, queries, 4), "k": normal(2, 2, keys, 4)},
        25,
        mask=pick(data.draw, mask, mask > 0),
        past=normal(2, 2, 2, 4),
        counts=lists(data.draw, 2, 0, keys),
    )


def tokens(*values):
    return np.float32(values).reshape(1, 1, -1, 1)


def body_giving(output):
    return f"<body = b (int64 i, bool c, v) => (c, v, {output}) {{ s = Gather(v, j) }}>"


RAMP, FLAT = np.float32([1, 2, 3, 4]), np.full((1, 1, 4, 6), 100, np.uint8)
# The opset, nodes that compute y, their inputs, and y.
VALUES = {
    "attention in a window": (
        25,
        "y = Attention<is_causal = 1, left_window_size = 1>(z, z, v)",
        {"z": tokens(0, 0, 0, 0), "v": tokens(*RAMP)},
        tokens(1, 1.5, 2.5, 3.5),
    ),
    "attention after a padded cache": (
        24,
        'y = Attention<is_causal = 1>(q, k, v, "", "", "", n)',
        {"q": tokens(0), "k": tokens(0, 0, 0, 0), "v": tokens(*RAMP), "n": np.array([3])},
        tokens(2),
    ),
    "attention's scores before the mask": (
        23,
        'a, "", "", y = Attention<qk_matmul_output_mode = 1>(q, k, k, m)',
        {"q": tokens(1), "k": tokens(1, 2), "m": np.float32([[10, 20]])},
        [[[[1, 2]]]],
    ),
    "norms of any size": (
        22,
        "y = LpNormalization(x)",
        {"x": np.float32([[1e-24, 1e-24], [3e37, 4e37], [0, 0]])},
        [[0.5**0.5] * 2, [0.6, 0.8], [0, 0]],
    ),
    "a tiny norm in float64": (
        22,
        "y = LpNormalization<p = 1>(x)",
        {"x": np.array([1e-200, 3e-200])},
        [0.25, 0.75],
    ),
    "a deviation as small as its epsilon": (
        13,
        "y = MeanVarianceNormalization<axes = [0]>(x)",
        {"x": np.float32([-1e-9, 1e-9])},
        [-0.5, 0.5],
    ),
    "sizes from scales": (
        19,
        'r = Resize(x, "", s) y = Shape(r)',
        {"x": normal(10, 640), "s": np.float32([0.7, 0.7])},
        [7, 448],
    ),
    "the first Resize": (10, "y = Resize(x, s)", {"x": RAMP, "s": np.float32([0.6])}, [1, 3]),
    "a flat image of integers": (
        19,
        'y = Resize<mode = "linear">(x, "", "", s)',
        {"x": FLAT, "s": np.array([1, 1, 5, 9])},
        np.full((1, 1, 5, 9), 100),
    ),
    "a long range of float16": (
        27,
        "y = Range(a, b, c)",
        {"a": np.float16(0), "b": np.float16(4096), "c": np.float16(1)},
        np.arange(4096).astype(np.float16),
    ),
    "quantizing in float16": (
        23,
        "y = QuantizeLinear<precision = 10>(x, s)",
        {"x": np.float32([100.51]), "s": np.float32(1)},
        [100],
    ),
    "a norm in float64": (
        23,
        "y = RMSNormalization<stash_type = 11>(x, s)",
        {"x": np.float32([1e30, -1e30]), "s": np.float32([1, 2])},
        [1, -2],
    ),
    "a mean whose sum overflows": (13, "y = Mean(x, x)", {"x": np.float16([6e4])}, [6e4]),
    **{
        f"a loop of no steps, with {output}": (
            21,
            f'a, y = Loop(n, "", x) {body_giving(output)}',
            {"n": np.array(0), "x": RAMP, "j": np.array([0, 1, 9])},
            np.zeros((0, 3)),
        )
        for output in ("float[3] s", "s")
    },
    "a scan of no steps": (
        21,
        """y = Scan<num_scan_inputs = 1, scan_output_axes = [1],
                    body = b (v) => (s) { s = Concat<axis = 0>(v, v) }>(x)""",
        {"x": normal(0, 2)},
        np.zeros((4, 0)),
    ),
    "a loop that only its body ends": (
        21,
        """y = Loop("", "", x) <body = b (int64 i, bool c, v) => (d, w) {
            d = Less(i, n) w = Add(v, v) }>""",
        {"n": np.array(1), "x": RAMP},
        4 * RAMP,
    ),
}


@pytest.mark.parametrize("name", VALUES)
def test_known_values(tmp_path, name):
    opset, nodes, inputs, expected = VALUES[name]
    model = declare(parse(f"g () => (y) {{ {nodes} }}", opset), inputs)
    (result,) = pml.Session(save(tmp_path, model), device=pml.Device(["cpu"])).run(inputs)
    assert result.shape == np.shape(expected)
    np.testing.assert_allclose(result, expected, 1e-6)


@pytest.mark.parametrize(("shape", "axis"), [((3, 5), 1), ((70, 3), 0), ((2, 70000), 1)])
def test_log_softmax_keeps_a_logarithm_near_zero(tmp_path, provider, shape, axis):
    x = np.moveaxis(normal(*shape) - 30, axis, 1)
    x[:, -1] = 0
    x[0, 0] = 0
    expected = x - np.log1p(np.exp(x[:, :-1].astype(np.float64)).sum(1, keepdims=True))
    inputs = {"x": np.moveaxis(x, 1, axis).copy()}
    model = declare(parse(f"g () => (y) {{ y = LogSoftmax<axis = {axis}>(x) }}"), inputs)
    (result,) = pml.Session(save(tmp_path, model), device=pml.Device([provider])).run(inputs)
    np.testing.assert_allclose(np.moveaxis(result, axis, 1), expected, 1e-4)


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (13, "y = Sign(x)"),
        (13, "y = Clip(x)"),
        (10, "y = Clip<min = 0.0>(x)"),
        (10, "a, y = Dropout(x)"),
        (13, "e = Slice(x, first, first) y = ReduceMean(e)"),
    ],
)
def test_special_values(check, opset, nodes):
    check(nodes, {"x": np.float32([np.nan, np.inf, -np.inf, -1, 0])}, opset, first=[0])


@pytest.mark.parametrize(
    ("opset", "nodes", "named"),
    [
        (22, "y = Conv<kernel_shape = [2]>(x, x)", "kernel_shape"),
        (22, 'y = Conv<auto_pad = "VALID", pads = [1, 1]>(x, x)', "pads"),
        (22, "y = ConvTranspose<output_shape = [1, 5]>(x, x)", "output_shape"),
        (22, "y = RNN<hidden_size = 2>(x, x, x)", "hidden_size"),
        (18, "a, y = Split<axis = 1, num_outputs = 3>(x)", "num_outputs"),
        (13, "a, y = Split<axis = 1>(x)", "evenly"),
        (19, 'y = Resize(x, "", scales, sizes)', "both scales and sizes"),
        (23, "y = QuantizeLinear<output_dtype = 3>(x, one, zero)", "output_dtype"),
        (
            23,
            "y = Attention<q_num_heads = 2, kv_num_heads = 2>(heads, heads, heads)",
            "q_num_heads",
        ),
        (21, "y = ReverseSequence<batch_axis = 0>(x, sizes)", "batch axes"),
        (
            21,
            "y = Scan<num_scan_inputs = 1, scan_input_directions = [2], body = b (v) => (v) {}>(x)",
            "scan_input_directions",
        ),
    ],
)
def test_an_attribute_that_contradicts_the_inputs(open_model, opset, nodes, named):
    weights = {"scales": np.float32([1, 1, 2]), "sizes": [1, 3, 3], "heads": normal(1, 1, 2, 2)}
    weights |= {"one": np.float32(1), "zero": np.uint8(0)}
    model = parse(f"g (float[1,3,3] x) => (y) {{ {nodes} }}", opset, **weights)
    with pytest.raises(pml.InvalidArgumentError, match=named):
        open_model(model).run({"x": normal(1, 3, 3)})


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
    (
        11,
        """y = Resize<coordinate_transformation_mode = "tf_half_pixel_for_nn",
                      mode = "linear">(x, scales, scales)""",
    ),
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


@seeded
@given(st.data())
def test_suppression_of_boxes_that_lie_near_and_far(check, data):
    count, span = pick(data.draw, 1, 9, 100, 700), pick(data.draw, 0, 2, 30, 1000)
    random = np.random.default_rng(data.draw(st.integers(0, 99)))
    corners = random.uniform(-span, span, (2, count, 2)) * [1, pick(data.draw, 0, 1)]
    sides = random.uniform(0, 4, (2, count, 2)) * pick(data.draw, 0, 1, 1, -1)
    sides[0, 0] *= pick(data.draw, 1, 1, 100)
    inputs = {
        "boxes": np.float32(np.concatenate([corners, corners + sides], 2)),
        "scores": np.float32(random.permutation(6 * count).reshape(2, 3, count)),
        "most": np.int64([pick(data.draw, 5, 1000)]),
        "overlap": np.float32([pick(data.draw, 0, 0.3)]),
    }
    check("y = NonMaxSuppression(boxes, scores, most, overlap)", inputs)


def test_functions_with_attributes(open_model):
    text = """g (float[5] x) => (y) { a = local.Leak<slope = 0.5>(x) y = local.Leak(a) }
    <domain: "local", opset_import: ["": 21]>
    Leak <slope: float = 0.25> (v) => (w) { w = LeakyRelu<alpha: float = @slope>(v) }"""
    x = normal(5)
    np.testing.assert_array_equal(open_model(parse(text)).run({"x": x})[0], np.maximum(x, x / 8))
