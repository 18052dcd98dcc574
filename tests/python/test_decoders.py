"""Decoders: a cache that grows in place, on arrays that keep their values."""

import copy
import functools
import json
import resource

import numpy as np
import portml
import pytest
from onnx_support import assert_close, normal, parse, reference_session, save
from tiny_decoders import SPELLINGS, WORDS, Conversation, decoder


def prompt(batch, length):
    return np.random.default_rng(length).integers(0, WORDS, (batch, length))


def conversations(folder, spelling, device, batch=1, resident=True):
    path = save(folder, decoder(spelling))
    session = portml.Session(path, device=device)
    ours = Conversation(functools.partial(session.run, resident=resident), batch)
    return session, ours, Conversation(functools.partial(reference_session(path).run, None), batch)


def assert_same_reply(ours, theirs, *arguments):
    steps, expected = ours.generate(*arguments), theirs.generate(*arguments)
    assert [step.argmax(1).tolist() for step in steps] == [s.argmax(1).tolist() for s in expected]
    assert_close(steps, expected)


@pytest.fixture(scope="module")
def device(provider):
    return portml.Device([provider], fallback=False, debug=True)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_turns_and_branches_agree_with_onnx_runtime(tmp_path, device, spelling):
    session, ours, theirs = conversations(tmp_path, spelling, device)
    assert_same_reply(ours, theirs, prompt(1, 5), 6)
    our_branch, their_branch = copy.copy(ours), copy.copy(theirs)
    assert_same_reply(ours, theirs, prompt(1, 3), 4)
    assert_same_reply(our_branch, their_branch, prompt(1, 1), 4)
    assert_same_reply(ours, theirs, prompt(1, 1), 2)
    for own, reference in [(ours, theirs), (our_branch, their_branch)]:
        assert_close([np.asarray(array) for array in own.cache], reference.cache)
    operators = [route.operator for route in session.explain(ours.inputs(prompt(1, 1))).routes]
    assert operators.count("Attention") == 2
    assert "Padding1" not in operators


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("resident", [True, False])
def test_a_padded_batch_agrees_with_onnx_runtime(tmp_path, device, provider, spelling, resident):
    if provider != "cpu" and (spelling != "spelled out" or not resident):
        device = portml.Device(["cpu"], threads=2)
    _, ours, theirs = conversations(tmp_path, spelling, device, 3, resident)
    mask = (np.arange(6) >= np.array([[0], [2], [5]])).astype(np.int64)
    if spelling == "GroupQueryAttention":  # which takes its padding on the right
        ours.feed(prompt(3, 6), mask[:, ::-1]), theirs.feed(prompt(3, 6), mask[:, ::-1])
        assert_same_reply(ours, theirs, prompt(3, 1), 5)
    else:
        assert_same_reply(ours, theirs, prompt(3, 6), 5, mask)


@pytest.fixture
def old_plugin(tmp_path, build):
    """The CPU provider, held to ABI 1.0: with no Attention operator, and no alias."""
    folder = build / "share/portml/providers.d"
    manifest = json.loads((folder / "cpu.json").read_text())
    manifest |= {"abi_version": "1.0", "library_path": str(folder / manifest["library_path"])}
    (tmp_path / "providers").mkdir()
    (tmp_path / "providers/cpu.json").write_text(json.dumps(manifest))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PORTML_PROVIDER_PATH", str(tmp_path / "providers"))
        yield portml.Device(["cpu"], threads=1, manifests=[tmp_path / "providers/cpu.json"])


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("old", [False, True])
def test_2048_tokens_take_few_compilations(tmp_path, request, spelling, old):
    device = request.getfixturevalue("old_plugin") if old else portml.Device(["cpu"], threads=1)
    session, ours, theirs = conversations(tmp_path, spelling, device)
    steps = ours.generate(prompt(1, 4), 2048)
    assert session.compilation_count <= 6
    tokens = np.hstack([prompt(1, 4), *(step.argmax(1)[:, None] for step in steps[:-1])])
    assert_close(steps[-1:], [theirs.feed(tokens)])
    routes = session.explain(ours.inputs(prompt(1, 1))).routes
    assert ("Attention" in {route.operator for route in routes}) != old


APPEND = "g (float[2, P, W] past, float[2, S, W] rows) => (y) { y = Concat<axis = 1>(past, rows) }"


def test_arrays_keep_their_values_whatever_is_appended(tmp_path, device):
    session = portml.Session(save(tmp_path, parse(APPEND)), device=device)
    random = np.random.default_rng(1)
    alive = [(portml.Array(normal(2, 3, 8), device), normal(2, 3, 8))]
    for turn in range(120):
        past, values = alive[-1 if random.random() < 0.7 else random.integers(len(alive))]
        rows = normal(2, random.choice([1, 1, 1, 7, 40]), 8, seed=turn)
        (longer,) = session.run({"past": past, "rows": rows}, resident=True)
        alive.append((longer, np.concatenate([values, rows], 1)))
        if len(alive) > 5:
            alive.pop(random.integers(len(alive)))
        for array, values in alive:
            np.testing.assert_array_equal(array, values)


def test_appending_takes_no_new_memory(tmp_path):
    session = portml.Session(save(tmp_path, parse(APPEND)), ["cpu"], threads=1)
    row, arrays = normal(2, 1, 4096), [normal(2, 140, 4096)]
    for turn in range(100):
        if turn == 3:
            faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        arrays += session.run({"past": arrays[-1], "rows": row}, resident=True)
    # The new rows take 8 pages a turn, and a copy of each array would take over 1,000.
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults < 100 * 16
    assert [array.shape[1] for array in arrays] == list(range(140, 241))
