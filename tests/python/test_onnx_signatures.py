"""What opening a model checks: the rules' tables against onnx.defs, and the order of nodes."""

import re

import numpy as np
import onnx
import portml as pml
import pytest
from onnx import AttributeProto, helper
from onnx_support import normal, parse, save

NEWEST = onnx.defs.onnx_opset_version()

# What ONNX defines and PortML refuses, beside the operators that docs/onnx.md lists.
REFUSED_VERSIONS = {"Cast-1", "GlobalLpPool-1", "LpPool-1", "Pad-1", "Selu-1"}
REFUSED_VERSIONS |= {"Tile-1", "Upsample-1"}
REFUSED_PARTS = {
    "attribute 'value_string' of Constant",
    "attribute 'value_strings' of Constant",
    "attribute 'pool_strings' of TfIdfVectorizer",
    "input 1 of Split",  # in its first version, which gives it no meaning
}

SAMPLES = {
    AttributeProto.INT: 1,
    AttributeProto.FLOAT: 1.0,
    AttributeProto.STRING: "",
    AttributeProto.INTS: [1],
    AttributeProto.FLOATS: [1.0],
    AttributeProto.STRINGS: ["a"],
    AttributeProto.TENSOR: onnx.numpy_helper.from_array(np.float32([1])),
    AttributeProto.SPARSE_TENSOR: helper.make_sparse_tensor(
        *(onnx.numpy_helper.from_array(np.int64([0])) for _ in range(2)), [1]
    ),
    AttributeProto.TYPE_PROTO: helper.make_tensor_type_proto(1, []),
    AttributeProto.GRAPH: helper.make_graph([], "g", [], []),
}


@pytest.fixture(scope="module")
def open_model(tmp_path_factory):
    folder, device = tmp_path_factory.mktemp("signatures"), pml.Device(["cpu"])
    return lambda model: pml.Session(save(folder, model), device=device)


@pytest.fixture(scope="module")
def refusal(open_model):
    """What opening a lone node lists as unsupported."""

    def ask(name, opset, input_count=0, attributes=()):
        model = parse("g (float x) => (y) {}", opset)
        values = {each.name: SAMPLES[each.type.value] for each in attributes}
        model.graph.node.append(helper.make_node(name, ["x"] * input_count, ["y"], **values))
        try:
            open_model(model)
        except pml.UnsupportedError as error:
            return str(error).split("does not support: ")[1]
        return ""

    return ask


@pytest.fixture(scope="module")
def histories(refusal):
    """The versions of each operator that has a rule, oldest first."""
    found = {}
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda s: s.since_version):
        if not schema.domain and refusal(schema.name, 1000) != schema.name:
            found.setdefault(schema.name, []).append(schema)
    return found


def test_the_docs_list_the_operators_without_a_rule(histories, root):
    lacking = {each.name for each in onnx.defs.get_all_schemas() if not each.domain} - {*histories}
    listed = re.search(r"\| Operators \| (.*) \|", (root / "docs/onnx.md").read_text())[1]
    assert listed.split(", ") == sorted(lacking)


def test_each_rule_follows_the_newest_definition(histories, refusal):
    for name, history in histories.items():
        known = f"to {history[-1].since_version}, up to opset {NEWEST})"
        assert refusal(name, NEWEST + 1).startswith(f"{name} in opset {NEWEST + 1} ")
        assert refusal(name, NEWEST + 1).endswith(known)


def test_each_version_takes_its_own_attributes_and_inputs_and_no_others(histories, refusal):
    versions, parts = set(), set()
    for name, history in histories.items():
        ever = {key: value for each in history for key, value in each.attributes.items()}
        ends = [each.since_version - 1 for each in history[1:]] + [NEWEST]
        for schema, end in zip(history, ends, strict=True):
            count = min(schema.max_input, 20)
            for opset in {schema.since_version, end}:
                listed = refusal(name, opset, count, schema.attributes.values())
                if " in opset " in listed:
                    versions.add(f"{name}-{schema.since_version}")
                    continue
                parts |= set(filter(None, listed.split(", ")))
                if count < 20:
                    assert refusal(name, opset, count + 1).startswith("input ")
                for key in ever.keys() - schema.attributes.keys() - {"consumed_inputs"}:
                    assert refusal(name, opset, 0, [ever[key]]) == f"attribute '{key}' of {name}"
    assert versions == REFUSED_VERSIONS
    assert parts == REFUSED_PARTS


