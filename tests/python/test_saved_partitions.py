"""The cache of partitions that a provider has compiled. Each run is a process of its own."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx_support import assert_close, normal, save
from watched import MANIFEST, WEIGHTS, X, calls, sparse_model, sparse_result

__all__ = ["calls"]
COMPILED, RESTORED = ["compile", "save"], ["restore"]


@pytest.fixture
def run(portml, calls, tmp_path):
    """Checks the result, and gives the calls that the provider got."""

    def run_model(*words, weights=WEIGHTS, threshold=0.5, x=X, **variables):
        path = save(tmp_path, sparse_model(weights, threshold, "N"))
        np.save(tmp_path / "x.npy", x)
        words = [*words, "--input", tmp_path / "x.npy", "--output-dir", tmp_path]
        portml("run", path, "--provider", "cpu,watched", *words, env=os.environ | variables)
        assert_close([np.load(tmp_path / "output_0.npy")], [sparse_result(x, weights, threshold)])
        return calls()

    return run_model


@pytest.fixture
def entries(tmp_path):
    return lambda: list((tmp_path / "cache/partitions").glob("*"))


def last_weight_changed():
    weights = WEIGHTS.copy()
    weights[-1, -1] += 3
    return weights


@pytest.mark.parametrize(
    ("words", "changes"),
    [
        ([], {"weights": last_weight_changed()}),
        ([], {"threshold": 0.75}),
        ([], {"x": normal(3, 6)}),
        (["--option", "watched:level=2"], {}),
        (["--reduced-precision"], {}),
        ([], {"WATCHED_VERSION": "2"}),
        ([], {"WATCHED_DEVICE": "second"}),
        ([], {"WATCHED_DRIVER": "2"}),
    ],
)
def test_only_the_very_same_partition_is_restored(run, words, changes):
    assert [run(), run()] == [COMPILED, RESTORED]
    assert [run(*words, **changes), run(*words, **changes), run()] == [COMPILED, RESTORED, RESTORED]


def test_the_value_of_an_option_counts_but_not_another_providers(run):
    assert run("--option", "watched:level=1") == COMPILED
    assert run("--option", "watched:level=2") == COMPILED
    assert run("--option", "watched:level=2", "--option", "cpu:threads=1") == RESTORED


def test_a_plugin_rebuilt_under_one_version_compiles_again(run, tmp_path):
    manifest = json.loads(MANIFEST.read_text())
    plugin = shutil.copy(MANIFEST.parent / manifest["library_path"], tmp_path / "moved.so")
    (tmp_path / "m.json").write_text(json.dumps(manifest | {"library_path": str(plugin)}))
    assert [run(), run("--manifest", tmp_path / "m.json")] == [COMPILED, RESTORED]
    plugin.write_bytes(plugin.read_bytes() + b"\0")
    assert run("--manifest", tmp_path / "m.json") == COMPILED


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: b"",
        lambda whole: whole[:-1],
        lambda whole: whole + b"\0",
        lambda whole: whole[:-1] + bytes([whole[-1] ^ 1]),
        lambda whole: whole[:4] + b"\2" + whole[5:],
    ],
)
def test_a_damaged_entry_is_replaced(run, entries, damage):
    run()
    (entry,) = entries()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [run(), run()] == [COMPILED, RESTORED]


def test_an_entry_under_another_name_is_not_used(run, entries):
    run()
    (first,) = entries()
    run(threshold=0.75)
    (second,) = set(entries()) - {first}
    shutil.copy(first, second)
    assert run(threshold=0.75) == COMPILED


def test_a_provider_that_fails_to_save_or_restore_compiles(run, entries):
    assert (run(WATCHED_REFUSES="save"), entries()) == (["compile"], [])
    assert [run(), run(WATCHED_REFUSES="restore")] == [COMPILED, COMPILED]


def test_processes_may_write_one_entry_at_once(portml, run, entries, tmp_path):
    path = save(tmp_path, sparse_model(), "shared.onnx")
    np.save(tmp_path / "shared.npy", X)

    def one(number):
        folder = tmp_path / str(number)
        words = ["--input", tmp_path / "shared.npy", "--output-dir", folder]
        portml("run", path, "--provider", "cpu,watched", *words)
        return np.load(folder / "output_0.npy")

    with ThreadPoolExecutor(8) as pool:
        assert_close(list(pool.map(one, range(16))), [sparse_result()] * 16)
    assert len(entries()) == 1
    assert run(WATCHED_REFUSES="compile")[-1] == "restore"


def test_the_folder_can_be_moved_bounded_or_turned_off(portml, run, entries, tmp_path):
    for option in ("partition_cache=", "partition_cache_bytes=0"):
        assert (run("--option", option), entries()) == (["compile"], [])
    moved = ["--option", f"partition_cache={tmp_path / 'moved'}"]
    assert [run(*moved), run(*moved), entries()] == [COMPILED, RESTORED, []]
    blocked = ["--option", f"partition_cache={tmp_path / 'x.npy/below'}"]
    assert [run(*blocked), run(*blocked)] == [COMPILED, COMPILED]
    for threshold in (0.1, 0.2, 0.3, 0.4, 0.5):
        run("--option", "partition_cache_bytes=10000", threshold=threshold)
    assert len(entries()) == 2
    words = ["explain", tmp_path / "model.onnx", "--option", "partition_cache_bytes=1G"]
    assert "takes a whole number" in portml(*words, status=1).stderr
