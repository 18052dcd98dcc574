"""Building and running graphs of PortML's own operators."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from ._descs import Descs, Tensor
from ._device import Device, execution_flags
from ._dtypes import as_dtype
from ._errors import InvalidArgumentError
from ._lock import ForkSafeLock
from ._operators import FieldKind, Operator, operator_named
from ._ports import HostArray, Port, arrays_for, as_array
from ._session import Route

_ABSENT = 0xFFFFFFFF

# What a field is unless the caller says otherwise: the value that does nothing special.
_NEUTRAL: dict[str, dict[str, Any]] = {
    "Convolution": {"mode": "cross_correlation", "direction": "forward", "group_count": 1},
    "ConvolutionInteger": {"group_count": 1},
    "QuantizedLinearConvolution": {"group_count": 1},
    "Attention": {"scale": 1.0, "soft_cap": 0.0, "left_window": _ABSENT, "right_window": _ABSENT},
    "Gemm": {"trans_a": "none", "trans_b": "none", "alpha": 1, "beta": 1},
}
_NEUTRAL_WINDOW = {
    "strides": 1,
    "dilations": 1,
    "start_padding": 0,
    "end_padding": 0,
    "output_padding": 0,
}


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of a graph being built. Arithmetic on it adds nodes, and broadcasts as in NumPy."""

    builder: Builder = field(repr=False)
    _number: int = field(repr=False)
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    __array_ufunc__ = None  # so that `array + value` comes here

    def _view(
        self, kind: Literal["reshape", "transpose", "broadcast"], numbers: Sequence[int]
    ) -> Value:
        view = _native.add_view(self.builder._handle, kind, self._number, numbers)
        return Value(self.builder, *view)

    def reshape(self, shape: Sequence[int]) -> Value:
        return self._view("reshape", shape)

    def broadcast_to(self, shape: Sequence[int]) -> Value:
        return self._view("broadcast", shape)

    def transpose(self, axes: Sequence[int]) -> Value:
        if len(axes) != len(self.shape):
            raise InvalidArgumentError(f"{axes} is no order of the axes of shape {self.shape}")
        return self._view("transpose", axes)

    def astype(self, dtype: DTypeLike) -> Value:
        """Graphs have no Boolean type: `bool` gives uint8, with 1 for all that is not zero."""
        return self.builder.node("Cast", self, output=Tensor(dtype, self.shape))

    def __neg__(self) -> Value:
        return self.builder.node("Negate", self)

    def __add__(self, other: Operand) -> Value:
        return self.builder.node("Add", self, other)

    def __radd__(self, other: ArrayLike) -> Value:
        return self.builder.node("Add", other, self)

    def __sub__(self, other: Operand) -> Value:
        return self.builder.node("Subtract", self, other)

    def __rsub__(self, other: ArrayLike) -> Value:
        return self.builder.node("Subtract", other, self)

    def __mul__(self, other: Operand) -> Value:
        return self.builder.node("Multiply", self, other)

    def __rmul__(self, other: ArrayLike) -> Value:
        return self.builder.node("Multiply", other, self)

    def __truediv__(self, other: Operand) -> Value:
        return self.builder.node("Divide", self, other)

    def __rtruediv__(self, other: ArrayLike) -> Value:
        return self.builder.node("Divide", other, self)

    def __matmul__(self, other: Operand) -> Value:
        return self.builder.node("Gemm", self, other)

    def __rmatmul__(self, other: ArrayLike) -> Value:
        return self.builder.node("Gemm", other, self)


Operand = Value | ArrayLike


def _defaults(operator: Operator, inputs: Sequence[Value | None]) -> dict[str, Any]:
    values = dict(_NEUTRAL.get(operator.name, {}))
    names = {item.name for item in operator.fields}
    if "quantization_type" in names:
        values["quantization_type"] = "scale_zero_point" if len(inputs) > 2 else "scale"
    if inputs and inputs[0] and names & {"filter", "window_size"}:
        axes = len(inputs[0].shape) - 2
        values |= {name: [item] * axes for name, item in _NEUTRAL_WINDOW.items() if name in names}
    return values


def _is_boolean(output: object) -> bool:
    return isinstance(output, Tensor) and as_dtype(output.dtype).kind == "b"


