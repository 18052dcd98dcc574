"""The command, on a provider that fails to compile what it accepted."""

import numpy as np
import onnx
import pytest


@pytest.fixture
def arguments(build, tmp_path):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[3] x) => (float[3] y) { y = Add(x, x) }'
    )
    onnx.save(model, tmp_path / "add.onnx")
    manifest = build / "tests/conformance/share/portml/providers.d/faulty.json"
    provider = ["--manifest", manifest, "--provider", "faulty"]
    return [tmp_path / "add.onnx", *provider, "--option", "faulty:fault=late-refusal"]


def test_the_log_and_explain_give_the_reason(portml, arguments):
    result = portml("explain", *arguments)
    assert "Partition 0 on cpu" in result.stdout
    assert "faulty: it failed to compile: on second thoughts, no" in result.stdout
    assert "provider 'faulty'" in result.stderr
    assert "on second thoughts, no" in result.stderr


def test_the_model_runs_unless_fallback_is_off(portml, arguments, tmp_path):
    np.save(tmp_path / "x.npy", np.float32([1, 2, 3]))
    words = ["run", *arguments, "--input", tmp_path / "x.npy", "--output-dir", tmp_path / "out"]
    portml(*words)
    assert np.load(tmp_path / "out/output_0.npy").tolist() == [2, 4, 6]
    assert "on second thoughts, no" in portml(*words, "--no-fallback", status=3).stderr
