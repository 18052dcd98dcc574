"""The CPU provider's 8-bit kernels on each instruction set, against exact arithmetic."""

import numpy as np
import portml as pml
import pytest

ISAS = ["amx:2", "avx512_vnni:1", "avx512_vnni:3", "avx512:2", "avx2_vnni:2", "avx2:1", "arm_dot:2"]
TAILS = ["sums", "floats", "added floats", "bytes", "clipped", "added bytes", "table", "mixed"]
F32 = np.float32


@pytest.fixture(scope="module", params=[*ISAS, "baseline:5", "amx_emulated:2"])
def device(request):
    isa, threads = request.param.split(":")
    try:
        return pml.Device(["cpu"], threads=int(threads), options={"cpu.isa": isa})
    except pml.UnsupportedError:
        pytest.skip(f"this processor lacks {isa}")


def quantize(steps, zero):
    limits = np.iinfo(zero.dtype)
    return np.clip(np.rint(steps) + zero, limits.min, limits.max).astype(zero.dtype)


class Case:
    """A graph with random values, in which any tensor may be a constant or an input."""

    def __init__(self, device, *seed):
        self.rng, self.builder, self.inputs = np.random.default_rng(seed), pml.Builder(device), {}

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def bytes(self, shape, dtype=None):
        limits = np.iinfo(dtype or self.pick(np.int8, np.uint8))
        values = self.rng.integers(limits.min, limits.max + 1, shape)
        if self.pick(0, 0, 1):  # where a sum of two products leaves 16 bits
            values = np.where(values % 4, limits.max, limits.min)
        return values.astype(limits.dtype)

    def input(self, array, order=None):
        """Stored with its axes in `order`."""
        name, order = f"x{len(self.inputs)}", order or range(array.ndim)
        self.inputs[name] = stored = np.ascontiguousarray(array.transpose(order))
        return self.builder.input(name, array.dtype, stored.shape).transpose(np.argsort(order))

    def mostly_constant(self, array):
        return self.builder.constant(array) if self.pick(0, 1, 1, 1) else self.input(array)

    def check(self, value, expected, order=None):
        order = order or range(expected.ndim)
        (found,) = self.builder.compile({"y": value.transpose(order)}).run(self.inputs)
        np.testing.assert_array_equal(found, expected.transpose(order))

    def finish(self, tail, value, sums, axis, order):
        """Follows a product with one kind of epilogue, and checks the result."""
        node, one = self.builder.node, (1,) * sums.ndim
        columns = tuple(size if i == axis else 1 for i, size in enumerate(sums.shape))
        bias = self.rng.integers(-999, 999, columns, np.int32)
        factor = F32(self.rng.uniform(60, 300, self.pick(columns, one)) / (abs(sums).max() + 999))
        value, sums = value + self.mostly_constant(bias), (sums + bias).astype(np.int32)
        if tail == "sums":
            return self.check(value, sums, order)
        if tail.endswith("floats"):
            factor = F32(2) ** np.rint(np.log2(factor))  # exact, whether or not it is fused
        value, reals = value.astype(F32) * self.mostly_constant(factor), sums.astype(F32) * factor
        if tail.endswith("floats"):
            shift, other = F32(bias / 7), self.rng.standard_normal(sums.shape, F32)
            value, reals = value + self.mostly_constant(shift), reals + shift
            if tail == "added floats":
                value, reals = value + self.input(other, order), reals + other
            return self.check(value, reals, order)

        zero, unit = self.bytes(one), np.ones(one, F32)
        value = node("Quantize", value, unit, zero, quantization_type="scale_zero_point")
        steps = quantize(reals, zero)
        if tail == "clipped":
            low, high = sorted(self.bytes(2, zero.dtype).tolist())
            value, steps = node("Clip", value, min=low, max=high), steps.clip(low, high)
        if tail in ("added bytes", "table", "mixed"):
            other, last = self.bytes(sums.shape, zero.dtype), self.bytes(one, zero.dtype)
            other_zero, added = self.bytes(one, zero.dtype), self.input(other, order)
            if tail == "table":
                other, added = steps, value
            scale = self.mostly_constant(unit / 4) if tail == "mixed" else unit / 4
            parts = (value, unit * 0.75, zero, added, scale, other_zero, unit, last)
            value = node("QuantizedLinearAdd", *parts)
            total = (F32(steps) - zero) * 0.75 + (F32(other) - other_zero) / 4
            steps = quantize(total, last)
        return self.check(value, steps, order)


