"""The provider of tests/cli/watched_provider.c, and models for it."""

import os

import numpy as np
import onnx
import pytest
from conftest import BUILD
from onnx_support import normal, parse

MANIFEST = BUILD / "tests/share/portml/providers.d/watched.json"
X, WEIGHTS = normal(2, 6), normal(6, 4)


@pytest.fixture
def calls(monkeypatch, tmp_path):
    """Installs the provider, with an empty cache. Gives its calls since it was last asked."""
    log = tmp_path / "calls"
    folders = [os.environ["PORTML_PROVIDER_PATH"], str(MANIFEST)]
    monkeypatch.setenv("PORTML_PROVIDER_PATH", os.pathsep.join(folders))
    monkeypatch.setenv("PORTML_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("WATCHED_LOG", str(log))

    def take():
        made = log.read_text().split() if log.exists() else []
        log.unlink(missing_ok=True)
        return made

    return take


def with_domain(text, version=1, **weights):
    model = parse(text, **weights)
    model.opset_import.append(onnx.helper.make_opsetid("com.example", version))
    return model


def sparse_model(weights=WEIGHTS, threshold=0.5, rows=2, version=1):
    text = f"""g (float[{rows},6] x) => (float[{rows},4] y) <float[{rows},4] product> {{
        positive = Relu(x)
        product = com.example.SparseGemm<threshold = {threshold}>(positive, w)
        y = Neg(product)
    }}"""
    return with_domain(text, version, w=weights)


def sparse_result(x=X, weights=WEIGHTS, threshold=0.5):
    return -(np.maximum(x, 0) @ np.where(abs(weights) > threshold, weights, 0))
