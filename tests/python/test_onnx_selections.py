"""Operators that the host runs: NonMaxSuppression, Unique and scatters that combine."""

import numpy as np
import portml as pml
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_support import assert_close, normal, parse, reference_session


def session(model, provider):
    return pml.Session(model.SerializeToString(), device=pml.Device([provider], fallback=False))


def reference(model):
    return reference_session(model.SerializeToString())


def boxes_in(random, count, size):
    corners = random.integers(0, size, (count, 2))
    return np.hstack([corners, corners + random.integers(-2, size // 2, (count, 2))])


@pytest.mark.parametrize("centred", [0, 1])
def test_suppression_keeps_what_onnx_runtime_keeps_and_compiles_seldom(provider, centred):
    model = parse(
        f"""g (float[2, n, 4] boxes, float[2, 3, n] scores, int64 most, float iou, float least)
            => (int64[?, 3] kept, float[?] doubled) {{
          kept = NonMaxSuppression<center_point_box = {centred}>(boxes, scores, most, iou, least)
          chosen = GatherND(scores, kept)
          doubled = Add(chosen, chosen)
        }}"""
    )
    ours, theirs, random = session(model, provider), reference(model), np.random.default_rng(1)
    for count in random.integers(20, 200, 40):
        inputs = {
            "boxes": boxes_in(random, 2 * count, 40).reshape(2, count, 4).astype(np.float32),
            "scores": (random.integers(-8, 9, (2, 3, count)) / 8).astype(np.float32),
            "most": np.array(random.choice([3, 2**62])),
            "iou": np.array(random.choice([0, 0.25, 0.5]), np.float32),
            "least": np.array(random.choice([-2, 0.5]), np.float32),
        }
        for result, expected in zip(ours.run(inputs), theirs.run(None, inputs), strict=True):
            np.testing.assert_array_equal(result, expected, strict=True)
    assert ours.compilation_count < 20


def test_suppression_names_a_bad_threshold():
    model = parse(
        "g (float[1, 1, 4] b, float[1, 1, 1] s) => (y) { y = NonMaxSuppression(b, s, most, iou) }",
        most=np.int64(1),
        iou=np.float32(1.5),
    )
    with pytest.raises(pml.InvalidArgumentError, match=r"iou_threshold is 1\.5"):
        session(model, "cpu").run({"b": normal(1, 1, 4), "s": normal(1, 1, 1)})


@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize("dtype", ["float", "int8", "uint64"])
def test_unique_agrees_with_numpy(provider, axis, dtype):
    attribute = "" if axis is None else f"<axis = {axis}>"
    model = parse(
        f"g ({dtype}[40, 2, 1] x) => (y, i, j, n) {{ y, i, j, n = Unique{attribute}(x) }}"
    )
    ours = session(model, provider)
    x = np.random.default_rng(2).integers(-2, 3, (40, 2, 1)).astype(ours.inputs[0].dtype)
    values, *lists = np.unique(x, True, True, True, axis)
    for result, expected in zip(ours.run({"x": x}), [values, *map(np.ravel, lists)], strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min", "mean"])
@pytest.mark.parametrize("dtype", ["float", "int64", "uint8"])
def test_scatters_combine_updates_that_meet(provider, reduction, dtype):
    model = parse(
        f"""g ({dtype}[4, 5] x, int64[9, 3] at, int64[9, 1] rows, {dtype}[9, 3] u, {dtype}[9, 5] v)
            => (y, z) {{
          y = ScatterElements<reduction = "{reduction}">(x, at, u)
          z = ScatterND<reduction = "{reduction}">(x, rows, v)
        }}""",
        29,
    )
    ours, random = session(model, provider), np.random.default_rng(3)
    inputs = {p.name: random.integers(-4, 4, p.shape).astype(p.dtype) for p in ours.inputs}
    if dtype == "int64":
        inputs["x"][0], inputs["v"][:3] = 2**63 - 1, -(2**63)
    with np.errstate(over="ignore"):
        expected = ReferenceEvaluator(model).run(None, inputs)
    for result, wanted in zip(ours.run(inputs), expected, strict=True):
        if dtype == "float":
            np.testing.assert_allclose(result, wanted, 1e-6, 1e-15, strict=True)
        else:
            np.testing.assert_array_equal(result, wanted, strict=True)
    inputs["rows"][4] = 4
    with pytest.raises(pml.InvalidArgumentError, match="index 4 is outside the range from -4 to 3"):
        ours.run(inputs)


@pytest.mark.parametrize("pooling, ratio", [("avg", 0), ("avg", 2), ("max", 0)])
@pytest.mark.parametrize("mode", ["half_pixel", "output_half_pixel"])
def test_roi_align_serves_any_number_of_regions(provider, pooling, ratio, mode):
    model = parse(
        f"""g (float[2, 5, 16, 20] x, float[n, 4] boxes, int64[n] images) => (y) {{
          y = RoiAlign<output_height = 3, output_width = 4, sampling_ratio = {ratio},
            mode = "{pooling}",
            spatial_scale = 0.5, coordinate_transformation_mode = "{mode}">(x, boxes, images)
        }}"""
    )
    ours, theirs, random = session(model, provider), reference(model), np.random.default_rng(4)
    for count in range(30, 18, -1):
        starts = random.uniform(-4, 36, (count, 2))
        boxes = np.hstack([starts, starts + random.uniform(0, 25, (count, 2))]).astype(np.float32)
        inputs = {"x": normal(2, 5, 16, 20), "boxes": boxes, "images": random.integers(0, 2, count)}
        assert_close(ours.run(inputs), theirs.run(None, inputs))
    assert ours.compilation_count < 6
