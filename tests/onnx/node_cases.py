"""Writes the node tests that the onnx package generates into a folder: node_cases.py FOLDER."""

import json
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.loader import load_node_model_tests


def write_values(folder: Path, side: str, values: list[object]) -> None:
    """A sequence is a folder of items. An empty optional is a file with the suffix "none"."""
    for index, value in enumerate(values):
        if isinstance(value, np.ndarray | np.generic):
            value = onnx.numpy_helper.from_array(np.asarray(value))
        if isinstance(value, onnx.TensorProto):
            onnx.save_tensor(value, folder / f"{side}_{index}.pb")
        elif isinstance(value, list):
            (folder / f"{side}_{index}").mkdir()
            write_values(folder / f"{side}_{index}", "item", value)
        else:
            (folder / f"{side}_{index}.none").touch()


def write_cases(root: Path) -> None:
    shutil.rmtree(root, ignore_errors=True)
    with warnings.catch_warnings(action="ignore"):
        cases = load_node_model_tests()
    for case in cases:
        assert case.model and case.data_sets
        for index, (inputs, outputs) in enumerate(case.data_sets):
            folder = root / case.name / f"test_data_set_{index}"
            folder.mkdir(parents=True)
            write_values(folder, "input", list(inputs))
            write_values(folder, "output", list(outputs))
        tolerances = json.dumps({"rtol": case.rtol, "atol": case.atol})
        (root / case.name / "tolerances.json").write_text(tolerances)
        onnx.save(case.model, root / case.name / "model.onnx")


if __name__ == "__main__":
    write_cases(Path(sys.argv[1]))
