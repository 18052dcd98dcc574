"""The portml command, as a user runs it."""

import fcntl
import json
import os
import re
import resource
import signal
import subprocess
import xml.etree.ElementTree as ET

import numpy as np
import onnx
import pytest
from onnx_support import normal, parse, save

TYPES = ["bool", "float16", "float32", "float64"]
TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def identity(folder, dtype=np.float32, shape="[A,3,4]"):
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    name = onnx.TensorProto.DataType.Name(code).lower()
    return save(folder, parse(f"g ({name}{shape} x) => ({name}{shape} y) {{ y = Identity(x) }}"))


def layer(folder, names=("product", "bias", "relu")):
    text = "g (float[N,8] x) => (y) { p = MatMul(x, w) \n s = Add(p, b) \n y = Relu(s) }"
    model = parse(text, w=normal(8, 5), b=normal(5))
    for node, name in zip(model.graph.node, names, strict=True):
        node.name = name
    return save(folder, model)


def graph_file(folder, nodes, inputs=({"name": "x"},), output=-1):
    path = folder / "graph.json"
    outputs = [{"name": "y", "source": {"node": output % len(nodes)}}]
    graph = {"format": "portml-graph", "version": 1, "inputs": inputs, "nodes": nodes}
    path.write_text(json.dumps(graph | {"outputs": outputs}, indent=1))
    return path


def unary(name, operator, source, **fields):
    tensor = {"data_type": "float32", "sizes": [2, 3, 4]}
    return {
        "name": name,
        "inputs": [source],
        "operator": {"type": operator, "input": tensor} | fields,
    }


@pytest.fixture
def run(portml, tmp_path):
    """Runs a model on an array, or on x.npy as it is. Gives the first output or the message."""

    def run_model(model, array=None, *arguments, status=0, file="x.npy", **options):
        if array is not None:
            np.save(tmp_path / file, array)
        words = ["--input", f"x={tmp_path / file}", "--output-dir", tmp_path / "out", *arguments]
        result = portml("run", model, *words, status=status, **options)
        return result.stderr if status else np.load(tmp_path / "out/output_0.npy")

    return run_model


@pytest.fixture
def skewed(build, tmp_path):
    """The options that add a provider whose Negate is wrong."""
    manifest = {"format_version": 1, "name": "skewed", "version": "1.0", "abi_version": "1.0"}
    manifest["library_path"] = str(build / "tests/lib/libskewed_provider.so")
    manifest["data_types"] = ["float32"]
    (tmp_path / "skewed.json").write_text(json.dumps(manifest))
    return ["--manifest", tmp_path / "skewed.json", "--provider", "skewed"]


def test_every_command_has_help(portml):
    overview = portml("--help").stdout
    listed = overview.split("Commands:\n")[1].split("\n\n")[0].splitlines()
    assert len(listed) >= 5
    for name in (line.split()[0] for line in listed):
        text = portml(name, "--help").stdout
        assert text.startswith(f"Usage: portml {name}")
        assert portml("help", name).stdout == text
        assert max(map(len, (overview + text).splitlines())) <= 100
    assert portml("--version").stdout.startswith("portml 0.")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Usage"),
        ("jump", "'jump' is not a command"),
        ("run", "run needs a MODEL"),
        ("run m", "needs --output-dir"),
        ("run m --output-dir", "--output-dir needs a value"),
        ("bench m n", "unexpected argument 'n'"),
        ("bench m --fast", "no option '--fast'"),
        ("bench m -xy", "no option '-xy'"),
        ("bench m --json=1", "--json takes no value"),
        ("bench m --threads 0", "--threads is '0'"),
        ("bench m --threads -1", "--threads is '-1'"),
        ("bench m --seconds nan", "--seconds is 'nan'"),
        ("bench m --runs 1 --runs 2", "--runs is given twice"),
        ("bench m --option threads", "KEY=VALUE"),
    ],
)
def test_wrong_usage(portml, words, message):
    assert message in portml(*words.split(), status=2).stderr


