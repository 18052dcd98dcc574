"""Times whole jobs on fresh inputs, in PortML, its plugin and its peers.

Each runtime has a process of its own. In a round they take turns at the same requests, which none
has seen before, so the times include whatever new sizes cost. Every timed result is checked.
"""

import argparse
import math
import statistics
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from cpu_sessions import Inputs, OpenVino, Ours, Theirs
from exporters import exported, models_folder
from harness import PLUGIN, PROVIDERS, WRONG_RESULT, Array, Result, wait_until_idle, worker
from report import cell, markdown, report

REFERENCE = "onnxruntime"
TURN_SECONDS = 0.15
Answer = list[Array]


class Model(Protocol):
    device: str
    inputs: dict[str, Any]
    outputs: list[str]

    def run(self, inputs: Inputs) -> Answer: ...

    def run_resident(self, inputs: Inputs) -> list[Any]: ...


Opener = Callable[..., Model]  # takes a path, and `shapes` if the inputs' never change


class Workload(ABC):
    """What a user does with a model. A copy is sent to each runtime, and opened there."""

    varies = False  # whether its requests differ in size, so that their mean counts, not the median
    warm_up = 2  # requests that are checked but not timed
    is_timed = True
    tolerance = 1e-4
    reduced_precision = False  # for PortML

    def __init__(self, label: str, *exports: str) -> None:
        self.label, self.exports = label, exports
        self.folder = models_folder() / exports[0]

    def open(self, opener: Opener) -> Model:
        self.model = opener(self.folder / "model.onnx")
        return self.model

    @abstractmethod
    def request(self, index: int) -> Inputs:
        """The same in every process. Making it is not timed."""

    def serve(self, request: Inputs) -> Answer:
        return self.model.run(request)

    def error(self, found: list[Answer], reference: list[Answer]) -> float:
        """Given the answers to all requests, and ONNX Runtime's."""
        return max(map(distance, sum(found, []), sum(reference, [])))

    def is_right(self, found: list[Answer], reference: list[Answer]) -> bool:
        return self.error(found, reference) <= self.tolerance


def distance(found: Array, wanted: Array) -> float:
    """Relative L2, and never NaN."""
    if found.shape != wanted.shape or not np.isfinite(found).all():
        return math.inf
    wanted = wanted.astype(np.float64)
    return float(np.linalg.norm(found - wanted) / (np.linalg.norm(wanted) or 1))


def open_model(
    runtime: str, threads: int, reduced: bool, path: Path, shapes: Inputs | None = None
) -> Model:
    if runtime in PROVIDERS:
        return Ours(path, threads, runtime, reduced)
    if runtime == "openvino":
        return OpenVino(path, threads, shapes)
    return Theirs(path, threads, "PortML" if runtime == PLUGIN else None, reduced)


_opened: list[Workload] = []  # in a runtime's process
_crashes = Counter[str]()  # by runtime; each takes a new process


def open_in_worker(workload: Workload, runtime: str, threads: int) -> str:
    _opened[:] = [workload]
    return workload.open(partial(open_model, runtime, threads, workload.reduced_precision)).device


def serve_in_worker(indices: range) -> tuple[list[float], list[Answer]]:
    times, answers = [], []
    for request in [_opened[0].request(index) for index in indices]:
        start = time.perf_counter()
        answers.append(_opened[0].serve(request))
        times.append((time.perf_counter() - start) * 1e3)
    wait_until_idle()
    return times, answers


def with_plain_errors(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:  # a peer's own exception types may not survive pickling
        raise RuntimeError(" ".join(str(error).split())[:600] or repr(error)) from None


def call(result: Result, function: Callable[..., Any], *arguments: Any) -> Any:
    """In the result's runtime. Gives None once that has failed."""
    if result.failure:
        return None
    try:
        return (
            worker(result.runtime, _crashes[result.runtime])
            .submit(with_plain_errors, function, *arguments)
            .result()
        )
    except RuntimeError as error:
        _crashes[result.runtime] += isinstance(error, BrokenProcessPool)
        result.failure = str(error)
        return None


def compare(workload: Workload, runtimes: Sequence[str], threads: int, rounds: int) -> list[Result]:
    results = {name: Result(workload.label, False, name, 0) for name in runtimes}
    times: dict[str, list[float]] = {name: [] for name in runtimes}
    answers: dict[str, list[Answer]] = {name: [] for name in runtimes}

    def take_turns(count: int) -> None:
        indices = range(len(times[REFERENCE]), len(times[REFERENCE]) + count)
        for name, result in results.items():
            if served := call(result, serve_in_worker, indices):
                times[name] += served[0]
                answers[name] += served[1]
        if failure := results[REFERENCE].failure:
            raise SystemExit(f"ONNX Runtime cannot run {workload.label}: {failure}")

    for name, result in results.items():
        result.device = call(result, open_in_worker, workload, name, threads) or ""
    take_turns(workload.warm_up)
    for _ in range(rounds if workload.is_timed else 0):
        take_turns(math.ceil(TURN_SECONDS * 1e3 / min(times[REFERENCE])))
    for name, result in results.items():
        if result.failure:
            continue
        result.error = workload.error(answers[name], answers[REFERENCE])
        if result.is_ours() and not workload.is_right(answers[name], answers[REFERENCE]):
            result.failure = f"{WRONG_RESULT}: error {result.error:.3g}"
        elif timed := times[name][workload.warm_up :]:
            result.samples["host"] = [statistics.mean(timed)] if workload.varies else timed
    return list(results.values())


def errors_table(title: str, table: list[list[Result]]) -> str:
    lines = [[row[0].row, *(cell(each.error, ".3g") for each in row)] for row in table]
    return markdown([[title, *(each.runtime for each in table[0])], *lines])


def option_parser(description: str, peers: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("rows", nargs="*", help="only those whose label holds one of these")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="a table for each")
    parser.add_argument(
        "--runtimes",
        nargs="+",
        choices=[*PROVIDERS, PLUGIN, *peers],
        default=["cpu", PLUGIN, *peers],
        help="ratios are for the first; ONNX Runtime always runs",
    )
    parser.add_argument("--rounds", type=int, default=5, help="with 0, results are only checked")
    parser.add_argument("--jobs", type=int, default=1, help="exports that run at once")
    return parser


def prepare(workloads: Sequence[Workload], options: argparse.Namespace) -> list[Workload]:
    """Those that the options choose, with their models exported."""
    words = [word.lower() for word in options.rows or [""]]
    chosen = [each for each in workloads if any(word in each.label.lower() for word in words)]
    if not chosen:
        raise SystemExit(f"the rows are: {'; '.join(each.label for each in workloads)}")
    exported([name for each in chosen for name in each.exports], options.jobs)
    options.runtimes = list(dict.fromkeys([*options.runtimes, REFERENCE]))
    return chosen


def run_all(workloads: Sequence[Workload], error_title: str, options: argparse.Namespace) -> bool:
    """Prints the tables. Returns whether PortML ran everything, and rightly."""
    passed = True
    for threads in options.threads:
        table = [compare(each, options.runtimes, threads, options.rounds) for each in workloads]
        print(f"## Threads: {threads}\n\n{report(table)}\n{errors_table(error_title, table)}")
        passed &= not any(each.is_ours() and each.failure for row in table for each in row)
    return passed
