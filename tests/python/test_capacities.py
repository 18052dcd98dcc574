"""Capacities: variants with room to spare give what exact ones give, and few are compiled."""

import os

import numpy as np
import portml
import pytest
from onnx_support import assert_close, normal, parse, reference_session, save
from random_graphs import Graph

# Batch, rows and other rows. They rise and fall, pass through 1, and are sometimes equal.
REQUESTS = [(2, 5, 3), (3, 7, 6), (4, 6, 8), (3, 5, 5), (2, 2, 2), (1, 8, 3), (3, 1, 7), (4, 7, 1)]
SEEDS = int(os.environ.get("PORTML_TEST_GRAPHS", "300"))


@pytest.fixture(scope="module")
def poisoning(provider):
    """A device that fills spare elements with NaN."""
    return portml.Device([provider], threads=1, debug=True)


def has_capacity(session, inputs):
    return any("has capacity" in line for line in session.explain(inputs).axes)


def check_graph(folder, seed, device, plain):
    """Returns whether the graph got capacities."""
    graph = Graph(seed, REQUESTS)
    path = save(folder, graph.model(5))
    flexible = portml.Session(path, device=device)
    exact = portml.Session(path, device=plain, exact_shapes=True)
    used = False
    for turn, (batch, rows, others) in enumerate(REQUESTS):
        inputs = {"x": normal(batch, rows, 4, seed=seed), "z": normal(batch, others, 4, seed=1)}
        results = flexible.run(inputs, resident=turn % 2 == 1)
        for result, wanted in zip(results, exact.run(inputs), strict=True):
            message = f"seed {seed}, request {turn}:\n" + "\n".join(graph.lines)
            np.testing.assert_allclose(result, wanted, 1e-4, 1e-4, err_msg=message, strict=True)
        used |= turn == 3 and has_capacity(flexible, inputs)
    return used


def test_random_graphs_agree_with_exact_compilation(tmp_path, poisoning, provider):
    plain = portml.Device(["cpu"], threads=1)
    seeds = range(SEEDS if provider == "cpu" else 4)
    used = [check_graph(tmp_path, seed, poisoning, plain) for seed in seeds]
    assert sum(used) >= 0.7 * len(used)


ENCODER = """g (int64[B, S] words) => (y) {
    x = Gather(table, words)
    h = MatMul(x, w)
    y = ReduceMean(h, rows)
}"""


def encoder(folder, **options):
    path = save(folder, parse(ENCODER, table=normal(50, 8), w=normal(8, 8), rows=[1]))
    return portml.Session(path, ["cpu"], **options), reference_session(path)


def words(batch, length):
    return {"words": np.arange(batch * length).reshape(batch, length) % 50}


def test_an_axis_gets_a_capacity_once_it_changes(tmp_path):
    session, reference = encoder(tmp_path)
    assert session.explain(words(3, 20)).axes == []
    for length in [100, *range(2, 129)]:
        assert_close(session.run(words(3, length)), reference.run(None, words(3, length)))
    assert session.explain(words(3, 70)).axes == ["axis 1 of 'words' has capacity 128"]
    assert session.compilation_count == 2


def test_a_size_that_settles_becomes_exact_again(tmp_path):
    session, _ = encoder(tmp_path)
    for length in [5, 9, *[11] * 9]:
        session.run(words(1, length))
    assert session.explain(words(1, 11)).axes == []
    assert has_capacity(session, words(1, 12))


def test_exact_shapes_can_be_asked_for(tmp_path):
    session, _ = encoder(tmp_path, exact_shapes=True)
    assert not any(has_capacity(session, words(1, length)) for length in [5, 9, 11])
    assert session.compilation_count == 3


def test_waste_pays_for_a_tighter_variant(tmp_path):
    text = "g (float[S, 256] x) => (y) { y = MatMul(x, w) }"
    session = portml.Session(save(tmp_path, parse(text, w=normal(256, 256))), ["cpu"])
    for rows in [3, 5, 500, *[33, 34, 35] * 3]:
        session.run({"x": normal(rows, 256)})
    (line,) = session.explain({"x": normal(34, 256)}).axes
    assert int(line.split()[-1]) <= 64


def test_explain_names_the_node_that_keeps_an_axis_exact(tmp_path):
    text = 'g (float[B, S] x) => (y) { y = Pad<mode = "reflect">(x, pads) }'
    session = portml.Session(save(tmp_path, parse(text, pads=[0, 1, 0, 1])), ["cpu"])
    session.run({"x": normal(3, 5)})
    assert session.explain({"x": normal(7, 6)}).axes == [
        "axis 0 of 'x' has capacity 8",
        "axis 1 of 'x' is exact, for Pad node 'y'",
    ]


@pytest.mark.parametrize("computed", [False, True])
def test_an_index_is_checked_against_the_true_length(tmp_path, poisoning, computed):
    first = "j = Neg(i)" if computed else "j = Identity(i)"
    text = f"g (float[N, 2] x, int64[M] i) => (y) {{ {first}\n y = Gather(x, j) }}"
    session = portml.Session(save(tmp_path, parse(text)), device=poisoning)
    sign = -1 if computed else 1
    for rows, places in [(3, [0, 1]), (7, [6, -7, 0]), (5, [4, -5, -1])]:
        inputs = {"x": normal(rows, 2), "i": sign * np.array(places)}
        np.testing.assert_array_equal(session.run(inputs)[0], inputs["x"][places])
    assert has_capacity(session, inputs)
    for wrong in (5, -6):
        with pytest.raises(portml.InvalidArgumentError, match=f"Gather node 'y': index {wrong} "):
            session.run({**inputs, "i": sign * np.array([0, wrong, 1])})


