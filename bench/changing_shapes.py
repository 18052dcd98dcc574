"""Shapes that change, loops and concurrent requests: PortML beside ONNX Runtime on the CPU.

    PYTHONPATH=build/python python bench/changing_shapes.py generation --threads 1

It prints a Markdown table for each suite. docs/performance.md has the method.
"""

import argparse
import json
import multiprocessing
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from cpu_sessions import Ours, Session, Theirs
from cpu_startup import resident_megabytes
from harness import Array, time_calls
from huggingface_hub import hf_hub_download
from models import model_path
from report import cell, markdown
from text_models import encoder_inputs, prose
from tokenizers import Tokenizer

ROOT = Path(__file__).resolve().parents[1]
TOLERANCE = 1e-4  # relative L2, against ONNX Runtime
CACHE_BYTES = 30 * 2 * 3 * 64 * 4  # of each token: layers, key and value, heads, width
Opener = Callable[[Path, int], Session]
Table = Iterator[list[str]]

# How each is opened, and whether its cache stays in the runtime. The first is the reference.
GENERATORS: dict[str, tuple[Opener, bool]] = {
    "ONNX Runtime": (Theirs, True),
    "resident": (Ours, True),
    "NumPy": (Ours, False),
    "plugin": (partial(Theirs, plugin="PortML"), False),
    "plugin, bound": (partial(Theirs, plugin="PortMLResident"), True),
}


@dataclass
class Outcome:
    times: list[float]  # in ms
    results: list[Array]
    megabytes: float = 0  # the peak that opening and running the model added
    compilations: int | None = None


Work = Callable[[Session], Outcome]


def open_and_work(opener: Opener, path: Path, threads: int, work: Work) -> Outcome:
    before = resident_megabytes("VmRSS")
    session = opener(path, threads)
    outcome = work(session)
    outcome.megabytes = resident_megabytes("VmHWM") - before
    outcome.compilations = session.count_compilations()
    return outcome


def alone(opener: Opener, path: Path, threads: int, work: Work) -> Outcome:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(open_and_work, opener, path, threads, work).result()


def check(outcome: Outcome, reference: Outcome) -> None:
    for found, wanted in zip(outcome.results, reference.results, strict=True):
        error = np.linalg.norm(found - wanted) / np.linalg.norm(wanted)
        if not error <= TOLERANCE:
            raise SystemExit(f"PortML is off by {error:.3g}")


def both(path: Path, threads: int, work: Work) -> tuple[Outcome, Outcome]:
    ours, theirs = (alone(opener, path, threads, work) for opener in (Ours, Theirs))
    check(ours, theirs)
    return ours, theirs


def compared(ours: float, theirs: float) -> list[str]:
    return [cell(ours, ".4g"), cell(theirs, ".4g"), cell(theirs / ours, ".2f")]


def milliseconds_since(start: float) -> float:
    return (time.perf_counter() - start) * 1e3


def generate(folder: Path, prompt: Array, count: int, resident: bool, session: Session) -> Outcome:
    """Greedy. The times are the prompt's and then each token's, compilations included."""
    pasts = [name.replace("present", "past_key_values") for name in session.outputs[1:]]
    _, heads, _, width = session.inputs[pasts[0]]
    if (config := folder / "genai_config.json").exists():
        width = json.loads(config.read_text())["model"]["decoder"]["head_size"]
    shape: Any = [1, heads, 0, width]
    cache: list[Any] = [np.zeros(shape, np.float32) for _ in pasts]
    if config.exists() and isinstance(session, Theirs) and not session.plugin:
        shape[2] = prompt.size + count  # one buffer for past and present, as genai runs it
        cache = [onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros(shape, "f4")) for _ in pasts]
        session.in_place = dict(zip(session.outputs[1:], cache, strict=True))
    outcome, tokens = Outcome([], []), prompt
    for end in range(prompt.size, prompt.size + count + 1):
        start = time.perf_counter()
        known = dict(zip(pasts, cache, strict=True))
        known["input_ids"], known["attention_mask"] = tokens, np.ones((1, end), np.int64)
        known["position_ids"] = np.arange(end - tokens.size, end)[None]
        run = session.run_resident if resident else session.run
        logits, *cache = run({name: known[name] for name in session.inputs})
        logits = logits[0, -1].copy()
        tokens = logits.argmax().reshape(1, 1)
        outcome.times.append(milliseconds_since(start))
        outcome.results.append(logits)
    return outcome


def memory_bandwidth(threads: int, build: Path) -> float:
    program = build / "bin/bench_read_memory"
    readers = [subprocess.Popen(program, stdout=subprocess.PIPE) for _ in range(threads)]
    return sum(float(reader.communicate()[0]) for reader in readers)