def test_providers(portml, tmp_path):
    (tmp_path / "bad.json").write_text("[]")
    environment = os.environ | {
        "PORTML_PROVIDER_PATH": f"{tmp_path}:{os.environ['PORTML_PROVIDER_PATH']}"
    }
    words = ["providers", "--provider", "cpu", "--operators"]
    listing = json.loads(portml(*words, "--json", env=environment).stdout)
    (cpu,) = listing["providers"]
    assert (cpu["name"], cpu["devices"][0]["kind"], len(cpu["data_types"])) == ("cpu", "cpu", 14)
    assert cpu["operators"]["Gemm"] == ["float32", "float16", "float64", "bfloat16"]
    assert "bad.json" in listing["diagnostics"][0]
    text = portml(*words, env=environment).stdout
    assert all(part in text for part in ["cpu:0", "float16", "Gemm", "bad.json"])
    assert "no provider 'npu'" in portml("providers", "--provider", "npu", status=1).stderr


def test_no_provider_says_where_it_looked(run, tmp_path):
    environment = os.environ | {"PORTML_PROVIDER_PATH": str(tmp_path / "empty")}
    message = run(identity(tmp_path), X, status=1, env=environment)
    assert "no provider" in message
    assert str(tmp_path / "empty") in message


@pytest.mark.parametrize("dtype", TYPES)
def test_npy_files_in_every_order_and_version(run, tmp_path, dtype):
    array = (X % 7).astype(dtype)
    model = identity(tmp_path, dtype)
    swapped = array.astype(array.dtype.newbyteorder(">"))
    for version, saved in [
        (1, array),
        (2, np.asfortranarray(array)),
        (3, np.asfortranarray(swapped)),
    ]:
        with open(tmp_path / "x.npy", "wb") as file:
            np.lib.format.write_array(file, saved, version=(version, 0))
        np.testing.assert_array_equal(run(model), array, strict=True)


@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (1,) * 8])
def test_scalars_empty_arrays_and_eight_axes(run, tmp_path, shape):
    array = np.full(shape, 7, np.float32)
    model = identity(tmp_path, shape=str(list(shape)) if shape else "")
    np.testing.assert_array_equal(run(model, array), array, strict=True)


def test_pb_tensors(run, tmp_path):
    (tmp_path / "x.pb").write_bytes(onnx.numpy_helper.from_array(X).SerializeToString())
    np.testing.assert_array_equal(run(identity(tmp_path), file="x.pb"), X)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (X.astype(np.float64), "input 'x': expected float32[A,3,4], found float64[2,3,4]"),
        (X[0], "expected float32[A,3,4], found float32[3,4]"),
        (X[:, :2], "expected float32[A,3,4], found float32[2,2,4]"),
        (X.astype(np.complex64), "its dtype is '<c8'"),
        (X.astype(object), "its dtype is '|O'"),
        (np.zeros(2, [("shape", "f4")]), "it holds records"),
        (np.zeros((1,) * 9, np.float32), "more than 8 axes"),
    ],
)
def test_a_wrong_array_is_named(run, tmp_path, array, message):
    printed = run(identity(tmp_path), array, status=1)
    assert message in printed
    assert "x.npy" in printed
    assert not (tmp_path / "out").exists()


