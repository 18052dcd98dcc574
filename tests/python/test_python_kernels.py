"""Session.kernels."""

import portml as pml
from onnx_support import normal, parse, save


def test_a_session_lists_the_kernels_that_ran(provider, tmp_path):
    text = "g (float[64,64] x) => (y) { p = MatMul(x, x) found = NonZero(p) y = Neg(found) }"
    path, inputs = save(tmp_path, parse(text)), {"x": normal(64, 64)}
    kernels = pml.Session(path, [provider], profile=True).kernels(inputs)
    assert len(kernels) >= 2
    assert max(kernel.flops for kernel in kernels) >= 2 * 64**3
    assert all(kernel.name and kernel.seconds > 0 for kernel in kernels)
