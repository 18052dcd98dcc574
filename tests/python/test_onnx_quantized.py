"""Models of 8 bits as ONNX Runtime's quantizer writes them, beside that runtime."""

import re

import numpy as np
import onnx
import pytest
from onnx_support import assert_close, normal, parse, save
from onnxruntime.quantization import QuantFormat, QuantType
from quantized_support import (
    FLOAT_PRODUCTS,
    as_written,
    assert_within_steps,
    open_session,
    operators_of,
    quantized,
)

F = np.float32


def weights(*shape, seed=0):
    return normal(*shape, seed=seed) / F(np.sqrt(np.prod(shape[1:])))


ARRAYS = {
    "w1": weights(16, 3, 3, 3),
    "w2": weights(16, 1, 3, 3),
    "w3": weights(16, 16, 1, 1),
    "up": weights(16, 8, 2, 2),
    "fc": weights(10, 32),
    **{f"b{size}": normal(size) / 4 for size in (8, 10, 16)},
    "c16": normal(16, seed=1) / 4,
    "low": F(0),
    "high": F(1.5),
    "twice": F([1, 1, 2, 2]),
    "pads": np.array([0, 0, 1, 0, 0, 0, 0, 1]),
    "table": normal(50, 32),
    **{name: weights(32, 32, seed=seed) for seed, name in enumerate(["wq", "wk", "wv"])},
    "b32": normal(32),
    "gates": weights(2, 32, 32),
    "again": weights(2, 32, 8),
}

STEM = "c = Conv<pads = [1, 1, 1, 1]>(x, w1, b16)  r = Relu(c)"
PICTURES = {
    "classifier": f"""{STEM}  p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
        d = Conv<group = 16, pads = [1, 1, 1, 1]>(p, w2, c16)  e = Clip(d, low, high)
        f = Conv(e, w3)  a = Add(f, p)  j = Concat<axis = 1>(a, e)  g = GlobalAveragePool(j)
        v = Flatten(g)  y = Gemm<transB = 1>(v, fc, b10)""",
    "gated": f"""{STEM}  s = Sigmoid(r)  m = Mul(r, s)  k = LeakyRelu<alpha = 0.2>(m)
        a = AveragePool<kernel_shape = [2, 2]>(k)  y = Softmax<axis = 1>(a)""",
    "moved": f"""{STEM}  p = Pad(r, pads)  u = Resize(p, "", twice)
        a, b = Split<axis = 1, num_outputs = 2>(u)  h = Greater(a, b)  o = Where(h, a, b)
        y = Transpose<perm = [0, 2, 3, 1]>(o)""",
    "upsampling": f"{STEM}  y = ConvTranspose<strides = [2, 2]>(r, up, b8)",
}
SENTENCES = {
    "attention": """e = Gather(table, x)  p = MatMul(e, wq)  q = Add(p, b32)  k = MatMul(e, wk)
        v = MatMul(e, wv)  t = Transpose<perm = [0, 2, 1]>(k)  s = MatMul(q, t)  a = Softmax(s)
        o = MatMul(a, v)  y = MatMul(o, wq)""",
}
PICTURE_SIZES = [(1, 12, 12), (2, 10, 13), (2, 11, 14), (2, 9, 15), (2, 12, 9)]
SENTENCE_SIZES = [(1, 9), (2, 11), (2, 13), (2, 10), (2, 15)]


def small_model(name, nodes=None):
    """The model, and requests whose sizes change."""
    nodes = nodes or (PICTURES | SENTENCES)[name]
    used = {key: x for key, x in ARRAYS.items() if re.search(rf"\b{key}[,)]", nodes)}
    if name in PICTURES:
        requests = [{"x": normal(n, 3, h, w)} for n, h, w in PICTURE_SIZES]
        return parse(f"g (float[n, 3, h, w] x) => (y) {{ {nodes} }}", **used), requests
    words = np.random.default_rng(0)
    requests = [{"x": words.integers(0, 50, sizes)} for sizes in SENTENCE_SIZES]
    return parse(f"g (int64[n, t] x) => (y) {{ {nodes} }}", **used), requests


