"""A provider's own operators, through the command, Python and ONNX Runtime."""

import json

import numpy as np
import onnx
import portml as library
import pytest
from onnx_support import assert_close, normal, plugin_session, save
from watched import MANIFEST, WEIGHTS, X, calls, sparse_model, sparse_result, with_domain

__all__ = ["calls"]
pytestmark = pytest.mark.usefixtures("calls")


@pytest.fixture(params=["command", "python", "PortML", "PortMLResident"])
def run(request, portml, tmp_path):
    """Runs a model of one input, x, in each way that there is."""

    def run_model(model, x, providers="cpu,watched"):
        path = save(tmp_path, model)
        if request.param == "python":
            return library.Session(path, providers).run({"x": x})
        if request.param != "command":
            return plugin_session(path, request.param, providers=providers).run(None, {"x": x})
        np.save(tmp_path / "x.npy", x)
        words = ["--provider", providers, "--input", tmp_path / "x.npy", "--output-dir", tmp_path]
        portml("run", path, *words)
        return [np.load(tmp_path / f"output_{i}.npy") for i in range(len(model.graph.output))]

    return run_model


def test_it_runs_between_ordinary_nodes(run, provider):
    assert_close(run(sparse_model(), X, f"{provider},watched"), [sparse_result()])


def test_the_provider_gets_dense_inputs_attributes_and_the_version(run):
    model = with_domain(
        """g (float[2,6] x) => (float[6,2] y, uint8[N] said) {
            turned = Transpose(x)
            y, said = com.example.Echo(turned, index, mask)
        }""",
        version=7,
        index=np.int64(3),
        mask=[True, False],
    )
    values = {"a": -(2**40), "b": [1, 2], "c": 0.25, "d": [1.5, -2.0], "e": "é", "f": ["", "x y"]}
    model.graph.node[1].attribute.extend(map(onnx.helper.make_attribute, values, values.values()))
    y, said = run(model, X)
    np.testing.assert_array_equal(y, X.T)
    start, attributes = "v7 float32 int64 uint8 ", bytes(said).decode()
    assert attributes.startswith(start)
    assert sorted(attributes.removeprefix(start).replace("x y", "x_y").split()) == [
        "a=-1099511627776,",
        "b=1,2,",
        "c=0.25,",
        "d=1.50,-2.00,",
        "e='é',",
        "f='','x_y',",
    ]


def test_a_scalar_stays_one(run):
    (y,) = run(with_domain("g (int64 x) => (int64 y) { y = com.example.Echo(x) }"), np.array(5))
    assert (y.shape, y) == ((), 5)


def test_sizes_may_change(tmp_path):
    path = save(tmp_path, sparse_model(rows="N"))
    session = library.Session(path, "cpu,watched")
    for rows in (3, 9, 1, 5, 3):
        x = normal(rows, 6)
        assert_close(session.run({"x": x}), [sparse_result(x)])


def test_a_function_passes_its_attribute_on(tmp_path):
    model = with_domain(
        """g (float[2,6] x) => (y) { y = local.Layer<least = 0.5>(x, w) }
        <domain: "local", opset_import: ["": 21, "com.example": 1]>
        Layer <least> (x, w) => (y) {
            positive = Relu(x)
            product = com.example.SparseGemm<threshold: float = @least>(positive, w)
            y = Neg(product)
        }""",
        version=2,
        w=WEIGHTS,
    )
    assert_close(library.Session(save(tmp_path, model)).run({"x": X}), [sparse_result()])


def echo_with(**attributes):
    model = with_domain("g (float[2,6] x) => (y) { y = com.example.Echo(x) }")
    made = map(onnx.helper.make_attribute, attributes, attributes.values())
    model.graph.node[0].attribute.extend(made)
    return model


