"""What a model costs on a GPU before it runs steadily, with empty and with filled kernel caches."""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from gpu_rows import RANDOM
from harness import Array
from models import model_inputs, model_path
from onnx import numpy_helper
from report import cell, markdown

NEW_LENGTHS = [64, 200]
# PortML's own cache, and those of the drivers.
CACHES = ["PORTML_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH", "CUDA_CACHE_PATH", "XDG_CACHE_HOME"]
MEASURES = ["resnet50: load and first result", "minilm: first result at a new length"]


def save_encoder_of_any_length(path: Path) -> None:
    model = onnx.load(model_path("minilm", RANDOM))
    for port in *model.graph.input, *model.graph.output:
        port.type.tensor_type.shape.dim[1].dim_param = "tokens"
    for tensor in model.graph.initializer:
        array = numpy_helper.to_array(tensor)
        if array.dtype == np.int64 and array.size > 2:  # a Reshape's sizes
            array = np.where(array == RANDOM.tokens, 0, array)
        elif array.shape[:1] == (RANDOM.tokens,):  # the positions
            array = array[:1]
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    onnx.save(model, path)


def start_up(provider: str, folder: str, resnet: Path, *inputs: dict[str, Array]) -> list[float]:
    """The MEASURES, in milliseconds. The first includes opening the device."""
    os.environ.update(dict.fromkeys(CACHES, f"{folder}/{provider}"))
    os.makedirs(f"{folder}/{provider}", exist_ok=True)
    import portml

    image, tokens = inputs
    start = time.perf_counter()
    device = portml.Device([provider])
    first = portml.Session(resnet, device=device)
    first.run(image)
    loading = time.perf_counter() - start

    encoder = portml.Session(Path(folder) / "encoder.onnx", device=device)
    encoder.run(tokens)
    start = time.perf_counter()
    for length in NEW_LENGTHS:
        encoder.run({name: np.resize(x, (1, length)) for name, x in tokens.items()})
    each_length = (time.perf_counter() - start) / len(NEW_LENGTHS)
    return [loading * 1e3, each_length * 1e3]


def report(providers: Iterable[str]) -> str:
    inputs = [model_inputs(name, RANDOM) for name in ("resnet50", "minilm")]
    columns = {}
    with tempfile.TemporaryDirectory() as folder:
        save_encoder_of_any_length(Path(folder) / "encoder.onnx")
        for provider in providers:
            for state in "cold", "warm":
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    resnet = model_path("resnet50", RANDOM)
                    times = process.submit(start_up, provider, folder, resnet, *inputs)
                    columns[f"{provider}, {state}"] = times.result()
    rows = zip(MEASURES, *columns.values(), strict=True)
    body = [[name, *(cell(each, ".0f") for each in figures)] for name, *figures in rows]
    return markdown([["ms", *columns], *body])
