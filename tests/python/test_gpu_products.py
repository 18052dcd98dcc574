"""Each kind of GPU product kernel, forced by option, against ONNX Runtime in float32."""

import numpy as np
import onnx
import onnxruntime
import pytest
from models import Network, Transformer, Variant


def matmul(m, n, k, constant=True, batch=(), transposed=False):
    def build(net):
        left = net.input("left", (*batch, k, m) if transposed else (*batch, m, k))
        if transposed:
            left = net.node("Transpose", left, perm=[1, 0])
        shape = (*batch, k, n)
        right = net.parameter("", shape, k**-0.5) if constant else net.input("right", shape)
        biased = net.node("Add", net.node("MatMul", left, right), net.parameter("", (n,), 1))
        net.node("Relu", biased)
        return (*batch, m, n)

    return build


def convolution(image, filters, operator="Conv", **attributes):
    def build(net):
        weights = net.parameter("", filters, np.prod(filters[1:]) ** -0.5)
        channels = filters[0] if operator == "Conv" else filters[1] * attributes.get("group", 1)
        bias = net.parameter("", (channels,), 1)
        net.node(operator, net.input("image", image), weights, bias, **attributes)
        return None

    return build


def attention(tokens, width, heads):
    def build(net):
        layers = Transformer(net, tokens, width, heads)
        layers.attend(net.input("x", layers.shape), net.input("mask", (tokens, tokens)))
        return layers.shape

    return build


@pytest.fixture
def check(provider, tmp_path):
    """Runs a model, compares its result and returns its kernels' names."""
    if provider == "cpu":
        pytest.skip("these kernels belong to the GPU providers")
    from portml_binding import Model

    def run(build, float16=False, **options):
        nets = Network(Variant()), Network(Variant(float16=float16))
        exact, tested = (net.finish(build(net)) for net in nets)
        random, inputs = np.random.default_rng(0), {}
        for port in exact.graph.input:
            shape = [axis.dim_value for axis in port.type.tensor_type.shape.dim]
            inputs[port.name] = random.standard_normal(shape).astype(nets[1].type)
        widened = {name: array.astype(np.float32) for name, array in inputs.items()}
        expected = onnxruntime.InferenceSession(exact.SerializeToString()).run(None, widened)[0]

        onnx.save(tested, tmp_path / "model.onnx")
        model = Model(tmp_path / "model.onnx", inputs, provider, {"tuning_file": "", **options})
        try:
            tolerance = (3e-3 if float16 else 1e-5) * np.abs(expected).max()
            np.testing.assert_allclose(model.run()[0], expected, rtol=0, atol=tolerance)
            return "\n".join(kernel.name.decode() for kernel in model.kernels())
        finally:
            model.close()

    return run


PADDED = convolution((2, 8, 9, 7), (32, 8, 3, 3), pads=[1, 0, 1, 2], strides=[2, 1])


@pytest.mark.parametrize(
    ("kind", "build"),
    [
        ("native", matmul(37, 21, 45, constant=False, batch=(2,))),
        ("native", matmul(36, 20, 45, constant=False, transposed=True)),
        ("right_packed", matmul(37, 64, 44, batch=(2,))),
        ("both_packed", matmul(37, 21, 45, constant=False)),
        ("matrix_vector", matmul(3, 36, 70)),
        ("split_k", matmul(19, 21, 200)),
        ("split_k", PADDED),
    ],
)
def test_a_forced_kind(check, kind, build):
    assert kind in check(build, gemm_kernel=kind)


@pytest.mark.parametrize("float16", [False, True])
@pytest.mark.parametrize("build", [matmul(37, 21, 45, batch=(2,)), PADDED])
def test_image_storage(check, provider, build, float16):
    if provider != "opencl":
        pytest.skip("only OpenCL has images")
    assert "right_image" in check(build, float16, gemm_kernel="right_image")


@pytest.mark.parametrize(
    "build", [matmul(37, 21, 45, constant=False), matmul(40, 64, 48, transposed=True), PADDED]
)
def test_matrix_units(check, provider, build):
    names = check(build, float16=True, gemm_kernel="matrix_units")
    assert "matrix_units" in names or provider != "vulkan"


@pytest.mark.parametrize(
    ("choice", "float16"),
    [
        ("register_tiles right_packed 32x32x32 part=4x4 slices=4 stages=2", False),
        ("register_tiles right_packed 64x64x8 part=8x8 slices=1 stages=2 split_k=2", True),
    ],
)
def test_a_forced_choice_with_the_tiles_of_a_real_gpu(check, choice, float16):
    assert choice in check(PADDED, float16, gemm_kernel=choice)


def test_matrix_units_with_deep_steps(check, provider):
    choice = "matrix_units right_packed 16x16x64 part=16x16 slices=1 stages=1"
    assert choice in check(PADDED, float16=True, gemm_kernel=choice) or provider != "vulkan"


@pytest.mark.parametrize("sizes", [(21, 48, 2), (136, 16, 2), (4, 40, 1)])
def test_attention_on_matrix_units(check, provider, sizes):
    names = check(attention(*sizes), float16=True)
    assert "attention matrix_units" in names or provider != "vulkan"


def test_an_unknown_kind_is_refused(check):
    with pytest.raises(RuntimeError, match='gemm_kernel is "fast"'):
        check(PADDED, gemm_kernel="fast")


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("depthwise", convolution((1, 6, 9, 7), (6, 1, 3, 3), group=6, pads=[1] * 4)),
        ("matmul", convolution((2, 16, 5, 4), (24, 8, 1, 1), group=2)),
        ("convolution", convolution((1, 4, 5, 4), (4, 9, 3, 2), "ConvTranspose", strides=[2, 3])),
        ("attention", attention(21, 24, 2)),
    ],
)
def test_the_other_forms(check, name, build):
    assert name in check(build)


@pytest.mark.parametrize("dilation", [1, 3])
def test_a_large_transposed_convolution_runs_as_phases(check, dilation):
    window = {"strides": [2, 2], "pads": [1, 4, 2, 0], "dilations": [dilation, 1]}
    build = convolution((1, 64, 40, 41), (64, 64, 4, 3), "ConvTranspose", **window)
    assert check(build).count("convolution") == 4
