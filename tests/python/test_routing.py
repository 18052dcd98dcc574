"""What the example accelerators get: composites, pieces, and only work that repays its copies."""

import collections
import json
import re

import models
import numpy as np
import portml as pml
import pytest
from onnx_support import assert_close, normal, parse, published, reference_session, save, sentences
from quantized_support import as_written, quantized
from vendors import prefix, vendor

__all__ = ["prefix", "vendor"]
PRODUCTS = ["Gemm", "Convolution"]
POOLS = ["MaxPooling2", "AveragePooling1"]
ADDS = ["Add", "Add1"]
TRANSFORMER = ["Gemm", "MeanVarianceNormalization2", "Attention"]


@pytest.fixture
def claiming(vendor, tmp_path):
    """The manifest of an example, with only these of its operators."""

    def manifest_with(operators, name="accelerator"):
        manifest = json.loads(vendor(name).read_text())
        manifest["library_path"] = str(vendor(name).parent / manifest["library_path"])
        manifest["operators"] = {each: manifest["operators"][each] for each in operators}
        path = tmp_path / f"{name}.json"
        path.write_text(json.dumps(manifest))
        return path

    return manifest_with


@pytest.fixture
def plan(claiming, portml):
    """Checks a model's results on the accelerator. Gives its partitions' providers, and how many
    nodes of each operator the accelerator got."""

    def plan_of(path, inputs, operators, run=True):
        manifest = claiming(operators)
        session = pml.Session(path, device=pml.Device(["accelerator", "cpu"], manifests=[manifest]))
        if run:
            assert_close(session.run(inputs), reference_session(path).run(None, inputs))
        words = ["--manifest", manifest, "--provider", "accelerator,cpu"]
        for port in session.inputs:
            np.save(manifest.parent / f"{port.name}.npy", inputs[port.name])
            words += ["--input", f"{port.name}={manifest.parent}/{port.name}.npy"]
        return (
            re.findall(r"^Partition \d+ on (\w+)", portml("explain", path, *words).stdout, re.M),
            collections.Counter(
                route.run_as
                for route in session.explain(inputs).routes
                if route.provider == "accelerator" and route.estimated_seconds
            ),
        )

    return plan_of


def layers(folder, count, activation="Relu", outputs=""):
    weights, nodes = {}, ""
    for i in range(count):
        weights |= {f"w{i}": normal(8, 8, 3, 3, seed=i) / 8, f"s{i}": 1 + normal(8, seed=i) ** 2}
        weights |= {f"m{i}": normal(8, seed=count + i)}
        nodes += f"""c{i} = Conv<pads = [1, 1, 1, 1]>(x{i}, w{i})
            n{i} = BatchNormalization(c{i}, s{i}, s{i}, m{i}, s{i})
            x{i + 1} = {activation}(n{i}) """
    graph = f"g (float[1,8,6,6] x0) => (x{count} {outputs}) {{ {nodes} }}"
    return save(folder, parse(graph, **weights)), {"x0": normal(1, 8, 6, 6)}


def test_a_stack_of_layers_is_one_partition(plan, tmp_path):
    assert plan(*layers(tmp_path, 8), PRODUCTS) == (["accelerator"], {"Convolution": 8})


def test_an_activation_that_is_declined_stays_apart(plan, tmp_path):
    partitions, given = plan(*layers(tmp_path, 2, "Tanh"), PRODUCTS)
    assert (partitions, given) == (["accelerator", "cpu"] * 2, {"Convolution": 2})


@pytest.mark.parametrize("exposed", ["c0", "n0"])
def test_a_value_that_is_an_output_is_not_fused_away(plan, tmp_path, exposed):
    partitions, given = plan(*layers(tmp_path, 1, outputs=f", {exposed}"), PRODUCTS)
    assert (partitions, given) == (["accelerator", "cpu"], {"Convolution": 1})


def test_resnet18_is_whole(plan):
    path = models.model_path("resnet18", models.Variant(pretrained=False, batch_norm=True))
    image = {"image": normal(1, 3, 224, 224)}
    partitions, given = plan(path, image, PRODUCTS + POOLS + ADDS, run=False)
    assert partitions == ["accelerator"]
    assert given == {"Convolution": 20, "Add1": 8, "Gemm": 1} | dict.fromkeys(POOLS, 1)


