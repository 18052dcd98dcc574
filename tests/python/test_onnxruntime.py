"""Stock ONNX Runtime with PortML's plugin execution provider."""

import collections
import json
import resource
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest
import test_onnx_blockwise as blockwise
import test_onnx_indices as indices
import test_onnx_quantized as small
from onnx_support import (
    assert_close,
    normal,
    parse,
    plugin_devices,
    published,
    reference_session,
    save,
    sentences,
)
from quantized_support import as_written, assert_within_steps, quantized


@pytest.fixture(scope="session")
def devices():
    return plugin_devices()


@pytest.fixture(params=["PortML", "PortMLResident"])
def plugin(request):
    return request.param


@pytest.fixture
def open_session(devices, plugin, tmp_path):
    def open_with(path, **settings):
        options = ort.SessionOptions()
        options.add_provider_for_devices([devices[plugin]], {"providers": "cpu"} | settings)
        options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
        return ort.InferenceSession(path, options, enable_fallback=False)

    return open_with


def what_ran(session, plugin):
    events = json.loads(Path(session.end_profiling()).read_text())
    nodes = {item["name"]: item["args"] for item in events if item["cat"] == "Node"}
    return collections.Counter(
        "PortML" if node["provider"] == plugin else node["op_name"]
        for node in nodes.values()
        if not node["op_name"].startswith("Memcpy")
    )


@pytest.fixture
def check(open_session, plugin):
    """Compares each run with ONNX Runtime's own, and counts what ran: PortML, or an operator."""

    def run(path, *feeds, **settings):
        session, reference = open_session(path, **settings), reference_session(path)
        for inputs in feeds:
            assert_close(session.run(None, inputs), reference.run(None, inputs))
        return what_ran(session, plugin)

    return run


in_host_memory = pytest.mark.parametrize("plugin", ["PortML"])
resident = pytest.mark.parametrize("plugin", ["PortMLResident"])


@pytest.mark.parametrize("source", indices.SOURCES)
@pytest.mark.parametrize("name", ["Gather", "ScatterND"])
def test_an_index_out_of_range_names_its_node(open_session, tmp_path, provider, name, source):
    path = save(tmp_path, indices.model_of(name, indices.SOURCES[source]))
    session = open_session(path, providers=provider, fallback="0")
    indices.assert_bounds_hold(lambda inputs: session.run(None, inputs), name, path, Exception)


@in_host_memory
def test_resnet50_is_one_partition(check, provider):
    inputs = {"image": normal(1, 3, 224, 224)}
    assert check(published("resnet50"), inputs, providers=provider, fallback="0") == {"PortML": 1}


def test_minilm_with_changing_shapes(check, provider):
    feeds = [sentences([9], 9), sentences([12, 5], 12), sentences([4], 9)]
    assert check(published("minilm"), *feeds, providers=provider, fallback="0") == {"PortML": 1}


@in_host_memory
@pytest.mark.parametrize("form", ["signed", "own domain", "operators", "dynamic"])
@pytest.mark.parametrize("name", small.PICTURES | small.SENTENCES)
def test_a_quantized_model_is_one_partition(open_session, plugin, tmp_path, name, form):
    model, requests = small.small_model(name)
    settings = {"requests": requests, **small.SETTINGS[form]} if form in small.SETTINGS else {}
    path = quantized(tmp_path, model, **settings)
    session, reference = open_session(path), as_written(path)
    for inputs in requests:
        assert_within_steps(session.run(None, inputs), reference.run(None, inputs), steps=2)
    assert what_ran(session, plugin) == {"PortML": 1}


@pytest.mark.parametrize("form", blockwise.FORMS, ids=str)
def test_4_bit_weights_are_one_partition(open_session, plugin, tmp_path, form):
    path, inputs = blockwise.decoder(tmp_path, form, False), {"ids": np.array([[3, 1, 4]])}
    session = open_session(path)
    assert_close(session.run(None, inputs), as_written(path).run(None, inputs))
    assert what_ran(session, plugin) == {"PortML": 1}


