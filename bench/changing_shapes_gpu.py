"""Generating tokens, and BERT on batches of natural sizes: PortML beside its peers on a GPU.

    python bench/changing_shapes_gpu.py --llama-bench /path/to/llama-bench [--suites int4]

It needs PyTorch with CUDA, transformers 5 and, for llama.cpp, the package gguf. Weights are random.
Models are exported and compiled side by side; then each runtime is timed alone.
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
from built_decoders import write_built_decoder
from harness import Array
from report import cell, markdown
from text_models import DECODERS, TOKENS, UNTIMED, Decoder, bert_batches, tokens_for, write_gguf

CONTEXTS = (128, 2048)
PROMPT = 512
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


def start_text(session: Any, decoder: Decoder, tokens: Array) -> Callable[[int, int], Any]:
    """Returns a function that reads the next range of the tokens, and gives their logits."""
    mask, positions = np.ones_like(tokens), np.arange(tokens.size)[None]
    names = [port.name for port in session.inputs if port.name.startswith("past")]
    takes_positions = any(port.name == "position_ids" for port in session.inputs)
    cache = [np.zeros((1, decoder.key_heads, 0, decoder.head_width), np.float16) for _ in names]

    def step(first: int, end: int) -> Any:
        inputs: dict[str, Any] = dict(zip(names, cache, strict=True))
        inputs["input_ids"] = tokens[:, first:end]
        inputs["attention_mask"] = mask[:, :end]
        if takes_positions:
            inputs["position_ids"] = positions[:, first:end]
        to_host = ["logits"] if end - first == 1 else []
        logits, *cache[:] = session.run(inputs, resident=True, to_host=to_host)
        return logits

    return step


def generate_with_portml(session: Any, decoder: Decoder, context: int) -> Timing:
    """Reads the prompt and a few tokens, and then times the rest."""
    tokens = tokens_for(decoder, context)
    step = start_text(session, decoder, tokens)
    step(0, context)
    for position in range(context, context + UNTIMED):
        step(position, position + 1)
    start = time.perf_counter()
    for position in range(context + UNTIMED, tokens.size):
        logits = step(position, position + 1)
    return (time.perf_counter() - start) * 1e3 / TOKENS, logits


def read_prompt_with_portml(session: Any, decoder: Decoder) -> Timing:
    step = start_text(session, decoder, tokens_for(decoder, PROMPT - UNTIMED - TOKENS))
    start = time.perf_counter()
    logits = step(0, PROMPT)[0, -1]
    return (time.perf_counter() - start) * 1e3, logits


def time_portml(path: Path, provider: str, decoder: Decoder) -> list[Timing]:
    """A token after each context, and then the prompt."""
    import portml

    session = portml.Session(path, providers=[provider])
    rounds = [partial(generate_with_portml, session, decoder, each) for each in CONTEXTS]
    return [
        time_rounds(each) for each in (*rounds, partial(read_prompt_with_portml, session, decoder))
    ]


def time_llama_cpp(program: Path, path: Path) -> list[float]:
    """As time_portml, with the better of its two kinds of attention."""

    def least_times(prompt: int, count: int, depths: tuple[int, ...]) -> list[float]:
        sizes = ["-p", str(prompt), "-n", str(count), "-d", ",".join(map(str, depths)), "-r", "9"]
        command = [str(program), "-m", str(path), *sizes, "-ngl", "99", "-fa", "0,1", "-o", "json"]
        rows = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        times = [(row["n_depth"], statistics.median(row["samples_ns"]) / 1e6) for row in rows]
        return [min(ms for depth, ms in times if depth == each) for each in depths]

    return [ms / TOKENS for ms in least_times(0, TOKENS, CONTEXTS)] + least_times(PROMPT, 0, (0,))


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


def measure_int4(folder: Path, provider: str, llama_bench: Path | None) -> None:
    """The 1B shape with 4-bit weights, beside the same weights in float16."""
    decoder, paths = DECODERS["1B"], [folder / f"1B-{form}.onnx" for form in ("int4", "float16")]
    contexts = (*CONTEXTS, PROMPT - UNTIMED - TOKENS)
    with ProcessPoolExecutor(3, multiprocessing.get_context("spawn")) as pool:
        reference = pool.submit(in_torch, "built_logits", decoder, contexts)
        written = pool.map(partial(write_built_decoder, decoder), paths, (True, False))
        if llama_bench:
            write_gguf(decoder, folder / "1B-Q4_0.gguf", quantized=True)
        list(written)

    narrow, wide = (alone(time_portml, path, provider, decoder) for path in paths)
    llama = llama_bench and time_llama_cpp(llama_bench, folder / "1B-Q4_0.gguf")
    rows = [["1B, ms", "PortML int4", "llama.cpp Q4_0", "PortML float16", "Ratio", "Ratio"]]
    labels = [*(f"A token after {each}" for each in CONTEXTS), f"A prompt of {PROMPT}"]
    for index, (label, expected) in enumerate(zip(labels, reference.result(), strict=True)):
        int4 = checked(narrow[index], expected, f"{label}, int4")
        float16 = checked(wide[index], expected, f"{label}, float16")
        rows.append(table_row(label, int4, llama[index] if llama else None, float16))
    print(markdown(rows))


def measure_float16(folder: Path, provider: str, llama_bench: Path | None) -> None:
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
    suites = {"float16": measure_float16, "int4": measure_int4}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=suites, default=list(suites))
    parser.add_argument("--provider", default="vulkan")
    parser.add_argument("--llama-bench", type=Path, help="from a Vulkan build of llama.cpp")
    parser.add_argument("--folder", type=Path, help="keep the exported models here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for suite in options.suites:
            suites[suite](options.folder or Path(folder), options.provider, options.llama_bench)


if __name__ == "__main__":
    main()