def test_damaged_files_are_named(run, tmp_path):
    model = identity(tmp_path)
    np.save(tmp_path / "x.npy", X)
    np.savez(tmp_path / "x.npz", x=X)
    whole = (tmp_path / "x.npy").read_bytes()
    for contents, message in [
        (b"", "not a .npy file"),
        (whole[:9], "ends inside its header"),
        (whole[:50], "ends inside its header"),
        (whole[:-1], "95 bytes of data, and float32[2,3,4] takes 96"),
        (whole + whole, "320 bytes of data"),
        (
            whole.replace(b"(2, 3, 4), }       ", b"(99999999999, 4), }"),
            "more than 4294967295 elements",
        ),
        (whole.replace(b"(2, 3, 4)", b"(2, -3,4)"), "not a tuple of sizes"),
        ((tmp_path / "x.npz").read_bytes(), ".npz archive"),
    ]:
        (tmp_path / "x.npy").write_bytes(contents)
        assert message in run(model, status=1)
    assert "No such file" in run(model, file="none.npy", status=1)
    assert "No such file" in run(tmp_path / "none.onnx", X, status=1)


def test_inputs_are_matched_by_name(portml, tmp_path):
    model = save(
        tmp_path, parse("g (float[N] a, float[N] b) => (y, z) { y = Sub(a, b) \n z = Neg(a) }")
    )
    np.save(tmp_path / "k=1.npy", np.float32([5, 7]))
    np.save(tmp_path / "测试 b.npy", np.float32([1, 2]))
    words = ["run", model, "--output-dir", "deep/out", "--input", "b=测试 b.npy"]
    portml(*words, "a=k=1.npy", cwd=tmp_path)
    assert np.load(tmp_path / "deep/out/output_0.npy").tolist() == [4, 5]
    assert np.load(tmp_path / "deep/out/output_1.npy").tolist() == [-5, -7]
    for extra, status, message in [
        ([], 1, "--input a=FILE is missing; the model takes 'a' float32[N], 'b' float32[N]"),
        (["c=k=1.npy"], 1, "there is no input 'c'"),
        (["b=k=1.npy"], 2, "input 'b' is given twice"),
        (["a=k=1.npy", "--dim", "N=3"], 1, "--dim sets N to 3, but it is 2"),
        (["a=k=1.npy", "--dim", "M=3"], 1, "--dim M=3 names no dimension"),
    ]:
        assert message in portml(*words, *extra, status=status, cwd=tmp_path).stderr


def test_a_failed_write_leaves_the_old_output(run, tmp_path):
    model = identity(tmp_path)
    run(model, X)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert "cannot write" in run(model, np.tile(X, (99, 1, 1)), status=1, preexec_fn=limit)
    assert os.listdir(tmp_path / "out") == ["output_0.npy"]
    np.testing.assert_array_equal(np.load(tmp_path / "out/output_0.npy"), X)


def several_outputs(portml, folder, count, **options):
    """Runs a model whose last output is the largest."""
    names = [f"y{index}" for index in range(count)]
    nodes = " ".join(f"{name} = ReduceMax(x)" for name in names[:-1])
    text = f"g (float[N] x) => ({', '.join(names)}) {{ {nodes} {names[-1]} = Neg(x) }}"
    np.save(folder / "x.npy", np.full(1000, count, np.float32))
    words = ["--input", folder / "x.npy", "--output-dir", folder / "out", "--provider", "cpu"]
    portml("run", save(folder, parse(text)), *words, **options)


def test_no_output_of_an_earlier_run_stays(portml, tmp_path):
    out = tmp_path / "out"
    several_outputs(portml, tmp_path, 12)
    others = {"output_01.npy", "output_2.npy.bak", "output_.npy", "my_output_3.npy", "7", "notes"}
    for name in others:
        (out / name).write_text(name)
    (out / "output_20.npy").mkdir()
    (out / "output_21.npy").symlink_to("notes")
    several_outputs(portml, tmp_path, 1)
    assert set(os.listdir(out)) == others | {"output_0.npy", "output_20.npy"}
    assert all((out / name).read_text() == name for name in others)
    assert np.load(out / "output_0.npy")[0] == -1