@in_host_memory
def test_weights_and_integers_are_dequantized_by_their_readers(open_session, tmp_path):
    text = """g (float[5, 5] x) => (float[5, 7] y) {
        q = QuantizeLinear(x, s)  d = DequantizeLinear(q, s)  n = Abs(d)
        i = com.microsoft.Inverse(n)  v = DequantizeLinear(w, s)
        a = Add(d, i)  y = MatMul(a, v) }"""
    path = save(tmp_path, parse(text, s=np.float32(0.02), w=np.int8(normal(5, 7) * 20)))
    session, inputs = open_session(path), {"x": abs(normal(5, 5))}
    assert_close(session.run(None, inputs), as_written(path).run(None, inputs))
    events = json.loads(Path(session.end_profiling()).read_text())
    *_, last = (item["args"] for item in events if item["cat"] == "Node")
    assert sorted(last["input_type_shape"], key=str) == [{"float": [5, 5]}, {"uint8": [5, 5]}]


def test_an_operator_that_portml_lacks_is_left(check, provider, tmp_path):
    text = """g (float[N,3,3] x) => (float[N,3,3] y) {
        a = MatMul(x, w)
        i = com.microsoft.Inverse(a)
        s = Tanh(a)
        y = Mul(s, i)
    }"""
    path = save(tmp_path, parse(text, w=normal(3, 3)))
    feeds = [{"x": normal(count, 3, 3, seed=1) + 3 * np.eye(3, dtype="f")} for count in (2, 5, 2)]
    assert check(path, *feeds, providers=provider) == {"PortML": 2, "Inverse": 1}


@in_host_memory
def test_only_the_heaviest_of_very_many_groups_are_taken(check, tmp_path):
    steps = " ".join(f"n{i} = Neg(v{i}) v{i + 1} = com.microsoft.Inverse(n{i})" for i in range(300))
    text = f"g (float[3,3] v0) => (float[3,3] y) {{ {steps} m = MatMul(v300, w) y = Add(m, v0) }}"
    ran = check(
        save(tmp_path, parse(text, w=normal(3, 3))),
        {"v0": normal(3, 3, seed=1) + 3 * np.eye(3, dtype="f")},
    )
    assert ran == {"PortML": 256, "Inverse": 300, "Neg": 45}


def test_shapes_that_data_decides_are_taken(check, tmp_path):
    text = """g (float[8] x) => (int64[1,M] y) {
        r = Relu(x)
        n = NonZero(r)
        y = Add(n, n)
    }"""
    feeds = [{"x": normal(8)}, {"x": -normal(8)}, {"x": np.zeros(8, np.float32)}]
    assert check(save(tmp_path, parse(text)), *feeds) == {"PortML": 1}


def test_integers_may_decide_a_shape_but_floats_may_not(check, tmp_path):
    text = """g (float[1,1,8] x, int64[1] k, float[3] scales) => (float[1,1,M] y) {
        best, places = TopK(x, k)
        wide = Resize(best, , scales)
        y = Neg(wide)
    }"""
    feeds = [
        {"x": normal(1, 1, 8), "k": np.int64([k]), "scales": np.float32([1, 1, k])}
        for k in (2, 5, 3, 8, 1)
    ]
    assert check(save(tmp_path, parse(text)), *feeds) == {"PortML": 2, "Resize": 1}


def test_an_unsupported_attribute_or_type_is_left(check, tmp_path):
    text = """g (float[2,3] x, bool training) => (float[2,3] y) <float none = {0}> {
        r = Dropout(x, none, training)
        s = Cast<to = 8>(r)
        f = Cast<to = 1>(s)
        y = Neg(f)
    }"""
    counts = check(save(tmp_path, parse(text)), {"x": normal(2, 3), "training": np.array(True)})
    assert counts == {"Dropout": 1, "Cast": 2, "PortML": 1}


