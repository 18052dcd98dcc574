"""Running ONNX models."""

import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, overload

from numpy.typing import ArrayLike

from . import _native
from ._array import Array
from ._device import Device, PathLike, execution_flags
from ._errors import InvalidArgumentError
from ._ports import HostArray, Port, arrays_for

_PROFILE = 0x10000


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
    axes: list[str]  # each that has a capacity, and each that a node keeps exact


@dataclass(frozen=True)
class Kernel:
    name: str
    flops: int
    bytes: int
    seconds: float  # on the device; 0 unless the session has `profile`


class Session:
    """An ONNX model on a device. Threads may share a session, and run it at the same time.

    `providers` and `threads` make a Device, or `device` gives one. `outputs` names values to give
    in place of the model's outputs. The model is compiled for the shapes that it meets, with room
    to spare along the axes that change unless `exact_shapes` is set, and `variant_limit` caps
    how many such variants are kept.
    `reduced_precision` lets float32 products round their operands to bfloat16.
    `map_files` uses the model's files in place of a snapshot, so they must not change.
    `profile` puts a timer around each kernel, for `kernels`.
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
        reduced_precision: bool = False,
        meta_commands: bool = True,
        variant_limit: int | None = None,
        map_files: bool = False,
        exact_shapes: bool = False,
        profile: bool = False,
    ) -> None:
        if device and (providers is not None or threads is not None):
            raise InvalidArgumentError("give providers and threads to the device, not beside it")
        if variant_limit is not None and variant_limit < 1:
            raise InvalidArgumentError(f"variant_limit cannot be {variant_limit}")
        self.device = device = device or Device(providers, threads=threads)
        flags = execution_flags(half_precision, reduced_precision, meta_commands)
        flags |= _PROFILE if profile else 0
        self._model = _native.open_model(
            device._handle,
            os.fsencode(path),
            flags,
            min(variant_limit or 0, sys.maxsize),
            map_files,
            exact_shapes,
        )
        if outputs is not None:
            names = [outputs] if isinstance(outputs, str) else list(outputs)
            _native.select_outputs(self._model, names)
        self.inputs = self._ports(outputs=False)
        self.outputs = self._ports(outputs=True)
        self._output_places = {port.name: place for place, port in enumerate(self.outputs)}

    def _ports(self, outputs: bool) -> tuple[Port, ...]:
        return tuple(
            Port(name, dtype, None if shape is None else tuple(shape))
            for name, dtype, shape in _native.list_ports(self._model, outputs)
        )

    @overload
    def run(
        self, inputs: Mapping[str, ArrayLike], *, resident: Literal[False] = False
    ) -> list[HostArray]: ...
    @overload
    def run(self, inputs: Mapping[str, ArrayLike], *, resident: Literal[True]) -> list[Array]: ...
    @overload
    def run(
        self, inputs: Mapping[str, ArrayLike], *, resident: bool
    ) -> list[HostArray] | list[Array]: ...
    @overload
    def run(
        self, inputs: Mapping[str, ArrayLike], *, resident: bool, to_host: Iterable[str]
    ) -> list[Any]: ...
    def run(
        self,
        inputs: Mapping[str, ArrayLike],
        *,
        resident: bool = False,
        to_host: Iterable[str] = (),
    ) -> list[Any]:
        """New arrays, in the order of `outputs`: NumPy's or, if `resident`, ones that stay on the
        device, apart from those that `to_host` names. Other Python threads run meanwhile, and
        Ctrl-C ends it."""
        arrays = arrays_for(self.inputs, inputs, Array)
        on_host = bytearray(len(self.outputs))
        for name in [to_host] if isinstance(to_host, str) else to_host:
            if name not in self._output_places:
                raise InvalidArgumentError(f"there is no output {name!r}")
            on_host[self._output_places[name]] = True
        if resident:
            return _native.run_resident(self._model, arrays, Array, bytes(on_host))
        return _native.run_model(self._model, arrays)

    def cancel(self) -> None:
        """Has the runs that are now in progress raise CancelledError."""
        _native.cancel_runs(self._model)

    @property
    def compilation_count(self) -> int:
        return _native.count_compilations(self._model)

    def kernels(self, inputs: Mapping[str, ArrayLike]) -> list[Kernel]:
        """Runs the model, and lists the kernels in the order that they ran."""
        ran = _native.list_kernels(self._model, arrays_for(self.inputs, inputs, Array))
        return [Kernel(*kernel) for kernel in ran]

    def explain(self, inputs: Mapping[str, ArrayLike]) -> Explanation:
        """Compiles the model for these inputs, and tells what was decided. It runs only what it
        must in order to learn a shape or a condition."""
        seen = _native.explain_model(self._model, arrays_for(self.inputs, inputs, Array))
        segments = {serial: (routes, axes) for serial, routes, _, axes in seen}.values()
        specialized = {name for _, _, names, _ in seen for name in names}
        return Explanation(
            [Route(*route) for routes, _ in segments for route in routes],
            [port.name for port in self.inputs if port.name in specialized],
            [line for _, axes in segments for line in axes.splitlines()],
        )
