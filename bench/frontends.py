"""Times what the Python package and the ONNX Runtime plugin add to PortML's own time.

PYTHONPATH=build/python python bench/frontends.py --provider cpu
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import portml
from harness import time_calls
from models import model_inputs, model_path

ADDITION = """<ir_version: 10, opset_import: ["": 21]>
g (float[16] a, float[16] b, float[16] c) => (float[16] y) { y = Sum(a, b, c) }"""


def medians_in_turns(rounds: int, *calls: Callable[[], object]) -> list[float]:
    turns = [[time_calls(call, 1, 0.05) for call in calls] for _ in range(rounds)]
    return [statistics.median(sum(samples, [])) for samples in zip(*turns, strict=True)]


def time_python_call(provider: str, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "addition.onnx")
        onnx.save(onnx.parser.parse_model(ADDITION), path)
        session = portml.Session(path, [provider])
        inputs = dict.fromkeys("abc", np.ones(16, np.float32))
        np.testing.assert_array_equal(session.run(inputs)[0], 3)
        (python,) = medians_in_turns(rounds, lambda: session.run(inputs))
        command = [sys.executable, "-m", "portml", "bench", str(path), "--provider", provider]
        c = json.loads(subprocess.check_output([*command, "--json"]))["median_ms"]
    print(f"three inputs of 16 elements: C {c * 1e3:.2f} us, Python {python * 1e3:.2f} us")


def open_hosted(path: Path, provider: str, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == "PortML"]
    options.add_provider_for_devices(devices, {"providers": provider, "threads": str(threads)})
    return onnxruntime.InferenceSession(path, options, enable_fallback=False)


def time_plugin(name: str, provider: str, threads: int, rounds: int) -> None:
    path, inputs = model_path(name), model_inputs(name)
    hosted = open_hosted(path, provider, threads)
    own = portml.Session(path, [provider], threads=threads)
    expected = own.run(inputs)[0]
    if not np.linalg.norm(hosted.run(None, inputs)[0] - expected) <= 1e-4 * np.linalg.norm(
        expected
    ):
        raise SystemExit(f"{name}: the plugin's result differs")
    alone, plugin = medians_in_turns(
        rounds, lambda: own.run(inputs), lambda: hosted.run(None, inputs)
    )
    print(f"{name}: PortML {alone:.2f} ms, plugin {plugin:.2f} ms, ratio {plugin / alone:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--provider", default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=10, help="turns that each side takes")
    options = parser.parse_args()
    time_python_call(options.provider, options.rounds)
    onnxruntime.register_execution_provider_library("PortML", portml.onnxruntime_library())
    for name in ("resnet50", "minilm"):
        time_plugin(name, options.provider, options.threads, options.rounds)


if __name__ == "__main__":
    main()
