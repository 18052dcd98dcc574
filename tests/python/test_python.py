"""The Python package."""

import json
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import portml as pml
import pytest
from onnx_support import normal, parse, save


@pytest.fixture(scope="module")
def device():
    return pml.Device(["cpu"])


@pytest.fixture
def session(tmp_path, device):
    text = """g (float[N,3] x, int32[] k) => (float[N,3] y, bool[N,3] positive) {
        f = Cast<to = 1>(k)
        y = Mul(x, f)
        positive = Greater(y, zero)
    }"""
    return pml.Session(save(tmp_path, parse(text, zero=np.float32(0))), device=device)


def test_providers_list_their_adapters(device):
    cpu = next(provider for provider in pml.providers() if provider.name == "cpu")
    assert (cpu.error, cpu.version, cpu.adapters[0].kind) == (None, pml.__version__, "cpu")
    assert np.float16 in cpu.adapters[0].data_types
    assert device.adapters == cpu.adapters


def test_a_provider_that_cannot_load_says_why(build, tmp_path):
    manifest = json.loads((build / "share/portml/providers.d/cpu.json").read_text())
    (tmp_path / "m.json").write_text(
        json.dumps(manifest | {"name": "b", "library_path": "./no.so"})
    )
    broken = next(item for item in pml.providers([tmp_path / "m.json"]) if item.name == "b")
    assert not broken.adapters
    assert "no.so" in broken.error


def test_bad_devices():
    with pytest.raises(pml.Error, match="nonesuch"):
        pml.Device(["nonesuch"])
    with pytest.raises(pml.Error, match="colour"):
        pml.Device(["cpu"], options={"cpu.colour": "red"})


def test_ports(session):
    assert session.inputs == (pml.Port("x", np.float32, ("N", 3)), pml.Port("k", np.int32, None))
    assert session.outputs[1] == pml.Port("positive", np.bool_, ("N", 3))


X = normal(4, 3)
UNALIGNED = np.frombuffer(b"." + X.tobytes(), np.float32, offset=1).reshape(4, 3)
FORMS = {
    "dense": X,
    "column-major": np.asfortranarray(X),
    "strided": np.repeat(X, 2, 0)[::2],
    "big-endian": X.astype(">f4"),
    "unaligned and read-only": UNALIGNED,
    "list": X.tolist(),
}


@pytest.mark.parametrize("form", FORMS)
def test_inputs_in_any_form(session, form):
    y, positive = session.run({"x": FORMS[form], "k": 2})
    np.testing.assert_array_equal(y, X * 2, strict=True)
    np.testing.assert_array_equal(positive, X > 0, strict=True)


def test_results_belong_to_the_caller(session):
    first = session.run({"x": X, "k": 1})[0]
    session.run({"x": X, "k": 5})
    np.testing.assert_array_equal(first, X)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"x": X}, "input 'k' is missing"),
        ({"x": X, "K": 1}, "there is no input 'K'"),
        ({"x": X.astype(np.float64), "k": 1}, "'x' is float64, but the model takes float32"),
        ({"x": X, "k": 1.5}, "'k' is float64, but the model takes int32"),
        ({"x": X.T, "k": 1}, "'x' has size 4 on axis 1, but the model takes 3"),
        ({"x": X[0], "k": 1}, "'x' has rank 1"),
        ({"x": X, "k": [1, 2]}, r"Mul node 'y': shapes \[4,3\] and \[2\] do not broadcast"),
    ],
)
def test_bad_inputs(session, inputs, message):
    with pytest.raises(pml.InvalidArgumentError, match=message):
        session.run(inputs)
    assert session.run({"x": X, "k": 1})[0].shape == X.shape


def test_values_that_fit_no_tensor(session):
    with pytest.raises(TypeError, match="complex64"):
        session.run({"x": X.astype(np.complex64), "k": 1})
    with pytest.raises(OverflowError):
        session.run({"x": X, "k": 2**40})


