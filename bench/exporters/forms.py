"""Other forms of an export. ONNX Runtime's quantizers and optimizer run as their manuals say."""

import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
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


def optimize_encoder(original: Path, model: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    # Level 0 leaves out only a first pass of constant folding, which needs PyTorch.
    optimize_model(str(original), "bert", opt_level=0).save_model_to_file(str(model))


def pin_kokoro(original: Path, model: Path) -> None:
    """Bypasses its chaotic steps: scaling a sine's argument up, and the angle of tiny numbers."""
    prefix, kokoro = "/decoder/decoder/generator/", onnx.load(original)
    nodes = {node.name.removeprefix(prefix): node for node in kokoro.graph.node}
    nodes["m_source/l_sin_gen/Resize_1"].input[0] = (
        f"{prefix}m_source/l_sin_gen/Transpose_2_output_0"
    )
    nodes["Concat_3"].input[1] = f"{prefix}Gather_4_output_0"
    onnx.save(kokoro, model)


FORMS: dict[str, Callable[[Path, Path], None]] = {
    "qdq": quantize_statically,
    "qdq_uint8": partial(quantize_statically, activation_type=quantization.QuantType.QUInt8),
    "qoperator": partial(
        quantize_statically,
        quant_format=quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QUInt8,  # it warns against int8 in this format
    ),
    "dynamic": quantization.quantize_dynamic,
    "optimized": optimize_encoder,
    "pinned": pin_kokoro,
}


def rewrite(form: str, original: Path, folder: Path) -> None:
    shutil.copytree(original, folder, ignore=shutil.ignore_patterns("*.onnx*", "calibration.npz"))
    FORMS[form](original / "model.onnx", folder / "model.onnx")
