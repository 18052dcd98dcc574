"""The examples in the pages on ONNX, Python and ONNX Runtime."""

import os
import re
import subprocess
import sys

import onnx
import portml as pml
import pytest
from onnx_support import parse, plugin_library, published, save


def examples(root, page, language):
    text = (root / "docs" / page).read_text()
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("page", ["python.md", "onnxruntime.md"])
def test_python_examples_print_what_their_comments_say(root, build, page):
    published("minilm")
    if page == "onnxruntime.md":
        plugin_library()
    code = examples(root, page, "python")
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=build / "python", text=True)
    promised = re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE)
    assert promised
    assert [line for line in printed.splitlines() if line in promised] == promised


def test_the_c_example(root, build, tmp_path):
    (tmp_path / "main.c").write_text(examples(root, "onnx.md", "c"))
    save(tmp_path, parse("g (float[N,3] x) => (y) { y = ReduceSum(x) }"))
    includes = [f"-I{root}/abi/include", f"-I{root}/frontends/onnx/include"]
    libraries = [f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lportml-onnx", "-lportml"]
    command = [os.environ.get("CC", "cc"), "-Wall", "-Werror", "main.c", *includes, *libraries]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert subprocess.check_output(["./a.out"], cwd=tmp_path, text=True) == "3\n"


def test_the_list_of_missing_operators_is_true(root, tmp_path):
    model = parse("g (float x) => (y) { y = Identity(x) }")
    names = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    model.graph.node.extend(onnx.helper.make_node(name, [], []) for name in names)
    with pytest.raises(pml.UnsupportedError) as refusal:
        pml.Session(save(tmp_path, model), ["cpu"])
    listed = re.search(r"^\| Operators \| (.*) \|$", (root / "docs/onnx.md").read_text(), re.M)[1]
    assert listed.split(", ") == sorted(str(refusal.value).rsplit(": ", 1)[1].split(", "))