def generation(options: argparse.Namespace, _: Path) -> Table:
    names = [f"smol-{exporter}" for exporter in options.exporters]
    folders = subprocess.check_output(
        [ROOT / "scripts/export-models", *names], text=True
    ).splitlines()
    tokenizer = hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")
    text = "<|im_start|>user\n" + " ".join(prose())
    prompt = np.array([Tokenizer.from_file(tokenizer).encode(text).ids[: options.prompt]])
    figures = ["First token, ms", "ms a token", "Ratio", "Median", "Of bandwidth", "Peak MB"]
    yield ["Export", "Threads", "Runtime", *figures, "Compilations"]
    for threads in options.threads:
        bandwidth = memory_bandwidth(threads, options.build)
        yield ["", str(threads), f"A read loop: {bandwidth / 1e9:.1f} GB/s", *7 * [""]]
        for exporter, folder in zip(options.exporters, map(Path, folders), strict=True):
            read = sum(file.stat().st_size for file in folder.glob("model.onnx*"))
            read += CACHE_BYTES * (options.prompt + options.tokens // 2)
            reference = None
            for name in ["ONNX Runtime", *options.ways]:
                opener, resident = GENERATORS[name]
                work = partial(generate, folder, prompt, options.tokens, resident)
                outcome = alone(opener, folder / "model.onnx", threads, work)
                check(outcome, reference := reference or outcome)
                first, *later = outcome.times
                median = statistics.median(later)
                yield [
                    exporter,
                    str(threads),
                    name,
                    f"{first:.0f}",
                    f"{statistics.mean(later):.1f}",
                    f"{sum(reference.times[1:]) / sum(later):.2f}",
                    f"{median:.1f}",
                    f"{read / median * 1e3 / bandwidth:.0%}",
                    f"{outcome.megabytes:.0f}",
                    cell(outcome.compilations, "d"),
                ]


def encode_twice(requests: list[Array], session: Session) -> Outcome:
    """The mean time of a request in each pass. One that is not timed loads the weights."""
    inputs, outcome = [encoder_inputs(ids) for ids in requests], Outcome([], [])
    session.run(inputs[0])
    for _ in range(2):
        start = time.perf_counter()
        outcome.results += [session.run(each)[0][0, 0].copy() for each in inputs]
        outcome.times.append(milliseconds_since(start) / len(inputs))
    return outcome


def sentences(options: argparse.Namespace, _: Path) -> Table:
    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    tokenizer.no_padding()
    natural = [np.array([tokenizer.encode(each).ids]) for each in prose()[: options.sentences]]
    lengths = [ids.size for ids in natural]
    mean = round(statistics.mean(lengths))
    fixed = [np.resize(ids, (1, mean)) for ids in natural[::2]]
    header = ["PortML", "ONNX Runtime", "Ratio", "Of the fixed ratio", "Compilations"]
    yield ["MiniLM, ms a sentence", "Threads", *header]
    for threads in options.threads:
        steady, varied = (
            both(model_path("minilm"), threads, partial(encode_twice, requests))
            for requests in (fixed, natural)
        )
        span = f"{len(natural)} of {min(lengths)} to {max(lengths)} tokens"
        lead = steady[1].times[1] / steady[0].times[1]
        for label, (ours, theirs), turn in (
            (f"Always {mean} tokens", steady, 1),
            (f"{span}, first pass", varied, 0),
            ("Second pass", varied, 1),
        ):
            times = ours.times[turn], theirs.times[turn]
            share = f"{times[1] / times[0] / lead:.0%}"
            yield [label, str(threads), *compared(*times), share, str(ours.compilations)]


def save_model(path: Path, graph: str, **weights: Array) -> Path:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in weights.items())
    onnx.save(model, path)
    return path


def filter_photos(height: int, session: Session) -> Outcome:
    random, outcome = np.random.default_rng(0), Outcome([], [])
    for width in random.permutation(20) * 2 + height * 4 // 3:
        photo = random.random((1, 3, height, width), np.float32)
        start = time.perf_counter()
        outcome.results.append(session.run({"x": photo})[0][..., ::37, -9:].copy())
        outcome.times.append(milliseconds_since(start))
    return outcome


