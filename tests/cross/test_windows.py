"""The Windows build under Wine. Needs the "windows" and "test" presets built, and an X display."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build/windows"
DIGITS = ROOT / "examples/digits"


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def portml(*arguments, prefix=BUILD, status=0, elevated=False, cwd=None, **variables):
    """The command's output. Paths among the arguments and variables are given as Windows' own."""

    def convert(value):
        return windows_path(value) if isinstance(value, Path) else value

    launcher = [] if elevated else [BUILD / "tests/cross/unelevated.exe"]
    command = [*launcher, *map(convert, [prefix / "bin/portml.exe", *arguments])]
    environment = os.environ | {name: convert(value) for name, value in variables.items()}
    result = subprocess.run(
        [ROOT / "scripts/wine", *command], capture_output=True, text=True, env=environment, cwd=cwd
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr if status else result.stdout


def providers(**options):
    listed = json.loads(portml("providers", "--json", **options))["providers"]
    return {provider["name"]: provider for provider in listed}


def write_plugin(folder):
    """A manifest whose library lies in a subfolder, with the sibling that it needs."""
    (folder / "code").mkdir(parents=True)
    for name in ("libunruly_plugin.dll", "libunruly_sibling.dll"):
        shutil.copy(BUILD / "tests/cross" / name, folder / "code")
    manifest = {
        "format_version": 1,
        "name": "tutorial",
        "version": "1.0",
        "abi_version": "1.0",
        "library_path": "code/libunruly_plugin.dll",
        "data_types": ["float32"],
    }
    (folder / "tutorial.json").write_text(json.dumps(manifest))
    return folder


def classify(folder, *options, **settings):
    model, samples = DIGITS / "digits.onnx", DIGITS / "samples.npy"
    portml("run", model, "--input", samples, "--output-dir", folder, *options, **settings)
    return np.load(folder / "output_0.npy")


def test_an_installed_prefix_works_when_moved(tmp_path):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", tmp_path / "first"], check=True)
    prefix = (tmp_path / "first").rename(tmp_path / "测试 x")
    found = providers(prefix=prefix)
    assert set(found) == {"cpu", "d3d12"}
    assert found["cpu"]["manifest_path"] == f"Z:{prefix}/share/portml/providers.d/cpu.json"
    scores = classify(tmp_path / "out", "--provider", "cpu", prefix=prefix)
    assert scores.argmax(axis=1).tolist() == list(range(10))


def test_paths_may_be_long_and_in_any_script(tmp_path):
    folder = tmp_path.joinpath(*["модель 🙂 " + "x" * 60] * 5)
    folder.mkdir(parents=True)
    model = Path(shutil.copy(DIGITS / "digits.onnx", folder / "数字.onnx"))
    options = ["--provider", "cpu", "--output-dir", folder / "résultat"]
    for _ in range(2):  # the second run replaces the file
        portml("run", model, "--input", DIGITS / "samples.npy", *options)
    assert np.load(folder / "résultat/output_0.npy").argmax(axis=1).tolist() == list(range(10))
    assert "没有.onnx" in portml("explain", tmp_path / "没有.onnx", status=1)


def test_the_search_path_finds_a_plugin_and_its_sibling(tmp_path):
    folder = write_plugin(tmp_path / "测试 x")
    path = f"{windows_path(tmp_path / 'absent')};{windows_path(folder)}\\"
    found = providers(PORTML_PROVIDER_PATH=path)
    assert list(found) == ["tutorial"]
    assert found["tutorial"]["devices"]
    assert "tutorial" not in providers(PORTML_PROVIDER_PATH=path, elevated=True)


def test_libraries_never_come_from_the_working_directory(tmp_path):
    folder = write_plugin(tmp_path / "plugin")
    shutil.move(folder / "code/libunruly_sibling.dll", tmp_path)
    found = providers(PORTML_PROVIDER_PATH=folder, cwd=tmp_path)
    assert "cannot be loaded" in found["tutorial"]["error"]


@pytest.mark.parametrize(("behaviour", "cause"), [("exit", "status 3"), ("fail", "no licence")])
def test_a_failing_plugin_is_reported(tmp_path, behaviour, cause):
    folder = write_plugin(tmp_path)
    found = providers(PORTML_ADD_PROVIDER_PATH=folder, UNRULY_BEHAVIOUR=behaviour)
    assert cause in found["tutorial"]["error"]
    assert found["cpu"]["devices"]


def test_conformance_on_the_cpu(tmp_path):
    print(portml("conformance", "--provider", "cpu", "--forbid-declines", "--failures", tmp_path))


def test_convolutions_and_a_gemm_on_d3d12(tmp_path):
    """Wine 8 cannot compile compute shaders, so the Linux build fills the kernel cache first."""
    options = ["--provider", "d3d12", "--no-fallback", "--option", "device_class=generic"]
    linux = [ROOT / "scripts/with-drivers", ROOT / "build/bin/portml", "run", *options]
    linux += [DIGITS / "digits.onnx", "--input", DIGITS / "samples.npy", "--output-dir", tmp_path]
    subprocess.run(linux, env=os.environ | {"PORTML_CACHE_DIR": str(tmp_path)}, check=True)
    scores = classify(tmp_path / "d3d12", *options, PORTML_CACHE_DIR=tmp_path)
    np.testing.assert_allclose(scores, classify(tmp_path / "cpu", "--provider", "cpu"), atol=1e-5)
