"""The GPU's products by blockwise weights, against ONNX Runtime on the same weights as floats."""

import itertools

import numpy as np
import pytest
import test_gpu_products as products
from onnx import helper, numpy_helper

check = products.check


def packed(levels, bits):
    """Along the last axis."""
    if bits == 8:
        return levels
    levels = np.pad(levels, [(0, 0)] * (levels.ndim - 1) + [(0, levels.shape[-1] % 2)])
    return levels[..., ::2] | levels[..., 1::2] << 4


def draw_blocks(random, depth, columns, bits, size, zeros, dtype):
    """The inputs of a MatMulNBits, and its weights."""
    shape = (columns, -(-depth // size))
    levels = random.integers(2**bits, size=(*shape, size), dtype=np.uint8)
    scales = (random.standard_normal(shape) * 3 / 2**bits * depth**-0.5).astype(dtype)
    inputs, points = [packed(levels, bits), scales], np.full(shape, 2 ** (bits - 1))
    if zeros == "integer":
        points = random.integers(2**bits, size=shape, dtype=np.uint8)
        inputs.append(packed(points, bits))
    elif zeros == "float":
        points = random.uniform(0, 2**bits, shape).astype(dtype)
        inputs.append(points)
    weights = (levels - points.astype(np.float32)[..., None]) * scales[..., None]
    return inputs, weights.reshape(columns, -1)[:, :depth].T.astype(np.float32)


def in_blocks(*forms, **attributes):
    """Gives each MatMul by weights the next form: bits, block size and kind of zero points."""

    def rewrite(exact, tested):
        random, cycle = np.random.default_rng(0), itertools.cycle(forms)
        tested.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        floats = {tensor.name: tensor for tensor in exact.graph.initializer}
        dtype = helper.tensor_dtype_to_np_dtype(tested.graph.output[0].type.tensor_type.elem_type)
        for node in tested.graph.node:
            if node.op_type != "MatMul" or (name := node.input[1]) not in floats:
                continue
            (depth, columns), (bits, size, zeros) = floats[name].dims, next(cycle)
            inputs, weights = draw_blocks(random, depth, columns, bits, size, zeros, dtype)
            floats[name].CopyFrom(numpy_helper.from_array(weights, name))
            names = [f"{name}_{index}" for index in range(len(inputs))]
            tested.graph.initializer.extend(map(numpy_helper.from_array, inputs, names))
            sizes = {"K": depth, "N": columns, "bits": bits, "block_size": size, **attributes}
            names.insert(0, node.input[0])
            node.CopyFrom(
                helper.make_node("MatMulNBits", names, node.output, domain="com.microsoft", **sizes)
            )

    return rewrite


@pytest.mark.parametrize(
    ("sizes", "form", "float16"),
    [
        ((1, 136, 2100), (4, 32, None), True),
        ((4, 37, 300), (4, 16, "integer"), False),
        ((2, 21, 72), (8, 128, "float"), True),
    ],
)
def test_a_token(check, sizes, form, float16):
    name = check(products.matmul(*sizes), float16, rewrite=in_blocks(form))
    assert name.startswith("matmul thin")
    assert f"{form[0]}-bit" in name
    assert "dot" not in name


@pytest.mark.parametrize("form", [(4, 32, None), (4, 16, "float"), (8, 64, "integer")])
def test_a_token_on_packed_dot_products(check, provider, form):
    """Each 16 values have the greatest number of steps among them, so none is rounded."""

    def build(net):
        whole = net.node("Round", net.node("Mul", net.input("x", (2, 104)), net.constant(4000.0)))
        peaks = net.constant(np.where(np.arange(104) % 16 == 3, 32512.0, -32512.0))
        steps = net.constant(2.0 ** (np.arange(104) // 16 - 16))
        products.project(net, net.node("Mul", net.node("Max", whole, peaks), steps), 104, 21)
        return (2, 21)

    assert "dot" in check(build, rewrite=in_blocks(form, accuracy_level=4)) or provider != "vulkan"


@pytest.mark.parametrize(
    ("choice", "form", "float16"),
    [
        ("matrix_units", (4, 32, None), True),
        ("matrix_units", (8, 16, "integer"), True),
        ("matrix_units right_packed 16x32x64 part=16x16 slices=1 stages=1", (4, 64, "float"), True),
        ("register_tiles right_packed 32x32x32 part=4x4 slices=4 stages=2", (4, 16, None), False),
        (
            "register_tiles right_packed 16x4x8 part=4x4 slices=1 stages=1",
            (8, 32, "integer"),
            False,
        ),
        ("split_k", (8, 256, "float"), False),
        ("matrix_vector", (4, 32, "integer"), True),
    ],
)
def test_a_prompt(check, provider, choice, form, float16):
    name = check(products.matmul(19, 45, 151), float16, rewrite=in_blocks(form), gemm_kernel=choice)
    assert f"{form[0]}-bit" in name
    assert choice in name or (choice.startswith("matrix_units") and provider != "vulkan")


@pytest.mark.parametrize(("zeros", "float16"), [(None, True), ("integer", False)])
def test_projections_merge_and_take_their_neighbours(check, provider, zeros, float16):
    build = products.attend_to_a_cache(products.rotate_half, products.root_mean_square, 1, 530)
    names = check(build, float16, rewrite=in_blocks((4, 16, zeros)))
    assert names.count("4-bit") == 2
    assert "norm tails=3" in names or provider == "d3d12"


@pytest.mark.parametrize("other", [(8, 16, None), (4, 32, None), (4, 16, "float")])
def test_projections_of_different_forms_stay_apart(check, other):
    build = products.attend_to_a_cache(products.rotate_half, products.root_mean_square, 1, 40)
    assert check(build, rewrite=in_blocks((4, 16, None), other)).count("-bit") == 3


@pytest.mark.parametrize(("other", "count"), [((4, 16, "integer"), 2), ((4, 16, None), 3)])
def test_a_gate_takes_its_twin_if_their_forms_agree(check, other, count):
    names = check(
        products.gated(1, 44, 72, False), True, rewrite=in_blocks((4, 16, "integer"), other)
    )
    assert names.count("4-bit") == count
    assert ("norm twin" in names) == (count == 2)


def test_weights_past_the_storage_range_are_split_and_stay_narrow(check):
    build = products.matmul(5, 1000, 128)
    names = check(build, rewrite=in_blocks((4, 16, None)), max_binding_bytes=1 << 16)
    assert names.count("4-bit") == 2
