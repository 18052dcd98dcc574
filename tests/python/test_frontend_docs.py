"""The README, and the examples in the pages on ONNX, Python and ONNX Runtime."""

import os
import re
import subprocess
import sys

import pytest
from onnx_support import parse, plugin_library, published, save
from pages import code_blocks


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/onnxruntime.md"])
def test_python_examples_print_what_their_comments_say(root, page):
    published("minilm")
    if page == "docs/onnxruntime.md":
        plugin_library()
    code = "\n".join(code_blocks(page, "python"))
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True)
    promised = re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE)
    assert promised
    assert [line for line in printed.splitlines() if line in promised] == promised


def test_the_c_example(root, build, tmp_path):
    (tmp_path / "main.c").write_text(code_blocks("docs/onnx.md", "c")[0])
    save(tmp_path, parse("g (float[N,3] x) => (y) { y = ReduceSum(x) }"))
    includes = [f"-I{root}/abi/include", f"-I{root}/frontends/onnx/include"]
    libraries = [f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lportml-onnx", "-lportml"]
    command = [os.environ.get("CC", "cc"), "-Wall", "-Werror", "main.c", *includes, *libraries]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert subprocess.check_output(["./a.out"], cwd=tmp_path, text=True) == "3\n"


def test_the_readmes_commands(root, build, tmp_path):
    (tmp_path / "examples").symlink_to(root / "examples")
    (tmp_path / "build").symlink_to(build)
    subprocess.run(["sh", "-ec", code_blocks("README.md", "sh")[1]], cwd=tmp_path, check=True)
    assert (tmp_path / "out/output_0.npy").exists()


def test_links_lead_somewhere_and_the_readme_lists_every_page(root):
    pages = sorted((root / "docs").glob("*.md"))
    for page in [root / "README.md", *pages]:
        targets = re.findall(r"[^[]\]\((?!https:)([^)#\s]+)", page.read_text())
        assert [target for target in targets if not (page.parent / target).exists()] == [], page
    readme = (root / "README.md").read_text()
    assert [page.name for page in pages if f"(docs/{page.name})" not in readme] == []
