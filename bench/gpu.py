"""Times PortML's GPU providers beside their peers. docs/performance-gpu.md has the method.

python bench/gpu.py models --output-dir results
"""

import argparse
import json
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import cache, partial
from pathlib import Path

import gpu_rows
import gpu_runtimes
import numpy as np
import onnxruntime
from gpu_runner import Array, Row, Runner
from models import BUILDERS, MAIN_MODELS

PROVIDERS = ["vulkan", "opencl", "d3d12"]
ROUNDS = 3
ROUND_SECONDS = 0.02


def load_pytorch(row: Row) -> Runner:
    import gpu_torch

    return gpu_torch.load_pytorch(row)


LOADERS: dict[str, Callable[[Row], Runner]] = {
    **{name: partial(gpu_runtimes.load_portml, name) for name in PROVIDERS},
    "webgpu": gpu_runtimes.load_webgpu,
    "ncnn": gpu_runtimes.load_ncnn,
    "clblast": gpu_runtimes.load_clblast,
    "pytorch": load_pytorch,
}


@dataclass
class Result:
    """One runtime on one row. Times are in milliseconds, by "host" and "resident"."""

    row: str
    float16: bool
    runtime: str
    flops: int
    device: str = ""
    failure: str = ""
    error: float = 0  # relative L2, against ONNX Runtime's float32 result on the CPU
    samples: dict[str, list[float]] = field(default_factory=dict)

    def median(self, way: str) -> float | None:
        return statistics.median(self.samples[way]) if way in self.samples else None


# Each runtime works in processes of its own, so that they load side by side and none harms another.
_runners: dict[int, Runner] = {}


def load_in_worker(runtime: str, index: int, row: Row) -> tuple[str, Array]:
    try:
        _runners[index] = LOADERS[runtime](row)
    except Exception as error:  # a peer's own exception types may not survive pickling
        raise RuntimeError(str(error).strip().split("\n")[0]) from None
    return _runners[index].device, _runners[index].output


def time_calls(run: Callable[[], object], repeats: int) -> list[float]:
    run()
    run()
    samples: list[float] = []
    deadline = time.perf_counter() + ROUND_SECONDS
    while (start := time.perf_counter()) < deadline or len(samples) < 3:
        run()
        samples.append((time.perf_counter() - start) * 1e3 / repeats)
    return samples


def time_in_worker(index: int, repeats: int) -> dict[str, list[float]]:
    runner = _runners[index]
    ways = {"host": (runner.host, 1), "resident": (runner.resident, repeats)}
    if repeats > 1:
        del ways["host"]
    return {way: time_calls(run, count) for way, (run, count) in ways.items() if run}