def unimported():
    model = sparse_model()
    del model.opset_import[-1]
    return model


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (sparse_model(version=2), "watched: it has only version 1"),
        (sparse_model(WEIGHTS.T), "'product': .*weights must be a matrix of 6 rows"),
        (sparse_model(WEIGHTS.astype(np.float16)), "watched: its manifest lacks float16"),
        (unimported(), "imports no version of 'com.example'"),
        (echo_with(t=onnx.numpy_helper.from_array(X)), "'t', which is neither numbers nor text"),
        (echo_with(s=b"a\0b"), "'s', which is neither numbers nor text"),
        (with_domain('g (float[2,6] x) => (y) { y = com.example.Echo(x, "", x) }'), "input 1 but"),
        (with_domain("g (float[2,6] x) => (y) { y = com.example.Other(x) }"), "com.example.Other"),
        (
            with_domain("g (float[2,6] x) => (y) { h = Cast<to=11>(x) y = com.example.Echo(h) }"),
            "lacks com.example.Echo for float64",
        ),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, model, message):
    with pytest.raises(library.Error, match=message):
        library.Session(save(tmp_path, model)).run({"x": X})


def test_a_device_without_the_provider_lacks_the_operator(tmp_path):
    with pytest.raises(library.UnsupportedError, match=r"com\.example\.SparseGemm"):
        library.Session(save(tmp_path, sparse_model()), "cpu")


def test_onnx_runtime_shows_why_the_provider_declined(tmp_path):
    session = plugin_session(save(tmp_path, sparse_model(version=2)), providers="cpu,watched")
    with pytest.raises(Exception, match="it has only version 1"):
        session.run(None, {"x": X})


def test_the_builder_and_its_json(portml, tmp_path):
    builder = library.Builder()
    x = builder.input("x", np.float32, [6, 2]).transpose([1, 0])
    (y,) = builder.custom("com.example.SparseGemm", x, WEIGHTS, attributes={"threshold": 0.5})
    attributes = {"n": [1, 2**60], "r": 0.5, "s": 'a"\n'}
    same, said = builder.custom("com.example.Echo", y, outputs=2, version=3, attributes=attributes)
    graph = builder.compile({"y": same, "said": said})
    results = graph.run({"x": X.T})
    assert_close(results[:1], [X @ np.where(abs(WEIGHTS) > 0.5, WEIGHTS, 0)])
    assert bytes(results[1]) == b"v3 float32 n=1,1152921504606846976, r=0.50, s='a\"\n',"

    (tmp_path / "graph.json").write_text(graph.to_json())
    np.save(tmp_path / "x.npy", X.T)
    portml("run", tmp_path / "graph.json", "--input", tmp_path / "x.npy", "--output-dir", tmp_path)
    for index, result in enumerate(results):
        np.testing.assert_array_equal(np.load(tmp_path / f"output_{index}.npy"), result)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"attributes": {"a": [1, "b"]}}, "attribute 'a'"),
        ({"attributes": {"a": 2**63}}, "attribute 'a'"),
        ({"attributes": {"a": "b\0"}}, "attribute 'a'"),
        ({"outputs": 0}, "outputs"),
        ({"outputs": [library.Tensor(np.float32, [2, 5])]}, "its output has the wrong sizes"),
    ],
)
def test_the_builder_refuses(settings, message):
    builder = library.Builder()
    x = builder.input("x", np.float32, [2, 6])
    with pytest.raises(library.InvalidArgumentError, match=message):
        builder.compile({"y": builder.custom("com.example.SparseGemm", x, WEIGHTS, **settings)[0]})


def test_the_claims_are_listed(portml):
    (listed,) = json.loads(portml("providers", "--provider", "watched", "--json").stdout)[
        "providers"
    ]
    assert listed["custom_operators"]["com.example.SparseGemm"] == ["float32"]
    assert "com.example.Echo" in portml("providers", "--provider", "watched").stdout


def test_a_claim_that_the_plugin_lacks_never_reaches_it(portml, tmp_path):
    manifest = json.loads(MANIFEST.read_text())
    manifest["library_path"] = str(MANIFEST.parent / manifest["library_path"])
    manifest["custom_operators"]["com.example.Other"] = ["float32"]
    (tmp_path / "m.json").write_text(json.dumps(manifest))
    assert "com.example.Other" in portml("check", tmp_path / "m.json", status=1).stdout
    builder = library.Builder(library.Device("watched", manifests=[tmp_path / "m.json"]))
    with pytest.raises(library.UnsupportedError, match=r"the plugin lacks com\.example\.Other"):
        builder.custom("com.example.Other", builder.input("x", np.float32, [2]))
