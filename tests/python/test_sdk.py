"""The example providers, built against an installed prefix and nothing else."""

import json
import os
import re
import shutil
import sys

import jsonschema
import numpy as np
import portml as pml
import pytest
from onnx_support import assert_close, lacking, normal, published, reference_session
from pages import code_blocks
from vendors import MANIFESTS, call, prefix, vendor

__all__ = ["prefix", "vendor"]
EXAMPLES = ["tutorial", "accelerator", "int8", "onednn", "primitives", "sparse"]
SDK_PAGE = "docs/provider-sdk.md"
RELEASES = {"1.0": "8585a140832203c9d7ad210c8596c91f6718aff6"}  # by provider ABI


@pytest.fixture
def schema(prefix):
    text = (prefix / "share/portml/manifest.schema.json").read_text()
    return jsonschema.Draft202012Validator(json.loads(text))


def assert_conforms(prefix, manifest, name, tmp_path):
    portml = prefix / "bin/portml"
    assert "no problem found" in call(portml, "check", manifest)
    for cases in ([name], [f"{name},cpu", "--filter", "split/*/*"]):
        words = ["--manifest", manifest, "--failures", tmp_path, "--provider", *cases]
        call(portml, "conformance", *words, OMP_NUM_THREADS=1)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_passes_its_checks(prefix, vendor, schema, tmp_path, name):
    schema.validate(json.loads(vendor(name).read_text()))
    assert_conforms(prefix, vendor(name), name, tmp_path)


@pytest.fixture(scope="module", params=RELEASES)
def release(request, root, tmp_path_factory):
    """The provider ABI of a release, and a folder with its headers and example providers."""
    if not (root / ".git").exists() or (root / ".git/shallow").exists():
        pytest.skip("this copy of the source has no history to take the releases from")
    folder = tmp_path_factory.mktemp("release")
    parts = "abi/include", "examples/providers"
    call("git", "-C", root, "archive", "-o", folder / "sdk.tar", RELEASES[request.param], *parts)
    call("tar", "-xf", folder / "sdk.tar", "-C", folder)
    return request.param, folder


@pytest.mark.parametrize("name", ["tutorial", "accelerator", "onednn"])
def test_an_example_of_a_release_still_conforms(prefix, release, tmp_path, name):
    if name == "onednn" and not os.path.exists("/usr/include/dnnl.h"):
        lacking("oneDNN's headers are not installed")
    abi, folder = release
    plugin, manifest = tmp_path / "plugin.so", tmp_path / "plugin.json"
    flags = ["-O1", "-shared", "-fPIC", "-DPML_BUILDING_PROVIDER", f"-I{folder}/abi/include"]
    libraries = ["-pthread", "-lm", *(["-ldnnl", "-D_GNU_SOURCE"] if name == "onednn" else [])]
    call("cc", *flags, *folder.glob(f"examples/providers/{name}/*.c"), *libraries, "-o", plugin)
    call(prefix / "bin/portml_write_manifest", plugin, plugin, manifest)
    assert json.loads(manifest.read_text())["abi_version"] == abi
    assert_conforms(prefix, manifest, name, tmp_path)


def test_the_shared_compiler_fuses_for_two_primitives(vendor, portml, tmp_path):
    device = pml.Device(["primitives"], manifests=[vendor("primitives")], fallback=False)
    builder = pml.Builder(device)
    x, weights, bias = normal(5, 7), normal(7, 6), normal(6)
    y = builder.node("ActivationTanh", builder.input("x", np.float32, x.shape) @ weights + bias)
    graph = builder.compile({"y": y * 2})
    assert_close(graph.run({"x": x}), [np.tanh(x @ weights + bias) * 2])
    path = tmp_path / "graph.json"
    path.write_text(graph.to_json())
    words = ["--manifest", vendor("primitives"), "--provider", "primitives"]
    assert "in 1 kernel" in portml("explain", path, *words).stdout


def test_the_sdk_pages_builds_work(root, prefix, schema, tmp_path):
    shutil.copy(root / "examples/providers/tutorial/tutorial.c", tmp_path)
    (script,) = (code for code in code_blocks(SDK_PAGE, "sh") if code.startswith("cc "))
    assert "no problem found" in call("sh", "-ec", f"cd {tmp_path}; {script}", PREFIX=prefix)
    (tmp_path / "by_hand.json").write_text(code_blocks(SDK_PAGE, "json")[0])
    schema.validate(json.loads(code_blocks(SDK_PAGE, "json")[0]))
    assert "no problem found" in call(prefix / "bin/portml", "check", tmp_path / "by_hand.json")

    (tmp_path / "mine.cpp").write_text(code_blocks(SDK_PAGE, "cpp")[0])
    flags = ["-std=c++11", "-Wall", "-Wextra", "-Werror", "-DPML_BUILDING_PROVIDER", "-c"]
    call("g++", *flags, f"-I{prefix}/include", tmp_path / "mine.cpp", "-o", tmp_path / "mine.o")
    assert " T pml_provider_main\n" in call("nm", tmp_path / "mine.o")
    build_file = (root / "examples/providers/primitives/CMakeLists.txt").read_text()
    assert code_blocks(SDK_PAGE, "cmake")[0] in build_file


