"""Each GPU kernel for integer products, forced by option, against exact sums from NumPy."""

import numpy as np
import onnx
import portml as pml
import pytest
from gpu_runtimes import open_device
from onnx import helper, numpy_helper

U8, S8 = np.uint8, np.int8


class Draft:
    """A model whose operands take values of the whole range, as inputs or as constants."""

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.inputs, self.constants, self.nodes = {}, {}, []

    def add(self, array, constant):
        name = f"operand{len(self.inputs) + len(self.constants)}"
        (self.constants if constant else self.inputs)[name] = array
        return name

    def centered(self, dtype, shape, zero_shape, constant, constant_zero):
        """The names of an operand and its zero point, and their difference."""
        values = self.random.integers(0, 256, shape, U8).view(dtype)
        if zero_shape is None:
            return self.add(values, constant), "", values.astype(np.int64)
        zeros = self.random.integers(0, 256, zero_shape, U8).view(dtype)
        zero = self.add(zeros.squeeze() if zeros.ndim == 4 else zeros, constant_zero)
        return self.add(values, constant), zero, values.astype(np.int64) - zeros

    def node(self, operator, *inputs, **attributes):
        self.nodes.append(helper.make_node(operator, inputs, [operator], **attributes))
        return operator

    def save(self, path):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.inputs.items()
        ]
        sums = helper.make_tensor_value_info(self.nodes[-1].output[0], onnx.TensorProto.INT32, None)
        constants = [numpy_helper.from_array(x, name) for name, x in self.constants.items()]
        graph = helper.make_graph(self.nodes, "product", inputs, [sums], constants)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def matmul(m, n, k, types=(U8, S8), zeros=("each", "each"), constant=True, batch=1):
    def build(draft):
        shapes = [
            {"each": each, "one": (1,), None: None}[zero]
            for zero, each in zip(zeros, [(batch, m, 1), (batch, 1, n)], strict=True)
        ]
        a, a_zero, left = draft.centered(types[0], (batch, m, k), shapes[0], False, False)
        b, b_zero, right = draft.centered(types[1], (batch, k, n), shapes[1], constant, constant)
        draft.node("MatMulInteger", a, b, a_zero, b_zero)
        return left @ right

    return build


def convolution(channels, outputs, window=3, groups=1, types=(U8, S8), known_zero=True):
    """Of an image with channels last. A window past one element has a stride of 2 down it."""

    def build(draft):
        image, zero, left = draft.centered(
            types[0], (2, 9, 7, channels), (1, 1, 1, 1), False, known_zero
        )
        shape = (outputs, channels // groups, window, window)
        filters, filter_zero, right = draft.centered(types[1], shape, shape[:1] + (1,) * 3, 1, 1)
        margin = window // 2
        image = draft.node("Transpose", image, perm=[0, 3, 1, 2])
        attributes = {"strides": [1 + margin, 1], "pads": [margin] * 4, "group": groups}
        draft.node("ConvInteger", image, filters, zero, filter_zero, **attributes)
        padded = np.pad(left, [(0, 0), (margin,) * 2, (margin,) * 2, (0, 0)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (window, window), (1, 2))
        windows = windows[:, :: 1 + margin].reshape(2, -1, 7, groups, right[0].size)
        exact = np.einsum("nhwgk,gok->ngohw", windows, right.reshape(groups, -1, right[0].size))
        return exact.reshape(2, outputs, -1, 7)

    return build


@pytest.fixture
def check(provider, tmp_path):
    """Runs a product, compares its sums and returns its kernels' names."""
    if provider == "cpu":
        pytest.skip("these kernels belong to the GPU providers")

    def run(build, **options):
        draft = Draft()
        exact = build(draft).astype(np.int32)
        draft.save(tmp_path / "model.onnx")
        session = pml.Session(tmp_path / "model.onnx", device=open_device(provider, **options))
        np.testing.assert_array_equal(session.run(draft.inputs)[0], exact)
        return "\n".join(kernel.name for kernel in session.kernels(draft.inputs))

    return run


@pytest.mark.parametrize(
    ("kind", "build"),
    [
        ("native", matmul(37, 21, 45, (S8, U8), constant=False, batch=2)),
        ("right_packed", matmul(37, 36, 48, (S8, S8), (None, None))),
        ("right_packed", matmul(20, 24, 44, (U8, U8), (None, "one"))),
        ("matrix_vector", matmul(3, 36, 300)),
        ("matrix_vector", matmul(2, 21, 144, (S8, U8), constant=False)),
        ("split_k", matmul(19, 21, 400)),
        ("split_k", convolution(16, 12, known_zero=False)),
        ("right_packed", convolution(24, 18, groups=2, types=(S8, U8))),
        ("right_packed", convolution(3, 8)),
    ],
)
def test_a_forced_kind(check, kind, build):
    assert kind in check(build, gemm_kernel=kind)


@pytest.mark.parametrize(
    "build",
    [
        matmul(37, 21, 45, constant=False),
        matmul(40, 32, 80, (S8, S8), ("one", None)),
        convolution(16, 20),
    ],
)
def test_matrix_units(check, provider, build):
    assert "matrix_units" in check(build, gemm_kernel="matrix_units") or provider != "vulkan"


def test_the_tiles_of_a_real_gpu_without_packed_dot_products(check):
    choice = "register_tiles right_packed 32x32x64 part=4x8 slices=2 stages=2"
    assert choice in check(convolution(32, 40), gemm_kernel=choice, without="packed_dot")


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("depthwise", convolution(8, 8, groups=8)),
        ("direct", convolution(6, 9, groups=3, types=(S8, U8), known_zero=False)),
        ("matmul", convolution(32, 24, window=1, groups=2)),
        ("matrix_vector", matmul(40, 1, 300)),
    ],
)
def test_the_other_forms(check, name, build):
    assert name in check(build)


def test_sums_wrap(check):
    def build(draft):
        depth = 40000
        a = draft.add(np.full((1, depth), 255, U8), constant=False)
        b = draft.add(np.full((depth, 4), -128, S8), constant=True)
        draft.node("MatMulInteger", a, b, "", draft.add(np.array(127, S8), constant=True))
        return np.full((1, 4), -255 * 255 * depth)

    check(build)


@pytest.mark.parametrize(("shape", "kernels"), [((3, 44), 1), ((9, 1000), 2), ((700, 1600), 2)])
def test_dynamic_quantization_shares_its_kernels(provider, tmp_path, shape, kernels):
    if provider == "cpu":
        pytest.skip("this kernel belongs to the GPU providers")
    text = """<ir_version: 8, opset_import: ["": 17]>
    g (float[M, N] x) => (uint8[M, N] y, float scale, uint8 zero) {
        y, scale, zero = DynamicQuantizeLinear(x)
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    x[-1, -1] = 9
    scale = (x.max() - x.min()) / np.float32(255)
    zero = np.rint(-x.min() / scale)
    expected = np.clip(np.rint(x / scale) + zero, 0, 255), scale, zero
    session = pml.Session(tmp_path / "model.onnx", device=open_device(provider))
    for found, wanted in zip(session.run({"x": x}), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)
    assert len(session.kernels({"x": x})) == kernels
