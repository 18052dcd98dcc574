"""Operators of ONNX Runtime's own domain, beside that runtime, at sizes that change."""

import numpy as np
import onnx
import portml
import pytest
from onnx_support import assert_close, normal, parse, reference_session, save

# Batch, new tokens and past tokens.
REQUESTS = [(2, 3, 4), (3, 5, 7), (3, 1, 6), (1, 4, 2), (1, 1, 9), (2, 6, 0)]
ANGLES = np.outer(np.arange(32), 0.5 ** np.arange(8))
TABLES = {"cos": np.cos(ANGLES).astype(np.float32), "sin": np.sin(ANGLES).astype(np.float32)}
TABLES |= {"w8": np.int8(normal(64, 192) * 15), "t8": np.uint8(normal(32, 8) * 15 + 99)}
TABLES |= {"g8": TABLES["t8"][3], "z": np.uint8(99), "s": np.float32(0.01), "g": normal(8)}


def inputs_of(batch, new, past):
    total = past + new
    ragged = np.int32(total - 1 - np.arange(batch) * (new == 1))
    used = np.arange(20)[:, None] <= (ragged - new)[:, None, None, None]
    return {
        **{name: normal(batch, new, 64, seed=seed) for seed, name in enumerate(["q", "k4", "v4"])},
        **{name: normal(batch, new, 32, seed=seed) for seed, name in enumerate("kv")},
        **{name: normal(batch, 2, past, 16, seed=seed) for seed, name in enumerate(["pk", "pv"])},
        **{name: normal(batch, 4, past, 16, seed=i) for i, name in enumerate(["pk4", "pv4"])},
        **{f"room_{name}": normal(batch, 2, 20, 16, seed=i) * used for i, name in enumerate("kv")},
        "packed": normal(batch, new, 128),
        "heads": normal(batch, 4, new, 16),
        "lasts": np.full(batch, total - 1, np.int32),
        "ragged": ragged,
        "total": np.int32(total),
        "counts": np.int32(np.maximum(new - np.arange(batch), 1)),
        "marks": np.int32(np.arange(total) >= np.arange(batch)[:, None] * (past > 1)),
        "scores": normal(1, 4, new, total),
        "places": np.arange(batch * new).reshape(batch, new) % 7 + past,
        "start": np.array([past]),
        "bias": normal(192),
        "gain": normal(64),
        "head_gain": normal(16),
        "qkv": normal(64, 192) / 8,
        "square": normal(64, 64) / 8,
        "past": normal(2, batch, 4, past, 16),
        "ends": np.int32([new] * batch + [min(i, new - 1) for i in range(batch)]),
        "bytes": np.uint8(normal(batch, new, 64).clip(-3, 3) * 40 + 128),
        "ids": np.int32(np.arange(batch * new).reshape(batch, new) * 5 % 32),
        "pixels": normal(batch, 4, new + 2, 5),
        "filter": normal(4, 4, 3, 3),
    }