def test_a_run_that_fails_halfway_leaves_no_mixture(portml, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    several_outputs(portml, tmp_path, 3)
    several_outputs(portml, tmp_path, 2, status=1, preexec_fn=limit_files)
    assert os.listdir(tmp_path / "out") == ["output_0.npy"]
    assert np.load(tmp_path / "out/output_0.npy").item() == 2


@pytest.mark.parametrize("option", ["--trace", "--json", "--junit", "--html"])
@pytest.mark.parametrize("kind", ["link", "dangling link", "pipe"])
def test_named_outputs_are_written_through(portml, tmp_path, option, kind):
    words = ["conformance", "--filter", "bindings-are-copied"]
    if option == "--trace":
        words = ["bench", layer(tmp_path), "--runs", 1, "--warmup", 0]
    named, target = tmp_path / "named", tmp_path / "target"
    if kind == "pipe":
        os.mkfifo(named)
        pipe = os.open(named, os.O_RDONLY | os.O_NONBLOCK)
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)  # nothing reads until the command ends
    else:
        named.symlink_to(target)
    if kind == "link":
        target.write_text("old" * 100_000)
    portml(*words, "--provider", "cpu", option, named)
    assert named.is_fifo() if kind == "pipe" else named.is_symlink()
    with open(pipe if kind == "pipe" else target) as file:
        text = file.read().strip()
    assert text[0] + text[-1] == ("{}" if option in ("--trace", "--json") else "<>")


