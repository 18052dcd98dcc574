"""Memory follows the job: not the number of threads, nor the shapes that a model has had."""

import os
import subprocess
import sys

import numpy as np
import portml as pml
import pytest
from onnx_support import assert_close, normal, parse, reference_session, save

MEGABYTE = 1 << 20


def i64(*values):
    return np.array(values, np.int64)


ATTENTION = "t = Transpose<perm = [0,1,3,2]>(x) s = MatMul(x, t) p = Softmax(s) y = MatMul(p, x)"
LONG = 1 << 21
KERNELS = {
    "top k": ((1, 20_000_000), "y, i = TopK(x, k)", {"k": i64(10)}),
    "sort": ((1, LONG // 4), "y, i = TopK(x, k)", {"k": i64(LONG // 4)}),
    "softmax": ((1, LONG), "y = Softmax(x)", {}),
    "layer norm": ((2, LONG), "y = LayerNormalization(x, s)", {"s": np.float32([2])}),
    "instance norm": (
        (1, 1, LONG),
        "y = InstanceNormalization(x, s, s)",
        {"s": np.float32([2])},
    ),
    "resize": ((1, LONG), 'y = Resize<mode = "linear">(x, , s)', {"s": np.float32([1, 0.5])}),
    "mirror": ((1, LONG), 'y = Pad<mode = "reflect">(x, p)', {"p": i64(0, 2, 0, 2)}),
    "pool": (
        (1, 1, 1500, 1500),
        "t = Transpose<perm = [0,1,3,2]>(x) y = MaxPool<kernel_shape = [1499,1499]>(t)",
        {},
    ),
    "scan": ((1, LONG), "y = CumSum(x, a)", {"a": np.int64(1)}),
    "product": ((4, LONG // 4), "y = MatMul(x, w)", {"w": normal(LONG // 4, 2)}),
    "convolution": ((1, 8, 1, LONG // 8), "y = Conv(x, w)", {"w": normal(8, 8, 1, 3)}),
    "depthwise": ((1, 8, 1, LONG // 8), "y = Conv<group = 8>(x, w)", {"w": normal(8, 1, 1, 3)}),
    "attention": ((1, 1, 2048, 512), ATTENTION, {}),
}

# Address space is counted, since memory that is asked for and never touched can still be refused.
MEASURE = """
import sys, numpy, portml
def size(field):
    return next(int(line.split()[1]) << 10 for line in open("/proc/self/status") if field in line)
"""


def measure(build, program, *arguments):
    environment = {"PYTHONPATH": str(build / "python"), "MALLOC_ARENA_MAX": "1"}
    words = [sys.executable, "-c", MEASURE + program, *map(str, arguments)]
    output = subprocess.check_output(words, env=os.environ | environment)
    return [int(word) for word in output.split()]


def one_kernel(folder, name):
    shape, nodes, weights = KERNELS[name]
    text = f"g (float{list(shape)} x) => (y) {{ {nodes} }}"
    return save(folder, parse(text, **weights)), shape


@pytest.mark.parametrize("name", KERNELS)
def test_scratch_does_not_grow_with_the_threads(build, tmp_path, name):
    program = """
x = numpy.ones(list(map(int, sys.argv[2:])), "f4")
session = portml.Session(sys.argv[1], ["cpu"], threads=64)
before = size("VmSize")
session.run({"x": x})
print(size("VmSize") - before)
"""
    path, shape = one_kernel(tmp_path, name)
    (growth,) = measure(build, program, path, *shape)
    assert growth < 192 * MEGABYTE


@pytest.mark.parametrize("name", ["sort", "layer norm", "resize", "attention"])
def test_kernels_with_large_scratch_are_right_on_many_threads(tmp_path, name):
    path, shape = one_kernel(tmp_path, name)
    inputs = {"x": normal(*shape) / 8}
    results = pml.Session(path, ["cpu"], threads=5).run(inputs)
    assert_close(results, reference_session(path).run(None, inputs))


def test_slices_of_a_constant_go_with_their_shapes(build, tmp_path, provider):
    text = """g (float[1,N] x) => (y) {
        n = Shape<start = 1>(x)
        rows = Slice(table, zero, n, zero)
        y = MatMul(x, rows)
    }"""
    path = save(tmp_path, parse(text, table=np.ones((300, 2048), np.float32), zero=i64(0)))
    program = """
session = portml.Session(sys.argv[1], [sys.argv[2]], variant_limit=2)
for lengths in range(300, 284, -4), range(284, 44, -4):
    for n in lengths:
        assert (session.run({"x": numpy.ones((1, n), "f4")})[0] == n).all()
    print(size("VmRSS"))
"""
    early, late = measure(build, program, path, provider)
    assert late - early < 40 * MEGABYTE  # the slices add up to 80