@pytest.mark.parametrize("tail", TAILS)
def test_matmul(device, tail):
    for seed in range(12):
        case = Case(device, TAILS.index(tail), seed)
        batch, m = case.pick(1, 1, 3), case.pick(1, 2, 5, 6, 17, 32, 49, 211)
        k, n = case.pick(1, 7, 24, 64, 66, 192, 515), case.pick(1, 8, 24, 48, 64, 100, 150)
        a, b = case.bytes((batch, m, k)), case.bytes((case.pick(1, batch), k, n))
        if seed % 3 == 0:  # seven bits, and at most one pair whose products would saturate
            b = b.view(np.int8) // 2 + 1
            b[0, :2, -1] = case.pick(64, 65, -64, -65)
        a_zero = case.bytes((1, case.pick(1, 1, 1, m), 1), a.dtype)
        b_zero = case.bytes((1, 1, case.pick(1, n)), b.dtype) * case.pick(0, 1)
        left = case.input(a, case.pick(None, None, (0, 2, 1)))
        right = case.input(b, case.pick(None, (0, 2, 1))) if seed % 2 else case.builder.constant(b)
        value = case.builder.node(
            "MatrixMultiplyInteger",
            *(left, case.mostly_constant(a_zero)),
            *(right.broadcast_to((batch, k, n)), case.mostly_constant(b_zero)),
        )
        sums = (a.astype(float) - a_zero) @ (b.astype(float) - b_zero)
        case.finish(tail, value, sums.astype(int), 2, case.pick(None, None, (1, 0, 2), (0, 2, 1)))


def correlate(x, filters, groups, strides, dilations, start, end):
    x = np.pad(x, [(0, 0), (0, 0), *zip(start, end, strict=True)])
    reach = (np.array(filters.shape[2:]) - 1) * dilations + 1
    windows = np.lib.stride_tricks.sliding_window_view(x, reach, range(2, x.ndim))
    windows = windows[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]
    sizes = windows.shape[2 : x.ndim]
    windows = windows.reshape(len(x), groups, filters.shape[1], np.prod(sizes), -1)
    filters = filters.reshape(groups, -1, filters.shape[1], windows.shape[-1])
    return np.einsum("ngcpt,goct->ngop", windows, filters, optimize=True).reshape(
        len(x), -1, *sizes
    )


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("depthwise", [False, True])
def test_convolution(device, tail, depthwise):
    for seed in range(8):
        case = Case(device, TAILS.index(tail), depthwise, seed)
        sizes = case.pick((7, 7), (9, 14), (5, 31), (150,), (4, 5, 8))
        groups = case.pick(2, 16, 24, 40, 64, 70) if depthwise else case.pick(1, 1, 1, 2, 6)
        inputs, outputs = case.pick(1, 3, 4, 16, 24, 64, 70), case.pick(2, 4, 16, 40, 72)
        if depthwise:
            inputs = outputs = 1
        taps, strides, dilations, start, end = (
            [case.pick(*options) for _ in sizes]
            for options in [(1, 2, 3, 3, 5), (1, 1, 2, 3), (1, 1, 1, 2), (0, 1, 1, 4), (1, 5)]
        )
        if depthwise and seed % 2:
            taps[-2:], dilations[-1] = [3] * len(taps[-2:]), 1
        end = [
            max(e, t * d - size) for e, t, d, size in zip(end, taps, dilations, sizes, strict=True)
        ]
        x = case.bytes((case.pick(1, 2), groups * inputs, *sizes))
        filters, one = case.bytes((groups * outputs, inputs, *taps)), (1,) * len(sizes)
        x_zero = case.bytes((1, 1, *one), x.dtype)
        zeros = case.bytes((1, case.pick(1, len(filters)), *one), filters.dtype) * case.pick(0, 1)
        last = (0, *range(2, x.ndim), 1)
        value = case.builder.node(
            "ConvolutionInteger",
            case.input(x, case.pick(last, last, None)),
            *map(case.mostly_constant, (x_zero, filters, zeros)),
            **dict(strides=strides, dilations=dilations, start_padding=start, end_padding=end),
            group_count=groups,
        )
        reals = x.astype(int) - x_zero, filters.astype(int) - zeros.swapaxes(0, 1)
        sums = correlate(*reals, groups, strides, dilations, start, end)
        case.finish(tail, value, sums, 1, case.pick(last, last, None))


