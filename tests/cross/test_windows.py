"""The Windows build under Wine. Needs the "windows" and "test" presets built, and an X display."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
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


@pytest.mark.parametrize(
    ("affinity", "expected"), [("0xff", "9:1111222001111222"), ("0x1c", "2:" + "1" * 16)]
)
def test_workers_reach_every_processor_group_unless_held_to_some_cores(affinity, expected):
    command = ROOT / "scripts/wine", BUILD / "tests/cross/processor_groups.exe", affinity
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == expected


def test_paths_may_be_long_and_in_any_script(tmp_path):
    folder = tmp_path.joinpath(*["модель 🙂 " + "x" * 60] * 5)
    folder.mkdir(parents=True)
    model = Path(shutil.copy(DIGITS / "digits.onnx", folder / "数字.onnx"))
    options = ["--provider", "cpu", "--output-dir", folder / "résultat"]
    for _ in range(2):  # the second run replaces the file
        portml("run", model, "--input", DIGITS / "samples.npy", *options)
    assert np.load(folder / "résultat/output_0.npy").argmax(axis=1).tolist() == list(range(10))
    assert "没有.onnx" in portml("explain", tmp_path / "没有.onnx", status=1)


def save_with_external_data(folder, location):
    """The digits model, and a decoy of zeros under the same name in the folder above."""
    for parent in folder, folder.parent:
        (parent / "data").mkdir(parents=True)
    model = onnx.load(DIGITS / "digits.onnx")
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="data/w")
    (folder.parent / "data/w").write_bytes(bytes((folder / "data/w").stat().st_size))
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            entry.value = location if entry.key == "location" else entry.value
    (folder / "m.onnx").write_bytes(model.SerializeToString())


@pytest.mark.parametrize(
    ("path", "location"),
    [
        (r"Z:{}\models\m.onnx", "data/w"),
        (r"\\?\Z:{}\models\m.onnx", "data/w"),
        (r"{}/models\m.onnx", r"data\w"),
        (r"Z:models\m.onnx", r".\data\w"),
        (r"models\m.onnx", "data/w"),
    ],
)
def test_external_data_lies_in_the_models_folder(tmp_path, path, location):
    save_with_external_data(tmp_path / "models", location)
    words = ["--input", DIGITS / "samples.npy", "--output-dir", "out\\", "--provider", "cpu"]
    portml("run", path.format(windows_path(tmp_path)[2:]), *words, cwd=tmp_path)
    assert np.load(tmp_path / "out/output_0.npy").argmax(axis=1).tolist() == list(range(10))


@pytest.mark.parametrize("location", [r"..\data\w", r"Z:{}\data\w", r"{}\data\w", r"Z:data\w"])
def test_external_data_elsewhere_is_refused(tmp_path, location):
    save_with_external_data(tmp_path / "models", location.format(windows_path(tmp_path)[2:]))
    message = portml("explain", r"models\m.onnx", "--provider", "cpu", status=1, cwd=tmp_path)
    assert "outside the model's folder" in message


def test_an_earlier_output_is_removed_and_a_device_is_written_to(tmp_path):
    (tmp_path / "output_1.npy").touch()
    (tmp_path / "output_2.npy").mkdir()
    classify(tmp_path, "--provider", "cpu")
    words = ["--provider", "cpu", "--runs", "1", "--warmup", "0", "--trace", "NUL"]
    portml("bench", DIGITS / "digits.onnx", *words, cwd=tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["output_0.npy", "output_2.npy"]


@pytest.mark.parametrize(
    ("library", "found"), [(r"code\{}", True), (r"Z:{1}\code\{0}", True), (r"{1}\code\{0}", False)]
)
def test_library_paths_in_a_manifest(tmp_path, library, found):
    path = write_plugin(tmp_path) / "tutorial.json"
    library = library.format("libunruly_plugin.dll", windows_path(tmp_path)[2:])
    path.write_text(json.dumps(json.loads(path.read_text()) | {"library_path": library}))
    if found:
        listed = providers(PORTML_PROVIDER_PATH=path)["tutorial"]
        assert listed["devices"], listed
    else:
        assert "current drive" in portml("check", path, status=1)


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


def test_a_tuning_file_gets_its_folder(tmp_path):
    """The Linux build fills the kernel cache first, as Wine 8 cannot compile compute shaders."""
    text = "g (float[2,3] x, float[3,2] w) => (float[2,2] y) { y = MatMul(x, w) }"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}')
    onnx.save(model, tmp_path / "m.onnx")
    words = ["tune", tmp_path / "m.onnx", "--provider", "d3d12", "--option", "device_class=generic"]
    linux = [ROOT / "scripts/with-drivers", ROOT / "build/bin/portml", *words]
    subprocess.run(linux, env=os.environ | {"PORTML_CACHE_DIR": str(tmp_path)}, check=True)
    portml(*words, "--output", tmp_path / "new/folder/tuning.txt", PORTML_CACHE_DIR=tmp_path)
    assert "matmul float32 m=2" in (tmp_path / "new/folder/tuning.txt").read_text()


def test_conformance_on_the_cpu(tmp_path):
    options = ["--forbid-declines", "--sample", "2", "--failures", tmp_path]
    print(portml("conformance", "--provider", "cpu", *options))


def test_convolutions_and_a_gemm_on_d3d12(tmp_path):
    """Wine 8 cannot compile compute shaders, so the Linux build fills the kernel cache first."""
    options = ["--provider", "d3d12", "--no-fallback", "--option", "device_class=generic"]
    linux = [ROOT / "scripts/with-drivers", ROOT / "build/bin/portml", "run", *options]
    linux += [DIGITS / "digits.onnx", "--input", DIGITS / "samples.npy", "--output-dir", tmp_path]
    subprocess.run(linux, env=os.environ | {"PORTML_CACHE_DIR": str(tmp_path)}, check=True)
    scores = classify(tmp_path / "d3d12", *options, PORTML_CACHE_DIR=tmp_path)
    np.testing.assert_allclose(scores, classify(tmp_path / "cpu", "--provider", "cpu"), atol=1e-5)