def photos(options: argparse.Namespace, scratch: Path) -> Table:
    graph = """g (float[1,3,H,W] x) => (float[1,3,H,W] y) {
        a = Conv<pads = [1,1,1,1]>(x, first) b = Relu(a)
        c = Conv<pads = [1,1,1,1]>(b, second) d = Relu(c)
        y = Conv<pads = [1,1,1,1]>(d, third)
    }"""
    random, sizes = (
        np.random.default_rng(0),
        {"first": (32, 3), "second": (32, 32), "third": (3, 32)},
    )
    weights = {name: random.standard_normal((*s, 3, 3), np.float32) for name, s in sizes.items()}
    path = save_model(scratch / "photos.onnx", graph, **weights)
    ours, theirs = both(path, max(options.threads), partial(filter_photos, options.height))
    yield [f"20 photos of height {options.height}", "PortML", "ONNX Runtime", "Ratio"]
    yield ["Peak MB", *compared(ours.megabytes, theirs.megabytes)]
    yield ["ms a photo", *compared(statistics.mean(ours.times), statistics.mean(theirs.times))]


def count_down(counts: list[int], session: Session) -> Outcome:
    outcome = Outcome([], [])
    for count in counts:
        inputs = {"x": np.arange(16, dtype=np.float32), "count": np.array(count, np.float32)}
        outcome.times.append(statistics.median(time_calls(partial(session.run, inputs), 1, 0.3)))
        outcome.results += session.run(inputs)
    return outcome


def loops(options: argparse.Namespace, scratch: Path) -> Table:
    graph = """g (float[16] x, float count) => (float[16] y) <bool yes = {1}> {
        left, y = Loop("", yes, count, x) <body = b (int64 i, bool on, float n, float[16] v)
            => (bool more, float m, float[16] w) <float one = {1}, float zero = {0}> {
            m = Sub(n, one) more = Greater(m, zero) w = Add(v, x)
        }>
    }"""
    counts = [options.steps // 10, options.steps]
    ours, theirs = both(save_model(scratch / "loop.onnx", graph), 1, partial(count_down, counts))
    yield ["A Loop that data ends, ms", "PortML", "ONNX Runtime", "Ratio"]
    for count, *times in zip(counts, ours.times, theirs.times, strict=True):
        yield [f"{count:,} steps", *compared(*times)]


def share_and_cancel(batch: int, session: Session) -> Outcome:
    random = np.random.default_rng(0)
    small, large = (
        encoder_inputs(random.integers(1000, 30000, shape)) for shape in ((1, 16), (batch, 256))
    )
    large_ms = statistics.median(time_calls(partial(session.run, large), 1, 0))
    by_itself, beside, cancelled = time_calls(partial(session.run, small), 1, 0.5), [], []
    with ThreadPoolExecutor(1) as pool:
        for _ in range(3):
            running = pool.submit(session.run, large)
            time.sleep(large_ms / 1e4)
            while not running.done():
                start = time.perf_counter()
                result = session.run(small)[0]
                beside.append(milliseconds_since(start))
                time.sleep(large_ms / 2e4)
        finished = running.result()[0][-1]
        for fraction in (0.1, 0.2, 0.3, 0.4, 0.5):
            running = pool.submit(session.run, large)
            time.sleep(fraction * large_ms / 1e3)
            start = time.perf_counter()
            session.cancel()
            if running.exception():
                cancelled.append(milliseconds_since(start))
    times = [large_ms, *map(statistics.median, (by_itself, beside)), max(beside), max(cancelled)]
    return Outcome(times, [result, finished, session.run(small)[0]])


def sharing(options: argparse.Namespace, _: Path) -> Table:
    threads = max(options.threads)
    ours, theirs = both(model_path("minilm"), threads, partial(share_and_cancel, options.batch))
    labels = [f"{options.batch} × 256 tokens", "16 tokens alone", "16 tokens beside the large run"]
    labels += ["The same, at worst", "A cancelled large run returns, at worst"]
    yield [f"MiniLM with threads={threads}, ms", "PortML", "ONNX Runtime", "Ratio"]
    for label, *times in zip(labels, ours.times, theirs.times, strict=True):
        yield [label, *compared(*times)]


SUITES = {suite.__name__: suite for suite in (generation, sentences, photos, loops, sharing)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES)}; default: all")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    exporters, ways = ["optimum", "torch", "genai"], list(GENERATORS)[1:]
    parser.add_argument("--exporters", nargs="+", choices=exporters, default=exporters)
    parser.add_argument("--ways", nargs="+", choices=ways, default=ways)
    sizes = {"prompt": 512, "tokens": 128, "sentences": 400, "height": 600, "steps": 100_000}
    for name, size in (sizes | {"batch": 16}).items():
        parser.add_argument(f"--{name}", type=int, default=size, help=f"default: {size}")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="has the read loop")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.suites or SUITES:
            print(f"## {name}\n\n{markdown(SUITES[name](options, Path(scratch)))}", flush=True)


if __name__ == "__main__":
    main()
