"""Lays out operator descs in memory, from the operator table."""

import ctypes
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._dtypes import as_dtype
from ._errors import InvalidArgumentError
from ._operators import Field, FieldKind, Operator, operator_named
from ._ports import as_array

_TAGGED = "IP"  # pml_tensor_desc and pml_operator_desc
_BUFFER_TENSOR = "IIIPPQI0Q"
_CUSTOM, _CUSTOM_DESC, _ATTRIBUTE = 0x20000, "IPIPPPIIP", "PIIP"
_INTEGERS, _REALS, _STRINGS = 1, 2, 3
_BAD_VALUE = (struct.error, TypeError, ValueError, OverflowError)
_NUMBERS = {FieldKind.UINT: "I", FieldKind.INT: "i"}
_ARRAYS = {FieldKind.UINT_ARRAY: "I", FieldKind.INT_ARRAY: "i"}
_MAY_BE_ZERO = (FieldKind.OUTPUT, FieldKind.BOOL)
_DERIVED = (FieldKind.INPUT, FieldKind.INPUT_ARRAY, FieldKind.COUNT)


@dataclass(frozen=True)
class Tensor:
    """A dense output that the builder cannot infer, as in Cast, Split and the fills."""

    dtype: DTypeLike
    shape: Sequence[int]


class Activation:
    """A fused activation or a recurrent gate. One without fields can be given as just its name."""

    def __init__(self, operator: str, **fields: Any) -> None:
        self.operator, self.fields = operator, fields


