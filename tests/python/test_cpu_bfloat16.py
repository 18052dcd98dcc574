"""The CPU's kernels on bfloat16 instructions, AMX's by emulation too.

Small whole numbers survive rounding to bfloat16, so each result must equal the plain kernels'.
"""

import ml_dtypes
import numpy as np
import onnx
import portml
import pytest
from onnx import helper, numpy_helper

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


@pytest.fixture(scope="module", params=["amx_emulated", "avx512_bf16", "amx"])
def device(request):
    try:
        device = portml.Device(["cpu"], threads=3, options={"cpu.isa": request.param})
    except portml.UnsupportedError:
        pytest.skip(f"the processor lacks {request.param}")
    if request.param == "avx512_bf16" and "AMD" not in device.adapters[0].name:
        pytest.skip("only AMD's processors use these kernels")
    return device


class Network:
    def __init__(self, folder, seed, dtype):
        self.path, self.dtype = folder / "model.onnx", np.dtype(dtype)
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights, self.inputs = [], [], {}

    def number(self, *choices):
        return int(self.random.choice(choices))

    def values(self, shape, density=1.0):
        whole = self.random.integers(-1, 2, shape) * (self.random.random(shape) < density)
        return whole.astype(self.dtype)

    def input(self, *shape):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = self.values(shape)
        return name

    def weight(self, *shape, density=1.0):
        name = f"w{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(self.values(shape, density), name))
        return name

    def node(self, operator, *inputs, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def run(self, device, **options):
        """The last node's result, and the names of the kernels."""
        code = helper.np_dtype_to_tensor_dtype(self.dtype)
        ports = [helper.make_tensor_value_info(n, code, x.shape) for n, x in self.inputs.items()]
        result = helper.make_tensor_value_info(self.nodes[-1].output[0], code, None)
        graph = helper.make_graph(self.nodes, "g", ports, [result], self.weights)
        opsets = [helper.make_opsetid("", 23)]
        onnx.save(helper.make_model(graph, opset_imports=opsets), self.path)
        session = portml.Session(self.path, device=device, **options)
        names = " ".join(kernel.name for kernel in session.kernels(self.inputs))
        return session.run(self.inputs)[0].astype(np.float32), names

    def check(self, device, tolerance=0.0):
        """Returns whether bfloat16 instructions ran."""
        found, names = self.run(device, reduced_precision=self.dtype == np.float32)
        wanted, plain_names = self.run(device, meta_commands=False)
        assert not uses_bfloat16(plain_names)
        np.testing.assert_allclose(found, wanted, tolerance, tolerance, err_msg=names)
        return uses_bfloat16(names)


def uses_bfloat16(names):
    return ".amx" in names or ".bfloat16" in names


def check_many(build, device, folder, count, tolerance=0.0):
    used = 0
    for seed in range(count):
        net = Network(folder, seed, BFLOAT16 if seed % 3 == 2 else np.float32)
        build(net)
        used += net.check(device, tolerance)
    assert used >= count // 4


def layers(net):
    rows, width = net.number(1, 3, 16, 17, 33, 70, 200), net.number(31, 64, 96, 130)
    hidden = net.number(24, 64, 160, 191)
    x = net.input(net.number(1, 2), rows, width)
    y = net.node("Add", net.node("MatMul", x, net.weight(width, hidden)), net.weight(hidden))
    y = net.node("MatMul", net.node("Relu", y), net.weight(hidden, width, density=0.05))
    y = net.node("Add", y, x)
    if net.number(0, 1):
        net.node("Abs", y)


def variables(net):
    rows, depth, columns = (net.number(16, 31, 64, 95) for _ in range(3))
    sides = []
    for shape in ((rows, depth), (depth, columns)):
        batch = net.number(1, 3)
        turned = net.node("Transpose", net.input(batch, *shape[::-1]), perm=[0, 2, 1])
        sides.append(turned if net.number(0, 1) else net.input(batch, *shape))
    net.node("MatMul", *sides)


def convolutions(net):
    groups, channels = net.number(1, 1, 1, 2), net.number(3, 24, 32, 64, 50)
    features, rank = net.number(24, 32, 60, 96), net.number(1, 2, 2, 2, 2, 3)
    sizes = [net.number(9, 14, 23) if rank < 3 else 9 for _ in range(rank)]
    x = net.input(net.number(1, 1, 3), groups * channels, *sizes)
    if net.number(0, 1):
        first = net.weight(groups * channels, groups * channels, *[1] * rank, density=0.1)
        x = net.node("Relu", net.node("Conv", x, first))
    else:
        net.inputs[x].flat[net.number(*range(27))] = np.inf if net.number(0, 1) else 0
    taps = [net.number(1, 2, 3, 3, 5) if rank < 3 else 2 for _ in range(rank)]
    window = {
        "strides": [net.number(1, 1, 2, 3) for _ in range(rank)],
        "dilations": [net.number(1, 1, 2) for _ in range(rank)],
        "pads": [net.number(0, 1, 1, 2) for _ in range(2 * rank)],
        "group": groups,
    }
    if net.number(0, 0, 0, 1):
        net.node("ConvTranspose", x, net.weight(groups * channels, features, *taps), **window)
        return
    filters = net.weight(groups * features, channels, *taps)
    y = net.node("Conv", x, filters, net.weight(groups * features), **window)
    if net.number(0, 1):
        net.node("Abs", y)


def attention(net):
    queries, keys, depth = net.number(16, 33, 70), net.number(30, 64, 100), net.number(24, 32, 64)
    inputs = [net.input(2, 4, queries, depth), net.input(2, 2, keys, depth)]
    inputs.append(net.input(2, 2, keys, net.number(16, 40)))
    if net.number(0, 1):
        inputs.append(net.input(queries, keys))
        net.inputs[inputs[-1]][:, net.number(5, 25) :] = -1e30
    net.node("Attention", *inputs, is_causal=net.number(0, 1))


def test_layers(device, tmp_path):
    check_many(layers, device, tmp_path, 24)


def test_products_of_variables(device, tmp_path):
    check_many(variables, device, tmp_path, 12)


def test_convolutions(device, tmp_path):
    check_many(convolutions, device, tmp_path, 48)


def test_attention(device, tmp_path):
    check_many(attention, device, tmp_path, 12, tolerance=2**-7)


@pytest.mark.parametrize("activation", ["Gelu", "Swish", "Tanh"])
def test_activations(device, tmp_path, activation):
    net = Network(tmp_path, 0, np.float32)
    y = net.node("MatMul", net.input(40, 64), net.weight(64, 150, density=0.1))
    if activation == "Swish":
        net.node("Mul", y, net.node("Sigmoid", y))
    else:
        net.node(activation, y)
    assert net.check(device, 1e-6)


def test_float32_is_narrowed_only_on_request(device, tmp_path):
    net = Network(tmp_path, 0, np.float32)
    net.node("MatMul", net.input(32, 64), net.weight(64, 64))
    whole, _ = net.run(device)
    net.inputs["x0"] *= 1 + 2**-10
    np.testing.assert_array_equal(net.run(device)[0], whole * (1 + 2**-10))
    np.testing.assert_array_equal(net.run(device, reduced_precision=True)[0], whole)
    plain = portml.Device(["cpu"], options={"cpu.isa": "baseline"})
    np.testing.assert_array_equal(net.run(plain, reduced_precision=True)[0], whole * (1 + 2**-10))


@pytest.mark.parametrize("width", [64, 90, 63])
def test_a_table_that_is_also_a_products_weights(device, width):
    table = np.random.default_rng(0).integers(-1, 2, (77, width)).astype(BFLOAT16)
    builder, picks = portml.Builder(device), [[0, 31, 32, 76, -1, 40]]
    weights, tokens = builder.constant(table), builder.input("tokens", np.int64, (1, 6))
    rows = builder.node("Gather", weights, tokens, axis=0, index_dimensions=1)
    graph = builder.compile({"rows": rows, "logits": rows @ weights.transpose((1, 0))})
    gathered, logits = (each.astype(float) for each in graph.run({"tokens": picks}))
    np.testing.assert_array_equal(gathered, table[picks[0]].astype(float))
    np.testing.assert_array_equal(logits, gathered @ table.astype(float).T)
