"""What the GPU providers share: the kernel cache, device limits, routing and absent drivers."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from onnx_support import normal, parse, save

GPU_PROVIDERS = ("vulkan", "opencl", "d3d12")
X = normal(5, 7)


@pytest.fixture
def gpu(provider):
    if provider == "cpu":
        pytest.skip("this belongs to the GPU providers")
    return provider


@pytest.fixture
def run(portml, gpu, tmp_path):
    """Runs two kernels in a new process, and checks the result."""
    graph = "m (float[5,7] x) => (float[5,1] y) { a = Abs(x) y = ReduceSum(a, axes) }"
    model = save(tmp_path, parse(graph, axes=[1]))
    np.save(tmp_path / "x.npy", X)

    def with_cache(cache, *options, output="out"):
        arguments = "--input", f"x={tmp_path}/x.npy", "--output-dir", tmp_path / output
        environment = {**os.environ, "PORTML_CACHE_DIR": str(cache)}
        portml(
            "run", model, *arguments, "--provider", gpu, "--no-fallback", *options, env=environment
        )
        result = np.load(tmp_path / output / "output_0.npy")
        np.testing.assert_allclose(result, np.abs(X).sum(1, keepdims=True), rtol=1e-6)
        return {path: path.stat() for path in cache.glob("kernels/*")}

    return with_cache


def test_cached_kernels_are_reused_and_damaged_ones_replaced(run, tmp_path):
    first, second = run(tmp_path / "cache"), run(tmp_path / "cache")
    kept = [path for path in first if first[path].st_ino == second[path].st_ino]
    assert len(kept) >= 2
    damaged = {path: path.read_bytes()[: -1 if i else 3] + b"?" for i, path in enumerate(kept)}
    for path, content in damaged.items():
        path.write_bytes(content)
    run(tmp_path / "cache")
    assert all(path.read_bytes() != content for path, content in damaged.items())


def test_processes_fill_one_cache_at_once(run, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda name: run(tmp_path / "cache", output=name), "abc"))
    assert {len(path.name) for path in (tmp_path / "cache/kernels").iterdir()} == {32}


def test_a_cache_that_cannot_be_written_costs_only_time(run, tmp_path):
    (tmp_path / "file").touch()
    assert not run(tmp_path / "file")


def test_the_cache_drops_its_oldest_entries_and_nothing_else(run, tmp_path):
    folder = tmp_path / "cache/kernels"
    folder.mkdir(parents=True)
    for name in [f"{index:032x}" for index in range(8)] + ["notes.txt"]:
        (folder / name).write_bytes(bytes(1 << 20))
        os.utime(folder / name, (1, 1))
    files = run(tmp_path / "cache", "--option", f"cache_bytes={4 << 20}")
    assert files.pop(folder / "notes.txt")
    assert sum(each.st_size for each in files.values()) <= 4 << 20
    assert sum(each.st_mtime > 1 for each in files.values()) >= 2


def test_a_device_at_the_least_limits_conforms(portml, gpu, tmp_path):
    limits = {"max_group_size": 128, "max_group_count": 3, "max_shared_bytes": 16384}
    limits |= {"max_bindings": 8, "max_arguments": 32, "max_binding_bytes": 16384}
    limits |= {"without": "float64,int64,small_access,half_rounding,subgroups,matrix_units"}
    options = [f"--option={key}={value}" for key, value in limits.items()]
    portml("conformance", "--provider", gpu, "--sample", 61, "--jobs", 1, *options, cwd=tmp_path)


def test_a_declined_node_runs_on_the_cpu_and_explain_says_why(portml, gpu, tmp_path):
    graph = """m (float[5,7] x) => (float[5,7] y) {
        a = Exp(x) b = Cast<to=11>(a) c = Sqrt(b) d = Cast<to=1>(c) y = Add(d, x) }"""
    model = save(tmp_path, parse(graph))
    device = "--provider", gpu, "--option", f"{gpu}:without=float64"
    np.save(tmp_path / "x.npy", X)
    portml("run", model, *device, "--input", f"x={tmp_path}/x.npy", "--output-dir", tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "output_0.npy"), np.exp(X / 2) + X, atol=1e-5)
    assert "float64" in portml("explain", model, *device).stdout
    assert "float64" in portml("explain", model, *device, "--no-fallback", status=3).stderr


def test_graphs_split_over_all_four_providers(portml, gpu, tmp_path):
    if gpu != GPU_PROVIDERS[-1]:
        pytest.skip("once is enough")
    providers = ",".join([*GPU_PROVIDERS, "cpu"])
    result = portml(
        "conformance", "--provider", providers, "--filter=split", "--verbose", cwd=tmp_path
    )
    assert any(
        all(f"kernels of {name}" in case for name in providers.split(","))
        for case in result.stdout.split("split/")
    )


def test_without_drivers_the_reason_is_given_and_the_cpu_works(portml, gpu, root, tmp_path):
    environment = {**os.environ, "VK_DRIVER_FILES": str(tmp_path), "OCL_ICD_VENDORS": str(tmp_path)}
    listing = portml("providers", env=environment).stdout
    assert "driver" in listing.split(f"\n{gpu} ")[1].split("\n\n")[0]
    assert f"{gpu}:0" not in listing
    digits = root / "examples/digits/digits.onnx", "--dim", "batch=1"
    assert "cpu" in portml("explain", *digits, env=environment).stdout
    assert gpu in portml("explain", *digits, "--provider", gpu, env=environment, status=3).stderr


def test_no_argument_is_named_like_a_word_of_the_kernel_library():
    """An argument may become a macro, which would replace that word."""
    folder = Path(__file__).parents[2] / "providers/gpu"
    code = "".join(path.read_text() for path in folder.rglob("*.c"))
    arguments = set(re.findall(r'(?:_argument|_real|_pass_size)\(kernel, "(\w+)"', code))
    library = "".join(path.read_text() for path in folder.glob("library/*.kernel"))
    assert len(arguments) > 30
    assert arguments & set(re.findall(r"\w+", re.sub(r"//.*", "", library))) == set()


@pytest.mark.parametrize(
    "node", ["Concat<axis=1>(x, x, x)", "Pad(x, pads, value)"], ids=["join", "padding"]
)
def test_the_pieces_of_one_tensor_take_one_dispatch(portml, gpu, tmp_path, node):
    graph = f"m (float[5,7] x) => (y) {{ y = {node} }}"
    model = save(tmp_path, parse(graph, pads=[1, 2, 1, 2], value=np.float32(3)))
    assert "in 1 kernel" in portml("explain", model, "--provider", gpu).stdout


@pytest.mark.parametrize(
    ("link", "function"),
    [
        ("Max({}, b)", np.maximum),
        ("Div(b, {})", lambda v, b: b / v),
        ("Tanh({})", lambda v, b: np.tanh(v)),
    ],
)
def test_a_long_fused_chain_compiles(portml, gpu, tmp_path, link, function):
    a, b = np.abs(X) + 1, np.abs(X[::-1]) + 1
    body, expected = "v0 = Identity(a)", a
    for i in range(12):
        body += f" m{i} = {link.format(f'v{i}')} v{i + 1} = Add(m{i}, a)"
        expected = function(expected, b) + a
    model = save(tmp_path, parse(f"m (float[5,7] a) => (v12) {{ {body} }}", b=b))
    np.save(tmp_path / "a.npy", a)
    portml("run", model, "--input", tmp_path / "a.npy", "--output-dir", tmp_path, "--provider", gpu)
    np.testing.assert_allclose(np.load(tmp_path / "output_0.npy"), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "node",
    [
        "y = MaxPool<kernel_shape=[5,5], pads=[2,2,2,2]>(x)",
        "y = AveragePool<kernel_shape=[5,5], pads=[2,2,2,2]>(x)",
        "c = Conv(x, w) y = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(c)",
        "c = Conv(x, w) y = AveragePool<kernel_shape=[5,5], pads=[2,2,2,2]>(c)",
        "c = Conv(x, w) r = Round(c) y = Cast<to=7>(r)",
    ],
)
def test_wide_windows_and_64_bit_epilogues(portml, gpu, tmp_path, node):
    weights = np.ones((4, 4, 3, 3), np.float32)
    model = save(tmp_path, parse(f"m (float[1,4,40,40] x) => (y) {{ {node} }}", w=weights))
    np.save(tmp_path / "x.npy", np.round(normal(1, 4, 40, 40) * 9))
    portml("compare", model, "--input", tmp_path / "x.npy", "--provider", gpu)
