"""Whole models at their real sizes, against ONNX Runtime. Slow, so it runs only when named."""

import portml as pml
import pytest
from onnx_support import assert_close, normal, published, reference_session, sentences


@pytest.mark.parametrize("device_class", ["generic", "nvidia"])
@pytest.mark.parametrize("name", ["resnet50", "mobilenetv2", "minilm"])
def test_model_runs_wholly_on_the_provider(provider, device_class, name):
    path = published(name)
    inputs = sentences([96], 128) if name == "minilm" else {"image": normal(1, 3, 224, 224)}
    device = pml.Device([provider], fallback=False, options={"device_class": device_class})
    results = pml.Session(path, device=device).run(inputs)
    assert_close(results, reference_session(path).run(None, inputs))
