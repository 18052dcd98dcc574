"""Manifests, JSON graphs and arrays that are too large or cut short, and an elevated process."""

import json
import os
import subprocess

import numpy as np
import pytest
from onnx_support import assert_refused_quickly, parse, save

HEAD = b'{"format": "portml-graph", "version": 1, "inputs": [], "nodes": '
VALUES = HEAD + b'[{"constant": {"data_type": "uint8", "values": ['
FILL = {"type": "FillValueConstant", "value_data_type": "uint8", "value": 1}


def graph_of(sizes):
    node = {"operator": FILL | {"output": {"data_type": "uint8", "sizes": sizes}}}
    return HEAD + json.dumps([node]).encode() + b', "outputs": [{"source": {"node": 0}}]}'


GRAPHS = {
    "cut short": (lambda: graph_of([4])[:100], "line 1, column"),
    "cut short among values": (lambda: VALUES + b"0," * 20_000_000, "cut short"),
    "cut short in base64": (
        lambda: HEAD + b'[{"constant": {"base64": "' + b"A" * 100_000_000,
        "cut short",
    ),
    "countless values": (
        lambda: VALUES + b"0," * 34_000_000 + b"0]}}]}",
        "more than 33554432 values",
    ),
    "nested": (lambda: HEAD + b"[" * 1_000_000, "more than 64 levels"),
    "a huge tensor": (lambda: graph_of([1 << 31] * 8), "4294967295"),
    "nine axes": (lambda: graph_of([1] * 9), "8"),
}


@pytest.mark.parametrize("kind", GRAPHS)
def test_graphs(portml, tmp_path, kind):
    contents, message = GRAPHS[kind]
    path = tmp_path / "graph.json"
    path.write_bytes(contents())
    assert_refused_quickly(portml, ["explain", path, "--provider", "cpu"], 1, message)
    path.unlink()


@pytest.mark.parametrize(
    ("command", "limit"), [("explain --provider cpu", 512 << 20), ("check", 1 << 20)]
)
def test_an_oversized_file_is_refused_unread(portml, tmp_path, command, limit):
    with open(tmp_path / "big.json", "wb") as file:
        file.write(b"{")
        file.truncate(600 << 20)
    words = [*command.split(), tmp_path / "big.json"]
    assert_refused_quickly(portml, words, 1, f"the limit is {limit}")


def test_a_manifest_cut_anywhere_is_refused(portml, tmp_path):
    whole = '{"format_version": 1, "name": "a", "abi_version": "1.0", "library_path": "a"}'
    for size in range(len(whole)):
        (tmp_path / f"{size}.json").write_text(whole[:size])
    variables = os.environ | {"PORTML_PROVIDER_PATH": str(tmp_path)}
    listing = json.loads(portml("providers", "--json", env=variables).stdout)
    assert (listing["providers"], len(listing["diagnostics"])) == ([], len(whole))


def test_an_array_that_promises_gigabytes(portml, tmp_path):
    model = save(tmp_path, parse("g (float[N] x) => (y) { y = Neg(x) }"))
    with open(tmp_path / "x.npy", "wb") as file:
        header = {"descr": ">f4", "fortran_order": True, "shape": (4_000_000_000,)}
        np.lib.format.write_array_header_1_0(file, header)
    words = [
        "run",
        model,
        "--provider",
        "cpu",
        "--input",
        tmp_path / "x.npy",
        "--output-dir",
        tmp_path,
    ]
    assert_refused_quickly(portml, words, 1, "takes 16000000000")


LIST_FOLDERS = """
#include <portml/portml.h>
#include <stdio.h>
#include <sys/auxv.h>
int main(void) {
  pml_instance *instance;
  if (!getauxval(AT_SECURE)) puts("ordinary");
  if (pml_instance_create(NULL, &instance)) return 1;
  for (uint32_t i = 0; pml_instance_search_folder(instance, i); i++)
    puts(pml_instance_search_folder(instance, i));
}"""


def test_an_elevated_process_ignores_the_environment(root, build, tmp_path):
    program = tmp_path / "list"
    flags = [f"-I{root}/abi/include", f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lportml"]
    subprocess.run(
        ["cc", "-xc", "-", "-o", program, *flags], input=LIST_FOLDERS, text=True, check=True
    )
    names = "PORTML_PROVIDER_PATH PORTML_ADD_PROVIDER_PATH HOME XDG_CONFIG_HOME XDG_DATA_DIRS"
    planted = dict.fromkeys(names.split(), str(tmp_path / "planted"))
    assert "planted" in subprocess.check_output([program], env=planted, text=True)
    groups = set(os.getgroups() if os.geteuid() else [65534]) - {os.getegid()}
    if groups:
        os.chown(program, -1, min(groups))
        program.chmod(0o2700 | 0o010)
    folders = subprocess.check_output([program], env=planted, text=True)
    program.unlink()
    if "ordinary" in folders:
        pytest.skip("this user cannot make a set-group-ID program here")
    assert "planted" not in folders
    assert str(build / "share/portml/providers.d") in folders
