"""An index out of range is an error that names its node, wherever the index comes from."""

import numpy as np
import onnx
import portml as pml
import pytest
from onnx_support import normal, parse, reference_session, save

# The node, the shape of x, and indices `i` whose last element may be from `lowest` to `highest`.
CASES = {
    "Gather": ("Gather<axis = 1>(x, i)", (2, 4), [[0, 1], [2, 0]], -4, 3),
    "Gather of one": ("Gather(x, i)", (4, 2), 0, -4, 3),
    "Gather by int32": ("Gather(x, i)", (4,), np.int32([0, 1, 0]), -4, 3),
    "GatherElements": ("GatherElements<axis = 1>(x, i)", (2, 4), [[0], [1]], -4, 3),
    "GatherND": ("GatherND(x, i)", (9, 3), [[8, 0], [-9, 0]], -3, 2),
    "GatherND in batches": ("GatherND<batch_dims = 1>(x, i)", (2, 3), [[0], [0]], -3, 2),
    "ScatterElements": ("ScatterElements(x, i, pair)", (4,), [1, 0], -4, 3),
    "ScatterND": ("ScatterND(x, i, pair)", (4,), [[1], [0]], -4, 3),
    "TensorScatter": ("TensorScatter(x, update, i)", (2, 5, 2), [0, 0], 0, 3),
    "NegativeLogLikelihoodLoss": ("NegativeLogLikelihoodLoss(x, i)", (2, 3), [0, 0], -3, 2),
    "loss with a class ignored": (
        "SoftmaxCrossEntropyLoss<ignore_index = -100>(x, i)",
        (2, 3),
        [-100, 0],
        -3,
        2,
    ),
    "RotaryEmbedding": ("RotaryEmbedding(x, table, table, i)", (1, 1, 2, 4), [[0, 0]], 0, 2),
    "Attention": ('Attention(x, x, x, "", "", "", i)', (2, 1, 3, 2), [1, 1], 0, 3),
    "MaxUnpool": (
        "MaxUnpool<kernel_shape = [2], strides = [2]>(x, i)",
        (1, 1, 2),
        [[[1, 2]]],
        0,
        3,
    ),
    "RoiAlign": ("RoiAlign<sampling_ratio = 1>(x, boxes, i)", (3, 1, 4, 4), [0, 0], 0, 2),
    "MaxRoiPool": (
        "MaxRoiPool<pooled_shape = [1, 1]>(x, regions)",
        (3, 1, 4, 4),
        [[0], [0]],
        0,
        2,
    ),
    "ReverseSequence": ("ReverseSequence(x, i)", (3, 2), [1, 1], 0, 3),
    "RNN": ('RNN<hidden_size = 2>(x, gates, gates, "", i)', (3, 2, 2), np.int32([1, 1]), 0, 3),
}
WEIGHTS = {
    "pair": normal(2),
    "update": normal(2, 2, 2),
    "table": normal(3, 2),
    "boxes": np.float32([[0, 0, 2, 2], [1, 1, 3, 3]]),
    "gates": normal(1, 2, 2),
}
SOURCES = {"input": "i = Identity(j)", "computed": "n = Neg(j) i = Neg(n)"}


def model_of(name, source):
    node, shape, indices = CASES[name][:3]
    if "regions" in node:
        source += " f = Cast<to = 1>(i) regions = Concat<axis = 1>(f, boxes)"
    weights = {key: value for key, value in WEIGHTS.items() if key in source + node}
    opset = 21 if "Roi" in node else 24
    model = parse(f"g () => (y) {{ {source} [culprit] y = {node} }}", opset, **weights)
    for key, value in {"x": normal(*shape), "j": np.array(indices)}.items():
        code = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(key, code, value.shape))
    return model


def inputs_with(name, index):
    indices = np.array(CASES[name][2])
    indices.flat[-1] = index
    return {"x": normal(*CASES[name][1]), "j": indices}


def assert_bounds_hold(run, name, path, error):
    lowest, highest = CASES[name][3:]
    for bad in (lowest - 1, highest + 1, 250000):
        with pytest.raises(error, match=f"node 'culprit': [a-z ]+ {bad} is outside the range"):
            run(inputs_with(name, bad))
    for good in (lowest, highest):
        inputs = inputs_with(name, good)
        expected = reference_session(path).run(None, inputs)[0]
        np.testing.assert_allclose(run(inputs)[0], expected, 1e-4, 1e-5)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", CASES)
def test_on_each_provider(tmp_path, provider, name, source):
    path = save(tmp_path, model_of(name, SOURCES[source]))
    session = pml.Session(path, device=pml.Device([provider]))
    assert_bounds_hold(session.run, name, path, pml.InvalidArgumentError)


def run_on_cpu(folder, text, inputs, **weights):
    session = pml.Session(save(folder, parse(text, **weights)), device=pml.Device(["cpu"]))
    return session.run(inputs), session.explain(inputs)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Gather(x, bad)",
        "many = Expand(bad, size) y = Gather(x, many)",
        "g = Gather(x, j) y = Shape(g)",
        "k = Add(j, j) g = Gather(x, k) y = Shape(g)",
        "wide = Mul(j, huge) y = Gather(x, wide)",
        "t = Transpose(j) y = GatherND(x, t)",
        "a = Abs(j) g = Gather<axis = 1>(x, a) y = Gather(x, a)",
    ],
)
def test_other_ways_to_an_index(tmp_path, nodes):
    text = f"g (float[3,9] x, int64[2,2] j) => (y) {{ {nodes} }}"
    inputs = {"x": normal(3, 9), "j": np.array([[0, 8], [0, 0]])}
    with pytest.raises(pml.InvalidArgumentError, match=r"Gather(ND)? node '[yg]': index"):
        run_on_cpu(tmp_path, text, inputs, bad=[3], size=[2000], huge=1 << 32)


def test_a_group_that_does_not_exist(tmp_path):
    text = "g (float[1,2] x, int64[1,1] j) => (y) { y = GroupedMatMul(x, w, j) }"
    inputs = {"x": normal(1, 2), "j": np.array([[-1]])}
    with pytest.raises(pml.InvalidArgumentError, match="node 'y': group -1 is outside"):
        run_on_cpu(tmp_path, text, inputs, opset=29, w=normal(3, 2, 2))


def test_an_input_is_checked_without_a_node(tmp_path):
    text = "g (float[3] x, int64[2] j) => (y) { i = Unsqueeze(j, first) y = Gather(x, i) }"
    _, plan = run_on_cpu(tmp_path, text, {"x": normal(3), "j": np.array([0, 2])}, first=[0])
    assert [route.operator for route in plan.routes] == ["Gather"]