def test_branches_are_taken_with_outer_values_and_their_own(check, provider, tmp_path):
    text = """g (float[N,3] x, bool c) => (float[N,3] y) {
        a = Exp(x)
        b = If(c) <then_branch = t () => (float[N,3] p) <float[3] v = {1, 2, 3}> {
                       m = Mul(a, w)
                       p = Add(m, v)
                   },
                   else_branch = e () => (float[N,3] q) <float[3] v = {4, 5, 6}> {
                       s = Sub(w, x)
                       q = Mul(s, v)
                   }>
        y = Add(a, b)
    }"""
    path = save(tmp_path, parse(text, w=normal(3, seed=1)))
    feeds = [{"x": normal(n, 3), "c": np.array(n % 2 == 0)} for n in (2, 3, 4, 5)]
    assert check(path, *feeds, providers=provider) == {"PortML": 1}


def test_a_branch_with_a_node_that_is_left_still_has_partitions(check, tmp_path):
    text = """g (float[3,3] x, bool c) => (float y) {
        y = If(c) <then_branch = t () => (float p) { m = Mul(x, w) i = com.microsoft.Inverse(m)
                                                   p = ReduceSum<keepdims = 0>(i) },
                   else_branch = e () => (float q) { q = ReduceSum<keepdims = 0>(x) }>
    }"""
    path = save(tmp_path, parse(text, w=normal(3, seed=1)))
    feeds = [{"x": normal(3, 3), "c": np.array(choice)} for choice in (True, False)]
    assert set(check(path, *feeds)) == {"If", "Inverse", "PortML"}


def test_loops_and_scans_are_taken_with_what_they_hold(check, provider, tmp_path):
    text = """g (float[N,3] x, int64 n) => (float[3] y, float[M,3] steps, float[N,3] sums) {
        s, sums = Scan(w, x) <num_scan_inputs = 1, body = b (float[3] t, float[3] row)
                              => (float[3] u, float[3] v) { u = Add(t, row) v = Neg(u) }>
        y, steps = Loop(n, , s) <body = b (int64 i, bool go, float[3] a)
                                 => (bool on, float[3] c, float[3] d) {
            on = Identity(go)
            early = Less(i, two)
            c = If(early) <then_branch = t () => (float[3] p) { p = Mul(a, w) },
                         else_branch = e () => (float[3] q) { q = Sub(s, a) }>
            d = Tanh(c)
        }>
    }"""
    path = save(tmp_path, parse(text, w=normal(3, seed=1), two=2))
    feeds = [{"x": normal(rows, 3), "n": np.array(n)} for rows, n in [(2, 5), (4, 0), (70, 1)]]
    assert check(path, *feeds, providers=provider) == {"PortML": 1}


def test_weights_large_enough_for_a_snapshot_on_disk_stay_apart(check, tmp_path):
    text = """g (float[N,129] x) => (float[N,5] y) {
        a = MatMul(x, u) b = Add(a, v) y = MatMul(b, w)
    }"""
    path = save(tmp_path, parse(text, u=normal(129, 131), v=normal(131), w=normal(131, 5)))
    assert check(path, {"x": normal(1, 129)}, {"x": normal(40, 129)}) == {"PortML": 1}


def test_an_initializer_can_be_overridden(check, tmp_path):
    model = parse("g (float[3] x, float[3] w) => (float[3] y) { y = Mul(x, w) }", w=normal(3))
    feeds = [{"x": normal(3)}, {"x": normal(3), "w": normal(3, seed=1)}]
    assert check(save(tmp_path, model), *feeds) == {"PortML": 1}


NEGATION = parse("g (float[N] x) => (float[N] y) { y = Neg(x) }").SerializeToString()


@pytest.mark.parametrize("exact", ["0", "1"])
def test_threads_share_a_session(open_session, exact):
    session = open_session(NEGATION, variant_limit="2", threads="1", exact_shapes=exact)

    def negates(size):
        return np.array_equal(session.run(None, {"x": normal(size)})[0], -normal(size))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(negates, list(range(10)) * 10))


COUNTING = parse(
    """g (float[16] x, int64 n) => (float[16] y) {
        y = Loop(n, , x) <body = b (int64 i, bool go, float[16] a) => (bool on, float[16] c) {
            on = Identity(go)
            c = Add(a, x)
        }>
    }"""
).SerializeToString()


