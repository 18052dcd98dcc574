"""Models that ONNX Runtime compiles with the plugin, and that it then opens."""

import shutil

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx_support import (
    assert_close,
    normal,
    parse,
    plugin_devices,
    plugin_session,
    published,
    reference_session,
    save,
    sentences,
)
from watched import X, calls, sparse_model, sparse_result

__all__ = ["calls"]
UNCACHED = {"providers": "cpu,watched", "partition_cache": ""}
both_modes = pytest.mark.parametrize("embeds", ["0", "1"])


@pytest.fixture
def compiled(tmp_path):
    """Compiles a model, and gives its path in a folder to which only the results have moved."""

    def compile_model(model, embeds="0", **settings):
        source = save(tmp_path, model) if isinstance(model, onnx.ModelProto) else model
        (tmp_path / "made").mkdir()
        entries = {
            "ep.context_enable": "1",
            "ep.context_embed_mode": embeds,
            "ep.context_file_path": str(tmp_path / "made/ready.onnx"),
        }
        plugin_session(source, entries=entries, **settings)
        return shutil.move(tmp_path / "made", tmp_path / "moved é") / "ready.onnx"

    return compile_model


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


@both_modes
@pytest.mark.parametrize("plugin", ["PortML", "PortMLResident"])
def test_nothing_is_compiled_again(compiled, calls, embeds, plugin):
    path = compiled(sparse_model(), embeds, **UNCACHED)
    assert (operators(path), calls()) == (["EPContext"], ["compile", "save"])
    assert len(list(path.parent.iterdir())) == (1 if embeds == "1" else 2)
    assert_close(plugin_session(path, plugin, **UNCACHED).run(None, {"x": X}), [sparse_result()])
    assert calls() == ["restore"]


def test_another_version_or_option_compiles_from_the_nodes(compiled, calls, monkeypatch):
    path = compiled(sparse_model(), **UNCACHED)
    calls()
    for version, settings in (("1", {"watched.level": "2"}), ("2", {})):
        monkeypatch.setenv("WATCHED_VERSION", version)
        session = plugin_session(path, **UNCACHED, **settings)
        assert_close(session.run(None, {"x": X}), [sparse_result()])
        assert calls() == ["compile"]


def test_free_sizes_are_compiled_as_they_come(compiled, calls):
    session = plugin_session(compiled(sparse_model(rows="N"), **UNCACHED), **UNCACHED)
    assert calls() == []
    for x in (X, normal(5, 6)):
        assert_close(session.run(None, {"x": x}), [sparse_result(x)])


def test_the_model_compiler_and_the_default_path(calls, tmp_path):
    source = save(tmp_path, sparse_model())
    options = ort.SessionOptions()
    options.add_provider_for_devices([plugin_devices()["PortML"]], UNCACHED)
    ort.ModelCompiler(options, source).compile_to_file(str(tmp_path / "ready.onnx"))
    first = plugin_session(source, entries={"ep.context_enable": "1"}, **UNCACHED)
    assert_close(first.run(None, {"x": X}), [sparse_result()])
    calls()
    for name in ("ready.onnx", "model_ctx.onnx"):
        session = plugin_session(tmp_path / name, **UNCACHED)
        assert_close(session.run(None, {"x": X}), [sparse_result()])
        assert calls() == ["restore"]


MIXED = """g (float[N,4] b, float[N,4] a, int64 steps)
    => (float[N,4] z, bool[N,4] low, float[N,4] y) {
    scaled = Mul(a, w)
    leaky = LeakyRelu<alpha = 0.3>(b)
    low = Less(leaky, scaled)
    positive = Abs(steps)
    words = Cast<to = 8>(positive)
    count = Cast<to = 7>(words)
    y = Loop(count, "", scaled) <body = step (int64 i, bool go, float[N,4] v)
        => (bool on, float[N,4] u) {
        on = Identity(go)
        shape = Shape(v)
        half = ConstantOfShape<value = float[1] {0.5}>(shape)
        u = Sum(v, half, leaky, w)
    }>
    turned = Transpose<perm = [1, 0]>(y)
    z = Einsum<equation = "ji,ij->ij">(turned, b)
}"""


@both_modes
def test_partitions_with_bodies_around_nodes_that_are_left(compiled, tmp_path, embeds):
    source = save(tmp_path, parse(MIXED, w=normal(4)))
    path = compiled(source, embeds)
    assert sorted(operators(path)) == ["Cast", "Cast", "EPContext", "EPContext"]
    inputs = {"a": normal(3, 4), "b": normal(3, 4, seed=1), "steps": np.array(3)}
    assert_close(
        plugin_session(path).run(None, inputs), reference_session(source).run(None, inputs)
    )


def test_a_body_that_holds_a_node_that_is_left(compiled, tmp_path):
    text = """g (bool c, float[2] x) => (float[2] y) {
        y = If(c) <
            then_branch = a () => (float[2] t) { n = Neg(x) s = Cast<to=8>(n) t = Cast<to=1>(s) },
            else_branch = b () => (float[2] e) { e = Abs(x) }>
        }"""
    model = parse(text)
    model.graph.node.append(onnx.helper.make_node("Relu", ["y"], ["z"]))
    model.graph.output[0].name = "z"
    session = plugin_session(compiled(model))
    x = np.array([-1, 2], np.float32)
    assert session.run(None, {"c": np.array(True), "x": x})[0].tolist() == [1, 0]


def test_minilm(compiled):
    source, inputs = published("minilm"), sentences([5, 9], 9)
    path = compiled(source)
    assert operators(path) == ["EPContext"]
    assert_close(
        plugin_session(path).run(None, inputs), reference_session(source).run(None, inputs)
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda whole: whole[:-1], "damaged or cut short"),
        (lambda whole: whole[:70] + bytes([whole[70] ^ 1]) + whole[71:], "damaged or cut short"),
        (lambda whole: whole[:4] + b"\2" + whole[5:], "its format has version 2"),
        (lambda whole: b"", "not a context of PortML's"),
        (None, "No such file"),
    ],
)
def test_a_damaged_context_is_refused(compiled, calls, damage, message):
    path = compiled(sparse_model(), **UNCACHED)
    (context,) = path.parent.glob("*.bin")
    context.write_bytes(damage(context.read_bytes())) if damage else context.unlink()
    with pytest.raises(Exception, match=message):
        plugin_session(path, **UNCACHED)


def test_where_a_context_may_lie(compiled, calls):
    path = compiled(sparse_model(), **UNCACHED)
    with pytest.raises(Exception, match="open the model by its path"):
        plugin_session(path.read_bytes(), **UNCACHED)
    session = plugin_session(
        path.read_bytes(), entries={"ep.context_file_path": str(path)}, **UNCACHED
    )
    assert_close(session.run(None, {"x": X}), [sparse_result()])

    model = onnx.load(path)
    (name,) = [item for item in model.graph.node[0].attribute if item.name == "ep_cache_context"]
    name.s = f"../{path.parent.name}/".encode() + name.s
    with pytest.raises(Exception, match="not the name of a file beside the model"):
        plugin_session(save(path.parent, model), **UNCACHED)
