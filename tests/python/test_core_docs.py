"""The C examples, and the pages on the C API, operators, JSON, porting and the command."""

import os
import re
import shlex
import subprocess

import numpy as np
import pytest
from pages import code_blocks


def promised(code):
    """What the comments after its printf calls say that a program prints."""
    lines = re.findall(r"printf\(.*\); /\* (.*) \*/$", code, re.MULTILINE)
    assert lines
    return lines


@pytest.mark.parametrize("name", ["first_graph.c", "explicit_dispatch.c", "expressions.cpp"])
def test_examples_print_what_their_comments_say(root, build, name):
    printed = subprocess.check_output([build / "bin" / name.split(".")[0]], text=True)
    assert printed.splitlines() == promised((root / "examples" / name).read_text())


def test_the_c_api_page_is_one_program(root, build, tmp_path):
    code = "\n".join(code_blocks("docs/c-api.md", "c"))
    (tmp_path / "main.c").write_text(code)
    flags = ["-std=c99", "-Wall", "-Werror", f"-I{root}/abi/include", f"-L{build}/lib"]
    command = [os.environ.get("CC", "cc"), "main.c", *flags, f"-Wl,-rpath,{build}/lib", "-lportml"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "a.out"], text=True).splitlines() == promised(code)


def test_the_operator_reference_is_current(root, build):
    generated = subprocess.check_output([build / "tests/bin/operator_reference"], text=True)
    assert (root / "docs/operators.md").read_text() == generated


def test_the_json_pages_graph_runs(root, portml, tmp_path):
    (tmp_path / "graph.json").write_text(code_blocks("docs/json.md", "json")[0])
    np.save(tmp_path / "x.npy", np.float32([[1, 2, 3], [-4, 5, -6]]))
    portml(*shlex.split(code_blocks("docs/json.md", "sh")[0])[1:], cwd=tmp_path)
    assert np.load(tmp_path / "out/output_0.npy").tolist() == [[2, 0, 3.5], [0, 3, 0]]


def test_the_command_pages_examples_run(root, portml, tmp_path):
    (tmp_path / "examples").symlink_to(root / "examples")
    lines = "".join(code_blocks("docs/command.md", "sh")).replace("\\\n", "").splitlines()
    examples = [line for line in lines if "examples/digits" in line]
    assert len(examples) >= 4
    for line in examples:
        assert portml(*shlex.split(line.split("|")[0])[1:], cwd=tmp_path).stdout


def test_the_command_page_has_every_option(root, portml):
    page = (root / "docs/command.md").read_text()
    for command in ["providers", "run", "bench", "explain", "compare"]:
        options = re.findall(r"^  (--[\w-]+)", portml(command, "--help").stdout, re.MULTILINE)
        assert [option for option in options if f"`{option}" not in page] == []


@pytest.mark.parametrize("page", ["c-api.md", "json.md", "porting.md"])
def test_pages_name_only_what_the_headers_have(root, page):
    pattern = r"\b(?:pml|PML)_\w+"
    headers = "".join(path.read_text() for path in (root / "abi/include/portml").glob("*.h"))
    named = set(re.findall(pattern, (root / "docs" / page).read_text()))
    assert {name for name in named if name not in headers} == set()