def test_terminate_ends_its_own_run_inside_a_partition(open_session, provider):
    session, x = open_session(COUNTING, providers=provider), np.ones(16, np.float32)

    def count(steps, options=None):
        return session.run(None, {"x": x, "n": np.array(steps)}, options)[0]

    first, second = ort.RunOptions(), ort.RunOptions()
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(count, 2**62, second)
        threading.Timer(0.2, setattr, (first, "terminate", True)).start()
        try:
            with pytest.raises(Exception, match=r"PortML.*cancelled"):
                count(2**62, first)
            first.terminate = False
            assert count(3, first).tolist() == [4] * 16
            assert other.running()
        finally:
            second.terminate = True
    assert "cancelled" in str(other.exception())


@pytest.fixture
def gpu(devices):
    """The resident provider's memory, as ONNX Runtime's calls name it."""
    return "gpu", devices["PortMLResident"].memory_info(ort.OrtDeviceMemoryType.DEFAULT).device_id


def run_bound(session, place, inputs):
    binding = session.io_binding()
    for name, value in inputs.items():
        on_host = isinstance(value, np.ndarray)
        (binding.bind_cpu_input if on_host else binding.bind_ortvalue_input)(name, value)
    for port in session.get_outputs():
        binding.bind_output(port.name, *place)
    session.run_with_iobinding(binding)
    return list(binding.get_outputs())


ATTENTION = parse(
    """g (float[1,8,S,128] x, float[1,8,P,128] k, float[1,8,P,128] v)
        => (float[1,8,S,128] y, float[1,8,T,128] keys, float[1,8,T,128] values) {
        y, keys, values = Attention(x, x, x, , k, v)
    }""",
    opset=23,
)


def attend(run, state, seed):
    return run({"x": normal(1, 8, 1, 128, seed=seed), "k": state[-2], "v": state[-1]})


@resident
def test_a_bound_cache_keeps_its_values_through_branches(open_session, gpu, provider, tmp_path):
    path = save(tmp_path, ATTENTION)
    session, reference = open_session(path, providers=provider), reference_session(path)
    start = [normal(1, 8, 3, 128, seed=seed) for seed in (1, 2)]
    ours, theirs = [start], [start]
    for seed, parent in enumerate([0, 1, 2, 3, 3, 4, 2, 5]):
        ours.append(attend(lambda feed: run_bound(session, gpu, feed), ours[parent], seed))
        theirs.append(attend(lambda feed: reference.run(None, feed), theirs[parent], seed))
    for values, expected in zip(ours[1:], theirs[1:], strict=True):
        assert_close([value.numpy() for value in values], expected)


@resident
def test_a_bound_cache_is_not_copied(open_session, gpu, provider):
    """Software drivers, too, take their memory from the process."""

    def memory_in_use():
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    session = open_session(ATTENTION.SerializeToString(), providers=provider)
    start = normal(1, 8, 900, 128)
    states, in_use = [[start, start]], []
    for seed in range(36):
        states.append(attend(lambda feed: run_bound(session, gpu, feed), states[-1], seed))
        in_use.append(memory_in_use())
    assert in_use[-1] - in_use[5] < 30 * 2 * start.nbytes / 4
    np.testing.assert_array_equal(states[-1][1].numpy()[:, :, :900], start)


ROOMY_ATTENTION = parse(
    """g (float[1,S,64] x, float[1,2,R,16] k, float[1,2,R,16] v, int32[1] last, int64[L] mask)
        => (float[1,S,32] y, float[1,2,T,16] keys, float[1,2,T,16] values)
        <int64[2] half = {32, 32}> {
        size = Size(mask) total = Cast<to = 6>(size)
        q, z = Split<axis = 2>(x, half)
        y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2>(
            q, z, q, k, v, last, total)
    }"""
)


def step_inputs(start, count):
    end = start + count
    return {
        "x": normal(1, count, 64, seed=start),
        "last": np.int32([end - 1]),
        "mask": np.ones(end, np.int64),
    }


