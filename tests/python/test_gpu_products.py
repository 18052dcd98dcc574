"""Each kind of GPU product kernel, forced by option, against ONNX Runtime in float32."""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import portml as pml
import pytest
from gpu_runtimes import open_device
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

    def run(build, float16=False, bfloat16=False, reduced=False, rewrite=None, **options):
        nets = Network(Variant()), Network(Variant(float16=float16))
        if bfloat16:
            nets[1].type = np.dtype(ml_dtypes.bfloat16)
        exact, tested = (net.finish(build(net)) for net in nets)
        if rewrite:
            rewrite(exact, tested)
        random, inputs = np.random.default_rng(0), {}
        for port in exact.graph.input:
            shape = [axis.dim_value for axis in port.type.tensor_type.shape.dim]
            inputs[port.name] = random.standard_normal(shape).astype(nets[1].type)
        widened = {name: array.astype(np.float32) for name, array in inputs.items()}
        expected = onnxruntime.InferenceSession(exact.SerializeToString()).run(None, widened)[0]

        onnx.save(tested, tmp_path / "model.onnx")
        device = open_device(provider, **options)
        session = pml.Session(tmp_path / "model.onnx", device=device, reduced_precision=reduced)
        tolerance = 2e-2 if bfloat16 or reduced else 3e-3 if float16 else 1e-5
        found = session.run(inputs)[0].astype(np.float32)
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())
        return "\n".join(kernel.name for kernel in session.kernels(inputs))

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


@pytest.mark.parametrize("sizes", [(21, 48, 2), (136, 16, 2), (5, 40, 1)])
def test_attention_on_matrix_units(check, provider, sizes):
    names = check(attention(*sizes), float16=True)
    assert "attention matrix_units" in names or provider != "vulkan"


@pytest.mark.parametrize("precision", ["bfloat16", "reduced"])
@pytest.mark.parametrize(
    "build",
    [
        matmul(37, 21, 45, constant=False),
        matmul(37, 40, 48, constant=False),
        matmul(40, 64, 48, transposed=True),
        PADDED,
        attention(21, 48, 2),
    ],
)
def test_bfloat16_on_matrix_units(check, provider, build, precision):
    if provider == "cpu" or "NVIDIA" not in open_device(provider).adapters[0].name:
        pytest.skip("the software drivers have no bfloat16 matrix units")
    names = check(build, gemm_kernel="matrix_units", **{precision: True})
    assert "matrix_units" in names or provider == "d3d12"


def test_an_unknown_kind_is_refused(check):
    with pytest.raises(pml.Error, match='gemm_kernel is "fast"'):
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


def project(net, x, inputs, outputs, biased=False):
    y = net.node("MatMul", x, net.parameter("", (inputs, outputs), inputs**-0.5))
    return net.node("Add", y, net.parameter("", (outputs,), 0.5)) if biased else y


def cut(net, x, start, end, step=1):
    return net.node("Slice", x, *(net.constant([each]) for each in (start, end, -1, step)))


def root_mean_square(net, x, width):
    """As PyTorch's exporters write it, in float32."""
    wide = net.node("Cast", x, to=onnx.TensorProto.FLOAT)
    epsilon = net.node("Constant", value_float=1e-5)
    mean = net.node("ReduceMean", net.node("Mul", wide, wide), axes=[-1])
    y = net.node("Div", wide, net.node("Sqrt", net.node("Add", mean, epsilon)))
    y = net.node("Cast", y, to=onnx.helper.np_dtype_to_tensor_dtype(net.type))
    return net.node("Mul", net.parameter("", (width,), 0.1, 1), y)


def layer_norm(net, x, width):
    scale, bias = net.parameter("", (width,), 0.1, 1), net.parameter("", (width,), 0.1)
    return net.node("LayerNormalization", x, scale, bias)


