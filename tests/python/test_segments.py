"""Models in which data decides a shape, a branch or a count, and runs that overlap or are ended."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import portml
import pytest
from onnx_support import assert_close, normal, parse, reference_session, save

HALVE = """
    y, steps, trail = Loop("", yes, x, zero) <body = b (int64 i, bool c, float[N] v, int64 n)
        => (bool d, float[N] w, int64 m, float t) {
        w = Mul(v, half)
        m = Add(n, one)
        t = ReduceMax<keepdims = 0>(w)
        d = Greater(t, limit)
    }>"""
MODELS = {
    "a loop that data ends": f"(y, steps, trail) {{ {HALVE} }}",
    "a loop in a branch": f"""(r) {{
        top = ReduceMax<keepdims = 0>(x)
        big = Greater(top, ten)
        r = If(big) <then_branch = t () => (float[M] trail) {{ {HALVE} }},
                     else_branch = e () => (float[N] n) {{ n = Neg(x) }}>
    }}""",
    "a loop over a size, which captures and slices": """(y, rows) {
        doubled = Add(x, x)
        n = Size(x)
        y, rows = Loop(n, "", half) <body = b (int64 i, bool c, float s)
            => (bool d, float t, float[1] row) {
            d = Identity(c)
            start = Unsqueeze(i, zeros)
            end = Add(start, ones)
            row = Slice(doubled, start, end)
            item = Gather(x, i)
            t = Add(s, item)
        }>
    }""",
    "a loop that grows what it carries": """(y) {
        n = Size(x)
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[P] v) => (bool d, float[Q] w) {
            d = Identity(c)
            mean = ReduceMean(v)
            w = Concat<axis = 0>(v, mean)
        }>
    }""",
    "a scan": """(last, sums, pairs) {
        last, sums, pairs = Scan<num_scan_inputs = 2, scan_input_directions = [0, 1],
            scan_output_axes = [0, 1], scan_output_directions = [1, 0],
            body = b (float s, float a, float z) => (float t, float u, float[2] p) {
            t = Add(s, a)
            u = Mul(t, z)
            p = Mul(z, pair)
        }>(half, x, x)
    }""",
    "the elements that pass": """(places, kept, total) {
        grid = Mul(column, x)
        passes = Greater(grid, ten)
        places = NonZero(passes)
        positive = Greater(x, limit)
        kept = Compress<axis = 1>(grid, positive)
        total = ReduceSum(kept)
    }""",
    "a size from data": """(y) {
        top = ReduceMax<keepdims = 0>(x)
        root = Sqrt(top)
        count = Cast<to = 7>(root)
        steps = Range(zero, count, one)
        floats = Cast<to = 1>(steps)
        y = Mul(floats, column)
    }""",
    "a function that decides": """(y) { y = local.Picked(x, ten) }
    <domain: "local", opset_import: ["": 21]> Picked (v, bar) => (w) {
        passes = Greater(v, bar)
        few = Compress(v, passes)
        w = Neg(few)
    }""",
}
WEIGHTS = {
    **{"yes": True, "zero": 0, "one": 1, "zeros": [0], "ones": [1]},
    **{"half": np.float32(0.5), "limit": np.float32(1), "ten": np.float32(10)},
    **{"pair": np.float32([1, -2]), "column": np.float32([[1], [3]])},
}


def session_for(folder, text, *arguments, **weights):
    path = save(folder, parse(text, **weights))
    return portml.Session(path, *arguments), path


@pytest.mark.parametrize("name", MODELS)
def test_data_decides_as_in_onnx_runtime(tmp_path, provider, name):
    session, path = session_for(
        tmp_path, f"g (float[N] x) => {MODELS[name]}", [provider], **WEIGHTS
    )
    reference = reference_session(path)
    requests = [(5, 300), (7, 2), (6, 40), (8, 9000), (5, 0.1)]
    for turn, (size, scale) in enumerate(requests):
        inputs = {"x": np.abs(normal(size)) * np.float32(scale)}
        results = session.run(inputs, resident=turn % 2 == 1)
        assert_close([np.asarray(result) for result in results], reference.run(None, inputs), 1e-5)


def test_new_outcomes_seldom_compile(tmp_path):
    for name, text in MODELS.items():
        session, _ = session_for(tmp_path, f"g (float[N] x) => {text}", ["cpu"], **WEIGHTS)
        for size in [*range(64, 20, -1)]:
            session.run({"x": np.abs(normal(size)) * np.float32(20 * size)})
        assert session.compilation_count <= 16, name


def test_nothing_is_computed_twice(tmp_path):
    text = """g (float[3] x) => (y) {
        h = Tanh(x)
        top = ReduceMax<keepdims = 0>(h)
        big = Greater(top, half)
        y = If(big) <then_branch = t () => (a) { a = Exp(h) },
                     else_branch = e () => (b) { b = Sin(h) }>
    }"""
    session, _ = session_for(tmp_path, text, ["cpu"], **WEIGHTS)
    routes = session.explain({"x": np.float32([0, 1, 2])}).routes
    assert [route.name for route in routes] == ["h", "top", "big", "a"]


COUNT_UP = """g (float[2] x, float goal) => (y, trail) {
    y, trail = Loop("", yes, x) <body = b (int64 i, bool c, float[2] v)
        => (bool d, float[2] w, int64 j) {
        w = Add(v, limit)
        j = Identity(i)
        least = ReduceMin<keepdims = 0>(w)
        d = Less(least, goal)
    }>
}"""


def count_up(session, goal):
    return session.run({"x": np.float32([0, 5]), "goal": np.float32(goal)})


def test_a_loop_of_100000_steps_compiles_its_body_once_or_twice(tmp_path):
    session, _ = session_for(tmp_path, COUNT_UP, ["cpu"], **WEIGHTS)
    y, trail = count_up(session, 100000)
    assert y.tolist() == [100000, 100005]
    np.testing.assert_array_equal(trail, np.arange(100000))
    assert session.compilation_count <= 4


def test_a_collected_output_must_keep_its_shape(tmp_path):
    text = """g (int64 n) => (y) { y = Loop(n, "") <body = b (int64 i, bool c) => (d, r) {
        d = Identity(c)
        r = Range(zero, i, one)
    }> }"""
    session, _ = session_for(tmp_path, text, ["cpu"], **WEIGHTS)
    with pytest.raises(portml.InvalidArgumentError, match="'r' changes shape in step 1"):
        session.run({"n": 3})


def test_cancelling_ends_a_run_and_leaves_the_session_working(tmp_path, provider):
    session, _ = session_for(tmp_path, COUNT_UP, [provider], **WEIGHTS)
    with ThreadPoolExecutor(1) as pool:
        endless = pool.submit(count_up, session, np.inf)
        assert count_up(session, 3)[0].tolist() == [3, 8]  # beside it
        while not endless.done():
            session.cancel()
            time.sleep(0.01)
        with pytest.raises(portml.CancelledError):
            endless.result()
    assert count_up(session, 4)[0].tolist() == [4, 9]


def test_ctrl_c_ends_a_run(tmp_path):
    session, _ = session_for(tmp_path, COUNT_UP, ["cpu"], **WEIGHTS)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        count_up(session, np.inf)
    assert count_up(session, 4)[0].tolist() == [4, 9]


def test_threads_run_one_session_at_once(tmp_path, provider):
    text = "g (float[N, 16] x) => (y) { h = MatMul(x, w)\n y = Softmax<axis = 0>(h) }"
    path = save(tmp_path, parse(text, w=normal(16, 16)))
    session, reference = portml.Session(path, [provider], variant_limit=2), reference_session(path)

    def check(turn):
        inputs = {"x": normal(2 + turn * 7 % 30, 16, seed=turn)}
        assert_close(session.run(inputs), reference.run(None, inputs))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(check, range(200)))
