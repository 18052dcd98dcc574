"""Weights with a scale for each block, and ONNX's 4-bit types."""

import ml_dtypes
import numpy as np
import onnx
import portml
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_support import assert_close, normal, parse, save
from onnxruntime.quantization import QuantFormat, matmul_nbits_quantizer
from quantized_support import FLOAT_PRODUCTS, as_written, open_session, operators_of

INT4, UINT4 = ml_dtypes.int4, ml_dtypes.uint4


def whole(low, high, *shape, dtype=np.uint8):
    return np.random.default_rng([high, *shape]).integers(low, high, shape).astype(dtype)


def packed(values, bits):
    """Rows of bytes, the first value in the low half."""
    if bits == 8:
        return values
    values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, values.shape[-1] % 2)])
    return values[..., ::2] | values[..., 1::2] << 4


def product(
    depth=96, bits=4, block=32, zeros=None, groups=None, level=0, real=np.float32, **faults
):
    """A MatMulNBits with a bias, and the weights and the bias that it stands for."""
    columns, blocks = 24, -(-depth // block)
    values = whole(0, 2**bits, columns, blocks, block)
    zero = whole(0, 2**bits, columns, blocks) if zeros else np.full((columns, blocks), 2**bits // 2)
    zero = (zero + 0.25).astype(real) if zeros == "float" else zero
    arrays = {"w": packed(values, bits), "s": normal(columns, blocks, dtype=real) / 2**bits}
    arrays["c"] = normal(columns, dtype=real)
    if zeros:
        arrays["z"] = zero if zeros == "float" else packed(zero, bits)
    if groups is not None:
        arrays["g"] = np.int32(groups)
    of_term = np.arange(depth) // block if groups is None else groups
    weights = values.reshape(columns, -1)[:, :depth] - zero[:, of_term].astype(np.float64)
    optional = ", ".join(name if name in arrays else '""' for name in "zg")
    model = parse(
        f"""g ({"float" if real == np.float32 else "float16"}[b, t, {depth}] x) => (y) {{
        y = com.microsoft.MatMulNBits<K = {depth}, N = {columns}, bits = {bits},
            block_size = {faults.pop("stated", block)}, accuracy_level = {level}>
            (x, w, s, {optional}, c) }}""",
        **arrays | faults,
    )
    return model, weights * arrays["s"][:, of_term], arrays["c"]


def cost_of_8_bit_rows(x, weights, bias):
    blocks = x.reshape(-1, 32)
    step = abs(blocks).max(1, keepdims=True) / 127
    moved = (np.rint(blocks / step) * step - blocks).reshape(x.shape)
    return np.linalg.norm(moved @ weights.T) / np.linalg.norm(x @ weights.T + bias)


PRODUCTS = [
    {},
    {"zeros": "packed"},
    {"zeros": "float", "block": 16},
    {"depth": 200, "block": 64, "zeros": "packed"},
    {"depth": 33, "block": 16},
    {"depth": 256, "block": 128, "bits": 8},
    {"depth": 100, "bits": 8, "zeros": "packed"},
    {"level": 4},
    {"level": 4, "bits": 8, "zeros": "packed"},
    {"real": np.float16, "zeros": "packed"},
    {"groups": np.arange(96) // 32},
    {"depth": 128, "groups": np.arange(128) % 4},
    {"depth": 128, "groups": np.arange(128) % 4, "zeros": "packed"},
    {"groups": np.arange(96) % 8 // 3, "zeros": "packed"},
]


@pytest.mark.parametrize("settings", PRODUCTS, ids=lambda each: " ".join(each))
def test_a_product_of_packed_weights(tmp_path, settings):
    model, weights, bias = product(**settings)
    path = save(tmp_path, model)
    session, reference = open_session(path), as_written(path)
    tolerance = 2e-3 if "real" in settings else 1e-5
    for batch, tokens in [(1, 1), (2, 5), (2, 7), (1, 19)]:
        x = normal(batch, tokens, weights.shape[1], dtype=bias.dtype)
        if "level" in settings:
            tolerance = 1.5 * cost_of_8_bit_rows(x, weights, bias)
        assert_close(session.run({"x": x}), [x @ weights.T + bias], tolerance)
    if not {"groups", "zeros"} <= {*settings}:  # where ONNX Runtime misreads the zero points
        assert_close(reference.run(None, {"x": x}), [x @ weights.T + bias], 2 * tolerance)
    assert operators_of(session, {"x": x})["BlockwiseGemm"] == 1


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"w": whole(0, 256, 24, 3, 15)}, "'w' has 1080 elements, but its blocks need 1152"),
        ({"s": normal(24, 2)}, "'s' has 48 elements, but its blocks need 72"),
        ({"s": normal(24, 3, dtype=np.float16)}, "'s' is float16, not float32"),
        ({"zeros": "packed", "z": whole(0, 256, 36)}, "'z' has 36 elements"),
        ({"stated": 24}, "'w' has blocks of 24"),
        ({"groups": np.arange(96) // 32, "g": np.int32(np.arange(96))}, "block 3 is outside"),
    ],
)
def test_a_fault_in_a_product_names_its_tensor(tmp_path, faults, message):
    with pytest.raises(portml.InvalidArgumentError, match=message):
        open_session(save(tmp_path, product(**faults)[0])).run({"x": normal(1, 2, 96)})


DECODER = """g (int64[b, t] ids) => (float[b, t, 80] y) {
    e = Gather(table, ids)  h = MatMul(e, w)  r = Relu(h)  y = MatMul(r, v) }"""
FORMS = [QuantFormat.QOperator, QuantFormat.QDQ]


def decoder(folder, form, symmetric):
    model = parse(DECODER, table=normal(50, 96), w=normal(96, 72), v=normal(72, 80))
    kinds = ("MatMul", "Gather") if form == QuantFormat.QOperator else ("MatMul",)
    settings = matmul_nbits_quantizer.DefaultWeightOnlyQuantConfig(
        32, symmetric, quant_format=form, op_types_to_quantize=kinds
    )
    quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(model, algo_config=settings)
    quantizer.process()
    return save(folder, quantizer.model.model)


@pytest.mark.parametrize("form", FORMS, ids=str)
@pytest.mark.parametrize("symmetric", [True, False])
def test_what_the_weight_quantizer_writes(tmp_path, form, symmetric):
    path = decoder(tmp_path, form, symmetric)
    session, reference = open_session(path), as_written(path)
    for tokens in (1, 5, 6, 7):
        inputs = {"ids": whole(-50, 50, 2, tokens, dtype=np.int64)}
        assert_close(session.run(inputs), reference.run(None, inputs), 1e-5)
    found = operators_of(session, inputs)
    assert found["BlockwiseGemm"] == 2
    assert not FLOAT_PRODUCTS & {*found}
    assert session.compilation_count == 2


@pytest.mark.parametrize("kind", [0, 1])
def test_the_codes_of_bitsandbytes(tmp_path, kind):
    node = f"MatMulBnb4<K = 45, N = 31, block_size = 64, quant_type = {kind}>(x, w, s)"
    text = f"g (float[2, 45] x) => (y) {{ y = com.microsoft.{node} }}"
    path, inputs = (
        save(tmp_path, parse(text, w=whole(0, 256, 698), s=normal(22))),
        {"x": normal(2, 45)},
    )
    assert_close(open_session(path).run(inputs), as_written(path).run(None, inputs), 1e-6)


TABLES = {
    "bytes of two": ("", {"w": whole(0, 256, 40, 48), "s": normal(40, 3)}),
    "with zero points": (
        "",
        {"w": whole(0, 256, 40, 48), "s": normal(40, 3), "z": whole(0, 256, 40, 2)},
    ),
    "whole bytes": (
        ", bits = 8",
        {"w": whole(0, 256, 40, 80), "s": normal(40, 3), "z": whole(0, 256, 40, 3)},
    ),
    "int4": ("", {"w": whole(-8, 8, 40, 64, dtype=INT4), "s": normal(40, 2, dtype=np.float16)}),
    "rows of half a byte more": (
        "",
        {
            "w": whole(0, 16, 40, 75, dtype=UINT4),
            "s": normal(40, 3),
            "z": whole(0, 16, 40, 3, dtype=UINT4),
        },
    ),
    "blocks across rows": (
        ", quantize_axis = 0",
        {"w": whole(-8, 8, 40, 30, dtype=INT4), "s": normal(2, 30)},
    ),
    "an inner axis": (
        ", gather_axis = 1, quantize_axis = 2",
        {"w": whole(-8, 8, 3, 40, 64, dtype=INT4), "s": normal(3, 40, 2)},
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_rows_of_a_packed_table(tmp_path, name):
    attributes, arrays = TABLES[name]
    node = f"GatherBlockQuantized<block_size = 32{attributes}>(w, ids, {', '.join([*arrays][1:])})"
    path = save(
        tmp_path, parse(f"g (int64[b, t] ids) => (y) {{ y = com.microsoft.{node} }}", **arrays)
    )
    session, reference = open_session(path), as_written(path)
    for shape in [(1, 1), (2, 9), (3, 30)]:
        inputs = {"ids": whole(-44, 44, *shape, dtype=np.int64)}
        assert_close(session.run(inputs), reference.run(None, inputs), 1e-6)


def test_a_table_is_dequantized_by_the_row(tmp_path, provider):
    text = "g (int64[2] i) => (y) { y = com.microsoft.GatherBlockQuantized(w, i, s) }"
    path = save(tmp_path, parse(text, w=whole(0, 256, 4096, 128), s=normal(4096, 2)))
    session, inputs = open_session(path, provider), {"i": np.array([1, -2])}
    assert_close(session.run(inputs), as_written(path).run(None, inputs), 1e-6)
    routes = session.explain(inputs).routes
    converted = [
        each.operator for each in routes if each.operator in ("Gather", "Dequantize", "Cast")
    ]
    assert converted == ["Gather", "Gather", "Dequantize"]


FOUR_BITS = {
    "moved": "t = Transpose(w)  r = Reshape(t, flat)  y = Cast<to = 3>(r)",
    "padded": "y = Pad(w, pads)",
    "wrapped": "h = Mul(x, large)  i = Cast<to = 6>(h)  y = Cast<to = 22>(i)",
    "through a branch": """q = QuantizeLinear<output_dtype = 22>(x, small)  m = ReduceMax(x)
        c = Greater(m, small)  r = If(c) <then_branch = t () => (p) { p = Transpose(q) },
        else_branch = e () => (o) { o = Identity(q) }>  y = DequantizeLinear(r, small)""",
    "in short blocks": "y = DequantizeLinear<axis = 0, block_size = 16>(w, s)",
    "rounded in blocks": "y = QuantizeLinear<axis = 0, block_size = 16, output_dtype = 21>(x, s)",
}


@pytest.mark.parametrize("name", FOUR_BITS)
def test_four_bit_values(tmp_path, provider, name):
    arrays = {"w": whole(-8, 8, 37, 31, dtype=INT4), "s": normal(3, 31), "flat": [-1]}
    arrays |= {"pads": [1, 0, 0, 2], "large": np.float32(20), "small": np.float32(0.25)}
    model = parse(f"g (float[37, 31] x) => (y) {{ {FOUR_BITS[name]} }}", **arrays)
    inputs = {"x": normal(37, 31)}
    (found,) = open_session(save(tmp_path, model), provider).run(inputs)
    np.testing.assert_array_equal(
        found, ReferenceEvaluator(model).run(None, inputs)[0], strict=True
    )


def test_a_packed_tensor_of_the_wrong_length(tmp_path):
    model = parse("g () => (y) { y = Cast<to = 1>(w) }")
    model.graph.initializer.add(name="w", data_type=onnx.TensorProto.INT4, dims=[5], raw_data=b"ab")
    with pytest.raises(portml.InvalidArgumentError, match="'w': its 5 elements pack into 3 bytes"):
        open_session(save(tmp_path, model))