def rotate_half(net, x, cos, sin, width):
    low, high = cut(net, x, 0, width // 2), cut(net, x, width // 2, width)
    turned = net.node("Concat", net.node("Neg", high), low, axis=-1)
    return net.node("Add", net.node("Mul", x, cos), net.node("Mul", turned, sin))


def turn(net, low, high, cos, sin, width):
    cos, sin = cut(net, cos, 0, width // 2), cut(net, sin, 0, width // 2)
    first = net.node("Sub", net.node("Mul", low, cos), net.node("Mul", high, sin))
    return first, net.node("Add", net.node("Mul", low, sin), net.node("Mul", high, cos))


def join_halves(net, x, cos, sin, width):
    low, high = cut(net, x, 0, width // 2), cut(net, x, width // 2, width)
    return net.node("Concat", *turn(net, low, high, cos, sin, width), axis=-1)


def interleave(net, x, cos, sin, width):
    pair = turn(net, cut(net, x, 0, width, 2), cut(net, x, 1, width, 2), cos, sin, width)
    columns = [net.node("Unsqueeze", each, net.constant([-1])) for each in pair]
    return net.node("Reshape", net.node("Concat", *columns, axis=-1), net.constant([0, 0, 0, -1]))


def attend_to_a_cache(rotary, norm, tokens, keys, heads=3, width=16):
    def build(net):
        x = net.input("x", (1, tokens, heads * width))
        cos, sin = (net.input(name, (tokens, width)) for name in ("cos", "sin"))
        normal = norm(net, x, heads * width)
        places = np.arange(5, 5 + tokens)[:, None] + np.zeros((1, heads, tokens, width), int)

        def by_head():
            y = project(net, normal, heads * width, heads * width, norm is layer_norm)
            y = net.node("Reshape", y, net.constant([1, tokens, heads, width]))
            return net.node("Transpose", y, perm=[0, 2, 1, 3])

        def append(name, rows):
            past = net.input(name, (1, heads, keys, width))
            return net.node("ScatterElements", past, net.constant(places), rows, axis=2)

        query, key, value = by_head(), by_head(), by_head()
        query, key = (rotary(net, each, cos, sin, width) for each in (query, key))
        key, value = append("keys", key), append("values", value)
        scores = net.node("MatMul", query, net.node("Transpose", key, perm=[0, 1, 3, 2]))
        favours_new_keys = np.where((np.arange(keys) >= 5) & (np.arange(keys) < 9), 0.0, -4.0)
        scores = net.node("Mul", scores, net.constant(0.25))
        weights = net.node("Softmax", net.node("Add", scores, net.constant(favours_new_keys)))
        y = net.node("Transpose", net.node("MatMul", weights, value), perm=[0, 2, 1, 3])
        y = net.node("Reshape", y, net.constant([1, tokens, -1]))
        net.node("Add", x, project(net, y, heads * width, heads * width))
        return (1, tokens, heads * width)

    return build


def gated(rows, width, inner, merged):
    def build(net):
        x = net.input("x", (rows, width))
        normal = root_mean_square(net, x, width)
        if merged:
            both = project(net, normal, width, 2 * inner)
            gate, up = cut(net, both, 0, inner), cut(net, both, inner, 2 * inner)
        else:
            gate, up = (project(net, normal, width, inner, biased=True) for _ in range(2))
        y = net.node("Mul", net.node("Mul", gate, net.node("Sigmoid", gate)), up)
        net.node("Add", x, project(net, y, inner, width))
        return (rows, width)

    return build


@pytest.mark.parametrize(
    ("rotary", "norm", "tokens", "float16"),
    [
        (rotate_half, root_mean_square, 1, True),
        (join_halves, layer_norm, 3, False),
        (interleave, root_mean_square, 2, False),
    ],
)
def test_a_thin_product_takes_the_norm_the_rotation_and_the_cache(
    check, provider, rotary, norm, tokens, float16
):
    names = check(attend_to_a_cache(rotary, norm, tokens, 40), float16)
    # Direct3D 12 has too few bindings for all three tails.
    assert ("norm tails=3" if provider != "d3d12" else "matmul thin") in names
    assert "attention split_keys=1" in names


@pytest.mark.parametrize("float16", [False, True])
def test_a_thin_product_merges_the_splits_of_attention(check, float16):
    build = attend_to_a_cache(rotate_half, root_mean_square, 1, 530, heads=1, width=32)
    names = check(build, float16)
    assert "attention split_keys=2" in names
    assert "merge tails=0" in names


@pytest.mark.parametrize(("rows", "merged", "float16"), [(1, False, True), (4, True, False)])
def test_a_gated_layer_takes_two_kernels(check, rows, merged, float16):
    first, _ = check(gated(rows, 44, 72, merged), float16).splitlines()
    assert first.endswith("norm tails=1" if merged else "norm twin tails=1")


def test_a_thin_product_of_the_last_token_by_ragged_weights(check):
    def build(net):
        normal = layer_norm(net, net.input("x", (5, 300)), 300)
        project(net, net.node("Slice", normal, net.constant([4]), net.constant([5])), 300, 37)
        return (1, 37)

    assert check(build, float16=True).startswith("matmul thin")


def test_a_thin_product_keeps_a_result_that_others_read(check):
    def build(net):
        y = project(net, net.input("x", (2, 700)), 700, 384)
        low = net.node("Tanh", cut(net, y, 0, 128))
        net.node("Concat", low, net.node("Softmax", y), axis=-1)
        return (2, 512)

    assert "tails=1" in check(build)