def test_sizes_that_must_agree_are_checked_and_named(tmp_path):
    text = "g (float[A] a, float[B] b) => (y) { y = Add(a, b) }"
    session = portml.Session(save(tmp_path, parse(text)), ["cpu"])
    for size in (3, 7):
        session.run({"a": normal(size), "b": normal(size)})
    with pytest.raises(portml.InvalidArgumentError, match=r"\[6\] and \[5\] do not broadcast"):
        session.run({"a": normal(6), "b": normal(5)})
    (y,) = session.run({"a": normal(6), "b": normal(1)})
    np.testing.assert_array_equal(y, normal(6) + normal(1))


@pytest.mark.parametrize(("limit", "expected"), [(None, 40), (16, 80)])
def test_variants_that_are_reused_stay_unless_the_caller_sets_a_limit(tmp_path, limit, expected):
    path = save(tmp_path, parse("g (float[N] x) => (y) { y = Neg(x) }"))
    session = portml.Session(path, ["cpu"], exact_shapes=True, variant_limit=limit)
    for size in 2 * sorted(2 * list(range(1, 41))):
        session.run({"x": normal(size)})
    assert session.compilation_count == expected


@pytest.mark.parametrize("resident", [False, True])
def test_appending_to_a_shortened_cache_leaves_the_cache(tmp_path, poisoning, resident):
    text = """g (float[A] x, float[B] z, int64[1] k) => (y) {
        kept = Slice(x, zero, k)
        y = Concat<axis = 0>(kept, z) }"""
    session = portml.Session(save(tmp_path, parse(text, zero=[0])), device=poisoning)
    for rows, added, kept in [(3, 2, 2), (7, 3, 5), (64, 1, 60)]:
        x, z = normal(rows), normal(added, seed=1)
        cache = portml.Array(x, poisoning) if resident else x
        (y,) = session.run({"x": cache, "z": z, "k": [kept]}, resident=resident)
        np.testing.assert_array_equal(y, np.concatenate([x[:kept], z]))
        np.testing.assert_array_equal(cache, x)


def test_indices_that_a_slice_leaves_out_are_not_checked(tmp_path, poisoning):
    text = """g (float[4] x, int64[N] i, int64[1] k) => (y) {
        kept = Slice(i, zero, k)
        y = Gather(x, kept) }"""
    session = portml.Session(save(tmp_path, parse(text, zero=[0])), device=poisoning)
    for places in ([0, 1, 9], [3, 2, 1, 0, 1, 9, 9], [1, 1, 1, 2, 2, 9]):
        kept = places.index(9)
        (y,) = session.run({"x": normal(4), "i": places, "k": [kept]})
        np.testing.assert_array_equal(y, normal(4)[places[:kept]])


def test_one_array_takes_two_appends_of_which_one_is_shortened(tmp_path, poisoning):
    text = """g (float[A] x, float[A] same, float[1] z) => (y, longer) {
        joined = Concat<axis = 0>(x, z)
        y = Slice(joined, zero, last)
        negated = Neg(z)
        longer = Concat<axis = 0>(same, negated) }"""
    session = portml.Session(save(tmp_path, parse(text, zero=[0], last=[-1])), device=poisoning)
    x = portml.Array(np.zeros(300, np.float32), poisoning)
    for turn in range(1, 5):
        x = session.run({"x": x, "same": x, "z": [turn]}, resident=True)[1]
    assert x[-5:].tolist() == [0, -1, -2, -3, -4]


def test_an_output_of_sizes_keeps_its_order(tmp_path, poisoning):
    text = """g (float[A] x) => (y) {
        size = Shape(x)
        sizes = Concat<axis = 0>(two, size)
        ones = ConstantOfShape<value = int64[1] {1}>(sizes)
        column = Reshape(sizes, upright)
        y = Concat<axis = 1>(column, ones) }"""
    session = portml.Session(save(tmp_path, parse(text, two=[2], upright=[2, 1])), device=poisoning)
    for size in (2, 3, 5):
        assert session.run({"x": normal(size)})[0].tolist() == [[n] + [1] * size for n in (2, size)]


def test_a_shape_may_have_as_many_sizes_as_an_axis_is_long(tmp_path, poisoning):
    text = """g (float[A] x) => (y) {
        size = Shape(x)
        ones = ConstantOfShape<value = int64[1] {1}>(size)
        sizes = Concat<axis = 0>(size, ones)
        y = Reshape(x, sizes) }"""
    session = portml.Session(save(tmp_path, parse(text)), device=poisoning)
    for size in (2, 3, 4, 3):
        assert session.run({"x": normal(size)})[0].shape == (size, *[1] * size)


def test_a_large_decoder_compiles_once_for_its_prompt_and_once_for_its_tokens(tmp_path):
    text = """g (float[T] mask, float[P,4] past, float[S,4] rows, float[S,4096] x)
        => (hidden, present, y) {
        hidden = Neg(mask)
        present = Concat<axis = 0>(past, rows)
        y = com.microsoft.MatMulNBits<K = 4096, N = 6000, block_size = 32>(x, levels, scales)
    }"""
    levels, scales = np.ones((6000, 128, 16), np.uint8), np.ones((6000, 128), np.float32)
    path = save(tmp_path, parse(text, levels=levels, scales=scales))
    session, past = portml.Session(path, ["cpu"]), normal(0, 4)
    for count in 40, 1, 1, 1, 1:
        inputs = {"mask": normal(past.shape[0] + count), "past": past, "rows": normal(count, 4)}
        _, past, _ = session.run(inputs | {"x": normal(count, 4096)}, resident=True)
    assert past.shape == (44, 4)
    assert session.compilation_count == 2