class Descs:
    """Owns the memory whose addresses it returns. `dtype` is that of the node's first input."""

    def __init__(self, dtype: np.dtype[Any] | None) -> None:
        self._dtype = dtype
        self._blocks: list[ctypes.Array[ctypes.c_char]] = []

    def operator(self, operator: Operator, values: Mapping[str, Any]) -> int:
        """The address of a pml_operator_desc."""
        return self._keep(self._tagged_operator(operator, values))

    def custom(
        self, operator: str, version: int, attributes: Mapping[str, Any], outputs: Sequence[Tensor]
    ) -> int:
        """The same for a provider's own operator. With no outputs, they are left to be inferred."""
        domain, _, name = operator.rpartition(".")
        items = b"".join(self._attribute(*item) for item in attributes.items())
        try:
            tensors = self._keep(b"".join(map(self._tagged_tensor, outputs))) if outputs else 0
            names = self._text(domain), self._text(name)
            listed = len(attributes), self._keep(items) if items else 0
            desc = struct.pack(_CUSTOM_DESC, 0, 0, len(outputs), tensors, *names, version, *listed)
        except _BAD_VALUE as error:
            raise InvalidArgumentError(f"{operator}: {error}") from None
        return self._keep(struct.pack(_TAGGED, _CUSTOM, self._keep(desc)))

    def _text(self, text: str) -> int:
        if "\0" in text:
            raise ValueError("a string holds a zero byte")
        return self._keep(text.encode())

    def _attribute(self, name: str, value: Any) -> bytes:
        items = list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
        try:
            if all(isinstance(item, Integral) for item in items):
                kind, values = _INTEGERS, struct.pack(f"{len(items)}q", *items)
            elif all(isinstance(item, str) for item in items):
                kind, values = _STRINGS, struct.pack(f"{len(items)}P", *map(self._text, items))
            else:
                kind, values = _REALS, struct.pack(f"={len(items)}f", *items)
            return struct.pack(_ATTRIBUTE, self._text(name), kind, len(items), self._keep(values))
        except _BAD_VALUE as error:
            raise InvalidArgumentError(f"attribute {name!r} cannot be {value!r}: {error}") from None

    def _keep(self, data: bytes | bytearray) -> int:
        self._blocks.append(ctypes.create_string_buffer(bytes(data)))
        return ctypes.addressof(self._blocks[-1])

    def _pointer(self, data: bytes) -> bytes:
        return struct.pack("P", self._keep(data))

    def _float(self, value: Any) -> bytes:
        packed = struct.pack("=f", value)  # the native format would overflow to infinity
        if self._dtype is not None and self._dtype.kind in "iu" and float(value).is_integer():
            limits, (rounded,) = np.iinfo(self._dtype), struct.unpack("=f", packed)
            if len({min(max(int(x), limits.min), limits.max) for x in (value, rounded)}) > 1:
                raise ValueError(f"the field is a float32, which would make it {rounded:.0f}")
        return packed

    def _tagged_operator(self, operator: Operator, values: Mapping[str, Any]) -> bytes:
        fields = {field.name: field for field in operator.fields if field.kind not in _DERIVED}
        if unknown := [name for name in values if name not in fields]:
            raise InvalidArgumentError(
                f"{operator.name} has no field {unknown[0]!r}; it has {list(fields)}"
            )
        desc = _Desc(operator, values)
        for name, field in fields.items():
            if values.get(name) is None:
                if field.optional or field.kind in _MAY_BE_ZERO:
                    continue
                raise InvalidArgumentError(f"{operator.name} needs its field {name!r}")
            try:
                desc.write(field.offset, self._encode(desc, field, values[name]))
            except _BAD_VALUE as error:
                raise InvalidArgumentError(
                    f"{operator.name}: {name} cannot be {values[name]!r}: {error}"
                ) from None
        return struct.pack(_TAGGED, operator.type, self._keep(desc.memory))

    def _tagged_item(self, field: Field, item: Any) -> bytes:
        if field.kind == FieldKind.FLOAT_ARRAY:
            return self._float(item)
        if field.kind in _ARRAYS:
            return struct.pack(_ARRAYS[field.kind], item)
        if field.kind in (FieldKind.ACTIVATION, FieldKind.ACTIVATION_ARRAY):
            gate = item if isinstance(item, Activation) else Activation(str(item))
            return self._tagged_operator(operator_named(gate.operator), gate.fields)
        return self._tagged_tensor(item)

    def _tagged_tensor(self, item: Any) -> bytes:
        if not isinstance(item, Tensor):
            raise TypeError("it takes a portml.Tensor")
        data_type, size = _native.measure_tensor(as_dtype(item.dtype), item.shape)
        rank = len(item.shape)
        sizes = self._keep(struct.pack(f"{rank}I", *item.shape))
        buffer = struct.pack(_BUFFER_TENSOR, data_type, 0, rank, sizes, 0, size, 0)
        return struct.pack(_TAGGED, 1, self._keep(buffer))

    def _encode(self, desc: "_Desc", field: Field, value: Any) -> bytes:
        match field.kind:
            case FieldKind.UINT | FieldKind.INT:
                return struct.pack(_NUMBERS[field.kind], value)
            case FieldKind.FLOAT:
                return self._float(value)
            case FieldKind.BOOL:
                if value not in (False, True):
                    raise ValueError("it is True or False")
                return struct.pack("I", bool(value))
            case FieldKind.ENUM:
                if value not in field.enumerators:
                    raise ValueError(f"it is one of {field.enumerators}")
                return struct.pack("I", field.enumerators.index(value))
            case FieldKind.DATA_TYPE:
                return struct.pack("I", _native.measure_tensor(as_dtype(value), ())[0])
            case FieldKind.SCALAR:
                return desc.scalar(field, value)
            case FieldKind.SIZE_2D:
                return struct.pack("II", *value)
            case FieldKind.SCALE_BIAS:
                scale, bias = value
                return self._pointer(self._float(scale) + self._float(bias))
            case FieldKind.OUTPUT | FieldKind.ACTIVATION:
                return self._pointer(self._tagged_item(field, value))
        items = [self._tagged_item(field, item) for item in value]
        desc.set_count(field, len(items))
        return self._pointer(b"".join(items))


class _Desc:
    """One desc's bytes, and the fields that depend on others."""

    def __init__(self, operator: Operator, values: Mapping[str, Any]) -> None:
        self.memory = bytearray(operator.desc_size)
        self._by_offset: dict[int, Any] = {
            field.offset: values.get(field.name) for field in operator.fields
        }
        self._counts: dict[int, tuple[int, str]] = {}

    def write(self, offset: int, data: bytes) -> None:
        self.memory[offset : offset + len(data)] = data

    def set_count(self, array: Field, count: int) -> None:
        earlier, name = self._counts.setdefault(array.related_offset, (count, array.name))
        if count != earlier:
            raise ValueError(f"{name} has length {earlier}")
        self.write(array.related_offset, struct.pack("I", count))

    def scalar(self, field: Field, value: Any) -> bytes:
        dtype = as_dtype(self._by_offset[field.related_offset])
        array = as_array(as_array(value).item(), dtype)
        if array.dtype != dtype:
            raise ValueError(f"it is no {dtype}")
        return array.tobytes()
