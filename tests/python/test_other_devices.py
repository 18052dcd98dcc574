"""Other systems' rules, which the layers of tests/stand_ins lay on the software drivers."""

import os
import re

import numpy as np
import pytest
import test_gpu_frame as frame
from onnx_support import normal, parse, save

gpu = frame.gpu


@pytest.fixture
def stand_in(portml, build, gpu, tmp_path):
    """Runs the command under the layers. Keywords are their settings, or else variables."""
    folder = build / "tests/stand_ins"
    layers = {
        "VK_LAYER_PATH": folder,
        "VK_INSTANCE_LAYERS": "VK_LAYER_PORTML_stand_in",
        "OPENCL_LAYERS": folder / "libopencl_stand_in.so",
    }

    def run(*arguments, **settings):
        named = {
            key if key.isupper() else f"STAND_IN_{key.upper()}": value
            for key, value in (layers | settings).items()
        }
        environment = os.environ | {key: str(value) for key, value in named.items()}
        return portml(*arguments, env=environment, cwd=tmp_path)

    return run


def products(folder, rows, count=1):
    """A model, and its input. Running it leaves the result in the folder."""
    x, w = normal(rows, 256), normal(256, 256) / 16
    body = " ".join(f"p{i} = MatMul(v{i}, w) v{i + 1} = Relu(p{i})" for i in range(count))
    model = save(folder, parse(f"m (float[{rows},256] v0) => (v{count}) {{ {body} }}", w=w))
    np.save(folder / "x.npy", x)
    for _ in range(count):
        x = np.maximum(x @ w, 0)
    return ("run", model, "--input", folder / "x.npy", "--output-dir", folder), x


def assert_result(folder, expected):
    np.testing.assert_allclose(np.load(folder / "output_0.npy"), expected, atol=1e-4)


@pytest.mark.parametrize(("rows", "count"), [(32, 12), (4096, 1)], ids=["graph", "kernel"])
def test_long_work_is_cut_into_submissions(stand_in, gpu, tmp_path, rows, count):
    command, expected = products(tmp_path, rows, count)

    def submissions(*options):
        device = "--provider", gpu, "--no-fallback", "--option=device_class=generic"
        log = stand_in(*command, *device, *options).stderr
        assert_result(tmp_path, expected)
        return [int(groups) for groups in re.findall(r"submitted (\d+) groups", log)]

    whole, cut = submissions(), submissions("--option=submission_ms=1")
    assert whole == submissions("--option=submission_ms=0")
    assert sum(cut) == sum(whole)
    assert cut[-1] <= whole[-1] / 2


def test_work_that_is_cut_conforms(portml, gpu, tmp_path):
    options = "--option=device_class=mobile", "--option=submission_ms=1", "--jobs=1"
    cases = "--filter=kernel,contract", "--sample=9"
    portml("conformance", "--provider", gpu, *cases, *options, cwd=tmp_path)
