"""What onnxruntime.quantization makes of an export, when it is run as its manual says."""

import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from onnxruntime import quantization


class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, path: Path) -> None:
        arrays = dict(np.load(path))
        rows = zip(*arrays.values(), strict=True)
        self.inputs = (dict(zip(arrays, row, strict=True)) for row in rows)

    def get_next(self) -> dict[str, Any] | None:
        return next(self.inputs, None)


def quantize_statically(original: Path, model: Path, **options: Any) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        prepared = Path(scratch, "prepared.onnx")
        # The classifiers' shapes are fixed, so there is nothing symbolic to infer.
        quantization.quant_pre_process(original, prepared, skip_symbolic_shape=True)
        samples = Samples(original.with_name("calibration.npz"))
        quantization.quantize_static(prepared, model, samples, per_channel=True, **options)


FORMS: dict[str, Callable[[Path, Path], None]] = {
    "qdq": quantize_statically,
    "qdq_uint8": partial(quantize_statically, activation_type=quantization.QuantType.QUInt8),
    "qoperator": partial(
        quantize_statically,
        quant_format=quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QUInt8,  # it warns against int8 in this format
    ),
    "dynamic": quantization.quantize_dynamic,
}


def rewrite(form: str, original: Path, folder: Path) -> None:
    shutil.copytree(original, folder, ignore=shutil.ignore_patterns("*.onnx*", "calibration.npz"))
    FORMS[form](original / "model.onnx", folder / "model.onnx")