@pytest.mark.parametrize("tail", ["sums", "added bytes", "table"])
def test_convolution_of_overlapping_patches(device, tail):
    """With no zero point for the filter, these read windows of their input."""
    for seed in range(12):
        case = Case(device, TAILS.index(tail), seed)
        sizes = case.pick((7, 7), (9, 14), (31, 23), (12, 70), (3, 8, 10))
        groups, inputs = case.pick(1, 1, 2), case.pick(1, 3, 6, 24, 32, 64, 70)
        taps, strides, dilations, start, end = (
            [case.pick(*options) for _ in sizes]
            for options in [(1, 3, 3, 3, 4), (1, 1, 1, 2), (1, 1, 1, 2), (0, 1, 3), (4, 5)]
        )
        x = case.bytes((case.pick(1, 1, 3), groups * inputs, *sizes))
        filters = case.bytes((groups * case.pick(16, 24, 72), inputs, *taps))
        if seed % 4 == 0:
            filters = filters.view(np.int8) // 2
        one, last = (1,) * x.ndim, (0, *range(2, x.ndim), 1)
        x_zero = case.bytes(one, x.dtype)
        middle = np.full(one, 128 * (filters.dtype == np.uint8), filters.dtype)
        value = case.builder.node(
            "ConvolutionInteger",
            *(case.input(x, last), x_zero, case.mostly_constant(filters), middle),
            **dict(strides=strides, dilations=dilations, start_padding=start, end_padding=end),
            group_count=groups,
        )
        reals = x.astype(float) - x_zero, filters.astype(float) - middle
        sums = correlate(*reals, groups, strides, dilations, start, end)
        case.finish(tail, value, sums.astype(int), 1, last)


@pytest.mark.parametrize("count", [15, 64, 65, 40001])
def test_the_range_of_a_tensor_counts_every_element(device, count):
    builder = pml.Builder(device)
    x = builder.input("x", F32, (count,))
    ends = {name: builder.node("Reduce", x, function=name, axes=(0,)) for name in ("min", "max")}
    graph = builder.compile(ends)
    for place in (0, count // 2, count - 1):
        for oddity in (-9, 9, np.nan):
            values = np.random.default_rng(count).uniform(1, 2, count).astype(F32)
            values[place] = oddity
            np.testing.assert_array_equal(
                graph.run({"x": values}), [[values.min()], [values.max()]]
            )


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("channels", [8, 70])
def test_max_pooling(device, dtype, channels):
    case, last = Case(device, channels), (0, 2, 3, 1)
    x = case.bytes((2, channels, 9, 12), dtype)
    fields = dict(strides=(2, 1), window_size=(3, 2), start_padding=(1, 1), end_padding=(1, 0))
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 0)], constant_values=np.iinfo(dtype).min)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 2), (2, 3))[:, :, ::2]
    value = case.builder.node("MaxPooling", case.input(x, last), **fields)
    case.check(value, windows.max((4, 5)), last)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("include_padding", [False, True])
def test_average_pooling(device, dtype, include_padding):
    case, last, one = Case(device, include_padding), (0, 2, 3, 1), np.ones((1, 1, 1, 1), F32)
    x, zero, result_zero = (
        case.bytes(shape, dtype) for shape in [(2, 70, 9, 12), *2 * [one.shape]]
    )
    window = dict(strides=(2, 1), dilations=(1, 1), start_padding=(1, 1), end_padding=(1, 1))
    value = case.builder.node(
        "QuantizedLinearAveragePooling",
        *(case.input(x, last), one * F32(0.3711), zero, one / 2, result_zero),
        **dict(window, window_size=(3, 3), include_padding=include_padding),
    )
    sums, counts = (
        correlate(values, np.ones((70, 1, 3, 3)), 70, *window.values())
        for values in (x.astype(float) - zero, np.ones(x.shape))
    )
    case.check(
        value, quantize(sums * 0.7422 / (9 if include_padding else counts), result_zero), last
    )


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_quantizing_divides_exactly_beside_every_tie(device, dtype):
    builder, zero = pml.Builder(device), np.array([101], dtype)
    inputs = builder.input("x", F32, (4007,)), builder.input("scale", F32, (1,)), zero
    graph = builder.compile(
        {"y": builder.node("Quantize", *inputs, quantization_type="scale_zero_point")}
    )
    scales = np.exp2(np.random.default_rng(0).uniform(-90, 90, 300)).astype(F32)
    for scale in [*scales, np.nextafter(F32(2), 0), F32(1e-42)]:
        ties = (np.arange(-400, 400, dtype=F32) + 0.5) * scale
        near = (ties.view(np.int32) + np.arange(-2, 3, dtype=np.int32)[:, None]).view(F32)
        x = np.append(near, F32([0, 1e-45, 1e-30, 3e38, -3e38, np.inf, -np.inf]))
        with np.errstate(over="ignore"):
            expected = quantize(x / scale, zero)
        np.testing.assert_array_equal(graph.run({"x": x, "scale": [scale]})[0], expected)
