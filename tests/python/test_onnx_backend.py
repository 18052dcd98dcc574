"""ONNX's own backend tests, from the installed package.

They run on the CPU provider, or on the one that PORTML_BACKEND_PROVIDER names.
"""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import portml as pml
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_support import reference_session

LEAST_PASSED = {"node": 2048, "simple": 15}

# The inputs that decide a shape or stand for an attribute, by operator.
DECIDING_SLOTS = {
    "AffineGrid": {1},
    "CenterCropPad": {1},
    "Col2Im": {1, 2},
    "Compress": {1},
    "ConstantOfShape": {0},
    "CumProd|CumSum": {1},
    "DFT": {1, 2},
    "Dropout": {1, 2},
    "Expand|Reshape|Split|Squeeze|Unsqueeze|Tile|TopK|Trilu|OneHot|Reduce.*": {1},
    "If|NonZero|.*Window": {0},
    "Loop": {0, 1},
    "MaxUnpool": {2},
    "MelWeightMatrix": {0, 1, 2, 3, 4},
    "Unpack": {1},
    "Pad|Resize|Upsample": {1, 2, 3},
    "Range": {0, 1, 2},
    "Slice": {1, 2, 3, 4},
    "STFT": {1, 3},
}


@dataclass
class Outcomes:
    cases: Path
    passed: list = field(default_factory=list)
    refused: dict = field(default_factory=dict)
    wrong: dict = field(default_factory=dict)
    frozen_data: dict = field(default_factory=dict)


def stored_value(path):
    if path.is_dir():
        return tensors(path, "item")
    return onnx.numpy_helper.to_array(onnx.load_tensor(path)) if path.suffix == ".pb" else None


def tensors(folder, kind):
    paths = sorted(folder.glob(f"{kind}_*"), key=lambda path: int(path.stem.split("_")[1]))
    return list(map(stored_value, paths))


def exact_inverse_transform(x, *_):
    result = np.fft.ifft(x.astype(np.float64) @ [1, 1j], axis=1)
    return np.stack([result.real, result.imag], -1).astype(np.float32)


def exact_causal_attention(*inputs):
    query, key, value = (each.astype(np.float64) for each in inputs)
    weights = np.tril(np.exp(query @ key.mT / np.sqrt(query.shape[-1])))
    return (weights / weights.sum(-1, keepdims=True) @ value).astype(inputs[0].dtype)


def expected_results(data, inputs):
    """Some stored results do not follow from their model, as docs/onnx.md explains."""
    if re.fullmatch(r"test_dft_inverse(_opset19)?", data.parent.name):
        return [exact_inverse_transform(*inputs.values())]
    if re.fullmatch(r"test_logsoftmax_small_log_.*_expanded(_ver18)?", data.parent.name):
        return ReferenceEvaluator(str(data.parent / "model.onnx")).run(None, inputs)
    if data.parent.name == "test_attention_4d_causal_fp16_expanded":
        return [exact_causal_attention(*inputs.values())]
    if re.fullmatch(r"test_averagepool_3d_.*_pad_is_1_ceil_mode_is_True", data.parent.name):
        return reference_session(data.parent / "model.onnx").run(None, inputs)
    return tensors(data, "output")


def deciding_values(graph):
    """The values from which some deciding input is computed."""
    names = set()
    for node in reversed(graph.node):
        for inner in (each.g for each in node.attribute if each.HasField("g")):
            names |= deciding_values(inner)
        if node.op_type not in ("Shape", "Size") and names & set(node.output):
            names |= set(node.input)
        for pattern, slots in DECIDING_SLOTS.items():
            if re.fullmatch(pattern, node.op_type):
                names |= {name for slot, name in enumerate(node.input) if slot in slots}
    return names


def assert_equal_values(result, expected, tolerances):
    if isinstance(expected, list):
        for pair in zip(result, expected, strict=True):
            assert_equal_values(*pair, tolerances)
    elif expected is None:
        assert result is None
    elif expected.dtype.name == "bfloat16":  # as ONNX's own runner compares them
        assert result.dtype == expected.dtype
        wide = [each.astype(np.float32) for each in (result, expected)]
        np.testing.assert_allclose(*wide, 2**-6, tolerances["atol"], strict=True)
    elif expected.dtype.kind == "f":
        np.testing.assert_allclose(result, expected, **tolerances, strict=True)
    else:
        np.testing.assert_array_equal(result, expected, strict=True)


def check_case(folder, device):
    """Returns the data inputs whose values were compiled in."""
    session = pml.Session(folder / "model.onnx", device=device)
    frozen, tolerances = set(), {"rtol": 1e-3, "atol": 1e-7}
    if (folder / "tolerances.json").exists():
        tolerances = json.loads((folder / "tolerances.json").read_text())
    for data in folder.glob("test_data_set_*"):
        inputs = dict(
            zip((port.name for port in session.inputs), tensors(data, "input"), strict=True)
        )
        if "bernoulli" in folder.name:
            (chances,) = inputs.values()
            mean = np.mean([session.run(inputs)[0] for _ in range(4000)], 0)
            chances = 1 - chances if "expanded" in folder.name else chances
            np.testing.assert_allclose(mean, chances, atol=0.05)
        else:
            assert_equal_values(session.run(inputs), expected_results(data, inputs), tolerances)
        frozen |= set(session.explain(inputs).specialized_inputs)
    return frozen and frozen - deciding_values(onnx.load(folder / "model.onnx").graph)


@pytest.fixture(scope="module", params=LEAST_PASSED)
def suite(request, root, tmp_path_factory):
    cases = Path(onnx.__file__).parent / "backend/test/data" / request.param
    if request.param == "node":
        cases = tmp_path_factory.mktemp("node")
        subprocess.run([sys.executable, root / "tests/onnx/node_cases.py", cases], check=True)
    device = pml.Device([os.environ.get("PORTML_BACKEND_PROVIDER", "cpu")])
    outcomes = Outcomes(cases)
    for folder in sorted(cases.iterdir()):
        try:
            if frozen := check_case(folder, device):
                outcomes.frozen_data[folder.name] = frozen
            outcomes.passed.append(folder.name)
        except pml.UnsupportedError as error:
            outcomes.refused[folder.name] = str(error)
        except (pml.Error, AssertionError) as error:
            outcomes.wrong[folder.name] = " ".join(str(error).split())[:300]
    print(f"{request.param}: {len(outcomes.passed)} passed, {len(outcomes.refused)} refused")
    return request.param, outcomes


def test_no_result_is_wrong(suite):
    assert not suite[1].wrong, "\n".join(f"{name}: {why}" for name, why in suite[1].wrong.items())


def test_enough_pass(suite):
    name, outcomes = suite
    assert len(outcomes.passed) >= LEAST_PASSED[name]


def test_data_inputs_stay_run_time_inputs(suite):
    assert not suite[1].frozen_data


def test_only_strings_images_tiny_types_classical_learning_and_training_are_refused(suite):
    allowed = r"type (string|float[468]\w+|u?int2)|ImageDecoder|ai\.onnx\.ml|training"
    others = {case: why for case, why in suite[1].refused.items() if not re.search(allowed, why)}
    assert not others
