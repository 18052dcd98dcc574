"""What the GPU benchmark runs, and what a runtime hands it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Row:
    """An ONNX file with one output. A resident run executes it `repeats` times, then waits."""

    label: str
    float16: bool
    path: Path
    inputs: Callable[[], dict[str, Array]]
    float32_path: Path  # the same model, for runtimes that narrow it themselves
    repeats: int = 1
    flops: int = 0


@dataclass
class Runner:
    """A loaded row. Each way of running it returns when the device is done."""

    device: str
    output: Array
    host: Callable[[], object] | None = None  # from host input to host output
    resident: Callable[[], object] | None = None  # with input and output on the device
    keeps: object = None  # what must live as long
