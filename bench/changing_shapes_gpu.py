"""Generating tokens, and BERT on batches of natural sizes: PortML beside its peers on a GPU.

    python bench/changing_shapes_gpu.py --llama-bench /path/to/llama-bench

It needs PyTorch with CUDA, transformers 5 and, for llama.cpp, the package gguf. Weights are random
and float16. Models are exported and compiled side by side; then each runtime is timed alone.
A result that differs from PyTorch's shows as nan.
"""

import argparse
import json
import math
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import Array
from report import cell, markdown
from text_models import DECODERS, TOKENS, UNTIMED, Decoder, bert_batches, tokens_for, write_gguf

CONTEXTS = (128, 2048)
SECONDS = 2  # of generating; a GPU's clock takes about one to rise
TOLERANCE = 0.02  # relative L2, against PyTorch as it comes

# The time of a token or a batch in ms, and the last result.
Timing = tuple[float, Array]


def time_rounds(generate: Callable[[], Timing]) -> Timing:
    """The median of the later half."""
    rounds, deadline = [generate()], time.perf_counter() + SECONDS
    while time.perf_counter() < deadline:
        rounds.append(generate())
    return statistics.median(each[0] for each in rounds[len(rounds) // 2 :]), rounds[-1][1]


def generate_with_portml(session: Any, decoder: Decoder, context: int) -> Timing:
    """Reads the prompt and a few tokens, and then times the rest."""
    tokens = tokens_for(decoder, context)
    mask, positions = np.ones_like(tokens), np.arange(tokens.size)[None]
    names = [port.name for port in session.inputs[3:]]
    cache = [np.zeros((1, decoder.key_heads, 0, decoder.head_width), np.float16) for _ in names]

    def step(first: int, end: int) -> Any:
        inputs: dict[str, Any] = dict(zip(names, cache, strict=True))
        inputs["input_ids"] = tokens[:, first:end]
        inputs["attention_mask"] = mask[:, :end]
        inputs["position_ids"] = positions[:, first:end]
        logits, *cache[:] = session.run(inputs, resident=True)
        return logits

    step(0, context)
    for position in range(context, context + UNTIMED):
        step(position, position + 1)
    start = time.perf_counter()
    for position in range(context + UNTIMED, tokens.size):
        logits = np.asarray(step(position, position + 1))
    return (time.perf_counter() - start) * 1e3 / TOKENS, logits


def time_portml(path: Path, provider: str, decoder: Decoder) -> list[Timing]:
    import portml

    session = portml.Session(path, providers=[provider])
    return [time_rounds(partial(generate_with_portml, session, decoder, each)) for each in CONTEXTS]


def time_llama_cpp(program: Path, path: Path) -> list[float]:
    """The better of its two kinds of attention."""
    sizes = ["-p", "0", "-n", str(TOKENS), "-d", ",".join(map(str, CONTEXTS)), "-r", "9"]
    command = [str(program), "-m", str(path), *sizes, "-ngl", "99", "-fa", "0,1", "-o", "json"]
    rows = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    times = [(row["n_depth"], statistics.median(row["samples_ns"]) / 1e6) for row in rows]
    return [min(ms for depth, ms in times if depth == each) / TOKENS for each in CONTEXTS]


def time_batches(run: Callable[[Mapping[str, Array]], Array]) -> Timing:
    """One batch that is not among them comes first, which loads the weights."""
    first, *batches = bert_batches()
    run(first)
    start = time.perf_counter()
    for batch in batches:
        result = run(batch)
    return (time.perf_counter() - start) * 1e3 / len(batches), result


def time_portml_batches(path: Path, provider: str) -> list[Timing]:
    import portml

    session = portml.Session(path, providers=[provider])
    return [time_batches(lambda batch: session.run(batch)[0]) for _ in range(2)]


def in_torch(function: str, *arguments: object) -> Any:
    """Only the processes that need PyTorch load it."""
    import text_models_torch

    return getattr(text_models_torch, function)(*arguments)


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def alone(function: Callable[..., Any], *arguments: object) -> Any:
    with new_process() as process:
        return process.submit(function, *arguments).result()


def checked(timing: Timing, expected: Array, name: str) -> float:
    """NaN for a wrong result."""
    found, wanted = (each.astype(np.float32).ravel() for each in (timing[1], expected))
    error = np.linalg.norm(found - wanted) / np.linalg.norm(wanted)
    print(f"{name}: relative error {error:.2g}", file=sys.stderr)
    return timing[0] if error < TOLERANCE else math.nan


def table_row(label: str, ours: float, *peers: float | None) -> list[str]:
    ratios = [cell(peer and peer / ours, ".2f") for peer in peers]
    return [label, *(cell(each, ".3f") for each in (ours, *peers)), *ratios]


def measure(folder: Path, provider: str, llama_bench: Path | None) -> None:
    exporters = {name: new_process() for name in (*DECODERS, "bert")}
    bert = exporters["bert"].submit(in_torch, "export_bert", folder / "bert.onnx")
    encode = partial(in_torch, "encode")
    untimed_pass = exporters["bert"].submit(time_batches, encode)  # it prepares for each shape
    exports = {
        name: exporters[name].submit(
            in_torch, "export_decoder", decoder, folder / f"{name}.onnx", CONTEXTS
        )
        for name, decoder in DECODERS.items()
    }
    peers = {(name, context): new_process() for name in DECODERS for context in CONTEXTS}
    compilations = [
        process.submit(in_torch, "compile_decoder", DECODERS[name], context)
        for (name, context), process in peers.items()
    ]
    for name, decoder in DECODERS.items() if llama_bench else ():
        write_gguf(decoder, folder / f"{name}.gguf")
    for preparation in bert, untimed_pass, *exports.values(), *compilations:
        preparation.result()

    rows = [["ms a token", "PortML", "llama.cpp", "PyTorch compiled", "Ratio", "Ratio"]]
    for name, decoder in DECODERS.items():
        ours = alone(time_portml, folder / f"{name}.onnx", provider, decoder)
        llama = llama_bench and time_llama_cpp(llama_bench, folder / f"{name}.gguf")
        for index, context in enumerate(CONTEXTS):
            expected, label = exports[name].result()[index], f"{name} after {context}"
            theirs = peers[name, context].submit(time_rounds, partial(in_torch, "generate"))
            compiled = checked(theirs.result(), expected, f"PyTorch on {label}")
            portml = checked(ours[index], expected, f"PortML on {label}")
            rows.append(table_row(label, portml, llama[index] if llama else None, compiled))
    print(markdown(rows))

    alone(time_portml_batches, folder / "bert.onnx", provider)  # fills the kernel cache
    ours = alone(time_portml_batches, folder / "bert.onnx", provider)
    plain, expected = exporters["bert"].submit(time_batches, encode).result()
    rows = [["BERT-base, ms a batch", "PortML", "PyTorch, second pass", "Ratio"]]
    for label, own in zip(("First pass", "Second pass"), ours, strict=True):
        rows.append(table_row(label, checked(own, expected, "PortML on BERT"), plain))
    print(markdown(rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--provider", default="vulkan")
    parser.add_argument("--llama-bench", type=Path, help="from a Vulkan build of llama.cpp")
    parser.add_argument("--folder", type=Path, help="keep the exported models here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(options.folder or Path(folder), options.provider, options.llama_bench)


if __name__ == "__main__":
    main()