def echo(device, dtype, value):
    """The value, through a graph that takes `dtype`."""
    builder = pml.Builder(device)
    x = builder.input("x", dtype, np.shape(value))
    return builder.compile({"y": builder.node("Identity", x)}).run({"x": value})[0]


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        (np.uint8, [np.array([300, -1])]),
        (np.uint8, [np.int64(-1)]),
        (np.int8, (np.array([128], np.uint8),)),
        (np.int8, bytearray([200])),
        (np.int32, memoryview(np.array([2**31]))),
        (np.uint16, range(65535, 65537)),
        (np.int64, [2**63]),
        (np.int64, [2**63, 1]),
        (np.uint64, [2**63, -1]),
        (np.float16, [np.nan, 70000]),
        (np.float16, [np.array([70000])]),
        (np.float32, [np.array([np.inf, -1e39])]),
    ],
)
def test_numbers_never_wrap_or_overflow(device, dtype, value):
    with pytest.raises(pml.OutOfRangeError, match=r"input 'x': .* does not fit"):
        echo(device, dtype, value)
    builder = pml.Builder(device)
    with pytest.raises(pml.OutOfRangeError):
        builder.input("x", dtype, (1,)) + value


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        (np.uint8, [np.array([255, 0])], [[255, 0]]),
        (np.uint64, [2**64 - 1, 1], [2**64 - 1, 1]),
        (np.int64, [np.uint64(2**60 + 1), np.int64(-1)], [2**60 + 1, -1]),
        (np.float16, [65504, -np.inf, 1e-30, 0.1], [65504, -np.inf, 0, np.float16(0.1)]),
        (np.bool_, np.array([0, 255, 2], np.uint8).view(bool), [0, 1, 1]),
        (np.int32, np.ma.array([1, 2], np.int32), [1, 2]),
    ],
)
def test_numbers_that_fit_arrive(device, dtype, value, expected):
    assert echo(device, dtype, value).tolist() == expected


def test_masks_are_not_dropped(device):
    masked = np.ma.array([1, 2], np.int32, mask=[0, 1])
    for value in (masked, [masked]):
        with pytest.raises(pml.InvalidArgumentError, match="masked"):
            echo(device, np.int32, value)


@pytest.mark.parametrize(
    "x", [np.float32([0.5, -1, 2, 0, -0.0, np.nan]), np.int64([256, 0, 2**32]), np.uint8([7, 0])]
)
def test_a_cast_to_bool_tests_for_zero(device, x):
    builder = pml.Builder(device)
    value = builder.input("x", x.dtype, x.shape)
    cast = builder.node("Cast", value, output=pml.Tensor(bool, x.shape))
    for result in builder.compile({"a": value.astype(bool), "b": cast}).run({"x": x}):
        np.testing.assert_array_equal(result, x.astype(bool))


@pytest.mark.parametrize(
    ("dtype", "operator", "fields"),
    [
        ("f4", "ActivationLeakyRelu", {"alpha": 1e39}),
        ("f4", "Abs", {"scale_bias": (1, -1e39)}),
        ("f4", "Resample", {"interpolation_mode": "linear", "scales": [1e39]}),
        ("f2", "Clip1", {"min_max_data_type": "f2", "min": 0, "max": 70000}),
        ("u1", "Clip1", {"min_max_data_type": "u1", "min": np.int64(-1), "max": 1}),
        ("i8", "Clip", {"min": 0, "max": 2**24 + 1}),
        (
            "f4",
            "CumulativeSummation",
            {"axis": 0, "axis_direction": "increasing", "exclusive": "no"},
        ),
    ],
)
def test_fields_never_change_a_value(device, dtype, operator, fields):
    builder = pml.Builder(device)
    with pytest.raises(pml.InvalidArgumentError, match="cannot be"):
        builder.node(operator, builder.input("x", dtype, (2,)), **fields)


def test_inputs_are_not_copied_and_nothing_leaks(session):
    inputs = {"x": np.ones((100000, 3), np.float32), "k": np.array(1, np.int32)}
    before = sys.getrefcount(inputs["x"])
    tracemalloc.start()
    for _ in range(200):
        session.run(inputs)
    left, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.3 * inputs["x"].nbytes
    assert left < 3000
    after = sys.getrefcount(inputs["x"])
    assert after == before


def test_threads_share_a_session(session):
    def check(rows):
        return np.array_equal(session.run({"x": normal(rows, 3), "k": 2})[0], normal(rows, 3) * 2)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(check, list(range(20)) * 10))


def test_other_threads_run_meanwhile(session):
    """With switches off, the other thread can start only if a run gives up the GIL."""
    inputs, go, ran = {"x": np.ones((100000, 3), np.float32), "k": 1}, threading.Event(), []
    thread = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    thread.start()
    go.set()
    for _ in range(10000):
        if not ran:
            session.run(inputs)
    seen = list(ran)
    sys.setswitchinterval(interval)
    thread.join()
    assert seen


def test_inner_values_as_outputs(tmp_path, device):
    path = save(tmp_path, parse("g (float[4,3] x) => (y) { a = Neg(x) y = Relu(a) }"))
    session = pml.Session(path, device=device, outputs=["a"])
    np.testing.assert_array_equal(session.run({"x": X})[0], -X)
    routes = session.explain({"x": X}).routes
    assert [(route.operator, route.provider) for route in routes] == [("Negate", "cpu")]
    with pytest.raises(pml.NotFoundError, match="'b'"):
        pml.Session(path, device=device, outputs=["b"])