GROUPED = "y, a, b = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2"
MULTIHEAD = "com.microsoft.MultiHeadAttention<num_heads = 4"
NODES = [
    GROUPED + ">(q, k, v, pk, pv, lasts, total)",
    GROUPED + ">(q, k, v, pk, pv, ragged, total)",
    GROUPED + ', do_rotary = 1>(packed, "", "", pk, pv, ragged, total, cos, sin)',
    GROUPED + ", do_rotary = 1, rotary_interleaved = 1>(q, k, v, pk, pv, lasts, total, cos, sin)",
    GROUPED + ", do_rotary = 1>(q, k, v, pk, pv, lasts, total, cos, sin, places)",
    GROUPED + ", local_window_size = 3, scale = 0.5>(q, k, v, pk, pv, lasts, total)",
    GROUPED + ', softcap = 0.7>(q, k, v, pk, pv, lasts, total, "", "", "", scores)',
    GROUPED + ", causal = 0>(q, k, v, pk, pv, lasts, total)",
    GROUPED + ">(q, k, v, room_k, room_v, ragged, total)",
    f"y = {MULTIHEAD}>(q, k4, v4, bias)",
    f"y = {MULTIHEAD}, scale = 0.1>(q, heads, heads)",
    f'y = {MULTIHEAD}>(q, k4, v4, "", counts)',
    f'y, a, b = {MULTIHEAD}, unidirectional = 1>(q, k4, v4, bias, marks, "", pk4, pv4)',
    f'y, a, b = {MULTIHEAD}>(q, k4, v4, "", "", scores, pk4, pv4)',
    "y = com.microsoft.RotaryEmbedding(q, places, cos, sin)",
    "y = com.microsoft.RotaryEmbedding<interleaved = 1>(heads, start, cos, sin)",
    "y = com.microsoft.RotaryEmbedding<num_heads = 2, rotary_embedding_dim = 16>"
    "(q, places, cos, sin)",
    'y, "", "", a = com.microsoft.SkipSimplifiedLayerNormalization(q, k4, gain, gain)',
    "y = SimplifiedLayerNormalization<epsilon = 0.5>(q, gain)",
    'y, "", "", a = com.microsoft.SkipLayerNormalization(q, k4, gain, gain, gain)',
    "y = com.microsoft.SkipLayerNormalization<epsilon = 0.5>(q, k4, gain)",
    "y = com.microsoft.Attention<num_heads = 4>(q, qkv, bias, counts)",
    "y = com.microsoft.Attention<num_heads = 2, scale = 0.2>(q, qkv, bias, ends)",
    "y, a = com.microsoft.Attention<num_heads = 4, unidirectional = 1>(q, qkv, bias, marks, past)",
    "y = com.microsoft.Attention<num_heads = 4, qkv_hidden_sizes = [80, 80, 32]>(q, qkv, bias)",
    "y = com.microsoft.QAttention<num_heads = 4>(bytes, w8, bias, s, s, counts, z)",
    'y, a = com.microsoft.QAttention<num_heads = 4>(bytes, w8, bias, s, s, "", z, "", past)',
    "y, a, b = com.microsoft.EmbedLayerNormalization(ids, ids, cos, sin, cos, g, g, ids)",
    'y, a = com.microsoft.EmbedLayerNormalization(ids, "", cos, sin, "", g, g, "", ids)',
    "y, a = com.microsoft.QEmbedLayerNormalization"
    "(ids, ids, t8, t8, t8, g8, g8, ids, s, s, s, s, s, z, z, z, z, z)",
    "y = com.microsoft.Gelu(q)",
    "y = com.microsoft.BiasGelu(q, gain)",
    "y = com.microsoft.FastGelu(q, gain)",
    "y = com.microsoft.QuickGelu(q)",
    "y = com.microsoft.FusedMatMul<transB = 1, alpha = 0.3>(q, k4)",
    "y = com.microsoft.FusedMatMul<transA = 1, transBatchA = 1, transBatchB = 1>(q, k)",
    'y = com.microsoft.FusedGemm<activation = "LeakyRelu", activation_alpha = 0.3, transA = 1>'
    "(square, qkv, bias)",
    'y = com.microsoft.FusedConv<activation = "Clip", activation_params = [-1.0, 2.0]>'
    "(pixels, filter)",
    'y = com.microsoft.FusedConv<activation = "HardSigmoid", activation_params = [0.1, 0.4],'
    ' pads = [1, 1, 1, 1]>(pixels, filter, "", pixels)',
]


@pytest.mark.parametrize("node", NODES)
def test_a_node_agrees_with_onnx_runtime(tmp_path, node):
    model = parse(f"g () => () {{ {node} }}", **TABLES)
    (made,), sample = model.graph.node, inputs_of(*REQUESTS[0])
    names = sorted(set(made.input) & set(sample))
    declare, kind = onnx.helper.make_tensor_value_info, onnx.helper.np_dtype_to_tensor_dtype
    model.graph.input.extend(declare(name, kind(sample[name].dtype), None) for name in names)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in made.output if name)
    path = save(tmp_path, model)
    session = portml.Session(path, device=portml.Device(["cpu"], debug=True))
    reference = reference_session(path)
    for batch, new, past in REQUESTS:
        if "GroupQuery" in node and new > 1 and past:
            batch = 1  # which is all that ONNX Runtime takes of a later prompt
        inputs = {name: np.asarray(inputs_of(batch, new, past)[name]) for name in names}
        assert_close(session.run(inputs), reference.run(None, inputs))


