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
SAMPLED_TYPES = "float64,float16,bfloat16,int8,int16,int32,int64,uint16,uint32,uint64"


def test_every_kernel_conforms(tmp_path):
    command = [ROOT / "scripts/with-fxc", ROOT / "build/bin/portml", "conformance"]
    command += ["--provider", "d3d12", "--option", f"dump_folder={tmp_path}"]
    command += ["--failures", ROOT / "build/conformance-failures"]
    costly = ",".join(COSTLY)
    subprocess.run([*command, "--exclude", f"{SAMPLED_TYPES},{costly}"], check=True)
    sample = ["--filter", SAMPLED_TYPES, "--sample", "4"]
    subprocess.run([*command, "--exclude", costly, *sample], check=True)
    compiled = {path.name.rpartition("-")[0] for path in tmp_path.iterdir()}
    assert compiled == KERNELS, "each kernel needs a conformance case that reaches it on d3d12"
