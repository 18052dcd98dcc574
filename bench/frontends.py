"""Times what the Python package and the ONNX Runtime plugin add to PortML's own time.

PYTHONPATH=build/python python bench/frontends.py --provider cpu

With --decoder it times generation in ONNX Runtime, with and without the plugin.
"""

import argparse
import json
import multiprocessing
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import portml
from harness import time_calls
from models import model_inputs, model_path

PROMPT_LENGTH, REPLY_LENGTH = 512, 128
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


def open_hosted(
    path: Path, plugin: str | None, provider: str, threads: int
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if plugin:
        settings = {"providers": provider, "threads": str(threads)}
        options.add_provider_for_devices([device_named(plugin)], settings)
    return onnxruntime.InferenceSession(path, options, enable_fallback=False)


def device_named(plugin: str) -> onnxruntime.OrtEpDevice:
    return next(device for device in onnxruntime.get_ep_devices() if device.ep_name == plugin)


def run_resident(session: onnxruntime.InferenceSession, inputs: dict[str, Any]) -> list[Any]:
    """The first output comes to the host, and the others stay."""
    memory = device_named("PortMLResident").memory_info(onnxruntime.OrtDeviceMemoryType.DEFAULT)
    binding = session.io_binding()
    for name, value in inputs.items():
        on_host = isinstance(value, np.ndarray)
        (binding.bind_cpu_input if on_host else binding.bind_ortvalue_input)(name, value)
    for index, port in enumerate(session.get_outputs()):
        binding.bind_output(port.name, *(("gpu", memory.device_id) if index else ()))
    session.run_with_iobinding(binding)
    logits, *cache = binding.get_outputs()
    return [logits.numpy(), *cache]


def generate(path: Path, plugin: str | None, provider: str, threads: int) -> list[int]:
    """For a float32 decoder with heads of 64, whose outputs are logits and then the cache."""
    session = open_hosted(path, plugin, provider, threads)
    taken = {port.name: port.shape for port in session.get_inputs()}
    pasts = [port.name.replace("present", "past_key_values") for port in session.get_outputs()[1:]]
    cache = [np.zeros((1, taken[name][1], 0, 64), np.float32) for name in pasts]
    fresh = np.random.default_rng(0).integers(10, 5000, (1, PROMPT_LENGTH))
    tokens, times = [], [time.perf_counter()]
    for length in range(PROMPT_LENGTH, PROMPT_LENGTH + REPLY_LENGTH + 1):
        inputs = dict(zip(pasts, cache, strict=True), input_ids=fresh)
        inputs["attention_mask"] = np.ones((1, length), np.int64)
        if "position_ids" in taken:
            inputs["position_ids"] = np.arange(length - fresh.size, length)[None]
        resident = plugin == "PortMLResident"
        logits, *cache = run_resident(session, inputs) if resident else session.run(None, inputs)
        fresh = logits[:, -1:].argmax(-1)
        tokens.append(fresh.item())
        times.append(time.perf_counter())
    print(
        f"{plugin or 'ONNX Runtime'}: prompt {times[1] - times[0]:.2f} s, "
        f"{(times[-1] - times[1]) / REPLY_LENGTH * 1e3:.1f} ms a token, "
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB",
        flush=True,
    )
    return tokens


def register_plugin() -> None:
    onnxruntime.register_execution_provider_library("PortML", portml.onnxruntime_library())


def time_generation(path: Path, provider: str, threads: int) -> None:
    """Each in a process of its own, for its peak memory."""
    jobs = [(path, plugin, provider, threads) for plugin in (None, "PortML", "PortMLResident")]
    with multiprocessing.get_context("spawn").Pool(1, register_plugin, maxtasksperchild=1) as pool:
        expected, *replies = pool.starmap(generate, jobs, chunksize=1)
    if any(reply != expected for reply in replies):
        raise SystemExit("the plugin's tokens differ")


def time_plugin(name: str, provider: str, threads: int, rounds: int) -> None:
    path, inputs = model_path(name), model_inputs(name)
    hosted = open_hosted(path, "PortML", provider, threads)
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
    parser.add_argument("--decoder", type=Path, help="an export of SmolLM2 or GPT-2, with a cache")
    options = parser.parse_args()
    if options.decoder:
        time_generation(options.decoder, options.provider, options.threads)
        return
    time_python_call(options.provider, options.rounds)
    register_plugin()
    for name in ("resnet50", "minilm"):
        time_plugin(name, options.provider, options.threads, options.rounds)


if __name__ == "__main__":
    main()
