"""The binary interface: its baseline, the exported symbols, and the headers in other languages."""

import re
import runpy
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from onnx_support import lacking


@pytest.fixture(scope="module")
def abi(root):
    return SimpleNamespace(**runpy.run_path(str(root / "scripts/abi.py")))


def test_the_headers_keep_to_the_baseline(abi):
    changes = abi.differences(abi.witness())
    assert not changes, f"{changes}\nIf that is meant, run: python scripts/abi.py update"


@pytest.mark.parametrize(
    ("macro", "named"),
    [
        ("group_count group_count[2]", "pml_convolution_desc"),
        ("reserved reserved[3]", "pml_provider"),
        ("timeout_ns *timeout_ns", "pml_fence_wait"),
    ],
)
def test_the_baseline_notices_a_changed_declaration(abi, macro, named):
    assert named in abi.differences(f"#define {macro}\n{abi.witness()}")


def test_the_baseline_notices_a_changed_constant(abi):
    source = abi.witness().replace("(PML_HEAP_UPLOAD)", "(7)")
    assert "PML_HEAP_UPLOAD" in abi.differences(source)


def exported(library):
    lines = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    return {line.split()[-1] for line in lines.splitlines() if " A " not in line}


def needed(library):
    table = subprocess.check_output(["readelf", "-d", library], text=True)
    return set(re.findall(r"NEEDED.*\[lib([\w-]+)\.so", table))


def test_the_libraries_export_their_headers_functions_with_a_version(abi, build):
    core, onnx = exported(build / "lib/libportml.so"), exported(build / "lib/libportml-onnx.so")
    assert all(re.fullmatch(r"pml_\w+@@PORTML_\d+\.\d+", name) for name in core | onnx)
    assert {name.split("@")[0] for name in core | onnx} == set(abi.functions()) - {
        "pml_provider_main"
    }


def test_the_core_links_no_provider_and_no_provider_links_the_core(build):
    assert needed(build / "lib/libportml.so") <= {"c", "m", "dl", "pthread", "cjson"}
    plugins = list((build / "lib/portml").glob("libportml_*.so"))
    assert plugins
    for plugin in plugins:
        assert exported(plugin) == {"pml_provider_main"}
        assert "portml" not in needed(plugin)


@pytest.mark.parametrize(("language", "standard"), [("c", "c99"), ("c++", "c++11")])
def test_each_header_compiles_alone(abi, language, standard):
    flags = [f"-std={standard}", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    includes = [f"-I{folder}" for folder in abi.INCLUDES]
    subprocess.run(["gcc", *flags, *includes, f"-x{language}", *abi.headers()], check=True)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_constants_are_quiet_in_cpp(abi, compiler):
    source = """#include <portml/provider.h>
    pml_status pick(bool ok, pml_status status, pml_data_type *type, pml_execution_flags *flags) {
      *type = ok ? PML_FLOAT32 : *type;
      *flags = ok ? PML_EXECUTION_PROFILE : 0;
      return ok ? PML_OK : status;
    }"""
    flags = ["-std=c++20", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", f"-I{abi.INCLUDES[0]}"]
    subprocess.run([compiler, *flags, "-xc++", "-"], input=source, text=True, check=True)


def test_bindgen_finds_every_function_and_constant(abi, tmp_path):
    if not shutil.which("bindgen"):
        lacking("bindgen is not installed")
    (tmp_path / "all.h").write_text("".join(f'#include "{path}"\n' for path in abi.headers()))
    flags = ["-DPML_BUILDING_PROVIDER", *(f"-I{folder}" for folder in abi.INCLUDES)]
    command = ["bindgen", "--no-rustfmt-bindings", tmp_path / "all.h", "--", *flags]
    bound = set(re.findall(r"pub (?:fn|const) (\w+)", subprocess.check_output(command, text=True)))
    macros = abi.declared(r"#define (PML_\w+)[ \\\n]+[\w(]")
    constants = {name for name in macros if not re.search("_API|PORT$|EXTERN|32_BITS", name)}
    assert {*abi.functions(), *abi.declared(r"\b(PML_\w+) ="), *constants} - bound == set()