SETTINGS = {
    "signed": {"per_channel": True},
    "unsigned": {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8},
    "symmetric": {"extra_options": {"ActivationSymmetric": True}},
    "float weights": {"extra_options": {"AddQDQPairToWeight": True, "QuantizeBias": False}},
    "own domain": {"extra_options": {"UseQDQContribOps": True, "DedicatedQDQPair": True}},
    "operators": {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8},
    "signed operators": {"quant_format": QuantFormat.QOperator, "per_channel": True},
}


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("name", PICTURES | SENTENCES)
def test_static_quantization(tmp_path, name, settings):
    model, requests = small_model(name)
    path = quantized(tmp_path, model, requests, **SETTINGS[settings])
    session, reference = open_session(path), as_written(path)
    for inputs in requests:
        assert_within_steps(session.run(inputs), reference.run(None, inputs), steps=2)
    if name != "upsampling" or "operators" not in settings:  # which leave that in floats
        assert not FLOAT_PRODUCTS & {*operators_of(session, inputs)}
    if name in ("classifier", "attention"):
        assert session.compilation_count == 2


@pytest.mark.parametrize("settings", ["signed", "operators"])
def test_activations_stay_8_bit(tmp_path, provider, settings):
    model, requests = small_model("classifier")
    path = quantized(tmp_path, model, requests, **SETTINGS[settings])
    session, inputs = open_session(path, provider), requests[0]
    assert_within_steps(session.run(inputs), as_written(path).run(None, inputs), steps=2)
    found = operators_of(session, inputs)
    assert found["QuantizedLinearConvolution"] == 3
    assert found["QuantizedLinearAdd"] == found["QuantizedLinearAveragePooling"] == 1
    assert found["DequantizeLinear"] <= 3  # the output, and parts of the join that change scale


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("name", ["classifier", "attention"])
def test_dynamic_quantization(tmp_path, name, per_channel):
    """The spare elements of a capacity would move the ranges."""
    model, requests = small_model(name)
    kind = QuantType.QUInt8 if name in PICTURES else QuantType.QInt8
    path = quantized(tmp_path, model, per_channel=per_channel, weight_type=kind)
    session, reference = open_session(path), as_written(path)
    for inputs in requests:
        assert_close(session.run(inputs), reference.run(None, inputs), 2e-3)
    assert session.compilation_count == 2


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamic_lstm_is_as_near_to_its_original(tmp_path, per_channel):
    nodes = """e = Gather(table, x)
        y = LSTM<direction = "bidirectional", hidden_size = 8>(e, gates, again)"""
    model, (inputs, *_) = small_model("recurrent", nodes)
    path = quantized(tmp_path, model, per_channel=per_channel)
    assert "DynamicQuantizeLSTM" in {node.op_type for node in onnx.load(path).graph.node}
    (exact,) = as_written(save(tmp_path, model)).run(None, inputs)
    (ours,), (theirs,) = open_session(path).run(inputs), as_written(path).run(None, inputs)
    assert np.linalg.norm(ours - exact) <= np.linalg.norm(theirs - exact)


def integers(*shape, dtype=np.int8):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape).astype(dtype)


NODES = [
    "DynamicQuantizeMatMul(x, w, by_column, zeros, bias)",
    "MatMulIntegerToFloat(a, w, s, by_column, z, zeros, bias)",
    "QGemm<alpha = 0.5>(a, s, z, w, by_column, zeros, sums, large, z)",
    "QGemm<transA = 1, transB = 1>(turned, s, z, square, by_column, zeros)",
    "QLinearGlobalAveragePool<channels_last = 1>(cube, s, z, s, z)",
    "QLinearAveragePool<kernel_shape = [3], strides = [2], pads = [1, 1]>(cube, s, z, t, z)",
    "QLinearAdd(a, s, z, row, large, z, large)",
    "QLinearSoftmax<opset = 11, axis = 1>(cube, s, z, small, z)",
]


@pytest.mark.parametrize("node", NODES)
def test_a_node_of_onnx_runtime(tmp_path, node):
    inputs = {"x": normal(5, 24), "a": integers(5, 24, dtype=np.uint8)}
    inputs |= {"turned": inputs["a"].T.copy(), "cube": inputs["a"].reshape(5, 6, 4)}
    arrays = {"w": integers(24, 24) // 2, "square": integers(24, 24) // 3, "row": inputs["a"][0]}
    arrays |= {"by_column": abs(normal(24)) / 50, "zeros": integers(24) // 16, "bias": normal(24)}
    arrays |= {
        "s": F(0.02),
        "t": F(0.0173),
        "large": F(0.1),
        "small": F(1 / 256),
        "z": np.uint8(100),
    }
    ports = "float[5, 24] x, uint8[5, 24] a, uint8[24, 5] turned, uint8[5, 6, 4] cube"
    text = f"g ({ports}) => (y) {{ y = com.microsoft.{node} }}"
    path = save(tmp_path, parse(text, **arrays, sums=np.int32(integers(24)) * 30))
    assert_within_steps(open_session(path).run(inputs), as_written(path).run(None, inputs))
