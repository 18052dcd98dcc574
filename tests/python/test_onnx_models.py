"""Whole models: pretrained ones against ONNX Runtime, and each provider against the CPU."""

import subprocess
import sys

import models
import numpy as np
import portml as pml
import pytest
from onnx_support import assert_close, normal, published, reference_session, save, sentences


def run_command(portml, folder, path, inputs):
    arguments = []
    for name, array in inputs.items():
        np.save(folder / f"{name}.npy", array)
        arguments += ["--input", f"{name}={folder / name}.npy"]
    portml("run", path, *arguments, "--provider", "cpu", "--output-dir", folder / "out")
    return [np.load(file) for file in sorted((folder / "out").glob("output_*.npy"))]


@pytest.mark.parametrize("batch", [1, 3])
def test_pretrained_resnet50(portml, tmp_path, batch):
    path, inputs = published("resnet50", batch), {"image": normal(batch, 3, 224, 224)}
    expected = reference_session(path).run(None, inputs)
    assert_close(run_command(portml, tmp_path, path, inputs), expected)


@pytest.fixture(scope="module")
def minilm():
    return reference_session(published("minilm"))


@pytest.mark.parametrize(
    ("lengths", "tokens"), [([1], 1), ([7], 7), ([96], 128), ([33, 2, 20], 33), ([300, 41], 300)]
)
def test_pretrained_minilm(portml, tmp_path, minilm, lengths, tokens):
    inputs = sentences(lengths, tokens)
    results = run_command(portml, tmp_path, published("minilm"), inputs)
    assert_close(results, minilm.run(None, inputs))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_variants_hold_the_weights_once(build):
    script = """
import re, sys, numpy, portml
session = portml.Session(sys.argv[1], ["cpu"])
for tokens in (16, 24, 40):
    session.run({port.name: numpy.ones((1, tokens), "int64") for port in session.inputs})
    print(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    path = published("minilm")
    command = [sys.executable, "-c", script, path]
    sizes = subprocess.check_output(command, cwd=build / "python", text=True).split()
    assert (int(sizes[2]) - int(sizes[0])) * 1024 < path.stat().st_size / 8


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_file_leaves_memory_as_its_weights_are_packed(build):
    script = """
import re, sys, numpy, portml
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
before = peak()
portml.Session(sys.argv[1], ["cpu"]).run({"image": numpy.ones((1, 3, 224, 224), "float32")})
print(peak() - before)
"""
    path = published("resnet50")
    added = subprocess.check_output([sys.executable, "-c", script, path], cwd=build / "python")
    assert int(added) < 1.6 * path.stat().st_size


def small_model(name, float16):
    """With random weights, on an input small enough for a software driver."""
    model = models.BUILDERS[name](models.Variant(float16=float16, pretrained=False, tokens=24))
    dtype = np.float16 if float16 else np.float32
    if name == "minilm":
        inputs = sentences([19], 24)
        del inputs["token_type_ids"]
    elif name == "lstm":
        inputs = {"sequence": normal(12, 1, 256, dtype=dtype)}
    else:
        inputs = {"image": normal(1, 3, 64, 64, dtype=dtype)}
    for port in [*model.graph.input, *model.graph.output]:
        port.type.tensor_type.ClearField("shape")
    return model, inputs


@pytest.fixture(scope="module", params=["resnet50", "mobilenetv2", "minilm", "lstm"])
def case(request, tmp_path_factory):
    """Files and inputs by precision, and the CPU provider's float32 result."""
    folder, runs = tmp_path_factory.mktemp(request.param), {}
    for precision in ("float32", "float16"):
        model, inputs = small_model(request.param, precision == "float16")
        runs[precision] = save(folder, model, f"{precision}.onnx"), inputs
    path, inputs = runs["float32"]
    expected = pml.Session(path, ["cpu"]).run(inputs)
    assert_close(expected, reference_session(path).run(None, inputs))
    yield runs, expected
    for path, _ in runs.values():
        path.unlink()


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("float16", 1e-2)])
def test_model_runs_wholly_on_the_provider(case, provider, precision, tolerance):
    runs, expected = case
    path, inputs = runs[precision]
    session = pml.Session(path, device=pml.Device([provider], fallback=False))
    assert_close(session.run(inputs), expected, tolerance)