def test_dropping_a_manifest_in_splits_resnet50_with_onednn(prefix, vendor, tmp_path):
    manifest = json.loads(vendor("onednn").read_text())
    manifest["library_path"] = str(vendor("onednn").parent / manifest["library_path"])
    (tmp_path / "portml/providers.d").mkdir(parents=True)
    (tmp_path / "portml/providers.d/onednn.json").write_text(json.dumps(manifest))
    model, image = published("resnet50"), normal(1, 3, 224, 224)
    np.save(tmp_path / "image.npy", image)

    def portml(*words):
        return call(prefix / "bin/portml", *words, XDG_CONFIG_HOME=tmp_path, OMP_NUM_THREADS=1)

    routes = portml("explain", model)
    assert len(re.findall(r" on onednn:0 .*\n.*\n.*\n +0 +Convolution ", routes)) == 53
    assert "cpu: the first adapter that supports it (onednn: its manifest lacks Add1)" in routes
    portml("run", model, "--input", tmp_path / "image.npy", "--output-dir", tmp_path)
    expected = reference_session(model).run(None, {"image": image})
    assert_close([np.load(tmp_path / "output_0.npy")], expected)


@pytest.fixture
def check(prefix, vendor, tmp_path):
    """Checks the tutorial's manifest with some keys changed."""

    def check_with(changes, status):
        manifest = json.loads(vendor("tutorial").read_text())
        manifest["library_path"] = str(vendor("tutorial").parent / manifest["library_path"])
        (tmp_path / "m.json").write_text(json.dumps(manifest | changes))
        return call(prefix / "bin/portml", "check", tmp_path / "m.json", status=status)

    return check_with


@pytest.mark.parametrize(
    ("changes", "status", "message"),
    [
        ({"library_path": "./absent.so"}, 1, "absent.so"),
        ({"library_path": "libm.so.6"}, 1, "does not export pml_provider_main"),
        ({"name": "other"}, 1, "calls itself 'tutorial'"),
        ({"abi_version": "2.0"}, 3, "provider ABI 2.0"),
        ({"version": "0.9"}, 1, '"version" is "0.9", and the plugin says "1.0"'),
        ({"data_types": ["float32", "flaot16"]}, 1, '"flaot16", which is not a data type'),
        ({"operators": {"Ad": ["float32"]}}, 1, '"Ad" is not an operator'),
        ({"operators": {"Gemm": ["float32"]}}, 1, '"Gemm" lists float32, which the plugin does'),
        ({"operators": {"Add": ["float32"]}}, 0, '"ActivationRelu" leaves out float32'),
        ({"data_types": []}, 1, 'Add is claimed for float32, which "data_types" lacks'),
        ({"operators": {}}, 1, "tutorial:0 would get no work"),
        ({"priorty": 3}, 0, 'the key "priorty" is unknown'),
    ],
)
def test_check_names_what_is_wrong(check, changes, status, message):
    assert message in check(changes, status)


@pytest.mark.parametrize(
    "changes",
    [
        {"format_version": 2},
        {"name": "Tutorial"},
        {"version": 1},
        {"abi_version": "1"},
        {"abi_version": " +1.0"},
        {"library_path": ""},
        {"pointer_bits": 16},
        {"priority": 0.5},
        {"device_kind": "npu"},
        {"data_types": [1]},
        {"operators": []},
    ],
)
def test_the_schema_and_the_loader_refuse_alike(check, schema, changes):
    least = {"format_version": 1, "name": "a", "abi_version": "1.0", "library_path": "a"}
    assert schema.is_valid(least)
    assert not schema.is_valid(least | changes)
    unsupported = "format_version" in changes or "pointer_bits" in changes
    assert "the manifest is valid" not in check(changes, 3 if unsupported else 1)


@pytest.mark.parametrize(
    ("claim", "status", "message"),
    [
        (
            "PML_TYPE_BIT(PML_INT4)",
            1,
            "Add is claimed for int4, which its principal tensor never has",
        ),
        ("PML_TYPE_BIT(PML_FLOAT16)", 1, 'Add is claimed for float16, which "data_types" lacks'),
        ("PML_ALL_TYPES", 0, "claims 2 pairs"),
    ],
)
def test_no_claim_of_a_plugin_is_dropped(root, prefix, tmp_path, claim, status, message):
    source = (root / "examples/providers/tutorial/tutorial.c").read_text()
    (tmp_path / "tutorial.c").write_text(source.replace("? PML_TYPE", f"? {claim} | PML_TYPE"))
    (script,) = (code for code in code_blocks(SDK_PAGE, "sh") if code.startswith("cc "))
    assert message in call("sh", "-ec", f"cd {tmp_path}; {script}", PREFIX=prefix, status=status)


def test_check_holds_claims_against_the_device(portml, build):
    manifest = build / "tests/conformance" / MANIFESTS / "faulty.json"
    portml("check", manifest)
    result = portml("check", manifest, "--option", "fault=false-claim", status=1)
    assert "claims Abs for float32, but takes not even a plain case" in result.stdout


def test_the_built_manifests_fit_the_schema(build, schema):
    manifests = list((build / MANIFESTS).glob("*.json"))
    assert manifests
    for path in manifests:
        schema.validate(json.loads(path.read_text()))


def test_the_tutorial_is_short_and_its_page_quotes_it(root):
    folder = root / "examples/providers/tutorial"
    assert len((folder / "tutorial.c").read_text().splitlines()) < 150
    sources = "".join(path.read_text() for path in folder.iterdir())
    page = (root / "docs/providers.md").read_text()
    quotes = re.findall(r"^```(?:c|cmake)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    assert quotes
    assert [quote for quote in quotes if quote not in sources] == []


def test_the_pages_on_the_sparse_example(root, build, vendor):
    source = (root / "examples/providers/sparse/sparse.c").read_text()
    for page in ("docs/custom-operators.md", "docs/saved-partitions.md"):
        assert [quote in source for quote in code_blocks(page, "c")] in ([True], [True, True])
    (code,) = code_blocks("docs/custom-operators.md", "python")
    variables = {"PYTHONPATH": build / "python", "PORTML_ADD_PROVIDER_PATH": vendor("sparse")}
    assert call(sys.executable, "-c", code, **variables) == code.rpartition("# ")[2]
