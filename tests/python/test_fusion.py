"""What the shared compiler fuses, what it must leave apart, and that the answers stay the same."""

import json
import re

import numpy as np
import portml as library
import pytest
from onnx_support import assert_close, normal, parse, reference_session, save

WEIGHTS = {
    "filter": normal(8, 8, 3, 3),
    "matrix": normal(16, 16),
    "gain": normal(16, seed=1),
    "shift": normal(16, seed=2),
    "mean": normal(8, seed=3),
    "variance": 1 + normal(8, seed=4) ** 2,
    "epsilon": np.float32(1e-5),
    "half": np.float32(0.5),
    "one": np.float32(1),
    "two": np.float32(2),
    "root_two": np.float32(np.sqrt(2)),
    "nearly_root_two": np.float32(1.3),
    "last": np.array([-1]),
    "before_last": np.array([-2]),
    "heads": np.array([2, 16, 4, 4]),
    "zero": np.float32(0),
    "hidden": np.triu(np.full((16, 16), -np.inf, np.float32)),  # all of the first query's keys
    "spatial": np.array([0, 0, 2, 0, 0, 0, 1, 3]),
    "channelwise": np.array([0, 1, 1, 1, 0, 1, 1, 1]),
    "wide_filter": normal(4, 10, 3, 3),
    "pair_filter": normal(8, 16, 1, 1),
    "triple_filter": normal(8, 24, 1, 1),
    "merged": np.array([2, 16, 16]),
}
IMAGE, TOKENS = (1, 8, 6, 6), (2, 16, 16)

LAYER_NORM = """
  m = ReduceMean(x, last)  d = Sub(x, m)  p = Pow(d, two)  v = ReduceMean(p, AXIS)
  e = Add(v, epsilon)  s = Sqrt(e)  n = Div(d, s)  g = Mul(n, gain)  y = Add(g, shift)"""
GELU = """
  h = MatMul(x, matrix)  a = Div(h, DIVISOR)  e = Erf(a)  g = Add(e, one)  p = Mul(h, g)
  y = Mul(p, half)"""
ATTENTION = """
  r = Reshape(x, heads)  q = Transpose<perm = [0, 2, 1, 3]>(r)
  k = Transpose<perm = [0, 2, 3, 1]>(r)
  s = MatMul(q, k)  t = Div(s, two)  u = Add(t, shift)  w = Softmax<axis = AXIS>(u)
  o = MatMul(w, q)  b = Transpose<perm = [0, 2, 1, 3]>(o)  y = Reshape(b, merged)"""
GUARDED_ATTENTION = """
  r = Reshape(x, heads)  v = Transpose<perm = [0, 2, 1, 3]>(r)  q = Mul(v, half)
  c = Transpose<perm = [0, 2, 3, 1]>(r)  k = Mul(c, half)  s = MatMul(q, k)  u = Add(s, hidden)
  p = Softmax(u)  n = IsNaN(p)  w = Where(n, FILLER, p)  y = MatMul(w, v)"""
DENSE_BLOCK = """
  a = Conv<pads = [1, 1, 1, 1]>(x, filter)  b = Conv<pads = [1, 1, 1, 1]>(a, filter)
  j = Concat<axis = 1>(a, b)  c = Conv(j, pair_filter)  k = Concat<axis = 1>(PIECES)
  y = Conv(k, triple_filter)"""

