"""Stock ONNX Runtime with PortML's plugin execution provider."""

import collections
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest
import test_onnx_indices as indices
from onnx_support import (
    assert_close,
    normal,
    parse,
    plugin_library,
    published,
    reference_session,
    save,
    sentences,
)


@pytest.fixture(scope="session")
def devices():
    ort.register_execution_provider_library("PortML", plugin_library())
    return [device for device in ort.get_ep_devices() if device.ep_name == "PortML"]


@pytest.fixture
def open_session(devices, tmp_path):
    def open_with(path, **settings):
        options = ort.SessionOptions()
        options.add_provider_for_devices(devices, {"providers": "cpu"} | settings)
        options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
        return ort.InferenceSession(path, options, enable_fallback=False)

    return open_with


@pytest.fixture
def check(open_session):
    """Compares each run with ONNX Runtime's own, and counts what ran: PortML, or an operator."""

    def run(path, *feeds, **settings):
        session, reference = open_session(path, **settings), reference_session(path)
        for inputs in feeds:
            assert_close(session.run(None, inputs), reference.run(None, inputs))
        events = json.loads(Path(session.end_profiling()).read_text())
        nodes = {item["name"]: item["args"] for item in events if item["cat"] == "Node"}
        return collections.Counter(
            "PortML" if node["provider"] == "PortML" else node["op_name"] for node in nodes.values()
        )

    return run


@pytest.mark.parametrize("source", indices.SOURCES)
@pytest.mark.parametrize("name", ["Gather", "ScatterND"])
def test_an_index_out_of_range_names_its_node(open_session, tmp_path, provider, name, source):
    path = save(tmp_path, indices.model_of(name, indices.SOURCES[source]))
    session = open_session(path, providers=provider, fallback="0")
    indices.assert_bounds_hold(lambda inputs: session.run(None, inputs), name, path, Exception)


def test_resnet50_is_one_partition(check, provider):
    inputs = {"image": normal(1, 3, 224, 224)}
    assert check(published("resnet50"), inputs, providers=provider, fallback="0") == {"PortML": 1}


def test_minilm_with_changing_shapes(check, provider):
    feeds = [sentences([9], 9), sentences([12, 5], 12), sentences([4], 9)]
    assert check(published("minilm"), *feeds, providers=provider, fallback="0") == {"PortML": 1}


def test_an_operator_that_portml_lacks_is_left(check, provider, tmp_path):
    text = """g (float[N,3,3] x) => (float[N,3,3] y) {
        a = MatMul(x, w)
        d = Det(a)
        s = Tanh(a)
        u = Unsqueeze(d, axes)
        y = Mul(s, u)
    }"""
    path = save(tmp_path, parse(text, w=normal(3, 3), axes=[1, 2]))
    feeds = [{"x": normal(count, 3, 3)} for count in (2, 5, 2)]
    assert check(path, *feeds, providers=provider) == {"PortML": 2, "Det": 1}


def test_only_the_heaviest_of_very_many_groups_are_taken(check, tmp_path):
    steps = " ".join(f"n{i} = Neg(v{i}) v{i + 1} = com.microsoft.Gelu(n{i})" for i in range(300))
    text = f"g (float[2,3] v0) => (float[2,3] y) {{ {steps} m = MatMul(v300, w) y = Add(m, v0) }}"
    ran = check(save(tmp_path, parse(text, w=normal(3, 3))), {"v0": normal(2, 3)})
    assert ran == {"PortML": 256, "Gelu": 300, "Neg": 45}


def test_shapes_that_data_decides_are_left(check, tmp_path):
    text = """g (float[8] x) => (int64[1,M] y) {
        r = Relu(x)
        n = NonZero(r)
        y = Add(n, n)
    }"""
    feeds = [{"x": normal(8)}, {"x": -normal(8)}, {"x": np.zeros(8, np.float32)}]
    assert check(save(tmp_path, parse(text)), *feeds) == {"PortML": 2, "NonZero": 1}


def test_an_unsupported_attribute_or_type_is_left(check, tmp_path):
    text = """g (float[2,1,3] x) => (float[2,1,1,3] y) {
        r = RNN<hidden_size = 3, clip = 0.5>(x, w, w)
        s = Cast<to = 8>(r)
        f = Cast<to = 1>(s)
        y = Neg(f)
    }"""
    counts = check(save(tmp_path, parse(text, w=normal(1, 3, 3))), {"x": normal(2, 1, 3)})
    assert counts == {"RNN": 1, "Cast": 2, "PortML": 1}


def test_branches_run_on_portml_with_outer_values(check, tmp_path):
    text = """g (float[3] x, bool c) => (float[3] y) {
        a = Exp(x)
        b = If(c) <then_branch = t () => (float[3] p) { p = Mul(a, w) },
                   else_branch = e () => (float[3] q) { q = Sub(w, x) }>
        y = Add(a, b)
    }"""
    feeds = [{"x": normal(3), "c": np.array(choice)} for choice in (True, False)]
    assert set(check(save(tmp_path, parse(text, w=normal(3, seed=1))), *feeds)) == {"If", "PortML"}


def test_an_initializer_can_be_overridden(check, tmp_path):
    model = parse("g (float[3] x, float[3] w) => (float[3] y) { y = Mul(x, w) }", w=normal(3))
    feeds = [{"x": normal(3)}, {"x": normal(3), "w": normal(3, seed=1)}]
    assert check(save(tmp_path, model), *feeds) == {"PortML": 1}


NEGATION = parse("g (float[N] x) => (float[N] y) { y = Neg(x) }").SerializeToString()


def test_threads_share_a_session(open_session):
    session = open_session(NEGATION, variant_limit="2", threads="1")

    def negates(size):
        return np.array_equal(session.run(None, {"x": normal(size)})[0], -normal(size))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(negates, list(range(10)) * 10))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("providers", "nonesuch"),
        ("fallback", "maybe"),
        ("variant_limit", "-1"),
        ("exact_shapes", "always"),
        ("colour", "colour"),
    ],
)
def test_bad_options_are_named(open_session, key, value):
    with pytest.raises(Exception, match=f"PortML.*{value}"):
        open_session(NEGATION, **{key: value})