def test_an_output_array_is_written_through_a_link(portml, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/output_0.npy").symlink_to(tmp_path / "target.npy")
    several_outputs(portml, tmp_path, 1)
    assert np.load(tmp_path / "target.npy")[0] == -1


def made_up_sizes(portml, folder, symbols, *options):
    ports = ", ".join(f"float[N] x{index}" for index in range(len(symbols)))
    model = parse(f"g ({ports}) => (y) {{ y = Neg(x0) }}")
    for port, symbol in zip(model.graph.input, symbols, strict=True):
        port.type.tensor_type.shape.dim[0].dim_param = symbol
    words = ["--provider", "cpu", "--json", "--runs", 1, "--warmup", 0, *options]
    inputs = json.loads(portml("bench", save(folder, model), *words).stdout)["inputs"]
    return [int(re.search(r"(\d+)\D*$", text)[1]) for text in inputs.values()]


DECODER = ["past_sequence_length + sequence_length", "sequence_length", "past_sequence_length"]


@pytest.mark.parametrize(
    ("symbols", "dimensions", "sizes"),
    [
        (DECODER, [], [2, 1, 1]),
        (DECODER, ["past_sequence_length=0", "sequence_length=5"], [5, 5, 0]),
        (DECODER, [f"{DECODER[0]}=9"], [9, 1, 8]),
        (DECODER, [f"{DECODER[0]}=9", "sequence_length=9"], [9, 9, 0]),
        (["total_sequence_length", *DECODER[1:]], ["past_sequence_length=7"], [8, 1, 7]),
        (["past + 1"], ["past=6"], [7]),
        (["frames / 2", "frames"], [], [1, 2]),
        (["2*s0 - 1", "(s0 + 3)//2", "floor(s0/2) * ceiling(s0/2)"], ["s0=5"], [9, 4, 6]),
        (["batch-size", "batch", "a b", "(", "n + n ?"], ["batch=3"], [1, 3, 1, 1, 1]),
    ],
)
def test_sizes_that_are_formulas(portml, tmp_path, symbols, dimensions, sizes):
    options = [word for each in dimensions for word in ("--dim", each)]
    assert made_up_sizes(portml, tmp_path, symbols, *options) == sizes


def test_a_given_input_decides_the_names_in_its_formula(portml, tmp_path):
    np.save(tmp_path / "mask.npy", normal(6))
    assert made_up_sizes(portml, tmp_path, DECODER, "--input", f"x0={tmp_path}/mask.npy") == [
        6,
        1,
        5,
    ]


def test_relative_user_folders_count_as_unset(portml, tmp_path):
    names = [f"XDG_{kind}_{place}" for kind in ("CONFIG", "DATA") for place in ("HOME", "DIRS")]
    plain = {"HOME": str(tmp_path)}
    usual, searched = (
        json.loads(portml("providers", "--json", env=variables).stdout)["search_folders"]
        for variables in (plain, plain | dict.fromkeys(names, "here:there"))
    )
    assert f"{tmp_path}/.config/portml/providers.d" in usual
    assert searched == usual


def test_a_relative_cache_folder_counts_as_unset(portml, provider, tmp_path):
    if provider == "cpu":
        pytest.skip("only the GPU providers have a cache")
    variables = os.environ | {"HOME": str(tmp_path / "home"), "PORTML_CACHE_DIR": ""}
    variables |= {"XDG_CACHE_HOME": "here", "LOCALAPPDATA": "here"}
    portml("explain", layer(tmp_path), "--provider", provider, env=variables, cwd=tmp_path)
    assert not (tmp_path / "here/portml").exists()
    assert os.listdir(tmp_path / "home/.cache/portml/kernels")


def test_unsupported_work_exits_with_3(run, tmp_path, skewed):
    unknown = save(tmp_path, parse("g (float[2,3,4] x) => (y) { y = local.Mystery(x) }"))
    assert "Mystery" in run(unknown, X, status=3)
    graph = graph_file(tmp_path, [unary("e", "Exp", {"input": 0})])
    assert "only Abs and Negate" in run(graph, X, *skewed, "--no-fallback", status=3)
    np.testing.assert_allclose(run(graph, X, *skewed), np.exp(X), rtol=1e-6)
    assert "npu" in run(graph, X, "--provider", "npu", status=1)


def test_json_graphs_with_strided_ports(run, tmp_path):
    def tensor(*strides):
        return {"data_type": "float32", "sizes": [2, 3, 4], "strides": strides}

    node = unary("n", "Negate", {"input": 0}, input=tensor(1, 2, 7), output=tensor(20, 1, 4))
    np.testing.assert_array_equal(run(graph_file(tmp_path, [node]), X), -X)
    graph = graph_file(tmp_path, [unary("n", "Negate", {"input": 0}, input=tensor(0, 4, 1))])
    np.testing.assert_array_equal(run(graph, X[[1, 1]]), -X[[1, 1]])
    assert "several elements one address" in run(graph, X, status=1)


def test_a_syntax_error_names_file_line_and_column(run, tmp_path):
    (tmp_path / "g.txt").write_bytes(b'\xef\xbb\xbf{\r\n "format": oops}')
    assert "g.txt: line 2, column 12" in run(tmp_path / "g.txt", X, status=1)


def test_an_exported_graph_gives_the_models_result(portml, run, tmp_path):
    model = layer(tmp_path)
    (tmp_path / "g.json").write_text(portml("explain", model, "--graph", "--dim", "N=3").stdout)
    expected = np.maximum(normal(3, 8) @ normal(8, 5) + normal(5), 0)
    for path in [model, tmp_path / "g.json"]:
        np.testing.assert_allclose(run(path, normal(3, 8)), expected, atol=1e-5)


def test_bench_and_its_profile(portml, provider, tmp_path):
    words = ["bench", layer(tmp_path), "--provider", provider, "--runs", 7, "--profile"]
    trace = tmp_path / "trace.json"
    report = json.loads(portml(*words, "--dim", "N=64", "--json", "--trace", trace).stdout)
    assert (report["runs"], report["inputs"]) == (7, {"x": "float32[64,8]"})
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p90_ms"]
    kernel = max(report["profile"], key=lambda step: step["flops"])
    assert (kernel["nodes"], kernel["provider"]) == ("product, bias, relu", provider)
    assert kernel["flops"] >= 2 * 64 * 8 * 5
    assert kernel["median_ms"] > 0
    events = [event for event in json.loads(trace.read_text())["traceEvents"] if event["ph"] == "X"]
    assert [event["name"] for event in events] == [step["name"] for step in report["profile"]]
    printed = portml(*words)
    assert "N is taken as 1" in printed.stderr
    assert all(part in printed.stdout for part in ["Median", "FLOP/s", "product, bias, relu"])


def test_explain_gives_reasons(portml, tmp_path, skewed):
    nodes = [unary("first", "Abs", {"input": 0}), unary("second", "Exp", {"node": 0})]
    text = portml("explain", graph_file(tmp_path, nodes), *skewed).stdout
    assert all(part in text for part in ["0 on skewed:0", "1 on cpu:0", "only Abs and Negate"])


def test_names_stay_text_in_dot(portml, tmp_path, skewed):
    names = ['a"]; evil [x="', "b\\N &lt; <b>\\"]
    nodes = [unary(names[0], "Abs", {"input": 0}), unary(names[1], "Exp", {"node": 0})]
    dot = portml("explain", graph_file(tmp_path, nodes), *skewed, "--dot").stdout
    svg = ET.fromstring(subprocess.check_output(["dot", "-Tsvg"], input=dot, text=True))
    assert {*names, "skewed", "cpu"} <= {text.text for text in svg.iterfind(".//{*}text")}
    clusters = svg.findall(".//{*}g[@class='cluster']/{*}polygon")
    assert len({polygon.get("fill") for polygon in clusters}) == 2
    assert len(svg.findall(".//{*}g[@class='edge']")) == 3


@pytest.mark.parametrize("faulty", [0, 4, 8])
def test_compare_names_the_first_node_that_diverges(portml, tmp_path, skewed, faulty):
    operators = ["Abs", "Sin", "Abs"] * 3
    operators[faulty] = operators[8] = "Neg"
    lines = [f"[n{index}] v{index + 1} = {op}(v{index})" for index, op in enumerate(operators)]
    text = "g (float[6] v0) => (y) { " + "\n".join(lines) + "\n y = Add(v9, v1) }"
    result = portml("compare", save(tmp_path, parse(text)), *skewed, status=1)
    assert f"diverge at 'n{faulty}'" in result.stderr
    assert "Negate on skewed" in result.stdout
    assert "element 2" in result.stdout


def test_compare_follows_edges_and_not_the_files_order(portml, tmp_path, skewed):
    nodes = [unary("late", "Negate", {"node": 2}), unary("early", "Negate", {"input": 0})]
    graph = graph_file(tmp_path, [*nodes, unary("middle", "Sin", {"node": 1})], output=0)
    assert "diverge at 'early'" in portml("compare", graph, *skewed, status=1).stderr
    assert "agrees within 9" in portml("compare", graph, *skewed, "--tolerance", 9).stdout


def test_compare_accepts_right_providers(portml, provider, tmp_path):
    printed = portml("compare", layer(tmp_path), "--dim", "N=9", "--provider", provider).stdout
    assert "Every output agrees within 0.0001" in printed


def looping(folder, last="Sin"):
    """Counts down from the sum of `steps`, in a loop that only the data ends."""
    text = f"""g (float[N] x, int64[K] steps) => (y, found) {{
        [before] start = Abs(x)
        count = ReduceSum<keepdims = 0>(steps)
        [repeat] left, end = Loop("", yes, count, start) <body = b (int64 i, bool on, int64 n,
            float[N] v) => (bool more, int64 m, float[N] w) {{
            m = Sub(n, one)
            more = Greater(m, zero)
            [inside] w = Add(v, start)
        }}>
        [after] y = {last}(end)
        found = NonZero(x)
    }}"""
    return save(folder, parse(text, yes=True, one=1, zero=0))


def test_run_drives_a_loop_and_sizes_outputs_by_data(portml, provider, tmp_path):
    x = np.array([0, -0.25, 0, 0.5], np.float32)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "steps.npy", [300])
    words = ["--input", "x=x.npy", "steps=steps.npy", "--output-dir=.", "--provider", provider]
    portml("run", looping(tmp_path, "Neg"), *words, cwd=tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), -301 * abs(x))
    np.testing.assert_array_equal(np.load(tmp_path / "output_1.npy"), [[1, 3]])


