"""Running ONNX models."""

import hashlib
import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._array import Array
from ._device import Device, PathLike, execution_flags
from ._errors import FileError, InvalidArgumentError
from ._ports import HostArray, Port, arrays_for, input_array

_PROFILE = 0x10000


@dataclass(frozen=True)
class Route:
    """Where one PortML operator runs, and why. Its name is that of the node it came from."""

    name: str
    operator: str
    provider: str
    reason: str
    run_as: str  # what the provider got: a composite that it is part of, its main piece, or itself
    estimated_seconds: float  # of a whole composite at its last operator, and 0 at the others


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


@dataclass(frozen=True)
class Metadata:
    """What a model's file says of itself."""

    producer_name: str
    producer_version: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    properties: dict[str, str]


def _names(names: Iterable[str]) -> list[str]:
    listed = [names] if isinstance(names, str) else list(names)
    if not listed:
        raise InvalidArgumentError("outputs must name a value")
    return listed


def _reopen(model: str | bytes, digest: bytes | None, options: dict[str, Any]) -> "Session":
    session = Session(model, **options)
    if digest and session._digest != digest:
        raise FileError(f"{model!r} or its external data is not what the pickled session had")
    return session


class Session:
    """An ONNX model on a device, from its path or its bytes. Threads may run it at the same time.

    `providers` and `threads` make a Device, or `device` gives one. `outputs` names values to give
    in place of the model's outputs. The model is compiled for the shapes that it meets, with room
    to spare along the axes that change unless `exact_shapes` is set, and `variant_limit` caps
    how many such variants are kept.
    `reduced_precision` lets float32 products round their operands to bfloat16.
    `map_files` uses the model's files in place of a snapshot, so they must not change.
    `profile` puts a timer around each kernel, for `kernels`.
    A session pickles as its model and these options.
    """

    def __init__(
        self,
        path: PathLike | bytes | bytearray | memoryview,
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
        in_memory = isinstance(path, bytes | bytearray | memoryview)
        self._model = _native.open_model(
            device._handle,
            bytes(path) if isinstance(path, bytes | bytearray | memoryview) else os.fsencode(path),
            not in_memory,
            flags,
            min(variant_limit or 0, sys.maxsize),
            map_files,
            exact_shapes,
        )
        if outputs is not None:
            _native.select_outputs(self._model, outputs := _names(outputs))
        self._path = None
        if not isinstance(path, bytes | bytearray | memoryview):
            self._path = str(Path(path).absolute())
        self._options: dict[str, Any] = {
            "device": device,
            "outputs": outputs,
            "half_precision": half_precision,
            "reduced_precision": reduced_precision,
            "meta_commands": meta_commands,
            "variant_limit": variant_limit,
            "map_files": map_files,
            "exact_shapes": exact_shapes,
            "profile": profile,
        }
        self.inputs, self.outputs, self.overridable_inputs = (
            tuple(
                Port(name, dtype, None if shape is None else tuple(shape), sequence, optional)
                for name, dtype, shape, sequence, optional in ports
            )
            for ports in _native.list_ports(self._model)
        )
        self._output_names = [port.name for port in self.outputs]
        self._takes_tensors, self._gives_tensors = (
            not any(port.sequence or port.optional for port in ports)
            for ports in (self.inputs, self.outputs)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        own, *external = _native.view_files(self._model)
        if self._path and (external or self._options["map_files"]):
            return _reopen, (self._path, self._digest, self._options)
        return _reopen, (bytes(own), None, self._options)

    @cached_property
    def _digest(self) -> bytes:
        return b"".join(hashlib.sha256(file).digest() for file in _native.view_files(self._model))

    @property
    def metadata(self) -> Metadata:
        texts, version, properties = _native.read_metadata(self._model)
        return Metadata(*texts, version, dict(properties))

    def _with_sequences(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        values = dict(inputs)
        for port in self.inputs:
            value = inputs.get(port.name)
            if port.optional and value is None:
                values[port.name] = _native.create_sequence(self.device._handle, None)
            elif port.sequence and value is not None:
                items = [
                    item if isinstance(item, Array) else Array(input_array(port, item), self.device)
                    for item in value
                ]
                values[port.name] = _native.create_sequence(self.device._handle, items)
        return values

    def _request(
        self, inputs: Mapping[str, Any], outputs: Iterable[str] | None = None
    ) -> tuple[Any, ...]:
        if not self._takes_tensors:
            inputs = self._with_sequences(inputs)
        if outputs is None and len(inputs) <= len(self.inputs):
            return self._model, arrays_for(self.inputs, inputs, _native.Resident)
        overridden = [port for port in self.overridable_inputs if port.name in inputs]
        return (
            self._model,
            arrays_for([*self.inputs, *overridden], inputs, _native.Resident),
            [] if outputs is None else _names(outputs),
            [port.name for port in overridden],
        )

    @overload
    def run(
        self,
        inputs: Mapping[str, ArrayLike | None],
        *,
        outputs: Iterable[str] | None = None,
        resident: Literal[False] = False,
    ) -> list[HostArray]: ...
    @overload
    def run(
        self,
        inputs: Mapping[str, ArrayLike | None],
        *,
        outputs: Iterable[str] | None = None,
        resident: Literal[True],
    ) -> list[Array]: ...
    @overload
    def run(
        self,
        inputs: Mapping[str, ArrayLike | None],
        *,
        outputs: Iterable[str] | None = None,
        resident: bool,
        to_host: Iterable[str] = (),
    ) -> list[Any]: ...
    def run(
        self,
        inputs: Mapping[str, ArrayLike | None],
        *,
        outputs: Iterable[str] | None = None,
        resident: bool = False,
        to_host: Iterable[str] = (),
    ) -> list[Any]:
        """New arrays, in the order of the session's `outputs`: NumPy's or, if `resident`, ones that
        stay on the device, apart from those that `to_host` names. `outputs` names other values, for
        this run. `inputs` may hold some of `overridable_inputs` too. Other Python threads run
        meanwhile, and Ctrl-C ends it."""
        names = self._output_names if outputs is None else _names(outputs)
        request = self._request(inputs, None if outputs is None else names)
        if self._gives_tensors and outputs is None and not resident and not to_host:
            return _native.run_model(*request)
        on_host = bytearray([not resident]) * len(names)
        for name in [to_host] if isinstance(to_host, str) else to_host:
            if name not in names:
                raise InvalidArgumentError(f"there is no output {name!r}")
            on_host[names.index(name)] = True
        results = _native.run_resident(request, Array, bytes(on_host))
        if self._gives_tensors and outputs is None:
            return results
        return [
            [np.asarray(item) for item in result] if read and isinstance(result, list) else result
            for result, read in zip(results, on_host, strict=True)
        ]

    def compile(
        self,
        inputs: Mapping[str, tuple[int, ...] | ArrayLike],
        *,
        outputs: Iterable[str] | None = None,
        changing: bool = False,
    ) -> None:
        """Compiles ahead for inputs like these, so that the first such run need not. A tuple is a
        shape, whose elements count as ones. With `changing`, shorter inputs are served too."""
        dtypes = {port.name: port.dtype for port in self.inputs + self.overridable_inputs}
        examples = {
            name: np.ones(value, dtypes.get(name)) if isinstance(value, tuple) else value
            for name, value in inputs.items()
        }
        _native.compile_model(self._request(examples, outputs), changing)

    def cancel(self) -> None:
        """Has the runs that are now in progress raise CancelledError."""
        _native.cancel_runs(self._model)

    @property
    def compilation_count(self) -> int:
        return _native.count_compilations(self._model)

    def kernels(self, inputs: Mapping[str, ArrayLike]) -> list[Kernel]:
        """Runs the model, and lists the kernels in the order that they ran."""
        ran = _native.list_kernels(*self._request(inputs))
        return [Kernel(*kernel) for kernel in ran]

    def explain(self, inputs: Mapping[str, ArrayLike]) -> Explanation:
        """Compiles the model for these inputs, and tells what was decided. It runs only what it
        must in order to learn a shape or a condition."""
        seen = _native.compile_model(self._request(inputs), False)
        segments = {serial: (routes, axes) for serial, routes, _, axes in seen}.values()
        specialized = {name for _, _, names, _ in seen for name in names}
        return Explanation(
            [Route(*route) for routes, _ in segments for route in routes],
            [port.name for port in self.inputs if port.name in specialized],
            [line for _, axes in segments for line in axes.splitlines()],
        )
