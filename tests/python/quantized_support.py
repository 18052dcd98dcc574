"""Models as ONNX Runtime's quantizer writes them, and what PortML makes of them."""

import collections
import logging

import numpy as np
import onnx
import onnxruntime
import portml
from onnx_support import save
from onnxruntime import quantization

FLOAT_PRODUCTS = {"Convolution", "Gemm"}


class Samples(quantization.CalibrationDataReader):
    def __init__(self, requests):
        self.requests = iter(requests)

    def get_next(self):
        return next(self.requests, None)


def quantized(folder, model, requests=None, **settings):
    """The path of a static quantization over these requests or, without them, a dynamic one."""
    source, path = save(folder, onnx.shape_inference.infer_shapes(model)), folder / "quantized.onnx"
    logging.disable(logging.WARNING)
    if requests:
        quantization.quantize_static(source, path, Samples(requests), **settings)
    else:
        quantization.quantize_dynamic(source, path, **settings)
    logging.disable(logging.NOTSET)
    return path


def as_written(path):
    """ONNX Runtime with no fusion, and with exact sums where it would let AVX2 saturate."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def open_session(path, provider="cpu"):
    return portml.Session(path, device=portml.Device([provider], debug=True, fallback=False))


def operators_of(session, inputs):
    return collections.Counter(route.operator for route in session.explain(inputs).routes)


def assert_within_steps(results, expected, steps=1, share=0.02):
    """Where rounding differs by a last bit, a value lands on a neighbouring step of its scale."""
    for result, wanted in zip(results, expected, strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        wanted = wanted.astype(np.float64)
        off, span = abs(result - wanted), np.ptp(np.append(wanted, 0))
        step = np.diff(np.unique(wanted)).min(initial=span)
        assert off.max() <= 1.01 * steps * max(step, span / 255)
        assert (off > 1e-4 * span).sum() <= max(share * off.size, 1)
