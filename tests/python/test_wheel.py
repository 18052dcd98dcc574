"""The wheel, installed and used away from the checkout and the build."""

import os
import subprocess
import sys

from onnx_support import parse, save

SCRIPT = """
import portml
print(portml.providers()[0].manifest)
print(portml.Session("model.onnx", ["cpu"]).run({"x": [1, -2]})[0])
"""


def test_the_wheel_holds_the_library_a_provider_and_the_command(root, tmp_path):
    # Barely optimized, and without the GPU providers, which builds in a fraction of the time.
    settings = [
        "cmake.define.CMAKE_C_FLAGS_RELEASE=-Og",
        "cmake.define.PORTML_SKIP=examples;providers/gpu",
    ]
    site = tmp_path / "site"
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--target", site, root]
    options = [f"--config-settings={setting}" for setting in settings]
    subprocess.run([sys.executable, "-m", "pip", *install, *options], check=True)
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(site)}

    def output_of(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    save(tmp_path, parse("g (float[2] x) => (y) { y = Neg(x) }"))
    manifest = str(site / "portml/share/portml/providers.d/cpu.json")
    assert output_of(sys.executable, "-c", SCRIPT).splitlines() == [manifest, "[-1.  2.]"]
    assert manifest in output_of(site / "bin/portml", "providers")
    assert (site / "portml/py.typed").exists()
