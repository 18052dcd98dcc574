"""Small ONNX models, published ones, and comparisons with ONNX Runtime."""

import functools
import os
import resource
from unittest import mock

import models
import numpy as np
import onnx
import onnxruntime
import portml
import pytest
from conftest import BUILD
from huggingface_hub.errors import LocalEntryNotFoundError


def parse(text, opset=21, **weights):
    """A model from a graph in ONNX's text syntax, with the arrays as initializers."""
    imports = f'["": {opset}, "local": 1, "com.microsoft": 1]'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: {imports}> {text}")
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()
    )
    return model


def save(folder, model, name="model.onnx"):
    path = folder / name
    path.write_bytes(model.SerializeToString())
    return path


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def reference_session(path):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def assert_close(results, expected, tolerance=1e-4):
    """By relative L2 error, output by output."""
    for result, wanted in zip(results, expected, strict=True):
        assert result.shape == wanted.shape
        wanted = wanted.astype(np.float64)
        assert np.linalg.norm(result - wanted) <= tolerance * np.linalg.norm(wanted)


def assert_refused_quickly(portml, words, status, message):
    """In under a second of processor time, with a gigabyte of address space."""

    def cap_memory():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

    def seconds():
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        result = portml(*words, status=status, preexec_fn=cap_memory)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        assert message in result.stderr
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    # A virtual machine can take most of a second over pages that it has not used lately.
    assert any(seconds() < 1 for _ in range(3))


def lacking(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def published(name, batch=1):
    """The path of a pretrained model."""
    try:
        return models.model_path(name, models.Variant(batch=batch))
    except LocalEntryNotFoundError:
        return lacking(f"no network, and the pretrained {name} is not in the download cache")


def plugin_library():
    try:
        return portml.onnxruntime_library()
    except portml.NotFoundError as error:
        return lacking(str(error))


@functools.cache
def plugin_devices():
    """The plugin learns of custom operators as it is registered, so the tests' own are there."""
    folders = [BUILD / "share/portml/providers.d", BUILD / "tests/share/portml/providers.d"]
    with mock.patch.dict(os.environ, PORTML_PROVIDER_PATH=os.pathsep.join(map(str, folders))):
        onnxruntime.register_execution_provider_library("PortML", plugin_library())
    return {device.ep_name: device for device in onnxruntime.get_ep_devices()}


def plugin_session(model, plugin="PortML", entries=None, **settings):
    """`entries` are ONNX Runtime's options, and `settings` the plugin's."""
    options = onnxruntime.SessionOptions()
    for key, value in (entries or {}).items():
        options.add_session_config_entry(key, value)
    options.add_provider_for_devices([plugin_devices()[plugin]], {"providers": "cpu"} | settings)
    return onnxruntime.InferenceSession(model, options, enable_fallback=False)


def sentences(lengths, tokens):
    """MiniLM's inputs for sentences of these lengths, padded to `tokens`."""
    mask = (np.arange(tokens) < np.array(lengths)[:, None]).astype(np.int64)
    words = np.random.default_rng(tokens).integers(1000, 30000, mask.shape)
    return {"input_ids": words * mask, "attention_mask": mask, "token_type_ids": 0 * mask}
