"""Inputs and outputs, and the arrays that callers give for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import InvalidArgumentError

Array = NDArray[Any]


@dataclass(frozen=True)
class Port:
    """None stands for what a model does not declare. A free size is its name, or None."""

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str | None, ...] | None


def as_array(value: ArrayLike, dtype: np.dtype[Any] | None = None) -> Array:
    """A C-contiguous array in native byte order, which is `value` itself where it can be.

    What has a dtype keeps it. Python's numbers and lists take `dtype`, unless that is an integer
    type and they are floats.
    """
    array = np.asarray(value, order="C")
    if array.dtype is dtype:
        return array
    if dtype is not None and not hasattr(value, "dtype"):
        kinds = "biuf" if dtype.kind == "f" else "b" if dtype.kind == "b" else "biu"
        if array.dtype.kind in kinds or not array.size:
            return np.asarray(value, dtype, order="C")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def arrays_for(ports: Sequence[Port], inputs: Mapping[str, ArrayLike]) -> list[Array]:
    if len(inputs) == len(ports):
        try:
            return [as_array(inputs[port.name], port.dtype) for port in ports]
        except KeyError:
            pass
    names = [port.name for port in ports]
    faults = [f"input {name!r} is missing" for name in names if name not in inputs]
    faults += [f"there is no input {name!r}" for name in inputs if name not in names]
    raise InvalidArgumentError("; ".join([*faults, f"the inputs are {names}"]))