# ONNX Runtime has these only for GPUs, so each stands beside what it replaces.
FIRST, LAST = "Transpose<perm = [0, 3, 1, 2]>", "Transpose<perm = [0, 2, 3, 1]>"
REPLACED = {
    "BiasAdd(x, c, x)": "a = Add(x, c)  r = Add(a, x)",
    "BiasSplitGelu(x, c)": "a = Add(x, c)  l, h = Split<axis = 3, num_outputs = 2>(a)"
    "  g = Gelu(h)  r = Mul(l, g)",
    "GemmFastGelu(x, m, c)": 'p = MatMul(x, m)  a = Add(p, c)  r = Gelu<approximate = "tanh">(a)',
    "NhwcConv<strides = [1, 2]>(x, w, c)": f"a = {FIRST}(x)  f = {FIRST}(w)"
    f"  v = Conv<strides = [1, 2]>(a, f, c)  r = {LAST}(v)",
    "GroupNorm<groups = 2, activation = 1, epsilon = 0.1>(x, c, c)": f"a = {FIRST}(x)"
    "  n = GroupNormalization<num_groups = 2, epsilon = 0.1>(a, c, c)  s = Sigmoid(n)"
    f"  v = Mul(n, s)  r = {LAST}(v)",
    "SkipGroupNorm<groups = 4, activation = 0>(x, c, c, x, c)": "s = Sum(x, x, c)"
    f"  a = {FIRST}(s)  n = GroupNormalization<num_groups = 4>(a, c, c)  r = {LAST}(n)",
    "MultiHeadAttention<num_heads = 1>(stack)": "q, k, v = Split<axis = 2, num_outputs = 3>(x)"
    "  a = Squeeze(q, two)  b = Squeeze(k, two)  d = Squeeze(v, two)"
    "  r = com.microsoft.MultiHeadAttention<num_heads = 1>(a, b, d)",
}


@pytest.mark.parametrize("node", REPLACED)
def test_a_node_agrees_with_what_it_replaces(tmp_path, node):
    arrays = {"c": normal(8), "m": normal(8, 8), "w": normal(8, 2, 2, 8), "two": [2]}
    nodes = f"stack = Unsqueeze(x, two)  y = com.microsoft.{node}  {REPLACED[node]}"
    path = save(tmp_path, parse(f"g (float[2, 5, 3, 8] x) => (y, r) {{ {nodes} }}", **arrays))
    found, wanted = portml.Session(path, ["cpu"]).run({"x": normal(2, 5, 3, 8)})
    assert_close([found], [wanted], 1e-6)


@pytest.mark.parametrize("both_ways", [0, 1])
def test_the_relative_positions_of_t5(tmp_path, both_ways):
    text = f"""g (float[n] x) => (y) {{ n = Size(x)  y = com.microsoft.RelativePositionBias
        <is_bidirectional = {both_ways}, max_distance = 21>(table, n, n) }}"""
    by_head = normal(3, 16)
    path = save(tmp_path, parse(text, table=by_head.reshape(16, 3)))
    session, count = portml.Session(path, ["cpu"]), 16 >> both_ways
    starts = np.r_[: count // 2, np.geomspace(count // 2, 21, count // 2, endpoint=False)]
    for length in (1, 5, 30, 27):
        ahead = np.arange(length) - np.arange(length)[:, None]
        distance = abs(ahead) if both_ways else np.maximum(-ahead, 0)
        buckets = np.searchsorted(starts, distance, "right") - 1 + (ahead > 0) * count * both_ways
        np.testing.assert_array_equal(session.run({"x": normal(length)})[0], [by_head[:, buckets]])


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (", smooth_softmax = 1>(q, q, q)", "smooth_softmax"),
        ('>(q, q, q, "", "", q, q, "", "", "", "", q)', "input 11 of com.microsoft.GroupQuery"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(tmp_path, ending, words):
    path = save(tmp_path, parse(f"g (float[1, 1, 64] q) => (y) {{ {GROUPED}{ending} }}"))
    with pytest.raises(portml.UnsupportedError, match=words):
        portml.Session(path, ["cpu"])