@in_host_memory
def test_past_and_present_may_be_one_buffer(open_session, provider, tmp_path):
    """As onnxruntime-genai binds them. The rows that are not in use are left alone."""

    def converse(session):
        caches = [np.full((1, 2, 16, 16), 7, np.float32) for _ in range(2)]
        for start, count in (0, 5), (5, 1), (6, 1), (7, 3), (4, 1):
            binding = session.io_binding()
            for name, value in step_inputs(start, count).items():
                binding.bind_ortvalue_input(name, ort.OrtValue.ortvalue_from_numpy(value))
            binding.bind_output("y")
            for past, present, cache in zip("kv", ["keys", "values"], caches, strict=True):
                binding.bind_ortvalue_input(past, value := ort.OrtValue.ortvalue_from_numpy(cache))
                binding.bind_ortvalue_output(present, value)
            session.run_with_iobinding(binding)
            yield from [binding.get_outputs()[0].numpy(), *(cache.copy() for cache in caches)]

    path = save(tmp_path, ROOMY_ATTENTION)
    ours = list(converse(open_session(path, providers=provider)))
    assert_close(ours, list(converse(reference_session(path))))
    assert (ours[-1][:, :, 10:] == 7).all()


@resident
def test_a_bound_cache_with_room_is_not_overwritten(open_session, gpu, provider):
    session = open_session(ROOMY_ATTENTION.SerializeToString(), providers=provider)
    empty = np.zeros((1, 2, 16, 16), np.float32)
    _, keys, values = run_bound(session, gpu, step_inputs(0, 5) | {"k": empty, "v": empty})
    before = keys.numpy().copy()
    _, later, _ = run_bound(session, gpu, step_inputs(3, 1) | {"k": keys, "v": values})
    np.testing.assert_array_equal(keys.numpy(), before)
    assert np.flatnonzero((later.numpy() != before).any(axis=(0, 1, 3))).tolist() == [3]


@resident
def test_device_memory_can_be_reused_and_viewed(open_session, gpu, provider):
    session, x = open_session(NEGATION, providers=provider), normal(4096)
    value = ort.OrtValue.ortvalue_from_numpy(x, *gpu)
    for _ in range(3):
        np.testing.assert_array_equal(run_bound(session, gpu, {"x": value})[0].numpy(), -x)
    value.update_inplace(x := x + 1)

    def negate_within(source, destination, count):
        binding = session.io_binding()
        binding.bind_input("x", *gpu, np.float32, [count], value.data_ptr() + 4 * source)
        binding.bind_output("y", *gpu, np.float32, [count], value.data_ptr() + 4 * destination)
        session.run_with_iobinding(binding)
        x[destination : destination + count] = -x[source : source + count]

    for places in [(0, 0, 4096), (0, 2048, 2048), (2048, 1024, 2048), (1000, 1500, 50), (0, 9, 1)]:
        negate_within(*places)
    np.testing.assert_array_equal(value.numpy(), x)
    with pytest.raises(Exception, match="does not lie in memory from there"):
        negate_within(0, 4000, 100)


@resident
def test_values_pass_between_sessions_and_outlive_them(open_session, gpu, provider):
    text = "g (float[N] x) => (float[N] y, float[N] x) { y = Abs(x) }"
    (negated,) = run_bound(open_session(NEGATION, providers=provider), gpu, {"x": normal(999)})
    y, x = run_bound(open_session(parse(text).SerializeToString()), gpu, {"x": negated})
    twin = ort.OrtValue.ortvalue_from_shape_and_type([999], np.float32, *gpu)
    ort.copy_tensors([y], [twin])
    del y
    assert_close([twin.numpy(), x.numpy()], [abs(normal(999)), -normal(999)], 0)


def test_a_rank_that_portml_lacks_can_be_copied(gpu):
    x = normal(*[2] * 9)
    np.testing.assert_array_equal(ort.OrtValue.ortvalue_from_numpy(x, *gpu).numpy(), x)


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


@in_host_memory
def test_an_input_of_unknown_rank_is_left_until_a_rank_is_known(check, tmp_path):
    text = "g (float[] x) => (float[N] y) { a = Relu(x) b = Reshape(a, flat) y = Neg(b) }"
    ran = check(save(tmp_path, parse(text, flat=[-1])), {"x": normal(*[2] * 9)}, {"x": normal(3)})
    assert ran == {"Relu": 1, "Reshape": 1, "PortML": 1}