def test_minilm_comes_in_the_terms_that_are_claimed(plan):
    terms = {"Gemm": 6 * 6, "MeanVarianceNormalization2": 1 + 6 * 2, "Attention": 6}
    inputs = sentences([6], 8)
    assert plan(published("minilm"), inputs, TRANSFORMER, run=False)[1] == terms
    partitions, given = plan(published("minilm"), inputs, [*TRANSFORMER, "Add"])
    assert len(partitions) <= 3
    assert given.keys() == {*terms, "Add"}
    assert terms.items() <= given.items()


WHOLES = {
    "a fused activation": (
        'y = com.microsoft.FusedConv<activation = "Tanh">(x, filter, gain)',
        ["Convolution"],
        {"Convolution": 1},
    ),
    "a mean over an image": ("y = GlobalAveragePool(x)", POOLS, {"AveragePooling1": 1}),
    "attention": ("y = Attention(x, x, x)", ["Gemm"], {"Gemm": 2}),
}


@pytest.mark.parametrize("name", WHOLES)
def test_a_provider_gets_the_pieces_that_it_takes(plan, tmp_path, name):
    nodes, operators, expected = WHOLES[name]
    weights = {"filter": normal(4, 4, 1, 1), "gain": normal(4)} if "filter" in nodes else {}
    model = parse(f"g (float[1,4,6,8] x) => (y) {{ {nodes} }}", opset=23, **weights)
    _, given = plan(save(tmp_path, model), {"x": normal(1, 4, 6, 8)}, operators)
    assert given == expected


def test_an_int8_provider_gets_every_convolution_of_a_quantized_resnet50(vendor, tmp_path):
    model = models.resnet(models.Variant(pretrained=False), 50)
    for value in model.graph.input:
        value.type.tensor_type.shape.dim[2].dim_value = 32
        value.type.tensor_type.shape.dim[3].dim_value = 32
    image = {"image": normal(1, 3, 32, 32)}
    path = quantized(tmp_path, model, [image], per_channel=True)
    device = pml.Device(["int8", "cpu"], manifests=[vendor("int8")])
    session = pml.Session(path, device=device)
    routes = [route for route in session.explain(image).routes if "Conv" in route.operator]
    given = collections.Counter((route.provider, route.run_as) for route in routes)
    assert given == {("int8", "QuantizedLinearConvolution"): 53}
    names = collections.Counter(kernel.name for kernel in session.kernels(image))
    assert names["convolution with a constant filter"] == 53
    assert_close(session.run(image), as_written(path).run(None, image), 0.05)


def products(folder, size):
    nodes = " ".join(f"x{i + 1} = MatMul(x{i}, w)" for i in range(8))
    model = parse(f"g (float[{size},{size}] x0) => (x8) {{ {nodes} }}", w=normal(size, size))
    return save(folder, model), {"x0": normal(size, size)}


@pytest.mark.parametrize(
    ("size", "named", "expected"),
    [(4, None, "cpu"), (512, None, "accelerator"), (4, ["accelerator"], "accelerator")],
)
def test_work_moves_only_if_it_repays_its_copies(claiming, tmp_path, size, named, expected):
    path, inputs = products(tmp_path, size)
    session = pml.Session(path, device=pml.Device(named, manifests=[claiming(PRODUCTS)]))
    routes = [route for route in session.explain(inputs).routes if route.operator == "Gemm"]
    assert [route.provider for route in routes] == [expected] * 8
    assert all(route.estimated_seconds > 0 for route in routes)
    assert ("accelerator supports it, but would cost more" in routes[0].reason) == (
        expected == "cpu"
    )


def test_resident_arrays_work_where_the_work_stayed_on_the_host(claiming, tmp_path):
    path, inputs = products(tmp_path, 4)
    device = pml.Device(manifests=[claiming(PRODUCTS)])
    session, expected = pml.Session(path, device=device), reference_session(path).run(None, inputs)
    assert_close(session.run(inputs), expected)
    results = session.run({"x0": pml.Array(inputs["x0"], device)}, resident=True)
    assert_close([np.asarray(results[0])], expected)


def test_explain_shows_composites_and_estimates(claiming, portml, tmp_path):
    path, _ = layers(tmp_path, 1)
    words = ["--manifest", claiming(PRODUCTS), "--provider", "accelerator"]
    shown = portml("explain", path, *words).stdout
    assert re.search(r"an estimated [\d.]+ us of work and [\d.]+ us of transfers", shown)
    assert len(re.findall(r", part of ", shown)) == 2
    assert re.search(r"ActivationRelu .*, as Convolution \(0\.6 us\)", shown)
