"""Running ONNX models."""

import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from numpy.typing import ArrayLike

from . import _native
from ._device import Device, PathLike, execution_flags
from ._errors import InvalidArgumentError
from ._lock import ForkSafeLock
from ._ports import Array, Port, arrays_for


@dataclass(frozen=True)
class Route:
    """Where one PortML operator runs, and why. Its name is that of the node it came from."""

    name: str
    operator: str
    provider: str
    reason: str


@dataclass(frozen=True)
class Explanation:
    routes: list[Route]
    specialized_inputs: list[str]  # those whose values, and not only shapes, are compiled in


class Session:
    """An ONNX model on a device. Threads may share a session; their runs take turns.

    `providers` and `threads` make a Device, or `device` gives one. `outputs` names values to give
    in place of the model's outputs. The model is compiled when it first meets a set of input
    shapes, and the last `variant_limit` such variants are kept, sharing their weights.
    `map_files` uses the model's files in place of a snapshot, so they must not change.
    """

    def __init__(
        self,
        path: PathLike,
        providers: Iterable[str] | None = None,
        *,
        threads: int | None = None,
        device: Device | None = None,
        outputs: Iterable[str] | None = None,
        half_precision: bool = False,
        meta_commands: bool = True,
        variant_limit: int = 16,
        map_files: bool = False,
    ) -> None:
        if device and (providers is not None or threads is not None):
            raise InvalidArgumentError("give providers and threads to the device, not beside it")
        if variant_limit < 1:
            raise InvalidArgumentError(f"variant_limit cannot be {variant_limit}")
        device = device or Device(providers, threads=threads)
        flags = execution_flags(half_precision, meta_commands)
        self._model = _native.open_model(
            device._handle, os.fsencode(path), flags, min(variant_limit, sys.maxsize), map_files
        )
        if outputs is not None:
            names = [outputs] if isinstance(outputs, str) else list(outputs)
            _native.select_outputs(self._model, names)
        self._lock = ForkSafeLock()
        self.inputs = self._ports(outputs=False)
        self.outputs = self._ports(outputs=True)

    def _ports(self, outputs: bool) -> tuple[Port, ...]:
        return tuple(
            Port(name, dtype, None if shape is None else tuple(shape))
            for name, dtype, shape in _native.list_ports(self._model, outputs)
        )

    def run(self, inputs: Mapping[str, ArrayLike]) -> list[Array]:
        """New arrays, in the order of `outputs`. Other Python threads run meanwhile."""
        arrays = arrays_for(self.inputs, inputs)
        with self._lock.current:
            return _native.run_model(self._model, arrays)

    def explain(self, inputs: Mapping[str, ArrayLike]) -> Explanation:
        """Compiles the model for these inputs without running it, and tells what was decided."""
        arrays = arrays_for(self.inputs, inputs)
        with self._lock.current:
            routes, specialized = _native.explain_model(self._model, arrays)
        names = [self.inputs[index].name for index in specialized]
        return Explanation([Route(*route) for route in routes], names)
