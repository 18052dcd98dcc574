"""Sequences and optionals, whether the mapper follows them or the host holds them."""

import numpy as np
import portml as pml
import pytest
from onnx_support import assert_close, normal, parse, reference_session


def check(model, provider, *requests):
    content = model.SerializeToString()
    ours = pml.Session(content, device=pml.Device([provider], fallback=False))
    for inputs in requests:
        expected = reference_session(content).run(None, inputs)
        for result, wanted in zip(ours.run(inputs), expected, strict=True):
            assert type(result) is type(wanted)
            assert_close(*((result, wanted) if isinstance(wanted, list) else ([result], [wanted])))
    return ours


def test_a_sequence_that_is_taken_apart_again_cuts_nothing(provider):
    model = parse(
        """g (float[n, 6] x) => (float[?, ?, ?] y) {
          parts = SplitToSequence<axis = 1>(x, two)
          last = SequenceAt(parts, back)
          negated = Neg(last)
          fewer = SequenceErase(parts, two)
          more = SequenceInsert(fewer, negated, back)
          y = ConcatFromSequence<axis = 1, new_axis = 1>(more)
        }""",
        two=np.int64(2),
        back=np.int64(-1),
    )
    assert check(model, provider, {"x": normal(3, 6)}).compilation_count == 1


def test_a_sequence_crosses_cuts_and_grows_in_a_loop_of_any_length(provider):
    model = parse(
        """g (float[n, 3] x, int64 steps, int64 at)
            => (seq(float[3]) all, float[?, ?] y, float[?] one) {
          start = SplitToSequence<keepdims = 0>(x)
          all = Loop(steps, "", start) <body = b (int64 i, bool go, seq(float[3]) so_far)
              => (bool on, seq(float[3]) longer) {
            on = Identity(go)
            earlier = SequenceAt(so_far, i)
            next = Exp(earlier)
            longer = SequenceInsert(so_far, next)
          }>
          y = ConcatFromSequence<axis = 1, new_axis = 1>(all)
          one = SequenceAt(all, at)
        }"""
    )
    requests = [
        {"x": normal(rows, 3) / 9, "steps": np.array(steps), "at": np.array(at)}
        for rows, steps, at in [(2, 3, -1), (5, 0, 4), (4, 6, 7), (7, 2, 0)]
    ]
    ours = check(model, provider, *requests)
    with pytest.raises(pml.InvalidArgumentError, match="a sequence of 9 has no position 9"):
        ours.run(requests[-1] | {"at": 9})


def test_sequences_and_optionals_go_in_and_come_out(provider):
    model = parse(
        """g (seq(float[?]) items, optional(float[1]) given) => (seq(float) sums, bool has) {
          has = OptionalHasElement(given)
          shift = If(has) <then_branch = t () => (float[1] a) { a = OptionalGetElement(given) },
                           else_branch = e () => (float[1] b) { b = Identity(one) }>
          sums = SequenceMap(items, shift) <body = m (float[?] p, float[1] q) => (float[?] r) {
            r = Add(p, q)
          }>
        }""",
        one=np.float32([1]),
    )
    ours = pml.Session(model.SerializeToString(), [provider])
    assert [(port.sequence, port.optional) for port in ours.inputs] == [(1, 0), (0, 1)]
    sums, has = ours.run({"items": [[1, 2], [3]]})
    assert ([item.tolist() for item in sums], has) == ([[2, 3], [4]], False)
    kept, has = ours.run({"items": sums, "given": [10]}, resident=True)
    assert isinstance(kept[0], pml.Array) and has
    assert ours.run({"items": kept, "given": None})[0][1].tolist() == [15]
    assert ours.run({"items": []})[0] == []
    with pytest.raises(
        pml.InvalidArgumentError, match="'items' is int64, but the model takes float"
    ):
        ours.run({"items": [np.arange(2)]})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("s = SequenceConstruct(x) y = Neg(s)", "input 0 must be a tensor"),
        ("y = SequenceLength(x)", "input 0 must be a sequence"),
        ("s = SequenceEmpty() y = ConcatFromSequence<axis = 0>(s)", "its sequence is empty"),
        ("i = Shape(x) y = SequenceConstruct(x, i)", "tensors of one type"),
        ("i = Constant<value_ints = [1, 1]>() y = SplitToSequence(x, i)", "add up to 3"),
        ("o = Optional() y = OptionalGetElement(o)", "its optional is empty"),
    ],
)
def test_misuse_is_named(body, message):
    model = parse(f"g (float[3] x) => (y) {{ {body} }}")
    with pytest.raises(pml.InvalidArgumentError, match=message):
        pml.Session(model.SerializeToString(), ["cpu"]).run({"x": normal(3)})