def test_a_profile_sums_the_steps_of_a_loop(portml, provider, tmp_path):
    words = ["bench", looping(tmp_path), "--dim", "N=99", "K=300", "--provider", provider]
    report = json.loads(portml(*words, "--runs=2", "--warmup=0", "--profile", "--json").stdout)
    for node, calls in {"before": 1, "inside": 300, "after": 1}.items():
        steps = [step for step in report["profile"] if node in step["nodes"]]
        assert sum(step["calls"] for step in steps) == calls
        assert all(step["median_ms"] > 0 for step in steps)


def test_explain_shows_every_segment(portml, tmp_path):
    words = ["explain", looping(tmp_path), "--dim", "N=99", "K=300", "--provider=cpu"]
    text = portml(*words).stdout
    assert all(part in text for part in ["before", "inside", "after", "int64[1,99]"])
    assert re.search(r"Segment \d, run \d{3} times", text)
    svg = subprocess.check_output(["dot", "-Tsvg"], input=portml(*words, "--dot").stdout, text=True)
    labels = {each.text for each in ET.fromstring(svg).iterfind(".//{*}text")}
    assert {"before", "inside", "after", "segment 0"} <= labels
    assert "--segment" in portml(*words, "--graph", status=3).stderr
    assert "before" in portml(*words, "--graph", "--segment=0").stdout
    portml(*words, "--graph", "--segment=99", status=2)


