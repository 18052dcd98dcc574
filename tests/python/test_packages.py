"""The archives, Debian packages and wheel, used away from the checkout and the build."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from onnx_support import parse, save
from pages import code_blocks

SCRIPT = """
import portml
print(portml.providers()[0].manifest)
print(portml.Session("model.onnx", ["cpu"]).run({"x": [1, -2]})[0])
"""


def output_of(*command, cwd=None, **variables):
    """Runs with no variable that could lead it to the build."""
    kept = {name: os.environ[name] for name in ("PATH", "VK_DRIVER_FILES") if name in os.environ}
    return subprocess.check_output(command, cwd=cwd, env=kept | variables, text=True)


@pytest.fixture(scope="module")
def packages(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    output_of("cpack", "--config", build / "CPackConfig.cmake", "-B", folder)
    return folder


@pytest.fixture(scope="module")
def prefix(packages):
    folder = packages / "moved"
    for archive in packages.glob("*.tar.gz"):
        shutil.unpack_archive(archive, folder, filter="tar")
    return folder


def test_nothing_points_back(root, prefix):
    files = [path for path in prefix.rglob("*") if path.is_file()]
    assert [path for path in files if bytes(root) in path.read_bytes()] == []
    for library in prefix.glob("lib/**/*.so"):
        for found in re.findall(r"=> (\S+)", output_of("ldd", library)):
            assert found.startswith((str(prefix), "/lib", "/usr/lib")), library


def test_each_provider_is_a_package_that_needs_the_runtime(build, packages, prefix):
    names = {path.stem for path in (build / "share/portml/providers.d").glob("*.json")}
    listed = json.loads(output_of(prefix / "bin/portml", "providers", "--json"))["providers"]
    assert {item["name"] for item in listed if str(prefix) in item["manifest_path"]} == names
    for name in names:
        (package,) = packages.glob(f"portml-{name}_*.deb")
        assert "portml (= " in output_of("dpkg-deb", "--field", package, "Depends")
        assert f"/libportml_{name}.so" in output_of("dpkg-deb", "--contents", package)


def test_a_program_builds_with_cmake_and_with_pkg_config(root, prefix, tmp_path):
    shutil.copy(root / "examples/first_graph.c", tmp_path / "app.c")
    (tmp_path / "CMakeLists.txt").write_text(code_blocks("docs/building.md", "cmake")[0])
    output_of("cmake", "-GNinja", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    output_of("cmake", "--build", "out", cwd=tmp_path)
    (line,) = (code for code in code_blocks("docs/building.md", "sh") if "pkg-config" in code)
    output_of("sh", "-c", line, cwd=tmp_path, PKG_CONFIG_PATH=prefix / "lib/pkgconfig")
    assert output_of(tmp_path / "out/app") == output_of(tmp_path / "app") == "5 11 0 1\n"


def pip_install(source, site, *options):
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--target", site, source]
    variables = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run([sys.executable, "-m", "pip", *install, *options], check=True, env=variables)


@pytest.fixture(scope="module")
def site(root, tmp_path_factory):
    """A new folder of packages, with our wheel in it."""
    # Unoptimized, and without the GPU providers and wide vectors, to build quickly.
    settings = [
        "cmake.define.CMAKE_C_FLAGS_RELEASE=-O0",
        "cmake.define.PORTML_CPU_BASELINE_ONLY=ON",
        "cmake.define.PORTML_SKIP=examples;providers/gpu",
    ]
    folder = tmp_path_factory.mktemp("site")
    pip_install(root, folder, *(f"--config-settings={setting}" for setting in settings))
    return folder


def test_the_wheel_holds_the_library_a_provider_and_the_command(site, tmp_path):
    save(tmp_path, parse("g (float[2] x) => (y) { y = Neg(x) }"))
    manifest = str(site / "portml/share/portml/providers.d/cpu.json")
    assert output_of(sys.executable, "-c", SCRIPT, cwd=tmp_path, PYTHONPATH=site).splitlines() == [
        manifest,
        "[-1.  2.]",
    ]
    assert manifest in output_of(site / "bin/portml", "providers", PYTHONPATH=site)
    assert (site / "portml/py.typed").exists()
    for program in site / "portml/bin/portml", site / "portml/_native.abi3.so":
        found = re.findall(r"(\S+) => (\S+)", output_of("ldd", program))
        assert {name for name, path in found if str(site) not in path} <= {"libc.so.6", "libm.so.6"}


def test_a_provider_installs_with_pip(root, site, tmp_path):
    pip_install(shutil.copytree(root / "examples/providers/tutorial", tmp_path / "source"), site)
    save(tmp_path, parse("g (float[2] x) => (y) { y = Relu(x) }"))
    script = """import portml
print(*(each.name for each in portml.providers()))
device = portml.Device(["tutorial"], fallback=False)
print(portml.Session("model.onnx", device=device).run({"x": [1, -2]})[0])"""
    names, result = output_of(
        sys.executable, "-c", script, cwd=tmp_path, PYTHONPATH=site
    ).splitlines()
    assert (sorted(names.split()), result) == (["cpu", "tutorial"], "[1. 0.]")
    assert "tutorial" in output_of(site / "bin/portml", "providers", PYTHONPATH=site)
    replaced = {
        "PYTHONPATH": site,
        "PORTML_PROVIDER_PATH": site / "portml/share/portml/providers.d",
    }
    assert "tutorial" not in output_of(site / "bin/portml", "providers", **replaced)


def test_a_broken_entry_point_is_skipped_with_a_warning(site, tmp_path):
    (tmp_path / "broken-1.dist-info").mkdir()
    (tmp_path / "broken-1.dist-info/METADATA").write_text("Name: broken\nVersion: 1\n")
    (tmp_path / "broken-1.dist-info/entry_points.txt").write_text("[portml.providers]\nb = no.such")
    command = [sys.executable, "-c", "import portml; portml.Device(['cpu'])"]
    variables = {"PYTHONPATH": f"{site}:{tmp_path}"}
    result = subprocess.run(command, env=variables, capture_output=True, text=True, check=True)
    assert 'the provider "b" was skipped' in result.stderr
