"""Other systems' rules, which the layers of tests/stand_ins lay on the software drivers."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
import test_gpu_frame as frame
from onnx_support import normal, parse, save

gpu = frame.gpu
ARM, INTEL, MICROSOFT, QUALCOMM_ON_WINDOWS = 0x13B5, 0x8086, 0x1414, 0x4D4F4351
MALI_G71 = 0x60A00002  # what its OpenCL driver gives as the vendor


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


@pytest.mark.parametrize(("rows", "count"), [(32, 12), (1024, 1)], ids=["graph", "kernel"])
def test_long_work_is_cut_into_submissions(stand_in, gpu, tmp_path, rows, count):
    command, expected = products(tmp_path, rows, count)

    def submissions(*options):
        log = stand_in(*command, "--provider", gpu, "--no-fallback", *options, vendor=ARM).stderr
        assert_result(tmp_path, expected)
        return [int(groups) for groups in re.findall(r"submitted (\d+) groups", log)]

    whole, cut = submissions(), submissions("--option=submission_ms=1")
    assert whole == submissions("--option=submission_ms=0")
    assert sum(cut) == sum(whole)
    assert cut[-1] <= whole[-1] / 2


def test_work_that_is_cut_conforms(portml, gpu, tmp_path):
    options = "--option=device_class=mobile", "--option=submission_ms=1", "--jobs=1"
    cases = "--filter=kernel,contract", "--sample=19"
    portml("conformance", "--provider", gpu, *cases, *options, cwd=tmp_path)


def devices(stand_in, gpu, **settings):
    listed = json.loads(stand_in("providers", "--json", **settings).stdout)["providers"]
    return next(each["devices"] for each in listed if each["name"] == gpu)


def test_microsofts_basic_driver_is_software(stand_in, gpu):
    assert devices(stand_in, gpu, vendor=INTEL)[0]["kind"] == "gpu"
    assert devices(stand_in, gpu, vendor=MICROSOFT)[0]["kind"] == "software"


def test_mobile_gpus_get_mobile_tiles_whatever_id_they_give(stand_in, gpu, tmp_path):
    model = products(tmp_path, 16384)[0][1]

    def tiles(**settings):
        return re.findall(
            r"matmul .*stages=\d", stand_in("explain", model, "--provider", gpu, **settings).stdout
        )

    assert tiles(vendor=QUALCOMM_ON_WINDOWS) == tiles(vendor=ARM) != tiles(vendor=INTEL)
    if gpu == "opencl":
        assert tiles(vendor=MALI_G71, vendor_name="ARM") == tiles(vendor=ARM)


def only(name, gpu):
    if gpu != name:
        pytest.skip(f"this belongs to {name}")


def test_a_kernel_that_is_too_large_is_made_smaller_or_goes_elsewhere(stand_in, gpu, tmp_path):
    only("opencl", gpu)
    command, expected = products(tmp_path, 1024)
    device = "--provider", gpu, "--option=device_class=amd"
    assert "submitted" in stand_in(*command, *device, "--no-fallback", kernel_group_size=128).stderr
    assert_result(tmp_path, expected)
    for settings, reason in [
        ({"kernel_group_size": 32}, "the driver runs it in at most 32"),
        ({"kernel_bytes": 1 << 30}, "bytes of local memory"),
    ]:
        (tmp_path / "output_0.npy").unlink()
        assert reason in stand_in(*command, *device, **settings).stderr
        assert_result(tmp_path, expected)


def test_intel_gets_subgroups_of_16(stand_in, gpu):
    only("vulkan", gpu)
    cases = "--filter=Softmax1/float32,Reduce/float32", "--forbid-declines"
    intel = {"vendor": INTEL, "wide_subgroups": 1, "LP_NATIVE_VECTOR_WIDTH": 512}
    stand_in("conformance", "--provider", gpu, *cases, **intel)


def test_a_portability_driver_conforms(stand_in, gpu, tmp_path):
    only("vulkan", gpu)
    original = Path(os.environ["VK_DRIVER_FILES"])
    manifest = json.loads(original.read_text())
    driver = manifest["ICD"]
    if "/" in driver["library_path"]:
        driver["library_path"] = str(original.parent / driver["library_path"])
    driver["is_portability_driver"] = True
    (tmp_path / "driver.json").write_text(json.dumps(manifest | {"file_format_version": "1.0.1"}))
    portable = {"portable": 1, "VK_DRIVER_FILES": tmp_path / "driver.json"}
    stand_in("conformance", "--provider", gpu, "--sample=97", "--seed=1", **portable)
