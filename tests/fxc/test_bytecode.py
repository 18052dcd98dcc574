"""Conformance on the bytecode of Microsoft's compiler. Needs the "test" preset built."""

import subprocess

from kernels import KERNELS, ROOT

# FXC takes seconds over each tiled product. These add more of them than they add variety.
COSTLY = [
    "large",
    "kernel/*/float16",
    "pattern/*/float16",
    "quantized/*/float16",
    "quantized/chain*",
    "kernel/winograd*",
    "kernel/reduced-precision",
    "pattern/*residual*",
    "contract",
    "kernel/gemm-matrix-units",
    "pattern/joined-branches",
    "fault/batched-padded-convolution",
]


def test_every_kernel_conforms(tmp_path):
    command = [ROOT / "scripts/with-fxc", ROOT / "scripts/conform-sample", "d3d12"]
    subprocess.run([*command, ",".join(COSTLY), "--option", f"dump_folder={tmp_path}"], check=True)
    compiled = {path.name.rpartition("-")[0] for path in tmp_path.iterdir()}
    assert compiled == KERNELS, "each kernel needs a conformance case that reaches it on d3d12"