def test_explain_says_which_axes_get_capacities(portml, tmp_path):
    text = """g (float[N,8] x, float[1,1,M] z) => (y, t) {
        y = Relu(x)
        [stretch] t = Resize<mode = "linear">(z, "", "", sizes)
    }"""
    path = save(tmp_path, parse(text, sizes=[1, 1, 7]))
    printed = portml("explain", path, "--dim", "N=21", "M=19", "--provider=cpu").stdout
    assert "axis 0 of 'x' has capacity" in printed
    assert "axis 2 of 'z' is exact, for Resize node 'stretch'" in printed


def test_compare_names_a_node_among_segments(portml, provider, tmp_path, skewed):
    words = ["compare", looping(tmp_path, "Neg"), "--dim", "N=6", "K=300"]
    assert "diverge at 'after'" in portml(*words, *skewed, status=1).stderr
    assert "Every output agrees" in portml(*words, "--provider", provider).stdout


def test_bench_draws_sizes_from_a_range(portml, provider, tmp_path):
    words = ["bench", layer(tmp_path), "--provider", provider, "--runs=200", "--json"]
    report = json.loads(portml(*words, "--dim", "N=8..200").stdout)
    assert 2 <= report["compilations"] <= 12
    assert 8 <= int(re.search(r"\[(\d+),", report["inputs"]["x"])[1]) <= 200
    assert report["min_ms"] <= report["mean_ms"] <= report["max_ms"]
    assert json.loads(portml(*words, "--dim", "N=8..8").stdout)["compilations"] == 1
    for wrong in ("N=9..8", "N=..8", "N=8..", "N=1..2..3"):
        assert "LEAST..MOST" in portml(*words, "--dim", wrong, status=2).stderr
    portml("explain", layer(tmp_path), "--dim", "N=8..9", status=2)


def test_ctrl_c_ends_a_long_run(build, tmp_path):
    np.save(tmp_path / "steps.npy", [2**60])
    command = [build / "bin/portml", "bench", looping(tmp_path), "--provider=cpu"]
    with subprocess.Popen(
        [*command, f"--input=steps={tmp_path}/steps.npy"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert b"N is taken as 1" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