def test_builder_arithmetic_and_views(device):
    builder, w = pml.Builder(device), normal(3, 5)
    x = builder.input("x", np.float32, (4, 3))
    y = (1 - (x @ w) / 2).transpose((1, 0)).reshape((20,))
    graph = builder.compile({"y": y, "z": (X * -x).astype(np.float64)})
    results = graph.run({"x": X})
    np.testing.assert_allclose(results[0], (1 - X @ w / 2).T.ravel(), atol=1e-6, strict=True)
    np.testing.assert_array_equal(results[1], (X * -X).astype(np.float64), strict=True)
    with pytest.raises(pml.InvalidArgumentError, match=r"takes float32 of shape \(4, 3\)"):
        graph.run({"x": X[:2]})


def test_builder_fields_of_every_kind(device):
    builder, image = pml.Builder(device), normal(1, 1, 4, 4)
    x = builder.input("x", np.float32, image.shape)
    leaky = pml.Activation("ActivationLeakyRelu", alpha=0.5)
    half = pml.Tensor(np.float32, (1, 1, 2, 4))
    halves = builder.node_outputs("Split", x, outputs=[half, half], axis=2)
    pairs = [
        (
            builder.node("Convolution", x, [[[[2]]]], strides=(2, 2), fused_activation=leaky),
            np.maximum(2 * image, image)[..., ::2, ::2],
        ),
        (builder.node("Abs", x, scale_bias=(2, 1)), abs(2 * image + 1)),
        (builder.node("Clip1", x, min_max_data_type="f4", min=0, max=1), image.clip(0, 1)),
        (builder.node("Reduce", x, function="max", axes=[3]), image.max(3, keepdims=True)),
        (builder.node("Join", *halves[::-1], axis=2), np.roll(image, 2, 2)),
        (builder.node_outputs("TopK", x, axis=3, k=1)[1], image.argmax(3, keepdims=True)),
        (
            builder.node("Upsample2D", x, scale_size=(2, 1), interpolation_mode="nearest_neighbor"),
            image.repeat(2, 3),
        ),
    ]
    graph = builder.compile({str(index): value for index, (value, _) in enumerate(pairs)})
    for result, (_, expected) in zip(graph.run({"x": image}), pairs, strict=True):
        np.testing.assert_allclose(result, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("operator", "fields", "message"),
    [
        ("Relu", {}, "did you mean ActivationRelu"),
        ("Reduce", {"axes": [0]}, "needs its field 'function'"),
        ("Reduce", {"axes": [0], "function": "mean"}, "one of .*'average'"),
        ("Reduce", {"axes": [-1], "function": "sum"}, r"axes cannot be \[-1\]"),
        ("Reduce", {"axes": [7], "function": "sum"}, "Reduce.*7"),
        ("Abs", {"colour": 1}, "no field 'colour'"),
        ("Slice", {"offsets": [0, 0], "sizes": [1], "strides": [1]}, "offsets has length 2"),
    ],
)
def test_bad_nodes(device, operator, fields, message):
    builder = pml.Builder(device)
    with pytest.raises(pml.Error, match=message):
        builder.node(operator, builder.input("x", np.float32, (4, 3)), **fields)


LONG_ROWS = {
    "noise": lambda n: normal(2, n),
    "ties": lambda n: np.round(normal(2, n)).astype(np.int8),
    "rising": lambda n: np.arange(2 * n).reshape(2, n),
    "falling": lambda n: -np.arange(2 * n, dtype=np.float64).reshape(2, n),
}


@pytest.mark.parametrize("kind", LONG_ROWS)
@pytest.mark.parametrize(("length", "k"), [(32768, 1), (100003, 10), (200001, 130)])
def test_top_k_of_rows_that_go_by_in_pieces(device, kind, length, k):
    builder, x = pml.Builder(device), LONG_ROWS[kind](length)
    columns = builder.input("x", x.dtype, x.T.shape).transpose((1, 0))
    values, indices = builder.node_outputs("TopK", columns, axis=1, k=k)
    results = builder.compile({"values": values, "indices": indices}).run({"x": x.T})
    expected = np.argsort(-x, axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(results[1], expected)
    np.testing.assert_array_equal(results[0], np.take_along_axis(x, expected, 1))


def test_a_built_graph_is_a_model_for_the_command(device, portml, tmp_path):
    builder = pml.Builder(device)
    graph = builder.compile({"y": builder.input("x", np.float32, X.shape) + 1})
    (tmp_path / "graph.json").write_text(graph.to_json())
    np.save(tmp_path / "x.npy", X)
    portml("run", "graph.json", "--input", "x=x.npy", "--output-dir", ".", cwd=tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), X + 1)
