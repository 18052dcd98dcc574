"""The CPU's products by blockwise weights, on each instruction set."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
import portml
import pytest
from onnx_support import assert_close, parse, reference_session, save

ISAS = ["amx", "avx512_vnni", "avx512", "avx2_vnni", "avx2", "arm_dot", "baseline", "amx_emulated"]
WEIGHT_TYPES = [ml_dtypes.uint4, ml_dtypes.int4, np.uint8, np.int8]
FLOAT_TYPES = [np.float32, np.float16, ml_dtypes.bfloat16]


@pytest.fixture(params=ISAS)
def device(request):
    try:
        return portml.Device(["cpu"], threads=2, options={"cpu.isa": request.param})
    except portml.UnsupportedError as error:
        pytest.skip(str(error))


@dataclass
class Weights:
    values: np.ndarray
    scales: np.ndarray
    zeros: np.ndarray | None
    block_size: int

    def dequantized(self):
        def spread(blocks):
            blocks = np.broadcast_to(blocks.astype(np.float64), self.scales.shape)
            return blocks.repeat(self.block_size, 1)[:, : self.values.shape[1]]

        zeros = 0 if self.zeros is None else spread(self.zeros)
        return (self.values.astype(np.float64) - zeros) * spread(self.scales)

    def multiply(self, builder, a, allow_int8_a, c=None):
        zeros = self.zeros
        if zeros is not None:
            zeros = builder.constant(zeros).broadcast_to(self.scales.shape)
        tensors = a, builder.constant(self.values), builder.constant(self.scales), zeros, c
        return builder.node(
            "BlockwiseGemm", *tensors, block_size=self.block_size, allow_int8_a=allow_int8_a
        )


def draw_weights(random, columns, depth, float_type):
    weight_type = WEIGHT_TYPES[random.integers(4)]
    limits = ml_dtypes.iinfo(weight_type)
    block_size = int(random.choice([16, 32, 32, 48, 64, 128, 512, depth]))
    blocks = columns, -(-depth // block_size)
    # Float32 scales are kept in 16 bits where one of those types holds them all.
    scales = random.uniform(-0.01, 0.01, blocks).astype(FLOAT_TYPES[random.integers(3)])
    zeros = [
        None,
        np.full((1, 1), (limits.min + limits.max + 1) // 2, weight_type),
        np.full((1, 1), 3, weight_type),
        random.integers(limits.min, limits.max + 1, blocks).astype(weight_type),
        random.uniform(limits.min, limits.max, blocks).astype(float_type),
    ][random.integers(5)]
    values = random.integers(limits.min, limits.max + 1, (columns, depth)).astype(weight_type)
    return Weights(values, scales.astype(float_type), zeros, block_size)


def exact_in_bytes(random, rows, depth):
    """Each 16 values have the row's greatest magnitude, so no size of block rounds them."""
    a = random.integers(-127, 128, (rows, depth))
    a[:, ::16] = random.choice([-127, 127], a[:, ::16].shape)
    return a * 0.5 ** random.integers(5, 9, (rows, 1))


@pytest.mark.parametrize("allow_int8_a", [False, True])
def test_products_are_exact_but_for_the_order_of_sums(device, allow_int8_a):
    random = np.random.default_rng(allow_int8_a)
    for rows in 3 * [1, 1, 2, 3, 4, 5, 7, 11, 17, 26, 50] + [700]:
        depth = int(random.choice([6, 32, 100, 256, 576, 1500, 2080]))
        columns = int(random.choice([1, 16, 32, 45, 130] + 3 * [700] * (rows < 20)))
        float_type = FLOAT_TYPES[random.choice(3, p=[0.6, 0.2, 0.2])]
        weights = draw_weights(random, columns, depth, float_type)
        a = exact_in_bytes(random, rows, depth)
        c = random.standard_normal((rows, columns)).astype(float_type)
        builder = portml.Builder(device)
        given = builder.input("a", float_type, a.shape)
        y = weights.multiply(builder, given, allow_int8_a, builder.input("c", float_type, c.shape))
        gated = weights.multiply(builder, given, allow_int8_a) * y
        found = builder.compile({"y": y, "gated": gated}).run({"a": a.astype(float_type), "c": c})

        product, c = a @ weights.dequantized().T, c.astype(np.float64)
        size = abs(a) @ abs(weights.dequantized().T) + abs(c)
        epsilon = float(ml_dtypes.finfo(float_type).eps)
        slack = 2e-6 * size + epsilon * (abs(product) + abs(c)) + 1e-7
        case = rows, depth, columns, float_type, weights.block_size
        assert (abs(found[0].astype(np.float64) - (product + c)) <= slack).all(), case
        wanted = product * (product + c)
        error = abs(found[1].astype(np.float64) - wanted)
        assert (error <= 4 * slack * (abs(product) + abs(c) + slack) + 1e-7).all(), case


@pytest.mark.parametrize("rows", [3, 40])
def test_rounding_follows_each_block_and_keeps_what_is_not_finite(device, rows):
    random = np.random.default_rng(rows)
    values = random.integers(-8, 8, (40, 96)).astype(ml_dtypes.int4)
    weights = Weights(values, random.uniform(0.5, 1, (40, 3)).astype(np.float32), None, 32)
    sizes = np.float32([1, 0, 1e-3]).repeat(32)
    a = random.standard_normal((rows, 96), np.float32) * sizes
    a[1, 40], a[2, 70] = np.nan, np.inf
    builder = portml.Builder(device)
    y = weights.multiply(builder, builder.input("a", np.float32, a.shape), True)
    (found,) = builder.compile({"y": y}).run({"a": a})

    assert not np.isfinite(found[1:3]).any()
    a, found = (np.delete(x, [1, 2], 0) for x in (a, found))
    steps = abs(a).reshape(-1, 3, 32).max(2).repeat(32, 1) / 127
    slack = 0.501 * steps @ abs(weights.dequantized().T)
    assert (abs(found - a @ weights.dequantized().T) <= slack).all()


@pytest.mark.parametrize(
    ("bits", "block_size", "scale_type"),
    [(4, 32, np.float16), (4, 512, np.float32), (8, 16, np.float32)],
)
def test_a_tied_embedding_is_read_from_the_packed_weights(tmp_path, bits, block_size, scale_type):
    random, blocks = np.random.default_rng(0), (70, 1024 // block_size)
    levels = random.integers(256, size=(*blocks, block_size * bits // 8), dtype=np.uint8)
    scales = random.uniform(-1, 1, blocks).astype(scale_type).astype(np.float32)
    form = f"bits = {bits}, block_size = {block_size}"
    text = f"""g (int64[2, N] ids) => (x, y) <int64[2] flat = {{70, -1}}> {{
        table = Reshape(levels, flat)
        x = com.microsoft.GatherBlockQuantized<{form}>(table, ids, scales)
        y = com.microsoft.MatMulNBits<K = 1024, N = 70, {form}>(x, levels, scales)
    }}"""
    path = save(tmp_path, parse(text, levels=levels, scales=scales))
    session, inputs = portml.Session(path, ["cpu"]), {"ids": np.array([[0, 69, 33], [-1, 5, -70]])}
    found, wanted = session.run(inputs), reference_session(path).run(None, inputs)
    np.testing.assert_array_equal(found[0], wanted[0])
    assert_close(found, wanted)
    names = [kernel.name for kernel in session.kernels(inputs)]
    assert [name for name in names if "gather" in name] == 2 * ["gather.blockwise"]