FUNCTION = '<domain: "local", opset_import: ["": 21]> F <how> (v) => (w)'
BRANCHES = "then_branch = t () => (p) { p = Neg(x) }, else_branch = e () => (q)"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("{ y = Relu<slope = 0.5>(x) }", "attribute 'slope' of Relu"),
        ("{ y = Relu(x, x) }", "input 1 of Relu"),
        ('{ y = Pad<mode = "mirror">(x, x) }', "Pad with mode 'mirror'"),
        ("{ y = ReduceSum<keepdims = 2>(x) }", "ReduceSum with keepdims '2'"),
        ("{ y = ReduceSum<keepdims = 1.0>(x) }", "attribute 'keepdims' of ReduceSum in this form"),
        ("{ y = Cast<to = 17>(x) }", "type float8e4m3fn"),
        (f"{{ y = If(x) <{BRANCHES} {{ q = Abs<a = 1>(x) }}> }}", "attribute 'a' of Abs"),
        (f"{{ y = local.F(x) }} {FUNCTION} {{ w = Abs<a: int = @how>(v) }}", "'a' of Abs"),
    ],
)
def test_what_is_not_understood_is_named_at_open(open_model, body, message):
    with pytest.raises(pml.UnsupportedError, match=message):
        open_model(parse(f"g (float[2] x) => (y) {body}"))


def test_a_value_from_a_caller_is_checked(open_model):
    text = f"""g (float[2] x) => (y) {{ y = local.F<how = "erf">(x) }}
        {FUNCTION} {{ w = Gelu<approximate: string = @how>(v) }}"""
    with pytest.raises(pml.UnsupportedError, match="Gelu with approximate 'erf'"):
        open_model(parse(text)).run({"x": normal(2)})


@pytest.mark.parametrize(
    ("opset", "node"),
    [(NEWEST, "Relu(x)"), (1, "Relu<consumed_inputs = [0]>(x)"), (14, 'Relu<__note = "a">(x)')],
)
def test_a_lone_relu(open_model, opset, node):
    x, session = normal(5), open_model(parse(f"g (float[5] x) => (y) {{ y = {node} }}", opset))
    np.testing.assert_array_equal(session.run({"x": x})[0], x.clip(0))


OUT_OF_ORDER = {
    "plain": "{ y = Neg(r) r = Relu(x) }",
    "captured": """{ y = If(c) <then_branch = t () => (p) { p = Neg(s) s = Identity(r) },
        else_branch = e () => (q) { q = Identity(x) }> r = Relu(x) }""",
    "captured as an output": """{ y = If(c) <then_branch = t () => (n) {},
        else_branch = e () => (x) {}> n = Neg(r) r = Relu(x) }""",
    "hidden by a subgraph's own": """{ r = If(c) <then_branch = t () => (p) { y = Relu(x)
        p = Identity(y) }, else_branch = e () => (x) {}> y = Neg(r) }""",
    "function": f"{{ y = local.F(x) }} {FUNCTION} {{ w = Neg(r) r = Relu(v) }}",
}


@pytest.mark.parametrize("name", OUT_OF_ORDER)
def test_nodes_out_of_order(open_model, name):
    session = open_model(parse(f"g (float[5] x) => (y) {OUT_OF_ORDER[name]}", c=True))
    np.testing.assert_array_equal(session.run({"x": normal(5)})[0], -normal(5).clip(0))


def test_a_long_chain_in_reverse(open_model):
    model = parse("g (float[5] v0) => (v100000) {}")
    links = (helper.make_node("Identity", [f"v{i - 1}"], [f"v{i}"]) for i in range(100000, 0, -1))
    model.graph.node.extend(links)
    np.testing.assert_array_equal(open_model(model).run({"v0": normal(5)})[0], normal(5))


@pytest.mark.parametrize(
    "body",
    [
        "{ y = Neg(y) }",
        "{ y = Add(x, r) r = Relu(y) }",
        f"{{ y = If(x) <{BRANCHES} {{ q = Neg(r) }}> r = Relu(y) }}",
        f"{{ y = local.F(x) }} {FUNCTION} {{ w = Neg(r) r = Relu(w) }}",
    ],
)
def test_a_cycle_is_refused_at_open(open_model, body):
    with pytest.raises(pml.Error, match=r"node '[yw]': it is part of a cycle"):
        open_model(parse(f"g (float[5] x) => (y) {body}"))