@cache
def worker(runtime: str, lane: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def expected_output(row: Row) -> Array:
    inputs = {
        name: array.astype(np.float32) if array.dtype.kind == "f" else array
        for name, array in row.inputs().items()
    }
    output: Array = onnxruntime.InferenceSession(row.float32_path).run(None, inputs)[0]
    return output.ravel()


def check(result: Result, loading: Future[tuple[str, Array]], expected: Array) -> None:
    try:
        result.device, output = loading.result()
    except RuntimeError as error:
        result.failure = str(error)
        return
    same_size = output.size == expected.size
    difference = np.linalg.norm(output.ravel() - expected) if same_size else np.inf
    result.error = float(difference / np.linalg.norm(expected))
    ours = result.runtime in PROVIDERS
    if not result.error <= (1e-4 if not result.float16 else 1e-2 if ours else 1e-1):
        result.failure = f"wrong result: relative error {result.error:.2g}"


def measure(rows: list[Row], runtimes: list[str], lanes: int) -> list[list[Result]]:
    """Loads everything first. The runtimes then take turns on each row, one at a time."""

    def worker_of(name: str, index: int) -> ProcessPoolExecutor:
        # PyTorch times its own kernels as it loads, so two of it would disturb each other.
        return worker(name, 0 if name == "pytorch" else index % lanes)

    loads = [
        [worker_of(name, index).submit(load_in_worker, name, index, row) for name in runtimes]
        for index, row in enumerate(rows)
    ]
    table = [[Result(row.label, row.float16, name, row.flops) for name in runtimes] for row in rows]
    for row, results, loadings in zip(rows, table, loads, strict=True):
        expected = expected_output(row)
        for result, loading in zip(results, loadings, strict=True):
            check(result, loading, expected)
    for index, (row, results) in enumerate(zip(rows, table, strict=True)):
        for result in (result for result in ROUNDS * results if not result.failure):
            try:
                timing = worker_of(result.runtime, index).submit(time_in_worker, index, row.repeats)
                for way, samples in timing.result().items():
                    result.samples.setdefault(way, []).extend(samples)
            except RuntimeError as error:
                result.failure, result.samples = str(error), {}
    return table


def markdown(lines: Iterable[list[str]]) -> str:
    header, *body = lines
    return "".join(f"| {' | '.join(line)} |\n" for line in [header, ["---"] * len(header), *body])


def row_name(result: Result) -> str:
    return f"{result.row}, float{16 if result.float16 else 32}"


def times_table(table: list[list[Result]], way: str) -> str:
    """The last column is the fastest peer's time over that of the first runtime."""
    columns = [i for i in range(len(table[0])) if any(way in row[i].samples for row in table)]
    if not columns:
        return ""
    lines = [[f"{way}, ms", *(table[0][i].runtime for i in columns), "speed-up"]]
    gains = []
    for results in table:
        times = [results[i].median(way) for i in columns]
        peers = [each.median(way) for each in results if each.runtime not in PROVIDERS]
        best = min(filter(None, peers), default=None)
        gains += (gain := [best / times[0]] if best and times[0] else [])
        cells = [f"{each:.3g}" if each else "-" for each in times]
        lines.append([row_name(results[0]), *cells, f"{gain[0]:.2f}" if gain else "-"])
    if gains:
        mean = statistics.geometric_mean(gains)
        lines.append(["geometric mean", *[""] * len(columns), f"{mean:.2f}"])
    return markdown(lines) + "\n"


def report(table: list[list[Result]]) -> str:
    results = [result for row in table for result in row]
    devices = {f"- {each.runtime}: {each.device}\n": None for each in results if each.device}
    failures = [f"- {r.runtime}, {row_name(r)}: {r.failure}\n" for r in results if r.failure]
    tables = times_table(table, "host") + times_table(table, "resident")
    return tables + "".join(devices) + "".join(failures)


def in_both_types(make: Callable[[bool], Row]) -> list[Row]:
    return [make(False), make(True)]


def model_rows(names: Iterable[str], batch: int = 1) -> list[Row]:
    return [
        row for name in names for row in in_both_types(partial(gpu_rows.model_row, name, batch))
    ]


MODEL_PEERS, PRODUCT_PEERS = ["webgpu", "ncnn", "pytorch"], ["clblast", "pytorch"]
SUITES: dict[str, tuple[Callable[[], list[Row]], list[str]]] = {
    "models": (lambda: model_rows(MAIN_MODELS) + model_rows(["resnet50"], 32), MODEL_PEERS),
    "further": (lambda: model_rows(n for n in BUILDERS if n not in MAIN_MODELS), MODEL_PEERS),
    "large-product": (
        lambda: in_both_types(partial(gpu_rows.product_row, (4096, 4096, 4096), False)),
        PRODUCT_PEERS,
    ),
    "model-products": (gpu_rows.model_product_rows, PRODUCT_PEERS),
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Times PortML's GPU providers beside their peers.")
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--runtimes", nargs="+", choices=LOADERS, help="default: all that apply")
    parser.add_argument("--rows", default="", help="only those whose label holds this text")
    parser.add_argument("--lanes", type=int, default=2, help="processes for each runtime")
    parser.add_argument("--output-dir", type=Path, help="for SUITE.md and SUITE.json")
    options = parser.parse_args()
    make_rows, peers = SUITES[options.suite]
    rows = [row for row in make_rows() if options.rows in row.label]
    if not rows:
        parser.error(f"no row of {options.suite} is called {options.rows!r}")
    table = measure(rows, options.runtimes or PROVIDERS + peers, options.lanes)
    print(report(table))
    if options.output_dir:
        options.output_dir.mkdir(parents=True, exist_ok=True)
        stem = options.output_dir / options.suite
        stem.with_suffix(".md").write_text(report(table))
        results = [asdict(result) for row in table for result in row]
        stem.with_suffix(".json").write_text(json.dumps({"version": 1, "results": results}))


if __name__ == "__main__":
    main()
