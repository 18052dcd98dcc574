"""Loads rows into runtimes, checks their outputs, and times them in turns."""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

Array = NDArray[Any]
PROVIDERS = ("cpu", "vulkan", "opencl", "d3d12")  # PortML goes by the name of its provider
PLUGIN = "plugin"  # PortML inside ONNX Runtime
WRONG_RESULT = "wrong result"


@dataclass(frozen=True)
class Row:
    """An ONNX file with one output. A resident run executes it `repeats` times, then waits."""

    label: str
    float16: bool
    path: Path
    inputs: Callable[[], dict[str, Array]]
    float32_path: Path  # the same model, for runtimes that narrow it themselves
    repeats: int = 1
    turn_seconds: float = 0.2  # long enough for threads and clocks to settle
    flops: int = 0
    threads: int = 0  # on the CPU


@dataclass
class Runner:
    """A loaded row. Each way of running it returns when the device is done."""

    device: str
    output: Array
    host: Callable[[], object] | None = None  # from host input to host output
    resident: Callable[[], object] | None = None  # with input and output on the device
    infer: Callable[[dict[str, Array]], object] | None = None  # on inputs of other sizes
    keeps: object = None  # what must live as long
    # For a runtime that waits after every execution, whose `resident` therefore makes only one: the
    # time on the device, which stands for each further one.
    kernel_ms: Callable[[], float] | None = None


Loader = Callable[[Row], Runner]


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

    def is_ours(self) -> bool:
        return self.runtime in (*PROVIDERS, PLUGIN)

    def is_our_fault(self) -> bool:
        return self.is_ours() and self.failure.startswith(WRONG_RESULT)

    def median(self, way: str) -> float | None:
        return statistics.median(self.samples[way]) if way in self.samples else None


# Each runtime works in processes of its own, so that they load side by side and none harms another.
_runners: dict[int, Runner] = {}


def load_in_worker(load: Loader, index: int, row: Row) -> tuple[str, Array]:
    try:
        _runners[index] = load(row)
    except Exception as error:  # a peer's own exception types may not survive pickling
        raise RuntimeError(str(error).strip().split("\n")[0]) from None
    return _runners[index].device, _runners[index].output


def time_calls(run: Callable[[], object], repeats: int, seconds: float) -> list[float]:
    run()
    run()
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(samples) < 3:
        run()
        samples.append((time.perf_counter() - start) * 1e3 / repeats)
    return samples


def wait_until_idle() -> None:
    """Threads that spin after a run would slow the runtime whose turn is next."""
    for _ in range(50):
        start = time.process_time()
        time.sleep(0.005)
        if time.process_time() - start < 0.001:
            return


def time_in_worker(index: int, repeats: int, seconds: float) -> dict[str, list[float]]:
    runner = _runners[index]
    ways = {"host": (runner.host, 1), "resident": (runner.resident, repeats)}
    if repeats > 1:
        del ways["host"]
    samples = {way: time_calls(run, count, seconds) for way, (run, count) in ways.items() if run}
    if runner.kernel_ms:
        further = statistics.median(runner.kernel_ms() for _ in range(repeats))
        samples["resident"] = [ms + further * (1 - 1 / repeats) for ms in samples["resident"]]
    wait_until_idle()
    return samples


@cache
def worker(runtime: str, lane: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def expected_output(row: Row) -> Array:
    inputs = {
        name: array.astype(np.float32) if array.dtype.kind == "f" else array
        for name, array in row.inputs().items()
    }
    output: Array = onnxruntime.InferenceSession(row.float32_path).run(None, inputs)[0]
    return output.ravel().astype(np.float64)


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
        result.failure = f"{WRONG_RESULT}: relative error {result.error:.2g}"


def measure(
    rows: list[Row], runtimes: Mapping[str, Loader], rounds: int, lanes: int
) -> list[list[Result]]:
    """Loads everything first. The runtimes then take turns on each row, one at a time."""

    def worker_of(name: str, index: int) -> ProcessPoolExecutor:
        # PyTorch times its own kernels as it loads, so two of it would disturb each other.
        return worker(name, 0 if name == "pytorch" else index % lanes)

    loads = [
        [
            worker_of(name, index).submit(load_in_worker, load, index, row)
            for name, load in runtimes.items()
        ]
        for index, row in enumerate(rows)
    ]
    table = [[Result(row.label, row.float16, name, row.flops) for name in runtimes] for row in rows]
    for row, results, loadings in zip(rows, table, loads, strict=True):
        expected = expected_output(row)
        for result, loading in zip(results, loadings, strict=True):
            check(result, loading, expected)
    for index, (row, results) in enumerate(zip(rows, table, strict=True)):
        for result in (result for result in rounds * results if not result.failure):
            try:
                timing = worker_of(result.runtime, index).submit(
                    time_in_worker, index, row.repeats, row.turn_seconds
                )
                for way, samples in timing.result().items():
                    result.samples.setdefault(way, []).extend(samples)
            except RuntimeError as error:
                result.failure, result.samples = str(error), {}
    return table
