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
