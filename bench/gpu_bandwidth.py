"""Times operators on tensors far larger than any cache, as a share of the speed of a copy.

python bench/gpu_bandwidth.py --runtimes vulkan pytorch
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from harness import Result, measure
from operator_cases import Tensor
from operators import LOADERS, cases, leaves, make_row
from report import cell, markdown

FAMILY = "bandwidth"


def moved_bytes(label: str) -> int:
    """Each input is read once. Only a reduction's output is smaller than its first input."""
    case, dtype = cases(FAMILY)[label]
    counts = [int(np.prod(each.shape)) for each in leaves(case.node) if isinstance(each, Tensor)]
    written = 0 if case.node.operator.startswith(("Reduce", "Arg")) else counts[0]
    return (sum(counts) + written) * np.dtype(dtype).itemsize


def gigabytes_per_second(result: Result) -> float | None:
    milliseconds = result.median("resident")
    return moved_bytes(result.row) / milliseconds / 1e6 if milliseconds else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runtimes", nargs="+", choices=LOADERS, default=["vulkan", "pytorch"])
    parser.add_argument("--rounds", type=int, default=3, help="turns that each runtime takes")
    parser.add_argument("--lanes", type=int, default=1, help="processes for each runtime")
    options = parser.parse_args(namespace=argparse.Namespace(threads=0))
    with tempfile.TemporaryDirectory() as folder:
        rows = [make_row(FAMILY, label, Path(folder), options) for label in cases(FAMILY)]
        loaders = {name: LOADERS[name] for name in options.runtimes}
        table = measure(rows, loaders, options.rounds, options.lanes)

    copies = [each for row in table for each in row if each.row.startswith("Copy")]
    best_copy = max(gigabytes_per_second(each) or 0 for each in copies)
    lines = [["GB/s", *options.runtimes, f"{options.runtimes[0]} / fastest copy"]]
    for row in table:
        speeds = [gigabytes_per_second(each) for each in row]
        share = cell(speeds[0] and speeds[0] / best_copy, ".2f")
        lines.append([row[0].row, *(cell(speed, ".0f") for speed in speeds), share])
    print(markdown(lines))
    failures = [each for row in table for each in row if each.failure]
    for each in failures:
        print(f"- {each.runtime}, {each.row}: {each.failure}")
    if any(each.is_our_fault() for each in failures):
        raise SystemExit("PortML gave a wrong result")


if __name__ == "__main__":
    main()
