"""Inputs and outputs, and the arrays that callers give for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._dtypes import extra_dtype, is_bfloat16, is_nibble, readable_by_numpy, rounded_to_bfloat16
from ._errors import InvalidArgumentError, OutOfRangeError

HostArray = NDArray[Any]


@dataclass(frozen=True)
class Port:
    """None stands for what a model does not declare. A free size is its name, or None.

    A `sequence` is a list of such tensors. An `optional` value may be None.
    """

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str | None, ...] | None
    sequence: bool = False
    optional: bool = False


def _inferred(value: ArrayLike) -> HostArray:
    """As np.asarray, which rounds integers to float64 if some are int64 and some uint64."""
    array = np.asarray(value, order="C")
    if array.dtype == np.float64 and array.size and abs(array).max() >= 2**53:
        items = np.asarray(value, object)
        if all(isinstance(item, int | np.integer) for item in items.flat):
            exact = [int(item) for item in items.flat]
            dtype = np.dtype(np.int64 if min(exact) < 0 else np.uint64)
            _check_range(min(exact), max(exact), dtype)
            return np.array(exact, dtype).reshape(array.shape)
    return array


def _check_range(least: int, most: int, dtype: np.dtype[Any]) -> None:
    if is_nibble(dtype):
        lowest, highest = (-8, 7) if dtype == extra_dtype("int4") else (0, 15)
    else:
        lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    if least < lowest or most > highest:
        raise OutOfRangeError(f"{least if least < lowest else most} does not fit {dtype}")


def _is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


def _converted(array: HostArray, dtype: np.dtype[Any]) -> HostArray:
    """Rounding to a float is the only change of value that passes."""
    if (dtype.kind in "iu" or is_nibble(dtype)) and array.size:
        _check_range(int(array.min()), int(array.max()), dtype)
    if is_nibble(dtype):
        return np.asarray(array.astype(np.uint8) & 15, np.uint8).view(dtype)
    try:
        if is_bfloat16(dtype):
            return rounded_to_bfloat16(array)
        with np.errstate(over="raise", under="ignore"):
            return array.astype(dtype)
    except FloatingPointError:
        finite = array[np.isfinite(array)]
        raise OutOfRangeError(f"{max(finite, key=abs)} does not fit {dtype}") from None


def _is_masked(value: object) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and not np.isscalar(value[0]) and any(map(_is_masked, value))
    return hasattr(value, "mask") and np.ma.is_masked(value)


def as_array(value: ArrayLike, dtype: np.dtype[Any] | None = None) -> HostArray:
    """A C-contiguous array in native byte order, which is `value` itself where it can be.

    What has a dtype keeps it. Python's numbers and lists take `dtype` if they fit it, unless that
    is an integer type and they are floats.
    """
    if type(value) is not np.ndarray and _is_masked(value):
        raise InvalidArgumentError("a tensor cannot have masked elements; use filled()")
    is_typed = hasattr(value, "dtype")
    if is_typed and type(value) is not np.ndarray:
        value = readable_by_numpy(value)
    may_round = not is_typed and dtype is not None and _is_float(dtype)
    array = np.asarray(value, order="C") if is_typed or may_round else _inferred(value)
    if array.dtype.kind == "b" and array.view(np.uint8).max(initial=0) > 1:
        array = np.asarray(array.view(np.uint8) != 0)  # NumPy takes any byte but 0 as true
    if array.dtype is dtype:
        return array
    if dtype is not None and not is_typed:
        kinds = "biuf" if may_round else "b" if dtype.kind == "b" else "biu"
        if array.dtype.kind in kinds or not array.size:
            return _converted(array, dtype)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def input_array(port: Port, value: ArrayLike) -> HostArray:
    try:
        return as_array(value, port.dtype)
    except InvalidArgumentError as error:
        raise type(error)(f"input {port.name!r}: {error}") from None


def arrays_for(
    ports: Sequence[Port], inputs: Mapping[str, Any], kept: type | tuple[()] = ()
) -> list[Any]:
    """NumPy's arrays in the ports' order, except that instances of `kept` stay as they are."""
    if len(inputs) == len(ports):
        try:
            return [
                value if isinstance(value := inputs[port.name], kept) else input_array(port, value)
                for port in ports
            ]
        except KeyError:
            pass
    names = [port.name for port in ports]
    faults = [f"input {name!r} is missing" for name in names if name not in inputs]
    faults += [f"there is no input {name!r}" for name in inputs if name not in names]
    raise InvalidArgumentError("; ".join([*faults, f"the inputs are {names}"]))