# name: (the input's shape, the nodes, how many steps remain)
CASES = {
    "element-wise chain": (TOKENS, "a = Tanh(x)  b = Mul(a, gain)  y = Add(b, x)", 1),
    "transposes are views": (
        TOKENS,
        "a = Transpose<perm = [2, 0, 1]>(x)  b = Relu(a)  y = Transpose(b)",
        1,
    ),
    "batch norm, residual and activation": (
        IMAGE,
        """c = Conv<pads = [1, 1, 1, 1]>(x, filter)
        n = BatchNormalization(c, variance, mean, mean, variance)  r = Add(n, x)  y = Relu(r)""",
        1,
    ),
    "producers write into a join": (
        TOKENS,
        "a = MatMul(x, matrix)  b = Softmax(x)  y = Concat<axis = 1>(a, b)",
        2,
    ),
    "layer norm": (TOKENS, LAYER_NORM.replace("AXIS", "last"), 1),
    "statistics over different axes": (
        TOKENS,
        LAYER_NORM.replace("AXIS", "before_last"),
        2,
    ),
    "root mean square norm": (
        TOKENS,
        """p = Mul(x, x)  v = ReduceMean(p, last)  e = Add(v, epsilon)  s = Sqrt(e)
        r = Reciprocal(s)  n = Mul(x, r)  y = Mul(gain, n)""",
        1,
    ),
    "the mean of another row": (
        TOKENS,
        "m = ReduceMean(x, last)  t = Transpose<perm = [0, 2, 1]>(m)  y = Sub(x, t)",
        2,
    ),
    "gelu": (TOKENS, GELU.replace("DIVISOR", "root_two"), 1),
    "not quite gelu": (TOKENS, GELU.replace("DIVISOR", "nearly_root_two"), 1),
    "attention": (TOKENS, ATTENTION.replace("AXIS", "3"), 1),
    "softmax over the queries": (TOKENS, ATTENTION.replace("AXIS", "2"), 3),
    "attention as PyTorch exports it": (TOKENS, GUARDED_ATTENTION.replace("FILLER", "zero"), 1),
    "another filler for masked rows": (TOKENS, GUARDED_ATTENTION.replace("FILLER", "one"), 5),
    "zero padding": (IMAGE, "p = Pad(x, spatial)  y = Conv<pads = [1, 0, 0, 1]>(p, filter)", 1),
    "padding with ones": (IMAGE, "p = Pad(x, spatial, one)  y = Conv(p, filter)", 2),
    "padded channels": (IMAGE, "p = Pad(x, channelwise)  y = Conv(p, wide_filter)", 2),
    "a join that grows": (IMAGE, DENSE_BLOCK.replace("PIECES", "a, b, c"), 4),
    "a join in another order": (IMAGE, DENSE_BLOCK.replace("PIECES", "a, c, b"), 5),
    "a value with two readers": (
        TOKENS,
        "h = MatMul(x, matrix)  s = Softmax(h)  y = Add(s, h)",
        2,
    ),
    "layer norm in front of a jump": (
        TOKENS,
        LAYER_NORM.replace("AXIS", "last").replace("y =", "a =") + "  y = Floor(a)",
        6,
    ),
    "attention in front of a jump": (
        TOKENS,
        ATTENTION.replace("AXIS", "3").replace("y =", "a =") + "  y = Sign(a)",
        3,
    ),
    "layer norm behind a jump": (
        TOKENS,
        "f = Floor(x)" + re.sub(r"\bx\b", "f", LAYER_NORM.replace("AXIS", "last")),
        2,
    ),
    "a narrowing cast in a chain": (
        TOKENS,
        "a = Mul(x, two)  i = Cast<to = 3>(a)  f = Cast<to = 1>(i)  y = Mul(f, half)",
        1,
    ),
}


@pytest.fixture(params=CASES)
def case(request, tmp_path):
    shape, nodes, steps = CASES[request.param]
    used = {name: value for name, value in WEIGHTS.items() if re.search(rf"\b{name}\b", nodes)}
    graph = f"g (float{list(shape)} x) => (y) {{ {nodes} }}"
    model = parse(graph, **used)
    for node in model.graph.node:
        node.name = node.output[0]
    return save(tmp_path, model), {"x": normal(*shape)}, steps


def test_steps_that_remain(portml, case):
    path, _, steps = case
    result = portml("bench", path, "--provider=cpu", "--profile", "--json", "--runs=1")
    # A step may take several kernels, which then name the same nodes.
    assert len({kernel["nodes"] for kernel in json.loads(result.stdout)["profile"]}) == steps


def test_answers_are_unchanged(provider, case):
    path, inputs, _ = case
    session = library.Session(path, device=library.Device([provider], fallback=False))
    assert_close(session.run(inputs), reference_session(path).run(None, inputs), 1e-5)
