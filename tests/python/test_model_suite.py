"""The rows of bench/suite.py that need no export: Piper, and MiniLM after the optimizer."""

import subprocess
import sys

from onnx_support import plugin_library, published


def test_published_models_agree_with_onnx_runtime(root):
    plugin_library()
    published("minilm")  # skips without a network
    result = subprocess.run(
        [sys.executable, root / "bench/suite.py", "piper", "minilm", "--rounds=0", "--threads=2"],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "| Piper |" in result.stdout and "| MiniLM, optimized |" in result.stdout