class Builder:
    """Builds one graph. After the library refuses a node, every later call repeats that error."""

    def __init__(self, device: Device | None = None) -> None:
        self._handle = _native.create_builder((device or Device())._handle)
        self._inputs: dict[str, Value] = {}

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int]) -> Value:
        if name in self._inputs:
            raise InvalidArgumentError(f"there is already an input {name!r}")
        value = Value(self, *_native.add_input(self._handle, name, as_dtype(dtype), shape))
        self._inputs[name] = value
        return value

    def constant(self, array: ArrayLike) -> Value:
        """Copies the array. A scalar gets shape (1,)."""
        return Value(self, *_native.add_constant(self._handle, np.atleast_1d(as_array(array))))

    def node(self, operator: str, *inputs: Operand | None, **fields: Any) -> Value:
        """Adds one of portml.operators(), and returns its first output.

        `inputs` fill its input slots in order; None skips an optional one, and arrays and numbers
        become constants. `fields` are those of its desc, and `name` labels the node.
        """
        return self._add(operator_named(operator), inputs, fields, every_output=False)[0]

    def node_outputs(self, operator: str, *inputs: Operand | None, **fields: Any) -> list[Value]:
        """Like node, but makes and returns every output, the optional ones too."""
        return self._add(operator_named(operator), inputs, fields, every_output=True)

    def custom(
        self,
        operator: str,
        *inputs: Operand,
        attributes: Mapping[str, Any] | None = None,
        version: int = 1,
        outputs: int | Sequence[Tensor] = 1,
        name: str | None = None,
    ) -> list[Value]:
        """Adds a provider's own operator, "DOMAIN.NAME", and returns its outputs.

        An attribute is an integer, a real, a string, or a list of one of those. `outputs` says how
        many the provider is to infer, or states them.
        """
        count, stated = (outputs, ()) if isinstance(outputs, int) else (len(outputs), outputs)
        if count < 1:
            raise InvalidArgumentError(f"{operator}: outputs cannot be {outputs!r}")
        numbers = [self._value(item, None)._number for item in inputs]
        descs = Descs(None)
        desc = descs.custom(operator, version, attributes or {}, stated)
        return self._add_desc(name, desc, numbers, count)

    def compile(
        self,
        outputs: Mapping[str, Value],
        *,
        half_precision: bool = False,
        reduced_precision: bool = False,
        meta_commands: bool = True,
    ) -> Graph:
        for name, value in outputs.items():
            _native.add_output(self._handle, name, self._value(value, None)._number)
        graph = _native.finish_graph(self._handle)
        flags = execution_flags(half_precision, reduced_precision, meta_commands)
        return Graph(graph, self._inputs, outputs, flags)

    def _value(self, operand: Operand, dtype: np.dtype[Any] | None) -> Value:
        if not isinstance(operand, Value):
            return self.constant(as_array(operand, dtype))
        if operand.builder is not self:
            raise InvalidArgumentError("a value belongs to another builder")
        return operand

    def _add(
        self,
        operator: Operator,
        operands: Sequence[Operand | None],
        fields: dict[str, Any],
        every_output: bool,
    ) -> list[Value]:
        # Plain numbers take the type of the last value beside them: the first may be a condition.
        dtype = next((item.dtype for item in operands[::-1] if isinstance(item, Value)), None)
        inputs = [None if item is None else self._value(item, dtype) for item in operands]
        inputs += [None] * (len(operator.fields_of(FieldKind.INPUT)) - len(inputs))
        numbers = [value._number if value else _ABSENT for value in inputs]
        name, output = fields.pop("name", None), fields.get("output")
        if operator.name == "Cast" and inputs[0] and _is_boolean(output):
            is_zero = self.node("LogicalEquals", inputs[0], 0)
            numbers[0] = self.node("LogicalNot", is_zero)._number
        descs = Descs(inputs[0].dtype if inputs and inputs[0] else None)
        desc = descs.operator(operator, _defaults(operator, inputs) | fields)
        count = len(operator.fields_of(FieldKind.OUTPUT)) or len(fields["outputs"])
        return self._add_desc(name, desc, numbers, count if every_output else 1)

    def _add_desc(self, name: str | None, desc: int, inputs: list[int], count: int) -> list[Value]:
        slots = struct.pack(f"{len(inputs)}I", *inputs)
        made = _native.add_node(self._handle, name, desc, slots, count)
        return [Value(self, *value) for value in made]


class Graph:
    """A compiled graph, from Builder.compile. Threads may share it; their runs take turns."""

    def __init__(
        self,
        graph: _native.Handle,
        inputs: Mapping[str, Value],
        outputs: Mapping[str, Value],
        flags: int,
    ) -> None:
        self._graph, self._session = graph, _native.create_session(graph, flags)
        self._lock = ForkSafeLock()
        self._inputs = tuple(Port(name, x.dtype, x.shape) for name, x in inputs.items())
        self._outputs = [(name, x.dtype, x.shape) for name, x in outputs.items()]

    @property
    def inputs(self) -> tuple[Port, ...]:
        return self._inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        return tuple(Port(*output) for output in self._outputs)

    def run(self, inputs: Mapping[str, ArrayLike]) -> list[HostArray]:
        """New arrays, in the order of `outputs`. Other Python threads run meanwhile."""
        arrays = arrays_for(self._inputs, inputs)
        for port, array in zip(self._inputs, arrays, strict=True):
            dtype = np.dtype(np.uint8) if array.dtype.kind == "b" else array.dtype
            if dtype != port.dtype or array.shape != port.shape:
                raise InvalidArgumentError(
                    f"input {port.name!r} is {array.dtype} of shape {array.shape}, "
                    f"but the graph takes {port.dtype} of shape {port.shape}"
                )
        results = [np.empty(shape, dtype) for _, dtype, shape in self._outputs]
        with self._lock.current:
            _native.run_session(self._session, arrays, results)
        return results

    def routes(self) -> list[Route]:
        return [Route(*route) for route in _native.explain_session(self._session)]

    def to_json(self) -> str:
        """The graph as a MODEL file of the portml command."""
        return _native.graph_to_json(self._graph)
