"""What a model costs before it runs steadily: loading, memory, and each new sequence length."""

import importlib
import multiprocessing
import statistics
import time
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import Array, Loader, Row
from report import cell, markdown

MODELS = ["resnet50", "minilm"]
NEW_LENGTHS = [64, 200]
MEASURES = [
    "load and first result, ms",
    "peak memory added, MB",
    "first result at a new length, ms",
    f"memory added by {len(NEW_LENGTHS)} new lengths, MB",
]


def resident_megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def start_up(runtime: str, load: Loader, row: Row, inputs: dict[str, Array]) -> list[float]:
    """The MEASURES, as far as they apply. Imports are not counted."""
    importlib.import_module("portml" if runtime == "cpu" else runtime)
    before, start = resident_megabytes("VmRSS"), time.perf_counter()
    runner = load(replace(row, inputs=inputs.copy))
    figures = [(time.perf_counter() - start) * 1e3, resident_megabytes("VmHWM") - before]
    if not runner.infer or "token_type_ids" not in inputs:  # only the published MiniLM varies
        return figures
    before, start = resident_megabytes("VmRSS"), time.perf_counter()
    for length in NEW_LENGTHS:
        runner.infer({name: np.resize(x, (len(x), length)) for name, x in inputs.items()})
    each = (time.perf_counter() - start) * 1e3 / len(NEW_LENGTHS)
    return [*figures, each, resident_megabytes("VmRSS") - before]


def start_up_afresh(runtime: str, load: Loader, row: Row) -> list[float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(start_up, runtime, load, row, row.inputs()).result()


def report(rows: list[Row], runtimes: Mapping[str, Loader], rounds: int) -> str:
    lines = [["", *runtimes]]
    for row in rows:
        turns = [[start_up_afresh(*each, row) for each in runtimes.items()] for _ in range(rounds)]
        for index, measure in enumerate(MEASURES):
            medians = [
                statistics.median(each[index] for each in runs) if runs[0][index:] else None
                for runs in zip(*turns, strict=True)
            ]
            if any(medians):
                lines.append([f"{row.label}: {measure}", *(cell(each, ".3g") for each in medians)])
    return markdown(lines)
